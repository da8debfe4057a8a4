//! What the volume manager's tests share.

use std::sync::Arc;
use std::time::Duration;

use csilab_cluster::objects::{CsiSource, Node, Pod, VolumeMode, VolumeSource};
use csilab_cluster::{ApiServer, Object, names};
use csilab_sim::host::{HostKind, Hosts};
use csilab_sim::trace::{Operation, Record};
use csilab_sim::{Bug, Sim, Tasks};

use super::desired::VolumeToMount;
use super::executor::OperationExecutor;
use super::generator::OperationGenerator;
use super::state::VolumeState;
use crate::layout::Layout;
use crate::pause::Pauses;
use crate::process::Process;
use crate::volume::csi::DriversStore;
use crate::volume::{Plugins, Spec};
use crate::watched::Watched;

pub const NODE: &str = "node-1";
pub const DRIVER: &str = "driver.test";

/// A CSI filesystem whose PV and handle both have this name.
pub fn spec(name: &str) -> Spec {
    Spec::bare(name, VolumeSource::Csi(CsiSource::new(DRIVER, name)), VolumeMode::Filesystem)
}

/// The unique name of that volume.
pub fn unique(name: &str) -> String {
    names::unique_volume(DRIVER, name)
}

pub fn to_mount(uid: &str, spec: Spec) -> VolumeToMount {
    let mut pod = Pod::named(uid);
    pod.meta.uid = uid.into();
    VolumeToMount {
        volume: unique(&spec.name).into(),
        outer_name: spec.name.clone(),
        other_names: Vec::new(),
        spec: spec.into(),
        pod: pod.into(),
    }
}

/// A volume manager's parts on a node in memory, with no loop running and no driver registered.
pub struct Parts {
    pub api: ApiServer,
    pub process: Arc<Process>,
    pub plugins: Arc<Plugins>,
    pub state: Arc<Watched<VolumeState>>,
    pub executor: Arc<OperationExecutor>,
    pub generator: Arc<OperationGenerator>,
}

impl Parts {
    pub fn new(bugs: &[Bug]) -> Parts {
        let sim = Sim::new(0, bugs.iter().copied());
        let (api, hosts) = (ApiServer::new(&sim), Hosts::new(&sim, HostKind::Memory, &[NODE.into()]).unwrap());
        api.admin(&Tasks::default()).create(Node::named(NODE)).unwrap();
        let process =
            Arc::new(Process::new(&api, &hosts.node(NODE).unwrap(), &Layout::of(NODE), &Pauses::new(&sim), 0));
        let drivers = Arc::new(DriversStore::new(&process));
        let plugins = Arc::new(Plugins::new(&process, &drivers, process.client.informer(Duration::ZERO)));
        let (nodes, state) = (process.client.informer(Duration::ZERO), Arc::new(Watched::default()));
        let executor = Arc::new(OperationExecutor::new(&process, state.changes()));
        let generator = OperationGenerator::new(&process, &plugins, &nodes, &state, &executor);
        Parts { api, process, plugins, state, executor, generator }
    }

    /// Waits until no operation on the volume is running.
    pub async fn idle(&self, volume: &str) {
        let idle = self.state.changes().until(|| !self.executor.is_pending(volume, None));
        tokio::time::timeout(Duration::from_secs(3600), idle).await.expect("the operations end");
    }

    /// What `pick` makes of each record so far.
    pub fn records<T>(&self, pick: impl Fn(&Record) -> Option<T>) -> Vec<T> {
        self.process.sim().trace().entries(0).iter().filter_map(|entry| pick(&entry.record)).collect()
    }

    pub fn failures(&self) -> Vec<Operation> {
        self.records(|record| if let Record::Operation(failed) = record { Some(failed.clone()) } else { None })
    }
}
