//! The nodes and their zones: those that the manifests name, and as few more as it takes.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::account::Remark;
use super::reach::{Choice, Reach, both, is_zone_key};
use super::unit::Unit;
use super::{Importer, names};

const MOST_NODES: usize = 100;
const DEFAULT_NODE: &str = "node-1";

#[derive(Default)]
pub(super) struct Nodes {
    pub names: Vec<String>,
    pub zones: BTreeMap<String, String>,
}

impl Nodes {
    pub fn reaches(&self, node: &str, reach: &Reach) -> bool {
        let has = |choice: &Choice, own: Option<&str>| {
            choice.as_ref().is_none_or(|it| own.is_some_and(|own| it.contains(own)))
        };
        has(&reach.hosts, Some(node)) && has(&reach.zones, self.zones.get(node).map(String::as_str))
    }

    pub fn has_several_zones(&self) -> bool {
        !self.zones.values().all_equal()
    }

    fn add(&mut self, name: &str) {
        if self.names.len() < MOST_NODES && !self.names.iter().any(|known| known == name) {
            self.names.push(name.into());
        }
    }

    /// Sees to it that some node is within `reach`, if one can be.
    fn provide(&mut self, reach: &Reach) {
        if self.names.iter().any(|node| self.reaches(node, reach)) {
            return;
        }
        let on_host = Reach { zones: None, ..reach.clone() };
        let is_open = |node: &&String| !self.zones.contains_key(*node) && self.reaches(node, &on_host);
        let mut unused = (1..).map(|number| format!("node-{number}")).filter(|name| !self.names.contains(name));
        let new = || reach.hosts.as_ref().map_or_else(|| unused.next(), |hosts| hosts.first().cloned());
        let Some(node) = self.names.iter().find(is_open).cloned().or_else(new) else { return };
        self.add(&node);
        if let Some(zone) = reach.zones.as_ref().and_then(BTreeSet::first).filter(|_| self.names.contains(&node)) {
            self.zones.entry(node).or_insert(zone.clone());
        }
    }
}

