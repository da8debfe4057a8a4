//! The Node service. What is mounted decides what is left to do, so every call can be repeated, even after a reboot.

use csilab_proto::csi::node_service_capability::{self, rpc};
use csilab_proto::csi::volume_capability::AccessType;
use csilab_proto::csi::*;
use csilab_sim::Host;
use csilab_sim::host::{IfExists, Ownership};
use tonic::{Request, Status};

use super::store::{self, Store, Use, backing_path};
use super::validate::{Access, absolute_path, required};
use super::{Answer, MockDriver, internal};

const EPHEMERAL_KEY: &str = "csi.storage.k8s.io/ephemeral";

pub(super) struct NodePlugin {
    pub driver: MockDriver,
    pub host: Host,
}

#[tonic::async_trait]
impl node_server::Node for NodePlugin {
    async fn node_get_info(&self, _: Request<NodeGetInfoRequest>) -> Answer<NodeGetInfoResponse> {
        Ok(NodeGetInfoResponse { node_id: self.host.name().into(), ..Default::default() }.into())
    }

    async fn node_get_capabilities(
        &self,
        _: Request<NodeGetCapabilitiesRequest>,
    ) -> Answer<NodeGetCapabilitiesResponse> {
        let config = &self.driver.0.config;
        let offers = [
            (rpc::Type::StageUnstageVolume, config.stage),
            (rpc::Type::VolumeMountGroup, config.mount_group),
            (rpc::Type::SingleNodeMultiWriter, config.single_node_multi_writer),
        ];
        let capabilities = offers.into_iter().filter(|(_, offered)| *offered).map(|(kind, _)| {
            let rpc = node_service_capability::Rpc { r#type: kind.into() };
            NodeServiceCapability { r#type: Some(node_service_capability::Type::Rpc(rpc)) }
        });
        Ok(NodeGetCapabilitiesResponse { capabilities: capabilities.collect() }.into())
    }

    async fn node_stage_volume(&self, request: Request<NodeStageVolumeRequest>) -> Answer<NodeStageVolumeResponse> {
        self.require_stage()?;
        let NodeStageVolumeRequest { volume_id: id, staging_target_path, volume_capability, .. } = request.into_inner();
        required("volume_id", &id)?;
        let path = absolute_path("staging_target_path", &staging_target_path)?;
        let access = Access::of(volume_capability.as_ref())?;

        let mut store = self.driver.0.store.lock();
        let volume = store.get(&id)?;
        let repeated = volume.stages.get(self.host.name()) == Some(&path);
        volume.check_access_type(access).map_err(if repeated {
            Status::already_exists
        } else {
            Status::failed_precondition
        })?;
        // A raw device needs nothing done once for the node.
        if !access.block {
            if !self.holds(&path, &id)? {
                self.host.bind(&backing_path(&id), &path, false).map_err(internal)?;
            }
            volume.stages.insert(self.host.name().into(), path);
        }
        Ok(NodeStageVolumeResponse {}.into())
    }

    async fn node_unstage_volume(
        &self,
        request: Request<NodeUnstageVolumeRequest>,
    ) -> Answer<NodeUnstageVolumeResponse> {
        self.require_stage()?;
        let NodeUnstageVolumeRequest { volume_id: id, staging_target_path } = request.into_inner();
        required("volume_id", &id)?;
        let path = absolute_path("staging_target_path", &staging_target_path)?;
        let mut store = self.driver.0.store.lock();
        if !store.ever_existed(&id) {
            store.get(&id)?;
        }
        if let Ok(volume) = store.get(&id) {
            volume.forget_lost_mounts(&self.driver.0.hosts);
            if let Some((_, target)) = volume.publications.keys().find(|(node, _)| node == self.host.name()) {
                self.driver
                    .breach(&id, Status::failed_precondition(format!("volume {id} is still published at {target}")))?;
            }
        }
        self.unmount(&path)?;
        Ok(NodeUnstageVolumeResponse {}.into())
    }

    async fn node_publish_volume(
        &self,
        request: Request<NodePublishVolumeRequest>,
    ) -> Answer<NodePublishVolumeResponse> {
        let request = request.into_inner();
        let id = &request.volume_id;
        required("volume_id", id)?;
        let target = absolute_path("target_path", &request.target_path)?;
        let wanted = Use { access: Access::of(request.volume_capability.as_ref())?, read_only: request.readonly };

        let mut store = self.driver.0.store.lock();
        self.create_if_inline(&mut store, &request, wanted.access)?;
        let volume = store.get(id)?;
        volume.forget_lost_mounts(&self.driver.0.hosts);
        let key = (self.host.name().to_owned(), target.clone());
        if volume.publications.get(&key).is_some_and(|existing| *existing != wanted) {
            return Err(Status::already_exists(format!("volume {id} is published at {target} in another way")));
        }
        volume.check_access_type(wanted.access).map_err(Status::failed_precondition)?;
        if !self.holds(&target, id)? {
            let source = self.source(&request, volume)?;
            if let Some((_, other)) =
                volume.publications.keys().find(|other| **other != key && !wanted.access.spans_targets())
            {
                let message = format!("volume {id} has a single writer, and is published at {other}");
                self.driver.breach(id, Status::failed_precondition(message))?;
            }
            self.apply_mount_group(&request)?;
            self.mount_target(&source, &target, wanted)?;
        }
        volume.publications.insert(key, wanted);
        Ok(NodePublishVolumeResponse {}.into())
    }

    async fn node_unpublish_volume(
        &self,
        request: Request<NodeUnpublishVolumeRequest>,
    ) -> Answer<NodeUnpublishVolumeResponse> {
        let NodeUnpublishVolumeRequest { volume_id: id, target_path } = request.into_inner();
        required("volume_id", &id)?;
        let target = absolute_path("target_path", &target_path)?;
        let mut store = self.driver.0.store.lock();
        // The kubelet also unpublishes an inline volume whose publish never reached the driver.
        if !store.ever_existed(&id) && !is_inline_id(&id) {
            store.get(&id)?;
        }
        self.unmount(&target)?;
        self.host.remove(&target).if_exists().map_err(|error| {
            let cause = error.errno.to_string();
            Status::internal(format!("cannot remove the target path: {}{}", cause[..1].to_uppercase(), &cause[1..]))
        })?;
        if let Ok(volume) = store.get(&id) {
            volume.forget_lost_mounts(&self.driver.0.hosts);
            if volume.ephemeral && volume.publications.is_empty() {
                store.remove(&self.driver.0.hosts, &id).map_err(internal)?;
            }
        }
        Ok(NodeUnpublishVolumeResponse {}.into())
    }
}

impl NodePlugin {
    fn require_stage(&self) -> Result<(), Status> {
        if self.driver.0.config.stage {
            Ok(())
        } else {
            Err(Status::unimplemented("STAGE_UNSTAGE_VOLUME is switched off"))
        }
    }

    /// Whether the volume is mounted at `path` already. A stale mount is removed, so that it is made anew.
    fn holds(&self, path: &str, id: &str) -> Result<bool, Status> {
        if self.host.mount_depth(path).map_err(internal)? == 0 {
            return Ok(false);
        }
        match self.host.stat(path) {
            Err(error) if error.errno.is_corrupted_mount() => self.unmount(path).map(|()| false),
            Err(error) => Err(internal(error)),
            Ok(mounted) if self.host.stat(&backing_path(id)).is_ok_and(|ours| ours.id == mounted.id) => Ok(true),
            Ok(_) => Err(Status::already_exists(format!("something other than volume {id} is mounted at {path}"))),
        }
    }

    fn unmount(&self, path: &str) -> Result<(), Status> {
        match self.host.mount_depth(path).map_err(internal)? {
            0 => Ok(()),
            _ => self.host.unmount(path).map_err(internal),
        }
    }

    /// An unknown ID with no staging path is an inline volume, which its publish creates.
    fn create_if_inline(
        &self,
        store: &mut Store,
        request: &NodePublishVolumeRequest,
        access: Access,
    ) -> Result<(), Status> {
        let id = &request.volume_id;
        let declared = request.volume_context.get(EPHEMERAL_KEY).map(String::as_str);
        if !request.staging_target_path.is_empty() || declared == Some("false") || store.get(id).is_ok() {
            return Ok(());
        }
        if declared != Some("true") {
            let message = format!("volume {id} does not exist, and {EPHEMERAL_KEY} does not say that it is inline");
            self.driver.breach(id, Status::not_found(message))?;
        }
        let volume = store::Volume { block: access.block, ephemeral: true, ..Default::default() };
        store.insert(&self.driver.0.hosts, id, volume).map_err(internal)
    }

    /// What to bind at the target.
    fn source(&self, request: &NodePublishVolumeRequest, volume: &store::Volume) -> Result<String, Status> {
        let stages = self.driver.0.config.stage && !volume.ephemeral;
        if stages && request.staging_target_path.is_empty() {
            return Err(Status::failed_precondition("staging_target_path is required"));
        } else if !stages || volume.block {
            return Ok(backing_path(&request.volume_id));
        }
        let staging = absolute_path("staging_target_path", &request.staging_target_path)?;
        match volume.stages.get(self.host.name()) {
            Some(staged) if *staged == staging => Ok(staging),
            _ => Err(Status::failed_precondition("volume is not staged")),
        }
    }

    fn mount_target(&self, source: &str, target: &str, wanted: Use) -> Result<(), Status> {
        let is_new = self.host.stat(target).if_exists().map_err(internal)?.is_none();
        if is_new {
            if wanted.access.block { self.host.write(target, b"") } else { self.host.mkdir(target) }
                .map_err(internal)?;
        }
        self.host.bind(source, target, wanted.read_only).map_err(|error| {
            // After a final error no unpublish follows, so leave nothing behind.
            if is_new {
                let _ = self.host.remove(target);
            }
            internal(error)
        })
    }

    fn apply_mount_group(&self, request: &NodePublishVolumeRequest) -> Result<(), Status> {
        let access_type = request.volume_capability.as_ref().and_then(|capability| capability.access_type.as_ref());
        let Some(AccessType::Mount(mount)) = access_type else { return Ok(()) };
        if !self.driver.0.config.mount_group || mount.volume_mount_group.is_empty() {
            return Ok(());
        }
        let group = mount.volume_mount_group.parse();
        let group = group.map_err(|_| Status::invalid_argument("volume_mount_group must be a numeric group ID"))?;
        self.host.set_ownership(&backing_path(&request.volume_id), Ownership { group, mode: 0o2775 }).map_err(internal)
    }
}

/// The kubelet makes these from a SHA-256 hash.
fn is_inline_id(id: &str) -> bool {
    id.strip_prefix("csi-").is_some_and(|hash| hash.len() == 64)
}
