//! Starts and stops a pod's container, with its subPaths and its view of each volume.

use std::sync::Arc;

use csilab_cluster::objects::{Pod, VolumeMode, VolumeMount};
use csilab_sim::Rng;
use csilab_sim::host::IfExists;

use crate::container_runtime::{ContainerMount, ContainerRuntime};
use crate::pause::PausePoint;
use crate::process::Process;
use crate::volume::{Plugins, Result, VolumeError, subpath};
use crate::volume_manager::VolumeManager;

pub(super) const CONTAINER: &str = "main";

pub(crate) struct RuntimeManager {
    pub process: Arc<Process>,
    pub runtime: Arc<ContainerRuntime>,
    pub plugins: Arc<Plugins>,
    pub volume_manager: Arc<VolumeManager>,
}

impl RuntimeManager {
    pub(super) async fn start_container(&self, pod: &Pod, rng: &mut Rng) -> Result<()> {
        let events = &self.process.events;
        events.normal(pod, "Pulled", "Container image \"localhost/sleep:1\" already present on machine");
        let devices = pod.devices.iter().map(|volume| VolumeMount::new(volume.clone(), None));
        let uses: Vec<VolumeMount> = pod.mounts.iter().cloned().chain(devices).collect();
        let paths: Vec<String> =
            uses.iter().enumerate().map(|(index, mount)| self.host_path(pod, index, mount)).collect::<Result<_>>()?;
        events.normal(pod, "Created", "Created container: main");
        self.process.pause(PausePoint::BeforeContainerStart, None).await;
        tokio::time::sleep(rng.latency(100, 50..=300)).await;

        let (host, mut mounts) = (&self.process.host, Vec::new());
        for (mount, host_path) in uses.into_iter().zip(paths) {
            // The runtime makes a missing mount source, so the container gets a directory on the node's own disk.
            if !pod.devices.contains(&mount.volume) && host.stat(&host_path).if_exists()?.is_none() {
                host.mkdir_all(&host_path)?;
            }
            let view = host.view(&host_path, pod.volumes.get(&mount.volume).is_some_and(|volume| volume.read_only))?;
            mounts.push(ContainerMount { volume: mount.volume, sub_path: mount.sub_path, host_path, view });
        }
        self.runtime.start_container(pod, mounts);
        events.normal(pod, "Started", "Started container main");
        Ok(())
    }

    fn host_path(&self, pod: &Pod, index: usize, mount: &VolumeMount) -> Result<String> {
        let (uid, volume) = (&pod.meta.uid, &mount.volume);
        let spec = self.volume_manager.mounted_volume(uid, volume).ok_or_else(|| {
            VolumeError::fatal(format_args!("cannot find volume {volume:?} to mount into container {CONTAINER:?}"))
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
                    "failed to {what} for volumeMount {volume:?} of container {CONTAINER:?}"
                ))
            }
        };
        let source = subpath::make(&self.process.host, &root, sub_path).map_err(failed("create subPath directory"))?;
        let target = format!("{}/{}/{CONTAINER}/{index}", self.process.layout.pod_subpaths(uid), spec.name);
        subpath::bind(&self.process.host, &source, &target).map_err(failed("prepare subPath"))?;
        Ok(target)
    }

    pub(super) async fn kill_pod(&self, pod: &Pod, rng: &mut Rng) {
        let status = self.runtime.status(&pod.meta.uid).unwrap_or_default();
        if status.running {
            self.process.events.normal(pod, "Killing", "Stopping container main");
        }
        tokio::time::sleep(if status.alive { rng.latency(170, 100..=400) } else { rng.latency(5, 1..=20) }).await;
        self.runtime.remove_sandbox(&pod.meta.uid);
    }
}
