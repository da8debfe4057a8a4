//! Staging and publishing. What is mounted decides what is left to do, so every call can be repeated, even after a
//! reboot.

use csilab_proto::csi::volume_capability::AccessType;
use csilab_proto::csi::volume_capability::access_mode::Mode;
use csilab_proto::csi::*;
use tonic::Status;

use super::machine::{Backing, Found};
use super::node::NodePlugin;
use super::store::{self, Publication, Stage, Store, Usage};
use super::validate::{Access, absolute_path, required};
use super::{Capability, DriverFlaw, internal};

const EPHEMERAL_KEY: &str = "csi.storage.k8s.io/ephemeral";

impl NodePlugin {
    pub(super) fn stage(&self, store: &mut Store, request: &NodeStageVolumeRequest) -> Result<(), Status> {
        let id = &request.volume_id;
        required("volume_id", id)?;
        let path = absolute_path("staging_target_path", &request.staging_target_path)?;
        let access = Access::of(request.volume_capability.as_ref())?;

        let volume = store.volume_mut(id)?;
        self.driver.forget_lost_stages(volume);
        let existing = volume.stages.get(&self.node);
        let repeated = existing.filter(|stage| stage.path == path);
        let refusal = if repeated.is_some() { Status::already_exists } else { Status::failed_precondition };
        volume.check_access_type(&access).map_err(refusal)?;
        if repeated.is_some_and(|stage| stage.access != access) {
            return Err(Status::already_exists(format!("volume {id} is staged at {path} in another way")));
        } else if let Some(other) = existing.filter(|stage| stage.path != path) {
            let message = format!("volume {id} is already staged at {}", other.path);
            return Err(self.driver.refuse(id, Status::failed_precondition(message)));
        } else if repeated.is_none() {
            self.check_attached(id, volume)?;
        }
        // A raw device needs nothing done once for the node.
        if !access.block && !self.is_mounted_at(&path, id, false)? {
            self.mounter.mount(&self.backing(id, volume)?, &path, &access, false)?;
        } else if self.driver.is_image(volume) {
            // A kill can come between the mount and the resize.
            self.mounter.refresh_size(&self.driver.0.storage.path(id))?;
        }
        if !access.block || self.driver.0.is_standalone {
            volume.stages.insert(self.node.clone(), Stage { path, access }.into());
        }
        Ok(())
    }

    pub(super) fn unstage(&self, store: &mut Store, request: &NodeUnstageVolumeRequest) -> Result<(), Status> {
        let id = &request.volume_id;
        required("volume_id", id)?;
        let path = absolute_path("staging_target_path", &request.staging_target_path)?;
        if !store.ever_existed(id) {
            store.volume(id)?;
        }
        if let Ok(volume) = store.volume_mut(id) {
            self.driver.forget_lost_mounts(volume);
            if let Some(Publication { path: target, .. }) = volume.publications.iter().find(|p| p.node == self.node) {
                let message = format!("volume {id} is still published at {target}");
                self.driver.breach(id, Status::failed_precondition(message))?;
            }
        }
        self.mounter.unmount(&path, &self.driver.0.storage.path(id))?;
        if let Ok(volume) = store.volume_mut(id) {
            volume.stages.retain(|node, stage| !(*node == self.node && stage.path == path && stage.access.block));
            self.driver.forget_lost_mounts(volume);
        }
        Ok(())
    }

    pub(super) fn publish(&self, store: &mut Store, request: &NodePublishVolumeRequest) -> Result<(), Status> {
        let id = &request.volume_id;
        required("volume_id", id)?;
        let target = absolute_path("target_path", &request.target_path)?;
        let wanted = Usage { access: Access::of(request.volume_capability.as_ref())?, read_only: request.readonly };

        let created = self.create_if_inline(store, request, &wanted.access)?;
        let published = self.publish_at(store.volume_mut(id)?, request, target, wanted);
        // After a final error no unpublish follows, so leave nothing behind.
        if created && published.is_err() {
            self.driver.destroy(store, id)?;
        }
        published
    }

