//! Rebuilds the actual state after a restart, from the pods' directories alone.
//!
//! It sends no call, does not check that anything is mounted, and never looks at staging directories.

use std::sync::Arc;

use csilab_cluster::objects::VolumeMode;
use csilab_sim::trace::{Operation, Phase, Record};

use super::actual::{MountState, PodMount};
use super::desired::VolumeToMount;
use super::reconciler::Reconciler;
use crate::PausePoint;
use crate::volume::{Result, Spec, VolumeError};

/// `pods/<uid>/{volumes,volumeDevices}/<plugin>/<name>`.
pub(super) struct PodVolumeDir {
    pub uid: String,
    pub mode: VolumeMode,
    pub plugin: String,
    pub name: String,
}

impl Reconciler {
    pub(super) async fn reconstruct(&mut self) {
        for directory in self.scan().await {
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

    pub(super) async fn scan(&self) -> Vec<PodVolumeDir> {
        let env = &self.kubelet.env;
        let (list, mut found) = (|path: &str| env.host.list(path).unwrap_or_default(), Vec::new());
        for uid in list(&env.layout.pods()) {
            for mode in [VolumeMode::Filesystem, VolumeMode::Block] {
                let volumes = env.layout.pod_volumes(&uid, mode);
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
        env.pause(PausePoint::DuringReconstruction, None).await;
        found
    }

    pub(super) fn rebuild_spec(&self, directory: &PodVolumeDir) -> Result<Arc<Spec>> {
        let plugin = self.kubelet.plugins.by_directory(&directory.plugin);
        let plugin = plugin.ok_or_else(|| VolumeError::fatal("no volume plugin matched"))?;
        let spec = plugin.reconstruct(&directory.name, &directory.uid, directory.mode)?;
        if spec.is_block() { plugin.new_mapper(&spec) } else { plugin.new_mounter(&spec) }?;
        Ok(Arc::new(spec))
    }

    /// Puts a pod's mount and its device into the actual state. Returns the unique volume name.
    pub(super) fn record(&self, uid: &str, spec: Arc<Spec>, state: MountState, attachable: bool) -> String {
        let plugin = self.kubelet.plugins.of(&spec);
        let (volume, reconstructed) = (plugin.unique_name(&spec, uid), state == MountState::Uncertain);
        let has_device = spec.is_block() || (plugin.can_device_mount(&spec) && plugin.device_mount_path(&spec).is_ok());
        self.kubelet.change_world(|world| {
            let attached = world.actual.add_volume(&volume, &spec, attachable);
            attached.reconstructed = reconstructed;
            if has_device {
                attached.device = state;
            }
            world.actual.set_mount(uid, &volume, PodMount { reconstructed, ..PodMount::new(&spec.name, &spec, state) });
        });
        volume
    }

    pub(super) fn report(&self, directory: &PodVolumeDir, error: VolumeError) {
        let (node, phase) = (self.kubelet.node().into(), Phase::Reconstruct);
        let mut operation = Operation::in_phase(node, directory.name.clone(), phase, error.message);
        (operation.uid, operation.cause) = (Some(directory.uid.clone()), error.cause);
        self.kubelet.env.sim().trace().record(Record::Operation(operation));
    }

    pub(super) fn wish_for(&self, directory: &PodVolumeDir) -> Option<Arc<VolumeToMount>> {
        self.kubelet
            .world
            .lock()
            .desired
            .wishes_of(&directory.uid)
            .find(|wish| wish.spec.name == directory.name)
            .cloned()
    }

    /// One filesystem unmount, even for a raw device. It is never retried, and no device unmount follows.
    pub(super) fn force_clean(&self, directory: &PodVolumeDir) {
        if let Some(plugin) = self.kubelet.plugins.by_directory(&directory.plugin) {
            self.kubelet.start_unmount(plugin, &directory.name, &directory.name, &directory.uid).ok();
        }
    }
}
