//! From a symptom to a search, and on to reports for programs.

use std::fs;
use std::path::Path;

use csilab::{KnownFlaw, Scenario};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Finished, csilab, entries, in_memory};

fn cases() -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    for path in entries("tests/cases/daily-use") {
        fs::copy(&path, directory.path().join(path.file_name().unwrap())).unwrap();
    }
    directory
}

fn command(directory: impl AsRef<Path>, arguments: &str) -> Finished {
    Finished::of(csilab().args(arguments.split(' ')).current_dir(directory).env_remove("CLICOLOR_FORCE"))
}

/// Also holds `docs/ci.md` to naming each field.
#[track_caller]
fn document(directory: impl AsRef<Path>, arguments: &str, status: i32) -> Value {
    fn assert_documented(value: &Value) {
        for (key, field) in value.as_object().into_iter().flatten() {
            assert!(include_str!("../docs/ci.md").contains(&format!("`{key}`")), "{key}");
            assert_documented(field);
        }
        value.as_array().into_iter().flatten().for_each(assert_documented);
    }
    let finished = command(directory, &format!("{arguments} --format json"));
    finished.assert(status, &[]);
    let document: Value = serde_json::from_str(&finished.stdout).unwrap();
    assert_eq!((&document["version"], document["command"].as_str()), (&json!(1), arguments.split(' ').next()));
    assert_documented(&document);
    document
}

#[test]
fn run_plays_many_seeds_and_reports_each_scenario_once() {
    let directory = cases();
    command(&directory, "run flaky.yaml").assert(0, &["s virtual"]);
    let finished = command(&directory, "run flaky.yaml late-registration --seeds 40 --mounts memory");
    finished.assert(1, &[" of 40 seeds failed", "--seed 1", "1 passed, 1 failed"]);
    assert_eq!(finished.text.matches("FAIL  ").count(), 1);

    let run = &document(&directory, "run flaky.yaml --seeds 2", 1)["scenarios"][0];
    assert_eq!(run["seeds"], json!({"played": 2, "failed": 1, "firstFailed": 1}));
    let failure = ["step", "line", "knownFlaw"].map(|key| &run["failure"][key]);
    assert_eq!(json!(failure), json!([6, 9, "lost-metadata-blocks-unmount"]));
}

#[test]
fn explore_takes_several_scenarios_and_no_finding_replaces_another() {
    let directory = cases();
    let finished = command(&directory, "explore flaky.yaml other.yaml late-registration --seeds 4 --junit -");
    finished.assert(1, &["3 of 3 scenarios explored, 2 with failures"]);
    let count = |text| finished.stdout.matches(text).count();
    assert_eq!((count("<testcase "), count("<failure ")), (3, 2), "{}", finished.stdout);

    // The same finding again takes no new name, and another does.
    fs::write(directory.path().join("third.yaml"), fs::read(directory.path().join("other.yaml")).unwrap()).unwrap();
    let searches = &document(&directory, "explore other.yaml third.yaml --seeds 4", 1)["searches"];
    assert_ne!(searches[0]["findings"][0]["path"], searches[1]["findings"][0]["path"]);
    assert_eq!(entries(directory.path().join("findings")).len(), 2 * 3);
}

#[test]
fn a_sweep_under_a_second_seed_finds_what_the_first_misses() {
    let directory = cases();
    let search = &document(&directory, "explore plain-reboot.yaml --sweep --seeds 2 --shard 0/3", 0)["searches"][0];
    let row =
        search["outcomes"].as_array().unwrap().iter().find(|it| it["knownFlaw"] == "lost-metadata-blocks-unmount");
    assert!(row.unwrap()["first"].as_str().unwrap().contains("seed 1"), "{search}");
}

#[test]
fn the_file_for_a_known_flaw_shows_its_harm() {
    let directory = cases();
    command(&directory, "explore restart-before-unstage --seeds 1").assert(0, &["--known writes them"]);
    command(&directory, "explore reboot-sleep-delete.yaml --sweep --known").assert(0, &[]);
    let file = directory.path().join("findings/known-lost-metadata-blocks-unmount.yaml");
    let outcome = in_memory().run(&Scenario::from_file(file).unwrap()).unwrap();
    // A milder run of that sweep leaves only a file.
    let leaks = outcome.violations().iter().any(|it| it.invariant == csilab::Invariant::NoLeakedMounts);
    assert!(outcome.passed() && leaks, "{outcome}");
}

