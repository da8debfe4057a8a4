//! How fast runs are: against real kubelets, against the first release, and on more cores.

use std::fs;
use std::path::Path;

use crate::figure::Target::{AtLeast, AtMost};
use crate::figure::{line, mention, report};
use crate::process::{Rounds, command, csilab, program};

const PROJECT: &str = env!("CARGO_MANIFEST_DIR");
const WORKLOADS: usize = 2000;
/// A finding does not spoil the measurement.
const PASS_OR_FAIL: &[i32] = &[0, 1];

pub fn recordings(_: &Path) {
    let names: Vec<&str> = include_str!("recordings.txt").lines().collect();
    let end = |name: &&str| {
        let trace = fs::read_to_string(format!("{PROJECT}/tests/recordings/{name}.jsonl")).unwrap();
        let mut records = trace.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
        records.find(|record| record["type"] == "end").unwrap()["t"].as_f64().unwrap()
    };
    let mut run = csilab("run --mounts kernel --jobs 1");
    run.args(names.iter().map(|name| format!("{PROJECT}/scenarios/recordings/{name}.yaml")));
    let (real, rounds) = (names.iter().map(end).sum::<f64>(), Rounds::of(31, [run], &[0]));
    let detail = format!("{} ms against {real:.0} s", rounds.figure(|[run]| run.seconds * 1e3));
    let ratio = rounds.figure(|[run]| real / run.seconds);
    report("37 recordings: times faster than the real kubelet", &ratio, AtLeast(10_000.0), &detail);
}

/// `CSILAB_BASELINE` names the program of commit c44bb85.
pub fn baseline(scratch: &Path) {
    let Ok(old) = std::env::var("CSILAB_BASELINE") else {
        return line("", "baseline: not measured, since CSILAB_BASELINE is not set", "", "", "");
    };
    let printed = command(&old, &format!("explore --print --seeds {WORKLOADS}")).output().unwrap().stdout;
    for (seed, text) in String::from_utf8(printed).unwrap().split("--- # ").skip(1).enumerate() {
        fs::write(scratch.join(format!("{seed}.yaml")), text.split_once('\n').unwrap().1).unwrap();
    }
    assert_eq!(fs::read_dir(scratch).unwrap().count(), WORKLOADS);
    for (mounts, least) in [("memory", 2.0), ("kernel", 1.5)] {
        let commands = [&old, &program()].map(|program| {
            let mut run = command(program, &format!("run --jobs 1 --mounts {mounts}"));
            run.arg(scratch);
            run
        });
        let rounds = Rounds::of(5, commands, PASS_OR_FAIL);
        let [before, now] = [0, 1].map(|which| rounds.figure(|runs| runs[which].seconds));
        let (ratio, detail) =
            (rounds.figure(|[old, new]| old.seconds / new.seconds), format!("{now} s against {before}"));
        report(&format!("2,000 workloads, {mounts}: times as fast as c44bb85"), &ratio, AtLeast(least), &detail);
        let shares = rounds.figure(|[old, new]| new.peak_megabytes / old.peak_megabytes);
        mention(&format!("2,000 workloads, {mounts}: peak memory against c44bb85"), &shares);
        // A step that fails ends a run's steps, and so would flatter the time.
        let failures =
            rounds.figure(|[_, new]| new.output.lines().filter(|line| line.starts_with("FAIL")).count() as f64);
        mention(&format!("2,000 workloads, {mounts}: those that now fail"), &failures);
    }
}

pub fn explore(scratch: &Path) {
    let explore = |arguments: &str| {
        let mut explore = csilab(&format!("explore {arguments}"));
        explore.current_dir(scratch);
        explore
    };
    let searches = ["--seeds 2000 --jobs 1", "--seeds 2000 --jobs 2", "--seeds 20000 --jobs 2"];
    let rounds = Rounds::of(3, searches.map(explore), PASS_OR_FAIL);
    mention("explore: runs a second on one core", &rounds.figure(|[one, ..]| 2000.0 / one.seconds));
    report(
        "explore: two cores against one",
        &rounds.figure(|[one, two, _]| one.seconds / two.seconds),
        AtLeast(1.8),
        "",
    );
    report(
        "explore: peak memory for 20,000 seeds against 2,000",
        &rounds.figure(|[_, few, many]| many.peak_megabytes / few.peak_megabytes),
        AtMost(1.25),
        &format!("{} MB", rounds.figure(|[.., many]| many.peak_megabytes)),
    );
}
