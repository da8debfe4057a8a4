//! What a scenario needs of a real cluster, and what none can give it.

use csilab_cluster::Kind;
use csilab_mockdriver::{Fault, When};
use csilab_nodeemu::{Pause, PausePoint};
use csilab_proto::Method;
use csilab_realcluster::Installation;
use csilab_sim::host::HostOp;
use csilab_sim::trace::Actor;

use crate::play::Player;
use crate::scenario::{Local, ScenarioFile, Step, TamperAction};

pub(super) fn has_devices(file: &ScenarioFile) -> bool {
    file.claims().any(|claim| claim.is_block() || claim.local == Some(Local::Device))
}

pub(super) fn refusal(player: &Player, installation: &Installation, file: &ScenarioFile) -> Option<String> {
    let (minor, release) = (installation.control_plane.minor, &installation.release);
    let of_step = |step: &Step| match step {
        Step::Pause(pause) => Some(format!("`pause` at {}: nothing can hold a real kubelet there", pause.at)),
        Step::HostFault(fault) if fault.op == HostOp::ReadMountTable && fault.by != Some(Actor::Driver) => {
            Some("a kubelet's `readMountTable` fault: it reads the table for many other ends too".into())
        }
        Step::Tamper(tamper) if tamper.actions().any(|(action, _)| action == TamperAction::Stale) => {
            Some("`tamper` with `stale`: only the emulated kubelet would find the mount stale".into())
        }
        Step::ApiFault(it) if it.kind == Kind::Lease => Some("a fault on Leases: a real kubelet renews its own".into()),
        Step::MarkOutOfService(_) if minor < 26 => Some(format!("`{}`: {release} ignores that taint", step.key())),
        _ => None,
    };
    let steps =
        file.steps.iter().zip(1..).find_map(|(step, number)| Some(format!("step {number}, {}", of_step(step)?)));
    let bug =
        file.bugs.iter().chain(&player.bugs).next().map(|bug| format!("the bug switch {bug}: it is the emulator's"));
    let endpoint = player.driver.process().and_then(|driver| driver.file.controller_endpoint.as_ref());
    let remote = endpoint.filter(|it| it.starts_with("tcp")).map(|it| format!("the driver at {it}: it has no network"));
    bug.or(steps).or(remote).map(|what| format!("a real cluster cannot play {what}"))
}

/// The ways to write the scenario with a held call for each pause, the closest first. None if a pause is near no call.
///
/// A kubelet that is killed during a pause before a call never makes that call, so one way has the held call fail.
pub(crate) fn without_pauses(file: &ScenarioFile) -> Option<[ScenarioFile; 2]> {
    let rewrite = |fails: bool| {
        let steps = file.steps.iter().map(|step| match step {
            Step::Pause(pause) => held_call(pause, fails).map(Step::Fault),
            other => Some(other.clone()),
        });
        Some(ScenarioFile { steps: steps.collect::<Option<_>>()?, ..file.clone() })
    };
    Some([rewrite(false)?, rewrite(true)?])
}

fn held_call(pause: &Pause, fails: bool) -> Option<Fault> {
    use {Method::*, PausePoint::*};
    let (method, when) = match pause.at {
        DuringRegistration => (NodeGetInfo, When::Before),
        BeforeStage => (NodeStageVolume, When::Before),
        AfterStage => (NodeStageVolume, When::After),
        BeforePublish => (NodePublishVolume, When::Before),
        AfterPublish => (NodePublishVolume, When::After),
        BeforeUnpublish => (NodeUnpublishVolume, When::Before),
        AfterUnpublish => (NodeUnpublishVolume, When::After),
        BeforeUnstage => (NodeUnstageVolume, When::Before),
        AfterUnstage => (NodeUnstageVolume, When::After),
        _ => return None,
    };
    let (mut fault, Pause { volume, node, skip, times, delay, hold, .. }) = (Fault::on(method), pause.clone());
    (fault.volume, fault.node, fault.skip, fault.times, fault.delay, fault.hold) =
        (volume, node, skip, times, delay, hold);
    fault.when = (when == When::After).then_some(when);
    fault.error = (fails && when == When::Before).then_some(tonic::Code::Unavailable.into());
    Some(fault)
}
