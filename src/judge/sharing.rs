//! Volumes that are less apart than they seem: one under two names, and several on one share.

use std::sync::Arc;

use csilab_cluster::objects::Pod;
use itertools::Itertools;

use super::excuse::{Culprit, Harm, Part};
use super::{Checker, KnownFlaw, Volume};

impl Checker {
    /// The other volumes that the scenario has put on this one's share.
    pub(super) fn neighbours(&self, volume: &Volume) -> Vec<Arc<Volume>> {
        let all = if volume.spec.share.is_some() { self.view.catalog.volumes() } else { Vec::new() };
        let is_neighbour =
            |other: &Arc<Volume>| (other.driver, &other.spec.share) == (volume.driver, &volume.spec.share);
        all.into_iter().filter(|other| other.id != volume.id && is_neighbour(other)).collect()
    }

    /// The kubelet has found other references to a staging mount.
    pub(super) fn after_refused_unstage(&mut self, volume: &Volume, node: &str) {
        let neighbours = self.neighbours(volume);
        if neighbours.iter().any(|other| self.on_node(&other.id, node).is_mounted()) {
            self.note_on(&volume.id, node, KnownFlaw::SharedMountBlocksUnstage, Harm::Blocked, Part::Device);
        }
    }

    /// Pods here may have had a raw device through several PVs. A set-up ends that harm, so this is asked at tear-down.
    pub(super) fn note_twins(&mut self, id: &str, node: &str) {
        let catalog = &self.view.catalog;
        if !catalog.has_twins(id) {
            return;
        }
        let here =
            catalog.pods().into_iter().filter(|pod| pod.node == node).flat_map(|pod| catalog.volumes_in_use(&pod));
        if !here.filter(|it| it.id == id && it.spec.is_block()).map(|it| it.spec_name.clone()).all_equal() {
            self.note_on(id, node, KnownFlaw::TwinStrandsDevice, Harm::Forgotten, Part::Device);
        }
    }

    /// The volume that keeps a pod from starting because the pod has it twice, on a release that cannot mount that.
    pub(super) fn doubled_volume(&self, pod: &Pod) -> Option<(Culprit, String)> {
        let flaw = Some(KnownFlaw::TwoNamesNeverMount).filter(|flaw| flaw.exists(|it| self.view.sim().behaves(it)))?;
        let ids = self.view.catalog.volumes_in_use(pod).into_iter().map(|volume| volume.id.clone()).sorted();
        ids.tuple_windows().find(|(one, next)| one == next).map(|(id, _)| (Culprit::of(flaw), id))
    }
}
