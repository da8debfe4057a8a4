//! Keeps the desired state in step with the pods. Each pass adds, then removes.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use csilab_cluster::names;
use csilab_cluster::objects::{PersistentVolume, PersistentVolumeClaim, Pod, PodVolume, VolumeMode, VolumeSource};
use csilab_sim::{Behaviour, Bug, Signal};

use super::desired::VolumeToMount;
use super::state::VolumeState;
use crate::pod_manager::{PodManager, WorkerState};
use crate::process::Process;
use crate::volume::{ErrorClass, Plugins, Result, Spec, VolumeError, Wrap};
use crate::watched::Watched;

const PERIOD: Duration = Duration::from_millis(100);

pub(super) struct Populator {
    pub process: Arc<Process>,
    pub plugins: Arc<Plugins>,
    pub pods: Arc<Watched<PodManager>>,
    pub state: Arc<Watched<VolumeState>>,
}

impl Populator {
    pub async fn run(self) {
        let ticker = self.process.clock().ticker(self.process.rng("populator").latency(20, 1..=100), PERIOD);
        let (work, mut terminated) = (Signal::default(), BTreeSet::new());
        [self.pods.changes(), self.state.changes(), self.plugins.changes()]
            .into_iter()
            .for_each(|source| work.follow(source));
        loop {
            ticker.tick().await;
            let (watch, populated) = (work.watch(), self.state.lock().populated);
            // At first even terminating pods count, so that a restart unmounts nothing from under their containers.
            let too_late = if populated { WorkerState::Terminating } else { WorkerState::Terminated };
            let sources_ready = self.pods.lock().sources_ready;
            let pods = self.pods.lock().take_unprocessed(too_late);
            for pod in pods {
                self.add_volumes(pod).await;
            }
            self.remove_unwanted(&mut terminated);
            if sources_ready && !populated {
                self.state.change(|state| state.populated = true);
            }
            watch.changed().await;
        }
    }

    async fn add_volumes(&self, pod: Arc<Pod>) {
        let (uid, mut complete, mut changed) = (&pod.meta.uid, true, false);
        for (name, source) in pod.volumes.iter().filter(|(name, _)| pod.uses(name)) {
            match self.spec_of(name, source, &pod) {
                Ok((spec, claim_size)) => {
                    let plugin = self.plugins.of(&spec);
                    plugin.wait_for_caches().await;
                    let (volume, attachable) = (plugin.unique_name(&spec, uid), plugin.can_attach(&spec));
                    let mut state = self.state.lock();
                    let is_watched = self.process.behaves(Behaviour::SizeNotedBeforeMount)
                        || state.actual.mounted(uid, name).is_some();
                    if !spec.read_only && is_watched {
                        state.actual.change_volume(&volume, |known| known.expansion.initialise(claim_size));
                    }
                    // A pod has one entry for a volume, so a second name for it replaces the first.
                    let known = state.desired.to_mount(uid, &volume).into_iter();
                    let known_names = known.flat_map(|it| it.other_names.iter().chain([&it.outer_name]));
                    let other_names = known_names.filter(|other| *other != name).cloned().collect();
                    let (outer_name, spec) = (name.clone(), Arc::new(spec));
                    let to_mount =
                        VolumeToMount { volume: volume.into(), outer_name, other_names, spec, pod: pod.clone() };
                    changed |= state.desired.add(to_mount, attachable);
                }
                Err(error) => {
                    self.state.lock().desired.add_error(uid, error.message);
                    (complete, changed) = (false, true);
                }
            }
        }
        if complete {
            let mut state = self.state.lock();
            state.desired.pop_errors(uid);
            for mount in state
                .actual
                .mounts_of_mut(uid)
                .filter(|mount| self.plugins.of(&mount.spec).requires_remount(&mount.spec))
            {
                (mount.remount, changed) = (true, true);
            }
        }
        if changed {
            self.state.changes().notify();
        }
    }

    /// With the size in its claim's status.
    fn spec_of(&self, name: &str, volume: &PodVolume, pod: &Pod) -> Result<(Spec, i64)> {
        if let Some(source) = &volume.inline {
            let spec = Spec::bare(name, VolumeSource::Csi(source.clone()), VolumeMode::Filesystem);
            return Ok((Spec { inline: true, read_only: volume.read_only, ..spec }, 0));
        }
        let claim_name = pod.claim_of(name).map_or(name, String::as_str);
        let (qualified, client) = (|| names::qualified(claim_name), &self.process.client);
        let failed =
            |error: VolumeError| VolumeError::fatal(format_args!("error processing PVC {}: {error}", qualified()));
        let (claim, pv) = self.bound_claim(claim_name).map_err(failed)?;
        if volume.ephemeral.is_some() && !claim.meta.is_owned_by(&pod.meta) {
            let (claim, pod) = (qualified(), names::qualified(&pod.meta.name));
            return Err(VolumeError::fatal(format_args!(
                "PVC {claim} was not created for pod {pod} (pod is not owner)"
            )));
        }
        let found = client.get::<PersistentVolume>(&pv);
        let found =
            found.wrap(ErrorClass::Final, format_args!("failed to fetch PV {pv} from API server")).map_err(failed)?;
        let (mode, is_device) = (found.usage.volume_mode, pod.all_devices().any(|device| device == name));
        if is_device != (mode == VolumeMode::Block) {
            let list = if is_device { "volumeDevices" } else { "volumeMounts" };
            return Err(VolumeError::fatal(format_args!(
                "volume {name} has volumeMode {mode:?}, but is specified in {list}"
            )));
        }
        Ok((Spec::persistent(&found, volume.read_only), claim.status.capacity))
    }

    /// With the name of its PV.
    fn bound_claim(&self, claim: &str) -> Result<(Arc<PersistentVolumeClaim>, String)> {
        let client = &self.process.client;
        let claim = client
            .get::<PersistentVolumeClaim>(claim)
            .wrap(ErrorClass::Final, "failed to fetch PVC from API server")?;
        if claim.meta.deleting && !self.process.behaves(Behaviour::DeletedClaimStillMounts) {
            return Err(VolumeError::fatal("PVC is being deleted"));
        }
        let volume = claim.volume.clone().ok_or_else(|| VolumeError::fatal("PVC is not bound"))?;
        Ok((claim, volume))
    }

    /// `terminated` keeps the pods that have terminated, and still have desired volumes.
    fn remove_unwanted(&self, terminated: &mut BTreeSet<String>) {
        let (mut pods, mut state, mut changed) = (self.pods.lock(), self.state.lock(), false);
        let revises = !self.process.sim().has(Bug::UnsyncedCsidriverCache);
        for volume in state.desired.volumes_mut().filter(|volume| revises && volume.attachable) {
            volume.attachable = self.plugins.of(&volume.spec).can_attach(&volume.spec);
            changed |= !volume.attachable;
        }
        terminated.extend(pods.take_terminated());
        terminated.retain(|uid| {
            for to_mount in state.desired.volumes_of_pod(uid).cloned().collect::<Vec<_>>() {
                // While the pod's object exists, a volume that never mounted stays desired, and its attempts go on.
                if pods.worker_state(uid) == WorkerState::Terminated
                    && (!pods.contains(uid) || state.actual.mount(uid, &to_mount.volume).is_some())
                {
                    state.desired.remove(uid, &to_mount.volume);
                    changed = true;
                }
            }
            state.desired.volumes_of_pod(uid).next().is_some()
        });
        if changed {
            self.state.changes().notify();
        }
    }
}
