//! How a run ended.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use csilab_sim::host::HostKind;
use csilab_sim::trace::{self, Entry};

use crate::world::{StepFailure, World};
use crate::{Invariant, Mounts, Runner, Scenario, Violation, report};

/// The verdict on a run, and its trace. It prints as `csilab run` reports it.
#[derive(Clone)]
pub struct Outcome {
    pub(crate) scenario: Scenario,
    pub(crate) runner: Runner,
    pub(crate) entries: Vec<Arc<Entry>>,
    /// The virtual time that the steps took.
    pub(crate) duration: Duration,
    /// The step that failed, counted from 0.
    pub(crate) failure: Option<(usize, StepFailure)>,
    violations: Vec<Violation>,
    host: HostKind,
}

impl Outcome {
    pub(crate) fn new(
        scenario: &Scenario,
        runner: &Runner,
        world: &World,
        host: HostKind,
        duration: Duration,
        failure: Option<(usize, StepFailure)>,
    ) -> Outcome {
        let mask = |text: String| world.sim.trace().mask(&text);
        let failure = failure.map(|(index, StepFailure { wanted, found, causes })| {
            (
                index,
                StepFailure {
                    wanted: wanted.map(mask),
                    found: mask(found),
                    causes: causes.into_iter().map(mask).collect(),
                },
            )
        });
        let violations = world.judge.as_ref().map(|judge| judge.violations()).unwrap_or_default();
        Outcome {
            scenario: scenario.clone(),
            runner: runner.clone(),
            entries: Vec::new(),
            duration,
            failure,
            violations,
            host,
        }
    }

    /// Whether every step succeeded, and exactly the invariants in the scenario's `violates` broke.
    ///
    /// A violation with an [excuse](Violation::excuse) need not be named there.
    pub fn passed(&self) -> bool {
        self.failure.is_none() && self.unexpected().next().is_none() && self.unmet().is_empty()
    }

    /// Every broken invariant, excused or not, in the order seen.
    pub fn violations(&self) -> &[Violation] {
        &self.violations
    }

    /// The host that the run had: never [`Mounts::Auto`].
    pub fn mounts(&self) -> Mounts {
        if self.host == HostKind::Kernel { Mounts::Kernel } else { Mounts::Memory }
    }

    /// Everything that happened.
    pub fn trace(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().map(|entry| &**entry)
    }

    /// Writes the trace as JSON Lines.
    pub fn write_trace(&self, out: impl io::Write) -> io::Result<()> {
        trace::write_json_lines(&self.entries, out)
    }

    /// The trace as people read it, a line for each thing that matters.
    pub fn timeline(&self) -> String {
        report::timeline(self)
    }

    /// The violations that fail the run.
    pub(crate) fn unexpected(&self) -> impl Iterator<Item = &Violation> {
        self.violations
            .iter()
            .filter(|found| found.excuse.is_none() && !self.scenario.file.violates.contains(&found.invariant))
    }

    /// The invariants that should have broken, and held.
    pub(crate) fn unmet(&self) -> BTreeSet<Invariant> {
        let named = self
            .scenario
            .file
            .violates
            .iter()
            .copied()
            .filter(|_| !self.runner.skips_invariants && self.failure.is_none());
        named.filter(|invariant| self.violations.iter().all(|found| found.invariant != *invariant)).collect()
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&report::headline(self, 0))?;
        if self.passed() { Ok(()) } else { write!(f, "\n{}", report::details(self)) }
    }
}

impl fmt::Debug for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
