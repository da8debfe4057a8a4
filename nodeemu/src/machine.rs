//! A node as a scenario handles it: its kubelet, its containers and its power.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use csilab_cluster::objects::{CsiNode, Lease, Node, Pod};
use csilab_cluster::{ApiError, ApiServer, Object};
use csilab_sim::host::PathError;
use csilab_sim::lock::Mutex;
use csilab_sim::trace::{Actor, Record};
use csilab_sim::{Host, Sim, Tasks, time};

use crate::container_runtime::{Container, ContainerRuntime, KILLED};
use crate::kubelet::Kubelet;
use crate::layout::Layout;
use crate::pause::Pauses;
use crate::process::Process;

/// One node. Its files, mounts and containers outlive its kubelet. Dropping it stops the kubelet.
pub struct Machine {
    sim: Sim,
    api: ApiServer,
    host: Host,
    layout: Layout,
    pauses: Pauses,
    runtime: Arc<ContainerRuntime>,
    kubelet: Mutex<Option<Kubelet>>,
    starts: AtomicU32,
}

impl Machine {
    /// How long a machine takes to go down, once nothing delays that.
    #[doc(hidden)]
    pub const POWER_OFF_DELAY: Duration = Duration::from_secs(3);

    /// Joins the node to the cluster, with its kubelet stopped.
    pub fn new(api: &ApiServer, host: &Host, pauses: &Pauses) -> Result<Machine, ApiError> {
        let client = api.admin(&Tasks::default());
        client.create(Node::named(host.name()))?;
        client.create(CsiNode::named(host.name()))?;
        client.create(Lease::named(host.name()))?;
        Ok(Machine {
            sim: client.sim().clone(),
            api: api.clone(),
            host: host.clone(),
            layout: Layout::of(host.name()),
            pauses: pauses.clone(),
            runtime: Arc::new(ContainerRuntime::new(client.sim(), host.name())),
            kubelet: Mutex::default(),
            starts: AtomicU32::new(0),
        })
    }

    /// Moves the kubelet's root, for a driver that assumes where it is. It needs the kernel host.
    pub fn with_root(mut self, root: &str) -> Result<Machine, PathError> {
        self.host.mkdir_all(self.layout.root())?;
        self.host.graft(self.layout.root(), root)?;
        self.layout = Layout::at(root);
        Ok(self)
    }

    /// Its files and mounts.
    pub fn host(&self) -> &Host {
        &self.host
    }

    /// Where its kubelet keeps things.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Starts a kubelet that remembers nothing, unless one is running.
    pub fn start_kubelet(&self) {
        if self.kubelet.lock().is_none() {
            self.record_kubelet(true);
            let earlier_starts = self.starts.fetch_add(1, Ordering::Relaxed);
            let process = Process::new(&self.api, &self.host, &self.layout, &self.pauses, earlier_starts);
            *self.kubelet.lock() = Some(Kubelet::start(process, &self.api, self.runtime.clone()));
        }
    }

    /// Kills the kubelet where it stands.
    pub fn stop_kubelet(&self) {
        let kubelet = self.kubelet.lock().take();
        if let Some(kubelet) = kubelet {
            kubelet.kill();
            self.record_kubelet(false);
        }
    }

    /// A graceful shutdown, for which the kubelet may take `period`. Returns when it is time to cut the power.
    pub async fn prepare_for_shutdown(&self, period: Duration) {
        // The kubelet counts in seconds, and takes no part without any.
        let period = Duration::from_secs(period.as_secs());
        let manager = self.kubelet.lock().as_ref().filter(|_| !period.is_zero()).and_then(Kubelet::announce_shutdown);
        if let Some(manager) = manager {
            manager.kill_pods(period).await;
        }
        time::sleep(Machine::POWER_OFF_DELAY).await;
    }

    /// Cuts the power: the kubelet, the containers and the mounts go, and the files stay.
    pub fn power_off(&self) {
        self.stop_kubelet();
        self.runtime.lose_power();
        self.sim.trace().record(Record::PowerOff { node: self.host.name().into() });
        for mount in self.host.mount_table().unwrap_or_default().iter().rev() {
            // Newest first, each is on top when its turn comes, so this cannot fail.
            self.host.unmount_lazily(&mount.point).ok();
        }
        self.host.resume_all();
    }

    /// The first running container of the pod with this UID, other than an init container.
    pub fn container(&self, uid: &str) -> Option<Arc<Container>> {
        self.runtime.first_app_container(uid).map(|(_, container)| container)
    }

    /// All its running containers, the init containers first.
    pub fn containers(&self, uid: &str) -> Vec<Arc<Container>> {
        self.runtime.containers(uid).into_iter().map(|(_, container)| container).collect()
    }

    /// Kills that first container, which a kubelet starts again if its pod allows. Returns whether there was one.
    pub fn kill_container(&self, uid: &str) -> bool {
        self.exit_container(uid, KILLED)
    }

    /// Makes it exit with this code, and leaves the rest to its pod's restart policy.
    pub fn exit_container(&self, uid: &str, code: u8) -> bool {
        let place = self.runtime.first_app_container(uid).map(|(place, _)| place);
        place.is_some_and(|place| self.runtime.exit_container(uid, place, code))
    }

    /// The same for the container of this name.
    pub fn exit_named_container(&self, uid: &str, name: &str, code: u8) -> bool {
        let place = self.runtime.containers(uid).into_iter().find(|(_, it)| it.name == name).map(|(place, _)| place);
        place.is_some_and(|place| self.runtime.exit_container(uid, place, code))
    }

    /// What the kubelet is waiting for on a pod's behalf, a line for each cause.
    pub fn explain(&self, pod: &Pod) -> Vec<String> {
        match &*self.kubelet.lock() {
            Some(kubelet) => kubelet.explain(pod),
            None => vec![format!("the kubelet of {} is stopped", self.host.name())],
        }
    }

    fn record_kubelet(&self, running: bool) {
        let lapse = |lease: &mut Lease| lease.lapsed_at = (!running).then(|| self.sim.clock().now());
        self.api.admin(&Tasks::default()).update(self.host.name(), lapse).ok();
        self.sim.trace().record(Record::Process { node: self.host.name().into(), name: Actor::Kubelet, running });
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        if let Some(kubelet) = self.kubelet.get_mut() {
            kubelet.kill();
        }
    }
}
