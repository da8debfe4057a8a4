//! What the mock needs of the machines that it runs on: a place for data, and mounts.

pub(super) mod directory;
#[cfg(target_os = "linux")]
mod disk;
pub(super) mod emulated;
#[cfg(target_os = "linux")]
mod fuse;
#[cfg(target_os = "linux")]
pub(super) mod kernel;
#[cfg(target_os = "linux")]
mod loops;
#[cfg(target_os = "linux")]
mod mount_table;
pub(super) mod no_storage;
pub(super) mod paths;
#[cfg(target_os = "linux")]
mod program;

use std::borrow::Cow;

use csilab_sim::Host;
use csilab_sim::host::PathError;
use tonic::Status;

use super::validate::Access;

/// What a mock with kernel mounts makes of a filesystem volume. `docs/disks.md` says what each needs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Backing {
    /// A bind mount of a directory.
    #[default]
    Directory,
    /// ext4 or XFS on a loop device. A block volume is then a loop device too.
    Disk,
    /// A directory that `bindfs` serves through FUSE.
    Fuse,
}

/// The unit of snapshot metadata, in bytes.
pub(super) const BLOCK: usize = 4096;
/// A directory that belongs to its group: setgid, and writable by the group.
const GROUP_MODE: u32 = 0o2775;

/// Holds the data of volumes and snapshots, by ID: a directory, or a file for a block volume.
///
/// Neither is a mount of its own, which would be a reference that blocks every unstage.
pub(super) trait Storage: Send + Sync {
    fn path(&self, id: &str) -> String;
    /// Has the volume keep its data in a directory that others have too. Only emulated storage can.
    fn put_on_share(&self, _id: &str, _share: &str) {}
    /// Makes blank data, or leaves that to [`Storage::prepare`].
    fn create(&self, id: &str, block: bool) -> Result<(), PathError>;
    /// Makes the data ready to be mounted.
    fn prepare(&self, id: &str, is_file: bool, size: i64) -> Result<(), Status>;
    fn resize(&self, id: &str, size: i64) -> Result<(), Status>;
    /// Leaves nothing at `to` if it fails.
    fn copy(&self, from: &str, to: &str, block: bool) -> Result<(), Status>;
    fn remove(&self, id: &str) -> Result<(), Status>;
    /// Every path in the data, in order, with its length; 0 for anything but a file.
    fn entries(&self, id: &str) -> Result<Vec<(String, u64)>, Status>;
    /// Shows each [`BLOCK`] of a file with its offset. It may leave out holes.
    fn read_blocks(&self, path: &str, visit: &mut dyn FnMut(u64, &[u8])) -> Result<(), Status>;
}

/// What is mounted at a path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Found {
    Nothing,
    Volume,
    Other,
}

/// One node's mounts. `backing` is the [path](Storage::path) of the volume in question.
pub(super) trait Mounter: Send + Sync {
    /// The emulated node, whose filesystems can stop answering.
    fn host(&self) -> Option<&Host> {
        None
    }
    /// True if in doubt.
    fn is_mounted(&self, path: &str) -> bool;
    /// A mount of the volume that is stale or half made is removed, so that it is made anew.
    fn examine(&self, path: &str, backing: &str, read_only: bool) -> Result<Found, Status>;
    fn bind(&self, source: &str, target: &str, read_only: bool) -> Result<(), Status>;
    /// Mounts the volume's data itself, where [`Mounter::bind`] repeats a mount of it.
    fn mount(&self, backing: &str, target: &str, _: &Access, read_only: bool) -> Result<(), Status> {
        self.bind(backing, target, read_only)
    }
    /// Whether `path` is a mount whose FUSE daemon has gone.
    fn is_dead(&self, _path: &str) -> bool {
        false
    }
    /// Says [`Found::Other`] if it left a stranger's mount alone.
    fn unmount(&self, path: &str, backing: &str) -> Result<Found, Status>;
    /// Says whether it had to be made.
    fn make_target(&self, path: &str, block: bool) -> Result<bool, Status>;
    fn remove_target(&self, path: &str) -> Result<(), Status>;
    fn give_to_group(&self, root: &str, group: u32) -> Result<(), Status>;
    /// Makes the volume's devices and filesystem show its new size.
    fn refresh_size(&self, _backing: &str) -> Result<(), Status> {
        Ok(())
    }
    /// Frees the devices that a kill has left to a volume, before its data goes.
    fn release(&self, _backing: &str) -> Result<(), Status> {
        Ok(())
    }
}

/// Callers choose the IDs of inline volumes, and an ID must not lead out of the directory.
fn file_name(id: &str) -> Cow<'_, str> {
    match id.bytes().any(|byte| b"%/.".contains(&byte)) {
        true => id.replace('%', "%25").replace('/', "%2F").replace('.', "%2E").into(),
        false => id.into(),
    }
}

/// Turns a failure of this machine into the driver's answer.
fn failed<E: Into<std::io::Error>>(action: &str, path: impl AsRef<std::path::Path>) -> impl FnOnce(E) -> Status {
    move |error| Status::internal(format!("{action} {}: {}", path.as_ref().display(), error.into()))
}
