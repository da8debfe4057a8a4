//! The local plugin: a directory or a device of one node. It is never attachable, and always device-mountable.

use std::sync::Arc;

use csilab_cluster::objects::{Pod, VolumeMode, VolumeSource};
use csilab_sim::Bug;
use csilab_sim::host::{FileKind, IfExists, is_within, parent};

use super::mount_utils::{bind, cleanup_mount_point, is_mount_point, mount_references};
use super::ownership::apply_fs_group;
use super::{MounterArgs, Result, Spec, TearDown, VolumeError, VolumePlugin};
use crate::layout::{LOCAL_PLUGIN, escape};
use crate::pause::PausePoint;
use crate::process::Process;

pub(super) struct LocalPlugin {
    pub process: Arc<Process>,
}

fn local_path(spec: &Spec) -> Result<&str> {
    match &spec.source {
        VolumeSource::Local { path, .. } if !path.is_empty() => Ok(path),
        _ => Err(VolumeError::fatal("local volume source is nil or local path is not set")),
    }
}

impl LocalPlugin {
    fn is_device_mount(&self, path: &str) -> bool {
        is_within(path, parent(&self.process.layout.local_device_mount("")))
    }

    /// Returns whether another pod has the volume, and warns if that pod's group differs.
    fn is_shared(&self, spec: &Spec, pod: &Pod, source: &str, group: u32) -> Result<bool> {
        let (host, pods) = (&self.process.host, self.process.layout.pods());
        let shared = mount_references(host, source)?.iter().any(|reference| is_within(reference, &pods));
        let current = host.ownership(source)?.group;
        if shared && current != group {
            let message = format!(
                "The requested fsGroup is {group}, but the volume {} has GID {current}. The volume may not be shareable.",
                spec.name
            );
            self.process.events.warning(pod, "AlreadyMountedVolume", &message);
        }
        Ok(shared)
    }
}

#[tonic::async_trait]
impl VolumePlugin for LocalPlugin {
    fn name(&self) -> &'static str {
        LOCAL_PLUGIN
    }

    fn unique_name(&self, spec: &Spec, _uid: &str) -> String {
        format!("{LOCAL_PLUGIN}/{}", spec.name)
    }

    fn can_device_mount(&self, _spec: &Spec) -> bool {
        true
    }

    /// Only a mounted device can be traced back. For a directory the path stays empty, so no mounter can be built.
    fn reconstruct(&self, name: &str, uid: &str, mode: VolumeMode) -> Result<Spec> {
        let mut path = None;
        if mode == VolumeMode::Filesystem {
            let references = mount_references(&self.process.host, &self.pod_mount_path(name, uid))?;
            if let Some(mount) = references.iter().find(|reference| self.is_device_mount(reference)) {
                path = self.process.host.device_mounted_at(mount)?;
            }
        }
        Ok(Spec::bare(
            name,
            VolumeSource::Local { path: path.unwrap_or_default(), node: self.process.host.name().into() },
            mode,
        ))
    }

    fn new_mounter(&self, spec: &Spec) -> Result<()> {
        self.device_mount_path(spec).map(drop)
    }

    fn device_mount_path(&self, spec: &Spec) -> Result<String> {
        let path = local_path(spec)?;
        match self.process.host.stat(path).if_exists()?.map(|stat| stat.kind) {
            None => Err(VolumeError::fatal(format_args!("path {path:?} does not exist"))),
            Some(FileKind::Directory) => Ok(path.into()),
            Some(FileKind::Device) => Ok(self.process.layout.local_device_mount(&spec.name)),
            Some(_) => Err(VolumeError::fatal("only directory and block device are supported")),
        }
    }

    fn pod_mount_path(&self, name: &str, uid: &str) -> String {
        self.process.layout.local_volume(uid, VolumeMode::Filesystem, name)
    }

    async fn mount_device(&self, spec: &Spec, _pod: &Pod) -> Result<()> {
        let (host, device, target) = (&self.process.host, local_path(spec)?, self.device_mount_path(spec)?);
        if !self.is_device_mount(&target) || is_mount_point(host, &target)? {
            return Ok(());
        }
        host.mkdir_all(&target)?;
        self.process.pause(PausePoint::BeforeStage, Some(&spec.name)).await;
        host.format_and_mount(device, &target, is_read_only(spec)).map_err(|error| {
            host.remove(&target).ok();
            let fs_type = if spec.usage.fs_type.is_empty() { "ext4" } else { &spec.usage.fs_type };
            VolumeError::fatal(format_args!(
                "local: failed to mount device {device} at {target} (fstype: {fs_type}), error {error}"
            ))
        })
    }

    async fn set_up(&self, spec: &Spec, pod: &Pod, _: MounterArgs) -> Result<()> {
        let (host, target) = (&self.process.host, self.pod_mount_path(&spec.name, &pod.meta.uid));
        let source = match self.process.sim().has(Bug::NoDeviceMountWithoutAttach) {
            true => local_path(spec)?.into(),
            false => self.device_mount_path(spec)?,
        };
        host.reach(&source).await;
        if is_mount_point(host, &target)? {
            return Ok(());
        }
        let shared = pod.fs_group.map(|group| self.is_shared(spec, pod, &source, group)).transpose()?;
        host.mkdir_all(&target)?;
        self.process.pause(PausePoint::BeforePublish, Some(&spec.name)).await;
        bind(host, &source, &target, is_read_only(spec)).inspect_err(|_| drop(host.remove(&target)))?;
        match pod.fs_group {
            Some(group) if !spec.read_only && shared == Some(false) => {
                Ok(apply_fs_group(host, &target, group, pod.fs_group_change_policy)?)
            }
            _ => Ok(()),
        }
    }

    fn new_unmounter(&self, name: &str, uid: &str) -> Result<TearDown> {
        let (host, target) = (self.process.host.clone(), self.pod_mount_path(name, uid));
        Ok(Box::pin(async move {
            host.reach(&target).await;
            cleanup_mount_point(&host, &target)
        }))
    }

    async fn unmount_device(&self, _name: &str, path: &str) -> Result<()> {
        if self.is_device_mount(path) { cleanup_mount_point(&self.process.host, path) } else { Ok(()) }
    }

    fn global_map_path(&self, name: &str) -> String {
        format!("{}/volumeDevices/{name}", self.process.layout.plugin(&escape(LOCAL_PLUGIN)))
    }

    async fn map_pod_device(&self, spec: &Spec, _pod: &Pod) -> Result<String> {
        local_path(spec).map(String::from)
    }
}

fn is_read_only(spec: &Spec) -> bool {
    spec.read_only || spec.usage.mount_options.iter().any(|option| option == "ro")
}
