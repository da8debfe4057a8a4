//! The volume manager: a populator says what should be mounted, and a reconciler starts operations until it is.

mod actual;
mod desired;
mod executor;
mod expand;
mod explain;
mod mount;
mod old_reconstruct;
mod populator;
mod reconciler;
mod reconstruct;
mod unmount;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub(crate) use actual::MountState;
use csilab_cluster::Operations;

use self::actual::ActualState;
use self::desired::DesiredState;
use crate::kubelet::Kubelet;

/// All that the volume manager knows. It is lost when the kubelet stops.
#[derive(Default)]
pub(crate) struct World {
    pub desired: DesiredState,
    pub actual: ActualState,
    operations: Operations,
    /// The last failure for each unique volume name, until an operation on it succeeds.
    last_failures: BTreeMap<String, String>,
    /// Whether the populator has seen every pod once.
    populated: bool,
    /// Whether the actual state can be trusted to be complete.
    synced: bool,
}

impl World {
    /// What the Node should report; nothing while reconstruction is unfinished.
    pub fn volumes_in_use(&self) -> Option<BTreeSet<String>> {
        self.synced
            .then(|| self.desired.attachable_volumes().chain(self.actual.attachable_volumes()).cloned().collect())
    }
}

pub(crate) fn start(kubelet: &Arc<Kubelet>) {
    kubelet.tasks().spawn(populator::run(kubelet.clone()));
    kubelet.tasks().spawn(reconciler::run(kubelet.clone()));
}
