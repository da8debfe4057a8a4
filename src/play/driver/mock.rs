//! The mock as a run's driver.

use std::sync::Arc;

use csilab_cluster::objects::Strings;
use csilab_mockdriver::{Capability, MockDriver};
use csilab_sim::host::Hosts;
use csilab_sim::{Host, Listener, Sim};

use super::Driver;
use crate::judge::StepFailure;
use crate::scenario::{DriverSpec, VolumeSpec};

pub(super) fn build(spec: &DriverSpec, sim: &Sim, hosts: &Hosts) -> MockDriver {
    let (controller_expands, node_expands) = spec.expansion.unwrap_or_default().sides();
    let zones = spec.zones.iter().flatten();
    let builder =
        spec.mutable_parameters.iter().flatten().fold(MockDriver::builder(), |it, key| it.mutable_parameter(key));
    zones
        .fold(builder, |builder, (node, zone)| builder.node(node, zone))
        .capability(Capability::VolumeAccessibilityConstraints, spec.zones.is_some())
        .capability(Capability::ControllerExpandVolume, controller_expands)
        .capability(Capability::NodeExpandVolume, node_expands)
        .capability(Capability::OnlineExpansion, spec.online_expansion.unwrap_or(true))
        .capability(Capability::GetVolumeStats, spec.stats.unwrap_or(false))
        .capability(Capability::CreateDeleteSnapshot, true)
        .capability(Capability::CloneVolume, true)
        .capability(Capability::ModifyVolume, true)
        .capability(Capability::ListVolumes, true)
        .capability(Capability::GetVolume, true)
        .capability(Capability::GetCapacity, true)
        .capability(Capability::ListSnapshots, true)
        .capability(Capability::GetSnapshot, true)
        .capability(Capability::GroupControllerService, true)
        .capability(Capability::SnapshotMetadataService, true)
        .max_volumes_per_node(spec.max_volumes_per_node.unwrap_or(0))
        .name(spec.name())
        .attach(spec.attach_required.unwrap_or(true))
        .stage(spec.stage.unwrap_or(true))
        .mount_group(spec.mount_group.unwrap_or(false))
        .single_node_multi_writer(spec.single_node_multi_writer.unwrap_or(false))
        .strict(spec.strict.unwrap_or(false))
        .build(sim, hosts)
}

impl Driver for MockDriver {
    fn node(self: Arc<Self>, host: &Host) -> Listener {
        self.listener(host)
    }

    fn is_scripted(&self) -> bool {
        true
    }

    fn backing_path(&self, id: &str) -> Option<String> {
        Some(self.data_path(id))
    }

    fn add_volume(&self, handle: &str, spec: &VolumeSpec) -> Result<(), StepFailure> {
        Ok(match &spec.share {
            Some(share) => self.add_volume_on_share(handle, share),
            None => MockDriver::add_volume(self, handle, spec.is_block()),
        }?)
    }

    fn output(&self) -> Option<Strings> {
        None
    }
}
