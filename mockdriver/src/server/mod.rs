//! A driver outside the emulator: the mock or a proxy, behind fault rules, with a call log and a control API.

mod builder;
mod control;
mod log;
mod names;
mod routes;

use std::io;
use std::path::Path;
use std::sync::Arc;

pub use builder::ServerBuilder;
use csilab_sim::trace::Call;
use csilab_sim::{Channel, Signal, Sim};
use log::CallLog;
pub use log::{Breach, RecordedCall};
pub use routes::Role;
use tonic::Status;
use tower::Layer;

use crate::{Endpoint, FaultLayer, Faults, Listener, Method, MockDriver, StateError};

/// The mock driver, or a proxy to a real one, ready to be put on sockets. Clones are handles to the same server.
///
/// When a rule crashes it, its calls stop and its connections close. It then serves again at once, with its volumes,
/// rules and gates as they were.
///
/// ```
/// use csilab_mockdriver::{Endpoint, Fault, MockDriver, Role, Server, dial};
/// use csilab_proto::csi::{ProbeRequest, identity_client::IdentityClient};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let driver = Server::builder().mock(MockDriver::builder().all_capabilities())?;
/// let socket = driver.listen(&"tcp://127.0.0.1:0".parse()?, Role::All).await?;
///
/// let proxy = Server::builder().proxy(socket.endpoint().clone());
/// proxy.faults().add(Fault::not_ready());
/// let mut identity = IdentityClient::new(proxy.channel());
/// assert_eq!(identity.probe(ProbeRequest {}).await?.get_ref().ready, Some(false));
/// assert_eq!(identity.probe(ProbeRequest {}).await?.get_ref().ready, Some(true));
/// assert_eq!((proxy.calls().len(), driver.calls().len()), (2, 1));
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Server(Arc<Shared>);

struct Shared {
    sim: Sim,
    faults: Faults,
    process: FaultLayer,
    crashes: Signal,
    log: Arc<CallLog>,
    channel: Channel,
    mock: Option<Mock>,
}

struct Mock {
    driver: MockDriver,
    /// Holds the data if there are real mounts and no state is saved.
    temporary: Option<tempfile::TempDir>,
}

impl Drop for Mock {
    fn drop(&mut self) {
        // No later process would know of these mounts.
        if self.temporary.is_some()
            && let Err(status) = self.driver.wipe()
        {
            tracing::warn!("a mount is left behind: {}", status.message());
        }
    }
}

/// Why a server cannot start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ServeError {
    /// The socket cannot be made.
    #[error("cannot listen on {endpoint}: {source}")]
    Listen {
        /// The socket.
        endpoint: Endpoint,
        /// The reason.
        source: io::Error,
    },
    /// The state directory cannot be used.
    #[error(transparent)]
    State(#[from] StateError),
    /// Kernel mounts were asked for, and this process may make none.
    #[error("cannot mount: {0}; real mounts need root, or a user and mount namespace such as `unshare -Urm` makes")]
    CannotMount(#[source] io::Error),
}

impl Server {
    /// The node's ID unless it is given another.
    pub const DEFAULT_NODE: &str = "node-1";
    /// How many calls it keeps unless it is told otherwise. It keeps fewer if their messages pass 64 MiB.
    pub const DEFAULT_KEPT_CALLS: usize = 10_000;

    /// Starts from the defaults.
    pub fn builder() -> ServerBuilder {
        ServerBuilder::new()
    }

    /// A connection that needs no socket. Give it to any generated tonic client.
    pub fn channel(&self) -> Channel {
        self.0.channel.clone()
    }

    /// Serves the CSI services of `role` on a socket. It replaces a dead socket file, and refuses any other file.
    pub async fn listen(&self, endpoint: &Endpoint, role: Role) -> Result<Listener, ServeError> {
        // Behind a proxy, reflection is the driver's business, as any other unknown service is.
        let service = routes::route(self.channel(), role, self.0.mock.is_some());
        Listener::grpc_until(endpoint, service, self.0.crashes.clone()).await
    }

    /// Serves another service of the same process, such as plugin registration, under the same rules and call log.
    pub async fn listen_with(&self, endpoint: &Endpoint, service: Channel) -> Result<Listener, ServeError> {
        Listener::grpc_until(endpoint, Channel::new(self.0.process.layer(service)), self.0.crashes.clone()).await
    }

    /// Serves the control API on a unix socket that only its owner can open.
    pub async fn listen_for_control(&self, socket: &Path) -> Result<Listener, ServeError> {
        Listener::private_http(&Endpoint::Unix(socket.into()), control::router(self.clone())).await
    }

    /// Its fault rules.
    pub fn faults(&self) -> &Faults {
        &self.0.faults
    }

    /// The mock behind it; none for a proxy.
    pub fn mock(&self) -> Option<&MockDriver> {
        self.0.mock.as_ref().map(|mock| &mock.driver)
    }

    /// Waits until a call has reached the gate.
    pub async fn held(&self, gate: &str) {
        let gates = self.0.sim.gates();
        gates.changes().until(|| gates.was_reached(gate)).await;
    }

    /// Opens a gate, until the next reset.
    pub fn release(&self, gate: &str) {
        self.0.sim.gates().release(gate);
    }

    /// The latest calls, oldest first.
    pub fn calls(&self) -> Vec<RecordedCall> {
        self.calls_where(|_| true)
    }

    /// Forgets the calls so far, and nothing else.
    pub fn clear_calls(&self) {
        self.0.log.clear_calls();
    }

    /// The latest breaches of the CSI life cycle that the mock has seen, oldest first.
    pub fn breaches(&self) -> Vec<Breach> {
        self.0.log.breaches()
    }

    /// Ends the calls under way, and forgets rules, gates, calls and breaches. The mock also undoes its mounts and
    /// destroys its volumes and snapshots; it fails if one of them is busy. The same requests then get the same IDs.
    pub fn reset(&self) -> Result<(), Status> {
        self.0.process.restart();
        self.0.faults.reset();
        self.0.sim.trace().restart_call_ids();
        self.0.sim.gates().clear();
        self.0.log.clear();
        self.mock().map_or(Ok(()), MockDriver::wipe)
    }

    /// Waits until a write to the [call log](ServerBuilder::call_log) fails. Nothing is written after that.
    pub async fn call_log_error(&self) -> io::Error {
        self.0.log.write_error().await
    }

    pub(crate) fn calls_of(&self, method: Method) -> Vec<RecordedCall> {
        self.calls_where(|call| call.method == method)
    }

    fn calls_where(&self, wanted: impl Fn(&Call) -> bool) -> Vec<RecordedCall> {
        let mut calls = self.0.log.calls(wanted);
        for call in calls.iter_mut().filter(|call| call.code.is_none()) {
            call.abandoned = self.0.faults.is_abandoned(call.id);
        }
        calls
    }

    /// Whether a call is about the volume of this name or ID.
    pub(crate) fn is_about(&self, call: &RecordedCall, volume: &str) -> bool {
        // A name may be used again, for another volume.
        let made_it = || match call.response.as_ref().and_then(|response| response["volume"]["volume_id"].as_str()) {
            Some(id) => id == volume,
            None => call.volume == Some(self.0.faults.name_of(volume)),
        };
        self.0.faults.names(volume, call.volume.as_deref()) || (call.method == Method::CreateVolume && made_it())
    }

    /// Notified after each call's arrival and after its answer.
    pub(crate) fn changes(&self) -> &Signal {
        self.0.sim.trace().changes()
    }

    /// How many calls are too old to be kept.
    pub(crate) fn dropped_calls(&self) -> u64 {
        self.0.log.dropped()
    }
}
