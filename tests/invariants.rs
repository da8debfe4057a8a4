//! Each invariant fires, blames the right party, and is excused only by its cause.

use csilab::Invariant::*;
use csilab::csi::controller_server::{Controller, ControllerServer};
use csilab::csi::identity_server::{Identity, IdentityServer};
use csilab::csi::node_server::{Node, NodeServer};
use csilab::csi::*;
use csilab::host::{BASE, Host};
use csilab::tonic::{self, Request, Response, Status};
use csilab::{Blame, Bug, Excuse, Invariant, KnownFlaw, Outcome, Scenario};

use crate::support;
use crate::support::{builtin, in_memory};

#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    None,
    MountsNothing,
    IgnoresReadOnly,
    SharesOneDirectory,
    WipesOnUnpublish,
    StacksMounts,
    LeavesTarget,
    RefusesRepeats,
    UnmountsEveryTarget,
    CreatesEveryTime,
}

/// A small driver that neither attaches nor stages.
#[derive(Clone)]
struct Toy {
    host: Host,
    flaw: Flaw,
}

type Answer<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl Identity for Toy {
    async fn get_plugin_info(&self, _: Request<GetPluginInfoRequest>) -> Answer<GetPluginInfoResponse> {
        Ok(GetPluginInfoResponse { name: "toy.example.com".into(), ..Default::default() }.into())
    }

    async fn get_plugin_capabilities(
        &self,
        _: Request<GetPluginCapabilitiesRequest>,
    ) -> Answer<GetPluginCapabilitiesResponse> {
        Ok(GetPluginCapabilitiesResponse::default().into())
    }

    async fn probe(&self, _: Request<ProbeRequest>) -> Answer<ProbeResponse> {
        Ok(ProbeResponse::default().into())
    }
}

#[tonic::async_trait]
impl Controller for Toy {
    async fn create_volume(&self, request: Request<CreateVolumeRequest>) -> Answer<CreateVolumeResponse> {
        let copies = if self.flaw == Flaw::CreatesEveryTime { self.host.list(BASE).unwrap().len() } else { 0 };
        let volume_id = format!("{}-{copies}", request.get_ref().name);
        self.host.mkdir_all(&self.directory(&volume_id)).unwrap();
        Ok(CreateVolumeResponse { volume: Some(Volume { volume_id, ..Default::default() }) }.into())
    }

    async fn delete_volume(&self, request: Request<DeleteVolumeRequest>) -> Answer<DeleteVolumeResponse> {
        self.host.remove_all(&self.directory(&request.get_ref().volume_id)).unwrap();
        Ok(DeleteVolumeResponse {}.into())
    }
}

#[tonic::async_trait]
impl Node for Toy {
    async fn node_get_info(&self, _: Request<NodeGetInfoRequest>) -> Answer<NodeGetInfoResponse> {
        Ok(NodeGetInfoResponse { node_id: "toy-1".into(), ..Default::default() }.into())
    }

    async fn node_get_capabilities(
        &self,
        _: Request<NodeGetCapabilitiesRequest>,
    ) -> Answer<NodeGetCapabilitiesResponse> {
        Ok(NodeGetCapabilitiesResponse::default().into())
    }

    async fn node_publish_volume(
        &self,
        request: Request<NodePublishVolumeRequest>,
    ) -> Answer<NodePublishVolumeResponse> {
        let NodePublishVolumeRequest { volume_id, target_path, readonly, .. } = request.get_ref();
        let mounted = self.host.mount_depth(target_path).unwrap() > 0;
        self.host.mkdir_all(target_path).unwrap();
        if self.flaw != Flaw::MountsNothing && (!mounted || self.flaw == Flaw::StacksMounts) {
            self.host
                .bind(&self.directory(volume_id), target_path, *readonly && self.flaw != Flaw::IgnoresReadOnly)
                .unwrap();
        }
        Ok(NodePublishVolumeResponse {}.into())
    }

