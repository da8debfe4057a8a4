//! The kubelet's messages that bear on CSI volumes, in releases 1.29 to 1.36. `docs/import.md` has their verbosities.

use csilab_proto::Method::{self, *};
use csilab_sim::Span;

use super::line::Line;
use crate::import::fact::{Kind, PodNames, VolumeNames};
use crate::import::failure::Failure;
use crate::import::time::{self, Time};

/// A line that has none of these is not looked at. Each is the same in every format.
pub(super) const NEEDLES: [&str; 27] = [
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
const CSI: &str = "kubernetes.io/csi/";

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
    fn of(kind: Kind) -> Meaning {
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

fn pod_of(line: &Line) -> PodNames {
    PodNames {
        uid: line.field("podUID"),
        ..line.field("pod").filter(|it| !it.is_empty()).map(|it| PodNames::of(&it)).unwrap_or_default()
    }
}

fn structured(line: &Line) -> Option<Meaning> {
    let of_pod = |kind| Meaning { pod: pod_of(line), ..Meaning::of(kind) };
    Some(match line.message.as_str() {
        "Kubelet version" => Meaning::of(Kind::KubeletStarted(line.field("kubeletVersion"))),
        "Starting Kubelet Plugin Manager" => Meaning::of(Kind::PluginManagerStarted),
        "SyncLoop (housekeeping)" => Meaning::of(Kind::Heartbeat),
        "Attempting to register node" => Meaning { node: line.field("node"), ..Meaning::default() },
        "Event occurred" if line.field("reason")? == "Rebooted" => Meaning::of(Kind::Rebooted),
        "Event occurred" => Meaning::default(),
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
        // The wait for a pod's volumes is cancelled when the pod is to end.
        "Error syncing pod, skipping" => {
            match line.field("err").filter(|error| error.contains("unmounted volumes="))? {
                error if error.ends_with("context canceled") => of_pod(Kind::PodLetGo),
                error => of_pod(Kind::PodFailed(Box::new(Failure::new("Unable to attach or mount volumes", &error)))),
            }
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

/// None for a volume of another plugin.
fn volume_of(unique: &str) -> Option<VolumeNames> {
    let unique = unique.strip_prefix(CSI)?;
    Some(VolumeNames {
        handle: unique.split_once('^').map(|(_, handle)| handle.into()),
        unique: Some(unique.into()),
        ..VolumeNames::default()
    })
}

/// `OPERATION for volume "NAME" (UniqueName: "…") pod "NAME" (UID: "…") : ERROR`, perhaps after the time of its retry.
fn of_operation(line: &Line) -> Option<Meaning> {
    let (mut text, mut backoff, mut date) = (line.message.as_str(), None, None);
    if let Some((retry, rest)) =
        text.split_once("No retries permitted until ").and_then(|(_, rest)| rest.split_once("). Error: "))
    {
        backoff = retry.rsplit(' ').next().and_then(|it| it.parse::<Span>().ok()).map(|it| it.0.as_micros() as Time);
        (text, date) = (rest, time::dated(retry).map(|(until, _)| until - backoff.unwrap_or(0)));
    }
    // The reconciler's failure has the operation's own within it.
    let wrapped =
        text.strip_prefix("operationExecutor.").and_then(|rest| rest.split_once(" : ")).map(|(_, inner)| inner);
    let (operation, rest) =
        wrapped.filter(|inner| inner.contains(" for volume \"")).unwrap_or(text).split_once(" for volume \"")?;
    let (about, error) = rest.split_once(" : ").unwrap_or((rest, ""));
    let quoted = |before: &str| Some(about.split_once(before)?.1.split_once('"')?.0.to_owned());
    let (name, uid) = (about.split_once('"')?.0, quoted("(UID: \""));
    let mut pod = PodNames { uid: uid.clone(), ..pod_of(line) };
    pod.name = pod.name.or(quoted(" pod \"").filter(|name| Some(name) != uid.as_ref()));
    let operation = operation.trim_start_matches("operationExecutor.");
    let Some(mut volume) = volume_of(quoted("(UniqueName: \"").as_deref().unwrap_or(name)) else {
        // Every pod has a token's volume, so even at verbosity 0 these tell when it came and went.
        let kind = match operation {
            "VerifyControllerAttachedVolume started" => Kind::PodSeen,
            "UnmountVolume started" => Kind::PodLetGo,
            _ => return None,
        };
        return Some(Meaning { pod, date, ..Meaning::of(kind) });
    };
    volume.is_block = operation.starts_with("Map") || operation.starts_with("Unmap");
    match () {
        () if name.starts_with(CSI) => {
            (volume.outer, volume.spec) = (quoted("(OuterVolumeSpecName: \""), quoted("InnerVolumeSpecName \""))
        }
        // Up to 1.34 these have the pod's name for the volume.
        () if ["UnmountVolume", "UnmapVolume", "error cleaning"].iter().any(|it| operation.starts_with(it)) => {
            volume.outer = Some(name.into())
        }
        () => volume.spec = Some(name.into()),
    }
    [&mut volume.outer, &mut volume.spec].into_iter().for_each(|name| _ = name.take_if(|name| name.is_empty()));
    let kinds = match operation {
        "VerifyControllerAttachedVolume started" => vec![Kind::Wanted],
        "Controller attach succeeded" => vec![Kind::Attached],
        "MountVolume.WaitForAttach entering" | "MapVolume.WaitForAttach entering" => vec![Kind::AwaitsAttach],
        "MountVolume.WaitForAttach succeeded" | "MapVolume.WaitForAttach succeeded" => {
            vec![Kind::Attached, Kind::Began(NodePublishVolume)]
        }
        "MountVolume started" => vec![Kind::Began(NodePublishVolume)],
        "UnmountVolume started" => vec![Kind::Began(NodeUnpublishVolume)],
        "UnmountDevice started" => vec![Kind::Began(NodeUnstageVolume)],
        "MountVolume.MountDevice succeeded" => vec![Kind::Succeeded(NodeStageVolume)],
        "MountVolume.SetUp succeeded" => vec![Kind::Succeeded(NodePublishVolume)],
        "MapVolume.MapPodDevice succeeded" if about.contains("volumeMapPath") => {
            vec![Kind::Succeeded(NodePublishVolume)]
        }
        "MountVolume.NodeExpandVolume succeeded" => vec![Kind::Succeeded(NodeExpandVolume)],
        "UnmountVolume.TearDown succeeded" | "UnmapVolume succeeded" => vec![Kind::Succeeded(NodeUnpublishVolume)],
        "UnmountDevice succeeded" | "UnmapDevice succeeded" => vec![Kind::Succeeded(NodeUnstageVolume)],
        // It is no failure: the controller has not been told yet.
        _ if operation.contains("VolumesInUse") => vec![Kind::AwaitsAttach],
        _ if backoff.is_some() || wrapped.is_some() => {
            vec![Kind::Failed(Box::new(Failure { backoff, ..Failure::new(operation, error.trim_end()) }))]
        }
        _ => return None,
    };
    Some(Meaning { pod, volume, kinds, node: quoted(" on node \""), date })
}

/// An event as `kubectl describe` and `kubectl get events` print it. It has no time.
pub(super) fn of_printed_event(text: &str) -> Option<Meaning> {
    let start = ["MountVolume.", "MapVolume.", "AttachVolume."].iter().find_map(|word| text.find(word))?;
    let (volume, failure) = crate::import::events::failed_operation(&text[start..])?;
    let name = text[..start].split_whitespace().find_map(|word| word.strip_prefix("pod/"));
    let pod = name.map(PodNames::of).unwrap_or_default();
    Some(Meaning { pod, volume, ..Meaning::of(Kind::Failed(Box::new(failure))) })
}
