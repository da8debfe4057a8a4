//! The container runtime. It is no part of the kubelet, so its containers survive a kubelet's restart.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use csilab_cluster::objects::Pod;
use csilab_sim::host::View;
use csilab_sim::lock::Mutex;
use csilab_sim::trace::Record;
use csilab_sim::{Signal, Sim, Tasks, time};

pub(crate) const KILLED: u8 = 137;
/// What the runtime says of a container that it finds dead after a power cut.
const LOST: u8 = 255;

/// A running container.
#[non_exhaustive]
pub struct Container {
    /// Its name in its pod.
    pub name: String,
    /// Its `volumeMounts` in order, and then its `volumeDevices`.
    pub mounts: Vec<ContainerMount>,
}

/// One volume as a container has it.
#[non_exhaustive]
pub struct ContainerMount {
    /// The volume's name in the pod.
    pub volume: String,
    /// The part of the volume that it shows, if not all.
    pub sub_path: Option<String>,
    /// The path on the node that it was taken from.
    pub host_path: String,
    /// What was there when the container started.
    pub view: View,
}

impl Container {
    #[doc(hidden)]
    pub fn new(name: String, mounts: Vec<ContainerMount>) -> Container {
        Container { name, mounts }
    }
}

impl ContainerMount {
    #[doc(hidden)]
    pub fn new(volume: String, sub_path: Option<String>, host_path: String, view: View) -> ContainerMount {
        ContainerMount { volume, sub_path, host_path, view }
    }
}

/// A pod's containers go by their places in it, the init containers first.
pub(crate) struct ContainerRuntime {
    sim: Sim,
    node: String,
    sandboxes: Mutex<BTreeMap<String, Sandbox>>,
    /// How the containers ended, for each pod whose sandbox has been removed.
    removed: Mutex<BTreeMap<String, Vec<ContainerState>>>,
    /// The pod and the place of each container whose creation has not returned.
    reserved: Mutex<BTreeSet<(String, usize)>>,
    /// Each ends a container that runs only for a time.
    timers: Tasks,
    changes: Signal,
}

struct Sandbox {
    pod: Arc<Pod>,
    /// After a power cut the runtime still lists it, dead.
    alive: bool,
    containers: Vec<(ContainerState, Option<Arc<Container>>)>,
    /// Notified when a container stops.
    exits: Signal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ContainerState {
    /// It has never been started.
    Waiting,
    Running,
    Exited(u8),
}

/// What a relist shows of a pod.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct RuntimeStatus {
    /// Whether its sandbox is alive, if it has one.
    pub sandbox: Option<bool>,
    pub containers: Vec<ContainerState>,
}

impl RuntimeStatus {
    pub fn is_alive(&self) -> bool {
        self.sandbox == Some(true)
    }

    pub fn of(&self, place: usize) -> ContainerState {
        self.containers.get(place).copied().unwrap_or(ContainerState::Waiting)
    }
}

impl Sandbox {
    fn running(&self) -> impl Iterator<Item = (usize, &Arc<Container>)> {
        self.containers.iter().enumerate().filter_map(|(place, (_, container))| Some((place, container.as_ref()?)))
    }

    fn states(&self) -> Vec<ContainerState> {
        self.containers.iter().map(|(state, _)| *state).collect()
    }
}

impl ContainerRuntime {
    pub fn new(sim: &Sim, node: &str) -> ContainerRuntime {
        let (sandboxes, removed, reserved, timers, changes) = Default::default();
        ContainerRuntime { sim: sim.clone(), node: node.into(), sandboxes, removed, reserved, timers, changes }
    }

    /// Notified when a sandbox goes.
    pub fn changes(&self) -> &Signal {
        &self.changes
    }

    pub fn status(&self, uid: &str) -> RuntimeStatus {
        match self.sandboxes.lock().get(uid) {
            Some(sandbox) => RuntimeStatus { sandbox: Some(sandbox.alive), containers: sandbox.states() },
            None => {
                RuntimeStatus { sandbox: None, containers: self.removed.lock().get(uid).cloned().unwrap_or_default() }
            }
        }
    }

    /// The running ones, each with its place.
    pub fn containers(&self, uid: &str) -> Vec<(usize, Arc<Container>)> {
        let sandboxes = self.sandboxes.lock();
        sandboxes.get(uid).into_iter().flat_map(Sandbox::running).map(|(place, it)| (place, it.clone())).collect()
    }

