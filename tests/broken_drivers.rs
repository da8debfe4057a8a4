//! What CSI forbids is noticed, what it allows is not blamed, and neither is what a scenario made up.

use std::fs;
use std::path::Path;

use csilab::{Invariant, Scenario};

use crate::support::{Finished, csilab, in_memory};

const DRIVER: &str = include_str!("cases/broken-drivers/breaks-musts.yaml");
const FAULTS: &str = include_str!("cases/broken-drivers/breaks-musts.faults.yaml");

/// Checks the mock with these fault rules inside it, where they are the driver's own doing. Gives the JUnit report too.
fn check_with(driver: &str, faults: &str, scenarios: &str) -> (Finished, String) {
    let (directory, programs) = (tempfile::tempdir().unwrap(), Path::new(env!("CARGO_BIN_EXE_csilab")).parent());
    fs::write(directory.path().join("driver.yaml"), driver).unwrap();
    fs::write(directory.path().join("breaks-musts.faults.yaml"), faults).unwrap();
    let mut command = csilab();
    command.env("PATH", format!("{}:{}", programs.unwrap().display(), std::env::var("PATH").unwrap()));
    command.args(["check", "--driver", "driver.yaml", "--junit", "junit.xml", "--grace", "1ms"]);
    let finished = Finished::of(command.args(scenarios.split(' ')).current_dir(&directory));
    (finished, fs::read_to_string(directory.path().join("junit.xml")).unwrap_or_default())
}

#[track_caller]
fn assert_verdict(faults: &str, scenario: &str, verdict: &str, findings: &[&str]) {
    let (finished, junit) = check_with(DRIVER, faults, scenario);
    finished.assert(i32::from(verdict == "FAIL"), &[&[&*format!("{verdict}  {scenario}")], findings].concat());
    assert_eq!(junit.contains("<failure"), verdict == "FAIL", "{junit}");
    assert_eq!(junit.contains("rule:"), matches!(verdict, "FAIL" | "WARN"), "{junit}");
}

fn rewrite(call: &str, fields: &str) -> String {
    format!("- {{call: {call}, times: always, rewrite: {fields}}}\n")
}

#[test]
fn each_rule_of_the_stored_case_is_noticed_on_its_own() {
    let wanted: [(_, _, &[_]); 10] = [
        ("validates-capabilities", "WARN", &["ValidateVolumeCapabilities with Unimplemented"]),
        ("lists-volumes", "WARN", &["ListVolumes with Unimplemented"]),
        ("lists-snapshots", "FAIL", &["ListSnapshots with Unimplemented"]),
        ("reports-capacity", "FAIL", &["GetCapacity with Unimplemented"]),
        ("describes-a-volume", "WARN", &["ControllerGetVolume with Unimplemented"]),
        ("mounts-the-volume", "WARN", &["without vendor_version"]),
        ("reports-stats", "WARN", &["usage.total: -5", "usage.used: -1", "usage.unit", "without volume_condition"]),
        ("repeated-snapshot", "WARN", &["snapshot.source_volume_id", "snapshot.creation_time", "size_bytes: -1"]),
        ("repeated-create", "WARN", &["another volume.volume_context than before"]),
        ("mounts-the-volume", "WARN", &["negative max_volumes_per_node: -1"]),
    ];
    assert_eq!(FAULTS.lines().count(), wanted.len());
    for (rule, (scenario, verdict, findings)) in FAULTS.lines().zip(wanted) {
        assert_verdict(rule, scenario, verdict, findings);
    }
}

#[test]
fn a_failure_cites_the_rule_of_the_call_that_broke_it() {
    let refuses = |call| format!("- {{call: {call}, times: always, error: Internal}}");
    for (fault, scenario, rule) in [
        (rewrite("ControllerExpandVolume", "{capacity_bytes: 5}"), "repeated-controller-expand", "after an expansion"),
        (refuses("ControllerUnpublishVolume"), "repeated-publish", "ControllerUnpublishVolume must undo"),
        (refuses("DeleteSnapshot"), "repeated-snapshot", "CreateSnapshot must be idempotent, and DeleteSnapshot"),
    ] {
        assert_verdict(&fault, scenario, "FAIL", &[&format!("rule: CSI: {rule}")]);
    }
}

