//! What the kernel has said of paths, for as long as that must still be true. A third of a run's questions are repeats.
//!
//! Binds and links give a file many paths, so a change is taken to concern every path that it could.

use std::collections::{BTreeMap, BTreeSet};

use super::Errno;
use super::backend::{Result, Stat};

#[derive(Clone, Copy)]
pub(super) enum Change {
    /// A file is made or written. No path stops leading where it did.
    Creation,
    /// No path starts to lead anywhere.
    Removal,
    /// Of the mounts, or of the node whose mounts are in sight.
    Mounts,
}

#[derive(Default)]
pub(super) struct Answers {
    found: BTreeMap<String, Stat>,
    missing: BTreeSet<String>,
    pub listings: Contents<Vec<String>>,
    pub files: Contents<Vec<u8>>,
}

impl Answers {
    pub fn forget(&mut self, change: Change) {
        if !matches!(change, Change::Creation) {
            self.found.clear();
        }
        if !matches!(change, Change::Removal) {
            self.missing.clear();
        }
        self.listings.0.clear();
        self.files.0.clear();
    }

    pub fn note_removal(&mut self, path: &str) {
        self.forget(Change::Removal);
        self.missing.insert(path.into());
    }

    pub fn lstat(&mut self, path: &str, ask: impl FnOnce() -> Result<Stat>) -> Result<Stat> {
        if let Some(stat) = self.found.get(path) {
            return Ok(*stat);
        } else if self.missing.contains(path) {
            return Err(Errno::ENOENT);
        }
        let answer = ask();
        match answer {
            Ok(stat) => _ = self.found.insert(path.into(), stat),
            Err(Errno::ENOENT) => _ = self.missing.insert(path.into()),
            Err(_) => {}
        }
        answer
    }
}

#[derive(Default)]
pub(super) struct Contents<T>(BTreeMap<String, Result<T>>);

impl<T: Clone> Contents<T> {
    pub fn of(&mut self, path: &str, ask: impl FnOnce() -> Result<T>) -> Result<T> {
        self.0.entry(path.into()).or_insert_with(ask).clone()
    }
}
