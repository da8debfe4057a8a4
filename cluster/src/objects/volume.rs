//! Volumes, and how they are used.

use csilab_proto::csi::VolumeCapability;
use csilab_proto::csi::volume_capability::{self, AccessType, BlockVolume, MountVolume, access_mode::Mode};
use serde::{Deserialize, Serialize};

use super::{Meta, Strings};

/// How many nodes and pods may use a volume.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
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
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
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
    /// With this filesystem, if it needs one and names none.
    pub(crate) fn or_fs_type(mut self, default: &str) -> Usage {
        if self.fs_type.is_empty() && self.volume_mode != VolumeMode::Block {
            self.fs_type = default.into();
        }
        self
    }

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
    /// Sets of labels, one of which a node needs to reach it. Empty if any node can.
    pub node_affinity: Vec<Strings>,
    /// The attributes class that it was made with.
    pub attributes_class: Option<String>,
    /// Whether it has grown since it was made.
    pub expanded: bool,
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
    /// The secret for `ControllerExpandVolume`.
    pub controller_expand_secret: Option<String>,
    /// The secret for `NodeExpandVolume`.
    pub node_expand_secret: Option<String>,
    /// The secret for `ControllerModifyVolume`. Without it, the one for `ControllerExpandVolume` is sent.
    pub controller_modify_secret: Option<String>,
}

impl CsiSource {
    /// A source with no attributes and no secrets.
    pub fn new(driver: impl Into<String>, handle: impl Into<String>) -> CsiSource {
        CsiSource { driver: driver.into(), handle: handle.into(), ..CsiSource::default() }
    }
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
    /// The driver's name. If it is empty, any attacher takes it.
    pub attacher: String,
    /// The node ID of the attach, kept for a detach after the driver has left the node.
    pub node_id: Option<String>,
    /// Whether the driver has attached it.
    pub attached: bool,
    /// The publish context.
    pub metadata: Strings,
    /// Why the last attach failed.
    pub attach_error: Option<String>,
    /// The number of its gRPC code, if it was the driver's.
    pub attach_error_code: Option<i32>,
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
