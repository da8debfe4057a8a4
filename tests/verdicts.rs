//! An excuse covers only what its cause did, and a pass says what it did not test.

use std::fs;

use csilab::Invariant::*;
use csilab::{Blame, Bug, Deny, Excuse, Invariant, KnownFlaw, Lab, Outcome, Scenario};

use crate::support::{Finished, csilab, in_memory};

fn path(case: &str) -> String {
    format!("{}/tests/cases/verdicts/{case}.yaml", env!("CARGO_MANIFEST_DIR"))
}

fn case(name: &str) -> Outcome {
    in_memory().run(&Scenario::from_file(path(name)).unwrap()).unwrap()
}

/// `steps` follow a running pod `web` on the volume `data`.
fn after_web_runs(keys: &str, steps: &str) -> Outcome {
    let start = "createPod: {name: web, volumes: [data]}, await: {pod: web, is: Running}";
    let text = format!("{{{keys} volumes: {{data: {{}}}}, steps: [{start}, {steps}]}}");
    in_memory().run(&Scenario::from_yaml("case", &text).unwrap()).unwrap()
}

fn flaw(flaw: KnownFlaw) -> Option<Excuse> {
    Some(Excuse::KnownFlaw(flaw))
}

#[track_caller]
fn assert_has(outcome: &Outcome, invariant: Invariant, blame: Blame, excuse: Option<Excuse>) {
    let all: Vec<_> = outcome.violations().iter().map(|it| (it.invariant, it.blame, it.excuse)).collect();
    assert!(all.contains(&(invariant, blame, excuse)), "{all:?}\n{outcome}");
    assert_eq!(outcome.passed(), excuse.is_some(), "{outcome}");
}

#[test]
fn a_failed_system_call_excuses_only_the_kubelets_own_path_while_it_stays() {
    assert_has(&case("excused-by-driver-fault"), NoLeftoverFiles, Blame::Kubelet, None);
    let retried = "hostFault: {op: unlink, errno: EIO, by: kubelet}, deletePod: web, await: {pod: web, is: Gone}";
    let outcome = after_web_runs("bugs: [leftover-volume-metadata], driver: {stage: false},", retried);
    assert_has(&outcome, NoLeftoverFiles, Blame::Kubelet, None);
}

#[test]
fn tampering_excuses_only_its_own_part_until_it_is_undone() {
    assert_has(&case("excused-by-old-tamper"), RightVolume, Blame::Driver, None);
    let (note, next) = ("tamper: {volume: data, pod: web, write: note}", "createPod: {name: next, volumes: [data]}");
    let another_pod = format!("{note}, fault: {{call: NodePublishVolume, reply: {{}}}}, {next}, sleep: 9s");
    assert_has(&after_web_runs("", &another_pod), RightVolume, Blame::Driver, None);
    let reference = "tamper: {volume: data, addReference: globalmount}";
    let undone = format!("{reference}, tamper: {{volume: data, dropReference: globalmount}}");
    let lie = "fault: {call: NodeUnstageVolume, reply: {}}, deletePod: web, sleep: 9s";
    assert_has(&after_web_runs("", &format!("{undone}, {lie}")), NoLeakedMounts, Blame::Driver, None);

    assert_has(&after_web_runs("", note), NoLeftoverFiles, Blame::Scenario, Some(Excuse::Tampering));
    assert_has(&after_web_runs("", reference), NoLeakedMounts, Blame::Scenario, Some(Excuse::Tampering));
    let unstaged = format!("tamper: {{volume: data, unmount: globalmount}}, {next}, sleep: 9s");
    assert_has(&after_web_runs("", &unstaged), Converges, Blame::Scenario, Some(Excuse::Tampering));
}

