//! The kubelet's messages that bear on CSI volumes, in releases 1.29 to 1.36. `docs/import.md` has their verbosities.

use csilab_proto::Method::{self, *};

use super::line::Line;
use super::operation::{of_operation, volume_of};
use crate::import::events::{failed_operation, unattached};
use crate::import::fact::{Kind, Part, PodNames, VolumeNames};
use crate::import::failure::{Cause, Failure, WAIT};
use crate::import::time::Time;

/// A line that has none of these is not looked at. Each is the same in every format.
pub(super) const NEEDLES: [&str; 31] = [
    "Started kubelet",
    "Starting Kubelet Volume Manager",
    "found, but",
    "prepare subPath",
    "kubernetes.io/csi/",
    "AttachedVolume started for volume",
    "UnmountVolume started for volume",
    "failed for volume",
    "SyncLoop ADD",
    "SyncLoop DELETE",
    "SyncLoop REMOVE",
    "SyncLoop (housekeeping)",
    "Kubelet version",
    "Starting Kubelet Plugin Manager",
    "Attempting to register node",
    "Register new plugin",
    "DeRegisterPlugin request",
    "RegisterPlugin error",
    "capability not set",
    "Volume rpc",
    "Added volume to desired state",
    "Could not construct volume information",
    "Cleaned up orphaned pod volumes dir",
    "unmounted volumes=",
    "Topology Admit Handler",
    "Observed pod startup duration",
    "has been rebooted",
    "-- Boot ",
    "-- Reboot --",
    "Stopped kubelet",
    "Stopped Kubernetes Kubelet",
];

#[derive(Default)]
pub(super) struct Meaning {
    pub pod: PodNames,
    pub volume: VolumeNames,
    pub kinds: Vec<Kind>,
    pub node: Option<String>,
    /// The line's own time in full, which the time of a retry gives away.
    pub date: Option<Time>,
}

impl Meaning {
    pub fn of(kind: Kind) -> Meaning {
        Meaning { kinds: vec![kind], ..Meaning::default() }
    }
}

pub(super) fn meanings(line: &Line) -> Vec<Meaning> {
    let of_each = |kind: Kind| {
        line.list("pods").iter().map(|pod| Meaning { pod: PodNames::of(pod), ..Meaning::of(kind.clone()) }).collect()
    };
    match line.message.as_str() {
        "SyncLoop ADD" => of_each(Kind::PodAdded),
        "SyncLoop DELETE" => of_each(Kind::PodDeleted),
        "SyncLoop REMOVE" => of_each(Kind::PodRemoved),
        "Error syncing pod, skipping" => of_wait(line).unwrap_or_default(),
        _ if line.stamp.is_none() => unformatted(line).into_iter().collect(),
        _ => structured(line).or_else(|| of_plugin(line)).or_else(|| of_operation(line)).into_iter().collect(),
    }
}

/// What systemd says, and what was pasted without its header.
fn unformatted(line: &Line) -> Option<Meaning> {
    match line.message.trim() {
        text if text.starts_with("-- Boot ") || text == "-- Reboot --" => Some(Meaning::of(Kind::Booted)),
        text if text.contains("Stopped kubelet") || text.contains("Stopped Kubernetes Kubelet") => {
            Some(Meaning::of(Kind::KubeletStopped))
        }
        text if text.contains("No retries permitted until") => of_operation(line),
        _ => None,
    }
}

pub(super) fn pod_of(line: &Line) -> PodNames {
    PodNames {
        uid: line.field("podUID"),
        ..line.field("pod").filter(|it| !it.is_empty()).map(|it| PodNames::of(&it)).unwrap_or_default()
    }
}

fn structured(line: &Line) -> Option<Meaning> {
    let of_pod = |kind| Meaning { pod: pod_of(line), ..Meaning::of(kind) };
    Some(match line.message.as_str() {
        "Kubelet version" => Meaning::of(Kind::KubeletStarted(line.field("kubeletVersion"))),
        "Starting Kubelet Plugin Manager" => Meaning::of(Kind::StartingUp(Part::PluginManager)),
        "Starting Kubelet Volume Manager" => Meaning::of(Kind::StartingUp(Part::VolumeManager)),
        "Started kubelet" => Meaning::of(Kind::StartingUp(Part::Server)),
        "Failed to prepare subPath for volumeMount of the container" => {
            of_pod(Kind::PodFailed(Box::new(Failure::new("Failed to prepare subPath", &line.field("err")?))))
        }
        _ if line.field("err").is_some_and(|error| error.starts_with("orphaned pod ")) => {
            of_orphan(&line.field("err")?)?
        }
        "SyncLoop (housekeeping)" => Meaning::of(Kind::Heartbeat),
        "Attempting to register node" => Meaning { node: line.field("node"), ..Meaning::default() },
        "Event occurred" if line.field("reason")? == "Rebooted" => Meaning::of(Kind::Rebooted),

        "Observed pod startup duration" => of_pod(Kind::PodRunning),
        "Cleaned up orphaned pod volumes dir" => of_pod(Kind::PodLetGo),
        "Topology Admit Handler" => {
            let pod = PodNames {
                namespace: line.field("podNamespace"),
                name: line.field("podName"),
                uid: line.field("podUID"),
            };
            Meaning { pod, ..Meaning::of(Kind::PodSeen) }
        }
        "Added volume to desired state" => {
            let volume = VolumeNames {
                outer: line.field("volumeName"),
                spec: line.field("volumeSpecName"),
                ..VolumeNames::default()
            };
            Meaning { volume, ..of_pod(Kind::Named) }
        }
        "Volume is marked as uncertain and added into the actual state" => {
            let pod = PodNames { uid: line.field("podName"), ..PodNames::default() };
            Meaning { pod, volume: volume_of(&line.field("volumeName")?)?, ..Meaning::of(Kind::Found) }
        }
        "Could not construct volume information" => {
            let error = line.field("err").filter(|error| error.contains("csi"))?;
            let pod = PodNames { uid: line.field("podName"), ..PodNames::default() };
            let volume = VolumeNames { spec: line.field("volumeSpecName"), ..VolumeNames::default() };
            Meaning {
                pod,
                volume,
                kinds: vec![Kind::Found, Kind::Failed(Box::new(Failure::new(&line.message, &error)))],
                ..Meaning::default()
            }
        }
        _ => return None,
    })
}

