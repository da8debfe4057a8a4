//! Keeps the desired state in step with the pods. Each pass adds, then removes.

use std::sync::Arc;
use std::time::Duration;

use csilab_cluster::names::NAMESPACE;
use csilab_cluster::objects::{PersistentVolume, PersistentVolumeClaim, Pod, PodVolume, VolumeMode, VolumeSource};
use csilab_sim::{Bug, Signal};

use super::desired::VolumeToMount;
use crate::kubelet::Kubelet;
use crate::pods::Stage;
use crate::volume::{Class, Result, Spec, VolumeError, Wrap};

const PERIOD: Duration = Duration::from_millis(100);

pub(super) async fn run(kubelet: Arc<Kubelet>) {
    let ticker = kubelet.clock().ticker(kubelet.rng("populator").latency(20, 1..=100), PERIOD);
    let work = Signal::default();
    [&kubelet.pods_changed, &kubelet.world_changed, kubelet.env.csi_drivers.changes()]
        .into_iter()
        .for_each(|source| work.follow(source));
    loop {
        ticker.tick().await;
        let (watch, populated) = (work.watch(), kubelet.world.lock().populated);
        // At first even terminating pods count, so that a restart unmounts nothing from under their containers.
        let too_late = if populated { Stage::Terminating } else { Stage::Terminated };
        let (sources_ready, pods) = kubelet.pods.lock().take_unprocessed(too_late);
        for pod in pods {
            process(&kubelet, pod).await;
        }
        remove_unwanted(&kubelet);
        if sources_ready && !populated {
            kubelet.change_world(|world| world.populated = true);
        }
        watch.changed().await;
    }
}

async fn process(kubelet: &Kubelet, pod: Arc<Pod>) {
    let (uid, mut complete, mut changed) = (&pod.meta.uid, true, false);
    for (name, source) in &pod.volumes {
        match spec_of(kubelet, name, source, &pod) {
            Ok((spec, claim_size)) => {
                let plugin = kubelet.plugins.of(&spec);
                plugin.wait_for_caches().await;
                let (volume, attachable) = (plugin.unique_name(&spec, uid), plugin.can_attach(&spec));
                let mut world = kubelet.world.lock();
                if !spec.read_only {
                    world.actual.change_volume(&volume, |known| known.expansion.initialise(claim_size));
                }
                let wish = VolumeToMount { volume, outer_name: name.clone(), spec: Arc::new(spec), pod: pod.clone() };
                changed |= world.desired.add(wish, attachable);
            }
            Err(error) => {
                kubelet.world.lock().desired.add_error(uid, error.message);
                (complete, changed) = (false, true);
            }
        }
    }
    if complete {
        let mut world = kubelet.world.lock();
        world.desired.pop_errors(uid);
        for mount in world
            .actual
            .mounts_of_mut(uid)
            .filter(|mount| kubelet.plugins.of(&mount.spec).requires_remount(&mount.spec))
        {
            (mount.remount, changed) = (true, true);
        }
    }
    if changed {
        kubelet.world_changed.notify();
    }
}

/// With the size in its claim's status.
fn spec_of(kubelet: &Kubelet, name: &str, volume: &PodVolume, pod: &Pod) -> Result<(Spec, i64)> {
    if let Some(source) = &volume.inline {
        let spec = Spec::bare(name, VolumeSource::Csi(source.clone()), VolumeMode::Filesystem);
        return Ok((Spec { inline: true, read_only: volume.read_only, ..spec }, 0));
    }
    let (found, claim_size) =
        bound_volume(kubelet, name).wrap(Class::Final, format_args!("error processing PVC {NAMESPACE}/{name}"))?;
    let (mode, is_device) = (found.usage.volume_mode, pod.devices.iter().any(|device| device == name));
    if is_device != (mode == VolumeMode::Block) {
        let list = if is_device { "volumeDevices" } else { "volumeMounts" };
        return Err(VolumeError::fatal(format_args!(
            "volume {name} has volumeMode {mode:?}, but is specified in {list}"
        )));
    }
    Ok((Spec::persistent(&found, volume.read_only), claim_size))
}

fn bound_volume(kubelet: &Kubelet, claim: &str) -> Result<(Arc<PersistentVolume>, i64)> {
    let client = &kubelet.env.client;
    let claim = client.get::<PersistentVolumeClaim>(claim).wrap(Class::Final, "failed to fetch PVC from API server")?;
    let name = claim.volume.as_ref().ok_or_else(|| VolumeError::fatal("PVC is not bound"))?;
    let volume = client.get(name).wrap(Class::Final, format_args!("failed to fetch PV {name} from API server"))?;
    Ok((volume, claim.status.capacity))
}

fn remove_unwanted(kubelet: &Kubelet) {
    let (pods, mut world, mut changed) = (kubelet.pods.lock(), kubelet.world.lock(), false);
    let revises = !kubelet.env.sim().has(Bug::UnsyncedCsidriverCache);
    for wish in world.desired.wishes().cloned().collect::<Vec<_>>() {
        let uid = &wish.pod.meta.uid;
        let exists = pods.get(uid).is_some();
        if let Some(volume) = world.desired.volume_mut(&wish.volume).filter(|volume| volume.attachable)
            && revises
            && !kubelet.plugins.of(&wish.spec).can_attach(&wish.spec)
        {
            (volume.attachable, changed) = (false, true);
        }
        // While the pod's object exists, a volume that never mounted stays desired, and its attempts go on.
        if pods.stage(uid) == Stage::Terminated && (!exists || world.actual.mount(uid, &wish.volume).is_some()) {
            world.desired.remove(uid, &wish.volume);
            changed = true;
        }
    }
    if changed {
        kubelet.world_changed.notify();
    }
}
