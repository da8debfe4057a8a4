//! The operation generator: what each operation does, and what it then writes into the actual state.

mod expand;
mod mount;
mod unmount;

use std::sync::Arc;

use csilab_cluster::Informer;
use csilab_cluster::objects::{Node, PersistentVolumeClaim};
use csilab_sim::Bug;

use super::desired::VolumeToMount;
use super::executor::{OperationExecutor, Subject};
use super::state::VolumeState;
use crate::process::Process;
use crate::volume::{Plugins, Result, Spec};
use crate::watched::Watched;

pub(super) struct OperationGenerator {
    process: Arc<Process>,
    plugins: Arc<Plugins>,
    nodes: Informer<Node>,
    state: Arc<Watched<VolumeState>>,
    executor: Arc<OperationExecutor>,
}

impl OperationGenerator {
    pub fn new(
        process: &Arc<Process>,
        plugins: &Arc<Plugins>,
        nodes: &Informer<Node>,
        state: &Arc<Watched<VolumeState>>,
        executor: &Arc<OperationExecutor>,
    ) -> Arc<OperationGenerator> {
        Arc::new(OperationGenerator {
            process: process.clone(),
            plugins: plugins.clone(),
            nodes: nodes.clone(),
            state: state.clone(),
            executor: executor.clone(),
        })
    }

    /// Whether a volume gets a once-per-node mount, and so one operation at a time.
    pub fn mounts_device(&self, spec: &Spec) -> bool {
        let plugin = self.plugins.of(spec);
        let skipped =
            self.process.sim().has(Bug::NoDeviceMountWithoutAttach) && !spec.is_block() && !plugin.can_attach(spec);
        plugin.can_device_mount(spec) && !skipped
    }

    /// With a `reason`, a failure raises an event on the pod.
    pub fn subject_of(&self, to_mount: &VolumeToMount, reason: Option<&'static str>) -> Subject {
        Subject {
            volume: to_mount.volume.clone(),
            spec_name: to_mount.spec.name.clone(),
            uid: Some(to_mount.pod.meta.uid.clone()),
            per_pod: !self.mounts_device(&to_mount.spec),
            event: reason.map(|reason| (to_mount.pod.clone(), reason)),
        }
    }

    fn read_claim(&self, spec: &Spec) -> Result<Option<Arc<PersistentVolumeClaim>>> {
        Ok(spec.claim.as_ref().map(|claim| self.process.client.get(claim)).transpose()?)
    }
}
