//! The key `sidecarFlags`. What each flag does is held to recordings.

use csilab::Scenario;
use serde_json::{Value, json};

use crate::support::{entries, in_memory, stem, trace_of};

fn scenario(text: &str) -> Scenario {
    Scenario::from_yaml("flags", text).unwrap()
}

#[test]
fn a_flag_that_is_not_modelled_is_named() {
    let text = "sidecarFlags: {provisioner: [--enable-capacity, -v=5], registrar: [--timeout, 5s]}\nsteps: []";
    let report = in_memory().run(&scenario(text)).unwrap().to_string();
    let named = "not modelled: the provisioner's `--enable-capacity`, the registrar's `--timeout=5s`";
    assert!(report.contains(named), "{report}");
}

#[test]
fn a_bad_value_is_pointed_at() {
    let text = "sidecarFlags:\n  attacher:\n    - -v=5\n    - --timeout=60\nsteps: []";
    let error = Scenario::from_yaml("flags", text).unwrap_err();
    assert_eq!(error.position(), Some((4, 7)));
    assert!(error.to_string().contains("a time with its unit"), "{error}");
}

#[test]
fn the_mock_passes_the_suites_scenarios_of_the_controller_under_a_charts_flags() {
    let flags = "
sidecarFlags:
  provisioner: [--node-deployment, --extra-create-metadata, --volume-name-prefix=v, --volume-name-uuid-length=6]
  snapshotter: [--extra-create-metadata, --snapshot-name-prefix=s, --timeout=20m]
  resizer: [--extra-modify-metadata]
  attacher: [--default-fstype=ext4, --retry-interval-start=1m]";
    let is_of_the_controller = |name: &str| ["repeated-", "lists-", "moves-"].iter().any(|it| name.starts_with(it));
    let paths = Vec::from_iter(entries("scenarios/check").into_iter().filter(|it| is_of_the_controller(stem(it))));
    assert!(paths.len() > 10);
    for path in paths {
        let outcome = in_memory().run(&scenario(&(std::fs::read_to_string(&path).unwrap() + flags))).unwrap();
        assert!(outcome.passed(), "{}: {outcome}", stem(&path));
    }
}

#[test]
fn of_the_nodes_that_bid_for_a_claim_one_makes_its_volume() {
    let bids = scenario(
        "
sidecarFlags: {provisioner: [--node-deployment]}
driver: {zones: {node-1: a, node-2: b}}
nodes: [node-1, node-2]
classes: {now: {}}
volumes: {data: {class: now}}
steps:
  - deleteClaim: data
  - await: {call: DeleteVolume, code: OK}
  - expect: {call: DeleteVolume, exactly: 1}",
    );
    let winners = (0..8).map(|seed| {
        let outcome = in_memory().seed(seed).run(&bids).unwrap();
        assert!(outcome.passed(), "{outcome}");
        trace_of(&outcome).contains(r#""node":"node-2","method":"CreateVolume""#)
    });
    assert!((1..8).contains(&winners.filter(|is_the_second| *is_the_second).count()));
}

#[test]
fn settling_waits_out_a_back_off_that_a_flag_has_made_long() {
    let text = "
sidecarFlags: {provisioner: [--retry-interval-start=1h, --retry-interval-max=1h]}
volumes: {data: {}}
steps:
  - fault: {call: DeleteVolume, error: Internal}
  - deleteClaim: data
  - await: {call: DeleteVolume, code: Internal}";
    let outcome = in_memory().run(&scenario(text)).unwrap();
    assert!(outcome.passed(), "{outcome}");
}

/// A comparison with a recording renames generated names, and knows none for a snapshot's content.
#[test]
fn names_are_made_as_the_flags_say() {
    let text = "
sidecarFlags:
  provisioner: [--volume-name-prefix=disk, --volume-name-uuid-length=12]
  snapshotter: [--extra-create-metadata, --snapshot-name-prefix=copy]
volumes: {data: {}}
steps:
  - createSnapshot: {name: backup, volume: data}
  - await: {snapshot: backup, is: Ready}";
    let trace = trace_of(&in_memory().run(&scenario(text)).unwrap());
    let request = |method: &str| {
        let mut records = trace.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        records.find(|record| record["type"] == "call" && record["method"] == method).unwrap()["request"].take()
    };
    let (volume, snapshot) = (request("CreateVolume"), request("CreateSnapshot"));
    let digits = volume["name"].as_str().unwrap().strip_prefix("disk-").unwrap();
    assert!(digits.len() == 12 && !digits.contains('-'), "{digits}");
    let uid = snapshot["name"].as_str().unwrap().strip_prefix("copy-").unwrap();
    let wanted = json!({
        "csi.storage.k8s.io/volumesnapshot/name": "backup",
        "csi.storage.k8s.io/volumesnapshot/namespace": "default",
        "csi.storage.k8s.io/volumesnapshotcontent/name": format!("snapcontent-{uid}"),
    });
    assert_eq!(snapshot["parameters"], wanted);
}
