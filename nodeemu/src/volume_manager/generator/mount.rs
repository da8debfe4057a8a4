//! The operations that set a volume up: verify the attachment, mount a filesystem, map a raw device.

use std::sync::Arc;

use csilab_cluster::objects::{AccessMode, Node, VolumeMode, VolumeSource};
use csilab_sim::Bug;
use csilab_sim::host::{FileKind, IfExists, parent};
use csilab_sim::trace::{Cause, Phase};

use super::OperationGenerator;
use crate::pause::PausePoint;
use crate::volume::mount_utils::bind;
use crate::volume::{ErrorClass, MounterArgs, Result, Spec, VolumeError, Wrap};
use crate::volume_manager::actual::{MountState, PodMount};
use crate::volume_manager::desired::VolumeToMount;
use crate::volume_manager::executor::{During, Failure, NotStarted, Subject};

impl OperationGenerator {
    pub fn start_verify(self: &Arc<Self>, to_mount: Arc<VolumeToMount>, attachable: bool) -> Result<(), NotStarted> {
        let (this, subject) = (self.clone(), Subject { per_pod: false, ..self.subject_of(&to_mount, None) });
        self.executor.execute("verify_controller_attached_volume", subject, async move {
            let claim = this.read_claim(&to_mount.spec).during(Phase::VerifyClaim)?;
            if attachable {
                let node = this.process.client.get::<Node>(this.process.node());
                let node = node.during(Phase::VerifyNode)?;
                if !node.volumes_attached.contains(&*to_mount.volume) {
                    return Err(VolumeError::fatal("not in volumesAttached")).during(Phase::VerifyAttached);
                }
            }
            let claim_size = claim.map_or(0, |claim| claim.status.capacity);
            let attachable = this.plugins.of(&to_mount.spec).can_attach(&to_mount.spec);
            this.state
                .lock()
                .actual
                .add_volume(&to_mount.volume, &to_mount.spec, attachable)
                .expansion
                .initialise(claim_size);
            Ok(())
        })
    }

    pub fn start_mount(self: &Arc<Self>, to_mount: Arc<VolumeToMount>) -> Result<(), NotStarted> {
        let (this, subject) = (self.clone(), self.subject_of(&to_mount, Some("FailedMount")));
        if !to_mount.spec.is_block() {
            return self.executor.execute("volume_mount", subject, async move { this.mount(&to_mount).await });
        }
        // A map is prepared before its back-off is looked at, so its file is written even for a refused attempt.
        self.executor.prepared(&subject, self.check_affinity(&to_mount.spec).during(Phase::MapNodeAffinity))?;
        let subject = self.subject_of(&to_mount, Some("FailedMapVolume"));
        let mapper = self.plugins.of(&to_mount.spec).new_mapper(&to_mount.spec);
        self.executor.prepared(&subject, mapper.during(Phase::NewMapper))?;
        self.executor.execute("map_volume", subject, async move { this.map(&to_mount).await })
    }

    async fn mount(&self, to_mount: &VolumeToMount) -> Result<(), Failure> {
        let (spec, plugin) = (&to_mount.spec, self.plugins.of(&to_mount.spec));
        self.check_affinity(spec).during(Phase::MountNodeAffinity)?;
        plugin.new_mounter(spec).during(Phase::NewMounter)?;
        self.check_single_pod(to_mount).during(Phase::SetUp)?;
        if plugin.can_attach(spec) {
            plugin.wait_for_attach(spec).await.during(Phase::MountWaitForAttach)?;
        }
        if self.mounts_device(spec) {
            self.stage_once(to_mount, plugin.mount_device(spec, &to_mount.pod)).await.during(Phase::MountDevice)?;
        }
        let args = self.state.lock().actual.mount(&to_mount.pod.meta.uid, &to_mount.volume).map(|known| MounterArgs {
            is_remount: known.remount && known.state == MountState::Mounted,
            is_reconstructed: known.reconstructed,
        });
        let published = plugin.set_up(spec, &to_mount.pod, args.unwrap_or_default()).await;
        published.inspect_err(|error| self.mark_failed(to_mount, error.class)).during(Phase::SetUp)?;
        self.process.pause(PausePoint::AfterPublish, Some(&spec.name)).await;
        self.finish_mount(to_mount, true).await.during(Phase::MountExpand)
    }

    async fn map(&self, to_mount: &VolumeToMount) -> Result<(), Failure> {
        let (spec, plugin) = (&to_mount.spec, self.plugins.of(&to_mount.spec));
        self.check_single_pod(to_mount).during(Phase::SetUpDevice)?;
        if plugin.can_attach(spec) {
            plugin.wait_for_attach(spec).await.during(Phase::MapWaitForAttach)?;
        }
        let staged = self.stage_once(to_mount, plugin.set_up_device(spec)).await.during(Phase::SetUpDevice)?;
        let global = plugin.global_map_path(&spec.name);
        self.state.lock().actual.change_volume(&to_mount.volume, |volume| volume.map_path = Some(global.clone()));
        let device = plugin.map_pod_device(spec, &to_mount.pod).await;
        let device = device.inspect_err(|error| self.mark_failed(to_mount, error.class)).during(Phase::MapPodDevice)?;
        self.process.pause(PausePoint::AfterPublish, Some(&spec.name)).await;

        let uid = &to_mount.pod.meta.uid;
        let link = self.process.layout.pod_volume(uid, VolumeMode::Block, plugin.name(), &spec.name);
        let mapped = self.process.host.lstat(&device).during(Phase::EvalHostSymlinks).and_then(|_| {
            let (failed, directory) = (format!("blkUtil.MapDevice failed. devicePath: {device}"), parent(&link));
            let binding = format_args!("{failed}, globalMapPath:{global}, podUID: {uid}, bindMount: true");
            let bound = self.bind_device(&device, &format!("{global}/{uid}")).wrap(ErrorClass::Uncertain, binding);
            let name = &spec.name;
            let linking =
                format_args!("{failed}, podVolumeMapPath:{directory}, volumeMapName: {name}, bindMount: false");
            bound
                .and_then(|()| self.link_device(&device, &link).wrap(ErrorClass::Uncertain, linking))
                .during(Phase::MapBlockVolume)
        });
        mapped.inspect_err(|_| self.mark_failed(to_mount, ErrorClass::Uncertain))?;
        for (key, path) in [("globalMapPath", global.as_str()), ("volumeMapPath", parent(&link))] {
            let message = format!("MapVolume.MapPodDevice succeeded for volume {:?} {key} {path:?}", spec.name);
            self.process.events.normal(&to_mount.pod, "SuccessfulMountVolume", &message);
        }
        self.state
            .lock()
            .actual
            .change_volume(&to_mount.volume, |volume| volume.expansion.last_mapped = Some(uid.clone()));
        self.finish_mount(to_mount, staged).await.during(Phase::MapExpand)
    }

