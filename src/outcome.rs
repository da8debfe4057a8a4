//! How a run ended.

use std::{fmt, io};

use csilab_sim::Release;
use csilab_sim::host::HostKind;
use csilab_sim::trace::Entry;

use crate::judge::{KnownFlaw, UnusedRule, Violation};
use crate::play::Mounts;
use crate::report::Report;

/// The verdict on a run, and its trace. It prints as `csilab run` reports it.
#[derive(Clone)]
pub struct Outcome(pub(crate) Report);

impl Outcome {
    /// Whether every step succeeded, and exactly the invariants in the scenario's `violates` broke.
    ///
    /// A violation with an [excuse](Violation::excuse) need not be named there. A [skipped](Outcome::skipped) scenario
    /// has not failed, and neither has one that ends in a warning or that a driver file expects to fail. What the
    /// runner [denies](crate::Runner::deny) fails.
    pub fn passed(&self) -> bool {
        self.0.judgement.passed()
    }

    /// Why the scenario could not be played on this driver, if it could not.
    pub fn skipped(&self) -> Option<&str> {
        self.0.judgement.skipped.as_deref()
    }

    /// Every broken invariant, excused or not, in the order seen.
    pub fn violations(&self) -> &[Violation] {
        &self.0.judgement.violations
    }

    /// The known flaws that excuse a violation, or that made a step fail.
    pub fn known_flaws(&self) -> Vec<KnownFlaw> {
        self.0.judgement.known_flaws().into_iter().collect()
    }

    /// The rules that never fired, and so tested nothing.
    pub fn unused_rules(&self) -> &[UnusedRule] {
        &self.0.judgement.unused
    }

    /// The rules of CSI that the driver broke, and that Kubernetes does not rely on. They do not fail the run.
    pub fn warnings(&self) -> &[Violation] {
        &self.0.judgement.warnings
    }

    /// The release that was emulated.
    pub fn kubernetes(&self) -> Release {
        self.0.judgement.terms.release
    }

    /// The host that the run had: never [`Mounts::Auto`].
    pub fn mounts(&self) -> Mounts {
        if self.0.judgement.terms.host == HostKind::Kernel { Mounts::Kernel } else { Mounts::Memory }
    }

    /// Everything that happened.
    pub fn trace(&self) -> impl Iterator<Item = &Entry> {
        self.0.judgement.entries.iter().map(|entry| &**entry)
    }

    /// Writes the trace as JSON Lines.
    pub fn write_trace(&self, out: impl io::Write) -> io::Result<()> {
        self.0.judgement.write_trace(out)
    }

    /// The trace as people read it, a line for each thing that matters.
    pub fn timeline(&self) -> String {
        self.0.timeline()
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}  ({})", self.0.headline(0), self.0.judgement.terms.kubernetes())?;
        let more = if self.passed() { self.0.unused_rules() } else { self.0.details() };
        if more.is_empty() { Ok(()) } else { write!(f, "\n{more}") }
    }
}

impl fmt::Debug for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
