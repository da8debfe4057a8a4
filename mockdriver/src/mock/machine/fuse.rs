//! A directory served through FUSE, by `bindfs`. The daemon is this process's descendant, and dies with its container.

use std::os::unix::fs::MetadataExt;

use rustix::io::Errno;
use tonic::Status;

use super::program::run;
use super::{failed, mount_table};

/// The subtype of a mount of this directory. A dead mount can be told by nothing else.
fn name(directory: &str) -> std::io::Result<String> {
    std::fs::metadata(directory).map(|it| format!("csilab-{}-{}", it.dev(), it.ino()))
}

pub(super) fn mount(directory: &str, path: &str) -> Result<(), Status> {
    let options = format!("subtype={}", name(directory).map_err(failed("stat", directory))?);
    run("bindfs", &["-o", &options, directory, path]).map(drop)
}

/// Whether the filesystem with this `major:minor` serves the directory, or did.
pub(super) fn serves(device: &str, directory: &str) -> Result<bool, Status> {
    let Ok(name) = name(directory) else { return Ok(false) };
    Ok(mount_table::rows()?.iter().any(|row| row.device == device && row.kind.strip_prefix("fuse.") == Some(&name)))
}

/// `stat` may still be answered from the kernel's cache, but `statfs` never is.
pub(super) fn is_dead(path: &str) -> bool {
    rustix::fs::statvfs(path).is_err_and(|errno| errno == Errno::NOTCONN)
}
