//! The control API, over its socket.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use csilab_mockdriver::csi::*;
use csilab_mockdriver::{Code, Listener, Server, TestDriver};
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::rig::*;

struct Control {
    server: Server,
    socket: PathBuf,
    _kept: (Listener, tempfile::TempDir),
}

impl Control {
    async fn start() -> Control {
        Control::of(Server::builder().mock(full()).unwrap()).await
    }

    async fn of(server: Server) -> Control {
        let directory = tempfile::tempdir().unwrap();
        let socket = directory.path().join("control.sock");
        Control { _kept: (server.listen_for_control(&socket).await.unwrap(), directory), server, socket }
    }

    async fn send(&self, line: &str, body: impl ToString) -> (u16, Value) {
        let (mut stream, body) = (tokio::net::UnixStream::connect(&self.socket).await.unwrap(), body.to_string());
        let request = format!("{line} HTTP/1.1\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len());
        stream.write_all(request.as_bytes()).await.unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).await.unwrap();
        (answer[9..12].parse().unwrap(), serde_json::from_str(answer.split_once("\r\n\r\n").unwrap().1).unwrap())
    }

    async fn ok(&self, line: &str, body: impl ToString) -> Value {
        let (status, answer) = self.send(line, body).await;
        assert_eq!(status, 200, "{line}: {answer}");
        answer
    }
}

#[tokio::test]
async fn rules_can_be_added_listed_and_removed_by_the_owner_alone() {
    let control = Control::start().await;
    assert_eq!(std::fs::metadata(&control.socket).unwrap().permissions().mode() & 0o777, 0o600);
    let added = control.ok("POST /faults", json!({"call": "Probe", "error": "UNAVAILABLE", "times": 3})).await;
    assert_eq!(code(call(&control.server.channel(), ProbeRequest {}).await), Code::Unavailable);
    let left = json!([{"id": added["id"], "call": "Probe", "error": "Unavailable", "times": 2}]);
    assert_eq!(control.ok("GET /faults", "").await, left);
    for wanted in [200, 404] {
        assert_eq!(control.send(&format!("DELETE /faults/{}", added["id"]), "").await.0, wanted);
    }
    assert_eq!(code(call(&control.server.channel(), ProbeRequest {}).await), Code::Ok);
    assert_eq!(control.ok("GET /calls?method=Probe&code=OK", "").await[0]["id"], 2);
}

#[tokio::test]
async fn gates_calls_and_state_last_until_a_reset() {
    let control = Control::start().await;
    for finish in ["POST /gates/g/release", "POST /reset", "POST /gates/g/release"] {
        control.ok("POST /faults", json!([{"call": "CreateVolume", "when": "after", "hold": "g"}])).await;
        assert_eq!(control.send("GET /gates/g/wait?timeout=0s", "").await.0, 504);
        let channel = control.server.channel();
        let caller = tokio::spawn(async move { code(call(&channel, create("a")).await) });
        assert_eq!(control.ok("GET /gates/g/wait", "").await, json!({"name": "g", "reached": true, "open": false}));
        assert_eq!(control.ok("GET /calls?volume=a", "").await[0]["code"], Value::Null);
        assert_eq!(control.ok("GET /state", "").await["volumes"].as_object().unwrap().len(), 1);

        control.ok(finish, "").await;
        assert_eq!(caller.await.unwrap(), if finish == "POST /reset" { Code::Unavailable } else { Code::Ok });
        control.ok("POST /reset", "").await;
        assert_eq!([control.ok("GET /calls", "").await, control.ok("GET /gates", "").await], [json!([]), json!([])]);
        assert_eq!(control.ok("GET /state", "").await["volumes"], json!({}));
    }
}

#[tokio::test]
async fn a_volumes_calls_are_found_by_its_name_or_its_id_even_once_it_has_gone() {
    let driver = TestDriver::start().on_socket().await;
    for control in [Control::start().await, Control::of(Server::builder().proxy(driver.endpoint().clone())).await] {
        let disk = Disk::new(&control.server.channel(), "a").await;
        Disk::new(&disk.channel, "other").await;
        assert_eq!(disk.delete().await, Code::Ok);
        for volume in ["a", &disk.id] {
            let calls = control.ok(&format!("GET /calls?volume={volume}"), "").await;
            let methods = Value::from_iter(calls.as_array().unwrap().iter().map(|call| call["method"].clone()));
            assert_eq!(methods, json!(["CreateVolume", "DeleteVolume"]), "{volume}");
        }
    }
}

