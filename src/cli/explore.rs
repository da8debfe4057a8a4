//! `csilab explore`.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use csilab_sim::Span;
use csilab_sim::trace::Record;
use indicatif::{ProgressBar, ProgressStyle};
use signal_hook::consts::{SIGINT, SIGTERM};

use super::output::{OutputFile, print};
use super::{CliError, driver, files, note, one_of, parallel};
use crate::explore::{Explorer, Finding, Symptom, Tally};
use crate::report::{PageRun, write_page};
use crate::text::{flow, printable};
use crate::{Bug, Mounts, Runner, StartError};

const DEFAULT_SEEDS: u64 = 1000;
const ECHO_TIME: Duration = Duration::from_millis(500);
const DEFAULT_OUT: &str = "findings";

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A scenario file, or a name from `list` [default: generate a workload from each seed]
    #[arg(value_name = "PATH")]
    path: Option<PathBuf>,
    /// How many seeds to try [default: 1000, or no limit with --time]
    #[arg(long, value_name = "N")]
    seeds: Option<NonZeroU64>,
    /// The first seed, or the one that --sweep uses [default: 0]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Instead of many seeds, try each error class and each kill at each call and pause point
    #[arg(long, requires = "path", conflicts_with = "seeds")]
    sweep: bool,
    /// Switch an old behaviour of Kubernetes back on; may be repeated
    #[arg(long = "bug", value_name = "NAME", value_parser = one_of(Bug::ALL, Bug::name, Bug::summary))]
    bugs: Vec<Bug>,
    /// Where to write each finding's scenario and page [default: findings]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Write out the known flaws of Kubernetes too
    #[arg(long)]
    known: bool,
    /// Stop searching after this much real time, such as 90s or 10m
    #[arg(long, value_name = "DURATION")]
    time: Option<Span>,
    /// Take only the I-th of N shares; count from 0 or from 1, as 0/N and N/N are the same share
    #[arg(long, value_name = "I/N", default_value = "1/1")]
    shard: Shard,
    /// How many runs to play at once [default: one for each core]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Where files and mounts live [default: memory, which is much the fastest; kernel with a real driver]
    #[arg(long, value_enum)]
    mounts: Option<Mounts>,
    /// Print each run's scenario, instead of judging it
    #[arg(long, conflicts_with_all = ["out", "known", "time"])]
    print: bool,
    #[command(flatten)]
    deny: super::Denials,
    #[command(flatten)]
    driver: driver::Arguments,
}

#[derive(Clone, Copy)]
struct Shard {
    index: u64,
    count: u64,
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Shard, &'static str> {
        let numbers = text.split_once('/').and_then(|(index, count)| index.parse::<u64>().ok().zip(count.parse().ok()));
        match numbers.ok_or("write two whole numbers, such as 2/8")? {
            (_, 0) => Err("there must be at least one share"),
            (index, count) if index > count => Err("I cannot be greater than N"),
            (index, count) => Ok(Shard { index: index % count, count }),
        }
    }
}

/// The cases that fall to this process.
#[derive(Clone, Copy)]
struct Cases {
    first: u64,
    stride: u64,
    count: usize,
    is_endless: bool,
}

impl Cases {
    fn new(arguments: &Arguments, explorer: &Explorer) -> Cases {
        let limit = explorer.cases().or(arguments.seeds.map(u64::from));
        let is_endless = limit.is_none() && arguments.time.is_some();
        let start = if arguments.sweep { 0 } else { arguments.seed.unwrap_or(0) };
        let total = limit.unwrap_or(if is_endless { u64::MAX / 2 } else { DEFAULT_SEEDS });
        let Shard { index, count: stride } = arguments.shard;
        let count = total.min((u64::MAX - start).saturating_add(1)).saturating_sub(index).div_ceil(stride);
        Cases { first: start.saturating_add(index), stride, count: count.try_into().unwrap_or(usize::MAX), is_endless }
    }

    fn nth(self, index: usize) -> u64 {
        self.first + index as u64 * self.stride
    }
}

/// Ctrl-C, or the SIGTERM with which a cluster or a CI job ends. Each ends the phase in hand.
struct Interrupt(Arc<AtomicBool>);

impl Interrupt {
    fn catch() -> Result<Interrupt, StartError> {
        let flag = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register(signal, flag.clone()).map_err(StartError::set_up)?;
        }
        Ok(Interrupt(flag))
    }

    fn is_set(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    fn take(&self) -> bool {
        self.0.swap(false, Ordering::Relaxed)
    }
}

