//! Tells the pods that a sound cluster would run from those that the scenario has made impossible.

use std::collections::BTreeSet;
use std::sync::Arc;

use csilab_cluster::objects::{
    self, AccessMode, CsiDriver, CsiNode, PersistentVolume, PersistentVolumeClaim, Pod, Secret, VolumeAttachment,
    VolumeLifecycleMode,
};
use csilab_sim::Behaviour;
use csilab_sim::host::Errno;

use super::{Checker, Ledger};

impl Checker {
    /// False for a pod that no cluster could run, or that must wait for another pod.
    pub(super) fn can_run(&self, pod: &Pod) -> bool {
        if pod.node.is_empty() {
            return self.view.list().iter().any(|node| self.has_room_on(pod, node));
        }
        let holds_out = |rival: &Pod| {
            !self.view.containers(rival).is_empty() || rival.volumes.len() > 1 || !self.has_what_it_needs(rival)
        };
        let must_wait_for = |other: &Pod| !other.has_ended() && self.are_rivals(pod, other) && holds_out(other);
        self.has_what_it_needs(pod) && !self.view.list().iter().any(|other| must_wait_for(other))
    }

    /// Whether a scheduler would put a pod that has no node yet on this one, and it could run there.
    fn has_room_on(&self, pod: &Pod, node: &objects::Node) -> bool {
        let mut placed = pod.clone();
        placed.node = node.meta.name.clone();
        let is_single = |claim: &&String| self.access_mode(claim) == AccessMode::ReadWriteOncePod;
        let is_taken = |claim: &String| {
            let has_it =
                |other: &Pod| !other.node.is_empty() && !other.has_ended() && other.claims().any(|it| it == claim);
            self.view.list::<Pod>().iter().any(|other| has_it(other))
        };
        // The scheduler minds even a claim that no container mounts.
        let is_in_reach = |name: &String| {
            (self.view.catalog.spec(name).local.is_none() || placed.node == self.view.nodes[0].name())
                && self
                    .view
                    .get::<PersistentVolumeClaim>(name)
                    .is_ok_and(|it| !it.meta.deleting && self.is_usable(&it, &placed))
        };
        !(node.unschedulable || node.not_ready || node.out_of_service)
            && node.satisfies(std::slice::from_ref(&pod.node_selector))
            && !pod.claims().filter(is_single).any(is_taken)
            && pod.claims().all(is_in_reach)
            && self.can_run(&placed)
    }

    fn access_mode(&self, claim: &str) -> AccessMode {
        self.view.catalog.spec(claim).access_mode.unwrap_or_default()
    }

    fn has_what_it_needs(&self, pod: &Pod) -> bool {
        let serves = |driver: &str, mode| {
            self.view.get::<CsiDriver>(driver).unwrap_or_default().volume_lifecycle_modes.contains(&mode)
        };
        let volumes_usable = pod.volumes.iter().filter(|(name, _)| pod.uses(name)).all(|(name, usage)| {
            let Some(claim) = pod.claim_of(name) else {
                return usage.inline.as_ref().is_some_and(|source| {
                    serves(&source.driver, VolumeLifecycleMode::Ephemeral)
                        && source.node_publish_secret.iter().all(|name| self.view.get::<Secret>(name).is_ok())
                });
            };
            let spec = self.view.catalog.spec(claim);
            // A generic ephemeral volume takes no claim that was there before its pod.
            let is_its_own =
                |claim: &PersistentVolumeClaim| usage.ephemeral.is_none() || claim.meta.is_owned_by(&pod.meta);
            let driver = || self.view.catalog.driver(self.drivers.of_claim(&spec));
            // A driver may refuse one volume for two uses.
            let has_one_use = |id: &String| self.view.catalog.all_claims_of(id, |twin| twin.usage() == spec.usage());
            self.view.get(claim).is_ok_and(|claim| is_its_own(&claim) && self.is_usable(&claim, pod))
                && spec.handle.as_ref().filter(|id| self.view.catalog.has_twins(id)).is_none_or(has_one_use)
                && spec.is_block() == pod.all_devices().any(|device| device == name)
                && match spec.local {
                    Some(_) => pod.node == self.view.nodes[0].name(),
                    None => spec.is_block() || serves(&driver(), VolumeLifecycleMode::Persistent),
                }
        });
        // A pod that is not bound to its node yet protects no claim from deletion, and then waits for ever.
        let is_there = |name: &String| self.view.get::<PersistentVolumeClaim>(name).is_ok_and(|it| !it.meta.deleting);
        let can_be_placed = !pod.awaits_scheduler || pod.claims().all(is_there);
        volumes_usable
            && can_be_placed
            && !self.lacks_a_sub_path(pod)
            && !self.is_overbooked(pod)
            && !self.reads_a_blank_disk(pod)
    }

