//! `csilab run`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

use super::batch::{Batch, Reports};
use super::{CliError, driver, files};
use crate::{Bug, Mounts, Runner};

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
    /// How many scenarios to play at once [default: one for each core]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    #[command(flatten)]
    reports: Reports,
    #[command(flatten)]
    driver: driver::Arguments,
}

pub(super) fn bug_parser() -> impl TypedValueParser<Value = Bug> {
    let names = Bug::ALL.iter().map(|bug| PossibleValue::new(bug.name()).help(bug.summary()));
    PossibleValuesParser::new(names)
        .try_map(|name| Bug::ALL.iter().copied().find(|bug| bug.name() == name).ok_or("no such switch"))
}

/// Returns whether every scenario passed.
pub(super) fn run(arguments: Arguments) -> Result<bool, CliError> {
    let scenarios = files::load(&arguments.paths)?;
    let mut batch = Batch::new(&arguments.reports, &scenarios)?;
    let runner = Runner { seed: arguments.seed, bugs: arguments.bugs.iter().copied().collect(), ..Runner::new() };
    let mut runner = arguments.driver.equip(runner, arguments.mounts)?.invariants(!arguments.no_invariants);
    // What the user names is played, whatever the driver file declares.
    runner.external.iter_mut().for_each(|driver| driver.only_declared = arguments.paths.is_empty());
    batch.play(&runner, &scenarios, arguments.jobs)?;
    batch.finish(runner.mounts)
}
