//! Registers the drivers whose sockets appear in `plugins_registry`. Nothing checks that a driver stays alive.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use csilab_cluster::{Operations, Refusal};
use csilab_proto::RpcError;
use csilab_proto::registration::{InfoRequest, PluginInfo, RegistrationStatus};
use csilab_sim::lock::Mutex;
use csilab_sim::{Behaviour, Signal, time};

use crate::pause::PausePoint;
use crate::process::Process;
use crate::volume::csi::{DriversStore, NodeInfoError, RegisteredDriver};

const PERIOD: Duration = Duration::from_secs(1);
const DIAL_TIMEOUT: Duration = Duration::from_secs(10);
const INFO_TIMEOUT: Duration = Duration::from_secs(1);
const NOTIFY_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
enum RegisterError {
    #[error("dial failed at socket {0}")]
    Dial(String),
    #[error(transparent)]
    Rpc(#[from] RpcError),
    #[error(transparent)]
    NodeInfo(#[from] NodeInfoError),
    #[error("{0}")]
    Invalid(String),
}

struct PluginManager {
    process: Arc<Process>,
    drivers: Arc<DriversStore>,
    /// Each registered socket's identity and driver name, by path.
    registered: Mutex<BTreeMap<String, (u64, String)>>,
    operations: Mutex<Operations>,
    work: Signal,
}

pub(crate) async fn run(process: Arc<Process>, drivers: Arc<DriversStore>) {
    let clock = process.clock();
    let ticker = clock.ticker(process.rng("plugin manager").latency(110, 20..=400), PERIOD);
    let manager = PluginManager {
        process,
        drivers,
        registered: Mutex::default(),
        operations: Mutex::default(),
        work: Signal::default(),
    };
    let manager = Arc::new(manager);
    manager.work.follow(manager.process.host.sockets().changes());
    loop {
        ticker.tick().await;
        let watch = manager.work.watch();
        watch.changed_or(clock.until(manager.reconcile())).await;
    }
}

impl PluginManager {
    /// Returns when a back-off ends.
    fn reconcile(self: &Arc<Self>) -> Option<Duration> {
        let process = &self.process;
        let (sockets, registered) =
            (process.host.sockets().list(&process.layout.registry()), self.registered.lock().clone());
        let mut refusals = Vec::new();
        for (path, (_, name)) in registered.iter().filter(|(path, (identity, _))| sockets.get(*path) != Some(identity))
        {
            let (this, socket, name) = (self.clone(), path.clone(), name.clone());
            refusals.push(self.start(path, async move {
                this.registered.lock().remove(&socket);
                this.drivers.uninstall(&name).await;
                Ok(())
            }));
        }
        for (path, identity) in sockets.iter().filter(|(path, _)| !registered.contains_key(*path)) {
            refusals.push(self.start(path, self.clone().register(path.clone(), *identity)));
        }
        refusals
            .into_iter()
            .filter_map(|refusal| if let Err(Refusal::BackingOff(until)) = refusal { Some(until) } else { None })
            .min()
    }

    fn start(
        self: &Arc<Self>,
        path: &str,
        operation: impl Future<Output = Result<(), RegisterError>> + Send + 'static,
    ) -> Result<(), Refusal> {
        let (this, path, clock) = (self.clone(), path.to_owned(), self.process.clock());
        self.operations.lock().start(&path, None, "plugin", clock.now())?;
        self.process.tasks().spawn(async move {
            let outcome = operation.await;
            if let Err(error) = &outcome {
                tracing::info!(
                    socket = path,
                    "RegisterPlugin error -- {}",
                    this.process.sim().trace().mask(&error.to_string())
                );
            }
            this.operations.lock().finish(&path, None, outcome.is_ok(), clock.now());
            this.work.notify();
        });
        Ok(())
    }

    async fn register(self: Arc<Self>, path: String, identity: u64) -> Result<(), RegisterError> {
        let (process, sockets) = (&self.process, self.process.host.sockets());
        let listening = sockets.changes().until(|| sockets.dial(&path).is_ok());
        time::timeout(DIAL_TIMEOUT, listening).await.map_err(|_| RegisterError::Dial(path.clone()))?;
        self.drivers.dial_latency().await;
        let mut info = sockets.ask(&path, INFO_TIMEOUT, InfoRequest {}).await?;
        if info.endpoint.is_empty() {
            info.endpoint = path.clone();
        }
        let version = match self.validate(&info) {
            Ok(version) => version,
            Err(error) => return self.notify(&path, Some(error.to_string())).await.and(Err(error)),
        };
        self.registered.lock().insert(path.clone(), (identity, info.name.clone()));
        self.drivers.registered.lock().insert(info.name.clone(), RegisteredDriver { endpoint: info.endpoint, version });
        process.pause(PausePoint::DuringRegistration, None).await;
        let installed = self.drivers.install(&info.name).await;
        if installed.is_err() {
            self.drivers.uninstall(&info.name).await;
        }
        let error = installed.as_ref().err().map(|error| format!("plugin registration failed with err: {error}"));
        let notified = self.notify(&path, error).await;
        // Older releases try nothing again from here on, until the socket is made anew.
        if !process.behaves(Behaviour::RegistrationRetried) || (installed.is_ok() && notified.is_ok()) {
            return notified;
        }
        self.registered.lock().remove(&path);
        installed?;
        self.drivers.uninstall(&info.name).await;
        notified
    }

    /// Returns the plugin's highest 1.x version.
    fn validate(&self, info: &PluginInfo) -> Result<Vec<u32>, RegisterError> {
        let invalid = |cause: String| Err(RegisterError::Invalid(cause));
        if info.r#type != "CSIPlugin" {
            return invalid(format!("no handler registered for plugin type: {}", info.r#type));
        }
        let parse =
            |version: &String| version.trim_start_matches('v').split('.').map(|part| part.parse().ok()).collect();
        let versions = info.supported_versions.iter().filter_map(parse).filter(|version: &Vec<u32>| version[0] == 1);
        match (versions.max(), self.drivers.registered.lock().get(&info.name)) {
            (None, _) => {
                invalid(format!("plugin validation failed: none of {:?} is supported", info.supported_versions))
            }
            (Some(new), Some(old)) if old.version >= new => {
                invalid(format!("plugin validation failed: another driver named {} is already registered", info.name))
            }
            (Some(new), _) => Ok(new),
        }
    }

    async fn notify(&self, path: &str, error: Option<String>) -> Result<(), RegisterError> {
        let process = &self.process;
        let plugin_registered = error.is_none();
        let error = error
            .map(|error| process.sim().trace().mask(&format!("RegisterPlugin error -- {error}")))
            .unwrap_or_default();
        let status = RegistrationStatus { plugin_registered, error };
        self.drivers.dial_latency().await;
        Ok(process.host.sockets().ask(path, NOTIFY_TIMEOUT, status).await.map(drop)?)
    }
}
