//! Real mounts in this process's own mount namespace.
//!
//! It keeps no table: other programs mount here too, and the mounts outlive the process.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;

use rustix::fs::{AtFlags, CWD, FileType, StatVfsMountFlags, Statx, StatxAttributes, StatxFlags};
use rustix::io::Errno;
use rustix::mount::{self, MountFlags, OpenTreeFlags, UnmountFlags};
use tonic::Status;

use super::loops::{self, Device};
use super::program::run;
use super::{Backing, Found, GROUP_MODE, Mounter, disk, failed, fuse, paths};
use crate::mock::validate::Access;
use crate::mock::{DriverFlaw, Placement};

pub(in crate::mock) struct Kernel {
    /// Whether a block volume is published as a loop device, or as its plain file.
    loop_devices: bool,
    /// Whether to run `mount` and `umount`, or to make their system calls.
    programs: bool,
    backing: Backing,
    flaws: BTreeSet<DriverFlaw>,
}

impl Kernel {
    /// Fails unless this process may mount, without mounting anything where others could see it.
    pub fn new(directory: &str, at: &Placement, flaws: BTreeSet<DriverFlaw>) -> io::Result<Kernel> {
        mount::open_tree(CWD, directory, OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC)?;
        if !stat(directory)?.stx_attributes_mask.contains(StatxAttributes::MOUNT_ROOT) {
            return Err(io::Error::other("Linux 5.8 or later is needed"));
        }
        let loop_devices = at.loop_devices || at.backing == Backing::Disk;
        if loop_devices {
            loops::check()?;
        }
        if at.backing == Backing::Fuse {
            let needs = |status: Status| io::Error::other(format!("FUSE needs bindfs: {}", status.message()));
            run("bindfs", &["--version"]).map_err(needs)?;
        }
        Ok(Kernel { loop_devices, programs: at.mount_programs, backing: at.backing, flaws })
    }

    fn bind_path(&self, source: &str, target: &str) -> Result<(), Status> {
        match self.programs {
            true => run("mount", &["--bind", "--", source, target]).map(drop),
            false => mount::mount_bind(source, target).map_err(failed("mount", target)),
        }
    }

    fn devices(&self, backing: &str) -> Result<Vec<Device>, Status> {
        if self.loop_devices { loops::of(backing) } else { Ok(Vec::new()) }
    }

    /// Two devices of one file have a cache each, so all who can share one do.
    fn mount_device(&self, file: &str, target: &str, access: &Access, read_only: bool) -> Result<(), Status> {
        // A bind of a device is writable unless the device is not. It does not hold it, so each node needs its own.
        let read_only = read_only && access.block;
        let is_here = |device: &Device| device.mounts().is_ok_and(|mounts| !mounts.is_empty());
        let shared =
            loops::of(file)?.into_iter().find(|it| it.read_only == read_only && (!access.block || is_here(it)));
        let device = shared.map_or_else(|| loops::attach(file, read_only), Ok)?;
        let mounted = match access.block {
            true => device.refresh_size().and_then(|()| self.bind_path(&device.path, target)),
            false => disk::format_and_mount(&device, target, &access.fs_type, &self.flaws),
        };
        mounted.inspect_err(|_| drop(device.detach_if_unused()))
    }

    fn found_at(&self, path: &str, backing: &str) -> Result<Found, Status> {
        let identity = |file: Statx| (file.stx_dev_major, file.stx_dev_minor, file.stx_ino);
        let Some(mounted) = mount_at(path)? else { return Ok(Found::Nothing) };
        let (major, minor) = match FileType::from_raw_mode(mounted.stx_mode.into()) {
            FileType::BlockDevice => (mounted.stx_rdev_major, mounted.stx_rdev_minor),
            _ => (mounted.stx_dev_major, mounted.stx_dev_minor),
        };
        let number = format!("{major}:{minor}");
        let is_ours = stat(backing).ok().map(identity) == Some(identity(mounted))
            || major == loops::MAJOR && self.devices(backing)?.iter().any(|device| device.number == number)
            || self.backing == Backing::Fuse && fuse::serves(&number, backing)?;
        Ok(if is_ours { Found::Volume } else { Found::Other })
    }
}

/// Runs what mounts at `target`, and leaves nothing half made there.
fn mount_whole(target: &str, read_only: bool, work: impl FnOnce() -> Result<(), Status>) -> Result<(), Status> {
    // The kernel would follow a link, and nothing else here does.
    if fs::symlink_metadata(target).is_ok_and(|target| target.is_symlink()) {
        return Err(Status::invalid_argument(format!("{target} is a symbolic link")));
    }
    let top = || mount_at(target).ok().flatten().map(|it| it.stx_mnt_id);
    let before = top();
    let made = work().and_then(|()| if read_only { make_read_only(target) } else { Ok(()) });
    made.inspect_err(|_| _ = (top() != before).then(|| mount::unmount(target, UnmountFlags::DETACH)))
}

