//! Loop devices. They belong to no namespace, so they are all that a killed run can leave behind.
//!
//! Every device of a run, be it the mock's, a driver's or the kubelet's, is backed by a file on the run's own tmpfs.
//! One more device marks that tmpfs as a cluster's, and the run holds it open exclusively for as long as it lives.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::process::{Command, Stdio};

use rustix::fs::{CWD, FileType, Mode, OFlags};
use serde::Deserialize;

const MARKER: &str = "csilab-cluster-of-";
/// Enough for ext4. The file is sparse.
const SIZE: u64 = 16 << 20;

#[derive(Deserialize)]
struct Listing {
    loopdevices: Vec<Device>,
}

#[derive(Deserialize)]
struct Device {
    name: String,
    #[serde(rename = "back-file")]
    file: Option<String>,
    #[serde(rename = "back-maj:min")]
    filesystem: Option<String>,
}

fn losetup(arguments: &[&str]) -> io::Result<String> {
    let program = crate::install::find("losetup").ok_or(io::ErrorKind::NotFound)?;
    let output = Command::new(program).args(arguments).stdin(Stdio::null()).output()?;
    let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(io::Error::other(text(&output.stderr))) }
}

fn attach(file: &str) -> io::Result<String> {
    File::create(file)?.set_len(SIZE)?;
    losetup(&["--find", "--show", file])
}

fn claim(device: &str) -> io::Result<File> {
    File::options().read(true).custom_flags(OFlags::EXCL.bits() as i32).open(device)
}

/// The mark of a live run. Dropping it frees the run's devices.
pub(crate) struct Devices(Option<File>);

impl Devices {
    /// Marks the filesystem of `directory`.
    pub fn mark(directory: &str) -> io::Result<Devices> {
        // It gets its telling name only once it is held, or another run could take it for abandoned.
        let file = format!("{directory}/marker");
        let held = claim(&attach(&file)?)?;
        fs::rename(file, format!("{directory}/{MARKER}{}", std::process::id()))?;
        Ok(Devices(Some(held)))
    }

    /// Makes a blank block device, with its node at `path`.
    pub fn make(&self, path: &str) -> io::Result<()> {
        let file = format!("{path}.img");
        // A device that had this path before keeps its own file.
        fs::remove_file(&file).ok();
        let number = fs::metadata(attach(&file)?)?.rdev();
        Ok(rustix::fs::mknodat(CWD, path, FileType::BlockDevice, Mode::from(0o660), number)?)
    }
}

impl Drop for Devices {
    fn drop(&mut self) {
        self.0.take();
        free_abandoned();
    }
}

/// Detaches the devices of runs that have ended, and says how many there were.
pub fn free_abandoned() -> usize {
    free(|marker| claim(&marker.name).ok().map(Some))
}

/// Detaches those of this process's own runs, because it is about to exit. One that is in use goes when it is closed.
pub fn free_own() {
    let name = format!("{MARKER}{}", std::process::id());
    free(|marker| marker.file.as_ref().filter(|file| file.ends_with(&name)).map(|_| None));
}

/// `take` picks the markers. While what it returns is open, no other process frees the same devices.
fn free(take: impl Fn(&Device) -> Option<Option<File>>) -> usize {
    let list = || {
        let listing = losetup(&["--list", "--json", "--output", "NAME,BACK-FILE,BACK-MAJ:MIN"]).unwrap_or_default();
        serde_json::from_str(&listing).map_or(Vec::new(), |listing: Listing| listing.loopdevices)
    };
    let is_marker = |device: &Device| device.file.as_ref().is_some_and(|file| file.contains(MARKER));
    let mut freed = 0;
    for marker in list().into_iter().filter(is_marker) {
        let Some(_held) = take(&marker) else { continue };
        // A number is soon given out again, so only a list made now can be trusted.
        let mut devices = list();
        devices.retain(|device| device.filesystem.is_some() && device.filesystem == marker.filesystem);
        if devices.iter().any(|device| device.name == marker.name && device.file == marker.file) {
            // The marker goes last, so that a kill in here loses nothing.
            devices.sort_by_key(is_marker);
            freed += devices.iter().filter(|device| losetup(&["--detach", &device.name]).is_ok()).count();
        }
    }
    freed
}
