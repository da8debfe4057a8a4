//! Pods.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{CsiSource, Meta, Owner, PersistentVolumeClaim, Strings};
use crate::{Client, names};

/// A pod.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Pod {
    /// Name and life cycle.
    pub meta: Meta,
    /// The node that runs it. It is empty while a scheduler has yet to choose one.
    pub node: String,
    /// `securityContext.fsGroup`.
    pub fs_group: Option<u32>,
    /// `securityContext.fsGroupChangePolicy`.
    pub fs_group_change_policy: FsGroupChangePolicy,
    /// What follows a container's exit.
    pub restart_policy: RestartPolicy,
    /// Whether it is still kept from its node, until its claims are provisioned for that node.
    pub awaits_scheduler: bool,
    /// Its volumes, by their names in the pod.
    pub volumes: BTreeMap<String, PodVolume>,
    /// The `volumeMounts` of the container `main`, which a pod has if it lists no `containers`.
    pub mounts: Vec<VolumeMount>,
    /// The volumes in that container's `volumeDevices`.
    pub devices: Vec<String>,
    /// `status.phase`.
    pub phase: PodPhase,
    /// Whether its status shows all its containers running.
    pub container_running: bool,
    /// Whether it shows some running, perhaps init containers, but not all.
    pub partly_running: bool,
    /// Empty for a pod that has only `main`. [`Pod::app_containers`] covers both.
    pub containers: Vec<PodContainer>,
    /// They run first, one after the other.
    pub init_containers: Vec<PodContainer>,
    /// How long its containers may take to stop; 30 s if none is given.
    pub termination_grace_period_seconds: Option<u32>,
    /// How long it may stay on a node that is not ready; for ever if none is given.
    pub toleration_seconds: Option<u32>,
    /// Whether the scheduler chooses its node.
    pub is_scheduled: bool,
    /// The labels that the scheduler wants of that node.
    pub node_selector: Strings,
    /// Which revision of its workload's template it was made from.
    pub revision: u32,
}

impl Pod {
    /// Stands for the grace period: a deleted pod stays until its kubelet, or a forced deletion, removes this.
    pub const GRACE: &str = "grace-period";

    /// Whether it has succeeded or failed.
    pub fn has_ended(&self) -> bool {
        matches!(self.phase, PodPhase::Succeeded | PodPhase::Failed)
    }

    /// The names of the claims that it uses. One that it has under two names comes twice.
    pub fn claims(&self) -> impl Iterator<Item = &String> {
        self.volumes.iter().filter_map(|(name, volume)| volume.claim(name))
    }

    /// The name of the claim behind its volume of this name.
    pub fn claim_of(&self, volume: &str) -> Option<&String> {
        self.volumes.get_key_value(volume).and_then(|(name, volume)| volume.claim(name))
    }

    /// Its containers, without the init containers.
    pub fn app_containers(&self) -> Cow<'_, [PodContainer]> {
        let main = || PodContainer {
            mounts: self.mounts.clone(),
            devices: self.devices.clone(),
            ..PodContainer::named("main")
        };
        if self.containers.is_empty() { vec![main()].into() } else { self.containers.as_slice().into() }
    }

    /// The `volumeMounts` of all its containers.
    pub fn all_mounts(&self) -> impl Iterator<Item = &VolumeMount> {
        self.init_containers.iter().chain(&self.containers).flat_map(|it| &it.mounts).chain(&self.mounts)
    }

    /// The `volumeDevices` of all its containers.
    pub fn all_devices(&self) -> impl Iterator<Item = &String> {
        self.init_containers.iter().chain(&self.containers).flat_map(|it| &it.devices).chain(&self.devices)
    }

    /// Whether any container uses its volume of this name. The kubelet mounts no other.
    pub fn uses(&self, volume: &str) -> bool {
        self.all_mounts().any(|mount| mount.volume == volume) || self.all_devices().any(|device| device == volume)
    }

    /// Whether one of its claims is provisioned only when a scheduler selects a node for it.
    pub fn needs_claims_provisioned(&self, client: &Client) -> bool {
        let waits = |name: &String| client.get(name).is_ok_and(|it| PersistentVolumeClaim::waits_for_consumer(&it));
        self.claims().any(waits) || self.ephemeral_claims().any(|claim| claim.waits_for_consumer())
    }

    /// The pod of this name that a template gives. Its generic ephemeral volumes' claims are named after it.
    pub fn instance(&self, name: &str) -> Pod {
        let mut pod = self.clone();
        pod.meta.name = name.into();
        for (volume, source) in pod.volumes.iter_mut().filter(|(_, source)| source.ephemeral.is_some()) {
            source.claim = Some(names::ephemeral_claim(name, volume));
        }
        pod
    }

    /// The claims of its generic ephemeral volumes, as their controller makes them.
    pub fn ephemeral_claims(&self) -> impl Iterator<Item = PersistentVolumeClaim> {
        self.volumes.values().filter_map(|volume| {
            let mut claim = PersistentVolumeClaim::clone(volume.ephemeral.as_ref()?);
            (claim.meta.name, claim.meta.owner) = (volume.claim.clone()?, Some(Owner::of(self)));
            Some(claim)
        })
    }
}

/// One of a pod's containers.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct PodContainer {
    /// Unique in its pod.
    pub name: String,
    /// Its `volumeMounts`.
    pub mounts: Vec<VolumeMount>,
    /// The volumes in its `volumeDevices`.
    pub devices: Vec<String>,
    /// Whether it runs on until the grace period is over.
    pub ignores_sigterm: bool,
    /// After this long it exits with 0. An init container without it is a sidecar, whose `restartPolicy` is `Always`.
    pub runs_for: Option<Duration>,
}

impl PodContainer {
    /// A container with no volumes.
    pub fn named(name: &str) -> PodContainer {
        PodContainer { name: name.into(), ..PodContainer::default() }
    }
}

/// A pod's volume: a claim, or an inline CSI volume.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct PodVolume {
    /// The source's `readOnly`.
    pub read_only: bool,
    /// The source, if it is inline. It has no handle.
    pub inline: Option<CsiSource>,
    /// The name of its claim, with any namespace, unless that is the volume's own name.
    pub claim: Option<String>,
    /// The template of that claim, for a generic ephemeral volume.
    pub ephemeral: Option<Arc<PersistentVolumeClaim>>,
}

impl PodVolume {
    fn claim<'a>(&'a self, name: &'a String) -> Option<&'a String> {
        self.inline.is_none().then(|| self.claim.as_ref().unwrap_or(name))
    }
}

/// One of a container's mounts.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct VolumeMount {
    /// The pod's volume.
    pub volume: String,
    /// The part of it that the container sees, if not all.
    pub sub_path: Option<String>,
    /// Whether this container may only read, whatever the volume's source says.
    pub read_only: bool,
}

impl VolumeMount {
    /// A mount of a volume or of a path in it.
    pub fn new(volume: String, sub_path: Option<String>) -> VolumeMount {
        VolumeMount { volume, sub_path, read_only: false }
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
