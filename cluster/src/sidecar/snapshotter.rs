//! external-snapshotter, and the snapshot controller that feeds it.

use std::sync::Arc;
use std::time::Duration;

use csilab_proto::csi::controller_service_capability::rpc;
use csilab_proto::csi::{CreateSnapshotRequest, DeleteSnapshotRequest, Snapshot};

use super::parameters::{self, PREFIX, Tokens};
use super::queue::Queue;
use super::{Driver, SyncError, credentials, plugin_name, refuse};
use crate::names;
use crate::objects::{
    DataSource, Node, PersistentVolume, PersistentVolumeClaim, ReclaimPolicy, Strings, VolumeSnapshot,
};
use crate::{ApiError, Client, EventRecorder};

struct Snapshotter {
    client: Client,
    driver: Driver,
    events: EventRecorder,
}

pub(crate) fn start(client: Client, driver: Driver) {
    // The real one exits. Where each node has one, the one that is on no node is only the snapshot controller.
    if driver.can(rpc::Type::CreateDeleteSnapshot) || (driver.settings.on_each_node && driver.node().is_none()) {
        let this = Arc::new(Snapshotter { events: EventRecorder::new(client.sim()), client: client.clone(), driver });
        let snapshots = client.informer::<VolumeSnapshot>(Duration::ZERO);
        Queue::new(&client, &this.driver.settings).follow(
            snapshots,
            |snapshot| (snapshot.meta.deleting, snapshot.managed_by.clone()),
            move |name| this.clone().sync(name),
        );
    }
}

fn content_name(snapshot: &VolumeSnapshot) -> String {
    format!("snapcontent-{}", snapshot.meta.uid)
}

impl Snapshotter {
    async fn sync(self: Arc<Self>, name: String) -> Result<(), SyncError> {
        loop {
            let snapshot = match self.client.get::<VolumeSnapshot>(&name) {
                Err(ApiError::NotFound(..)) => return Ok(()),
                found => found?,
            };
            let warn = |reason, prefix: &str, error: &SyncError| {
                self.events.on_snapshot(&snapshot, true, reason, format!("{prefix}{error}"))
            };
            match &snapshot.source {
                _ if !snapshot.driver.is_empty() && snapshot.driver != self.driver.name => return Ok(()),
                _ if snapshot.managed_by.as_deref() != self.driver.node() => return Ok(()),
                _ if snapshot.meta.deleting && !snapshot.being_created => return self.delete(&snapshot).await,
                _ if snapshot.ready => return Ok(()),
                None => self.bind(&snapshot).inspect_err(|error| {
                    warn("SnapshotContentCreationFailed", "Failed to create snapshot content with error ", error)
                })?,
                // Its volume is tied to no node, so no node's snapshotter takes it.
                Some(_) if self.driver.settings.on_each_node && snapshot.managed_by.is_none() => return Ok(()),
                Some((volume, _)) => {
                    let ready = self.create(&snapshot, volume).await.inspect_err(|error| match snapshot.handle {
                        None => warn("SnapshotCreationFailed", "Failed to create snapshot: ", error),
                        Some(_) => warn(
                            "SnapshotContentCheckandUpdateFailed",
                            "Failed to check and update snapshot content: ",
                            error,
                        ),
                    })?;
                    // Readiness is polled by repeating the call, with the back-off of a failure.
                    if !ready && !snapshot.meta.deleting {
                        return refuse("the snapshot is not ready yet");
                    }
                }
            }
        }
    }

    /// Finds the volume. From here on the real controller has a VolumeSnapshotContent.
    fn bind(&self, snapshot: &VolumeSnapshot) -> Result<(), SyncError> {
        let claim = self.client.get::<PersistentVolumeClaim>(&snapshot.claim)?;
        let volume = match &claim.volume {
            None => {
                return refuse(format!(
                    "the PVC {} is not yet bound to a PV, will not attempt to take a snapshot",
                    snapshot.claim
                ));
            }
            Some(_) if claim.meta.deleting => {
                return refuse(format!("cannot add finalizer on claim {}: claim is being deleted", snapshot.claim));
            }
            Some(volume) => self.client.get::<PersistentVolume>(volume)?,
        };
        let Some(source) = volume.csi() else {
            return refuse(format!("cannot find CSI PersistentVolumeSource for volume {}", volume.meta.name));
        };
        self.secret(snapshot)?;
        let is_tied = self.driver.settings.on_each_node && !volume.node_affinity.is_empty();
        let nodes = if is_tied { self.client.list::<Node>()? } else { Vec::new() };
        let manager = nodes.iter().find(|node| node.satisfies(&volume.node_affinity));
        self.client.update(&snapshot.claim, |claim: &mut PersistentVolumeClaim| {
            claim.meta.finalizers.insert(PersistentVolumeClaim::SNAPSHOT_PROTECTION);
        })?;
        self.update(snapshot, |stored| {
            stored.meta.finalizers.insert(VolumeSnapshot::BOUND_PROTECTION);
            stored.source = Some((source.handle.clone(), volume.usage.volume_mode));
            stored.managed_by = manager.map(|node| node.meta.name.clone());
        })?;
        let message = format!(
            "Waiting for a snapshot {} to be created by the CSI driver.",
            names::qualified(&snapshot.meta.name)
        );
        self.events.on_snapshot(snapshot, false, "CreatingSnapshot", message);
        Ok(())
    }

