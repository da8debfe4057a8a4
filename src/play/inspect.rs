//! Lists what is on a node.

use std::collections::BTreeMap;

use csilab_cluster::objects::{Node, PersistentVolumeClaim};
use csilab_sim::Behaviour;
use csilab_sim::host::{FileKind, PathError};
use csilab_sim::trace::Record;

use crate::judge::{ClusterView, NodeView, StepFailure};
use crate::scenario::Quantity;

/// What is in and below `pending`, as the trace shows it, by paths from the kubelet's root. It enters no mount.
fn walk(view: &ClusterView, node: &NodeView, mut pending: Vec<String>) -> Result<BTreeMap<String, String>, PathError> {
    let (mut mounts, mut found) = (BTreeMap::<String, String>::new(), BTreeMap::new());
    for mount in node.mount_table()? {
        *mounts.entry(mount.point).or_insert("mount".into()) += if mount.read_only { " ro" } else { " rw" };
    }
    while let Some(path) = pending.pop() {
        let read = || node.read(&path).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let what = match mounts.remove(&path).ok_or_else(|| node.lstat(&path).map(|stat| stat.kind)) {
            Ok(stack) => stack,
            Err(Ok(FileKind::Directory)) => {
                pending.extend(node.children(&path)?);
                "dir".into()
            }
            Err(Ok(FileKind::Link)) => "link".into(),
            Err(Ok(_)) if path.ends_with("/vol_data.json") => read()?,
            Err(Ok(_)) => view.sim().trace().mask(&read()?),
            Err(Err(_)) => continue,
        };
        found.insert(path[node.layout.root().len() + 1..].to_owned(), what);
    }
    Ok(found)
}

pub(super) fn record(view: &ClusterView, label: &str) -> Result<(), StepFailure> {
    let is_expanded = |claim: &PersistentVolumeClaim| match view.sim().behaves(Behaviour::ExpansionRecovery) {
        true => claim.status.allocated.is_some(),
        false => claim.request != view.catalog.spec(&claim.meta.name).request().bytes(),
    };
    for claim in view.list::<PersistentVolumeClaim>().iter().filter(|claim| is_expanded(claim)) {
        view.sim().trace().record(Record::Claim {
            label: label.into(),
            name: claim.meta.name.clone(),
            capacity: Quantity(claim.status.capacity.unsigned_abs()).to_string(),
            resize: claim.status.resize.map(|status| format!("{status:?}")),
            conditions: claim.status.conditions.iter().copied().collect(),
        });
    }
    for host in &view.nodes {
        let root = host.layout.root();
        let mut roots = vec![format!("{root}/plugins/kubernetes.io")];
        for pod in host.children(&host.layout.pods())? {
            roots.extend(["volumes", "volume-subpaths", "volumeDevices"].map(|name| format!("{pod}/{name}")));
        }
        let paths = walk(view, host, roots)?;
        let node = view.get::<Node>(host.name()).unwrap_or_default();
        let [volumes_in_use, volumes_attached] =
            [&node.volumes_in_use, &node.volumes_attached].map(|set| set.iter().cloned().collect());
        let (label, node) = (label.into(), host.name().into());
        view.sim().trace().record(Record::Inspect { label, node, paths, volumes_in_use, volumes_attached });
    }
    Ok(())
}
