//! Claims, and the classes that they name.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{CsiSource, Meta, Strings, Usage};

/// A request for a volume.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct PersistentVolumeClaim {
    /// Name and life cycle.
    pub meta: Meta,
    /// How the volume will be used.
    pub usage: Usage,
    /// The size asked for, in bytes.
    pub request: i64,
    /// What to provision: the driver, the class's parameters as attributes, and the secrets. None for an existing PV.
    pub class: Option<CsiSource>,
    /// The PV, once it is bound.
    pub volume: Option<String>,
    /// Its storage class, whose parameters go over those in `class`.
    pub storage_class: Option<Arc<StorageClass>>,
    /// For the class's secret templates.
    pub annotations: Strings,
    /// The node that the scheduler wants the volume provisioned for.
    pub selected_node: Option<String>,
    /// What the new volume starts as.
    pub data_source: Option<DataSource>,
    /// The [`VolumeAttributesClass`] that it asks for.
    pub attributes_class: Option<String>,
    /// What has been done of all that.
    pub status: ClaimStatus,
}

impl PersistentVolumeClaim {
    /// The finalizer that keeps a deleted claim while a pod uses it.
    pub const PROTECTION: &str = "kubernetes.io/pvc-protection";
    /// The finalizer that keeps it while it is being cloned.
    pub(crate) const CLONING_PROTECTION: &str = "provisioner.storage.kubernetes.io/cloning-protection";
    /// The finalizer that keeps it while a snapshot of it is being made.
    pub(crate) const SNAPSHOT_PROTECTION: &str = "snapshot.storage.kubernetes.io/pvc-as-source-protection";

    /// Whether it cannot be provisioned until a pod wants it on some node.
    pub fn waits_for_consumer(&self) -> bool {
        let mode = self.storage_class.as_ref().map(|class| class.volume_binding_mode);
        self.volume.is_none() && mode == Some(VolumeBindingMode::WaitForFirstConsumer)
    }

    /// Whether it is yet to be provisioned from this source.
    pub(crate) fn is_pending_on(&self, source: &DataSource) -> bool {
        self.volume.is_none() && self.data_source.as_ref() == Some(source)
    }
}

/// The content of a new volume.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DataSource {
    /// The [`VolumeSnapshot`](super::VolumeSnapshot) of this name.
    Snapshot(String),
    /// The claim of this name.
    Claim(String),
}

/// A claim's `status`.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ClaimStatus {
    /// The size that pods can count on, in bytes.
    pub capacity: i64,
    /// The target of the latest expansion.
    pub allocated: Option<i64>,
    /// How far that has come, unless it is finished.
    pub resize: Option<ResizeStatus>,
    /// The types of its conditions about expansion.
    pub conditions: BTreeSet<&'static str>,
    /// The second at which the resizer last wrote one of them.
    pub conditions_written: u64,
    /// Whether the controller finished the last expansion by itself.
    pub node_expansion_not_required: bool,
    /// The attributes class that the volume has.
    pub attributes_class: Option<String>,
    /// The attributes class that it is being given, and how far that has come.
    pub modification: Option<(String, ModifyStatus)>,
}

impl ClaimStatus {
    /// How far an expansion has come: `resize` or, on a release without that field, what the conditions tell.
    pub fn progress(&self) -> Option<ResizeStatus> {
        let told = [
            ("FileSystemResizePending", ResizeStatus::NodeResizePending),
            ("Resizing", ResizeStatus::ControllerResizeInProgress),
        ];
        let told =
            told.into_iter().find(|(condition, _)| self.allocated.is_none() && self.conditions.contains(condition));
        self.resize.or(told.map(|(_, status)| status))
    }

    /// Notes that an expansion is complete.
    pub fn finish_resize(&mut self, capacity: i64) {
        (self.capacity, self.resize) = (capacity, None);
        self.conditions.clear();
    }
}

/// How far an expansion has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub enum ResizeStatus {
    /// The resizer is calling the driver.
    ControllerResizeInProgress,
    /// The controller cannot give the volume that size.
    ControllerResizeInfeasible,
    /// It waits for a kubelet.
    NodeResizePending,
    /// A kubelet is calling the driver.
    NodeResizeInProgress,
    /// The node cannot give the volume that size.
    NodeResizeInfeasible,
}

/// How far a change of attributes class has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub enum ModifyStatus {
    /// The class does not exist.
    Pending,
    /// The resizer is calling the driver.
    InProgress,
    /// The driver refuses the class's parameters.
    Infeasible,
}

/// How claims are provisioned. It cannot change, so each claim holds its class.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct StorageClass {
    /// For the driver, apart from the keys under `csi.storage.k8s.io/`.
    pub parameters: Strings,
    /// What becomes of a volume whose claim has gone.
    pub reclaim_policy: ReclaimPolicy,
    /// When a claim is provisioned.
    pub volume_binding_mode: VolumeBindingMode,
    /// The topology segments in which a volume may be made. Empty if it may be made in any.
    pub allowed_topologies: Vec<Strings>,
}

/// What becomes of a volume or a snapshot that Kubernetes no longer needs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub enum ReclaimPolicy {
    /// The driver is told to delete it.
    #[default]
    Delete,
    /// It stays.
    Retain,
}

/// When a claim is provisioned.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub enum VolumeBindingMode {
    /// At once.
    #[default]
    Immediate,
    /// When a pod wants it, and for that pod's node.
    WaitForFirstConsumer,
}

/// Parameters of a volume that can be changed later.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct VolumeAttributesClass {
    /// Name and life cycle.
    pub meta: Meta,
    /// The driver's `mutable_parameters`.
    pub parameters: Strings,
}
