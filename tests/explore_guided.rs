//! `csilab explore --guided`, and its corpus.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use csilab::Scenario;
use serde_json::Value;

use crate::support::{Finished, csilab, entries, in_memory, stem};

const OWN: &str = "
secrets: {login: {password: open-sesame}}
volumes: {ledger: {nodeStageSecret: login}}
steps:
  - createPod: {name: books, volumes: [ledger]}
  - await: {pod: books, is: Running}
  - expect: {call: NodeStageVolume, exactly: 7}
  - deletePod: books
  - await: {pod: books, is: Gone}
";

fn guided(directory: &Path, arguments: &str) -> Finished {
    Finished::of(csilab().args(["explore", "--guided"]).args(arguments.split_whitespace()).current_dir(directory))
}

fn learnt(finished: &Finished) -> Value {
    serde_json::from_str::<Value>(&finished.stdout).unwrap()["searches"][0]["guided"].clone()
}

fn texts(directory: &Path) -> Vec<String> {
    entries(directory).iter().map(|path| fs::read_to_string(path).unwrap()).collect()
}

#[test]
fn the_seed_picks_the_search_and_the_jobs_do_not() {
    let [one, three, other] = ["--seed 4 -j1", "--seed 4 -j3", "--seed 5 -j3"].map(|options| {
        let directory = tempfile::tempdir().unwrap();
        let finished = guided(directory.path(), &format!("--seeds 60 --corpus corpus {options}"));
        finished.assert(0, &["\n60 runs, 0 failed", "states were reached"]);
        (finished.stdout, texts(&directory.path().join("corpus")))
    });
    assert_eq!(one, three);
    assert_ne!(one.1, other.1);
}

/// Whatever the states are blind to, guidance then costs only its own share of the time.
#[test]
fn it_plays_the_workloads_of_an_unguided_search_too() {
    let directory = tempfile::tempdir().unwrap();
    guided(directory.path(), "--seed 4 --seeds 30 --corpus corpus").assert(0, &[]);
    let seed_of = |text: &str| text.lines().find_map(|line| line.strip_prefix("seed: ")?.parse::<u64>().ok());
    let seeds = BTreeSet::from_iter(texts(&directory.path().join("corpus")).iter().filter_map(|text| seed_of(text)));
    let played = seeds.range(4_000_000_000..4_000_000_030).count();
    assert!((15..30).contains(&played), "{seeds:?}");
}

#[test]
fn a_search_goes_on_from_its_corpus_and_skips_what_is_damaged() {
    let directory = tempfile::tempdir().unwrap();
    let (path, corpus) = (directory.path(), directory.path().join("corpus"));
    let first = learnt(&guided(path, "--seeds 25 --corpus corpus --bug block-path-lost --format json"));
    let before = texts(&corpus);
    assert_eq!(first["saved"], before.len());
    assert!(before.iter().all(|text| !text.contains("bugs")), "the options are no part of a workload");
    Finished::of(csilab().args(["run", "--mounts", "memory"]).arg(&corpus)).assert(0, &[" 0 failed"]);

    fs::write(corpus.join("cut.yaml"), "steps:\n  - createPod: {name: ").unwrap();
    fs::write(corpus.join("binary.yaml"), [0xff, 0xfe, 0]).unwrap();
    let second = guided(path, "--seeds 1 --corpus corpus --format json");
    second.assert(0, &["warning: skipped corpus/cut.yaml", "warning: skipped corpus/binary.yaml", "\"runs\": 1,"]);
    assert_eq!(learnt(&second)["given"], before.len());
    assert!(learnt(&second)["states"].as_u64() >= first["states"].as_u64(), "{}", second.text);
    assert!(entries(&corpus).len() >= before.len() + 2);
}

#[test]
fn shards_search_apart_and_share_the_runs() {
    let directory = tempfile::tempdir().unwrap();
    let [first, second] = [1, 2].map(|shard| {
        guided(directory.path(), &format!("--seeds 10 --shard {shard}/2 --corpus {shard}")).assert(0, &["\n5 runs"]);
        Vec::from_iter(entries(directory.path().join(shard.to_string())).iter().map(|path| stem(path).to_owned()))
    });
    assert!(!first.is_empty() && first.iter().all(|name| !second.contains(name)), "{first:?} {second:?}");
}

#[test]
fn a_users_scenario_seeds_the_search_without_its_checks_or_its_secrets() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("own.yaml"), OWN).unwrap();
    guided(directory.path(), "own.yaml --seeds 40 --corpus corpus").assert(0, &["started from 1 scenario(s)"]);
    let texts = texts(&directory.path().join("corpus"));
    assert!(texts.iter().filter(|text| text.contains("ledger")).count() > 1, "nothing went on from it");
    assert!(texts.iter().all(|text| !text.contains("open-sesame") && !text.contains("exactly")));
}

