//! The scenario's names for the identifiers that a run has generated.

use std::collections::BTreeMap;

use csilab_cluster::names;
use csilab_sim::trace::{Entry, Record};

/// By PV name, by handle, and by the hash in a staging path.
pub(super) fn of_volumes<'a>(entries: impl Iterator<Item = &'a Entry>) -> BTreeMap<String, String> {
    let (mut volumes, mut specs) = (BTreeMap::new(), BTreeMap::new());
    for entry in entries {
        match &entry.record {
            Record::Step { step, .. } => {
                let (pod, workloads) = (&step["createPod"], [&step["createStatefulSet"], &step["createDeployment"]]);
                let all = workloads.map(|it| (it, &it["template"])).into_iter().chain([(pod, pod)]);
                specs.extend(all.filter_map(|(named, spec)| Some((named["name"].as_str()?, spec))));
            }
            Record::Pod { name, uid, .. } => {
                let spec = specs.get(name.as_str()).or_else(|| specs.get(names::numbered(name)?.0));
                let uses = spec.and_then(|spec| spec["volumes"].as_array());
                let inline = uses.into_iter().flatten().filter(|usage| usage["inline"].is_object());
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
