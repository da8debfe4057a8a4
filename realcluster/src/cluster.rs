//! Starts the parts, and is the one handle to them.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use csilab_cluster::names::NAMESPACE;
use csilab_cluster::objects::{Node as NodeObject, Pod};
use csilab_cluster::{ApiError, ApiServer, Client, ControlPlane, Object, Registrar, SidecarSettings};
use csilab_mockdriver::{Endpoint, dial};
use csilab_nodeemu::{Container, Layout};
use csilab_proto::RpcError;
use csilab_sim::host::{HostKind, Hosts};
use csilab_sim::trace::Actor;
use csilab_sim::{Behaviour, Host, Sim, Tasks, sandbox};
use parking_lot::Mutex;
use serde_json::json;

use crate::api::{Api, Context, Mirror, Proxy, Resource, define_snapshots};
use crate::error::During;
use crate::events::Events;
use crate::install::SIDECARS;
use crate::node::{Node, image};
use crate::program::{Launcher, POLL, until};
use crate::sidecars::Component;
use crate::sockets::{Sockets, registrar_socket};
use crate::witness::{CONTROLLER_MANAGER, Witness};
use crate::{Error, Installation, control_plane, devices};

/// What a run needs of its cluster.
pub struct Plan<'a> {
    /// The nodes' names.
    pub nodes: &'a [String],
    /// Where each kubelet keeps its files, if a driver insists on a place.
    pub kubelet_root: Option<&'a str>,
    /// The file name of each node plugin's socket.
    pub socket_name: &'static str,
    /// The sidecars that may have work. The others are not started.
    pub sidecars: Vec<Actor>,
    /// What a real registrar is given besides its paths.
    pub registrar_flags: Vec<String>,
    /// Whether rules may fail a kubelet's system calls.
    pub has_host_faults: bool,
    /// Whether a volume needs a loop device.
    pub has_devices: bool,
}

/// A running cluster. It must stay on the sandboxed thread that booted it, and dropping it ends every process.
pub struct Cluster {
    launcher: Arc<Launcher>,
    hosts: Hosts,
    api: Api,
    /// The mirror of its objects, which also has the rules for requests and caches.
    store: ApiServer,
    admin: Client,
    mirror: Mirror,
    driver: Arc<OnceLock<String>>,
    nodes: Vec<Arc<Node>>,
    sockets: Vec<Arc<Sockets>>,
    witness: Arc<Witness>,
    wanted: Vec<Actor>,
    components: Vec<Arc<Component>>,
    /// The sidecars that are not real programs.
    emulated: Option<Arc<ControlPlane>>,
}