    fn publish_at(
        &self,
        volume: &mut store::Volume,
        request: &NodePublishVolumeRequest,
        target: String,
        wanted: Usage,
    ) -> Result<(), Status> {
        let id = &request.volume_id;
        self.driver.forget_lost_mounts_near(volume, &self.node, &target);
        if volume.publication(&self.node, &target).is_some_and(|existing| existing.usage != wanted) {
            return Err(Status::already_exists(format!("volume {id} is published at {target} in another way")));
        }
        volume.check_access_type(&wanted.access).map_err(Status::failed_precondition)?;
        let attached_read_only = volume.attachments.get(&self.node).is_some_and(|attachment| attachment.read_only);
        let read_only = wanted.read_only || (attached_read_only && self.driver.has(Capability::PublishReadonly));
        let is_this = |other: &Publication| other.node == self.node && other.path == target;
        if !self.is_mounted_at(&target, id, read_only)? {
            let source = self.source(request, volume)?;
            if let Some(other) =
                volume.publications.iter().find(|other| !is_this(other)).filter(|_| !wanted.access.spans_targets())
            {
                let message = format!("volume {id} has a single writer, and is published at {}", other.path);
                // Kubernetes sends the older modes for a volume that several pods may share, but not this one.
                match wanted.access.mode {
                    Mode::SingleNodeSingleWriter => {
                        self.driver.grave_breach(id, Status::failed_precondition(message))?
                    }
                    _ => self.driver.breach(id, Status::failed_precondition(message))?,
                }
            }
            let backing = self.driver.0.storage.path(id);
            // An image has no directory until it is mounted.
            let root = Some(if self.driver.0.backing == Backing::Directory { &backing } else { &source });
            let root = root.filter(|root| **root != backing || !self.driver.is_image(volume));
            root.map(|root| self.apply_mount_group(request, root)).transpose()?;
            self.mount_target(&target, wanted.access.block, || match source == backing {
                true => self.mounter.mount(&backing, &target, &wanted.access, read_only),
                false => self.mounter.bind(&source, &target, read_only),
            })?;
            if root.is_none() && !read_only {
                let undo = |_: &Status| drop(self.mounter.unmount(&target, &backing));
                self.apply_mount_group(request, &target).inspect_err(undo)?;
            }
        }
        if let Err(place) = volume.place_of(&self.node, &target) {
            volume.publications.insert(place, Publication { node: self.node.clone(), path: target, usage: wanted });
        }
        Ok(())
    }

    pub(super) fn unpublish(&self, store: &mut Store, request: &NodeUnpublishVolumeRequest) -> Result<(), Status> {
        let id = &request.volume_id;
        required("volume_id", id)?;
        let target = absolute_path("target_path", &request.target_path)?;
        // The kubelet also unpublishes an inline volume whose publish never reached the driver.
        if !store.ever_existed(id) && !is_inline_id(id) {
            store.volume(id)?;
        }
        if self.mounter.unmount(&target, &self.driver.0.storage.path(id))? != Found::Other {
            self.mounter.remove_target(&target)?;
        }
        if let Ok(volume) = store.volume_mut(id) {
            self.driver.forget_lost_mounts_near(volume, &self.node, &target);
            if volume.ephemeral && volume.publications.is_empty() {
                self.driver.destroy(store, id)?;
            }
        } else if is_inline_id(id) {
            // A kill can come after a publish has made the data, and before it has saved the volume.
            self.driver.0.storage.remove(id)?;
        }
        Ok(())
    }

    fn check_attached(&self, id: &str, volume: &store::Volume) -> Result<(), Status> {
        let attaches = self.driver.0.is_standalone && self.driver.has(Capability::PublishUnpublishVolume);
        if attaches && !volume.ephemeral && !volume.attachments.contains_key(&self.node) {
            let message = format!("volume {id} is not attached to node {}", self.node);
            self.driver.breach(id, Status::failed_precondition(message))?;
        }
        Ok(())
    }

    /// Whether the volume is mounted at `path` already.
    fn is_mounted_at(&self, path: &str, id: &str, read_only: bool) -> Result<bool, Status> {
        match self.mounter.examine(path, &self.driver.0.storage.path(id), read_only)? {
            Found::Other => {
                Err(Status::already_exists(format!("something other than volume {id} is mounted at {path}")))
            }
            found => Ok(found == Found::Volume),
        }
    }

