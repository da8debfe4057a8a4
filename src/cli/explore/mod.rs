//! `csilab explore`.

mod cases;
mod corpus;
mod guided;
mod save;
mod search;
mod summary;

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;

use csilab_sim::Span;
use serde_json::{Value, json};

use self::cases::{Plan, Shard};
use self::save::Folder;
use self::search::{Interrupt, search, shrink};
use self::summary::Summary;
use super::batch::timed;
use super::console::{Console, Format};
use super::output::{OutputFile, print, print_json};
use super::{CliError, driver, files, one_of, parallel};
use crate::explore::Explorer;
use crate::play::Player;
use crate::report::write_junit;
use crate::text::printable;
use crate::{Bug, Mounts, Outcome, Release, Runner, Scenario};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Scenario files, directories of them, or names from `list` [default: generate a workload from each seed]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// How many seeds to try, or runs with --guided [default: 1000, or no limit with --time; 1 with --sweep]
    #[arg(long, value_name = "N")]
    seeds: Option<NonZeroU64>,
    /// The first seed; with --guided, it picks the search [default: 0; with --sweep, the scenario's own]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Under each seed, try each error class and each kill at each call and pause point
    #[arg(long, requires = "paths")]
    sweep: bool,
    /// Keep the workloads that reach a new state, and go on from those; any PATH is one to start from
    #[arg(long, conflicts_with_all = ["sweep", "print"])]
    guided: bool,
    /// With --guided: start from the scenario files in this directory, and add to them
    #[arg(long, value_name = "DIR", requires = "guided")]
    corpus: Option<PathBuf>,
    /// The release to emulate, such as 1.31 [default: the scenario's own, or 1.34]
    #[arg(long, value_name = "RELEASE")]
    kubernetes: Option<Release>,
    /// Switch an old behaviour of Kubernetes back on; may be repeated
    #[arg(long = "bug", value_name = "NAME", value_parser = one_of(Bug::ALL, Bug::name, Bug::summary))]
    bugs: Vec<Bug>,
    /// Where to write each finding's scenario and page; `-` prints the scenarios [default: findings]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Write a JUnit XML report; `-` is standard output
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    #[command(flatten)]
    format: Format,
    /// Write out the known flaws of Kubernetes too
    #[arg(long)]
    known: bool,
    /// Stop searching after this much real time, such as 90s or 10m; several scenarios share it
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
    #[arg(long, conflicts_with_all = ["out", "known", "time", "junit", "format"])]
    print: bool,
    #[command(flatten)]
    deny: super::Denials,
    #[command(flatten)]
    driver: driver::Arguments,
}

/// Returns whether no run failed.
pub(super) fn explore(arguments: Arguments) -> Result<bool, CliError> {
    let named = if arguments.paths.is_empty() { Vec::new() } else { files::load(&arguments.paths)? };
    // A guided search is one search, whatever it starts from.
    let (starts, scenarios) = if arguments.guided { (named, Vec::new()) } else { (Vec::new(), named) };
    let console = Console::new(arguments.format, &[("--junit", &arguments.junit), ("--out", &arguments.out)])?;
    let (junit, folder) =
        (arguments.junit.as_deref().map(OutputFile::new).transpose()?, Folder::new(arguments.out.as_deref())?);
    let player = Player { kubernetes: arguments.kubernetes, ..arguments.deny.player(arguments.seed, &arguments.bugs) };
    let Runner(player) = arguments.driver.equip(
        player,
        arguments.mounts.unwrap_or(arguments.driver.quickest_mounts()),
        scenarios.is_empty(),
    )?;
    if let [scenario] = &scenarios[..]
        && let Err(reason) = player.fit(scenario)?
    {
        return Err(CliError::Usage(printable(&format!("{} cannot be played: {reason}", scenario.name()))));
    }
    let named = files::unique_names(&scenarios).into_iter().zip(scenarios.iter().map(Some));
    let subjects: Vec<_> = named.chain(scenarios.is_empty().then(|| ("workloads".into(), None))).collect();
    if arguments.print {
        return subjects
            .iter()
            .try_for_each(|(_, scenario)| print_cases(&arguments, &player, *scenario))
            .map(|()| true);
    }

    let (interrupt, mut summaries) = (Interrupt::catch()?, Vec::new());
    for (name, scenario) in &subjects {
        if subjects.len() > 1 {
            console.print(&format!("{}{}\n", if summaries.is_empty() { "" } else { "\n" }, printable(name)))?;
        }
        let own = scenario.and_then(|it| it.file.kubernetes);
        let mut summary = Summary::new(name, arguments.kubernetes.or(own).unwrap_or_default(), arguments.known);
        let context = Context {
            arguments: &arguments,
            starts: &starts,
            player: &player,
            interrupt: &interrupt,
            folder: &folder,
            console,
        };
        let (explored, time) = timed(|| context.explore(*scenario, subjects.len(), &mut summary));
        explored?;
        summaries.push((summary, time));
        if interrupt.has_come() {
            break;
        }
    }
    if summaries.iter().all(|(summary, _)| summary.is_all_skipped()) {
        return Err(CliError::Usage("the driver could play none of the runs".into()));
    }
    let failed = summaries.iter().filter(|(summary, _)| !summary.passed()).count();
    if subjects.len() > 1 {
        console.print(&format!(
            "\n{} of {} scenarios explored, {failed} with failures\n",
            summaries.len(),
            subjects.len()
        ))?;
    }
    if let Some(file) = junit {
        file.write(|out| write_junit(summaries.iter().map(|(summary, time)| summary.junit(*time)), out))?;
    }
    if arguments.format.is_json() {
        let searches = Value::from_iter(summaries.iter().map(|(summary, time)| summary.json(*time)));
        print_json("explore", json!({"passed": failed == 0, "searches": searches}))?;
    }
    Ok(failed == 0)
}

