//! Real bind mounts in this process's own mount namespace.
//!
//! It keeps no table: other programs mount here too, and the mounts outlive the process.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;

use rustix::fs::{AtFlags, CWD, StatVfsMountFlags, Statx, StatxAttributes, StatxFlags};
use rustix::io::Errno;
use rustix::mount::{self, MountFlags, OpenTreeFlags, UnmountFlags};
use tonic::Status;

use super::{Found, GROUP_MODE, Mounter, failed, loops, paths};

pub(in crate::mock) struct Kernel {
    /// Whether a block volume is published as a loop device, or as its plain file.
    loop_devices: bool,
    /// Whether to run `mount` and `umount`, or to make their system calls.
    programs: bool,
}

impl Kernel {
    /// Fails unless this process may mount, without mounting anything where others could see it.
    pub fn new(directory: &str, loop_devices: bool, programs: bool) -> io::Result<Kernel> {
        mount::open_tree(CWD, directory, OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC)?;
        if !stat(directory)?.stx_attributes_mask.contains(StatxAttributes::MOUNT_ROOT) {
            return Err(io::Error::other("Linux 5.8 or later is needed"));
        }
        if loop_devices {
            loops::check()?;
        }
        Ok(Kernel { loop_devices, programs })
    }

    fn bind_path(&self, source: &str, target: &str, read_only: bool) -> Result<(), Status> {
        match self.programs {
            true => run("mount", &["--bind", "--", source, target])?,
            false => mount::mount_bind(source, target).map_err(failed("mount", target))?,
        }
        if read_only {
            make_read_only(target).inspect_err(|_| _ = mount::unmount(target, UnmountFlags::DETACH))?;
        }
        Ok(())
    }
}

fn stat(path: &str) -> Result<Statx, Errno> {
    rustix::fs::statx(CWD, path, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::INO | StatxFlags::TYPE)
}

/// The root of the top mount at `path`, if there is one.
fn mount_at(path: &str) -> Result<Option<Statx>, Status> {
    match stat(path) {
        Ok(found) => Ok(found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT).then_some(found)),
        Err(Errno::NOENT | Errno::NOTDIR) => Ok(None),
        Err(errno) => Err(failed("stat", path)(errno)),
    }
}

fn found_at(path: &str, backing: &str) -> Result<Found, Status> {
    let identity = |file: Statx| (file.stx_dev_major, file.stx_dev_minor, file.stx_ino);
    let Some(mounted) = mount_at(path)? else { return Ok(Found::Nothing) };
    let is_ours = stat(backing).ok().map(identity) == Some(identity(mounted))
        || loops::behind(&mounted).is_some_and(|device| device.file == backing);
    Ok(if is_ours { Found::Volume } else { Found::Other })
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

fn run(program: &str, arguments: &[&str]) -> Result<(), Status> {
    let output = std::process::Command::new(program).args(arguments).output().map_err(failed("run", program))?;
    let failure =
        || format!("{program} failed ({}): {}", output.status, String::from_utf8_lossy(&output.stderr).trim());
    if output.status.success() { Ok(()) } else { Err(Status::internal(failure())) }
}

fn loop_at(path: &str) -> Result<Option<loops::Device>, Status> {
    Ok(mount_at(path)?.as_ref().and_then(loops::behind))
}

impl Mounter for Kernel {
    fn is_mounted(&self, path: &str) -> bool {
        !matches!(mount_at(path), Ok(None))
    }

    fn examine(&self, path: &str, backing: &str, read_only: bool) -> Result<Found, Status> {
        let found = found_at(path, backing)?;
        // A kill can come between the bind and the remount.
        if found == Found::Volume && read_only && !flags_at(path)?.contains(StatVfsMountFlags::RDONLY) {
            return self.unmount(path, backing).and_then(|_| found_at(path, backing));
        }
        Ok(found)
    }

    fn bind(&self, source: &str, target: &str, read_only: bool) -> Result<(), Status> {
        // The kernel would follow a link, and nothing else here does.
        if fs::symlink_metadata(target).is_ok_and(|target| target.is_symlink()) {
            return Err(Status::invalid_argument(format!("{target} is a symbolic link")));
        }
        if !(self.loop_devices && std::path::Path::new(source).is_file()) {
            return self.bind_path(source, target, read_only);
        }
        let device = loops::attach(source, read_only)?;
        self.bind_path(&device, target, read_only).inspect_err(|_| drop(loops::detach(&device)))
    }

    fn unmount(&self, path: &str, backing: &str) -> Result<Found, Status> {
        let found = found_at(path, backing)?;
        if found == Found::Volume {
            let device = loop_at(path)?;
            match self.programs {
                true => run("umount", &["--", path])?,
                false => mount::unmount(path, UnmountFlags::NOFOLLOW).map_err(failed("umount", path))?,
            }
            device.map(|device| loops::detach(&device.path)).transpose()?;
        }
        Ok(found)
    }

    fn make_target(&self, path: &str, block: bool) -> Result<bool, Status> {
        paths::make_target(path, block)
    }

    fn remove_target(&self, path: &str) -> Result<(), Status> {
        paths::remove_target(path)
    }

    fn refresh_size(&self, path: &str) -> Result<(), Status> {
        loop_at(path)?.map_or(Ok(()), |device| loops::refresh_size(&device.path))
    }

    fn give_to_group(&self, backing: &str, group: u32) -> Result<(), Status> {
        match std::os::unix::fs::chown(backing, None, Some(group)) {
            // A user namespace has only the caller's own group. The directory stays open to all instead.
            Err(error) if error.kind() == io::ErrorKind::InvalidInput => Ok(()),
            changed => changed
                .and_then(|()| fs::set_permissions(backing, Permissions::from_mode(GROUP_MODE)))
                .map_err(failed("chown", backing)),
        }
    }
}
