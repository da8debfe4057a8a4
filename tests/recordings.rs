//! The emulator against what real releases of Kubernetes did.

use csilab::{Mounts, Release, Runner, sandbox};

use crate::support::compare::differences;
use crate::support::{builtin, entries, in_memory, stem, trace_of, traces};

fn assert_all_match_on_the_kernel() {
    let recordings = traces("tests/recordings");
    assert_eq!(recordings.len(), entries("scenarios/recordings").len(), "each recorded scenario has its recording");
    let mismatches = recordings.iter().flat_map(|path| {
        let outcome = Runner::new().mounts(Mounts::Kernel).invariants(false).run(&builtin(stem(path))).unwrap();
        assert_eq!(outcome.mounts(), Mounts::Kernel);
        let found = differences(&std::fs::read_to_string(path).unwrap(), &trace_of(&outcome));
        found.into_iter().map(move |difference| format!("{}: {difference}", stem(path)))
    });
    let mismatches: Vec<String> = mismatches.collect();
    assert!(mismatches.is_empty(), "{}", mismatches.join("\n"));
}

#[test]
fn every_recording_of_the_default_release_matches_on_the_kernel() {
    sandbox::with_real_mounts(assert_all_match_on_the_kernel);
}

/// Each line of the index is a recording, and the releases on which a real run agreed with it.
fn index() -> impl Iterator<Item = (&'static str, Release)> {
    let rows = include_str!("recordings/releases.tsv").lines().map(|line| line.split_once('\t').unwrap());
    rows.flat_map(|(file, releases)| releases.split(' ').map(move |release| (file, release.parse().unwrap())))
}

fn assert_match_on(is_chosen: impl Fn(Release) -> bool) {
    let mismatches = index().filter(|(_, release)| is_chosen(*release)).flat_map(|(file, release)| {
        let name = file.trim_start_matches("releases/").split(['@', '.']).next().unwrap();
        let outcome = in_memory().kubernetes(release).invariants(false).run(&builtin(name)).unwrap();
        let recording = std::fs::read_to_string(format!("{}/tests/recordings/{file}", env!("CARGO_MANIFEST_DIR")));
        let found = differences(&recording.unwrap(), &trace_of(&outcome));
        found.into_iter().map(move |difference| format!("{file} on {release}: {difference}"))
    });
    let mismatches: Vec<String> = mismatches.collect();
    assert!(mismatches.is_empty(), "{}", mismatches.join("\n"));
}

#[test]
fn every_recording_matches_on_the_oldest_releases() {
    assert_match_on(|release| release < Release::V1_32);
}

#[test]
fn every_recording_matches_on_the_newer_releases() {
    assert_match_on(|release| release >= Release::V1_32);
}

#[test]
fn the_index_has_every_recording_and_forty_for_each_release() {
    for path in traces("tests/recordings").iter().chain(&traces("tests/recordings/releases")) {
        assert!(index().any(|(file, _)| path.ends_with(file)), "{}", path.display());
    }
    for release in Release::ALL {
        assert!(index().filter(|(_, of)| of == release).count() >= 40, "{release}");
    }
}

#[test]
fn the_comparison_notices_each_kind_of_difference() {
    let recording = include_str!("recordings/publish-uncertain-then-delete.jsonl");
    let trace = trace_of(&in_memory().invariants(false).run(&builtin("publish-uncertain-then-delete")).unwrap());
    for (old, new) in [
        ("\"code\":\"Unavailable\"", "\"code\":\"Aborted\""),
        ("SINGLE_NODE_WRITER", "MULTI_NODE_MULTI_WRITER"),
        ("NodeUnstageVolume", "NodeGetCapabilities"),
        ("SetUp failed", "Setup failed"),
        ("mount rw", "mount ro"),
        ("\"volumesInUse\":[]", "\"volumesInUse\":[\"x\"]"),
        ("\"plugin_registered\":true", "\"plugin_registered\":false"),
        ("\"passed\":true", "\"passed\":false"),
        ("{\"t\":16.", "{\"t\":18."),
    ] {
        assert!(trace.contains(old), "{old}");
        assert!(!differences(recording, &trace.replace(old, new)).is_empty(), "{new} went unnoticed");
    }
}
