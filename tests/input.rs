//! Files as people really save them, and files that are too much.

use std::fs;

use csilab::{ExternalDriver, Scenario};

use crate::support::{Finished, csilab, in_memory, trace_of};

const PLAIN: &str = "\
volumes:
  data: {size: 1Gi, parameters: {ratio: '1.10', fast: 'true', id: '007'}}
steps:
  - fault: {call: NodeStageVolume, error: DeadlineExceeded}
  - fault: {call: NodePublishVolume, error: Canceled}
  - createPod: {name: web, volumes: [data]}
  - sleep: 90s
  - sleep: 90s
";

fn trace(text: &str) -> String {
    trace_of(&in_memory().run(&Scenario::from_yaml("input", text).unwrap()).unwrap())
}

fn refusal(text: &str) -> String {
    Scenario::from_yaml("input", text).unwrap_err().to_string()
}

#[test]
fn every_way_to_write_it_gives_the_same_trace() {
    let as_json = serde_json::to_string_pretty(&serde_saphyr::from_str::<serde_json::Value>(PLAIN).unwrap()).unwrap();
    let variants = [
        PLAIN.replace('\n', "\r\n"),
        format!("\u{feff}{PLAIN}"),
        format!("---\n{PLAIN}...\n"),
        format!("version: 1\n{PLAIN}"),
        format!("version: \"1\"\nseed: '0'\ndriver: {{stage: 'true'}}\n{PLAIN}"),
        PLAIN.replace("- sleep: 90s\n  - sleep: 90s", "- &nap {sleep: 90s}\n  - *nap"),
        PLAIN.replace("{size: 1Gi,", "{<<: {size: 1Gi},"),
        PLAIN.replace("DeadlineExceeded", "DEADLINE_EXCEEDED").replace("Canceled", "Cancelled"),
        PLAIN.replace("DeadlineExceeded", "4").replace("Canceled", "CANCELLED"),
        PLAIN.replace("90s", "1m30s").replace("1Gi", "1073741824"),
        PLAIN.replace("90s", "1.5m").replace("1Gi", "1024Mi"),
        PLAIN.replace('\'', ""),
        as_json.replace("  ", "\t"),
    ];
    let expected = trace(PLAIN);
    for variant in variants {
        assert!(variant != PLAIN && trace(&variant) == expected, "{variant}");
    }
}

