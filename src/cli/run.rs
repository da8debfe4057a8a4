//! `csilab run`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use csilab_sim::sandbox;

use super::output::{OutputFile, print};
use super::{CliError, files, note, parallel};
use crate::report::{details, headline, write_junit};
use crate::{Bug, Mounts, Outcome, Runner, StartError};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Scenario files, directories of them, or built-in scenarios and themes [default: all built-in scenarios]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The schedule; 0 is the one that matches a real kubelet's recordings [default: the scenario's own, or 0]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Switch an old behaviour of Kubernetes back on; may be repeated
    #[arg(long = "bug", value_name = "NAME", value_parser = bug_parser())]
    bugs: Vec<Bug>,
    /// Where files and mounts live
    #[arg(long, value_enum, default_value_t)]
    mounts: Mounts,
    /// Play the steps only: no invariants, and no settling
    #[arg(long)]
    no_invariants: bool,
    /// Write the trace as JSON Lines
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Write a JUnit XML report
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// How many scenarios to play at once [default: one for each core]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Print each scenario's timeline
    #[arg(short, long)]
    verbose: bool,
}

fn bug_parser() -> impl TypedValueParser<Value = Bug> {
    let names = Bug::ALL.iter().map(|bug| PossibleValue::new(bug.name()).help(bug.summary()));
    PossibleValuesParser::new(names)
        .try_map(|name| Bug::ALL.iter().copied().find(|bug| bug.name() == name).ok_or("no such switch"))
}

/// Settles what `auto` means on this machine, and says so if that is not the kernel.
fn choose_mounts(wanted: Mounts) -> Result<Mounts, StartError> {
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

/// Returns whether every scenario passed.
pub(super) fn run(arguments: Arguments) -> Result<bool, CliError> {
    let scenarios = files::load(&arguments.paths)?;
    let [trace, junit] =
        [&arguments.trace, &arguments.junit].map(|path| path.as_deref().map(OutputFile::new).transpose());
    let (trace, junit, mounts) = (trace?, junit?, choose_mounts(arguments.mounts)?);
    let runner = Runner { seed: arguments.seed, bugs: arguments.bugs.iter().copied().collect(), ..Runner::new() };
    let runner = runner.mounts(mounts).invariants(!arguments.no_invariants);

    let width = scenarios.iter().map(|scenario| scenario.name().chars().count()).max().unwrap_or(0).min(48);
    let mut outcomes = Vec::new();
    let (finished, real_time) = timed(|| {
        parallel::in_order(
            scenarios.len(),
            arguments.jobs,
            |index| timed(|| runner.run(&scenarios[index])),
            |(outcome, time)| {
                let outcome = outcome?;
                print(&describe(&outcome, width, arguments.verbose))?;
                outcomes.push((outcome, time));
                Ok::<(), CliError>(())
            },
        )
    });
    finished?;

    if let Some(file) = trace {
        file.write(|out| write_traces(&outcomes, out))?;
    }
    if let Some(file) = junit {
        file.write(|out| write_junit(&outcomes, out))?;
    }
    let passed = outcomes.iter().filter(|(outcome, _)| outcome.passed()).count();
    let simulated: Duration = outcomes.iter().map(|(outcome, _)| outcome.duration).sum();
    print(&format!(
        "\n{passed} passed, {} failed; {:.0} s of cluster time in {:.2} s, with {} mounts\n",
        outcomes.len() - passed,
        simulated.as_secs_f64(),
        real_time.as_secs_f64(),
        if mounts == Mounts::Kernel { "kernel" } else { "in-memory" },
    ))?;
    Ok(passed == outcomes.len())
}

fn describe(outcome: &Outcome, width: usize, verbose: bool) -> String {
    let mut text = if verbose { outcome.timeline() } else { String::new() };
    text += &(headline(outcome, width) + "\n");
    if !outcome.passed() || (verbose && !outcome.violations().is_empty()) {
        text += &(details(outcome) + "\n");
    }
    text
}

/// With several scenarios, a record that names each one comes before its trace.
fn write_traces(outcomes: &[(Outcome, Duration)], out: &mut dyn std::io::Write) -> std::io::Result<()> {
    for (outcome, _) in outcomes {
        if outcomes.len() > 1 {
            writeln!(out, "{}", serde_json::json!({"t": 0.0, "type": "scenario", "name": outcome.scenario.name()}))?;
        }
        outcome.write_trace(&mut *out)?;
    }
    Ok(())
}
