//! What Kubernetes' controllers make pods and claims from.
//!
//! Our objects hold more than their JSON, such as a claim's whole class. So one that a controller has made is made again
//! here, from the same template. The mirror would not do for that: its news of a pod can come before that of its owner.

use std::collections::BTreeMap;

use csilab_cluster::names::numbered;
use csilab_cluster::objects::{Deployment, PersistentVolumeClaim, Pod, StatefulSet, Workload};

/// The last of each name that a step has made.
#[derive(Default)]
pub(crate) struct Templates {
    pods: BTreeMap<String, Pod>,
    stateful_sets: BTreeMap<String, StatefulSet>,
    deployments: BTreeMap<String, Deployment>,
}

impl Templates {
    pub fn add_pod(&mut self, pod: &Pod) {
        self.pods.insert(pod.meta.name.clone(), pod.clone());
    }

    pub fn add_stateful_set(&mut self, set: &StatefulSet) {
        self.deployments.remove(&set.meta.name);
        self.stateful_sets.insert(set.meta.name.clone(), set.clone());
    }

    pub fn add_deployment(&mut self, deployment: &Deployment) {
        self.stateful_sets.remove(&deployment.meta.name);
        self.deployments.insert(deployment.meta.name.clone(), deployment.clone());
    }

    /// A workload's pod.
    pub fn pod(&self, name: &str) -> Option<Pod> {
        let (workload, number) = numbered(name)?;
        let of_a_set = self.stateful_sets.get(workload).map(|set| set.pod(number));
        of_a_set.or_else(|| self.deployments.get(workload).map(|deployment| deployment.pod(number)))
    }

    /// A StatefulSet's claim, or that of a generic ephemeral volume.
    pub fn claim(&self, name: &str) -> Option<PersistentVolumeClaim> {
        let number = numbered(name).map(|(_, number)| number);
        let of_sets = number.into_iter().flat_map(|n| self.stateful_sets.values().flat_map(move |set| set.claims(n)));
        // Such a claim's name begins with its pod's.
        let owners = name.match_indices('-').map(|(end, _)| &name[..end]);
        let owners = owners.flat_map(|pod| self.pods.get(pod).cloned().into_iter().chain(self.pod(pod)));
        let of_pods = owners.flat_map(|pod| pod.ephemeral_claims().collect::<Vec<_>>());
        of_sets.chain(of_pods).find(|claim| claim.meta.name == name)
    }
}