#[test]
fn a_driver_is_not_blamed_for_what_a_pod_put_into_a_target_that_was_unmounted() {
    let (bare, runs) = ("tamper: {volume: data, pod: web, unmount: mount}", "await: {pod: web, is: Running}");
    let sub_path = format!(
        "createPod: {{name: web, volumes: [{{name: data, readOnly: true, subPath: dir}}]}}, sleep: 15s, {bare}"
    );
    let no_republish = "fault: {call: NodePublishVolume, error: Unavailable, times: always}";
    let restarted = format!(
        "createPod: {{name: web, volumes: [data]}}, {runs}, {no_republish}, {bare}, exitContainer: web, sleep: 3m"
    );
    let written = format!("{restarted}, writeFile: {{pod: web, volume: data, path: note, content: lost}}");
    let play = |steps: &str| {
        let text = format!("{{driver: {{requiresRepublish: true}}, volumes: {{data: {{}}}}, steps: [{steps}]}}");
        in_memory().run(&Scenario::from_yaml("bare", &text).unwrap()).unwrap()
    };
    for steps in [sub_path, written] {
        assert_has(&play(&steps), Converges, Blame::Scenario, Some(Excuse::Tampering));
    }
    let lie = format!("{restarted}, fault: {{call: NodeUnpublishVolume, reply: {{}}}}, deletePod: web, sleep: 9s");
    assert_has(&play(&lie), CallOrder, Blame::Driver, None);
}

#[test]
fn a_driver_may_refuse_to_delete_what_tampering_keeps_mounted() {
    let references = "tamper: {volume: data, pod: web, addReference: mount}, \
        tamper: {volume: data, addReference: globalmount}";
    let outcome = after_web_runs("driver: {attachRequired: false, stage: false},", references);
    assert_has(&outcome, NoLeakedVolumes, Blame::Scenario, Some(Excuse::Tampering));
    let on_bare_target = after_web_runs("", &format!("powerOff, {references}"));
    assert_has(&on_bare_target, Converges, Blame::Scenario, Some(Excuse::Tampering));
    let inline = ["one", "two"].map(|pod| {
        format!(
            "createPod: {{name: {pod}, volumes: [{{name: scratch, inline: {{}}}}]}}, await: {{pod: {pod}, is: Running}}, \
            tamper: {{volume: scratch, pod: {pod}, addReference: mount}}"
        )
    });
    assert_has(&after_web_runs("", &inline.join(", ")), Converges, Blame::Scenario, Some(Excuse::Tampering));
}

#[test]
fn tampering_with_one_file_excuses_that_file_alone() {
    let write = "writeFile: {pod: web, volume: data, path: note, content: kept}";
    let outcome = after_web_runs("", &format!("{write}, tamper: {{volume: data, pod: web, remove: mount/note}}"));
    assert_has(&outcome, DataIntact, Blame::Scenario, Some(Excuse::Tampering));
    let other = "tamper: {volume: data, pod: web, write: mount/other}";
    let lie = "fault: {call: NodeUnpublishVolume, reply: {}}, deletePod: web, sleep: 9s";
    assert_has(&after_web_runs("", &format!("{other}, {lie}")), NoLeakedMounts, Blame::Driver, None);
}

#[test]
fn a_flaw_on_one_pod_does_not_excuse_a_lie_about_another() {
    let steps = "createPod: {name: next, volumes: [data]}, await: {pod: next, is: Running},
        hostFault: {op: rmdir, errno: EBUSY, by: kubelet}, deletePod: web, sleep: 9s,
        fault: {call: NodeUnpublishVolume, reply: {}}, deletePod: next, sleep: 9s";
    let outcome = after_web_runs("", steps);
    assert!(outcome.known_flaws().contains(&KnownFlaw::LostMetadataBlocksUnmount), "{outcome}");
    assert_has(&outcome, NoLeakedMounts, Blame::Driver, None);
}

#[test]
fn a_later_kill_does_not_pass_a_kubelets_bug_off_as_a_known_flaw() {
    let (web, runs) = ("createPod: {name: web, volumes: [data]}", "await: {pod: web, is: Running}");
    let deleted_meanwhile = format!("{web}, {runs}, stopKubelet, deletePod: {{name: web, force: true}}, startKubelet");
    let left_to_the_mount = format!(
        "{web}, {runs}, unregisterDriver, restartKubelet, sleep: 3s, deletePod: web, sleep: 3s, registerDriver"
    );
    for (bug, volume, steps, invariant) in [
        (Bug::ReconstructWrongPath, "{}", deleted_meanwhile, NoLeakedMounts),
        (
            Bug::LeftoverVolumeMetadata,
            "{nodeStageSecret: key}",
            format!("deleteSecret: key, {web}, sleep: 20s, deletePod: web"),
            NoLeftoverFiles,
        ),
        (Bug::EagerCsiClient, "{volumeMode: Block}", left_to_the_mount, NoLeakedMounts),
    ] {
        let text = format!(
            "{{secrets: {{key: {{a: b}}}}, volumes: {{data: {volume}}}, steps: [{steps}, sleep: 5m, restartKubelet]}}"
        );
        let scenario = Scenario::from_yaml(bug.name(), &text).unwrap();
        assert!(in_memory().run(&scenario).unwrap().passed(), "{bug}");
        assert_has(&in_memory().bug(bug).run(&scenario).unwrap(), invariant, Blame::Kubelet, None);
    }
}

