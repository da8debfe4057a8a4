//! A driver as it is deployed: one controller, and a plugin and a registrar on each node, all behind the fault layer.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use csilab_cluster::{Registrar, crash_loop};
use csilab_mockdriver::{FaultLayer, Faults};
use csilab_proto::csi::NodeGetCapabilitiesRequest;
use csilab_sim::host::{BASE, Errno, Hosts};
use csilab_sim::lock::Mutex;
use csilab_sim::trace::{Actor, Record};
use csilab_sim::{Host, Listener, Signal, Sim, Tasks, time};

use super::backend::Backend;
use super::{Driver, StartError};
use crate::judge::{ClusterView, NodeView};
use crate::scenario::{DriverSpec, ScenarioFile, SidecarFlags};

pub(super) struct Deployment {
    pub number: usize,
    pub driver: Arc<dyn Driver>,
    pub spec: DriverSpec,
    flags: SidecarFlags,
    pub faults: Faults,
    /// It is not on any node, so it outlives `stopDriver` and `powerOff`.
    pub controller: Server,
    pub plugins: Vec<NodePlugin>,
}

impl Deployment {
    /// Starts the controller.
    pub async fn start(
        faults: &Faults,
        number: usize,
        driver: &Arc<dyn Driver>,
        hosts: &Hosts,
        file: &ScenarioFile,
    ) -> Deployment {
        let (first, spec) = (hosts.nodes().next().expect("a scenario has a node"), file.driver_spec(number));
        let (suffix, name) =
            if number == 0 { Default::default() } else { (format!("-{number}"), Some(spec.name().into())) };
        let controller = Server::new(&first, faults, (number, name), format!("{BASE}/_controller/csi{suffix}.sock"));
        controller.listen(driver.clone().controller(&first));
        driver.ready().await;
        let (driver, flags, faults) = (driver.clone(), file.flags_of(number), faults.clone());
        Deployment { number, driver, spec, flags, faults, controller, plugins: Vec::new() }
    }

    /// What the trace calls it. It does not name the first driver.
    pub fn further_name(&self) -> Option<&str> {
        self.controller.further_name.as_deref()
    }

    /// Their sockets' paths hold the driver's name, so the catalog must know it. They are not started.
    pub fn add_plugins(&mut self, view: &ClusterView, backend: &impl Backend) {
        let name = view.catalog.driver(self.number);
        for (host, node) in backend.hosts().nodes().zip(view.nodes.clone()) {
            let server = |socket| {
                Arc::new(Server::new(&host, &self.faults, (self.number, self.controller.further_name.clone()), socket))
            };
            let server_socket = format!("{}/plugins/{name}/{}", node.layout.root(), socket_name(self.driver.has_pod()));
            let (registrar, registration) =
                (Registrar::new(&name, &server_socket), server(format!("{}/{name}-reg.sock", node.layout.registry())));
            let (sim, driver, server) = (view.sim().clone(), self.driver.clone(), server(server_socket));
            server.on_change.get_or_init(|| backend.on_plugin_change(&server));
            let real = (self.number == 0).then(|| backend.real_registrar(node.name(), &registrar)).flatten();
            let exits = real.is_some() || self.spec.registrar_restarts == Some(true);
            let mut plugin =
                NodePlugin { sim, driver, node, server, registration, registrar: real.unwrap_or(registrar) };
            if exits {
                plugin.restart_registrar_after_a_failure(backend.objects().tasks());
            }
            self.plugins.push(plugin);
        }
    }

    /// The plugin on the node of that name, or on the first. A scenario's nodes are checked when it is read.
    pub fn on(&self, node: Option<&str>) -> &NodePlugin {
        self.plugins.iter().find(|plugin| Some(plugin.node.name()) == node).unwrap_or(&self.plugins[0])
    }

    /// The Controller service that this sidecar calls. If each node has one, that of `node`, or of the first.
    pub fn called_by(&self, sidecar: Actor, node: Option<&str>) -> &Server {
        if self.flags.settings(sidecar).on_each_node { &self.on(node).server } else { &self.controller }
    }

    /// Puts the node plugin's capabilities in the trace. The kubelet asks for them only when it mounts.
    pub async fn ask_node_capabilities(&self) -> Result<(), StartError> {
        let (server, limit) = (&self.plugins[0].server, Duration::from_secs(120));
        match self.driver.watch(server.host.sockets().ask(&server.socket, limit, NodeGetCapabilitiesRequest {})).await {
            Ok(Ok(_)) => Ok(()),
            Ok(Err(error)) => Err(self.driver.start_error(format!("NodeGetCapabilities failed: {error}"))),
            Err(failure) => Err(self.driver.start_error(failure.to_string())),
        }
    }
}

/// That of the socket in front of a node's plugin. A pod may have taken the usual one for its own.
pub(super) fn socket_name(has_pod: bool) -> &'static str {
    if has_pod { "csilab.sock" } else { "csi.sock" }
}

