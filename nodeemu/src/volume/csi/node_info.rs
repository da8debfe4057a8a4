//! The node info manager: writes what a driver says of this node into the Node and the CSINode.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use csilab_cluster::ApiError;
use csilab_cluster::objects::{CsiNode, Node};
use csilab_proto::RpcError;
use csilab_proto::csi::NodeGetInfoResponse;
use csilab_sim::time;

use super::client::NotRegistered;
use super::{CsiClient, DriversStore};

#[derive(Debug, thiserror::Error)]
pub(crate) enum NodeInfoError {
    #[error(transparent)]
    NotRegistered(#[from] NotRegistered),
    #[error(transparent)]
    Rpc(#[from] RpcError),
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("error adding CSI driver node info: driverNodeID must not be empty")]
    NoNodeId,
}

impl DriversStore {
    /// Completes a registration.
    pub async fn install(self: &Arc<Self>, name: &str) -> Result<(), NodeInfoError> {
        let info = CsiClient::new(self, name)?.node_get_info().await?;
        if info.node_id.is_empty() {
            return Err(NodeInfoError::NoNodeId);
        }
        self.process.sim().alias(&info.node_id, self.process.node());
        self.write_node_info(name, Some(&info)).await?;
        self.installed.lock().insert(name.into(), self.process.clock().now());
        self.installations.notify();
        Ok(())
    }

    pub async fn uninstall(&self, name: &str) {
        self.registered.lock().remove(name);
        self.installed.lock().remove(name);
        self.installations.notify();
        // The real kubelet only logs a failure too.
        self.write_node_info(name, None).await.ok();
    }

    /// Asks a registered driver again. Only its attach limit may change.
    pub(super) async fn update_attach_limit(self: &Arc<Self>, name: &str) -> Result<(), NodeInfoError> {
        let limit = Some(CsiClient::new(self, name)?.node_get_info().await?.max_volumes_per_node).filter(|it| *it > 0);
        Ok(self.process.client.update(self.process.node(), |it: &mut CsiNode| set(&mut it.allocatable, name, limit))?)
    }

    /// Writes the Node's annotation and labels and the CSINode's entry, in up to four tries. Labels are never removed.
    async fn write_node_info(&self, driver: &str, info: Option<&NodeGetInfoResponse>) -> Result<(), ApiError> {
        let (client, node) = (&self.process.client, self.process.node());
        let topology = info.and_then(|info| info.accessible_topology.as_ref()).map(|topology| &topology.segments);
        let limit = info.map(|info| info.max_volumes_per_node).filter(|limit| *limit > 0);
        let write = || {
            client.get::<Node>(node)?;
            // The annotation says what the CSINode does, and outlives a kubelet. Labels are written even if they are there.
            let is_annotated = client.get::<CsiNode>(node)?.drivers.get(driver) == info.map(|info| &info.node_id);
            match topology.filter(|labels| !labels.is_empty()) {
                Some(labels) => client.update(node, |node: &mut Node| node.labels.extend(labels.clone()))?,
                None if is_annotated => {}
                None => client.touch::<Node>(node)?,
            }
            client.update(node, |csi_node: &mut CsiNode| {
                set(&mut csi_node.drivers, driver, info.map(|info| info.node_id.clone()));
                set(&mut csi_node.topology_keys, driver, topology.map(|labels| labels.keys().cloned().collect()));
                set(&mut csi_node.allocatable, driver, limit);
            })
        };
        for pause_ms in [10, 50, 250] {
            if write().is_ok() {
                return Ok(());
            }
            time::sleep(Duration::from_millis(pause_ms)).await;
        }
        write()
    }
}

fn set<T>(entries: &mut BTreeMap<String, T>, driver: &str, value: Option<T>) {
    entries.remove(driver);
    entries.extend(value.map(|value| (driver.into(), value)));
}
