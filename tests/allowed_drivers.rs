//! Drivers that CSI and Kubernetes allow, and that `csilab check` must not fail.

#![allow(clippy::disallowed_types, reason = "a real driver works in real time")]

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use csilab::csi::identity_server::{Identity, IdentityServer};
use csilab::csi::node_server::{Node, NodeServer};
use csilab::csi::*;
use csilab::host::{Host, IfExists};
use csilab::tonic::body::Body;
use csilab::tonic::codegen::{Service, http};
use csilab::tonic::service::Routes;
use csilab::tonic::{Request, Response, Status, async_trait};
use csilab::trace::Record;
use csilab::{Method, Outcome, Scenario};
use hyper_util::rt::{TokioExecutor, TokioIo};
use parking_lot::Mutex;

use crate::support;
use crate::support::{Finished, Running, builtin, csilab, in_memory};

const MOCK: &str = "csilab serve --endpoint {endpoint} --node-id {node} --state-dir {shared} --mounts kernel";
const ABOUT_SIZES: &str = "expands-offline expands-online repeated-controller-expand repeated-node-expand clones-a-volume restores-a-snapshot";

fn check_in(directory: &Path, driver: &str, arguments: &str) -> Finished {
    let programs = Path::new(env!("CARGO_BIN_EXE_csilab")).parent().unwrap().display();
    let mut command = csilab();
    command.env("PATH", format!("{programs}:{}", std::env::var("PATH").unwrap()));
    Finished::of(command.args(["check", "--driver", driver]).args(arguments.split(' ')).current_dir(directory))
}

fn check_case(name: &str, scenarios: &str) -> Finished {
    check_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases/allowed-drivers"), name, scenarios)
}

/// Checks the driver of the file `text`, where `MOCK` stands for the mock with these `faults`. Also gives the trace.
fn check(text: &str, faults: &str, arguments: &str) -> (Finished, String) {
    let directory = tempfile::tempdir().unwrap();
    let text = text.replace("MOCK", &format!("{MOCK} --faults faults.yaml"));
    fs::write(directory.path().join("driver.yaml"), format!("grace: 10ms\n{text}")).unwrap();
    fs::write(directory.path().join("faults.yaml"), format!("[{faults}]")).unwrap();
    let finished = check_in(directory.path(), "driver.yaml", &format!("{arguments} --trace trace.jsonl"));
    (finished, fs::read_to_string(directory.path().join("trace.jsonl")).unwrap_or_default())
}

#[test]
fn a_volume_may_be_larger_than_was_asked_for() {
    check_case("rounds-up.yaml", ABOUT_SIZES).assert(0, &["5 passed, 0 failed, 1 skipped;"]);
    check_case("minimum-size.yaml", ABOUT_SIZES).assert(0, &["6 passed, 0 failed;"]);
}

