//! Pods.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{CsiSource, Meta};

/// A pod with one container, whose node is chosen already.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Pod {
    /// Name and life cycle.
    pub meta: Meta,
    /// The node that runs it.
    pub node: String,
    /// `securityContext.fsGroup`.
    pub fs_group: Option<u32>,
    /// `securityContext.fsGroupChangePolicy`.
    pub fs_group_change_policy: FsGroupChangePolicy,
    /// What follows its container's exit.
    pub restart_policy: RestartPolicy,
    /// Whether it is still kept from its node, until its claims are provisioned for that node.
    pub awaits_scheduler: bool,
    /// Its volumes, by their names in the pod.
    pub volumes: BTreeMap<String, PodVolume>,
    /// The container's `volumeMounts`.
    pub mounts: Vec<VolumeMount>,
    /// The volumes in the container's `volumeDevices`.
    pub devices: Vec<String>,
    /// `status.phase`.
    pub phase: PodPhase,
    /// Whether its status shows a running container.
    pub container_running: bool,
}

impl Pod {
    /// Stands for the grace period: a deleted pod stays until its kubelet, or a forced deletion, removes this.
    pub const GRACE: &str = "grace-period";

    /// Whether it has succeeded or failed.
    pub fn has_ended(&self) -> bool {
        matches!(self.phase, PodPhase::Succeeded | PodPhase::Failed)
    }

    /// The names of the claims that it uses.
    pub fn claims(&self) -> impl Iterator<Item = &String> {
        self.volumes.iter().filter(|(_, volume)| volume.inline.is_none()).map(|(name, _)| name)
    }
}

/// A pod's volume: the claim of the same name, or an inline CSI volume.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct PodVolume {
    /// The source's `readOnly`.
    pub read_only: bool,
    /// The source, if it is inline. It has no handle.
    pub inline: Option<CsiSource>,
}

/// One of a container's mounts.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct VolumeMount {
    /// The pod's volume.
    pub volume: String,
    /// The part of it that the container sees, if not all.
    pub sub_path: Option<String>,
}

impl VolumeMount {
    /// A mount of a volume or of a path in it.
    pub fn new(volume: String, sub_path: Option<String>) -> VolumeMount {
        VolumeMount { volume, sub_path }
    }
}

/// Where a pod is in its life.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum PodPhase {
    /// Its container has never started.
    #[default]
    Pending,
    /// Its container has started, and will be restarted if it stops.
    Running,
    /// Its container has stopped for good.
    Succeeded,
    /// Its container has failed for good, or never ran.
    Failed,
}

/// Whether a container that has exited is started again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub enum RestartPolicy {
    /// Whatever its exit code.
    #[default]
    Always,
    /// Unless its exit code is 0.
    OnFailure,
    /// It runs once.
    Never,
}

/// When the kubelet walks a volume to apply an fsGroup.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub enum FsGroupChangePolicy {
    /// At every mount.
    #[default]
    Always,
    /// Only if the root lacks the group or its permissions.
    OnRootMismatch,
}
