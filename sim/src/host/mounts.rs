//! Bind mounts and the mount table.

use super::backend::At;
use super::foreign::is_private;
use super::{Errno, Host, HostOp, MountInfo, PathError, Result};
use crate::trace::{Record, SystemCall};

impl Host {
    /// Mounts `source` at `target`. A bind of a read-only mount is read-only too.
    pub fn bind(&self, source: &str, target: &str, read_only: bool) -> Result<()> {
        self.look("mount", source, |_| Ok(()))?;
        self.change((HostOp::Mount, SystemCall::Mount), target, |backend| {
            let id = backend.stat(At::Node(self.index), source, true).map(|stat| stat.id);
            backend.bind(self.index, source, target, read_only)?;
            self.node().mounts.lock().mounted(target, id?);
            Ok(())
        })?;
        let (node, source, path) = (self.name().into(), source.into(), target.into());
        self.machine.sim.trace().record(Record::Mount { node, by: self.actor, source, path, read_only });
        Ok(())
    }

    /// Removes the top mount at `path`, even a stale one. It fails while the mount is in use.
    pub fn unmount(&self, path: &str) -> Result<()> {
        self.unmount_with(path, false)
    }

    /// Removes the top mount at `path` and those inside it, in use or not.
    pub fn unmount_lazily(&self, path: &str) -> Result<()> {
        self.unmount_with(path, true)
    }

    fn unmount_with(&self, path: &str, lazy: bool) -> Result<()> {
        self.inject(HostOp::Unmount, SystemCall::Umount, path)?;
        let result = self.machine.backend.lock().unmount(self.index, path, lazy);
        result.map_err(|errno| PathError::new("umount", path, errno))?;
        self.node().mounts.lock().unmounted(path);
        self.changes().notify();
        self.machine.sim.trace().record(Record::Unmount {
            node: self.name().into(),
            by: self.actor,
            path: path.into(),
        });
        Ok(())
    }

    /// The node's mounts, oldest first, from the host's own table. The cost grows with their number.
    pub fn mount_table(&self) -> Result<Vec<MountInfo>> {
        self.consult_table("")?;
        self.real_table()
    }

    pub(super) fn real_table(&self) -> Result<Vec<MountInfo>> {
        self.look("open", MOUNTINFO, |backend| backend.mount_table(self.index))
    }

    /// How many mounts are stacked at `path`. Stale mounts count.
    pub fn mount_depth(&self, path: &str) -> Result<usize> {
        self.consult_table(path)?;
        if self.has_foreign_mounts() {
            return Ok(self.real_table()?.iter().filter(|row| row.point == path).count());
        }
        Ok(self.node().mounts.lock().depth(path))
    }

    /// The other places at which exactly the file or directory at `path` is mounted.
    pub fn mount_references(&self, path: &str) -> Result<Vec<String>> {
        let id = self.stat(path)?.id;
        self.consult_table(path)?;
        if self.has_foreign_mounts() {
            let points =
                self.real_table()?.into_iter().map(|row| row.point).filter(|point| point != path && !is_private(point));
            return Ok(points.filter(|point| self.stat(point).is_ok_and(|stat| stat.id == id)).collect());
        }
        Ok(self.node().mounts.lock().points_of(id).filter(|point| *point != path).cloned().collect())
    }

    /// Whether `path` lies on a read-only mount.
    pub fn is_read_only(&self, path: &str) -> Result<bool> {
        self.look("statfs", path, |backend| backend.is_read_only(self.index, path))
    }

    /// Makes every access through the top mount at `path` fail with `errno`, as when its server has gone.
    pub fn make_stale(&self, path: &str, errno: Errno) -> Result<()> {
        // A real kubelet's own mounts are not in the index.
        let is_unknown = self.is_real() && self.node().mounts.lock().depth(path) == 0;
        if is_unknown && self.stat(path)?.is_mount_point {
            let source = self.stat(path)?.id;
            self.node().mounts.lock().mounted(path, source);
        }
        self.node()
            .mounts
            .lock()
            .make_stale(path, errno)
            .map_err(|errno| PathError::new("find a mount at", path, errno))
    }

    /// Real programs read the table for each of these questions, so a fault on reading it applies.
    fn consult_table(&self, about: &str) -> Result<()> {
        self.inject(HostOp::ReadMountTable, SystemCall::ReadMountTable, about)
            .map_err(|error| PathError::new("open", MOUNTINFO, error.errno))
    }
}

const MOUNTINFO: &str = "/proc/self/mountinfo";