#[test]
fn what_hurts_in_a_cluster_fails() {
    let long = |bytes| "x".repeat(bytes);
    for (call, fields, scenario, finding) in [
        ("CreateVolume", "{volume: {volume_id: null}}", "validates-capabilities", "without volume.volume_id"),
        ("CreateVolume", "{volume: {capacity_bytes: -1}}", "repeated-create", "negative volume.capacity_bytes"),
        ("CreateVolume", "{volume: {capacity_bytes: 1024}}", "repeated-create", "1024, where 1073741824 were"),
        ("CreateSnapshot", "{snapshot: null}", "repeated-snapshot", "without snapshot"),
        ("CreateSnapshot", "{snapshot: {snapshot_id: same}}", "lists-snapshots", "snapshot_id that is taken"),
        ("GetCapacity", "{available_capacity: -1}", "reports-capacity", "negative available_capacity"),
        ("NodeGetInfo", &format!("{{node_id: {}}}", long(257)), "serves-modify", "257 bytes, where the limit is 256"),
        ("ListSnapshots", "{entries: []}", "lists-a-snapshot-without-source", "left something out of entries"),
    ] {
        assert_verdict(&rewrite(call, fields), scenario, "FAIL", &[finding, "blame: driver"]);
    }
    assert_verdict("- {call: CreateVolume, malformed: true}", "repeated-create", "FAIL", &["do not decode"]);
    let lie = "- {call: DeleteVolume, reply: {}, times: always}";
    assert_verdict(lie, "deletes-for-good", "FAIL", &["after its deletion, with its data"]);
    for (call, scenario) in [
        ("ControllerModifyVolume", "serves-modify"),
        ("CreateVolumeGroupSnapshot", "serves-group-snapshots"),
        ("GetMetadataDelta", "serves-snapshot-metadata"),
    ] {
        let rule = format!("- {{call: {call}, error: Unimplemented, times: always}}");
        assert_verdict(&rule, scenario, "FAIL", &[&format!("{call} to be served")]);
    }
}

#[test]
fn what_kubernetes_tolerates_warns() {
    let context = format!("{{volume: {{volume_context: {{key: {}}}}}}}", "x".repeat(4094));
    let topology = "{accessible_topology: {segments: {Rack: a, rack: b}}}";
    for (call, fields, scenario, finding) in [
        ("GetPluginInfo", &*format!("{{vendor_version: {}}}", "v".repeat(129)), "serves-modify", "129 bytes"),
        ("CreateVolume", &context, "repeated-create", "4097 bytes, where the limit is 4096"),
        ("NodeGetInfo", topology, "serves-modify", "malformed accessible_topology"),
        ("CreateSnapshot", "{snapshot: {source_volume_id: other}}", "repeated-snapshot", "than was asked for"),
        ("ValidateVolumeCapabilities", "{confirmed: null}", "validates-capabilities", "did not confirm"),
        ("ControllerGetVolume", "{status: {published_node_ids: []}}", "describes-a-volume", "published_node_ids"),
        ("ListVolumes", "{next_token: null}", "lists-volumes", "left something out of entries"),
        ("GetSnapshot", "{snapshot: null}", "describes-a-snapshot", "without snapshot"),
    ] {
        assert_verdict(&rewrite(call, fields), scenario, "WARN", &[finding, "only a warning"]);
    }
    let rule = "- {call: ControllerPublishVolume, rewrite: {publish_context: {try: first}}}";
    assert_verdict(rule, "repeated-attach", "WARN", &["another publish_context than before"]);
}

#[test]
fn two_nodes_may_not_share_an_id() {
    let driver = format!("{}multiNode: true", DRIVER.replace("{state}", "{shared}"));
    let (finished, _) = check_with(&driver, &rewrite("NodeGetInfo", "{node_id: node-1}"), "moves-between-nodes");
    finished.assert(1, &["node_id that is taken"]);
}

