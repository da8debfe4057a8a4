//! The node's half of an expansion: during a mount, or online.

use std::sync::Arc;

use csilab_cluster::objects::ResizeStatus::{NodeResizeInProgress, NodeResizeInfeasible, NodeResizePending};
use csilab_cluster::objects::{AccessMode, ClaimStatus, PersistentVolumeClaim};
use csilab_sim::Behaviour;
use csilab_sim::trace::Phase;

use super::OperationGenerator;
use crate::volume::{ErrorClass, ExpandError, Result, VolumeError, Wrap};
use crate::volume_manager::actual::Expansion;
use crate::volume_manager::desired::VolumeToMount;
use crate::volume_manager::executor::{During, NotStarted, Subject};

impl OperationGenerator {
    /// It does not record the new size, so an online operation follows.
    pub(super) async fn expand_during_mount(&self, to_mount: &VolumeToMount, staged: bool) -> Result<()> {
        let warns = to_mount.spec.read_only && !self.process.behaves(Behaviour::QuietReadOnlyMount);
        match self.claim_of(to_mount)? {
            Some(claim) if warns || claim.status.capacity < to_mount.spec.capacity => {
                self.expand(to_mount, &claim, to_mount.spec.capacity, staged).await.map(drop)
            }
            _ => Ok(()),
        }
    }

    pub fn start_expand(self: &Arc<Self>, to_mount: Arc<VolumeToMount>) -> Result<(), NotStarted> {
        let subject = Subject { per_pod: false, ..self.subject_of(&to_mount, Some("VolumeResizeFailed")) };
        let this = self.clone();
        self.executor.execute("volume_fs_resize", subject, async move {
            if to_mount.spec.is_block() {
                this.plugins.of(&to_mount.spec).new_mapper(&to_mount.spec).during(Phase::NewMapper)?;
            }
            let is_done = this.clone().expand_online(to_mount).await.during(Phase::NodeExpand)?;
            if !is_done && !this.process.behaves(Behaviour::FinishedExpansionEnds) {
                return Err(VolumeError::fatal("volume resizing failed for unknown reason")).during(Phase::Resize);
            }
            Ok(())
        })
    }

    /// Returns whether the volume's size is now known.
    async fn expand_online(self: Arc<Self>, to_mount: Arc<VolumeToMount>) -> Result<bool> {
        let Some(claim) = self.claim_of(&to_mount)? else { return Ok(true) };
        let desired = self.state.lock().desired.volume(&to_mount.volume).map_or(to_mount.spec.capacity, |it| it.size);
        let changes = self.process.client.changes().watch();
        let size = self.expand(&to_mount, &claim, desired, true).await?;
        let idles = self.process.behaves(Behaviour::FinishedExpansionEnds);
        let stalled = self.expansion(&to_mount, |known| {
            known.stalled = size.map_or(idles, |size| size <= known.size);
            known.size = size.unwrap_or(known.size);
            known.stalled
        });
        if stalled {
            self.process.clone().tasks().spawn(async move {
                changes.changed().await;
                self.expansion(&to_mount, |known| known.stalled = false);
                self.state.changes().notify();
            });
        }
        Ok(size.is_some())
    }

    fn claim_of(&self, to_mount: &VolumeToMount) -> Result<Option<Arc<PersistentVolumeClaim>>> {
        self.read_claim(&to_mount.spec).wrap(ErrorClass::Uncertain, "mountVolume.NodeExpandVolume get PVC failed ")
    }

    fn expansion<T: Default>(&self, to_mount: &VolumeToMount, change: impl FnOnce(&mut Expansion) -> T) -> T {
        let mut result = T::default();
        self.state.lock().actual.change_volume(&to_mount.volume, |volume| result = change(&mut volume.expansion));
        result
    }

