//! The call that expands a volume on the node.

use csilab_proto::csi::node_service_capability::rpc::Type::ExpandVolume;
use csilab_proto::csi::{CapacityRange, NodeExpandVolumeRequest};
use csilab_sim::Behaviour;
use tonic::Code;

use super::{CsiClient, CsiPlugin};
use crate::volume::{ExpandError, Spec, VolumeError, VolumePlugin};

impl CsiPlugin {
    pub(super) async fn node_expand(
        &self,
        spec: &Spec,
        uid: &str,
        size: i64,
        with_staging_path: bool,
    ) -> Result<(), ExpandError> {
        let other = |error: VolumeError| ExpandError::Other(error.message);
        let failed =
            |error: String| ExpandError::Other(format!("Expander.NodeExpand failed to expand the volume : {error}"));
        let source = spec.csi().map_err(other)?;
        let client = CsiClient::new(&self.drivers, &source.driver)
            .map_err(|error| ExpandError::NotRegistered(error.to_string()))?;
        let expands = client.supports(ExpandVolume).await.map_err(|error| {
            ExpandError::Other(format!("Expander.NodeExpand failed to check if node supports expansion : {error}"))
        })?;
        if !expands {
            return Err(ExpandError::NotSupported(source.driver.clone()));
        }
        let secret = source.node_expand_secret.as_deref();
        let secrets =
            self.credentials(secret, |name| format!("expander.NodeExpand failed to get NodeExpandSecretRef {name}"));
        let (volume_path, staging_target_path) = match spec.is_block() {
            true => (
                format!("{}/{uid}", self.block_publish_dir(&spec.name)),
                if with_staging_path { self.block_staging_path(&spec.name) } else { String::new() },
            ),
            // Sent even to a driver that does not stage.
            false => (self.pod_mount_path(&spec.name, uid), self.device_mount_path(spec).map_err(other)?),
        };
        let request = NodeExpandVolumeRequest {
            secrets: secrets.map_err(other)?,
            volume_capability: client.capability(&spec.usage, None).await.map_err(|error| failed(error.message))?,
            volume_id: source.handle.clone(),
            capacity_range: Some(CapacityRange { required_bytes: size, limit_bytes: 0 }),
            volume_path,
            staging_target_path,
        };
        client.expand(request).await.map_err(|error| match error.code.0 {
            Code::FailedPrecondition => ExpandError::InUse,
            Code::InvalidArgument | Code::OutOfRange | Code::NotFound
                if self.process.behaves(Behaviour::InfeasibleExpansionNamed) =>
            {
                ExpandError::Infeasible(error)
            }
            _ => failed(error.to_string()),
        })
    }
}
