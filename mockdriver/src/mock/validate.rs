//! The checks that the CSI specification asks of every request.

use csilab_proto::csi::VolumeCapability;
use csilab_proto::csi::volume_capability::AccessType;
use csilab_proto::csi::volume_capability::access_mode::Mode;
use tonic::Status;

/// A volume capability that has all its required parts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Access {
    pub block: bool,
    pub mode: Mode,
}

impl Access {
    pub fn of(capability: Option<&VolumeCapability>) -> Result<Access, Status> {
        let capability = capability.ok_or_else(|| missing("volume_capability"))?;
        let access_type = capability.access_type.as_ref().ok_or_else(|| missing("volume_capability.access_type"))?;
        let mode = capability.access_mode.map(|access_mode| access_mode.mode()).filter(|mode| *mode != Mode::Unknown);
        let mode = mode.ok_or_else(|| missing("volume_capability.access_mode"))?;
        Ok(Access { block: matches!(access_type, AccessType::Block(_)), mode })
    }

    pub fn spans_nodes(self) -> bool {
        matches!(self.mode, Mode::MultiNodeReaderOnly | Mode::MultiNodeSingleWriter | Mode::MultiNodeMultiWriter)
    }

    pub fn spans_targets(self) -> bool {
        self.spans_nodes() || self.mode == Mode::SingleNodeMultiWriter
    }
}

pub(super) fn missing(field: &str) -> Status {
    Status::invalid_argument(format!("{field} is required"))
}

pub(super) fn required(field: &str, value: &str) -> Result<(), Status> {
    if value.is_empty() { Err(missing(field)) } else { Ok(()) }
}

/// A required path, in the form that the mount table would show.
pub(super) fn absolute_path(field: &str, path: &str) -> Result<String, Status> {
    required(field, path)?;
    let names: Vec<&str> = path.split('/').filter(|name| !name.is_empty() && *name != ".").collect();
    if !path.starts_with('/') || names.is_empty() || names.contains(&"..") {
        return Err(Status::invalid_argument(format!("{field} must be an absolute path below the root, without `..`")));
    }
    Ok(format!("/{}", names.join("/")))
}
