//! Whether two traces of one scenario show the same kubelet. `docs/fidelity.md` lists what must agree.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use csilab_cluster::names::sha256_hex;
use serde_json::{Value, json};

const NODE_CALLS: [&str; 5] =
    ["NodeStageVolume", "NodePublishVolume", "NodeExpandVolume", "NodeUnpublishVolume", "NodeUnstageVolume"];
const CONTROLLER_CALLS: [&str; 3] = ["ControllerPublishVolume", "ControllerExpandVolume", "ControllerUnpublishVolume"];
const REGISTRATION_CALLS: [&str; 2] = ["NodeGetInfo", "NotifyRegistrationStatus"];
const REASONS: [&str; 8] = [
    "FailedMount",
    "FailedMapVolume",
    "FailedAttachVolume",
    "SuccessfulAttachVolume",
    "SuccessfulMountVolume",
    "VolumeResizeFailed",
    "FileSystemResizeFailed",
    "FileSystemResizeSuccessful",
];
const TOKENS: &str = "csi.storage.k8s.io/serviceAccount.tokens";
const DRIVER: &str = "mock.csilab.test";

fn text<'a>(record: &'a Value, key: &str) -> &'a str {
    record[key].as_str().unwrap_or_default()
}

fn time(record: &Value) -> f64 {
    record["t"].as_f64().expect("every record has a time")
}

fn of_type<'a>(trace: &'a [Value], kind: &'a str) -> impl Iterator<Item = &'a Value> {
    trace.iter().filter(move |record| record["type"] == kind)
}

/// Generated names and the hashes derived from them, longest first, each with the scenario's name for it.
struct Names(Vec<(String, String)>);

impl Names {
    fn of(trace: &[Value]) -> Names {
        let named = |kind, key, label: &'static str| {
            of_type(trace, kind).map(move |r| (text(r, key).to_owned(), format!("<{label} {}>", text(r, "name"))))
        };
        let mut names: Vec<_> = named("node", "root", "root")
            .chain(named("pod", "uid", "uid"))
            .chain(named("volume", "pv", "pv"))
            .collect();
        let mut handles: BTreeMap<String, String> =
            of_type(trace, "volume").map(|r| (text(r, "handle").into(), text(r, "name").into())).collect();
        handles.remove("");
        for call in of_type(trace, "call") {
            let elements: Vec<&str> = text(&call["request"], "target_path").split('/').collect();
            if let [.., "pods", uid, "volumes", _, name, "mount"] = elements[..] {
                handles.entry(format!("csi-{}", sha256_hex(&[uid, name]))).or_insert(format!("inline {name}"));
            }
        }
        for (handle, name) in handles {
            for node in of_type(trace, "node").map(|node| text(node, "name")) {
                names.push((
                    format!("csi-{}", sha256_hex(&[&handle, DRIVER, node])),
                    format!("<attachment {name} {node}>"),
                ));
            }
            names.extend([(sha256_hex(&[&handle]), format!("<hash {name}>")), (handle, format!("<id {name}>"))]);
        }
        names.retain(|(generated, _)| !generated.is_empty());
        names.sort_by_key(|(generated, _)| std::cmp::Reverse(generated.len()));
        Names(names)
    }

    fn apply(&self, mut text: &str) -> String {
        let mut renamed = String::new();
        while let Some(first) = text.chars().next() {
            let (old, new) = match self.0.iter().find(|(generated, _)| text.starts_with(generated)) {
                Some((generated, name)) => (generated.len(), name.as_str()),
                None => (first.len_utf8(), &text[..first.len_utf8()]),
            };
            renamed += new;
            text = &text[old..];
        }
        renamed
    }
}

/// The part of a request that must agree.
fn gist(call: &Value) -> Value {
    let mut request = call["request"].clone();
    match text(call, "method") {
        "NodeGetInfo" => return json!({}),
        "NotifyRegistrationStatus" => return json!({"plugin_registered": request["plugin_registered"] == true}),
        "ControllerExpandVolume" => return json!({"required_bytes": request["capacity_range"]["required_bytes"]}),
        method if CONTROLLER_CALLS.contains(&method) => return json!({"node_id": request["node_id"]}),
        _ => {}
    }
    let fields = request.as_object_mut().expect("a request is an object");
    fields.entry("publish_context").and_modify(|context| *context = "<set>".into());
    if let Some(Value::Object(mut context)) = fields.remove("volume_context") {
        context.retain(|key, _| !key.contains("csiProvisionerIdentity"));
        context.entry(TOKENS).and_modify(|tokens| *tokens = "<set>".into());
        fields.extend((!context.is_empty()).then(|| ("volume_context".into(), context.into())));
    }
    request.sort_all_objects();
    request
}

fn parse(line: &str) -> Result<Value, String> {
    let record: Value = serde_json::from_str(line).map_err(|error| error.to_string())?;
    let is_whole = match text(&record, "type") {
        "call" => record["request"].is_object(),
        "inspect" => record["volumesInUse"].is_array() && record["volumesAttached"].is_array(),
        kind => !kind.is_empty(),
    };
    if is_whole && record["t"].is_number() { Ok(record) } else { Err("this is not a record of a trace".into()) }
}

