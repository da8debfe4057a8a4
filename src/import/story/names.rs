//! What a scenario calls the nodes, drivers, pods and volumes of a story.

use std::collections::{BTreeMap, BTreeSet};

use csilab_cluster::names;
use serde_json::{Value, json};

use crate::import::fact::qualified;
use crate::scenario::Quantity;

/// Each by its number in the story.
#[derive(Default)]
pub(super) struct Names {
    pub nodes: Vec<String>,
    pub drivers: Vec<String>,
    pub first_driver: String,
    pub has_other_drivers: bool,
    pub pods: Vec<String>,
    /// With the manifest that each is from.
    pub specs: Vec<(Value, Option<String>)>,
    pub volumes: Vec<String>,
    pub sizes: Vec<Quantity>,
    /// The claims that a step creates.
    pub late_claims: BTreeMap<usize, Value>,
    pub secrets: BTreeMap<String, String>,
    pub is_one_node: bool,
}

impl Names {
    pub fn node_filter(&self, node: usize) -> Option<String> {
        (!self.is_one_node).then(|| self.nodes[node].clone())
    }

    pub fn node_argument(&self, node: usize) -> Value {
        json!(self.node_filter(node))
    }

    pub fn driver_filter(&self, driver: usize) -> Option<String> {
        self.has_other_drivers.then(|| self.drivers[driver].clone())
    }

    pub fn driver_argument(&self, node: usize, driver: usize) -> Value {
        match self.further_driver(driver) {
            Some(driver) => json!({"node": self.node_filter(node), "driver": driver}),
            None => self.node_argument(node),
        }
    }

    pub fn further_driver(&self, driver: usize) -> Option<&String> {
        Some(&self.drivers[driver]).filter(|name| **name != self.first_driver)
    }
}

/// A name that Kubernetes and a scenario both take, in the same namespace.
pub(super) fn fitted(name: &str) -> String {
    let part = |text: &str| {
        let plain: String = text
            .to_lowercase()
            .chars()
            .map(|c| if c.is_ascii_alphanumeric() || c == '.' { c } else { '-' })
            .take(63)
            .collect();
        let tries = [plain.trim_matches(['-', '.']).to_owned(), plain.replace('.', "-").trim_matches('-').to_owned()];
        tries.into_iter().find(|it| names::is_valid(it)).unwrap_or("unnamed".into())
    };
    let (namespace, bare) = names::split(name);
    qualified(&part(namespace), &part(bare))
}

pub(super) fn unused(name: &str, taken: &mut BTreeSet<String>) -> String {
    let (name, mut numbers) = (fitted(name), 2..);
    let (namespace, bare) = names::split(&name);
    let mut candidate = name.clone();
    while !taken.insert(candidate.clone()) {
        let stem = bare[..bare.len().min(56)].trim_end_matches('.');
        candidate = qualified(namespace, &format!("{stem}-{}", numbers.next().unwrap_or(0)));
    }
    candidate
}
