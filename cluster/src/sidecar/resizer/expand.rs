//! The controller's half of an expansion, and its recovery from a size that cannot be had.
//!
//! Where Kubernetes has no such recovery the resizer runs with it off: it always asks for the claim's request, and only
//! one condition at a time says how far it has come.

use std::sync::Arc;
use std::time::Duration;

use csilab_proto::RpcError;
use csilab_proto::csi::controller_service_capability::rpc;
use csilab_proto::csi::{
    CapacityRange, ControllerExpandVolumeRequest, NodeGetCapabilitiesRequest, node_service_capability,
};
use csilab_sim::Behaviour;
use tonic::Code;

use super::{Bound, Resizer};
use crate::names;
use crate::objects::ResizeStatus::*;
use crate::objects::{PersistentVolume, PersistentVolumeClaim, Pod};
use crate::sidecar::{Site, SyncError, credentials, refuse};

/// A final error, which frees the next try to take the claim's current request.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum LastFailure {
    /// No call while a pod uses the claim.
    InUse,
    Infeasible,
    Other,
}

impl Resizer {
    pub(super) async fn expand(self: Arc<Self>, name: String) -> Result<(), SyncError> {
        let Some(bound) = self.find(&name, |claim| claim.request > claim.status.capacity)? else { return Ok(()) };
        let (claim, failure) = (&bound.claim, self.expansions.lock().get(&bound.claim.meta.uid).copied());
        let Some(size) = self.target(&bound, failure.is_some()) else { return Ok(()) };
        // The real one exits at start-up if the driver can expand nowhere.
        if !self.driver.can(rpc::Type::ExpandVolume) && !self.node_expands().await? {
            return Ok(());
        }
        let is_repeat = claim.status.allocated == Some(size);
        let pause = self.slow_set.lock().get(&claim.meta.uid).map(|until| until.saturating_sub(self.now()));
        match pause {
            // The try that ends a pause comes before the pause is swept away, and so cannot begin the next.
            Some(Duration::ZERO) => _ = self.slow_set.lock().remove(&claim.meta.uid),
            Some(left) if is_repeat => return Err(SyncError::Postponed(left)),
            // The pause begins only with the try after the error, and that try is still made.
            None if claim.status.resize == Some(ControllerResizeInfeasible) => {
                self.slow_set.lock().insert(claim.meta.uid.clone(), self.now() + self.driver.settings.longest_retry);
            }
            _ => {}
        }
        self.set_status(claim, |status| {
            if !is_repeat {
                status.conditions.clear();
            }
            if !is_repeat && self.recovers() {
                (status.resize, status.allocated) = (Some(ControllerResizeInProgress), Some(size));
            }
            status.conditions.insert("Resizing");
            status.conditions_written = self.now().as_secs();
        })?;
        let waits = failure == Some(LastFailure::InUse) && self.driver.settings.waits_until_unused;
        let outcome = if waits && self.is_in_use(claim)? {
            refuse(format!(
                "Unable to expand {} because CSI driver {} only supports offline expansion and volume is currently in-use",
                names::qualified(&name),
                self.driver.name
            ))
        } else {
            let message = format!("External resizer is resizing volume {}", bound.volume.meta.name);
            self.events.on_claim(claim, false, "Resizing", message);
            self.resize(&bound, size).await
        };
        outcome.inspect_err(|error| self.events.on_claim(claim, true, "VolumeResizeFailed", error.to_string()))
    }

    fn recovers(&self) -> bool {
        self.client.sim().behaves(Behaviour::ExpansionRecovery)
    }

    /// The size to ask for; nothing while it is a kubelet's turn. A size that may be half done is not given up.
    fn target(&self, Bound { claim, volume, .. }: &Bound, failed_finally: bool) -> Option<i64> {
        let (allocated, is_short) = (claim.status.allocated.unwrap_or(claim.request), volume.capacity < claim.request);
        match claim.status.resize {
            None if !is_short && claim.status.conditions.contains("FileSystemResizePending") => None,
            Some(NodeResizePending | NodeResizeInProgress) => {
                (is_short && volume.capacity < allocated).then_some(allocated)
            }
            Some(NodeResizeInfeasible) if !is_short && !self.driver.can(rpc::Type::ExpandVolume) => Some(claim.request),
            Some(ControllerResizeInProgress) if is_short && failed_finally => Some(claim.request),
            Some(ControllerResizeInfeasible) | None if is_short => Some(claim.request),
            _ => Some(allocated),
        }
    }

