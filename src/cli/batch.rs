//! Plays a list of scenarios and reports on them, for `run` and `check` alike.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use csilab_sim::sandbox;

use super::output::{OutputFile, print};
use super::{CliError, note, parallel};
use crate::outcome::Verdict;
use crate::report::{PageRun, details, headline, write_junit, write_page};
use crate::{Mounts, Outcome, Runner, Scenario, StartError};

#[derive(clap::Args)]
pub(super) struct Reports {
    /// Write the trace as JSON Lines
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Write a JUnit XML report
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Write the timeline as one HTML file
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Print each scenario's timeline
    #[arg(short, long)]
    verbose: bool,
}

/// Settles what `auto` means on this machine, and says so if that is not the kernel.
pub(super) fn choose_mounts(wanted: Mounts) -> Result<Mounts, StartError> {
    match (wanted, (wanted != Mounts::Memory).then(sandbox::enter)) {
        (_, None) => Ok(Mounts::Memory),
        (_, Some(Ok(()))) => Ok(Mounts::Kernel),
        (Mounts::Kernel, Some(Err(error))) => Err(error.into()),
        (_, Some(Err(error))) => {
            note(format_args!("note: mounts are in memory, not on the kernel: {error}"));
            Ok(Mounts::Memory)
        }
    }
}

#[allow(clippy::disallowed_types, reason = "real time is reported, and decides nothing")]
fn timed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let start = std::time::Instant::now();
    (work(), start.elapsed())
}

pub(super) struct Batch {
    /// Whether each line begins with its number and the total.
    pub shows_progress: bool,
    trace: Option<OutputFile>,
    junit: Option<OutputFile>,
    html: Option<OutputFile>,
    verbose: bool,
    total: usize,
    width: usize,
    /// Each with the real time that it took.
    outcomes: Vec<(Outcome, Duration)>,
    real_time: Duration,
}

impl Batch {
    /// Fails now if a report could not be written later.
    pub fn new(reports: &Reports, scenarios: &[Scenario]) -> Result<Batch, CliError> {
        let file = |path: &Option<PathBuf>| path.as_deref().map(OutputFile::new).transpose();
        Ok(Batch {
            shows_progress: false,
            trace: file(&reports.trace)?,
            junit: file(&reports.junit)?,
            html: file(&reports.html)?,
            verbose: reports.verbose,
            total: scenarios.len(),
            width: scenarios.iter().map(|scenario| scenario.name().chars().count()).max().unwrap_or(0).min(48),
            outcomes: Vec::new(),
            real_time: Duration::ZERO,
        })
    }

    pub fn outcomes(&self) -> impl Iterator<Item = &Outcome> {
        self.outcomes.iter().map(|(outcome, _)| outcome)
    }

    pub fn play(
        &mut self,
        runner: &Runner,
        scenarios: &[Scenario],
        jobs: Option<NonZeroUsize>,
    ) -> Result<(), CliError> {
        let play = |index| timed(|| runner.run(&scenarios[index]));
        let (finished, real_time) = timed(|| {
            parallel::in_order(runner, scenarios.len(), jobs, play, |(outcome, time)| self.add(outcome?, time))
        });
        self.real_time += real_time;
        finished
    }

    pub fn skip(&mut self, runner: &Runner, scenarios: &[Scenario], reason: &str) -> Result<(), CliError> {
        scenarios
            .iter()
            .try_for_each(|scenario| self.add(Outcome::of_skipped(scenario, runner, reason.into()), Duration::ZERO))
    }

    fn add(&mut self, outcome: Outcome, time: Duration) -> Result<(), CliError> {
        let mut text = if self.verbose { outcome.timeline() } else { String::new() };
        if self.shows_progress {
            text += &format!("[{:>2}/{}] ", self.outcomes.len() + 1, self.total);
        }
        text += &(headline(&outcome, self.width) + "\n");
        let has_more =
            outcome.verdict() != Verdict::Skip && (outcome.failure.is_some() || !outcome.violations().is_empty());
        if matches!(outcome.verdict(), Verdict::Fail | Verdict::Warn) || (self.verbose && has_more) {
            text += &(details(&outcome) + "\n");
        }
        self.outcomes.push((outcome, time));
        print(&text)
    }

    /// Writes the reports and the last line. Returns whether every scenario passed.
    pub fn finish(self, mounts: Mounts) -> Result<bool, CliError> {
        if let Some(file) = &self.trace {
            file.write(|out| self.write_traces(out))?;
        }
        if let Some(file) = &self.junit {
            file.write(|out| write_junit(&self.outcomes, out))?;
        }
        if let Some(file) = &self.html {
            file.write(|out| write_page(&self.outcomes().map(PageRun::of).collect::<Result<Vec<_>, _>>()?, out))?;
        }
        let count = |verdict| self.outcomes().filter(|outcome| outcome.verdict() == verdict).count();
        let mut counts = format!("{} passed, {} failed", count(Verdict::Pass), count(Verdict::Fail));
        for (verdict, label) in [
            (Verdict::ExpectedFailure, "failed as expected"),
            (Verdict::Warn, "with a warning"),
            (Verdict::Skip, "skipped"),
        ] {
            counts.extend((count(verdict) > 0).then(|| format!(", {} {label}", count(verdict))));
        }
        print(&format!(
            "\n{counts}; {:.0} s of cluster time in {:.2} s, with {} mounts\n",
            self.outcomes().map(|outcome| outcome.duration).sum::<Duration>().as_secs_f64(),
            self.real_time.as_secs_f64(),
            if mounts == Mounts::Kernel { "kernel" } else { "in-memory" },
        ))?;
        Ok(count(Verdict::Fail) == 0)
    }

    /// With several scenarios, a record that names each one comes before its trace.
    fn write_traces(&self, out: &mut dyn std::io::Write) -> std::io::Result<()> {
        for outcome in self.outcomes() {
            if self.total > 1 {
                writeln!(
                    out,
                    "{}",
                    serde_json::json!({"t": 0.0, "type": "scenario", "name": outcome.scenario.name()})
                )?;
            }
            outcome.write_trace(&mut *out)?;
        }
        Ok(())
    }
}
