//! The top level of a scenario file. A key that was left out stays `None`, so that a file is written as it was read.

use std::collections::BTreeMap;
use std::time::Duration;

use csilab_cluster::Object;
use csilab_cluster::objects::{
    AccessMode, CsiDriver, FsGroupPolicy, ReclaimPolicy, StorageClass, Strings, TokenRequest, Usage, VolumeBindingMode,
    VolumeLifecycleMode, VolumeMode,
};
use csilab_mockdriver::MockDriver;
use csilab_sim::{Bug, Release, Span};
use serde::{Deserialize, Serialize};

use super::{HelperFault, Invariant, Quantity, SidecarFlags, Step, VolumeUse};
use crate::yaml::Version;

const DEFAULT_SIZE: Quantity = Quantity(1 << 30);

#[derive(Clone, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "a mapping with the key `steps`")]
pub(crate) struct ScenarioFile {
    /// The format's version; 1 if none is given.
    pub version: Option<Version>,
    pub description: Option<String>,
    /// The address of the report that the scenario replays.
    pub upstream: Option<String>,
    pub check: Option<CheckSpec>,
    /// The release of Kubernetes to emulate; 1.34 if none is given.
    pub kubernetes: Option<Release>,
    pub seed: Option<u64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub bugs: Vec<Bug>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub violates: Vec<Invariant>,
    /// The steps, counted from 1, whose rules need not fire.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unused: Vec<usize>,
    pub driver: Option<DriverSpec>,
    #[serde(default, skip_serializing_if = "SidecarFlags::is_empty")]
    pub sidecar_flags: SidecarFlags,
    /// Further drivers, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub drivers: BTreeMap<String, Option<DriverSpec>>,
    pub nodes: Option<Vec<String>>,
    /// How long a kubelet delays a `shutDown`; 30s by default.
    pub shutdown_grace_period: Option<Span>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub secrets: BTreeMap<String, Strings>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub classes: BTreeMap<String, Option<ClassSpec>>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub snapshot_classes: BTreeMap<String, Option<SnapshotClassSpec>>,
    /// The parameters of each VolumeAttributesClass.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub attributes_classes: BTreeMap<String, Strings>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub volumes: BTreeMap<String, Option<VolumeSpec>>,
    pub steps: Vec<Step>,
    /// Its volumes are read-only only because the driver insists, so the run does not check that they are.
    #[serde(skip)]
    pub overlooks_read_only: bool,
    /// The driver is known to leave its empty targets to the kubelet, so the run does not say that again.
    #[serde(skip)]
    pub overlooks_bare_targets: bool,
    /// What the driver puts in each inline volume.
    #[serde(skip)]
    pub inline_files: Vec<String>,
    /// The driver's class waits for a pod, so a claim without a class is provisioned as if one had been scheduled.
    #[serde(skip)]
    pub selects_nodes: bool,
}

/// What it means when a real driver fails the scenario.
#[derive(Clone, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct CheckSpec {
    /// What the driver must do.
    pub rule: String,
    /// What a cluster's user would suffer.
    pub harm: String,
    /// Whether a failed step is only a warning.
    #[serde(default)]
    pub warning: bool,
    /// Whether an inline volume cannot stand in for its claims.
    #[serde(default)]
    pub persistent: bool,
    /// Whether its pods share nothing, so that each may have an inline volume of its own.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub independent: bool,
    /// Whether it is only for a driver that asks for tokens, whose requests then replace the scenario's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub tokens: bool,
}

impl ScenarioFile {
    pub fn nodes(&self) -> Vec<String> {
        self.nodes.clone().unwrap_or_else(|| vec!["node-1".into()])
    }

    pub fn shutdown_grace_period(&self) -> Duration {
        self.shutdown_grace_period.map_or(Duration::from_secs(30), |span| span.0)
    }

    /// All its claims, whether they exist from the start or a step creates them, and the templates of claims.
    pub fn claims(&self) -> impl Iterator<Item = &VolumeSpec> {
        self.volumes.values().flatten().chain(self.steps.iter().flat_map(Step::claims))
    }

    /// Those of them that the first driver serves.
    pub fn csi_claims(&mut self) -> impl Iterator<Item = &mut VolumeSpec> {
        let drivers = self.drivers();
        let later = self.steps.iter_mut().flat_map(Step::claims_mut);
        let all = self.volumes.values_mut().map(Option::get_or_insert_default).chain(later);
        all.filter(move |claim| claim.local.is_none() && drivers.of_claim(claim) == 0)
    }

