//! Nodes, and the drivers on them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Meta, Strings};

/// How Kubernetes should treat a driver. The default is what it assumes where there is no such object.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct CsiDriver {
    /// The driver's name.
    pub meta: Meta,
    /// Whether its volumes need a VolumeAttachment.
    pub attach_required: bool,
    /// Whether a publish tells it about the pod.
    pub pod_info_on_mount: bool,
    /// Whether each pod sync publishes again.
    pub requires_republish: bool,
    /// When the kubelet applies a pod's fsGroup.
    pub fs_group_policy: FsGroupPolicy,
    /// The kinds of volume that it serves.
    pub volume_lifecycle_modes: Vec<VolumeLifecycleMode>,
    /// The service-account tokens that a publish carries.
    pub token_requests: Vec<TokenRequest>,
    /// Whether they go among its secrets, and not in its volume context.
    pub service_account_token_in_secrets: bool,
    /// How often a kubelet asks for its attach limit again.
    pub node_allocatable_update_period_seconds: Option<u32>,
}

impl Default for CsiDriver {
    fn default() -> CsiDriver {
        CsiDriver {
            meta: Meta::default(),
            attach_required: true,
            pod_info_on_mount: false,
            requires_republish: false,
            fs_group_policy: FsGroupPolicy::default(),
            volume_lifecycle_modes: vec![VolumeLifecycleMode::Persistent],
            token_requests: Vec::new(),
            service_account_token_in_secrets: false,
            node_allocatable_update_period_seconds: None,
        }
    }
}

/// A service-account token that a driver wants for each pod.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct TokenRequest {
    /// Whom it is for. Empty for the API server.
    pub audience: String,
    /// Its lifetime; an hour if none is given.
    pub expiration_seconds: Option<u32>,
}

/// When the kubelet applies a pod's fsGroup.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub enum FsGroupPolicy {
    /// To single-node and inline volumes that name a filesystem type.
    #[default]
    ReadWriteOnceWithFSType,
    /// Always.
    File,
    /// Never.
    None,
}

/// Whether a volume comes from a PV or is written in the pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub enum VolumeLifecycleMode {
    /// From a PV.
    Persistent,
    /// Inline.
    Ephemeral,
}

/// A node's volume status. Volumes go by their [unique names](crate::names::unique_volume).
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Node {
    /// The node's name.
    pub meta: Meta,
    /// What its kubelet uses or means to use.
    pub volumes_in_use: BTreeSet<String>,
    /// What the controller has attached.
    pub volumes_attached: BTreeSet<String>,
    /// The topology that drivers have reported.
    pub labels: Strings,
    /// Whether its `Ready` condition is other than true.
    pub not_ready: bool,
    /// Whether it has the taint `node.kubernetes.io/out-of-service`, with the effect `NoExecute`.
    pub out_of_service: bool,
    /// Whether it is cordoned.
    pub unschedulable: bool,
}

impl Node {
    /// The label that every node has, with its name.
    pub const HOSTNAME: &str = "kubernetes.io/hostname";

    /// Whether it has all the labels of one of the terms, or there are no terms.
    pub fn satisfies(&self, affinity: &[Strings]) -> bool {
        let label = |key: &String| if key == Node::HOSTNAME { Some(&self.meta.name) } else { self.labels.get(key) };
        let has = |term: &Strings| term.iter().all(|(key, value)| label(key) == Some(value));
        affinity.is_empty() || affinity.iter().any(has)
    }
}

/// A kubelet's heartbeat. Renewals are not played, so that idle time costs nothing.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Lease {
    /// The node's name.
    pub meta: Meta,
    /// When its kubelet stopped renewing it.
    pub lapsed_at: Option<Duration>,
}

/// The drivers that are registered on a node.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct CsiNode {
    /// The node's name.
    pub meta: Meta,
    /// Each driver's ID for the node, by the driver's name.
    pub drivers: Strings,
    /// The keys of the Node's labels that hold each driver's topology.
    pub topology_keys: BTreeMap<String, Vec<String>>,
    /// How many volumes can be attached, for each driver that has a limit.
    pub allocatable: BTreeMap<String, i64>,
}
