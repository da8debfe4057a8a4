//! Snapshots.

use super::{Meta, ReclaimPolicy, Strings, VolumeMode};

/// A request for a snapshot. It stands for its class and its VolumeSnapshotContent too.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct VolumeSnapshot {
    /// Name and life cycle.
    pub meta: Meta,
    /// The name of the claim to take it of.
    pub claim: String,
    /// The class's parameters.
    pub parameters: Strings,
    /// What becomes of the driver's snapshot when this is deleted.
    pub deletion_policy: ReclaimPolicy,
    /// The source's handle and mode, once its claim has been found.
    pub source: Option<(String, VolumeMode)>,
    /// Whether a `CreateSnapshot` may be under way. Until that is settled it is not deleted.
    pub being_created: bool,
    /// The driver's ID for it.
    pub handle: Option<String>,
    /// The least size of a volume that is restored from it, or 0.
    pub restore_size: i64,
    /// Whether volumes can be restored from it.
    pub ready: bool,
    /// Whether its content is being deleted. No restore holds that up any more.
    pub content_deleted: bool,
    /// The node whose snapshotter takes it, if each node has one.
    pub(crate) managed_by: Option<String>,
    /// Its class's driver. If it is empty, any snapshotter takes it.
    pub driver: String,
}

impl VolumeSnapshot {
    /// The finalizer that keeps it until the driver's snapshot is dealt with.
    pub(crate) const BOUND_PROTECTION: &str = "snapshot.storage.kubernetes.io/volumesnapshot-bound-protection";
    /// The finalizer that keeps it while a restore from it is under way.
    pub(crate) const SOURCE_PROTECTION: &str = "provisioner.storage.kubernetes.io/volumesnapshot-as-source-protection";

    /// The name that `CreateSnapshot` is given, unless the snapshotter's flags say otherwise.
    pub fn csi_name(&self) -> String {
        format!("snapshot-{}", self.meta.uid)
    }
}