/// The kubelet's wait for a pod's volumes has ended without them.
fn of_wait(line: &Line) -> Option<Vec<Meaning>> {
    let error = line.field("err").filter(|error| error.contains("unmounted volumes="))?;
    // It is cancelled when the pod is to end.
    let is_cancelled = error.ends_with("context canceled");
    let kind = if is_cancelled { Kind::PodLetGo } else { Kind::PodFailed(Box::new(Failure::new(WAIT, &error))) };
    let has_waited = !is_cancelled || !error.contains("kube-api-access");
    let volumes = unattached(&error).into_iter().filter(|_| has_waited).map(|volume| (volume, Kind::AwaitsAttach));
    let all = volumes.chain([(VolumeNames::default(), kind)]);
    Some(all.map(|(volume, kind)| Meaning { pod: pod_of(line), volume, ..Meaning::of(kind) }).collect())
}

/// `orphaned pod "UID" found, but …`, if it goes on to name a CSI volume's directory.
fn of_orphan(error: &str) -> Option<Meaning> {
    let spec = error.split_once("kubernetes.io~csi/")?.1.split(['/', ':', ' ']).next()?;
    let pod = PodNames { uid: error.split('"').nth(1).map(String::from), ..PodNames::default() };
    let failure =
        Failure { cause: Cause::Unknown, ..Failure::new("orphaned pod found", error.split_once("found, ")?.1) };
    let volume = VolumeNames { spec: Some(spec.into()), ..VolumeNames::default() };
    Some(Meaning { pod, volume, kinds: vec![Kind::PodLetGo, Kind::Failed(Box::new(failure))], ..Meaning::default() })
}

/// What the CSI plugin and the plugin manager say.
fn of_plugin(line: &Line) -> Option<Meaning> {
    let text = line.message.as_str();
    let word_after = |before: &str| Some(text.split_once(before)?.1.split([' ', ',', '\n']).next()?.to_owned());
    if let Some((_, error)) = text.split_once("RegisterPlugin error -- ") {
        let socket = word_after("at socket ");
        return Some(Meaning::of(Kind::RegistrationFailed(socket, Box::new(registration_failure(error)))));
    }
    let text = text.strip_prefix("kubernetes.io/csi: ")?;
    if let Some(method) = text.strip_prefix("calling ").and_then(|rest| rest.trim_end().strip_suffix(" rpc")) {
        let method = [NodeStageVolume, NodePublishVolume, NodeUnpublishVolume, NodeUnstageVolume]
            .into_iter()
            .find(|it| it.to_string() == method)?;
        return Some(call(line, method));
    }
    let is_skip = text.contains("capability not set. Skipping MountDevice");
    let registered = word_after("Register new plugin with name: ").map(Kind::Registered);
    let deregistered = word_after("DeRegisterPlugin request for plugin ").map(Kind::Deregistered);
    registered.or(deregistered).or(is_skip.then_some(Kind::StageSkipped)).map(Meaning::of)
}

fn registration_failure(error: &str) -> Failure {
    // When both fail, the line has the first error in front of the second.
    let method = match error {
        _ if error.starts_with("plugin registration failed")
            || error.contains("err: RegisterPlugin error -- plugin registration") =>
        {
            Some(NodeGetInfo)
        }
        _ if error.starts_with("failed to send registration status") => Some(NotifyRegistrationStatus),
        _ if error.starts_with("failed to get plugin info") => Some(GetInfo),
        _ => None,
    };
    Failure { method, ..Failure::new("RegisterPlugin error", error.trim_end()) }
}

fn call(line: &Line, method: Method) -> Meaning {
    let path = line.field("targetPath").or_else(|| line.field("stagingTargetPath")).unwrap_or_default();
    let (spec, uid, is_block) = match path.rsplit('/').collect::<Vec<_>>()[..] {
        ["mount", spec, _, "volumes", uid, ..] => (Some(spec), Some(uid), false),
        [uid, spec, "publish", "volumeDevices", ..] => (Some(spec), Some(uid), true),
        [spec, "staging", "volumeDevices", ..] => (Some(spec), None, true),
        _ => (None, None, false),
    };
    let volume =
        VolumeNames { handle: line.field("volID"), spec: spec.map(String::from), is_block, ..VolumeNames::default() };
    Meaning {
        pod: PodNames { uid: uid.map(String::from), ..PodNames::default() },
        volume,
        ..Meaning::of(Kind::Called(method))
    }
}

/// An event as `kubectl describe` and `kubectl get events` print it. It has no time.
pub(super) fn of_printed_event(text: &str) -> Option<Meaning> {
    let start = ["MountVolume.", "MapVolume.", "AttachVolume."].iter().find_map(|word| text.find(word))?;
    let (volume, failure) = failed_operation(&text[start..])?;
    let name = text[..start].split_whitespace().find_map(|word| word.strip_prefix("pod/"));
    let pod = name.map(PodNames::of).unwrap_or_default();
    Some(Meaning { pod, volume, ..Meaning::of(Kind::Failed(Box::new(failure))) })
}