    /// Returns the size that the volume now has here, if that is known. `pv_size` counts only without recovery.
    async fn expand(
        &self,
        to_mount: &VolumeToMount,
        claim: &PersistentVolumeClaim,
        pv_size: i64,
        staged: bool,
    ) -> Result<Option<i64>> {
        let (spec, status, events) = (&to_mount.spec, &claim.status, &self.process.events);
        if spec.read_only {
            let message = format!(
                "MountVolume.NodeExpandVolume failed for volume {:?} requested read-only file system",
                spec.name
            );
            events.warning(&to_mount.pod, "FileSystemResizeFailed", &message);
            events.on_claim(claim, true, "FileSystemResizeFailed", message);
            return Ok(Some(status.capacity));
        }
        if !self.process.behaves(Behaviour::ExpansionRecovery) {
            return self.expand_without_recovery(to_mount, claim, pv_size, staged).await.map(|()| Some(pv_size));
        }
        let Some(size) = status.allocated else { return Ok(None) };
        let is_finished = status.capacity >= size && status.resize.is_none();
        let set_status = |change: &dyn Fn(&mut ClaimStatus)| self.set_claim_status(claim, change);
        let is_spared = status.node_expansion_not_required && self.process.behaves(Behaviour::NodeExpansionNotRequired);
        match status.resize {
            Some(NodeResizePending | NodeResizeInProgress) => {
                set_status(&|status| status.resize = Some(NodeResizeInProgress))?
            }
            // Another node has finished, but each must expand a shared volume for itself.
            _ if is_finished && claim.usage.access_mode == AccessMode::ReadWriteMany && !is_spared => {}
            _ => return Ok((is_finished && self.process.behaves(Behaviour::FinishedExpansionEnds)).then_some(size)),
        }
        match self.call_expand(to_mount, size, staged).await {
            Ok(()) => {}
            Err(ExpandError::NotSupported(_))
                if is_finished && self.process.behaves(Behaviour::UnsupportedExpansionIgnored) =>
            {
                return Ok(Some(size));
            }
            Err(error @ ExpandError::NotRegistered(_)) => return Err(VolumeError::new(ErrorClass::Uncertain, error)),
            Err(error) => {
                // A size that its user has given up is left to the resizer to replace.
                let is_given_up = self.expansion(to_mount, |known| std::mem::replace(&mut known.failed_before, true))
                    && claim.request != size;
                let is_infeasible = is_given_up || matches!(error, ExpandError::Infeasible(_));
                // The kubelet only logs a failure to write this.
                set_status(&|status| {
                    status.conditions.insert("NodeResizeError");
                    status.resize = is_infeasible.then_some(NodeResizeInfeasible).or(status.resize);
                })
                .ok();
                let ExpandError::InUse = error else { return Err(VolumeError::new(ErrorClass::Uncertain, error)) };
                self.expansion(to_mount, |known| known.refused_in_use = true);
                return Ok(None);
            }
        }
        self.announce_expansion(to_mount, claim);
        if !is_finished {
            set_status(&|status| status.finish_resize(size))
                .wrap(ErrorClass::Uncertain, "mountVolume.NodeExpandVolume update pvc status failed")?;
        }
        Ok(Some(size))
    }

    /// The claim does not say whether a node has work to do, so every node calls the driver.
    async fn expand_without_recovery(
        &self,
        to_mount: &VolumeToMount,
        claim: &PersistentVolumeClaim,
        size: i64,
        staged: bool,
    ) -> Result<()> {
        match self.call_expand(to_mount, size, staged).await {
            Ok(()) => self.announce_expansion(to_mount, claim),
            Err(ExpandError::NotSupported(_)) => return Ok(()),
            Err(ExpandError::InUse) => {
                self.expansion(to_mount, |known| known.refused_in_use = true);
                return Ok(());
            }
            Err(error) => return Err(VolumeError::new(ErrorClass::Uncertain, error)),
        }
        if claim.status.capacity < size {
            self.set_claim_status(claim, &|status| status.finish_resize(size))
                .wrap(ErrorClass::Uncertain, "mountVolume.NodeExpandVolume update PVC status failed ")?;
        }
        Ok(())
    }

    async fn call_expand(&self, to_mount: &VolumeToMount, size: i64, staged: bool) -> Result<(), ExpandError> {
        let uid = self.expansion(to_mount, |known| known.last_mapped.clone()).unwrap_or(to_mount.pod.meta.uid.clone());
        self.plugins.of(&to_mount.spec).expand(&to_mount.spec, &uid, size, staged).await
    }

    fn announce_expansion(&self, VolumeToMount { spec, pod, .. }: &VolumeToMount, claim: &PersistentVolumeClaim) {
        let message =
            format!("MountVolume.NodeExpandVolume succeeded for volume {:?} {}", spec.name, self.process.node());
        self.process.events.normal(pod, "FileSystemResizeSuccessful", &message);
        self.process.events.on_claim(claim, false, "FileSystemResizeSuccessful", message);
    }

    fn set_claim_status(&self, claim: &PersistentVolumeClaim, change: &dyn Fn(&mut ClaimStatus)) -> Result<()> {
        let change = |stored: &mut PersistentVolumeClaim| change(&mut stored.status);
        Ok(self.process.client.update(&claim.meta.name, change)?)
    }
}