    /// The path of the volume's data, ready to be mounted.
    fn backing(&self, id: &str, volume: &store::Volume) -> Result<String, Status> {
        self.driver.0.storage.prepare(id, volume.block || self.driver.is_image(volume), volume.capacity)?;
        Ok(self.driver.0.storage.path(id))
    }

    /// An unknown ID with no staging path is an inline volume, which its publish creates.
    fn create_if_inline(
        &self,
        store: &mut Store,
        request: &NodePublishVolumeRequest,
        access: &Access,
    ) -> Result<bool, Status> {
        let id = &request.volume_id;
        let declared = request.volume_context.get(EPHEMERAL_KEY).map(String::as_str);
        let is_taken = store.volume(id).is_ok() || store.snapshot(id).is_ok();
        let was_deleted = self.driver.0.is_standalone && is_provisioned_id(id) && store.ever_existed(id);
        if !request.staging_target_path.is_empty() || declared == Some("false") || is_taken || was_deleted {
            return Ok(false);
        }
        if declared != Some("true") {
            let message = format!("volume {id} does not exist, and {EPHEMERAL_KEY} does not say that it is inline");
            self.driver.breach(id, Status::not_found(message))?;
        }
        self.driver.0.storage.create(id, access.block).map_err(internal)?;
        store.insert_volume(id, store::Volume { block: access.block, ephemeral: true, ..Default::default() });
        Ok(true)
    }

    /// What to bind at the target.
    fn source(&self, request: &NodePublishVolumeRequest, volume: &store::Volume) -> Result<String, Status> {
        let id = &request.volume_id;
        let refuse = |message| Err(self.driver.refuse(id, Status::failed_precondition(message)));
        if !self.driver.has(Capability::StageUnstageVolume) || volume.ephemeral {
            self.check_attached(id, volume)?;
            return self.backing(id, volume);
        } else if request.staging_target_path.is_empty() {
            return refuse("staging_target_path is required");
        } else if volume.block && !self.driver.0.is_standalone {
            return self.backing(id, volume);
        }
        let staging = absolute_path("staging_target_path", &request.staging_target_path)?;
        match volume.stages.get(&self.node).filter(|stage| stage.path == staging) {
            Some(_) if volume.block => self.backing(id, volume),
            Some(_) if !self.mounter.is_dead(&staging) => Ok(staging),
            Some(_) if self.driver.0.config.strict => refuse("the staging mount is dead"),
            // Kubernetes does not stage again while a pod wants the volume.
            Some(stage) => {
                let backing = self.backing(id, volume)?;
                self.mounter.unmount(&staging, &backing)?;
                self.mounter.mount(&backing, &staging, &stage.access, false).map(|()| staging)
            }
            None => refuse("volume is not staged"),
        }
    }

    fn mount_target(
        &self,
        target: &str,
        block: bool,
        mount: impl FnOnce() -> Result<(), Status>,
    ) -> Result<(), Status> {
        let is_new = self.mounter.make_target(target, block)?;
        mount().inspect_err(|_| {
            if is_new {
                let _ = self.mounter.remove_target(target);
            }
        })
    }

    fn apply_mount_group(&self, request: &NodePublishVolumeRequest, root: &str) -> Result<(), Status> {
        let access_type = request.volume_capability.as_ref().and_then(|capability| capability.access_type.as_ref());
        let Some(AccessType::Mount(mount)) = access_type else { return Ok(()) };
        if !self.driver.has(Capability::VolumeMountGroup) || mount.volume_mount_group.is_empty() {
            return Ok(());
        }
        let group = mount.volume_mount_group.parse();
        let group = group.map_err(|_| Status::invalid_argument("volume_mount_group must be a numeric group ID"))?;
        let group = if self.driver.has_flaw(DriverFlaw::IgnoresMountGroup) { 0 } else { group };
        self.mounter.give_to_group(root, group)
    }
}

/// The kubelet makes these from a SHA-256 hash.
fn is_inline_id(id: &str) -> bool {
    id.strip_prefix("csi-").is_some_and(|hash| hash.len() == 64)
}

/// As `CreateVolume` makes them.
fn is_provisioned_id(id: &str) -> bool {
    id.strip_prefix("vol-").is_some_and(|number| number.len() == 16)
}
