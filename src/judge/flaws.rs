//! The flaws of real Kubernetes 1.34. `recognise` finds their causes, and `excuse` says what those excuse.

use strum::{EnumMessage, VariantArray};

use self::KnownFlaw::*;
use super::Blame;

/// A way in which real Kubernetes 1.34 breaks an invariant. It is reported, but does not fail a run.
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

    pub(super) fn blame(self) -> Blame {
        match self {
            FinalErrorLeaksVolume | RestartLeaksVolume | LostSourceLeaksVolume | ForcedDetach => Blame::ControlPlane,
            RestartStrandsAttachment | NoAttachAllowsTwoNodes => Blame::ControlPlane,
            _ => Blame::Kubelet,
        }
    }
}
