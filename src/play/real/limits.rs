//! What a scenario needs of a real cluster, and what none can give it.

use csilab_cluster::Kind;
use csilab_cluster::objects::ReclaimPolicy;
use csilab_mockdriver::{Fault, When};
use csilab_nodeemu::{Pause, PausePoint};
use csilab_proto::Method;
use csilab_realcluster::{Extras, Installation, Needs};
use csilab_sim::host::HostOp;
use csilab_sim::trace::Actor;

use crate::play::Player;
use crate::scenario::{Local, ScenarioFile, Step, TamperAction};

pub(super) fn has_devices(file: &ScenarioFile) -> bool {
    file.claims().any(|claim| claim.is_block() || claim.local == Some(Local::Device))
}

pub(super) fn extras(file: &ScenarioFile) -> Extras {
    let has = |test: fn(&Step) -> bool| file.steps.iter().any(test);
    let workloads = has(|step| step.workload().is_some());
    let ephemeral_volumes =
        has(|step| step.pod().is_some_and(|pod| pod.volumes.iter().any(|it| it.ephemeral.is_some())));
    let scheduler = has(Step::needs_scheduler);
    // A Node owns its CSINode.
    let collector = workloads || ephemeral_volumes || has(|step| matches!(step, Step::DeleteNode(_)));
    Extras { scheduler, workloads, ephemeral_volumes, collector }
}

pub(super) fn needs(file: &ScenarioFile) -> Needs {
    let any = |test: fn(&Step) -> bool| file.steps.iter().any(test);
    Needs {
        host_faults: any(|step| matches!(step, Step::HostFault(it) if it.by != Some(Actor::Driver))),
        broken_mounts: any(|step| {
            let breaks = |(action, _)| matches!(action, TamperAction::Stale | TamperAction::Hang);
            matches!(step, Step::Tamper(it) if it.actions().any(breaks))
        }),
        shutdown_grace_period: any(|step| matches!(step, Step::ShutDown(_))).then(|| file.shutdown_grace_period()),
    }
}

pub(super) fn refusal(player: &Player, installation: &Installation, file: &ScenarioFile) -> Option<String> {
    let (minor, release) = (installation.control_plane.minor, &installation.release);
    let of_step = |step: &Step| match step {
        Step::Pause(pause) => Some(format!("`pause` at {}: nothing can hold a real kubelet there", pause.at)),
        Step::HostFault(fault) if fault.op == HostOp::ReadMountTable && fault.by != Some(Actor::Driver) => {
            Some("a kubelet's `readMountTable` fault: it reads the table for many other ends too".into())
        }
        Step::ApiFault(it) if it.kind == Kind::Lease => Some("a fault on Leases: a real kubelet renews its own".into()),
        Step::MarkOutOfService(_) if minor < 26 => Some(format!("`{}`: {release} ignores that taint", step.key())),
        Step::CreateStatefulSet(set)
            if minor < 27 && [set.when_deleted, set.when_scaled].contains(&Some(ReclaimPolicy::Delete)) =>
        {
            Some(format!("a StatefulSet that deletes its claims: {release} ignores that policy"))
        }
        Step::CreateSnapshot(_)
            if installation.has_sidecar(Actor::Snapshotter) && has_claims_of_a_further_driver(file) =>
        {
            Some(
                "a snapshot beside a further driver's claims: the real snapshot controller would take those too".into(),
            )
        }
        _ if minor < 29
            && step.pod().is_some_and(|pod| pod.init_containers.iter().any(|it| it.restart_policy.is_some())) =>
        {
            Some(format!("an init container with a `restartPolicy`: {release} has no sidecar containers"))
        }
        _ => None,
    };
    let steps =
        file.steps.iter().zip(1..).find_map(|(step, number)| Some(format!("step {number}, {}", of_step(step)?)));
    let bug =
        file.bugs.iter().chain(&player.bugs).next().map(|bug| format!("the bug switch {bug}: it is the emulator's"));
    let endpoint = player.driver.process().and_then(|driver| driver.file.controller_endpoint.as_ref());
    let remote = endpoint.filter(|it| it.starts_with("tcp")).map(|it| format!("the driver at {it}: it has no network"));
    let lacks_scheduler = extras(file).scheduler && !installation.has_scheduler();
    let scheduled =
        lacks_scheduler.then(|| "a scheduled pod: there is no `kube-scheduler` beside `kube-apiserver`".into());
    bug.or(steps).or(remote).or(scheduled).map(|what| format!("a real cluster cannot play {what}"))
}

fn has_claims_of_a_further_driver(file: &ScenarioFile) -> bool {
    let drivers = file.drivers();
    file.claims().any(|claim| drivers.of_claim(claim) > 0)
}

/// The ways to write the scenario with a held call for each pause, the closest first. None if a pause is near no call.
///
/// A kubelet that is killed during a pause before a call never makes that call, so one way has the held call fail.
pub(crate) fn without_pauses(file: &ScenarioFile) -> Option<[ScenarioFile; 2]> {
    let rewrite = |fails: bool| {
        let steps = file.steps.iter().map(|step| match step {
            Step::Pause(pause) => held_call(pause, fails).map(|fault| Step::Fault(Box::new(fault))),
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