    async fn node_unpublish_volume(
        &self,
        request: Request<NodeUnpublishVolumeRequest>,
    ) -> Answer<NodeUnpublishVolumeResponse> {
        let (host, target) = (&self.host, &request.get_ref().target_path);
        match self.flaw {
            Flaw::RefusesRepeats if host.stat(target).is_err() => return Err(Status::not_found("not published")),
            Flaw::WipesOnUnpublish => host.children(target).unwrap().iter().for_each(|file| host.remove(file).unwrap()),
            Flaw::UnmountsEveryTarget => {
                host.mount_table().unwrap().iter().for_each(|mount| host.unmount(&mount.point).unwrap())
            }
            _ => {}
        }
        while host.unmount(target).is_ok() {}
        if self.flaw != Flaw::LeavesTarget {
            host.remove_all(target).unwrap();
        }
        Ok(NodeUnpublishVolumeResponse {}.into())
    }
}

impl Toy {
    fn directory(&self, id: &str) -> String {
        format!("{BASE}/{}", if self.flaw == Flaw::SharesOneDirectory { "everything" } else { id })
    }
}

/// Two volumes, a lost reply to each kind of call, and a reader after a writer.
const WORKOUT: &str = "
volumes: {other: {}}
steps:
  - fault: {call: CreateVolume, error: Unavailable, when: after}
  - fault: {call: NodePublishVolume, error: Unavailable, when: after}
  - fault: {call: NodeUnpublishVolume, error: Unavailable, when: after}
  - createClaim: data
  - createPod: {name: bystander, volumes: [other]}
  - createPod: {name: writer, volumes: [data]}
  - await: {pod: writer, is: Running}
  - await: {pod: bystander, is: Running}
  - writeFile: {pod: writer, volume: data, path: note, content: kept}
  - deletePod: writer
  - sleep: 1m
  - createPod: {name: reader, volumes: [{name: data, readOnly: true}]}
";

fn with_toy(flaw: Flaw) -> Outcome {
    let runner = in_memory().services(move |host| {
        let toy = Toy { host: host.clone(), flaw };
        tonic::service::Routes::new(IdentityServer::new(toy.clone()))
            .add_service(ControllerServer::new(toy.clone()))
            .add_service(NodeServer::new(toy))
    });
    runner.run(&Scenario::from_yaml("workout", WORKOUT).unwrap()).unwrap()
}

#[track_caller]
fn assert_breaks(outcome: &Outcome, invariant: Invariant, blame: Blame) {
    let found = outcome.violations().iter().find(|found| found.invariant == invariant && found.excuse.is_none());
    assert!(
        !outcome.passed() && found.is_some_and(|found| found.blame == blame),
        "wanted {invariant} by the {blame}: {outcome}"
    );
    assert!(!found.unwrap().calls.is_empty(), "{invariant} cites no call");
}

#[test]
fn a_sound_driver_breaks_nothing() {
    let outcome = with_toy(Flaw::None);
    assert!(outcome.passed() && outcome.violations().is_empty(), "{outcome}");
}

#[test]
fn each_flaw_of_a_driver_is_blamed_on_it() {
    for (flaw, invariant) in [
        (Flaw::MountsNothing, ReplyTruth),
        (Flaw::MountsNothing, RightVolume),
        (Flaw::IgnoresReadOnly, RightVolume),
        (Flaw::SharesOneDirectory, RightVolume),
        (Flaw::WipesOnUnpublish, DataIntact),
        (Flaw::StacksMounts, NoStackedMounts),
        (Flaw::LeavesTarget, ReplyTruth),
        (Flaw::RefusesRepeats, Converges),
        (Flaw::UnmountsEveryTarget, PodUndisturbed),
        (Flaw::CreatesEveryTime, NoLeakedVolumes),
    ] {
        assert_breaks(&with_toy(flaw), invariant, Blame::Driver);
    }
}

