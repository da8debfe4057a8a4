//! Where nodes and volumes are. There is one topology key, and its value is a zone.

use csilab_proto::csi::{Topology, TopologyRequirement};
use tonic::Status;

use super::store::Store;
use super::{Capability, DriverFlaw, MockDriver};

impl MockDriver {
    /// The topology of a zone, if the driver has any.
    pub(super) fn topology(&self, zone: &str) -> Option<Topology> {
        let key = || format!("topology.{}/zone", self.0.config.name.to_lowercase());
        let value = || if self.has_flaw(DriverFlaw::MalformedTopology) { format!("{zone} ") } else { zone.into() };
        self.has(Capability::VolumeAccessibilityConstraints).then(|| Topology { segments: [(key(), value())].into() })
    }

    /// The zone of a node that this process serves or has been told of.
    pub(super) fn configured_zone(&self, node: &str) -> &str {
        self.0.config.zones.get(node).map_or(MockDriver::DEFAULT_ZONE, String::as_str)
    }

    /// Each node that exists, with its zone.
    pub(super) fn nodes<'a>(&'a self, store: &'a Store) -> impl Iterator<Item = (&'a String, &'a str)> {
        let configured = self.0.mounters.keys().chain(self.0.config.zones.keys());
        let shared = store.nodes().iter().map(|(node, zone)| (node, zone.as_str()));
        configured.map(|node| (node, self.configured_zone(node))).chain(shared)
    }

    /// The zone that `topology` names, if a node is in it.
    pub(super) fn zone_in<'a>(&'a self, store: &'a Store, topology: &Topology) -> Option<&'a str> {
        self.nodes(store).map(|(_, zone)| zone).find(|zone| self.lies_in(zone, topology))
    }

    fn lies_in(&self, zone: &str, topology: &Topology) -> bool {
        topology.segments.is_empty() || self.topology(zone).as_ref() == Some(topology)
    }

    /// A checked requirement; an empty one if there is none.
    pub(super) fn requirement(&self, given: Option<TopologyRequirement>) -> Result<TopologyRequirement, Status> {
        let Some(given) = given else { return Ok(TopologyRequirement::default()) };
        let problem = if !self.has(Capability::VolumeAccessibilityConstraints) {
            "is not supported"
        } else if given.requisite.is_empty() && given.preferred.is_empty() {
            "needs requisite or preferred"
        } else if !given.requisite.is_empty() && !given.preferred.iter().all(|one| given.requisite.contains(one)) {
            "prefers a topology that is not requisite"
        } else {
            return Ok(given);
        };
        Err(Status::invalid_argument(format!("accessibility_requirements {problem}")))
    }

    /// The zone for a new volume: the first preferred one that exists, or else the first requisite one.
    pub(super) fn choose_zone(&self, store: &Store, wanted: &TopologyRequirement) -> Result<Option<String>, Status> {
        match wanted.preferred.iter().chain(&wanted.requisite).find_map(|topology| self.zone_in(store, topology)) {
            None if !wanted.requisite.is_empty() => {
                Err(Status::resource_exhausted("no node is in a requisite topology"))
            }
            zone => Ok(zone.map(String::from)),
        }
    }

    pub(super) fn satisfies(&self, zone: Option<&str>, wanted: &TopologyRequirement) -> bool {
        wanted.requisite.is_empty()
            || zone.is_none_or(|zone| wanted.requisite.iter().any(|one| self.lies_in(zone, one)))
    }
}
