//! `csilab compare`.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::output::{is_dash, print};
use super::{CliError, note, traces};
use crate::FileError;
use crate::report::compare::{Difference, differences, has_sidecars};
use crate::text::{brief, printable};

const MOST_SHOWN: usize = 10;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A trace from `run --trace`; `-` is standard input
    #[arg(value_name = "TRACE")]
    first: PathBuf,
    /// Another, of the same scenario
    #[arg(value_name = "TRACE")]
    second: PathBuf,
}

/// Returns whether they agree.
pub(super) fn compare(Arguments { first, second }: Arguments) -> Result<bool, CliError> {
    if is_dash(&first) && is_dash(&second) {
        return Err(CliError::Usage("only one trace can come from standard input".into()));
    }
    let (runs, others) = (read(&first)?, read(&second)?);
    if runs.len() != others.len() {
        let (first, second) = (format!("{} has {}", first.display(), runs.len()), others.len());
        return Err(CliError::Usage(format!(
            "the traces are of different numbers of scenarios: {first}, and the other {second}"
        )));
    }
    let (labels, mut text) = ([&first, &second].map(|path| printable(&path.display().to_string())), String::new());
    for ((name, run), (_, other)) in runs.iter().zip(&others) {
        let found = differences([run, other]);
        text.extend((runs.len() > 1 && !found.is_empty()).then(|| format!("{}:\n", printable(name))));
        text += &describe(&found, [&labels[0], &labels[1]], MOST_SHOWN);
    }
    if runs.iter().zip(&others).any(|((_, run), (_, other))| has_sidecars(run) != has_sidecars(other)) {
        note(
            "note: one trace was made with stand-ins for the sidecars, so their requests and retries are not compared",
        );
    }
    print(if text.is_empty() { "same\n" } else { &text })?;
    Ok(text.is_empty())
}

fn read(path: &Path) -> Result<Vec<(String, Vec<Value>)>, FileError> {
    let runs = traces::read(path)?;
    match runs.iter().all(|(_, records)| records.iter().any(|record| record["type"] == "end")) {
        true => Ok(runs),
        false => Err(FileError::about(path.display().to_string(), "the trace is not whole: a run has no `end` record")),
    }
}

/// The first few, each with the two sides under their labels.
pub(super) fn describe(found: &[Difference], labels: [&str; 2], most: usize) -> String {
    let width = labels.iter().map(|label| label.chars().count()).max().unwrap_or(0);
    let one = |Difference { t, about, sides }: &Difference| {
        let sides = labels.iter().zip(sides).map(|(label, side)| format!("    {label:width$}  {}\n", brief(side)));
        format!("  at {t:.1}s, {}:\n{}", brief(about), sides.collect::<String>())
    };
    let more = found.len().checked_sub(most).filter(|more| *more > 0).map(|more| format!("  and {more} more\n"));
    found.iter().take(most).map(one).chain(more).collect()
}
