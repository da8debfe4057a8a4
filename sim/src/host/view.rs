//! What holds on to a mount: a container's view of it, or an open file.

use super::backend::{At, Backend, Handle};
use super::{Errno, Host, Ownership, PathError, Result, Stat, parent};

/// An open file or directory. Until it is dropped, its mount is busy.
pub struct OpenFile {
    host: Host,
    handle: Handle,
}

impl Drop for OpenFile {
    fn drop(&mut self) {
        self.host.machine.backend.lock().close(self.handle);
        self.host.changes().notify();
    }
}

/// A mount as a container sees it: as it was when the view was taken, and without keeping it busy.
///
/// Paths are relative to its root, which is the empty path, and cannot leave it, by `..` or by a link.
pub struct View {
    clone: OpenFile,
    read_only: bool,
}

impl Host {
    /// Opens `path`.
    pub fn open(&self, path: &str) -> Result<OpenFile> {
        let handle = self.look("open", path, |backend| backend.open(self.index, path))?;
        Ok(OpenFile { host: self.clone(), handle })
    }

    /// Takes a view of what is at `path` now.
    pub fn view(&self, path: &str, read_only: bool) -> Result<View> {
        let handle = self.look("open_tree", path, |backend| backend.clone_mount(self.index, path))?;
        Ok(View::new(self, handle, read_only))
    }
}

impl View {
    pub(super) fn new(host: &Host, handle: Handle, read_only: bool) -> View {
        View { clone: OpenFile { host: host.clone(), handle }, read_only }
    }

    /// Describes what `path` leads to.
    pub fn stat(&self, path: &str) -> Result<Stat> {
        let stat = self.call("stat", path, |backend, at| backend.stat(at, path, true))?;
        Ok(self.clone.host.machine.emulated.lock().adjust(stat))
    }

    /// The group and mode of what `path` leads to.
    pub fn ownership(&self, path: &str) -> Result<Ownership> {
        if self.clone.host.is_real() {
            return self.call("stat", path, |backend, at| backend.ownership(at, path));
        }
        let stat = self.stat(path)?;
        Ok(self.clone.host.machine.emulated.lock().ownership(stat))
    }

    /// A file's content.
    pub fn read(&self, path: &str) -> Result<Vec<u8>> {
        self.call("open", path, |backend, at| backend.read(at, path))
    }

    /// Creates or replaces a file, and makes any missing parents.
    pub fn write(&self, path: &str, content: &[u8]) -> Result<()> {
        if self.read_only {
            return Err(PathError::new("open", path, Errno::EROFS));
        }
        for directory in path.match_indices('/').map(|(end, _)| &path[..end]).filter(|path| self.stat(path).is_err()) {
            self.call("mkdir", directory, |backend, at| backend.mkdir(at, directory))?;
            self.inherit(directory)?;
        }
        let is_new = self.stat(path).is_err();
        self.call("open", path, |backend, at| backend.write(at, path, content))?;
        if is_new { self.inherit(path) } else { Ok(()) }
    }

    fn inherit(&self, path: &str) -> Result<()> {
        let (parent, child) = (self.stat(parent(path))?, self.stat(path)?);
        self.clone.host.machine.emulated.lock().inherit(parent, child);
        Ok(())
    }

    fn call<T>(
        &self,
        op: &'static str,
        path: &str,
        call: impl FnOnce(&mut dyn Backend, At) -> Result<T, Errno>,
    ) -> Result<T> {
        call(&mut **self.clone.host.machine.backend.lock(), At::Clone(self.clone.handle))
            .map_err(|errno| PathError::new(op, path, errno))
    }
}
