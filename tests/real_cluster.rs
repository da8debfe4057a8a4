//! `--cluster` and `confirm`. The tests that start Kubernetes are ignored, and fetch it the first time.

#![cfg(real_cluster)]

use std::fs;
use std::process::Stdio;

use rustix::process::Signal;

use crate::support::{Finished, Running, await_loop_devices, csilab, entries, loop_devices, program};

const RELEASE: &str = "1.34.3";

/// It has a fault of each kind outside gRPC, a device, and a pause. Its tampering breaks an invariant.
const SCENARIO: &str = "
driver: {attachRequired: false}
secrets: {creds: {key: correct-horse-battery}}
volumes: {data: {nodeStageSecret: creds}, disk: {local: Device, volumeMode: Block}}
steps:
  - apiFault: {kind: Secret, by: kubelet}
  - hostFault: {op: write, errno: ENOSPC, by: kubelet, path: kubernetes.io~csi}
  - cacheFault: {kind: Pod, by: kubelet, hold: late}
  - createPod: {name: web, volumes: [data, disk]}
  - never: {call: NodeStageVolume, for: 1s}
  - release: late
  - await: {event: FailedMount, pod: web, contains: 'Internal error occurred: injected fault'}
  - await: {logged: no space left on device}
  - await: {pod: web, is: Running}
  - writeFile: {pod: web, volume: data, path: note, content: hello}
  - expect: {file: note, pod: web, volume: data, content: hello}
  - pause: {at: after-unpublish, hold: gone}
  - tamper: {volume: data, pod: web, unmount: mount}
  - deletePod: web
  - await: {held: gone}
";

#[test]
fn a_machine_without_containerd_gets_advice_before_anything_is_fetched() {
    let cache = tempfile::tempdir().unwrap();
    for command in ["run", "confirm"] {
        let mut csilab = program("env");
        csilab.args(["PATH=/nowhere", env!("CARGO_BIN_EXE_csilab"), command, "no-stage", "--cluster", RELEASE]);
        Finished::of(csilab.env("XDG_CACHE_HOME", cache.path())).assert(3, &["containerd", "apt-get install"]);
    }
    assert!(entries(cache.path()).is_empty());
}

#[test]
fn what_names_no_cluster_is_bad_usage() {
    for (arguments, message) in [
        ("run no-stage --cluster latest", "neither a release, such as 1.34.3, nor a directory"),
        ("run no-stage --cluster v1.21.2", "releases from 1.22 on run"),
        ("run no-stage --cluster 1.34.3 --sidecars docs", "docs has no csi-attacher"),
        ("run no-stage --cluster 1.34.3 --bug eager-csi-client", "cannot be used with"),
        ("run no-stage --twice", "--cluster"),
        ("confirm no-stage", "--cluster"),
    ] {
        let mut csilab = csilab();
        Finished::of(csilab.args(arguments.split(' ')).current_dir(env!("CARGO_MANIFEST_DIR"))).assert(2, &[message]);
    }
}

#[test]
#[ignore = "needs a-real-cluster"]
fn a_finding_is_confirmed_and_reported() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("race.yaml"), SCENARIO).unwrap();
    let run =
        |line: &str| Finished::of(csilab().args(line.split(' ')).args(["--cluster", RELEASE]).current_dir(&directory));

    run("run race.yaml").assert(0, &["SKIP", "a real cluster cannot play step 12, `pause`"]);
    let parts = ["CONFIRMED race: 1 of 1", "step 12 is played as `fault: {call: NodeUnpublishVolume", "race.md"];
    run("confirm race.yaml --tries 1").assert(0, &parts);
    let report = fs::read_to_string(directory.path().join("race.md")).unwrap();
    for part in ["Kubernetes: v1.34.3", "NodePublishVolume data -> OK", "nestedpendingoperations.go", "sudo csilab run"]
    {
        assert!(report.contains(part), "`{part}` is not in:\n{report}");
    }
    assert!(!report.contains("correct-horse-battery"));
}

#[test]
#[ignore = "needs a-real-cluster"]
fn a_killed_run_leaves_no_process_and_no_loop_device() {
    let directory = tempfile::tempdir().unwrap();
    let scenario =
        "{nodes: [doomed], volumes: {disk: {local: Device, volumeMode: Block}}, steps: [createPod: {name: web, volumes: [disk]},
        await: {pod: web, is: Running}, sleep: 10m]}";
    fs::write(directory.path().join("long.yaml"), scenario).unwrap();
    let mut command = csilab();
    command.args(["run", "long.yaml", "--cluster", RELEASE]).current_dir(&directory);
    let mut run = Running::start(command.env("RUST_LOG", "csilab=info").stderr(Stdio::piped()));
    let mut log = run.stderr();
    assert!(log.any(|line| line.contains("step 3")));

    let id = run.pid().as_raw_nonzero().to_string();
    assert_ne!(loop_devices("doomed"), [""; 0]);
    let children = Finished::of(program("pgrep").args(["--parent", &id])).text;
    assert!(children.lines().count() >= 5, "{children}");
    run.stop(Signal::KILL);
    // It waits until they have gone.
    for child in children.lines() {
        Finished::of(program("tail").args(["--pid", child, "--sleep-interval=0.1", "-f", "/dev/null"])).assert(0, &[]);
    }
    await_loop_devices("doomed", 0);
}

#[test]
#[ignore = "needs a-real-cluster"]
fn a_real_driver_is_checked_and_a_helper_that_it_does_not_run_is_not_waited_for() {
    let serve = "serve --endpoint {endpoint} --node-id {node} --state-dir {state} --mounts kernel";
    let driver = format!("{} {serve}", env!("CARGO_BIN_EXE_csilab"));
    let mut command = csilab();
    command.args(["check", "repeated-create", "killed-in-publish", "--cluster", RELEASE, "--driver-cmd", &driver]);
    Finished::of(&mut command).assert(0, &["PASS  repeated-create", "does not run `mount`", "on Kubernetes v1.34.3"]);
}

/// Real controllers make its pods and claims, in a namespace, for two drivers.
const WORKLOADS: &str = "
driver: {attachRequired: false}
drivers: {nfs.csilab.test: {attachRequired: false}}
classes: {nfs: {driver: nfs.csilab.test, volumeBindingMode: WaitForFirstConsumer}}
steps:
  - createStatefulSet: {name: shop/db, whenDeleted: Delete, volumeClaimTemplates: {data: {class: nfs}}}
  - createDeployment: {name: shop/web, template: {volumes: [{name: scratch, ephemeral: {}}]}}
  - await: {workload: shop/db, is: Ready, within: 1m}
  - await: {workload: shop/web, is: Ready, within: 1m}
  - rollOut: shop/web
  - deleteWorkload: shop/db
  - await: {workload: shop/web, is: Ready, within: 1m}
  - expect: {claim: shop/web-2-scratch, is: Bound}
  - await: {persistentVolume: shop/web-1-scratch, is: Gone, within: 1m}
  - await: {call: DeleteVolume, driver: nfs.csilab.test, volume: shop/data-db-0, code: OK, within: 1m}
";

#[test]
#[ignore = "needs a-real-cluster"]
fn what_real_controllers_make_is_followed_and_judged() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("shop.yaml"), WORKLOADS).unwrap();
    Finished::of(csilab().args(["run", "shop.yaml", "--cluster", RELEASE]).current_dir(&directory))
        .assert(0, &["PASS  shop"]);
}
