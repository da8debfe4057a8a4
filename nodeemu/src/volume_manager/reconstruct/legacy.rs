//! Reconstruction as it was up to Kubernetes 1.26, which four of the bug switches need.
//!
//! It runs once, after the desired state is complete, and does not wait for drivers to register. It leaves desired
//! volumes to the normal mount path, which hides those bugs from a pod that still exists.

use std::sync::Arc;

use csilab_sim::Bug;

use super::{PodVolumeDir, Reconstruction};
use crate::volume::mount_utils::is_mount_point;
use crate::volume::{Result, Spec, VolumeError};
use crate::volume_manager::actual::MountState;

/// In their day every volume was tested, and one that passed counted as mounted.
const EARLIEST: [Bug; 2] = [Bug::EagerCsiClient, Bug::ReconstructWrongPath];

impl Reconstruction {
    pub fn is_legacy(&self) -> bool {
        self.has_any(&EARLIEST) || self.has_any(&[Bug::FailedReconstructionUnused, Bug::RebootedVolumeStillStaged])
    }

    fn has_any(&self, bugs: &[Bug]) -> bool {
        bugs.iter().any(|bug| self.process.sim().has(*bug))
    }

    pub async fn run_legacy(&self) {
        for directory in self.scan().await {
            if let Some(to_mount) = self.desired_for(&directory) {
                self.state.change(|state| {
                    state.desired.volume_mut(&to_mount.volume).map(|volume| volume.reported_in_use = true)
                });
                continue;
            }
            match self.rebuild_spec(&directory).and_then(|spec| self.check_mounted(&directory, spec)) {
                Ok(spec) => {
                    let attachable = self.plugins.of(&spec).can_attach(&spec);
                    let is_trusted =
                        self.has_any(&EARLIEST) || (!attachable && self.has_any(&[Bug::RebootedVolumeStillStaged]));
                    let state = if is_trusted { MountState::Mounted } else { MountState::Uncertain };
                    self.record(&directory.uid, spec, state, attachable);
                }
                Err(error) => {
                    self.report(&directory, error);
                    self.force_clean(&directory);
                }
            }
        }
    }

    fn check_mounted(&self, directory: &PodVolumeDir, spec: Arc<Spec>) -> Result<Arc<Spec>> {
        let (process, plugin) = (&self.process, self.plugins.of(&spec));
        let path = match process.sim().has(Bug::ReconstructWrongPath) {
            // CSI mounts one level further down, so this is never a mount point.
            true => process.layout.pod_volume(&directory.uid, directory.mode, plugin.name(), &directory.name),
            false => plugin.pod_mount_path(&directory.name, &directory.uid),
        };
        let is_tested =
            self.has_any(&EARLIEST) || (plugin.can_attach(&spec) && self.has_any(&[Bug::FailedReconstructionUnused]));
        if !is_tested || spec.is_block() || is_mount_point(&process.host, &path)? {
            return Ok(spec);
        }
        Err(VolumeError::fatal(format_args!("Volume: {:?} is not mounted", plugin.unique_name(&spec, &directory.uid))))
    }
}
