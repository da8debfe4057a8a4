//! Gives each of a node's sockets, which exist only in memory, a real one that Kubernetes' programs can dial.

use std::collections::BTreeMap;
use std::fs;
use std::sync::{Arc, OnceLock, Weak};

use csilab_cluster::crash_loop;
use csilab_mockdriver::{Endpoint, Listener};
use csilab_nodeemu::Layout;
use csilab_sim::host::{is_within, parent};
use csilab_sim::sandbox::Process;
use csilab_sim::{Channel, Host, SocketState, Tasks};
use parking_lot::Mutex;
use tower::ServiceExt;

use crate::Error;
use crate::error::During;
use crate::install::REGISTRAR;
use crate::program::{HOME, Launcher, POLL};
use crate::witness::Witness;

/// One node's.
pub(crate) struct Sockets {
    pub launcher: Arc<Launcher>,
    pub witness: Weak<Witness>,
    pub host: Host,
    pub layout: Layout,
    /// The first, which alone can have a real registrar.
    pub driver: Arc<OnceLock<String>>,
    pub registrar_flags: Vec<String>,
    /// What serves each path.
    pub servers: Mutex<BTreeMap<String, Tasks>>,
}

/// Still delivers the answers that the fault layer has for the calls of a killed process.
struct Draining(Option<Listener>);

impl Drop for Draining {
    fn drop(&mut self) {
        if let Some((listener, runtime)) = self.0.take().zip(tokio::runtime::Handle::try_current().ok()) {
            runtime.spawn(listener.stop());
        }
    }
}

/// Where a real registrar listens. The kubelet reaches it through the fault layer.
pub(crate) fn registrar_socket(node: &str, driver: &str) -> String {
    format!("{HOME}/{node}/{driver}-reg.sock")
}

impl Sockets {
    pub fn follow(self: &Arc<Self>) {
        let this = Arc::downgrade(self);
        self.host
            .sockets()
            .observe(move |path, state| this.upgrade().into_iter().for_each(|it| it.change(path, &state)));
    }

    pub fn close_all(&self) {
        self.servers.lock().values().for_each(Tasks::kill);
    }

    /// The same file by a path that leads to it from every node.
    fn everywhere(&self, path: &str) -> String {
        let below = path.strip_prefix(self.layout.root());
        below.map_or(path.into(), |rest| Layout::of(self.host.name()).root().to_owned() + rest)
    }

    fn change(self: Arc<Self>, path: &str, state: &SocketState) {
        let tasks = Tasks::default();
        self.servers.lock().insert(path.into(), tasks.clone()).inspect(Tasks::kill);
        if !matches!(state, SocketState::Closed) {
            fs::remove_file(self.everywhere(path)).ok();
        }
        if let SocketState::Served(service) = state {
            let (path, service) = (path.to_owned(), service.clone());
            tasks.spawn(async move {
                let Err(error) = self.serve(&path, service).await;
                self.launcher.fail(error);
            });
        }
    }

    async fn serve(&self, path: &str, service: Channel) -> Result<std::convert::Infallible, Error> {
        let is_the_firsts = |driver| path == format!("{}/{driver}-reg.sock", self.layout.registry());
        let is_real_registrar =
            self.launcher.installation.has_registrar() && self.driver.get().is_some_and(is_the_firsts);
        let _registrar = if is_real_registrar { Some(self.start_registrar().await?) } else { None };
        // A sidecar exits when it loses its connection. A kubelet dials for each call, and only reports the error, whose
        // text would be its gRPC library's. So it is told the emulator's instead.
        let hangs_up = !is_within(path, self.layout.root());
        let (path, witness) = (self.everywhere(path), self.witness.clone());
        let service = service.map_request(move |request| {
            witness.upgrade().inspect(|witness| witness.look());
            request
        });
        let service = Channel::new(service.map_response(move |mut response: http::Response<_>| {
            if !hangs_up {
                response.extensions_mut().clear();
            }
            response
        }));
        fs::create_dir_all(parent(&path)).during(format!("listen on {path}"))?;
        let listener = Listener::grpc(&Endpoint::Unix(path.clone().into()), service).await;
        let mut listener = Some(listener.during(format!("listen on {path}"))?);
        listener.iter_mut().for_each(Listener::leave_file);
        let _draining = Draining(listener.take_if(|_| !hangs_up));
        std::future::pending().await
    }

    /// Returns when it listens, which it does once the driver has told it its name.
    async fn start_registrar(&self) -> Result<Process, Error> {
        let (node, driver) = (self.host.name(), self.driver.get().map_or("", String::as_str));
        let (socket, plugin) = (registrar_socket(node, driver), self.launcher.plugin_socket(&self.layout, driver));
        let arguments = [
            format!("--csi-address={plugin}"),
            format!("--kubelet-registration-path={plugin}"),
            format!("--plugin-registration-path={}", parent(&socket)),
            "-v=4".into(),
        ];
        let arguments = [&arguments[..], &self.registrar_flags].concat();
        let mut waits = crash_loop();
        loop {
            fs::remove_file(&socket).ok();
            let mut process = self.launcher.run(&self.host, &format!("{REGISTRAR}-{node}"), REGISTRAR, &arguments)?;
            while process.exit_status().is_none() {
                tokio::time::sleep(POLL).await;
                if self.host.lstat(&socket).is_ok() {
                    return Ok(process);
                }
            }
            tokio::time::sleep(waits.next().unwrap_or_default()).await;
        }
    }
}
