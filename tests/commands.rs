//! `init`, `doctor`, `schema` and `completions`, and how any command ends when its output goes wrong.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{Finished, Running, csilab, entries, program};

fn validator(kind: &str) -> jsonschema::Validator {
    jsonschema::validator_for(&serde_json::from_str(&Finished::of(csilab().args(["schema", kind])).text).unwrap())
        .unwrap()
}

fn read_yaml(path: impl AsRef<std::path::Path>) -> Value {
    serde_saphyr::from_str(&fs::read_to_string(path).unwrap()).unwrap()
}

#[test]
fn the_schema_admits_every_built_in_scenario_and_refuses_mistakes() {
    let scenario = validator("scenario");
    for path in entries("scenarios").iter().flat_map(entries) {
        scenario.validate(&read_yaml(&path)).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    }
    assert!(
        scenario
            .is_valid(&json!({"volumes": {"a": {"parameters": {"n": 1, "b": true}}, "b": null}, "steps": ["reboot"]}))
    );
    for step in [
        json!("sleep"),
        json!({"sleep": "soon"}),
        json!({"nap": "1s"}),
        json!({"fault": {"call": "Mount"}}),
        json!({"createPod": {}}),
    ] {
        assert!(!scenario.is_valid(&json!({"steps": [step]})), "{step}");
    }
    let faults = validator("faults");
    assert!(
        faults.is_valid(&json!([{"call": "Probe", "error": 14, "times": "always"}])) && !faults.is_valid(&json!([{}]))
    );
}

#[test]
fn init_writes_files_that_work_and_replaces_none() {
    let directory = tempfile::tempdir().unwrap();
    let run = |arguments: &str| Finished::of(csilab().args(arguments.split(' ')).current_dir(&directory));
    run("init").assert(0, &["csilab run scenarios/first.yaml", "csilab check --driver driver.yaml"]);
    run("run scenarios").assert(0, &["1 passed"]);
    run("check scenarios keeps-data --driver driver.yaml").assert(0, &["2 passed"]);
    assert!(validator("driver").is_valid(&read_yaml(directory.path().join("driver.yaml"))));
    fs::write(directory.path().join("driver.yaml"), "mine").unwrap();
    fs::remove_file(directory.path().join("scenarios/first.yaml")).unwrap();
    run("init").assert(2, &["driver.yaml exists already"]);
    assert_eq!(fs::read_to_string(directory.path().join("driver.yaml")).unwrap(), "mine");
}

#[test]
fn doctor_tries_what_the_machine_allows() {
    Finished::of(csilab().arg("doctor")).assert(0, &["yes  memory mounts", "yes  kernel mounts", "yes  real drivers"]);
    // Inside this user namespace no further one can be made, and the command has no capabilities.
    let script =
        "echo 0 > /proc/sys/user/max_user_namespaces && exec setpriv --bounding-set=-all --inh-caps=-all \"$0\" doctor";
    let mut confined = program("unshare");
    confined.args(["--user", "--map-root-user", "sh", "-c", script, env!("CARGO_BIN_EXE_csilab")]);
    Finished::of(&mut confined).assert(0, &["yes  memory mounts", "no   kernel mounts", "cure: run as root"]);
}

#[test]
fn completions_know_the_commands_and_the_switches() {
    for shell in ["bash", "zsh", "fish"] {
        Finished::of(csilab().args(["completions", shell]))
            .assert(0, &["explore", "no-invariants", "eager-csi-client"]);
    }
}

#[test]
fn a_full_disk_or_an_unwritable_path_is_an_error_and_leaves_the_old_report() {
    let directory = tempfile::tempdir().unwrap();
    let script = r#"mount -t tmpfs -o size=16k full "$1" && cd "$1" && echo old > page.html
        "$0" run lifecycle --mounts memory --html page.html; echo "status $?, $(ls -A): $(cat page.html)""#;
    let mut command = program("unshare");
    command
        .args(["--user", "--map-root-user", "--mount", "sh", "-c", script, env!("CARGO_BIN_EXE_csilab")])
        .arg(directory.path());
    Finished::of(&mut command).assert(0, &["cannot write page.html: No space left", "status 2, page.html: old"]);
    let finished =
        Finished::of(csilab().args(["run", "lifecycle", "--junit"]).arg(directory.path().join("no/such.xml")));
    finished.assert(2, &["cannot write", "no/such.xml"]);
    assert!(!finished.text.contains("PASS"), "the path is tried before the work");
    Finished::writing_to(fs::File::create("/dev/full").unwrap(), csilab().arg("list")).assert(2, &["No space left"]);
}

#[test]
fn a_closed_pipe_changes_neither_the_verdict_nor_the_reports() {
    let directory = tempfile::tempdir().unwrap();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let arguments = ["run", "stage-errors", "--junit", "out.xml"];
    let finished = Finished::writing_to(writer, csilab().args(arguments).current_dir(&directory));
    assert_eq!((finished.status, finished.text.as_str()), (Some(0), ""));
    assert!(fs::read_to_string(directory.path().join("out.xml")).unwrap().trim_end().ends_with("</testsuites>"));
}

#[test]
fn ctrl_c_leaves_no_report_and_no_draft() {
    let directory = tempfile::tempdir().unwrap();
    let arguments = ["run", "-v", "--trace", "trace.jsonl", "--html", "page.html"];
    let mut child = Running::start(csilab().args(arguments).current_dir(&directory).stdout(Stdio::piped()));
    // The rest of its output fills the pipe, so it cannot finish first.
    let mut output = child.stdout();
    output.next().unwrap();
    assert_eq!(child.stop(Signal::INT).signal(), Some(Signal::INT.as_raw()));
    assert_eq!(entries(directory.path()), [] as [std::path::PathBuf; 0]);
}