    fn make_map_path(&self, directory: &str) -> Result<()> {
        self.process.host.mkdir_all(directory).wrap(ErrorClass::Uncertain, format_args!("failed to mkdir {directory}"))
    }

    /// In the global map directory.
    fn bind_device(&self, device: &str, bound: &str) -> Result<()> {
        let host = &self.process.host;
        self.make_map_path(parent(bound))?;
        let existing = host.stat(bound).if_exists()?;
        if existing.is_none() {
            host.write(bound, b"")?;
        }
        // Without root a real driver can only publish a plain file, so a mounted one counts as a device.
        if existing.is_none_or(|stat| stat.kind != FileKind::Device && !stat.is_mount_point) {
            bind(host, device, bound, false)?;
        }
        Ok(())
    }

    /// In the pod's directory.
    fn link_device(&self, device: &str, link: &str) -> Result<()> {
        let host = &self.process.host;
        self.make_map_path(parent(link))?;
        host.remove(link).if_exists()?;
        Ok(host.symlink(device, link)?)
    }

    /// Runs `stage` unless the device is known to be mounted, and records the result. Returns whether it ran.
    async fn stage_once(&self, to_mount: &VolumeToMount, stage: impl Future<Output = Result<()>>) -> Result<bool> {
        if self.state.lock().actual.volume(&to_mount.volume).is_some_and(|volume| volume.device == MountState::Mounted)
        {
            return Ok(false);
        }
        let outcome = stage.await;
        let keeps_reconstructed = !(to_mount.spec.is_block() && self.process.sim().has(Bug::BlockPathLost));
        self.state.lock().actual.change_volume(&to_mount.volume, |volume| {
            volume.device = match &outcome {
                Ok(()) => MountState::Mounted,
                Err(error) => volume.device.after(error.class, volume.reconstructed && keeps_reconstructed),
            }
        });
        if outcome.is_ok() {
            self.process.pause(PausePoint::AfterStage, Some(&to_mount.spec.name)).await;
        }
        outcome.map(|()| true)
    }

    fn mark_failed(&self, to_mount: &VolumeToMount, error: ErrorClass) {
        let (actual, uid) = (&mut self.state.lock().actual, &to_mount.pod.meta.uid);
        let known = actual.mount(uid, &to_mount.volume).cloned();
        let known =
            known.unwrap_or_else(|| PodMount::new(&to_mount.outer_name, &to_mount.spec, MountState::NotMounted));
        actual.set_mount(
            uid,
            &to_mount.volume,
            PodMount { state: known.state.after(error, known.reconstructed), ..known },
        );
    }

    /// A failed expansion fails the mount, and leaves it uncertain.
    async fn finish_mount(&self, to_mount: &VolumeToMount, staged: bool) -> Result<()> {
        let outcome = self.expand_during_mount(to_mount, staged).await;
        let (actual, uid) = (&mut self.state.lock().actual, &to_mount.pod.meta.uid);
        let state = if outcome.is_ok() { MountState::Mounted } else { MountState::Uncertain };
        let reconstructed =
            outcome.is_err() && actual.mount(uid, &to_mount.volume).is_some_and(|mount| mount.reconstructed);
        actual.set_mount(
            uid,
            &to_mount.volume,
            PodMount { reconstructed, ..PodMount::new(&to_mount.outer_name, &to_mount.spec, state) },
        );
        outcome
    }

    fn check_affinity(&self, spec: &Spec) -> Result<()> {
        let (name, node) = (self.process.node(), self.nodes.get(self.process.node()));
        if node.is_none() && self.nodes.has_synced() && !spec.inline {
            return Err(VolumeError::fatal(format_args!("error retrieving node: node {name:?} not found")));
        }
        let fits = match &spec.source {
            VolumeSource::Local { node, .. } => node == name,
            VolumeSource::Csi(_) => node.unwrap_or_default().satisfies(&spec.node_affinity),
        };
        if fits { Ok(()) } else { Err(VolumeError::fatal("no matching NodeSelectorTerms")) }
    }

    fn check_single_pod(&self, to_mount: &VolumeToMount) -> Result<()> {
        let state = self.state.lock();
        let taken = state
            .actual
            .volume(&to_mount.volume)
            .is_some_and(|volume| volume.is_used_by_other_than(&to_mount.pod.meta.uid));
        if taken && to_mount.spec.usage.access_mode == AccessMode::ReadWriteOncePod {
            let message = "volume uses the ReadWriteOncePod access mode and is already in use by another pod";
            return Err(VolumeError::new(ErrorClass::Transient, message).because(Cause::SinglePodConflict));
        }
        Ok(())
    }
}
