//! Saved state: a file of JSON lines that several processes can share.
//!
//! The first line gives the format. Each later one holds all the changes of one call, so a kill or a full disk can
//! lose only a whole call, which was then never answered. A process locks the directory, reads what others have
//! appended, does its work and appends. Nothing is synced to disk: the state outlives processes, not the machine.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::store::{Change, Store};

const FORMAT: u64 = 1;
/// The file is written anew once it has this many more lines than twice the entries that they describe.
const SLACK_LINES: usize = 1000;

/// Why saved state cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's comment covers its fields")]
pub enum StateError {
    /// The machine refused an operation on `path`.
    #[error("cannot use {}: {source}", path.display())]
    Io { path: PathBuf, source: io::Error },
    /// A later version wrote the file, in `format`.
    #[error("{} has state format {format}, but this version of csilab reads only format {FORMAT}", path.display())]
    Newer { path: PathBuf, format: u64 },
    /// The file is not saved state, from `line` on.
    #[error("{}:{line}: not the mock driver's saved state: {cause}", path.display())]
    Damaged { path: PathBuf, line: usize, cause: String },
}

pub(super) fn is_full(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}

#[derive(Serialize, Deserialize)]
struct Header {
    format: u64,
}

pub(super) struct Journal {
    path: PathBuf,
    lock: File,
    /// None when the store in memory cannot be trusted, and everything must be read again.
    position: Option<Position>,
}

struct Position {
    file: File,
    inode: u64,
    bytes: u64,
    lines: usize,
}

impl Journal {
    pub fn open(directory: &Path) -> Result<Journal, StateError> {
        let lock_path = directory.join("state.lock");
        let lock = File::options().append(true).create(true).open(&lock_path);
        let lock = lock.map_err(|source| StateError::Io { path: lock_path, source })?;
        Ok(Journal { path: directory.join("state.jsonl"), lock, position: None })
    }

    pub fn transact<T>(&mut self, store: &mut Store, work: impl FnOnce(&mut Store) -> T) -> Result<T, StateError> {
        self.lock.lock().map_err(|error| self.io(error))?;
        let result = self.catch_up(store).and_then(|position| {
            let result = work(store);
            self.position = Some(self.save(store, position).map_err(|error| self.io(error))?);
            Ok(result)
        });
        self.lock.unlock().map_err(|error| self.io(error))?;
        result
    }

    fn io(&self, source: io::Error) -> StateError {
        StateError::Io { path: self.path.clone(), source }
    }

    fn catch_up(&mut self, store: &mut Store) -> Result<Position, StateError> {
        let known = self.position.take();
        let metadata = match fs::metadata(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                self.rewrite(&Store::default()).and_then(|_| fs::metadata(&self.path))
            }
            found => found,
        };
        let metadata = metadata.map_err(|error| self.io(error))?;
        // The open file keeps its inode number from being used again, so an equal number means the same file.
        let mut position = match known.filter(|known| known.inode == metadata.ino() && known.bytes <= metadata.len()) {
            Some(known) => known,
            None => {
                *store = Store::tracked();
                let file = File::options().read(true).write(true).open(&self.path).map_err(|error| self.io(error))?;
                Position { file, inode: metadata.ino(), bytes: 0, lines: 0 }
            }
        };
        let mut news = vec![0; (metadata.len() - position.bytes) as usize];
        position.file.read_exact_at(&mut news, position.bytes).map_err(|error| self.io(error))?;
        for line in news.split_inclusive(|byte| *byte == b'\n') {
            if position.lines > 0 && !line.ends_with(b"\n") {
                position.file.set_len(position.bytes).map_err(|error| self.io(error))?;
                break;
            }
            (position.lines, position.bytes) = (position.lines + 1, position.bytes + line.len() as u64);
            self.read_line(store, line, position.lines)?;
        }
        if position.lines == 0 {
            return Err(StateError::Damaged { path: self.path.clone(), line: 1, cause: "it is empty".into() });
        }
        store.mark_saved();
        Ok(position)
    }

    fn read_line(&self, store: &mut Store, text: &[u8], line: usize) -> Result<(), StateError> {
        let damaged = |cause: String| StateError::Damaged { path: self.path.clone(), line, cause };
        if line > 1 {
            let changes: Vec<Change> = serde_json::from_slice(text).map_err(|error| damaged(error.to_string()))?;
            changes.into_iter().for_each(|change| store.apply(change));
            return Ok(());
        }
        match serde_json::from_slice::<Header>(text).map_err(|error| damaged(error.to_string()))?.format {
            format if format > FORMAT => Err(StateError::Newer { path: self.path.clone(), format }),
            FORMAT if text.ends_with(b"\n") => Ok(()),
            _ => Err(damaged("its first line is wrong".into())),
        }
    }

    fn save(&self, store: &mut Store, mut position: Position) -> io::Result<Position> {
        let changes = store.take_changes();
        if std::mem::take(&mut store.needs_rewrite) {
            return self.rewrite(store);
        } else if changes.is_empty() {
            return Ok(position);
        }
        // A disk that has no room for a second file may still have room for a line.
        if position.lines > 2 * store.len() + SLACK_LINES {
            match self.rewrite(store) {
                Err(error) if is_full(&error) => drop(fs::remove_file(self.path.with_extension("new"))),
                rewritten => return rewritten,
            }
        }
        let mut line = serde_json::to_vec(&changes)?;
        line.push(b'\n');
        position.file.write_all_at(&line, position.bytes)?;
        (position.lines, position.bytes) = (position.lines + 1, position.bytes + line.len() as u64);
        Ok(position)
    }

    /// Replaces the file, in one step, with the shortest one that gives `store`.
    fn rewrite(&self, store: &Store) -> io::Result<Position> {
        let draft = self.path.with_extension("new");
        let mut out = BufWriter::new(File::options().read(true).write(true).create(true).truncate(true).open(&draft)?);
        serde_json::to_writer(&mut out, &Header { format: FORMAT })?;
        for change in store.all_changes() {
            out.write_all(b"\n")?;
            serde_json::to_writer(&mut out, &[change])?;
        }
        out.write_all(b"\n")?;
        let file = out.into_inner()?;
        let metadata = file.metadata()?;
        fs::rename(draft, &self.path)?;
        Ok(Position { file, inode: metadata.ino(), bytes: metadata.len(), lines: store.len() + 1 })
    }
}
