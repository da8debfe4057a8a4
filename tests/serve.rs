//! `csilab serve` and `csilab proxy` as processes, and the fault keys that need a process in a scenario.

use std::fs;
use std::path::Path;
use std::process::Command;

use csilab::{Runner, Scenario};
use csilab_mockdriver::csi::controller_client::ControllerClient;
use csilab_mockdriver::csi::identity_client::IdentityClient;
use csilab_mockdriver::csi::node_client::NodeClient;
use csilab_mockdriver::csi::volume_capability::{AccessMode, AccessType, MountVolume, access_mode::Mode};
use csilab_mockdriver::csi::*;
use csilab_mockdriver::{Channel, Code, Endpoint, Status};
use csilab_proto::registration::InfoRequest;
use csilab_proto::registration::registration_client::RegistrationClient;
use rustix::process::Signal;

use crate::support;
use crate::support::{Finished, LIMIT, Running, program};

/// The command, run in `directory` so that its paths can be short.
fn csilab(directory: &Path, arguments: &str) -> Command {
    let mut command = support::csilab();
    command.args(arguments.split(' ')).current_dir(directory).env_remove("CSI_ENDPOINT").env("TMPDIR", directory);
    command
}

fn connect(directory: &Path, socket: &str) -> Channel {
    support::connect(directory.join(socket))
}

fn capability() -> VolumeCapability {
    let access_mode = Some(AccessMode { mode: Mode::SingleNodeWriter.into() });
    VolumeCapability { access_mode, access_type: Some(AccessType::Mount(MountVolume::default())) }
}

async fn create(channel: Channel, name: &str) -> Result<String, Status> {
    let (name, secrets) = (name.into(), [("password".into(), "12345678".into())].into());
    let request = CreateVolumeRequest { name, secrets, volume_capabilities: vec![capability()], ..Default::default() };
    Ok(ControllerClient::new(channel).create_volume(request).await?.into_inner().volume.unwrap().volume_id)
}

#[tokio::test]
async fn it_serves_logs_and_stops_cleanly() {
    let directory = tempfile::tempdir().unwrap();
    let here = directory.path();
    fs::write(here.join("faults.yaml"), "- {call: CreateVolume, error: DEADLINE_EXCEEDED}").unwrap();
    fs::write(here.join("secrets.yaml"), "password: 12345678").unwrap();
    let arguments = "serve --controller-endpoint unix:controller.sock --control unix:control.sock --nodeid n7 --v=5 \
        --faults faults.yaml --secrets secrets.yaml --call-log calls.jsonl --registration-dir . --name my.driver";
    let mut server = Running::server(csilab(here, arguments).env("CSI_ENDPOINT", "unix:node.sock"));

    assert_eq!(create(connect(here, "controller.sock"), "a").await.unwrap_err().code(), Code::DeadlineExceeded);
    assert_eq!(create(connect(here, "node.sock"), "a").await.unwrap_err().code(), Code::Unimplemented);
    let id = create(connect(here, "controller.sock"), "a").await.unwrap();
    let info = RegistrationClient::new(connect(here, "my.driver-reg.sock")).get_info(InfoRequest {}).await.unwrap();
    let Ok(Endpoint::Unix(socket)) = info.get_ref().endpoint.parse() else { panic!("{info:?}") };
    let mut node = NodeClient::new(support::connect(socket));
    assert_eq!(node.node_get_info(NodeGetInfoRequest {}).await.unwrap().get_ref().node_id, "n7");

    drop(node);
    assert_eq!(server.stop(Signal::TERM).code(), Some(0));
    let log = fs::read_to_string(here.join("calls.jsonl")).unwrap();
    let lines: Vec<serde_json::Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!((lines.len(), &lines[2]["request"]["secrets"]["password"]), (8, &"***".into()));
    assert_eq!(lines[3]["response"]["volume"]["volume_id"], id);
    #[allow(clippy::disallowed_methods, reason = "only counted")]
    let files_left = fs::read_dir(here).unwrap().count();
    assert_eq!(files_left, 3, "the sockets are gone");
}

