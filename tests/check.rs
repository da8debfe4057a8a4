//! `csilab check`, with the mock as a separate process.

use std::fs;
use std::process::Stdio;

use csilab_mockdriver::DriverFlaw;
use rustix::process::Signal;

use crate::support;
use crate::support::{Finished, Lines, Running, csilab};

/// The flaws that get a warning.
const TOLERATED: &[DriverFlaw] = &[
    DriverFlaw::OmitsVersion,
    DriverFlaw::OmitsMessages,
    DriverFlaw::NegativeUsage,
    DriverFlaw::LargeContext,
    DriverFlaw::ChangesContext,
    DriverFlaw::MisnamesRefusal,
];

/// How many scenarios need a disk or FUSE. `disks.rs` plays those, and the flaws that they catch.
const ABOUT_FILESYSTEMS: usize = 5;

/// Without root, the sandbox has only the user's own.
fn has_other_groups() -> bool {
    let map = fs::read_to_string("/proc/self/gid_map").unwrap();
    rustix::process::geteuid().is_root() && map.split_whitespace().nth(2) != Some("1")
}

fn mock(flags: &str) -> String {
    let program = shlex::try_quote(env!("CARGO_BIN_EXE_csilab")).unwrap();
    format!("{program} serve --endpoint {{endpoint}} --node-id {{node}} --mounts kernel --mount-programs {flags}")
}

fn check(command: &str, arguments: &[&str]) -> Finished {
    Finished::of(csilab().args(["check", "--driver-cmd", command]).args(arguments))
}

fn check_flawed(flaw: &str, arguments: &[&str]) -> Finished {
    check(&mock(&format!("--state-dir {{state}} --flaw {flaw}")), arguments)
}

/// In `text`, `MOCK` stands for the mock's command.
fn with_file(subcommand: &str, text: &str, arguments: &[&str]) -> (Finished, tempfile::TempDir) {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("driver.yaml"), text.replace("MOCK", &mock(""))).unwrap();
    let mut command = csilab();
    command.args([subcommand, "--driver", "driver.yaml"]).args(arguments).current_dir(&directory);
    (Finished::of(&mut command), directory)
}

#[test]
fn a_sound_driver_passes_the_whole_suite() {
    let file = "command: MOCK --state-dir {shared} --strict\ninline: {}\nblock: true\nmultiNode: true\n\
                mutableParameters: {tier: gold}\ncsiDriver: {tokenRequests: [{audience: vault}]}";
    // A strict mock refuses to detach a mounted volume, as CSI lets it.
    let skipped = ABOUT_FILESYSTEMS + usize::from(!has_other_groups());
    let passed = support::entries("scenarios/check").len() - 1 - skipped;
    let summary = format!("\n{passed} passed, 0 failed, 1 with a warning, {skipped} skipped");
    with_file("check", file, &[])
        .0
        .assert(0, &[&summary, "WARN  detaches-from-a-dead-node", "Checking mock.csilab.test"]);
    with_file("check", &file.replace(" --strict", ""), &["detaches-from-a-dead-node"]).0.assert(0, &["1 passed"]);
}

