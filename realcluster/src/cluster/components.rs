//! Starts and stops the controller manager and each driver's sidecars.
//!
//! Drivers are numbered as they are added. Only the first can have real sidecars.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use csilab_cluster::names::NAMESPACE;
use csilab_cluster::{ControlPlane, Registrar, SidecarSettings};
use csilab_mockdriver::{Endpoint, dial};
use csilab_proto::RpcError;
use csilab_sim::trace::Actor;
use csilab_sim::{Behaviour, Host};
use parking_lot::Mutex;

use super::Cluster;
use crate::Error;
use crate::api::Proxy;
use crate::install::SIDECARS;
use crate::node::Node;
use crate::sidecars::Component;
use crate::sockets::registrar_socket;

impl Cluster {
    /// With `node` it runs there, beside that node's plugin.
    pub(super) async fn add_component(
        &mut self,
        actor: Actor,
        program: &'static str,
        arguments: Vec<String>,
        node: Option<&Node>,
    ) -> Result<(), Error> {
        let name = node.map_or(program.into(), |node| format!("{program}-{}", node.host.name()));
        let proxy = Proxy::start(&self.api, self.store.client(actor, None, self.admin.tasks()), &name).await?;
        let mut environment = Vec::from_iter(node.map(|node| format!("NODE_NAME={}", node.host.name())));
        // The provisioner needs it to publish capacity.
        environment.extend((actor == Actor::Provisioner).then(|| format!("NAMESPACE={NAMESPACE}")));
        let component = Arc::new(Component {
            actor,
            program,
            name,
            host: node.unwrap_or(&self.nodes[0]).host.clone(),
            environment,
            arguments,
            proxy,
            speaks_for_actor: self.programs_of(0, actor).next().is_none_or(|first| first.program == program),
            life: Mutex::default(),
            is_stopped: AtomicBool::default(),
            has_plugin: node.map(|_| AtomicBool::default()),
        });
        component.start(&self.launcher, self.admin.sim(), false)?;
        self.components.push(component);
        Ok(())
    }

    /// Starts the sidecars of the next driver, whose Controller service is at `socket`. Gives the name that it gave itself.
    ///
    /// `flags` gives a real sidecar's arguments, and `settings` what they mean.
    pub async fn start_sidecars(
        &mut self,
        host: &Host,
        socket: &str,
        flags: impl Fn(Actor) -> Vec<String>,
        settings: impl Fn(Actor) -> SidecarSettings,
    ) -> Result<String, RpcError> {
        let emulated = ControlPlane::idle(&self.store, host, socket, &settings).await?;
        let (driver, name) = (self.emulated.len(), emulated.driver_name().to_owned());
        let emulated = if driver == 0 { emulated } else { emulated.of_a_further_driver() };
        self.driver.get_or_init(|| name.clone());
        for (actor, programs) in SIDECARS {
            if !self.wanted[driver].contains(&actor) {
                continue;
            } else if driver > 0 || !self.launcher.installation.has_sidecar(actor) {
                emulated.require_beside_a_real_cluster(actor);
                continue;
            }
            let added = self.add_sidecar(actor, programs, socket, flags(actor), settings(actor).on_each_node).await;
            self.note(added);
        }
        self.emulated.push(Arc::new(emulated));
        Ok(name)
    }

