//! Makes a scenario of Kubernetes manifests.

use super::{Document, Draft, Selection};
use crate::scenario::{PodSpec, VolumeSpec};
use crate::yaml::FileError;

pub(super) const KINDS: &str = "CSIDriver, StorageClass, PersistentVolume, PersistentVolumeClaim and Pod";

#[derive(Default)]
pub(super) struct Imported {
    pub draft: Draft,
    pub claims: Vec<ClaimIdentity>,
}

pub(super) struct ClaimIdentity {
    pub claim: String,
    pub uid: Option<String>,
    pub pv: Option<String>,
    pub handle: Option<String>,
}

pub(super) struct KnownPod {
    pub spec: PodSpec,
    pub claims: Vec<(String, VolumeSpec)>,
    pub origin: String,
}

pub(super) fn import(_documents: &[Document], _selection: &Selection) -> Result<Imported, FileError> {
    Ok(Imported::default())
}

impl Imported {
    pub fn pod(&self, _name: &str) -> Option<KnownPod> {
        None
    }
}