#[test]
fn a_known_flaw_still_excuses_its_harm_after_a_second_restart() {
    let block = "volumes: {data: {volumeMode: Block}}, steps: [createPod: {name: web, volumes: [data]}, sleep: 15s, \
        deletePod: web, pause: {at: during-reconstruction, hold: gate}, restartKubelet, sleep: 5s, restartKubelet]";
    let rivals = "volumes: {data: {accessMode: ReadWriteOncePod}}, steps: [\
        fault: {call: NodePublishVolume, when: after, error: Internal}, createPod: {name: web, volumes: [data]}, \
        createPod: {name: rival, volumes: [data]}, sleep: 15s, restartKubelet]";
    for (text, invariant, known) in [
        (block, NoLeakedMounts, KnownFlaw::RestartForgetsVolume),
        (rivals, Converges, KnownFlaw::FinalErrorForgetsMount),
    ] {
        let outcome = in_memory().run(&Scenario::from_yaml("restart", &format!("{{{text}}}")).unwrap()).unwrap();
        assert!(outcome.passed(), "{outcome}");
        assert_has(&outcome, invariant, Blame::Kubelet, flaw(known));
    }
}

#[test]
fn a_file_that_is_spoilt_just_before_reconstruction_hides_the_device_like_one_spoilt_earlier() {
    for action in ["write", "remove"] {
        let tamper = format!("tamper: {{volume: data, pod: web, {action}: vol_data.json}}");
        for steps in [format!("{tamper}, restartKubelet"), format!("restartKubelet, {tamper}")] {
            let outcome = after_web_runs("", &format!("{steps}, deletePod: web"));
            assert_has(&outcome, CallOrder, Blame::Kubelet, flaw(KnownFlaw::RestartForgetsVolume));
        }
    }
}

#[test]
fn a_forced_detach_is_the_cause_until_the_kubelet_reports_the_volume_in_use_again() {
    let forced = "stopKubelet, deletePod: {name: web, force: true}, sleep: 7m, stopController";
    let next = "createPod: {name: next, volumes: [data]}, startKubelet, await: {call: NodeUnpublishVolume}, \
        startController, await: {pod: next, is: Running}, deletePod: {name: next, force: true}, \
        await: {call: ControllerUnpublishVolume, atLeast: 2}, expect: {call: NodeUnpublishVolume, exactly: 1}";
    let outcome = after_web_runs("driver: {stage: false},", &format!("{forced}, {next}"));
    assert_has(&outcome, CallOrder, Blame::ControlPlane, flaw(KnownFlaw::ForcedDetach));
}

#[test]
fn nothing_is_excused_on_a_volume_that_the_driver_made_up() {
    let text = "driver: {attachRequired: false}\nsteps: [\
        fault: {call: CreateVolume, reply: {volume: {volume_id: made-up}}}, \
        createClaim: {name: data, volumeMode: Block}, createPod: {name: web, volumes: [data]}, sleep: 1s, deletePod: web]";
    let outcome = in_memory().run(&Scenario::from_yaml("lie", text).unwrap()).unwrap();
    let excuses: Vec<_> = outcome.violations().iter().map(|it| (it.invariant, it.excuse)).collect();
    assert_eq!(excuses, [(NoLeftoverFiles, None)], "{outcome}");
}

#[test]
fn a_late_call_is_blamed_on_whoever_made_it() {
    let outcome = case("late-create");
    assert_has(&outcome, NoLeakedVolumes, Blame::ControlPlane, flaw(KnownFlaw::LateCall));
    assert!(outcome.violations()[0].message.ends_with(") still exists"), "{:?}", outcome.violations());
}

