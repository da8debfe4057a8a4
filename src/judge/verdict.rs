//! How a run ended.

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use csilab_proto::{Code, Method};
use csilab_sim::Release;
use csilab_sim::host::HostKind;
use csilab_sim::trace::{Entry, Record, Trace};
use csilab_sim::{Secrets, Span};

use super::{Excuse, KnownFlaw, UnusedRule, Violation};
use crate::scenario::{Invariant, Scenario};

/// A run's trace, and all that its verdict rests on.
#[derive(Clone)]
pub(crate) struct Judgement {
    pub scenario: Scenario,
    pub terms: Terms,
    pub entries: Vec<Arc<Entry>>,
    /// The time that the steps took.
    pub duration: Duration,
    /// The step that failed, counted from 0; one past the last if the driver failed during settling.
    pub failure: Option<(usize, StepFailure)>,
    /// The known flaw that kept that step's condition from coming true.
    pub defeated_by: Option<KnownFlaw>,
    /// If that failure is a real driver's exit or hang.
    pub driver_failure: Option<DriverFailure>,
    /// A real driver's output from the moment of the failure.
    pub driver_output: String,
    pub skipped: Option<String>,
    pub secrets: Secrets,
    pub violations: Vec<Violation>,
    pub unused: Vec<UnusedRule>,
    /// The driver's lapses that Kubernetes tolerates.
    pub warnings: Vec<Violation>,
    /// Whether settling reached its limit while a real cluster was still at work.
    pub was_cut_short: bool,
    /// The directory with a real cluster's logs, or why they could not be kept.
    pub logs: Option<Result<PathBuf, String>>,
}

/// What was agreed before the run.
#[derive(Clone)]
pub(crate) struct Terms {
    /// The release that is emulated, or that is most like the real one.
    pub release: Release,
    /// The release of the real cluster that plays, if one does.
    pub real_release: Option<String>,
    pub seed: u64,
    pub host: HostKind,
    pub checks_invariants: bool,
    pub has_real_driver: bool,
    pub is_expected_to_fail: bool,
    pub denied: BTreeSet<Deny>,
}

impl Terms {
    /// What plays, for people.
    pub fn kubernetes(&self) -> String {
        match &self.real_release {
            Some(release) => format!("Kubernetes {release}"),
            None => format!("emulated Kubernetes {}", self.release.patch()),
        }
    }

    /// The same for programs: `1.34`, or what the real kubelet calls itself.
    #[cfg(feature = "cli")]
    pub fn release_name(&self) -> String {
        self.real_release.clone().unwrap_or_else(|| self.release.into())
    }

    /// The kind of time that the run's moments are in.
    pub fn clock(&self) -> &'static str {
        if self.real_release.is_some() { "real" } else { "virtual" }
    }
}

/// Something that is only reported, unless it is [denied](crate::Runner::deny). Then it fails the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display, strum::IntoStaticStr)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Deny {
    /// A rule that never fired.
    Unused,
    /// A violation that a known flaw excuses.
    KnownFlaws,
    /// A skipped scenario.
    Skipped,
}

#[derive(Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "UPPERCASE")]
pub(crate) enum Verdict {
    Pass,
    Fail,
    /// The driver did not do what CSI leaves open to it, or broke a rule that Kubernetes does not rely on.
    Warn,
    #[strum(to_string = "KNOWN")]
    ExpectedFailure,
    Skip,
}

/// Why a step failed.
#[derive(Clone, Debug, Default)]
pub(crate) struct StepFailure {
    pub wanted: Option<String>,
    pub found: String,
    /// Why each waiting pod waits.
    pub causes: Vec<String>,
}

impl<E: std::error::Error> From<E> for StepFailure {
    fn from(error: E) -> StepFailure {
        StepFailure::because(error.to_string())
    }
}

impl StepFailure {
    pub fn masked(self, trace: &Trace) -> StepFailure {
        let (mask, StepFailure { wanted, found, causes }) = (|text: String| trace.mask(&text), self);
        StepFailure { wanted: wanted.map(mask), found: mask(found), causes: causes.into_iter().map(mask).collect() }
    }

    pub fn because(found: impl Into<String>) -> StepFailure {
        StepFailure { found: found.into(), ..StepFailure::default() }
    }
}

/// How a process of a real driver failed. The first field describes the process.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub(crate) enum DriverFailure {
    #[error("{0} cannot be started: {1}")]
    CannotStart(String, String),
    #[error("{0} exited before it was ready ({1})")]
    ExitedEarly(String, String),
    #[error("{0} exited by itself ({1})")]
    Exited(String, String),
    #[error("{0} did not listen on {{endpoint}} and answer Probe as ready within {1} (--start-timeout)")]
    NeverReady(String, Span),
    #[error("{0} failed ({1})")]
    ScriptFailed(String, String),
    #[error("{0} did not end within {1} (--start-timeout)")]
    ScriptHangs(String, Span),
    #[error("the driver hangs: it did not answer {0} within {1} (--call-timeout)")]
    Hangs(Method, Span),
}

