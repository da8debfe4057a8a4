//! The API objects, cut down to what volumes need. Make one with [`Object::named`](crate::Object::named).

use std::collections::{BTreeMap, BTreeSet};

use csilab_proto::csi::VolumeCapability;
use csilab_proto::csi::volume_capability::{self, AccessType, BlockVolume, MountVolume, access_mode::Mode};
use serde::{Deserialize, Serialize};

/// String keys and values.
pub type Strings = BTreeMap<String, String>;

/// What every object has.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Meta {
    /// Unique within its kind.
    pub name: String,
    /// Set on creation; tells an object from an earlier one of the same name.
    pub uid: String,
    /// Whether it has a deletion timestamp.
    pub deleting: bool,
    /// A deleted object stays until these are gone.
    pub finalizers: BTreeSet<&'static str>,
}

/// A pod with one container, already scheduled.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Pod {
    /// Name and life cycle.
    pub meta: Meta,
    /// The node that runs it.
    pub node: String,
    /// `securityContext.fsGroup`.
    pub fs_group: Option<u32>,
    /// Its volumes, by their names in the pod.
    pub volumes: BTreeMap<String, PodVolume>,
    /// The container's `volumeMounts`.
    pub mounts: Vec<VolumeMount>,
    /// The volumes in the container's `volumeDevices`.
    pub devices: Vec<String>,
    /// `status.phase`.
    pub phase: PodPhase,
    /// Whether its status shows a running container.
    pub container_running: bool,
}

impl Pod {
    /// Stands for the grace period: a deleted pod stays until its kubelet, or a forced deletion, removes this.
    pub const GRACE: &str = "grace-period";

    /// The names of the claims that it uses.
    pub fn claims(&self) -> impl Iterator<Item = &String> {
        self.volumes.iter().filter(|(_, volume)| volume.inline.is_none()).map(|(name, _)| name)
    }
}

/// A pod's volume: the claim of the same name, or an inline CSI volume.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct PodVolume {
    /// The source's `readOnly`.
    pub read_only: bool,
    /// The source, if it is inline. It has no handle.
    pub inline: Option<CsiSource>,
}

/// One of a container's mounts.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct VolumeMount {
    /// The pod's volume.
    pub volume: String,
    /// The part of it that the container sees, if not all.
    pub sub_path: Option<String>,
}

impl VolumeMount {
    /// A mount of a volume or of a path in it.
    pub fn new(volume: String, sub_path: Option<String>) -> VolumeMount {
        VolumeMount { volume, sub_path }
    }
}

/// Where a pod is in its life.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum PodPhase {
    /// Its container has never started.
    #[default]
    Pending,
    /// Its container has started, and will be restarted if it stops.
    Running,
    /// Its container has stopped for good.
    Succeeded,
    /// It ended without its container having run.
    Failed,
}

/// How many nodes and pods may use a volume.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum AccessMode {
    /// One node.
    #[default]
    ReadWriteOnce,
    /// One pod.
    ReadWriteOncePod,
    /// Many nodes, for reading.
    ReadOnlyMany,
    /// Many nodes.
    ReadWriteMany,
}

impl AccessMode {
    /// Whether the volume may be attached to several nodes at once.
    pub fn allows_multi_attach(self) -> bool {
        matches!(self, AccessMode::ReadOnlyMany | AccessMode::ReadWriteMany)
    }
}

/// Whether a volume is a filesystem or a raw device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum VolumeMode {
    /// Mounted.
    #[default]
    Filesystem,
    /// Mapped as a device.
    Block,
}

/// How a volume is used: what claims, classes and PVs hand on until it becomes a CSI capability.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Usage {
    /// The one access mode.
    pub access_mode: AccessMode,
    /// Filesystem or block.
    pub volume_mode: VolumeMode,
    /// Empty if none is asked for.
    pub fs_type: String,
    /// Passed on as they are.
    pub mount_options: Vec<String>,
}

impl Usage {
    /// The capability for a driver that has `SINGLE_NODE_MULTI_WRITER`, or has not.
    pub fn capability(&self, single_node_multi_writer: bool, mount_group: Option<u32>) -> VolumeCapability {
        let mode = match (self.access_mode, single_node_multi_writer) {
            (AccessMode::ReadWriteOnce | AccessMode::ReadWriteOncePod, false) => Mode::SingleNodeWriter,
            (AccessMode::ReadWriteOnce, true) => Mode::SingleNodeMultiWriter,
            (AccessMode::ReadWriteOncePod, true) => Mode::SingleNodeSingleWriter,
            (AccessMode::ReadOnlyMany, _) => Mode::MultiNodeReaderOnly,
            (AccessMode::ReadWriteMany, _) => Mode::MultiNodeMultiWriter,
        };
        let access_type = match self.volume_mode {
            VolumeMode::Block => AccessType::Block(BlockVolume {}),
            VolumeMode::Filesystem => AccessType::Mount(MountVolume {
                fs_type: self.fs_type.clone(),
                mount_flags: self.mount_options.clone(),
                volume_mount_group: mount_group.map(|group| group.to_string()).unwrap_or_default(),
            }),
        };
        let access_mode = Some(volume_capability::AccessMode { mode: mode.into() });
        VolumeCapability { access_type: Some(access_type), access_mode }
    }
}