#[test]
fn what_settling_waits_for_in_vain_is_a_violation() {
    let stranded = flaw(KnownFlaw::RestartStrandsAttachment);
    assert_has(&case("leaked-attachment"), NoLeakedVolumes, Blame::ControlPlane, stranded);
}

#[test]
fn a_single_node_volume_on_two_nodes_is_a_violation() {
    assert_has(&case("two-nodes"), SingleNode, Blame::ControlPlane, flaw(KnownFlaw::NoAttachAllowsTwoNodes));
    let shared =
        fs::read_to_string(path("two-nodes")).unwrap().replace("data: {}", "data: {accessMode: ReadWriteMany}");
    assert_eq!(in_memory().run(&Scenario::from_yaml("shared", &shared).unwrap()).unwrap().violations(), []);
}

#[test]
fn an_unreadable_answer_is_not_blamed_on_the_kubelet() {
    let steps =
        "fault: {call: NodePublishVolume, malformed: true}, createPod: {name: next, volumes: [data]}, sleep: 5s";
    let outcome = after_web_runs("", steps);
    assert!(outcome.passed() && outcome.unused_rules().is_empty(), "{outcome}");
}

#[test]
fn a_step_that_a_flaw_defeats_fails_and_every_command_names_the_flaw() {
    let (directory, file) = (tempfile::tempdir().unwrap(), path("stuck-pod-waited-for"));
    let command =
        |arguments: &str| Finished::of(csilab().args(arguments.split(' ')).arg(&file).current_dir(&directory));
    let name = "known flaw lost-metadata-blocks-unmount";
    command("run --junit j --html h --trace t").assert(1, &[&format!("step 7 failed; its cause is the {name}")]);
    for report in ["j", "h", "t"] {
        assert!(fs::read_to_string(directory.path().join(report)).unwrap().contains(name), "{report}");
    }
    command("explore --seeds 1").assert(1, &[name, "1 runs, 1 failed; new findings: 0; known flaws: 1"]);
    command("explore --sweep --shard 1/200").assert(1, &["fails by itself", name]);

    let impatient = after_web_runs("", "expect: {pod: web, is: Gone}");
    assert!(!impatient.passed() && impatient.known_flaws().is_empty(), "{impatient}");
}

#[test]
fn a_rule_of_any_kind_that_never_fires_is_reported_with_the_reason() {
    let next = "createPod: {name: next, volumes: [data]}, sleep: 5s";
    for (steps, reason) in [
        ("fault: {call: NodeStageVolume, error: Internal}", "NodeStageVolume was called only before this step"),
        ("fault: {call: NodeUnstageVolume, error: Internal}", "only after the faults were cleared"),
        ("fault: {call: CreateSnapshot, error: Internal}", "no CreateSnapshot was called"),
        ("fault: {call: NodePublishVolume, error: Internal, skip: 1}, NEXT", "only 1 match(es) came"),
        ("fault: {call: NodePublishVolume, error: Internal, times: 0}, NEXT", "`times` is 0"),
        ("fault: {call: NodePublishVolume, delay: 1s, match: {readonly: true}}, NEXT", "its filters refused them"),
        (
            "fault: {call: NodePublishVolume, delay: 1s, when: after}, hostFault: {op: mount, errno: EIO}, NEXT",
            "failed by itself",
        ),
        ("hostFault: {op: mount, errno: EIO}", "nothing matched it"),
        ("apiFault: {kind: Secret}", "nothing matched it"),
        ("cacheFault: {kind: CSIDriver, delay: 1s}", "nothing matched it"),
        ("pause: {at: before-stage, delay: 1s}", "nothing matched it"),
    ] {
        let outcome = after_web_runs("", &steps.replace("NEXT", next));
        let [rule] = outcome.unused_rules() else { panic!("{steps}: {outcome}") };
        assert!(outcome.passed() && rule.step == 3 && rule.to_string().contains(reason), "{steps}: {outcome}");
    }
    assert_eq!(after_web_runs("unused: [3],", "apiFault: {kind: Secret}").unused_rules(), []);
    let error = Scenario::from_yaml("wrong", "{unused: [1], steps: [sleep: 1s]}").unwrap_err().to_string();
    assert!(error.contains("step 1 is no rule"), "{error}");
}

