//! Plays a list of scenarios and reports on them, for `run` and `check` alike.

use std::collections::BTreeSet;
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use csilab_sim::sandbox;
use itertools::Itertools;
use serde_json::{Value, json};

use super::console::{Console, Format};
use super::manifests::Judged;
use super::output::{OutputFile, print_json};
use super::{CliError, compare, files, note, parallel};
use crate::judge::{Judgement, Verdict::*};
use crate::play::Player;
use crate::report::compare::differences;
use crate::report::{PageRun, Report, Seeds, write_junit, write_page};
use crate::scenario::ScenarioFile;
use crate::scenario::manifests::Finding;
use crate::{Bug, Mounts, Outcome, Release, Runner, Scenario, StartError};

const TIMELINE_HEADING: &str = "who         what";

#[derive(clap::Args)]
#[cfg_attr(real_cluster, command(mut_arg("kubernetes", |it| it.conflicts_with("cluster"))))]
pub(super) struct Options {
    /// The releases to emulate, such as 1.31 or 1.29,1.36 [default: the scenario's own, or 1.34]
    #[arg(long, value_name = "RELEASE", value_delimiter = ',')]
    kubernetes: Vec<Release>,
    /// How many scenarios to play at once [default: one for each core]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    #[command(flatten)]
    deny: super::Denials,
    #[command(flatten)]
    format: Format,
    /// Write the trace as JSON Lines; a directory gets NAME.jsonl for each scenario. `-` is standard output, here and
    /// below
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
    #[cfg(real_cluster)]
    #[command(flatten)]
    cluster: super::cluster::Arguments,
    /// Play each scenario twice, fail if the two traces disagree, and write only a trace on which they agree
    #[cfg(real_cluster)]
    #[arg(long, requires = "cluster", help_heading = "A real Kubernetes")]
    twice: bool,
}

impl Options {
    /// With the back end that the user has chosen.
    pub fn player(&self, seed: Option<u64>, bugs: &[Bug]) -> Result<Player, CliError> {
        // A driver's API server has this release too, unless there are several.
        let kubernetes = self.kubernetes.iter().unique().exactly_one().ok().copied();
        let player = Player { kubernetes, ..self.deny.player(seed, bugs) };
        #[cfg(real_cluster)]
        let player = Player { cluster: self.cluster.open()?, ..player };
        Ok(player)
    }

    /// Each scenario, for each release that the user has chosen.
    pub fn for_each_release(&self, scenarios: Vec<Scenario>) -> Vec<Scenario> {
        if self.kubernetes.is_empty() {
            return scenarios;
        }
        let on = |(it, release): (&Scenario, &Release)| {
            it.with_file(ScenarioFile { kubernetes: Some(*release), ..(*it.file).clone() })
        };
        scenarios.iter().cartesian_product(self.kubernetes.iter().unique()).map(on).collect()
    }

    /// A unique name for each of those.
    fn names(&self, scenarios: &[Scenario]) -> Vec<String> {
        match Vec::from_iter(self.kubernetes.iter().unique()) {
            releases if releases.len() < 2 => files::unique_names(scenarios),
            releases => {
                let once: Vec<_> = scenarios.iter().step_by(releases.len()).cloned().collect();
                let names = files::unique_names(&once).into_iter().cartesian_product(releases);
                names.map(|(name, release)| format!("{name}@{release}")).collect()
            }
        }
    }

    /// Drops a trace that nothing will read, on the thread that made it: another would hand the memory back cold.
    fn lightened(&self, Outcome(mut report): Outcome) -> Outcome {
        let is_shown = self.verbose
            || self.format.is_json()
            || [&self.trace, &self.junit, &self.html].iter().any(|it| it.is_some());
        // The trace tells masking which short values are ordinary words.
        if !is_shown && report.judgement.verdict() == Pass && report.judgement.secrets.is_empty() {
            report.judgement.entries = Vec::new();
        }
        Outcome(report)
    }

