//! Starts and stops a pod's containers, each with its subPaths and its view of the volumes.

use std::sync::Arc;
use std::time::Duration;

use csilab_cluster::objects::{Pod, VolumeMode, VolumeMount};
use csilab_sim::host::IfExists;
use csilab_sim::{Rng, Signal, time};

use super::actions::{container_at, is_sidecar};
use crate::container_runtime::{Container, ContainerMount, ContainerRuntime, ContainerState, KILLED};
use crate::pause::PausePoint;
use crate::process::Process;
use crate::volume::{Plugins, Result, VolumeError, subpath};
use crate::volume_manager::VolumeManager;

const DEFAULT_GRACE_SECONDS: u32 = 30;
const SHORTEST_GRACE: Duration = Duration::from_secs(2);
const RUNTIME_TIMEOUT: Duration = Duration::from_secs(120);

pub(crate) struct RuntimeManager {
    pub process: Arc<Process>,
    pub runtime: Arc<ContainerRuntime>,
    pub plugins: Arc<Plugins>,
    pub volume_manager: Arc<VolumeManager>,
}

pub(super) fn grace_period(pod: &Pod) -> Duration {
    Duration::from_secs(pod.termination_grace_period_seconds.unwrap_or(DEFAULT_GRACE_SECONDS).into())
}

impl RuntimeManager {
    pub(super) async fn start_container(&self, pod: &Pod, place: usize, rng: &mut Rng) -> Result<()> {
        let (events, container) = (&self.process.events, container_at(pod, place));
        events.normal(pod, "Pulled", "Container image \"localhost/sleep:1\" already present on machine");
        let devices = container.devices.iter().map(|volume| VolumeMount::new(volume.clone(), None));
        let uses: Vec<VolumeMount> = container.mounts.iter().cloned().chain(devices).collect();
        let (name, mut paths) = (&container.name, Vec::new());
        for (index, mount) in uses.iter().enumerate() {
            paths.push(self.host_path(pod, name, index, mount).await?);
        }
        self.create_container(pod, place, &paths).await?;
        events.normal(pod, "Created", &format!("Created container: {name}"));
        self.process.pause(PausePoint::BeforeContainerStart, None).await;
        time::sleep(rng.latency(100, 50..=300)).await;

        let (host, mut mounts) = (&self.process.host, Vec::new());
        for (mount, host_path) in uses.into_iter().zip(paths) {
            // The runtime makes a missing mount source, so the container gets a directory on the node's own disk.
            if !container.devices.contains(&mount.volume) && host.stat(&host_path).if_exists()?.is_none() {
                host.mkdir_all(&host_path)?;
            }
            let read_only = mount.read_only || self.is_read_only(pod, &mount.volume);
            let view = host.view(&host_path, read_only)?;
            mounts.push(ContainerMount { volume: mount.volume, sub_path: mount.sub_path, host_path, view });
        }
        self.runtime.start_container(pod, place, Container { name: name.clone(), mounts }, container.runs_for);
        events.normal(pod, "Started", &format!("Started container {name}"));
        Ok(())
    }

    /// Of a volume with two names, the one that was mounted decides.
    fn is_read_only(&self, pod: &Pod, volume: &str) -> bool {
        let mounted = self.volume_manager.mounted_volume(&pod.meta.uid, volume).map(|spec| spec.read_only);
        mounted.unwrap_or_else(|| pod.volumes.get(volume).is_some_and(|volume| volume.read_only))
    }

    /// The runtime looks at each mount's source. While one hangs, it keeps the name from a second attempt.
    async fn create_container(&self, pod: &Pod, place: usize, paths: &[String]) -> Result<()> {
        let host = &self.process.host;
        let Some(hung) = paths.iter().find(|path| host.is_hung(path)) else { return Ok(()) };
        if !self.runtime.reserve(&pod.meta.uid, place) {
            return Err(VolumeError::fatal("failed to reserve container name"));
        }
        let created = time::timeout(RUNTIME_TIMEOUT, host.reach(hung)).await;
        created.map_err(|_| VolumeError::fatal("context deadline exceeded"))
    }

