//! The kubelet as a process: what all its parts share, from one start until it is killed.

use std::sync::atomic::{AtomicBool, Ordering};

use csilab_cluster::{ApiServer, Client, EventRecorder};
use csilab_sim::trace::Actor;
use csilab_sim::{Behaviour, Clock, Host, Rng, Sim, Tasks};

use crate::layout::Layout;
use crate::pause::{PausePoint, Pauses};

/// A kubelet's means to act. It knows nothing of pods or volumes.
pub(crate) struct Process {
    pub host: Host,
    pub layout: Layout,
    pub client: Client,
    pub events: EventRecorder,
    pub pauses: Pauses,
    /// Tells its random streams from those of other nodes, and of earlier kubelets on this one.
    stream_prefix: String,
    shutting_down: AtomicBool,
}

impl Process {
    pub fn new(api: &ApiServer, host: &Host, layout: &Layout, pauses: &Pauses, earlier_starts: u32) -> Process {
        let client = api.client(Actor::Kubelet, Some(host.name()), &Tasks::default());
        Process {
            host: host.for_actor(Actor::Kubelet),
            layout: layout.clone(),
            events: EventRecorder::new(client.sim()),
            pauses: pauses.clone(),
            stream_prefix: format!("{} {earlier_starts}", host.name()),
            shutting_down: AtomicBool::new(false),
            client,
        }
    }

    pub fn sim(&self) -> &Sim {
        self.client.sim()
    }

    pub fn behaves(&self, behaviour: Behaviour) -> bool {
        self.sim().behaves(behaviour)
    }

    pub fn tasks(&self) -> &Tasks {
        self.client.tasks()
    }

    pub fn clock(&self) -> Clock {
        self.sim().clock()
    }

    pub fn node(&self) -> &str {
        self.host.name()
    }

    /// Whether it has heard that the machine is about to go down.
    pub fn is_shutting_down(&self) -> bool {
        self.shutting_down.load(Ordering::Relaxed)
    }

    pub fn note_shutdown(&self) {
        self.shutting_down.store(true, Ordering::Relaxed);
    }

    pub fn rng(&self, component: &str) -> Rng {
        self.sim().rng(&[&self.stream_prefix, component].join(" "))
    }

    pub async fn pause(&self, point: PausePoint, volume: Option<&str>) {
        if let Some(wait) = self.pauses.take(point, self.node(), volume) {
            wait.await;
        }
    }
}
