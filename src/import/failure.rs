//! What the text of a failed operation says. The replay's failures are read the same way.

use csilab_proto::{Code, Method, RpcError};
use itertools::Itertools;

use super::time::Time;

/// The words by which the kubelet and the controllers name an operation, and the call that belongs to it.
const OPERATIONS: [(&str, Method); 18] = [
    ("expanding volume", Method::NodeExpandVolume),
    ("NodeExpandVolume", Method::NodeExpandVolume),
    ("MountVolume.MountDevice", Method::NodeStageVolume),
    ("MapVolume.SetUpDevice", Method::NodeStageVolume),
    ("WaitForAttach", Method::ControllerPublishVolume),
    ("AttachVolume", Method::ControllerPublishVolume),
    ("Volume not attached", Method::ControllerPublishVolume),
    ("VerifyControllerAttachedVolume", Method::ControllerPublishVolume),
    ("Multi-Attach", Method::ControllerPublishVolume),
    ("UnmountVolume", Method::NodeUnpublishVolume),
    ("UnmapVolume", Method::NodeUnpublishVolume),
    ("cleaning subPath", Method::NodeUnpublishVolume),
    ("UnmountDevice", Method::NodeUnstageVolume),
    ("UnmapDevice", Method::NodeUnstageVolume),
    ("GetDeviceMount", Method::NodeUnstageVolume),
    ("MountVolume", Method::NodePublishVolume),
    ("MapVolume", Method::NodePublishVolume),
    ("ProvisioningFailed", Method::CreateVolume),
];
/// The operation of a pod that has waited two minutes for its volumes.
pub(super) const WAIT: &str = "Unable to attach or mount volumes";
/// What grpc-go says when the other side goes in mid-call.
const LOST: [&str; 4] =
    ["error reading from server", "transport is closing", "connection reset by peer", "Cancelling all calls"];