/// A request for a volume. It stands for its own storage class too.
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
}

impl PersistentVolumeClaim {
    /// The finalizer that keeps a deleted claim while a pod uses it.
    pub const PROTECTION: &str = "kubernetes.io/pvc-protection";
}

/// A volume.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct PersistentVolume {
    /// Name and life cycle.
    pub meta: Meta,
    /// How it is used.
    pub usage: Usage,
    /// Its size in bytes.
    pub capacity: i64,
    /// Where it lives.
    pub source: VolumeSource,
    /// The name of the claim that it is for.
    pub claim: String,
    /// That claim's UID.
    pub claim_uid: String,
    /// Whether the claim has gone.
    pub released: bool,
    /// Whether its reclaim policy is `Delete`.
    pub delete_on_release: bool,
}

impl PersistentVolume {
    /// The source, if a CSI driver provides it.
    pub fn csi(&self) -> Option<&CsiSource> {
        match &self.source {
            VolumeSource::Csi(source) => Some(source),
            VolumeSource::Local { .. } => None,
        }
    }
}

/// The volume plugin of a PV, and its settings.
#[derive(Clone, Debug, PartialEq)]
pub enum VolumeSource {
    /// A CSI driver's volume.
    Csi(CsiSource),
    /// A directory or a device of one node.
    Local {
        /// Its path.
        path: String,
        /// The node that its affinity names.
        node: String,
    },
}

impl Default for VolumeSource {
    fn default() -> VolumeSource {
        VolumeSource::Csi(CsiSource::default())
    }
}

/// A CSI driver's volume.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct CsiSource {
    /// The driver's name.
    pub driver: String,
    /// The driver's ID for it.
    pub handle: String,
    /// The volume context.
    pub attributes: Strings,
    /// The secret for `CreateVolume` and `DeleteVolume`.
    pub provisioner_secret: Option<String>,
    /// The secret for `ControllerPublishVolume` and `ControllerUnpublishVolume`.
    pub controller_publish_secret: Option<String>,
    /// The secret for `NodeStageVolume`.
    pub node_stage_secret: Option<String>,
    /// The secret for `NodePublishVolume`.
    pub node_publish_secret: Option<String>,
}

impl CsiSource {
    /// A source with no attributes and no secrets.
    pub fn new(driver: impl Into<String>, handle: impl Into<String>) -> CsiSource {
        CsiSource { driver: driver.into(), handle: handle.into(), ..CsiSource::default() }
    }
}

/// Credentials. It has no `Debug`, so that its values cannot be logged by accident.
#[derive(Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Secret {
    /// Name and life cycle.
    pub meta: Meta,
    /// The values.
    pub data: Strings,
}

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
        }
    }
}

/// When the kubelet applies a pod's fsGroup.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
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
}

/// The drivers that are registered on a node.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct CsiNode {
    /// The node's name.
    pub meta: Meta,
    /// Each driver's ID for the node, by the driver's name.
    pub drivers: Strings,
}

/// The controller's wish that a volume be attached to a node, and the attacher's answer.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct VolumeAttachment {
    /// See [`names::attachment`](crate::names::attachment).
    pub meta: Meta,
    /// The PV's name.
    pub volume: String,
    /// The node's name.
    pub node: String,
    /// The node ID of the attach, kept for a detach after the driver has left the node.
    pub node_id: Option<String>,
    /// Whether the driver has attached it.
    pub attached: bool,
    /// The publish context.
    pub metadata: Strings,
    /// Why the last attach failed.
    pub attach_error: Option<String>,
    /// Why the last detach failed.
    pub detach_error: Option<String>,
}

impl VolumeAttachment {
    /// Whether it is attached yet, or why waiting for that is pointless.
    pub fn attach_status(&self) -> Result<bool, String> {
        match &self.attach_error {
            _ if self.meta.deleting => Err("volume attachment is being deleted".into()),
            Some(error) if !self.attached => Err(error.clone()),
            _ => Ok(self.attached),
        }
    }
}
