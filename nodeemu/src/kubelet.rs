//! One life of a kubelet: what it holds in memory, and the order in which its loops start.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use csilab_cluster::objects::{Node, PersistentVolume};
use csilab_cluster::{EventRecorder, Informer};
use csilab_sim::trace::Actor;
use csilab_sim::{Clock, Rng, Signal, Tasks, Ticker};
use parking_lot::Mutex;

use crate::pods::PodManager;
use crate::pods::runtime::Runtime;
use crate::volume::{Plugins, VolumeHost};
use crate::volumemanager::{self, World};
use crate::{Machine, node_status, plugin_manager, pods, stats};

pub(crate) struct Kubelet {
    pub env: Arc<VolumeHost>,
    pub plugins: Plugins,
    pub nodes: Informer<Node>,
    /// No part of a real kubelet: it tells when the periodic sync of an idle pod would find a volume grown.
    pub volumes: Informer<PersistentVolume>,
    pub runtime: Arc<Runtime>,
    /// The moments at which it learns what its containers are doing.
    pub relist: Ticker,
    pub pods: Mutex<PodManager>,
    /// Notified when a pod comes, goes, terminates or asks to be processed again.
    pub pods_changed: Signal,
    pub world: Mutex<World>,
    /// Notified when the desired or the actual state changes, and when an operation ends.
    pub world_changed: Signal,
    /// Tells this life's random streams from those of other lives and nodes.
    life: String,
}

impl Kubelet {
    pub fn start(machine: &Machine, earlier_starts: u32) -> Arc<Kubelet> {
        let (sim, node) = (&machine.sim, machine.host.name());
        let life = format!("{node} {earlier_starts}");
        let mut rng = sim.rng(&format!("{life} start-up"));
        let boot = rng.latency(350, 250..=600);
        let client = machine.api.client(Actor::Kubelet, Some(node), &Tasks::default());
        let env = Arc::new(VolumeHost {
            host: machine.host.for_actor(Actor::Kubelet),
            layout: machine.layout.clone(),
            pauses: machine.pauses.clone(),
            events: EventRecorder::new(sim),
            csi_drivers: client.informer(boot + rng.latency(45, 10..=200)),
            drivers: Mutex::default(),
            tokens: Mutex::default(),
            stats_offered: AtomicBool::new(false),
            rng: Mutex::new(sim.rng(&format!("{life} calls"))),
            client,
        });
        let kubelet = Arc::new(Kubelet {
            plugins: Plugins::new(&env),
            nodes: env.client.informer(boot),
            volumes: machine.api.admin(env.client.tasks()).informer(Duration::ZERO),
            runtime: machine.runtime.clone(),
            relist: sim.clock().ticker(boot + rng.latency(80, 20..=300), Duration::from_secs(1)),
            pods: Mutex::default(),
            pods_changed: Signal::default(),
            world: Mutex::default(),
            world_changed: Signal::default(),
            env,
            life,
        });
        let this = kubelet.clone();
        kubelet.tasks().spawn(async move {
            tokio::time::sleep(boot).await;
            // A pod sync makes this again, and reports a failure.
            this.env.host.mkdir_all(&this.env.layout.pods()).ok();
            volumemanager::start(&this);
            this.tasks().spawn(plugin_manager::run(this.clone()));
            this.tasks().spawn(node_status::run(this.clone()));
            this.tasks().spawn(stats::run(this.clone()));
            pods::start(&this);
        });
        kubelet
    }

    pub fn tasks(&self) -> &Tasks {
        self.env.client.tasks()
    }

    pub fn clock(&self) -> Clock {
        self.env.sim().clock()
    }

    pub fn node(&self) -> &str {
        self.env.host.name()
    }

    pub fn rng(&self, component: &str) -> Rng {
        self.env.sim().rng(&format!("{} {component}", self.life))
    }

    /// Changes the desired or actual state, and wakes whoever waits on it.
    pub fn change_world<T>(&self, change: impl FnOnce(&mut World) -> T) -> T {
        let result = change(&mut self.world.lock());
        self.world_changed.notify();
        result
    }
}
