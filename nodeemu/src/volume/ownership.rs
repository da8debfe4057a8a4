//! Applies a pod's fsGroup to a volume.

use csilab_cluster::objects::FsGroupChangePolicy;
use csilab_sim::Host;
use csilab_sim::host::{FileKind, Ownership, PathError};

const DIRECTORY_BITS: u32 = 0o2770;

pub(super) fn apply_fs_group(
    host: &Host,
    root: &str,
    group: u32,
    policy: FsGroupChangePolicy,
) -> Result<(), PathError> {
    let matches = |found: Ownership| found.group == group && found.mode & DIRECTORY_BITS == DIRECTORY_BITS;
    if policy == FsGroupChangePolicy::OnRootMismatch && host.ownership(root).is_ok_and(matches) {
        return Ok(());
    }
    walk(host, root, group)
}

/// Gives every entry the group and group access, each directory after its contents.
fn walk(host: &Host, path: &str, group: u32) -> Result<(), PathError> {
    let added = match host.lstat(path)?.kind {
        FileKind::Directory => {
            host.children(path)?.iter().try_for_each(|child| walk(host, child, group))?;
            DIRECTORY_BITS
        }
        FileKind::Link => 0,
        _ => 0o660,
    };
    // Only a failure to list or stat ends the walk; the kubelet merely logs a failed chown or chmod.
    host.set_ownership(path, Ownership { group, mode: host.ownership(path)?.mode | added }).ok();
    Ok(())
}
