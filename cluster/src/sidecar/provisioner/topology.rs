//! Where a new volume may be, and where it had best be. `--strict-topology` is off.

use std::collections::BTreeSet;

use csilab_proto::csi::{Topology, TopologyRequirement};

use crate::Client;
use crate::objects::{CsiNode, Node, PersistentVolumeClaim, Strings};
use crate::sidecar::{Driver, SyncError, refuse};

pub(super) fn requirement(
    client: &Client,
    driver: &Driver,
    claim: &PersistentVolumeClaim,
) -> Result<Option<TopologyRequirement>, SyncError> {
    if !driver.has_topology {
        return Ok(None);
    }
    let fail = |cause: String| refuse(format!("error generating accessibility requirements: {cause}"));
    let (selected, nodes) = (claim.selected_node.as_ref(), client.list::<Node>()?);
    // The real one takes the keys of any node, at random.
    let keys = client.list::<CsiNode>()?.into_iter().filter(|node| selected.is_none_or(|name| *name == node.meta.name));
    let keys = keys.filter_map(|node| node.topology_keys.get(&driver.name).cloned()).next().unwrap_or_default();
    let segment = |node: &Node| -> Option<Strings> {
        let labels = keys.iter().map(|key| Some((key.clone(), node.labels.get(key)?.clone())));
        labels.collect::<Option<Strings>>().filter(|segment| !segment.is_empty())
    };
    let mut requisite: BTreeSet<Strings> =
        claim.storage_class.iter().flat_map(|class| class.allowed_topologies.clone()).collect();
    if requisite.is_empty() {
        requisite = nodes.iter().filter_map(|node| segment(node)).collect();
    }
    let first = match selected
        .map(|name| (name, nodes.iter().find(|node| node.meta.name == *name).and_then(|node| segment(node))))
    {
        Some((name, None)) => return fail(format!("no topology key found for node {name}")),
        // As with `--immediate-topology=false`, so that a scenario can have volumes before its driver registers.
        _ if requisite.is_empty() && claim.storage_class.is_none() => return Ok(None),
        _ if requisite.is_empty() => return fail("no available topology found".into()),
        None => rotation(&claim.meta.name) as usize % requisite.len(),
        Some((name, Some(own))) => {
            let admits = |term: &Strings| term.iter().all(|(key, value)| own.get(key) == Some(value));
            match requisite.iter().position(admits) {
                Some(position) => position,
                None => {
                    return fail(format!(
                        "topology {own:?} from selected node {name:?} is not in requisite: {requisite:?}"
                    ));
                }
            }
        }
    };
    let requisite: Vec<Topology> = requisite.into_iter().map(|segments| Topology { segments }).collect();
    Ok(Some(TopologyRequirement { preferred: [&requisite[first..], &requisite[..first]].concat(), requisite }))
}

/// Spreads a StatefulSet's claims, `<claim>-<set>-<ordinal>`, over the segments, and keeps one pod's together.
fn rotation(name: &str) -> u32 {
    let numbered =
        name.rsplit_once('-').and_then(|(stem, ordinal)| Some((stem.rsplit('-').next()?, ordinal.parse().ok()?)));
    let (word, ordinal) = numbered.unwrap_or((name, 0));
    let fnv1 = word.bytes().fold(0x811c_9dc5_u32, |hash, byte| hash.wrapping_mul(0x0100_0193) ^ u32::from(byte));
    fnv1.wrapping_add(ordinal)
}

#[cfg(test)]
mod tests {
    use super::rotation;

    #[test]
    fn a_name_is_hashed_with_fnv1_and_its_ordinal_is_added() {
        // The published test vector for "foobar".
        assert_eq!(rotation("foobar"), 0x31f0_b262);
        assert_eq!(rotation("data-foobar-2"), 0x31f0_b264);
    }
}
