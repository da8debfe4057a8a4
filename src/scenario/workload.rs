//! StatefulSets and Deployments, and the names of what controllers make from templates.

use std::collections::BTreeMap;

use csilab_cluster::names;
use csilab_cluster::objects::{PodManagementPolicy, ReclaimPolicy, Strategy};
use serde::{Deserialize, Serialize};

use super::{PodSpec, Shorthand, Step, VolumeSpec, VolumeUse};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct StatefulSetSpec {
    pub name: String,
    /// 1 by default.
    pub replicas: Option<u32>,
    pub pod_management_policy: Option<PodManagementPolicy>,
    /// What becomes of its claims; `Retain` by default.
    pub when_deleted: Option<ReclaimPolicy>,
    pub when_scaled: Option<ReclaimPolicy>,
    /// Each is a volume of its pods, whether the template lists it or not.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub volume_claim_templates: BTreeMap<String, VolumeSpec>,
    pub template: Option<PodSpec>,
}

impl StatefulSetSpec {
    /// Its template, with a volume for each claim template.
    pub fn pod(&self) -> PodSpec {
        let mut pod = self.template.clone().unwrap_or_default();
        for name in self.volume_claim_templates.keys() {
            if pod.volume(name).is_none() {
                pod.volumes.push(Shorthand(VolumeUse::named(name)));
            }
        }
        pod
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct DeploymentSpec {
    pub name: String,
    /// 1 by default.
    pub replicas: Option<u32>,
    pub strategy: Option<Strategy>,
    /// A number of pods, as is the next. Each is a quarter of them by default.
    pub max_surge: Option<u32>,
    pub max_unavailable: Option<u32>,
    pub template: PodSpec,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Scale {
    pub name: String,
    pub replicas: u32,
}

/// Tells from a name which template a controller would make that pod or claim from.
#[derive(Default)]
pub(crate) struct Templates {
    /// Each workload's pod, and the number of its first.
    pods: BTreeMap<String, (PodSpec, u32)>,
    /// The claims of StatefulSets, by their names without the number.
    stateful: BTreeMap<String, VolumeSpec>,
    /// The claims of the generic ephemeral volumes of pods that steps create.
    ephemeral: BTreeMap<String, VolumeSpec>,
}

impl Templates {
    /// Takes in what a step has.
    pub fn add(&mut self, step: &Step) {
        match step {
            Step::CreatePod(pod) => self.ephemeral.extend(pod.volumes.iter().filter_map(|usage| {
                let claim = usage.ephemeral.as_deref()?.clone();
                Some((names::ephemeral_claim(&pod.name, &usage.name), claim))
            })),
            Step::CreateDeployment(it) => _ = self.pods.insert(it.name.clone(), (it.template.clone(), 1)),
            Step::CreateStatefulSet(set) => {
                self.pods.insert(set.name.clone(), (set.pod(), 0));
                for (volume, claim) in &set.volume_claim_templates {
                    let first = names::stateful_claim(&set.name, volume, 0);
                    self.stateful.extend(names::numbered(&first).map(|(stem, _)| (stem.into(), claim.clone())));
                }
            }
            _ => {}
        }
    }

    pub fn workloads(&self) -> impl Iterator<Item = &str> {
        self.pods.keys().map(String::as_str)
    }

    /// The name of each workload's first pod.
    pub fn first_pods(&self) -> impl Iterator<Item = String> {
        self.pods.iter().map(|(name, (_, first))| format!("{name}-{first}"))
    }

    pub fn pod(&self, name: &str) -> Option<&PodSpec> {
        let (workload, number) = names::numbered(name)?;
        self.pods.get(workload).filter(|(_, first)| number >= *first).map(|(pod, _)| pod)
    }

    /// The name of the claim that a StatefulSet makes for this volume of this pod, if it makes one.
    pub fn stateful_claim(&self, pod: &str, volume: &str) -> Option<String> {
        let (set, number) = names::numbered(pod)?;
        Some(names::stateful_claim(set, volume, number)).filter(|claim| self.stateful(claim).is_some())
    }

    fn stateful(&self, claim: &str) -> Option<&VolumeSpec> {
        self.stateful.get(names::numbered(claim)?.0)
    }

    pub fn claim(&self, name: &str) -> Option<&VolumeSpec> {
        let of_workload = |(at, _)| self.pod(&name[..at])?.volume(&name[at + 1..])?.ephemeral.as_deref();
        self.ephemeral
            .get(name)
            .or_else(|| self.stateful(name))
            .or_else(|| name.match_indices('-').find_map(of_workload))
    }
}
