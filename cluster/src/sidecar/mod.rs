//! The kubernetes-csi sidecars, which turn API objects into calls.

mod attacher;
mod parameters;
mod provisioner;
mod queue;
mod registrar;
mod resizer;
mod settings;
mod snapshotter;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use attacher::start as start_attacher;
use csilab_proto::csi::controller_service_capability::rpc;
use csilab_proto::csi::plugin_capability::{self, service};
use csilab_proto::csi::*;
use csilab_proto::{Rpc, RpcError};
use csilab_sim::trace::Actor;
use csilab_sim::{Host, Signal, time};
pub(crate) use provisioner::{plan, start as start_provisioner};
pub use registrar::Registrar;
pub(crate) use resizer::start as start_resizer;
pub use settings::SidecarSettings;
pub(crate) use snapshotter::start as start_snapshotter;

use crate::objects::{CsiSource, Secret, Strings, Usage};
use crate::{ApiError, Client};

const PROBE_PERIOD: Duration = Duration::from_secs(1);
/// What the attacher allows the driver to name itself, and then to list all its capabilities.
const ATTACHER_START_TIMEOUT: Duration = Duration::from_secs(1);
/// What the fault layer answers when it hangs up.
const HUNG_UP: &str = "Cancelling all calls";

/// Why a sidecar could not finish with an object. It will try again.
#[derive(Debug, thiserror::Error)]
pub(crate) enum SyncError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(transparent)]
    Rpc(#[from] RpcError),
    #[error("{0}")]
    Precondition(String),
    /// It is not to be tried for this long, whatever the back-off.
    #[error("the last attempt was infeasible")]
    Postponed(Duration),
}

fn refuse<T>(reason: impl Into<String>) -> Result<T, SyncError> {
    Err(SyncError::Precondition(reason.into()))
}

/// `context` begins the error, given the secret's namespace and name.
fn read_secret(
    client: &Client,
    secret: Option<&String>,
    context: fn(&str, &str) -> String,
) -> Result<Strings, SyncError> {
    let Some(secret) = secret else { return Ok(Strings::new()) };
    let (namespace, name) = crate::names::split(secret);
    let found = client.get::<Secret>(secret).map(|secret| secret.data.clone());
    found.or_else(|error| refuse(format!("{}: {error}", context(namespace, name))))
}

fn credentials(client: &Client, secret: Option<&String>) -> Result<Strings, SyncError> {
    read_secret(client, secret, |namespace, name| format!("error getting secret {name} in namespace {namespace}"))
}

/// The parameters that tell a driver which claim and PV a call is for.
fn claim_metadata(claim: &str, volume: &str) -> [(String, String); 3] {
    let (namespace, claim) = crate::names::split(claim);
    let names = [("pvc/name", claim), ("pvc/namespace", namespace), ("pv/name", volume)];
    names.map(|(key, name)| (format!("{}{key}", parameters::PREFIX), name.into()))
}

/// Where a sidecar finds the driver.
#[derive(Clone)]
pub(crate) struct Site {
    pub host: Host,
    pub endpoint: Arc<str>,
    /// Whether that is a node's plugin, and the sidecar serves that node alone.
    pub is_node: bool,
}

/// The driver as one sidecar reaches it, and what it said of itself at start-up.
#[derive(Clone)]
pub(crate) struct Driver {
    pub site: Site,
    settings: Arc<SidecarSettings>,
    pub name: String,
    capabilities: BTreeSet<rpc::Type>,
    declares_topology: bool,
    /// What a node's plugin told its own provisioner.
    node_topology: Option<Strings>,
    /// Notified when a call loses its connection. The sidecar exits then.
    pub lost: Signal,
}

async fn plugin_name(host: &Host, endpoint: &str, timeout: Duration) -> Result<String, RpcError> {
    Ok(host.sockets().ask(endpoint, timeout, GetPluginInfoRequest {}).await?.name)
}

impl Driver {
    /// As this sidecar does when it starts.
    pub async fn connect(site: &Site, sidecar: Actor, settings: &Arc<SidecarSettings>) -> Result<Driver, RpcError> {
        let (host, endpoint, probe_timeout) = (&site.host, &*site.endpoint, settings.timeout);
        let timeout = if sidecar == Actor::Attacher { ATTACHER_START_TIMEOUT } else { settings.timeout };
        let sockets = host.sockets();
        loop {
            let next = time::sleep(PROBE_PERIOD);
            match sockets.ask(endpoint, probe_timeout, ProbeRequest {}).await {
                Ok(answer) if answer.ready != Some(false) => break,
                Err(error) if error.code.0 != tonic::Code::DeadlineExceeded => return Err(error),
                _ => next.await,
            }
        }
        let name = plugin_name(host, endpoint, timeout).await?;

        let services = sockets.ask(endpoint, timeout, GetPluginCapabilitiesRequest {}).await?.capabilities;
        let has = |wanted: service::Type| {
            let wanted = plugin_capability::Type::Service(plugin_capability::Service { r#type: wanted.into() });
            services.iter().any(|capability| capability.r#type == Some(wanted))
        };
        let mut driver = Driver {
            site: site.clone(),
            settings: settings.clone(),
            name,
            capabilities: BTreeSet::new(),
            declares_topology: has(service::Type::VolumeAccessibilityConstraints),
            node_topology: None,
            lost: Signal::default(),
        };
        if has(service::Type::ControllerService) {
            driver.capabilities = driver.call(timeout, ControllerGetCapabilitiesRequest {}).await?.offered().collect();
        }
        if site.is_node && sidecar == Actor::Provisioner {
            let topology = sockets.ask(endpoint, timeout, NodeGetInfoRequest {}).await?.accessible_topology;
            driver.node_topology = topology.map(|topology| topology.segments);
        }
        Ok(driver)
    }

    pub fn for_a_new_process(&self, settings: &Arc<SidecarSettings>) -> Driver {
        Driver { lost: Signal::default(), settings: settings.clone(), ..self.clone() }
    }

    /// The node that the sidecar serves, if it is one of those on each node.
    fn node(&self) -> Option<&str> {
        self.site.is_node.then(|| self.site.host.name())
    }

    /// Whether a volume, or what a claim asks for, is this driver's.
    fn serves(&self, source: Option<&CsiSource>) -> bool {
        source.is_some_and(|source| source.driver == self.name || source.driver.is_empty())
    }

    fn has_topology(&self) -> bool {
        self.declares_topology && self.settings.topology
    }

    fn timeout(&self) -> Duration {
        self.settings.timeout
    }

    /// How the sidecars describe a volume's use to this driver.
    fn capability(&self, usage: &Usage) -> VolumeCapability {
        usage.capability(self.can(rpc::Type::SingleNodeMultiWriter), None)
    }

    fn can(&self, capability: rpc::Type) -> bool {
        self.capabilities.contains(&capability)
    }

    async fn call<R: Rpc>(&self, timeout: Duration, request: R) -> Result<R::Response, RpcError> {
        let Site { host, endpoint, .. } = &self.site;
        host.sockets().ask(endpoint, timeout, request).await.inspect_err(|error| {
            if *error == RpcError::new(tonic::Code::Unavailable, HUNG_UP) {
                self.lost.notify();
            }
        })
    }
}
