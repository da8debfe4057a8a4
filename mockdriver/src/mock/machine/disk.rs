//! ext4 and XFS on a loop device: probes it, formats it only if it is blank, checks it, mounts it and grows it.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use tonic::Status;

use super::failed;
use super::loops::Device;
use super::program::{attempt, failure, run, text};
use crate::mock::DriverFlaw;

/// The status with which `blkid` says that it has found nothing. Any other failure leaves the question open.
const BLANK: i32 = 2;
/// The status with which `fsck` says that errors remain.
const UNCORRECTED: i32 = 4;

/// The type of what is on the device, which is empty for a partition table; none if it is blank.
fn probe(device: &str, flaws: &BTreeSet<DriverFlaw>) -> Result<Option<String>, Status> {
    let output = attempt("blkid", &["-p", "-s", "TYPE", "-o", "value", device])?;
    match output.status.code() {
        Some(0) => Ok(Some(text(&output.stdout))),
        Some(BLANK) => Ok(None),
        _ if flaws.contains(&DriverFlaw::FormatsUnreadable) => Ok(None),
        _ => Err(failure("blkid", &output)),
    }
}

/// XFS needs no check: its mount replays the journal.
fn repair(device: &str, kind: &str, flaws: &BTreeSet<DriverFlaw>) -> Result<(), Status> {
    match (kind, flaws.contains(&DriverFlaw::DiscardsJournal)) {
        ("xfs", false) => Ok(()),
        ("xfs", true) => attempt("xfs_repair", &["-L", device]).map(drop),
        (_, true) => attempt("debugfs", &["-w", "-R", "feature ^needs_recovery", device]).map(drop),
        (_, false) => match attempt("fsck.ext4", &["-p", device])? {
            output if output.status.code() == Some(UNCORRECTED) => Err(failure("fsck.ext4", &output)),
            // It may have grown meanwhile. Once it is mounted, following that needs CAP_SYS_RESOURCE.
            output if output.status.code().is_some_and(|code| code < UNCORRECTED) => {
                attempt("resize2fs", &["-f", device]).map(drop)
            }
            _ => Ok(()),
        },
    }
}

/// `wanted` may be empty: a blank device then gets ext4, and any other keeps what it has.
pub(super) fn format_and_mount(
    device: &Device,
    path: &str,
    wanted: &str,
    flaws: &BTreeSet<DriverFlaw>,
) -> Result<(), Status> {
    let is_known = |kind: &str| matches!(kind, "ext4" | "xfs");
    let new = if wanted.is_empty() { "ext4" } else { wanted };
    if !is_known(new) {
        return Err(Status::invalid_argument(format!("fs_type must be ext4 or xfs, not {new}")));
    }
    let found = probe(&device.path, flaws)?;
    match found.as_deref() {
        None if new == "xfs" => drop(run("mkfs.xfs", &["-q", "-f", &device.path])?),
        None => drop(run("mkfs.ext4", &["-q", "-F", "-m0", &device.path])?),
        Some(found) if !is_known(found) || !wanted.is_empty() && found != wanted => {
            return Err(Status::failed_precondition(format!("the volume holds data that is not {new}")));
        }
        Some(found) if device.mounts()?.is_empty() => repair(&device.path, found, flaws)?,
        Some(_) => {}
    }
    let kind = found.as_deref().unwrap_or(new);
    // A copy has the UUID of its source, and XFS would refuse to mount both.
    let options = if kind == "xfs" && !flaws.contains(&DriverFlaw::ClashesUuids) { "nouuid" } else { "defaults" };
    run("mount", &["-t", kind, "-o", options, "--", &device.path, path])?;
    match found {
        // Open to all, as a volume that is a directory is.
        None => fs::set_permissions(path, Permissions::from_mode(0o777)).map_err(failed("chmod", path)),
        Some(_) => grow(device),
    }
}

/// Makes the device as large as its file, and a filesystem that this node can write as large as the device.
pub(super) fn grow(device: &Device) -> Result<(), Status> {
    device.refresh_size()?;
    match device.mounts()?.into_iter().find(|row| row.device == device.number && !row.read_only) {
        Some(row) if row.kind == "xfs" => run("xfs_growfs", &["-d", &row.point]).map(drop),
        Some(_) => run("resize2fs", &[&device.path]).map(drop),
        None => Ok(()),
    }
}