    fn plays_twice(&self) -> bool {
        #[cfg(real_cluster)]
        return self.twice;
        #[cfg(not(real_cluster))]
        false
    }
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
pub(super) fn timed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let start = std::time::Instant::now();
    (work(), start.elapsed())
}

pub(super) struct Batch<'a> {
    /// Whether each line begins with its number and the total.
    pub shows_progress: bool,
    /// How many seeds each scenario is played under, if the user has said.
    pub seeds: Option<NonZeroU64>,
    pub console: Console,
    trace: Option<OutputFile>,
    junit: Option<OutputFile>,
    html: Option<OutputFile>,
    options: &'a Options,
    /// One for each scenario.
    names: Vec<String>,
    width: usize,
    /// Each with the real time that it took.
    reports: Vec<(Report, Duration)>,
    real_time: Duration,
    /// The names of those whose two runs disagreed.
    raced: BTreeSet<String>,
    /// What is wrong with a driver's manifests.
    findings: Vec<Judged>,
}

impl<'a> Batch<'a> {
    /// Fails now if a report could not be written later.
    pub fn new(options: &'a Options, scenarios: &[Scenario]) -> Result<Self, CliError> {
        let file = |path: &Option<PathBuf>| path.as_deref().map(OutputFile::new).transpose();
        let (names, files) = (
            options.names(scenarios),
            [("--trace", &options.trace), ("--junit", &options.junit), ("--html", &options.html)],
        );
        Ok(Batch {
            shows_progress: false,
            seeds: None,
            console: Console::new(options.format, &files)?,
            trace: file(&options.trace.clone().filter(|path| !path.is_dir()))?,
            raced: BTreeSet::new(),
            findings: Vec::new(),
            junit: file(&options.junit)?,
            html: file(&options.html)?,
            options,
            width: names.iter().map(|name| name.chars().count()).max().unwrap_or(0).min(48),
            names,
            reports: Vec::new(),
            real_time: Duration::ZERO,
        })
    }

    pub fn judgements(&self) -> impl Iterator<Item = &Judgement> {
        self.reports.iter().map(|(report, _)| &report.judgement)
    }

    pub fn play(&mut self, runner: &Runner, scenarios: &[Scenario]) -> Result<(), CliError> {
        if self.options.plays_twice() {
            return self.play_twice(runner, scenarios);
        }
        let each = self.seeds.map_or(1, |seeds| seeds.get().try_into().unwrap_or(usize::MAX));
        let options = self.options;
        let play = |index: usize| {
            let scenario = &scenarios[index / each];
            let seed = runner.0.seed_for(&scenario.file).wrapping_add((index % each) as u64);
            timed(|| runner.clone().seed(seed).run(scenario).map(|outcome| options.lightened(outcome)))
        };
        let (mut under_way, total) = (None::<(Report, Seeds, Duration)>, scenarios.len().saturating_mul(each));
        let (finished, real_time) = timed(|| {
            parallel::in_order(&runner.0, total, self.options.jobs, play, |(outcome, took)| {
                let (report, seeds, time) = add_seed(under_way.take(), outcome?.0, took);
                if seeds.played < each as u64 {
                    under_way = Some((report, seeds, time));
                    return Ok(());
                }
                self.add(Outcome(Report { seeds: self.seeds.map(|_| seeds), ..report }), time)
            })
        });
        self.real_time += real_time;
        finished
    }

