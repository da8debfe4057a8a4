//! The optional parts of CSI, and which calls each one allows.

use std::fmt;
use std::str::FromStr;

use csilab_proto::Method;

macro_rules! capabilities {
    ($($(#[$doc:meta])* $variant:ident = $name:literal $(needs $parent:ident)? $(for $($method:ident)|+)?;)*) => {
        /// Something that the mock can advertise and do. With it off, its calls get `Unimplemented`.
        ///
        /// It prints as the specification spells it, and parses from that in either case, with `-` or `_`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum Capability {
            $($(#[$doc])* $variant,)*
        }

        impl Capability {
            /// Every capability.
            pub const ALL: &[Capability] = &[$(Capability::$variant),*];

            /// Its name, such as `STAGE_UNSTAGE_VOLUME`.
            pub fn name(self) -> &'static str {
                match self { $(Capability::$variant => $name,)* }
            }

            /// The capability without which this one is off too.
            pub(super) fn parent(self) -> Option<Capability> {
                match self {
                    $($(Capability::$variant => Some(Capability::$parent),)?)*
                    _ => None,
                }
            }

            pub(super) fn needed_for(method: Method) -> Option<Capability> {
                match method {
                    $($($(Method::$method)|+ => Some(Capability::$variant),)?)*
                    _ => None,
                }
            }
        }
    };
}

capabilities! {
    /// The Controller service as a whole.
    ControllerService = "CONTROLLER_SERVICE" for ControllerGetCapabilities | ValidateVolumeCapabilities;
    /// Provisioning.
    CreateDeleteVolume = "CREATE_DELETE_VOLUME" needs ControllerService for CreateVolume | DeleteVolume;
    /// Attaching.
    PublishUnpublishVolume = "PUBLISH_UNPUBLISH_VOLUME" needs ControllerService
        for ControllerPublishVolume | ControllerUnpublishVolume;
    /// Attaching read-only.
    PublishReadonly = "PUBLISH_READONLY" needs PublishUnpublishVolume;
    /// Listing volumes.
    ListVolumes = "LIST_VOLUMES" needs ControllerService for ListVolumes;
    /// Saying where each listed volume is attached.
    ListVolumesPublishedNodes = "LIST_VOLUMES_PUBLISHED_NODES" needs ListVolumes;
    /// Describing one volume.
    GetVolume = "GET_VOLUME" needs ControllerService for ControllerGetVolume;
    /// Reporting the space left.
    GetCapacity = "GET_CAPACITY" needs ControllerService for GetCapacity;
    /// Topology.
    VolumeAccessibilityConstraints = "VOLUME_ACCESSIBILITY_CONSTRAINTS";
    /// Making a volume as a copy of another.
    CloneVolume = "CLONE_VOLUME" needs CreateDeleteVolume;
    /// Snapshots, and volumes made from them.
    CreateDeleteSnapshot = "CREATE_DELETE_SNAPSHOT" needs ControllerService for CreateSnapshot | DeleteSnapshot;
    /// Listing snapshots.
    ListSnapshots = "LIST_SNAPSHOTS" needs CreateDeleteSnapshot for ListSnapshots;
    /// Describing one snapshot.
    GetSnapshot = "GET_SNAPSHOT" needs CreateDeleteSnapshot for GetSnapshot;
    /// Group snapshots.
    GroupControllerService = "GROUP_CONTROLLER_SERVICE" needs CreateDeleteSnapshot
        for GroupControllerGetCapabilities | CreateVolumeGroupSnapshot | DeleteVolumeGroupSnapshot
        | GetVolumeGroupSnapshot;
    /// Allocated and changed blocks of snapshots.
    SnapshotMetadataService = "SNAPSHOT_METADATA_SERVICE" needs CreateDeleteSnapshot
        for GetMetadataAllocated | GetMetadataDelta;
    /// The controller's `EXPAND_VOLUME`.
    ControllerExpandVolume = "CONTROLLER_EXPAND_VOLUME" needs ControllerService for ControllerExpandVolume;
    /// The node's `EXPAND_VOLUME`.
    NodeExpandVolume = "NODE_EXPAND_VOLUME" for NodeExpandVolume;
    /// Expanding a volume that is in use. With it off, the controller's expansion is `OFFLINE`.
    OnlineExpansion = "ONLINE_EXPANSION";
    /// Mutable parameters.
    ModifyVolume = "MODIFY_VOLUME" needs ControllerService for ControllerModifyVolume;
    /// Staging.
    StageUnstageVolume = "STAGE_UNSTAGE_VOLUME" for NodeStageVolume | NodeUnstageVolume;
    /// Reporting a volume's usage.
    GetVolumeStats = "GET_VOLUME_STATS" for NodeGetVolumeStats;
    /// Reporting a volume's health, on the controller and on the node.
    VolumeCondition = "VOLUME_CONDITION";
    /// The access modes `SINGLE_NODE_SINGLE_WRITER` and `SINGLE_NODE_MULTI_WRITER`.
    SingleNodeMultiWriter = "SINGLE_NODE_MULTI_WRITER";
    /// Giving a volume to the group that a publish names.
    VolumeMountGroup = "VOLUME_MOUNT_GROUP";
    /// The controller's `GET_VOLUME_HEALTH`.
    ControllerGetVolumeHealth = "CONTROLLER_GET_VOLUME_HEALTH" needs ControllerService for ControllerGetVolumeHealth;
    /// Listing the volumes that are unwell.
    ListVolumeHealth = "LIST_VOLUME_HEALTH" needs ControllerGetVolumeHealth for ControllerListVolumeHealth;
    /// The node's `GET_VOLUME_HEALTH`.
    NodeGetVolumeHealth = "NODE_GET_VOLUME_HEALTH" for NodeGetVolumeHealth;
    /// Reporting the storage's health from a node.
    GetStorageHealth = "GET_STORAGE_HEALTH" for NodeGetStorageHealth;
}

impl fmt::Display for Capability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The text is no [`Capability`].
#[derive(Debug, thiserror::Error)]
#[error("`{}` is not a capability; they are {}", .0, Capability::ALL.iter().map(|c| c.name()).collect::<Vec<_>>().join(", "))]
pub struct UnknownCapability(String);

impl FromStr for Capability {
    type Err = UnknownCapability;

    fn from_str(text: &str) -> Result<Capability, UnknownCapability> {
        let name = text.replace('-', "_").to_ascii_uppercase();
        Capability::ALL.iter().copied().find(|known| known.name() == name).ok_or_else(|| UnknownCapability(text.into()))
    }
}
