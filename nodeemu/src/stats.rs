//! Collects the stats of mounted volumes. Nothing depends on the answers, so a failure only leaves a volume out.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use crate::kubelet::Kubelet;
use crate::pods::Stage;
use crate::volumemanager::MountState;

const PERIOD: Duration = Duration::from_secs(60);

/// Starts a collector for each new pod. Asking a driver without stats would change nothing, so that is left out.
pub(crate) async fn run(kubelet: Arc<Kubelet>) {
    let (scans, mut known) = (kubelet.clock().ticker(PERIOD, PERIOD), BTreeSet::new());
    kubelet.world_changed.until(|| kubelet.env.stats_offered.load(Ordering::Relaxed)).await;
    loop {
        scans.tick().await;
        let (watch, pods) = (kubelet.pods_changed.watch(), kubelet.pods.lock().uids());
        pods.difference(&known).for_each(|uid| kubelet.tasks().spawn(collect(kubelet.clone(), uid.clone())));
        known = pods;
        watch.changed().await;
    }
}

async fn collect(kubelet: Arc<Kubelet>, uid: String) {
    let mut rng = kubelet.rng(&format!("stats {uid}"));
    while kubelet.pods.lock().stage(&uid) < Stage::Terminated {
        let mounts: Vec<_> = kubelet.world.lock().actual.mounts_of(&uid).cloned().collect();
        for mount in mounts.iter().filter(|mount| mount.state == MountState::Mounted) {
            kubelet.plugins.of(&mount.spec).stats(&mount.spec, &uid).await.ok();
        }
        tokio::time::sleep(rng.jitter(PERIOD, 1.0)).await;
    }
}
