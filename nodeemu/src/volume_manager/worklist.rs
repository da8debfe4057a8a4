//! Where the desired and the actual state differ. The real reconciler compares them whole on every pass.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::Name;
use super::actual::MountState;
use super::state::VolumeState;

/// When a pod last had an operation started for a volume, if it has had one.
pub(super) type Turn = Option<Duration>;

#[derive(Default)]
pub(super) struct Worklist {
    /// By pod UID: its mounts that are not desired.
    unwanted: BTreeMap<Name, Vec<Name>>,
    /// By pod UID and volume: what is to be mounted or expanded.
    turns: BTreeMap<Name, BTreeMap<Name, Turn>>,
    /// The same by volume, with the pod that has waited longest first.
    queues: BTreeMap<Name, BTreeSet<(Turn, Name)>>,
    grown: BTreeSet<Name>,
}

pub(super) fn is_mounted(state: &VolumeState, uid: &str, volume: &str) -> bool {
    state.actual.mount(uid, volume).is_some_and(|mount| mount.state == MountState::Mounted && !mount.remount)
}

impl Worklist {
    pub fn update(&mut self, state: &mut VolumeState) {
        let (mut pods, others) = (state.desired.changed.take(), state.actual.changed.take());
        pods.extend(others);
        let is_due = |name: &str, size| state.actual.volume(name).is_some_and(|it| it.expansion.is_due(size));
        let grown = state.desired.volumes().filter(|(name, it)| is_due(name, it.size)).map(|(name, _)| name.clone());
        let grown: BTreeSet<Name> = grown.collect();
        for volume in grown.symmetric_difference(&self.grown) {
            pods.extend(
                state.actual.volume(volume).iter().flat_map(|volume| volume.pods()).map(|uid| uid.as_str().into()),
            );
            pods.extend(self.queue(volume).map(|(_, uid)| uid.clone()));
        }
        self.grown = grown;
        pods.into_iter().for_each(|uid| self.compare(state, uid));
    }

    fn compare(&mut self, state: &VolumeState, uid: Name) {
        let mounts = state.actual.named_mounts_of(&uid).map(|(volume, _)| volume);
        match mounts.filter(|volume| !state.desired.wants(&uid, volume)).cloned().collect::<Vec<_>>() {
            none if none.is_empty() => drop(self.unwanted.remove(&uid)),
            unwanted => drop(self.unwanted.insert(uid.clone(), unwanted)),
        }
        let mut turns = self.turns.remove(&uid).unwrap_or_default();
        let is_awaited = |volume: &Name| !is_mounted(state, &uid, volume) || self.grown.contains(volume);
        let done: Vec<_> = turns.extract_if(.., |it, _| !(state.desired.wants(&uid, it) && is_awaited(it))).collect();
        for volume in state.desired.volumes_of_pod(&uid).map(|to_mount| &to_mount.volume) {
            if !turns.contains_key(volume) && is_awaited(volume) {
                turns.insert(volume.clone(), None);
                self.queues.entry(volume.clone()).or_default().insert((None, uid.clone()));
            }
        }
        done.iter().for_each(|(volume, turn)| self.leave_queue(volume, *turn, &uid));
        self.turns.extend((!turns.is_empty()).then_some((uid, turns)));
    }

    pub fn set_turn(&mut self, uid: &Name, volume: &Name, turn: Turn) {
        if let Some(before) = self.turns.entry(uid.clone()).or_default().insert(volume.clone(), turn) {
            self.leave_queue(volume, before, uid);
        }
        self.queues.entry(volume.clone()).or_default().insert((turn, uid.clone()));
    }

    fn leave_queue(&mut self, volume: &str, turn: Turn, uid: &Name) {
        if self.queues.get_mut(volume).is_some_and(|queue| queue.remove(&(turn, uid.clone())) && queue.is_empty()) {
            self.queues.remove(volume);
        }
    }

    /// Each with its pod's UID first.
    pub fn unwanted(&self) -> impl Iterator<Item = (&Name, &Name)> {
        self.unwanted.iter().flat_map(|(uid, volumes)| volumes.iter().map(move |volume| (uid, volume)))
    }

    /// The volumes that some pod waits for.
    pub fn awaited(&self) -> impl Iterator<Item = &Name> {
        self.queues.keys()
    }

    pub fn queue(&self, volume: &str) -> impl Iterator<Item = &(Turn, Name)> + use<'_> {
        self.queues.get(volume).into_iter().flatten()
    }
}
