//! The pod workers. Each syncs its pod until it is deleted or has run to its end, stops its container, and waits for
//! its volumes to go.

use std::sync::Arc;
use std::time::Duration;

use csilab_cluster::Informer;
use csilab_cluster::names::NAMESPACE;
use csilab_cluster::objects::{PersistentVolume, Pod, PodPhase, VolumeMode};
use csilab_sim::{Rng, Signal, Ticker};

use super::runtime_manager::{CONTAINER, RuntimeManager};
use super::status::{PodStatus, StatusManager};
use crate::container_runtime::ContainerRuntime;
use crate::pod_manager::{PodManager, WorkerState};
use crate::process::Process;
use crate::volume::Plugins;
use crate::volume_manager::{VolumeManager, WaitError};
use crate::watched::Watched;

const TERMINATION_POLL: Duration = Duration::from_millis(100);
const RESYNC: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_secs(10);
const FIRST_RESTART_BACKOFF: Duration = Duration::from_secs(10);
const LONGEST_RESTART_BACKOFF: Duration = Duration::from_secs(300);

/// Starts a worker for each pod, and holds what the workers share.
pub(crate) struct PodWorkers {
    pub process: Arc<Process>,
    pub pods: Arc<Watched<PodManager>>,
    pub statuses: Arc<StatusManager>,
    pub runtime: Arc<ContainerRuntime>,
    pub runtime_manager: Arc<RuntimeManager>,
    pub volume_manager: Arc<VolumeManager>,
    pub plugins: Arc<Plugins>,
    /// No part of a real kubelet: it tells when the periodic sync of an idle pod would find a volume grown.
    pub persistent_volumes: Informer<PersistentVolume>,
    /// The moments at which the kubelet learns what its containers are doing.
    pub relist: Ticker,
}

impl PodWorkers {
    /// Starts the worker of a pod that is new, and tells it if the pod is being deleted.
    pub(super) fn update_pod(self: &Arc<Self>, pod: &Arc<Pod>) {
        let mut pods = self.pods.lock();
        if let Some(signal) = pods.add(pod) {
            self.process.tasks().spawn(run(self.clone(), pod.clone(), signal));
            self.pods.changes().notify();
        }
        if pod.meta.deleting {
            pods.advance(&pod.meta.uid, WorkerState::TerminationRequested);
        }
    }

    /// Has each idle worker consider whether its next periodic sync would find anything.
    pub async fn wake_for_expansions(self: Arc<Self>) {
        let volumes = &self.persistent_volumes;
        loop {
            let watch = volumes.changes().watch();
            if volumes.take_changed().iter().any(|name| volumes.get(name).is_some_and(|volume| volume.expanded)) {
                self.pods.lock().wake_workers();
            }
            watch.changed().await;
        }
    }
}

struct Worker {
    shared: Arc<PodWorkers>,
    pod: Arc<Pod>,
    /// Notified when the pod's worker state changes or its container exits.
    signal: Signal,
    rng: Rng,
    status: PodStatus,
    last_sync: Option<Duration>,
    /// When its container was last restarted, and how long the next restart must wait.
    last_restart: Option<(Duration, Duration)>,
    exited_at: Option<Duration>,
    /// Whether the kubelet has given the pod up for failed.
    is_rejected: bool,
}

/// A sync that did not get the pod running. The next comes sooner.
struct SyncFailed;

async fn run(shared: Arc<PodWorkers>, pod: Arc<Pod>, signal: Signal) {
    let status = PodStatus { phase: pod.phase, container_running: pod.container_running, finished: false };
    let rng = shared.process.rng(&pod.meta.uid);
    let mut worker = Worker {
        shared,
        pod,
        signal,
        rng,
        status,
        last_sync: None,
        last_restart: None,
        exited_at: None,
        is_rejected: false,
    };
    worker.sync_until_done().await;
    worker.terminate().await;
    worker.wait_for_volumes_to_go().await;
    worker.set_status(PodStatus { finished: true, ..worker.status });
    worker.shared.pods.change(|pods| pods.remove_worker(&worker.pod.meta.uid));
}

