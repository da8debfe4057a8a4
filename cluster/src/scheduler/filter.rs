//! Which nodes a pod may go to, in the order of the real plugins and with their words.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use csilab_sim::Behaviour;

use crate::objects::{
    AccessMode, CsiNode, Node, PersistentVolume, PersistentVolumeClaim, Pod, VolumeAttachment, VolumeSource,
};
use crate::{Client, names};

/// A driver, and one of its volumes: its handle or, until it has one, its claim's name.
type Counted = (String, String);

/// The cluster during one pass.
pub(super) struct Snapshot {
    client: Client,
    nodes: Vec<Arc<Node>>,
    /// By node: the pods that are there or are kept a place there, and have not ended.
    pods: BTreeMap<String, Vec<Arc<Pod>>>,
}

impl Snapshot {
    pub fn new(client: &Client, reserved: impl Iterator<Item = (Arc<Pod>, String)>) -> Snapshot {
        let mut snapshot =
            Snapshot { client: client.clone(), nodes: client.list().unwrap_or_default(), pods: BTreeMap::new() };
        let placed = client
            .list::<Pod>()
            .unwrap_or_default()
            .into_iter()
            .filter(|pod| !pod.awaits_scheduler && !pod.has_ended());
        placed
            .map(|pod| (pod.clone(), pod.node.clone()))
            .chain(reserved)
            .for_each(|(pod, node)| snapshot.assume(pod, &node));
        snapshot
    }

    pub fn assume(&mut self, pod: Arc<Pod>, node: &str) {
        self.pods.entry(node.into()).or_default().push(pod);
    }

    fn pods_on(&self, node: &str) -> &[Arc<Pod>] {
        self.pods.get(node).map_or(&[], Vec::as_slice)
    }

    /// The lowest is best: it spreads a workload's pods, and then all pods.
    pub fn crowding(&self, pod: &Pod, node: &str) -> (usize, usize) {
        let is_sibling = |other: &&Arc<Pod>| {
            pod.meta.owner.is_some()
                && (&other.meta.owner, other.revision) == (&pod.meta.owner, pod.revision)
                && !other.meta.deleting
        };
        (self.pods_on(node).iter().filter(is_sibling).count(), self.pods_on(node).len())
    }

    /// The error is the text of the event.
    pub fn feasible_nodes(&self, pod: &Pod) -> Result<Vec<String>, String> {
        let unavailable = |reasons: String| format!("0/{} nodes are available: {reasons}.", self.nodes.len());
        if self.nodes.is_empty() {
            return Err("no nodes available to schedule pods".into());
        }
        let claims = self.usable_claims(pod).map_err(unavailable)?;
        let is_taken = |claim: &&Arc<PersistentVolumeClaim>| {
            claim.usage.access_mode == AccessMode::ReadWriteOncePod
                && self.pods.values().flatten().any(|other| other.claims().any(|name| *name == claim.meta.name))
        };
        let (is_blocked, mut fit, mut reasons) =
            (claims.iter().find(is_taken).is_some(), Vec::new(), BTreeMap::<_, usize>::new());
        for node in &self.nodes {
            match self.objection(pod, &claims, is_blocked, node) {
                None => fit.push(node.meta.name.clone()),
                Some(reason) => *reasons.entry(reason).or_default() += 1,
            }
        }
        let reasons = BTreeSet::from_iter(reasons.iter().map(|(reason, count)| format!("{count} {reason}")));
        if fit.is_empty() { Err(unavailable(Vec::from_iter(reasons).join(", "))) } else { Ok(fit) }
    }

    fn usable_claims(&self, pod: &Pod) -> Result<Vec<Arc<PersistentVolumeClaim>>, String> {
        let mut claims = Vec::new();
        for (name, volume) in pod.volumes.iter().filter_map(|(name, volume)| Some((pod.claim_of(name)?, volume))) {
            let (bare, is_ephemeral) = (names::split(name).1, volume.ephemeral.is_some());
            claims.push(match self.client.get::<PersistentVolumeClaim>(name) {
                Err(_) if is_ephemeral => {
                    return Err(format!(
                        "waiting for ephemeral volume controller to create the persistentvolumeclaim {bare:?}"
                    ));
                }
                Err(_) => return Err(format!("persistentvolumeclaim {bare:?} not found")),
                Ok(claim) if claim.meta.deleting => {
                    return Err(format!("persistentvolumeclaim {bare:?} is being deleted"));
                }
                Ok(claim) if is_ephemeral && !claim.meta.is_owned_by(&pod.meta) => {
                    let [claim, pod] = [name, &pod.meta.name].map(|name| names::qualified(name));
                    return Err(format!("PVC {claim} was not created for pod {pod} (pod is not owner)"));
                }
                Ok(claim) => claim,
            });
        }
        match claims.iter().any(|claim| claim.volume.is_none() && !claim.waits_for_consumer()) {
            true => Err("pod has unbound immediate PersistentVolumeClaims".into()),
            false => Ok(claims),
        }
    }

