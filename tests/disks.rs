//! Drivers with filesystems of their own: ext4 and XFS on loop devices, and FUSE.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Stdio;

use csilab::Scenario;
use csilab_mockdriver::DriverFlaw;
use rustix::process::{Signal, kill_process_group};
use tempfile::TempDir;

use crate::support::{Finished, Running, await_loop_devices, csilab, loop_devices, program};

/// A driver file for the mock, and a directory for it and for what its commands leave.
fn driver(flags: &str, more: &str) -> TempDir {
    let (directory, program) = (tempfile::tempdir().unwrap(), shlex::try_quote(env!("CARGO_BIN_EXE_csilab")).unwrap());
    let serve = "serve --endpoint {endpoint} --node-id {node} --state-dir {state} --mounts kernel --mount-programs";
    let text = format!("command: {program} {serve} {flags}\ngrace: 100ms\n{more}");
    fs::write(directory.path().join("driver.yaml"), text).unwrap();
    directory
}

fn check_in(directory: &TempDir, scenarios: &str) -> Finished {
    Finished::of(csilab().args(["check", "--driver", "driver.yaml"]).args(scenarios.split(' ')).current_dir(directory))
}

fn check(flags: &str, more: &str, scenarios: &str) -> Finished {
    check_in(&driver(flags, more), scenarios)
}

fn check_own(directory: &TempDir, scenario: &str) -> Finished {
    fs::write(directory.path().join("own.yaml"), scenario).unwrap();
    check_in(directory, "own.yaml")
}

/// `flaw` fails `scenario` with these words, and passes the one that is most like it.
fn assert_caught(flaw: DriverFlaw, more: &str, [scenario, similar]: [&str; 2], finding: &str) {
    let finished = check(&format!("--flaw {}", flaw.name()), more, &format!("{scenario} {similar}"));
    finished.assert(1, &[&format!("FAIL  {scenario}"), &format!("PASS  {similar}"), finding, "rule:", "harm:"]);
    assert!(["blame: driver", "driver: it answered"].iter().any(|it| finished.text.contains(it)), "{}", finished.text);
}

fn unique_name(directory: &TempDir) -> &str {
    directory.path().file_name().unwrap().to_str().unwrap()
}

/// Makes a `setUp` attach a device as a driver might, and another on top of it, as a kubelet does.
fn attach_in_set_up(directory: &TempDir) {
    let (file, path) = (format!("{{state}}/{}", unique_name(directory)), directory.path().join("driver.yaml"));
    let script = format!("truncate -s 1M {file} && losetup --find $(losetup --find --show {file})");
    fs::write(&path, format!("{}\nsetUp: sh -c '{script}'", fs::read_to_string(&path).unwrap())).unwrap();
}

/// A device that is none of any run's business.
struct Bystander(String);

impl Bystander {
    fn attach(file: &Path) -> Bystander {
        File::create(file).unwrap().set_len(1 << 20).unwrap();
        Bystander(Finished::of(program("losetup").args(["--find", "--show"]).arg(file)).stdout.trim().into())
    }
}

impl Drop for Bystander {
    fn drop(&mut self) {
        // Only if it is still ours.
        if loop_devices("/bystander").iter().any(|line| line.split(' ').next() == Some(&self.0)) {
            Finished::of(program("losetup").args(["--detach", &self.0]));
        }
    }
}

#[test]
#[ignore = "needs loop-devices mkfs.ext4 mkfs.xfs"]
fn a_sound_driver_with_disks_passes() {
    let new = "unreadable-disk keeps-synced-data restores-beside-its-source";
    let old = "block-volumes killed-in-stage expands-offline applies-the-mount-group reports-stats";
    check("--backing disk", "", &format!("{new} {old}")).assert(0, &["8 passed, 0 failed;"]);
    check("--backing disk", "fsType: xfs", "keeps-synced-data expands-online clones-into-a-larger-size")
        .assert(0, &["3 passed, 0 failed;"]);
    check("--backing disk --without STAGE_UNSTAGE_VOLUME", "", "shares-on-one-node enforces-read-only")
        .assert(0, &["2 passed, 0 failed;"]);
}

