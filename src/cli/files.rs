//! Finds the scenarios that arguments name, and reads them all before any runs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::CliError;
use crate::scenario::files_in;
use crate::scenario::library::{self, Builtin};
use crate::yaml::suggest;
use crate::{FileError, Scenario};

/// No argument means the whole library.
pub(super) fn load(arguments: &[PathBuf]) -> Result<Vec<Scenario>, CliError> {
    if arguments.is_empty() {
        return Ok(library::ALL.iter().map(Builtin::scenario).collect());
    }
    let (scenarios, errors): (_, Vec<_>) = arguments.iter().flat_map(|path| load_one(path)).partition_result();
    if errors.is_empty() { Ok(scenarios) } else { Err(CliError::Files(errors)) }
}

/// Each scenario's name or, where several have the same, its path. A repeat of one path gets a number.
pub(super) fn unique_names(scenarios: &[Scenario]) -> Vec<String> {
    let (mut namesakes, mut taken) = (BTreeMap::<_, BTreeSet<_>>::new(), BTreeMap::new());
    scenarios.iter().for_each(|it| _ = namesakes.entry(it.name()).or_default().insert(it.origin()));
    let names = scenarios.iter().map(|scenario| {
        let name = match namesakes[scenario.name()].len() {
            1 => scenario.name().to_owned(),
            _ => Path::new(scenario.origin()).with_extension("").display().to_string(),
        };
        match taken.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1) {
            1 => name,
            count => format!("{name} ({count})"),
        }
    });
    names.collect()
}

pub(super) fn theme(name: &str) -> Vec<Scenario> {
    library::ALL.iter().filter(|builtin| builtin.theme == name).map(Builtin::scenario).collect()
}

fn load_one(path: &Path) -> Vec<Result<Scenario, FileError>> {
    let name = path.display().to_string();
    if path.is_dir() {
        return match files_in(path) {
            Ok(files) => files.iter().map(Scenario::from_file).collect(),
            Err(error) => vec![Err(error)],
        };
    } else if path.try_exists().unwrap_or(true) {
        return vec![Scenario::from_file(path)];
    }
    let found: Vec<_> = Scenario::builtin(&name).into_iter().chain(theme(name.trim_end_matches('/'))).map(Ok).collect();
    if found.is_empty() {
        let help = suggest(&name, library::ALL.iter().flat_map(|builtin| [builtin.name, builtin.theme]));
        let error = FileError::about(name, "there is no such file, directory or built-in scenario");
        return vec![Err(error.with_help(help))];
    }
    found
}
