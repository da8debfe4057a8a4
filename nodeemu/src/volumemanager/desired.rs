//! The desired state of the world: the volumes that pods on this node want.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use csilab_cluster::objects::Pod;

use crate::volume::Spec;

const MOST_POD_ERRORS: usize = 11;

#[derive(Default)]
pub(crate) struct DesiredState {
    volumes: BTreeMap<String, DesiredVolume>,
    /// By pod UID and unique volume name.
    pods: BTreeMap<String, BTreeMap<String, Arc<VolumeToMount>>>,
    errors: BTreeMap<String, BTreeSet<String>>,
}

pub(crate) struct DesiredVolume {
    pub attachable: bool,
    /// Whether the Node's `volumesInUse` has it. No mount may start before that.
    pub reported_in_use: bool,
    /// The PV's size, as the last sync of a pod that may write to it found it.
    pub size: i64,
    pods: usize,
}

/// One pod's wish for one volume.
pub(crate) struct VolumeToMount {
    /// The unique name.
    pub volume: String,
    /// The name in the pod.
    pub outer_name: String,
    pub spec: Arc<Spec>,
    pub pod: Arc<Pod>,
}

impl DesiredState {
    /// Returns whether the wish or the volume's size is new. Attachability is stored only for a new volume.
    pub fn add(&mut self, wish: VolumeToMount, attachable: bool) -> bool {
        let volume = self.volumes.entry(wish.volume.clone()).or_insert(DesiredVolume {
            attachable,
            reported_in_use: false,
            size: wish.spec.capacity,
            pods: 0,
        });
        let resized =
            !wish.spec.read_only && std::mem::replace(&mut volume.size, wish.spec.capacity) != wish.spec.capacity;
        let is_new = self
            .pods
            .entry(wish.pod.meta.uid.clone())
            .or_default()
            .insert(wish.volume.clone(), Arc::new(wish))
            .is_none();
        volume.pods += usize::from(is_new);
        is_new || resized
    }

    pub fn remove(&mut self, uid: &str, volume: &str) {
        self.errors.remove(uid);
        let Some(wishes) = self.pods.get_mut(uid).filter(|wishes| wishes.contains_key(volume)) else { return };
        wishes.remove(volume);
        if wishes.is_empty() {
            self.pods.remove(uid);
        }
        match self.volumes.get_mut(volume) {
            Some(wanted) if wanted.pods > 1 => wanted.pods -= 1,
            _ => drop(self.volumes.remove(volume)),
        }
    }

    pub fn volume(&self, volume: &str) -> Option<&DesiredVolume> {
        self.volumes.get(volume)
    }

    pub fn volume_mut(&mut self, volume: &str) -> Option<&mut DesiredVolume> {
        self.volumes.get_mut(volume)
    }

    pub fn wants(&self, uid: &str, volume: &str) -> bool {
        self.pods.get(uid).is_some_and(|wishes| wishes.contains_key(volume))
    }

    pub fn wishes(&self) -> impl Iterator<Item = &Arc<VolumeToMount>> {
        self.pods.values().flat_map(BTreeMap::values)
    }

    pub fn wishes_of(&self, uid: &str) -> impl Iterator<Item = &Arc<VolumeToMount>> + use<'_> {
        self.pods.get(uid).into_iter().flat_map(BTreeMap::values)
    }

    pub fn attachable_volumes(&self) -> impl Iterator<Item = &String> {
        self.volumes.iter().filter(|(_, volume)| volume.attachable).map(|(name, _)| name)
    }

    /// Returns whether anything changed.
    pub fn mark_reported_in_use(&mut self, in_use: &BTreeSet<String>) -> bool {
        let mut changed = false;
        for (name, volume) in &mut self.volumes {
            changed |= std::mem::replace(&mut volume.reported_in_use, in_use.contains(name)) != in_use.contains(name);
        }
        changed
    }

    pub fn add_error(&mut self, uid: &str, error: String) {
        let errors = self.errors.entry(uid.into()).or_default();
        if errors.len() < MOST_POD_ERRORS {
            errors.insert(error);
        }
    }

    pub fn pop_errors(&mut self, uid: &str) -> Option<String> {
        self.errors.remove(uid).map(|errors| Vec::from_iter(errors).join("; "))
    }
}