#[test]
fn old_bugs_are_blamed_on_kubernetes() {
    for (name, bug, invariant, blame) in [
        ("no-attach", Bug::NoDeviceMountWithoutAttach, CallOrder, Blame::Kubelet),
        ("restart-force-deleted-late-driver", Bug::ReconstructWrongPath, NoLeakedMounts, Blame::Kubelet),
        ("no-stage", Bug::LeftoverVolumeMetadata, NoLeftoverFiles, Blame::Kubelet),
        ("stage-error-cleanup-fails", Bug::CleanupErrorMasksRpcError, ErrorReported, Blame::Kubelet),
        ("missing-secrets", Bug::MissingSecretIgnored, NoFalseSuccess, Blame::Kubelet),
        ("attach-error", Bug::AttachErrorSwallowed, NoFalseSuccess, Blame::ControlPlane),
    ] {
        assert_breaks(&in_memory().bug(bug).run(&builtin(name)).unwrap(), invariant, blame);
    }
}

#[test]
fn a_secret_in_a_reply_is_a_violation_and_shows_nowhere() {
    let scenario = "
        secrets: {login: {password: Kp3-login-7w2d}}
        volumes: {data: {nodeStageSecret: login}}
        steps:
          - fault: {call: NodeStageVolume, error: Internal, message: bad password Kp3-login-7w2d}
          - createPod: {name: web, volumes: [data]}
          - await: {pod: web, is: Running}";
    let outcome = in_memory().run(&Scenario::from_yaml("leak", scenario).unwrap()).unwrap();
    assert_breaks(&outcome, NoSecretLeak, Blame::Driver);
    let shown = format!("{outcome}{}{}", outcome.timeline(), support::trace_of(&outcome));
    assert!(shown.contains("bad password ***") && !shown.contains("Kp3-login"), "{shown}");
}

#[test]
fn known_flaws_and_tampering_are_reported_but_pass() {
    for (name, excuse, blame) in [
        ("stage-uncertain-then-final", Excuse::KnownFlaw(KnownFlaw::FinalErrorForgetsMount), Blame::Kubelet),
        ("restart-before-unstage", Excuse::KnownFlaw(KnownFlaw::RestartForgetsVolume), Blame::Kubelet),
        ("pod-metadata-lost", Excuse::Tampering, Blame::Scenario),
    ] {
        let outcome = in_memory().run(&builtin(name)).unwrap();
        let leak = outcome.violations().iter().find(|found| found.invariant == NoLeakedMounts);
        assert!(outcome.passed(), "{outcome}");
        assert_eq!(leak.map(|leak| (leak.excuse, leak.blame)), Some((Some(excuse), blame)), "{name}");
    }
}

#[test]
fn a_known_flaw_on_one_volume_hides_nothing_on_another() {
    let scenario = "
        bugs: [reconstruct-wrong-path]
        driver: {attachRequired: false}
        volumes: {flawed: {}, data: {}}
        steps:
          - fault: {call: NodeStageVolume, volume: flawed, error: Internal, when: after, times: always}
          - createPod: {name: web, volumes: [flawed, data]}
          - sleep: 5s
          - stopKubelet
          - deletePod: {name: web, force: true}";
    let outcome = in_memory().run(&Scenario::from_yaml("both", scenario).unwrap()).unwrap();
    let leaks = outcome.violations().iter().filter(|found| found.invariant == NoLeakedMounts);
    assert_eq!(
        leaks.map(|leak| leak.excuse.is_some()).collect::<std::collections::BTreeSet<_>>().len(),
        2,
        "{outcome}"
    );
    assert!(!outcome.passed());
}

#[test]
fn violates_must_name_exactly_what_breaks() {
    for (bugs, violates, passes) in [
        ("[leftover-volume-metadata]", "[no-leftover-files]", true),
        ("[leftover-volume-metadata]", "[]", false),
        ("[leftover-volume-metadata]", "[no-leftover-files, converges]", false),
        ("[]", "[no-leftover-files]", false),
    ] {
        let text = format!(
            "{{bugs: {bugs}, violates: {violates}, driver: {{stage: false}}, volumes: {{data: {{}}}},
              steps: [createPod: {{name: web, volumes: [data]}}]}}"
        );
        let scenario = Scenario::from_yaml("named", &text).unwrap();
        assert_eq!(in_memory().run(&scenario).unwrap().passed(), passes, "{text}");
        assert!(in_memory().invariants(false).run(&scenario).unwrap().passed());
    }
}

