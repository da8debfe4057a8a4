//! `csilab explore`, as users call it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use csilab::{Bug, Excuse, KnownFlaw, Scenario};
use rustix::process::Signal;
use tempfile::TempDir;

use crate::support::{Finished, Running, builtin, csilab, entries, in_memory, stem};

/// Whether the stage comes before the deletion depends on the phase of the kubelet's status report.
const RACY: &str = "
secrets: {creds: {token: open-sesame}}
volumes: {data: {nodeStageSecret: creds}, spare: {}}
steps:
  - createPod: {name: bystander, volumes: [spare]}
  - createPod: {name: web, volumes: [data]}
  - inspect: early
  - sleep: 7s
  - expect: {call: NodeStageVolume, volume: data}
  - deletePod: web
";

fn explore(directory: &Path, arguments: &str) -> Finished {
    Finished::of(csilab().arg("explore").args(arguments.split_whitespace()).current_dir(directory))
}

fn directory_with(name: &str, text: &str) -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join(name), text).unwrap();
    directory
}

fn scenarios_in(directory: PathBuf) -> Vec<PathBuf> {
    entries(directory).into_iter().filter(|path| path.extension().is_some_and(|ending| ending == "yaml")).collect()
}

fn steps(text: &str) -> usize {
    text.lines().filter(|line| line.starts_with("  - ")).count()
}

fn passes(text: &str) -> bool {
    let outcome = in_memory().run(&Scenario::from_yaml("finding", text).unwrap()).unwrap();
    assert_eq!(outcome.skipped(), None);
    outcome.passed()
}

/// The number at the start of the table's row for an outcome.
fn runs_with(finished: &Finished, outcome: &str) -> u64 {
    let row = finished.text.lines().find(|line| line.contains('%') && line.ends_with(outcome));
    row.map_or(0, |row| row.split_whitespace().next().unwrap().parse().unwrap())
}

