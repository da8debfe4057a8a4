//! The flaws of real Kubernetes 1.34, each recognised by its cause.
//!
//! A cause is noted on one volume and node when it occurs. It excuses only the invariants that it can break, and only
//! until the kubelet has taken the volume over again. So a flaw is never blamed on a driver, and hides nothing else.

use strum::{EnumMessage, VariantArray};

use self::KnownFlaw::*;
use super::{Blame, Excuse, Ledger};
use crate::scenario::Invariant::{self, *};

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
            _ => Blame::Kubelet,
        }
    }

    fn explains(self, invariant: Invariant) -> bool {
        let is_left_behind = invariant == CallOrder || is_judged_at_the_end(invariant);
        match self {
            LateCall => {
                is_left_behind || matches!(invariant, PodUndisturbed | RightVolume | DataIntact | NoFalseSuccess)
            }
            LostMetadataBlocksUnmount | FinalErrorForgetsMount | RestartForgetsVolume => is_left_behind,
            FailedSetUpLeavesFiles => invariant == NoLeftoverFiles,
            CleanUpNotRetried => matches!(invariant, NoLeakedMounts | NoLeftoverFiles | Converges),
            RestartUnmountsRunningPod => invariant == PodUndisturbed,
            RestartDropsVolumeInUse | ForcedDetach => invariant == CallOrder,
            FinalErrorLeaksVolume | RestartLeaksVolume | LostSourceLeaksVolume => invariant == NoLeakedVolumes,
        }
    }
}

/// A flaw that has struck.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Cause {
    pub flaw: KnownFlaw,
    pub part: Part,
}

/// What a flaw has struck, which decides what ends it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Part {
    /// The attachment or the staged device. Any publish shows that Kubernetes knows of them again.
    Device,
    /// The mount of the pod with this UID, which only a publish for that pod takes over.
    Pod(String),
    /// The volume itself, or what Kubernetes believes of it. Nothing ends that.
    Volume,
}

impl Cause {
    fn explains(&self, invariant: Invariant) -> bool {
        // A device that Kubernetes has forgotten is in no pod's way.
        let is_forgotten =
            self.part == Part::Device && matches!(self.flaw, FinalErrorForgetsMount | LateCall | RestartForgetsVolume);
        self.flaw.explains(invariant)
            && !(is_forgotten
                && matches!(invariant, Converges | PodUndisturbed | RightVolume | DataIntact | NoFalseSuccess))
    }
}

pub(super) fn is_judged_at_the_end(invariant: Invariant) -> bool {
    matches!(invariant, NoLeakedMounts | NoLeftoverFiles | NoLeakedVolumes | Converges)
}

impl Ledger {
    pub(super) fn excuse(&self, invariant: Invariant, node: Option<&str>) -> Option<Excuse> {
        let states =
            || self.nodes.iter().filter(|(name, _)| node.is_none_or(|node| node == *name)).map(|(_, state)| state);
        if states().any(|state| state.tampered) && !matches!(invariant, ErrorReported | NoFalseSuccess | NoSecretLeak) {
            return Some(Excuse::Tampering);
        }
        let causes = states().flat_map(|state| &state.causes).filter(|cause| cause.explains(invariant));
        causes.map(|cause| cause.flaw).min().map(Excuse::KnownFlaw)
    }
}
