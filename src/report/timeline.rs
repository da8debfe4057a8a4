//! The trace as lines to read, with the scenario's names in place of generated ones.
//!
//! ```text
//!    0.000s  step 1    createPod: {name: web, volumes: [data]}
//!    0.215s  node-1    NodeStageVolume data -> Internal: injected fault (injected)
//!    0.215s  pod web   FailedMount: MountVolume.MountDevice failed for volume "<data>" : rpc error: ...
//! ```

use std::collections::BTreeMap;

use csilab_cluster::names;
use csilab_proto::{Code, Method};
use csilab_sim::trace::{Call, Entry, Record, Reply};
use serde_json::Value;

use super::printable;
use crate::Outcome;

/// Turns records into lines.
pub(super) struct Narrator<'a> {
    /// Generated identifiers, and the scenario's names for them.
    names: BTreeMap<String, &'a str>,
    roots: Vec<String>,
    replies: BTreeMap<u64, (&'a Entry, &'a Reply)>,
}

pub(crate) fn timeline(outcome: &Outcome) -> String {
    let narrator = Narrator::new(outcome);
    outcome.trace().filter_map(|entry| narrator.line(entry)).map(|line| line + "\n").collect()
}

impl<'a> Narrator<'a> {
    pub fn new(outcome: &'a Outcome) -> Narrator<'a> {
        let mut narrator = Narrator { names: BTreeMap::new(), roots: Vec::new(), replies: BTreeMap::new() };
        let mut pod_step = &Value::Null;
        for entry in outcome.trace() {
            match &entry.record {
                Record::Node { root, .. } => narrator.roots.push(format!("{root}/")),
                Record::Step { step, .. } => pod_step = &step["createPod"]["volumes"],
                Record::Pod { name, uid, .. } => {
                    narrator.names.insert(uid.clone(), name);
                    let inline =
                        pod_step.as_array().into_iter().flatten().filter(|usage| usage.get("inline").is_some());
                    narrator.names.extend(
                        inline
                            .filter_map(|usage| usage["name"].as_str())
                            .map(|name| (names::inline_handle(uid, name), name)),
                    );
                }
                Record::Volume { name, pv, handle } => {
                    let ids = handle.iter().flat_map(|handle| [handle.clone(), names::sha256_hex(&[handle])]);
                    narrator.names.extend(ids.chain([pv.clone()]).map(|id| (id, name.as_str())));
                }
                Record::Reply(reply) => drop(narrator.replies.insert(reply.call.id, (entry, reply))),
                _ => {}
            }
        }
        narrator
    }

    /// Shortens paths to the kubelet's root, and puts `<name>` for each generated identifier.
    pub fn plain(&self, text: &str) -> String {
        let text = self.roots.iter().fold(text.to_owned(), |text, root| text.replace(root, ""));
        let is_separator = |c: char| !c.is_ascii_alphanumeric() && c != '-';
        let words = text.split_inclusive(is_separator).map(|piece| {
            let word = piece.trim_end_matches(is_separator);
            self.names.get(word).map_or_else(|| piece.into(), |name| format!("<{name}>{}", &piece[word.len()..]))
        });
        printable(&words.collect::<String>())
    }

    /// Nothing for a record that would only be noise.
    pub fn line(&self, entry: &Entry) -> Option<String> {
        let (who, what) = match &entry.record {
            Record::Step { index, step } => (format!("step {index}"), printable(&flow(step, true))),
            Record::Call(call) => (call.node.clone(), self.call(entry, call)?),
            Record::Reply(reply) if reply.abandoned => {
                (reply.call.node.clone(), format!("{} ends, but its caller has left", self.subject(&reply.call)))
            }
            Record::Event(event) if !matches!(event.reason, "Pulled" | "Created") => {
                (format!("pod {}", event.pod), format!("{}: {}", event.reason, self.plain(event.message.trim_end())))
            }
            Record::ClaimEvent { claim, reason, message }
                if !matches!(*reason, "Provisioning" | "ProvisioningSucceeded") =>
            {
                (format!("claim {claim}"), format!("{reason}: {}", self.plain(message)))
            }
            Record::SnapshotEvent { snapshot, reason, message } => {
                (format!("snapshot {snapshot}"), format!("{reason}: {}", self.plain(message)))
            }
            Record::Claim { label, name, capacity, resize, .. } => (
                format!("claim {name}"),
                format!(
                    "state at {}: {capacity} {}",
                    printable(label),
                    resize.as_deref().unwrap_or("and no expansion under way")
                ),
            ),
            Record::Component { name, running } => {
                ("cluster".into(), format!("{name} {}", if *running { "starts" } else { "stops" }))
            }
            Record::Readiness { node, ready } => {
                (node.clone(), if *ready { "is ready" } else { "is not ready" }.into())
            }
            Record::ForcedDetach { node, volume } => {
                (node.clone(), self.plain(&format!("controller detaches {volume} by force")))
            }
            // A failed set-up or expansion shows as an event on its pod.
            Record::Operation(failed)
                if !["MountVolume", "MapVolume", "NodeExpandVolume"]
                    .iter()
                    .any(|kind| failed.phase.starts_with(kind)) =>
            {
                let by = if failed.phase.starts_with("DetachVolume") { "controller" } else { "kubelet" };
                (
                    failed.node.clone(),
                    self.plain(&format!("{by} log: {} for {}: {}", failed.phase, failed.volume, failed.error)),
                )
            }
            Record::Mount { node, by, path, read_only, .. } => (
                node.clone(),
                format!("{by} mounts {}{}", self.plain(path), if *read_only { " read-only" } else { "" }),
            ),
            Record::Unmount { node, by, path } => (node.clone(), format!("{by} unmounts {}", self.plain(path))),
            Record::Process { node, name, running } => {
                (node.clone(), format!("{name} {}", if *running { "starts" } else { "stops" }))
            }
            Record::PowerOff { node } => (node.clone(), "loses power".into()),
            Record::Fault { node, by, subject, effect } => (
                node.clone().unwrap_or("cluster".into()),
                self.plain(format!("fault in the {by}: {effect}: {subject}").trim_end_matches(": ")),
            ),
            Record::Inspect { node, label, paths, .. } => {
                let things = paths.iter().filter(|(_, what)| *what != "dir").map(|(path, what)| {
                    format!(
                        "\n{:24}{}: {}",
                        "",
                        self.plain(path),
                        if what.starts_with("mount ") || what == "link" { what } else { "file" }
                    )
                });
                (
                    node.clone(),
                    format!(
                        "state at {}:{}",
                        printable(label),
                        Some(things.collect::<String>())
                            .filter(|all| !all.is_empty())
                            .unwrap_or(" no mounts, no files".into())
                    ),
                )
            }
            Record::Breach { message, .. } => ("mock".into(), format!("accepts a breach: {}", self.plain(message))),
            Record::Violation { invariant, message, .. } => {
                ("BROKEN".into(), format!("{invariant}: {}", self.plain(message)))
            }
            Record::Settle => ("settle".into(), "faults stop; pods must run, and then everything is deleted".into()),
            _ => return None,
        };
        Some(format!("{:>9.3}s  {who:<10}  {what}", entry.t.as_secs_f64()))
    }

    fn subject(&self, call: &Call) -> String {
        let volume =
            call.volume.as_ref().map(|id| self.names.get(id).map_or_else(|| printable(id), |name| (*name).into()));
        [call.method.name().to_owned()].into_iter().chain(volume).collect::<Vec<_>>().join(" ")
    }

    fn call(&self, entry: &Entry, call: &Call) -> Option<String> {
        let Some((end, reply)) = self.replies.get(&call.id) else {
            return Some(format!("{} -> no answer", self.subject(call)));
        };
        let is_routine =
            call.volume.is_none() && !matches!(call.method, Method::NodeGetInfo | Method::NotifyRegistrationStatus);
        let mut text = format!("{} -> {}", self.subject(call), reply.code);
        if is_routine && reply.code == Code::OK && end.t == entry.t {
            return None;
        } else if !reply.message.is_empty() {
            text += &format!(": {}", self.plain(&reply.message));
        } else if let Some(error) = (call.method == Method::NotifyRegistrationStatus)
            .then(|| call.request.json()["error"].take())
            .and_then(|e| e.as_str().map(printable))
        {
            text += &format!(" (not registered: {error})");
        }
        if reply.injected {
            text += " (injected)";
        }
        if end.t != entry.t {
            text += &format!(" after {:.3}s", (end.t - entry.t).as_secs_f64());
        }
        Some(text)
    }
}

/// JSON in YAML's flow style, as scenario files write steps.
pub(crate) fn flow(value: &Value, outermost: bool) -> String {
    match value {
        Value::Object(map) => {
            let entries: Vec<String> =
                map.iter().map(|(key, value)| format!("{}: {}", scalar(key), flow(value, false))).collect();
            if outermost { entries.join(", ") } else { format!("{{{}}}", entries.join(", ")) }
        }
        Value::Array(items) => {
            format!("[{}]", items.iter().map(|item| flow(item, false)).collect::<Vec<_>>().join(", "))
        }
        Value::String(text) => scalar(text),
        other => other.to_string(),
    }
}

fn scalar(text: &str) -> String {
    let is_word = text.ends_with(|c: char| c.is_ascii_alphanumeric())
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || " ._/-".contains(c));
    let is_keyword =
        ["true", "false", "null", "yes", "no", "on", "off", "y", "n"].contains(&text.to_lowercase().as_str());
    if is_word && !is_keyword && text.parse::<f64>().is_err() { text.into() } else { Value::from(text).to_string() }
}
