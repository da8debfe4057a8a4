//! Kills containers and removes directories that belong to no pod. It never unmounts, and never calls a driver.

use std::sync::Arc;
use std::time::Duration;

use csilab_cluster::objects::VolumeMode;
use csilab_sim::host::{Errno, FileKind, IfExists, PathError};
use csilab_sim::{Host, Signal};

use super::Stage;
use crate::kubelet::Kubelet;
use crate::volume::mount_utils::is_mount_point;

const PERIOD: Duration = Duration::from_secs(2);

pub(super) async fn run(kubelet: Arc<Kubelet>) {
    let (ticker, work) = (kubelet.clock().ticker(PERIOD, PERIOD), Signal::default());
    [&kubelet.pods_changed, &kubelet.world_changed, kubelet.runtime.changes(), kubelet.env.host.changes()]
        .into_iter()
        .for_each(|source| work.follow(source));
    kubelet.pods_changed.until(|| kubelet.pods.lock().sources_ready).await;
    loop {
        ticker.tick().await;
        let watch = work.watch();
        kill_orphans(&kubelet);
        for uid in kubelet.env.host.list(&kubelet.env.layout.pods()).unwrap_or_default() {
            let is_known = kubelet.pods.lock().get(&uid).is_some()
                || kubelet.runtime.status(&uid).is_some_and(|status| status.alive);
            if !is_known
                && !kubelet.pod_volumes_exist(&uid)
                && let Err(error) = kubelet.remove_pod_directory(&uid)
            {
                tracing::info!(node = kubelet.node(), "orphaned pod {uid:?} found, but {error}");
            }
        }
        watch.changed().await;
    }
}

/// Stops the containers of pods that were force-deleted while no kubelet ran.
fn kill_orphans(kubelet: &Arc<Kubelet>) {
    for pod in kubelet.runtime.live_pods() {
        let mut pods = kubelet.pods.lock();
        if !pods.workers.contains_key(&pod.meta.uid) {
            pods.workers.insert(pod.meta.uid.clone(), (Stage::Terminating, Signal::default()));
            let this = kubelet.clone();
            kubelet.tasks().spawn(async move {
                this.kill_pod(&pod, &mut this.rng(&pod.meta.uid)).await;
                this.change_pods(|pods| drop(pods.workers.remove(&pod.meta.uid)));
            });
        }
    }
}

impl Kubelet {
    /// A failure to look counts as yes.
    pub(super) fn pod_volumes_exist(&self, uid: &str) -> bool {
        self.world.lock().actual.mounts_of(uid).next().is_some()
            || !self.mounts_on_disk(uid).is_ok_and(|mounts| mounts.is_empty())
    }

    pub(crate) fn mounts_on_disk(&self, uid: &str) -> Result<Vec<String>, PathError> {
        let mounted = |path: String| is_mount_point(&self.env.host, &path).map(|is| is.then_some(path)).transpose();
        self.volume_paths(uid)?.into_iter().filter_map(mounted).collect()
    }

    fn volume_paths(&self, uid: &str) -> Result<Vec<String>, PathError> {
        let (host, volumes, mut paths) =
            (&self.env.host, self.env.layout.pod_volumes(uid, VolumeMode::Filesystem), Vec::new());
        for directory in host.list(&volumes).if_exists()?.unwrap_or_default() {
            for name in host.list(&format!("{volumes}/{directory}"))? {
                paths.extend(self.plugins.by_directory(&directory).map(|plugin| plugin.pod_mount_path(&name, uid)));
            }
        }
        paths.retain(|path| host.stat(path).if_exists() != Ok(None));
        Ok(paths)
    }

    fn remove_pod_directory(&self, uid: &str) -> Result<(), PathError> {
        let (host, layout) = (&self.env.host, &self.env.layout);
        let mut outcomes: Vec<_> = self.volume_paths(uid)?.iter().map(|path| host.rmdir(path)).collect();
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
