//! StatefulSets and Deployments.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Meta, Owner, PersistentVolumeClaim, Pod, ReclaimPolicy};
use crate::{Object, names};

/// What every workload asks for.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Replicas {
    /// How many pods.
    pub count: u32,
    /// What they are made from. A new [`Pod::revision`] here starts a rolling update.
    pub template: Pod,
}

/// An object that keeps a number of pods running.
pub trait Workload: Object {
    /// What it asks for.
    fn replicas(&self) -> &Replicas;

    /// The same, to change.
    fn replicas_mut(&mut self) -> &mut Replicas;

    /// Its pod with this number, as its controller would make that now.
    fn pod(&self, number: u32) -> Pod;
}

fn numbered_pod(workload: &impl Workload, number: u32) -> Pod {
    let mut pod = workload.replicas().template.instance(&format!("{}-{number}", workload.meta().name));
    pod.meta.owner = Some(Owner::of(workload));
    pod
}

/// Pods that keep their names and their claims. They are numbered from 0.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct StatefulSet {
    /// Name and life cycle.
    pub meta: Meta,
    /// Its template has a volume for each claim template.
    pub replicas: Replicas,
    /// Whether a pod waits for those before it.
    pub pod_management_policy: PodManagementPolicy,
    /// By the volume's name in the pod.
    pub claim_templates: BTreeMap<String, PersistentVolumeClaim>,
    /// What becomes of its claims when it is deleted.
    pub when_deleted: ReclaimPolicy,
    /// What becomes of a pod's claims when it is scaled away.
    pub when_scaled: ReclaimPolicy,
}

impl Default for StatefulSet {
    fn default() -> StatefulSet {
        let (meta, replicas, pod_management_policy, claim_templates) = Default::default();
        let (when_deleted, when_scaled) = (ReclaimPolicy::Retain, ReclaimPolicy::Retain);
        StatefulSet { meta, replicas, pod_management_policy, claim_templates, when_deleted, when_scaled }
    }
}

impl StatefulSet {
    /// The claims of its pod with this number.
    pub fn claims(&self, number: u32) -> impl Iterator<Item = PersistentVolumeClaim> {
        self.claim_templates.iter().map(move |(volume, template)| {
            let mut claim = template.clone();
            claim.meta.name = names::stateful_claim(&self.meta.name, volume, number);
            claim
        })
    }
}

impl Workload for StatefulSet {
    fn replicas(&self) -> &Replicas {
        &self.replicas
    }

    fn replicas_mut(&mut self) -> &mut Replicas {
        &mut self.replicas
    }

    fn pod(&self, number: u32) -> Pod {
        let mut pod = numbered_pod(self, number);
        for (name, volume) in pod.volumes.iter_mut().filter(|(name, _)| self.claim_templates.contains_key(*name)) {
            volume.claim = Some(names::stateful_claim(&self.meta.name, name, number));
        }
        pod
    }
}

/// How a StatefulSet starts and stops its pods.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub enum PodManagementPolicy {
    /// One at a time, and only while the others are ready.
    #[default]
    OrderedReady,
    /// All at once.
    Parallel,
}

/// Pods that can stand in for each other. They are numbered from 1 as they are made, in place of a random suffix.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Deployment {
    /// Name and life cycle.
    pub meta: Meta,
    /// What it asks for.
    pub replicas: Replicas,
    /// How it replaces its pods.
    pub strategy: Strategy,
    /// How many pods a rolling update may add; a quarter, rounded up, if none is given.
    pub max_surge: Option<u32>,
    /// How many it may lack; a quarter, rounded down, if none is given.
    pub max_unavailable: Option<u32>,
    /// The size of the ReplicaSet of each revision.
    pub(crate) replica_sets: BTreeMap<u32, u32>,
    /// The number of replicas that those were last sized for.
    pub(crate) scaled_for: u32,
}

impl Workload for Deployment {
    fn replicas(&self) -> &Replicas {
        &self.replicas
    }

    fn replicas_mut(&mut self) -> &mut Replicas {
        &mut self.replicas
    }

    fn pod(&self, number: u32) -> Pod {
        numbered_pod(self, number)
    }
}

/// How a Deployment replaces its pods.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub enum Strategy {
    /// A few at a time.
    #[default]
    RollingUpdate,
    /// The new ones start when all the old ones have gone.
    Recreate,
}
