//! Files that the released commit wrote or accepted are still read whole, and its re-exports still resolve.

use std::fs;
use std::path::Path;
use std::process::Command;

use csilab::Scenario;
use csilab_mockdriver::csi::controller_client::ControllerClient;
use csilab_mockdriver::csi::node_client::NodeClient;
use csilab_mockdriver::csi::*;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support;
use crate::support::{Finished, Running, connect, control, entries, in_memory, program, trace_of};

/// cargo-semver-checks does not see what one crate re-exports from another.
#[allow(unused_imports, reason = "they only have to resolve")]
mod re_exports {
    use csilab::{ApiFault, Bug, CacheFault, Fault, Kind, Method, Pause, PausePoint, Times, Verb};
    use csilab::{csi, host, sandbox, tonic, trace};
    use csilab_mockdriver::{Channel, Code, Method as _, Rpc, Status, csi as _};
}

/// A copy of the stored files, for commands that write beside them.
struct Released(TempDir);

impl Released {
    fn copy() -> Released {
        let directory = tempfile::tempdir().unwrap();
        let stored = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released/.");
        Finished::of(program("cp").args(["-R", stored]).arg(directory.path())).assert(0, &[]);
        Released(directory)
    }

    /// The driver files find `csilab` on its PATH.
    fn csilab(&self, arguments: &str) -> Command {
        let programs = Path::new(env!("CARGO_BIN_EXE_csilab")).parent().unwrap();
        let mut command = support::csilab();
        command.args(arguments.split(' ')).current_dir(&self.0);
        command.env("PATH", format!("{}:{}", programs.display(), std::env::var("PATH").unwrap()));
        command
    }