    fn objection(
        &self,
        pod: &Pod,
        claims: &[Arc<PersistentVolumeClaim>],
        is_blocked: bool,
        node: &Node,
    ) -> Option<&'static str> {
        let can_provision = |claim: &Arc<PersistentVolumeClaim>| {
            claim.selected_node.as_ref().is_none_or(|selected| *selected == node.meta.name)
                && claim.storage_class.as_ref().is_none_or(|class| node.satisfies(&class.allowed_topologies))
        };
        Some(if node.unschedulable {
            "node(s) were unschedulable"
        } else if node.not_ready || node.out_of_service {
            "node(s) had untolerated taint(s)"
        } else if !node.satisfies(std::slice::from_ref(&pod.node_selector)) {
            "node(s) didn't match Pod's node affinity/selector"
        } else if is_blocked {
            "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod"
        } else if self.exceeds_a_limit(pod, &node.meta.name) {
            "node(s) exceed max volume count"
        } else if !claims.iter().filter_map(|claim| volume_of(&self.client, claim)).all(|volume| reaches(node, &volume))
        {
            "node(s) didn't match PersistentVolume's node affinity"
        } else if !claims.iter().filter(|claim| claim.volume.is_none()).all(can_provision) {
            "node(s) didn't find available persistent volumes to bind"
        } else {
            return None;
        })
    }

    /// A volume counts whether or not its driver attaches, and on newer releases for as long as its attachment is there.
    fn exceeds_a_limit(&self, pod: &Pod, node: &str) -> bool {
        let Some(limits) = self.client.get::<CsiNode>(node).ok().filter(|it| !it.allocatable.is_empty()) else {
            return false;
        };
        let of_pods: BTreeSet<Counted> = self.pods_on(node).iter().flat_map(|other| self.counted(other)).collect();
        let attachments = self.client.list::<VolumeAttachment>().unwrap_or_default();
        let counts_them = self.client.sim().behaves(Behaviour::SchedulerCountsAttachments);
        let attached = attachments
            .iter()
            .filter(|it| counts_them && it.node == node)
            .filter_map(|it| counted(&*self.client.get(&it.volume).ok()?));
        // One that is only attached counts twice for a pod that wants it too, as it does in the real one.
        let new: Vec<_> = self.counted(pod).difference(&of_pods).cloned().collect();
        let taken: BTreeSet<Counted> = attached.chain(of_pods).collect();
        limits.allocatable.iter().any(|(driver, limit)| {
            let is_its = |(own, _): &&Counted| own == driver;
            let wanted = new.iter().filter(is_its).count();
            wanted > 0 && (wanted + taken.iter().filter(is_its).count()) as i64 > *limit
        })
    }

    fn counted(&self, pod: &Pod) -> BTreeSet<Counted> {
        let of_claim = |name: &String| {
            let claim = self.client.get::<PersistentVolumeClaim>(name).ok()?;
            match volume_of(&self.client, &claim) {
                Some(volume) => counted(&volume),
                None => Some((claim.class.as_ref()?.driver.clone(), name.clone())),
            }
        };
        pod.claims().filter_map(of_claim).collect()
    }
}

fn counted(volume: &PersistentVolume) -> Option<Counted> {
    volume.csi().map(|source| (source.driver.clone(), source.handle.clone()))
}

fn volume_of(client: &Client, claim: &PersistentVolumeClaim) -> Option<Arc<PersistentVolume>> {
    client.get(claim.volume.as_ref()?).ok()
}

fn reaches(node: &Node, volume: &PersistentVolume) -> bool {
    match &volume.source {
        VolumeSource::Local { node: own, .. } => *own == node.meta.name,
        VolumeSource::Csi(_) => node.satisfies(&volume.node_affinity),
    }
}

/// A driver may have made a volume where the node cannot reach it.
pub(super) fn check_bound(client: &Client, pod: &Pod, node: &str) -> Result<(), String> {
    let found = client.get::<Node>(node).map_err(|error| format!("failed to get node {node:?}: {error}"))?;
    let mut volumes = pod.claims().filter_map(|name| volume_of(client, &*client.get(name).ok()?));
    volumes.find(|volume| !reaches(&found, volume)).map_or(Ok(()), |volume| {
        Err(format!(
            "pv {:?} node affinity doesn't match node {node:?}: no matching NodeSelectorTerms",
            volume.meta.name
        ))
    })
}
