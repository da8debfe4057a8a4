//! The system calls that the kernel and the memory host both provide.

use super::{Errno, Ownership};

pub(super) type Result<T> = std::result::Result<T, Errno>;

/// Where a path starts.
#[derive(Clone, Copy, Debug)]
pub(super) enum At {
    /// At the root of the mount namespace of the node with this index.
    Node(usize),
    /// At a cloned mount. The path is relative, and may not leave it.
    Clone(Handle),
}

/// An open file or a cloned mount.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Handle(pub u64);

pub(super) trait Backend: Send {
    fn mkdir(&mut self, at: At, path: &str) -> Result<()>;
    fn write(&mut self, at: At, path: &str, content: &[u8]) -> Result<()>;
    fn read(&mut self, at: At, path: &str) -> Result<Vec<u8>>;
    fn stat(&mut self, at: At, path: &str, follow: bool) -> Result<Stat>;
    fn is_read_only(&mut self, node: usize, path: &str) -> Result<bool>;
    /// The names in a directory, sorted.
    fn list(&mut self, node: usize, path: &str) -> Result<Vec<String>>;
    fn rmdir(&mut self, node: usize, path: &str) -> Result<()>;
    fn unlink(&mut self, node: usize, path: &str) -> Result<()>;
    fn symlink(&mut self, node: usize, target: &str, path: &str) -> Result<()>;
    fn read_link(&mut self, node: usize, path: &str) -> Result<String>;
    fn bind(&mut self, node: usize, source: &str, target: &str, read_only: bool) -> Result<()>;
    fn unmount(&mut self, node: usize, path: &str, lazy: bool) -> Result<()>;
    /// The mounts below [`BASE`](super::BASE), oldest first.
    fn mount_table(&mut self, node: usize) -> Result<Vec<MountInfo>>;
    /// Opens a path, which keeps its mount busy.
    fn open(&mut self, node: usize, path: &str) -> Result<Handle>;
    /// Makes a detached copy of the mount at a path, which keeps nothing busy.
    fn clone_mount(&mut self, node: usize, path: &str) -> Result<Handle>;
    fn close(&mut self, handle: Handle);
    /// From now on only the methods above change anything.
    fn assume_undisturbed(&mut self) {}
    /// Shows a directory of the run at a path of the machine, on one node. Only the kernel can.
    fn graft(&mut self, _node: usize, _source: &str, _target: &str) -> Result<()> {
        Err(Errno::ENOSYS)
    }
    /// Makes a directory a shared mount, on one node. Only the kernel can.
    fn share(&mut self, _node: usize, _path: &str) -> Result<()> {
        Err(Errno::ENOSYS)
    }
    /// The group and mode that a file really has. Only the kernel knows.
    fn ownership(&mut self, _at: At, _path: &str) -> Result<Ownership> {
        Err(Errno::ENOSYS)
    }
    fn set_ownership(&mut self, _node: usize, _path: &str, _ownership: Ownership) -> Result<()> {
        Err(Errno::ENOSYS)
    }
    /// Opens a path in the machine's `/proc`, to serve as a cloned mount does. Only the kernel can.
    #[cfg_attr(not(all(target_os = "linux", feature = "realcluster")), allow(dead_code))]
    fn open_in_proc(&mut self, _path: &str) -> Result<Handle> {
        Err(Errno::ENOSYS)
    }
    /// In bytes. Only the kernel knows.
    fn filesystem_size(&mut self, _node: usize, _path: &str) -> Result<u64> {
        Err(Errno::ENOSYS)
    }
    /// This and the next five serve `disks`. Only the kernel has any.
    fn guard_loop_devices(&mut self, _node: usize) -> Result<()> {
        Ok(())
    }
    fn note_attaching(&mut self, _node: Option<usize>, _begins: bool) {}
    fn lose_loop_devices(&mut self, _node: usize) {}
    fn filesystems(&mut self, _node: usize) -> Result<Vec<Filesystem>> {
        Err(Errno::ENOSYS)
    }
    fn abort_fuse(&mut self, _node: usize, _path: &str) -> Result<()> {
        Err(Errno::ENOSYS)
    }
    fn shut_down(&mut self, _node: usize, _path: &str) -> Result<bool> {
        Err(Errno::ENOSYS)
    }
    /// Makes this thread's own system calls see a node's mounts. Only the kernel can.
    fn enter(&mut self, _node: usize) -> Result<()> {
        Err(Errno::ENOSYS)
    }
}

/// What a path is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stat {
    /// Its type.
    pub kind: FileKind,
    /// Its identity: two paths with the same `id` are the same file.
    pub id: FileId,
    /// Whether a mount begins here. A bind within one filesystem counts.
    pub is_mount_point: bool,
}

/// The type of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FileKind {
    /// A directory.
    Directory,
    /// A regular file, or anything that is none of the others.
    File,
    /// A symbolic link.
    Link,
    /// A block device, real or emulated.
    Device,
}

/// Identifies a file. The value differs between hosts, so keep it out of traces.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileId {
    pub(super) device: u64,
    pub(super) inode: u64,
}

/// One row of a node's mount table.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MountInfo {
    /// Where it is mounted.
    pub point: String,
    /// What is mounted, as a path within its filesystem.
    pub root: String,
    /// Whether the mount refuses writes.
    pub read_only: bool,
}

/// What is behind one of a node's mounts.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Filesystem {
    /// Where it is mounted.
    pub point: String,
    /// Its type, such as `ext4` or `fuse.rclone`.
    pub kind: String,
    /// Its `major:minor`, which all its mounts share. Keep it out of traces.
    pub device: String,
    /// Whether the mount is in one of the run's directories.
    pub is_the_runs: bool,
    /// Whether the kernel lets anyone in, whatever a file's owner and mode. Its server then decides.
    pub ignores_modes: bool,
}

impl Filesystem {
    /// Whether a process serves it.
    pub fn is_fuse(&self) -> bool {
        matches!(self.kind.split('.').next(), Some("fuse" | "fuseblk"))
    }
}
