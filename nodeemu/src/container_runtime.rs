//! The container runtime. It is no part of the kubelet, so its containers survive a kubelet's restart.

use std::collections::BTreeMap;
use std::sync::Arc;

use csilab_cluster::objects::{Pod, PodPhase, RestartPolicy};
use csilab_sim::host::View;
use csilab_sim::trace::Record;
use csilab_sim::{Signal, Sim};
use parking_lot::Mutex;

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
    pub fn new(mounts: Vec<ContainerMount>) -> Container {
        Container::named("main", mounts)
    }

    #[doc(hidden)]
    pub fn named(name: &str, mounts: Vec<ContainerMount>) -> Container {
        Container { name: name.into(), mounts }
    }
}

impl ContainerMount {
    #[doc(hidden)]
    pub fn new(volume: String, sub_path: Option<String>, host_path: String, view: View) -> ContainerMount {
        ContainerMount { volume, sub_path, host_path, view }
    }
}

pub(crate) struct ContainerRuntime {
    sim: Sim,
    node: String,
    sandboxes: Mutex<BTreeMap<String, Sandbox>>,
    /// How each pod's container last exited by itself, unless it has been started since.
    exit_codes: Mutex<BTreeMap<String, u8>>,
    changes: Signal,
}

struct Sandbox {
    pod: Arc<Pod>,
    /// After a power cut the runtime still lists it, dead.
    alive: bool,
    container: Option<Arc<Container>>,
    /// Whether a container has ever run in it.
    used: bool,
    /// Notified when the container stops.
    exits: Signal,
}

/// What a relist shows of a pod that has a sandbox.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct SandboxStatus {
    pub alive: bool,
    pub running: bool,
    pub used: bool,
}

impl ContainerRuntime {
    pub fn new(sim: &Sim, node: &str) -> ContainerRuntime {
        ContainerRuntime {
            sim: sim.clone(),
            node: node.into(),
            sandboxes: Mutex::default(),
            exit_codes: Mutex::default(),
            changes: Signal::default(),
        }
    }

    /// Notified when a sandbox goes.
    pub fn changes(&self) -> &Signal {
        &self.changes
    }

    pub fn status(&self, uid: &str) -> Option<SandboxStatus> {
        let status = |sandbox: &Sandbox| SandboxStatus {
            alive: sandbox.alive,
            running: sandbox.container.is_some(),
            used: sandbox.used,
        };
        self.sandboxes.lock().get(uid).map(status)
    }

    pub fn container(&self, uid: &str) -> Option<Arc<Container>> {
        self.sandboxes.lock().get(uid)?.container.clone()
    }

    pub fn live_pods(&self) -> Vec<Arc<Pod>> {
        self.sandboxes.lock().values().filter(|sandbox| sandbox.alive).map(|sandbox| sandbox.pod.clone()).collect()
    }

    /// From now on `watcher` is notified when this pod's container stops.
    pub fn watch_exits(&self, uid: &str, watcher: &Signal) {
        if let Some(sandbox) = self.sandboxes.lock().get_mut(uid) {
            sandbox.exits = watcher.clone();
        }
    }

    pub fn start_sandbox(&self, pod: &Arc<Pod>) {
        let new = || Sandbox { pod: pod.clone(), alive: true, container: None, used: false, exits: Signal::default() };
        self.sandboxes.lock().entry(pod.meta.uid.clone()).or_insert_with(new).alive = true;
    }

    pub fn start_container(&self, pod: &Pod, mounts: Vec<ContainerMount>) {
        if let Some(sandbox) = self.sandboxes.lock().get_mut(&pod.meta.uid) {
            (sandbox.container, sandbox.used) = (Some(Arc::new(Container::new(mounts))), true);
        }
        self.exit_codes.lock().remove(&pod.meta.uid);
        self.record(pod, true);
    }

    /// Returns whether one was running.
    pub fn exit_container(&self, uid: &str, code: u8) -> bool {
        let was_running = self.stop_container(uid);
        self.exit_codes.lock().extend(was_running.then(|| (uid.into(), code)));
        was_running
    }

    /// The phase of a pod whose container has exited and is not to be started again.
    pub fn final_phase(&self, pod: &Pod) -> Option<PodPhase> {
        match (pod.restart_policy, *self.exit_codes.lock().get(&pod.meta.uid)?) {
            (RestartPolicy::Always, _) | (RestartPolicy::OnFailure, 1..) => None,
            (_, 0) => Some(PodPhase::Succeeded),
            (RestartPolicy::Never, _) => Some(PodPhase::Failed),
        }
    }

    fn stop_container(&self, uid: &str) -> bool {
        let stopped = self.sandboxes.lock().get_mut(uid).and_then(|sandbox| {
            sandbox.container.take()?;
            sandbox.exits.notify();
            Some(sandbox.pod.clone())
        });
        stopped.inspect(|pod| self.record(pod, false)).is_some()
    }

    pub fn remove_sandbox(&self, uid: &str) {
        self.stop_container(uid);
        self.sandboxes.lock().remove(uid);
        self.changes.notify();
    }

    pub fn lose_power(&self) {
        for pod in self.live_pods() {
            self.exit_container(&pod.meta.uid, 255);
        }
        self.sandboxes.lock().values_mut().for_each(|sandbox| sandbox.alive = false);
    }

    fn record(&self, pod: &Pod, running: bool) {
        let (node, pod, uid) = (self.node.clone(), pod.meta.name.clone(), pod.meta.uid.clone());
        self.sim.trace().record(Record::Container { node, pod, uid, running });
    }
}
