//! `csilab run`, `list` and `show`, as users call them.

use std::fs;
use std::path::Path;
use std::process::Stdio;

use rustix::process::Signal;

use crate::support;
use crate::support::{Finished, Running, csilab, program};

const PASSING: &str =
    "volumes: {data: {}}\nsteps:\n  - createPod: {name: web, volumes: [data]}\n  - await: {pod: web, is: Running}\n";

/// Runs in a new directory that holds these files.
fn run(files: &[(&str, &str)], arguments: &[&str]) -> (Finished, tempfile::TempDir) {
    let directory = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = directory.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(&path, text)).unwrap();
    }
    (Finished::of(csilab().arg("run").args(arguments).current_dir(&directory)), directory)
}

#[test]
fn with_no_path_the_library_passes_on_real_mounts_with_a_line_for_each() {
    let (finished, _) = run(&[], &["--mounts", "kernel"]);
    finished.assert(0, &["0 failed", "with kernel mounts"]);
    assert_eq!(
        finished
            .text
            .lines()
            .filter(|line| line.starts_with("PASS") || line.contains("it needs a real driver"))
            .count(),
        support::library().len()
    );
}

#[test]
fn a_directory_means_its_yaml_files_and_the_order_does_not_depend_on_jobs() {
    let files = [("b.yml", PASSING), ("a/c.yaml", PASSING), ("notes.txt", "no scenario")];
    let traces = ["1", "4"].map(|jobs| {
        let (finished, directory) = run(&files, &[".", "stage-errors", "--jobs", jobs, "--trace", "all.jsonl"]);
        finished.assert(0, &["10 passed"]);
        assert!(finished.text.starts_with("PASS  c "), "{}", finished.text);
        fs::read_to_string(directory.path().join("all.jsonl")).unwrap()
    });
    assert!(traces[0] == traces[1] && traces[0].matches(r#""type":"scenario""#).count() == 10);
    run(&[("empty/notes.txt", "")], &["empty"]).0.assert(2, &["empty: this directory holds no .yaml or .yml file"]);
}

#[test]
fn a_failed_step_says_where_what_why_and_how_to_replay() {
    let text = PASSING.replace(
        "steps:\n",
        "steps:\n  - fault: {call: NodeStageVolume, error: Internal, message: \"<&>\\e\", times: always}\n",
    );
    let (finished, directory) = run(&[("my race.yaml", &text)], &["my race.yaml", "--seed", "3", "--junit", "out.xml"]);
    finished.assert(
        1,
        &[
            "my race.yaml:5:5: step 3 failed at 10m",
            "5 |   - await: {pod: web, is: Running}",
            "wanted: pod web to be Running within 10m",
            "found:  it is Pending",
            "why:    pod web: volume data is not mounted: MountVolume.MountDevice failed",
            "NodeStageVolume data -> Internal",
            "FailedMount",
            "replay: csilab run 'my race.yaml' --seed 3",
        ],
    );
    let junit = fs::read_to_string(directory.path().join("out.xml")).unwrap();
    assert!(
        junit.contains(r#"failures="1""#)
            && junit.contains("&lt;&amp;&gt;")
            && !(junit + &finished.text).contains('\x1b')
    );
}

#[test]
fn a_bad_file_is_refused_with_its_place_before_anything_runs() {
    for (step, complaint) in [
        ("createPod: {name: web, volums: [data]}", "5:28: unknown key `volums`|did you mean `volumes`?"),
        ("creatPod: {name: web}", "5:5: unknown name `creatPod`|did you mean `createPod`?"),
        ("stopKublet", "5:5: unknown name `stopKublet`|did you mean `stopKubelet`?"),
        ("fault: {call: NodeStage, error: Internal}", "5:19:|did you mean `NodeStageVolume`?"),
        ("fault: {call: NodeStageVolume, error: Intrenal}", "5:43:|did you mean `Internal`?"),
        ("createPod: {name: b, volumes: [dtaa]}", "5:36: there is no volume `dtaa`|did you mean `data`?"),
        ("deletePod: wbe", "5:16: there is no pod `wbe`|did you mean `web`?"),
        ("stopKubelet: node1", "5:18:|did you mean `node-1`?"),
        ("expect: {event: FailedMonut, exactly: 0}", "5:21:|did you mean `FailedMount`?"),
        ("expect: {pod: web, is: Running, code: OK}", "`code` does not go with `pod`"),
        ("release: gate", "there is no gate `gate`"),
        ("sleep: 10", "5:12: `10` is not a duration"),
        ("sleep", "`sleep` needs an argument"),
        ("createPod: {name: ../up}", "Kubernetes would refuse the name"),
        ("tamper: {volume: data, write: ../../x}", "must be relative, and without `..`"),
        ("{sleep: 1s, inspect: x}", "a step has one key"),
        ("createPod: {name: web", "bad.yaml:"),
    ] {
        let (finished, _) = run(&[("bad.yaml", &format!("{PASSING}  - {step}\n")), ("a.yaml", PASSING)], &["."]);
        finished.assert(2, &complaint.split('|').collect::<Vec<_>>());
        assert!(!finished.text.contains("PASS"));
    }
    run(&[("bad.yaml", "# nothing\n")], &["bad.yaml"]).0.assert(2, &["bad.yaml:1:1: the file is empty"]);
    run(&[], &["lifecylce"]).0.assert(2, &["did you mean `lifecycle`?"]);
    run(&[], &["--bug", "eager-csi-clint"]).0.assert(2, &["eager-csi-client"]);
    run(&[], &["lifecycle", "--trace", "missing/t.jsonl"]).0.assert(2, &["cannot write missing/t.jsonl"]);
}

#[test]
fn secrets_reach_no_trace_log_or_report() {
    let created = format!("{PASSING}  - createSecret: {{name: login, data: {{password: Kp3-login-7w2d}}}}\n")
        .replace("data: {}", "data: {nodeStageSecret: login}");
    let twice = format!("secrets: {{login: {{password: Kp3-login-7w2d}}}}\n{created}");
    let misspelt = twice.replace("{name: login,", "{nmae: login,");
    for (text, status) in [
        (twice.clone(), 1),
        (misspelt, 2),
        (twice.replace("7w2d}}", "7w2d}"), 2),
        (twice.replace("{password: Kp3-login-7w2d}", "Kp3-login-7w2d"), 2),
    ] {
        let directory = tempfile::tempdir().unwrap();
        fs::write(directory.path().join("s.yaml"), text).unwrap();
        let arguments = ["run", "s.yaml", "-v", "--trace", "/dev/stdout", "--junit", "/dev/stdout"];
        let finished = Finished::of(csilab().args(arguments).env("RUST_LOG", "trace").current_dir(&directory));
        finished.assert(status, &["s.yaml:"]);
        assert!(!finished.text.contains("Kp3-login"), "{}", finished.text);
    }
}

#[test]
fn the_timeline_and_the_log_carry_virtual_time() {
    let finished =
        Finished::of(csilab().args(["run", "stage-final-error-backoff", "-v"]).env("RUST_LOG", "csilab_nodeemu=info"));
    finished.assert(0, &["NodeStageVolume data -> Internal: injected fault (injected)"]);
    assert!(
        finished.text.lines().any(|line| line.trim_start().starts_with("128.") && line.contains("INFO")),
        "{}",
        finished.text
    );
}

#[test]
fn list_and_show_browse_the_library() {
    Finished::of(csilab().arg("list"))
        .assert(0, &["Scenarios: founding-bugs", "eager-csi-client", "after-stage", "no-leaked-mounts"]);
    Finished::of(csilab().args(["show", "subpath"])).assert(0, &[include_str!("../scenarios/recordings/subpath.yaml")]);
    Finished::of(csilab().args(["show", "after-stage"])).assert(0, &["Pause points", "The volume is staged"]);
    Finished::of(csilab().args(["show", "subpth"])).assert(2, &["did you mean `subpath`?"]);
}

#[test]
fn nothing_is_left_even_after_kill_9() {
    let (scratch, mounts) = (tempfile::tempdir().unwrap(), || fs::read_to_string("/proc/self/mountinfo").unwrap());
    let before = mounts();
    let mut command = csilab();
    command
        .args(["run", "--mounts", "kernel", "-v", "--trace", "t.jsonl"])
        .env("TMPDIR", scratch.path())
        .current_dir(&scratch);
    let mut child = Running::start(command.stdout(Stdio::piped()));
    // Its output is far larger than a pipe, so it is still running.
    let mut lines = child.stdout();
    assert!(lines.any(|line| line.contains("driver mounts")));
    assert_eq!(child.stop(Signal::KILL).code(), None);
    assert_eq!(mounts(), before);
    assert!(!Path::new("/run/csilab").exists() && support::entries(scratch.path()).is_empty());
}

#[test]
#[cfg(target_os = "linux")]
fn an_ordinary_user_gets_real_mounts_and_the_same_trace() {
    use std::os::unix::fs::{MetadataExt, PermissionsExt};
    use std::os::unix::process::CommandExt;

    // Another user may not be able to reach the build directory.
    let directory = tempfile::tempdir().unwrap();
    let binary = directory.path().join("csilab");
    Finished::of(program("cp").arg(env!("CARGO_BIN_EXE_csilab")).arg(&binary)).assert(0, &[]);
    fs::set_permissions(directory.path(), fs::Permissions::from_mode(0o777)).unwrap();
    let mut user = program(&binary);
    if binary.metadata().unwrap().uid() == 0 {
        user.uid(65534).gid(65534);
    }
    let traces = [(&mut user, "user.jsonl"), (&mut csilab(), "own.jsonl")].map(|(command, trace)| {
        let arguments =
            ["run", "move-between-nodes", "local-fsgroup", "block-lifecycle", "--mounts", "kernel", "--trace", trace];
        Finished::of(command.args(arguments).current_dir(&directory)).assert(0, &["3 passed"]);
        fs::read(directory.path().join(trace)).unwrap()
    });
    assert!(traces[0] == traces[1]);
}
