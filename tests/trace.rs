//! A trace can be read back into the types that wrote it.

use std::fs;
use std::time::Duration;

use csilab::Deny;
use csilab::host::Errno;
use csilab::trace::{Cause, Effect, Entry, Phase, Reader, Record, SystemCall, read_json_lines};
use csilab_sim::Sim;
use serde_json::{Value, json};

use crate::support::{in_memory, library, stem, trace_of, traces};

/// What an entry holds beside its JSON.
#[derive(Debug, PartialEq)]
enum Fact {
    Effect(Effect),
    Failure(Phase, Option<Cause>),
    Volume(String),
}

fn fact(entry: &Entry) -> Option<Fact> {
    match &entry.record {
        Record::Fault { .. } => Some(Fact::Effect(entry.effect().expect("each fault has an effect"))),
        Record::Operation(failed) => Some(Fact::Failure(failed.kind.expect("each has a phase"), failed.cause)),
        Record::Event(event) | Record::DroppedEvent(event) => event.volume.clone().map(Fact::Volume),
        Record::Call(call) => call.volume.clone().map(Fact::Volume),
        Record::Work(work) => work.call.volume.clone().map(Fact::Volume),
        Record::Reply(reply) => reply.call.volume.clone().map(Fact::Volume),
        _ => None,
    }
}

fn read_one(record: Value) -> Entry {
    Reader::default().read(&record).unwrap().unwrap()
}

fn refusal(text: &str) -> String {
    read_json_lines(text.as_bytes()).unwrap_err().to_string()
}

#[test]
fn every_built_in_scenario_fires_its_rules_and_reads_back_with_the_same_bytes_and_facts() {
    let mut causes = Vec::new();
    for scenario in library() {
        let (name, outcome) = (scenario.name(), in_memory().deny(Deny::Unused).run(&scenario).unwrap());
        assert!(outcome.passed(), "{outcome}");
        let written = trace_of(&outcome);
        let read = read_json_lines(written.as_bytes()).unwrap_or_else(|error| panic!("{name}: {error}"));
        assert_eq!(read.len(), written.lines().count(), "{name}");
        for ((entry, original), line) in read.iter().zip(outcome.trace()).zip(written.lines()) {
            assert_eq!(serde_json::to_string(entry).unwrap(), line, "{name}");
            assert_eq!(fact(entry), fact(original), "{name}: {line}");
            if let Record::Operation(failed) = &original.record {
                let starts = |prefix| failed.phase.starts_with(prefix);
                let kind = failed.kind.unwrap();
                assert_eq!(kind.is_map(), starts("MapVolume"), "{line}");
                assert_eq!(kind.is_set_up(), ["MountVolume", "MapVolume", "NodeExpandVolume"].into_iter().any(starts));
                causes.extend(failed.cause);
            }
        }
    }
    assert!(causes.contains(&Cause::UnusableMetadata) && causes.contains(&Cause::SinglePodConflict));
}

#[test]
fn every_recording_of_a_real_cluster_reads() {
    for path in traces("tests/recordings") {
        let (name, text) = (stem(&path), fs::read_to_string(&path).unwrap());
        let read = read_json_lines(text.as_bytes()).unwrap_or_else(|error| panic!("{name}: {error}"));
        assert_eq!(read.len(), text.lines().count(), "{name}");
        for (entry, line) in read.iter().zip(text.lines()) {
            if let Record::Call(call) = &entry.record {
                let mut recorded = serde_json::from_str::<Value>(line).unwrap()["request"].take();
                // A recording masks each token, and a trace the whole value.
                if let Some(tokens) = recorded.pointer_mut("/volume_context/csi.storage.k8s.io~1serviceAccount.tokens")
                {
                    *tokens = "***".into();
                }
                assert_eq!(call.request.json(), recorded, "{name}");
            }
        }
    }
}

#[tokio::test]
async fn every_kind_of_effect_reads_back() {
    use SystemCall::*;
    let calls = [Mount, Umount, Mkdir, Remove, Open, Symlink, ReadMountTable];
    let others = [
        Effect::SystemCallFails(Mount, Errno::Other(133)),
        Effect::ApiReadFails,
        Effect::ApiWriteFails,
        Effect::CacheLags,
        Effect::Pause("before-stage"),
        Effect::HelperStalls,
        Effect::HelperExits(32),
    ];
    for effect in calls.map(|call| Effect::SystemCallFails(call, Errno::EIO)).into_iter().chain(others) {
        let sim = Sim::new(0, []);
        sim.trace().record_fault(None, csilab::trace::Actor::Driver, "subject".into(), effect);
        assert_eq!(read_one(json!(sim.trace().entries(0)[0])).effect(), Some(effect));
    }
}