#[test]
fn deny_fails_what_is_otherwise_only_reported() {
    let run = |scenario: &str, more: &[&str]| Finished::of(csilab().args(["run", scenario]).args(more));
    let (unused, flawed, skipped) = (path("unused-rule"), path("stuck-pod-passes"), "failed-mount-in-stage".to_owned());
    let line = "unused-rule.yaml:5:5: the `fault` of step 1 never fired: the driver does not stage";
    for (scenario, word, others, says) in [
        (&unused, "unused", "known-flaws,skipped", line),
        (&flawed, "known-flaws", "unused,skipped", "known flaw lost-metadata-blocks-unmount"),
        (&skipped, "skipped", "unused,known-flaws", "it needs a real driver"),
    ] {
        run(scenario, &["--deny", others]).assert(0, &[says]);
        run(scenario, &["--deny", word]).assert(1, &[says, "FAIL", &format!("--deny {word}")]);
    }
    run(&unused, &["--deny", "everything"]).assert(2, &["known-flaws"]);
    let explore = ["explore", &flawed, "--seeds", "1", "--deny", "known-flaws"];
    Finished::of(csilab().args(explore)).assert(1, &["FAIL --deny known-flaws", "1 failed"]);

    let mut lab = Lab::with(in_memory().deny(Deny::Unused), "").unwrap();
    lab.step("apiFault: {kind: Secret}").unwrap();
    assert!(lab.finish().unwrap_err().to_string().contains("the `apiFault` of step 1 never fired"));
}

#[test]
fn junit_shows_known_flaws_and_unused_rules() {
    let junit = tempfile::NamedTempFile::new().unwrap();
    let arguments = ["run", &path("stuck-pod-passes"), &path("unused-rule"), "--junit"];
    Finished::of(csilab().args(arguments).arg(junit.path())).assert(0, &[]);
    let xml = fs::read_to_string(junit.path()).unwrap();
    assert!(xml.contains(r#"name="known-flaw" value="lost-metadata-blocks-unmount""#), "{xml}");
    assert!(xml.contains(r#"name="unused-rule" value="step 1""#) && xml.contains("does not stage"), "{xml}");
}

#[test]
fn what_the_explorer_found_and_a_real_cluster_shares_is_put_down_to_its_flaw() {
    for (name, known, broken) in [
        ("rivals-after-a-power-cut", KnownFlaw::RivalsStarveHolder, Converges),
        ("rivals-of-a-running-pod", KnownFlaw::RivalsStarveHolder, Converges),
        ("stale-node-cache", KnownFlaw::StaleCacheHidesVolumeInUse, CallOrder),
        // The kubelet does not see the other pod's bind, and unstages the device under it.
        ("block-pod-deleted-while-mkdir-fails", KnownFlaw::RestartForgetsVolume, CallOrder),
        ("forced-detach-then-other-node", KnownFlaw::ForcedDetach, SingleNode),
        ("local-mount-not-taken-over", KnownFlaw::RestartForgetsVolume, NoLeakedMounts),
        ("block-set-up-fails-twice", KnownFlaw::FailedSetUpLeavesFiles, NoLeftoverFiles),
        ("driver-stops-during-publish", KnownFlaw::FailedSetUpLeavesFiles, NoLeftoverFiles),
    ] {
        let outcome = case(&format!("../found/{name}"));
        let is_it = |it: &csilab::Violation| (it.invariant, it.excuse) == (broken, flaw(known));
        assert!(outcome.passed() && outcome.violations().iter().any(is_it), "{outcome}");
    }
}

/// The registrar never hears of the failure, and must not go on believing what it was told of its last socket.
#[test]
fn settling_registers_a_driver_whose_new_socket_was_refused_unnoticed() {
    let steps =
        "registerDriver, fault: {call: NotifyRegistrationStatus, error: DeadlineExceeded}, stopDriver, sleep: 5s";
    let outcome = after_web_runs("", steps);
    assert!(outcome.passed() && outcome.violations().is_empty(), "{outcome}");
}
