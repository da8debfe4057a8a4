//! Where and why a volume operation failed.

use strum::{Display, EnumString, IntoStaticStr};

/// The part of an [`Operation`](super::Operation) that failed. It prints as the start of Kubernetes' log line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, IntoStaticStr)]
#[non_exhaustive]
pub enum Phase {
    /// Rebuilding a volume from a pod's directory, after a restart.
    #[strum(serialize = "Could not construct volume information")]
    Reconstruct,
    /// Reading the claim, to verify an attachment.
    #[strum(serialize = "VerifyControllerAttachedVolume fetching pvc failed")]
    VerifyClaim,
    /// Reading the Node, to verify an attachment.
    #[strum(serialize = "VerifyControllerAttachedVolume failed fetching node from API server")]
    VerifyNode,
    /// Finding the volume in the Node's `volumesAttached`.
    #[strum(serialize = "Volume not attached according to node status")]
    VerifyAttached,
    /// Checking that a filesystem volume may be on this node.
    #[strum(serialize = "MountVolume.NodeAffinity check failed")]
    MountNodeAffinity,
    /// Preparing a mount.
    #[strum(serialize = "MountVolume.NewMounter initialization failed")]
    NewMounter,
    /// Reading a filesystem volume's VolumeAttachment.
    #[strum(serialize = "MountVolume.WaitForAttach failed")]
    MountWaitForAttach,
    /// Staging a filesystem volume.
    #[strum(serialize = "MountVolume.MountDevice failed")]
    MountDevice,
    /// Publishing a filesystem volume.
    #[strum(serialize = "MountVolume.SetUp failed")]
    SetUp,
    /// Expanding a volume as part of its mount.
    #[strum(serialize = "MountVolume.Setup failed while expanding volume")]
    MountExpand,
    /// Checking that a raw device may be on this node.
    #[strum(serialize = "MapVolume.NodeAffinity check failed")]
    MapNodeAffinity,
    /// Preparing to map or expand a raw device.
    #[strum(serialize = "MapVolume.NewBlockVolumeMapper initialization failed")]
    NewMapper,
    /// Reading a raw device's VolumeAttachment.
    #[strum(serialize = "MapVolume.WaitForAttach failed")]
    MapWaitForAttach,
    /// Staging a raw device.
    #[strum(serialize = "MapVolume.SetUpDevice failed")]
    SetUpDevice,
    /// Publishing a raw device.
    #[strum(serialize = "MapVolume.MapPodDevice failed")]
    MapPodDevice,
    /// Finding the device that was published.
    #[strum(serialize = "MapVolume.EvalHostSymlinks failed")]
    EvalHostSymlinks,
    /// Binding that device, and linking to it from the pod's directory.
    #[strum(serialize = "MapVolume.MapBlockVolume failed")]
    MapBlockVolume,
    /// Expanding a raw device as part of its map.
    #[strum(serialize = "MapVolume.MarkVolumeAsMounted failed while expanding volume")]
    MapExpand,
    /// Expanding a volume that is in use.
    #[strum(serialize = "NodeExpandVolume.NodeExpandVolume failed")]
    NodeExpand,
    /// Preparing an unmount.
    #[strum(serialize = "UnmountVolume.NewUnmounter failed")]
    NewUnmounter,
    /// Removing a pod's subPath mounts.
    #[strum(serialize = "error cleaning subPath mounts")]
    CleanSubPaths,
    /// Unpublishing a filesystem volume.
    #[strum(serialize = "UnmountVolume.TearDown failed")]
    TearDown,
    /// Working out the staging path, to unstage.
    #[strum(serialize = "GetDeviceMountPath failed")]
    DeviceMountPath,
    /// Checking that a staged filesystem is mounted nowhere else.
    #[strum(serialize = "GetDeviceMountRefs check failed")]
    DeviceMountRefs,
    /// Unstaging a filesystem volume.
    #[strum(serialize = "UnmountDevice failed")]
    UnmountDevice,
    /// Preparing to take a raw device from a pod.
    #[strum(serialize = "UnmapVolume.NewUnmapper failed")]
    NewUnmapper,
    /// Removing a pod's link to a raw device, and its bind.
    #[strum(serialize = "UnmapVolume.UnmapBlockVolume failed")]
    UnmapBlockVolume,
    /// Unpublishing a raw device.
    #[strum(serialize = "UnmapVolume.UnmapPodDevice failed")]
    UnmapPodDevice,
    /// Preparing to unstage a raw device.
    #[strum(serialize = "UnmapDevice.NewUnmapper failed")]
    NewDeviceUnmapper,
    /// Checking that no pod still has a raw device.
    #[strum(serialize = "UnmapDevice failed")]
    DeviceMapRefs,
    /// Unstaging a raw device.
    #[strum(serialize = "UnmapDevice.TearDownDevice failed")]
    TearDownDevice,
    /// Removing a raw device's global map directory.
    #[strum(serialize = "UnmapDevice.RemoveMapPath failed")]
    RemoveMapPath,
    /// The controller's last look at the Node before a detach.
    #[strum(serialize = "DetachVolume.Detach failed")]
    Detach,
    /// An online expansion that has ended with no error and no result.
    #[strum(serialize = "NodeExpandVolume.NodeExpandVolume failed to resize volume")]
    Resize,
}

impl Phase {
    /// Whether it is a part of giving a raw device to a pod.
    pub fn is_map(self) -> bool {
        use Phase::*;
        matches!(
            self,
            MapNodeAffinity
                | NewMapper
                | MapWaitForAttach
                | SetUpDevice
                | MapPodDevice
                | EvalHostSymlinks
                | MapBlockVolume
                | MapExpand
        )
    }

    /// Whether it is a part of a mount, a map or an expansion. Such a failure also raises an event on the pod.
    pub fn is_set_up(self) -> bool {
        use Phase::*;
        self.is_map()
            || matches!(
                self,
                MountNodeAffinity
                    | NewMounter
                    | MountWaitForAttach
                    | MountDevice
                    | SetUp
                    | MountExpand
                    | NodeExpand
                    | Resize
            )
    }
}

/// What made an [`Operation`](super::Operation) fail, for the errors that bear on a verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// The volume's `vol_data.json` could not be read, parsed or written.
    UnusableMetadata,
    /// The volume is `ReadWriteOncePod`, and another pod has it.
    SinglePodConflict,
}
