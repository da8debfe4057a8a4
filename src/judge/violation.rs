//! A broken invariant: who is to blame, and what excuses it.

use std::time::Duration;

use super::{KnownFlaw, Offence};
use crate::scenario::Invariant;

/// Who broke an invariant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Blame {
    /// The CSI driver.
    Driver,
    /// The kubelet.
    Kubelet,
    /// The controllers or the sidecars.
    #[strum(to_string = "control plane")]
    ControlPlane,
    /// The scenario's own tampering.
    Scenario,
}

/// Why a violation is reported without failing the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[non_exhaustive]
pub enum Excuse {
    /// Real Kubernetes does the same.
    #[strum(to_string = "known flaw {0}")]
    KnownFlaw(KnownFlaw),
    /// A `tamper` step did this damage.
    #[strum(to_string = "tampering")]
    Tampering,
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
    /// The scenario's name for the volume or the snapshot that it is about, if it is about one.
    pub volume: Option<String>,
    /// The mounts or files that were left, if that is what it is.
    pub remains: Vec<String>,
    pub(crate) offence: Offence,
}