impl Importer<'_> {
    pub(super) fn lay_out(&mut self, units: &mut [Unit]) -> Nodes {
        let mut nodes = Nodes::default();
        let mut locals = self.claims.values().filter(|claim| claim.spec.local.is_some());
        locals.find_map(|claim| claim.reach.hosts.as_ref()?.first()).inspect(|host| nodes.add(host));
        units.iter().filter_map(|unit| unit.pod.node.as_ref()).for_each(|node| nodes.add(node));
        units.iter().flat_map(|unit| &unit.seen).for_each(|(node, _)| nodes.add(node));
        for node in self.objects.nodes.iter() {
            let name = names::subdomain(&node.given);
            let mut zones = node.meta.labels.iter().flatten().filter(|(key, _)| is_zone_key(key));
            let zone = node.label("topology.kubernetes.io/zone").or(zones.next().map(|(_, zone)| zone));
            nodes.add(&name);
            nodes.zones.extend(zone.filter(|_| nodes.names.contains(&name)).map(|zone| (name, zone.clone())));
        }
        let is_zonal = |unit: &Unit| unit.wish.zones.is_some() && unit.pod.node.is_none();
        if let Some(unit) =
            units.iter().find(|unit| is_zonal(unit)).filter(|_| !self.drivers.values().any(|it| it.has_topology))
        {
            self.driver(&self.first_driver(), &unit.source).has_topology = true;
        }
        if !self.drivers.values().any(|driver| driver.has_topology) {
            nodes.zones.clear();
        }
        self.provide_for(units, &mut nodes);
        if nodes.names.is_empty() {
            nodes.add(DEFAULT_NODE);
        }
        self.gather_locals(units, &nodes.names[0]);
        for unit in units.iter_mut() {
            if let Some(node) = unit.pod.node.take_if(|node| !nodes.names.contains(node)) {
                self.account.say(
                    Remark::Changed,
                    &unit.source,
                    format!("it is not on {node}; a scenario has at most {MOST_NODES} nodes"),
                );
            }
        }
        self.write_nodes(&mut nodes);
        nodes
    }

    fn provide_for(&self, units: &[Unit], nodes: &mut Nodes) {
        let claims = |names: &'_ [String]| Vec::from_iter(names.iter().filter_map(|name| self.claims.get(name)));
        // A pod that ran shows its node's zone by its volumes.
        for (node, names) in units.iter().flat_map(|unit| &unit.seen).filter(|(node, _)| nodes.names.contains(node)) {
            let zones = claims(names).into_iter().find_map(|claim| claim.was_in.zones.as_ref()?.first());
            zones.inspect(|zone| _ = nodes.zones.entry(node.clone()).or_insert((*zone).clone()));
        }
        for unit in units.iter().sorted_by_key(|unit| unit.pod.node.is_none()) {
            let pinned =
                unit.pod.node.clone().map(|node| Reach { hosts: Some([node].into()), zones: unit.wish.zones.clone() });
            for member in &unit.members {
                let remote = claims(&member.claims).into_iter().filter(|claim| claim.spec.local.is_none());
                let reach =
                    remote.fold(pinned.clone().unwrap_or(unit.wish.clone()), |all, claim| all.and(&claim.reach));
                let was_in = claims(&member.claims).into_iter().fold(None, |all, it| both(&all, &it.was_in.zones));
                let narrower = Reach { zones: both(&reach.zones, &was_in), ..reach.clone() };
                let is_possible = narrower.zones.as_ref().is_none_or(|zones| !zones.is_empty());
                nodes.provide(if is_possible { &narrower } else { &reach });
            }
        }
        let remote = self.claims.values().filter(|claim| claim.spec.local.is_none()).map(|claim| &claim.reach);
        remote.for_each(|reach| nodes.provide(reach));
        // A class that no claim has needs no node, but shows what the zones are called.
        if let Some(class) =
            self.classes.values().find(|class| !class.reach.is_anywhere()).filter(|_| nodes.zones.is_empty())
        {
            nodes.provide(&class.reach);
        }
    }

    /// A scenario's local volumes are all on its first node, and so their pods must be.
    fn gather_locals(&mut self, units: &mut [Unit], first: &str) {
        let there = Reach { hosts: Some([first.into()].into()), zones: None };
        for (name, claim) in self.claims.iter_mut().filter(|(_, claim)| claim.spec.local.is_some()) {
            let hosts = std::mem::replace(&mut claim.reach, there.clone()).hosts;
            let Some(hosts) = hosts.filter(|hosts| !hosts.contains(first)) else { continue };
            self.account.say(Remark::Changed, &claim.comment, format!("it is on {first}, as all local volumes are"));
            for unit in units.iter_mut().filter(|unit| unit.claims().any(|claim| claim == name)) {
                unit.pod.node.iter_mut().filter(|node| hosts.contains(*node)).for_each(|node| *node = first.into());
                unit.wish.hosts.take_if(|wished| !wished.is_disjoint(&hosts));
            }
        }
    }

    fn write_nodes(&mut self, nodes: &mut Nodes) {
        if self.drivers.values().any(|driver| driver.has_topology) {
            // With no zone named anywhere, the topology is that of a provisioner on each node.
            let common = nodes.names.iter().find_map(|node| nodes.zones.get(node)).cloned();
            for node in &nodes.names {
                nodes.zones.entry(node.clone()).or_insert(common.clone().unwrap_or(node.clone()));
            }
        }
        for driver in self.drivers.values_mut().filter(|driver| driver.has_topology) {
            driver.spec.zones = Some(nodes.zones.clone());
        }
        if nodes.names != [DEFAULT_NODE] {
            self.draft.file.nodes = Some(nodes.names.clone());
        }
    }
}