#[test]
fn each_flaw_is_caught_and_blamed_on_the_driver() {
    for flaw in DriverFlaw::ALL.iter().filter(|flaw| flaw.needs().is_none()) {
        let (scenario, finding) = match flaw {
            DriverFlaw::MountsNothing => ("mounts-the-volume", "is on the node's own disk"),
            DriverFlaw::WrongVolume => ("keeps-volumes-apart", "shows another volume"),
            DriverFlaw::StacksMounts => ("repeated-publish", "is mounted 2 times"),
            DriverFlaw::RefusesRepeats => ("repeated-publish", "is already mounted"),
            DriverFlaw::DuplicatesVolumes => ("repeated-create", "made a second volume"),
            DriverFlaw::IgnoresBusy => ("busy-target-path", "NodeUnpublishVolume for volume data answered OK, but"),
            DriverFlaw::LeavesTarget => ("mounts-the-volume", "mount still exists"),
            DriverFlaw::WipesData => ("busy-target-keeps-data", "note cannot be read"),
            DriverFlaw::ForgetsState => ("remembers-volumes", "with NotFound"),
            DriverFlaw::TrustsState => ("survives-a-reboot", "is on the node's own disk"),
            DriverFlaw::AcceptsHalfDone => ("killed-in-publish", "is on the node's own disk"),
            DriverFlaw::KeepsLock => ("recovers-from-a-failed-publish", "with Aborted"),
            DriverFlaw::OverlapsCalls => ("stalled-mount-in-publish", "is mounted 2 times"),
            DriverFlaw::SkipsStageCheck => ("publish-without-stage", "shows a directory of the kubelet's"),
            DriverFlaw::IgnoresReadOnly => ("enforces-read-only", "should be read-only"),
            DriverFlaw::LogsSecrets => ("keeps-secrets", r#""csilab-canary": "***""#),
            DriverFlaw::LeaksHelpers => ("mounts-the-volume", "still runs `sleep 3600`"),
            DriverFlaw::LogsContext => ("keeps-tokens", "shows a secret's value"),
            DriverFlaw::ExpandsNothing => ("expands-offline", "but 2147483648 were required"),
            DriverFlaw::IgnoresSource => ("restores-a-snapshot", "note cannot be read"),
            DriverFlaw::DuplicatesSnapshots => ("repeated-snapshot", "made a second snapshot"),
            DriverFlaw::OmitsVersion => ("serves-modify", "without vendor_version"),
            DriverFlaw::OmitsSource => ("clones-a-volume", "without volume.content_source"),
            DriverFlaw::OmitsMessages => ("deletes-for-good", "failed without a message"),
            DriverFlaw::NegativeUsage => ("reports-stats", "negative usage.available"),
            DriverFlaw::LongNodeId => ("repeated-create", "300 bytes, where the limit is 256"),
            DriverFlaw::LargeContext => ("repeated-attach", "too long a publish_context"),
            DriverFlaw::MalformedTopology => ("provisions-for-a-node", "malformed accessible_topology"),
            DriverFlaw::ChangesContext => ("repeated-create", "another volume.volume_context"),
            DriverFlaw::ReusesVolumes => ("lists-volumes", "volume_id that is taken"),
            DriverFlaw::KeepsSourceSize => ("restores-into-a-larger-size", "where 2147483648 were required"),
            DriverFlaw::SkipsResize => ("clones-into-a-larger-size", "at its source's size"),
            DriverFlaw::MisnamesRefusal => ("clones-into-a-larger-size", "where CSI has OutOfRange"),
            DriverFlaw::LosesSnapshots => ("snapshot-outlives-source", "note cannot be read"),
            DriverFlaw::DeletesNothing => ("deletes-for-good", "after its deletion, with its data"),
            DriverFlaw::IgnoresMountGroup if has_other_groups() => ("applies-the-mount-group", "not group 2000"),
            DriverFlaw::BreaksPromises => ("reports-capacity", "with Unimplemented"),
            DriverFlaw::ListsNothing => ("lists-snapshots", "left something out of entries"),
            DriverFlaw::ListsEverything => ("lists-snapshots", "snapshot_id than was asked for"),
            DriverFlaw::IgnoresMountGroup => continue,
            _ => panic!("no scenario is known to catch {flaw:?}"),
        };
        let finished = check_flawed(flaw.name(), &[scenario, "--grace", "100ms"]);
        finished.assert(
            i32::from(!TOLERATED.contains(flaw)),
            &[finding, "rule:", "harm:", &format!("replay: csilab run {scenario} --seed 0 --driver-cmd")],
        );
        assert!(
            finished.text.contains("blame: driver") || finished.text.contains("driver: it answered"),
            "{}",
            finished.text
        );
    }
}

#[test]
fn a_known_failure_can_be_expected_and_junit_says_which_failed() {
    let directory = tempfile::tempdir().unwrap();
    let junit = directory.path().join("out.xml");
    let arguments = ["enforces-read-only", "keeps-data", "--junit", junit.to_str().unwrap()];
    check_flawed("ignores-read-only", &arguments).assert(1, &["1 passed, 1 failed"]);
    assert_eq!(fs::read_to_string(&junit).unwrap().matches("<failure").count(), 1);
    let expecting = |name| check_flawed("ignores-read-only", &["enforces-read-only", "--expect-failure", name]);
    expecting("enforces-read-only").assert(0, &["KNOWN", "1 failed as expected"]);
    expecting("enforces-readonly").assert(2, &["enforces-read-only"]);
}

#[test]
fn what_a_driver_lacks_is_skipped_with_the_reason() {
    let command = mock("--state-dir {state} --without STAGE_UNSTAGE_VOLUME");
    check(&command, &["repeated-stage", "keeps-data"]).assert(0, &["it needs STAGE_UNSTAGE_VOLUME", "1 passed"]);
}

#[test]
fn a_node_only_driver_is_checked_with_inline_volumes() {
    let command = "command: MOCK --state-dir {state} --without CONTROLLER_SERVICE";
    with_file("check", command, &[]).0.assert(2, &["cannot provision volumes", "list `volumes` or `inline`"]);
    let (finished, _) = with_file("check", &format!("{command}\ninline: {{}}"), &["repeated-publish", "keeps-data"]);
    finished.assert(0, &["PASS  repeated-publish", "it needs a persistent volume"]);
}

#[test]
fn a_driver_file_gives_commands_environment_secrets_and_a_root() {
    let file = "
command: MOCK --state-dir {shared} --secrets secrets.yaml
controllerCommand: MOCK --state-dir {shared} --secrets secrets.yaml
kubeletRoot: /var/lib/kubelet
env: {WORD: open-sesame}
setUp: >-
  sh -c 'echo \"key: $WORD\" > secrets.yaml'
tearDown: sh -c 'echo {node} {kubeletRoot} > torn-down'
secrets:
  provisioner: &key {key: open-sesame}
  controllerPublish: *key
  nodeStage: *key
  nodePublish: *key
";
    let (finished, directory) = with_file("run", file, &["keeps-data", "--trace", "trace.jsonl"]);
    finished.assert(0, &["1 passed"]);
    let read = |name| fs::read_to_string(directory.path().join(name)).unwrap();
    assert_eq!(read("torn-down"), "node-1 /var/lib/kubelet\n");
    assert!(read("trace.jsonl").contains("/var/lib/kubelet/pods/") && !read("trace.jsonl").contains("open-sesame"));
}

#[test]
fn a_driver_that_will_not_start_is_reported_with_its_output() {
    check("sh -c 'echo no licence >&2; exit 7'", &[])
        .assert(3, &["exited before it was ready (exit status: 7)", "| no licence"]);
    check("no-such-driver", &[]).assert(3, &["no-such-driver", "exit status: 127"]);
    check("sleep 600", &["--start-timeout", "200ms"]).assert(3, &["did not listen on {endpoint}", "printed nothing"]);
    check("driver {endpiont}", &[]).assert(2, &["endpiont", "endpoint"]);
    with_file("check", "command: x\nmultinode: true", &[]).0.assert(2, &["driver.yaml:2:1", "multiNode"]);
}

#[test]
fn a_driver_that_exits_or_hangs_ends_the_suite_at_once() {
    let directory = tempfile::tempdir().unwrap();
    for (rule, message) in
        [("crash: true", "exited by itself"), ("hold: never", "did not answer NodeStageVolume within 1s")]
    {
        let faults = directory.path().join("faults.yaml");
        fs::write(&faults, format!("- {{call: NodeStageVolume, {rule}}}")).unwrap();
        let command = mock(&format!("--state-dir {{state}} --exit-on-crash --faults {}", faults.display()));
        check(&command, &["--call-timeout", "1s"])
            .assert(1, &[message, "last output of", "the driver did not survive"]);
    }
}

#[test]
fn a_controller_that_already_runs_serves_every_scenario() {
    let directory = tempfile::tempdir().unwrap();
    let (state, log) = (directory.path().join("state"), directory.path().join("calls.jsonl"));
    let endpoint = format!("unix://{}/controller.sock", directory.path().display());
    let mut command = csilab();
    command.args(["serve", "--endpoint", &endpoint, "--state-dir"]).arg(&state).arg("--call-log").arg(&log);
    let controller = Running::server(&mut command);

    let file = format!("command: MOCK --state-dir {}\ncontrollerEndpoint: {endpoint}", state.display());
    let (finished, _) = with_file("check", &file, &["keeps-data", "repeated-create", "-j1"]);
    drop(controller);
    finished.assert(0, &["2 passed, 0 failed"]);
    let calls = fs::read_to_string(log).unwrap();
    assert!(calls.contains("\"DeleteVolume\"") && !calls.contains("\"NodePublishVolume\""), "{calls}");
    with_file("check", &file, &[]).0.assert(3, &["controller.sock"]);
}

#[test]
fn a_node_only_driver_is_checked_with_existing_volumes() {
    // The mock's own CreateVolume is off, so `setUp` leaves a state directory that already has the volume.
    let directory = tempfile::tempdir().unwrap();
    let control = directory.path().join("control.sock");
    let mut command = csilab();
    command.args(["serve", "--endpoint", "tcp://127.0.0.1:0", "--state-dir"]).arg(directory.path().join("state"));
    let server = Running::server(command.arg(format!("--control=unix://{}", control.display())));
    support::control(&control, "PUT /volumes/disk-1", "{}");
    drop(server);

    let file = format!(
        "command: MOCK --state-dir {{state}} --without CONTROLLER_SERVICE
setUp: cp -R {}/state/. {{state}}
volumes: [{{handle: disk-1, attributes: {{node: '{{node}}'}}}}]",
        directory.path().display()
    );
    let arguments = ["keeps-data", "survives-a-reboot", "keeps-volumes-apart", "--trace", "trace.jsonl"];
    let (finished, run) = with_file("check", &file, &arguments);
    finished.assert(0, &["2 passed, 0 failed, 1 skipped", "it needs more existing volumes"]);
    let trace = fs::read_to_string(run.path().join("trace.jsonl")).unwrap();
    assert!(trace.contains(r#""volume_context":{"node":"node-1"},"volume_id":"disk-1""#), "{trace}");
    assert!(!trace.contains("CreateVolume") && !trace.contains("DeleteVolume"));
}

#[test]
fn what_the_spec_allows_is_only_a_warning() {
    let command = mock("--state-dir {state} --strict --without SINGLE_NODE_MULTI_WRITER");
    check(&command, &["shares-on-one-node", "--grace", "100ms"])
        .assert(0, &["WARN  shares-on-one-node", "FailedPrecondition", "0 failed, 1 with a warning"]);
}

#[test]
fn kill_9_leaves_no_driver_process_and_no_mount() {
    // The driver and all its children hold this pipe open, so its end shows that the last of them has gone.
    let directory = tempfile::tempdir().unwrap();
    let pipe = directory.path().join("pipe");
    rustix::fs::mkfifoat(rustix::fs::CWD, &pipe, rustix::fs::Mode::from(0o600)).unwrap();
    fs::write(directory.path().join("faults.yaml"), "- {call: NodePublishVolume, hold: never}").unwrap();
    let driver = mock("--state-dir {state} --faults faults.yaml --call-log -");
    let script = format!("exec >pipe; setsid sleep 600 & exec {driver}");
    let command = format!("sh -c {}", shlex::try_quote(&script).unwrap());
    let mut run = csilab();
    run.args(["run", "mounts-the-volume", "--call-timeout", "10m", "--driver-cmd", &command]);
    let mut run = Running::start(run.current_dir(&directory).stdout(Stdio::null()));

    // The driver starts twice: once to describe itself, and once to stage and then hang.
    let calls = loop {
        let pipe = pipe.clone();
        let mut calls = Lines::of(|| fs::File::open(pipe));
        if calls.any(|line| line.contains("NodePublishVolume")) {
            break calls;
        }
    };
    run.stop(Signal::KILL);
    calls.for_each(drop);
    assert!(!fs::read_to_string("/proc/self/mountinfo").unwrap().contains("/run/csilab"));
}

#[test]
fn explore_finds_a_real_drivers_flaw_and_shrinks_it() {
    let directory = tempfile::tempdir().unwrap();
    let explore = |flags: &str, arguments: &[&str]| {
        let driver =
            ["--grace", "10ms", "--driver-cmd", &mock(&format!("--state-dir {{state}} {flags}"))].map(String::from);
        Finished::of(csilab().args(arguments).args(driver).current_dir(&directory))
    };
    explore("", &["explore", "--seeds", "12"]).assert(0, &["12 runs, 0 failed", "passed", "skipped: it needs `"]);
    explore("--without STAGE_UNSTAGE_VOLUME", &["explore", "repeated-stage"]).assert(2, &["it needs STAGE_UNSTAGE"]);
    explore("", &["explore", "--mounts", "memory"]).assert(2, &["needs real mounts"]);

    let flaw = "--flaw stacks-mounts";
    explore(flaw, &["explore", "repeated-publish", "--seeds", "1"]).assert(1, &["no-stacked-mounts (driver)"]);
    explore(flaw, &["run", "findings/no-stacked-mounts.yaml"]).assert(1, &["is mounted 2 times"]);
    explore("", &["run", "findings/no-stacked-mounts.yaml"]).assert(0, &["1 passed"]);
}
