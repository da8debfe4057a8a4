//! The conditions of `await`, `expect` and `never`.

use std::fmt;

use csilab_cluster::objects::ResizeStatus;
use csilab_proto::{Code, Method};
use csilab_sim::Span;
use itertools::Itertools;
use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize, de};

use super::Quantity;
use super::shorthand::{Named, Shorthand};

/// A condition as it is written. [`Condition::check`] says which kind it is.
#[serde_with::skip_serializing_none]
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Condition {
    pub call: Option<Method>,
    pub calls: Option<Vec<Shorthand<CallPattern>>>,
    pub event: Option<String>,
    pub logged: Option<String>,
    pub held: Option<String>,
    pub registered: Option<String>,
    pub file: Option<String>,
    pub path: Option<String>,
    pub mounts: Option<usize>,
    pub claim: Option<String>,
    pub snapshot: Option<String>,
    /// The name of a StatefulSet or a Deployment.
    pub workload: Option<String>,
    /// How many of its pods are ready.
    pub ready: Option<usize>,
    /// The VolumeAttachment of this claim.
    pub attachment: Option<String>,
    /// The PersistentVolume of this claim, which may have gone.
    pub persistent_volume: Option<String>,
    pub size: Option<Quantity>,
    /// The capacity of the claim's PersistentVolume, which grows before the claim's own.
    pub volume_size: Option<Quantity>,
    pub resize: Option<ResizeStatus>,
    pub attributes_class: Option<String>,
    pub pod: Option<String>,
    pub container: Option<String>,
    pub volume: Option<String>,
    pub node: Option<String>,
    pub driver: Option<String>,
    pub is: Option<State>,
    pub code: Option<Code>,
    pub contains: Option<String>,
    pub content: Option<String>,
    pub group: Option<u32>,
    pub at_least: Option<usize>,
    pub exactly: Option<usize>,
    /// Only in `await`.
    pub within: Option<Span>,
    /// Only in `never`.
    #[serde(rename = "for")]
    pub during: Option<Span>,
    /// Whether a real driver that fails this step gets only a warning.
    pub warning: Option<bool>,
    /// Whether its sizes are lower limits.
    #[serde(skip)]
    pub admits_larger: bool,
    /// Whether it may well never hold, so that a real driver gets no more real time for it.
    #[serde(skip)]
    pub is_a_guess: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub(crate) enum State {
    Pending,
    Running,
    Succeeded,
    Failed,
    Bound,
    Ready,
    NotReady,
    Terminating,
    Detached,
    Gone,
    Mounted,
    Present,
    Absent,
    Attached,
    Available,
    Released,
    Stopped,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct CallPattern {
    pub call: Method,
    pub code: Option<Code>,
}

impl Named for CallPattern {
    const KEY: &str = "call";

    fn from_name<E: de::Error>(name: &str) -> Result<CallPattern, E> {
        Ok(CallPattern { call: Method::deserialize(name.into_deserializer())?, code: None })
    }
}

impl fmt::Display for CallPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.call)?;
        self.code.map_or(Ok(()), |code| write!(f, " {code}"))
    }
}

