//! Applies a pod's fsGroup to a volume.

use csilab_sim::Host;
use csilab_sim::host::{FileKind, Ownership, PathError};

/// Gives every entry the group and group access, each directory after its contents.
pub(super) fn apply_fs_group(host: &Host, path: &str, group: u32) -> Result<(), PathError> {
    let added = match host.lstat(path)?.kind {
        FileKind::Directory => {
            host.children(path)?.iter().try_for_each(|child| apply_fs_group(host, child, group))?;
            0o2770
        }
        FileKind::Link => 0,
        _ => 0o660,
    };
    // Only a failure to list or stat ends the walk; the kubelet merely logs a failed chown or chmod.
    host.set_ownership(path, Ownership { group, mode: host.ownership(path)?.mode | added }).ok();
    Ok(())
}
