//! Which volumes should be attached where: the attachable volumes of pods that still count.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use csilab_sim::{Signal, Ticker};

use super::Key;
use crate::objects::{CsiDriver, PersistentVolume, PersistentVolumeClaim, Pod};
use crate::{Client, Informer, names};

pub(super) struct Desired {
    pub volumes: BTreeMap<Key, Wanted>,
    keys_by_pod: BTreeMap<String, Vec<Key>>,
    /// Deleted Nodes, whose pods it passes over.
    unmanaged: BTreeSet<String>,
    pods: Informer<Pod>,
    claims: Informer<PersistentVolumeClaim>,
    persistent_volumes: Informer<PersistentVolume>,
    drivers: Informer<CsiDriver>,
    /// The populator's two loops, and when each next has something to find.
    prune: (Ticker, Option<Duration>),
    relist: (Ticker, Option<Duration>),
}

pub(super) struct Wanted {
    pub volume: Arc<PersistentVolume>,
    /// Each as it was first seen: only its name and UID count, and a later copy would take kilobytes more.
    pub pods: BTreeMap<String, Arc<Pod>>,
    pub multi_attach_reported: bool,
}

impl Desired {
    pub fn new(client: &Client, work: &Signal) -> Desired {
        let every =
            |minutes: u64| (client.sim().clock().ticker(Duration::ZERO, Duration::from_secs(60 * minutes)), None);
        let desired = Desired {
            volumes: BTreeMap::new(),
            keys_by_pod: BTreeMap::new(),
            unmanaged: BTreeSet::new(),
            pods: client.informer(Duration::ZERO),
            claims: client.informer(Duration::ZERO),
            persistent_volumes: client.informer(Duration::ZERO),
            drivers: client.informer(Duration::ZERO),
            prune: every(1),
            relist: every(3),
        };
        desired.drivers.take_changed();
        [
            desired.pods.changes(),
            desired.claims.changes(),
            desired.persistent_volumes.changes(),
            desired.drivers.changes(),
        ]
        .into_iter()
        .for_each(|source| work.follow(source));
        desired
    }

    pub fn has_synced(&self) -> bool {
        self.pods.has_synced()
            && self.claims.has_synced()
            && self.persistent_volumes.has_synced()
            && self.drivers.has_synced()
    }

    pub fn is_attachable(&self, volume: &PersistentVolume) -> bool {
        is_attachable(&self.drivers, volume)
    }

    pub fn all_volumes(&self) -> Vec<Arc<PersistentVolume>> {
        self.persistent_volumes.list()
    }

    /// It cannot let go of a deleted Node that still has volumes to attach.
    pub fn lose_node(&mut self, node: &str) {
        if !self.volumes.keys().any(|key| key.node == node) {
            self.unmanaged.insert(node.into());
        }
    }

    /// Only the populator finds the pods that came meanwhile.
    pub fn regain_node(&mut self, node: &str, now: Duration) {
        if self.unmanaged.remove(node) {
            self.relist.1.get_or_insert(self.relist.0.after(now));
        }
    }

    /// Takes in what the caches have learnt. Returns when the populator next has work.
    pub fn update(&mut self, now: Duration) -> Option<Duration> {
        // Only the populator notices a changed CSIDriver.
        if !self.drivers.take_changed().is_empty() {
            for (ticker, due) in [&mut self.prune, &mut self.relist] {
                due.get_or_insert(ticker.after(now));
            }
        }
        let mut pods = self.pods.take_changed();
        let mut claims = self.claims.take_changed();
        let volumes =
            self.persistent_volumes.take_changed().into_iter().filter_map(|name| self.persistent_volumes.get(&name));
        claims.extend(volumes.map(|volume| volume.claim.clone()));
        let relist = self.relist.1.take_if(|due| *due <= now).is_some();
        if relist || !claims.is_empty() {
            let affected =
                self.pods.list().into_iter().filter(|pod| relist || pod.claims().any(|name| claims.contains(name)));
            pods.extend(affected.map(|pod| pod.meta.name.clone()));
        }
        pods.iter().for_each(|name| self.process(name));
        if self.prune.1.take_if(|due| *due <= now).is_some() {
            self.volumes.retain(|_, wanted| is_attachable(&self.drivers, &wanted.volume));
            self.keys_by_pod.keys().cloned().collect::<Vec<_>>().iter().for_each(|name| self.forget_if_gone(name));
        }
        self.prune.1.into_iter().chain(self.relist.1).min()
    }

    fn forget_if_gone(&mut self, name: &str) {
        if self.pods.get(name).is_none_or(|pod| is_terminated(&pod)) {
            self.process(name);
        }
    }

    fn process(&mut self, name: &str) {
        let pod = self
            .pods
            .get(name)
            .filter(|pod| !is_terminated(pod) && !pod.awaits_scheduler && !self.unmanaged.contains(&pod.node));
        let mut keys = self.keys_by_pod.remove(name).unwrap_or_default();
        keys.retain(|key| {
            let Some(wanted) = self.volumes.get_mut(key) else { return false };
            let same_pod = |known: &Arc<Pod>| pod.as_ref().is_some_and(|pod| pod.meta.uid == known.meta.uid);
            // A pod's handler passes over a volume that needs no attach by now, and leaves it to the populator.
            if wanted.pods.get(name).is_some_and(same_pod) || !is_attachable(&self.drivers, &wanted.volume) {
                return true;
            }
            wanted.pods.remove(name);
            if wanted.pods.is_empty() {
                self.volumes.remove(key);
            }
            false
        });
        let Some(pod) = pod else { return self.keys_by_pod.extend((!keys.is_empty()).then(|| (name.into(), keys))) };
        let volumes =
            pod.claims().filter_map(|claim| self.persistent_volumes.get(self.claims.get(claim)?.volume.as_ref()?));
        for volume in volumes.filter(|volume| is_attachable(&self.drivers, volume)) {
            let Some(source) = volume.csi() else { continue };
            let key = Key { volume: names::unique_volume(&source.driver, &source.handle), node: pod.node.clone() };
            let new = || Wanted { volume: volume.clone(), pods: BTreeMap::new(), multi_attach_reported: false };
            if let Entry::Vacant(place) = self.volumes.entry(key.clone()).or_insert_with(new).pods.entry(name.into()) {
                place.insert(pod.clone());
                keys.push(key);
            }
        }
        self.keys_by_pod.insert(name.into(), keys);
    }
}

fn is_attachable(drivers: &Informer<CsiDriver>, volume: &PersistentVolume) -> bool {
    volume.csi().is_some_and(|source| drivers.get(&source.driver).is_none_or(|driver| driver.attach_required))
}

fn is_terminated(pod: &Pod) -> bool {
    pod.has_ended() || (pod.meta.deleting && !pod.container_running && !pod.partly_running)
}
