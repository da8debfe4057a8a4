//! One pod's worker: syncs it until it is deleted or has run to its end, stops its container, and waits for its volumes to go.

use std::sync::Arc;
use std::time::Duration;

use csilab_cluster::names::NAMESPACE;
use csilab_cluster::objects::{Pod, PodPhase, VolumeMode};
use csilab_sim::{Rng, Signal};

use super::Stage;
use super::container::CONTAINER;
use super::status::{PodStatus, StatusManager};
use crate::kubelet::Kubelet;
use crate::volumemanager::{MountState, World};

const VOLUME_POLL: Duration = Duration::from_millis(300);
const VOLUME_TIMEOUT: Duration = Duration::from_secs(123);
const TERMINATION_POLL: Duration = Duration::from_millis(100);
const RESYNC: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_secs(10);
const FIRST_RESTART_BACKOFF: Duration = Duration::from_secs(10);
const LONGEST_RESTART_BACKOFF: Duration = Duration::from_secs(300);

struct Worker {
    kubelet: Arc<Kubelet>,
    statuses: Arc<StatusManager>,
    pod: Arc<Pod>,
    /// Notified when the pod's stage changes or its container exits.
    signal: Signal,
    rng: Rng,
    status: PodStatus,
    last_sync: Option<Duration>,
    /// When its container was last restarted, and how long the next restart must wait.
    last_restart: Option<(Duration, Duration)>,
    exited_at: Option<Duration>,
}

/// A sync that did not get the pod running. The next comes sooner.
struct SyncFailed;

pub(super) async fn run(kubelet: Arc<Kubelet>, statuses: Arc<StatusManager>, pod: Arc<Pod>, signal: Signal) {
    let status = PodStatus { phase: pod.phase, container_running: pod.container_running, finished: false };
    let rng = kubelet.rng(&pod.meta.uid);
    let mut worker =
        Worker { kubelet, statuses, pod, signal, rng, status, last_sync: None, last_restart: None, exited_at: None };
    worker.sync_until_done().await;
    worker.terminate().await;
    worker.wait_for_volumes_to_go().await;
    worker.set_status(PodStatus { finished: true, ..worker.status });
    worker.kubelet.change_pods(|pods| drop(pods.workers.remove(&worker.pod.meta.uid)));
}

impl Worker {
    fn uid(&self) -> &str {
        &self.pod.meta.uid
    }

    fn is_deleted(&self) -> bool {
        self.kubelet.pods.lock().stage(self.uid()) != Stage::Syncing
    }

    fn set_status(&mut self, status: PodStatus) {
        if std::mem::replace(&mut self.status, status) != status {
            self.statuses.set(&self.pod, status);
        }
    }

    /// Each sync needs a relist newer than the last sync, which is why a container starts or stops in about 1 s.
    async fn wait_for_relist(&self) {
        if let Some(last_sync) = self.last_sync {
            self.kubelet.clock().until(self.kubelet.relist.after(last_sync)).await;
        }
    }

