//! The PV controller and claim protection: binds claims, keeps those in use, and releases their volumes.

use std::collections::BTreeSet;
use std::time::Duration;

use csilab_sim::time;

use crate::Client;
use crate::objects::{DataSource, PersistentVolume, PersistentVolumeClaim, Pod, VolumeSnapshot};

/// With `only`, it does nothing but take that finalizer off the claims that no longer need it.
pub(crate) fn start(client: Client, only: Option<&'static str>) {
    let pods = client.informer::<Pod>(Duration::ZERO);
    let claims = client.informer::<PersistentVolumeClaim>(Duration::ZERO);
    let volumes = client.informer::<PersistentVolume>(Duration::ZERO);
    let snapshots = client.informer::<VolumeSnapshot>(Duration::ZERO);
    let mut rng = client.sim().rng("binder");
    let work = csilab_sim::Signal::default();
    [pods.changes(), claims.changes(), volumes.changes(), snapshots.changes()]
        .into_iter()
        .for_each(|source| work.follow(source));
    client.tasks().clone().spawn(async move {
        loop {
            let watch = work.watch();
            // Faults pass this client by, and the caches are current, so no write can fail.
            for volume in volumes.list().into_iter().filter(|_| only.is_none()) {
                match claims.get(&volume.claim).filter(|claim| claim.meta.uid == volume.claim_uid) {
                    Some(claim) if claim.volume.is_none() => {
                        let bind = |claim: &mut PersistentVolumeClaim| {
                            (claim.volume, claim.status.capacity) = (Some(volume.meta.name.clone()), volume.capacity);
                            claim.status.attributes_class = volume.attributes_class.clone();
                        };
                        client.update(&claim.meta.name, bind).ok();
                    }
                    None if !volume.released => {
                        client.update(&volume.meta.name, |volume: &mut PersistentVolume| volume.released = true).ok();
                    }
                    _ => {}
                }
            }
            let deleted: Vec<_> = claims.list().into_iter().filter(|claim| claim.meta.deleting).collect();
            let pods = if deleted.is_empty() { Vec::new() } else { pods.list() };
            let in_use: BTreeSet<&String> =
                pods.iter().filter(|pod| !pod.awaits_scheduler).flat_map(|pod| pod.claims()).collect();
            for claim in deleted {
                let name = &claim.meta.name;
                let is_needed = |finalizer: &str| match finalizer {
                    _ if only.is_some_and(|only| only != finalizer) => true,
                    PersistentVolumeClaim::PROTECTION => in_use.contains(name),
                    PersistentVolumeClaim::CLONING_PROTECTION => {
                        claims.find(|clone| clone.is_pending_on(&DataSource::Claim(name.clone()))).is_some()
                    }
                    PersistentVolumeClaim::SNAPSHOT_PROTECTION => snapshots
                        .find(|snapshot| snapshot.claim == *name && snapshot.source.is_some() && !snapshot.ready)
                        .is_some(),
                    _ => true,
                };
                for finalizer in claim.meta.finalizers.iter().filter(|finalizer| !is_needed(finalizer)) {
                    client.finalize::<PersistentVolumeClaim>(name, finalizer).ok();
                }
            }
            watch.changed().await;
            // Claim protection asks the API server for pods first, so the provisioner mostly sees a deletion sooner.
            let asks = claims.find(|claim| claim.meta.deleting).is_some();
            time::sleep(if asks { rng.latency(60, 20..=200) } else { rng.latency(10, 2..=50) }).await;
        }
    });
}
