//! Finds the scenario files in a directory.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use crate::FileError;

/// At any depth, and sorted. Finding none is an error.
pub(crate) fn files_in(directory: &Path) -> Result<Vec<PathBuf>, FileError> {
    let mut files = Vec::new();
    find_files(directory, &mut BTreeSet::new(), &mut files)?;
    if files.is_empty() {
        return Err(FileError::about(directory.display().to_string(), "this directory holds no .yaml or .yml file"));
    }
    Ok(files)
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