    /// The first of the `programs` calls the driver. A second is the snapshot controller.
    async fn add_sidecar(
        &mut self,
        actor: Actor,
        programs: &[&'static str],
        socket: &str,
        mut flags: Vec<String>,
        on_each_node: bool,
    ) -> Result<(), Error> {
        if actor == Actor::Resizer && !self.admin.sim().behaves(Behaviour::ExpansionRecovery) {
            flags.insert(0, "--feature-gates=RecoverVolumeExpansionFailure=false".into());
        } else if actor == Actor::Provisioner && flags.iter().any(|flag| flag.starts_with("--enable-capacity")) {
            // It runs in no pod that could own what it publishes.
            flags.push("--capacity-ownerref-level=-1".into());
        }
        let driver = self.driver.get().cloned().unwrap_or_default();
        for node in if on_each_node { self.nodes.iter().cloned().map(Some).collect() } else { vec![None] } {
            let socket = node.as_ref().map_or(socket.into(), |node| self.launcher.plugin_socket(&node.layout, &driver));
            let arguments = [&[format!("--csi-address={socket}")], &flags[..]].concat();
            self.add_component(actor, programs[0], arguments, node.as_deref()).await?;
        }
        for program in &programs[1..] {
            let arguments = Vec::from_iter(on_each_node.then(|| "--enable-distributed-snapshotting".into()));
            self.add_component(actor, program, arguments, None).await?;
        }
        Ok(())
    }

    /// What to call when the node plugin at `socket` starts or stops. The sidecars on its node do so with it.
    pub fn on_plugin_change(&self, driver: usize, host: &Host, socket: &str) -> impl Fn(bool) + Send + Sync + use<> {
        let (emulated, host, socket) = (Arc::downgrade(&self.emulated[driver]), host.clone(), socket.to_owned());
        let is_beside_it = |it: &&Arc<Component>| it.has_plugin.is_some() && it.host.name() == host.name();
        let real: Vec<_> = self.components.iter().filter(|_| driver == 0).filter(is_beside_it).cloned().collect();
        let (launcher, sim, has_run) = (self.launcher.clone(), self.admin.sim().clone(), AtomicBool::default());
        move |runs| {
            emulated.upgrade().inspect(|plane| plane.follow_plugin(&host, &socket, runs));
            let is_news = has_run.swap(true, Ordering::Relaxed);
            real.iter().for_each(|component| component.follow_plugin(&launcher, &sim, runs, is_news));
        }
    }

    /// What to call when the Controller service has crashed. Every sidecar loses its connection, and exits.
    pub fn on_controller_crash(&self, driver: usize, host: &Host, socket: &str) -> impl Fn() + Send + Sync + use<> {
        let (emulated, host, socket) = (Arc::downgrade(&self.emulated[driver]), host.clone(), socket.to_owned());
        move || {
            emulated.upgrade().inspect(|sidecars| sidecars.lose_driver());
            host.sockets().dial(&socket).into_iter().for_each(|service| host.sockets().listen(&socket, service));
        }
    }

    /// Has a real registrar, if there is one, answer in place of the first driver's.
    pub fn adopt_registrar(&self, node: &str, registrar: Registrar) -> Option<Registrar> {
        let socket = registrar_socket(node, self.driver.get().filter(|_| self.launcher.installation.has_registrar())?);
        Some(registrar.forwarding_to(dial(Endpoint::Unix(socket.into()))))
    }

    fn programs_of(&self, driver: usize, actor: Actor) -> impl Iterator<Item = &Arc<Component>> {
        self.components.iter().filter(move |component| driver == 0 && component.actor == actor)
    }

    fn emulating(&self, driver: usize, actor: Actor) -> Option<&Arc<ControlPlane>> {
        self.emulated.get(driver).filter(|_| self.programs_of(driver, actor).next().is_none())
    }

    /// Starts a driver's sidecar, unless it runs. The controller manager counts as the first driver's.
    pub fn start(&self, driver: usize, actor: Actor) {
        self.emulating(driver, actor).inspect(|plane| plane.start_process(actor));
        for component in self.programs_of(driver, actor) {
            self.note(component.start(&self.launcher, self.admin.sim(), true));
        }
    }

    /// Starts all of them.
    pub fn start_all(&self) {
        for (driver, sidecars) in self.wanted.iter().enumerate() {
            sidecars.iter().for_each(|sidecar| self.start(driver, *sidecar));
        }
        self.start(0, Actor::Controller);
    }

    /// Kills one.
    pub fn kill(&self, driver: usize, actor: Actor) {
        self.emulating(driver, actor).inspect(|plane| plane.stop_process(actor));
        self.programs_of(driver, actor).for_each(|component| component.kill(self.admin.sim()));
    }
}