    async fn node_expands(&self) -> Result<bool, RpcError> {
        let Site { host, endpoint, .. } = &self.driver.site;
        let reply = host.sockets().ask(endpoint, self.driver.timeout(), NodeGetCapabilitiesRequest {}).await?;
        Ok(reply.offered().any(|offered| offered == node_service_capability::rpc::Type::ExpandVolume))
    }

    fn is_in_use(&self, claim: &PersistentVolumeClaim) -> Result<bool, SyncError> {
        let pods = self.client.list::<Pod>()?;
        Ok(pods.iter().any(|pod| !pod.has_ended() && pod.claims().any(|name| *name == claim.meta.name)))
    }

    async fn resize(&self, bound @ Bound { claim, volume, .. }: &Bound, size: i64) -> Result<(), SyncError> {
        let (capacity, on_node) = match self.call(bound, size).await {
            Ok(reply) => reply,
            Err(error) => {
                self.note_failure(claim, &error)?;
                return refuse(format!(
                    "resize volume {:?} by resizer {:?} failed: {error}",
                    volume.meta.name, self.driver.name
                ));
            }
        };
        self.expansions.lock().remove(&claim.meta.uid);
        self.slow_set.lock().remove(&claim.meta.uid);
        self.client.update(&volume.meta.name, |volume: &mut PersistentVolume| {
            (volume.capacity, volume.expanded) = (capacity, true)
        })?;
        self.set_status(claim, |status| {
            status.node_expansion_not_required = !on_node;
            if on_node && !self.recovers() {
                status.conditions = ["FileSystemResizePending"].into();
            } else if on_node {
                status.resize = Some(NodeResizePending);
                status.conditions.insert("FileSystemResizePending");
            } else {
                status.finish_resize(capacity);
            }
        })?;
        let (reason, message) = match on_node {
            true => ("FileSystemResizeRequired", "Require file system resize of volume on node"),
            false => ("VolumeResizeSuccessful", "Resize volume succeeded"),
        };
        self.events.on_claim(claim, false, reason, message.into());
        Ok(())
    }

    /// Returns the new size, and whether a node has work to do.
    async fn call(&self, Bound { volume, source, .. }: &Bound, size: i64) -> Result<(i64, bool), SyncError> {
        if !self.driver.can(rpc::Type::ExpandVolume) {
            return Ok((size, true));
        }
        let request = ControllerExpandVolumeRequest {
            volume_id: source.handle.clone(),
            capacity_range: Some(CapacityRange { required_bytes: size, limit_bytes: 0 }),
            secrets: credentials(&self.client, source.controller_expand_secret.as_ref())?,
            volume_capability: Some(self.driver.capability(&volume.usage)),
        };
        let reply = self.driver.call(self.driver.timeout(), request).await?;
        Ok((reply.capacity_bytes, reply.node_expansion_required))
    }

    fn note_failure(&self, claim: &PersistentVolumeClaim, error: &SyncError) -> Result<(), SyncError> {
        self.expansions.lock().remove(&claim.meta.uid);
        let failure = match error {
            SyncError::Rpc(error) if error.code.is_final() => match error.code.0 {
                Code::FailedPrecondition => Some(LastFailure::InUse),
                Code::InvalidArgument | Code::OutOfRange | Code::NotFound => Some(LastFailure::Infeasible),
                _ => Some(LastFailure::Other),
            },
            _ => None,
        };
        if failure != Some(LastFailure::Infeasible) {
            self.slow_set.lock().remove(&claim.meta.uid);
        }
        let Some(failure) = failure else { return Ok(()) };
        self.expansions.lock().insert(claim.meta.uid.clone(), failure);
        if !self.recovers() {
            return Ok(());
        }
        Ok(self.set_status(claim, |status| {
            status.conditions.insert("ControllerResizeError");
            status.conditions_written = self.now().as_secs();
            if failure == LastFailure::Infeasible {
                status.resize = Some(ControllerResizeInfeasible);
            }
        })?)
    }
}