/// What a condition tests. Its filters, such as `volume` and `node`, stay in the [`Condition`].
#[derive(Clone, Copy)]
pub(crate) enum Check<'a> {
    Call(Method),
    Calls(&'a [Shorthand<CallPattern>]),
    Event(&'a str),
    Logged(&'a str),
    Held(&'a str),
    Registered(&'a str),
    /// The path, the pod and the volume.
    File(&'a str, &'a str, &'a str),
    Path(&'a str, State),
    Mounts(usize),
    Claim(&'a str, State),
    /// Any of `size`, `volumeSize`, `resize` and `attributesClass`.
    ClaimStatus(&'a str),
    Snapshot(&'a str, State),
    Pod(&'a str, State),
    Node(&'a str, State),
    /// The pod, and its container.
    Container(&'a str, &'a str, State),
    Workload(&'a str, State),
    ReadyPods(&'a str, usize),
    /// By the claim, as is the next.
    Attachment(&'a str, State),
    PersistentVolume(&'a str, State),
}

#[derive(Clone, Copy, strum::Display)]
pub(crate) enum Count {
    #[strum(to_string = "at least {0}")]
    AtLeast(usize),
    #[strum(to_string = "exactly {0}")]
    Exactly(usize),
}

impl Count {
    pub fn admits(self, count: usize) -> bool {
        match self {
            Count::AtLeast(least) => count >= least,
            Count::Exactly(wanted) => count == wanted,
        }
    }
}

impl Condition {
    pub fn count(&self) -> Count {
        self.exactly.map_or(Count::AtLeast(self.at_least.unwrap_or(1)), Count::Exactly)
    }

    /// The error says what is missing.
    pub fn check(&self) -> Result<Check<'_>, String> {
        let state = |subject: &str, allowed: &[State]| {
            let rule = || format!("`{subject}` needs `is:` with one of {:?}", allowed.iter().format(", "));
            self.is.filter(|state| allowed.contains(state)).ok_or_else(rule)
        };
        Ok(match self {
            Condition { call: Some(method), .. } => Check::Call(*method),
            Condition { calls: Some(calls), .. } if calls.is_empty() => {
                return Err("`calls` needs at least one call".into());
            }
            Condition { calls: Some(calls), .. } => Check::Calls(calls),
            Condition { event: Some(_), pod, claim, snapshot, .. }
                if [pod, claim, snapshot].into_iter().flatten().count() > 1 =>
            {
                return Err("an event is on one `pod`, `claim` or `snapshot`".into());
            }
            Condition { event: Some(reason), .. } => Check::Event(reason),
            Condition { logged: Some(text), .. } => Check::Logged(text),
            Condition { held: Some(gate), .. } => Check::Held(gate),
            Condition { registered: Some(node), .. } => Check::Registered(node),
            Condition { file: Some(path), pod: Some(pod), volume: Some(volume), .. } => Check::File(path, pod, volume),
            Condition { file: Some(_), .. } => return Err("`file` needs `pod` and `volume`".into()),
            Condition { path: Some(_), pod: Some(_), volume: None, .. } => {
                return Err("`path` with `pod` needs `volume`".into());
            }
            Condition { path: Some(path), .. } => {
                Check::Path(path, state("path", &[State::Mounted, State::Present, State::Absent])?)
            }
            Condition { mounts: Some(count), .. } => Check::Mounts(*count),
            Condition { claim: Some(claim), size, volume_size, resize, attributes_class, .. }
                if size.is_some() || volume_size.is_some() || resize.is_some() || attributes_class.is_some() =>
            {
                Check::ClaimStatus(claim)
            }
            Condition { snapshot: Some(snapshot), .. } => {
                Check::Snapshot(snapshot, state("snapshot", &[State::Pending, State::Ready, State::Gone])?)
            }
            Condition { claim: Some(claim), .. } => {
                Check::Claim(claim, state("claim", &[State::Pending, State::Bound, State::Detached, State::Gone])?)
            }
            Condition { workload: Some(name), ready: Some(count), .. } => Check::ReadyPods(name, *count),
            Condition { workload: Some(name), .. } => {
                Check::Workload(name, state("workload", &[State::Ready, State::Gone])?)
            }
            Condition { attachment: Some(claim), .. } => {
                use State::*;
                Check::Attachment(claim, state("attachment", &[Pending, Attached, Failed, Terminating, Gone])?)
            }
            Condition { persistent_volume: Some(claim), .. } => {
                use State::*;
                Check::PersistentVolume(claim, state("persistentVolume", &[Available, Bound, Released, Gone])?)
            }
            Condition { pod: Some(pod), container: Some(container), .. } => {
                Check::Container(pod, container, state("container", &[State::Running, State::Stopped])?)
            }
            Condition { pod: Some(pod), .. } => {
                use State::*;
                Check::Pod(pod, state("pod", &[Pending, Running, Ready, Terminating, Succeeded, Failed, Gone])?)
            }
            Condition { node: Some(node), is: Some(_), .. } => {
                Check::Node(node, state("node", &[State::Ready, State::NotReady, State::Gone])?)
            }
            _ => {
                let keys = "pod, call, calls, event, logged, held, registered, file, path, mounts, claim, snapshot, node, \
                    workload, attachment, persistentVolume";
                return Err(format!("a condition needs one of the keys {keys}"));
            }
        })
    }
}

impl Check<'_> {
    /// The key that names it, and then those that may go with it.
    pub fn keys(self) -> &'static [&'static str] {
        match self {
            Check::Call(_) => &["call", "volume", "node", "driver", "code", "atLeast", "exactly"],
            Check::Calls(_) => &["calls", "volume", "node", "driver"],
            Check::Event(_) => &["event", "pod", "claim", "snapshot", "contains", "atLeast", "exactly"],
            Check::Logged(_) => &["logged", "volume", "node", "atLeast", "exactly"],
            Check::Held(_) => &["held"],
            Check::Registered(_) => &["registered", "driver"],
            Check::File(..) => &["file", "pod", "container", "volume", "content", "group"],
            Check::Path(..) => &["path", "is", "pod", "volume", "node"],
            Check::Mounts(_) => &["mounts", "pod", "volume", "node"],
            Check::Claim(..) => &["claim", "is"],
            Check::ClaimStatus(_) => &["claim", "size", "volumeSize", "resize", "attributesClass"],
            Check::Snapshot(..) => &["snapshot", "is"],
            Check::Pod(..) => &["pod", "is", "node"],
            Check::Container(..) => &["container", "pod", "is"],
            Check::Workload(..) => &["workload", "is"],
            Check::ReadyPods(..) => &["ready", "workload"],
            Check::Attachment(..) => &["attachment", "is", "node", "contains"],
            Check::PersistentVolume(..) => &["persistentVolume", "is"],
            Check::Node(..) => &["node", "is"],
        }
    }
}
