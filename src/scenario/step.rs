//! The steps of a scenario.

use std::fmt;

use csilab_cluster::objects::Strings;
use csilab_cluster::{ApiFault, CacheFault};
use csilab_mockdriver::Fault;
use csilab_nodeemu::Pause;
use csilab_sim::host::HostFault;
use csilab_sim::{Span, Times};
use serde::de::value::UnitDeserializer;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;

use super::argument::*;
pub(crate) use super::shorthand::Shorthand;
use super::{Condition, DeploymentSpec, DriverSpec, PodSpec, Scale, StatefulSetSpec, VolumeSpec};

macro_rules! steps {
    ($($key:literal => $variant:ident($argument:ty),)*) => {
        /// Written as `key: argument`, or as the bare key where the argument can be left out.
        /// Large arguments are boxed, since every step takes the room of the largest.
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

        impl schemars::JsonSchema for Step {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                "Step".into()
            }

            fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
                let arguments = [$(($key.to_owned(), generator.subschema_for::<$argument>().to_value())),*];
                let mut arguments = serde_json::Map::from_iter(arguments);
                // Only a template has no name.
                arguments["createPod"] = serde_json::json!({"allOf": [arguments["createPod"], {"required": ["name"]}]});
                let stands_alone = |key: &&&str| Step::deserialize(Value::from(**key)).is_ok();
                schemars::json_schema!({"anyOf": [
                    {"enum": KEYS.iter().filter(stands_alone).collect::<Vec<_>>()},
                    {"type": "object", "properties": arguments,
                     "additionalProperties": false, "minProperties": 1, "maxProperties": 1},
                ]})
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
    "restartContainer" => RestartContainer(Shorthand<RestartContainer>),
    "exitContainer" => ExitContainer(Shorthand<Exit>),
    "createStatefulSet" => CreateStatefulSet(Box<StatefulSetSpec>),
    "createDeployment" => CreateDeployment(Box<DeploymentSpec>),
    "scale" => Scale(Scale),
    "rollOut" => RollOut(String),
    "deleteWorkload" => DeleteWorkload(String),
    "createSecret" => CreateSecret(SecretSpec),
    "deleteSecret" => DeleteSecret(String),
    "createClaim" => CreateClaim(Box<Shorthand<VolumeSpec>>),
    "deleteClaim" => DeleteClaim(String),
    "expandClaim" => ExpandClaim(ExpandClaim),
    "modifyClaim" => ModifyClaim(ModifyClaim),
    "createAttributesClass" => CreateAttributesClass(AttributesClassSpec),
    "createSnapshot" => CreateSnapshot(SnapshotSpec),
    "deleteSnapshot" => DeleteSnapshot(String),
    "createCSIDriver" => CreateCsiDriver(Option<Box<DriverSpec>>),
    "deleteCSIDriver" => DeleteCsiDriver(Option<String>),
    "stopKubelet" => StopKubelet(NodeName),
    "startKubelet" => StartKubelet(NodeName),
    "restartKubelet" => RestartKubelet(NodeName),
    "stopDriver" => StopDriver(PluginName),
    "startDriver" => StartDriver(PluginName),
    "restartDriver" => RestartDriver(PluginName),
    "registerDriver" => RegisterDriver(PluginName),
    "unregisterDriver" => UnregisterDriver(PluginName),
    "killRegistrar" => KillRegistrar(PluginName),
    "powerOff" => PowerOff(Option<Shorthand<PowerCut>>),
    "reboot" => Reboot(Option<Shorthand<PowerCut>>),
    "shutDown" => ShutDown(NodeName),
    "cordon" => Cordon(NodeName),
    "uncordon" => Uncordon(NodeName),
    "drain" => Drain(NodeName),
    "deleteNode" => DeleteNode(NodeName),
    "markOutOfService" => MarkOutOfService(NodeName),
    "markInService" => MarkInService(NodeName),
    "stopController" => StopController(()),
    "startController" => StartController(()),
    "restartController" => RestartController(()),
    "stopSidecar" => StopSidecar(Shorthand<SidecarOf>),
    "startSidecar" => StartSidecar(Shorthand<SidecarOf>),
    "restartSidecar" => RestartSidecar(Shorthand<SidecarOf>),
    "fault" => Fault(Box<Fault>),
    "hostFault" => HostFault(HostFault),
    "helperFault" => HelperFault(HelperFault),
    "apiFault" => ApiFault(ApiFault),
    "cacheFault" => CacheFault(CacheFault),
    "pause" => Pause(Pause),
    "clearFaults" => ClearFaults(()),
    "release" => Release(String),
    "tamper" => Tamper(Tamper),
    "sleep" => Sleep(Span),
    "await" => Await(Box<Condition>),
    "expect" => Expect(Box<Condition>),
    "never" => Never(Box<Condition>),
    "inspect" => Inspect(String),
    "callDriver" => CallDriver(CallDriver),
    "useDeletedVolume" => UseDeletedVolume(String),
    "allowRefusal" => AllowRefusal(Refusal),
    "skipUnless" => SkipUnless(Requirement),
    "crashFilesystem" => CrashFilesystem(MountedVolume),
}

impl Step {
    pub fn delete_pod(name: &str, force: Option<bool>) -> Step {
        Step::DeletePod(Shorthand(DeletePod { name: name.into(), force }))
    }

    /// Whether it arms a rule, which may or may not fire.
    pub fn is_rule(&self) -> bool {
        use Step::*;
        matches!(self, Fault(_) | HostFault(_) | HelperFault(_) | ApiFault(_) | CacheFault(_) | Pause(_))
    }

    /// Whether it is about a volume's own filesystem, which the built-in mock's volumes lack.
    pub fn concerns_a_filesystem(&self) -> bool {
        matches!(self, Step::SkipUnless(_) | Step::CrashFilesystem(_))
    }

    /// The pod that it creates, or a workload's template.
    pub fn pod(&self) -> Option<&PodSpec> {
        match self {
            Step::CreatePod(pod) => Some(pod),
            Step::CreateStatefulSet(set) => set.template.as_ref(),
            Step::CreateDeployment(deployment) => Some(&deployment.template),
            _ => None,
        }
    }

    pub fn pod_mut(&mut self) -> Option<&mut PodSpec> {
        match self {
            Step::CreatePod(pod) => Some(pod),
            Step::CreateStatefulSet(set) => set.template.as_mut(),
            Step::CreateDeployment(deployment) => Some(&mut deployment.template),
            _ => None,
        }
    }

    /// The claim that it creates, or the templates of claims that it has.
    pub fn claims(&self) -> impl Iterator<Item = &VolumeSpec> {
        let (own, templates) = match self {
            Step::CreateClaim(claim) => (Some(&claim.0), None),
            Step::CreateStatefulSet(set) => (None, Some(set.volume_claim_templates.values())),
            _ => (None, None),
        };
        let ephemeral = self.pod().into_iter().flat_map(|pod| &pod.volumes).filter_map(|it| it.ephemeral.as_deref());
        own.into_iter().chain(templates.into_iter().flatten()).chain(ephemeral)
    }

    pub fn claims_mut(&mut self) -> impl Iterator<Item = &mut VolumeSpec> {
        let (own, templates, pod) = match self {
            Step::CreateClaim(claim) => (Some(&mut claim.0), None, None),
            Step::CreateStatefulSet(set) => {
                (None, Some(set.volume_claim_templates.values_mut()), set.template.as_mut())
            }
            other => (None, None, other.pod_mut()),
        };
        let ephemeral = pod.into_iter().flat_map(|pod| &mut pod.volumes).filter_map(|it| it.0.ephemeral.as_deref_mut());
        own.into_iter().chain(templates.into_iter().flatten()).chain(ephemeral)
    }

    /// Whether it makes a pod whose node the scheduler chooses.
    pub fn needs_scheduler(&self) -> bool {
        self.workload().is_some() || self.pod().is_some_and(|pod| pod.scheduled == Some(true))
    }

    /// Whether controllers are to make pods or claims for it.
    pub fn needs_controllers(&self) -> bool {
        self.workload().is_some() || (self.pod().is_some() && self.claims().next().is_some())
    }

    /// The name of the workload that it creates.
    pub fn workload(&self) -> Option<&str> {
        match self {
            Step::CreateStatefulSet(set) => Some(&set.name),
            Step::CreateDeployment(deployment) => Some(&deployment.name),
            _ => None,
        }
    }

    pub fn secret(&self) -> Option<&Strings> {
        if let Step::CreateSecret(secret) = self { Some(&secret.data) } else { None }
    }

    pub fn condition(&self) -> Option<&Condition> {
        if let Step::Await(it) | Step::Expect(it) | Step::Never(it) = self { Some(it) } else { None }
    }

    /// The gate at which the step's rule holds things.
    pub fn gate(&self) -> Option<&str> {
        match self {
            Step::Fault(fault) => fault.hold.as_deref(),
            Step::HelperFault(HelperFault { hold, .. })
            | Step::CacheFault(CacheFault { hold, .. })
            | Step::Pause(Pause { hold, .. }) => hold.as_deref(),
            _ => None,
        }
    }

    /// How often the step's rule applies, if it says.
    pub fn times(&self) -> Option<Times> {
        match self {
            Step::Fault(fault) => fault.times,
            Step::HostFault(HostFault { times, .. })
            | Step::HelperFault(HelperFault { times, .. })
            | Step::ApiFault(ApiFault { times, .. })
            | Step::Pause(Pause { times, .. }) => *times,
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
pub(crate) fn without_nulls(mut value: Value) -> Value {
    drop_nulls(&mut value);
    value
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(map) => {
            map.retain(|_, value| !value.is_null());
            map.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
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
