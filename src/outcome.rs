//! How a run ended.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use csilab_sim::host::HostKind;
use csilab_sim::trace::{self, Entry};

use crate::external::last_output;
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
    /// The step that failed, counted from 0; one past the last if the driver failed during settling.
    pub(crate) failure: Option<(usize, StepFailure)>,
    /// Whether that failure is a real driver's exit or hang.
    pub(crate) driver_failed: bool,
    /// The end of a real driver's output.
    pub(crate) driver_output: String,
    pub(crate) skipped: Option<String>,
    /// Values that a driver has put where Kubernetes passes them on.
    leaked_secrets: Vec<String>,
    violations: Vec<Violation>,
    host: HostKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verdict {
    Pass,
    Fail,
    /// A real driver did not do what CSI leaves open to it.
    Warn,
    ExpectedFailure,
    Skip,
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
        Outcome {
            leaked_secrets: world.find_leaked_secrets(),
            violations: world.judge.as_ref().map(|judge| judge.violations()).unwrap_or_default(),
            driver_failed: world.processes.as_ref().is_some_and(|processes| processes.has_failed()),
            driver_output: world.processes.as_deref().map(last_output).unwrap_or_default(),
            skipped: None,
            duration,
            failure,
            host,
            ..Outcome::of_skipped(scenario, runner, String::new())
        }
    }

    pub(crate) fn of_skipped(scenario: &Scenario, runner: &Runner, reason: String) -> Outcome {
        Outcome {
            scenario: scenario.clone(),
            runner: runner.clone(),
            entries: Vec::new(),
            duration: Duration::ZERO,
            failure: None,
            driver_failed: false,
            driver_output: String::new(),
            skipped: Some(reason),
            leaked_secrets: Vec::new(),
            violations: Vec::new(),
            host: if runner.mounts == Mounts::Memory { HostKind::Memory } else { HostKind::Kernel },
        }
    }

    /// Whether every step succeeded, and exactly the invariants in the scenario's `violates` broke.
    ///
    /// A violation with an [excuse](Violation::excuse) need not be named there. A [skipped](Outcome::skipped) scenario
    /// has not failed, and neither has one that ends in a warning or that a driver file expects to fail.
    pub fn passed(&self) -> bool {
        self.verdict() != Verdict::Fail
    }

    /// Why the scenario could not be played on this driver, if it could not.
    pub fn skipped(&self) -> Option<&str> {
        self.skipped.as_deref()
    }

    pub(crate) fn verdict(&self) -> Verdict {
        let invariants_agree = self.unexpected().next().is_none() && self.unmet().is_empty();
        let only_warns =
            self.runner.external.is_some() && self.scenario.file.check.as_ref().is_some_and(|check| check.warning);
        match () {
            () if self.skipped.is_some() => Verdict::Skip,
            () if invariants_agree && self.failure.is_none() => Verdict::Pass,
            () if self.is_expected_to_fail() => Verdict::ExpectedFailure,
            () if invariants_agree && only_warns && !self.driver_failed => Verdict::Warn,
            () => Verdict::Fail,
        }
    }

    pub(crate) fn is_expected_to_fail(&self) -> bool {
        self.runner
            .external
            .iter()
            .flat_map(|driver| &driver.file.expected_failures)
            .any(|name| name == self.scenario.name())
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
    pub fn write_trace(&self, mut out: impl io::Write) -> io::Result<()> {
        if self.leaked_secrets.is_empty() {
            return trace::write_json_lines(&self.entries, out);
        }
        let mut bytes = Vec::new();
        trace::write_json_lines(&self.entries, &mut bytes)?;
        let as_json = self.leaked_secrets.iter().map(|secret| serde_json::Value::from(secret.as_str()).to_string());
        let text = as_json.fold(String::from_utf8_lossy(&bytes).into_owned(), |text, quoted| {
            text.replace(&quoted[1..quoted.len() - 1], "***")
        });
        out.write_all(text.as_bytes())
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
        let was_judged = !self.runner.skips_invariants && self.failure.is_none() && self.skipped.is_none();
        let named = self.scenario.file.violates.iter().copied().filter(|_| was_judged);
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
