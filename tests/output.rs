//! No output shows a secret, and users' text stays text in each.

use std::fs;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use csilab_mockdriver::csi::DeleteVolumeRequest;
use csilab_mockdriver::csi::controller_client::ControllerClient;
use csilab_mockdriver::{Endpoint, Role, Server, Status, TestDriver};
use proptest::strategy::{Strategy, ValueTree};
use serde_json::json;

use crate::support;
use crate::support::{Finished, csilab};

const REPORTS: &str = "-v --trace trace.jsonl --html run.html --junit run.xml --format json";

fn case(name: &str) -> String {
    format!("{}/tests/cases/output/{name}.yaml", env!("CARGO_MANIFEST_DIR"))
}

/// Runs the command in `directory`. Its text then holds every report there too.
fn everything(directory: &Path, arguments: &str) -> Finished {
    let programs = Path::new(env!("CARGO_BIN_EXE_csilab")).parent().unwrap();
    let path = format!("{}:{}", programs.display(), std::env::var("PATH").unwrap());
    let mut command = csilab();
    command.args(arguments.split(' ')).current_dir(directory).env("PATH", path).env("RUST_LOG", "csilab=debug");
    let mut finished = Finished::of(&mut command);
    let reports = support::entries(directory).into_iter().filter(|path| path.extension().unwrap() != "yaml");
    finished.text.extend(reports.map(|path| fs::read_to_string(path).unwrap()));
    finished
}

/// As it is, and as JSON, JSON in JSON, Go's `%+q`, protobuf's text format, a URL and base64 have it.
fn spellings(value: &str) -> Vec<String> {
    let bytes = |escape: fn(u8) -> String| {
        value.bytes().map(|it| if it.is_ascii_alphanumeric() { char::from(it).into() } else { escape(it) }).collect()
    };
    let go = value.chars().map(|it| match it {
        '"' | '\\' | '\n' => it.escape_default().to_string(),
        ' '..='~' => it.into(),
        ..='\u{ffff}' => format!("\\u{:04x}", it as u32),
        _ => format!("\\U{:08x}", it as u32),
    });
    vec![
        value.into(),
        json!(value).to_string(),
        json!(json!(value).to_string()).to_string(),
        go.collect(),
        bytes(|byte| format!("\\{byte:03o}")),
        bytes(|byte| format!("%{byte:02X}")),
        STANDARD.encode(value),
    ]
}

async fn proxy_log(value: &str, message: String) -> String {
    let (driver, log) = (TestDriver::start().on_socket().await, tempfile::NamedTempFile::new().unwrap());
    driver.intercept(move |_: DeleteVolumeRequest| Some(Err(Status::internal(&message))));
    let proxy = Server::builder().call_log(log.reopen().unwrap()).proxy(driver.endpoint().clone());
    let front = proxy.listen(&Endpoint::Unix(log.path().with_extension("sock")), Role::All).await.unwrap();
    let request = DeleteVolumeRequest { secrets: [("key".into(), value.into())].into(), ..Default::default() };
    ControllerClient::new(csilab_mockdriver::dial(front.endpoint().clone())).delete_volume(request).await.unwrap_err();
    front.stop().await;
    fs::read_to_string(log.path()).unwrap() + &json!(proxy.calls()).to_string()
}

