//! The operations that set a volume up: verify the attachment, mount a filesystem, map a raw device.

use std::sync::Arc;

use csilab_cluster::objects::{AccessMode, Node, PersistentVolumeClaim, VolumeMode, VolumeSource};
use csilab_sim::Bug;
use csilab_sim::host::{FileKind, IfExists, parent};
use csilab_sim::trace::{Cause, Phase};

use super::actual::{MountState, PodMount};
use super::desired::VolumeToMount;
use super::executor::{During, Failure, NotStarted, Subject};
use crate::PausePoint;
use crate::kubelet::Kubelet;
use crate::volume::mount_utils::bind;
use crate::volume::{Class, Result, Spec, VolumeError, Wrap};

impl Kubelet {
    /// Whether a volume gets a once-per-node mount, and so one operation at a time.
    pub(super) fn mounts_device(&self, spec: &Spec) -> bool {
        let plugin = self.plugins.of(spec);
        let skipped =
            self.env.sim().has(Bug::NoDeviceMountWithoutAttach) && !spec.is_block() && !plugin.can_attach(spec);
        plugin.can_device_mount(spec) && !skipped
    }

    pub(super) fn subject_of(&self, wish: &VolumeToMount, reason: Option<&'static str>) -> Subject {
        Subject {
            volume: wish.volume.clone(),
            spec_name: wish.spec.name.clone(),
            uid: Some(wish.pod.meta.uid.clone()),
            per_pod: !self.mounts_device(&wish.spec),
            event: reason.map(|reason| (wish.pod.clone(), reason)),
        }
    }

    pub(super) fn start_verify(self: &Arc<Self>, wish: Arc<VolumeToMount>, attachable: bool) -> Result<(), NotStarted> {
        let (this, subject) = (self.clone(), Subject { per_pod: false, ..self.subject_of(&wish, None) });
        self.execute("verify_controller_attached_volume", subject, async move {
            let claim = this.read_claim(&wish.spec).during(Phase::VerifyClaim)?;
            if attachable {
                let node = this.env.client.get::<Node>(this.node());
                let node = node.during(Phase::VerifyNode)?;
                if !node.volumes_attached.contains(&wish.volume) {
                    return Err(VolumeError::fatal("not in volumesAttached")).during(Phase::VerifyAttached);
                }
            }
            let claim_size = claim.map_or(0, |claim| claim.status.capacity);
            let attachable = this.plugins.of(&wish.spec).can_attach(&wish.spec);
            this.world.lock().actual.add_volume(&wish.volume, &wish.spec, attachable).expansion.initialise(claim_size);
            Ok(())
        })
    }

    pub(super) fn start_mount(self: &Arc<Self>, wish: Arc<VolumeToMount>) -> Result<(), NotStarted> {
        let (this, subject) = (self.clone(), self.subject_of(&wish, Some("FailedMount")));
        if !wish.spec.is_block() {
            return self.execute("volume_mount", subject, async move { this.mount(&wish).await });
        }
        // A map is prepared before its back-off is looked at, so its file is written even for a refused attempt.
        self.prepared(&subject, self.check_affinity(&wish.spec).during(Phase::MapNodeAffinity))?;
        let subject = self.subject_of(&wish, Some("FailedMapVolume"));
        let mapper = self.plugins.of(&wish.spec).new_mapper(&wish.spec);
        self.prepared(&subject, mapper.during(Phase::NewMapper))?;
        self.execute("map_volume", subject, async move { this.map(&wish).await })
    }

    async fn mount(&self, wish: &VolumeToMount) -> Result<(), Failure> {
        let (spec, plugin) = (&wish.spec, self.plugins.of(&wish.spec));
        self.check_affinity(spec).during(Phase::MountNodeAffinity)?;
        plugin.new_mounter(spec).during(Phase::NewMounter)?;
        self.check_single_pod(wish).during(Phase::SetUp)?;
        if plugin.can_attach(spec) {
            plugin.wait_for_attach(spec).during(Phase::MountWaitForAttach)?;
        }
        if self.mounts_device(spec) {
            self.stage_once(wish, plugin.mount_device(spec, &wish.pod)).await.during(Phase::MountDevice)?;
        }
        let published = plugin.set_up(spec, &wish.pod).await;
        published.inspect_err(|error| self.mark_failed(wish, error.class)).during(Phase::SetUp)?;
        self.env.pause(PausePoint::AfterPublish, Some(&spec.name)).await;
        self.finish_mount(wish, true).await.during(Phase::MountExpand)
    }

