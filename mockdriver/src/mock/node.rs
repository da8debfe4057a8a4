//! The Node service.

use std::sync::Arc;

use csilab_proto::csi::node_service_capability::{self, rpc};
use csilab_proto::csi::volume_usage::Unit;
use csilab_proto::csi::*;
use csilab_proto::newer;
use tonic::{Request, Status};

use super::listing::health;
use super::machine::{Found, Mounter};
use super::provision::check_optional_capability;
use super::store::{self, Store};
use super::validate::{self, absolute_path, required};
use super::{Answer, Capability, MockDriver, internal};

/// The ratio that `mkfs.ext4` uses.
const BYTES_PER_INODE: i64 = 16_384;

pub(super) struct NodePlugin {
    pub driver: MockDriver,
    pub node: String,
    pub mounter: Arc<dyn Mounter>,
}

#[tonic::async_trait]
impl node_server::Node for NodePlugin {
    async fn node_get_info(&self, _: Request<NodeGetInfoRequest>) -> Answer<NodeGetInfoResponse> {
        Ok(NodeGetInfoResponse {
            node_id: self.node.clone(),
            max_volumes_per_node: self.driver.0.config.max_volumes_per_node.into(),
            accessible_topology: self.driver.topology(self.driver.configured_zone(&self.node)),
        }
        .into())
    }