#[test]
fn a_number_in_a_rule_may_have_quotes() {
    let with = |keys: &str| trace(&PLAIN.replace("error: Canceled", &format!("error: Canceled, {keys}")));
    assert_eq!(with(r#"probability: "0.5", times: "2", skip: "0""#), with("probability: 0.5, times: 2, skip: 0"));
}

#[test]
fn a_hint_offers_only_values_that_fit() {
    let hint = refusal("volumes: {data: {}}\nsteps:\n  - await: {claim: data, is: Stuck}");
    assert!(hint.contains("Bound") && !hint.contains("Running"), "{hint}");
}

#[test]
fn what_is_empty_ambiguous_or_too_much_is_refused_with_its_cause_and_place() {
    let levels = (1..12).map(|n| format!("a{n}: &a{n} [{}]", vec![format!("*a{}", n - 1); 9].join(",")));
    let bomb =
        format!("steps: [fault: {{call: Probe, match: {{a0: &a0 [x], {}}}}}]", levels.collect::<Vec<_>>().join(", "));
    for (text, cause) in [
        ("# nothing\n---\n", "input.yaml:1:1: the file is empty"),
        ("steps: []\nsteps: []", "input.yaml:2:1: duplicate mapping key `steps`"),
        ("steps: []\n---\nsteps: []", "more than one YAML document"),
        ("steps:\n  - sleep:\u{a0}1s", "input.yaml:2:11: this is a no-break space"),
        ("steps: [fault: {call: Probe, probability: half}]", "expected a number"),
        ("steps:", "input.yaml:1:6: expected a list"),
        ("steps: [sleep: 10]", "input.yaml:1:16: `10` is not a duration"),
        ("volumes: {a: {size: 1m}}\nsteps: []", "`1m` is not a size"),
        (&format!("steps: {}", "[".repeat(100_000)), "deeper than the limit of 64 levels"),
        (
            &format!("steps: [fault: {{call: Probe, match: {}1{}}}]", "{a: ".repeat(70), "}".repeat(70)),
            "deeper than the limit",
        ),
        (&bomb, "aliases stand for more than the limit"),
        (&format!("steps: [{}]", "reboot,".repeat(100_001)), "at most 100000 steps"),
        ("steps: [createPod: {name: a, volumes: [{name: b, inline: {}, subPath: ../x}]}]", "without `..`"),
    ] {
        assert!(refusal(text).contains(cause), "{cause} is not in {}", refusal(text));
    }
}

#[test]
fn a_newer_format_is_refused_by_name_whatever_else_it_holds() {
    let newer = "has format version 2, but csilab";
    assert!(
        refusal("novelty: true\nsteps: []\nversion: 2").starts_with("input.yaml:3:10: the file has format version 2")
    );
    let directory = tempfile::tempdir().unwrap();
    let file = |name: &str, text: &str| {
        fs::write(directory.path().join(name), text).unwrap();
        directory.path().join(name)
    };
    assert!(
        ExternalDriver::from_file(file("driver.yaml", "version: 2\nimage: x"))
            .err()
            .unwrap()
            .to_string()
            .contains(newer)
    );
    let faults = file("faults.yaml", "version: 2\nrules: []");
    let endpoint = format!("unix://{}/csi.sock", directory.path().display());
    Finished::of(csilab().args(["serve", "--endpoint", &endpoint, "--faults"]).arg(faults)).assert(2, &[newer]);
    let trace = file("trace.jsonl", r#"{"t": 0, "type": "format", "version": 2}"#);
    Finished::of(csilab().arg("report").arg(trace)).assert(2, &[newer]);
}

#[test]
fn no_path_leaves_its_directory_by_a_link_or_a_handle() {
    let play = |step: &str| {
        let volumes = "{raw: {volumeMode: Block}, odd: {handle: ../../node-1/kubelet}}";
        let steps = format!("createPod: {{name: web, volumes: [raw, odd]}}, await: {{pod: web, is: Running}}, {step}");
        let scenario = Scenario::from_yaml("escape", &format!("volumes: {volumes}\nsteps: [{steps}]")).unwrap();
        in_memory().run(&scenario).unwrap().to_string()
    };
    // A pod's entry for a raw block volume is a link.
    for step in ["tamper: {pod: web, volume: raw, write: .}", "tamper: {pod: web, volume: raw, mkdir: x}"] {
        assert!(play(step).contains("is a link"), "{}", play(step));
    }
    assert!(play("expect: {file: pods, pod: web, volume: odd}").contains("no such file"));
}

#[test]
fn a_wait_for_what_cannot_come_costs_no_events() {
    let text = "volumes: {data: {}}\nsteps: [createPod: {name: web, volumes: [data]}, await: {pod: web, is: Gone, within: 365d}]";
    let outcome = in_memory().run(&Scenario::from_yaml("idle", text).unwrap()).unwrap();
    assert!(outcome.to_string().contains("to be Gone within 8760h") && outcome.trace().count() < 100, "{outcome}");
}

/// The kubelet prepares this volume's map ten times a second, for ever.
#[test]
fn a_runaway_ends_at_the_limit_on_events() {
    let text = "nodes: [a, b]\nvolumes: {disk: {local: Device, volumeMode: Block}}
steps: [createPod: {name: web, node: b, volumes: [disk]}, sleep: 365d]";
    let outcome = in_memory().invariants(false).run(&Scenario::from_yaml("runaway", text).unwrap()).unwrap();
    let report = outcome.to_string();
    assert!(
        report.contains("its limit of 1003000 simulated events") && report.contains("NodeAffinity check failed"),
        "{report}"
    );
}
