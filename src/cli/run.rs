//! `csilab run`.

use std::num::NonZeroU64;
use std::path::PathBuf;

use super::batch::{Batch, Options};
use super::{CliError, driver, files, one_of};
use crate::scenario::manifests::Finding;
use crate::{Bug, Mounts};

#[derive(clap::Args)]
#[cfg_attr(real_cluster, command(mut_arg("cluster", |it| it.conflicts_with_all(["bugs", "mounts", "seeds"]))))]
pub(super) struct Arguments {
    /// Scenario files, directories of them, or built-in scenarios and themes [default: all built-in scenarios]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The schedule; 0 is the one that matches a real kubelet's recordings [default: the scenario's own, or 0]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Play each scenario under this many seeds, from that one on, and report it once
    #[arg(long, value_name = "N")]
    seeds: Option<NonZeroU64>,
    /// Switch an old behaviour of Kubernetes back on; may be repeated
    #[arg(long = "bug", value_name = "NAME", value_parser = one_of(Bug::ALL, Bug::name, Bug::summary))]
    bugs: Vec<Bug>,
    /// Where files and mounts live
    #[arg(long, value_enum, default_value_t)]
    mounts: Mounts,
    /// Play the steps only: no invariants, and no settling
    #[arg(long)]
    no_invariants: bool,
    #[command(flatten)]
    batch: Options,
    #[command(flatten)]
    driver: driver::Arguments,
}

/// Returns whether every scenario passed.
pub(super) fn run(arguments: Arguments) -> Result<bool, CliError> {
    let scenarios = arguments.batch.for_each_release(files::load(&arguments.paths)?);
    let mut batch = Batch::new(&arguments.batch, &scenarios)?;
    batch.seeds = arguments.seeds;
    let player = arguments.batch.player(arguments.seed, &arguments.bugs)?;
    let runner = arguments.driver.equip(player, arguments.mounts, arguments.paths.is_empty())?;
    let runner = runner.invariants(!arguments.no_invariants);
    batch.play(&runner, &scenarios)?;
    if let Some(driver) = runner.0.driver.process() {
        // Here a scenario's own verdict decides.
        let refusals = driver.api.findings(&driver.manifests).into_iter().map(|it| Finding { is_warning: true, ..it });
        batch.add_findings(&refusals.collect::<Vec<_>>(), &[])?;
    }
    batch.finish("run", runner.0.mounts, serde_json::Value::Null)
}
