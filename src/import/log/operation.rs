//! The lines of the volume manager's operations, which all have one shape.

use csilab_proto::Method::*;
use csilab_sim::Span;

use super::line::Line;
use super::message::{Meaning, pod_of};
use crate::import::fact::{Kind, PodNames, VolumeNames};
use crate::import::failure::Failure;
use crate::import::time::{self, Time};

const CSI: &str = "kubernetes.io/csi/";

/// None for a volume of another plugin.
pub(super) fn volume_of(unique: &str) -> Option<VolumeNames> {
    let unique = unique.strip_prefix(CSI)?;
    Some(VolumeNames {
        handle: unique.split_once('^').map(|(_, handle)| handle.into()),
        unique: Some(unique.into()),
        ..VolumeNames::default()
    })
}

/// `OPERATION for volume "NAME" (UniqueName: "…") pod "NAME" (UID: "…") : ERROR`, perhaps after its retry's time.
pub(super) fn of_operation(line: &Line) -> Option<Meaning> {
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
    // The controller manager's lines may be in the same journal or folder.
    if about.contains(" from node \"") || operation.contains("DetachVolume") {
        return None;
    }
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
