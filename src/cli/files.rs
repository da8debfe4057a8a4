//! Finds the scenarios that arguments name, and reads them all before any runs.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use super::CliError;
use crate::scenario::library::{self, Builtin};
use crate::yaml::suggest;
use crate::{FileError, Scenario};

/// No argument means the whole library.
pub(super) fn load(arguments: &[PathBuf]) -> Result<Vec<Scenario>, CliError> {
    if arguments.is_empty() {
        return Ok(library::ALL.iter().map(Builtin::scenario).collect());
    }
    let (mut scenarios, mut errors) = (Vec::new(), Vec::new());
    for loaded in arguments.iter().flat_map(|argument| load_one(argument)) {
        match loaded {
            Ok(scenario) => scenarios.push(scenario),
            Err(error) => errors.push(error),
        }
    }
    if errors.is_empty() { Ok(scenarios) } else { Err(CliError::Files(errors)) }
}

pub(super) fn theme(name: &str) -> Vec<Scenario> {
    library::ALL.iter().filter(|builtin| builtin.theme == name).map(Builtin::scenario).collect()
}

fn load_one(path: &Path) -> Vec<Result<Scenario, FileError>> {
    let name = path.display().to_string();
    if path.is_dir() {
        let mut files = Vec::new();
        return match find_files(path, &mut BTreeSet::new(), &mut files) {
            Err(error) => vec![Err(error)],
            Ok(()) if files.is_empty() => {
                vec![Err(FileError::about(name, "this directory holds no .yaml or .yml file"))]
            }
            Ok(()) => files.iter().map(Scenario::from_file).collect(),
        };
    } else if path.try_exists().unwrap_or(true) {
        return vec![Scenario::from_file(path)];
    }
    let found: Vec<_> = Scenario::builtin(&name).into_iter().chain(theme(name.trim_end_matches('/'))).map(Ok).collect();
    if found.is_empty() {
        let help = suggest(&name, library::ALL.iter().flat_map(|builtin| [builtin.name, builtin.theme]));
        return vec![Err(
            FileError::about(name, "there is no such file, directory or built-in scenario").with_help(help)
        )];
    }
    found
}

#[allow(clippy::disallowed_methods, reason = "sorted here")]
fn find_files(directory: &Path, visited: &mut BTreeSet<PathBuf>, files: &mut Vec<PathBuf>) -> Result<(), FileError> {
    let unreadable =
        |error: io::Error| FileError::about(directory.display().to_string(), format!("cannot be listed: {error}"));
    // Links can form a loop.
    if !visited.insert(directory.canonicalize().map_err(unreadable)?) {
        return Ok(());
    }
    let entries = std::fs::read_dir(directory).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let paths: BTreeSet<PathBuf> = entries.map_err(unreadable)?;
    for path in paths {
        if path.is_dir() {
            find_files(&path, visited, files)?;
        } else if path
            .extension()
            .is_some_and(|extension| ["yaml", "yml"].iter().any(|known| extension.eq_ignore_ascii_case(known)))
        {
            files.push(path);
        }
    }
    Ok(())
}
