//! The desired and the actual state together, and how far each can be trusted.

use std::collections::BTreeSet;

use super::actual::{ActualState, MountState, PodMount};
use super::desired::DesiredState;

/// What the volume manager knows of volumes. It is lost when the kubelet stops.
#[derive(Default)]
pub(super) struct VolumeState {
    pub desired: DesiredState,
    pub actual: ActualState,
    /// Whether the populator has seen every pod once.
    pub populated: bool,
    /// Whether the actual state can be trusted to be complete.
    pub synced: bool,
    /// Whether a mount answers to each name that its pod has for the volume, and not only to the last.
    pub knows_all_names: bool,
}

impl VolumeState {
    pub fn volumes_in_use(&self) -> Option<BTreeSet<String>> {
        let names = self.desired.attachable_volumes().chain(self.actual.attachable_volumes());
        self.synced.then(|| names.map(|name| (**name).into()).collect())
    }

    /// The pod's volume of that name, if containers may use it.
    pub fn mounted(&self, uid: &str, name: &str) -> Option<&PodMount> {
        self.actual.mounted(uid, name).or_else(|| {
            let wanted = self.desired.volumes_of_pod(uid).find(|it| self.knows_all_names && it.is_named(name))?;
            self.actual.mount(uid, &wanted.volume).filter(|mount| mount.state == MountState::Mounted)
        })
    }

    /// Whether the volume is wanted and needs an attachment that has not been verified yet.
    pub fn awaits_attachment(&self, volume: &str) -> bool {
        self.desired.volume(volume).is_some_and(|wanted| wanted.attachable) && self.actual.volume(volume).is_none()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::volume_manager::fixtures::{spec, to_mount, unique};

    #[test]
    fn volumes_in_use_are_the_attachable_ones_of_both_states_once_synced() {
        let mut state = VolumeState::default();
        for (name, attachable) in [("wanted", true), ("wanted-unattached", false)] {
            state.desired.add(to_mount("a", spec(name)), attachable);
        }
        for (name, attachable) in [("leaving", true), ("leaving-unattached", false)] {
            state.actual.add_volume(&unique(name), &spec(name).into(), attachable);
        }
        assert_eq!(state.volumes_in_use(), None);
        state.synced = true;
        assert_eq!(state.volumes_in_use(), Some(["wanted", "leaving"].map(unique).into()));
    }
}
