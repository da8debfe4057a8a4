//! `--kubernetes`, the table of behaviours, and `csilab releases`.

use std::fs;

use csilab::{Behaviour, KnownFlaw, Lab, Release, Scenario};
use serde_json::{Value, json};

use crate::support::{Finished, builtin, csilab, in_memory, trace_of};

fn command(arguments: &str) -> Finished {
    Finished::of(csilab().args(arguments.split_whitespace()))
}

fn json_of(arguments: &str) -> Value {
    serde_json::from_str(&command(&format!("{arguments} --format json")).stdout).unwrap()
}

#[test]
fn each_behaviour_is_what_changes_the_ending_of_its_scenario_and_has_a_place_in_the_docs() {
    let (table, page) = (json_of("releases releases"), include_str!("../docs/releases.md"));
    assert_eq!(table["scenarios"].as_array().unwrap().len(), Behaviour::ALL.len());
    for behaviour in Behaviour::ALL {
        let (since, change) = (behaviour.since(), behaviour.upstream_change());
        let row = table["scenarios"].as_array().unwrap().iter().find(|row| row["name"] == behaviour.name()).unwrap();
        let cell = &row["releases"][Release::ALL.iter().position(|it| *it == since).unwrap()];
        let causes: Vec<_> = cell["changedBy"].as_array().unwrap().iter().map(|it| &it["name"]).collect();
        assert!(cell["result"] == "passed" && causes.contains(&&json!(behaviour.name())), "{row}");
        assert!(page.contains(&format!("| {since} | `{behaviour}` | {change} |")), "{behaviour}");
    }
}

#[test]
fn a_flaw_shows_on_the_releases_in_its_range_and_on_no_other() {
    let limited = KnownFlaw::ALL.iter().filter(|flaw| Release::ALL.iter().any(|it| !flaw.releases().contains(it)));
    assert_eq!(limited.clone().count(), 4);
    for flaw in limited {
        for release in Release::ALL {
            let outcome = in_memory().kubernetes(*release).run(&builtin(&format!("known-{flaw}"))).unwrap();
            assert_eq!(outcome.known_flaws().contains(flaw), flaw.releases().contains(release), "{outcome}");
        }
    }
}

#[test]
fn a_release_is_read_from_a_file_as_it_was_typed() {
    let release = |value: &str| {
        let scenario = Scenario::from_yaml("idle", &format!("kubernetes: {value}\nsteps: []"));
        scenario.map(|it| in_memory().run(&it).unwrap().kubernetes()).map_err(|error| error.to_string())
    };
    for value in ["1.30", "'1.30'", "\"1.30\"", "v1.30", "1.30.3", "v1.30.14-eks-1 # production"] {
        assert_eq!(release(value), Ok(Release::V1_30), "{value}");
    }
    assert_eq!(release(""), Ok(Release::V1_34));
    for value in ["1.3", "1.28", "1.37", "latest"] {
        let error = release(value).unwrap_err();
        assert!(error.contains("idle.yaml:1:") && error.contains(&format!("`{value}`")), "{error}");
        assert!(error.contains("1.29, 1.30, 1.31, 1.32, 1.33, 1.34, 1.35, 1.36"), "{error}");
    }
}

