//! The PV controller and claim protection: binds claims, keeps those in use, and releases their volumes.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::Client;
use crate::objects::{PersistentVolume, PersistentVolumeClaim, Pod};

pub(crate) fn start(client: Client) {
    let pods = client.informer::<Pod>(Duration::ZERO);
    let claims = client.informer::<PersistentVolumeClaim>(Duration::ZERO);
    let volumes = client.informer::<PersistentVolume>(Duration::ZERO);
    let mut rng = client.sim().rng("binder");
    let work = csilab_sim::Signal::default();
    [pods.changes(), claims.changes(), volumes.changes()].into_iter().for_each(|source| work.follow(source));
    client.tasks().clone().spawn(async move {
        loop {
            let watch = work.watch();
            // Faults pass this client by, and the caches are current, so no write can fail.
            for volume in volumes.list() {
                match claims.get(&volume.claim).filter(|claim| claim.meta.uid == volume.claim_uid) {
                    Some(claim) if claim.volume.is_none() => {
                        let bind = |claim: &mut PersistentVolumeClaim| claim.volume = Some(volume.meta.name.clone());
                        client.update(&claim.meta.name, bind).ok();
                    }
                    None if !volume.released => {
                        client.update(&volume.meta.name, |volume: &mut PersistentVolume| volume.released = true).ok();
                    }
                    _ => {}
                }
            }
            let (pods, deleted) = (pods.list(), claims.list().into_iter().filter(|claim| claim.meta.deleting));
            let in_use: BTreeSet<&String> = pods.iter().flat_map(|pod| pod.claims()).collect();
            for claim in deleted.filter(|claim| !in_use.contains(&claim.meta.name)) {
                client.finalize::<PersistentVolumeClaim>(&claim.meta.name, PersistentVolumeClaim::PROTECTION).ok();
            }
            watch.changed().await;
            tokio::time::sleep(rng.latency(10, 2..=50)).await;
        }
    });
}
