//! external-attacher: carries out VolumeAttachments.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use csilab_proto::csi::controller_service_capability::rpc;
use csilab_proto::csi::{ControllerPublishVolumeRequest, ControllerUnpublishVolumeRequest};
use csilab_sim::Signal;

use super::queue::Queue;
use super::{Driver, SyncError, read_secret};
use crate::objects::{CsiNode, CsiSource, PersistentVolume, Strings, VolumeAttachment};
use crate::{ApiError, Client, Informer, Kind};

const FINALIZER: &str = "external-attacher";

struct Attacher {
    client: Client,
    driver: Driver,
    attachments: Informer<VolumeAttachment>,
    volumes: Informer<PersistentVolume>,
    nodes: Informer<CsiNode>,
}

pub(crate) fn start(client: Client, driver: Driver) {
    let (queue, now) = (Queue::new(&client, &driver.settings), Duration::ZERO);
    let volume_queue = Queue::new(&client, &driver.settings);
    let (attachments, volumes, nodes) = (client.informer(now), client.informer(now), client.informer(now));
    let this = Arc::new(Attacher { client, driver, attachments, volumes, nodes });
    this.client.tasks().spawn(this.clone().release_volumes(volume_queue));
    let gist = |attachment: &VolumeAttachment| (attachment.meta.deleting, attachment.node_id.clone());
    queue.follow(this.attachments.clone(), gist, move |name| this.clone().sync(name));
}

impl Attacher {
    /// A deleted PV stays while an attachment names it, since the detach needs it.
    async fn release_volumes(self: Arc<Self>, queue: Queue) {
        let (work, mut kept) = (Signal::default(), BTreeSet::new());
        [self.volumes.changes(), self.attachments.changes()].into_iter().for_each(|source| work.follow(source));
        let is_kept = |volume: Arc<PersistentVolume>| {
            (volume.meta.deleting && volume.meta.finalizers.contains(FINALIZER))
                && volume.csi().is_some_and(|source| source.driver == self.driver.name)
        };
        loop {
            let watch = work.watch();
            kept.extend(self.volumes.take_changed().into_iter().filter(|it| self.volumes.get(it).is_some_and(is_kept)));
            for name in kept.extract_if(.., |name| self.attachments.find(|it| it.volume == *name).is_none()) {
                let client = self.client.clone();
                queue.add(&name, move |name| {
                    std::future::ready(match client.finalize::<PersistentVolume>(&name, FINALIZER) {
                        Err(ApiError::NotFound(..)) => Ok(()),
                        outcome => outcome.map_err(SyncError::from),
                    })
                });
            }
            watch.changed().await;
        }
    }

    async fn sync(self: Arc<Self>, name: String) -> Result<(), SyncError> {
        let Some(attachment) = self.attachments.get(&name).filter(|it| self.is_ours(it)) else { return Ok(()) };
        let outcome = match (attachment.meta.deleting, attachment.attached) {
            (true, _) => self.detach(&attachment).await,
            (false, false) => self.attach(&attachment).await,
            (false, true) => Ok(()),
        };
        if let Err(error) = &outcome {
            let code = if let SyncError::Rpc(error) = error { Some(error.code.0.into()) } else { None };
            self.client.update(&name, |stored: &mut VolumeAttachment| match attachment.meta.deleting {
                true => stored.detach_error = Some(error.to_string()),
                false => (stored.attach_error, stored.attach_error_code) = (Some(error.to_string()), code),
            })?;
        }
        outcome
    }

    fn is_ours(&self, attachment: &VolumeAttachment) -> bool {
        attachment.attacher.is_empty() || attachment.attacher == self.driver.name
    }

    async fn attach(&self, attachment: &VolumeAttachment) -> Result<(), SyncError> {
        let name = &attachment.meta.name;
        let metadata = match self.driver.can(rpc::Type::PublishUnpublishVolume) {
            true => self.publish(attachment).await?,
            false => Strings::new(),
        };
        Ok(self.client.update(name, |stored: &mut VolumeAttachment| {
            (stored.attached, stored.metadata, stored.attach_error) = (true, metadata, None);
            stored.attach_error_code = None;
        })?)
    }

    async fn publish(&self, attachment: &VolumeAttachment) -> Result<Strings, SyncError> {
        let (volume, source) = self.volume(attachment)?;
        let name = &volume.meta.name;
        if volume.meta.deleting {
            return Err(SyncError::Precondition(format!("PersistentVolume {name:?} is marked for deletion")));
        } else if !volume.meta.finalizers.contains(FINALIZER) {
            let protect = |stored: &mut PersistentVolume| _ = stored.meta.finalizers.insert(FINALIZER);
            self.client.update(name, protect).map_err(|error| {
                SyncError::Precondition(format!("could not add PersistentVolume finalizer: {error}"))
            })?;
        }
        let node_id = self.node_id(attachment)?;
        let secrets = self.credentials(&source)?;
        // With the finalizer on, even a failed attach is followed by a detach.
        if attachment.node_id.as_ref() != Some(&node_id) {
            self.client.update(&attachment.meta.name, |stored: &mut VolumeAttachment| {
                stored.meta.finalizers.insert(FINALIZER);
                stored.node_id = Some(node_id.clone());
            })?;
        }
        let usage = volume.usage.clone().or_fs_type(&self.driver.settings.default_fs_type);
        let request = ControllerPublishVolumeRequest {
            volume_id: source.handle,
            node_id,
            volume_capability: Some(self.driver.capability(&usage)),
            volume_context: source.attributes,
            secrets,
            ..Default::default()
        };
        let reply = self.driver.call(self.driver.timeout(), request);
        Ok(reply.await?.publish_context)
    }

    async fn detach(&self, attachment: &VolumeAttachment) -> Result<(), SyncError> {
        let (_, source) = self.volume(attachment)?;
        let node_id = self.node_id(attachment).or_else(|error| attachment.node_id.clone().ok_or(error))?;
        let secrets = self.credentials(&source)?;
        let request = ControllerUnpublishVolumeRequest { volume_id: source.handle, node_id, secrets };
        self.driver.call(self.driver.timeout(), request).await?;
        Ok(self.client.finalize::<VolumeAttachment>(&attachment.meta.name, FINALIZER)?)
    }

    fn credentials(&self, source: &CsiSource) -> Result<Strings, SyncError> {
        let context = |namespace: &str, name: &str| format!("failed to load secret \"{namespace}/{name}\"");
        read_secret(&self.client, source.controller_publish_secret.as_ref(), context)
    }

    fn volume(&self, attachment: &VolumeAttachment) -> Result<(Arc<PersistentVolume>, CsiSource), ApiError> {
        let found =
            self.volumes.get(&attachment.volume).and_then(|volume| Some((volume.clone(), volume.csi()?.clone())));
        found.ok_or_else(|| ApiError::NotFound(Kind::PersistentVolume, attachment.volume.clone()))
    }

    fn node_id(&self, attachment: &VolumeAttachment) -> Result<String, SyncError> {
        let (node, driver) = (&attachment.node, &self.driver.name);
        let id = self.nodes.get(node).and_then(|csi_node| csi_node.drivers.get(driver).cloned());
        id.ok_or_else(|| SyncError::Precondition(format!("CSINode {node} does not contain driver {driver}")))
    }
}