    fn run(&self, arguments: &str) -> Finished {
        Finished::of(&mut self.csilab(arguments))
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn get(&self, path: &str) -> Value {
        control(&self.0.path().join("control.sock"), &format!("GET {path}"), "")
    }
}

/// Whether `read` has everything that `stored` has. It may add keys, spell a name out as a mapping, and mask a secret.
fn covers(read: &Value, stored: &Value) -> bool {
    match (read, stored) {
        (Value::Object(_), Value::Object(stored)) => stored.iter().all(|(key, value)| covers(&read[key], value)),
        (Value::Array(read), Value::Array(stored)) => {
            read.len() == stored.len() && read.iter().zip(stored).all(|(read, stored)| covers(read, stored))
        }
        (Value::Object(read), Value::String(_)) => read.values().eq([stored]),
        _ => read == stored || (read == "***" && stored == "test-only"),
    }
}

#[track_caller]
fn assert_covers(read: &Value, stored: &Value) {
    assert!(covers(read, stored), "stored:\n{stored}\nread:\n{read}");
}

fn records(trace: &str) -> Vec<Value> {
    trace.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[track_caller]
fn assert_plays_every_step(scenario: &str, trace: &str) {
    let stored: Value = serde_saphyr::from_str(scenario).unwrap();
    let played = records(trace).into_iter().filter(|record| record["type"] == "step");
    assert_covers(&played.map(|record| record["step"].clone()).collect(), &stored["steps"]);
}

#[track_caller]
fn assert_has_calls(trace: &str, calls: &[(&str, Value)]) {
    let records = records(trace);
    for (method, request) in calls {
        let wanted = json!({"type": "call", "method": method, "request": request});
        assert!(records.iter().any(|record| covers(record, &wanted)), "no {wanted} in:\n{trace}");
    }
}

fn trace_of_stored(name: &str) -> String {
    let path = format!("{}/tests/released/{name}", env!("CARGO_MANIFEST_DIR"));
    trace_of(&in_memory().run(&Scenario::from_file(path).unwrap()).unwrap())
}

#[test]
fn the_comparison_notices_what_is_lost_or_changed() {
    let stored = json!({"a": [1, {"b": "name"}]});
    assert!(covers(&json!({"a": [1, {"b": {"name": "name"}}], "new": 0}), &stored));
    for read in [json!({}), json!({"a": [1]}), json!({"a": [1, {}]}), json!({"a": [1, {"b": "***"}]})] {
        assert!(!covers(&read, &stored), "{read}");
    }
}

#[test]
fn scenarios_pass_and_play_every_step_with_every_key() {
    let paths = entries("tests/released/scenarios");
    assert!(!paths.is_empty());
    for path in paths {
        let outcome = in_memory().run(&Scenario::from_file(&path).unwrap()).unwrap();
        assert!(outcome.passed(), "{outcome}");
        assert_plays_every_step(&fs::read_to_string(path).unwrap(), &trace_of(&outcome));
    }
}

#[test]
fn the_keys_of_a_driver_a_class_and_a_claim_reach_the_requests() {
    let secrets = json!({"password": "***"});
    let mount = json!({"fs_type": "xfs", "mount_flags": ["noatime"]});
    let capability = json!({"access_mode": {"mode": "SINGLE_NODE_MULTI_WRITER"}, "mount": mount});
    let context = json!({"csi.storage.k8s.io/pod.name": "web", "csi.storage.k8s.io/serviceAccount.tokens": "***"});
    let zone = json!([{"segments": {"topology.released.csilab.test/zone": "b"}}]);
    let data = json!({
        "capacity_range": {"required_bytes": "2147483648"},
        "parameters": {"type": "ssd"},
        "mutable_parameters": {"tier": "gold"},
        "volume_capabilities": [capability],
        "secrets": secrets,
    });
    let calls = [
        ("CreateVolume", data),
        ("CreateVolume", json!({"accessibility_requirements": {"requisite": zone}})),
        ("CreateVolume", json!({"volume_capabilities": [{"mount": {"mount_flags": ["nodev"]}}]})),
        ("ControllerPublishVolume", json!({"node_id": "one", "secrets": secrets})),
        ("NodeStageVolume", json!({"secrets": secrets})),
        ("NodeStageVolume", json!({"secrets": {"by-annotation": "***"}})),
        ("NodeStageVolume", json!({"volume_id": "disk-1", "volume_capability": {"block": {}}})),
        ("NodePublishVolume", json!({"secrets": secrets, "volume_context": context})),
        ("ControllerExpandVolume", json!({"secrets": secrets})),
        ("NodeExpandVolume", json!({"secrets": secrets})),
    ];
    assert_has_calls(&trace_of_stored("scenarios/storage.yaml"), &calls);
}

#[test]
fn findings_show_what_they_showed() {
    let files = Released::copy();
    files.run("run findings/reconstruct-wrong-path.yaml --trace t.jsonl").assert(1, &["broken: no-leftover-files"]);
    assert_plays_every_step(&files.read("findings/reconstruct-wrong-path.yaml"), &files.read("t.jsonl"));
    files.run("run findings/known-restart-forgets-volume.yaml --trace t.jsonl").assert(0, &["PASS", "call-order"]);
    assert_plays_every_step(&files.read("findings/known-restart-forgets-volume.yaml"), &files.read("t.jsonl"));
}

#[test]
fn what_init_wrote_works() {
    let files = Released::copy();
    files.run("check init/scenarios --driver init/driver.yaml --trace t.jsonl").assert(0, &["PASS  first"]);
    assert_plays_every_step(&files.read("init/scenarios/first.yaml"), &files.read("t.jsonl"));
}

#[test]
fn a_driver_files_keys_reach_its_processes_and_the_requests() {
    let files = Released::copy();
    let checked =
        files.run("check every-call.yaml block-volumes enforces-read-only --driver driver.yaml --trace t.jsonl");
    checked.assert(0, &["PASS  every-call", "PASS  block-volumes", "KNOWN enforces-read-only"]);
    assert!(files.read("set-up").starts_with("hello /") && files.read("controller.jsonl").contains("CreateVolume"));
    assert_eq!(files.read("torn-down"), "/var/lib/kubelet\n");
    let mount = json!({"mount": {"fs_type": "xfs", "mount_flags": ["noatime"]}});
    let inline = json!({"kind": "tmp", "csi.storage.k8s.io/serviceAccount.tokens": "***"});
    let calls = [
        ("CreateVolume", json!({"parameters": {"type": "ssd"}, "secrets": {"provisioner": "***"}})),
        ("ControllerPublishVolume", json!({"secrets": {"controllerPublish": "***"}})),
        ("NodeStageVolume", json!({"volume_capability": mount, "secrets": {"nodeStage": "***"}})),
        ("NodePublishVolume", json!({"volume_context": inline, "secrets": {"nodePublish": "***"}})),
        ("CreateSnapshot", json!({"parameters": {"depth": "full"}, "secrets": {"snapshotter": "***"}})),
        ("ControllerModifyVolume", json!({"mutable_parameters": {"iops": "500"}})),
        ("ControllerExpandVolume", json!({"secrets": {"controllerExpand": "***"}})),
        ("NodeExpandVolume", json!({"secrets": {"nodeExpand": "***"}})),
    ];
    assert_has_calls(&files.read("t.jsonl"), &calls);
}

#[test]
fn a_driver_file_names_a_running_controller_and_existing_volumes() {
    let files = Released::copy();
    let serve = "serve --endpoint unix:controller.sock --control unix:control.sock --state-dir state \
        --without CREATE_DELETE_VOLUME";
    let _controller = Running::server(&mut files.csilab(serve));
    files.run("run mounts-the-volume --driver driver-with-volumes.yaml").assert(0, &["PASS"]);
    let request = json!({"volume_id": "disk-1", "volume_context": {"rack": "seven"}});
    assert_covers(&files.get("/calls?method=ControllerPublishVolume"), &json!([{"request": request}]));
}

#[test]
fn a_helper_fault_strikes() {
    let files = Released::copy();
    files.run("run helper-fault.yaml --driver driver.yaml --trace t.jsonl").assert(0, &["PASS"]);
    assert_plays_every_step(&files.read("helper-fault.yaml"), &files.read("t.jsonl"));
}

#[test]
fn every_rule_of_a_fault_file_is_in_force() {
    let files = Released::copy();
    let serve = "serve --endpoint unix:csi.sock --control unix:control.sock --faults faults.yaml";
    let _server = Running::server(&mut files.csilab(serve));
    assert_covers(&files.get("/faults"), &serde_saphyr::from_str(&files.read("faults.yaml")).unwrap());
}

#[test]
fn every_record_of_a_trace_reaches_its_page() {
    let files = Released::copy();
    for (trace, names) in [("one-run", &["one-run"][..]), ("several-runs", &["grown", "starved"])] {
        files.run(&format!("report {trace}.jsonl")).assert(0, &[]);
        let page = files.read(&format!("{trace}.html"));
        let data = page.split_once(r#"type="application/json">"#).unwrap().1.split_once("</script>").unwrap().0;
        let stored = records(&files.read(&format!("{trace}.jsonl")));
        let runs = stored.split(|record| record["type"] == "scenario").filter(|run| !run.is_empty());
        let runs = names.iter().zip(runs).map(|(name, records)| json!({"name": name, "records": records}));
        assert_covers(&serde_json::from_str(data).unwrap(), &runs.collect());
    }
}

#[tokio::test]
async fn saved_volumes_snapshots_attachments_and_publishes_are_served() {
    let files = Released::copy();
    // A saved publish counts only while its target exists.
    fs::create_dir(files.0.path().join("target")).unwrap();
    let serve = "serve --endpoint unix:csi.sock --control unix:control.sock --state-dir state";
    let _server = Running::server(&mut files.csilab(serve));
    let stored: Value = serde_json::from_str(&files.read("state/served.json")).unwrap();
    assert_covers(&files.get("/state"), &stored);

    let channel = connect(files.0.path().join("csi.sock"));
    let mut controller = ControllerClient::new(channel.clone());
    let volumes = controller.list_volumes(ListVolumesRequest::default()).await.unwrap().into_inner().entries;
    let snapshots = controller.list_snapshots(ListSnapshotsRequest::default()).await.unwrap().into_inner().entries;
    assert_eq!((volumes.len(), snapshots.len()), (5, 2));
    let attached = volumes.into_iter().find(|entry| entry.status.as_ref().unwrap().published_node_ids == ["node-1"]);
    let volume_id = attached.unwrap().volume.unwrap().volume_id;
    assert_eq!(stored["volumes"][&volume_id]["name"], "data");

    let volume_path = "/proc/self/cwd/target".into();
    let request = NodeGetVolumeStatsRequest { volume_id, volume_path, ..Default::default() };
    let stats = NodeClient::new(channel).node_get_volume_stats(request).await.unwrap().into_inner();
    assert_eq!(stats.usage[0].total, 2048);
}