#[tokio::test]
async fn no_output_shows_any_secret_in_any_spelling() {
    let values = "(Zq7[a-z0-9]{6}[\"\\\\\n<&'% +é🔑]{1,2}){1,3}Zq7[a-z0-9]{6}";
    let mut runner = proptest::test_runner::TestRunner::deterministic();
    for _ in 0..6 {
        let value: String = values.new_tree(&mut runner).unwrap().current();
        let (all, secret) = (spellings(&value).join(" | "), json!({"key": value}));
        let directory = tempfile::tempdir().unwrap();
        let write = |name: &str, file: serde_json::Value| fs::write(directory.path().join(name), file.to_string());
        let steps = json!([
            {"fault": {"call": "NodeStageVolume", "error": "Internal", "message": all, "times": "always"}},
            {"createPod": {"name": "web", "volumes": ["data"]}},
            {"await": {"pod": "web", "is": "Running", "within": "8s"}},
        ]);
        let volumes = json!({"data": {"nodeStageSecret": "login"}});
        write("leaks.yaml", json!({"secrets": {"login": secret}, "volumes": volumes, "steps": steps})).unwrap();
        write("bad.yaml", json!({"secrets": {"login": secret}, "steps": 7})).unwrap();
        for (name, end) in [("dies.yaml", "exit 1"), ("prints.yaml", "exec csilab serve --mounts kernel")] {
            let command = format!("sh -c 'printenv ALL; {end}'");
            write(name, json!({"command": command, "env": {"ALL": all}, "secrets": {"nodeStage": secret}})).unwrap();
        }

        let mut outputs = vec![proxy_log(&value, all.clone()).await];
        for (arguments, status, says) in [
            ("run bad.yaml".into(), 2, "bad.yaml:1:"),
            ("check keeps-data --driver dies.yaml".into(), 3, "***"),
            (format!("run leaks.yaml {REPORTS}"), 1, "no-secret-leak"),
            ("report trace.jsonl --html page.html".into(), 0, "no-secret-leak"),
            ("explore leaks.yaml --seeds 1 --out . --junit explore.xml --format json".into(), 1, "shrunk"),
            (format!("check keeps-data --driver prints.yaml {REPORTS}"), 1, "no-secret-leak"),
        ] {
            let finished = everything(directory.path(), &arguments);
            finished.assert(status, &[says]);
            outputs.push(finished.text);
        }
        for line in outputs.iter().flat_map(|output| output.lines()) {
            assert!(!line.contains("Zq7") && !line.contains(&STANDARD.encode(&value)[..12]), "{value:?}: {line:.2000}");
        }
    }
}

#[test]
fn a_leak_is_named_by_its_key_and_an_ordinary_word_is_none() {
    for (driver, status, says) in [
        ("secret-escaped", 1, "`password`"),
        ("secret-multiline", 1, "`key`"),
        ("secret-start", 3, "cannot log in with ***"),
        ("secret-word", 0, "1 passed"),
    ] {
        let arguments = format!("check keeps-secrets --driver {} {REPORTS}", case(driver));
        let finished = everything(tempfile::tempdir().unwrap().path(), &arguments);
        finished.assert(status, &[says]);
        assert!(!finished.text.contains("hunter2"), "{driver}");
    }
}

#[test]
fn junit_holds_only_characters_that_xml_allows() {
    let finished = Finished::of(csilab().args(["run", &case("junit-ffff"), "--junit", "-"]));
    finished.assert(1, &["<failure message=\"step 3 failed"]);
    assert!(finished.stdout.starts_with("<?xml") && !finished.stdout.contains('\u{ffff}'), "{}", finished.stdout);
}

#[test]
fn an_error_about_a_file_is_short_printable_and_masked() {
    let directory = tempfile::tempdir().unwrap();
    let long = "x".repeat(5 << 20);
    for (text, says) in [
        (fs::read_to_string(case("escape-in-error")).unwrap(), "[31mred`"),
        (format!("steps: [{long}]"), "unknown name `xxx"),
        (format!("steps: [deletePod: {long}]"), "xxx"),
        ("secrets: {login: {password:hunter2}}\nsteps: []".into(), "bad.yaml:1:"),
        ("secrets:\n  login:\n    password:hunter2\nsteps: []".into(), "bad.yaml:"),
    ] {
        fs::write(directory.path().join("bad.yaml"), text).unwrap();
        let finished = everything(directory.path(), "run bad.yaml");
        assert!(finished.text.len() < 2000, "{:.2000}", finished.text);
        finished.assert(2, &[says]);
        assert!(!finished.text.contains('\x1b') && !finished.text.contains("hunter2"), "{}", finished.text);
    }
}
