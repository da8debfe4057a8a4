//! Files and directories.

use super::backend::At;
use super::{Errno, FileKind, Host, HostOp, IfExists, Ownership, PathError, Result, Stat, parent};
use crate::trace::SystemCall;

impl Host {
    /// Describes what `path` leads to, following links.
    pub fn stat(&self, path: &str) -> Result<Stat> {
        let stat = self.look("stat", path, |backend| backend.stat(At::Node(self.index), path, true))?;
        Ok(self.machine.emulated.lock().adjust(stat))
    }

    /// Describes `path` itself, even if it is a link.
    pub fn lstat(&self, path: &str) -> Result<Stat> {
        let stat = self.look("lstat", path, |backend| backend.stat(At::Node(self.index), path, false))?;
        Ok(self.machine.emulated.lock().adjust(stat))
    }

    /// The group and mode that the kernel has for `path`, which another process may have set. It fails in memory.
    pub fn real_ownership(&self, path: &str) -> Result<Ownership> {
        self.look("stat", path, |backend| backend.ownership(At::Node(self.index), path))
    }

    /// The size in bytes of the filesystem that holds `path`. It fails in memory.
    pub fn filesystem_size(&self, path: &str) -> Result<u64> {
        self.look("statfs", path, |backend| backend.filesystem_size(self.index, path))
    }

    /// The names in a directory, sorted.
    pub fn list(&self, path: &str) -> Result<Vec<String>> {
        self.look("open", path, |backend| backend.list(self.index, path))
    }

    /// The full paths of a directory's entries, sorted; none if it does not exist.
    pub fn children(&self, path: &str) -> Result<Vec<String>> {
        Ok(self.list(path).if_exists()?.iter().flatten().map(|name| [path, name].join("/")).collect())
    }

    /// A file's content.
    pub fn read(&self, path: &str) -> Result<Vec<u8>> {
        self.look("open", path, |backend| backend.read(At::Node(self.index), path))
    }

    /// Creates or replaces a file.
    pub fn write(&self, path: &str, content: &[u8]) -> Result<()> {
        self.inheriting(path, || {
            self.change((HostOp::Write, SystemCall::Open), path, |backend| {
                backend.write(At::Node(self.index), path, content)
            })
        })
    }

    /// Makes a symbolic link at `path`.
    pub fn symlink(&self, target: &str, path: &str) -> Result<()> {
        self.change((HostOp::Write, SystemCall::Symlink), path, |backend| backend.symlink(self.index, target, path))
    }

    /// A link's target.
    pub fn read_link(&self, path: &str) -> Result<String> {
        self.look("readlink", path, |backend| backend.read_link(self.index, path))
    }

    /// Makes one directory.
    pub fn mkdir(&self, path: &str) -> Result<()> {
        self.inheriting(path, || {
            self.change((HostOp::Mkdir, SystemCall::Mkdir), path, |backend| backend.mkdir(At::Node(self.index), path))
        })
    }

    /// Makes a directory and any missing parents, as Go's `os.MkdirAll` does.
    pub fn mkdir_all(&self, path: &str) -> Result<()> {
        match self.stat(path) {
            Ok(stat) if stat.kind == FileKind::Directory => Ok(()),
            Ok(_) => Err(PathError::new("mkdir", path, Errno::ENOTDIR)),
            // The real call finds the mount point's entry, though it cannot look inside.
            Err(error) if error.errno.is_corrupted_mount() && self.stat(parent(path)).is_ok() => {
                Err(PathError::new("mkdir", path, Errno::EEXIST))
            }
            Err(_) if parent(path).is_empty() => self.mkdir(path),
            Err(_) => self.mkdir_all(parent(path)).and_then(|()| self.mkdir(path)),
        }
    }

    /// Removes an empty directory.
    pub fn rmdir(&self, path: &str) -> Result<()> {
        self.change((HostOp::Rmdir, SystemCall::Remove), path, |backend| backend.rmdir(self.index, path))
    }

    /// Removes anything but a directory.
    pub fn unlink(&self, path: &str) -> Result<()> {
        self.change((HostOp::Unlink, SystemCall::Remove), path, |backend| backend.unlink(self.index, path))
    }

    /// Removes a file or an empty directory, as Go's `os.Remove` does.
    pub fn remove(&self, path: &str) -> Result<()> {
        match self.lstat(path).map_err(|error| PathError { op: "remove", ..error })?.kind {
            FileKind::Directory => self.rmdir(path),
            _ => self.unlink(path),
        }
    }

    /// Removes a tree, if it exists. It stops at the first error, and at a mount point, which it never enters.
    pub fn remove_all(&self, path: &str) -> Result<()> {
        match self.lstat(path).if_exists()? {
            None => Ok(()),
            Some(stat) if stat.is_mount_point => Err(PathError::new("remove", path, Errno::EBUSY)),
            Some(stat) if stat.kind == FileKind::Directory => {
                self.children(path)?.iter().try_for_each(|child| self.remove_all(child))?;
                self.rmdir(path)
            }
            Some(_) => self.unlink(path),
        }
    }
}
