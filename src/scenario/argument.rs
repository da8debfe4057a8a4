//! What the steps are given.

use csilab_cluster::objects::{ReclaimPolicy, Strings};
use csilab_mockdriver::When;
use csilab_proto::{Code, Method};
use csilab_sim::host::Errno;
use csilab_sim::trace::Actor;
use csilab_sim::{Span, Times};
use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize, de};
use strum::VariantArray;

use super::shorthand::Named;
use super::{Quantity, Shorthand, VolumeSpec};

/// A node's name, or nothing for the first node.
pub(crate) type NodeName = Option<String>;

/// A node's name, or nothing for the first driver on the first node.
pub(crate) type PluginName = Option<Shorthand<Plugin>>;

/// A driver's part on one node.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Plugin {
    pub node: NodeName,
    /// The first driver by default.
    pub driver: Option<String>,
}

impl Plugin {
    /// As a step's argument.
    pub fn named(node: NodeName, driver: Option<String>) -> PluginName {
        (node.is_some() || driver.is_some()).then_some(Shorthand(Plugin { node, driver }))
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct PowerCut {
    pub node: NodeName,
    /// Whether the registration sockets stay on the disk, with nobody listening.
    pub keep_sockets: Option<bool>,
}

impl PowerCut {
    /// As a step's argument.
    pub fn of(node: NodeName, keep_sockets: Option<bool>) -> Option<Shorthand<PowerCut>> {
        (node.is_some() || keep_sockets.is_some()).then_some(Shorthand(PowerCut { node, keep_sockets }))
    }
}

#[serde_with::skip_serializing_none]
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
    /// By default the first that runs and has the volume.
    pub container: Option<String>,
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
    /// Its first container by default.
    pub container: Option<String>,
    pub code: Option<u8>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct RestartContainer {
    /// The pod's.
    pub name: String,
    /// Its first container by default.
    pub container: Option<String>,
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

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct SnapshotSpec {
    pub name: String,
    pub volume: String,
    /// One of `snapshotClasses`. The snapshot's own keys go over the class's.
    pub class: Option<String>,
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

#[derive(Clone, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SidecarOf {
    pub name: Sidecar,
    /// The first driver by default.
    pub driver: Option<String>,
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

/// What to do to a run of a helper program: wait `delay`, wait at the gate `hold`, then exit with `exit`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct HelperFault {
    pub program: String,
    /// Only while the driver serves this method.
    pub call: Option<Method>,
    pub node: Option<String>,
    pub skip: Option<u32>,
    pub times: Option<Times>,
    /// Before the real program runs, by default, or after it.
    pub when: Option<When>,
    pub delay: Option<Span>,
    pub hold: Option<String>,
    pub exit: Option<u8>,
}

/// A call to the controller that no part of the emulated cluster makes.
#[derive(Clone, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct CallDriver {
    pub call: Query,
    pub volume: Option<String>,
    pub snapshot: Option<String>,
    pub max_entries: Option<u16>,
}

macro_rules! queries {
    (about_something: $($full:ident),*; sent_empty: $($empty:ident),*;) => {
        /// The methods that a step can call without changing anything.
        #[derive(Clone, Copy, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
        pub(crate) enum Query {
            $($full,)*
            $($empty,)*
        }

        impl Query {
            pub fn method(self) -> Method {
                match self {
                    $(Query::$full => Method::$full,)*
                    $(Query::$empty => Method::$empty,)*
                }
            }

            /// Whether its request names nothing, so that the answer shows only that the method is served.
            pub fn is_sent_empty(self) -> bool {
                matches!(self, $(Query::$empty)|*)
            }
        }
    };
}

queries! {
    about_something: ValidateVolumeCapabilities, ListVolumes, ControllerGetVolume, GetCapacity, ListSnapshots,
        GetSnapshot, GroupControllerGetCapabilities;
    sent_empty: ControllerModifyVolume, CreateVolumeGroupSnapshot, GetVolumeGroupSnapshot, GetMetadataAllocated,
        GetMetadataDelta;
}

/// A call that CSI lets a driver refuse with `code`.
#[derive(Clone, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Refusal {
    pub call: Method,
    pub volume: String,
    pub code: Code,
}

/// A pod's mount of a volume or, without `pod`, the volume's staging mount.
#[derive(Clone, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct MountedVolume {
    pub volume: String,
    pub pod: Option<String>,
    pub node: NodeName,
}

/// What such a mount must be for the rest of a scenario to show anything.
#[derive(Clone, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Requirement {
    pub volume: String,
    pub pod: Option<String>,
    pub node: NodeName,
    /// Any of these types, as the mount table names them. `fuse` stands for all of FUSE.
    pub filesystem: Vec<String>,
}

/// Acts behind the kubelet's back, in a pod's directory for a volume or, without `pod`, in its staging directory.
#[serde_with::skip_serializing_none]
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Tamper {
    pub volume: String,
    pub pod: Option<String>,
    pub node: NodeName,
    /// Whether the path starts at the pod's subPath binds of the volume, where each is `CONTAINER/INDEX`.
    pub sub_paths: Option<bool>,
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
    pub hang: Option<String>,
    pub resume: Option<String>,
}

/// As text, each is its key.
#[derive(Clone, Copy, PartialEq, Eq, strum::Display, VariantArray)]
#[strum(serialize_all = "camelCase")]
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
    Hang,
    Resume,
}

impl Tamper {
    pub fn of(action: TamperAction, path: &str) -> Tamper {
        let mut tamper = Tamper::default();
        *tamper.key(action) = Some(path.into());
        tamper
    }

    /// Each action that is given, with its path. A valid step has one.
    pub fn actions(&self) -> impl Iterator<Item = (TamperAction, String)> {
        let mut rest = self.clone();
        TamperAction::VARIANTS.iter().filter_map(move |action| Some((*action, rest.key(*action).take()?)))
    }

    fn key(&mut self, action: TamperAction) -> &mut Option<String> {
        match action {
            TamperAction::Write => &mut self.write,
            TamperAction::Mkdir => &mut self.mkdir,
            TamperAction::Remove => &mut self.remove,
            TamperAction::Unmount => &mut self.unmount,
            TamperAction::AddReference => &mut self.add_reference,
            TamperAction::DropReference => &mut self.drop_reference,
            TamperAction::Open => &mut self.open,
            TamperAction::Close => &mut self.close,
            TamperAction::Stale => &mut self.stale,
            TamperAction::Hang => &mut self.hang,
            TamperAction::Resume => &mut self.resume,
        }
    }
}

impl Named for Plugin {
    const KEY: &str = "node";
}

impl Named for PowerCut {
    const KEY: &str = "node";
}

impl Named for SidecarOf {
    fn from_name<E: de::Error>(name: &str) -> Result<SidecarOf, E> {
        Ok(SidecarOf { name: Sidecar::deserialize(name.into_deserializer())?, driver: None })
    }
}

impl Named for RestartContainer {}
impl Named for DeletePod {}
impl Named for Exit {}
impl Named for VolumeSpec {}