    /// Returns whether it is ready.
    async fn create(&self, snapshot: &VolumeSnapshot, volume: &str) -> Result<bool, SyncError> {
        let mut request = CreateSnapshotRequest {
            source_volume_id: volume.into(),
            name: self.driver.settings.name_for(&snapshot.meta.uid),
            secrets: self.credentials(snapshot)?,
            parameters: parameters::strip(&snapshot.parameters, &["snapshotter", "snapshotter-list"], &[])?,
        };
        if self.driver.settings.extra_metadata {
            let (namespace, name) = names::split(&snapshot.meta.name);
            let names = [
                ("volumesnapshot/name", name.into()),
                ("volumesnapshot/namespace", namespace.into()),
                ("volumesnapshotcontent/name", content_name(snapshot)),
            ];
            request.parameters.extend(names.map(|(key, name)| (format!("{PREFIX}{key}"), name)));
        }
        self.update(snapshot, |stored| stored.being_created = true)?;
        let reply = async {
            plugin_name(&self.driver.site.host, &self.driver.site.endpoint, self.driver.timeout()).await?;
            self.driver.call(self.driver.timeout(), request).await
        };
        let Snapshot { snapshot_id, size_bytes, ready_to_use, .. } = match reply.await {
            Ok(reply) => reply.snapshot.unwrap_or_default(),
            Err(error) => {
                self.update(snapshot, |stored| stored.being_created = !error.code.is_final())?;
                return refuse(format!("failed to take snapshot of the volume {volume}: {:?}", error.to_string()));
            }
        };
        self.update(snapshot, |stored| {
            (stored.handle, stored.restore_size) = (Some(snapshot_id), size_bytes);
            (stored.ready, stored.being_created) = (ready_to_use, false);
        })?;
        let tell = |reason, what: &str| {
            self.events.on_snapshot(
                snapshot,
                false,
                reason,
                format!("Snapshot {} {what}.", names::qualified(&snapshot.meta.name)),
            );
        };
        if snapshot.handle.is_none() {
            tell("SnapshotCreated", "was successfully created by the CSI driver");
        }
        if ready_to_use {
            tell("SnapshotReady", "is ready to use");
        }
        Ok(ready_to_use)
    }

    async fn delete(&self, snapshot: &VolumeSnapshot) -> Result<(), SyncError> {
        let warn = |reason, message: &str| self.events.on_snapshot(snapshot, true, reason, message.into());
        let source = DataSource::Snapshot(snapshot.meta.name.clone());
        // Only the snapshot controller looks for restores, and only until it has deleted the content.
        if !snapshot.content_deleted {
            if self.client.list::<PersistentVolumeClaim>()?.iter().any(|claim| claim.is_pending_on(&source)) {
                warn("SnapshotDeletePending", "Snapshot is being used to restore a PVC");
                return refuse("a claim is being restored from it");
            }
            self.update(snapshot, |stored| stored.content_deleted = true)?;
        }
        if let Some(handle) = snapshot.handle.clone().filter(|_| snapshot.deletion_policy == ReclaimPolicy::Delete) {
            let secrets = self
                .credentials(snapshot)
                .inspect_err(|_| warn("SnapshotDeleteError", "Failed to get snapshot credentials"))?;
            let request = DeleteSnapshotRequest { snapshot_id: handle, secrets };
            let reply = self.driver.call(self.driver.timeout(), request);
            reply.await.inspect_err(|_| warn("SnapshotDeleteError", "Failed to delete snapshot"))?;
        }
        Ok(self.update(snapshot, |stored| {
            stored.meta.finalizers.remove(VolumeSnapshot::BOUND_PROTECTION);
            (stored.handle, stored.ready) = (None, false);
        })?)
    }

    fn secret(&self, snapshot: &VolumeSnapshot) -> Result<Option<String>, SyncError> {
        let content = ("volumesnapshotcontent.name".into(), content_name(snapshot));
        let (namespace, name) = names::split(&snapshot.meta.name);
        let tokens = Tokens {
            namespace: [content, ("volumesnapshot.namespace".into(), namespace.into())].into(),
            name: [("volumesnapshot.name".into(), name.into())].into(),
        };
        parameters::secret(&snapshot.parameters, "snapshotter-secret", &tokens)
    }

    fn credentials(&self, snapshot: &VolumeSnapshot) -> Result<Strings, SyncError> {
        credentials(&self.client, self.secret(snapshot)?.as_ref())
    }

    fn update(&self, snapshot: &VolumeSnapshot, change: impl FnOnce(&mut VolumeSnapshot)) -> Result<(), ApiError> {
        self.client.update(&snapshot.meta.name, change)
    }
}
