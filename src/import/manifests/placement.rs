//! Works out which pods can run, and keeps the scheduler from a choice that would decide that by chance.

use std::collections::{BTreeMap, BTreeSet};

use csilab_cluster::objects::AccessMode;
use itertools::Itertools;

use super::account::Remark;
use super::claims::Claim;
use super::classes::Class;
use super::nodes::Nodes;
use super::reach::{HOSTNAME, Reach, zone_key};
use super::unit::{Member, Shape, Unit};
use super::{Importer, names};
use crate::scenario::ClassSpec;

pub(super) struct Placement {
    nodes: Nodes,
    /// The volumes that more than one pod uses, by [`identity`].
    shared: BTreeSet<String>,
    /// The first pod that has each of those, and its node.
    holders: BTreeMap<String, (String, String)>,
}

/// Two claims with one handle are one volume.
fn identity(name: &str, claim: &Claim) -> String {
    claim.spec.handle.as_ref().map_or(name.into(), |handle| format!("^{handle}"))
}

impl Placement {
    pub fn new(nodes: Nodes, units: &[Unit], importer: &Importer<'_>) -> Placement {
        // A source may need a pod of its own before it is bound.
        let waiting = importer.sources().filter(|name| importer.claims[*name].waits);
        let uses = units.iter().flat_map(Unit::claims).chain(waiting);
        let sorted = uses.map(|name| identity(name, &importer.claims[name])).sorted().dedup_with_count();
        Placement {
            nodes,
            shared: sorted.filter(|(count, _)| *count > 1).map(|(_, id)| id).collect(),
            holders: BTreeMap::new(),
        }
    }
}

