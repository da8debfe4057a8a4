//! The pod source: passes this node's pods from the API server to their workers.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use csilab_cluster::objects::Pod;
use csilab_sim::{Behaviour, time};

use super::worker::PodWorkers;
use crate::pod_manager::PodManager;
use crate::process::Process;
use crate::watched::Watched;

pub(crate) async fn watch_api_server(process: Arc<Process>, pods: Arc<Watched<PodManager>>, workers: Arc<PodWorkers>) {
    let mut rng = process.rng("pod source");
    // It asks for pods only after a one-second poll has found its Node.
    let informer = process.client.informer::<Pod>(rng.latency(985, 950..=1100));
    let mut uids: BTreeMap<String, String> = BTreeMap::new();
    // A pod that goes while its worker still syncs it has been deleted by force.
    let forced_grace = process.behaves(Behaviour::ForcedDeletionKills).then_some(Duration::ZERO);
    informer.synced().await;
    loop {
        let watch = informer.changes().watch();
        time::sleep(rng.latency(15, 2..=40)).await;
        pods.changes().until(|| !pods.lock().sync_loop_hangs).await;
        let is_watching = pods.lock().sources_ready;
        for name in informer.take_changed() {
            let pod = informer.get(&name).filter(|pod| pod.node == process.node() && !pod.awaits_scheduler);
            if let Some(gone) = uids.remove(&name).filter(|uid| pod.as_ref().is_none_or(|pod| pod.meta.uid != *uid)) {
                pods.change(|pods| pods.remove(&gone, forced_grace));
            }
            if let Some(pod) = pod {
                // A watch merges nothing, so even a pod that is deleted at once gets its first sync.
                if pod.meta.deleting && is_watching && !pods.lock().contains(&pod.meta.uid) {
                    let mut as_created = Pod::clone(&pod);
                    as_created.meta.deleting = false;
                    workers.update_pod(&Arc::new(as_created));
                    time::sleep(rng.latency(5, 2..=15)).await;
                }
                uids.insert(name, pod.meta.uid.clone());
                workers.update_pod(&pod);
            }
        }
        if !is_watching {
            pods.change(|pods| pods.sources_ready = true);
        }
        watch.changed().await;
    }
}
