//! `csilab confirm`: one scenario on both back ends.

mod bug_report;

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use itertools::Itertools;

use super::console::Console;
use super::output::OutputFile;
use super::{CliError, cluster, compare, driver, files, one_of, parallel};
use crate::judge::{Judgement, Verdict};
use crate::play::{Player, RealCluster, without_pauses};
use crate::report::Report;
use crate::report::compare::differences;
use crate::scenario::{ScenarioFile, Step};
use crate::text::{flow, printable};
use crate::{Bug, Invariant, Mounts, Runner, Scenario};

const CONSOLE: Console = Console::STDOUT;

#[derive(clap::Args)]
#[command(mut_arg("cluster", |argument| argument.required(true)))]
pub(super) struct Arguments {
    /// Scenario files, directories of them, or built-in scenarios and themes
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Switch an old behaviour on in the emulator, to match a cluster that has it; may be repeated
    #[arg(long = "bug", value_name = "NAME", value_parser = one_of(Bug::ALL, Bug::name, Bug::summary))]
    bugs: Vec<Bug>,
    /// The emulator's schedule [default: the scenario's own, or 0]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// How often to play each scenario on the cluster
    #[arg(long, value_name = "N", default_value = "3")]
    tries: NonZeroUsize,
    /// How many clusters to run at once
    #[arg(short, long, value_name = "N", default_value = "3")]
    jobs: NonZeroUsize,
    /// Where to write the report on each confirmed finding, as NAME.md
    #[arg(long, value_name = "DIR", default_value = ".")]
    out: PathBuf,
    #[command(flatten)]
    cluster: cluster::Arguments,
    #[command(flatten)]
    driver: driver::Arguments,
}

/// A scenario that both back ends can play.
struct Case {
    name: String,
    /// As the cluster plays it.
    scenario: Scenario,
    emulated: Report,
    /// What had to be changed for that.
    changes: Vec<String>,
}

/// What the two back ends must agree on.
fn gist(run: &Judgement) -> (Verdict, BTreeSet<Invariant>) {
    (run.verdict(), run.violations.iter().map(|violation| violation.invariant).collect())
}

/// Returns whether they agreed on every scenario.
pub(super) fn confirm(arguments: Arguments) -> Result<bool, CliError> {
    let scenarios = files::load(&arguments.paths)?;
    let cluster = arguments.cluster.open()?.expect("clap requires it");
    // A confirmed run may pass, and its report still quotes the kubelet's log.
    let scratch = tempfile::tempdir().map_err(|error| CliError::Output("a temporary directory".into(), error))?;
    let keeps_logs = cluster.logs.is_some();
    let cluster = RealCluster { logs: cluster.logs.or(Some(scratch.path().into())), ..cluster };
    let (kubernetes, bugs) = (Some(cluster.nearest_release()), arguments.bugs.iter().copied().collect());
    let player = Player { seed: arguments.seed, kubernetes, bugs, ..Player::default() };
    let emulator = arguments.driver.equip(player, Mounts::Kernel, false)?;
    let real = Runner(Player { cluster: Some(cluster.clone()), bugs: BTreeSet::new(), ..emulator.0.clone() });

    let (mut cases, mut refusals) = (Vec::new(), Vec::new());
    for (scenario, name) in scenarios.iter().zip(files::unique_names(&scenarios)) {
        match prepare(&emulator, &real, &cluster, scenario)? {
            Ok(case) => cases.push(Case { name, ..case }),
            Err(reason) => refusals.push(format!("{}: {}", printable(&name), printable(&reason))),
        }
    }
    if cases.is_empty() {
        return Err(CliError::Usage(refusals.join("\nerror: ")));
    }
    refusals
        .iter()
        .try_for_each(|refusal| CONSOLE.print(&format!("{}\n", CONSOLE.paint(&format!("SKIP {refusal}")))))?;
    std::fs::create_dir_all(&arguments.out)
        .map_err(|error| CliError::Output(arguments.out.display().to_string(), error))?;

    let (tries, mut done, mut runs, mut agreed) = (arguments.tries.get(), cases.iter(), Vec::new(), 0);
    let play = |index: usize| real.run(&cases[index / tries].scenario);
    let played =
        parallel::in_order(&real.0, cases.len().saturating_mul(tries), Some(arguments.jobs), play, |outcome| {
            runs.push(outcome?.0);
            if let Some(case) = (runs.len() == tries).then(|| done.next()).flatten() {
                agreed += usize::from(conclude(case, &std::mem::take(&mut runs), &cluster, &arguments)?);
            }
            Ok::<(), CliError>(())
        });
    // What is printed of a disagreement or a breakdown names them.
    if !keeps_logs && (played.is_err() || agreed < cases.len()) {
        _ = scratch.keep();
    }
    played?;
    let skipped = if refusals.is_empty() { String::new() } else { format!(", {} skipped", refusals.len()) };
    CONSOLE.print(&format!("{agreed} agreed, {} differed{skipped}\n", cases.len() - agreed))?;
    Ok(agreed == scenarios.len())
}

