//! A server's settings.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use csilab_sim::{Channel, Signal, Sim};
use tempfile::TempDir;
use tower::Layer;

use super::log::CallLog;
use super::names::Names;
use super::{Mock, ServeError, Server, Shared};
use crate::mock::Placement;
use crate::{Backing, Endpoint, Faults, MockBuilder, MockDriver, StateError, dial};

/// Chooses where a [`Server`] keeps things. [`mock`](Self::mock) or [`proxy`](Self::proxy) then makes it.
#[must_use]
pub struct ServerBuilder {
    seed: u64,
    node_id: String,
    state_dir: Option<PathBuf>,
    kernel_mounts: bool,
    loop_devices: bool,
    mount_programs: bool,
    backing: Backing,
    keep_calls: usize,
    call_log: Option<Box<dyn Write + Send>>,
    on_crash: Box<dyn Fn() + Send + Sync>,
}

impl ServerBuilder {
    pub(super) fn new() -> ServerBuilder {
        ServerBuilder {
            seed: 0,
            node_id: Server::DEFAULT_NODE.into(),
            state_dir: None,
            kernel_mounts: false,
            loop_devices: false,
            mount_programs: false,
            backing: Backing::default(),
            keep_calls: Server::DEFAULT_KEPT_CALLS,
            call_log: None,
            on_crash: Box::new(|| ()),
        }
    }

    /// Decides the IDs that the mock gives out, and which calls a rule with a probability strikes; 0 by default.
    pub fn seed(self, seed: u64) -> ServerBuilder {
        ServerBuilder { seed, ..self }
    }

    /// The ID of the node that it serves; [`Server::DEFAULT_NODE`] by default.
    pub fn node_id(self, node_id: impl Into<String>) -> ServerBuilder {
        ServerBuilder { node_id: node_id.into(), ..self }
    }

    /// Keeps the mock's state and data in this directory, which several servers may share.
    ///
    /// Without one they are temporary: when the server is dropped, it undoes its mounts and removes the data.
    pub fn state_dir(self, directory: impl Into<PathBuf>) -> ServerBuilder {
        ServerBuilder { state_dir: Some(directory.into()), ..self }
    }

    /// Makes real bind mounts, in this process's own mount namespace. By default it only makes the target paths.
    pub fn kernel_mounts(self, kernel_mounts: bool) -> ServerBuilder {
        ServerBuilder { kernel_mounts, ..self }
    }

    /// With kernel mounts, publishes a block volume as a loop device, which needs real root, and not as a plain file.
    pub fn loop_devices(self, loop_devices: bool) -> ServerBuilder {
        ServerBuilder { loop_devices, ..self }
    }

    /// With kernel mounts, runs the programs `mount` and `umount`, as most drivers do, and not the system calls.
    pub fn mount_programs(self, mount_programs: bool) -> ServerBuilder {
        ServerBuilder { mount_programs, ..self }
    }

    /// With kernel mounts, what a filesystem volume is; a directory by default.
    pub fn backing(self, backing: Backing) -> ServerBuilder {
        ServerBuilder { backing, ..self }
    }

    /// How many of the latest calls to keep in memory; [`Server::DEFAULT_KEPT_CALLS`] by default.
    pub fn keep_calls(self, keep_calls: usize) -> ServerBuilder {
        ServerBuilder { keep_calls, ..self }
    }

    /// Writes each call, reply and breach here as a line of JSON.
    pub fn call_log(self, writer: impl Write + Send + 'static) -> ServerBuilder {
        ServerBuilder { call_log: Some(Box::new(writer)), ..self }
    }

    /// Calls `notify` when a rule has crashed the server, before it comes back.
    pub fn on_crash(self, notify: impl Fn() + Send + Sync + 'static) -> ServerBuilder {
        ServerBuilder { on_crash: Box::new(notify), ..self }
    }

    /// Serves the mock driver.
    pub fn mock(self, driver: MockBuilder) -> Result<Server, ServeError> {
        let temporary = (self.kernel_mounts && self.state_dir.is_none()).then(|| TempDir::with_prefix("csilab-"));
        let temporary =
            temporary.transpose().map_err(|source| StateError::Io { path: std::env::temp_dir(), source })?;
        let data = self.state_dir.as_deref().or(temporary.as_ref().map(TempDir::path)).filter(|_| self.kernel_mounts);
        let placement = Placement {
            node: self.node_id.clone(),
            state: self.state_dir.clone(),
            data: data.map(PathBuf::from),
            loop_devices: self.loop_devices,
            mount_programs: self.mount_programs,
            backing: self.backing,
        };
        let sim = Sim::new(self.seed, []);
        let (driver, service) = MockDriver::standalone(driver, &sim, &placement)?;
        Ok(self.build(sim, service, Some(Mock { driver, temporary })))
    }

    /// Stands in front of the driver at `to`, which need not be running yet.
    pub fn proxy(self, to: Endpoint) -> Server {
        let sim = Sim::new(self.seed, []);
        self.build(sim, dial(to), None)
    }

    fn build(self, sim: Sim, service: Channel, mock: Option<Mock>) -> Server {
        let log = Arc::new(CallLog::new(self.keep_calls, self.call_log));
        let names = Arc::new(Names::new(mock.as_ref().map(|mock| mock.driver.clone())));
        let observers = (log.clone(), names.clone());
        sim.trace().keep_nothing();
        sim.trace().start();
        sim.trace().observe(move |entry| {
            observers.0.observe(entry);
            observers.1.observe(entry);
        });

        let faults = Faults::with_names(&sim, move |id| names.of(id));
        let (process, crashes) = (faults.layer(&self.node_id), Signal::default());
        let (connections, notify) = (crashes.clone(), self.on_crash);
        process.on_crash(move |process| {
            notify();
            connections.notify();
            process.restart();
        });
        let channel = Channel::new(process.layer(service));
        Server(Arc::new(Shared { sim, faults, process, crashes, log, channel, mock }))
    }
}
