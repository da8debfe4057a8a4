//! The kubelet's calls to a driver's Node service. Each uses a new connection, and capabilities are never cached.

use std::sync::Arc;
use std::time::Duration;

use csilab_cluster::objects::Usage;
use csilab_proto::csi::node_service_capability::rpc;
use csilab_proto::csi::*;
use csilab_proto::{Rpc, RpcError};
use csilab_sim::{Behaviour, Bug};

use super::drivers_store::DriversStore;
use crate::volume::{Result, VolumeError};

const TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Debug, thiserror::Error)]
#[error("driver name {0} not found in the list of registered CSI drivers")]
pub(crate) struct NotRegistered(String);

impl From<NotRegistered> for VolumeError {
    fn from(error: NotRegistered) -> VolumeError {
        VolumeError::fatal(error)
    }
}

/// A client for one phase, whose calls share one deadline.
pub(crate) struct CsiClient {
    drivers: Arc<DriversStore>,
    endpoint: String,
    deadline: Duration,
}

impl CsiClient {
    pub fn new(drivers: &Arc<DriversStore>, driver: &str) -> Result<CsiClient, NotRegistered> {
        let endpoint =
            drivers.registered.lock().get(driver).ok_or_else(|| NotRegistered(driver.into()))?.endpoint.clone();
        Ok(CsiClient { drivers: drivers.clone(), endpoint, deadline: drivers.process.clock().now() + TIMEOUT })
    }

    async fn call<R: Rpc>(&self, request: R) -> Result<R::Response, RpcError> {
        self.drivers.dial_latency().await;
        let left = self.deadline.saturating_sub(self.drivers.process.clock().now());
        self.drivers.process.host.sockets().ask(&self.endpoint, left, request).await
    }

    pub async fn node_get_info(&self) -> Result<NodeGetInfoResponse, RpcError> {
        self.call(NodeGetInfoRequest {}).await
    }

    pub async fn supports(&self, wanted: rpc::Type) -> Result<bool, RpcError> {
        let offered: Vec<rpc::Type> = self.call(NodeGetCapabilitiesRequest {}).await?.offered().collect();
        if offered.contains(&rpc::Type::GetVolumeStats) {
            self.drivers.note_stats_offered();
        }
        Ok(offered.contains(&wanted))
    }

    /// A failure of [`CsiClient::supports`] that is passed on as it is. Older releases take any for final.
    pub fn query_failure(&self, error: RpcError) -> VolumeError {
        match self.drivers.process.behaves(Behaviour::UncertainCapabilityQuery) {
            true => error.into(),
            false => VolumeError::fatal(error),
        }
    }

    fn set_up_failure(&self, error: RpcError) -> VolumeError {
        if self.drivers.process.sim().has(Bug::UncertainMountForgotten) {
            VolumeError::fatal(error)
        } else {
            error.into()
        }
    }

    /// Asks which access modes the driver understands.
    pub async fn capability(&self, usage: &Usage, mount_group: Option<u32>) -> Result<Option<VolumeCapability>> {
        let single_node_multi_writer =
            self.supports(rpc::Type::SingleNodeMultiWriter).await.map_err(|error| self.query_failure(error))?;
        let mut capability = usage.capability(single_node_multi_writer, mount_group);
        // The client knows a raw device by this filesystem type alone.
        if usage.fs_type == "block" {
            capability.access_type = Some(volume_capability::AccessType::Block(volume_capability::BlockVolume {}));
        }
        Ok(Some(capability))
    }

    pub async fn stage(&self, request: NodeStageVolumeRequest) -> Result<()> {
        self.call(request).await.map(drop).map_err(|error| self.set_up_failure(error))
    }

    pub async fn publish(&self, request: NodePublishVolumeRequest) -> Result<()> {
        self.call(request).await.map(drop).map_err(|error| self.set_up_failure(error))
    }

    pub async fn expand(&self, request: NodeExpandVolumeRequest) -> Result<(), RpcError> {
        self.call(request).await.map(drop)
    }

    pub async fn stats(&self, volume_id: String, volume_path: String) -> Result<(), RpcError> {
        if self.supports(rpc::Type::GetVolumeStats).await? {
            let request = NodeGetVolumeStatsRequest { volume_id, volume_path, ..Default::default() };
            self.call(request).await?;
        }
        Ok(())
    }

    pub async fn unpublish(&self, volume_id: &str, path: &str) -> Result<(), RpcError> {
        let request = NodeUnpublishVolumeRequest { volume_id: volume_id.into(), target_path: path.into() };
        self.call(request).await.map(drop)
    }

    pub async fn unstage(&self, volume_id: &str, path: &str) -> Result<(), RpcError> {
        let request = NodeUnstageVolumeRequest { volume_id: volume_id.into(), staging_target_path: path.into() };
        self.call(request).await.map(drop)
    }
}
