//! `csilab compare`.

use std::fs;

use crate::support::compare::differences;
use crate::support::{Finished, builtin, csilab, in_memory, trace_of};

fn trace(name: &str) -> String {
    trace_of(&in_memory().invariants(false).run(&builtin(name)).unwrap())
}

fn compare(first: &str, second: &str) -> Finished {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("a.jsonl"), first).unwrap();
    fs::write(directory.path().join("b.jsonl"), second).unwrap();
    Finished::of(csilab().args(["compare", "a.jsonl", "b.jsonl"]).current_dir(&directory))
}

#[test]
fn its_status_says_whether_the_traces_agree() {
    let (recording, ours) =
        (include_str!("recordings/stage-final-error-backoff.jsonl"), trace("stage-final-error-backoff"));
    compare(recording, &ours).assert(0, &["same", "stand-ins"]);
    compare(&format!("\u{feff}{}\n", ours.replace('\n', "\r\n")), &ours).assert(0, &["same"]);
    compare(&ours, &ours.replace("\"Internal\"", "\"Aborted\""))
        .assert(1, &["calls for <id data>", "a.jsonl", "Aborted"]);
    compare(&ours, "{\"t\": 0, \"type\": \"settle\"}").assert(2, &["b.jsonl", "no `end` record"]);
    compare("steps: []", &ours).assert(2, &["a.jsonl", "line 1 is not JSON"]);
}

#[test]
fn a_record_of_any_shape_is_no_cause_for_a_panic() {
    let odd = ["call", "reply", "inspect", "claim", "event", "node", "volume", "pod", "end"].map(|kind| {
        format!("{{\"t\": 1, \"type\": \"{kind}\", \"method\": \"NodeStageVolume\", \"request\": 7, \"paths\": []}}\n")
    });
    compare(&odd.concat(), &trace("no-stage")).assert(1, &["calls for"]);
}

#[test]
fn it_covers_the_sidecars_requests_and_retries() {
    for (name, old, new) in [
        ("sidecar-create-and-delete", "noatime", "relatime"),
        ("sidecar-create-and-delete", "DeleteVolume", "ListVolumes"),
        ("sidecar-create-final-error", "{\"t\":7.", "{\"t\":9."),
        ("sidecar-secret-templates", "\"attach\":", "\"other\":"),
        ("sidecar-snapshot-and-restore", "cold", "warm"),
        ("sidecar-modify-errors", "\"tier\":\"gold\"", "\"tier\":\"tin\""),
    ] {
        let recording =
            fs::read_to_string(format!("{}/tests/recordings/{name}.jsonl", env!("CARGO_MANIFEST_DIR"))).unwrap();
        assert!(trace(name).contains(old), "{name}: {old}");
        assert!(!differences(&recording, &trace(name).replace(old, new)).is_empty(), "{name}: {new} went unnoticed");
    }
}

#[test]
fn only_a_prompt_repeat_of_a_success_counts_once() {
    let call = |id: u8, t: f64, code: &str| {
        format!(
            "{{\"t\":{t},\"type\":\"call\",\"id\":{id},\"method\":\"DeleteVolume\",\"request\":{{\"volume_id\":\"a\"}}}}\n\
             {{\"t\":{t},\"type\":\"reply\",\"id\":{id},\"code\":\"{code}\"}}\n"
        )
    };
    let once =
        r#"{"t":0,"type":"call","id":1,"method":"GetPluginCapabilities"}"#.to_owned() + "\n" + &call(2, 1.0, "OK");
    let agrees = |t, code| differences(&once, &(once.clone() + &call(3, t, code))).is_empty();
    assert_eq!([agrees(1.2, "OK"), agrees(1.2, "NotFound"), agrees(3.0, "OK")], [true, false, false]);
}
