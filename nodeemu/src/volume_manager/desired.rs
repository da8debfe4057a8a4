//! The desired state of the world: the volumes that pods on this node want.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use csilab_cluster::objects::Pod;

use super::Name;
use super::changed::ChangedPods;
use crate::volume::Spec;

const MOST_POD_ERRORS: usize = 11;

#[derive(Default)]
pub(super) struct DesiredState {
    volumes: BTreeMap<Name, DesiredVolume>,
    /// By pod UID and unique volume name.
    pods: BTreeMap<String, BTreeMap<Name, Arc<VolumeToMount>>>,
    errors: BTreeMap<String, BTreeSet<String>>,
    pub changed: ChangedPods,
}

pub(super) struct DesiredVolume {
    /// As the first pod had it.
    pub spec: Arc<Spec>,
    pub attachable: bool,
    /// Whether the Node's `volumesInUse` has it. No mount may start before that.
    pub reported_in_use: bool,
    /// The PV's size, as the last sync of a pod that may write to it found it.
    pub size: i64,
    pods: usize,
}

/// One volume as one pod wants it.
pub(super) struct VolumeToMount {
    /// The unique name.
    pub volume: Name,
    /// The name in the pod.
    pub outer_name: String,
    /// Its earlier names there, which that one has replaced.
    pub other_names: Vec<String>,
    pub spec: Arc<Spec>,
    pub pod: Arc<Pod>,
}

impl VolumeToMount {
    pub fn is_named(&self, name: &str) -> bool {
        self.outer_name == name || self.other_names.iter().any(|other| other == name)
    }
}

impl DesiredState {
    /// Returns whether the pod's entry or the volume's size is new. Attachability is stored only for a new volume.
    pub fn add(&mut self, to_mount: VolumeToMount, attachable: bool) -> bool {
        self.changed.note(&to_mount.pod.meta.uid);
        let volume = self.volumes.entry(to_mount.volume.clone()).or_insert(DesiredVolume {
            spec: to_mount.spec.clone(),
            attachable,
            reported_in_use: false,
            size: to_mount.spec.capacity,
            pods: 0,
        });
        let resized = !to_mount.spec.read_only
            && std::mem::replace(&mut volume.size, to_mount.spec.capacity) != to_mount.spec.capacity;
        let is_new = self
            .pods
            .entry(to_mount.pod.meta.uid.clone())
            .or_default()
            .insert(to_mount.volume.clone(), Arc::new(to_mount))
            .is_none();
        volume.pods += usize::from(is_new);
        is_new || resized
    }

    pub fn remove(&mut self, uid: &str, volume: &str) {
        self.changed.note(uid);
        self.errors.remove(uid);
        let Some(wanted) = self.pods.get_mut(uid).filter(|wanted| wanted.contains_key(volume)) else { return };
        wanted.remove(volume);
        if wanted.is_empty() {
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
        self.pods.get(uid).is_some_and(|wanted| wanted.contains_key(volume))
    }

    pub fn volumes(&self) -> impl Iterator<Item = (&Name, &DesiredVolume)> {
        self.volumes.iter()
    }

    pub fn volumes_mut(&mut self) -> impl Iterator<Item = &mut DesiredVolume> {
        self.volumes.values_mut()
    }

    pub fn to_mount(&self, uid: &str, volume: &str) -> Option<&Arc<VolumeToMount>> {
        self.pods.get(uid)?.get(volume)
    }

    pub fn volumes_of_pod(&self, uid: &str) -> impl Iterator<Item = &Arc<VolumeToMount>> + use<'_> {
        self.pods.get(uid).into_iter().flat_map(BTreeMap::values)
    }

    pub fn attachable_volumes(&self) -> impl Iterator<Item = &Name> {
        self.volumes.iter().filter(|(_, volume)| volume.attachable).map(|(name, _)| name)
    }

    /// Returns whether anything changed.
    pub fn mark_reported_in_use(&mut self, in_use: &BTreeSet<String>) -> bool {
        let mut changed = false;
        for (name, volume) in &mut self.volumes {
            let is_listed = in_use.contains(&**name);
            changed |= std::mem::replace(&mut volume.reported_in_use, is_listed) != is_listed;
        }
        changed
    }

    pub fn add_error(&mut self, uid: &str, error: String) {
        self.changed.note(uid);
        let errors = self.errors.entry(uid.into()).or_default();
        if errors.len() < MOST_POD_ERRORS {
            errors.insert(error);
        }
    }

    pub fn pop_errors(&mut self, uid: &str) -> Option<String> {
        self.errors.remove(uid).map(|errors| Vec::from_iter(errors).join("; "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::volume_manager::fixtures::{spec, to_mount, unique};

    #[test]
    fn a_shared_volume_is_desired_until_its_last_pod_goes() {
        let (mut desired, volume) = (DesiredState::default(), unique("data"));
        assert_eq!(["a", "b", "a"].map(|uid| desired.add(to_mount(uid, spec("data")), true)), [true, true, false]);
        for uid in ["a", "a", "stranger"] {
            desired.remove(uid, &volume);
        }
        assert!(!desired.wants("a", &volume) && desired.wants("b", &volume) && desired.volume(&volume).is_some());
        desired.remove("b", &volume);
        assert!(desired.volume(&volume).is_none());
        assert_eq!(desired.volumes_of_pod("b").count(), 0);
    }

    #[test]
    fn the_first_pod_decides_whether_a_volume_is_attachable() {
        let mut desired = DesiredState::default();
        for (uid, name, attachable) in [("a", "x", true), ("b", "x", false), ("a", "y", false), ("b", "y", true)] {
            desired.add(to_mount(uid, spec(name)), attachable);
        }
        assert_eq!(Vec::from_iter(desired.attachable_volumes()), [&Name::from(unique("x"))]);
    }

    #[test]
    fn only_a_pod_that_may_write_passes_on_a_new_size() {
        let mut desired = DesiredState::default();
        let mut sync = |capacity, read_only| {
            let changed = desired.add(to_mount("a", Spec { capacity, read_only, ..spec("data") }), true);
            (changed, desired.volume(&unique("data")).unwrap().size)
        };
        assert_eq!([sync(1, false), sync(2, true), sync(2, false)], [(true, 1), (false, 1), (true, 2)]);
    }

    #[test]
    fn a_volume_counts_as_reported_only_while_the_node_lists_it() {
        let (mut desired, volume) = (DesiredState::default(), unique("data"));
        desired.add(to_mount("a", spec("data")), true);
        let mut report = |listed: bool| {
            let changed = desired.mark_reported_in_use(&listed.then(|| volume.clone()).into_iter().collect());
            (changed, desired.volume(&volume).unwrap().reported_in_use)
        };
        assert_eq!(
            [false, true, true, false].map(&mut report),
            [(false, false), (true, true), (false, true), (true, false)]
        );
    }

    #[test]
    fn a_pod_queues_eleven_distinct_errors_and_hears_them_once() {
        let mut desired = DesiredState::default();
        "aabbcdefghijklm".chars().for_each(|error| desired.add_error("pod", error.into()));
        assert_eq!(desired.pop_errors("other"), None);
        assert_eq!(desired.pop_errors("pod").as_deref(), Some("a; b; c; d; e; f; g; h; i; j; k"));
        assert_eq!(desired.pop_errors("pod"), None);
    }
}
