//! The kubernetes-csi sidecars, which turn API objects into calls.

mod attacher;
mod parameters;
mod provisioner;
mod queue;
mod registrar;
mod resizer;
mod snapshotter;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use attacher::start as start_attacher;
use csilab_proto::RpcError;
use csilab_proto::csi::controller_client::ControllerClient;
use csilab_proto::csi::controller_service_capability::rpc;
use csilab_proto::csi::identity_client::IdentityClient;
use csilab_proto::csi::plugin_capability::{self, service};
use csilab_proto::csi::*;
use csilab_sim::{Channel, Host};
pub(crate) use provisioner::{plan, start as start_provisioner};
pub use registrar::Registrar;
pub(crate) use resizer::start as start_resizer;
pub(crate) use snapshotter::start as start_snapshotter;
use tonic::{Response, Status};

use crate::objects::{Secret, Strings, Usage};
use crate::{ApiError, Client};

const START_TIMEOUT: Duration = Duration::from_secs(10);
const PROBE_PERIOD: Duration = Duration::from_secs(1);

/// Why a sidecar could not finish with an object. It will try again.
#[derive(Debug, thiserror::Error)]
pub(crate) enum SyncError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(transparent)]
    Rpc(#[from] RpcError),
    #[error("{0}")]
    Precondition(String),
}

fn refuse<T>(reason: impl Into<String>) -> Result<T, SyncError> {
    Err(SyncError::Precondition(reason.into()))
}

fn credentials(client: &Client, secret: Option<&String>) -> Result<Strings, ApiError> {
    secret.map_or(Ok(Strings::new()), |name| Ok(client.get::<Secret>(name)?.data.clone()))
}

/// The driver's controller endpoint, and what it said of itself at start-up.
#[derive(Clone)]
pub(crate) struct Driver {
    host: Host,
    endpoint: Arc<str>,
    pub name: String,
    capabilities: BTreeSet<rpc::Type>,
    has_topology: bool,
}

async fn plugin_name(host: &Host, endpoint: &str) -> Result<String, RpcError> {
    let info = async |channel| IdentityClient::new(channel).get_plugin_info(GetPluginInfoRequest {}).await;
    Ok(host.sockets().call(endpoint, START_TIMEOUT, info).await?.name)
}

impl Driver {
    pub async fn connect(host: &Host, endpoint: &str) -> Result<Driver, RpcError> {
        let sockets = host.sockets();
        let probe = async |channel| IdentityClient::new(channel).probe(ProbeRequest {}).await;
        while sockets.call(endpoint, START_TIMEOUT, probe).await?.ready == Some(false) {
            tokio::time::sleep(PROBE_PERIOD).await;
        }
        let name = plugin_name(host, endpoint).await?;

        let services =
            async |channel| IdentityClient::new(channel).get_plugin_capabilities(GetPluginCapabilitiesRequest {}).await;
        let services = sockets.call(endpoint, START_TIMEOUT, services).await?.capabilities;
        let has = |wanted: service::Type| {
            let wanted = plugin_capability::Type::Service(plugin_capability::Service { r#type: wanted.into() });
            services.iter().any(|capability| capability.r#type == Some(wanted))
        };
        let (host, has_topology) = (host.clone(), has(service::Type::VolumeAccessibilityConstraints));
        let mut driver = Driver { host, endpoint: endpoint.into(), name, capabilities: BTreeSet::new(), has_topology };
        if has(service::Type::ControllerService) {
            let request = ControllerGetCapabilitiesRequest {};
            let reply = driver
                .call(START_TIMEOUT, |mut client| async move { client.controller_get_capabilities(request).await });
            driver.capabilities = reply.await?.offered().collect();
        }
        Ok(driver)
    }

    pub async fn reconnect(&mut self) -> Result<(), RpcError> {
        *self = Driver::connect(&self.host, &self.endpoint).await?;
        Ok(())
    }

    /// How the sidecars describe a volume's use to this driver.
    fn capability(&self, usage: &Usage) -> VolumeCapability {
        usage.capability(self.can(rpc::Type::SingleNodeMultiWriter), None)
    }

    fn can(&self, capability: rpc::Type) -> bool {
        self.capabilities.contains(&capability)
    }

    async fn call<T, F>(
        &self,
        timeout: Duration,
        call: impl FnOnce(ControllerClient<Channel>) -> F,
    ) -> Result<T, RpcError>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        self.host.sockets().call(&self.endpoint, timeout, |channel| call(ControllerClient::new(channel))).await
    }
}
