//! The flaws of real Kubernetes. `recognise` finds their causes, and `excuse` says what those excuse.

use std::ops::RangeInclusive;

use csilab_sim::{Behaviour, Release};
use strum::{EnumMessage, VariantArray};

use self::KnownFlaw::*;
use super::Blame;

/// A way in which real Kubernetes breaks an invariant. On [its releases](KnownFlaw::releases) it does not fail a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(strum::Display, strum::IntoStaticStr, EnumMessage, VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum KnownFlaw {
    /// A call that its caller gave up on takes effect after Kubernetes has moved on.
    LateCall,
    /// Without a readable vol_data.json the kubelet can never unmount a volume.
    LostMetadataBlocksUnmount,
    /// After a final error the kubelet sends no tear-down, even if an earlier attempt mounted the volume.
    FinalErrorForgetsMount,
    /// A restarted kubelet reads only pod directories, and forgets a volume that they do not show.
    RestartForgetsVolume,
    /// What a failed set-up does not remove at once is never removed.
    FailedSetUpLeavesFiles,
    /// Some of the kubelet's clean-ups get one attempt, so one failed system call leaves things behind.
    CleanUpNotRetried,
    /// A restarted kubelet that cannot read a claim or its PV takes the volume for unwanted, and unmounts it.
    RestartUnmountsRunningPod,
    /// A restarted kubelet stops reporting a mounted volume that a refused detach took off the Node, so it is detached.
    RestartDropsVolumeInUse,
    /// After a final error a sidecar forgets a deleted claim or snapshot, even if the driver made what was asked for.
    FinalErrorLeaksVolume,
    /// A restarted provisioner does not know of a volume that it was making for a claim that has been deleted.
    RestartLeaksVolume,
    /// The provisioner cannot repeat an uncertain clone or restore once its claim and its source have been deleted.
    LostSourceLeaksVolume,
    /// The controller detaches a mounted volume from a node that is out of service, or was slow for six minutes.
    ForcedDetach,
    /// A restarted controller ignores a volume that no longer needs an attach, so its VolumeAttachment stays for ever.
    RestartStrandsAttachment,
    /// Only attaching keeps a single-node volume to one node, so one that needs no attach is mounted on several.
    NoAttachAllowsTwoNodes,
    /// An attach that ends after the CSIDriver object has stopped requiring it is not noted, and so is never undone.
    UnwantedAttachStrandsAttachment,
    /// A kubelet whose cached Node still lists a volume as in use does not report it again, so it is detached too early.
    StaleCacheHidesVolumeInUse,
    /// The pods of one volume share its back-off, so those that cannot have it starve the one whose mount is uncertain.
    RivalsStarveHolder,
    /// A restarted kubelet refuses a claim that is being deleted, and so unmounts it from under its running pod.
    RestartUnmountsDeletedClaim,
    /// An attach that the CSIDriver object has stopped requiring is undone while a pod has the volume.
    UnwantedAttachDetachesPod,
    /// The kubelet knows a volume by one name in each pod, so a pod that has it under two waits for ever.
    TwoNamesNeverMount,
    /// The kubelet unstages nothing that is mounted elsewhere too, so two volumes on one share keep each other staged.
    SharedMountBlocksUnstage,
    /// A deleted Node takes along its list of volumes in use, so they are detached while they are mounted.
    DeletedNodeDetaches,
    /// The kubelet keeps a raw device's files by the name of its PV, and of two PVs with one handle it tears only one down.
    TwinStrandsDevice,
    /// A detach that is refused as unsafe makes the attachment uncertain, and an uncertain one keeps no other node away.
    RefusedDetachAllowsTwoNodes,
    /// Only an attachment makes the provisioner wait, so a volume that has none is deleted while it is mounted.
    NoAttachDeletesMountedVolume,
    /// A restarted controller overlooks a VolumeAttachment whose PersistentVolume has gone, so it stays for ever.
    LostVolumeStrandsAttachment,
}

impl KnownFlaw {
    /// Every known flaw.
    pub const ALL: &[KnownFlaw] = KnownFlaw::VARIANTS;

