//! The scenario's names for the identifiers that a run has generated.

use std::collections::BTreeMap;

use csilab_cluster::names;
use csilab_sim::trace::{Entry, Record};
use serde_json::Value;

/// By PV name, by handle, and by the hash in a staging path.
pub(super) fn of_volumes<'a>(entries: impl Iterator<Item = &'a Entry>) -> BTreeMap<String, String> {
    let (mut volumes, mut uses) = (BTreeMap::new(), &Value::Null);
    for entry in entries {
        match &entry.record {
            Record::Step { step, .. } => uses = &step["createPod"]["volumes"],
            Record::Pod { uid, .. } => {
                let inline = uses.as_array().into_iter().flatten().filter(|usage| usage["inline"].is_object());
                let inline = inline.filter_map(|usage| usage["name"].as_str());
                volumes.extend(inline.map(|name| (names::inline_handle(uid, name), name.to_owned())));
            }
            Record::Volume { name, pv, handle } => {
                let ids = handle.iter().flat_map(|handle| [handle.clone(), names::sha256_hex(&[handle])]);
                volumes.extend(ids.chain([pv.clone()]).map(|id| (id, name.clone())));
            }
            _ => {}
        }
    }
    volumes
}