    fn play_twice(&mut self, runner: &Runner, scenarios: &[Scenario]) -> Result<(), CliError> {
        let (play, mut waiting) = (|index: usize| timed(|| runner.run(&scenarios[index / 2])), None::<Outcome>);
        let (finished, real_time) = timed(|| {
            parallel::in_order(&runner.0, scenarios.len() * 2, self.options.jobs, play, |(outcome, took)| {
                let second = outcome?;
                let Some(first) = waiting.take() else { return Ok(_ = waiting.insert(second)) };
                let found = differences([&first.0.records(), &second.0.records()]);
                self.raced.extend((!found.is_empty()).then(|| self.names[self.reports.len()].clone()));
                self.add(if second.passed() { first } else { second }, took)?;
                let told = format!("  its two runs disagree:\n{}", compare::describe(&found, ["first", "second"], 3));
                self.console.print(if found.is_empty() { "" } else { &told })
            })
        });
        self.real_time += real_time;
        finished
    }

    /// Returns whether none of them fails the run.
    pub fn add_findings(&mut self, findings: &[Finding], expected: &[String]) -> Result<bool, CliError> {
        let judged: Vec<_> = findings.iter().map(|finding| Judged::new(finding, expected)).collect();
        judged.iter().try_for_each(|it| self.console.print(&self.console.paint(&it.text())))?;
        let passed = judged.iter().all(|it| it.verdict != Fail);
        self.findings.extend(judged);
        Ok(passed)
    }

    /// Ends a `check` whose manifests cannot work, before any scenario.
    pub fn give_up(self) -> Result<bool, CliError> {
        self.finish("check", Mounts::Kernel, Value::Null)
    }

    pub fn skip(&mut self, runner: &Runner, scenarios: &[Scenario], reason: &str) -> Result<(), CliError> {
        let skip = |scenario| runner.outcome(runner.0.skip(scenario, reason.into()));
        scenarios.iter().try_for_each(|scenario| self.add(skip(scenario), Duration::ZERO))
    }

    fn add(&mut self, Outcome(report): Outcome, time: Duration) -> Result<(), CliError> {
        let mut report = Report { name: self.names[self.reports.len()].clone(), ..report };
        let clock = report.judgement.terms.clock();
        let mut text = if self.options.verbose {
            format!("{clock:>10}  {TIMELINE_HEADING}\n{}", report.timeline())
        } else {
            String::new()
        };
        if self.shows_progress {
            text += &format!("[{:>2}/{}] ", self.reports.len() + 1, self.names.len());
        }
        text += &(self.console.paint(&report.headline(self.width)) + "\n");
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
        if let Some(directory) =
            self.options.trace.as_ref().filter(|_| self.trace.is_none() && self.keeps_trace(&report))
        {
            let file = OutputFile::new(&directory.join(format!("{}.jsonl", report.name.replace('/', "-"))))?;
            file.write(|out| report.write_trace(out))?;
        }
        let is_told_again =
            self.options.format.is_json() || [&self.trace, &self.junit, &self.html].iter().any(|it| it.is_some());
        if !is_told_again && report.judgement.passed() {
            report.judgement.entries = Vec::new();
        }
        self.reports.push((report, time));
        self.console.print(&text)
    }

    /// With `--twice` the trace is a recording, which a failed or skipped run must not replace.
    fn keeps_trace(&self, report: &Report) -> bool {
        let is_whole = report.judgement.failure.is_none() && report.judgement.skipped.is_none();
        !self.options.plays_twice() || (is_whole && !self.raced.contains(&report.name))
    }

