//! The driver's processes: a node plugin and a registrar on each node, and one controller.

use std::sync::Arc;
use std::time::Duration;

use csilab_cluster::{ControlPlane, Registrar};
use csilab_mockdriver::{Capability, FaultLayer, Faults, MockDriver};
use csilab_nodeemu::Machine;
use csilab_sim::host::{BASE, Errno, Hosts};
use csilab_sim::trace::{Actor, Record};
use csilab_sim::{Channel, Host, Signal, Sim, Tasks};
use parking_lot::Mutex;
use tower::Layer;

use crate::external::Processes;
use crate::scenario::DriverSpec;

/// Makes the services of a driver's process on a node.
pub(crate) type Services = Arc<dyn Fn(&Host) -> Channel + Send + Sync>;

pub(crate) fn mock(spec: &DriverSpec, sim: &Sim, hosts: &Hosts) -> MockDriver {
    let (controller_expands, node_expands) = spec.expansion.unwrap_or_default().sides();
    let zones = spec.zones.iter().flatten();
    zones
        .fold(MockDriver::builder(), |builder, (node, zone)| builder.node(node, zone))
        .capability(Capability::VolumeAccessibilityConstraints, spec.zones.is_some())
        .capability(Capability::ControllerExpandVolume, controller_expands)
        .capability(Capability::NodeExpandVolume, node_expands)
        .capability(Capability::OnlineExpansion, spec.online_expansion.unwrap_or(true))
        .capability(Capability::GetVolumeStats, spec.stats.unwrap_or(false))
        .capability(Capability::CreateDeleteSnapshot, true)
        .capability(Capability::CloneVolume, true)
        .capability(Capability::ModifyVolume, true)
        .max_volumes_per_node(spec.max_volumes_per_node.unwrap_or(0))
        .name(spec.name())
        .attach(spec.attach_required.unwrap_or(true))
        .stage(spec.stage.unwrap_or(true))
        .mount_group(spec.mount_group.unwrap_or(false))
        .single_node_multi_writer(spec.single_node_multi_writer.unwrap_or(false))
        .strict(spec.strict.unwrap_or(false))
        .build(sim, hosts)
}

/// A server behind the fault layer, which can be killed and started again.
pub(crate) struct Server {
    host: Host,
    faults: Faults,
    pub socket: String,
    process: Mutex<Option<FaultLayer>>,
}

impl Server {
    fn new(host: &Host, faults: &Faults, socket: String) -> Server {
        Server { host: host.clone(), faults: faults.clone(), socket, process: Mutex::default() }
    }

    /// The controller is not on any node, so it outlives `stopDriver` and `powerOff`.
    pub fn controller(host: &Host, faults: &Faults) -> Server {
        Server::new(host, faults, format!("{BASE}/_controller/csi.sock"))
    }

    pub fn is_running(&self) -> bool {
        self.process.lock().is_some()
    }

    /// Makes the socket anew.
    pub fn listen(&self, service: Channel) {
        let layer = self.process.lock().get_or_insert_with(|| self.faults.layer(self.host.name())).clone();
        // No step starts a controller or a registrar, so they come back by themselves, as their containers would.
        layer.on_crash(FaultLayer::restart);
        self.host.sockets().listen(&self.socket, Channel::new(layer.layer(service)));
    }

    pub fn restart_sidecars_after_a_crash(&self, control_plane: &Arc<ControlPlane>) {
        let (control_plane, Some(process)) = (Arc::downgrade(control_plane), self.process.lock().clone()) else {
            return;
        };
        process.on_crash(move |process| {
            process.restart();
            control_plane.upgrade().inspect(|control_plane| control_plane.lose_driver());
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

pub(crate) struct NodeDriver {
    sim: Sim,
    services: Services,
    processes: Option<Arc<Processes>>,
    plugin: Arc<Server>,
    pub registration: Arc<Server>,
    pub registrar: Registrar,
}

impl NodeDriver {
    pub fn new(
        sim: &Sim,
        machine: &Machine,
        name: &str,
        services: Services,
        processes: Option<Arc<Processes>>,
        faults: &Faults,
    ) -> NodeDriver {
        let (host, layout) = (machine.host(), machine.layout());
        let plugin = Arc::new(Server::new(host, faults, format!("{}/plugins/{name}/csi.sock", layout.root())));
        let registration = Arc::new(Server::new(host, faults, format!("{}/{name}-reg.sock", layout.registry())));
        NodeDriver {
            sim: sim.clone(),
            services,
            processes,
            registrar: Registrar::new(name, &plugin.socket),
            plugin,
            registration,
        }
    }

    /// As a container in a crash loop: back in a second the first time, and then after 10 s, doubling to 5 min.
    pub fn restart_registrar_after_a_failure(&mut self, tasks: &Tasks) {
        let exits = Signal::default();
        self.registrar = self.registrar.clone().exiting(exits.clone());
        let (server, registrar) = (self.registration.clone(), self.registrar.clone());
        tasks.spawn(async move {
            let mut wait = Duration::from_secs(1);
            loop {
                exits.watch().changed().await;
                server.kill();
                tokio::time::sleep(wait).await;
                wait = (wait * 2).clamp(Duration::from_secs(10), Duration::from_secs(300));
                // A step may have removed the socket meanwhile, or made it anew.
                if matches!(server.host.sockets().dial(&server.socket), Err(Errno::ECONNREFUSED)) {
                    server.listen(registrar.service());
                }
            }
        });
    }

    pub fn socket(&self) -> &str {
        &self.plugin.socket
    }

    pub fn start(&self) {
        if !self.plugin.is_running() {
            self.plugin.listen((self.services)(&self.plugin.host));
            let (sim, processes) = (self.sim.clone(), self.processes.clone());
            self.plugin.stay_down_after_a_crash(move |plugin| stopped(&sim, plugin, processes.as_deref()));
            record(&self.sim, &self.plugin, true);
        }
    }

    pub fn stop(&self) {
        if self.plugin.is_running() {
            self.plugin.kill();
            stopped(&self.sim, &self.plugin, self.processes.as_deref());
        }
    }

    pub fn register(&self) {
        self.registration.listen(self.registrar.service());
    }

    pub fn unregister(&self) {
        self.registration.kill();
        self.registration.host.sockets().remove(&self.registration.socket);
        self.registrar.forget();
    }
}

fn stopped(sim: &Sim, plugin: &Server, processes: Option<&Processes>) {
    if let Some(processes) = processes {
        processes.stop(plugin.host.name());
    }
    record(sim, plugin, false);
}

fn record(sim: &Sim, plugin: &Server, running: bool) {
    sim.trace().record(Record::Process { node: plugin.host.name().into(), name: Actor::Driver, running });
}
