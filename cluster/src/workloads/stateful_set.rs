//! The StatefulSet controller. It never replaces a pod whose object is still there, however dead its node.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{create_pod, is_ready};
use crate::objects::{
    Owner, PersistentVolumeClaim, Pod, PodManagementPolicy, PodPhase, ReclaimPolicy, StatefulSet, Workload,
};
use crate::{Client, Kind, names};

struct Controller<'a> {
    client: &'a Client,
    set: &'a StatefulSet,
    /// By ordinal.
    pods: BTreeMap<u32, &'a Pod>,
    is_ordered: bool,
}

/// One pass: fills the gaps, then scales down, then replaces one outdated pod. Each waits for the one before.
pub(super) fn sync(client: &Client, set: &StatefulSet, pods: &[Arc<Pod>]) {
    let pods = pods.iter().filter_map(|pod| Some((names::numbered(&pod.meta.name)?.1, &**pod))).collect();
    let this =
        Controller { client, set, pods, is_ordered: set.pod_management_policy == PodManagementPolicy::OrderedReady };
    _ = this.keep_replicas() && this.remove_condemned() && this.update();
}

impl Controller<'_> {
    fn is_available(&self, pod: &Pod) -> bool {
        !pod.meta.deleting && is_ready(self.client, pod)
    }

    fn delete(&self, pod: &Pod) {
        self.client.delete_pod(&pod.meta.name, false).ok();
    }

    /// Returns whether the pass may go on, as do the next two.
    fn keep_replicas(&self) -> bool {
        for ordinal in 0..self.set.replicas.count {
            let pod = self.pods.get(&ordinal);
            match pod {
                None if self.make_claims(ordinal) => {
                    create_pod(self.client, self.set.pod(ordinal));
                    self.apply_retention(ordinal, None);
                }
                None => {}
                Some(pod) if pod.has_ended() && !pod.meta.deleting => self.delete(pod),
                Some(pod) => {
                    _ = pod.phase == PodPhase::Pending && self.make_claims(ordinal);
                    self.apply_retention(ordinal, None);
                }
            }
            if self.is_ordered && !pod.is_some_and(|pod| self.is_available(pod)) {
                return false;
            }
        }
        true
    }

    fn remove_condemned(&self) -> bool {
        let condemned = || self.pods.range(self.set.replicas.count..);
        condemned().for_each(|(ordinal, pod)| self.apply_retention(*ordinal, Some(pod)));
        let first_unavailable = condemned().find(|(_, pod)| !self.is_available(pod)).map(|(ordinal, _)| ordinal);
        for (ordinal, pod) in condemned().rev() {
            if !pod.meta.deleting && (!self.is_ordered || self.is_available(pod) || first_unavailable == Some(ordinal))
            {
                self.delete(pod);
            }
            if self.is_ordered {
                return false;
            }
        }
        true
    }

    fn update(&self) -> bool {
        (0..self.set.replicas.count).rev().all(|ordinal| match self.pods.get(&ordinal) {
            Some(pod) if pod.revision != self.set.replicas.template.revision && !pod.meta.deleting => {
                self.delete(pod);
                false
            }
            pod => pod.is_some_and(|pod| self.is_available(pod)),
        })
    }

    /// Returns whether they are all there for a new pod. One that is on its way out must go first.
    fn make_claims(&self, ordinal: u32) -> bool {
        let make = |claim: PersistentVolumeClaim| match self.client.get::<PersistentVolumeClaim>(&claim.meta.name) {
            Ok(found) => {
                let is_stale = |owner: &Arc<Owner>| owner.kind == Kind::Pod && !self.pods.contains_key(&ordinal);
                !found.meta.deleting && !found.meta.owner.as_ref().is_some_and(is_stale)
            }
            Err(_) => self.client.create(claim).is_ok(),
        };
        self.set.claims(ordinal).map(make).filter(|is_usable| !is_usable).count() == 0
    }

    /// Gives the claims of an ordinal the owner with which they are to go.
    fn apply_retention(&self, ordinal: u32, condemned: Option<&Pod>) {
        let owner = match condemned {
            Some(pod) if self.set.when_scaled == ReclaimPolicy::Delete => Some(Owner::of(pod)),
            _ => (self.set.when_deleted == ReclaimPolicy::Delete).then(|| Owner::of(self.set)),
        };
        for volume in self.set.claim_templates.keys() {
            let name = names::stateful_claim(&self.set.meta.name, volume, ordinal);
            if self.client.get::<PersistentVolumeClaim>(&name).is_ok_and(|claim| claim.meta.owner != owner) {
                self.client.update(&name, |claim: &mut PersistentVolumeClaim| claim.meta.owner = owner.clone()).ok();
            }
        }
    }
}