/// Plays it on the emulator, and fits it to the cluster or says why that cannot be done.
fn prepare(
    emulator: &Runner,
    real: &Runner,
    cluster: &RealCluster,
    scenario: &Scenario,
) -> Result<Result<Case, String>, CliError> {
    let mut file = ScenarioFile::clone(&scenario.file);
    if cluster.installation.has_registrar() {
        file.driver.get_or_insert_default().registrar_restarts = Some(true);
    }
    let emulate = |file: &ScenarioFile| emulator.run(&scenario.with_file(file.clone())).map(|outcome| outcome.0);
    let (mut emulated, mut changes) = (emulate(&file)?, Vec::new());
    if file.steps.iter().any(|step| matches!(step, Step::Pause(_)))
        && let Some(rewritten) = without_pauses(&file)
    {
        let shows = |run: &Report| (gist(&run.judgement), run.judgement.known_flaws());
        let tried =
            rewritten.into_iter().map(|file| emulate(&file).map(|run| (file, run))).collect::<Result<Vec<_>, _>>()?;
        let Some((without, run)) = tried.into_iter().find(|(_, run)| shows(run) == shows(&emulated)) else {
            return Ok(Err(
                "a real cluster cannot play `pause`, and with a held call in its place the scenario ends differently"
                    .into(),
            ));
        };
        let changed = without.steps.iter().zip(&file.steps).zip(1..).filter(|((new, old), _)| new != old);
        changes.extend(
            changed.map(|((new, _), number)| format!("step {number} is played as `{}`", flow(&new.to_json(), true))),
        );
        (file, emulated) = (without, run);
    }
    let scenario = scenario.with_file(ScenarioFile { bugs: Vec::new(), ..file });
    let refusal = emulated.judgement.skipped.clone().or(real.0.fit(&scenario)?.err());
    Ok(refusal.map_or(Ok(Case { name: String::new(), scenario, emulated, changes }), Err))
}

/// Prints the result, and writes the report on a confirmed finding. Returns whether the two agreed.
fn conclude(case: &Case, runs: &[Report], cluster: &RealCluster, arguments: &Arguments) -> Result<bool, CliError> {
    let emulated = &case.emulated.judgement;
    let (same, other): (Vec<_>, Vec<_>) = runs.iter().partition(|run| gist(&run.judgement) == gist(emulated));
    // A race that shows once is real. So is one that the emulator has missed.
    let (word, shown) = match (emulated.has_findings(), same.first(), other.first()) {
        (true, Some(run), _) => ("CONFIRMED", run),
        (false, Some(run), None) => ("AGREED", run),
        (_, _, run) => ("DIFFERS", run.expect("there is a try")),
    };
    let (name, release) = (printable(&case.name), cluster.installation.release.as_str());
    let mut text =
        CONSOLE.paint(&format!("{word} {name}: {} of {} tries agreed with the emulator\n", same.len(), runs.len()));
    text += &format!("  the emulator played {}\n", emulated.terms.release.patch());
    text.extend(case.changes.iter().map(|change| format!("  {change}\n")));
    let (labels, width) = (["emulator", release], release.len().max("emulator".len()));
    let line = |run: &Report| format!("{:<5} {}", run.judgement.verdict(), run.summary()).trim_end().to_owned();
    text += &format!("    {:width$}  {}\n", labels[0], line(&case.emulated));
    for (ending, count) in runs.iter().map(line).sorted().dedup_with_count().map(|(count, ending)| (ending, count)) {
        let share = if count < runs.len() { format!(" ({count} of {})", runs.len()) } else { String::new() };
        text += &format!("    {release:width$}  {ending}{share}\n");
    }
    let found = differences([&case.emulated.records(), &shown.records()]);
    text += &if found.is_empty() {
        "  the traces agree\n".into()
    } else {
        format!("  the first difference is{}", &compare::describe(&found[..1], labels, 1)[1..])
    };
    if word == "CONFIRMED" {
        let path = arguments.out.join(format!("{}.md", case.name.replace('/', "-")));
        let report = bug_report::write(case, shown, cluster, (same.len(), runs.len()));
        OutputFile::new(&path)?.write(|out| out.write_all(report.as_bytes()))?;
        text += &format!("  report: {}\n", printable(&path.display().to_string()));
    } else if word == "DIFFERS" {
        text += &if shown.judgement.has_findings() { shown.details() } else { shown.logs_line() };
    }
    CONSOLE.print(&(text + "\n"))?;
    Ok(word != "DIFFERS")
}
