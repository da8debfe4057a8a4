//! The snapshot kinds, which are custom resources and so are not in k8s-openapi.

use csilab_cluster::objects::{ReclaimPolicy, Strings};
use serde::Deserialize;

#[derive(Default, PartialEq, Deserialize)]
#[serde(default)]
pub(super) struct VolumeSnapshot {
    pub spec: VolumeSnapshotSpec,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct VolumeSnapshotSpec {
    pub source: VolumeSnapshotSource,
    #[serde(alias = "snapshotClassName")]
    pub volume_snapshot_class_name: Option<String>,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct VolumeSnapshotSource {
    /// Examples still have the keys of `v1alpha1`.
    #[serde(alias = "name")]
    persistent_volume_claim_name: Option<String>,
    pub volume_snapshot_content_name: Option<String>,
}

impl VolumeSnapshotSource {
    pub fn claim(&self) -> Option<&String> {
        self.persistent_volume_claim_name.as_ref().filter(|name| !name.is_empty())
    }
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct VolumeSnapshotClass {
    pub driver: String,
    pub parameters: Strings,
    pub deletion_policy: Option<ReclaimPolicy>,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default)]
pub(super) struct VolumeSnapshotContent {
    pub spec: VolumeSnapshotContentSpec,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct VolumeSnapshotContentSpec {
    pub driver: String,
    pub deletion_policy: Option<ReclaimPolicy>,
    pub source_volume_mode: Option<String>,
    pub volume_snapshot_class_name: Option<String>,
    pub volume_snapshot_ref: Reference,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default)]
pub(super) struct Reference {
    pub namespace: String,
    pub name: String,
}