/// Returns whether no run failed.
pub(super) fn explore(arguments: Arguments) -> Result<bool, CliError> {
    let scenario = match arguments.path.as_ref().map(|path| files::load(std::slice::from_ref(path))).transpose()? {
        Some(found) if found.len() > 1 => {
            return Err(CliError::Usage(format!("`explore` takes one scenario, and that names {}", found.len())));
        }
        found => found.and_then(|mut found| found.pop()),
    };
    if let Some(out) = &arguments.out {
        output_file(out, "finding.yaml")?;
    }
    let player = arguments.deny.player(arguments.seed, &arguments.bugs);
    let usual = if arguments.driver.names_a_driver() { Mounts::Kernel } else { Mounts::Memory };
    let Runner(player) = arguments.driver.equip(player, arguments.mounts.unwrap_or(usual), scenario.is_none())?;
    if let Some(scenario) = &scenario
        && let Err(reason) = player.fit(scenario)?
    {
        return Err(CliError::Usage(printable(&format!("{} cannot be played: {reason}", scenario.name()))));
    }
    let explorer = match &scenario {
        None => Explorer::workloads(&player),
        Some(scenario) if arguments.sweep => Explorer::sweep(&player, scenario)?,
        Some(scenario) => Explorer::schedules(&player, scenario),
    };
    let cases = Cases::new(&arguments, &explorer);
    if arguments.print {
        let text = |index| explorer.yaml(cases.nth(index)).map(|text| (explorer.label(cases.nth(index)), text));
        let show = |(label, text)| print(&format!("--- # {label}\n{text}"));
        return parallel::in_order(&explorer.player, cases.count, arguments.jobs, text, |text| show(text?))
            .map(|()| true);
    }

    // A sweep passes over failed steps, so it would not show this.
    let unharmed =
        scenario.as_ref().filter(|_| arguments.sweep).map(|it| Runner(player.clone()).run(it)).transpose()?;
    let own_failure = unharmed.filter(|outcome| !outcome.passed());
    if let Some(outcome) = &own_failure {
        print(&format!("The scenario fails by itself, with no mishap:\n{outcome}\n"))?;
    }
    let interrupt = Interrupt::catch()?;
    let tally = search(&arguments, &explorer, cases, &interrupt)?;
    print(&table(&explorer, &tally))?;
    if tally.runs > 0 && tally.skipped == tally.runs {
        return Err(CliError::Usage("the driver could play none of the runs".into()));
    }
    let findings = shrink(&arguments, &explorer, &tally, &interrupt)?;
    let mut slugs = BTreeMap::<String, usize>::new();
    for finding in &findings {
        let name = match slugs.entry(finding.slug()).and_modify(|count| *count += 1).or_insert(1) {
            1 => finding.slug(),
            count => format!("{}-{count}", finding.slug()),
        };
        save(&explorer, finding, arguments.out.as_deref().unwrap_or(Path::new(DEFAULT_OUT)), &name)?;
    }
    let new = findings.iter().filter(|finding| finding.symptoms[0].is_new()).count();
    let known: BTreeSet<_> = tally.groups.keys().filter_map(Symptom::flaw).collect();
    let (known, itself) = (known.len(), if own_failure.is_some() { "; the scenario fails by itself" } else { "" });
    print(&format!(
        "\n{} runs, {} failed; new findings: {new}; known flaws: {known}{itself}\n",
        tally.runs, tally.failures
    ))?;
    Ok(tally.failures == 0 && own_failure.is_none())
}

/// The bar shows only on a terminal, and its clock is the only real time there is.
fn progress_bar(length: Option<usize>) -> ProgressBar {
    let (bar, template) = match length {
        Some(length) => (ProgressBar::new(length as u64), "{wide_bar} {human_pos}/{human_len}, {eta} left  {msg}"),
        None => (ProgressBar::no_length(), "{spinner} {human_pos} runs in {elapsed}  {msg}"),
    };
    bar.with_style(ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar()))
}

