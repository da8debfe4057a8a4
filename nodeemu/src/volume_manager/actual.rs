//! The actual state of the world: what the kubelet believes to be mounted. It never checks.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Name;
use super::changed::ChangedPods;
use crate::volume::{ErrorClass, Spec};

/// Of a device (the once-per-node mount) or of a pod's mount.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum MountState {
    /// No tear-down call will ever be sent.
    #[default]
    NotMounted,
    /// Set-up is repeated while it is wanted, and tear-down is sent when it is not.
    Uncertain,
    Mounted,
}

impl MountState {
    /// The state after a failed stage or publish.
    pub fn after(self, error: ErrorClass, reconstructed: bool) -> MountState {
        match (self, error) {
            (MountState::NotMounted, ErrorClass::Uncertain) => MountState::Uncertain,
            (MountState::Uncertain, ErrorClass::Final) if !reconstructed => MountState::NotMounted,
            _ => self,
        }
    }
}

#[derive(Default)]
pub(super) struct ActualState {
    volumes: BTreeMap<Name, AttachedVolume>,
    /// By pod UID and unique volume name. A mount that is not mounted has no entry.
    pods: BTreeMap<String, BTreeMap<Name, PodMount>>,
    pub changed: ChangedPods,
}

pub(super) struct AttachedVolume {
    pub spec: Arc<Spec>,
    pub attachable: bool,
    pub device: MountState,
    /// The global map path of a raw device's last map. Under a second PV it is not that of `spec`.
    pub map_path: Option<String>,
    /// It lasts until the volume leaves the actual state.
    pub reconstructed: bool,
    pub expansion: Expansion,
    pods: BTreeSet<String>,
}

/// What the kubelet knows of a volume's size.
#[derive(Default)]
pub(super) struct Expansion {
    /// First taken from the claim's status; 0 until then.
    pub size: i64,
    /// Whether the driver has refused to expand it while it is in use.
    pub refused_in_use: bool,
    pub failed_before: bool,
    /// Whether the last attempt did nothing. The real kubelet repeats that on every pass; this one waits for a change.
    pub stalled: bool,
    /// The UID of the pod for which its raw device was mapped last.
    pub last_mapped: Option<String>,
}

impl Expansion {
    pub fn initialise(&mut self, claim_size: i64) {
        if self.size == 0 {
            self.size = claim_size;
        }
    }

    pub fn is_due(&self, desired_size: i64) -> bool {
        self.size > 0 && desired_size > self.size && !self.refused_in_use && !self.stalled
    }
}

#[derive(Clone)]
pub(super) struct PodMount {
    /// The name in the pod.
    pub outer_name: String,
    pub spec: Arc<Spec>,
    pub state: MountState,
    pub remount: bool,
    /// It lasts until the volume is mounted or unmounted.
    pub reconstructed: bool,
}

impl PodMount {
    pub fn new(outer_name: &str, spec: &Arc<Spec>, state: MountState) -> PodMount {
        PodMount { outer_name: outer_name.into(), spec: spec.clone(), state, remount: false, reconstructed: false }
    }
}

impl AttachedVolume {
    pub fn pods(&self) -> &BTreeSet<String> {
        &self.pods
    }

    pub fn is_used_by_other_than(&self, uid: &str) -> bool {
        self.pods.iter().any(|other| other != uid)
    }
}

impl ActualState {
    /// A volume that is there already keeps its spec and state.
    pub fn add_volume(&mut self, volume: &str, spec: &Arc<Spec>, attachable: bool) -> &mut AttachedVolume {
        self.volumes.entry(volume.into()).or_insert_with(|| AttachedVolume {
            spec: spec.clone(),
            attachable,
            device: MountState::NotMounted,
            map_path: None,
            reconstructed: false,
            expansion: Expansion::default(),
            pods: BTreeSet::new(),
        })
    }

    pub fn remove_volume(&mut self, volume: &str) {
        self.volumes.remove(volume);
    }

    pub fn volume(&self, volume: &str) -> Option<&AttachedVolume> {
        self.volumes.get(volume)
    }

    pub fn change_volume(&mut self, volume: &str, change: impl FnOnce(&mut AttachedVolume)) {
        self.volumes.get_mut(volume).map(change);
    }

    pub fn volumes_without_pods(&self) -> impl Iterator<Item = &Name> {
        self.volumes.iter().filter(|(_, volume)| volume.pods.is_empty()).map(|(name, _)| name)
    }

    pub fn attachable_volumes(&self) -> impl Iterator<Item = &Name> {
        self.volumes.iter().filter(|(_, volume)| volume.attachable).map(|(name, _)| name)
    }

    pub fn mount(&self, uid: &str, volume: &str) -> Option<&PodMount> {
        self.pods.get(uid)?.get(volume)
    }

