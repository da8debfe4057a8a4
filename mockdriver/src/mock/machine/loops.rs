//! Loop devices, through `losetup`.
//!
//! They are known by their file's inode: in another mount namespace its path means something else. Other programs take
//! each number as soon as it is free, so a device is acted on only while it is held open, which keeps it attached.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;

use rustix::fs::{major, minor};
use tonic::Status;

use super::failed;
use super::mount_table::{self, Row};
use super::program::run;

pub(super) const MAJOR: u32 = 7;

pub(super) struct Device {
    pub path: String,
    /// As `major:minor`.
    pub number: String,
    pub read_only: bool,
    _open: File,
}

/// Fails unless this process can get a loop device.
pub(super) fn check() -> io::Result<()> {
    let free = run("losetup", &["--find"]).map_err(|status| io::Error::other(status.message().to_owned()));
    let usable = free.and_then(|_| File::options().write(true).open("/dev/loop-control"));
    usable.map(drop).map_err(|error| io::Error::other(format!("loop devices need losetup and real root: {error}")))
}

fn number(device: u64) -> String {
    format!("{}:{}", major(device), minor(device))
}

/// The devices that `file` has, on this node or on another that shares the kernel.
pub(super) fn of(file: &str) -> Result<Vec<Device>, Status> {
    let Some(own) = fs::metadata(file).ok().filter(fs::Metadata::is_file) else { return Ok(Vec::new()) };
    let list = || -> Result<Vec<(String, bool)>, Status> {
        let columns = "NAME,RO,BACK-MAJ:MIN,BACK-INO";
        let listing = run("losetup", &["--list", "--noheadings", "--output", columns, "--associated", file])?;
        let parse = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [path, read_only, device, inode] if device == number(own.dev()) && inode.parse() == Ok(own.ino()) => {
                Some((path.to_owned(), read_only == "1"))
            }
            _ => None,
        };
        Ok(listing.lines().filter_map(parse).collect())
    };
    let mut devices: Vec<_> = list()?.into_iter().filter_map(|(path, ro)| Device::open(path, ro).ok()).collect();
    if !devices.is_empty() {
        let still = list()?;
        devices.retain(|device| still.contains(&(device.path.clone(), device.read_only)));
    }
    Ok(devices)
}

pub(super) fn attach(file: &str, read_only: bool) -> Result<Device, Status> {
    let arguments = ["--read-only", "--find", "--show", file];
    let path = run("losetup", &arguments[usize::from(!read_only)..])?;
    Device::open(path.clone(), read_only).map_err(failed("open", path))
}

impl Device {
    fn open(path: String, read_only: bool) -> io::Result<Device> {
        let open = File::open(&path)?;
        Ok(Device { number: number(open.metadata()?.rdev()), path, read_only, _open: open })
    }

    /// This node's mounts of its filesystem, or of the device itself.
    pub fn mounts(&self) -> Result<Vec<Row>, Status> {
        let name = self.path.trim_start_matches("/dev");
        let shows_it = |row: &Row| row.device == self.number || row.root == name || row.root == self.path;
        Ok(mount_table::rows()?.into_iter().filter(shows_it).collect())
    }

    /// If a filesystem on it is still in use, it goes when that does.
    pub fn detach(self) -> Result<(), Status> {
        run("losetup", &["--detach", &self.path]).map(drop)
    }

    pub fn detach_if_unused(self) -> Result<(), Status> {
        if self.mounts()?.is_empty() { self.detach() } else { Ok(()) }
    }

    pub fn refresh_size(&self) -> Result<(), Status> {
        run("losetup", &["--set-capacity", &self.path]).map(drop)
    }
}
