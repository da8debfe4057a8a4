//! `csilab check`: the built-in suite, on a real driver.

use std::path::PathBuf;

use csilab_proto::Method;
use csilab_sim::trace::Record;
use itertools::Itertools;

use super::batch::{Batch, Options};
use super::{CliError, driver, files, manifests};
use crate::Mounts;
use crate::judge::Judgement;
use crate::scenario::manifests::{FindingKind, Manifests};
use crate::text::{brief, printable};
use crate::yaml::suggest;

/// If the driver exits or hangs in this one, it would in all.
const FIRST: &str = "mounts-the-volume";

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Only these scenarios, by name or path [default: the theme `check`]
    #[arg(value_name = "SCENARIO")]
    paths: Vec<PathBuf>,
    /// A scenario that is known to fail, and should not fail the run; may be repeated
    #[arg(long, value_name = "NAME")]
    expect_failure: Vec<String>,
    /// The schedule
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    #[command(flatten)]
    batch: Options,
    #[command(flatten)]
    driver: driver::Arguments,
}

/// Returns whether the driver passed.
pub(super) fn check(arguments: Arguments) -> Result<bool, CliError> {
    let example = "csilab check --driver-cmd 'mydriver --endpoint {endpoint} --nodeid {node}'";
    let missing = || CliError::Usage(format!("`check` needs --driver-cmd or --driver\n  help: {example}"));
    let mut driver = match (arguments.driver.load(arguments.paths.is_empty())?, arguments.driver.manifests()) {
        (Some(driver), _) => driver,
        (None, []) => return Err(missing()),
        (None, paths) => return only_read(paths, &arguments),
    };
    let mut scenarios = if arguments.paths.is_empty() { files::theme("check") } else { files::load(&arguments.paths)? };
    scenarios.sort_by_key(|scenario| scenario.name() != FIRST);

    let known = files::theme("check").into_iter().chain(scenarios.clone()).map(|scenario| scenario.name().to_owned());
    let known: std::collections::BTreeSet<String> = known.collect();
    if let Some(name) =
        arguments.expect_failure.iter().find(|name| !known.contains(*name) && !FindingKind::is_named(name))
    {
        let help = suggest(name, &known).unwrap_or("`csilab show check` lists the suite".into());
        return Err(CliError::Usage(format!("--expect-failure: there is no scenario `{name}`\n  help: {help}")));
    }
    std::sync::Arc::make_mut(&mut driver.file).expected_failures.extend(arguments.expect_failure.clone());

    let scenarios = arguments.batch.for_each_release(scenarios);
    let mut batch = Batch::new(&arguments.batch, &scenarios)?;
    let expected = &driver.file.expected_failures;
    batch.console.print(&manifests::account(&driver.manifests, &driver.file))?;
    let player = arguments.batch.player(arguments.seed, &[])?;
    if !batch.add_findings(&driver.manifests.findings, expected)? {
        return batch.give_up();
    }
    let mut runner = driver::with_driver(player, driver.clone())?;
    let profile = match (runner.0.profile(&driver), &driver.api.findings(&driver.manifests)[..]) {
        (Err(error), refusals @ [_, ..]) => {
            batch.console.print(&format!("{}\n\n", error.to_string().lines().map(brief).join("\n")))?;
            batch.add_findings(refusals, &[])?;
            return batch.give_up();
        }
        (profile, _) => profile?,
    };
    if !batch.add_findings(&driver.manifests.check_against(&profile.name), expected)? {
        return batch.give_up();
    }
    if !profile.provisions() && driver.file.volumes.is_empty() && driver.file.inline.is_none() {
        let cure = "list `volumes` or `inline` in a driver file, and pass it with --driver";
        let name = printable(&profile.name);
        return Err(CliError::Usage(format!(
            "{name} cannot provision volumes, so nothing can be checked\n  help: {cure}"
        )));
    }
    let capabilities =
        profile.controller.iter().map(|can| can.as_str_name()).chain(profile.node.iter().map(|can| can.as_str_name()));
    let capabilities: Vec<&str> = capabilities.filter(|name| *name != "UNKNOWN").sorted().dedup().collect();
    let listed = if capabilities.is_empty() { "none".into() } else { capabilities.join(", ") };
    let title = printable(format!("{} {}", profile.name, profile.version).trim_end());
    batch.console.print(&format!("Checking {title}\nCapabilities: {listed}\n\n"))?;

    batch.shows_progress = true;
    let (first, rest) = scenarios.split_at(usize::from(scenarios[0].name() == FIRST));
    batch.play(&runner, first)?;
    let is_hopeless = batch.judgements().any(|run| run.driver_failure.is_some());
    // It would be said in every scenario, and bury all else.
    if !rest.is_empty() && batch.judgements().flat_map(|run| &run.violations).any(|it| it.offence.is_bare_target()) {
        batch.console.print("  note: the other scenarios overlook an empty target that is left behind\n\n")?;
        let mut known = driver.clone();
        known.leaves_targets = true;
        runner = runner.driver(known);
    }
    match is_hopeless {
        true => batch.skip(&runner, rest, &format!("the driver did not survive {FIRST}"))?,
        false => batch.play(&runner, rest)?,
    }
    let has_staged = |run: &Judgement| {
        run.entries.iter().any(|it| matches!(&it.record, Record::Call(call) if call.method == Method::NodeStageVolume))
    };
    if batch.judgements().any(|run| !run.passed() && has_staged(run)) {
        batch.add_findings(&driver.manifests.check_staging(), expected)?;
    }
    batch.add_findings(&driver.api.findings(&driver.manifests), expected)?;
    let driver = serde_json::json!({"name": profile.name, "version": profile.version, "capabilities": capabilities});
    batch.finish("check", Mounts::Kernel, driver)
}

/// Without a program only the manifests can fail, and nothing can pass.
fn only_read(paths: &[PathBuf], arguments: &Arguments) -> Result<bool, CliError> {
    let (mut file, mut batch) = (manifests::without_a_program(), Batch::new(&arguments.batch, &[])?);
    let mut read = Manifests::apply(&mut file, ".".as_ref(), paths)?;
    read.resolve_secrets(&mut file);
    batch.console.print(&manifests::account(&read, &file))?;
    if batch.add_findings(&read.findings, &arguments.expect_failure)? {
        Err(manifests::needs_a_program())
    } else {
        batch.give_up()
    }
}