/// Searches a batch at a time, so that a common bug costs few runs and has few samples to shrink.
fn assert_is_found(bug: Bug) {
    let directory = tempfile::tempdir().unwrap();
    let mut batches =
        (0..20_000).step_by(10).map(|first| format!("--bug {bug} --seed {first} --seeds 10 --out out -j1"));
    let found = batches.find_map(|batch| Some(explore(directory.path(), &batch)).filter(|end| end.status != Some(0)));
    found.expect("20,000 seeds find it").assert(1, &[]);

    assert!(directory.path().join(format!("out/{bug}.yaml")).exists());
    for path in scenarios_in(directory.path().join("out")) {
        let text = fs::read_to_string(&path).unwrap();
        assert!(steps(&text) <= 10 && text.contains("\nseed: "), "{text}");
        Finished::of(csilab().arg("run").arg(&path)).assert(1, &["FAIL"]);
        assert!(passes(&text.replace(&format!("bugs: [{bug}]\n"), "")), "{text}");
        assert!(fs::read_to_string(path.with_extension("html")).unwrap().contains(r#""type":"violation""#));
    }
}

#[test]
fn it_finds_and_shrinks_the_first_four_founding_bugs() {
    Bug::ALL[..4].iter().copied().for_each(assert_is_found);
}

#[test]
fn it_finds_and_shrinks_the_other_founding_bugs() {
    Bug::ALL[4..8].iter().copied().for_each(assert_is_found);
}

#[test]
fn each_switch_is_one_finding_though_two_have_one_symptom() {
    let directory = tempfile::tempdir().unwrap();
    let finished =
        explore(directory.path(), "--bug eager-csi-client --bug reconstruct-wrong-path --seed 120 --seeds 40");
    finished.assert(1, &["new findings: 2"]);
    let names =
        Vec::from_iter(scenarios_in(directory.path().join("findings")).iter().map(|path| stem(path).to_owned()));
    assert_eq!(names, ["eager-csi-client", "reconstruct-wrong-path"]);
}

#[test]
fn with_no_switch_it_finds_only_known_flaws_and_writes_nothing() {
    let directory = tempfile::tempdir().unwrap();
    explore(directory.path(), "--seeds 300").assert(0, &["300 runs, 0 failed; new findings: 0", "known flaw "]);
    assert_eq!(entries(directory.path()), Vec::<PathBuf>::new());
}

#[test]
fn known_flaws_are_written_on_request_and_must_occur() {
    let directory = tempfile::tempdir().unwrap();
    explore(directory.path(), "restart-before-unstage --seeds 1 --known").assert(0, &["known flaws: 1"]);
    let text = fs::read_to_string(directory.path().join("findings/known-restart-forgets-volume.yaml")).unwrap();
    assert!(text.contains("violates: [") && steps(&text) <= 6 && passes(&text), "{text}");
}

#[test]
fn each_known_flaw_has_a_scenario_that_shows_it_and_a_place_in_the_docs() {
    let page = include_str!("../docs/known-flaws.md");
    for flaw in KnownFlaw::ALL {
        let outcome = in_memory().run(&builtin(&format!("known-{flaw}"))).unwrap();
        let excuses: Vec<_> = outcome.violations().iter().map(|violation| violation.excuse).collect();
        assert!(outcome.passed() && excuses.contains(&Some(Excuse::KnownFlaw(*flaw))), "{outcome}");
        assert!(page.contains(&format!("known-flaws/known-{flaw}.yaml")), "{flaw}");
    }
}

#[test]
fn a_race_is_counted_by_outcome_and_shrunk_to_a_file_that_always_fails() {
    let directory = directory_with("racy.yaml", RACY);
    let finished = explore(directory.path(), "racy.yaml --seeds 20");
    finished.assert(1, &["findings/step-5-fails.yaml"]);
    let (passed, failed) = (runs_with(&finished, "passed"), runs_with(&finished, "FAIL step 5 fails"));
    assert!(passed > 0 && failed > 0 && passed + failed == 20, "{}", finished.text);

    // Without the pod or the sleep the last step would fail too, but under every schedule.
    let text = fs::read_to_string(directory.path().join("findings/step-5-fails.yaml")).unwrap();
    assert!(steps(&text) == 3 && text.contains("name: web") && !text.contains("spare") && !passes(&text), "{text}");
    let seed = finished.text.lines().find(|line| line.ends_with("step 5 fails")).unwrap().split_whitespace().nth(3);
    let replay = ["run", "racy.yaml", "--seed", seed.unwrap()];
    Finished::of(csilab().args(replay).current_dir(&directory)).assert(1, &["step 5 failed"]);
}

#[test]
fn no_finding_holds_a_secret_that_its_failure_does_not_need() {
    let text = RACY.replace("  - sleep: 7s\n", "  - sleep: 15s\n  - expect: {pod: web, is: Gone}\n");
    let directory = directory_with("wrong.yaml", &text);
    let finished = explore(directory.path(), "wrong.yaml --seeds 2");
    finished.assert(1, &["100.00%"]);
    let written = entries(directory.path().join("findings")).into_iter().map(|path| fs::read_to_string(path).unwrap());
    let all = written.collect::<String>() + &finished.text;
    assert!(all.contains("token") && !all.contains("open-sesame"));
}

#[test]
fn a_sweep_tries_every_mishap_at_every_call_and_pause_point() {
    let text = "{driver: {attachRequired: false}, volumes: {data: {}}, steps: [createPod: {name: web, volumes: [data]}, sleep: 5s]}";
    let directory = directory_with("small.yaml", text);
    let cases = explore(directory.path(), "small.yaml --sweep --print").text;
    for place in ["before NodeStageVolume #1", "after NodeUnstageVolume #1", "after NodeGetCapabilities #3"] {
        for mishap in ["Internal", "DeadlineExceeded", "kubelet kill", "driver kill", "power cut"] {
            assert!(cases.contains(&format!("# {mishap} {place}\n")), "{mishap} {place}");
        }
    }
    assert!(cases.contains("# power cut at during-metadata-write #2\n"));
    // A wait that runs out is printed as a sleep, so this shows that every kill landed where it was meant to.
    assert_eq!(cases.matches("hold: sweep").count(), cases.matches("await: {held: sweep}").count());

    let finished = explore(directory.path(), "small.yaml --sweep");
    finished.assert(0, &[&format!("{} runs, 0 failed", cases.matches("--- #").count()), "restart-forgets-volume"]);
}

#[test]
fn a_sweep_finds_a_bug_that_the_scenario_alone_does_not_show() {
    let text = "{volumes: {data: {}}, steps: [createPod: {name: web, volumes: [data]}, sleep: 1s]}";
    let directory = directory_with("small.yaml", text);
    explore(directory.path(), "small.yaml --bug attach-error-swallowed --seeds 3").assert(0, &[]);
    let finished = explore(directory.path(), "small.yaml --bug attach-error-swallowed --sweep --shard 0/10");
    finished.assert(1, &["Internal before ControllerPublishVolume #1", "attach-error-swallowed.yaml"]);
}

#[test]
fn the_result_depends_on_neither_the_jobs_nor_the_host() {
    let results = ["-j1", "-j3", "-j2 --mounts kernel"].map(|options| {
        let directory = directory_with("racy.yaml", RACY);
        let arguments = format!("explore racy.yaml --seeds 8 {options}");
        let printed = Finished::of(csilab().args(arguments.split(' ')).current_dir(&directory)).stdout;
        let files = scenarios_in(directory.path().join("findings"));
        let files = files.iter().map(|path| format!("{}\n{}", stem(path), fs::read_to_string(path).unwrap()));
        printed + &files.collect::<String>()
    });
    assert!(results[0].contains("shrunk") && results[0] == results[1] && results[0] == results[2], "{results:#?}");
}

#[test]
fn shards_split_the_seeds_whether_they_count_from_0_or_from_1() {
    let workloads = |options: &str| -> Vec<String> {
        let text = explore(Path::new("."), &format!("--print --seed 5 --seeds 7 {options}")).text;
        text.split("--- # ").skip(1).map(String::from).collect()
    };
    let mut all = workloads("");
    all.sort();
    assert_eq!(all.len(), 7);
    for indices in [0..3, 1..4] {
        let mut parts: Vec<String> = indices.flat_map(|index| workloads(&format!("--shard {index}/3"))).collect();
        parts.sort();
        assert_eq!(parts, all);
    }
}

#[test]
fn a_printed_workload_is_a_scenario_and_owes_nothing_to_the_switches() {
    let plain = explore(Path::new("."), "--print --seeds 40").text;
    assert_eq!(plain.matches("--- # ").count(), 40);
    for text in plain.split("--- # ").skip(1) {
        assert!(passes(text.split_once('\n').unwrap().1), "{text}");
    }
    // This switch changes no timing, so the same guesses succeed.
    let switched = explore(Path::new("."), "--print --seeds 40 --bug cleanup-error-masks-rpc-error").text;
    assert_eq!(switched.replace("bugs: [cleanup-error-masks-rpc-error]\n", ""), plain);
}

#[test]
fn ctrl_c_keeps_what_was_found() {
    let directory = directory_with("racy.yaml", RACY);
    let mut command = csilab();
    command.args(["explore", "racy.yaml", "--time", "10m"]).current_dir(&directory);
    let mut child = Running::start(command.stdout(Stdio::null()).stderr(Stdio::piped()));
    let mut notes = child.stderr();
    let first = notes.next().unwrap();
    assert!(first.starts_with("first failure: seed "), "{first}");

    let (status, rest) = (child.stop(Signal::INT), notes.collect::<String>());
    assert!(status.code() == Some(1) && rest.contains("interrupted after"), "{rest}");
    assert_eq!(steps(&fs::read_to_string(directory.path().join("findings/step-5-fails.yaml")).unwrap()), 3);
}

#[test]
fn the_time_limit_ends_an_endless_search() {
    explore(tempfile::tempdir().unwrap().path(), "--time 0s").assert(0, &["\n1 runs, 0 failed"]);
}

#[test]
fn bad_usage_is_refused_before_any_run() {
    let directory = directory_with("file", "");
    for (arguments, cause) in [
        ("--shard 4/3", "I cannot be greater than N"),
        ("--shard 0/0", "at least one share"),
        ("--shard half", "such as 2/8"),
        ("--seeds 0", "--seeds"),
        ("--time 5", "is not a duration"),
        ("--sweep", "<PATH>"),
        ("--bug nothing", "eager-csi-client"),
        ("missing.yaml", "no such file"),
        ("--out file/inside", "cannot write file/inside"),
    ] {
        explore(directory.path(), arguments).assert(2, &[cause]);
    }
    explore(directory.path(), "--seed 18446744073709551615 --seeds 5").assert(0, &["\n1 runs"]);
}
