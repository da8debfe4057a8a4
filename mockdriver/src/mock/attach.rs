//! Attaching and detaching.

use csilab_proto::csi::*;
use tonic::Status;

use super::store::{Store, Strings, Usage};
use super::validate::{Access, required};
use super::{DriverFlaw, MockDriver};

impl MockDriver {
    pub(super) fn attach(
        &self,
        store: &mut Store,
        request: ControllerPublishVolumeRequest,
    ) -> Result<ControllerPublishVolumeResponse, Status> {
        let ControllerPublishVolumeRequest { volume_id: id, node_id, volume_capability, readonly, .. } = request;
        required("volume_id", &id)?;
        required("node_id", &node_id)?;
        let wanted = Usage { access: Access::of(volume_capability.as_ref())?, read_only: readonly };

        let volume = store.volume(&id)?;
        let existing = volume.attachments.get(&node_id);
        if existing.is_some_and(|existing| **existing != wanted) {
            return Err(Status::already_exists(format!("volume {id} is attached to node {node_id} in another way")));
        }
        volume.check_access_type(&wanted.access).map_err(Status::invalid_argument)?;
        let Some((_, zone)) = self.nodes(store).find(|(node, _)| **node == node_id) else {
            return Err(Status::not_found(format!("node {node_id} does not exist")));
        };
        if let Some(home) = volume.zone.as_ref().filter(|home| *home != zone) {
            let message = format!("volume {id} is in zone {home}, but node {node_id} is in zone {zone}");
            return Err(self.refuse(&id, Status::failed_precondition(message)));
        }
        let excludes = |node: &String, usage: &Usage| {
            *node != node_id && !(wanted.access.spans_nodes() && usage.access.spans_nodes())
        };
        if let Some((other, _)) = volume.attachments.iter().find(|(node, usage)| excludes(node, usage)) {
            self.grave_breach(&id, Status::failed_precondition(format!("volume {id} is attached to node {other}")))?;
        }
        let limit = self.0.config.max_volumes_per_node as usize;
        let attached =
            || store.volumes().iter().filter(|(_, volume)| volume.attachments.contains_key(&node_id)).count();
        if existing.is_none() && limit > 0 && attached() >= limit {
            return Err(Status::resource_exhausted(format!("node {node_id} is at its limit of {limit} volumes")));
        }
        store.volume_mut(&id)?.attachments.insert(node_id, wanted.into());
        let mut publish_context = Strings::from([("devicePath".into(), format!("/dev/disk/by-id/mock-{id}"))]);
        publish_context.extend(self.has_flaw(DriverFlaw::LargeContext).then(|| ("padding".into(), "x".repeat(4096))));
        Ok(ControllerPublishVolumeResponse { publish_context })
    }

    pub(super) fn detach(
        &self,
        store: &mut Store,
        request: ControllerUnpublishVolumeRequest,
    ) -> Result<ControllerUnpublishVolumeResponse, Status> {
        let ControllerUnpublishVolumeRequest { volume_id: id, node_id, .. } = request;
        required("volume_id", &id)?;
        // A volume or a node that does not exist is detached already. No node means every node.
        if let Ok(volume) = store.volume_mut(&id) {
            let meant = |node: &String| node_id.is_empty() || *node == node_id;
            self.forget_lost_mounts(volume);
            if let Some(node) = volume.mounted_on().find(|node| meant(node)) {
                self.breach(&id, Status::failed_precondition(format!("volume {id} is still mounted on node {node}")))?;
            }
            volume.attachments.retain(|node, _| !meant(node));
            // A node that has died never tears down. What no mount table here can vouch for goes with the attachment.
            let visible = |node: &String| self.0.mounters.contains_key(node);
            volume.stages.retain(|node, stage| !meant(node) || (visible(node) && !stage.access.block));
            volume.publications.retain(|publication| !meant(&publication.node) || visible(&publication.node));
        }
        Ok(ControllerUnpublishVolumeResponse {})
    }
}