#[test]
fn a_failing_file_in_the_corpus_is_a_finding() {
    let directory = tempfile::tempdir().unwrap();
    fs::create_dir(directory.path().join("corpus")).unwrap();
    let text = "driver: {attachRequired: false}\nvolumes: {data: {}}\nsteps: [createPod: {name: web, volumes: [data]}]";
    fs::write(directory.path().join("corpus/plain.yaml"), text).unwrap();
    guided(directory.path(), "--seeds 1 --corpus corpus --bug no-device-mount-without-attach")
        .assert(1, &["first failure: plain", "findings/no-device-mount-without-attach.yaml"]);
}

/// One generated workload in five hundred shows this bug, which needs a timeout and a deletion within its back-off.
#[test]
fn it_aims_faults_at_the_calls_that_it_has_seen() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("own.yaml"), OWN).unwrap();
    let search =
        |seed| guided(directory.path(), &format!("own.yaml --bug uncertain-mount-forgotten --seed {seed} --seeds 30"));
    let found = (0..10).map(search).find(|finished| finished.status != Some(0));
    found.expect("300 runs find it").assert(1, &["findings/uncertain-mount-forgotten.yaml"]);
}

#[test]
fn the_summary_says_what_was_never_reached() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("own.yaml"), OWN).unwrap();
    // It ends after its first case.
    let missed = learnt(&guided(directory.path(), "own.yaml --time 0s --format json"))["neverReached"].clone();
    assert_eq!(missed["a volume of the kind"], serde_json::json!(["raw block", "inline", "local"]));
    let calls = missed["a call of"].to_string();
    assert!(calls.contains("CreateSnapshot") && !calls.contains("NodeStageVolume"), "{calls}");
    assert!(missed["a kubelet kill during"].to_string().contains("NodeStageVolume"), "{missed}");
}

#[test]
fn what_a_run_reaches_as_it_settles_or_fails_counts_as_reached() {
    let directory = tempfile::tempdir().unwrap();
    let text = "driver: {attachRequired: false}\nvolumes: {data: {}}\nsteps: [createPod: {name: web, volumes: [data]}]";
    fs::write(directory.path().join("own.yaml"), text).unwrap();
    for (option, status) in [("", 0), ("--bug no-device-mount-without-attach", 1)] {
        let finished = guided(directory.path(), &format!("own.yaml --time 0s --format json {option}"));
        finished.assert(status, &[]);
        let calls = learnt(&finished)["neverReached"]["a call of"].to_string();
        assert!(calls.contains("CreateSnapshot") && !calls.contains("NodePublishVolume"), "{calls}");
    }
}

#[test]
fn it_works_with_a_real_driver() {
    let (directory, driver) = (tempfile::tempdir().unwrap(), env!("CARGO_BIN_EXE_csilab"));
    let driver =
        format!("{driver} serve --mounts kernel --node-id {{node}} --state-dir {{shared}} --endpoint {{endpoint}}");
    fs::write(directory.path().join("own.yaml"), OWN).unwrap();
    let mut command = csilab();
    command.args("explore --guided own.yaml --seeds 20 --corpus corpus --driver-cmd".split(' ')).arg(driver);
    Finished::of(command.current_dir(&directory)).assert(0, &["20 runs, 0 failed", "states were reached"]);
    let saved = texts(&directory.path().join("corpus"));
    assert!(!saved.is_empty() && saved.iter().all(|text| !text.contains("open-sesame")));
}

#[test]
fn bad_usage_is_refused_before_any_run() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("file"), "").unwrap();
    guided(directory.path(), "--corpus file/inside").assert(2, &["cannot write file/inside"]);
    guided(directory.path(), "lifecycle --sweep").assert(2, &["cannot be used with"]);
    Finished::of(csilab().args(["explore", "--corpus", "corpus"]).current_dir(&directory)).assert(2, &["--guided"]);
}

/// Each file is a shrunk run in which a known flaw does its harm in an unusual way. Its name begins with the flaw's.
#[test]
fn a_known_flaw_is_recognised_in_its_rarer_forms() {
    for path in entries("tests/explored") {
        let outcome = in_memory().run(&Scenario::from_file(&path).unwrap()).unwrap();
        let is_named = outcome.known_flaws().iter().any(|flaw| stem(&path).starts_with(flaw.name()));
        assert!(outcome.passed() && is_named, "{}: {outcome}", path.display());
    }
}
