//! Where a new volume may be, and where it had best be.

use std::collections::{BTreeMap, BTreeSet};

use csilab_proto::csi::{Topology, TopologyRequirement};

use crate::objects::{CsiNode, Node, PersistentVolumeClaim, Strings};
use crate::sidecar::{Driver, SyncError, refuse};
use crate::{ApiError, Client};

pub(super) fn requirement(
    client: &Client,
    driver: &Driver,
    claim: &PersistentVolumeClaim,
) -> Result<Option<TopologyRequirement>, SyncError> {
    if !driver.has_topology() {
        return Ok(None);
    }
    let fail = |cause: String| refuse(format!("error generating accessibility requirements: {cause}"));
    let (selected, settings) = (claim.selected_node.as_ref(), &driver.settings);
    let segments = segments(client, driver, selected)?;
    let mut requisite: BTreeSet<Strings> =
        claim.storage_class.iter().flat_map(|class| class.allowed_topologies.clone()).collect();
    let is_confined = !requisite.is_empty();
    if !is_confined {
        requisite = segments.values().cloned().collect();
    }
    let first = match selected.map(|name| (name, segments.get(name))) {
        Some((name, None)) => return fail(format!("no topology key found for node {name}")),
        None if !is_confined && !settings.immediate_topology => return Ok(None),
        // As with `--immediate-topology=false`, so that a scenario can have volumes before its driver registers.
        _ if requisite.is_empty() && claim.storage_class.is_none() => return Ok(None),
        _ if requisite.is_empty() => return fail("no available topology found".into()),
        None => rotation(crate::names::split(&claim.meta.name).1) as usize % requisite.len(),
        Some((name, Some(own))) => {
            let admits = |term: &Strings| term.iter().all(|(key, value)| own.get(key) == Some(value));
            match requisite.iter().position(admits) {
                Some(_) if settings.strict_topology => {
                    requisite = [own.clone()].into();
                    0
                }
                Some(position) => position,
                None if settings.strict_topology => {
                    return fail(format!(
                        "selected node '{name:?}' topology '{own:?}' is not in allowed topologies: {requisite:?}"
                    ));
                }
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

/// The topology of each node that has one, by name. A provisioner on a node knows only what its plugin told it.
fn segments(
    client: &Client,
    driver: &Driver,
    selected: Option<&String>,
) -> Result<BTreeMap<String, Strings>, ApiError> {
    if let Some(node) = driver.node() {
        let own = driver.node_topology.clone().filter(|segment| !segment.is_empty());
        return Ok(own.map(|segment| (node.into(), segment)).into_iter().collect());
    }
    let nodes = client.list::<Node>()?;
    // The real one takes the keys of any node, at random.
    let keys = client.list::<CsiNode>()?.into_iter().filter(|node| selected.is_none_or(|name| *name == node.meta.name));
    let keys = keys.filter_map(|node| node.topology_keys.get(&driver.name).cloned()).next().unwrap_or_default();
    let segment = |node: &Node| -> Option<Strings> {
        let labels = keys.iter().map(|key| Some((key.clone(), node.labels.get(key)?.clone())));
        labels.collect::<Option<Strings>>().filter(|segment| !segment.is_empty())
    };
    Ok(nodes.iter().filter_map(|node| Some((node.meta.name.clone(), segment(node)?))).collect())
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
