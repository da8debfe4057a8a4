//! The kubelet's pods: which there are, and how far each has come. The pod workers and the volume manager meet here.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use csilab_cluster::objects::Pod;
use csilab_sim::Signal;

/// How far a pod's worker has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum WorkerState {
    Syncing,
    /// The pod is deleted, but its worker has not acted on that yet.
    TerminationRequested,
    Terminating,
    /// Its containers have stopped for good, so its volumes may go.
    Terminated,
}

/// Its watchers are woken when a pod comes, goes, terminates or asks to be processed again.
#[derive(Default)]
pub(crate) struct PodManager {
    /// The pods that the API server lists for this node, by UID, each as it was first seen.
    pods: BTreeMap<String, Arc<Pod>>,
    /// A force-deleted pod's worker outlives its object.
    workers: BTreeMap<String, (WorkerState, Signal)>,
    /// Pods that the populator should look at, because they are new or are being synced.
    unprocessed: BTreeSet<String>,
    /// Pods whose volumes may have become unwanted since the populator last asked.
    terminated: BTreeSet<String>,
    /// Rejected pods whose containers ran before the kubelet started. They keep their volumes until those are killed.
    rejected_alive: BTreeSet<String>,
    /// The grace periods of the pods that do not get their own.
    grace_periods: BTreeMap<String, Duration>,
    /// Whether every pod is known.
    pub sources_ready: bool,
    /// Whether housekeeping hangs. It runs in the sync loop, which then passes on nothing to any worker.
    pub sync_loop_hangs: bool,
}

impl PodManager {
    pub fn contains(&self, uid: &str) -> bool {
        self.pods.contains_key(uid)
    }

    pub fn uids(&self) -> BTreeSet<String> {
        self.pods.keys().cloned().collect()
    }

    /// For a pod that is new, returns the signal that wakes its worker.
    pub fn add(&mut self, pod: &Arc<Pod>) -> Option<Signal> {
        let uid = &pod.meta.uid;
        if self.contains(uid) {
            return None;
        }
        let (state, signal) =
            (if pod.has_ended() { WorkerState::Terminated } else { WorkerState::Syncing }, Signal::default());
        self.pods.insert(uid.clone(), pod.clone());
        self.workers.insert(uid.clone(), (state, signal.clone()));
        self.reprocess(uid);
        Some(signal)
    }

    /// Notes a pod that was not admitted, and so gets no worker.
    pub fn add_rejected(&mut self, pod: &Arc<Pod>, is_alive: bool) {
        self.pods.insert(pod.meta.uid.clone(), pod.clone());
        if is_alive {
            self.rejected_alive.insert(pod.meta.uid.clone());
            self.reprocess(&pod.meta.uid);
        }
    }

    /// Those whose containers have not stopped for good.
    pub fn active(&self) -> Vec<Arc<Pod>> {
        self.pods.values().filter(|pod| self.worker_state(&pod.meta.uid) < WorkerState::Terminated).cloned().collect()
    }

    /// Forgets a pod whose object has gone, and tells its worker.
    pub fn remove(&mut self, uid: &str, grace: Option<Duration>) {
        self.pods.remove(uid);
        self.request_termination(uid, grace);
    }

    /// Only the first request's grace period counts. Without one the pod has its own.
    pub fn request_termination(&mut self, uid: &str, grace: Option<Duration>) {
        if let Some(grace) = grace.filter(|_| self.worker_state(uid) == WorkerState::Syncing) {
            self.grace_periods.insert(uid.into(), grace);
        }
        self.advance(uid, WorkerState::TerminationRequested);
    }

    pub fn take_grace_period(&mut self, uid: &str) -> Option<Duration> {
        self.grace_periods.remove(uid)
    }

    /// Asks the populator to look at a pod.
    pub fn reprocess(&mut self, uid: &str) {
        self.unprocessed.insert(uid.into());
    }

    /// The pods to process that have not reached `too_late`.
    pub fn take_unprocessed(&mut self, too_late: WorkerState) -> Vec<Arc<Pod>> {
        let uids = std::mem::take(&mut self.unprocessed).into_iter().filter(|uid| self.worker_state(uid) < too_late);
        uids.filter_map(|uid| self.pods.get(&uid).cloned()).collect()
    }

    pub fn worker_state(&self, uid: &str) -> WorkerState {
        match self.workers.get(uid) {
            Some((state, _)) => *state,
            None if self.rejected_alive.contains(uid) => WorkerState::Terminating,
            None => WorkerState::Terminated,
        }
    }

    /// Moves a worker on, never back, and wakes it.
    pub fn advance(&mut self, uid: &str, state: WorkerState) {
        if let Some((current, signal)) = self.workers.get_mut(uid) {
            *current = state.max(*current);
            self.terminated.extend((state == WorkerState::Terminated).then(|| uid.into()));
            signal.notify();
        }
    }

    pub fn wake_workers(&self) {
        self.workers.values().for_each(|(_, signal)| signal.notify());
    }

    /// Marks a pod that has no worker as terminating. Returns whether it had none.
    pub fn adopt_orphan(&mut self, uid: &str) -> bool {
        let is_orphan = !self.workers.contains_key(uid);
        if is_orphan {
            self.workers.insert(uid.into(), (WorkerState::Terminating, Signal::default()));
        }
        is_orphan
    }

    pub fn remove_worker(&mut self, uid: &str) {
        self.workers.remove(uid);
        self.rejected_alive.remove(uid);
        self.terminated.insert(uid.into());
    }

    pub fn take_terminated(&mut self) -> BTreeSet<String> {
        std::mem::take(&mut self.terminated)
    }
}