    /// The first running one that is no init container.
    pub fn first_app_container(&self, uid: &str) -> Option<(usize, Arc<Container>)> {
        let sandboxes = self.sandboxes.lock();
        let sandbox = sandboxes.get(uid)?;
        let found = sandbox.running().find(|(place, _)| *place >= sandbox.pod.init_containers.len());
        found.map(|(place, container)| (place, container.clone()))
    }

    pub fn live_pods(&self) -> Vec<Arc<Pod>> {
        self.sandboxes.lock().values().filter(|sandbox| sandbox.alive).map(|sandbox| sandbox.pod.clone()).collect()
    }

    /// From now on `watcher` is notified when a container of this pod stops.
    pub fn watch_exits(&self, uid: &str, watcher: &Signal) {
        if let Some(sandbox) = self.sandboxes.lock().get_mut(uid) {
            sandbox.exits = watcher.clone();
        }
    }

    /// The init containers of an earlier sandbox are purged, so that they run again.
    pub fn start_sandbox(&self, pod: &Arc<Pod>) {
        let (before, inits) = (self.status(&pod.meta.uid), pod.init_containers.len());
        let state = |place| if place < inits { ContainerState::Waiting } else { before.of(place) };
        let containers = (0..inits + pod.containers.len().max(1)).map(|place| (state(place), None)).collect();
        let sandbox = Sandbox { pod: pod.clone(), alive: true, containers, exits: Signal::default() };
        self.sandboxes.lock().insert(pod.meta.uid.clone(), sandbox);
    }

    /// Takes a container's name for its creation. Returns whether that was free.
    pub fn reserve(&self, uid: &str, place: usize) -> bool {
        self.reserved.lock().insert((uid.into(), place))
    }

    pub fn start_container(
        self: &Arc<Self>,
        pod: &Pod,
        place: usize,
        container: Container,
        runs_for: Option<Duration>,
    ) {
        let (uid, container) = (&pod.meta.uid, Arc::new(container));
        if let Some(sandbox) = self.sandboxes.lock().get_mut(uid) {
            sandbox.containers[place] = (ContainerState::Running, Some(container.clone()));
        }
        self.reserved.lock().retain(|(pod, at)| pod != uid || *at != place);
        self.record(pod, &container.name, true);
        let Some(runs_for) = runs_for else { return };
        let (this, uid, container) = (Arc::downgrade(self), uid.clone(), Arc::downgrade(&container));
        self.timers.spawn(async move {
            time::sleep(runs_for).await;
            let is_it = |(_, running): &(usize, Arc<Container>)| std::ptr::eq(&**running, container.as_ptr());
            if let Some(this) = this.upgrade().filter(|this| this.containers(&uid).iter().any(is_it)) {
                this.exit_container(&uid, place, 0);
            }
        });
    }

    /// Returns whether it was running.
    pub fn exit_container(&self, uid: &str, place: usize, code: u8) -> bool {
        let stopped = self.sandboxes.lock().get_mut(uid).and_then(|sandbox| {
            let (state, container) = sandbox.containers.get_mut(place)?;
            let container = container.take()?;
            *state = ContainerState::Exited(code);
            sandbox.exits.notify();
            Some((sandbox.pod.clone(), container.name.clone()))
        });
        stopped.inspect(|(pod, name)| self.record(pod, name, false)).is_some()
    }

    pub fn remove_sandbox(&self, uid: &str) {
        self.exit_all(uid, KILLED);
        let removed = self.sandboxes.lock().remove(uid);
        self.removed.lock().extend(removed.map(|sandbox| (uid.into(), sandbox.states())));
        self.changes.notify();
    }

    pub fn lose_power(&self) {
        self.live_pods().iter().for_each(|pod| self.exit_all(&pod.meta.uid, LOST));
        self.sandboxes.lock().values_mut().for_each(|sandbox| sandbox.alive = false);
        self.reserved.lock().clear();
    }

    fn exit_all(&self, uid: &str, code: u8) {
        (0..self.status(uid).containers.len()).for_each(|place| _ = self.exit_container(uid, place, code));
    }

    fn record(&self, pod: &Pod, container: &str, running: bool) {
        let (node, pod, uid) = (self.node.clone(), pod.meta.name.clone(), pod.meta.uid.clone());
        self.sim.trace().record_of_container(container, Record::Container { node, pod, uid, running });
    }
}