    /// The name in reports.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// What goes wrong.
    pub fn summary(self) -> &'static str {
        self.get_documentation().unwrap_or_default()
    }

    /// The emulated releases that have it. On any other it excuses nothing.
    pub fn releases(self) -> RangeInclusive<Release> {
        let has_it = Release::ALL.iter().copied().filter(|release| self.exists(|behaviour| release.has(behaviour)));
        has_it.clone().min().unwrap_or_default()..=has_it.max().unwrap_or_default()
    }

    /// Whether a Kubernetes with these behaviours has it.
    pub(super) fn exists(self, has: impl Fn(Behaviour) -> bool) -> bool {
        match self {
            StaleCacheHidesVolumeInUse => has(Behaviour::NodeStatusFromCache),
            RestartUnmountsDeletedClaim => !has(Behaviour::DeletedClaimStillMounts),
            UnwantedAttachStrandsAttachment => !has(Behaviour::AttachNotedByName),
            TwoNamesNeverMount => !has(Behaviour::VolumeUnderTwoNames),
            _ => true,
        }
    }

    /// What a cluster's user sees of it, and what they can do about it.
    pub(crate) fn harm_and_remedy(self) -> (&'static str, &'static str) {
        const UNMOUNT: &str = "On the node, unmount the path and remove its directory, or reboot the node.";
        const DELETE: &str =
            "Compare the storage's volumes with the PersistentVolumes now and then, and delete the orphans.";
        match self {
            LateCall => (
                "A mount or a volume is left that Kubernetes does not know of, or a pod loses its mount.",
                "In the driver, stop work when a call's deadline has passed, and hold a lock on the volume until then.",
            ),
            LostMetadataBlocksUnmount => (
                "The pod stays Terminating or, if it does go, its directory and its mounts stay on the node.",
                "On the node, unmount the pod's volume, remove its directory under pods/, and restart the kubelet. In \
                 the driver, answer a passing failure of a publish with an uncertain error, such as Unavailable.",
            ),
            FinalErrorForgetsMount => (
                "The volume is detached while it is mounted, which can corrupt its filesystem.",
                "In the driver, undo the mount before a final error, or answer with an uncertain one, such as Aborted.",
            ),
            RestartForgetsVolume => ("A mount stays on the node, and the volume is detached beneath it.", UNMOUNT),
            FailedSetUpLeavesFiles | CleanUpNotRetried => (
                "Files or mounts stay under the kubelet's root, and it may log an orphaned pod directory for ever.",
                UNMOUNT,
            ),
            RestartUnmountsRunningPod => (
                "The volume is unmounted, and perhaps detached, while its pod runs.",
                "Delete the pod, so that it starts afresh. Restart no kubelet while the API server is unwell.",
            ),
            RestartUnmountsDeletedClaim => (
                "The volume is unmounted, and perhaps detached, while its pod runs.",
                "Delete a claim only after its pods, or upgrade.",
            ),
            UnwantedAttachDetachesPod => (
                "A running pod's volume is detached, and its reads and writes fail if the storage did need the attach.",
                "Create the CSIDriver object before any pod uses the driver, and change it only while none does.",
            ),
            RestartDropsVolumeInUse => (
                "A running pod's volume is detached, and its reads and writes fail.",
                "Delete the pod, so that it starts afresh. Drain a node before you restart its kubelet.",
            ),
            StaleCacheHidesVolumeInUse => (
                "When its pod ends, the volume is detached before it is unmounted, which can corrupt its filesystem.",
                "In the driver, refuse to detach a volume that is still staged, if the storage can tell.",
            ),
            RivalsStarveHolder => (
                "A pod waits for its ReadWriteOncePod volume for many minutes, while only other pods report errors.",
                "Delete the other pods. Leave their placement to the scheduler, which keeps them off the node.",
            ),
            FinalErrorLeaksVolume => (
                "A volume or a snapshot stays in the storage with no object, and is still paid for.",
                "In the driver, remove what was made before a final error, or answer with an uncertain one.",
            ),
            RestartLeaksVolume | LostSourceLeaksVolume => {
                ("A volume stays in the storage with no PersistentVolume, and is still paid for.", DELETE)
            }
            ForcedDetach => (
                "A container may still be writing when its volume goes to another node.",
                "Power the node off before you mark it out of service. The controller manager's \
                 --disable-force-detach-on-timeout ends the detach after six minutes.",
            ),
            RestartStrandsAttachment | UnwantedAttachStrandsAttachment => (
                "A VolumeAttachment stays for ever, and so its PersistentVolume is never deleted.",
                "Delete the VolumeAttachment. Create the CSIDriver object before any pod uses the driver.",
            ),
            LostVolumeStrandsAttachment => (
                "A VolumeAttachment stays for ever, and the attacher fails on it again and again.",
                "Delete the VolumeAttachment. Nothing is attached for it.",
            ),
            TwoNamesNeverMount => (
                "The pod stays in ContainerCreating, with no event that says why.",
                "List the claim once, and mount that volume twice. Give each PersistentVolume a handle of its own.",
            ),
            SharedMountBlocksUnstage => (
                "Both staging mounts stay on the node, and neither volume can be attached to another.",
                "Give each volume a directory of its own on the share, or use a driver that does not stage.",
            ),
            TwinStrandsDevice => (
                "Files stay under the kubelet's root, and the volume may be detached with no unstage.",
                "Give each PersistentVolume a handle of its own, and let pods share one claim.",
            ),
            DeletedNodeDetaches => (
                "A container may still be writing when its volume goes to another node.",
                "Drain a node, or power it off, before you delete its Node object.",
            ),
            RefusedDetachAllowsTwoNodes => (
                "Pods on two nodes write to a volume that is meant for one.",
                "In the driver, refuse to attach a single-node volume that another node has, with FailedPrecondition.",
            ),
            NoAttachDeletesMountedVolume => (
                "A mounted filesystem loses its storage, and the mount stays if the driver no longer knows the volume.",
                "In the driver, refuse to delete a volume in use, and unpublish and unstage even one that has gone.",
            ),
            NoAttachAllowsTwoNodes => (
                "Pods on two nodes write to a volume that is meant for one.",
                "Use ReadWriteOncePod, which the scheduler enforces, or have the driver attach or refuse a second node.",
            ),
        }
    }

    pub(super) fn blame(self) -> Blame {
        match self {
            FinalErrorLeaksVolume | RestartLeaksVolume | LostSourceLeaksVolume | ForcedDetach => Blame::ControlPlane,
            RestartStrandsAttachment | NoAttachAllowsTwoNodes | UnwantedAttachStrandsAttachment => Blame::ControlPlane,
            UnwantedAttachDetachesPod | DeletedNodeDetaches | LostVolumeStrandsAttachment => Blame::ControlPlane,
            RefusedDetachAllowsTwoNodes | NoAttachDeletesMountedVolume => Blame::ControlPlane,
            _ => Blame::Kubelet,
        }
    }
}