impl Cluster {
    /// Starts the containerds, etcd and the API server. It moves this thread off the network for good.
    pub async fn boot(sim: &Sim, installation: &Arc<Installation>, plan: Plan<'_>) -> Result<Cluster, Error> {
        sandbox::leave_the_network(control_plane::ADDRESS).during("make a network namespace")?;
        let hosts = Hosts::new(sim, HostKind::Kernel, plan.nodes).during("make the nodes' namespaces")?;
        let (launcher, store) =
            (Launcher::new(installation, plan.kubelet_root, plan.socket_name)?, ApiServer::new(sim));
        plan.has_devices.then(devices::check).transpose().during("get a loop device")?;
        hosts.make_real(devices::make);
        let admin = store.admin(&Tasks::default());

        let first = hosts.nodes().next().ok_or("there is no node").during("start a cluster")?;
        first.guard_loop_devices().during("start the reaper of loop devices")?;
        let api = control_plane::start(&launcher, &first, admin.tasks())?;
        image::write().during("make the containers' image")?;
        let mut nodes = Vec::new();
        for host in hosts.nodes() {
            let rules = store.client(Actor::Kubelet, Some(host.name()), admin.tasks());
            let proxy = Proxy::start(&api, rules, &format!("kubelet-{}", host.name())).await?;
            nodes.push(Arc::new(Node::new(&launcher, &admin, host, proxy, plan.has_host_faults)?));
        }
        let is_real = |sidecar| installation.has_sidecar(sidecar);
        let has_snapshots =
            plan.sidecars.contains(&Actor::Snapshotter) && (is_real(Actor::Provisioner) || is_real(Actor::Snapshotter));
        let (driver, has_attributes_classes) = (Arc::default(), installation.control_plane.minor >= 34);
        let context =
            Context { store: admin.clone(), driver: Arc::clone(&driver), has_attributes_classes, has_snapshots };
        let (mirror, events) = (Mirror::start(&api, &admin, context, &launcher), Events::new(sim));
        admin.tasks().spawn(events.clone().follow(api.clone()));
        let witness = Witness::new(&admin, &events, &nodes);
        let sockets = nodes.iter().map(|node| {
            let (host, layout, witness) = (node.host.clone(), node.layout.clone(), Arc::downgrade(&witness));
            let (launcher, driver) = (launcher.clone(), Arc::clone(&driver));
            let registrar_flags = plan.registrar_flags.clone();
            Arc::new(Sockets { launcher, witness, host, layout, driver, registrar_flags, servers: Mutex::default() })
        });
        let (sockets, wanted, components, emulated) = (sockets.collect(), plan.sidecars, Vec::new(), None);
        let mut cluster = Cluster {
            launcher,
            hosts,
            api,
            store,
            admin,
            mirror,
            driver,
            nodes,
            sockets,
            witness,
            wanted,
            components,
            emulated,
        };
        cluster.sockets.iter().for_each(Sockets::follow);
        cluster.keep_looking();
        let launcher = cluster.launcher.clone();
        tokio::select! {
            biased;
            error = launcher.failed() => Err(error),
            done = cluster.finish_boot(has_snapshots) => done.map(|()| cluster),
        }
    }

    fn keep_looking(&self) {
        let (witness, hosts) = (self.witness.clone(), self.hosts.clone());
        self.admin.tasks().spawn(async move {
            loop {
                witness.look();
                // The kubelet may have changed any file.
                hosts.nodes().for_each(|host| host.changes().notify());
                tokio::time::sleep(POLL * 2).await;
            }
        });
    }

    async fn finish_boot(&mut self, has_snapshots: bool) -> Result<(), Error> {
        for node in &self.nodes {
            node.import_image().await?;
        }
        let (api, accounts) = (&self.api, Resource::namespaced("v1", "ServiceAccount", "serviceaccounts"));
        until("the API server did not answer", || async { api.provide(accounts, "default", json!({})).await.is_ok() })
            .await?;
        if has_snapshots {
            define_snapshots(api).await?;
        }
        let flags = control_plane::controller_manager_flags(self.launcher.installation.control_plane);
        self.add_component(Actor::Controller, CONTROLLER_MANAGER, flags, None).await
    }