#[test]
fn the_option_overrules_the_key_and_every_report_names_the_release() {
    command("run registration-retried").assert(0, &["as Kubernetes 1.36.3"]);
    command("run no-stage --kubernetes 1.28").assert(2, &["1.29, 1.30"]);
    let arguments = "run registration-retried --kubernetes v1.31.9";
    command(arguments)
        .assert(1, &["as Kubernetes 1.31.4", "replay: csilab run registration-retried --kubernetes 1.31 "]);
    command(&format!("{arguments} --junit -")).assert(1, &[r#"name="kubernetes" value="1.31""#]);
    command(&format!("{arguments} --trace -"))
        .assert(1, &[r#""type":"kubernetes","release":"1.31.4","emulated":true"#]);
    assert_eq!(json_of(arguments)["scenarios"][0]["kubernetes"], "1.31");
}

#[test]
fn several_releases_are_played_in_one_run() {
    let report = json_of("run no-stage quiet-read-only-mount --kubernetes 1.29,1.36 --kubernetes 1.29");
    let runs: Vec<_> = report["scenarios"].as_array().unwrap().iter().map(|it| [&it["name"], &it["verdict"]]).collect();
    let wanted = json!([
        ["no-stage@1.29", "PASS"],
        ["no-stage@1.36", "PASS"],
        ["quiet-read-only-mount@1.29", "FAIL"],
        ["quiet-read-only-mount@1.36", "PASS"],
    ]);
    assert_eq!(json!(runs), wanted);
}

#[test]
fn a_lab_plays_the_release_of_its_runner_or_its_set_up() {
    let of = |lab: Result<Lab, _>| lab.unwrap().finish().unwrap();
    let outcome = of(Lab::with(in_memory(), "kubernetes: 1.30"));
    assert!(trace_of(&outcome).contains("1.30.3") && outcome.to_string().contains("Kubernetes 1.30.3"), "{outcome}");
    assert_eq!(of(Lab::with(in_memory().kubernetes(Release::V1_35), "kubernetes: 1.30")).kubernetes(), Release::V1_35);
}

#[test]
fn what_a_release_lacks_is_skipped_with_the_reason() {
    command("run attributes-classes --kubernetes 1.33").assert(0, &["SKIP", "1.33 has no attributes classes"]);
    let waits = "kubernetes: 1.31\nvolumes: {a: {}}\nsteps: [await: {claim: a, resize: NodeResizeInfeasible}]";
    let outcome = in_memory().run(&Scenario::from_yaml("waits", waits).unwrap()).unwrap();
    assert_eq!(outcome.skipped(), Some("Kubernetes 1.31 has no resize status NodeResizeInfeasible"));
}

#[test]
fn the_table_names_the_flaw_and_the_change_that_ends_it() {
    let parts =
        ["flaw 1  passed\n", "flaw 1: lost-metadata-blocks-unmount", "reconstruction-keeps-metadata", "#136603"];
    command("releases reboot-publish-error-then-delete").assert(0, &parts);
    command("releases registration-retried").assert(1, &["changes in 1.36 from failed to passed"]);
    command("releases known-restart-unmounts-deleted-claim publish-without-stage").assert(0, &["flaw 1  passed"]);
    command("releases").assert(0, &Vec::from_iter(Behaviour::ALL.iter().map(|it| it.name())));
}

#[test]
fn a_finding_carries_its_release() {
    let directory = tempfile::tempdir().unwrap();
    let arguments = "explore deleted-claim-still-mounts --kubernetes 1.30 --seeds 1 --known".split(' ');
    Finished::of(csilab().args(arguments).current_dir(&directory)).assert(0, &["Kubernetes 1.30.3 was emulated"]);
    let path = directory.path().join("findings/known-restart-unmounts-deleted-claim.yaml");
    let outcome = in_memory().run(&Scenario::from_yaml("found", &fs::read_to_string(path).unwrap()).unwrap()).unwrap();
    assert!(outcome.passed() && outcome.kubernetes() == Release::V1_30, "{outcome}");
}

#[test]
fn the_oldest_and_the_newest_release_explain_all_that_generated_workloads_break() {
    for release in ["1.29", "1.36"] {
        let report = json_of(&format!("explore --kubernetes {release} --seeds 60"));
        assert_eq!(["runs", "failed", "skipped"].map(|key| &report["searches"][0][key]), [60, 0, 0], "{report}");
    }
}

#[test]
fn tokens_among_the_secrets_are_masked_too() {
    let trace = trace_of(&in_memory().run(&builtin("tokens-in-secrets")).unwrap());
    assert!(trace.contains(r#""secrets":{"csi.storage.k8s.io/serviceAccount.tokens":"***"}"#), "{trace}");
    assert!(!trace.contains("expirationTimestamp"), "{trace}");
}
