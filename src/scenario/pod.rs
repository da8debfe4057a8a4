//! Pods, as `createPod` and a workload's template describe them.

use csilab_cluster::names;
use csilab_cluster::objects::{FsGroupChangePolicy, RestartPolicy, Strings};
use csilab_sim::Span;
use serde::{Deserialize, Serialize};

use super::shorthand::Named;
use super::{NodeName, Shorthand, VolumeSpec};

#[serde_with::skip_serializing_none]
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct PodSpec {
    /// `namespace/name` outside the default namespace. A template has none.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    pub node: NodeName,
    /// Whether the scheduler chooses its node. It always does for a workload's pod.
    pub scheduled: Option<bool>,
    pub node_selector: Option<Strings>,
    pub fs_group: Option<u32>,
    pub fs_group_change_policy: Option<FsGroupChangePolicy>,
    pub restart_policy: Option<RestartPolicy>,
    pub termination_grace_period_seconds: Option<u32>,
    /// How long it stays on a node that is not ready: 300 if it is scheduled, and otherwise for ever.
    pub toleration_seconds: Option<u32>,
    #[serde(default)]
    pub volumes: Vec<Shorthand<VolumeUse>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub init_containers: Vec<ContainerSpec>,
    /// Without any it has one, `main`, which mounts every volume.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub containers: Vec<ContainerSpec>,
}

impl PodSpec {
    /// The first entry for its volume of this name.
    pub fn volume(&self, name: &str) -> Option<&VolumeUse> {
        self.volumes.iter().map(|usage| &usage.0).find(|usage| usage.name == name)
    }

    /// Init containers first.
    pub fn container_names(&self) -> impl Iterator<Item = &str> {
        let listed = self.init_containers.iter().chain(&self.containers).map(|container| container.name.as_str());
        listed.chain(self.containers.is_empty().then_some("main"))
    }
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct VolumeUse {
    pub name: String,
    /// Its claim, in the pod's namespace, if that has another name.
    pub claim: Option<String>,
    pub read_only: Option<bool>,
    pub sub_path: Option<String>,
    /// The attributes of an inline volume.
    pub inline: Option<Strings>,
    /// Only for an inline volume.
    pub node_publish_secret: Option<String>,
    /// Only for an inline volume; the first driver by default.
    pub driver: Option<String>,
    /// The claim of a generic ephemeral volume, which is called `POD-VOLUME` and goes with its pod.
    pub ephemeral: Option<Box<VolumeSpec>>,
}

impl VolumeUse {
    pub fn named(name: &str) -> VolumeUse {
        VolumeUse { name: name.into(), ..VolumeUse::default() }
    }

    /// The name of its claim when it is in this pod, unless it is inline.
    pub fn claim_in(&self, pod: &str) -> Option<String> {
        match self {
            VolumeUse { inline: Some(_), .. } => None,
            VolumeUse { ephemeral: Some(_), name, .. } => Some(names::ephemeral_claim(pod, name)),
            VolumeUse { claim, name, .. } => Some(names::beside(pod, claim.as_ref().unwrap_or(name))),
        }
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct ContainerSpec {
    pub name: String,
    /// A raw block volume among them is one of its devices.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mounts: Vec<Shorthand<MountSpec>>,
    /// Whether it runs on until the grace period is over.
    pub ignores_sigterm: Option<bool>,
    /// Only for an init container: how long it takes.
    pub runs_for: Option<Span>,
    /// Only for an init container: with `Always` it is a sidecar, and runs beside the others.
    pub restart_policy: Option<RestartPolicy>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct MountSpec {
    /// One of the pod's volumes.
    pub name: String,
    pub sub_path: Option<String>,
    pub read_only: Option<bool>,
}

impl Named for VolumeUse {}
impl Named for MountSpec {}