impl Importer<'_> {
    /// Sets the unit's `ready` and `obstacle`, given the units that have been placed before it.
    pub(super) fn place(&mut self, unit: &mut Unit, placement: &mut Placement) {
        let nodes = &placement.nodes;
        let is_wanted =
            |node: &&String| unit.pod.node.as_ref().map_or(nodes.reaches(node, &unit.wish), |own| own == *node);
        let mut open: Vec<String> = nodes.names.iter().filter(is_wanted).cloned().collect();
        open.sort_by_key(|node| unit.seen.iter().all(|(seen, _)| seen != node));
        let is_scheduled = unit.pod.node.is_none() || !matches!(unit.shape, Shape::Pods(_));
        for member in unit.members.clone().iter().take(if unit.obstacle.is_some() { 0 } else { usize::MAX }) {
            let home = match self.home(member, &open, is_scheduled, placement) {
                Ok(home) => home,
                Err(cause) => {
                    unit.obstacle = Some(cause);
                    break;
                }
            };
            if unit.ready == 0 {
                self.steer(unit, &home, &mut open, placement);
            }
            unit.ready += 1;
            for name in &member.claims {
                let id = identity(name, &self.claims[name]);
                if placement.shared.contains(&id) {
                    placement.holders.entry(id).or_insert((member.name.clone(), home.clone()));
                }
            }
        }
        if unit.ready == 0 {
            self.keep_wish(unit, &placement.nodes, None);
        }
        if !unit.is_pod && !unit.seen.is_empty() && open.len() > 1 {
            let nodes = unit.seen.iter().map(|(node, _)| node).sorted().dedup().join(", ");
            self.account.say(
                Remark::Changed,
                &unit.source,
                format!("its pods were on {nodes}, and are scheduled anew"),
            );
        }
        if unit.ends() {
            placement.holders.retain(|_, (pod, _)| unit.members.iter().all(|member| member.name != *pod));
        }
    }

    /// The first of the `open` nodes on which the pod could run, or why there is none.
    fn home(
        &self,
        member: &Member,
        open: &[String],
        is_scheduled: bool,
        placement: &Placement,
    ) -> Result<String, String> {
        let mut own = BTreeSet::new();
        for (name, claim) in member.mounted.iter().map(|name| (name, &self.claims[name])) {
            if let Some(cause) = self.unusable(claim) {
                return Err(format!("its claim {name} cannot be used: {cause}"));
            } else if !own.insert(identity(name, claim)) {
                return Err(format!(
                    "it has the volume of {name} under two names, and before 1.35 the kubelet mounts only one"
                ));
            }
        }
        let mut open: Vec<&String> = open.iter().collect();
        for name in member.claims.iter().filter(|name| is_scheduled || member.mounted.contains(name)) {
            let (claim, before) = (&self.claims[name], open.iter().join(", "));
            open.retain(|node| placement.nodes.reaches(node, &claim.reach));
            if let Some(cause) = &claim.obstacle {
                return Err(format!("its claim {name} stays Pending: {cause}"));
            } else if open.is_empty() && !before.is_empty() {
                return Err(format!("its claim {name} cannot be reached from {before}"));
            }
            let Some((pod, node)) = placement.holders.get(&identity(name, claim)) else { continue };
            let is_tied = self.is_on_one_node(claim) && member.mounted.contains(name);
            // The scheduler sees to it everywhere, and a kubelet on its own node.
            if claim.spec.access_mode == Some(AccessMode::ReadWriteOncePod) && (is_scheduled || open.contains(&node)) {
                return Err(format!("its claim {name} is ReadWriteOncePod, and the pod {pod} has it"));
            } else if is_tied && !open.contains(&node) {
                return Err(format!(
                    "its claim {name} can be attached to one node only, and the pod {pod} has it on {node}"
                ));
            }
            open.retain(|other| *other == node || !is_tied);
        }
        open.first().map(|node| (*node).clone()).ok_or("no node is as its selector wants".into())
    }

    fn is_on_one_node(&self, claim: &Claim) -> bool {
        let attaches = claim.driver.as_ref().is_some_and(|name| self.drivers[name].spec.attach_required != Some(false));
        attaches && !claim.spec.access_mode.unwrap_or_default().allows_multi_attach()
    }

    /// Whether a provisioner chooses one of several zones for it.
    fn is_zonal(&self, claim: &Claim, nodes: &Nodes) -> bool {
        let has_topology = claim.driver.as_ref().is_some_and(|name| self.drivers[name].has_topology);
        has_topology && claim.is_provisioned() && nodes.has_several_zones()
    }

    /// Gives the unit such a selector that its pods and its volumes meet. `home` suits its first pod.
    fn steer(&mut self, unit: &mut Unit, home: &str, open: &mut Vec<String>, placement: &Placement) {
        let (nodes, source) = (&placement.nodes, unit.source.clone());
        let claims = Vec::from_iter(unit.members[0].claims.iter().map(|name| (name, &self.claims[name])));
        let is_shared = |(name, claim): &&(&String, &Claim)| placement.shared.contains(&identity(name, claim));
        let tie = claims
            .iter()
            .filter(is_shared)
            .find(|(_, claim)| self.is_on_one_node(claim))
            .map(|(name, _)| (*name).clone());
        let zonal = Vec::from_iter(claims.iter().filter(|(_, claim)| self.is_zonal(claim, nodes)));
        let placed =
            claims.iter().filter(|(_, claim)| self.is_zonal(claim, nodes) || !claim.reach.is_anywhere()).count();
        let is_free = open.len() == nodes.names.len() && tie.is_none() && !zonal.iter().any(is_shared);
        let needs_zone = !zonal.is_empty() && !(is_free && (placed == 1 || zonal.iter().all(|(_, claim)| claim.waits)));
        let zone = nodes.zones.get(home).cloned().unwrap_or_default();

        self.keep_wish(unit, nodes, Some(home));
        let selector = unit.pod.node_selector.clone().unwrap_or_default();
        open.retain(|node| nodes.reaches(node, &Reach::of_labels(Some(&selector))));
        if let Some(claim) = tie.filter(|_| open.len() > 1) {
            unit.select(HOSTNAME.into(), home.into());
            open.retain(|node| node == home);
            self.account.say(
                Remark::Assumed,
                &source,
                format!("it is kept on {home}, since the pods that share {claim} must be on one node"),
            );
        } else if needs_zone && open.iter().any(|node| nodes.zones[node] != zone) {
            unit.select(self.zone_label(), zone.clone());
            open.retain(|node| nodes.zones[node] == zone);
            self.account.say(
                Remark::Assumed,
                &source,
                format!("it is kept in {zone}, so that its volumes are made where it runs"),
            );
        }
        if needs_zone {
            self.confine(unit, &zone, nodes);
        }
    }

    /// A scenario's selector has one value for each key, so of several that of `home` is taken.
    fn keep_wish(&self, unit: &mut Unit, nodes: &Nodes, home: Option<&str>) {
        let Reach { zones, hosts } = unit.wish.clone();
        let wishes = [
            (HOSTNAME.into(), Reach { hosts: hosts.clone(), zones: None }, hosts, home.map(String::from)),
            (
                self.zone_label(),
                Reach { zones: zones.clone(), hosts: None },
                zones,
                home.and_then(|it| nodes.zones.get(it).cloned()),
            ),
        ];
        for (key, reach, values, own) in wishes.into_iter().filter(|_| unit.pod.node.is_none()).collect::<Vec<_>>() {
            let narrows =
                |values: &BTreeSet<_>| values.len() == 1 || !nodes.names.iter().all(|it| nodes.reaches(it, &reach));
            if let Some(values) = values.filter(narrows) {
                unit.select(key, own.or(values.first().cloned()).unwrap_or_default());
            }
        }
    }

    fn zone_label(&self) -> String {
        let with_topology = self.drivers.iter().find(|(_, driver)| driver.has_topology);
        zone_key(with_topology.map_or("", |(name, _)| name))
    }

    /// A claim that is bound at once would land in any zone, so it gets a class that allows only its pod's.
    fn confine(&mut self, unit: &mut Unit, zone: &str, nodes: &Nodes) {
        let there = Reach { zones: Some([zone.into()].into()), hosts: None };
        for name in Vec::from_iter(unit.claims().cloned()) {
            let claim = self.claims[&name].clone();
            let is_open = |node: &String| nodes.zones[node] != zone && nodes.reaches(node, &claim.reach);
            if !self.is_zonal(&claim, nodes) || !nodes.names.iter().any(is_open) {
                continue;
            }
            let mut confined = Claim { reach: there.clone(), ..claim.clone() };
            if !claim.waits {
                let (driver, wider) =
                    (claim.driver.unwrap_or_default(), claim.spec.class.as_ref().map(|it| &self.classes[it]));
                let spec = wider.map_or(ClassSpec { driver: self.driver_key(&driver), ..ClassSpec::default() }, |it| {
                    it.spec.clone()
                });
                let spec = ClassSpec { allowed_topologies: there.terms(&driver), ..spec };
                let wanted = format!("{}-{zone}", wider.map_or("default", |class| &class.name));
                let class =
                    names::fresh(&wanted, |name| self.classes.get(name).is_some_and(|other| other.spec != spec));
                let text = format!("its claims get the class {class}, which makes them in its zone");
                self.account.say(Remark::Changed, &unit.source, text);
                confined.spec.class = Some(class.clone());
                let comment = format!(
                    "{}, confined to {zone} for {}",
                    wider.map_or("No class", |class| &class.name),
                    unit.source
                );
                self.add_class(Class { name: class, driver, spec, reach: there.clone() }, &unit.source, comment);
                unit.templates().filter(|it| **it == claim.spec).for_each(|template| *template = confined.spec.clone());
            }
            self.claims.insert(name, confined);
        }
    }
}
