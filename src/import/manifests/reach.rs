//! Where a pod may run, or a volume can be used. Of all that nodes are labelled with, a scenario has names and zones.

use std::collections::BTreeSet;

use csilab_cluster::objects::Strings;
use k8s_openapi::api::core::v1::{NodeSelector, NodeSelectorTerm};

use super::names;

pub(super) const HOSTNAME: &str = "kubernetes.io/hostname";

pub(super) type Choice = Option<BTreeSet<String>>;

/// Each is `None` if any will do.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Reach {
    pub zones: Choice,
    pub hosts: Choice,
}

/// The key under which the mock reports its zone.
pub(super) fn zone_key(driver: &str) -> String {
    format!("topology.{driver}/zone")
}

pub(super) fn is_zone_key(key: &str) -> bool {
    key.ends_with("zone")
}

fn is_host_key(key: &str) -> bool {
    ["hostname", "/node", "/nodename", "metadata.name"].iter().any(|end| key.ends_with(end))
}

pub(super) fn both(one: &Choice, other: &Choice) -> Choice {
    match (one, other) {
        (Some(one), Some(other)) => Some(one & other),
        _ => one.clone().or(other.clone()),
    }
}

impl Reach {
    fn of(key: &str, values: &[String]) -> Reach {
        Reach {
            zones: is_zone_key(key).then(|| values.iter().cloned().collect()),
            hosts: is_host_key(key).then(|| values.iter().map(|name| names::subdomain(name)).collect()),
        }
    }

    pub fn of_labels(labels: Option<&Strings>) -> Reach {
        let each = labels.into_iter().flatten().map(|(key, value)| Reach::of(key, std::slice::from_ref(value)));
        each.fold(Reach::default(), |all, one| all.and(&one))
    }

    /// Only `In` narrows it.
    pub fn of_selector(selector: Option<&NodeSelector>) -> Reach {
        let of_term = |term: &NodeSelectorTerm| {
            let requirements = term.match_expressions.iter().chain(&term.match_fields).flatten();
            let listing = requirements.filter(|it| it.operator == "In");
            listing.fold(Reach::default(), |all, it| {
                all.and(&Reach::of(&it.key, it.values.as_deref().unwrap_or_default()))
            })
        };
        let either = |one: Choice, other: Choice| Some(&one? | &other?);
        let terms = selector.into_iter().flat_map(|selector| &selector.node_selector_terms).map(of_term);
        let any = terms.reduce(|one, other| Reach {
            zones: either(one.zones, other.zones),
            hosts: either(one.hosts, other.hosts),
        });
        any.unwrap_or_default()
    }

    pub fn and(&self, other: &Reach) -> Reach {
        Reach { zones: both(&self.zones, &other.zones), hosts: both(&self.hosts, &other.hosts) }
    }

    pub fn is_anywhere(&self) -> bool {
        *self == Reach::default()
    }

    /// As a volume's `nodeAffinity` or a class's `allowedTopologies`.
    pub fn terms(&self, driver: &str) -> Option<Vec<Strings>> {
        let (key, values) = match self {
            Reach { hosts: Some(hosts), .. } => (HOSTNAME.into(), hosts),
            Reach { zones, .. } => (zone_key(driver), zones.as_ref()?),
        };
        Some(values.iter().map(|value| Strings::from([(key.clone(), value.clone())])).collect())
    }
}

/// The keys of a selector that [`Reach`] passes over, apart from those that every node would meet.
pub(super) fn other_keys<'a>(labels: Option<&'a Strings>, selector: Option<&'a NodeSelector>) -> BTreeSet<&'a str> {
    let terms = selector.into_iter().flat_map(|selector| &selector.node_selector_terms);
    let requirements = terms.flat_map(|term| term.match_expressions.iter().chain(&term.match_fields).flatten());
    let listed = requirements.map(|it| (it.key.as_str(), it.operator.as_str()));
    let all = labels.into_iter().flat_map(Strings::keys).map(|key| (key.as_str(), "In")).chain(listed);
    let is_read =
        |key: &str, operator: &str| (is_zone_key(key) || is_host_key(key)) && matches!(operator, "In" | "Exists");
    let is_idle = |key: &str| ["kubernetes.io/os", "kubernetes.io/arch"].iter().any(|end| key.ends_with(end));
    all.filter(|(key, operator)| !is_read(key, operator) && !is_idle(key)).map(|(key, _)| key).collect()
}
