//! Builds a kubelet's parts, hands each what it needs, and starts their loops.

use std::sync::Arc;
use std::time::Duration;

use csilab_cluster::objects::{Node, Pod};
use csilab_cluster::{ApiServer, Informer};
use csilab_sim::time;

use crate::container_runtime::ContainerRuntime;
use crate::pod_manager::PodManager;
use crate::pods::{self, Housekeeping, PodWorkers, RuntimeManager, ShutdownManager, StatusManager};
use crate::process::Process;
use crate::stats::StatsCollector;
use crate::volume::Plugins;
use crate::volume::csi::DriversStore;
use crate::volume_manager::VolumeManager;
use crate::watched::Watched;
use crate::{node_status, plugin_manager};

const RELIST_PERIOD: Duration = Duration::from_secs(1);

/// A running kubelet.
pub(crate) struct Kubelet {
    process: Arc<Process>,
    pods: Arc<Watched<PodManager>>,
    nodes: Informer<Node>,
    volume_manager: Arc<VolumeManager>,
    /// When its loops start.
    booted_at: Duration,
}

impl Kubelet {
    /// The order of the random draws, the caches and the tasks here decides the order of a trace.
    pub fn start(process: Process, api: &ApiServer, runtime: Arc<ContainerRuntime>) -> Kubelet {
        let process = Arc::new(process);
        let mut rng = process.rng("start-up");
        let boot = rng.latency(350, 250..=600);
        let csi_drivers = process.client.informer(boot + rng.latency(45, 10..=200));
        let nodes = process.client.informer(boot);
        let admin = api.admin(process.tasks());
        let persistent_volumes = admin.informer(Duration::ZERO);
        let relist = process.clock().ticker(boot + rng.latency(80, 20..=300), RELIST_PERIOD);

        let pods = Arc::new(Watched::<PodManager>::default());
        let drivers = Arc::new(DriversStore::new(&process));
        let plugins = Arc::new(Plugins::new(&process, &drivers, csi_drivers));
        let volume_manager = Arc::new(VolumeManager::new(&process, &plugins, &nodes));
        let runtime_manager = Arc::new(RuntimeManager {
            process: process.clone(),
            runtime: runtime.clone(),
            plugins: plugins.clone(),
            volume_manager: volume_manager.clone(),
        });
        let stats = StatsCollector {
            process: process.clone(),
            pods: pods.clone(),
            drivers: drivers.clone(),
            plugins: plugins.clone(),
            volume_manager: volume_manager.clone(),
        };
        let housekeeping = Housekeeping {
            process: process.clone(),
            pods: pods.clone(),
            runtime: runtime.clone(),
            runtime_manager: runtime_manager.clone(),
            volume_manager: volume_manager.clone(),
        };
        let workers = Arc::new(PodWorkers {
            process: process.clone(),
            pods: pods.clone(),
            statuses: Arc::new(StatusManager::default()),
            volume_manager: volume_manager.clone(),
            runtime,
            runtime_manager,
            plugins,
            persistent_volumes,
            relist,
        });

        let kubelet = Kubelet {
            process: process.clone(),
            pods: pods.clone(),
            nodes: nodes.clone(),
            volume_manager: volume_manager.clone(),
            booted_at: process.clock().now() + boot,
        };
        kubelet.process.tasks().spawn(async move {
            time::sleep(boot).await;
            // A pod sync makes this again, and reports a failure.
            process.host.mkdir_all(&process.layout.pods()).ok();
            let tasks = process.tasks();
            volume_manager.start(&pods);
            tasks.spawn(plugin_manager::run(process.clone(), drivers));
            tasks.spawn(node_status::run(process.clone(), admin, nodes, volume_manager));
            tasks.spawn(stats.run());
            workers.statuses.start(&process);
            tasks.spawn(pods::watch_api_server(process.clone(), pods, workers.clone()));
            tasks.spawn(housekeeping.run());
            tasks.spawn(workers.clone().wake_for_expansions());
            tasks.spawn(workers.plugins.clone().run());
        });
        kubelet
    }

    pub fn kill(&self) {
        self.process.tasks().kill();
    }

    /// Tells it that the machine is about to go down. Returns what delays that, unless it is still starting.
    pub fn announce_shutdown(&self) -> Option<ShutdownManager> {
        let Kubelet { process, pods, nodes, volume_manager, booted_at } = self;
        (process.clock().now() >= *booted_at).then(|| {
            process.note_shutdown();
            node_status::sync(process, nodes, volume_manager, false);
            ShutdownManager { process: process.clone(), pods: pods.clone(), volume_manager: volume_manager.clone() }
        })
    }

    pub fn explain(&self, pod: &Pod) -> Vec<String> {
        let mut causes = self.volume_manager.explain(pod);
        if self.pods.lock().sync_loop_hangs {
            causes.insert(0, "the kubelet's sync loop hangs on a mount that another pod has left".into());
        }
        causes
    }
}