/// A server behind the fault layer, which can be killed and started again.
pub(super) struct Server {
    pub host: Host,
    /// Its driver's number.
    pub driver: usize,
    further_name: Option<Arc<str>>,
    faults: Faults,
    pub socket: String,
    process: Mutex<Option<FaultLayer>>,
    /// A node plugin's: it is told whether that now runs.
    on_change: OnceLock<Box<dyn Fn(bool) + Send + Sync>>,
}

impl Server {
    fn new(host: &Host, faults: &Faults, (driver, further_name): (usize, Option<Arc<str>>), socket: String) -> Server {
        Server {
            driver,
            further_name,
            host: host.clone(),
            faults: faults.clone(),
            socket,
            process: Mutex::default(),
            on_change: OnceLock::new(),
        }
    }

    pub fn is_running(&self) -> bool {
        self.process.lock().is_some()
    }

    /// Makes the socket anew.
    pub fn listen(&self, listener: Listener) {
        let new = || self.faults.layer_of(self.further_name.clone(), self.host.name());
        let layer = self.process.lock().get_or_insert_with(new).clone();
        // No step starts a controller or a registrar, so they come back by themselves, as their containers would.
        layer.on_crash(FaultLayer::restart);
        self.host.sockets().serve(&self.socket, layer.in_front_of(listener));
    }

    /// Calls `notify` whenever it has come back from a crash by a fault rule.
    pub fn after_a_crash(&self, notify: impl Fn() + Send + Sync + 'static) {
        let Some(process) = self.process.lock().clone() else { return };
        process.on_crash(move |process| {
            process.restart();
            notify();
        });
    }

    /// Makes a crash by a fault rule last until the next [`Server::listen`].
    fn stay_down_after_a_crash(self: &Arc<Server>, notify: impl Fn(&Server) + Send + Sync + 'static) {
        let (server, Some(process)) = (Arc::downgrade(self), self.process.lock().clone()) else { return };
        process.on_crash(move |_| {
            if let Some(server) = server.upgrade() {
                server.kill();
                notify(&server);
            }
        });
    }

    /// The socket's file stays, and refuses connections.
    pub fn kill(&self) {
        self.host.sockets().close(&self.socket);
        if let Some(process) = self.process.lock().take() {
            process.crash();
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}

pub(super) struct NodePlugin {
    sim: Sim,
    driver: Arc<dyn Driver>,
    pub node: Arc<NodeView>,
    pub server: Arc<Server>,
    pub registration: Arc<Server>,
    pub registrar: Registrar,
}

impl NodePlugin {
    /// As a container in a crash loop: back in a second the first time, and then after 10 s, doubling to 5 min.
    fn restart_registrar_after_a_failure(&mut self, tasks: &Tasks) {
        let exits = Signal::default();
        self.registrar = self.registrar.clone().exiting(exits.clone());
        let (server, registrar) = (self.registration.clone(), self.registrar.clone());
        tasks.spawn(async move {
            for wait in crash_loop() {
                exits.watch().changed().await;
                server.kill();
                time::sleep(wait).await;
                // A step may have removed the socket meanwhile, or made it anew.
                if matches!(server.host.sockets().dial(&server.socket), Err(Errno::ECONNREFUSED)) {
                    server.listen(registrar.listener());
                }
            }
        });
    }

    pub fn start(&self) {
        if !self.server.is_running() {
            self.server.listen(self.driver.clone().node(&self.server.host));
            let (sim, driver) = (self.sim.clone(), self.driver.clone());
            self.server.stay_down_after_a_crash(move |plugin| stopped(&sim, plugin, &*driver));
            record(&self.sim, &self.server, true);
        }
    }

    pub fn stop(&self) {
        if self.server.is_running() {
            self.server.kill();
            stopped(&self.sim, &self.server, &*self.driver);
        }
    }

    /// The socket is a new one, of which no kubelet has said anything yet.
    pub fn register(&self) {
        self.registrar.forget();
        self.registration.listen(self.registrar.listener());
    }

    pub fn unregister(&self) {
        self.registration.kill();
        self.registration.host.sockets().remove(&self.registration.socket);
        self.registrar.forget();
    }

    /// Starts and registers it, as far as that is needed.
    pub fn revive(&self) {
        self.start();
        if !self.registrar.is_registered() || !self.registration.is_running() {
            self.register();
        }
    }

    /// As when the driver's pod is replaced: its registration socket is made anew too.
    pub fn restart(&self) {
        self.stop();
        self.unregister();
        self.start();
        self.register();
    }
}

fn stopped(sim: &Sim, plugin: &Server, driver: &dyn Driver) {
    driver.stop(plugin.host.name());
    record(sim, plugin, false);
}

fn record(sim: &Sim, plugin: &Server, running: bool) {
    let record = Record::Process { node: plugin.host.name().into(), name: Actor::Driver, running };
    sim.trace().record_of_driver(plugin.further_name.as_deref(), record);
    plugin.on_change.get().inspect(|tell| tell(running));
}
