//! What the kubelet knows of a volume.

use csilab_cluster::objects::{CsiSource, PersistentVolume, Strings, Usage, VolumeMode, VolumeSource};

use super::error::{Result, VolumeError};

/// A volume as one pod uses it.
#[derive(Clone, Debug)]
pub(crate) struct Spec {
    /// The PV's name, or an inline volume's name in its pod.
    pub name: String,
    pub source: VolumeSource,
    pub usage: Usage,
    pub read_only: bool,
    pub inline: bool,
    /// The claim's name. Inline and reconstructed volumes have none.
    pub claim: Option<String>,
    /// The PV's size; 0 if that is not known.
    pub capacity: i64,
    pub node_affinity: Vec<Strings>,
}

impl Spec {
    pub fn persistent(volume: &PersistentVolume, read_only: bool) -> Spec {
        Spec {
            usage: volume.usage.clone(),
            read_only,
            claim: Some(volume.claim.clone()),
            capacity: volume.capacity,
            node_affinity: volume.node_affinity.clone(),
            ..Spec::bare(&volume.meta.name, volume.source.clone(), VolumeMode::Filesystem)
        }
    }

    /// The little that a pod's spec or a directory tells of a volume.
    pub fn bare(name: &str, source: VolumeSource, mode: VolumeMode) -> Spec {
        let mut usage = Usage::default();
        usage.volume_mode = mode;
        Spec {
            name: name.into(),
            source,
            usage,
            read_only: false,
            inline: false,
            claim: None,
            capacity: 0,
            node_affinity: Vec::new(),
        }
    }

    pub fn is_block(&self) -> bool {
        self.usage.volume_mode == VolumeMode::Block
    }

    pub(super) fn csi(&self) -> Result<&CsiSource> {
        match &self.source {
            VolumeSource::Csi(source) => Ok(source),
            VolumeSource::Local { .. } => Err(VolumeError::fatal("CSIPersistentVolumeSource not defined in spec")),
        }
    }
}
