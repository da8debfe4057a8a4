//! The invariants, and what a breach of one says.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::KnownFlaw;

macro_rules! invariants {
    ($($variant:ident, $name:literal, $summary:literal;)*) => {
        /// Something that must hold in every run, whatever its scenario does.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, schemars::JsonSchema)]
        #[non_exhaustive]
        pub enum Invariant {
            $(#[doc = $summary] #[serde(rename = $name)] $variant,)*
        }

        impl Invariant {
            /// Every invariant.
            pub const ALL: &[Invariant] = &[$(Invariant::$variant),*];

            /// The name in scenario files and reports.
            pub fn name(self) -> &'static str {
                match self { $(Invariant::$variant => $name,)* }
            }

            /// What it holds.
            pub fn summary(self) -> &'static str {
                match self { $(Invariant::$variant => $summary,)* }
            }
        }
    };
}

invariants! {
    CallOrder, "call-order", "No publish without a stage, no unstage while published, no detach while staged.";
    ReplyTruth, "reply-truth", "An OK agrees with what is on the node.";
    RightVolume, "right-volume", "A pod sees its own volume, and read-only is read-only.";
    DataIntact, "data-intact", "What a pod wrote can be read until the volume is deleted.";
    PodUndisturbed, "pod-undisturbed", "Nothing is unmounted under a running pod, unless it was force-deleted.";
    NoStackedMounts, "no-stacked-mounts", "No path is mounted twice.";
    NoLeakedMounts, "no-leaked-mounts", "No mount outlives the pods.";
    NoLeftoverFiles, "no-leftover-files", "No file outlives the pods; empty directories may.";
    NoLeakedVolumes, "no-leaked-volumes", "No volume or attachment outlives its claim.";
    NoLeakedProcesses, "no-leaked-processes", "No process outlives the pods.";
    Converges, "converges", "Once faults stop, every pod runs or goes.";
    ErrorReported, "error-reported", "The event for a failed stage or publish carries that call's own error.";
    NoFalseSuccess, "no-false-success", "No success is announced and no call sent while its precondition has failed.";
    NoSecretLeak, "no-secret-leak", "No secret's value shows in a reply or an event.";
}

impl fmt::Display for Invariant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Who broke an invariant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Blame {
    /// The CSI driver.
    Driver,
    /// The kubelet.
    Kubelet,
    /// The controllers or the sidecars.
    ControlPlane,
    /// The scenario's own tampering.
    Scenario,
}

impl fmt::Display for Blame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Blame::Driver => "driver",
            Blame::Kubelet => "kubelet",
            Blame::ControlPlane => "control plane",
            Blame::Scenario => "scenario",
        })
    }
}

/// Why a violation is reported without failing the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Excuse {
    /// Real Kubernetes does the same.
    KnownFlaw(KnownFlaw),
    /// A `tamper` step did damage to this volume.
    Tampering,
}

impl fmt::Display for Excuse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Excuse::KnownFlaw(flaw) => write!(f, "known flaw {flaw}"),
            Excuse::Tampering => f.write_str("tampering"),
        }
    }
}

/// A broken invariant.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Violation {
    /// Which one.
    pub invariant: Invariant,
    /// Who broke it.
    pub blame: Blame,
    /// When that was seen, since the first step.
    pub at: Duration,
    /// What was seen.
    pub message: String,
    /// The IDs, in the trace, of the calls that led there.
    pub calls: Vec<u64>,
    /// Why it does not fail the run, if it does not.
    pub excuse: Option<Excuse>,
}