    async fn node_get_capabilities(
        &self,
        _: Request<NodeGetCapabilitiesRequest>,
    ) -> Answer<NodeGetCapabilitiesResponse> {
        let offered = self.driver.0.config.offered([
            (Capability::StageUnstageVolume, rpc::Type::StageUnstageVolume),
            (Capability::VolumeMountGroup, rpc::Type::VolumeMountGroup),
            (Capability::SingleNodeMultiWriter, rpc::Type::SingleNodeMultiWriter),
            (Capability::GetVolumeStats, rpc::Type::GetVolumeStats),
            (Capability::NodeExpandVolume, rpc::Type::ExpandVolume),
            (Capability::VolumeCondition, rpc::Type::VolumeCondition),
        ]);
        let health = self.driver.0.config.offered_health([
            (Capability::NodeGetVolumeHealth, newer::NODE_GET_VOLUME_HEALTH),
            (Capability::GetStorageHealth, newer::NODE_GET_STORAGE_HEALTH),
        ]);
        let capabilities = offered.map(i32::from).chain(health).map(|kind| {
            let rpc = node_service_capability::Rpc { r#type: kind };
            NodeServiceCapability { r#type: Some(node_service_capability::Type::Rpc(rpc)) }
        });
        Ok(NodeGetCapabilitiesResponse { capabilities: capabilities.collect() }.into())
    }

    async fn node_stage_volume(&self, request: Request<NodeStageVolumeRequest>) -> Answer<NodeStageVolumeResponse> {
        self.driver.authenticate(&request.get_ref().secrets)?;
        self.reach_volume(&request.get_ref().volume_id).await;
        self.driver.transact(|store| self.stage(store, request.get_ref()))?;
        Ok(NodeStageVolumeResponse {}.into())
    }

    async fn node_unstage_volume(
        &self,
        request: Request<NodeUnstageVolumeRequest>,
    ) -> Answer<NodeUnstageVolumeResponse> {
        self.reach(&request.get_ref().staging_target_path).await;
        self.driver.transact(|store| self.unstage(store, request.get_ref()))?;
        Ok(NodeUnstageVolumeResponse {}.into())
    }

    async fn node_publish_volume(
        &self,
        request: Request<NodePublishVolumeRequest>,
    ) -> Answer<NodePublishVolumeResponse> {
        self.driver.authenticate(&request.get_ref().secrets)?;
        self.reach_volume(&request.get_ref().volume_id).await;
        self.driver.transact(|store| self.publish(store, request.get_ref()))?;
        Ok(NodePublishVolumeResponse {}.into())
    }

    async fn node_unpublish_volume(
        &self,
        request: Request<NodeUnpublishVolumeRequest>,
    ) -> Answer<NodeUnpublishVolumeResponse> {
        self.reach(&request.get_ref().target_path).await;
        self.driver.transact(|store| self.unpublish(store, request.get_ref()))?;
        Ok(NodeUnpublishVolumeResponse {}.into())
    }

    async fn node_get_volume_stats(
        &self,
        request: Request<NodeGetVolumeStatsRequest>,
    ) -> Answer<NodeGetVolumeStatsResponse> {
        let NodeGetVolumeStatsRequest { volume_id: id, volume_path, .. } = request.into_inner();
        self.reach(&volume_path).await;
        self.driver.transact(|store| {
            let (volume, path) = self.volume_at(store, &id, &volume_path)?;
            let expects_mount = !volume.block || volume.publication(&self.node, &path).is_some();
            let lost = expects_mount && (!self.mounter.is_mounted(&path) || self.mounter.is_dead(&path));
            let problem = lost.then_some("the volume is no longer mounted").or(volume.problem.as_deref());
            let volume_condition = self.driver.condition(problem);
            let usage = if self.driver.is_image(volume) && !lost { measure(&path) } else { self.usage(&id, volume) }?;
            Ok(NodeGetVolumeStatsResponse { usage, volume_condition }.into())
        })
    }

    /// It may be asked about a volume that it has failed to stage or publish.
    async fn node_get_volume_health(
        &self,
        request: Request<NodeGetVolumeHealthRequest>,
    ) -> Answer<NodeGetVolumeHealthResponse> {
        let NodeGetVolumeHealthRequest { volume_id: id, volume_publish_path, staging_target_path } =
            request.into_inner();
        required("volume_id", &id)?;
        let given = |field, path: &str| (!path.is_empty()).then(|| absolute_path(field, path)).transpose();
        let (target, staging) =
            (given("volume_publish_path", &volume_publish_path)?, given("staging_target_path", &staging_target_path)?);
        self.driver.transact(|store| {
            let volume = store.volume(&id)?;
            let mut health = health(&id, volume);
            let mut mounts = target.iter().chain(staging.iter().filter(|_| !volume.block));
            let lost = mounts.find(|path| volume.is_at(&self.node, path) && !self.mounter.is_mounted(path));
            health.health_statuses.extend(lost.map(|path| volume_health::VolumeHealthEntry {
                status: VolumeHealthErrorType::Inaccessible.into(),
                reason: "NotMounted".into(),
                message: format!("the volume is no longer mounted at {path}"),
            }));
            Ok(NodeGetVolumeHealthResponse { volume_health: Some(health) }.into())
        })
    }

    /// Its storage is on the node itself, so there is no path to it that could fail.
    async fn node_get_storage_health(
        &self,
        request: Request<NodeGetStorageHealthRequest>,
    ) -> Answer<NodeGetStorageHealthResponse> {
        self.driver.authenticate(&request.get_ref().secrets)?;
        Ok(NodeGetStorageHealthResponse::default().into())
    }

    async fn node_expand_volume(&self, request: Request<NodeExpandVolumeRequest>) -> Answer<NodeExpandVolumeResponse> {
        let request = request.into_inner();
        self.driver.authenticate(&request.secrets)?;
        let (id, sizes) = (&request.volume_id, validate::sizes(request.capacity_range.unwrap_or_default())?);
        self.reach(&request.volume_path).await;
        self.driver.transact(|store| {
            let (volume, _) = self.volume_at(store, id, &request.volume_path)?;
            check_optional_capability(volume, request.volume_capability.as_ref())?;
            if self.driver.has(Capability::ControllerExpandVolume) && *sizes.start() > volume.capacity {
                let message = format!("volume {id} has only {} bytes until ControllerExpandVolume", volume.capacity);
                return Err(self.driver.refuse(id, Status::out_of_range(message)));
            }
            let capacity_bytes = self.driver.grow(store, id, &sizes)?;
            self.mounter.refresh_size(&self.driver.0.storage.path(id))?;
            Ok(NodeExpandVolumeResponse { capacity_bytes }.into())
        })
    }
}

impl NodePlugin {
    /// Waits while the filesystem at `path` does not answer, as a look at it or its unmount would.
    async fn reach(&self, path: &str) {
        if let Some(host) = self.mounter.host() {
            host.reach(path).await;
        }
    }

    /// The same for a new mount of the volume, or a look at an old one.
    async fn reach_volume(&self, id: &str) {
        if self.mounter.host().is_some_and(|host| host.has_hangs()) {
            self.reach(&self.driver.0.storage.path(id)).await;
        }
    }

    fn volume_at<'a>(&self, store: &'a Store, id: &str, path: &str) -> Result<(&'a store::Volume, String), Status> {
        required("volume_id", id)?;
        required("volume_path", path)?;
        let volume = store.volume(id)?;
        // The kubelet asks about a block volume at a bind mount of its own.
        let backing = self.driver.0.storage.path(id);
        let has_device =
            |path: &str| volume.block && self.mounter.examine(path, &backing, false).ok() == Some(Found::Volume);
        // csi-sanity wants "not found" for a relative path too.
        match absolute_path("volume_path", path) {
            Ok(path) if volume.is_at(&self.node, &path) || has_device(&path) => Ok((volume, path)),
            _ => Err(Status::not_found(format!("volume {id} is neither staged nor published at {path}"))),
        }
    }

    fn usage(&self, id: &str, volume: &store::Volume) -> Result<Vec<VolumeUsage>, Status> {
        if volume.block || self.driver.is_image(volume) {
            return Ok(vec![VolumeUsage { total: volume.capacity, unit: Unit::Bytes.into(), ..Default::default() }]);
        }
        let entries = self.driver.0.storage.entries(id)?;
        let bytes = entries.iter().fold(0_i64, |sum, (_, length)| sum.saturating_add_unsigned(*length));
        // Nothing enforces the capacity, so the data can outgrow it.
        let usage = |unit: Unit, total: i64, used: i64| {
            let total = total.max(used);
            VolumeUsage { total, used, available: total - used, unit: unit.into() }
        };
        let inodes = usage(Unit::Inodes, volume.capacity / BYTES_PER_INODE, entries.len() as i64);
        Ok(vec![usage(Unit::Bytes, volume.capacity, bytes), inodes])
    }
}

/// What the filesystem at `path` says of itself.
fn measure(path: &str) -> Result<Vec<VolumeUsage>, Status> {
    let it = rustix::fs::statvfs(path).map_err(internal)?;
    let usage = |unit: Unit, size: u64, [total, free, available]: [u64; 3]| {
        let scale = |count: u64| count.saturating_mul(size).try_into().unwrap_or(i64::MAX);
        let used = scale(total.saturating_sub(free));
        VolumeUsage { total: scale(total), used, available: scale(available), unit: unit.into() }
    };
    let bytes = usage(Unit::Bytes, it.f_frsize, [it.f_blocks, it.f_bfree, it.f_bavail]);
    Ok(vec![bytes, usage(Unit::Inodes, 1, [it.f_files, it.f_ffree, it.f_favail])])
}