#[test]
fn check_list_and_doctor_speak_json_too() {
    let directory = tempfile::tempdir().unwrap();
    command(&directory, "init").assert(0, &[]);
    let check = document(&directory, "check keeps-data --driver driver.yaml", 0);
    assert_eq!((&check["driver"]["name"], &check["counts"]["passed"]), (&json!("mock.csilab.test"), &json!(1)));
    assert_eq!(document(".", "doctor", 0)["checks"][0]["ok"], true);
    assert_eq!(document(".", "list multi-attach", 0)["items"][0]["kind"], "symptom");
    let runs = &document(".", "run tests/cases/verdicts/unused-rule.yaml known-late-call", 0)["scenarios"];
    assert_eq!((&runs[0]["unusedRules"][0]["line"], &runs[1]["violations"][0]["excused"]), (&json!(5), &json!(true)));
}

#[test]
fn a_dash_is_standard_output_for_one_report_alone() {
    let directory = tempfile::tempdir().unwrap();
    for (arguments, start) in [
        ("run late-registration --trace -", "{\"t\":"),
        ("run late-registration --junit -", "<?xml"),
        ("run late-registration --html -", "<!doctype"),
        ("explore restart-before-unstage --seeds 1 --known --out -", "--- # known-"),
    ] {
        let finished = command(&directory, arguments);
        finished.assert(0, &["0 failed"]);
        assert!(finished.stdout.starts_with(start) && !finished.stdout.contains("0 failed"), "{arguments}");
    }
    command(&directory, "run --junit - --format json").assert(2, &["cannot both have standard output"]);
    assert!(entries(directory.path()).is_empty());
}

#[test]
fn junit_tells_scenarios_of_one_name_apart() {
    let directory = cases();
    for folder in ["a", "b"] {
        fs::create_dir(directory.path().join(folder)).unwrap();
        fs::copy(directory.path().join("other.yaml"), directory.path().join(folder).join("same.yaml")).unwrap();
    }
    command(&directory, "run a b --junit -").assert(1, &[r#"name="a/same""#, r#"name="b/same""#, "web to be Running"]);
}

#[test]
fn a_trace_gives_the_page_that_its_run_gave() {
    let directory = cases();
    for (scenario, explains) in
        [("flaky.yaml --seed 1", "known flaw"), ("other.yaml", "to be Running"), ("known-late-call", "late-call")]
    {
        command(&directory, &format!("run {scenario} --trace t.jsonl --html run.html"));
        let pages = [
            fs::read_to_string(directory.path().join("run.html")).unwrap(),
            command(&directory, "report t.jsonl --html -").stdout,
        ];
        let [played, read] = pages.map(|page| {
            let data = page.split_once(r#"type="application/json""#).unwrap().1.split_once('>').unwrap().1;
            let runs: Value = serde_json::from_str(data.split_once("</script>").unwrap().0).unwrap();
            runs[0]["verdict"].as_str().unwrap().to_owned()
        });
        assert!(played == read && read.contains(explains), "{played}\n{read}");
    }
}

#[test]
fn colour_follows_the_usual_conventions() {
    for (variables, option, is_coloured) in [
        (&[][..], "auto", false),
        (&["CLICOLOR_FORCE"], "auto", true),
        (&["CLICOLOR_FORCE", "NO_COLOR"], "auto", false),
        (&["CLICOLOR_FORCE"], "never", false),
        (&["NO_COLOR"], "always", true),
    ] {
        let mut run = csilab();
        run.args(["run", "late-registration", "--color", option]).env_remove("NO_COLOR").env_remove("CLICOLOR_FORCE");
        let text = Finished::of(run.envs(variables.iter().map(|name| (name, "1")))).text;
        assert_eq!(text.contains("\x1b[32mPASS"), is_coloured, "{variables:?} {option}");
    }
}

#[test]
fn what_people_see_leads_to_scenarios_and_flaws() {
    for (words, finds) in [
        ("Terminating", "lost-metadata-blocks-unmount"),
        ("Multi-Attach error", "move-between-nodes"),
        ("not found in the list of registered CSI drivers", "late-registration"),
        ("orphaned pod", "corrupt-metadata-at-restart"),
        ("empty volume after a reboot", "survives-a-reboot"),
        ("leaked volume", "restart-leaks-volume"),
        ("zebra", "try fewer"),
    ] {
        let finished = command(".", &format!("list {words}"));
        finished.assert(0, &[finds]);
        assert!(finished.text.lines().count() < 50, "{words}");
    }
    for flaw in KnownFlaw::ALL {
        let shown = command(".", &format!("show {flaw}"));
        shown.assert(0, &["# Harm: ", "# What to do: "]);
        Scenario::from_yaml("shown", &shown.stdout).unwrap();
    }
}
