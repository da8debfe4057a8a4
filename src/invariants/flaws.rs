//! The flaws of real Kubernetes 1.34, each recognised by its cause.
//!
//! A cause is noted on one volume and node when it occurs. It excuses only the invariants that it can break, and only
//! until the kubelet has taken the volume over again. So a flaw is never blamed on a driver, and hides nothing else.

use std::fmt;

use super::Invariant::*;
use super::{Blame, Excuse, Invariant, Ledger};

macro_rules! flaws {
    ($($variant:ident, $name:literal, $summary:literal, $($breaks:ident)|+;)*) => {
        /// A way in which real Kubernetes 1.34 breaks an invariant. It is reported, but does not fail a run.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum KnownFlaw {
            $(#[doc = $summary] $variant,)*
        }

        impl KnownFlaw {
            /// Every known flaw.
            pub const ALL: &[KnownFlaw] = &[$(KnownFlaw::$variant),*];

            /// The name in reports.
            pub fn name(self) -> &'static str {
                match self { $(KnownFlaw::$variant => $name,)* }
            }

            /// What goes wrong.
            pub fn summary(self) -> &'static str {
                match self { $(KnownFlaw::$variant => $summary,)* }
            }

            fn explains(self, invariant: Invariant) -> bool {
                match self { $(KnownFlaw::$variant => matches!(invariant, $($breaks)|+),)* }
            }
        }
    };
}

flaws! {
    LateCall, "late-call",
        "A call that its caller gave up on takes effect after Kubernetes has moved on.",
        CallOrder | NoLeakedMounts | NoLeftoverFiles | NoLeakedVolumes | Converges | PodUndisturbed | RightVolume | DataIntact | NoFalseSuccess;
    LostMetadataBlocksUnmount, "lost-metadata-blocks-unmount",
        "Without a readable vol_data.json the kubelet can never unmount a volume.",
        CallOrder | NoLeakedMounts | NoLeftoverFiles | NoLeakedVolumes | Converges;
    FinalErrorForgetsMount, "final-error-forgets-mount",
        "After a final error the kubelet sends no tear-down, even if an earlier attempt mounted the volume.",
        CallOrder | NoLeakedMounts | NoLeftoverFiles | NoLeakedVolumes | Converges;
    RestartForgetsVolume, "restart-forgets-volume",
        "A restarted kubelet reads only pod directories, and forgets a volume that they do not show.",
        CallOrder | NoLeakedMounts | NoLeftoverFiles | NoLeakedVolumes | Converges;
    FailedSetUpLeavesFiles, "failed-set-up-leaves-files",
        "What a failed set-up does not remove at once is never removed.",
        NoLeftoverFiles;
    CleanUpNotRetried, "clean-up-not-retried",
        "Some of the kubelet's clean-ups get one attempt, so one failed system call leaves things behind.",
        NoLeakedMounts | NoLeftoverFiles | Converges;
    RestartUnmountsRunningPod, "restart-unmounts-running-pod",
        "A restarted kubelet that cannot read a claim or its PV takes the volume for unwanted, and unmounts it.",
        PodUndisturbed;
    RestartDropsVolumeInUse, "restart-drops-volume-in-use",
        "A restarted kubelet stops reporting a mounted volume that a refused detach took off the Node, so it is detached.",
        CallOrder;
    FinalErrorLeaksVolume, "final-error-leaks-volume",
        "After a final error a sidecar forgets a deleted claim or snapshot, even if the driver made what was asked for.",
        NoLeakedVolumes;
    RestartLeaksVolume, "restart-leaks-volume",
        "A restarted provisioner does not know of a volume that it was making for a claim that has been deleted.",
        NoLeakedVolumes;
    LostSourceLeaksVolume, "lost-source-leaks-volume",
        "The provisioner cannot repeat an uncertain clone or restore once its claim and its source have been deleted.",
        NoLeakedVolumes;
    ForcedDetach, "forced-detach",
        "The controller detaches a mounted volume from a node that is out of service, or was slow for six minutes.",
        CallOrder;
}

impl KnownFlaw {
    pub(super) fn blame(self) -> Blame {
        use KnownFlaw::{FinalErrorLeaksVolume, ForcedDetach, LostSourceLeaksVolume, RestartLeaksVolume};
        match self {
            FinalErrorLeaksVolume | RestartLeaksVolume | LostSourceLeaksVolume | ForcedDetach => Blame::ControlPlane,
            _ => Blame::Kubelet,
        }
    }
}

impl fmt::Display for KnownFlaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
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
        use KnownFlaw::{FinalErrorForgetsMount, LateCall, RestartForgetsVolume};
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
        states()
            .flat_map(|state| &state.causes)
            .filter(|cause| cause.explains(invariant))
            .map(|cause| cause.flaw)
            .min()
            .map(Excuse::KnownFlaw)
    }
}
