//! Plays a list of scenarios and reports on them, for `run` and `check` alike.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use csilab_sim::sandbox;

use super::output::{OutputFile, print};
use super::{CliError, note, parallel};
use crate::judge::{Judgement, Verdict::*};
use crate::report::{PageRun, Report, timeline, write_junit, write_page};
use crate::{Mounts, Outcome, Runner, Scenario, StartError};

#[derive(clap::Args)]
pub(super) struct Options {
    /// How many scenarios to play at once [default: one for each core]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    #[command(flatten)]
    pub deny: super::Denials,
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

pub(super) struct Batch<'a> {
    /// Whether each line begins with its number and the total.
    pub shows_progress: bool,
    trace: Option<OutputFile>,
    junit: Option<OutputFile>,
    html: Option<OutputFile>,
    options: &'a Options,
    total: usize,
    width: usize,
    /// Each with the real time that it took.
    reports: Vec<(Report, Duration)>,
    real_time: Duration,
}

impl<'a> Batch<'a> {
    /// Fails now if a report could not be written later.
    pub fn new(options: &'a Options, scenarios: &[Scenario]) -> Result<Self, CliError> {
        let file = |path: &Option<PathBuf>| path.as_deref().map(OutputFile::new).transpose();
        Ok(Batch {
            shows_progress: false,
            trace: file(&options.trace)?,
            junit: file(&options.junit)?,
            html: file(&options.html)?,
            options,
            total: scenarios.len(),
            width: scenarios.iter().map(|scenario| scenario.name().chars().count()).max().unwrap_or(0).min(48),
            reports: Vec::new(),
            real_time: Duration::ZERO,
        })
    }

    pub fn judgements(&self) -> impl Iterator<Item = &Judgement> {
        self.reports.iter().map(|(report, _)| &report.judgement)
    }

    pub fn play(&mut self, runner: &Runner, scenarios: &[Scenario]) -> Result<(), CliError> {
        let play = |index| timed(|| runner.run(&scenarios[index]));
        let (finished, real_time) = timed(|| {
            parallel::in_order(&runner.0, scenarios.len(), self.options.jobs, play, |(outcome, time)| {
                self.add(outcome?, time)
            })
        });
        self.real_time += real_time;
        finished
    }

    pub fn skip(&mut self, runner: &Runner, scenarios: &[Scenario], reason: &str) -> Result<(), CliError> {
        let skip = |scenario| runner.outcome(runner.0.skip(scenario, reason.into()));
        scenarios.iter().try_for_each(|scenario| self.add(skip(scenario), Duration::ZERO))
    }

    fn add(&mut self, Outcome(report): Outcome, time: Duration) -> Result<(), CliError> {
        let mut text = if self.options.verbose { timeline(&report.judgement.entries) } else { String::new() };
        if self.shows_progress {
            text += &format!("[{:>2}/{}] ", self.reports.len() + 1, self.total);
        }
        text += &(report.headline(self.width) + "\n");
        // A lapse in how the driver describes itself is the same in every scenario.
        let (run, told) = (&report.judgement, || self.judgements().filter(|it| matches!(it.verdict(), Fail | Warn)));
        let is_told = |offence| told().flat_map(|it| &it.warnings).any(|old| old.offence == offence);
        let is_news = run.failure.is_some() || !run.warnings.iter().all(|new| is_told(new.offence));
        let is_bad = run.verdict() == Fail || (run.verdict() == Warn && is_news);
        if is_bad || (self.options.verbose && report.judgement.has_findings()) {
            text += &(report.details() + "\n");
        } else {
            text += &report.unused_rules();
        }
        self.reports.push((report, time));
        print(&text)
    }

    /// Writes the reports and the last line. Returns whether every scenario passed.
    pub fn finish(self, mounts: Mounts) -> Result<bool, CliError> {
        if let Some(file) = &self.trace {
            file.write(|out| self.write_traces(out))?;
        }
        if let Some(file) = &self.junit {
            file.write(|out| write_junit(&self.reports, out))?;
        }
        if let Some(file) = &self.html {
            let runs = self.reports.iter().map(|(report, _)| PageRun::of(report));
            file.write(|out| write_page(&runs.collect::<Result<Vec<_>, _>>()?, out))?;
        }
        let count = |verdict| self.judgements().filter(|run| run.verdict() == verdict).count();
        let mut counts = format!("{} passed, {} failed", count(Pass), count(Fail));
        for (verdict, label) in [(ExpectedFailure, "failed as expected"), (Warn, "with a warning"), (Skip, "skipped")] {
            counts.extend((count(verdict) > 0).then(|| format!(", {} {label}", count(verdict))));
        }
        print(&format!(
            "\n{counts}; {:.0} s of cluster time in {:.2} s, with {} mounts\n",
            self.judgements().map(|run| run.duration).sum::<Duration>().as_secs_f64(),
            self.real_time.as_secs_f64(),
            if mounts == Mounts::Kernel { "kernel" } else { "in-memory" },
        ))?;
        Ok(count(Fail) == 0)
    }

    /// With several scenarios, a record that names each one comes before its trace.
    fn write_traces(&self, out: &mut dyn std::io::Write) -> std::io::Result<()> {
        for run in self.judgements() {
            if self.total > 1 {
                let name = run.scenario.name();
                writeln!(out, "{}", serde_json::json!({"t": 0.0, "type": "scenario", "name": name}))?;
            }
            run.write_trace(&mut *out)?;
        }
        Ok(())
    }
}