fn facts(trace: Vec<Value>) -> Facts {
    let (names, mut lines, mut gaps) = (Names::of(&trace), Vec::new(), BTreeMap::new());
    for inspect in of_type(&trace, "inspect") {
        let place = format!("inspect {} {}", inspect["label"], inspect["node"]);
        let paths = inspect["paths"]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(path, what)| names.apply(&format!("{place} {path}: {what}")));
        lines.extend(BTreeSet::from_iter(paths));
        for key in ["volumesInUse", "volumesAttached"] {
            let mut volumes: Vec<String> =
                inspect[key].as_array().unwrap().iter().map(|name| names.apply(&name.to_string())).collect();
            volumes.sort();
            lines.push(format!("{place} {key} {volumes:?}"));
        }
    }
    for claim in of_type(&trace, "claim") {
        let [label, name, capacity, resize, conditions] =
            ["label", "name", "capacity", "resize", "conditions"].map(|key| &claim[key]);
        lines.push(format!("inspect {label} claim {name}: {capacity} {resize} {conditions}"));
    }
    lines.extend(of_type(&trace, "end").map(|end| format!("passed {}", end["passed"])));

    let mut by_subject = BTreeMap::<String, Vec<&Value>>::new();
    let compared = [&NODE_CALLS[..], &CONTROLLER_CALLS, &REGISTRATION_CALLS].concat();
    for call in of_type(&trace, "call").filter(|call| compared.contains(&text(call, "method"))) {
        let subject = call["request"]["volume_id"]
            .as_str()
            .map_or_else(|| format!("registration {}", call["node"]), |id| names.apply(id));
        by_subject.entry(subject).or_default().push(call);
    }
    let reply_to = |call: &Value| of_type(&trace, "reply").find(|reply| reply["id"] == call["id"]);
    for (subject, calls) in by_subject {
        for call in &calls {
            let code = reply_to(call).map_or("unanswered", |reply| text(reply, "code"));
            lines.push(format!(
                "call {subject} {} {code} {}",
                text(call, "method"),
                names.apply(&gist(call).to_string())
            ));
        }
        for (index, (earlier, call)) in calls.iter().zip(&calls[1..]).enumerate() {
            let is_retry = reply_to(earlier).is_none_or(|reply| reply["code"] != "OK" || time(reply) > time(call));
            if is_retry && NODE_CALLS.contains(&text(call, "method")) && earlier["request"] == call["request"] {
                gaps.insert(
                    format!("{subject} call {} ({})", index + 2, text(call, "method")),
                    time(call) - time(earlier),
                );
            }
        }
    }
    // The kubelet asks at random intervals, so only what it asks can agree.
    let stats = of_type(&trace, "call").filter(|call| call["method"] == "NodeGetVolumeStats");
    lines.extend(BTreeSet::from_iter(stats.map(|call| format!("stats {}", names.apply(&gist(call).to_string())))));
    let events = of_type(&trace, "event").filter(|event| REASONS.contains(&text(event, "reason")));
    let describe = |event| {
        format!("event {} {} {}", text(event, "pod"), text(event, "reason"), names.apply(text(event, "message").trim()))
    };
    lines.extend(BTreeSet::from_iter(events.map(describe)));
    Facts { lines, gaps }
}

/// What is compared of a trace.
pub struct Facts {
    /// These must be equal.
    lines: Vec<String>,
    /// The seconds before each retry, which must be close.
    gaps: BTreeMap<String, f64>,
}

impl Facts {
    pub fn of(json_lines: &str) -> Result<Facts, String> {
        let records =
            json_lines.lines().zip(1..).map(|(line, n)| parse(line).map_err(|error| format!("line {n}: {error}")));
        let trace: Vec<Value> = records.collect::<Result<_, _>>()?;
        if of_type(&trace, "end").next().is_none() {
            return Err("the trace has no `end` record".into());
        }
        Ok(facts(trace))
    }

    /// Empty if the traces agree.
    pub fn differences(&self, other: &Facts) -> Vec<String> {
        let (real, ours, mut found) = (&self.lines, &other.lines, Vec::new());
        if let Some(index) = (0..real.len().max(ours.len())).find(|index| real.get(*index) != ours.get(*index)) {
            let [real, ours] = [real, ours].map(|lines| lines.get(index).map_or("nothing more", String::as_str));
            found.push(format!("recorded: {real}\n    here: {ours}"));
        }
        for (name, real) in &self.gaps {
            let off = other.gaps.get(name).filter(|ours| (real - **ours).abs() > 0.35 + real * 0.05);
            found.extend(off.map(|ours| format!("gap before {name}: {real:.2}s recorded, {ours:.2}s here")));
        }
        found
    }
}

impl fmt::Display for Facts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lines.iter().try_for_each(|line| writeln!(f, "{line}"))?;
        self.gaps.iter().try_for_each(|(name, gap)| writeln!(f, "gap before {name}: {gap:.1}s"))
    }
}

/// Empty if the traces agree.
#[allow(dead_code, reason = "the example `compare` reads each file by itself, to name it in errors")]
pub fn differences(recording: &str, trace: &str) -> Vec<String> {
    Facts::of(recording).unwrap().differences(&Facts::of(trace).unwrap())
}
