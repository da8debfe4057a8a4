//! The kinds of record. Their JSON form is the trace format.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use csilab_proto::{Code, Method, Payload};
use serde::{Deserialize, Serialize, Serializer};

use super::{Cause, Effect, Phase};

/// One line of a trace.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Entry {
    /// Time since the first step.
    #[serde(serialize_with = "seconds")]
    pub t: Duration,
    /// What happened.
    #[serde(flatten)]
    pub record: Record,
    /// Boxed, because few entries have one.
    #[serde(flatten, skip_serializing_if = "is_unwritten")]
    detail: Option<Box<Detail>>,
}

/// What an entry knows beyond its record.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Detail {
    #[serde(skip)]
    Effect(Effect),
    Driver(String),
    Container(String),
}

fn is_unwritten(detail: &Option<Box<Detail>>) -> bool {
    matches!(detail.as_deref(), None | Some(Detail::Effect(_)))
}

impl Entry {
    pub(super) fn new(t: Duration, record: Record, detail: Option<Detail>) -> Entry {
        Entry { t, record, detail: detail.map(Box::new) }
    }

    /// What a [`Record::Fault`] did, as a value.
    pub fn effect(&self) -> Option<Effect> {
        if let Detail::Effect(effect) = self.detail.as_deref()? { Some(*effect) } else { None }
    }

    /// Whose plugin or sidecar a [`Record::Process`] or a [`Record::Component`] is about, unless it is the first driver's.
    pub fn driver(&self) -> Option<&str> {
        if let Detail::Driver(name) = self.detail.as_deref()? { Some(name) } else { None }
    }

    /// Which container a [`Record::Container`] is about, unless it is called `main`.
    pub fn container(&self) -> Option<&str> {
        if let Detail::Container(name) = self.detail.as_deref()? { Some(name) } else { None }
    }
}

/// Something that happened.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's comment covers its fields")]
pub enum Record {
    /// A node, and its kubelet's root directory.
    Node { name: String, root: String },
    /// A claim is bound to the PV `pv`. A local volume has no `handle`.
    Volume {
        name: String,
        pv: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        handle: Option<String>,
    },
    /// A pod was created or, if the scheduler chooses its node, was given that.
    Pod { name: String, uid: String, node: String },
    /// A step of the scenario begins; `index` counts from 1.
    Step { index: usize, step: serde_json::Value },
    /// A call arrived.
    Call(Arc<Call>),
    /// The driver finished its own work on a call. A fault may still delay or replace the answer.
    Work(Work),
    /// The driver's side answered a call, even if the caller had left.
    Reply(Reply),
    /// Kubernetes reported something on a pod.
    Event(Event),
    /// Kubernetes would have reported this, but the pod has had too many events.
    DroppedEvent(Event),
    /// An event on a claim or on its PV.
    ClaimEvent { claim: String, reason: &'static str, message: String },
    /// An event on a snapshot or on its content.
    SnapshotEvent { snapshot: String, reason: &'static str, message: String },
    /// The state of a claim that has been expanded, at an `inspect` step.
    Claim {
        label: String,
        name: String,
        capacity: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        resize: Option<String>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        conditions: Vec<&'static str>,
    },
    /// The state of a node at an `inspect` step.
    Inspect {
        label: String,
        node: String,
        paths: BTreeMap<String, String>,
        volumes_in_use: Vec<String>,
        volumes_attached: Vec<String>,
    },
    /// `source` was bound at `path`.
    Mount { node: String, by: Actor, source: String, path: String, read_only: bool },
    /// The top mount at `path` was removed.
    Unmount { node: String, by: Actor, path: String },
    /// An operation of the kubelet failed, or the controller found a volume in use. Most of these raise no event.
    Operation(Operation),
    /// A pod's container started or stopped.
    Container { node: String, pod: String, uid: String, running: bool },
    /// A node's kubelet or driver started or stopped.
    Process { node: String, name: Actor, running: bool },
    /// A node lost power. Its mounts go next.
    PowerOff { node: String },
    /// The controller manager or a sidecar started or stopped.
    Component { name: Actor, running: bool },
    /// A node's `Ready` condition changed.
    Readiness { node: String, ready: bool },
    /// The controller began to detach a volume, named by its PV, that the node still reports in use.
    ForcedDetach { node: String, volume: String },
    /// A fault outside gRPC took effect on `subject`: a path, an API object, or the volume at a pause point.
    Fault { node: Option<String>, by: Actor, subject: String, effect: String },
    /// The mock driver accepted a call that breaks the CSI life cycle.
    Breach { volume: String, message: String },
    /// An invariant broke. `excuse` names the known flaw or the tampering that explains it.
    Violation { invariant: String, blame: String, message: String, calls: Vec<u64>, excuse: Option<String> },
    /// The last step is done, and settling starts.
    Settle,
    /// The run is over.
    End { passed: bool },
    /// The step with this `index` has failed because of the known flaw that `excuse` names. It still fails the run.
    Defeat { index: usize, excuse: String, message: String },
    /// The release that plays, such as `1.34.3`. It is a run's first record.
    Kubernetes { release: String, emulated: bool },
    /// A pod that the scheduler placed was marked for deletion or, if `gone`, its object was removed.
    PodDeletion { name: String, uid: String, gone: bool },
}

/// A gRPC call, as the driver's side saw it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Call {
    /// Counts from 1.
    pub id: u64,
    /// The node that the call went to or, for an attach or detach, is about.
    pub node: String,
    /// What was called.
    pub method: Method,
    /// The request.
    pub request: Payload,
    /// The ID of the volume that the request is about or, for `CreateVolume`, its name.
    #[serde(skip)]
    pub volume: Option<String>,
    /// The driver that it went to, unless that is the run's first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub driver: Option<Arc<str>>,
}

impl Call {
    /// A call with this encoded request.
    pub fn new(id: u64, node: String, method: Method, request: bytes::Bytes) -> Call {
        let volume = method.volume_in(&request).map(String::from);
        Call { id, node, method, request: Payload::request(method, request), volume, driver: None }
    }
}

/// What the driver itself made of a call.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Work {
    /// The call.
    #[serde(rename = "id", serialize_with = "call_id")]
    pub call: Arc<Call>,
    /// The driver's own code.
    pub code: Code,
    /// The driver's own response, or the first of a stream.
    #[serde(skip)]
    pub response: Option<Payload>,
    /// Whether the caller had stopped waiting.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub abandoned: bool,
}