#[tokio::test]
async fn calls_can_be_awaited_and_cleared_alone() {
    let control = Control::start().await;
    assert_eq!(control.send("GET /calls/wait?timeout=0s", "").await.0, 504);
    let (channel, wait) = (control.server.channel(), control.ok("GET /calls/wait?count=2&code=OK", ""));
    let (calls, ..) = tokio::join!(wait, Disk::new(&channel, "a"), Disk::new(&channel, "b"));
    assert_eq!(calls.as_array().unwrap().len(), 2);
    control.ok("DELETE /calls", "").await;
    assert_eq!((control.ok("GET /calls", "").await, volume_ids(&channel).await.len()), (json!([]), 2));
}

#[tokio::test]
async fn after_a_reset_the_same_requests_get_the_same_ids() {
    let (control, mut rounds) = (Control::start().await, Vec::new());
    for _ in 0..2 {
        let rule = control.ok("POST /faults", json!({"call": "Probe"})).await;
        let disk = Disk::new(&control.server.channel(), "a").await;
        let snapshot = disk.snapshot("s").await.unwrap();
        disk.delete().await;
        rounds.push((rule, disk.id, snapshot, control.ok("GET /calls", "").await[0]["id"].clone()));
        control.ok("POST /reset", "").await;
    }
    assert_eq!(rounds[0], rounds[1]);
}

#[tokio::test]
async fn a_held_call_is_abandoned_at_once_and_a_gate_that_no_rule_names_gets_a_warning() {
    let control = Control::start().await;
    control.ok("POST /faults", json!({"call": "Probe", "hold": "slow"})).await;
    let channel = control.server.channel();
    let caller = tokio::spawn(async move { call(&channel, ProbeRequest {}).await });
    assert_eq!(control.ok("GET /calls/wait", "").await[0]["abandoned"], false);
    caller.abort();
    caller.await.unwrap_err();
    let held = &control.ok("GET /calls", "").await[0];
    assert_eq!((&held["abandoned"], &held["code"]), (&json!(true), &Value::Null));

    assert!(control.ok("POST /gates/slwo/release", "").await["warning"].as_str().unwrap().contains("slow"));
    assert_eq!(control.ok("POST /gates/slow/release", "").await["warning"], Value::Null);
}

#[tokio::test]
async fn it_adds_existing_volumes_and_sets_their_condition() {
    let control = Control::start().await;
    control.ok("PUT /volumes/old", "").await;
    control.ok("PUT /volumes/old/condition", json!({"abnormal": true, "message": "disk 3 failed"})).await;
    let disk = Disk { channel: control.server.channel(), id: "old".into(), block: false };
    disk.stage("/staging".as_ref()).await;
    let stats = disk.ask::<NodeGetVolumeStatsRequest>(json!({"volume_path": "/staging"})).await.unwrap();
    assert_eq!(stats.volume_condition.unwrap().message, "disk 3 failed");
    assert_eq!(control.ok("GET /breaches", "").await[0]["message"], "volume old is not attached to node node-1");
}