impl Worker {
    fn uid(&self) -> &str {
        &self.pod.meta.uid
    }

    fn is_deleted(&self) -> bool {
        self.shared.pods.lock().worker_state(self.uid()) != WorkerState::Syncing
    }

    fn set_status(&mut self, status: PodStatus) {
        if std::mem::replace(&mut self.status, status) != status {
            self.shared.statuses.set(&self.pod, status);
        }
    }

    /// Each sync needs a relist newer than the last sync, which is why a container starts or stops in about 1 s.
    async fn wait_for_relist(&self) {
        if let Some(last_sync) = self.last_sync {
            self.shared.process.clock().until(self.shared.relist.after(last_sync)).await;
        }
    }

    async fn sync_until_done(&mut self) {
        let (shared, clock) = (self.shared.clone(), self.shared.process.clock());
        loop {
            self.wait_for_relist().await;
            if self.is_deleted() || shared.runtime.final_phase(&self.pod).is_some() {
                return;
            }
            let before = shared.runtime.status(self.uid());
            let outcome = self.sync().await;
            self.last_sync = Some(clock.now());
            if self.is_rejected {
                return;
            }
            shared.runtime.watch_exits(self.uid(), &self.signal);
            let period = self.rng.jitter(if outcome.is_ok() { RESYNC } else { RETRY }, 0.5);
            let (resync, after) = (clock.ticker(period, period), shared.runtime.status(self.uid()));
            // The next relist will report what this sync started, and that causes another.
            while after == before && !self.is_deleted() {
                let (watch, drivers) = (self.signal.watch(), shared.plugins.changes().watch());
                // Syncing an idle pod again changes nothing, unless a volume has grown or is to be republished.
                let due = (outcome.is_err() || self.has_periodic_work()).then(|| resync.after(clock.now()));
                watch.changed_or(drivers.changed_or(clock.until(due))).await;
                if shared.runtime.status(self.uid()) != after {
                    self.exited_at = Some(clock.now());
                    self.last_sync = Some(clock.now());
                    break;
                } else if due.is_some_and(|due| clock.now() >= due) {
                    break;
                }
            }
        }
    }

    fn has_periodic_work(&self) -> bool {
        let PodWorkers { volume_manager, plugins, persistent_volumes: volumes, .. } = &*self.shared;
        volume_manager.wants_any(self.uid(), |spec| {
            plugins.of(spec).requires_remount(spec)
                || volumes.get(&spec.name).is_some_and(|volume| volume.capacity > spec.capacity)
        })
    }

    async fn sync(&mut self) -> Result<(), SyncFailed> {
        let (shared, pod) = (self.shared.clone(), self.pod.clone());
        let (process, sandbox) = (&shared.process, shared.runtime.status(&pod.meta.uid));
        let status = sandbox.unwrap_or_default();
        let phase = if status.used { PodPhase::Running } else { self.status.phase };
        self.set_status(PodStatus { phase, container_running: status.running, finished: false });

        let directories = [
            process.layout.pod_volumes(self.uid(), VolumeMode::Filesystem),
            process.layout.pod(self.uid()) + "/plugins",
        ];
        directories.iter().try_for_each(|directory| process.host.mkdir_all(directory)).map_err(|error| {
            process.events.warning(
                &pod,
                "FailedToMakePodDataDirectories",
                &format!("error making pod data directories: {error}"),
            );
            SyncFailed
        })?;
        self.wait_for_mounts().await?;
        if status.running {
            return Ok(());
        } else if !status.alive {
            if sandbox.is_some() {
                process.events.normal(&pod, "SandboxChanged", "Pod sandbox changed, it will be killed and re-created.");
            }
            tokio::time::sleep(self.rng.latency(250, 120..=600)).await;
            shared.runtime.start_sandbox(&pod);
        }
        if status.used {
            self.check_restart_backoff()?;
        }
        shared.runtime_manager.start_container(&pod, &mut self.rng).await.map_err(|error| {
            process.events.warning(&pod, "Failed", &format!("Error: {error}"));
            SyncFailed
        })
    }