    /// Writes the reports and the last line. Returns whether every scenario passed. `driver` is for JSON.
    pub fn finish(self, command: &str, mounts: Mounts, driver: Value) -> Result<bool, CliError> {
        if let Some(file) = self.trace.as_ref().filter(|_| self.reports.iter().any(|(it, _)| self.keeps_trace(it))) {
            file.write(|out| self.write_traces(out))?;
        }
        if let Some(file) = &self.junit {
            let runs = self.reports.iter().map(|(report, time)| report.junit(*time));
            file.write(|out| write_junit(self.findings.iter().map(Judged::junit).chain(runs), out))?;
        }
        if let Some(file) = self.html.as_ref().filter(|_| !self.reports.is_empty() || self.findings.is_empty()) {
            let runs = self.reports.iter().map(|(report, _)| PageRun::of(report));
            file.write(|out| write_page(&runs.collect::<Result<Vec<_>, _>>()?, out))?;
        }
        let verdicts = || self.judgements().map(Judgement::verdict).chain(self.findings.iter().map(|it| it.verdict));
        let count = |verdict| verdicts().filter(|found| *found == verdict).count();
        let mut counts = format!("{} passed, {} failed", count(Pass), count(Fail));
        for (verdict, label) in [(ExpectedFailure, "failed as expected"), (Warn, "with a warning"), (Skip, "skipped")] {
            counts.extend((count(verdict) > 0).then(|| format!(", {} {label}", count(verdict))));
        }
        counts.extend((!self.raced.is_empty()).then(|| format!(", {} with two runs that disagree", self.raced.len())));
        let (played, real) =
            (self.judgements().map(|run| run.duration).sum::<Duration>(), self.real_time.as_secs_f64());
        let setting = match self.judgements().find_map(|run| run.terms.real_release.as_ref()) {
            Some(release) => format!("{real:.0} s on Kubernetes {release}"),
            None if self.reports.is_empty() && !self.findings.is_empty() => {
                "no scenario was played (--expect-failure NAME goes on past a finding)".into()
            }
            None => format!(
                "{:.0} s of virtual time in {real:.2} s, with {} mounts, as Kubernetes {}",
                played.as_secs_f64(),
                if mounts == Mounts::Kernel { "kernel" } else { "in-memory" },
                self.judgements().map(|run| run.terms.release).sorted().dedup().map(Release::patch).join(", "),
            ),
        };
        self.console.print(&format!("\n{counts}; {setting}\n"))?;
        let passed = count(Fail) == 0 && self.raced.is_empty();
        if self.options.format.is_json() {
            let counts = json!({
                "passed": count(Pass), "failed": count(Fail), "expectedFailures": count(ExpectedFailure),
                "warnings": count(Warn), "skipped": count(Skip),
            });
            let scenarios = Value::from_iter(self.reports.iter().map(|(report, time)| report.json(*time)));
            let mounts = if mounts == Mounts::Kernel { "kernel" } else { "memory" };
            let findings = Value::from_iter(self.findings.iter().map(Judged::json));
            let document = json!({
                "passed": passed, "mounts": mounts, "driver": driver, "counts": counts, "scenarios": scenarios,
                "findings": findings,
            });
            print_json(command, document)?;
        }
        Ok(passed)
    }

    /// With several scenarios, a record that names each one comes before its trace.
    fn write_traces(&self, out: &mut dyn std::io::Write) -> std::io::Result<()> {
        for (report, _) in self.reports.iter().filter(|(report, _)| self.keeps_trace(report)) {
            if self.names.len() > 1 {
                writeln!(out, "{}", json!({"t": 0.0, "type": "scenario", "name": report.name}))?;
            }
            report.write_trace(out)?;
        }
        Ok(())
    }
}

/// Counts one more seed of a scenario. Of the runs that say most, the first stands for all.
fn add_seed(so_far: Option<(Report, Seeds, Duration)>, new: Report, took: Duration) -> (Report, Seeds, Duration) {
    let weight = |Report { judgement: run, .. }: &Report| match run.verdict() {
        Fail => 5,
        ExpectedFailure => 4,
        Warn => 3,
        Pass => 1 + u8::from(run.has_findings()),
        Skip => 0,
    };
    let failed = (!new.judgement.passed()).then_some(new.judgement.terms.seed);
    let (report, seeds, time) = match so_far {
        Some((old, seeds, time)) => (if weight(&new) > weight(&old) { new } else { old }, seeds, time),
        None => (new, Seeds::default(), Duration::ZERO),
    };
    let (played, first_failed) = (seeds.played + 1, seeds.first_failed.or(failed));
    (report, Seeds { played, failed: seeds.failed + u64::from(failed.is_some()), first_failed }, time + took)
}
