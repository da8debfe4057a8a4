//! Collects the stats of mounted volumes. Nothing depends on the answers, so a failure only leaves a volume out.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use csilab_sim::time;

use crate::pod_manager::{PodManager, WorkerState};
use crate::process::Process;
use crate::volume::Plugins;
use crate::volume::csi::DriversStore;
use crate::volume_manager::VolumeManager;
use crate::watched::Watched;

const PERIOD: Duration = Duration::from_secs(60);

pub(crate) struct StatsCollector {
    pub process: Arc<Process>,
    pub pods: Arc<Watched<PodManager>>,
    pub drivers: Arc<DriversStore>,
    pub plugins: Arc<Plugins>,
    pub volume_manager: Arc<VolumeManager>,
}

impl StatsCollector {
    /// Starts a task for each new pod. Asking a driver without stats would change nothing, so that is left out.
    pub async fn run(self) {
        let this = Arc::new(self);
        let (scans, mut known) = (this.process.clock().ticker(PERIOD, PERIOD), BTreeSet::new());
        this.volume_manager.changes().until(|| this.drivers.stats_offered()).await;
        loop {
            scans.tick().await;
            let (watch, pods) = (this.pods.changes().watch(), this.pods.lock().uids());
            pods.difference(&known).for_each(|uid| this.process.tasks().spawn(this.clone().collect(uid.clone())));
            known = pods;
            watch.changed().await;
        }
    }

    async fn collect(self: Arc<Self>, uid: String) {
        let mut rng = self.process.rng(&format!("stats {uid}"));
        while self.pods.lock().worker_state(&uid) < WorkerState::Terminated {
            for spec in self.volume_manager.mounted_volumes(&uid) {
                self.plugins.of(&spec).stats(&spec, &uid).await.ok();
            }
            time::sleep(rng.jitter(PERIOD, 1.0)).await;
        }
    }
}
