//! Block devices and file ownership. Real ones need real root, and a trace must not depend on who runs it.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use super::{Errno, FileId, FileKind, Host, PathError, Result, Stat};

const SETGID: u32 = 0o2000;

/// A file's group and permission bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ownership {
    /// The group ID.
    pub group: u32,
    /// The permission bits, setgid included.
    pub mode: u32,
}

type MakeDevice = Arc<dyn Fn(&str) -> io::Result<()> + Send + Sync>;

#[derive(Default)]
pub(super) struct Emulated {
    /// Set where a real kubelet runs, and so nothing is emulated.
    pub make_device: Option<MakeDevice>,
    /// Each device's own path.
    devices: BTreeMap<FileId, String>,
    owners: BTreeMap<FileId, Ownership>,
}

impl Emulated {
    pub(super) fn adjust(&self, stat: Stat) -> Stat {
        if self.devices.contains_key(&stat.id) { Stat { kind: FileKind::Device, ..stat } } else { stat }
    }

    pub(super) fn ownership(&self, stat: Stat) -> Ownership {
        let mode = if stat.kind == FileKind::Directory { 0o755 } else { 0o644 };
        self.owners.get(&stat.id).copied().unwrap_or(Ownership { group: 0, mode })
    }

    /// A new entry of a setgid directory takes its group, and a new directory the bit too.
    pub(super) fn inherit(&mut self, parent: Stat, child: Stat) {
        let Ownership { group, mode } = self.ownership(parent);
        if mode & SETGID != 0 {
            let bit = if child.kind == FileKind::Directory { SETGID } else { 0 };
            self.owners.insert(child.id, Ownership { group, mode: self.ownership(child).mode | bit });
        }
    }
}

impl Host {
    pub(super) fn is_real(&self) -> bool {
        self.machine.emulated.lock().make_device.is_some()
    }

    /// Runs what may make `path`, and gives a new entry what its directory passes on.
    pub(super) fn inheriting(&self, path: &str, make: impl FnOnce() -> Result<()>) -> Result<()> {
        let has_owners = !self.machine.emulated.lock().owners.is_empty();
        let passes_on = |parent: &Stat| self.machine.emulated.lock().ownership(*parent).mode & SETGID != 0;
        let parent = has_owners.then(|| self.stat(super::parent(path)).ok()).flatten();
        let heritage = parent.filter(|parent| passes_on(parent) && self.lstat(path).is_err());
        make()?;
        if let Some(parent) = heritage
            && let Ok(child) = self.lstat(path)
        {
            self.machine.emulated.lock().inherit(parent, child);
        }
        Ok(())
    }

    /// Makes a blank block device at `path`: a file that this host reports as a device.
    pub fn create_device(&self, path: &str) -> Result<()> {
        let make_device = self.machine.emulated.lock().make_device.clone();
        if let Some(make) = make_device {
            let failure = |error: io::Error| {
                tracing::warn!("cannot make the block device {path}: {error}");
                PathError::new("losetup", path, Errno::ENODEV)
            };
            return if self.lstat(path).is_ok() { Ok(()) } else { make(path).map_err(failure) };
        }
        self.write(path, b"")?;
        let id = self.stat(path)?.id;
        self.machine.emulated.lock().devices.insert(id, path.into());
        Ok(())
    }

    /// The directory that stands for the filesystem on `device`. It exists once the device has been formatted.
    pub fn filesystem_on(&self, device: &str) -> Result<String> {
        let id = self.stat(device)?.id;
        let path = self.machine.emulated.lock().devices.get(&id).map(|path| format!("{path}.fs"));
        path.ok_or_else(|| PathError::new("mount", device, Errno::ENOTBLK))
    }

    /// Mounts the filesystem on `device` at `target`, formatting a blank device first.
    pub fn format_and_mount(&self, device: &str, target: &str, read_only: bool) -> Result<()> {
        let filesystem = self.filesystem_on(device)?;
        self.mkdir_all(&filesystem)?;
        self.bind(&filesystem, target, read_only)
    }

    /// The device whose filesystem is mounted at `path`, if any is.
    pub fn device_mounted_at(&self, path: &str) -> Result<Option<String>> {
        let id = self.stat(path)?.id;
        let devices: Vec<String> = self.machine.emulated.lock().devices.values().cloned().collect();
        let holds_it =
            |device: &String| self.filesystem_on(device).and_then(|fs| self.stat(&fs)).is_ok_and(|fs| fs.id == id);
        Ok(devices.into_iter().find(holds_it))
    }

    /// The group and mode of `path` itself.
    pub fn ownership(&self, path: &str) -> Result<Ownership> {
        let stat = self.lstat(path)?;
        if self.is_real() && stat.kind != FileKind::Link {
            return self.real_ownership(path);
        }
        Ok(self.machine.emulated.lock().ownership(stat))
    }

    /// Sets the group and mode of `path` itself.
    pub fn set_ownership(&self, path: &str, ownership: Ownership) -> Result<()> {
        let stat = self.lstat(path)?;
        if stat.kind != FileKind::Link && self.is_read_only(path)? {
            return Err(PathError::new("lchown", path, Errno::EROFS));
        } else if self.is_real() && stat.kind != FileKind::Link {
            return self.look("chown", path, |backend| backend.set_ownership(self.index, path, ownership));
        }
        self.machine.emulated.lock().owners.insert(stat.id, ownership);
        Ok(())
    }
}