#[tokio::test]
async fn saved_state_survives_a_crash_rule_and_kill_9_behind_a_proxy() {
    let directory = tempfile::tempdir().unwrap();
    let (here, serve) = (directory.path(), "serve --endpoint unix:csi.sock --state-dir state");
    fs::write(here.join("faults.yaml"), "- {call: CreateVolume, when: after, crash: true}").unwrap();
    let _proxy = Running::server(&mut csilab(here, "proxy --endpoint unix:front.sock --to unix:csi.sock"));

    let mut first = Running::server(&mut csilab(here, &format!("{serve} --faults faults.yaml --exit-on-crash")));
    assert_eq!(create(connect(here, "front.sock"), "a").await.unwrap_err().code(), Code::Unavailable);
    assert_eq!(first.wait().code(), Some(1));
    let second = Running::server(&mut csilab(here, serve));
    create(connect(here, "front.sock"), "b").await.unwrap();
    drop(second);

    let _third = Running::server(&mut csilab(here, serve));
    let listed = ControllerClient::new(connect(here, "csi.sock")).list_volumes(ListVolumesRequest::default()).await;
    assert_eq!(listed.unwrap().get_ref().entries.len(), 2);
}

#[test]
fn what_cannot_work_is_refused_with_its_cause() {
    let directory = tempfile::tempdir().unwrap();
    let here = directory.path();
    fs::create_dir(here.join("newer")).unwrap();
    for (file, content) in [
        ("typo.yaml", "- call: Probe\n  eror: Internal"),
        ("field.yaml", "- call: Probe\n- call: Probe\n  reply: {redy: false}"),
        ("secrets.yaml", "user: me\npassword: [hunter2]"),
        ("newer/state.jsonl", "{\"format\": 9}\n"),
    ] {
        fs::write(here.join(file), content).unwrap();
    }
    let _live = Running::server(&mut csilab(here, "serve --endpoint unix:live.sock"));
    for (arguments, status, wanted) in [
        ("serve", 2, "--endpoint"),
        ("serve --endpoint tcp://192.0.2.1:1", 2, "not a loopback address"),
        ("serve --endpoint unix:s --control tcp://127.0.0.1:0", 2, "unix:///PATH"),
        ("serve --endpoint unix:s --without staging", 2, "STAGE_UNSTAGE_VOLUME"),
        ("serve --endpoint unix:s --name ../x", 2, "letters and digits"),
        ("serve --endpoint unix:s --faults typo.yaml", 2, "typo.yaml:2:3: unknown key `eror`"),
        ("serve --endpoint unix:s --faults field.yaml", 2, "field.yaml:3:3: in `reply`"),
        ("serve --endpoint unix:s --secrets secrets.yaml", 2, "secrets.yaml:2: expected a mapping"),
        ("serve --endpoint unix:s --state-dir newer", 2, "state format 9"),
        ("serve --endpoint tcp://127.0.0.1:0 --registration-dir .", 2, "unix socket"),
        ("proxy --endpoint unix:s --to ./s", 2, "own endpoint"),
        ("serve --endpoint unix:live.sock --control unix:s", 3, "in use"),
        ("serve --endpoint unix:typo.yaml", 3, "not a socket"),
        ("serve --endpoint unix:s --state-dir typo.yaml", 3, "cannot use typo.yaml"),
    ] {
        let refused = Finished::of(&mut csilab(here, arguments));
        refused.assert(status, &[wanted]);
        assert!(refused.stdout.is_empty() && !refused.text.contains("hunter2"), "{arguments}: {}", refused.text);
        assert!(!here.join("s").exists(), "{arguments}");
    }
}

#[tokio::test]
async fn a_call_log_that_cannot_be_written_stops_it() {
    let directory = tempfile::tempdir().unwrap();
    let here = directory.path();
    let (reader, writer) = std::io::pipe().unwrap();
    let mut server = Running::server(csilab(here, "serve --endpoint unix:csi.sock --call-log -").stdout(writer));
    drop(reader);
    // A process that another test is starting may hold the pipe open for a moment.
    let calls = async { while IdentityClient::new(connect(here, "csi.sock")).probe(ProbeRequest {}).await.is_ok() {} };
    tokio::time::timeout(LIMIT, calls).await.expect("it stops serving");
    assert_eq!((server.wait().code(), here.join("csi.sock").exists()), (Some(3), false));
}