    pub fn mounts_of(&self, uid: &str) -> impl Iterator<Item = &PodMount> + use<'_> {
        self.pods.get(uid).into_iter().flat_map(BTreeMap::values)
    }

    /// Each with its unique volume name.
    pub fn named_mounts_of(&self, uid: &str) -> impl Iterator<Item = (&Name, &PodMount)> + use<'_> {
        self.pods.get(uid).into_iter().flatten()
    }

    pub fn mounts_of_mut(&mut self, uid: &str) -> impl Iterator<Item = &mut PodMount> + use<'_> {
        self.changed.note(uid);
        self.pods.get_mut(uid).into_iter().flat_map(BTreeMap::values_mut)
    }

    /// Each with its pod's UID and its unique volume name.
    #[cfg(test)]
    pub fn mounts(&self) -> impl Iterator<Item = (&String, &Name, &PodMount)> {
        self.pods.iter().flat_map(|(uid, mounts)| mounts.iter().map(move |(volume, mount)| (uid, volume, mount)))
    }

    /// The pod's volume of that name, if containers may use it.
    pub fn mounted(&self, uid: &str, outer_name: &str) -> Option<&PodMount> {
        self.mounts_of(uid).find(|mount| mount.outer_name == outer_name && mount.state == MountState::Mounted)
    }

    /// Does nothing for a volume that is not in the actual state.
    pub fn set_mount(&mut self, uid: &str, volume: &str, mount: PodMount) {
        let Some(attached) = self.volumes.get_mut(volume) else { return };
        self.changed.note(uid);
        if mount.state == MountState::NotMounted {
            attached.pods.remove(uid);
            if self.pods.get_mut(uid).is_some_and(|mounts| mounts.remove(volume).is_some() && mounts.is_empty()) {
                self.pods.remove(uid);
            }
        } else {
            attached.pods.insert(uid.into());
            self.pods.entry(uid.into()).or_default().insert(volume.into(), mount);
        }
    }

    /// Changes only the state of a mount that has an entry.
    pub fn set_mount_state(&mut self, uid: &str, volume: &str, state: MountState) {
        if let Some(mount) = self.mount(uid, volume).cloned() {
            self.set_mount(uid, volume, PodMount { state, remount: false, ..mount });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::MountState::{Mounted, NotMounted, Uncertain};
    use super::*;
    use crate::volume_manager::fixtures::spec;

    /// The volume `data`, with a mount for each pod.
    fn with_mounts(mounts: &[(&str, MountState)]) -> ActualState {
        let (mut actual, spec) = (ActualState::default(), Arc::new(spec("data")));
        actual.add_volume("data", &spec, true);
        mounts.iter().for_each(|(uid, state)| actual.set_mount(uid, "data", PodMount::new("outer", &spec, *state)));
        actual
    }

    #[test]
    fn the_class_of_a_failed_set_up_decides_the_next_state() {
        for (before, reconstructed, after) in [
            (NotMounted, false, [NotMounted, Uncertain, NotMounted]),
            (Uncertain, false, [NotMounted, Uncertain, Uncertain]),
            (Uncertain, true, [Uncertain; 3]),
            (Mounted, false, [Mounted; 3]),
        ] {
            let classes = [ErrorClass::Final, ErrorClass::Uncertain, ErrorClass::Transient];
            assert_eq!(classes.map(|class| before.after(class, reconstructed)), after, "{before:?} {reconstructed}");
        }
    }

    #[test]
    fn an_uncertain_mount_starts_no_container_but_holds_back_the_unstage() {
        let mut actual = with_mounts(&[("a", Uncertain), ("b", Mounted)]);
        assert_eq!(["a", "b"].map(|uid| actual.mounted(uid, "outer").is_some()), [false, true]);
        actual.set_mount_state("b", "data", NotMounted);
        assert_eq!(actual.volumes_without_pods().count(), 0);
        actual.set_mount_state("a", "data", NotMounted);
        assert_eq!(Vec::from_iter(actual.volumes_without_pods()), [&Name::from("data")]);
        assert_eq!(actual.mounts().count(), 0);
    }

    #[test]
    fn only_another_pods_mount_makes_a_volume_taken() {
        let taken = |mounts| with_mounts(mounts).volume("data").unwrap().is_used_by_other_than("a");
        assert!(!taken(&[("a", Mounted), ("b", NotMounted)]));
        assert!(taken(&[("b", Uncertain)]) && taken(&[("b", Mounted)]));
    }

    #[test]
    fn a_mount_needs_its_volume_and_a_change_needs_its_mount() {
        let mut actual = with_mounts(&[]);
        actual.set_mount("a", "unknown", PodMount::new("outer", &spec("unknown").into(), Mounted));
        actual.set_mount_state("a", "data", Uncertain);
        assert_eq!(actual.mounts().count(), 0);
    }

    #[test]
    fn a_volume_that_is_added_again_keeps_its_device() {
        let mut actual = with_mounts(&[]);
        actual.change_volume("data", |volume| volume.device = Mounted);
        let again = actual.add_volume("data", &spec("other").into(), false);
        assert_eq!((again.device, again.attachable, again.spec.name.as_str()), (Mounted, true, "data"));
        actual.remove_volume("data");
        assert_eq!(actual.add_volume("data", &spec("data").into(), true).device, NotMounted);
    }

    #[test]
    fn an_expansion_is_due_once_a_known_size_is_exceeded() {
        let mut expansion = Expansion::default();
        assert!(!expansion.is_due(2));
        [1, 2].into_iter().for_each(|claim_size| expansion.initialise(claim_size));
        assert_eq!([1, 2].map(|desired| expansion.is_due(desired)), [false, true]);
        expansion.refused_in_use = true;
        assert!(!expansion.is_due(2));
    }
}