fn search(arguments: &Arguments, explorer: &Explorer, cases: Cases, interrupt: &Interrupt) -> Result<Tally, CliError> {
    let (mut tally, bar) = (Tally::default(), progress_bar((!cases.is_endless).then_some(cases.count)));
    let run = |index| explorer.run(cases.nth(index));
    let ended = parallel::in_order(&explorer.player, cases.count, arguments.jobs, run, |sighting| {
        let failures = tally.failures;
        tally.add(sighting.map_err(Some)?);
        bar.inc(1);
        if tally.failures > failures {
            bar.set_message(format!("{} failed", tally.failures));
            if failures == 0 {
                let case = explorer.label(cases.nth(tally.runs as usize - 1));
                bar.suspend(|| note(format_args!("first failure: {case}")));
            }
        }
        let is_over = interrupt.is_set() || arguments.time.is_some_and(|limit| bar.elapsed() >= limit.0);
        if is_over { Err(None::<StartError>) } else { Ok(()) }
    });
    let seconds = bar.elapsed().as_secs_f64();
    bar.finish_and_clear();
    if let Err(Some(error)) = ended {
        return Err(error.into());
    }
    let stopped = if interrupt.take() { "interrupted after " } else { "" };
    note(format_args!("{stopped}{} runs in {seconds:.1} s, {:.0} a second", tally.runs, tally.runs as f64 / seconds));
    Ok(tally)
}

/// How often each outcome occurred, and the first case that had it.
fn table(explorer: &Explorer, tally: &Tally) -> String {
    let mut rows: Vec<_> = tally.groups.iter().collect();
    rows.sort_by_key(|(symptom, group)| (symptom.fails(), **symptom != Symptom::Passed, Reverse(group.runs)));
    let width = rows.iter().map(|(_, group)| explorer.label(group.first).len()).max().unwrap_or(0);
    let lines = rows.iter().map(|(symptom, group)| {
        let (share, first) = (100.0 * group.runs as f64 / tally.runs as f64, explorer.label(group.first));
        let verdict = if symptom.fails() { "FAIL " } else { "" };
        format!("{:>9} {share:>7.2}%  {first:width$}  {verdict}{symptom}\n", group.runs)
    });
    format!("{:>9} {:>8}  {:width$}  outcome\n{}", "runs", "share", "first", lines.collect::<String>())
}

fn shrink(options: &Arguments, explorer: &Explorer, tally: &Tally, stop: &Interrupt) -> Result<Vec<Finding>, CliError> {
    let (symptoms, mut findings) = (tally.worth_shrinking(options.known), Vec::new());
    let bar = progress_bar(Some(symptoms.len())).with_message("shrinking");
    // `timeout` and its like send a signal twice, and the echo of the one that ended the search must not end this too.
    let hurry = || {
        if bar.elapsed() < ECHO_TIME {
            stop.take();
        }
        stop.is_set()
    };
    let shrink = |index| explorer.shrink(symptoms[index], tally, hurry);
    let keep = |finding: Result<_, _>| finding.map(|finding| findings.push(finding)).inspect(|()| bar.inc(1));
    let shrunk: Result<(), StartError> =
        parallel::in_order(&explorer.player, symptoms.len(), options.jobs, shrink, keep);
    bar.finish_and_clear();
    Ok(shrunk.map(|()| Finding::merge(findings))?)
}

fn output_file(directory: &Path, name: &str) -> Result<OutputFile, CliError> {
    std::fs::create_dir_all(directory).map_err(|error| CliError::Output(directory.display().to_string(), error))?;
    OutputFile::new(&directory.join(name))
}

fn save(explorer: &Explorer, finding: &Finding, directory: &Path, name: &str) -> Result<(), CliError> {
    let (file, yaml) = (format!("{name}.yaml"), finding.yaml());
    output_file(directory, &file)?.write(|out| out.write_all(yaml.as_bytes()))?;
    let path = directory.join(file).display().to_string();
    let (runs, steps, before) = (finding.runs, finding.steps(), finding.steps_before);
    let mut text = format!("\n{}: {runs} runs; shrunk from {before} steps to {steps}\n", printable(&path));
    for (index, symptom) in finding.symptoms.iter().enumerate() {
        text += &format!("  {}{symptom}\n", if index == 0 { "" } else { "also " });
    }
    if let Some(judgement) = explorer.replay(name, &path, &yaml)? {
        let outcome = Runner(explorer.player.clone()).outcome(judgement);
        output_file(directory, &format!("{name}.html"))?.write(|out| write_page(&[PageRun::of(&outcome.0)?], out))?;
        // From the trace, where secrets are masked.
        text.extend(outcome.trace().filter_map(|entry| match &entry.record {
            Record::Step { step, .. } => Some(format!("    - {}\n", printable(&flow(step, true)))),
            _ => None,
        }));
    }
    print(&text)
}
