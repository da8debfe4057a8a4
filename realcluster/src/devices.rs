//! The block devices of the mock's volumes and of local ones. Each is a loop device, which the host frees with the run.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::process::{Command, Stdio};

use rustix::fs::{CWD, FileType, Mode};

/// Enough for ext4. The file is sparse.
const SIZE: u64 = 16 << 20;

fn losetup(arguments: &[&str]) -> io::Result<String> {
    let program = crate::install::find("losetup").ok_or(io::ErrorKind::NotFound)?;
    let output = Command::new(program).args(arguments).stdin(Stdio::null()).output()?;
    let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(io::Error::other(text(&output.stderr))) }
}

/// Fails unless this machine has a device to give.
pub(crate) fn check() -> io::Result<()> {
    losetup(&["--find"]).map(drop)
}

/// Makes a blank block device, with its node at `path`, which must be in the run's tmpfs.
pub(crate) fn make(path: &str) -> io::Result<()> {
    let file = format!("{path}.img");
    // A device that had this path before keeps its own file.
    fs::remove_file(&file).ok();
    File::create(&file)?.set_len(SIZE)?;
    let number = fs::metadata(losetup(&["--find", "--show", &file])?)?.rdev();
    Ok(rustix::fs::mknodat(CWD, path, FileType::BlockDevice, Mode::from(0o660), number)?)
}
