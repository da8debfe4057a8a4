//! Takes out of a trace the identifiers that differ from run to run.

use std::collections::{BTreeMap, BTreeSet};

use aho_corasick::{AhoCorasick, MatchKind};
use csilab_cluster::names::{attachment, inline_handle, sha256_hex};
use serde_json::Value;

use super::{of_type, text};
use crate::scenario::DriverSpec;

/// Generated names and the hashes derived from them, each with the scenario's name for it.
pub(super) struct Names {
    finder: Option<AhoCorasick>,
    labels: Vec<String>,
}

impl Names {
    pub fn of(trace: &[Value]) -> Names {
        let named = |kind, key, label: &'static str| {
            of_type(trace, kind).map(move |r| (text(r, key).to_owned(), format!("<{label} {}>", text(r, "name"))))
        };
        let mut names: BTreeMap<_, _> = named("node", "root", "root")
            .chain(named("pod", "uid", "uid"))
            .chain(named("volume", "pv", "pv"))
            .collect();
        // Claims that share a handle are bound in any order, so it goes by the last of their names.
        let handles = of_type(trace, "volume").map(|r| (text(r, "handle").into(), text(r, "name").into()));
        let mut handles: BTreeMap<String, String> = BTreeSet::from_iter(handles).into_iter().collect();
        handles.remove("");
        let mut drivers = BTreeSet::from([DriverSpec::default().name().to_owned()]);
        for call in of_type(trace, "call") {
            drivers.extend(call["driver"].as_str().map(String::from));
            let elements = |key| text(&call["request"], key).split('/').collect::<Vec<_>>();
            if let [.., "pods", uid, "volumes", _, name, "mount"] = elements("target_path")[..] {
                handles.entry(inline_handle(uid, name)).or_insert(format!("inline {name}"));
            }
            if let [.., "csi", driver, _, "globalmount"] = elements("staging_target_path")[..] {
                drivers.insert(driver.into());
            }
        }
        for (handle, name) in handles {
            for node in of_type(trace, "node").map(|node| text(node, "name")) {
                let label = format!("<attachment {name} {node}>");
                names.extend(drivers.iter().map(|driver| (attachment(&handle, driver, node), label.clone())));
            }
            names.extend([(sha256_hex(&[&handle]), format!("<hash {name}>")), (handle, format!("<id {name}>"))]);
        }
        number_the_rest(trace, &mut names);
        names.remove("");
        let finder = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(names.keys()).ok();
        Names { finder, labels: names.into_values().collect() }
    }

    pub fn apply(&self, text: &str) -> String {
        self.finder.as_ref().map_or_else(|| text.into(), |finder| finder.replace_all(text, &self.labels))
    }
}

/// No record names a snapshot, or a volume that never got a PV. They go by the order in which calls first name them.
fn number_the_rest(trace: &[Value], names: &mut BTreeMap<String, String>) {
    let mut counts = BTreeMap::<&str, usize>::new();
    for call in of_type(trace, "call") {
        let request = &call["request"];
        let own = match text(call, "method") {
            "CreateVolume" => ("unsaved pv", text(request, "name")),
            "DeleteVolume" => ("unsaved id", text(request, "volume_id")),
            "CreateSnapshot" => ("snapshot", text(request, "name")),
            "DeleteSnapshot" => ("snapshot id", text(request, "snapshot_id")),
            _ => continue,
        };
        for (kind, id) in [own, ("snapshot id", text(&request["volume_content_source"]["snapshot"], "snapshot_id"))] {
            if !id.is_empty() && !names.contains_key(id) {
                let count = counts.entry(kind).and_modify(|count| *count += 1).or_insert(1);
                names.insert(id.into(), format!("<{kind} {count}>"));
            }
        }
    }
}