    /// A real driver cannot format a disk that it may only read, so it rightly refuses one that nobody has had yet.
    fn reads_a_blank_disk(&self, pod: &Pod) -> bool {
        pod.volumes.iter().any(|(name, usage)| {
            let Some(volume) = self.view.catalog.volume_of(Some(&pod.meta.uid), name) else { return false };
            let is_read_only = usage.read_only || volume.spec.access_mode == Some(AccessMode::ReadOnlyMany);
            let has_content = volume.inline_in.is_some() && !self.inline_files.is_empty();
            let is_refused = |it: &Ledger| it.driver_failing && it.root.is_none() && it.files.is_empty();
            (is_read_only && !has_content && volume.backing.is_none() && volume.is_csi_filesystem())
                && self.ledgers.get(&volume.id).is_some_and(is_refused)
        })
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
            (&source.node_stage_secret, self.facts_of(&source.handle).may_stage),
            (&source.node_publish_secret, true),
            (&source.node_expand_secret, claim.status.capacity < volume.capacity),
        ];
        let mut needed = secrets.into_iter().filter_map(|(secret, is_needed)| secret.as_ref().filter(|_| is_needed));
        needed.all(|secret| self.view.get::<Secret>(secret).is_ok())
            && self.view.get::<objects::Node>(&pod.node).is_ok_and(|node| node.satisfies(&volume.node_affinity))
    }

    /// Whether the pods on its node want more volumes of one of its drivers than can be attached.
    fn is_overbooked(&self, pod: &Pod) -> bool {
        let driver_of = |claim: &String| self.drivers.of_claim(&self.view.catalog.spec(claim));
        let limits = (0..self.facts.len()).filter_map(|driver| Some((driver, self.attach_limit(&pod.node, driver)?)));
        limits.filter(|(driver, _)| pod.claims().any(|it| driver_of(it) == *driver)).any(|(driver, limit)| {
            let pods = self.view.list::<Pod>();
            let here = pods.iter().filter(|other| other.node == pod.node && !other.has_ended());
            let claims = here.flat_map(|other| other.claims()).chain(pod.claims());
            claims.filter(|claim| driver_of(claim) == driver).collect::<BTreeSet<_>>().len() as i64 > limit
        })
    }

    /// Whether it waits for a place on a node that is at its attach limit. What never leaves there is reported by itself.
    pub(super) fn is_crowded_out(&self, pod: &Pod) -> bool {
        let attachments = self.view.list::<VolumeAttachment>();
        if pod.node.is_empty() {
            let nodes = self.view.list::<objects::Node>();
            let mut suitable = nodes.iter().filter(|node| self.has_room_on(pod, node)).peekable();
            return suitable.peek().is_some()
                && suitable.all(|node| self.is_full_for(pod, &node.meta.name, &attachments));
        }
        let (attached, waiting): (Vec<_>, Vec<_>) =
            attachments.iter().filter(|attachment| attachment.node == pod.node).partition(|one| one.attached);
        self.view.catalog.volumes_of(pod).iter().any(|volume| {
            let Some(limit) = self.attach_limit(&pod.node, volume.driver) else { return false };
            let known = attached.iter().filter(|it| self.driver_of(&it.volume) == volume.driver).count();
            // An attach that came late takes a place too, with no VolumeAttachment.
            let here = self.ledgers.iter().filter(|(_, it)| it.nodes.get(&pod.node).is_some_and(|it| it.attached));
            let taken = here.filter(|(id, _)| self.driver_of(id) == volume.driver).count().max(known);
            taken as i64 >= limit && waiting.iter().any(|attachment| attachment.volume == volume.spec_name)
        })
    }

    /// The scheduler counts every VolumeAttachment against a node's limit, even one that no pod wants.
    fn is_full_for(&self, pod: &Pod, node: &str, attachments: &[Arc<VolumeAttachment>]) -> bool {
        let (catalog, pods) = (&self.view.catalog, self.view.list::<Pod>());
        let wanted = pods.iter().filter(|it| it.node == node && !it.has_ended()).flat_map(|it| catalog.volumes_of(it));
        let attached = attachments.iter().filter(|it| it.node == node).filter_map(|it| catalog.volume(&it.volume));
        let (own, others) = (catalog.volumes_of(pod), Vec::from_iter(wanted.chain(attached)));
        own.iter().any(|volume| {
            let counted = own
                .iter()
                .chain(&others)
                .filter(|it| it.driver == volume.driver && it.inline_in.is_none() && it.spec.local.is_none());
            let taken = BTreeSet::from_iter(counted.map(|it| &it.id)).len() as i64;
            self.attach_limit(node, volume.driver).is_some_and(|limit| taken > limit)
        })
    }

    fn attach_limit(&self, node: &str, driver: usize) -> Option<i64> {
        self.view.get::<CsiNode>(node).ok()?.allocatable.get(&*self.view.catalog.driver(driver)).copied()
    }

    /// A subPath that does not exist cannot be made on a read-only mount, or below a file.
    fn lacks_a_sub_path(&self, pod: &Pod) -> bool {
        let Some(node) = self.view.node(&pod.node) else { return false };
        pod.all_mounts().any(|mount| {
            let volume = self.view.catalog.volume_of(Some(&pod.meta.uid), &mount.volume);
            let Some((volume, sub_path)) = volume.zip(mount.sub_path.as_ref()) else { return false };
            let root = volume.pod_path(&node.layout, &pod.meta.uid);
            node.stat(&format!("{root}/{sub_path}"))
                .is_err_and(|error| error.errno == Errno::ENOTDIR || node.is_read_only(&root) == Ok(true))
        })
    }

    fn are_rivals(&self, pod: &Pod, other: &Pod) -> bool {
        let handle = |claim: &String| self.view.catalog.spec(claim).handle.clone();
        let is_theirs = |claim: &String| {
            other.claims().any(|theirs| theirs == claim || handle(claim).is_some_and(|own| handle(theirs) == Some(own)))
        };
        let mut shared = pod.claims().filter(|claim| pod.meta.uid != other.meta.uid && is_theirs(claim));
        !other.node.is_empty()
            && shared.any(|claim| {
                let spec = self.view.catalog.spec(claim);
                let attaches = spec.local.is_none() && !self.skips_attaching(self.drivers.of_claim(&spec));
                // The controller goes by whichever PV of a handle it met first.
                let has_narrower_twin = |id: &String| !self.view.catalog.all_claims_of(id, |it| !it.is_for_one_node());
                match pod.node == other.node {
                    true => self.access_mode(claim) == AccessMode::ReadWriteOncePod,
                    false => {
                        attaches && (spec.is_for_one_node() || spec.handle.as_ref().is_some_and(has_narrower_twin))
                    }
                }
            })
    }
}
