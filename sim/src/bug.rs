//! Switches that bring back old behaviours of Kubernetes.

use std::fmt;

use serde::{Deserialize, Serialize};

/// An old behaviour of Kubernetes that a run can switch back on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Bug {
    /// Only attachable volumes get the once-per-node mount.
    NoDeviceMountWithoutAttach,
    /// The staging directory's `vol_data.json` is written early and not cleaned up.
    LeftoverVolumeMetadata,
    /// A failed wait for an attachment counts as success.
    AttachErrorSwallowed,
    /// An error in the clean-up after a failed call replaces the call's error.
    CleanupErrorMasksRpcError,
    /// A secret that cannot be read is treated as empty.
    MissingSecretIgnored,
    /// Mounters look the driver up when they are built.
    EagerCsiClient,
    /// Reconstruction tests the volume directory instead of its `mount` child.
    ReconstructWrongPath,
    /// A CSIDriver cache that has not synced counts as empty, and the answer sticks.
    UnsyncedCsidriverCache,
    /// A stage or a publish that timed out counts as not done.
    UncertainMountForgotten,
    /// A failed tear-down leaves the volume counted as mounted.
    FailedUnstageStillStaged,
    /// Reconstruction gives up on an attachable volume whose target it does not find mounted.
    FailedReconstructionUnused,
    /// The detach after six minutes is forced on a ready node too.
    DetachFromHealthyNode,
    /// Reconstruction takes a volume that needs no attach for mounted, by its directory alone.
    RebootedVolumeStillStaged,
    /// A failed stage wipes the path that the unmap of a reconstructed raw block volume needs.
    BlockPathLost,
}

impl Bug {
    /// Every switch.
    pub const ALL: &[Bug] = &[
        Bug::NoDeviceMountWithoutAttach,
        Bug::LeftoverVolumeMetadata,
        Bug::AttachErrorSwallowed,
        Bug::CleanupErrorMasksRpcError,
        Bug::MissingSecretIgnored,
        Bug::EagerCsiClient,
        Bug::ReconstructWrongPath,
        Bug::UnsyncedCsidriverCache,
        Bug::UncertainMountForgotten,
        Bug::FailedUnstageStillStaged,
        Bug::FailedReconstructionUnused,
        Bug::DetachFromHealthyNode,
        Bug::RebootedVolumeStillStaged,
        Bug::BlockPathLost,
    ];

    /// The name in scenario files and on the command line.
    pub fn name(self) -> &'static str {
        self.facts().0
    }

    /// What Kubernetes did wrong, in one sentence.
    pub fn summary(self) -> &'static str {
        self.facts().1
    }

    /// The number of the issue or pull request in `kubernetes/kubernetes`.
    pub fn upstream_issue(self) -> u32 {
        self.facts().2
    }

    fn facts(self) -> (&'static str, &'static str, u32) {
        match self {
            Bug::NoDeviceMountWithoutAttach => (
                "no-device-mount-without-attach",
                "A volume that needs no attach gets no once-per-node mount either.",
                64781,
            ),
            Bug::LeftoverVolumeMetadata => (
                "leftover-volume-metadata",
                "A driver that does not stage leaves a vol_data.json on the node for good.",
                65322,
            ),
            Bug::AttachErrorSwallowed => {
                ("attach-error-swallowed", "A failed attach is announced as a success.", 63300)
            }
            Bug::CleanupErrorMasksRpcError => (
                "cleanup-error-masks-rpc-error",
                "When the clean-up after a failed call fails too, the driver's error is lost.",
                61147,
            ),
            Bug::MissingSecretIgnored => {
                ("missing-secret-ignored", "A call goes out without the secret that could not be read.", 61052)
            }
            Bug::EagerCsiClient => (
                "eager-csi-client",
                "A restarted kubelet gives up on a volume whose driver has not registered yet.",
                72500,
            ),
            Bug::ReconstructWrongPath => (
                "reconstruct-wrong-path",
                "A restarted kubelet looks for the mount one directory too high, and never unstages.",
                74650,
            ),
            Bug::UnsyncedCsidriverCache => (
                "unsynced-csidriver-cache",
                "Before its CSIDriver cache fills, the kubelet expects an attach that never comes.",
                68261,
            ),
            Bug::UncertainMountForgotten => (
                "uncertain-mount-forgotten",
                "A stage that timed out counts as not staged, so what the driver went on to mount is never unstaged.",
                82190,
            ),
            Bug::FailedUnstageStillStaged => (
                "failed-unstage-still-staged",
                "After a failed unstage the volume still counts as staged, so the next pod is published without a stage.",
                100182,
            ),
            Bug::FailedReconstructionUnused => (
                "failed-reconstruction-unused",
                "A restarted kubelet that does not find a pod's mount reports the volume unused, and never unstages it.",
                101791,
            ),
            Bug::DetachFromHealthyNode => (
                "detach-from-healthy-node",
                "After six minutes a volume is detached from a healthy node that still has it mounted.",
                106710,
            ),
            Bug::RebootedVolumeStillStaged => (
                "rebooted-volume-still-staged",
                "Directories that survive a reboot count as staged, so the next pod is published without a stage.",
                117513,
            ),
            Bug::BlockPathLost => (
                "block-path-lost",
                "A reconstructed raw block volume loses its path when a stage fails, and its pod never goes.",
                119608,
            ),
        }
    }
}

impl fmt::Display for Bug {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