    /// With `node` it runs there, beside that node's plugin.
    async fn add_component(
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
            speaks_for_actor: self.programs_of(actor).next().is_none_or(|first| first.program == program),
            life: Mutex::default(),
            is_stopped: AtomicBool::default(),
            has_plugin: node.map(|_| AtomicBool::default()),
        });
        component.start(&self.launcher, self.admin.sim(), false)?;
        self.components.push(component);
        Ok(())
    }

    /// Starts the sidecars for the Controller service at `socket`, and gives the name that the driver gave itself.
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
        let name = self.driver.get_or_init(|| emulated.driver_name().into()).clone();
        for (actor, programs) in SIDECARS {
            if !self.wanted.contains(&actor) {
                continue;
            } else if !self.launcher.installation.has_sidecar(actor) {
                emulated.require_beside_a_real_cluster(actor);
                continue;
            }
            let added = self.add_sidecar(actor, programs, socket, flags(actor), settings(actor).on_each_node).await;
            self.note(added);
        }
        self.emulated = Some(Arc::new(emulated));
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
    pub fn on_plugin_change(&self, host: &Host, socket: &str) -> impl Fn(bool) + Send + Sync + use<> {
        let (emulated, host, socket) = (self.emulated.as_ref().map(Arc::downgrade), host.clone(), socket.to_owned());
        let is_beside_it = |it: &&Arc<Component>| it.has_plugin.is_some() && it.host.name() == host.name();
        let real: Vec<_> = self.components.iter().filter(is_beside_it).cloned().collect();
        let (launcher, sim, has_run) = (self.launcher.clone(), self.admin.sim().clone(), AtomicBool::default());
        move |runs| {
            emulated.as_ref().and_then(|it| it.upgrade()).inspect(|plane| plane.follow_plugin(&host, &socket, runs));
            let is_news = has_run.swap(true, Ordering::Relaxed);
            real.iter().for_each(|component| component.follow_plugin(&launcher, &sim, runs, is_news));
        }
    }

    /// What to call when the Controller service has crashed. Every sidecar loses its connection, and exits.
    pub fn on_controller_crash(&self, host: &Host, socket: &str) -> impl Fn() + Send + Sync + use<> {
        let (emulated, host, socket) = (self.emulated.as_ref().map(Arc::downgrade), host.clone(), socket.to_owned());
        move || {
            emulated.as_ref().and_then(|it| it.upgrade()).inspect(|sidecars| sidecars.lose_driver());
            host.sockets().dial(&socket).into_iter().for_each(|service| host.sockets().listen(&socket, service));
        }
    }

    /// Has a real registrar, if there is one, answer in place of this one.
    pub fn adopt_registrar(&self, node: &str, registrar: Registrar) -> Option<Registrar> {
        let socket = registrar_socket(node, self.driver.get().filter(|_| self.launcher.installation.has_registrar())?);
        Some(registrar.forwarding_to(dial(Endpoint::Unix(socket.into()))))
    }

    /// Waits until the nodes are ready and each real program is at work.
    pub async fn warm_up(&self) {
        let is_ready = |node: &Arc<Node>| self.admin.get::<NodeObject>(node.host.name()).is_ok_and(|it| !it.not_ready);
        self.note(until("a node did not become ready", || async { self.nodes.iter().all(is_ready) }).await);
        // A sidecar that the driver is no use to exits instead, as it would in any cluster.
        let is_up = |it: &Arc<Component>| it.proxy.is_watching() || it.has_exited();
        self.note(until("a controller did not start", || async { self.components.iter().all(is_up) }).await);
    }

    /// Waits until every kubelet has made its Node, which is when its status loop begins.
    pub async fn nodes_registered(&self) {
        let exists = |node: &Arc<Node>| self.admin.get::<NodeObject>(node.host.name()).is_ok();
        self.note(until("a node did not register", || async { self.nodes.iter().all(exists) }).await);
    }

    /// The mirror of its objects. What is written there reaches the real ones later.
    pub fn objects(&self) -> &Client {
        &self.admin
    }

    /// Where the rules for requests and caches go.
    pub fn rules(&self) -> &ApiServer {
        &self.store
    }

    /// The nodes' files, mounts and sockets.
    pub fn hosts(&self) -> &Hosts {
        &self.hosts
    }

    /// A node's directories, and a way to ask for the running container of the pod with a UID.
    pub fn view(&self, node: &str) -> (Layout, impl Fn(&str) -> Option<Arc<Container>> + Send + Sync + use<>) {
        let node = self.node(node).clone();
        (node.layout.clone(), move |uid: &str| node.container(uid))
    }

    fn node(&self, name: &str) -> &Arc<Node> {
        self.nodes.iter().find(|node| node.host.name() == name).unwrap_or(&self.nodes[0])
    }

    /// Makes a real object of `new`, or changes `old` into it. When it returns, the mirror shows the result.
    pub async fn write<T: Object>(&self, old: Option<&T>, new: T) -> Result<(), ApiError> {
        let name = new.meta().name.clone();
        match self.mirror.write(old, &new).await {
            None if old.is_none() => self.admin.create(new).map(drop),
            None => self.admin.update(&name, |stored| *stored = new),
            Some(Ok(())) => Ok(()),
            Some(Err(Error::Refused { code: 404, .. })) => Err(ApiError::NotFound(T::KIND, name)),
            Some(Err(Error::Refused { code: 409, .. })) if old.is_none() => Err(ApiError::AlreadyExists(T::KIND, name)),
            Some(Err(Error::Refused { message, .. })) => Err(ApiError::Refused(message)),
            Some(Err(error)) => {
                self.launcher.fail(error);
                std::future::pending().await
            }
        }
    }

    /// Says that a pod has been made, so that its container is looked for and, if it waits for that, it is scheduled.
    pub fn follow_pod(&self, pod: &Arc<Pod>) {
        self.node(&pod.node).expect_pod(pod);
        self.emulated.iter().filter(|_| pod.awaits_scheduler).for_each(|plane| plane.schedule(&pod.meta.name));
    }

    /// Makes a pod's container exit with this code.
    pub async fn exit_container(&self, pod: &Pod, code: u8) {
        self.note(self.node(&pod.node).exit_container(&pod.meta.uid, code).await);
    }

    /// Whether a node's kubelet runs.
    pub fn has_kubelet(&self, node: &str) -> bool {
        self.node(node).has_kubelet()
    }

    /// Starts a node's kubelet, unless it runs.
    pub async fn start_kubelet(&self, node: &str) {
        self.note(self.node(node).start_kubelet().await);
    }

    /// Kills it with SIGKILL.
    pub fn kill_kubelet(&self, node: &str) {
        self.node(node).kill_kubelet(|| self.witness.look());
    }

    /// Kills every process of a node, and takes its mounts away.
    pub fn power_off(&self, node: &str) {
        self.kill_kubelet(node);
        self.note(self.node(node).power_off());
    }

    fn programs_of(&self, actor: Actor) -> impl Iterator<Item = &Arc<Component>> {
        self.components.iter().filter(move |component| component.actor == actor)
    }

    fn emulating(&self, actor: Actor) -> Option<&ControlPlane> {
        self.emulated.as_deref().filter(|_| self.programs_of(actor).next().is_none())
    }

    /// Starts the controller manager or a sidecar, unless it runs.
    pub fn start(&self, actor: Actor) {
        self.emulating(actor).inspect(|plane| plane.start_process(actor));
        for component in self.programs_of(actor) {
            self.note(component.start(&self.launcher, self.admin.sim(), true));
        }
    }

    /// Starts all of them.
    pub fn start_all(&self) {
        self.wanted.iter().chain([&Actor::Controller]).for_each(|actor| self.start(*actor));
    }

    /// Kills the controller manager or a sidecar.
    pub fn kill(&self, actor: Actor) {
        self.emulating(actor).inspect(|plane| plane.stop_process(actor));
        self.programs_of(actor).for_each(|component| component.kill(self.admin.sim()));
    }

    fn note(&self, outcome: Result<(), Error>) {
        outcome.unwrap_or_else(|error| self.launcher.fail(error));
    }

    /// Waits until the cluster itself breaks down. Nothing that a run shows from then on can be trusted.
    pub fn failed(&self) -> impl Future<Output = Error> + use<> {
        let launcher = self.launcher.clone();
        async move { launcher.failed().await }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.admin.tasks().kill();
        self.sockets.iter().for_each(|sockets| sockets.close_all());
        self.components.iter().for_each(|component| drop(component.life.lock().take()));
        self.nodes.iter().for_each(|node| node.shut_down());
    }
}
