//! What the steps are given.

use csilab_cluster::objects::{FsGroupChangePolicy, ReclaimPolicy, RestartPolicy, Strings};
use csilab_sim::host::Errno;
use csilab_sim::trace::Actor;
use serde::{Deserialize, Serialize};

use super::{Named, Quantity, Shorthand, VolumeSpec};

/// A node's name, or nothing for the first node.
pub(super) type Node = Option<String>;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct PodSpec {
    pub name: String,
    pub node: Node,
    pub fs_group: Option<u32>,
    pub fs_group_change_policy: Option<FsGroupChangePolicy>,
    pub restart_policy: Option<RestartPolicy>,
    #[serde(default)]
    pub volumes: Vec<Shorthand<VolumeUse>>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct VolumeUse {
    pub name: String,
    pub read_only: Option<bool>,
    pub sub_path: Option<String>,
    /// The attributes of an inline volume.
    pub inline: Option<Strings>,
    /// Only for an inline volume.
    pub node_publish_secret: Option<String>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct DeletePod {
    pub name: String,
    pub force: Option<bool>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct WriteFile {
    pub pod: String,
    pub volume: String,
    pub path: String,
    pub content: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SecretSpec {
    pub name: String,
    pub data: Strings,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Exit {
    /// The pod's.
    pub name: String,
    pub code: Option<u8>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ExpandClaim {
    pub name: String,
    pub size: Quantity,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct ModifyClaim {
    pub name: String,
    /// None cancels a change.
    pub attributes_class: Option<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct AttributesClassSpec {
    pub name: String,
    pub parameters: Strings,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct SnapshotSpec {
    pub name: String,
    pub volume: String,
    pub parameters: Option<Strings>,
    pub deletion_policy: Option<ReclaimPolicy>,
    /// Short for the two parameters that name a secret.
    pub secret: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Sidecar {
    Attacher,
    Provisioner,
    Resizer,
    Snapshotter,
}

impl Sidecar {
    pub fn actor(self) -> Actor {
        match self {
            Sidecar::Attacher => Actor::Attacher,
            Sidecar::Provisioner => Actor::Provisioner,
            Sidecar::Resizer => Actor::Resizer,
            Sidecar::Snapshotter => Actor::Snapshotter,
        }
    }
}

/// Acts behind the kubelet's back, in a pod's directory for a volume or, without `pod`, in its staging directory.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Tamper {
    pub volume: String,
    pub pod: Option<String>,
    pub node: Node,
    pub write: Option<String>,
    pub content: Option<String>,
    pub mkdir: Option<String>,
    pub remove: Option<String>,
    pub unmount: Option<String>,
    pub add_reference: Option<String>,
    pub drop_reference: Option<String>,
    pub open: Option<String>,
    pub close: Option<String>,
    pub stale: Option<String>,
    pub errno: Option<Errno>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TamperAction {
    Write,
    Mkdir,
    Remove,
    Unmount,
    AddReference,
    DropReference,
    Open,
    Close,
    Stale,
}

impl Tamper {
    /// Each action that is given, with its key and its path. A valid step has one.
    pub fn actions(&self) -> impl Iterator<Item = (TamperAction, &'static str, &str)> {
        use TamperAction::*;
        let all = [
            (Write, "write", &self.write),
            (Mkdir, "mkdir", &self.mkdir),
            (Remove, "remove", &self.remove),
            (Unmount, "unmount", &self.unmount),
            (AddReference, "addReference", &self.add_reference),
            (DropReference, "dropReference", &self.drop_reference),
            (Open, "open", &self.open),
            (Close, "close", &self.close),
            (Stale, "stale", &self.stale),
        ];
        all.into_iter().filter_map(|(action, key, path)| Some((action, key, path.as_deref()?)))
    }
}

impl Named for VolumeUse {
    fn from_name<E>(name: &str) -> Result<VolumeUse, E> {
        Ok(VolumeUse { name: name.into(), ..VolumeUse::default() })
    }

    fn name(&self) -> &str {
        &self.name
    }
}

impl Named for DeletePod {
    fn from_name<E>(name: &str) -> Result<DeletePod, E> {
        Ok(DeletePod { name: name.into(), force: None })
    }

    fn name(&self) -> &str {
        &self.name
    }
}

impl Named for Exit {
    fn from_name<E>(name: &str) -> Result<Exit, E> {
        Ok(Exit { name: name.into(), code: None })
    }

    fn name(&self) -> &str {
        &self.name
    }
}

impl Named for VolumeSpec {
    fn from_name<E>(name: &str) -> Result<VolumeSpec, E> {
        Ok(VolumeSpec { name: Some(name.into()), ..VolumeSpec::default() })
    }

    fn name(&self) -> &str {
        self.name.as_deref().unwrap_or_default()
    }
}
