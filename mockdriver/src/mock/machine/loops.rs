//! Loop devices, through `losetup`. Each publish gets its own: only the device itself can be made read-only.

use std::process::{Command, Stdio};
use std::{fs, io};

use rustix::fs::{FileType, Statx};
use tonic::Status;

use super::failed;

pub(super) struct Device {
    pub path: String,
    /// The file that holds its data.
    pub file: String,
}

fn losetup(arguments: &[&str]) -> io::Result<String> {
    let output = Command::new("losetup").args(arguments).stdin(Stdio::null()).output()?;
    let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(io::Error::other(text(&output.stderr))) }
}

/// Fails unless this process can get a loop device.
pub(super) fn check() -> io::Result<()> {
    let usable = losetup(&["--find"]).and_then(|free| fs::File::options().write(true).open(free));
    usable.map(drop).map_err(|error| io::Error::other(format!("loop devices need losetup and real root: {error}")))
}

/// Gives the new device's path.
pub(super) fn attach(file: &str, read_only: bool) -> Result<String, Status> {
    let arguments = ["--read-only", "--find", "--show", file];
    losetup(&arguments[usize::from(!read_only)..]).map_err(failed("losetup", file))
}

pub(super) fn detach(device: &str) -> Result<(), Status> {
    losetup(&["--detach", device]).map(drop).map_err(failed("losetup --detach", device))
}

pub(super) fn refresh_size(device: &str) -> Result<(), Status> {
    losetup(&["--set-capacity", device]).map(drop).map_err(failed("losetup --set-capacity", device))
}

/// The loop device that `node` stands for, if it is one.
pub(super) fn behind(node: &Statx) -> Option<Device> {
    if FileType::from_raw_mode(node.stx_mode.into()) != FileType::BlockDevice {
        return None;
    }
    let directory = fs::canonicalize(format!("/sys/dev/block/{}:{}", node.stx_rdev_major, node.stx_rdev_minor)).ok()?;
    let file = fs::read_to_string(directory.join("loop/backing_file")).ok()?;
    Some(Device { path: format!("/dev/{}", directory.file_name()?.to_str()?), file: file.strip_suffix('\n')?.into() })
}
