//! Reconstruction as it was up to Kubernetes 1.26, which two of the bug switches need.
//!
//! It runs once, after the desired state is complete, and does not wait for drivers to register. It leaves desired
//! volumes to the normal mount path, which hides both bugs from a pod that still exists.

use std::sync::Arc;

use csilab_sim::{Bug, Sim};

use super::actual::MountState;
use super::reconciler::Reconciler;
use super::reconstruct::PodVolumeDir;
use crate::volume::mount_utils::is_mount_point;
use crate::volume::{Result, Spec, VolumeError};

pub(super) fn is_switched_on(sim: &Sim) -> bool {
    sim.has(Bug::EagerCsiClient) || sim.has(Bug::ReconstructWrongPath)
}

impl Reconciler {
    pub(super) async fn reconstruct_as_of_old(&self) {
        for directory in self.scan().await {
            if let Some(wish) = self.wish_for(&directory) {
                self.kubelet.change_world(|world| {
                    world.desired.volume_mut(&wish.volume).map(|volume| volume.reported_in_use = true)
                });
                continue;
            }
            match self.rebuild_spec(&directory).and_then(|spec| self.check_mounted(&directory, spec)) {
                Ok(spec) => {
                    let attachable = self.kubelet.plugins.of(&spec).can_attach(&spec);
                    self.record(&directory.uid, spec, MountState::Mounted, attachable);
                }
                Err(error) => {
                    self.report(&directory, error);
                    self.force_clean(&directory);
                }
            }
        }
    }

    fn check_mounted(&self, directory: &PodVolumeDir, spec: Arc<Spec>) -> Result<Arc<Spec>> {
        let (env, plugin) = (&self.kubelet.env, self.kubelet.plugins.of(&spec));
        let path = match env.sim().has(Bug::ReconstructWrongPath) {
            // CSI mounts one level further down, so this is never a mount point.
            true => env.layout.pod_volume(&directory.uid, directory.mode, plugin.name(), &directory.name),
            false => plugin.pod_mount_path(&directory.name, &directory.uid),
        };
        if spec.is_block() || is_mount_point(&env.host, &path)? {
            return Ok(spec);
        }
        Err(VolumeError::fatal(format_args!("Volume: {:?} is not mounted", plugin.unique_name(&spec, &directory.uid))))
    }
}
