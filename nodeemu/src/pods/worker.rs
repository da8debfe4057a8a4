//! The pod workers. Each syncs its pod until it is deleted or has run to its end, stops its containers, and waits for
//! its volumes to go.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use csilab_cluster::objects::{PersistentVolume, Pod, PodPhase, VolumeMode};
use csilab_cluster::{Informer, names};
use csilab_sim::{Rng, Signal, Ticker, time};

use super::actions::{self, PodActions};
use super::backoff::RestartBackoff;
use super::runtime_manager::{RuntimeManager, grace_period};
use super::status::{PodStatus, StatusManager};
use crate::container_runtime::{ContainerRuntime, ContainerState, RuntimeStatus};
use crate::pod_manager::{PodManager, WorkerState};
use crate::process::Process;
use crate::volume::Plugins;
use crate::volume_manager::{VolumeManager, WaitError};
use crate::watched::Watched;

const TERMINATION_POLL: Duration = Duration::from_millis(100);
const RESYNC: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_secs(10);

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
        if self.process.is_shutting_down() && !pods.contains(&pod.meta.uid) && !pod.has_ended() {
            pods.add_rejected(pod, self.runtime.status(&pod.meta.uid).is_alive());
            drop(pods);
            self.process.events.warning(pod, "NodeShutdown", "Pod was rejected as the node is shutting down.");
            let status = PodStatus { finished: true, ..PodStatus::stopped(PodPhase::Failed) };
            return self.statuses.set(pod, status);
        }
        if let Some(signal) = pods.add(pod) {
            self.process.tasks().spawn(run(self.clone(), pod.clone(), signal));
            self.pods.changes().notify();
        }
        if pod.meta.deleting {
            pods.request_termination(&pod.meta.uid, None);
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
    /// Notified when the pod's worker state changes or one of its containers exits.
    signal: Signal,
    rng: Rng,
    status: PodStatus,
    last_sync: Option<Duration>,
    /// By each container's place in the pod.
    backoffs: BTreeMap<usize, RestartBackoff>,
    /// Whether the kubelet has given the pod up for failed.
    is_rejected: bool,
}

/// A sync that did not get the pod running. The next comes sooner.
struct SyncFailed;

async fn run(shared: Arc<PodWorkers>, pod: Arc<Pod>, signal: Signal) {
    let status = PodStatus {
        phase: pod.phase,
        container_running: pod.container_running,
        partly_running: pod.partly_running,
        finished: false,
    };
    let rng = shared.process.rng(&pod.meta.uid);
    let mut worker =
        Worker { shared, pod, signal, rng, status, last_sync: None, backoffs: BTreeMap::new(), is_rejected: false };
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
            let is_woken = || self.last_sync.is_none() || !shared.pods.lock().sync_loop_hangs || self.is_deleted();
            shared.pods.changes().until(is_woken).await;
            let before = shared.runtime.status(self.uid());
            if self.is_deleted() || actions::has_run_to_its_end(&self.pod, &before) {
                return;
            }
            let outcome = self.sync(&before).await;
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
                let now = shared.runtime.status(self.uid());
                if now != after {
                    for place in (0..now.containers.len()).filter(|place| now.of(*place) != after.of(*place)) {
                        self.backoffs.entry(place).or_default().exited_at = Some(clock.now());
                    }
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

    async fn sync(&mut self, status: &RuntimeStatus) -> Result<(), SyncFailed> {
        let (shared, pod) = (self.shared.clone(), self.pod.clone());
        let (process, phase) = (&shared.process, actions::phase(&pod, status).unwrap_or(self.status.phase));
        let container_running = actions::all_run(&pod, status);
        let partly_running = !container_running && status.containers.contains(&ContainerState::Running);
        self.set_status(PodStatus { phase, container_running, partly_running, finished: false });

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
        let actions = PodActions::compute(&pod, status);
        if actions.create_sandbox {
            if status.sandbox.is_some() {
                process.events.normal(&pod, "SandboxChanged", "Pod sandbox changed, it will be killed and re-created.");
            }
            time::sleep(self.rng.latency(250, 120..=600)).await;
            shared.runtime.start_sandbox(&pod);
        }
        let mut outcome = Ok(());
        for place in actions.start {
            if self.start_container(place, status.of(place)).await.is_err() {
                outcome = Err(SyncFailed);
                if actions::is_one_shot(&pod, place) {
                    break;
                }
            }
        }
        outcome
    }

    async fn start_container(&mut self, place: usize, state: ContainerState) -> Result<(), SyncFailed> {
        let (process, pod) = (&self.shared.process, &self.pod);
        if state != ContainerState::Waiting
            && !self.backoffs.entry(place).or_default().admit_restart(process.clock().now())
        {
            let ((namespace, name), uid) = (names::split(&pod.meta.name), &pod.meta.uid);
            let container = &actions::container_at(pod, place).name;
            let message = format!("Back-off restarting failed container {container} in pod {name}_{namespace}({uid})");
            process.events.warning(pod, "BackOff", &message);
            return Err(SyncFailed);
        }
        self.shared.runtime_manager.start_container(pod, place, &mut self.rng).await.map_err(|error| {
            process.events.warning(pod, "Failed", &format!("Error: {error}"));
            SyncFailed
        })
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
        let grace = shared.pods.lock().take_grace_period(self.uid()).unwrap_or_else(|| grace_period(&pod));
        shared.pods.change(|pods| pods.advance(&pod.meta.uid, WorkerState::Terminating));
        shared.runtime_manager.kill_pod(&pod, grace, &mut self.rng).await;
        let phase = actions::final_phase(&pod, &shared.runtime.status(self.uid()));
        shared.pods.change(|pods| pods.advance(&pod.meta.uid, WorkerState::Terminated));
        self.set_status(PodStatus::stopped(self.status.phase));
        self.last_sync = Some(shared.process.clock().now());
        self.wait_for_relist().await;
        self.set_status(PodStatus { phase, ..self.status });
    }

    /// It does not wait for the unstage.
    async fn wait_for_volumes_to_go(&mut self) {
        let (shared, uid) = (self.shared.clone(), self.uid().to_owned());
        while shared.volume_manager.wait_for_unmount(&uid).await.is_err() {
            time::sleep(self.rng.jitter(RETRY, 0.5)).await;
        }
        let polls = shared.process.clock().ticker(TERMINATION_POLL, TERMINATION_POLL);
        loop {
            if let Some(path) = shared.volume_manager.hung_mount_on_disk(&uid) {
                shared.process.host.reach(&path).await;
            }
            let (volumes, files) = (shared.volume_manager.changes().watch(), shared.process.host.changes().watch());
            if !shared.volume_manager.pod_volumes_exist(&uid) {
                return;
            }
            volumes.changed_or(files.changed()).await;
            polls.tick().await;
        }
    }
}
