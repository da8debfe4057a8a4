//! Starts the parts, and is the one handle to them.

mod components;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use csilab_cluster::objects::{Node as NodeObject, Pod};
use csilab_cluster::{ApiError, ApiServer, Client, ControlPlane, Object};
use csilab_nodeemu::{Container, Layout};
use csilab_sim::host::{HostKind, Hosts};
use csilab_sim::trace::Actor;
use csilab_sim::{Sim, Tasks, sandbox};
use parking_lot::Mutex;
use serde_json::json;

use crate::api::{ACCOUNTS, Api, Context, Mirror, Proxy, define_snapshots};
use crate::error::During;
use crate::events::Events;
use crate::node::{Needs, Node, image};
use crate::program::{Launcher, POLL, until};
use crate::sidecars::Component;
use crate::sockets::Sockets;
use crate::witness::{CONTROLLER_MANAGER, Witness};
use crate::{Error, Extras, Installation, control_plane, devices};

/// What a run needs of its cluster.
pub struct Plan<'a> {
    /// The nodes' names.
    pub nodes: &'a [String],
    /// Where each kubelet keeps its files, if a driver insists on a place.
    pub kubelet_root: Option<&'a str>,
    /// The file name of each node plugin's socket.
    pub socket_name: &'static str,
    /// Each driver's sidecars that may have work. The others are not started.
    pub sidecars: Vec<Vec<Actor>>,
    /// What else the control plane must have.
    pub extras: Extras,
    /// What a real registrar is given besides its paths.
    pub registrar_flags: Vec<String>,
    /// What it needs of the nodes beyond the usual.
    pub needs: Needs,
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
    /// The first one's name.
    driver: Arc<OnceLock<String>>,
    nodes: Vec<Arc<Node>>,
    sockets: Vec<Arc<Sockets>>,
    witness: Arc<Witness>,
    wanted: Vec<Vec<Actor>>,
    extras: Extras,
    /// Its way to the API server, if it runs.
    scheduler: Option<Proxy>,
    components: Vec<Arc<Component>>,
    /// Each driver's sidecars that are not real programs.
    emulated: Vec<Arc<ControlPlane>>,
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
            nodes.push(Arc::new(Node::new(&launcher, &admin, host, proxy, plan.needs)?));
        }
        let is_real = |sidecar| installation.has_sidecar(sidecar);
        let has_snapshots = plan.sidecars[0].contains(&Actor::Snapshotter)
            && (is_real(Actor::Provisioner) || is_real(Actor::Snapshotter));
        let (driver, has_attributes_classes) = (Arc::default(), installation.control_plane.minor >= 34);
        let context = Context {
            store: admin.clone(),
            driver: Arc::clone(&driver),
            has_attributes_classes,
            has_snapshots,
            templates: Mutex::default(),
        };
        let (mirror, events) = (Mirror::start(&api, &admin, context, &launcher), Events::new(sim));
        admin.tasks().spawn(events.clone().follow(api.clone()));
        let witness = Witness::new(&admin, &events, &nodes);
        let sockets = nodes.iter().map(|node| {
            let (host, layout, witness) = (node.host.clone(), node.layout.clone(), Arc::downgrade(&witness));
            let (launcher, driver) = (launcher.clone(), Arc::clone(&driver));
            let registrar_flags = plan.registrar_flags.clone();
            Arc::new(Sockets { launcher, witness, host, layout, driver, registrar_flags, servers: Mutex::default() })
        });
        let (sockets, wanted, components, emulated) = (sockets.collect(), plan.sidecars, Vec::new(), Vec::new());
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
            extras: plan.extras,
            scheduler: None,
            components,
            emulated,
        };
        cluster.sockets.iter().for_each(Sockets::follow);
        cluster.keep_looking();
        cluster.follow_pods();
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

    /// Tells each node of its pods, whoever has made them, so that it looks for their containers.
    fn follow_pods(&self) {
        let (pods, nodes) = (self.admin.informer::<Pod>(Duration::ZERO), self.nodes.clone());
        self.admin.tasks().spawn(async move {
            loop {
                let watch = pods.changes().watch();
                for pod in pods.take_changed().iter().filter_map(|name| pods.get(name)) {
                    nodes.iter().filter(|node| node.host.name() == pod.node).for_each(|node| node.expect_pod(&pod));
                }
                watch.changed().await;
            }
        });
    }

    async fn finish_boot(&mut self, has_snapshots: bool) -> Result<(), Error> {
        for node in &self.nodes {
            node.import_image().await?;
        }
        let api = &self.api;
        until("the API server did not answer", || async { api.provide(ACCOUNTS, "default", json!({})).await.is_ok() })
            .await?;
        if has_snapshots {
            define_snapshots(api).await?;
        }
        if self.extras.scheduler {
            let host = &self.nodes[0].host;
            self.scheduler = Some(control_plane::start_scheduler(&self.launcher, host, api, &self.admin).await?);
        }
        let flags = control_plane::controller_manager_flags(self.launcher.installation.control_plane, self.extras);
        self.add_component(Actor::Controller, CONTROLLER_MANAGER, flags, None).await
    }

    /// Waits until the nodes are ready and each real program is at work.
    pub async fn warm_up(&self) {
        let is_ready = |node: &Arc<Node>| self.admin.get::<NodeObject>(node.host.name()).is_ok_and(|it| !it.not_ready);
        self.note(until("a node did not become ready", || async { self.nodes.iter().all(is_ready) }).await);
        // A sidecar that the driver is no use to exits instead, as it would in any cluster.
        let is_up = |it: &Arc<Component>| it.proxy.is_watching() || it.has_exited();
        self.note(until("a controller did not start", || async { self.components.iter().all(is_up) }).await);
        self.note(
            until("the scheduler did not start", || async { self.scheduler.iter().all(Proxy::is_watching) }).await,
        );
        let collects = || async { !self.extras.collector || control_plane::collects_garbage() };
        self.note(until("the garbage collector did not start", collects).await);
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

    /// A node's directories, and a way to ask for the running containers of the pod with a UID.
    pub fn view(&self, node: &str) -> (Layout, impl Fn(&str) -> Vec<Arc<Container>> + Send + Sync + use<>) {
        let node = self.node(node).clone();
        (node.layout.clone(), move |uid: &str| node.containers(uid))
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

    /// Has the claims of a pod that was given its node provisioned there, as a scheduler would, and then binds it.
    pub fn stand_in_for_the_scheduler(&self, pod: &str) {
        self.emulated.first().inspect(|plane| plane.schedule(pod));
    }

    /// Makes a pod's container exit with this code.
    pub async fn exit_container(&self, pod: &Pod, container: &str, code: u8) {
        self.note(self.node(&pod.node).exit_container(&pod.meta.uid, container, code).await);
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

    /// Announces a node's graceful shutdown, and returns when it is time to cut the power.
    pub async fn prepare_for_shutdown(&self, node: &str) {
        self.node(node).prepare_for_shutdown().await;
    }

    /// Kills every process of a node, and takes its mounts away.
    pub fn power_off(&self, node: &str) {
        self.kill_kubelet(node);
        self.note(self.node(node).power_off());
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
