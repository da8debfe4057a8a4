//! Kills containers and removes directories that belong to no pod. It never unmounts, and never calls a driver.

use std::sync::Arc;
use std::time::Duration;

use csilab_cluster::objects::VolumeMode;
use csilab_sim::host::{Errno, FileKind, IfExists, PathError};
use csilab_sim::{Host, Signal};

use super::runtime_manager::RuntimeManager;
use crate::container_runtime::ContainerRuntime;
use crate::pod_manager::PodManager;
use crate::process::Process;
use crate::volume_manager::VolumeManager;
use crate::watched::Watched;

const PERIOD: Duration = Duration::from_secs(2);
const ORPHAN_GRACE: Duration = Duration::from_secs(1);
/// A real node's default limit. Beyond it the passes get rarer as they get longer.
const MOST_PODS: usize = 110;

pub(crate) struct Housekeeping {
    pub process: Arc<Process>,
    pub pods: Arc<Watched<PodManager>>,
    pub runtime: Arc<ContainerRuntime>,
    pub runtime_manager: Arc<RuntimeManager>,
    pub volume_manager: Arc<VolumeManager>,
}

impl Housekeeping {
    pub async fn run(self) {
        let process = &self.process;
        let (ticker, work) = (process.clock().ticker(PERIOD, PERIOD), Signal::default());
        [self.pods.changes(), self.volume_manager.changes(), self.runtime.changes(), process.host.changes()]
            .into_iter()
            .for_each(|source| work.follow(source));
        self.pods.changes().until(|| self.pods.lock().sources_ready).await;
        loop {
            ticker.tick().await;
            let watch = work.watch();
            self.reach_orphaned_mounts().await;
            self.kill_orphans();
            let directories = process.host.list(&process.layout.pods()).unwrap_or_default();
            let passes_left_out = directories.len().saturating_sub(1) / MOST_PODS;
            for uid in directories {
                if !self.is_known(&uid)
                    && !self.volume_manager.pod_volumes_exist(&uid)
                    && let Err(error) = self.remove_pod_directory(&uid)
                {
                    tracing::info!(node = process.node(), "orphaned pod {uid:?} found, but {error}");
                }
            }
            for _ in 0..passes_left_out {
                ticker.tick().await;
            }
            watch.changed().await;
        }
    }

    fn is_known(&self, uid: &str) -> bool {
        self.pods.lock().contains(uid) || self.runtime.status(uid).is_alive()
    }

    /// A pass looks at each mount that a pod has left and the volume manager does not know, and so hangs with it.
    async fn reach_orphaned_mounts(&self) {
        let Process { host, layout, .. } = &*self.process;
        if !host.has_hangs() {
            return;
        }
        for uid in host.list(&layout.pods()).unwrap_or_default().iter().filter(|uid| !self.is_known(uid)) {
            if let Some(path) = self.volume_manager.hung_mount_on_disk(uid) {
                self.pods.lock().sync_loop_hangs = true;
                host.reach(&path).await;
                self.pods.change(|pods| pods.sync_loop_hangs = false);
            }
        }
    }

    /// Stops the containers of pods that were force-deleted while no kubelet ran.
    fn kill_orphans(&self) {
        for pod in self.runtime.live_pods() {
            if self.pods.lock().adopt_orphan(&pod.meta.uid) {
                let (pods, runtime_manager) = (self.pods.clone(), self.runtime_manager.clone());
                let mut rng = self.process.rng(&pod.meta.uid);
                self.process.tasks().spawn(async move {
                    runtime_manager.kill_pod(&pod, ORPHAN_GRACE, &mut rng).await;
                    pods.change(|pods| pods.remove_worker(&pod.meta.uid));
                });
            }
        }
    }

    fn remove_pod_directory(&self, uid: &str) -> Result<(), PathError> {
        let (host, layout) = (&self.process.host, &self.process.layout);
        let mut outcomes: Vec<_> =
            self.volume_manager.volume_paths_on_disk(uid)?.iter().map(|path| host.rmdir(path)).collect();
        for volume in host.children(&layout.pod_subpaths(uid))? {
            for container in host.children(&volume)? {
                outcomes.extend(host.children(&container)?.iter().map(|target| host.remove(target)));
            }
        }
        outcomes.push(remove_directories(host, &layout.pod_volumes(uid, VolumeMode::Filesystem)));
        outcomes.into_iter().try_for_each(|outcome| outcome)?;
        host.remove_all(&layout.pod(uid))
    }
}

/// Uses `rmdir` only, lest it delete a volume's data. So any file, even a leftover `vol_data.json`, defeats it.
fn remove_directories(host: &Host, path: &str) -> Result<(), PathError> {
    match host.lstat(path).if_exists()? {
        None => Ok(()),
        Some(stat) if stat.kind != FileKind::Directory => Err(PathError::new("rmdir", path, Errno::ENOTDIR)),
        Some(stat) if stat.is_mount_point => Err(PathError::new("rmdir", path, Errno::EBUSY)),
        Some(_) => {
            let outcomes: Vec<_> = host.children(path)?.iter().map(|child| remove_directories(host, child)).collect();
            outcomes.into_iter().try_for_each(|outcome| outcome)?;
            host.rmdir(path)
        }
    }
}