    async fn sync_until_done(&mut self) {
        let (kubelet, clock) = (self.kubelet.clone(), self.kubelet.clock());
        loop {
            self.wait_for_relist().await;
            if self.is_deleted() || kubelet.runtime.final_phase(&self.pod).is_some() {
                return;
            }
            let before = kubelet.runtime.status(self.uid());
            let outcome = self.sync().await;
            self.last_sync = Some(clock.now());
            kubelet.runtime.watch_exits(self.uid(), &self.signal);
            let period = self.rng.jitter(if outcome.is_ok() { RESYNC } else { RETRY }, 0.5);
            let (resync, after) = (clock.ticker(period, period), kubelet.runtime.status(self.uid()));
            // The next relist will report what this sync started, and that causes another.
            while after == before && !self.is_deleted() {
                let (watch, drivers) = (self.signal.watch(), kubelet.env.csi_drivers.changes().watch());
                // Syncing an idle pod again changes nothing, unless a volume has grown or is to be republished.
                let due = (outcome.is_err() || self.has_periodic_work()).then(|| resync.after(clock.now()));
                watch.changed_or(drivers.changed_or(clock.until(due))).await;
                if kubelet.runtime.status(self.uid()) != after {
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
        let Kubelet { world, plugins, volumes, .. } = &*self.kubelet;
        world.lock().desired.wishes_of(self.uid()).map(|wish| &wish.spec).any(|spec| {
            plugins.of(spec).requires_remount(spec)
                || volumes.get(&spec.name).is_some_and(|volume| volume.capacity > spec.capacity)
        })
    }

    async fn sync(&mut self) -> Result<(), SyncFailed> {
        let (kubelet, pod) = (self.kubelet.clone(), self.pod.clone());
        let (env, sandbox) = (&kubelet.env, kubelet.runtime.status(&pod.meta.uid));
        let status = sandbox.unwrap_or_default();
        let phase = if status.used { PodPhase::Running } else { self.status.phase };
        self.set_status(PodStatus { phase, container_running: status.running, finished: false });

        let directories =
            [env.layout.pod_volumes(self.uid(), VolumeMode::Filesystem), env.layout.pod(self.uid()) + "/plugins"];
        directories.iter().try_for_each(|directory| env.host.mkdir_all(directory)).map_err(|error| {
            env.events.warning(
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
                env.events.normal(&pod, "SandboxChanged", "Pod sandbox changed, it will be killed and re-created.");
            }
            tokio::time::sleep(self.rng.latency(250, 120..=600)).await;
            kubelet.runtime.start_sandbox(&pod);
        }
        if status.used {
            self.check_restart_backoff()?;
        }
        kubelet.start_container(&pod, &mut self.rng).await.map_err(|error| {
            env.events.warning(&pod, "Failed", &format!("Error: {error}"));
            SyncFailed
        })
    }

    /// The first restart is immediate; later ones wait 10 s, doubling to 5 min, until 10 min pass without one.
    fn check_restart_backoff(&mut self) -> Result<(), SyncFailed> {
        let now = self.kubelet.clock().now();
        let exited_at = *self.exited_at.get_or_insert(now);
        let wait = self
            .last_restart
            .filter(|(at, _)| exited_at.saturating_sub(*at) < 2 * LONGEST_RESTART_BACKOFF)
            .map(|(_, wait)| wait);
        if wait.is_some_and(|wait| now < exited_at + wait) {
            let (name, uid) = (&self.pod.meta.name, self.uid());
            let message = format!("Back-off restarting failed container {CONTAINER} in pod {name}_{NAMESPACE}({uid})");
            self.kubelet.env.events.warning(&self.pod, "BackOff", &message);
            return Err(SyncFailed);
        }
        self.last_restart =
            Some((now, wait.map_or(FIRST_RESTART_BACKOFF, |wait| LONGEST_RESTART_BACKOFF.min(wait * 2))));
        Ok(())
    }

    /// Polls the volume manager until `is_done` gives an answer or the time is up. Giving up cancels no operation.
    async fn poll<T>(&self, mut is_done: impl FnMut(&mut World) -> Option<T>) -> Option<T> {
        let polls = self.kubelet.clock().ticker(VOLUME_POLL, VOLUME_POLL);
        let answer = async {
            loop {
                let watch = self.kubelet.world_changed.watch();
                if let Some(answer) = is_done(&mut self.kubelet.world.lock()) {
                    return answer;
                }
                watch.changed().await;
                polls.tick().await;
            }
        };
        tokio::time::timeout(VOLUME_TIMEOUT, answer).await.ok()
    }

    async fn wait_for_mounts(&self) -> Result<(), SyncFailed> {
        let (uid, names) = (self.uid(), || self.pod.volumes.keys().map(String::as_str));
        self.kubelet.change_pods(|pods| pods.unprocessed.extend([uid.to_owned()]));
        let verdict = self.poll(|world| {
            let unmounted: Vec<&str> = names().filter(|name| world.actual.mounted(uid, name).is_none()).collect();
            let errors = world.desired.pop_errors(uid);
            if unmounted.is_empty() {
                return Some(Ok(()));
            }
            let errors = errors?;
            let wish = |name: &str| world.desired.wishes_of(uid).find(|wish| wish.outer_name == name);
            let is_unattached = |volume: &str| world.desired.volume(volume).is_some_and(|v| v.attachable) && world.actual.volume(volume).is_none();
            let unattached: Vec<&str> = names().filter(|name| wish(name).is_some_and(|wish| is_unattached(&wish.volume))).collect();
            let unprocessed: Vec<&str> = names().filter(|name| wish(name).is_none()).collect();
            let [unmounted, unattached, unprocessed] = [unmounted, unattached, unprocessed].map(|list| list.join(" "));
            Some(Err(format!(
                "Unable to attach or mount volumes: unmounted volumes=[{unmounted}], unattached volumes=[{unattached}], \
                 failed to process volumes=[{unprocessed}]: {errors}"
            )))
        });
        let verdict = tokio::select! {
            biased;
            () = self.signal.until(|| self.is_deleted()) => None,
            verdict = verdict => verdict,
        };
        // Only the populator's errors raise an event; a time-out raises none.
        verdict.ok_or(SyncFailed)?.map_err(|message| {
            self.kubelet.env.events.warning(&self.pod, "FailedMount", &message);
            SyncFailed
        })
    }

    async fn terminate(&mut self) {
        let (kubelet, pod) = (self.kubelet.clone(), self.pod.clone());
        if kubelet.pods.lock().stage(self.uid()) == Stage::Terminated {
            return;
        }
        let has_run = self.status.phase == PodPhase::Running
            || kubelet.runtime.status(self.uid()).is_some_and(|status| status.used);
        let phase = if has_run { PodPhase::Succeeded } else { PodPhase::Failed };
        let phase = kubelet.runtime.final_phase(&pod).unwrap_or(phase);
        kubelet.change_pods(|pods| pods.advance(&pod.meta.uid, Stage::Terminating));
        kubelet.kill_pod(&pod, &mut self.rng).await;
        kubelet.change_pods(|pods| pods.advance(&pod.meta.uid, Stage::Terminated));
        self.set_status(PodStatus { container_running: false, ..self.status });
        self.last_sync = Some(kubelet.clock().now());
        self.wait_for_relist().await;
        self.set_status(PodStatus { phase, ..self.status });
    }

    /// It does not wait for the unstage.
    async fn wait_for_volumes_to_go(&mut self) {
        let (kubelet, uid) = (self.kubelet.clone(), self.uid().to_owned());
        let none_mounted = |world: &mut World| {
            world.actual.mounts_of(&uid).all(|mount| mount.state != MountState::Mounted).then_some(())
        };
        while self.poll(none_mounted).await.is_none() {
            tokio::time::sleep(self.rng.jitter(RETRY, 0.5)).await;
        }
        let polls = kubelet.clock().ticker(TERMINATION_POLL, TERMINATION_POLL);
        loop {
            let (world, files) = (kubelet.world_changed.watch(), kubelet.env.host.changes().watch());
            if !kubelet.pod_volumes_exist(&uid) {
                return;
            }
            world.changed_or(files.changed()).await;
            polls.tick().await;
        }
    }
}