#[test]
fn a_drivers_message_is_no_cause() {
    let error = "rpc error: code = Internal desc = failed to open volume data file [x] of a ReadWriteOncePod volume";
    let phase = Phase::SetUp.to_string();
    let record =
        json!({"t": 0, "type": "operation", "node": "n", "volume": "v", "phase": phase, "final": true, "error": error});
    assert_eq!(fact(&read_one(record)), Some(Fact::Failure(Phase::SetUp, None)));
}

#[test]
fn what_a_later_version_may_add_is_passed_over() {
    let text = "\u{feff}{\"t\":0,\"type\":\"weather\"}\r\n\r\n".to_owned()
        + r#"{"t":0,"type":"call","id":1,"node":"n","method":"DeleteVolume","request":{"volume_id":"v","new":1},"new":1}
             {"t":1.001,"type":"fault","by":"driver","subject":"s","effect":"melts"}"#;
    let [call, fault] = &read_json_lines(text.as_bytes()).unwrap()[..] else { panic!("not two entries") };
    assert_eq!(fact(call), Some(Fact::Volume("v".into())));
    assert_eq!((fault.t, fault.effect()), (Duration::from_millis(1001), None));
}

#[test]
fn an_undecodable_request_keeps_its_length() {
    let request = json!({"undecodable_bytes": 7});
    let call = read_one(json!({"t": 0, "type": "call", "id": 1, "node": "n", "method": "Probe", "request": request}));
    assert_eq!(json!(call)["request"], request);
}

#[test]
fn bad_input_gets_an_error_that_names_the_line_and_the_field() {
    let call =
        |request| json!({"t": 0, "type": "call", "id": 1, "node": "n", "method": "DeleteVolume", "request": request});
    let event = json!({"t": 0, "type": "event", "pod": "p", "reason": "x".repeat(257), "message": ""});
    for (line, wanted) in [
        (r#"{"t":0,"#, "not JSON (column 7)"),
        ("[]", "the record has no `type`"),
        (r#"{"type":"settle"}"#, "the record has no `t`"),
        (r#"{"t":-1,"type":"settle"}"#, "`t` is negative or too large"),
        (r#"{"t":1e308,"type":"settle"}"#, "`t` is negative or too large"),
        (r#"{"t":0,"type":"end","passed":1}"#, "`passed`: invalid type: integer `1`, expected a boolean"),
        (r#"{"t":0,"type":"reply","id":7,"code":"OK"}"#, "no earlier call has the ID 7"),
        (r#"{"t":0,"type":"component","name":"nobody","running":true}"#, "`name`: unknown variant `nobody`"),
        (&call(json!({"volume_id": 5})).to_string(), "`request`: DeleteVolumeRequest: invalid type"),
        (&call(json!({"undecodable_bytes": u64::MAX})).to_string(), "`request`: DeleteVolumeRequest: longer than"),
        (&event.to_string(), "`reason` is longer than 256 bytes"),
    ] {
        let found = refusal(&format!("{{\"t\":0,\"type\":\"settle\"}}\n\n{line}\n"));
        assert!(found.starts_with(&format!("line 3: {wanted}")), "{found}");
    }
    assert_eq!(read_json_lines(&b"\n\"\xff\""[..]).unwrap_err().line, Some(2));
}

#[test]
fn a_reply_cannot_answer_a_call_of_the_run_before() {
    let text = r#"{"t":0,"type":"call","id":1,"node":"n","method":"Probe","request":{}}
                  {"t":0,"type":"scenario","name":"next"}
                  {"t":0,"type":"reply","id":1,"code":"OK"}"#;
    assert_eq!(refusal(text), "line 3: no earlier call has the ID 1");
}

#[test]
fn endless_reasons_are_refused_and_do_not_spoil_the_next_trace() {
    let event = |n| json!({"t": 0, "type": "event", "pod": "p", "reason": format!("Reason{n}"), "message": ""});
    let flood: String = (0..20_000).map(|n| format!("{}\n", event(n))).collect();
    assert_eq!(refusal(&flood), "line 513: `reason` has too many different values");
    let [first, second] = [(); 2].map(|()| match read_one(event(-1)).record {
        Record::Event(event) => event.reason,
        other => panic!("{other:?}"),
    });
    assert!(std::ptr::eq(first, second), "a reason is leaked only once");
}
