//! Measures the `csilab` command against its targets. `cargo bench -- WORD` runs only the groups named so.
//!
//! `docs/performance.md` has the method. A missed target is reported, and fails nothing.

#![allow(clippy::disallowed_types, clippy::disallowed_methods, reason = "it measures real time")]

mod masking;
mod process;
mod serve;

use std::fs;
use std::path::Path;

use self::process::{Measured, best_of, csilab, measure};

/// The command's own, for the groups that play in this process.
#[cfg(all(feature = "mimalloc", target_os = "linux"))]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const PROJECT: &str = env!("CARGO_MANIFEST_DIR");

#[derive(Clone, Copy)]
enum Target {
    AtLeast(f64),
    AtMost(f64),
}

fn report(what: &str, value: f64, target: Target, detail: &str) {
    let (is_met, bound) = match target {
        Target::AtLeast(least) => (value >= least, format!("≥ {least}")),
        Target::AtMost(most) => (value <= most, format!("≤ {most}")),
    };
    let digits = if value >= 100.0 { 0 } else { 2 };
    println!("{:6} {what:56} {value:>8.digits$} {bound:>8}  {detail}", if is_met { "met" } else { "MISSED" });
}

fn recordings(_: &Path) {
    let names: Vec<&str> = include_str!("recordings.txt").lines().collect();
    let end = |name: &&str| {
        let trace = fs::read_to_string(format!("{PROJECT}/tests/recordings/{name}.jsonl")).unwrap();
        let mut records = trace.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
        records.find(|record| record["type"] == "end").unwrap()["t"].as_f64().unwrap()
    };
    let files = names.iter().map(|name| format!("{PROJECT}/scenarios/recordings/{name}.yaml"));
    let (real, ours) =
        (names.iter().map(end).sum::<f64>(), best_of(30, csilab("run --mounts kernel --jobs 1").args(files)));
    let detail = format!("{:.0} ms against {real:.0} s", ours.seconds * 1e3);
    report(
        "37 recordings: times faster than the real kubelet",
        real / ours.seconds,
        Target::AtLeast(10_000.0),
        &detail,
    );
}

fn explore(scratch: &Path) {
    let run = |seeds: u32, more: &str| {
        let measured = measure(csilab(&format!("explore --seeds {seeds} {more}")).current_dir(scratch));
        (f64::from(seeds) / measured.seconds, measured)
    };
    let ((one, _), (two, small)) = (run(10_000, "--jobs 1"), run(10_000, "--jobs 2"));
    report("explore: runs a second on one core, in memory", one, Target::AtLeast(2000.0), "");
    report("explore: two cores against one", two / one, Target::AtLeast(1.8), &format!("{two:.0} a second"));
    report("explore: runs a second on the kernel", run(3000, "--jobs 1 --mounts kernel").0, Target::AtLeast(500.0), "");
    let large = run(100_000, "--jobs 2").1;
    report(
        "explore: mean memory for 100,000 seeds against 10,000",
        large.mean_megabytes / small.mean_megabytes,
        Target::AtMost(1.25),
        &format!("{:.0} MB; peaks of {:.0} and {:.0}", large.mean_megabytes, large.megabytes, small.megabytes),
    );
}

fn play(scratch: &Path, text: &str, mounts: &str, tries: usize) -> Measured {
    fs::write(scratch.join("scenario.yaml"), text).unwrap();
    let mut shell = std::process::Command::new("sh");
    shell.args([
        "-c",
        &format!("ulimit -Sn 1024 && exec \"$0\" run scenario.yaml --mounts {mounts}"),
        process::PROGRAM,
    ]);
    best_of(tries, shell.current_dir(scratch))
}

fn pods(scratch: &Path) {
    let scenario = |count: usize| {
        let each = |line: fn(usize) -> String| (0..count).map(line).collect::<String>();
        let volumes = each(|n| format!("  data-{n}: {{}}\n"));
        let creations = each(|n| format!("  - createPod: {{name: pod-{n}, volumes: [data-{n}]}}\n"));
        format!(
            "volumes:\n{volumes}steps:\n{creations}{}",
            each(|n| format!("  - await: {{pod: pod-{n}, is: Running}}\n"))
        )
    };
    for mounts in ["memory", "kernel"] {
        let [few, many] = [250, 2500].map(|count| play(scratch, &scenario(count), mounts, 3));
        let detail = format!("{:.2} s against {:.2} s", many.seconds, few.seconds);
        report(
            &format!("2,500 pods against 250, {mounts}: time"),
            many.seconds / few.seconds,
            Target::AtMost(15.0),
            &detail,
        );
        report(
            &format!("2,500 pods, {mounts}: megabytes"),
            many.megabytes,
            Target::AtMost(200.0),
            "from 1,024 open files",
        );
    }
}

/// Each shape has one volume, and repeats some steps with `N` as a counter from 1.
fn growth(scratch: &Path) {
    let (create, running) = ("createPod: {name: pN, volumes: [data]}", "await: {pod: pN, is: Running}");
    let in_turn = |wait| vec![vec![create, wait, running, "deletePod: pN", "await: {pod: pN, is: Gone}"]];
    for (shape, phases) in [
        ("pods on one volume", vec![vec![create], vec![running]]),
        ("waits for a call", in_turn("await: {call: NodePublishVolume, code: OK, atLeast: N}")),
        ("waits for an event", in_turn("await: {event: Started, atLeast: N}")),
        ("waits for mounts", in_turn("await: {mounts: 1, pod: pN}")),
    ] {
        let scenario = |count: usize| {
            let line = |n: usize, step: &str| {
                format!("  - {}\n", step.replace("pN", &format!("p{n}")).replace(" N}", &format!(" {n}}}")))
            };
            let phase = |steps: &Vec<&str>| {
                (1..=count).flat_map(|n| steps.iter().map(move |step| line(n, step))).collect::<String>()
            };
            format!("volumes: {{data: {{}}}}\nsteps:\n{}", phases.iter().map(phase).collect::<String>())
        };
        for mounts in ["memory", "kernel"] {
            let [few, many] = [200, 2000].map(|count| play(scratch, &scenario(count), mounts, 3).seconds);
            let detail = format!("{many:.2} s against {few:.2} s");
            report(&format!("2,000 {shape} against 200, {mounts}"), many / few, Target::AtMost(15.0), &detail);
        }
    }
}

fn idle(scratch: &Path) {
    let start = "volumes: {data: {}}\nsteps:\n  - createPod: {name: web, volumes: [data]}\n  - await: {pod: web, is: Running}\n";
    let [with, without] = ["  - sleep: 1d\n", ""].map(|day| play(scratch, &format!("{start}{day}"), "memory", 30));
    let detail = format!("for the whole process; {:.2} without the day", without.seconds * 1e3);
    report("an idle day: milliseconds", with.seconds * 1e3, Target::AtMost(10.0), &detail);
}

fn main() {
    let words: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    if let [role, socket] = &words[..]
        && role == serve::EMPTY_SERVER
    {
        return serve::empty_server(socket);
    }
    type Group = (&'static str, fn(&Path));
    let groups: [Group; 7] = [
        ("recordings", recordings),
        ("explore", explore),
        ("pods", pods),
        ("growth", growth),
        ("idle", idle),
        ("serve", serve::serve),
        ("masking", masking::masking),
    ];
    for (name, group) in groups {
        if words.is_empty() || words.iter().any(|word| word == name) {
            group(tempfile::tempdir().unwrap().path());
        }
    }
}