    async fn host_path(&self, pod: &Pod, container: &str, index: usize, mount: &VolumeMount) -> Result<String> {
        let (uid, volume) = (&pod.meta.uid, &mount.volume);
        let spec = self.volume_manager.mounted_volume(uid, volume).ok_or_else(|| {
            VolumeError::fatal(format_args!("cannot find volume {volume:?} to mount into container {container:?}"))
        })?;
        let plugin = self.plugins.of(&spec);
        if spec.is_block() {
            return Ok(self.process.layout.pod_volume(uid, VolumeMode::Block, plugin.name(), &spec.name));
        }
        let root = plugin.pod_mount_path(&spec.name, uid);
        let Some(sub_path) = &mount.sub_path else { return Ok(root) };
        // The event withholds the cause, which could tell a pod's author about the node's files.
        let failed = |what| {
            move |_| {
                VolumeError::fatal(format_args!(
                    "failed to {what} for volumeMount {volume:?} of container {container:?}"
                ))
            }
        };
        // The kubelet itself looks, with no time limit, so not even the pod's deletion ends this wait.
        self.process.host.reach(&root).await;
        let source = subpath::make(&self.process.host, &root, sub_path).map_err(failed("create subPath directory"))?;
        let target = format!("{}/{}/{container}/{index}", self.process.layout.pod_subpaths(uid), spec.name);
        subpath::bind(&self.process.host, &source, &target).map_err(failed("prepare subPath"))?;
        Ok(target)
    }

    /// Once begun it is not hurried, not even by a forced deletion. Sidecars go last, and the last of them first.
    pub(super) async fn kill_pod(&self, pod: &Pod, grace: Duration, rng: &mut Rng) {
        let (uid, clock) = (&pod.meta.uid, self.process.clock());
        let mut running = Vec::new();
        for (place, container) in self.runtime.containers(uid) {
            self.process.events.normal(pod, "Killing", &format!("Stopping container {}", container.name));
            running.push(place);
        }
        let is_alive = self.runtime.status(uid).is_alive();
        let (began, latency) =
            (clock.now(), if is_alive { rng.latency(170, 100..=400) } else { rng.latency(5, 1..=20) });
        let (sidecars, others): (Vec<usize>, Vec<usize>) = running.iter().partition(|place| is_sidecar(pod, **place));
        time::sleep(latency).await;
        self.stop_containers(pod, &others, began + grace.max(SHORTEST_GRACE) + latency).await;
        for place in sidecars.into_iter().rev() {
            let turn = clock.now().min(began + grace);
            clock.until(turn + latency).await;
            self.stop_containers(pod, &[place], (began + grace).max(turn + SHORTEST_GRACE) + latency).await;
        }
        self.runtime.remove_sandbox(uid);
    }

    /// Those that heed SIGTERM exit now. The others are killed at `deadline`, unless they have exited by then.
    async fn stop_containers(&self, pod: &Pod, places: &[usize], deadline: Duration) {
        let (uid, mut left) = (&pod.meta.uid, places.to_vec());
        let ignores_sigterm =
            |place| pod.init_containers.iter().chain(&pod.containers).nth(place).is_some_and(|it| it.ignores_sigterm);
        left.retain(|place| ignores_sigterm(*place) || !self.runtime.exit_container(uid, *place, 0));
        let any_runs = || left.iter().any(|place| self.runtime.status(uid).of(*place) == ContainerState::Running);
        if !any_runs() {
            return;
        }
        let exits = Signal::default();
        self.runtime.watch_exits(uid, &exits);
        let remaining = deadline.saturating_sub(self.process.clock().now());
        time::timeout(remaining, exits.until(|| !any_runs())).await.ok();
        left.iter().for_each(|place| _ = self.runtime.exit_container(uid, *place, KILLED));
    }
}