/// Those that do not merely follow from what is on the disk.
const ERRNOS: [(&str, &str); 6] = [
    ("no space left on device", "ENOSPC"),
    ("read-only file system", "EROFS"),
    ("input/output error", "EIO"),
    ("permission denied", "EACCES"),
    ("operation not permitted", "EPERM"),
    ("device or resource busy", "EBUSY"),
];

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Failure {
    /// Such as `MountVolume.SetUp failed`.
    pub operation: String,
    pub error: String,
    /// The call that the operation is for, whether or not it got that far.
    pub method: Option<Method>,
    pub cause: Cause,
    /// The time until the next try.
    pub backoff: Option<Time>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Cause {
    /// The driver's answer to the operation's own call.
    Answer(Code),
    /// Its answer to `NodeGetCapabilities`.
    Query(Code),
    /// The caller's deadline passed.
    Timeout,
    ConnectionLost,
    DriverDown,
    Unregistered(String),
    /// Its name, and whether it is missing rather than out of reach.
    Secret(String, bool),
    /// The lifecycle mode that the CSIDriver lacks.
    Mode(String),
    SinglePod,
    NotAttached,
    AttachedElsewhere,
    /// One of the kubelet's own: the `op` and `errno` of a `hostFault`, and the path.
    SystemCall(&'static str, &'static str, String),
    Unknown,
}

impl Failure {
    pub fn new(operation: &str, error: &str) -> Failure {
        let method = OPERATIONS.iter().find(|(words, _)| operation.contains(words)).map(|(_, method)| *method);
        let cause = Cause::of(operation, error);
        Failure { operation: operation.into(), error: error.into(), method, cause, backoff: None }
    }

    /// The driver's own words.
    pub fn message(&self) -> &str {
        let quoted = self.error.split_once("rpc error: code = ").and_then(|(_, rest)| rest.split_once(" desc ="));
        quoted.map_or(self.error.as_str(), |(_, message)| message).trim()
    }

    /// The same for failures that differ only in their identifiers, paths and times.
    pub fn gist(&self) -> String {
        let is_word = |word: &&str| word.chars().all(|c| c.is_alphabetic() || ".,:".contains(c));
        let words = |text: &str, most| text.split(' ').filter(is_word).take(most).join(" ");
        let what = match &self.cause {
            Cause::Answer(code) | Cause::Query(code) => format!("{code} {}", words(self.message(), 12)),
            Cause::SystemCall(op, errno, _) => format!("{op} {errno}"),
            Cause::Unknown => words(&self.error, 12),
            other => format!("{other:?}"),
        };
        format!("{:?} {what}", self.method)
    }

    /// Whether the driver got the operation's own call.
    pub fn is_call(&self) -> bool {
        self.method.is_some() && matches!(self.cause, Cause::Answer(_) | Cause::Timeout | Cause::ConnectionLost)
    }

    /// Whether it says nothing but that a pod still waits.
    pub fn is_of_a_wait(&self) -> bool {
        self.operation == WAIT
    }

    pub fn is_block(&self) -> bool {
        ["MapVolume", "UnmapVolume", "UnmapDevice"].iter().any(|word| self.operation.contains(word))
    }

    pub fn words(&self) -> String {
        if self.error.is_empty() { self.operation.clone() } else { format!("{}: {}", self.operation, self.error) }
    }
}

impl Cause {
    fn of(operation: &str, error: &str) -> Cause {
        // What the driver has said does not count as the kubelet's.
        let (own, code) = RpcError::find_in(error);
        let message = error[own.len()..].split_once(" desc = ").map_or("", |(_, message)| message);
        let word_after =
            |before: &str| Some(own.split_once(before)?.1.split([' ', ':']).next()?.trim_matches('"').to_owned());
        match code.map(|code| (code, code.0)) {
            Some((_, tonic::Code::Unavailable))
                if message.starts_with("connection error: desc = ") && message.contains("dial unix") =>
            {
                return Cause::DriverDown;
            }
            Some((code, _))
                if own.contains("capability")
                    || own.contains("STAGE_UNSTAGE")
                    || own.contains("supports expansion") =>
            {
                return Cause::Query(code);
            }
            Some((_, tonic::Code::Unavailable)) if LOST.iter().any(|words| message.starts_with(words)) => {
                return Cause::ConnectionLost;
            }
            Some((_, tonic::Code::DeadlineExceeded))
                if message.trim() == "context deadline exceeded"
                    || message.starts_with("stream terminated by RST_STREAM") =>
            {
                return Cause::Timeout;
            }
            Some((code, _)) if code != Code::OK => return Cause::Answer(code),
            _ => {}
        }
        if let Some(driver) = word_after("driver name ").filter(|_| own.contains("not found in the list of registered"))
        {
            Cause::Unregistered(driver)
        } else if let Some(secret) = word_after("SecretRef ") {
            Cause::Secret(secret.trim_start_matches("default/").into(), own.trim_end().ends_with("not found"))
        } else if let Some(mode) = word_after("volume mode ").filter(|_| own.contains("not supported by driver")) {
            Cause::Mode(mode)
        } else if own.contains("uses the ReadWriteOncePod access mode") {
            Cause::SinglePod
        } else if operation.contains("Multi-Attach") {
            Cause::AttachedElsewhere
        } else if operation.contains("Volume not attached")
            || ["is not attached for volume attachment", "timed out waiting for external-attacher"]
                .iter()
                .any(|it| own.contains(it))
        {
            Cause::NotAttached
        } else {
            Cause::system_call(own).unwrap_or(Cause::Unknown)
        }
    }

    /// Go writes `mkdir PATH: no space left on device`.
    fn system_call(text: &str) -> Option<Cause> {
        let (before, errno) =
            ERRNOS.iter().find_map(|(words, errno)| Some((text.split_once(&format!(": {words}"))?.0, errno)))?;
        let (path, verb) = before.rsplit(' ').next_tuple()?;
        let name = path.rsplit('/').next()?;
        let op = match verb {
            "mkdir" => "mkdir",
            "remove" if name.ends_with(".json") => "unlink",
            // A target that is still there is the driver's doing.
            "remove" if name != "mount" => "rmdir",
            "open" | "write" if text.contains("failed to save") => "write",
            _ => return None,
        };
        Some(Cause::SystemCall(op, errno, path.into()))
    }
}