#[test]
fn what_csi_allows_is_not_blamed() {
    let larger = "- {call: CreateVolume, match: {capacity_range: {required_bytes: 2147483648}}, error: OutOfRange}";
    assert_verdict(larger, "restores-into-a-larger-size", "SKIP", &["refuses this CreateVolume with OutOfRange"]);
    let dependent = "- {call: DeleteVolume, error: FailedPrecondition, times: 3}";
    assert_verdict(dependent, "snapshot-outlives-source", "SKIP", &["with FailedPrecondition"]);
    let no_groups = rewrite("GroupControllerGetCapabilities", "{capabilities: []}");
    assert_verdict(&no_groups, "serves-group-snapshots", "SKIP", &["CREATE_DELETE_GET_VOLUME_GROUP_SNAPSHOT"]);

    let at_the_limits = [
        rewrite("GetPluginInfo", &format!("{{vendor_version: {}}}", "v".repeat(128))),
        rewrite("CreateVolume", "{volume: {capacity_bytes: 10737418240}}"),
        rewrite("CreateSnapshot", "{snapshot: {size_bytes: 0}}"),
        "- {call: ListSnapshots, error: Unavailable, times: 2}".into(),
    ];
    let scenarios = "clones-into-a-larger-size restores-into-a-larger-size lists-snapshots";
    check_with(DRIVER, &at_the_limits.concat(), scenarios).0.assert(0, &["3 passed, 0 failed;"]);
    // With nothing to attach or stage, only the publish itself can refuse a deleted volume.
    let plain =
        DRIVER.replace("--mounts", "--without STAGE_UNSTAGE_VOLUME --without PUBLISH_UNPUBLISH_VOLUME --mounts");
    check_with(&plain, "[]", "deletes-for-good").0.assert(0, &["1 passed"]);
}

#[test]
fn a_warning_is_explained_once_and_shows_no_secret() {
    let driver = format!("{DRIVER}secrets: {{provisioner: {{password: open-sesame}}}}");
    let rule = rewrite("CreateVolume", "{volume: {accessible_topology: [{segments: {zone: 'open-sesame!'}}]}}");
    let (finished, junit) = check_with(&driver, &rule, "validates-capabilities");
    assert!(finished.text.contains("zone=***!") && !(finished.text + &junit).contains("open-sesame"));

    let rule = rewrite("GetPluginInfo", "{vendor_version: null}");
    let (finished, junit) = check_with(DRIVER, &rule, "serves-modify reports-capacity");
    finished.assert(0, &["0 failed, 2 with a warning"]);
    assert_eq!([&finished.text, &junit].map(|text| text.matches("without vendor_version").count()), [1, 2]);
}

#[test]
fn what_a_scenario_makes_up_is_not_the_drivers() {
    let text = "
        driver: {stats: true, zones: {node-1: Not a label}}
        steps:
          - fault: {call: CreateVolume, rewrite: {volume: {capacity_bytes: -1, volume_context: {try: first}}}}
          - fault: {call: NodeGetVolumeStats, reply: {usage: [{total: -5}]}}
          - fault: {call: NodeStageVolume, error: Internal, message: ''}
          - fault: {call: ListVolumes, rewrite: {entries: []}}
          - createClaim: data
          - createPod: {name: web, volumes: [data]}
          - await: {call: NodeGetVolumeStats, code: OK}
          - callDriver: {call: ListVolumes}
          - deletePod: web
          - deleteClaim: data
          - fault: {call: DeleteVolume, error: FailedPrecondition}
          - allowRefusal: {call: DeleteVolume, volume: data, code: FailedPrecondition}
          - fault: {call: ControllerPublishVolume, reply: {}, times: always}
          - fault: {call: NodeStageVolume, reply: {}, times: always}
          - fault: {call: NodePublishVolume, reply: {}, times: always}
          - useDeletedVolume: data
    ";
    let outcome = in_memory().run(&Scenario::from_yaml("made-up", text).unwrap()).unwrap();
    assert!(outcome.to_string().starts_with("PASS") && outcome.warnings().is_empty(), "{outcome}");
    assert!(outcome.violations().iter().all(|found| found.invariant != Invariant::ValidReplies));
}

#[test]
fn a_step_that_calls_the_driver_is_checked_before_it_runs() {
    for (step, mistake) in [
        ("callDriver: {call: DeleteVolume}", "ListVolumes"),
        ("callDriver: {call: ControllerGetVolume}", "needs `volume`"),
        ("callDriver: {call: ListVolumes, volume: data}", "`volume` does not go with ListVolumes"),
        ("callDriver: {call: GetSnapshot, snapshot: none}", "none"),
        ("allowRefusal: {call: CreateVolume, volume: data, code: OK}", "OK is no refusal"),
    ] {
        let error = Scenario::from_yaml("bad", &format!("volumes: {{data: {{}}}}\nsteps:\n- {step}")).err().unwrap();
        assert!(error.to_string().contains(mistake), "{error}");
    }
    let alive = Scenario::from_yaml("alive", "volumes: {data: {}}\nsteps:\n- useDeletedVolume: data").unwrap();
    assert!(in_memory().run(&alive).unwrap().to_string().contains("data has not been deleted"));
}
