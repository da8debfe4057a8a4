//! Finds the scenario files in a directory.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use crate::yaml::FileError;

/// At any depth, and sorted. Finding none is an error.
pub(crate) fn files_in(directory: &Path) -> Result<Vec<PathBuf>, FileError> {
    let refuse = |path: &Path, message: &str| FileError::about(path.display().to_string(), message);
    let is_yaml = |path: &Path| {
        path.extension().is_some_and(|it| it.eq_ignore_ascii_case("yaml") || it.eq_ignore_ascii_case("yml"))
    };
    // Several links can lead to one directory.
    let (mut visited, mut files) = (BTreeSet::new(), Vec::new());
    let is_new = |entry: &DirEntry| !entry.file_type().is_dir() || visited.insert(entry.path().canonicalize().ok());
    for entry in WalkDir::new(directory).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_new) {
        let path = entry.as_ref().map_or_else(|error| error.path().unwrap_or(directory), DirEntry::path);
        match entry.as_ref().err().and_then(walkdir::Error::io_error) {
            Some(error) if path.is_dir() || path == directory => {
                return Err(refuse(path, &format!("cannot be listed: {error}")));
            }
            _ => files.extend((is_yaml(path) && !path.is_dir()).then(|| path.to_owned())),
        }
    }
    if files.is_empty() { Err(refuse(directory, "this directory holds no .yaml or .yml file")) } else { Ok(files) }
}
