//! `csilab releases`: what differs between the releases, and how scenarios fare on each.

mod row;

use std::num::NonZeroUsize;
use std::path::PathBuf;

use itertools::Itertools;
use serde_json::{Value, json};

use self::row::{Change, Ending, Row};
use super::console::Format;
use super::output::{print, print_json};
use super::{CliError, driver, files, one_of, parallel};
use crate::play::Player;
use crate::text::printable;
use crate::{Behaviour, Bug, KnownFlaw, Mounts, Release};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Scenario files, directories of them, or names from `list` [default: list the differences]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The schedule [default: the scenario's own, or 0]
    #[arg(long, value_name = "N", requires = "paths")]
    seed: Option<u64>,
    /// Switch an old behaviour of Kubernetes back on, in every release; may be repeated
    #[arg(long = "bug", value_name = "NAME", requires = "paths", value_parser = one_of(Bug::ALL, Bug::name, Bug::summary))]
    bugs: Vec<Bug>,
    /// Where files and mounts live [default: memory; kernel with a real driver]
    #[arg(long, value_enum, requires = "paths")]
    mounts: Option<Mounts>,
    /// How many scenarios to play at once [default: one for each core]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    driver: driver::Arguments,
}

/// Returns whether no scenario failed on any release.
pub(super) fn releases(arguments: Arguments) -> Result<bool, CliError> {
    if arguments.paths.is_empty() {
        return list_differences(arguments.format).map(|()| true);
    }
    let scenarios = files::load(&arguments.paths)?;
    let player = Player { seed: arguments.seed, bugs: arguments.bugs.iter().copied().collect(), ..Player::default() };
    let player =
        arguments.driver.equip(player, arguments.mounts.unwrap_or(arguments.driver.quickest_mounts()), false)?.0;
    let (names, mut rows) = (files::unique_names(&scenarios), Vec::new());
    let play = |index: usize| Row::play(&player, &scenarios[index], &names[index]);
    parallel::in_order(&player, scenarios.len(), arguments.jobs, play, |row| row.map(|row| rows.push(row)))?;
    let passed = rows.iter().flat_map(|row| &row.endings).all(|ending| ending.result != "failed");
    match arguments.format.is_json() {
        true => {
            print_json("releases", json!({"passed": passed, "scenarios": Value::from_iter(rows.iter().map(row_json))}))?
        }
        false => print(&table(&rows))?,
    }
    Ok(passed)
}

fn upstream(behaviour: Behaviour) -> String {
    format!("kubernetes/kubernetes#{}", behaviour.upstream_change())
}

fn behaviour_json(behaviour: &Behaviour) -> Value {
    json!({"name": behaviour.name(), "since": behaviour.since(), "upstream": upstream(*behaviour), "summary": behaviour.summary()})
}

fn list_differences(format: Format) -> Result<(), CliError> {
    let new_in = |release: Release| Behaviour::ALL.iter().filter(move |behaviour| behaviour.since() == release);
    if format.is_json() {
        let each = Release::ALL.iter().map(|release| {
            json!({"release": release, "patch": release.patch(), "new": Value::from_iter(new_in(*release).map(behaviour_json))})
        });
        return print_json("releases", json!({"default": Release::default(), "releases": Value::from_iter(each)}));
    }
    let mut text = String::new();
    for release in Release::ALL.iter().copied() {
        let default = if release == Release::default() { ", the default" } else { "" };
        text += &format!("{release} (as {}{default})\n", release.patch());
        text.extend(new_in(release).map(|it| format!("  {it} ({})\n      {}\n", upstream(*it), it.summary())));
    }
    print(&(text + "\nEach lasts from its release on. `csilab releases NAME` plays the scenario that shows it.\n"))
}

fn row_json(row: &Row) -> Value {
    let endings = Release::ALL.iter().zip(&row.endings).map(|(release, Ending { result, flaws })| {
        let causes = row.changes.iter().filter(|change| change.release == *release).flat_map(|change| &change.causes);
        let flaws = Value::from_iter(flaws.iter().map(|flaw| flaw.name()));
        json!({"release": release, "result": result, "knownFlaws": flaws, "changedBy": Value::from_iter(causes.map(behaviour_json))})
    });
    json!({"name": row.name, "releases": Value::from_iter(endings)})
}

/// Flaws have long names, so the cells have their numbers.
fn table(rows: &[Row]) -> String {
    let flaws: Vec<KnownFlaw> =
        rows.iter().flat_map(|row| &row.endings).flat_map(|it| it.flaws.clone()).unique().collect();
    let cell =
        |ending: &Ending| ending.describe(|flaw| (1 + flaws.iter().take_while(|it| **it != flaw).count()).to_string());
    let heading = std::iter::once("scenario".into()).chain(Release::ALL.iter().map(Release::to_string)).collect();
    let body =
        rows.iter().map(|row| std::iter::once(printable(&row.name)).chain(row.endings.iter().map(cell)).collect());
    let lines: Vec<Vec<String>> = std::iter::once(heading).chain(body).collect();
    let widths: Vec<usize> = (0..lines[0].len())
        .map(|column| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0))
        .collect();
    let pad = |line: &Vec<String>| line.iter().zip(&widths).map(|(text, width)| format!("{text:width$}")).join("  ");
    let mut text: String = lines.iter().map(|line| pad(line).trim_end().to_owned() + "\n").collect();
    text.extend((!flaws.is_empty()).then_some("\n"));
    text.extend(flaws.iter().zip(1..).map(|(flaw, number)| format!("flaw {number}: {flaw}. {}\n", flaw.summary())));
    text.extend(rows.iter().flat_map(|row| row.changes.iter().map(|change| explain(&row.name, change))));
    text
}

fn explain(name: &str, Change { release, endings, causes, are_joint }: &Change) -> String {
    let [before, after] = endings.each_ref().map(|ending| ending.describe(|flaw| flaw.to_string()));
    let causes = causes.iter().map(|it| format!("  {it} ({}): {}\n", upstream(*it), it.summary())).format("");
    let doubt = if *are_joint { ", by no one of these alone" } else { "" };
    format!("\n{} changes in {release} from {before} to {after}{doubt}:\n{causes}", printable(name))
}
