//! Tells the pods that a sound cluster would run from those that the scenario has made impossible.

use std::collections::BTreeSet;

use csilab_cluster::objects::{
    self, AccessMode, CsiDriver, CsiNode, PersistentVolume, PersistentVolumeClaim, Pod, Secret, VolumeAttachment,
    VolumeLifecycleMode,
};
use csilab_sim::Behaviour;
use csilab_sim::host::Errno;

use super::Checker;

impl Checker {
    /// False for a pod that no cluster could run, or that must wait for another pod.
    pub(super) fn can_run(&self, pod: &Pod) -> bool {
        let holds_out = |rival: &Pod| {
            self.view.container(rival).is_some() || rival.volumes.len() > 1 || !self.has_what_it_needs(rival)
        };
        let must_wait_for = |other: &Pod| !other.has_ended() && self.are_rivals(pod, other) && holds_out(other);
        self.has_what_it_needs(pod) && !self.view.list().iter().any(|other| must_wait_for(other))
    }

    fn has_what_it_needs(&self, pod: &Pod) -> bool {
        let modes =
            self.view.get::<CsiDriver>(&self.view.catalog.driver()).unwrap_or_default().volume_lifecycle_modes.clone();
        let volumes_usable = pod.volumes.iter().all(|(name, usage)| {
            if usage.inline.is_some() {
                let mut secret = usage.inline.iter().flat_map(|source| &source.node_publish_secret);
                return modes.contains(&VolumeLifecycleMode::Ephemeral)
                    && secret.all(|name| self.view.get::<Secret>(name).is_ok());
            }
            let spec = self.view.catalog.spec(name);
            self.view.get(name).is_ok_and(|claim| self.is_usable(&claim, pod))
                && spec.is_block() == pod.devices.contains(name)
                && match spec.local {
                    Some(_) => pod.node == self.view.nodes[0].name(),
                    None => spec.is_block() || modes.contains(&VolumeLifecycleMode::Persistent),
                }
        });
        volumes_usable && !self.lacks_a_sub_path(pod) && !self.is_overbooked(&pod.node)
    }

    fn is_usable(&self, claim: &PersistentVolumeClaim, pod: &Pod) -> bool {
        let Some(volume) = claim.volume.as_ref().and_then(|name| self.view.get::<PersistentVolume>(name).ok()) else {
            // Only the scheduler selects a node, and only for a pod that was made after its claim.
            let is_wanted = !claim.waits_for_consumer() || pod.awaits_scheduler;
            return is_wanted && !claim.meta.deleting && (claim.class.is_none() || self.can_be_provisioned(claim, pod));
        };
        if claim.meta.deleting && !self.view.sim().behaves(Behaviour::DeletedClaimStillMounts) {
            return false;
        }
        let Some(source) = volume.csi() else { return true };
        let secrets = [
            (&source.controller_publish_secret, true),
            (&source.node_stage_secret, self.may_stage),
            (&source.node_publish_secret, true),
            (&source.node_expand_secret, claim.status.capacity < volume.capacity),
        ];
        let mut needed = secrets.into_iter().filter_map(|(secret, is_needed)| secret.as_ref().filter(|_| is_needed));
        needed.all(|secret| self.view.get::<Secret>(secret).is_ok())
            && self.view.get::<objects::Node>(&pod.node).is_ok_and(|node| node.satisfies(&volume.node_affinity))
    }

    /// Whether its pods want more volumes than can be attached, which a scheduler would have prevented.
    fn is_overbooked(&self, node: &str) -> bool {
        self.attach_limit(node).is_some_and(|limit| {
            let pods = self.view.list::<Pod>();
            let claims = pods.iter().filter(|pod| pod.node == node && !pod.has_ended()).flat_map(|pod| pod.claims());
            claims.collect::<BTreeSet<_>>().len() as i64 > limit
        })
    }

    /// Whether it waits for an attach on a node that is at its limit. What never leaves there is reported by itself.
    pub(super) fn is_crowded_out(&self, pod: &Pod) -> bool {
        let attachments = self.view.list::<VolumeAttachment>();
        let (attached, waiting): (Vec<_>, Vec<_>) =
            attachments.iter().filter(|attachment| attachment.node == pod.node).partition(|one| one.attached);
        let mut volumes =
            pod.claims().filter_map(|claim| self.view.get::<PersistentVolumeClaim>(claim).ok()?.volume.clone());
        self.attach_limit(&pod.node).is_some_and(|limit| attached.len() as i64 >= limit)
            && volumes.any(|volume| waiting.iter().any(|attachment| attachment.volume == volume))
    }

    fn attach_limit(&self, node: &str) -> Option<i64> {
        self.view.get::<CsiNode>(node).ok()?.allocatable.get(&self.view.catalog.driver()).copied()
    }

    /// A subPath that does not exist cannot be made on a read-only mount, or below a file.
    fn lacks_a_sub_path(&self, pod: &Pod) -> bool {
        let Some(node) = self.view.node(&pod.node) else { return false };
        pod.mounts.iter().any(|mount| {
            let volume = self.view.catalog.volume_of(Some(&pod.meta.uid), &mount.volume);
            let Some((volume, sub_path)) = volume.zip(mount.sub_path.as_ref()) else { return false };
            let root = volume.pod_path(&node.layout, &pod.meta.uid);
            node.stat(&format!("{root}/{sub_path}"))
                .is_err_and(|error| error.errno == Errno::ENOTDIR || node.is_read_only(&root) == Ok(true))
        })
    }

    pub(super) fn skips_attaching(&self) -> bool {
        self.view.get::<CsiDriver>(&self.view.catalog.driver()).is_ok_and(|driver| !driver.attach_required)
    }

    fn are_rivals(&self, pod: &Pod, other: &Pod) -> bool {
        let mut shared = pod
            .claims()
            .filter(|claim| pod.meta.uid != other.meta.uid && other.claims().any(|theirs| theirs == *claim));
        shared.any(|claim| {
            let spec = self.view.catalog.spec(claim);
            match (spec.access_mode.unwrap_or_default(), pod.node == other.node) {
                (mode, true) => mode == AccessMode::ReadWriteOncePod,
                (mode, false) => !self.skips_attaching() && spec.local.is_none() && !mode.allows_multi_attach(),
            }
        })
    }
}