impl Work {
    /// The end of the driver's work on `call`.
    pub fn new(call: Arc<Call>, code: Code, response: Option<Payload>, abandoned: bool) -> Work {
        Work { call, code, response, abandoned }
    }
}

/// The answer to a call.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Reply {
    /// The call.
    #[serde(rename = "id", serialize_with = "call_id")]
    pub call: Arc<Call>,
    /// The status code.
    pub code: Code,
    /// The status message, with secrets masked.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// The response, or the first of a stream, as the caller gets it.
    #[serde(skip)]
    pub response: Option<Payload>,
    /// Whether a fault rule chose this answer.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub injected: bool,
    /// Whether the caller had stopped waiting.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub abandoned: bool,
    /// Whether the message held a secret's value.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub leaked_secret: bool,
    /// The key of that secret; empty for a token.
    #[serde(skip)]
    pub leaked_key: Option<Box<str>>,
}

impl Reply {
    /// The driver's own answer to a caller that is still there.
    pub fn new(call: Arc<Call>, code: Code, message: String) -> Reply {
        let (response, leaked_key) = (None, None);
        Reply { call, code, message, response, injected: false, abandoned: false, leaked_secret: false, leaked_key }
    }
}

/// A Kubernetes event on a pod.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Event {
    /// The pod's name.
    pub pod: String,
    /// Such as `FailedMount`.
    pub reason: &'static str,
    /// The text, to the letter.
    pub message: String,
    /// The PV's name, for `SuccessfulAttachVolume`.
    #[serde(skip)]
    pub volume: Option<String>,
}

impl Event {
    /// An event on the pod of that name.
    pub fn new(pod: String, reason: &'static str, message: String) -> Event {
        Event { pod, reason, message, volume: None }
    }
}

/// A failed operation of the kubelet, as its log would show it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Operation {
    /// The kubelet's node.
    pub node: String,
    /// The PV's name, or an inline volume's name in its pod.
    pub volume: String,
    /// The UID of the pod that the operation was for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
    /// The part that failed, such as `MountVolume.MountDevice failed`.
    pub phase: &'static str,
    /// Whether the kubelet concluded that the failed part left nothing to undo.
    #[serde(rename = "final")]
    pub is_final: bool,
    /// The error.
    pub error: String,
    /// `phase` as a value.
    #[serde(skip)]
    pub kind: Option<Phase>,
    /// What lies behind `error`.
    #[serde(skip)]
    pub cause: Option<Cause>,
}

impl Operation {
    /// A failure of `phase` on a volume, for no pod in particular, that is not final.
    pub fn new(node: String, volume: String, phase: &'static str, error: String) -> Operation {
        Operation { node, volume, uid: None, phase, is_final: false, error, kind: None, cause: None }
    }

    /// The same, with both `phase` and `kind` set.
    pub fn in_phase(node: String, volume: String, phase: Phase, error: String) -> Operation {
        Operation { kind: Some(phase), ..Operation::new(node, volume, phase.into(), error) }
    }
}

/// A part of the cluster that acts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Actor {
    /// A node's kubelet.
    Kubelet,
    /// The CSI driver.
    Driver,
    /// The attach/detach controller.
    Controller,
    /// The external-attacher sidecar.
    Attacher,
    /// The external-provisioner sidecar.
    Provisioner,
    /// The scenario's own steps and checks. No fault applies to them.
    #[serde(skip_deserializing)]
    Scenario,
    /// external-resizer.
    Resizer,
    /// external-snapshotter, with the snapshot controller.
    Snapshotter,
}

impl fmt::Display for Actor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

fn seconds<S: Serializer>(t: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(t.as_millis() as f64 / 1000.0)
}

fn call_id<S: Serializer>(call: &Arc<Call>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_u64(call.id)
}
