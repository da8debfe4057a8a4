//! Enters in the catalog and the trace what Kubernetes makes by itself.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use csilab_cluster::objects::{PersistentVolume, PersistentVolumeClaim, Pod, VolumeSource};
use csilab_cluster::{Client, Object};
use csilab_sim::trace::Record;

use super::Maker;
use crate::judge::Volume;

impl Maker {
    /// Shows each object of a kind to `note` whenever it appears or changes.
    fn watch<T: Object>(&self, objects: &Client, note: fn(&Maker, &Arc<T>)) {
        let (maker, informer) = (self.clone(), objects.informer::<T>(Duration::ZERO));
        objects.tasks().spawn(async move {
            loop {
                let watch = informer.changes().watch();
                informer.take_changed().iter().filter_map(|name| informer.get(name)).for_each(|it| note(&maker, &it));
                watch.changed().await;
            }
        });
    }

    pub fn watch_volumes(&self, objects: &Client) {
        self.watch(objects, Maker::note_volume);
    }

    /// The claims and pods that controllers make, and the pods that the scheduler places.
    pub(super) fn watch_controllers(&self, objects: &Client) {
        self.watch(objects, |maker, claim: &Arc<PersistentVolumeClaim>| {
            let template = maker.templates.lock().claim(&claim.meta.name).cloned();
            if let Some(spec) = template.filter(|_| !maker.view.catalog.has_spec(&claim.meta.uid)) {
                maker.note_claim(claim, &spec);
            }
        });
        self.watch(objects, Maker::note_pod);
        record_deletions(objects);
    }

    fn note_volume(&self, volume: &Arc<PersistentVolume>) {
        let (catalog, name, pv) = (&self.view.catalog, volume.claim.clone(), volume.meta.name.clone());
        if catalog.volume(&pv).is_some() {
            return;
        }
        let driver = volume.csi().map_or(0, |source| catalog.driver_number(&source.driver));
        let (handle, backing) = match &volume.source {
            VolumeSource::Csi(csi) => {
                (Some(csi.handle.clone()), self.providers[driver].driver.backing_path(&csi.handle))
            }
            VolumeSource::Local { path, .. } => (None, Some(path.clone())),
        };
        let (id, spec) = (handle.clone().unwrap_or_else(|| pv.clone()), catalog.spec(&volume.claim_uid));
        self.view.sim().alias(&id, &name);
        catalog.add_volume(Volume {
            id,
            name: name.clone(),
            spec_name: pv.clone(),
            spec,
            driver,
            inline_in: None,
            backing,
        });
        self.view.sim().trace().record(Record::Volume { name, pv, handle });
    }
}

/// No step tells when a controller deletes a pod.
fn record_deletions(objects: &Client) {
    let (sim, pods) = (objects.sim().clone(), objects.informer::<Pod>(Duration::ZERO));
    objects.tasks().spawn(async move {
        let mut known = BTreeMap::<String, Arc<Pod>>::new();
        loop {
            let watch = pods.changes().watch();
            for name in pods.take_changed() {
                let now = pods.get(&name).filter(|pod| pod.is_scheduled && !pod.node.is_empty());
                if let Some(before) = known.remove(&name) {
                    let same = now.as_ref().filter(|pod| pod.meta.uid == before.meta.uid);
                    if same.is_none_or(|pod| pod.meta.deleting && !before.meta.deleting) {
                        let (name, uid) = (name.clone(), before.meta.uid.clone());
                        sim.trace().record(Record::PodDeletion { name, uid, gone: same.is_none() });
                    }
                }
                known.extend(now.map(|pod| (name, pod)));
            }
            watch.changed().await;
        }
    });
}