    async fn map(&self, wish: &VolumeToMount) -> Result<(), Failure> {
        let (spec, plugin) = (&wish.spec, self.plugins.of(&wish.spec));
        self.check_single_pod(wish).during(Phase::SetUpDevice)?;
        if plugin.can_attach(spec) {
            plugin.wait_for_attach(spec).during(Phase::MapWaitForAttach)?;
        }
        let staged = self.stage_once(wish, plugin.set_up_device(spec)).await.during(Phase::SetUpDevice)?;
        let device = plugin.map_pod_device(spec, &wish.pod).await;
        let device = device.inspect_err(|error| self.mark_failed(wish, error.class)).during(Phase::MapPodDevice)?;
        self.env.pause(PausePoint::AfterPublish, Some(&spec.name)).await;

        let uid = &wish.pod.meta.uid;
        let (global, link) = (
            plugin.global_map_path(&spec.name),
            self.env.layout.pod_volume(uid, VolumeMode::Block, plugin.name(), &spec.name),
        );
        let mapped = self.env.host.lstat(&device).during(Phase::EvalHostSymlinks).and_then(|_| {
            let context =
                format!("blkUtil.MapDevice failed. devicePath: {device}, globalMapPath:{global}, podUID: {uid}");
            self.link_device(&device, &format!("{global}/{uid}"), &link)
                .wrap(Class::Uncertain, context)
                .during(Phase::MapBlockVolume)
        });
        mapped.inspect_err(|_| self.mark_failed(wish, Class::Uncertain))?;
        for (key, path) in [("globalMapPath", global.as_str()), ("volumeMapPath", parent(&link))] {
            let message = format!("MapVolume.MapPodDevice succeeded for volume {:?} {key} {path:?}", spec.name);
            self.env.events.normal(&wish.pod, "SuccessfulMountVolume", &message);
        }
        self.world.lock().actual.change_volume(&wish.volume, |volume| volume.expansion.last_mapped = Some(uid.clone()));
        self.finish_mount(wish, staged).await.during(Phase::MapExpand)
    }

    /// Binds the device in the global map directory, and links to it from the pod's.
    fn link_device(&self, device: &str, bound: &str, link: &str) -> Result<()> {
        let host = &self.env.host;
        host.mkdir_all(parent(bound))?;
        let existing = host.stat(bound).if_exists()?;
        if existing.is_none() {
            host.write(bound, b"")?;
        }
        // Without root a real driver can only publish a plain file, so a mounted one counts as a device.
        if existing.is_none_or(|stat| stat.kind != FileKind::Device && !stat.is_mount_point) {
            bind(host, device, bound, false)?;
        }
        host.mkdir_all(parent(link))?;
        host.remove(link).if_exists()?;
        Ok(host.symlink(device, link)?)
    }

    /// Runs `stage` unless the device is known to be mounted, and records the result. Returns whether it ran.
    async fn stage_once(&self, wish: &VolumeToMount, stage: impl Future<Output = Result<()>>) -> Result<bool> {
        if self.world.lock().actual.volume(&wish.volume).is_some_and(|volume| volume.device == MountState::Mounted) {
            return Ok(false);
        }
        let outcome = stage.await;
        self.world.lock().actual.change_volume(&wish.volume, |volume| {
            volume.device = match &outcome {
                Ok(()) => MountState::Mounted,
                Err(error) => volume.device.after(error.class, volume.reconstructed),
            }
        });
        if outcome.is_ok() {
            self.env.pause(PausePoint::AfterStage, Some(&wish.spec.name)).await;
        }
        outcome.map(|()| true)
    }

    fn mark_failed(&self, wish: &VolumeToMount, error: Class) {
        let (actual, uid) = (&mut self.world.lock().actual, &wish.pod.meta.uid);
        let known = actual.mount(uid, &wish.volume).cloned();
        let known = known.unwrap_or_else(|| PodMount::new(&wish.outer_name, &wish.spec, MountState::NotMounted));
        actual.set_mount(uid, &wish.volume, PodMount { state: known.state.after(error, known.reconstructed), ..known });
    }

    /// A failed expansion fails the mount, and leaves it uncertain.
    async fn finish_mount(&self, wish: &VolumeToMount, staged: bool) -> Result<()> {
        let outcome = self.expand_during_mount(wish, staged).await;
        let (actual, uid) = (&mut self.world.lock().actual, &wish.pod.meta.uid);
        let state = if outcome.is_ok() { MountState::Mounted } else { MountState::Uncertain };
        let reconstructed =
            outcome.is_err() && actual.mount(uid, &wish.volume).is_some_and(|mount| mount.reconstructed);
        actual.set_mount(
            uid,
            &wish.volume,
            PodMount { reconstructed, ..PodMount::new(&wish.outer_name, &wish.spec, state) },
        );
        outcome
    }

    pub(super) fn read_claim(&self, spec: &Spec) -> Result<Option<Arc<PersistentVolumeClaim>>> {
        Ok(spec.claim.as_ref().map(|claim| self.env.client.get(claim)).transpose()?)
    }

    fn check_affinity(&self, spec: &Spec) -> Result<()> {
        let fits = match &spec.source {
            VolumeSource::Local { node, .. } => node == self.node(),
            VolumeSource::Csi(_) => self.nodes.get(self.node()).unwrap_or_default().satisfies(&spec.node_affinity),
        };
        if fits { Ok(()) } else { Err(VolumeError::fatal("no matching NodeSelectorTerms")) }
    }

    fn check_single_pod(&self, wish: &VolumeToMount) -> Result<()> {
        let world = self.world.lock();
        let taken =
            world.actual.volume(&wish.volume).is_some_and(|volume| volume.is_used_by_other_than(&wish.pod.meta.uid));
        if taken && wish.spec.usage.access_mode == AccessMode::ReadWriteOncePod {
            let message = "volume uses the ReadWriteOncePod access mode and is already in use by another pod";
            return Err(VolumeError::new(Class::Transient, message).because(Cause::SinglePodConflict));
        }
        Ok(())
    }
}