impl Judgement {
    /// Of a run in which nothing has happened.
    pub fn new(scenario: &Scenario, terms: Terms, skipped: Option<String>) -> Judgement {
        Judgement {
            scenario: scenario.clone(),
            terms,
            entries: Vec::new(),
            duration: Duration::ZERO,
            failure: None,
            defeated_by: None,
            driver_failure: None,
            driver_output: String::new(),
            skipped,
            secrets: Secrets::default(),
            violations: Vec::new(),
            unused: Vec::new(),
            warnings: Vec::new(),
            was_cut_short: false,
            logs: None,
        }
    }

    pub fn verdict(&self) -> Verdict {
        let verdict = self.verdict_as_it_stands();
        if verdict != Verdict::ExpectedFailure && self.denials().next().is_some() { Verdict::Fail } else { verdict }
    }

    /// What is denied, and has happened.
    pub fn denials(&self) -> impl Iterator<Item = Deny> {
        self.terms.denied.iter().copied().filter(|deny| match deny {
            Deny::Unused => self.skipped.is_none() && !self.unused.is_empty(),
            Deny::KnownFlaws => self.skipped.is_none() && !self.known_flaws().is_empty(),
            Deny::Skipped => self.skipped.is_some(),
        })
    }

    /// Those that excuse a violation, or have defeated a step.
    pub fn known_flaws(&self) -> BTreeSet<KnownFlaw> {
        let flaw = |it: &Violation| if let Some(Excuse::KnownFlaw(flaw)) = it.excuse { Some(flaw) } else { None };
        self.violations.iter().filter_map(flaw).chain(self.defeated_by).collect()
    }

    /// When the driver finished the work that shows why the run failed, if some work does.
    pub fn telling_moment(&self, entries: &[Arc<Entry>]) -> Option<Duration> {
        let warning = self.warnings.first().filter(|_| self.failure.is_none());
        let last_cited = self.unexpected().next().or(warning).map(|violation| violation.calls.last());
        let telling = entries.iter().rfind(|entry| match (&entry.record, last_cited) {
            (Record::Work(work), Some(id)) => Some(&work.call.id) == id,
            (Record::Work(work), None) => self.failure.is_some() && work.code != Code::OK,
            _ => false,
        });
        telling.filter(|_| self.driver_failure.is_none()).map(|entry| entry.t)
    }

    fn verdict_as_it_stands(&self) -> Verdict {
        let invariants_agree = self.unexpected().next().is_none() && self.unmet().is_empty();
        let failed_step = self.failure.as_ref().map(|(index, _)| *index);
        let only_warns = self.terms.has_real_driver && self.scenario.file.only_warns(failed_step);
        match () {
            () if self.skipped.is_some() => Verdict::Skip,
            () if invariants_agree && self.failure.is_none() && self.warnings.is_empty() => Verdict::Pass,
            () if invariants_agree && self.failure.is_none() => Verdict::Warn,
            () if self.terms.is_expected_to_fail => Verdict::ExpectedFailure,
            () if invariants_agree && only_warns && self.driver_failure.is_none() => Verdict::Warn,
            () => Verdict::Fail,
        }
    }

    pub fn passed(&self) -> bool {
        self.verdict() != Verdict::Fail
    }

    /// Whether it was played, and a step failed or an invariant broke, whatever the verdict.
    pub fn has_findings(&self) -> bool {
        self.skipped.is_none() && (self.failure.is_some() || !self.violations.is_empty() || !self.warnings.is_empty())
    }

    /// The violations that fail the run.
    pub fn unexpected(&self) -> impl Iterator<Item = &Violation> {
        let expected = &self.scenario.file.violates;
        self.violations.iter().filter(|found| found.excuse.is_none() && !expected.contains(&found.invariant))
    }

    /// The invariants that should have broken, and held.
    pub fn unmet(&self) -> BTreeSet<Invariant> {
        let was_judged = self.terms.checks_invariants && self.failure.is_none() && self.skipped.is_none();
        let named = self.scenario.file.violates.iter().copied().filter(|_| was_judged);
        named.filter(|invariant| self.violations.iter().all(|found| found.invariant != *invariant)).collect()
    }

    /// Every text about the run passes through here, or through [`Judgement::write_trace`].
    pub fn mask(&self, text: &str) -> String {
        self.secrets.mask_report(text, &self.entries)
    }

    pub fn write_trace(&self, out: impl io::Write) -> io::Result<()> {
        self.write_records(&self.entries, out)
    }

    /// Some of the trace, as JSON Lines.
    pub fn write_records(&self, entries: &[Arc<Entry>], mut out: impl io::Write) -> io::Result<()> {
        for entry in entries {
            let mut line = serde_json::to_string(entry)?;
            if self.secrets.may_show_in(&line) {
                let mut record = serde_json::to_value(entry)?;
                self.secrets.mask_json(&mut record, &self.entries);
                line = record.to_string();
            }
            writeln!(out, "{line}")?;
        }
        Ok(())
    }
}
