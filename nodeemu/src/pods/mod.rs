//! The kubelet's pods: which there are, and how far each has come.

mod container;
mod housekeeping;
pub(crate) mod runtime;
mod status;
pub(crate) mod subpath;
mod worker;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use csilab_cluster::objects::Pod;
use csilab_sim::Signal;

use self::status::StatusManager;
use crate::kubelet::Kubelet;

/// How far a pod's worker has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    Syncing,
    /// The pod is deleted, but its worker has not acted on that yet.
    TerminationRequested,
    Terminating,
    /// Its container has stopped for good, so its volumes may go.
    Terminated,
}

#[derive(Default)]
pub(crate) struct PodManager {
    /// The pods that the API server lists for this node, by UID, each as it was first seen.
    pods: BTreeMap<String, Arc<Pod>>,
    /// A force-deleted pod's worker outlives its object.
    workers: BTreeMap<String, (Stage, Signal)>,
    /// Pods that the populator should look at, because they are new or are being synced.
    unprocessed: BTreeSet<String>,
    sources_ready: bool,
}

impl PodManager {
    pub fn get(&self, uid: &str) -> Option<&Arc<Pod>> {
        self.pods.get(uid)
    }

    pub fn uids(&self) -> BTreeSet<String> {
        self.pods.keys().cloned().collect()
    }

    pub fn stage(&self, uid: &str) -> Stage {
        self.workers.get(uid).map_or(Stage::Terminated, |(stage, _)| *stage)
    }

    /// Whether every pod is known, and those to process that have not reached `too_late`.
    pub fn take_unprocessed(&mut self, too_late: Stage) -> (bool, Vec<Arc<Pod>>) {
        let uids = std::mem::take(&mut self.unprocessed).into_iter().filter(|uid| self.stage(uid) < too_late);
        (self.sources_ready, uids.filter_map(|uid| self.pods.get(&uid).cloned()).collect())
    }

    fn advance(&mut self, uid: &str, stage: Stage) {
        if let Some((current, signal)) = self.workers.get_mut(uid) {
            *current = stage.max(*current);
            signal.notify();
        }
    }
}

impl Kubelet {
    fn change_pods(&self, change: impl FnOnce(&mut PodManager)) {
        change(&mut self.pods.lock());
        self.pods_changed.notify();
    }
}

pub(crate) fn start(kubelet: &Arc<Kubelet>) {
    kubelet.tasks().spawn(watch_pods(kubelet.clone(), StatusManager::start(kubelet)));
    kubelet.tasks().spawn(housekeeping::run(kubelet.clone()));
    kubelet.tasks().spawn(wake_for_expansions(kubelet.clone()));
}

/// Has each idle worker consider whether its next periodic sync would find anything.
async fn wake_for_expansions(kubelet: Arc<Kubelet>) {
    let volumes = &kubelet.volumes;
    loop {
        let watch = volumes.changes().watch();
        if volumes.take_changed().iter().any(|name| volumes.get(name).is_some_and(|volume| volume.expanded)) {
            kubelet.pods.lock().workers.values().for_each(|(_, signal)| signal.notify());
        }
        watch.changed().await;
    }
}

async fn watch_pods(kubelet: Arc<Kubelet>, statuses: Arc<StatusManager>) {
    let mut rng = kubelet.rng("pod source");
    // It asks for pods only after a one-second poll has found its Node.
    let informer = kubelet.env.client.informer::<Pod>(rng.latency(985, 950..=1100));
    let mut uids: BTreeMap<String, String> = BTreeMap::new();
    informer.synced().await;
    loop {
        let watch = informer.changes().watch();
        tokio::time::sleep(rng.latency(15, 2..=40)).await;
        for name in informer.take_changed() {
            let pod = informer.get(&name).filter(|pod| pod.node == kubelet.node() && !pod.awaits_scheduler);
            if let Some(gone) = uids.remove(&name).filter(|uid| pod.as_ref().is_none_or(|pod| pod.meta.uid != *uid)) {
                kubelet.change_pods(|pods| {
                    pods.pods.remove(&gone);
                    pods.advance(&gone, Stage::TerminationRequested);
                });
            }
            if let Some(pod) = pod {
                uids.insert(name, pod.meta.uid.clone());
                admit(&kubelet, &statuses, pod);
            }
        }
        if !kubelet.pods.lock().sources_ready {
            kubelet.change_pods(|pods| pods.sources_ready = true);
        }
        watch.changed().await;
    }
}

fn admit(kubelet: &Arc<Kubelet>, statuses: &Arc<StatusManager>, pod: Arc<Pod>) {
    let (uid, mut pods) = (pod.meta.uid.clone(), kubelet.pods.lock());
    if !pods.pods.contains_key(&uid) {
        pods.pods.insert(uid.clone(), pod.clone());
        let ended = pod.has_ended();
        let signal = Signal::default();
        pods.workers.insert(uid.clone(), (if ended { Stage::Terminated } else { Stage::Syncing }, signal.clone()));
        pods.unprocessed.insert(uid.clone());
        kubelet.tasks().spawn(worker::run(kubelet.clone(), statuses.clone(), pod.clone(), signal));
        kubelet.pods_changed.notify();
    }
    if pod.meta.deleting {
        pods.advance(&uid, Stage::TerminationRequested);
    }
}