#[tokio::test]
async fn a_bad_request_gets_its_cause_and_changes_nothing() {
    let control = Control::start().await;
    for (line, body, status, wanted) in [
        ("POST /faults", r#"[{"call": "Probe"}, {"call": "Prob"}]"#, 400, "unknown variant `Prob`"),
        ("POST /faults", "{\n\"call\"", 400, "line 2"),
        ("POST /faults", r#"[{"call": "Probe"}, {"call": "Probe", "probability": 2}]"#, 400, "rule 2: `probability`"),
        ("DELETE /faults/first", "", 400, "`first`"),
        ("GET /calls?methd=Probe", "", 400, "unknown field `methd`"),
        ("GET /gates/g/wait?timeout=5", "", 400, "not a duration"),
        ("PUT /volumes/none/condition", r#"{"abnormal": true}"#, 404, "volume none does not exist"),
        ("GET /reset", "", 405, "Not Allowed"),
        ("GET /", "", 404, "/faults"),
    ] {
        let answer = control.send(line, body).await;
        assert!(answer.0 == status && answer.1["error"].as_str().unwrap().contains(wanted), "{line}: {answer:?}");
    }
    assert_eq!(control.ok("GET /faults", "").await, json!([]));
}

#[tokio::test]
async fn any_rule_is_either_refused_or_harmless_to_the_server() {
    let names = ["volume_id", "snapshot", "segments", "block", "access_mode", "mode", "limit_bytes"];
    let leaf =
        prop::sample::select(vec![json!(null), json!(true), json!(-1), json!(1e99), json!("7"), json!("x"), json!({})]);
    let fields = leaf.prop_recursive(4, 8, 2, move |inner| {
        let object = prop::collection::vec((prop::sample::select(names.to_vec()), inner.clone()), 1..3);
        prop_oneof![4 => object.prop_map(Value::from_iter), 1 => inner.prop_map(|value| json!([value]))]
    });
    let request = prop::sample::select(vec!["name", "secrets", "parameters", "capacity_range", "volume_capabilities"]);
    let response =
        prop::sample::select(vec!["capacity_bytes", "volume_context", "content_source", "accessible_topology"]);
    let rules = (prop::sample::select(vec!["match", "reply", "rewrite"]), request, response, fields);
    let (control, mut runner) = (Control::start().await, proptest::test_runner::TestRunner::deterministic());
    let mut accepted = 0;
    for _ in 0..500 {
        let (key, request, response, value) = rules.new_tree(&mut runner).unwrap().current();
        let fields = if key == "match" { json!({ request: value }) } else { json!({"volume": {response: value}}) };
        let (status, answer) = control.send("POST /faults", json!({"call": "CreateVolume", key: fields})).await;
        assert!([200, 400].contains(&status), "{answer}");
        accepted += u32::from(status == 200);
        assert_eq!(code(call(&control.server.channel(), create("a")).await), Code::Ok);
    }
    assert!(accepted > 20, "only {accepted} rules were sound");
}

/// `CSILAB_FUZZ=N` tries N requests in place of a few.
#[tokio::test]
async fn any_request_gets_an_answer_in_json() {
    let requests = [
        ("POST /faults", r#"{"call": "Probe", "error": 4, "skip": 1, "times": 2, "delay": "1s", "probability": 0.5}"#),
        ("POST /faults", r#"[{"call": "ListVolumes", "reply": {"next_token": "1"}, "match": {"max_entries": 1}}]"#),
        ("DELETE /faults/1", ""),
        ("GET /gates/g/wait?timeout=0s", ""),
        ("POST /gates/g/release", ""),
        ("GET /calls?method=Probe&code=OK&after=1&volume=v", ""),
        ("PUT /volumes/v", r#"{"block": true}"#),
        ("PUT /volumes/v/condition", r#"{"abnormal": true, "message": "m"}"#),
        ("GET /state", ""),
        ("POST /reset", ""),
    ];
    let odd = [
        "",
        "-1",
        "1e999",
        "99999999999999999999",
        "null",
        "%00",
        "%ff",
        "..",
        "%2e%2e%2f",
        "/",
        "&",
        "[",
        "{}",
        "\\ud800",
        "365d",
    ];
    let (control, mut rng) = (Control::start().await, csilab_sim::Rng::new(1, "fuzz"));
    let mut index = |length: usize| rng.pick(0..=length as u64 - 1) as usize;
    let mut statuses = std::collections::BTreeSet::new();
    for _ in 0..std::env::var("CSILAB_FUZZ").map_or(500, |count| count.parse().unwrap()) {
        let (line, body) = requests[index(requests.len())];
        let (verb, path) = line.split_once(" /").unwrap();
        let mut parts = [path, body]
            .map(|text| text.split_inclusive(|c: char| !c.is_alphanumeric()).map(String::from).collect::<Vec<_>>());
        let words = &mut parts[if body.is_empty() { 0 } else { index(2) }];
        let at = index(words.len());
        words[at] = odd[index(odd.len())].to_owned() + words[at].trim_start_matches(char::is_alphanumeric);
        let [path, body] = parts.map(|words| words.concat());
        // A long wait is an answer too, and the HTTP library refuses some characters before the API sees them.
        if (path.ends_with("timeout=0s") || !path.contains("wait")) && !path.contains(['\\', '{']) {
            let (status, answer) = control.send(&format!("{verb} /{path}"), &body).await;
            assert!(status == 200 || (status != 500 && answer["error"].is_string()), "{verb} /{path} {body}: {answer}");
            statuses.insert(status);
        }
    }
    assert!(statuses.is_superset(&[200, 400, 404].into()), "{statuses:?}");
}
