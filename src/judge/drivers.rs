//! What the judge knows of each driver.

use std::collections::BTreeSet;

use csilab_cluster::SidecarSettings;
use csilab_cluster::objects::CsiDriver;
use csilab_proto::csi::controller_service_capability::rpc::Type as ControllerCan;
use csilab_proto::csi::node_service_capability::rpc::Type as NodeCan;
use csilab_proto::{Method, csi};
use csilab_sim::trace::{Actor, Work};

use super::Checker;
use crate::scenario::ScenarioFile;

pub(super) struct DriverFacts {
    /// Whether it said that it stages, once it has been asked.
    pub stages: Option<bool>,
    /// False if the scenario says that it does not.
    pub may_stage: bool,
    pub controller: BTreeSet<ControllerCan>,
    pub provisioner: SidecarSettings,
    /// Whether it has needed an attach at any time, and whether it has needed none.
    pub ever_attached: bool,
    pub ever_skipped_attach: bool,
}

impl DriverFacts {
    /// By their numbers.
    pub fn of_all(file: &ScenarioFile) -> Vec<DriverFacts> {
        let facts = |number| DriverFacts {
            stages: None,
            may_stage: file.driver_spec(number).stage != Some(false),
            controller: BTreeSet::new(),
            provisioner: file.flags_of(number).settings(Actor::Provisioner),
            ever_attached: false,
            ever_skipped_attach: false,
        };
        (0..=file.drivers.len()).map(facts).collect()
    }
}

impl Checker {
    /// The number of the driver that has the volume with this ID.
    pub(super) fn driver_of(&self, volume: &str) -> usize {
        if self.facts.len() == 1 { 0 } else { self.view.catalog.volume(volume).map_or(0, |volume| volume.driver) }
    }

    pub(super) fn facts_of(&self, volume: &str) -> &DriverFacts {
        &self.facts[self.driver_of(volume)]
    }

    /// Whether that driver's CSIDriver object now says that it needs no attach.
    pub(super) fn skips_attaching(&self, driver: usize) -> bool {
        self.view.get::<CsiDriver>(&self.view.catalog.driver(driver)).is_ok_and(|driver| !driver.attach_required)
    }

    pub(super) fn needs_no_attach(&self, volume: &str) -> bool {
        self.skips_attaching(self.driver_of(volume))
    }

    pub(super) fn learn_capabilities(&mut self, work: &Work) {
        let Some(response) = &work.response else { return };
        let facts = &mut self.facts[self.drivers.number(work.call.driver.as_deref())];
        if work.call.method == Method::NodeGetCapabilities && facts.stages.is_none() {
            let mut offered = response.decode::<csi::NodeGetCapabilitiesResponse>().unwrap_or_default().offered();
            facts.stages = Some(offered.any(|can| can == NodeCan::StageUnstageVolume));
        } else if work.call.method == Method::ControllerGetCapabilities {
            let response: csi::ControllerGetCapabilitiesResponse = response.decode().unwrap_or_default();
            facts.controller = response.offered().collect();
        }
    }
}
