//! The trace as lines to read, with the scenario's names in place of generated ones.
//!
//! ```text
//!    0.000s  step 1    createPod: {name: web, volumes: [data]}
//!    0.215s  node-1    NodeStageVolume data -> Internal: injected fault (injected)
//!    0.215s  pod web   FailedMount: MountVolume.MountDevice failed for volume "<data>" : rpc error: ...
//! ```

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use csilab_proto::{Code, Method};
use csilab_sim::trace::{Call, Entry, Phase, Record, Reply};

use super::names;
use crate::text::{flow, printable};

/// Turns records into lines.
pub(super) struct Narrator<'a> {
    /// Generated identifiers, and the scenario's names for them.
    names: BTreeMap<String, String>,
    roots: Vec<String>,
    /// By call ID, with their times.
    replies: BTreeMap<u64, (Duration, &'a Reply)>,
}

pub(super) struct Line {
    t: Duration,
    pub who: String,
    pub what: String,
    /// How long a call waited for its answer.
    took: Duration,
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:>9.3}s  {:<10}  {}", self.t.as_secs_f64(), self.who, self.what)?;
        if self.took < Duration::from_millis(1) { Ok(()) } else { write!(f, " after {:.3}s", self.took.as_secs_f64()) }
    }
}

pub(super) fn timeline(entries: &[Arc<Entry>]) -> String {
    let narrator = Narrator::new(entries);
    entries.iter().filter_map(|entry| narrator.line(entry)).map(|line| format!("{line}\n")).collect()
}

impl<'a> Narrator<'a> {
    pub fn new(entries: &'a [Arc<Entry>]) -> Narrator<'a> {
        let names = names::of_volumes(entries.iter().map(|entry| &**entry));
        let mut narrator = Narrator { names, roots: Vec::new(), replies: BTreeMap::new() };
        for entry in entries {
            match &entry.record {
                Record::Node { root, .. } => narrator.roots.push(format!("{root}/")),
                Record::Pod { name, uid, .. } => _ = narrator.names.insert(uid.clone(), name.clone()),
                Record::Reply(reply) => _ = narrator.replies.insert(reply.call.id, (entry.t, reply)),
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
            // A handle such as `a` is a word of the text too, and no harder to read than its name.
            let name = self.names.get(word).filter(|_| !word.bytes().all(|byte| byte.is_ascii_alphabetic()));
            name.map_or_else(|| piece.into(), |name| format!("<{name}>{}", &piece[word.len()..]))
        });
        printable(&words.collect::<String>())
    }

    /// Nothing for a record that would only be noise.
    pub fn line(&self, entry: &Entry) -> Option<Line> {
        let change = |name: &dyn fmt::Display, running| {
            format!("{name}{} {}", of_driver(entry.driver()), if running { "starts" } else { "stops" })
        };
        let (who, what) = match &entry.record {
            Record::Step { index, step } => (format!("step {index}"), printable(&flow(step, true))),
            Record::Call(call) => return self.call(entry.t, call),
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
            Record::Claim { label, name, capacity, resize, .. } => {
                let resize = resize.as_deref().unwrap_or("and no expansion under way");
                (format!("claim {name}"), format!("state at {}: {capacity} {resize}", printable(label)))
            }
            Record::Component { name, running } => ("cluster".into(), change(name, *running)),
            // An event tells of each start, but none of an exit.
            Record::Container { pod, running: false, .. } if let Some(name) = entry.container() => {
                (format!("pod {pod}"), change(&format_args!("container {}", printable(name)), false))
            }
            Record::PodDeletion { name, gone, .. } => {
                (format!("pod {name}"), if *gone { "is gone" } else { "is deleted" }.into())
            }
            Record::Readiness { node, ready } => {
                (node.clone(), if *ready { "is ready" } else { "is not ready" }.into())
            }
            Record::ForcedDetach { node, volume } => {
                (node.clone(), self.plain(&format!("controller detaches {volume} by force")))
            }
            // A failed set-up or expansion shows as an event on its pod.
            Record::Operation(failed) if !failed.kind.is_some_and(Phase::is_set_up) => {
                let by = if failed.kind == Some(Phase::Detach) { "controller" } else { "kubelet" };
                let log = format!("{by} log: {} for {}: {}", failed.phase, failed.volume, failed.error);
                (failed.node.clone(), self.plain(&log))
            }
            Record::Mount { node, by, path, read_only, .. } => (
                node.clone(),
                format!("{by} mounts {}{}", self.plain(path), if *read_only { " read-only" } else { "" }),
            ),
            Record::Unmount { node, by, path } => (node.clone(), format!("{by} unmounts {}", self.plain(path))),
            Record::Process { node, name, running } => (node.clone(), change(name, *running)),
            Record::PowerOff { node } => (node.clone(), "loses power".into()),
            Record::Fault { node, by, subject, effect } => (
                node.clone().unwrap_or("cluster".into()),
                self.plain(format!("fault in the {by}: {effect}: {subject}").trim_end_matches(": ")),
            ),
            Record::Inspect { node, label, paths, .. } => {
                let things = paths.iter().filter(|(_, what)| *what != "dir").map(|(path, what)| {
                    let kind = if what.starts_with("mount ") || what == "link" { what } else { "file" };
                    format!("\n{:24}{}: {kind}", "", self.plain(path))
                });
                let things = things.reduce(|all, one| all + &one).unwrap_or(" no mounts, no files".into());
                (node.clone(), format!("state at {}:{things}", printable(label)))
            }
            Record::Breach { message, .. } => ("mock".into(), format!("accepts a breach: {}", self.plain(message))),
            Record::Violation { invariant, message, .. } => {
                ("BROKEN".into(), format!("{invariant}: {}", self.plain(message)))
            }
            Record::Defeat { index, excuse, .. } => (format!("step {index}"), format!("fails because of the {excuse}")),
            Record::Settle => ("settle".into(), "faults stop; pods must run, and then everything is deleted".into()),
            _ => return None,
        };
        Some(Line { t: entry.t, who, what, took: Duration::ZERO })
    }

    fn subject(&self, call: &Call) -> String {
        let volume = call.volume.as_ref().map(|id| self.names.get(id).map_or_else(|| printable(id), String::clone));
        format!(
            "{}{}",
            call.method,
            volume.map_or_else(|| of_driver(call.driver.as_deref()), |name| format!(" {name}"))
        )
    }

    fn call(&self, t: Duration, call: &Call) -> Option<Line> {
        let line = |what, took| Some(Line { t, who: call.node.clone(), what, took });
        let Some((end, reply)) = self.replies.get(&call.id) else {
            return line(format!("{} -> no answer", self.subject(call)), Duration::ZERO);
        };
        let is_routine =
            call.volume.is_none() && !matches!(call.method, Method::NodeGetInfo | Method::NotifyRegistrationStatus);
        let mut text = format!("{} -> {}", self.subject(call), reply.code);
        if is_routine && reply.code == Code::OK && *end == t {
            return None;
        } else if !reply.message.is_empty() {
            text += &format!(": {}", self.plain(&reply.message));
        } else if call.method == Method::NotifyRegistrationStatus
            && let Some(error) = call.request.json()["error"].as_str()
        {
            text += &format!(" (not registered: {})", printable(error));
        }
        if reply.injected {
            text += " (injected)";
        }
        line(text, *end - t)
    }
}

fn of_driver(name: Option<&str>) -> String {
    name.map(|name| format!(" of {}", printable(name))).unwrap_or_default()
}