#[cfg(target_os = "linux")]
#[test]
fn it_mounts_in_its_callers_namespace_and_only_when_told() {
    use csilab_sim::host::{BASE, HostKind, Hosts};
    use csilab_sim::{Sim, sandbox};

    let body = || {
        let host = Hosts::new(&Sim::new(0, []), HostKind::Kernel, &["here".into()]).unwrap().node("here").unwrap();
        let (here, target) = (Path::new(BASE), format!("{BASE}/target"));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        for (mounts, wanted) in [("auto", 0), ("kernel", 1)] {
            assert!(host.mount_table().unwrap().is_empty());
            let arguments = format!("serve --endpoint unix:csi.sock --without stage-unstage-volume --mounts {mounts}");
            let mut server = Running::server(&mut csilab(here, &arguments));
            runtime.block_on(async {
                let request = NodePublishVolumeRequest {
                    volume_id: create(connect(here, "csi.sock"), "a").await.unwrap(),
                    target_path: target.clone(),
                    volume_capability: Some(capability()),
                    ..Default::default()
                };
                NodeClient::new(connect(here, "csi.sock")).node_publish_volume(request).await.unwrap();
            });
            assert_eq!((host.mount_table().unwrap().len(), Path::new(&target).is_dir()), (wanted, true));
            assert_eq!(server.stop(Signal::TERM).code(), Some(0));
        }
        assert!(host.mount_table().unwrap().is_empty());
    };
    sandbox::with_real_mounts(|| sandbox::run(body).unwrap());
}

#[test]
#[ignore = "needs csi-sanity"]
fn csi_sanity_passes_directly_and_through_the_proxy() {
    let directory = tempfile::tempdir().unwrap();
    let here = directory.path();
    fs::write(here.join("mutable.yaml"), "tier: gold").unwrap();
    let _driver = Running::server(&mut csilab(here, "serve --endpoint unix:csi.sock --max-volumes-per-node 5"));
    let _proxy = Running::server(&mut csilab(here, "proxy --endpoint unix:front.sock --to unix:csi.sock"));
    for (socket, mode) in [("csi", "mount"), ("csi", "block"), ("front", "mount"), ("front", "block")] {
        let paths = [("endpoint", &*format!("{socket}.sock")), ("mountdir", "mount"), ("stagingdir", "staging")];
        let mut sanity = program("csi-sanity");
        sanity
            .args(paths.map(|(flag, name)| format!("--csi.{flag}={}", here.join(name).display())))
            .args(["--csi.testvolumeaccesstype", mode, "--csi.testvolumemutableparameters=mutable.yaml"])
            .args(["--csi.testnodevolumeattachlimit", "--ginkgo.no-color"])
            .current_dir(here);
        let Finished { status, text: report, .. } = Finished::of(&mut sanity);
        let passed =
            report.split_once("SUCCESS! -- ").and_then(|(_, rest)| rest.split(' ').next()?.parse::<u32>().ok());
        assert!(status == Some(0) && passed >= Some(90), "{socket}, {mode}: {report}");
    }
}

#[test]
#[ignore = "needs pytest"]
fn the_pytest_example_passes() {
    let programs = Path::new(env!("CARGO_BIN_EXE_csilab")).parent().unwrap();
    let mut pytest = program("pytest");
    pytest.args(["-p", "no:cacheprovider", "examples/pytest"]);
    pytest.env("PATH", format!("{}:{}", programs.display(), std::env::var("PATH").unwrap()));
    Finished::of(&mut pytest).assert(0, &["3 passed"]);
}

#[test]
fn scenarios_can_crash_the_driver_and_replay_exactly() {
    let text = "
        seed: 3
        steps:
          - fault: {call: NodeStageVolume, when: after, crash: true}
          - fault: {call: ControllerPublishVolume, when: during, delay: 1s, crash: true}
          - fault: {call: NodePublishVolume, match: {readonly: false}, probability: 0.7, times: 3, disconnect: true}
          - fault: {call: NodeUnpublishVolume, malformed: true}
          - createPod: {name: web, volumes: [data]}
          - await: {call: NodeStageVolume, code: Unavailable}
          - expect: {call: ControllerPublishVolume, exactly: 2}
          - sleep: 1m
          - expect: {call: NodeStageVolume, exactly: 1}
          - startDriver
          - await: {pod: web, is: Running}
          - expect: {call: NodePublishVolume, code: Unavailable}
          - deletePod: web
          - await: {pod: web, is: Gone}
          - expect: {call: NodeUnpublishVolume, code: Internal, exactly: 1}
        volumes: {data: {}}
    ";
    let scenario = Scenario::from_yaml("crashes", text).unwrap();
    let [first, second] = [(); 2].map(|()| Runner::new().run(&scenario).unwrap());
    assert!(first.passed(), "{first}");
    assert_eq!(serde_json::json!(Vec::from_iter(first.trace())), serde_json::json!(Vec::from_iter(second.trace())));

    let error = Scenario::from_yaml("bad", "steps:\n- fault: {call: Probe, error: 2,\n   crash: true}").err().unwrap();
    assert_eq!(error.position().map(|(line, _)| line), Some(3), "{error}");
}