fn explorer(arguments: &Arguments, player: &Player, scenario: Option<&Scenario>) -> Explorer {
    match scenario {
        None => Explorer::workloads(player),
        Some(scenario) if arguments.sweep => Explorer::sweep(player, scenario),
        Some(scenario) => Explorer::schedules(player, scenario),
    }
}

fn print_cases(arguments: &Arguments, player: &Player, scenario: Option<&Scenario>) -> Result<(), CliError> {
    let (mut explorer, mut plan) = (explorer(arguments, player, scenario), Plan::new(arguments, player, scenario)?);
    while let Some(cases) = plan.next(&mut explorer)? {
        let text = |index| explorer.yaml(cases.nth(index)).map(|text| (explorer.label(cases.nth(index)), text));
        let show = |(label, text)| print(&format!("--- # {label}\n{text}"));
        parallel::in_order(&explorer.player, cases.count, arguments.jobs, text, |text| show(text?))?;
    }
    Ok(())
}

struct Context<'a> {
    arguments: &'a Arguments,
    /// What a guided search starts from, besides its corpus.
    starts: &'a [Scenario],
    player: &'a Player,
    interrupt: &'a Interrupt,
    folder: &'a Folder,
    console: Console,
}

impl Context<'_> {
    /// It gets one of `shares` of the time limit.
    fn explore(&self, scenario: Option<&Scenario>, shares: usize, summary: &mut Summary) -> Result<(), CliError> {
        let Context { arguments, starts, player, interrupt, folder, console } = *self;
        let (mut explorer, plan) = (explorer(arguments, player, scenario), Plan::new(arguments, player, scenario)?);
        if let Some((scenario, seeds)) = scenario.zip(plan.swept_seeds())
            && let Some(outcome) = own_failure(player, scenario, seeds)?
        {
            summary.add_own_failure(&outcome, console)?;
        }
        let limit = arguments.time.map(|time| time.0.div_f64(shares as f64));
        let tally = match arguments.guided {
            true => guided::search(arguments, starts, &mut explorer, plan, (limit, interrupt), summary)?,
            false => search(arguments, &mut explorer, plan, limit, interrupt)?,
        };
        summary.add_tally(&explorer, &tally, console)?;
        for finding in shrink(arguments, &explorer, &tally, interrupt) {
            let saved = folder.save(&explorer, &finding, scenario.map(Scenario::name))?;
            summary.add_finding(&finding, saved, console)?;
        }
        summary.finish(console)
    }
}

/// A sweep passes over failed steps, so it would not show this.
fn own_failure(
    player: &Player,
    scenario: &Scenario,
    seeds: impl Iterator<Item = u64>,
) -> Result<Option<Outcome>, CliError> {
    let mut outcomes = seeds.map(|seed| Runner(player.clone()).seed(seed).run(scenario));
    Ok(outcomes.find(|outcome| !outcome.as_ref().is_ok_and(Outcome::passed)).transpose()?)
}
