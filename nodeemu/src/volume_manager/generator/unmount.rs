//! The operations that take a volume apart: for one pod, and then for the node. None of them raises an event.

use std::sync::Arc;

use csilab_cluster::objects::VolumeMode;
use csilab_sim::Bug;
use csilab_sim::host::IfExists;
use csilab_sim::trace::Phase;

use super::OperationGenerator;
use crate::pause::PausePoint;
use crate::volume::mount_utils::{cleanup_mount_point, mount_references};
use crate::volume::{Result, Spec, VolumeError, VolumePlugin, subpath};
use crate::volume_manager::actual::MountState;
use crate::volume_manager::executor::{During, Failure, NotStarted, Subject};

fn subject(volume: &str, spec_name: &str, uid: Option<&str>) -> Subject {
    Subject {
        volume: volume.into(),
        spec_name: spec_name.into(),
        uid: uid.map(String::from),
        per_pod: true,
        event: None,
    }
}

impl OperationGenerator {
    pub fn start_unmount(self: &Arc<Self>, volume: &str, spec: &Spec, uid: &str) -> Result<(), NotStarted> {
        match spec.is_block() {
            true => self.start_unmap(volume, spec, uid),
            false => self.start_unmount_filesystem(self.plugins.of(spec), volume, &spec.name, uid),
        }
    }

    /// It needs no spec, so it serves for a directory that could not be reconstructed too.
    pub fn start_unmount_filesystem(
        self: &Arc<Self>,
        plugin: &dyn VolumePlugin,
        volume: &str,
        name: &str,
        uid: &str,
    ) -> Result<(), NotStarted> {
        let subject = subject(volume, name, Some(uid));
        let tear_down =
            self.executor.prepared(&subject, plugin.new_unmounter(name, uid).during(Phase::NewUnmounter))?;
        let (this, volume, name, uid) = (self.clone(), subject.volume.clone(), name.to_owned(), uid.to_owned());
        self.executor.execute("volume_unmount", subject, async move {
            subpath::clean(&this.process, &uid, &name).await.during(Phase::CleanSubPaths)?;
            this.process.pause(PausePoint::BeforeUnpublish, Some(&name)).await;
            let outcome = tear_down.await;
            this.state.lock().actual.set_mount_state(&uid, &volume, state_after(&outcome));
            outcome.during(Phase::TearDown)
        })
    }

    fn start_unmap(self: &Arc<Self>, volume: &str, spec: &Spec, uid: &str) -> Result<(), NotStarted> {
        let (plugin, subject) = (self.plugins.of(spec), subject(volume, &spec.name, Some(uid)));
        let tear_down =
            self.executor.prepared(&subject, plugin.new_unmapper(&spec.name, Some(uid)).during(Phase::NewUnmapper))?;
        let link = self.process.layout.pod_volume(uid, VolumeMode::Block, plugin.name(), &spec.name);
        let bound = format!("{}/{uid}", plugin.global_map_path(&spec.name));
        let (this, volume, name, uid) = (self.clone(), volume.to_owned(), spec.name.clone(), uid.to_owned());
        self.executor.execute("unmap_volume", subject, async move {
            this.state.change(|state| state.actual.set_mount_state(&uid, &volume, MountState::Uncertain));
            this.check_map_path(&volume, &uid).during(Phase::UnmapBlockVolume)?;
            this.process.host.remove(&link).if_exists().during(Phase::UnmapBlockVolume)?;
            cleanup_mount_point(&this.process.host, &bound).during(Phase::UnmapBlockVolume)?;
            this.process.pause(PausePoint::BeforeUnpublish, Some(&name)).await;
            tear_down.await.during(Phase::UnmapPodDevice)?;
            this.state.lock().actual.set_mount_state(&uid, &volume, MountState::NotMounted);
            Ok(())
        })
    }

    pub fn start_unmount_device(self: &Arc<Self>, volume: &str, spec: Arc<Spec>) -> Result<(), NotStarted> {
        let (this, subject, volume) = (self.clone(), subject(volume, &spec.name, None), volume.to_owned());
        if !spec.is_block() {
            return self
                .executor
                .execute("unmount_device", subject, async move { this.unmount_device(&volume, &spec).await });
        }
        let plugin = self.plugins.of(&spec);
        let tear_down =
            self.executor.prepared(&subject, plugin.new_unmapper(&spec.name, None).during(Phase::NewDeviceUnmapper))?;
        let global = self.state.lock().actual.volume(&volume).and_then(|known| known.map_path.clone());
        let global = global.unwrap_or_else(|| plugin.global_map_path(&spec.name));
        self.executor.execute("unmap_device", subject, async move {
            // It looks for other pods' devices by the type of each entry. That is the type of the file under the bind,
            // so it finds none.
            this.process.host.children(&global).during(Phase::DeviceMapRefs)?;
            this.doubt_device(&volume);
            this.process.pause(PausePoint::BeforeUnstage, Some(&spec.name)).await;
            tear_down.await.during(Phase::TearDownDevice)?;
            this.process.host.remove_all(&global).during(Phase::RemoveMapPath)?;
            this.set_device_state(&volume, MountState::NotMounted);
            Ok(())
        })
    }

    async fn unmount_device(&self, volume: &str, spec: &Spec) -> Result<(), Failure> {
        let plugin = self.plugins.of(spec);
        let path = plugin.device_mount_path(spec).during(Phase::DeviceMountPath)?;
        self.process.host.reach(&path).await;
        self.check_no_references(&path).during(Phase::DeviceMountRefs)?;
        self.process.pause(PausePoint::BeforeUnstage, Some(&spec.name)).await;
        let outcome = plugin.unmount_device(&spec.name, &path).await;
        match outcome {
            Ok(()) => self.set_device_state(volume, MountState::NotMounted),
            Err(_) => self.doubt_device(volume),
        }
        outcome.during(Phase::UnmountDevice)
    }

    fn doubt_device(&self, volume: &str) {
        if !self.process.sim().has(Bug::FailedUnstageStillStaged) {
            self.set_device_state(volume, MountState::Uncertain);
        }
    }

    /// Under the bug an unmap takes its path from the actual state, where a device that is not mounted has none.
    fn check_map_path(&self, volume: &str, uid: &str) -> Result<()> {
        let is_unmounted =
            || self.state.lock().actual.volume(volume).is_some_and(|it| it.device == MountState::NotMounted);
        if self.process.sim().has(Bug::BlockPathLost) && is_unmounted() {
            return Err(VolumeError::fatal(format_args!(
                "blkUtil.DetachFileDevice failed. globalUnmapPath:, podUID: {uid}, bindMount: true: failed to unmap \
                 device from map path. mapPath is empty"
            )));
        }
        Ok(())
    }

    fn set_device_state(&self, volume: &str, state: MountState) {
        self.state.lock().actual.change_volume(volume, |volume| volume.device = state);
    }

    fn check_no_references(&self, path: &str) -> Result<()> {
        // A second view of the kubelet's own directory is no reference.
        let tail = path.find("/plugins/kubernetes.io/").map_or(path, |start| &path[start..]);
        let references = mount_references(&self.process.host, path)?;
        if references.iter().all(|reference| reference.contains(tail)) {
            return Ok(());
        }
        let list = references.join(" ");
        Err(VolumeError::fatal(format_args!(
            "the device mount path {path:?} is still mounted by other references [{list}]"
        )))
    }
}

/// Any error of a tear-down, `NotFound` included, leaves it uncertain.
fn state_after(tear_down: &Result<()>) -> MountState {
    if tear_down.is_ok() { MountState::NotMounted } else { MountState::Uncertain }
}
