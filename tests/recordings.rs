//! The emulator against what a real Kubernetes 1.34.3 did.

mod support;

use csilab::{Mounts, Runner, sandbox};
use support::compare::differences;
use support::{builtin, entries, in_memory, stem, trace_of};

fn assert_all_match(mounts: Mounts) {
    let recordings = entries("tests/recordings");
    assert_eq!(recordings.len(), entries("scenarios/recordings").len(), "each recorded scenario has its recording");
    let mismatches = recordings.iter().flat_map(|path| {
        let outcome = Runner::new().mounts(mounts).invariants(false).run(&builtin(stem(path))).unwrap();
        assert_eq!(outcome.mounts(), mounts);
        let found = differences(&std::fs::read_to_string(path).unwrap(), &trace_of(&outcome));
        found.into_iter().map(move |difference| format!("{}: {difference}", stem(path)))
    });
    let mismatches: Vec<String> = mismatches.collect();
    assert!(mismatches.is_empty(), "{}", mismatches.join("\n"));
}

#[test]
fn every_recording_matches_in_memory() {
    assert_all_match(Mounts::Memory);
}

#[test]
fn every_recording_matches_on_the_kernel() {
    sandbox::with_real_mounts(|| assert_all_match(Mounts::Kernel));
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
