//! How time and memory grow with a scenario's size.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::figure::Target::AtMost;
use crate::figure::report;
use crate::process::{Rounds, program};

fn play(scratch: &Path, texts: [String; 2], mounts: &str, rounds: usize) -> Rounds<2> {
    let commands = [0, 1].map(|index| {
        fs::write(scratch.join(format!("{index}.yaml")), &texts[index]).unwrap();
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("ulimit -Sn 1024 && exec \"$0\" run {index}.yaml --mounts {mounts}"), &program()]);
        shell.current_dir(scratch);
        shell
    });
    Rounds::of(rounds, commands, &[0])
}

/// The second scenario is ten times the first.
fn report_growth(what: &str, rounds: &Rounds<2>) {
    let detail = format!("{} s", rounds.figure(|[_, many]| many.seconds));
    report(what, &rounds.figure(|[few, many]| many.seconds / few.seconds), AtMost(15.0), &detail);
}

pub fn pods(scratch: &Path) {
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
        let rounds = play(scratch, [250, 2500].map(scenario), mounts, 5);
        report_growth(&format!("2,500 pods against 250, {mounts}: time"), &rounds);
        let peak = rounds.figure(|[_, many]| many.peak_megabytes);
        report(&format!("2,500 pods, {mounts}: megabytes"), &peak, AtMost(200.0), "from 1,024 open files");
    }
}

/// Each shape has one volume, and repeats some steps with `N` as a counter from 1.
pub fn growth(scratch: &Path) {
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
            let rounds = play(scratch, [200, 2000].map(scenario), mounts, 3);
            report_growth(&format!("2,000 {shape} against 200, {mounts}"), &rounds);
        }
    }
}

pub fn idle(scratch: &Path) {
    let start = "volumes: {data: {}}\nsteps:\n  - createPod: {name: web, volumes: [data]}\n  - await: {pod: web, is: Running}\n";
    let rounds = play(scratch, ["  - sleep: 1d\n", ""].map(|day| format!("{start}{day}")), "memory", 31);
    let detail =
        format!("for the whole process; {} without the day", rounds.figure(|[_, without]| without.seconds * 1e3));
    report("an idle day: milliseconds", &rounds.figure(|[with, _]| with.seconds * 1e3), AtMost(10.0), &detail);
}