#[test]
#[ignore = "needs loop-devices mkfs.ext4 mkfs.xfs"]
fn each_flaw_with_disks_is_caught_by_its_own_scenario() {
    assert_caught(DriverFlaw::FormatsUnreadable, "", ["unreadable-disk", "keeps-data"], "note cannot be read");
    for more in ["", "fsType: xfs"] {
        assert_caught(DriverFlaw::DiscardsJournal, more, ["keeps-synced-data", "survives-a-reboot"], "note cannot be");
    }
    let scenarios = ["restores-beside-its-source", "restores-a-snapshot"];
    assert_caught(DriverFlaw::ClashesUuids, "", scenarios, "mount failed (exit status: 32)");
}

#[test]
#[ignore = "needs loop-devices mkfs.ext4 setpriv"]
fn a_machine_that_cannot_grow_mounted_ext4_blames_no_driver() {
    let directory = driver("--backing disk", "");
    let mut command = program("setpriv");
    command.args(["--bounding-set=-sys_resource", env!("CARGO_BIN_EXE_csilab"), "check", "expands-online"]);
    Finished::of(command.args(["--driver", "driver.yaml"]).current_dir(&directory))
        .assert(0, &["SKIP  expands-online", "needs CAP_SYS_RESOURCE"]);
}

#[test]
#[ignore = "needs loop-devices mkfs.ext4"]
fn a_driver_that_refuses_xfs_is_skipped() {
    let directory = driver("--backing disk --faults faults.yaml", "");
    let rule = "{call: NodeStageVolume, skip: 1, error: InvalidArgument, message: only ext4, times: always}";
    fs::write(directory.path().join("faults.yaml"), format!("[{rule}]")).unwrap();
    check_in(&directory, "restores-beside-its-source")
        .assert(0, &["SKIP", "it needs xfs, and NodeStageVolume answers InvalidArgument: only ext4"]);
}

#[test]
#[ignore = "needs loop-devices"]
fn a_power_cut_takes_the_nodes_devices_and_leaves_its_disks() {
    let list = "tearDown: sh -c 'for file in {state}/.tmp* {state}/volumes/*; do losetup -j $file; done > left'";
    let directory = driver("--loop-devices", list);
    attach_in_set_up(&directory);
    let left_after = |last: &str| {
        let steps = "createPod: {name: web, volumes: [data]}, await: {pod: web, is: Ready}";
        let scenario = format!("{{volumes: {{data: {{volumeMode: Block}}}}, steps: [{steps}, {last}]}}");
        fs::write(directory.path().join("own.yaml"), scenario).unwrap();
        let arguments = ["run", "own.yaml", "--no-invariants", "--driver", "driver.yaml"];
        Finished::of(csilab().args(arguments).current_dir(&directory)).assert(0, &["1 passed"]);
        let left = fs::read_to_string(directory.path().join("left")).unwrap();
        (left.matches(unique_name(&directory)).count(), left.matches("/volumes/").count())
    };
    assert_eq!(left_after("restartDriver"), (1, 1));
    assert_eq!(left_after("powerOff"), (1, 0));
    // The mock frees its own, and shares one between pods.
    assert_eq!(left_after("createPod: {name: two, volumes: [data]}, await: {pod: two, is: Ready}"), (1, 1));
    assert_eq!(left_after("restartDriver, deletePod: web, await: {pod: web, is: Gone}"), (1, 0));
    await_loop_devices(unique_name(&directory), 0);
}

