//! Whether two traces of one scenario show the same Kubernetes. `docs/fidelity.md` lists what must agree.

mod names;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use self::names::Names;

const NODE_CALLS: [&str; 5] =
    ["NodeStageVolume", "NodePublishVolume", "NodeExpandVolume", "NodeUnpublishVolume", "NodeUnstageVolume"];
/// The Controller calls that every trace has, even one whose sidecars were stand-ins.
const BASIC_CALLS: [&str; 3] = ["ControllerPublishVolume", "ControllerExpandVolume", "ControllerUnpublishVolume"];
const SIDECAR_CALLS: [&str; 5] =
    ["CreateVolume", "DeleteVolume", "ControllerModifyVolume", "CreateSnapshot", "DeleteSnapshot"];
/// A real sidecar repeats one of these at once if its cache does not yet show its success. Runs differ in that.
const ECHOED_CALLS: [&str; 2] = ["ControllerPublishVolume", "DeleteVolume"];
const LATEST_ECHO: f64 = 1.0;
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

fn text<'a>(record: &'a Value, key: &str) -> &'a str {
    record[key].as_str().unwrap_or_default()
}

fn time(record: &Value) -> f64 {
    record["t"].as_f64().unwrap_or_default()
}

fn of_type<'a>(trace: &'a [Value], kind: &'a str) -> impl Iterator<Item = &'a Value> {
    trace.iter().filter(move |record| record["type"] == kind)
}

/// One way in which two traces disagree.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Difference {
    /// When it first shows, in either trace.
    pub t: f64,
    pub about: String,
    /// What each trace has.
    pub sides: [String; 2],
}

/// Whether its sidecars spoke gRPC. A recording that was made with stand-ins lacks most of what they send.
pub fn has_sidecars(trace: &[Value]) -> bool {
    of_type(trace, "call").any(|call| call["method"] == "GetPluginCapabilities")
}

/// The first difference in each thing that is compared, the earliest first. It is empty if the traces agree.
pub fn differences(traces: [&[Value]; 2]) -> Vec<Difference> {
    let in_full = traces.into_iter().all(has_sidecars);
    let [first, second] = traces.map(|trace| Facts::of(trace, in_full));
    let mut found = Vec::new();
    for about in first.0.keys().chain(second.0.keys()).collect::<BTreeSet<_>>() {
        let [first, second] = [&first, &second].map(|facts| facts.0.get(about).map_or(&[][..], Vec::as_slice));
        let pairs = (0..first.len().max(second.len())).map(|index| [first.get(index), second.get(index)]);
        found.extend(pairs.enumerate().find_map(|(index, pair)| Fact::difference(about, index, pair)));
    }
    found.sort_by(|one, other| one.t.total_cmp(&other.t));
    found
}

struct Fact {
    t: f64,
    /// This must be equal.
    text: String,
    /// For a retry: the seconds since the attempt before. These must be close.
    gap: Option<f64>,
}

impl Fact {
    fn difference(about: &str, index: usize, pair: [Option<&Fact>; 2]) -> Option<Difference> {
        let t = pair.iter().flatten().map(|fact| fact.t).fold(f64::INFINITY, f64::min);
        let about = if about.starts_with("call") { format!("{about}, number {}", index + 1) } else { about.into() };
        let sides = match pair {
            [Some(first), Some(second)] if first.text == second.text => {
                let gaps = first.gap.zip(second.gap).filter(|(one, other)| (one - other).abs() > 0.35 + one * 0.05)?;
                let method = first.text.split(' ').next().unwrap_or_default();
                [gaps.0, gaps.1].map(|gap| format!("{method}, {gap:.2} s after the attempt before"))
            }
            _ => pair.map(|fact| fact.map_or("nothing".into(), |fact| fact.text.clone())),
        };
        Some(Difference { t, about, sides })
    }
}

/// What is compared of a trace: for each thing, its facts in order.
#[derive(Default)]
struct Facts(BTreeMap<String, Vec<Fact>>);

impl Facts {
    fn of(trace: &[Value], in_full: bool) -> Facts {
        let (names, mut facts) = (Names::of(trace), Facts::default());
        facts.add_inspections(trace, &names);
        facts.add_calls(trace, &names, in_full);
        of_type(trace, "end").for_each(|end| facts.add("whether it passed".into(), end, end["passed"].to_string()));
        // Only what a scheduler chose: the oldest recordings do not have a pod's node.
        let has_scheduler = of_type(trace, "step").any(|it| needs_scheduler(&it["step"]));
        for pod in of_type(trace, "pod").filter(|_| has_scheduler) {
            facts.add(format!("the node of pod {}", text(pod, "name")), pod, text(pod, "node").into());
        }
        // The kubelet asks at random intervals, and events are merged, so only their sets can agree.
        for call in of_type(trace, "call").filter(|call| call["method"] == "NodeGetVolumeStats") {
            facts.add_once(format!("the stats request {}", names.apply(&gist(call, in_full).to_string())), call);
        }
        for event in of_type(trace, "event").filter(|event| REASONS.contains(&text(event, "reason"))) {
            let (pod, reason, message) = (text(event, "pod"), text(event, "reason"), text(event, "message").trim());
            facts.add_once(format!("the event on {pod}, {reason}: {}", names.apply(message)), event);
        }
        facts
    }

    fn add(&mut self, about: String, record: &Value, text: String) {
        self.0.entry(about).or_default().push(Fact { t: time(record), text, gap: None });
    }

    fn add_once(&mut self, about: String, record: &Value) {
        if !self.0.contains_key(&about) {
            self.add(about, record, "it is there".into());
        }
    }