    /// The first restart is immediate; later ones wait 10 s, doubling to 5 min, until 10 min pass without one.
    fn check_restart_backoff(&mut self) -> Result<(), SyncFailed> {
        let now = self.shared.process.clock().now();
        let exited_at = *self.exited_at.get_or_insert(now);
        let wait = self
            .last_restart
            .filter(|(at, _)| exited_at.saturating_sub(*at) < 2 * LONGEST_RESTART_BACKOFF)
            .map(|(_, wait)| wait);
        if wait.is_some_and(|wait| now < exited_at + wait) {
            let (name, uid) = (&self.pod.meta.name, self.uid());
            let message = format!("Back-off restarting failed container {CONTAINER} in pod {name}_{NAMESPACE}({uid})");
            self.shared.process.events.warning(&self.pod, "BackOff", &message);
            return Err(SyncFailed);
        }
        self.last_restart =
            Some((now, wait.map_or(FIRST_RESTART_BACKOFF, |wait| LONGEST_RESTART_BACKOFF.min(wait * 2))));
        Ok(())
    }

    async fn wait_for_mounts(&mut self) -> Result<(), SyncFailed> {
        self.shared.pods.change(|pods| pods.reprocess(self.uid()));
        let outcome = tokio::select! {
            biased;
            () = self.signal.until(|| self.is_deleted()) => return Err(SyncFailed),
            outcome = self.shared.volume_manager.wait_for_attach_and_mount(&self.pod) => outcome,
        };
        let events = &self.shared.process.events;
        match &outcome {
            Err(error @ WaitError::Populator(..)) => {
                events.warning(&self.pod, "FailedMount", &format!("Unable to attach or mount volumes: {error}"))
            }
            Err(error @ WaitError::AttachLimit(..)) => {
                events.warning(&self.pod, "VolumeAttachmentLimitExceeded", &error.to_string());
                self.is_rejected = true;
            }
            // A time-out raises no event.
            Err(WaitError::TimedOut) | Ok(()) => {}
        }
        outcome.map_err(|_| SyncFailed)
    }

    async fn terminate(&mut self) {
        let (shared, pod) = (self.shared.clone(), self.pod.clone());
        if shared.pods.lock().worker_state(self.uid()) == WorkerState::Terminated {
            return;
        }
        let has_run = self.status.phase == PodPhase::Running
            || shared.runtime.status(self.uid()).is_some_and(|status| status.used);
        let phase = if has_run { PodPhase::Succeeded } else { PodPhase::Failed };
        let phase = shared.runtime.final_phase(&pod).unwrap_or(phase);
        shared.pods.change(|pods| pods.advance(&pod.meta.uid, WorkerState::Terminating));
        shared.runtime_manager.kill_pod(&pod, &mut self.rng).await;
        shared.pods.change(|pods| pods.advance(&pod.meta.uid, WorkerState::Terminated));
        self.set_status(PodStatus { container_running: false, ..self.status });
        self.last_sync = Some(shared.process.clock().now());
        self.wait_for_relist().await;
        self.set_status(PodStatus { phase, ..self.status });
    }

    /// It does not wait for the unstage.
    async fn wait_for_volumes_to_go(&mut self) {
        let (shared, uid) = (self.shared.clone(), self.uid().to_owned());
        while shared.volume_manager.wait_for_unmount(&uid).await.is_err() {
            tokio::time::sleep(self.rng.jitter(RETRY, 0.5)).await;
        }
        let polls = shared.process.clock().ticker(TERMINATION_POLL, TERMINATION_POLL);
        loop {
            let (volumes, files) = (shared.volume_manager.changes().watch(), shared.process.host.changes().watch());
            if !shared.volume_manager.pod_volumes_exist(&uid) {
                return;
            }
            volumes.changed_or(files.changed()).await;
            polls.tick().await;
        }
    }
}