#[test]
#[ignore = "needs loop-devices mkfs.ext4 pgrep"]
fn a_run_that_is_killed_leaves_none_of_its_devices_and_all_others() {
    let elsewhere = tempfile::tempdir().unwrap();
    let _bystander = Bystander::attach(&elsewhere.path().join("bystander"));
    for signal in [Signal::INT, Signal::KILL] {
        let directory = driver("--backing disk --faults faults.yaml", "callTimeout: 10m");
        let (name, file) = (unique_name(&directory), directory.path().join("driver.yaml"));
        let text = fs::read_to_string(&file).unwrap().replace("{state}", &format!("{{state}}/{name}.state"));
        fs::write(file, text).unwrap();
        attach_in_set_up(&directory);
        fs::write(directory.path().join("faults.yaml"), "[{call: NodePublishVolume, hold: never}]").unwrap();
        let steps = "createPod: {name: web, volumes: [data]}, await: {call: NodeStageVolume, code: OK}, sleep: 1d";
        fs::write(directory.path().join("own.yaml"), format!("{{volumes: {{data: {{}}}}, steps: [{steps}]}}")).unwrap();
        let mut command = csilab();
        command.args(["run", "own.yaml", "--driver", "driver.yaml"]).current_dir(&directory).process_group(0);
        let mut run = Running::start(command.env("RUST_LOG", "csilab=info").stderr(Stdio::piped()));
        let mut log = run.stderr();
        assert!(log.any(|line| line.contains("step 3")));
        // One is mounted, and one is under another device.
        await_loop_devices(name, 2);

        let id = run.pid().as_raw_nonzero().to_string();
        let reaper = Finished::of(program("pgrep").args(["--parent", &id, "--exact", "loop-reaper"])).stdout;
        kill_process_group(run.pid(), signal).unwrap();
        run.wait();
        let wait = ["--pid", reaper.trim(), "--sleep-interval=0.1", "-f", "/dev/null"];
        Finished::of(program("tail").args(wait)).assert(0, &[]);
        await_loop_devices(name, 0);
    }
    assert_eq!(loop_devices(unique_name(&elsewhere)).len(), 1);
}

#[test]
#[ignore = "needs fuse bindfs"]
fn a_sound_fuse_driver_is_not_blamed_for_its_dead_mounts() {
    let scenarios = "unpublishes-a-dead-mount withholds-a-dead-mount survives-a-restart killed-after-mounting";
    check("--backing fuse", "", scenarios).assert(0, &["4 passed, 0 failed;"]);
    // This one refuses to publish from a dead staging mount, where the other revives it.
    check("--backing fuse --strict", "", "withholds-a-dead-mount killed-in-publish")
        .assert(0, &["PASS  withholds", "SKIP  killed-in-publish", "staging mount has died"]);
    let cut_off = "{volumes: {data: {}}, steps: [createPod: {name: web, volumes: [data]}, await: {pod: web, is: Ready},
        writeFile: {pod: web, volume: data, path: note, content: kept}, restartDriver, restartKubelet]}";
    check_own(&driver("--backing fuse", ""), cut_off).assert(0, &["1 passed"]);
}

#[test]
#[ignore = "needs fuse bindfs"]
fn each_flaw_with_fuse_is_caught_by_its_own_scenario() {
    let scenarios = ["unpublishes-a-dead-mount", "withholds-a-dead-mount"];
    assert_caught(DriverFlaw::TripsOnDeadMount, "", scenarios, "NodeUnpublishVolume with Internal");
    assert_caught(
        DriverFlaw::BindsDeadMount,
        "",
        [scenarios[1], scenarios[0]],
        "cannot be reached: transport endpoint",
    );
}

#[test]
#[ignore = "needs fuse bindfs"]
fn the_daemon_of_a_mount_that_stays_is_no_leak() {
    let scenario =
        "{volumes: {data: {}}, steps: [createPod: {name: web, volumes: [data]}, await: {pod: web, is: Ready},
        tamper: {volume: data, addReference: globalmount}]}";
    check_own(&driver("--backing fuse", ""), scenario).assert(0, &["1 passed"]);
}

#[test]
fn a_filesystem_that_is_not_the_volumes_own_is_not_crashed() {
    let scenario =
        "{volumes: {data: {}}, steps: [createPod: {name: web, volumes: [data]}, await: {pod: web, is: Ready},
        crashFilesystem: {pod: web, volume: data}]}";
    check_own(&driver("", ""), scenario).assert(0, &["SKIP", "is mounted outside the kubelet's directories too"]);
}

#[test]
fn what_cannot_work_is_refused() {
    let serve =
        |flags: &str| Finished::of(csilab().args(["serve", "--endpoint=tcp://127.0.0.1:0"]).args(flags.split(' ')));
    serve("--backing disk").assert(2, &["--backing needs --mounts kernel"]);
    serve("--mounts kernel --backing fuse --flaw clashes-uuids").assert(2, &["clashes-uuids needs another --backing"]);
    let text = "{volumes: {data: {}}, steps: [skipUnless: {volume: data, filesystem: []}]}";
    assert!(Scenario::from_yaml("own", text).is_err_and(|error| error.to_string().contains("at least one type")));
}