    /// Gives a claim of the default size `unit`, and keeps all other sizes in proportion. None is below `unit`.
    pub fn scale_sizes(&mut self, unit: Quantity) {
        let scale = |size: &mut Quantity| {
            let scaled = u128::from(size.0.max(DEFAULT_SIZE.0)) * u128::from(unit.0) / u128::from(DEFAULT_SIZE.0);
            size.0 = scaled.min(i64::MAX as u128) as u64;
        };
        self.csi_claims().for_each(|claim| scale(claim.size.get_or_insert(DEFAULT_SIZE)));
        for step in &mut self.steps {
            match step {
                Step::ExpandClaim(change) => scale(&mut change.size),
                Step::Await(it) | Step::Expect(it) | Step::Never(it) => {
                    [&mut it.size, &mut it.volume_size].into_iter().flatten().for_each(scale)
                }
                _ => {}
            }
        }
    }

    /// Each volume of each pod and template, but for the inline volumes of further drivers.
    pub fn volume_uses(&mut self) -> impl Iterator<Item = &mut VolumeUse> {
        let (drivers, pods) = (self.drivers(), self.steps.iter_mut().filter_map(Step::pod_mut));
        let uses = pods.flat_map(|pod| &mut pod.volumes).map(|usage| &mut usage.0);
        uses.filter(move |usage| drivers.number(usage.driver.as_deref()) == 0)
    }

    /// Whether a real driver may fail this step, because CSI leaves the whole scenario or that condition open.
    pub fn only_warns(&self, step: Option<usize>) -> bool {
        let condition = step.and_then(|index| self.steps.get(index)?.condition());
        self.check.as_ref().is_some_and(|check| check.warning) || condition.is_some_and(|it| it.warning == Some(true))
    }

    pub fn helper_faults(&self) -> impl Iterator<Item = &HelperFault> {
        self.steps.iter().filter_map(|step| if let Step::HelperFault(fault) = step { Some(fault) } else { None })
    }

    /// The keys and values of its secrets, even of those that only a later step creates.
    pub fn secret_data(&self) -> impl Iterator<Item = (&String, &String)> {
        self.secrets.values().chain(self.steps.iter().filter_map(Step::secret)).flatten()
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct DriverSpec {
    pub name: Option<String>,
    pub attach_required: Option<bool>,
    pub stage: Option<bool>,
    pub registered: Option<bool>,
    pub pod_info_on_mount: Option<bool>,
    pub requires_republish: Option<bool>,
    pub fs_group_policy: Option<FsGroupPolicy>,
    pub volume_lifecycle_modes: Option<Vec<VolumeLifecycleMode>>,
    pub mount_group: Option<bool>,
    pub single_node_multi_writer: Option<bool>,
    pub strict: Option<bool>,
    pub token_requests: Option<Vec<TokenRequest>>,
    pub service_account_token_in_secrets: Option<bool>,
    pub node_allocatable_update_period_seconds: Option<u32>,
    pub expansion: Option<Expansion>,
    pub online_expansion: Option<bool>,
    pub stats: Option<bool>,
    pub max_volumes_per_node: Option<u32>,
    /// The zone of each node.
    pub zones: Option<Strings>,
    pub registrar_restarts: Option<bool>,
    /// The keys of attributes classes that the mock takes, besides `tier` and `iops`.
    pub mutable_parameters: Option<Vec<String>>,
    /// Only under `drivers`. The first driver's are at the top level.
    pub sidecar_flags: Option<Box<SidecarFlags>>,
}

/// Which of a driver's services expand volumes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub(crate) enum Expansion {
    #[default]
    Both,
    Controller,
    Node,
    None,
}

impl Expansion {
    /// Whether the controller does, and whether the node does.
    pub fn sides(self) -> (bool, bool) {
        (matches!(self, Expansion::Both | Expansion::Controller), matches!(self, Expansion::Both | Expansion::Node))
    }
}

/// A StorageClass.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct ClassSpec {
    /// Its provisioner; the first driver by default.
    pub driver: Option<String>,
    pub parameters: Option<Strings>,
    pub reclaim_policy: Option<ReclaimPolicy>,
    pub volume_binding_mode: Option<VolumeBindingMode>,
    pub allowed_topologies: Option<Vec<Strings>>,
    pub mount_options: Option<Vec<String>>,
    pub allow_volume_expansion: Option<bool>,
}

