//! The steps of a scenario.

use std::fmt;

use csilab_cluster::objects::Strings;
use csilab_cluster::{ApiFault, CacheFault};
use csilab_mockdriver::Fault;
use csilab_nodeemu::Pause;
use csilab_sim::Span;
use csilab_sim::host::{Errno, HostFault};
use serde::de::value::UnitDeserializer;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;

pub(crate) use super::shorthand::{Named, Shorthand};
use super::{Condition, DriverSpec, VolumeSpec};
use crate::external::HelperFault;

/// A node's name, or nothing for the first node.
type Node = Option<String>;

macro_rules! steps {
    ($($key:literal => $variant:ident($argument:ty),)*) => {
        /// Written as `key: argument`, or as the bare key where the argument can be left out.
        #[derive(Clone, PartialEq)]
        pub(crate) enum Step {
            $($variant($argument),)*
        }

        const KEYS: &[&str] = &[$($key),*];

        impl Step {
            pub fn key(&self) -> &'static str {
                match self { $(Step::$variant(_) => $key,)* }
            }

            fn argument(&self) -> serde_json::Result<Value> {
                match self { $(Step::$variant(argument) => serde_json::to_value(argument),)* }
            }
        }

        impl<'de> de::DeserializeSeed<'de> for Key {
            type Value = Step;

            fn deserialize<D: Deserializer<'de>>(self, argument: D) -> Result<Step, D::Error> {
                match self.0 {
                    $($key => Deserialize::deserialize(argument).map(Step::$variant),)*
                    other => Err(de::Error::unknown_variant(other, KEYS)),
                }
            }
        }
    };
}

steps! {
    "createPod" => CreatePod(PodSpec),
    "deletePod" => DeletePod(Shorthand<DeletePod>),
    "writeFile" => WriteFile(WriteFile),
    "restartContainer" => RestartContainer(String),
    "createSecret" => CreateSecret(SecretSpec),
    "deleteSecret" => DeleteSecret(String),
    "createClaim" => CreateClaim(Shorthand<VolumeSpec>),
    "deleteClaim" => DeleteClaim(String),
    "createCSIDriver" => CreateCsiDriver(Option<DriverSpec>),
    "deleteCSIDriver" => DeleteCsiDriver(()),
    "stopKubelet" => StopKubelet(Node),
    "startKubelet" => StartKubelet(Node),
    "restartKubelet" => RestartKubelet(Node),
    "stopDriver" => StopDriver(Node),
    "startDriver" => StartDriver(Node),
    "restartDriver" => RestartDriver(Node),
    "registerDriver" => RegisterDriver(Node),
    "unregisterDriver" => UnregisterDriver(Node),
    "killRegistrar" => KillRegistrar(Node),
    "powerOff" => PowerOff(Node),
    "reboot" => Reboot(Node),
    "fault" => Fault(Fault),
    "hostFault" => HostFault(HostFault),
    "helperFault" => HelperFault(HelperFault),
    "apiFault" => ApiFault(ApiFault),
    "cacheFault" => CacheFault(CacheFault),
    "pause" => Pause(Pause),
    "clearFaults" => ClearFaults(()),
    "release" => Release(String),
    "tamper" => Tamper(Tamper),
    "sleep" => Sleep(Span),
    "await" => Await(Condition),
    "expect" => Expect(Condition),
    "never" => Never(Condition),
    "inspect" => Inspect(String),
}

impl Step {
    /// The gate at which the step's rule holds things.
    pub fn gate(&self) -> Option<&str> {
        match self {
            Step::Fault(Fault { hold, .. })
            | Step::HelperFault(HelperFault { hold, .. })
            | Step::CacheFault(CacheFault { hold, .. })
            | Step::Pause(Pause { hold, .. }) => hold.as_deref(),
            _ => None,
        }
    }

    /// The step as a file would hold it, secrets included.
    pub fn to_json(&self) -> Value {
        match without_nulls(self.argument().unwrap_or_default()) {
            Value::Null => self.key().into(),
            argument => Value::Object([(self.key().into(), argument)].into_iter().collect()),
        }
    }
}

/// Drops the keys that were left out.
pub(crate) fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(map) => map
            .into_iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(key, value)| (key, without_nulls(value)))
            .collect(),
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        other => other,
    }
}

impl Serialize for Step {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_json().serialize(serializer)
    }
}

/// A step's key, which reads that step's argument.
struct Key(&'static str);

impl Key {
    fn find<E: de::Error>(key: &str) -> Result<Key, E> {
        KEYS.iter().find(|known| **known == key).map(|known| Key(known)).ok_or_else(|| E::unknown_variant(key, KEYS))
    }
}

impl<'de> Deserialize<'de> for Key {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Key, D::Error> {
        Key::find(&String::deserialize(deserializer)?)
    }
}

impl<'de> Deserialize<'de> for Step {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Step, D::Error> {
        struct Visitor;

        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Step;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a step, such as `stopKubelet` or `sleep: 10s`")
            }

            fn visit_str<E: de::Error>(self, key: &str) -> Result<Step, E> {
                let bare = de::DeserializeSeed::deserialize(Key::find(key)?, UnitDeserializer::<E>::new());
                bare.map_err(|_| E::custom(format_args!("`{key}` needs an argument: write `{key}: ...`")))
            }

            fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Step, A::Error> {
                let key: Key = map.next_key()?.ok_or_else(|| de::Error::custom("this step is empty"))?;
                let step = map.next_value_seed(key)?;
                match map.next_key::<String>()? {
                    None => Ok(step),
                    Some(extra) => Err(de::Error::custom(format_args!(
                        "a step has one key, but `{extra}` stands beside `{}`; indent it, or start a new step with `-`",
                        step.key()
                    ))),
                }
            }
        }

        deserializer.deserialize_any(Visitor)
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct PodSpec {
    pub name: String,
    pub node: Node,
    pub fs_group: Option<u32>,
    #[serde(default)]
    pub volumes: Vec<Shorthand<VolumeUse>>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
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

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct DeletePod {
    pub name: String,
    pub force: Option<bool>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct WriteFile {
    pub pod: String,
    pub volume: String,
    pub path: String,
    pub content: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SecretSpec {
    pub name: String,
    pub data: Strings,
}

/// Acts behind the kubelet's back, in a pod's directory for a volume or, without `pod`, in its staging directory.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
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

impl Named for VolumeSpec {
    fn from_name<E>(name: &str) -> Result<VolumeSpec, E> {
        Ok(VolumeSpec { name: Some(name.into()), ..VolumeSpec::default() })
    }

    fn name(&self) -> &str {
        self.name.as_deref().unwrap_or_default()
    }
}
