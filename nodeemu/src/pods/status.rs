//! The status manager: writes what the pod workers see to the API server.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use csilab_cluster::ApiError;
use csilab_cluster::objects::{Pod, PodPhase};
use csilab_sim::lock::Mutex;
use csilab_sim::{Signal, time};

use crate::process::Process;

const RETRY_PERIOD: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct PodStatus {
    pub phase: PodPhase,
    pub container_running: bool,
    pub partly_running: bool,
    /// Whether nothing of the pod is left on the node, so that its object may go.
    pub finished: bool,
}

#[derive(Default)]
pub(crate) struct StatusManager {
    /// Statuses not yet written, by pod name and UID.
    unwritten: Mutex<BTreeMap<(String, String), PodStatus>>,
    work: Signal,
}

impl StatusManager {
    pub fn start(self: &Arc<Self>, process: &Process) {
        let (this, client, mut rng) = (self.clone(), process.client.clone(), process.rng("status manager"));
        let retries = process.clock().ticker(RETRY_PERIOD, RETRY_PERIOD);
        process.tasks().spawn(async move {
            loop {
                this.work.until(|| !this.unwritten.lock().is_empty()).await;
                time::sleep(rng.latency(15, 3..=60)).await;
                let mut batch = std::mem::take(&mut *this.unwritten.lock());
                batch.retain(|(name, uid), status| {
                    matches!(client.update(name, |pod| status.apply(pod, uid)), Err(ApiError::Internal(_)))
                });
                if !batch.is_empty() {
                    *this.unwritten.lock() = batch;
                    this.work.watch().changed_or(retries.tick()).await;
                }
            }
        });
    }

    pub(super) fn set(&self, pod: &Pod, status: PodStatus) {
        self.unwritten.lock().insert((pod.meta.name.clone(), pod.meta.uid.clone()), status);
        self.work.notify();
    }
}

impl PodStatus {
    /// With no container running.
    pub fn stopped(phase: PodPhase) -> PodStatus {
        PodStatus { phase, container_running: false, partly_running: false, finished: false }
    }

    fn apply(self, pod: &mut Pod, uid: &str) {
        if pod.meta.uid == uid {
            (pod.phase, pod.container_running) = (self.phase, self.container_running);
            pod.partly_running = self.partly_running;
            if self.finished {
                pod.meta.finalizers.remove(Pod::GRACE);
            }
        }
    }
}