#[test]
fn an_expansion_and_a_copy_start_from_what_the_volume_has() {
    let faults = "{call: CreateVolume, rewrite: {volume: {capacity_bytes: 10737418240}}},
        {call: CreateSnapshot, rewrite: {snapshot: {size_bytes: 12884901888}}}";
    for (scenario, gibibytes) in [("expands-online", 11_u64), ("clones-a-volume", 10), ("restores-a-snapshot", 12)] {
        let (finished, trace) = check("command: MOCK", faults, scenario);
        finished.assert(0, &["1 passed"]);
        assert!(trace.contains(&format!(r#""required_bytes":"{}""#, gibibytes << 30)), "{trace}");
    }
    // A driver that does not grow it is still found out.
    check("command: MOCK --flaw expands-nothing", faults, "expands-offline").0.assert(1, &["were required"]);
}

#[test]
fn the_driver_file_gives_the_size_of_the_claims() {
    let refusal =
        "{call: CreateVolume, match: {capacity_range: {required_bytes: 1073741824}}, error: OutOfRange, times: always}";
    let (finished, trace) = check("command: MOCK\nsize: 10Gi", refusal, "repeated-create expands-online");
    finished.assert(0, &["2 passed"]);
    assert!(trace.contains(r#""required_bytes":"10737418240""#) && trace.contains(r#""required_bytes":"21474836480""#));
    check("command: MOCK\nsize: large", "", "keeps-data").0.assert(2, &["driver.yaml:3", "is not a size"]);
}

#[test]
fn a_detach_may_be_slow() {
    check_case("slow-detach.yaml", "expands-offline keeps-data clones-a-volume").assert(0, &["3 passed, 0 failed;"]);
    for path in support::entries("scenarios/check") {
        assert!(!fs::read_to_string(&path).unwrap().contains("- sleep:"), "{} sleeps", path.display());
    }
}

#[test]
fn work_in_progress_outlasts_the_set_up_a_wait_and_settling() {
    let faults = "{call: CreateVolume, error: Aborted, times: 9}, {call: DeleteVolume, error: Unavailable, times: 17},
        {call: ControllerPublishVolume, error: DeadlineExceeded, times: 12}";
    check("command: MOCK", faults, "mounts-the-volume claim-deleted-in-create").0.assert(0, &["2 passed"]);
    let refusal = "{call: ControllerPublishVolume, error: Internal, times: 12}";
    check("command: MOCK", refusal, "mounts-the-volume").0.assert(1, &["step 2 failed"]);
}

/// Plays a scenario of its own, as `check` does those of the suite.
fn check_scenario(driver: &str, faults: &str, scenario: &str) -> Finished {
    let file = tempfile::Builder::new().suffix(".yaml").tempfile().unwrap();
    fs::write(&file, scenario).unwrap();
    check(driver, faults, file.path().to_str().unwrap()).0
}

#[test]
fn a_secret_that_a_step_makes_has_the_drivers_credentials_too() {
    let secrets = tempfile::NamedTempFile::new().unwrap();
    fs::write(&secrets, "key: open-sesame").unwrap();
    let driver = format!(
        "command: MOCK --secrets {}
secrets: {{provisioner: &key {{key: open-sesame}}, controllerPublish: *key, nodeStage: *key, nodePublish: *key}}",
        secrets.path().display()
    );
    let scenario = "
secrets: {creds: {token: not-the-real-secret}}
volumes: {data: {nodeStageSecret: creds}}
steps:
  - deleteSecret: creds
  - createSecret: {name: creds, data: {token: not-the-real-one-either}}
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
";
    check_scenario(&driver, "", scenario).assert(0, &["1 passed"]);
}

#[test]
fn only_a_blank_disk_may_be_refused_to_a_reader() {
    let refusal = "{call: NodePublishVolume, match: {readonly: true}, error: Internal, times: always}";
    let play = |first_steps| {
        let scenario = format!(
            "volumes: {{data: {{}}}}
steps: [{first_steps} createPod: {{name: reader, volumes: [{{name: data, readOnly: true}}]}}, sleep: 20s]"
        );
        check_scenario("command: MOCK --without STAGE_UNSTAGE_VOLUME", refusal, &scenario)
    };
    play("").assert(0, &["1 passed"]);
    play("createPod: {name: writer, volumes: [data]}, await: {pod: writer, is: Running},").assert(1, &["reader"]);
}

#[test]
fn a_driver_need_not_know_a_volume_that_was_deleted_while_its_node_was_off() {
    let play = |call, deletion| {
        let scenario = format!(
            "nodes: [node-1, node-2]
volumes: {{data: {{}}}}
steps:
  - createPod: {{name: web, node: node-2, volumes: [data]}}
  - await: {{pod: web, is: Running}}
  - powerOff: node-2
  - deletePod: {{name: web, force: true}}
{deletion}"
        );
        let driver = "command: MOCK --without PUBLISH_UNPUBLISH_VOLUME\nmultiNode: true";
        check_scenario(driver, &format!("{{call: {call}, error: NotFound, times: always}}"), &scenario)
    };
    for call in ["NodeUnpublishVolume", "NodeUnstageVolume"] {
        let deletion = "  - deleteClaim: data\n  - await: {call: DeleteVolume}";
        play(call, deletion).assert(0, &["no-attach-deletes-mounted-volume"]);
        play(call, "").assert(1, &["blame: driver"]);
    }
}

/// Checks the mock behind a controller that lives in this process.
///
/// `meddle` gets each call's method and deadline. It may block, and may answer in the mock's place.
fn check_behind(
    meddle: impl Fn(&str, Option<Duration>) -> Option<Status> + Send + Sync + 'static,
    faults: &str,
    arguments: &str,
) -> Finished {
    let directory = tempfile::tempdir().unwrap();
    let [back, front, rules] = ["back.sock", "front.sock", "faults.yaml"].map(|name| directory.path().join(name));
    fs::write(&rules, format!("[{faults}]")).unwrap();
    let mut command = csilab();
    command.args(["serve", "--endpoint", &format!("unix://{}", back.display()), "--faults"]).arg(rules);
    let _mock = Running::server(&mut command);

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let (listener, meddle) = (runtime.block_on(async { tokio::net::UnixListener::bind(&front) }), Arc::new(meddle));
    let service = hyper::service::service_fn(move |request: http::Request<hyper::body::Incoming>| {
        let header = request.headers().get("grpc-timeout").and_then(|value| value.to_str().ok()?.strip_suffix('m'));
        let timeout = header.map(|number| Duration::from_millis(number.parse().unwrap()));
        let answer = meddle(request.uri().path().rsplit('/').next().unwrap(), timeout);
        let forwarded = support::connect(&back).call(request.map(Body::new));
        async move { if let Some(status) = answer { Ok(status.into_http()) } else { forwarded.await } }
    });
    let serve = async move {
        let listener = listener.unwrap();
        while let Ok((socket, _)) = listener.accept().await {
            let server = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
            tokio::spawn(server.serve_connection(TokioIo::new(socket), service.clone()));
        }
    };
    std::thread::spawn(move || runtime.block_on(serve));
    check(&format!("command: MOCK\ncontrollerEndpoint: unix://{}", front.display()), "", arguments).0
}

#[test]
fn a_snapshot_may_take_real_time() {
    let start = Mutex::new(None);
    let cutting = move |method: &str, _| {
        let is_early = || start.lock().get_or_insert_with(Instant::now).elapsed() < Duration::from_secs(3);
        (method == "CreateSnapshot" && is_early()).then(|| Status::aborted("it is being cut"))
    };
    // These polls alone take longer than the wait allows.
    let uploading = "{call: CreateSnapshot, times: 12, rewrite: {snapshot: {ready_to_use: false}}}";
    check_behind(cutting, uploading, "repeated-snapshot").assert(0, &["1 passed"]);
}

#[test]
fn a_driver_that_answers_at_its_deadline_is_not_hung() {
    let timeouts = Arc::new(Mutex::new(Vec::new()));
    let seen = timeouts.clone();
    let waiting = move |method: &str, timeout: Option<Duration>| {
        let mut seen = seen.lock();
        seen.extend(timeout.filter(|_| method == "CreateVolume"));
        (method == "CreateVolume" && seen.len() == 1).then(|| {
            std::thread::sleep(seen[0]);
            Status::deadline_exceeded("no disk has come")
        })
    };
    check_behind(waiting.clone(), "", "repeated-create --call-timeout 4s").assert(0, &["1 passed"]);
    assert_eq!(timeouts.lock()[0], Duration::from_secs(2));
    // By default it is the provisioner's own.
    check_behind(waiting, "", "repeated-create").assert(0, &["1 passed"]);
    assert!((9000..=10_000).contains(&timeouts.lock().last().unwrap().as_millis()));
}

#[test]
fn a_stalled_calls_deadline_passes_in_real_time_too() {
    let start = Instant::now();
    check("command: MOCK --mount-programs", "", "stalled-mount-in-publish").0.assert(0, &["1 passed"]);
    assert!(start.elapsed() > Duration::from_secs(2));
}

#[test]
fn a_volume_is_copied_only_when_it_is_off_its_node() {
    for (name, copy) in [("clones-a-volume", Method::CreateVolume), ("restores-a-snapshot", Method::CreateSnapshot)] {
        let outcome = in_memory().run(&builtin(name)).unwrap();
        let method = |record: &Record| if let Record::Call(call) = record { Some(call.method) } else { None };
        let calls: Vec<Method> = outcome.trace().filter_map(|entry| method(&entry.record)).collect();
        let detach = calls.iter().position(|method| *method == Method::ControllerUnpublishVolume);
        assert!(outcome.passed() && detach.is_some() && detach < calls.iter().rposition(|method| *method == copy));
    }
}

#[test]
fn a_driver_may_mount_from_a_namespace_of_its_own() {
    let file = "command: unshare -m --propagation unchanged MOCK\nmultiNode: true
setUp: sh -c 'test \"$(findmnt -no PROPAGATION {kubeletRoot})\" = shared'";
    let scenarios = "survives-a-reboot survives-a-restart busy-target-path serves-sub-paths moves-between-nodes";
    check(file, "", scenarios).0.assert(0, &["5 passed"]);
    check(&format!("{file}\nkubeletRoot: /var/lib/kubelet"), "", "survives-a-reboot").0.assert(0, &["1 passed"]);
}

#[test]
fn a_driver_may_need_topology() {
    let refusal =
        "{call: CreateVolume, match: {accessibility_requirements: null}, error: InvalidArgument, times: always}";
    check("command: MOCK", refusal, "mounts-the-volume repeated-create").0.assert(0, &["2 passed"]);
}

#[test]
fn only_a_driver_that_asks_for_tokens_gets_any() {
    let file = "command: MOCK --flaw logs-context";
    check(file, "", "keeps-tokens keeps-secrets").0.assert(0, &["1 passed, 0 failed, 1 skipped", "`tokenRequests`"]);
    let (finished, trace) =
        check(&format!("{file}\ncsiDriver: {{tokenRequests: [{{audience: vault}}]}}"), "", "keeps-tokens");
    finished.assert(1, &["shows a secret's value", "vault"]);
    assert!(!trace.contains(r#"\"csilab\""#));
}

#[test]
fn what_csi_leaves_open_in_an_expansion_only_warns() {
    let refusal = |call| format!("{{call: {call}, error: FailedPrecondition, times: always}}");
    let (by_node, _) = check("command: MOCK", &refusal("NodeExpandVolume"), "expands-online expands-offline");
    by_node.assert(0, &["0 failed, 2 with a warning"]);
    check("command: MOCK", &refusal("ControllerExpandVolume"), "expands-online").0.assert(1, &["1 failed"]);
    let repeat = "{call: ControllerExpandVolume, skip: 1, error: OutOfRange, times: always}";
    check("command: MOCK", repeat, "repeated-controller-expand").0.assert(0, &["1 with a warning"]);
}

type Answer<T> = Result<Response<T>, Status>;

/// A node-only driver that makes a block volume's target with this function, and mounts nothing.
#[derive(Clone)]
struct Raw(Host, fn(&Host, &str));

#[async_trait]
impl Identity for Raw {
    async fn get_plugin_info(&self, _: Request<GetPluginInfoRequest>) -> Answer<GetPluginInfoResponse> {
        Ok(GetPluginInfoResponse { name: "raw.example.com".into(), vendor_version: "1".into(), ..Default::default() }
            .into())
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

#[async_trait]
impl Node for Raw {
    async fn node_get_info(&self, _: Request<NodeGetInfoRequest>) -> Answer<NodeGetInfoResponse> {
        Ok(NodeGetInfoResponse { node_id: self.0.name().into(), ..Default::default() }.into())
    }

    async fn node_get_capabilities(
        &self,
        _: Request<NodeGetCapabilitiesRequest>,
    ) -> Answer<NodeGetCapabilitiesResponse> {
        Ok(NodeGetCapabilitiesResponse::default().into())
    }

    async fn node_publish_volume(&self, call: Request<NodePublishVolumeRequest>) -> Answer<NodePublishVolumeResponse> {
        call.metadata().get("grpc-timeout").ok_or_else(|| Status::internal("the call has no deadline"))?;
        self.1(&self.0, &call.get_ref().target_path);
        Ok(NodePublishVolumeResponse {}.into())
    }

    async fn node_unpublish_volume(
        &self,
        call: Request<NodeUnpublishVolumeRequest>,
    ) -> Answer<NodeUnpublishVolumeResponse> {
        self.0.remove(&call.get_ref().target_path).if_exists().unwrap();
        Ok(NodeUnpublishVolumeResponse {}.into())
    }
}

fn play_raw(make: fn(&Host, &str)) -> Outcome {
    let text = "driver: {attachRequired: false, stage: false}
volumes: {data: {volumeMode: Block, handle: disk}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Ready}
  - restartKubelet
  - await: {call: NodePublishVolume, code: OK, atLeast: 2}
  - deletePod: web
  - await: {claim: data, is: Detached}";
    let runner = in_memory().services(move |host| {
        let driver = Raw(host.clone(), make);
        Routes::new(IdentityServer::new(driver.clone())).add_service(NodeServer::new(driver))
    });
    runner.run(&Scenario::from_yaml("raw", text).unwrap()).unwrap()
}

#[test]
fn a_block_target_is_a_device_whether_mounted_or_not() {
    let device = play_raw(|host, path| host.create_device(path).unwrap());
    assert!(device.passed(), "{device}");
    let file = play_raw(|host, path| host.write(path, b"").unwrap());
    assert!(!file.passed() && file.to_string().contains("is not a block device"), "{file}");
    let (mounted_file, _) = check("command: MOCK --name files.example.com", "", "block-volumes");
    mounted_file.assert(1, &["is not a block device", "blame: driver"]);
}

#[test]
fn a_pod_is_ready_only_while_its_container_runs() {
    let text = "volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Ready}
  - never: {pod: web, is: Terminating, for: 1s}
  - fault: {call: NodePublishVolume, error: Internal, times: always}
  - reboot
  - never: {pod: web, is: Ready, for: 5m}
  - expect: {pod: web, is: Running}
  - clearFaults
  - await: {pod: web, is: Ready}
  - stopKubelet
  - await: {node: node-1, is: NotReady}
  - never: {pod: web, is: Ready, for: 1s}
  - startKubelet
  - await: {pod: web, is: Ready}
  - fault: {call: NodeUnstageVolume, hold: unstage}
  - fault: {call: ControllerUnpublishVolume, hold: detach}
  - deletePod: web
  - expect: {pod: web, is: Terminating}
  - never: {pod: web, is: Ready, for: 10s}
  - await: {pod: web, is: Gone}
  - never: {pod: web, is: Terminating, for: 1s}
  - never: {claim: data, is: Detached, for: 1s}
  - release: unstage
  - await: {held: detach}
  - never: {claim: data, is: Detached, for: 1s}
  - release: detach
  - await: {claim: data, is: Detached}";
    let outcome = in_memory().run(&Scenario::from_yaml("ready", text).unwrap()).unwrap();
    assert!(outcome.passed(), "{outcome}");
}
