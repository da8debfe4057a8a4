//! Rebuilds the actual state after a restart, from the pods' directories alone.
//!
//! It sends no call, does not check that anything is mounted, and never looks at staging directories.

mod legacy;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use csilab_cluster::ApiError;
use csilab_cluster::objects::{Node, VolumeMode};
use csilab_sim::trace::{Operation, Phase, Record};

use super::actual::{MountState, PodMount};
use super::desired::VolumeToMount;
use super::generator::OperationGenerator;
use super::state::VolumeState;
use crate::layout::{LOCAL_PLUGIN, escape};
use crate::pause::PausePoint;
use crate::process::Process;
use crate::volume::{Plugins, Result, Spec, VolumeError};
use crate::watched::Watched;

/// `pods/<uid>/{volumes,volumeDevices}/<plugin>/<name>`.
struct PodVolumeDir {
    uid: String,
    mode: VolumeMode,
    plugin: String,
    name: String,
}

pub(super) struct Reconstruction {
    process: Arc<Process>,
    plugins: Arc<Plugins>,
    state: Arc<Watched<VolumeState>>,
    generator: Arc<OperationGenerator>,
    /// Reconstructed volumes, until the Node has said whether they are attachable.
    awaiting_node: Vec<String>,
    /// Directories that could not be reconstructed, until each has had its one unmount attempt.
    failed: Vec<PodVolumeDir>,
}

impl Reconstruction {
    pub fn new(
        process: &Arc<Process>,
        plugins: &Arc<Plugins>,
        state: &Arc<Watched<VolumeState>>,
        generator: &Arc<OperationGenerator>,
    ) -> Reconstruction {
        Reconstruction {
            process: process.clone(),
            plugins: plugins.clone(),
            state: state.clone(),
            generator: generator.clone(),
            awaiting_node: Vec::new(),
            failed: Vec::new(),
        }
    }

    pub async fn run(&mut self) {
        for directory in self.scan().await {
            if directory.plugin == escape(LOCAL_PLUGIN) {
                // Its plugin traces the mount back, so one that hangs holds up every volume on the node.
                let path = self.process.layout.local_volume(&directory.uid, directory.mode, &directory.name);
                self.process.host.reach(&path).await;
            }
            match self.rebuild_spec(&directory) {
                Ok(spec) => {
                    let volume = self.record(&directory.uid, spec, MountState::Uncertain, false);
                    self.awaiting_node.push(volume);
                }
                Err(error) => {
                    self.report(&directory, error);
                    self.failed.push(directory);
                }
            }
        }
    }

    pub fn awaits_node(&self) -> bool {
        !self.awaiting_node.is_empty()
    }

    /// Takes the volumes that the Node lists as attached to be attachable, and the others not to be.
    pub fn read_node(&mut self) -> Result<(), ApiError> {
        let node = self.process.client.get::<Node>(self.process.node())?;
        self.state.change(|state| {
            for volume in self.awaiting_node.drain(..) {
                state.actual.change_volume(&volume, |found| found.attachable = node.volumes_attached.contains(&volume));
            }
        });
        Ok(())
    }

    /// A directory that its pod still wants is left to the normal mount path.
    pub fn clean_failed(&mut self) {
        for directory in std::mem::take(&mut self.failed) {
            if self.desired_for(&directory).is_none() {
                self.force_clean(&directory);
            }
        }
    }

    async fn scan(&self) -> Vec<PodVolumeDir> {
        let process = &self.process;
        let (list, mut found) = (|path: &str| process.host.list(path).unwrap_or_default(), Vec::new());
        for uid in list(&process.layout.pods()) {
            for mode in [VolumeMode::Filesystem, VolumeMode::Block] {
                let volumes = process.layout.pod_volumes(&uid, mode);
                for plugin in list(&volumes) {
                    let names = list(&format!("{volumes}/{plugin}")).into_iter();
                    found.extend(names.map(|name| PodVolumeDir {
                        uid: uid.clone(),
                        mode,
                        plugin: plugin.clone(),
                        name,
                    }));
                }
            }
        }
        process.pause(PausePoint::DuringReconstruction, None).await;
        found
    }

    fn rebuild_spec(&self, directory: &PodVolumeDir) -> Result<Arc<Spec>> {
        let plugin = self.plugins.by_directory(&directory.plugin);
        let plugin = plugin.ok_or_else(|| VolumeError::fatal("no volume plugin matched"))?;
        let spec = plugin.reconstruct(&directory.name, &directory.uid, directory.mode)?;
        if spec.is_block() { plugin.new_mapper(&spec) } else { plugin.new_mounter(&spec) }?;
        Ok(Arc::new(spec))
    }

    /// Puts a pod's mount and its device into the actual state. Returns the unique volume name.
    fn record(&self, uid: &str, spec: Arc<Spec>, mount_state: MountState, attachable: bool) -> String {
        let plugin = self.plugins.of(&spec);
        let (volume, reconstructed) = (plugin.unique_name(&spec, uid), mount_state == MountState::Uncertain);
        let has_device = spec.is_block() || (plugin.can_device_mount(&spec) && plugin.device_mount_path(&spec).is_ok());
        self.state.change(|state| {
            let attached = state.actual.add_volume(&volume, &spec, attachable);
            attached.reconstructed = reconstructed;
            if has_device {
                attached.device = mount_state;
            }
            state.actual.set_mount(
                uid,
                &volume,
                PodMount { reconstructed, ..PodMount::new(&spec.name, &spec, mount_state) },
            );
        });
        volume
    }

    fn report(&self, directory: &PodVolumeDir, error: VolumeError) {
        let (node, phase) = (self.process.node().into(), Phase::Reconstruct);
        let mut operation = Operation::in_phase(node, directory.name.clone(), phase, error.message);
        (operation.uid, operation.cause) = (Some(directory.uid.clone()), error.cause);
        self.process.sim().trace().record(Record::Operation(operation));
    }

    fn desired_for(&self, directory: &PodVolumeDir) -> Option<Arc<VolumeToMount>> {
        self.state
            .lock()
            .desired
            .volumes_of_pod(&directory.uid)
            .find(|to_mount| to_mount.spec.name == directory.name)
            .cloned()
    }

    /// One filesystem unmount, even for a raw device. It is never retried, and no device unmount follows.
    fn force_clean(&self, directory: &PodVolumeDir) {
        if let Some(plugin) = self.plugins.by_directory(&directory.plugin) {
            self.generator.start_unmount_filesystem(plugin, &directory.name, &directory.name, &directory.uid).ok();
        }
    }
}
