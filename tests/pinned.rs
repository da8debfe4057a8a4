//! What csilab does and prints, pinned, so that a change of behaviour shows in a diff.
//!
//! `INSTA_UPDATE=always cargo test --test all pinned::` renews `tests/snapshots/`.

use std::fs;

use csilab::Scenario;
use insta::assert_snapshot;
use sha2::{Digest, Sha256};

use crate::support::{Finished, csilab, in_memory, library, trace_of};

fn hash(text: &str) -> String {
    Sha256::digest(text)[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}

fn hash_of_trace(scenario: &Scenario) -> String {
    let outcome = in_memory().run(scenario).unwrap();
    outcome.skipped().map_or_else(|| hash(&trace_of(&outcome)), |_| "needs a real driver".into())
}

#[test]
fn traces_of_the_built_in_scenarios() {
    let lines = library().into_iter().map(|scenario| format!("{} {}\n", scenario.name(), hash_of_trace(&scenario)));
    assert_snapshot!(lines.collect::<String>());
}

/// Each line has the hash of the workload, and that of its trace.
#[test]
fn traces_of_generated_workloads() {
    let printed = Finished::of(csilab().args(["explore", "--print", "--seeds", "200"]));
    let lines: Vec<String> = (printed.text.split("--- # ").skip(1))
        .map(|text| text.split_once('\n').unwrap())
        .map(|(seed, text)| {
            format!("{seed} {} {}", hash(text), hash_of_trace(&Scenario::from_yaml(seed, text).unwrap()))
        })
        .collect();
    assert_eq!(lines.len(), 200);
    assert_snapshot!(lines.join("\n"));
}

const IMPATIENT: &str = "description: A wait that runs out, with a secret and text that XML must escape.
secrets: {creds: {token: open-sesame}}
volumes: {data: {nodeStageSecret: creds}}
steps:
  - fault: {call: NodeStageVolume, error: Unavailable, message: '<disk> & \"offline\"', times: always}
  - hostFault: {op: mkdir, errno: ENOSPC, by: kubelet}
  - createPod: {name: web, volumes: [data, {name: scratch, inline: {}}]}
  - await: {pod: web, is: Running, within: 20s}
";

/// The text report and the JUnit report, without real time; and the timeline.
fn reports(arguments: &str) -> [(&'static str, String); 3] {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("impatient.yaml"), IMPATIENT).unwrap();
    let mut command = csilab();
    command.args(["run", "--mounts", "memory", "--junit", "junit.xml"]).args(arguments.split(' '));
    let text = Finished::of(command.current_dir(&directory)).text;
    let junit = fs::read_to_string(directory.path().join("junit.xml")).unwrap();
    let untimed = junit.split(" time=\"").map(|part| part.split_once('"').unwrap());
    let untimed = untimed.skip(1).fold(junit.split(" time=\"").next().unwrap().to_owned(), |xml, (_, rest)| xml + rest);
    let verbose = Finished::of(command.arg("-v")).text;
    let timeline = verbose.split_inclusive('\n').take_while(|line| line.starts_with(|c: char| !c.is_alphabetic()));
    let text = text.rsplit_once(" of virtual time in").unwrap().0;
    [("text", text.into()), ("junit", untimed), ("timeline", timeline.collect())]
}

#[test]
fn reports_of_telling_runs() {
    for (name, arguments) in [
        ("failed-step", "impatient.yaml"),
        ("old-bug", "reconstruct-wrong-path --bug reconstruct-wrong-path"),
        ("known-flaw", "known-lost-metadata-blocks-unmount"),
        ("tampering", "pod-metadata-lost"),
        ("control-plane", "known-restart-drops-volume-in-use"),
    ] {
        for (kind, text) in reports(arguments) {
            assert_snapshot!(format!("{name}-{kind}"), text);
        }
    }
}