/// It does not ask a FUSE daemon, which may be dead.
fn stat(path: &str) -> Result<Statx, Errno> {
    let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::STATX_DONT_SYNC;
    rustix::fs::statx(CWD, path, flags, StatxFlags::INO | StatxFlags::TYPE | StatxFlags::MNT_ID)
}

/// The root of the top mount at `path`, if there is one.
fn mount_at(path: &str) -> Result<Option<Statx>, Status> {
    match stat(path) {
        Ok(found) => Ok(found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT).then_some(found)),
        Err(Errno::NOENT | Errno::NOTDIR) => Ok(None),
        Err(errno) => Err(failed("stat", path)(errno)),
    }
}

fn flags_at(path: &str) -> Result<StatVfsMountFlags, Status> {
    Ok(rustix::fs::statvfs(path).map_err(failed("statfs", path))?.f_flag)
}

fn make_read_only(path: &str) -> Result<(), Status> {
    // A remount sets every flag, and in a user namespace it may not clear those that the mount inherited.
    let current = flags_at(path)?;
    let kept = [
        (StatVfsMountFlags::NOSUID, MountFlags::NOSUID),
        (StatVfsMountFlags::NODEV, MountFlags::NODEV),
        (StatVfsMountFlags::NOEXEC, MountFlags::NOEXEC),
    ];
    let kept: MountFlags = kept.into_iter().filter(|(has, _)| current.contains(*has)).map(|(_, flag)| flag).collect();
    mount::mount_remount(path, MountFlags::BIND | MountFlags::RDONLY | kept, "").map_err(failed("remount", path))
}

impl Mounter for Kernel {
    fn is_mounted(&self, path: &str) -> bool {
        !matches!(mount_at(path), Ok(None))
    }

    fn examine(&self, path: &str, backing: &str, read_only: bool) -> Result<Found, Status> {
        let found = self.found_at(path, backing)?;
        // A kill can come between the bind and the remount.
        let is_half_made = || flags_at(path).map(|flags| !flags.contains(StatVfsMountFlags::RDONLY));
        if found == Found::Volume && (self.is_dead(path) || read_only && is_half_made()?) {
            return self.unmount(path, backing).and_then(|_| self.found_at(path, backing));
        }
        Ok(found)
    }

    fn bind(&self, source: &str, target: &str, read_only: bool) -> Result<(), Status> {
        mount_whole(target, read_only, || self.bind_path(source, target))
    }

    fn mount(&self, backing: &str, target: &str, access: &Access, read_only: bool) -> Result<(), Status> {
        mount_whole(target, read_only, || match std::path::Path::new(backing).is_file() {
            true if self.loop_devices => self.mount_device(backing, target, access, read_only),
            false if self.backing == Backing::Fuse => fuse::mount(backing, target),
            _ => self.bind_path(backing, target),
        })
    }

    fn is_dead(&self, path: &str) -> bool {
        self.backing == Backing::Fuse && fuse::is_dead(path)
    }

    fn unmount(&self, path: &str, backing: &str) -> Result<Found, Status> {
        let found = self.found_at(path, backing)?;
        if found == Found::Volume {
            let mut devices = self.devices(backing)?;
            devices.retain(|device| device.mounts().is_ok_and(|mounts| !mounts.is_empty()));
            match self.programs {
                true => drop(run("umount", &["--", path])?),
                false => mount::unmount(path, UnmountFlags::NOFOLLOW).map_err(failed("umount", path))?,
            }
            devices.into_iter().try_for_each(Device::detach_if_unused)?;
        }
        Ok(found)
    }

    fn make_target(&self, path: &str, block: bool) -> Result<bool, Status> {
        paths::make_target(path, block)
    }

    fn remove_target(&self, path: &str) -> Result<(), Status> {
        paths::remove_target(path)
    }

    fn refresh_size(&self, backing: &str) -> Result<(), Status> {
        self.devices(backing)?.iter().try_for_each(disk::grow)
    }

    fn release(&self, backing: &str) -> Result<(), Status> {
        self.devices(backing)?.into_iter().try_for_each(Device::detach)
    }

    fn give_to_group(&self, root: &str, group: u32) -> Result<(), Status> {
        match std::os::unix::fs::chown(root, None, Some(group)) {
            // A user namespace has only the caller's own group. The directory stays open to all instead.
            Err(error) if error.kind() == io::ErrorKind::InvalidInput => Ok(()),
            changed => changed
                .and_then(|()| fs::set_permissions(root, Permissions::from_mode(GROUP_MODE)))
                .map_err(failed("chown", root)),
        }
    }
}
