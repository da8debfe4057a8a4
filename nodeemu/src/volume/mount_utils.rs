//! What Kubernetes' mount-utils does on top of the system calls.

use csilab_sim::Host;
use csilab_sim::host::{Errno, IfExists, PathError};

use super::{Result, VolumeError};

/// A missing path is no mount point.
pub(crate) fn is_mount_point(host: &Host, path: &str) -> Result<bool, PathError> {
    Ok(host.stat(path).if_exists()?.is_some_and(|stat| stat.is_mount_point))
}

/// The kubelet runs `mount`, so its error quotes the command.
pub(crate) fn bind(host: &Host, source: &str, target: &str, read_only: bool) -> Result<()> {
    host.bind(source, target, read_only).map_err(|error| {
        VolumeError::fatal(format_args!(
            "mount failed: exit status 32\nMounting command: mount\nMounting arguments:  -o bind {source} {target}\n\
             Output: mount: {target}: {}",
            error.errno
        ))
    })
}

/// Unmounts `path` once, even if it is stale or not mounted at all, and removes it.
pub(crate) fn cleanup_mount_point(host: &Host, path: &str) -> Result<()> {
    match host.stat(path).if_exists() {
        Ok(None) => return Ok(()),
        Err(error) if !error.errno.is_corrupted_mount() => return Err(error.into()),
        _ => {}
    }
    match host.unmount(path) {
        Err(error) if error.errno != Errno::EINVAL => Err(VolumeError::fatal(format_args!(
            "unmount failed: exit status 32\nUnmounting arguments: {path}\nOutput: umount: {path}: {}",
            error.errno
        ))),
        _ => Ok(host.remove(path).if_exists().map(drop)?),
    }
}

/// The other mounts of what is at `path`. A missing path and a stale mount have none.
pub(crate) fn mount_references(host: &Host, path: &str) -> Result<Vec<String>, PathError> {
    match host.stat(path) {
        Err(error) if error.errno == Errno::ENOENT || error.errno.is_corrupted_mount() => Ok(Vec::new()),
        _ => host.mount_references(path),
    }
}
