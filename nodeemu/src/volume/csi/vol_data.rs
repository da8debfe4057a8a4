//! `vol_data.json`: all that the kubelet knows of a CSI volume when it tears it down or starts anew.

use std::fmt::Display;

use csilab_cluster::names;
use csilab_cluster::objects::{CsiSource, VolumeLifecycleMode};
use csilab_sim::Host;
use csilab_sim::host::{IfExists, PathError, parent};
use csilab_sim::trace::Cause;
use serde::{Deserialize, Serialize};

use crate::pause::PausePoint;
use crate::process::Process;
use crate::volume::mount_utils::is_mount_point;
use crate::volume::{ErrorClass, Result, VolumeError, Wrap};

/// The fields are in the order of Go's sorted keys.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct VolData {
    #[serde(rename = "attachmentID", skip_serializing_if = "String::is_empty")]
    attachment_id: String,
    pub driver_name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    node_name: String,
    #[serde(rename = "specVolID", skip_serializing_if = "String::is_empty")]
    pub spec_vol_id: String,
    pub volume_handle: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    volume_lifecycle_mode: String,
}

fn file_in(directory: &str) -> String {
    [directory, "vol_data.json"].join("/")
}

fn unusable(error: impl Display) -> VolumeError {
    VolumeError::fatal(error).because(Cause::UnusableMetadata)
}

impl VolData {
    pub fn for_device(source: &CsiSource) -> VolData {
        VolData { driver_name: source.driver.clone(), volume_handle: source.handle.clone(), ..VolData::default() }
    }

    /// A raw block volume's file names no mode.
    pub fn for_pod(source: &CsiSource, spec: &str, node: &str, mode: Option<VolumeLifecycleMode>) -> VolData {
        VolData {
            attachment_id: names::attachment(&source.handle, &source.driver, node),
            node_name: node.into(),
            spec_vol_id: spec.into(),
            volume_lifecycle_mode: mode.map(|mode| format!("{mode:?}")).unwrap_or_default(),
            ..VolData::for_device(source)
        }
    }

    pub fn is_inline(&self) -> bool {
        self.volume_lifecycle_mode == "Ephemeral"
    }

    pub fn exists(host: &Host, directory: &str) -> bool {
        host.stat(&file_in(directory)).if_exists() != Ok(None)
    }

    pub fn load(host: &Host, directory: &str) -> Result<VolData> {
        let file = file_in(directory);
        let text = host
            .read(&file)
            .map_err(unusable)
            .wrap_csi(ErrorClass::Final, format_args!("failed to open volume data file [{file}]"))?;
        // Go's decoder reads one value and ignores the rest.
        let first = serde_json::Deserializer::from_slice(&text).into_iter().next();
        let parsed = first.map_or_else(|| Err(unusable("EOF")), |value| value.map_err(unusable));
        parsed.wrap_csi(ErrorClass::Final, format_args!("failed to parse volume data file [{file}]"))
    }

    pub fn save(&self, host: &Host, directory: &str) -> Result<()> {
        write(host, directory, &(serde_json::to_string(self).map_err(VolumeError::fatal)? + "\n"))
    }

    /// The file is truncated and rewritten in place, so a crash in between leaves it empty.
    pub async fn save_in_two_steps(&self, process: &Process, directory: &str, spec: &str) -> Result<()> {
        if let Some(wait) = process.pauses.take(PausePoint::DuringMetadataWrite, process.host.name(), Some(spec)) {
            write(&process.host, directory, "")?;
            wait.await;
        }
        self.save(&process.host, directory)
    }
}

fn write(host: &Host, directory: &str, text: &str) -> Result<()> {
    let file = file_in(directory);
    host.write(&file, text.as_bytes())
        .map_err(unusable)
        .wrap_csi(ErrorClass::Final, format_args!("failed to save volume data file {file}"))
}

/// Removes a target or staging path, the file beside it, and their parent. It does nothing while the path is mounted.
pub(super) fn remove_mount_dir(host: &Host, path: &str) -> Result<(), PathError> {
    if !is_mount_point(host, path)? {
        for entry in [path, &file_in(parent(path)), parent(path)] {
            host.remove(entry).if_exists()?;
        }
    }
    Ok(())
}
