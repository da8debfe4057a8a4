//! The checks that the CSI specification asks of every request.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use csilab_proto::csi::volume_capability::AccessType;
use csilab_proto::csi::volume_capability::access_mode::Mode;
use csilab_proto::csi::{CapacityRange, VolumeCapability};
use csilab_sim::host::names_in;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use tonic::Status;

const LONGEST_STRING: usize = 128;
const LARGEST_MAP: usize = 4096;

/// A volume capability that has all its required parts. Mount flags are left out: they may hold credentials.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Access {
    pub block: bool,
    #[serde(serialize_with = "mode_name", deserialize_with = "named_mode")]
    pub mode: Mode,
    pub fs_type: String,
}

impl Access {
    pub fn of(capability: Option<&VolumeCapability>) -> Result<Access, Status> {
        let capability = capability.ok_or_else(|| missing("volume_capability"))?;
        let access_type = capability.access_type.as_ref().ok_or_else(|| missing("volume_capability.access_type"))?;
        let mode = capability.access_mode.map(|access_mode| access_mode.mode()).filter(|mode| *mode != Mode::Unknown);
        let mode = mode.ok_or_else(|| missing("volume_capability.access_mode"))?;
        Ok(match access_type {
            AccessType::Block(_) => Access { block: true, mode, fs_type: String::new() },
            AccessType::Mount(mount) => Access { block: false, mode, fs_type: mount.fs_type.clone() },
        })
    }

    /// At least one, each complete.
    pub fn of_each(capabilities: &[VolumeCapability]) -> Result<Vec<Access>, Status> {
        if capabilities.is_empty() {
            return Err(missing("volume_capabilities"));
        }
        capabilities.iter().map(|capability| Access::of(Some(capability))).collect()
    }

    pub fn spans_nodes(&self) -> bool {
        matches!(self.mode, Mode::MultiNodeReaderOnly | Mode::MultiNodeSingleWriter | Mode::MultiNodeMultiWriter)
    }

    pub fn spans_targets(&self) -> bool {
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
    let mut plain = String::with_capacity(path.len());
    let mut names = names_in(path).filter(|name| !name.is_empty() && *name != ".");
    let goes_up = names.any(|name| {
        plain.extend(["/", name]);
        name == ".."
    });
    if !path.starts_with('/') || plain.is_empty() || goes_up {
        return Err(Status::invalid_argument(format!("{field} must be an absolute path below the root, without `..`")));
    }
    Ok(plain)
}

/// The name of something to create.
pub(super) fn name(name: &str) -> Result<(), Status> {
    required("name", name)?;
    if name.len() > LONGEST_STRING {
        return Err(Status::invalid_argument(format!("name is longer than {LONGEST_STRING} bytes")));
    }
    match name.chars().find(|c| c.is_control() && !matches!(c, '\t' | '\n' | '\r')) {
        Some(banned) => Err(Status::invalid_argument(format!("name holds the character U+{:04X}", u32::from(banned)))),
        None => Ok(()),
    }
}

pub(super) fn map(field: &str, map: &BTreeMap<String, String>) -> Result<(), Status> {
    if map.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>() > LARGEST_MAP {
        return Err(Status::invalid_argument(format!("{field} is larger than {LARGEST_MAP} bytes")));
    }
    Ok(())
}

/// The sizes that satisfy a request. Zero means no bound.
pub(super) fn sizes(range: CapacityRange) -> Result<RangeInclusive<i64>, Status> {
    match (range.required_bytes, range.limit_bytes) {
        (..0, _) | (_, ..0) => Err(Status::invalid_argument("capacity_range must not be negative")),
        (least, 0) => Ok(least..=i64::MAX),
        (least, most) if least <= most => Ok(least..=most),
        _ => Err(Status::out_of_range("required_bytes exceeds limit_bytes")),
    }
}

/// A limit on the entries of one reply. Zero means `default`.
pub(super) fn limit(field: &str, value: i32, default: usize) -> Result<usize, Status> {
    match usize::try_from(value) {
        Ok(0) => Ok(default),
        Ok(limit) => Ok(limit),
        Err(_) => Err(Status::invalid_argument(format!("{field} must not be negative"))),
    }
}

fn mode_name<S: Serializer>(mode: &Mode, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(mode.as_str_name())
}

fn named_mode<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Mode, D::Error> {
    Mode::from_str_name(&String::deserialize(deserializer)?).ok_or_else(|| de::Error::custom("unknown access mode"))
}
