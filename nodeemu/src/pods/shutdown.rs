//! The node shutdown manager: ends the pods before the machine goes down.

use std::sync::Arc;
use std::time::Duration;

use csilab_sim::{Behaviour, time};

use super::runtime_manager::grace_period;
use crate::pod_manager::{PodManager, WorkerState};
use crate::process::Process;
use crate::volume_manager::VolumeManager;
use crate::watched::Watched;

/// It waits half as long again as a pod's grace period, and at least this long.
const SHORTEST_WAIT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(crate) struct ShutdownManager {
    pub process: Arc<Process>,
    pub pods: Arc<Watched<PodManager>>,
    pub volume_manager: Arc<VolumeManager>,
}

impl ShutdownManager {
    /// Returns when it lets the machine go. No pod is critical, so each may take the whole `period`.
    pub async fn kill_pods(&self, period: Duration) {
        let (clock, active) = (self.process.clock(), self.pods.lock().active());
        let (began, grace) = (clock.now(), |pod| grace_period(pod).min(period));
        for pod in &active {
            self.pods.change(|pods| pods.request_termination(&pod.meta.uid, Some(grace(pod))));
        }
        let ended = async {
            for pod in &active {
                let left = (began + SHORTEST_WAIT.max(grace(pod) * 3 / 2)).saturating_sub(clock.now());
                let has_stopped = || self.pods.lock().worker_state(&pod.meta.uid) == WorkerState::Terminated;
                time::timeout(left, self.pods.changes().until(has_stopped)).await.ok();
            }
            for pod in active.iter().filter(|_| self.process.behaves(Behaviour::ShutdownWaitsForUnmount)) {
                // The real waits run side by side, so they all run out together.
                if self.volume_manager.wait_for_unmount(&pod.meta.uid).await.is_err() {
                    break;
                }
            }
        };
        time::timeout(period, ended).await.ok();
    }
}
