//! The volume manager: a populator says what should be mounted, and a reconciler starts operations until it is.
//!
//! Each module uses only those before it: `changed`, `desired` and `actual`, `state`, `executor`, `generator`,
//! `reconstruct`, `worklist`, `reconciler` and `populator`. The rest of the kubelet sees only [`VolumeManager`].

mod actual;
mod changed;
mod desired;
mod executor;
mod explain;
#[cfg(test)]
mod fixtures;
mod generator;
mod populator;
mod reconciler;
mod reconstruct;
mod state;
mod wait;
mod worklist;

use std::collections::BTreeSet;
use std::sync::Arc;

use csilab_cluster::Informer;
use csilab_cluster::objects::{Node, VolumeMode};
use csilab_sim::host::{IfExists, PathError};
use csilab_sim::{Behaviour, Signal};
pub(crate) use wait::WaitError;

use self::actual::MountState;
use self::executor::OperationExecutor;
use self::generator::OperationGenerator;
use self::populator::Populator;
use self::reconciler::Reconciler;
use self::reconstruct::Reconstruction;
use self::state::VolumeState;
use crate::pod_manager::PodManager;
use crate::process::Process;
use crate::volume::mount_utils::is_mount_point;
use crate::volume::{Plugins, Spec};
use crate::watched::Watched;

/// A pod's UID, or a volume's unique name. Each pass hands these around.
type Name = Arc<str>;

pub(crate) struct VolumeManager {
    process: Arc<Process>,
    plugins: Arc<Plugins>,
    nodes: Informer<Node>,
    state: Arc<Watched<VolumeState>>,
    executor: Arc<OperationExecutor>,
}

impl VolumeManager {
    pub fn new(process: &Arc<Process>, plugins: &Arc<Plugins>, nodes: &Informer<Node>) -> VolumeManager {
        let state = Arc::new(Watched::<VolumeState>::default());
        state.lock().knows_all_names = process.behaves(Behaviour::VolumeUnderTwoNames);
        let executor = Arc::new(OperationExecutor::new(process, state.changes()));
        VolumeManager { process: process.clone(), plugins: plugins.clone(), nodes: nodes.clone(), state, executor }
    }

    pub fn start(&self, pods: &Arc<Watched<PodManager>>) {
        let VolumeManager { process, plugins, nodes, state, executor } = self;
        let populator =
            Populator { process: process.clone(), plugins: plugins.clone(), pods: pods.clone(), state: state.clone() };
        let generator = OperationGenerator::new(process, plugins, nodes, state, executor);
        let reconstruction = Reconstruction::new(process, plugins, state, &generator);
        process.tasks().spawn(populator.run());
        process.tasks().spawn(Reconciler::new(process, nodes, state, executor, generator, reconstruction).run());
    }

    /// Notified when the desired or the actual state changes, and when an operation ends.
    pub fn changes(&self) -> &Signal {
        self.state.changes()
    }

    /// What the Node should report; nothing while reconstruction is unfinished.
    pub fn volumes_in_use(&self) -> Option<BTreeSet<String>> {
        self.state.lock().volumes_in_use()
    }

    pub fn mark_reported_in_use(&self, in_use: &BTreeSet<String>) {
        if self.state.lock().desired.mark_reported_in_use(in_use) {
            self.changes().notify();
        }
    }

    /// Whether any volume that the pod wants passes the test.
    pub fn wants_any(&self, uid: &str, test: impl Fn(&Spec) -> bool) -> bool {
        self.state.lock().desired.volumes_of_pod(uid).any(|to_mount| test(&to_mount.spec))
    }

    /// The pod's volume of that name, if containers may use it.
    pub fn mounted_volume(&self, uid: &str, outer_name: &str) -> Option<Arc<Spec>> {
        self.state.lock().mounted(uid, outer_name).map(|mount| mount.spec.clone())
    }

    pub fn mounted_volumes(&self, uid: &str) -> Vec<Arc<Spec>> {
        let state = self.state.lock();
        let mounted = state.actual.mounts_of(uid).filter(|mount| mount.state == MountState::Mounted);
        mounted.map(|mount| mount.spec.clone()).collect()
    }

    /// Whether the pod may have a mount, in the actual state or on disk. A failure to look counts as yes.
    pub fn pod_volumes_exist(&self, uid: &str) -> bool {
        self.state.lock().actual.mounts_of(uid).next().is_some()
            || !self.mounts_on_disk(uid).is_ok_and(|mounts| mounts.is_empty())
    }

    /// The mount on which that question would hang. The disk is asked only if the actual state has none.
    pub fn hung_mount_on_disk(&self, uid: &str) -> Option<String> {
        let host = &self.process.host;
        if !host.has_hangs() || self.state.lock().actual.mounts_of(uid).next().is_some() {
            return None;
        }
        self.volume_paths_on_disk(uid).ok()?.into_iter().find(|path| host.is_hung(path))
    }

    /// The paths in the pod's directory at which a plugin would mount a filesystem.
    pub fn volume_paths_on_disk(&self, uid: &str) -> Result<Vec<String>, PathError> {
        let (host, volumes, mut paths) =
            (&self.process.host, self.process.layout.pod_volumes(uid, VolumeMode::Filesystem), Vec::new());
        for directory in host.list(&volumes).if_exists()?.unwrap_or_default() {
            for name in host.list(&format!("{volumes}/{directory}"))? {
                paths.extend(self.plugins.by_directory(&directory).map(|plugin| plugin.pod_mount_path(&name, uid)));
            }
        }
        paths.retain(|path| host.stat(path).if_exists() != Ok(None));
        Ok(paths)
    }

    fn mounts_on_disk(&self, uid: &str) -> Result<Vec<String>, PathError> {
        let mounted = |path: String| is_mount_point(&self.process.host, &path).map(|is| is.then_some(path)).transpose();
        self.volume_paths_on_disk(uid)?.into_iter().filter_map(mounted).collect()
    }
}
