//! A node that makes and removes target paths on this machine, and only remembers its mounts.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};

use parking_lot::Mutex;
use tonic::Status;

use super::{Found, Mounter, failed};

/// The backing path of the volume that each path stands for.
#[derive(Default)]
pub(in crate::mock) struct PathsOnly(Mutex<BTreeMap<String, String>>);

impl Mounter for PathsOnly {
    fn is_mounted(&self, path: &str) -> bool {
        self.0.lock().contains_key(path)
    }

    fn examine(&self, path: &str, backing: &str, _: bool) -> Result<Found, Status> {
        Ok(self
            .0
            .lock()
            .get(path)
            .map_or(Found::Nothing, |at| if at == backing { Found::Volume } else { Found::Other }))
    }

    fn bind(&self, source: &str, target: &str, _: bool) -> Result<(), Status> {
        let mut table = self.0.lock();
        let backing = table.get(source).map_or(source, String::as_str).into();
        table.insert(target.into(), backing);
        Ok(())
    }

    fn unmount(&self, path: &str, backing: &str) -> Result<Found, Status> {
        let found = self.examine(path, backing, false)?;
        if found == Found::Volume {
            self.0.lock().remove(path);
        }
        Ok(found)
    }

    fn make_target(&self, path: &str, block: bool) -> Result<bool, Status> {
        make_target(path, block)
    }

    fn remove_target(&self, path: &str) -> Result<(), Status> {
        remove_target(path)
    }

    fn give_to_group(&self, _: &str, _: u32) -> Result<(), Status> {
        Ok(())
    }
}

pub(super) fn make_target(path: &str, block: bool) -> Result<bool, Status> {
    match if block { File::create_new(path).map(drop) } else { fs::create_dir(path) } {
        Ok(()) => Ok(true),
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(failed("create", path)(error)),
        Err(error) => match fs::symlink_metadata(path) {
            Ok(existing) if if block { existing.is_file() } else { existing.is_dir() } => Ok(false),
            _ => Err(failed("create", path)(error)),
        },
    }
}

/// Removes only what a publish could have made, so that a wrong path never costs the caller its data.
pub(super) fn remove_target(path: &str) -> Result<(), Status> {
    let removed = match fs::symlink_metadata(path) {
        Ok(target) if target.is_dir() => fs::remove_dir(path),
        Ok(target) if target.is_file() && target.len() == 0 => fs::remove_file(path),
        Ok(_) => Err(io::Error::other("it is neither a directory nor an empty file")),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(()),
        Err(error) => Err(error),
    };
    removed.map_err(failed("cannot remove the target path", path))
}