impl ClassSpec {
    pub fn object(&self) -> StorageClass {
        let mut class = StorageClass::default();
        class.parameters = self.parameters.clone().unwrap_or_default();
        class.reclaim_policy = self.reclaim_policy.unwrap_or_default();
        class.volume_binding_mode = self.volume_binding_mode.unwrap_or_default();
        class.allowed_topologies = self.allowed_topologies.clone().unwrap_or_default();
        class
    }
}

/// A VolumeSnapshotClass.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct SnapshotClassSpec {
    /// The first driver by default.
    pub driver: Option<String>,
    pub parameters: Option<Strings>,
    pub deletion_policy: Option<ReclaimPolicy>,
}

impl DriverSpec {
    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or(MockDriver::DEFAULT_NAME)
    }

    /// The CSIDriver object for a driver of this name.
    pub fn object(&self, name: &str) -> CsiDriver {
        use VolumeLifecycleMode::{Ephemeral, Persistent};
        let mut object = CsiDriver::named(name);
        object.attach_required = self.attach_required.unwrap_or(true);
        object.pod_info_on_mount = self.pod_info_on_mount.unwrap_or(false);
        object.requires_republish = self.requires_republish.unwrap_or(false);
        object.fs_group_policy = self.fs_group_policy.unwrap_or_default();
        object.token_requests = self.token_requests.clone().unwrap_or_default();
        object.service_account_token_in_secrets = self.service_account_token_in_secrets.unwrap_or(false);
        object.node_allocatable_update_period_seconds = self.node_allocatable_update_period_seconds;
        object.volume_lifecycle_modes = match self.volume_lifecycle_modes.as_deref() {
            None => vec![Persistent, Ephemeral],
            // The API server's default.
            Some([]) => vec![Persistent],
            Some(modes) => modes.to_vec(),
        };
        object
    }
}

/// A claim and what lies behind it.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct VolumeSpec {
    /// Only in `createClaim`; under `volumes` the key is the name.
    pub name: Option<String>,
    pub access_mode: Option<AccessMode>,
    pub volume_mode: Option<VolumeMode>,
    pub fs_type: Option<String>,
    pub mount_options: Option<Vec<String>>,
    pub parameters: Option<Strings>,
    pub provisioner_secret: Option<String>,
    pub controller_publish_secret: Option<String>,
    pub node_stage_secret: Option<String>,
    pub node_publish_secret: Option<String>,
    pub controller_expand_secret: Option<String>,
    pub node_expand_secret: Option<String>,
    pub size: Option<Quantity>,
    pub class: Option<String>,
    pub attributes_class: Option<String>,
    pub annotations: Option<Strings>,
    pub from_snapshot: Option<String>,
    pub clone_of: Option<String>,
    pub local: Option<Local>,
    /// The ID of a volume that exists already. It is neither provisioned nor deleted.
    pub handle: Option<String>,
    /// Only with `handle`. The mock keeps the volumes of one share in one directory, as on a file server.
    pub share: Option<String>,
    /// Only with `handle`: sets of labels, one of which a node needs to reach it.
    pub node_affinity: Option<Vec<Strings>>,
    /// Its class's by default, or else the first driver.
    pub driver: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub(crate) enum Local {
    Directory,
    Device,
}

impl VolumeSpec {
    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or_default()
    }

    pub fn request(&self) -> Quantity {
        self.size.unwrap_or(DEFAULT_SIZE)
    }

    pub fn is_for_one_node(&self) -> bool {
        !self.access_mode.unwrap_or_default().allows_multi_attach()
    }

    pub fn is_block(&self) -> bool {
        self.volume_mode == Some(VolumeMode::Block)
    }

    /// Each secret that it can name, with the calls that the secret is for.
    pub fn secrets(&mut self) -> [(&'static str, &mut Option<String>); 6] {
        [
            ("provisioner", &mut self.provisioner_secret),
            ("controller-publish", &mut self.controller_publish_secret),
            ("node-stage", &mut self.node_stage_secret),
            ("node-publish", &mut self.node_publish_secret),
            ("controller-expand", &mut self.controller_expand_secret),
            ("node-expand", &mut self.node_expand_secret),
        ]
    }

    pub fn usage(&self) -> Usage {
        let mut usage = Usage::default();
        usage.access_mode = self.access_mode.unwrap_or_default();
        usage.volume_mode = self.volume_mode.unwrap_or_default();
        usage.fs_type = self.fs_type.clone().unwrap_or_default();
        usage.mount_options = self.mount_options.clone().unwrap_or_default();
        usage
    }
}