    fn add_inspections(&mut self, trace: &[Value], names: &Names) {
        let mut times_seen = BTreeMap::<String, usize>::new();
        for inspect in of_type(trace, "inspect") {
            let mut place = format!("inspect {} on {}", inspect["label"], text(inspect, "node"));
            if let count @ 2.. = *times_seen.entry(place.clone()).and_modify(|count| *count += 1).or_insert(1) {
                place += &format!(" (number {count})");
            }
            let paths = inspect["paths"].as_object().into_iter().flatten();
            let paths = paths.map(|(path, what)| (names.apply(path), names.apply(&what.to_string())));
            for (path, what) in BTreeSet::from_iter(paths) {
                self.add(format!("{place}, {path}"), inspect, what);
            }
            for key in ["volumesInUse", "volumesAttached"] {
                let mut volumes: Vec<_> =
                    inspect[key].as_array().into_iter().flatten().map(|it| names.apply(&it.to_string())).collect();
                volumes.sort();
                self.add(format!("{place}, {key}"), inspect, format!("[{}]", volumes.join(", ")));
            }
        }
        for claim in of_type(trace, "claim") {
            let state = format!("{} {} {}", claim["capacity"], claim["resize"], claim["conditions"]);
            self.add(format!("inspect {}, claim {}", claim["label"], text(claim, "name")), claim, state);
        }
    }

    fn add_calls(&mut self, trace: &[Value], names: &Names, in_full: bool) {
        let replies: BTreeMap<_, _> = of_type(trace, "reply").map(|reply| (reply["id"].as_u64(), reply)).collect();
        let (reply_to, mut last) = (|call: &Value| replies.get(&call["id"].as_u64()), BTreeMap::new());
        let mut last_by_sidecar = BTreeMap::new();
        for call in of_type(trace, "call") {
            let (method, request) = (text(call, "method"), &call["request"]);
            let is_the_sidecars = in_full && SIDECAR_CALLS.contains(&method);
            let subject = match ["volume_id", "name", "snapshot_id"].into_iter().find_map(|key| request[key].as_str()) {
                _ if REGISTRATION_CALLS.contains(&method) => {
                    let of = call["driver"].as_str().map(|name| format!(" of {name}")).unwrap_or_default();
                    format!("the registration{of} on {}", text(call, "node"))
                }
                subject if is_the_sidecars || NODE_CALLS.contains(&method) || BASIC_CALLS.contains(&method) => {
                    names.apply(subject.unwrap_or_default())
                }
                _ => continue,
            };
            let is_timed = NODE_CALLS.contains(&method) || (in_full && !REGISTRATION_CALLS.contains(&method));
            let is_retried = |earlier: &&Value| {
                let has_failed =
                    reply_to(earlier).is_none_or(|reply| reply["code"] != "OK" || time(reply) > time(call));
                is_timed && has_failed && earlier["request"] == *request
            };
            let sidecars_last =
                (!NODE_CALLS.contains(&method)).then(|| last_by_sidecar.insert(subject.clone(), call)).flatten();
            let is_echo_of = |earlier: &&Value| {
                let [before, now] = [earlier, call].map(|call| reply_to(call).filter(|reply| reply["code"] == "OK"));
                let is_prompt =
                    before.zip(now).is_some_and(|(it, _)| (0.0..LATEST_ECHO).contains(&(time(call) - time(it))));
                is_prompt && earlier["method"] == method && earlier["request"] == *request
            };
            if in_full && ECHOED_CALLS.contains(&method) && sidecars_last.is_some_and(|earlier| is_echo_of(&earlier)) {
                continue;
            }
            let gap = last.insert(subject.clone(), call).filter(is_retried).map(|earlier| time(call) - time(earlier));
            let code = reply_to(call).map_or("unanswered", |reply| text(reply, "code"));
            let text = format!("{method} {code} {}", names.apply(&gist(call, in_full).to_string()));
            self.0.entry(format!("calls for {subject}")).or_default().push(Fact { t: time(call), text, gap });
        }
    }
}

fn needs_scheduler(step: &Value) -> bool {
    step["createPod"]["scheduled"] == true
        || step["createStatefulSet"].is_object()
        || step["createDeployment"].is_object()
}

/// The part of a request that must agree.
fn gist(call: &Value, in_full: bool) -> Value {
    let mut request = call["request"].clone();
    match text(call, "method") {
        "NodeGetInfo" => return json!({}),
        "NotifyRegistrationStatus" => return json!({"plugin_registered": request["plugin_registered"] == true}),
        _ if in_full => {}
        "ControllerExpandVolume" => return json!({"required_bytes": request["capacity_range"]["required_bytes"]}),
        method if BASIC_CALLS.contains(&method) => return json!({"node_id": request["node_id"]}),
        _ => {}
    }
    let Some(fields) = request.as_object_mut() else { return request };
    fields.entry("publish_context").and_modify(|context| *context = "<set>".into());
    if let Some(Value::Object(mut context)) = fields.remove("volume_context") {
        context.retain(|key, _| !key.contains("csiProvisionerIdentity"));
        context.entry(TOKENS).and_modify(|tokens| *tokens = "<set>".into());
        fields.extend((!context.is_empty()).then(|| ("volume_context".into(), context.into())));
    }
    request.sort_all_objects();
    // Only the preferred ones have an order.
    if let Some(Value::Array(requisite)) = request.pointer_mut("/accessibility_requirements/requisite") {
        requisite.sort_by_key(Value::to_string);
    }
    request
}