#[test]
fn a_pod_that_keeps_failing_does_not_starve_another_on_its_volume() {
    let scenario = "
        volumes: {data: {accessMode: ReadWriteOncePod}}
        steps:
          - createPod: {name: pod-2, volumes: [data]}
          - await: {pod: pod-2, is: Running}
          - createPod: {name: pod-8, volumes: [data]}
          - reboot
          - await: {call: NodePublishVolume, code: OK, atLeast: 2, within: 1m}";
    let outcome = in_memory().run(&Scenario::from_yaml("rivals", scenario).unwrap()).unwrap();
    assert!(outcome.passed(), "{outcome}");
}

#[test]
fn a_known_flaw_is_recognised_when_it_comes_by_a_rare_route() {
    let late_while_an_answer_is_held = "
        driver: {attachRequired: false}
        volumes: {data: {}}
        steps:
          - fault: {call: NodePublishVolume, delay: 20s}
          - createPod: {name: web, volumes: [data]}
          - sleep: 1s
          - restartKubelet
          - fault: {call: NodeUnpublishVolume, when: after, delay: 20s}
          - deletePod: web
          - sleep: 2s";
    let inline_and_forgotten = "
        steps:
          - createPod: {name: web, volumes: [{name: scratch, inline: {}}]}
          - await: {pod: web, is: Running}
          - fault: {call: NodePublishVolume, error: NotFound}
          - reboot
          - sleep: 2s
          - deletePod: web
          - powerOff";
    let unmounted_after_another_pod_is_served = "
        volumes: {data: {}}
        steps:
          - createPod: {name: pod-1, volumes: [data]}
          - await: {pod: pod-1, is: Running}
          - apiFault: {kind: PersistentVolume}
          - hostFault: {op: readMountTable, errno: EIO}
          - restartKubelet
          - createPod: {name: pod-2, volumes: [data]}
          - await: {pod: pod-2, is: Running}";
    for (scenario, flaw) in [
        (late_while_an_answer_is_held, KnownFlaw::LateCall),
        (inline_and_forgotten, KnownFlaw::RestartForgetsVolume),
        (unmounted_after_another_pod_is_served, KnownFlaw::RestartUnmountsRunningPod),
    ] {
        let outcome = in_memory().run(&Scenario::from_yaml("rare", scenario).unwrap()).unwrap();
        assert!(outcome.passed(), "{outcome}");
        assert!(outcome.violations().iter().any(|found| found.excuse == Some(Excuse::KnownFlaw(flaw))), "{outcome}");
    }
}

#[test]
fn a_driver_is_not_blamed_for_an_attach_limit_that_a_known_flaw_has_used_up() {
    let scenario = "
        driver: {maxVolumesPerNode: 1}
        volumes: {stuck: {}, waiting: {}}
        steps:
          - createPod: {name: old, volumes: [stuck]}
          - await: {pod: old, is: Running}
          - hostFault: {op: rmdir, errno: EBUSY, by: kubelet}
          - deletePod: old
          - createPod: {name: new, volumes: [waiting]}
          - await: {call: ControllerPublishVolume, code: ResourceExhausted}
          - sleep: 5s";
    let outcome = in_memory().run(&Scenario::from_yaml("crowded", scenario).unwrap()).unwrap();
    let excuse = Some(Excuse::KnownFlaw(KnownFlaw::LostMetadataBlocksUnmount));
    assert!(outcome.passed(), "{outcome}");
    assert!(outcome.violations().iter().any(|found| found.excuse == excuse), "{outcome}");
}
