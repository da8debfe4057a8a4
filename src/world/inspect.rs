//! Lists what is on a node.

use std::collections::BTreeMap;

use csilab_cluster::objects::{Node, PersistentVolumeClaim};
use csilab_nodeemu::Machine;
use csilab_sim::host::{FileKind, PathError};
use csilab_sim::trace::Record;

use super::{StepFailure, World};
use crate::scenario::Quantity;

/// What is at a path.
enum Found {
    /// For each stacked mount, whether it is read-only.
    Mounts(Vec<bool>),
    Directory,
    Link,
    File,
}

/// Everything in and below `roots`, not entering mounts.
fn walk(machine: &Machine, mut pending: Vec<String>) -> Result<BTreeMap<String, Found>, PathError> {
    let (host, mut mounts, mut found) = (machine.host(), BTreeMap::<String, Vec<bool>>::new(), BTreeMap::new());
    for mount in host.mount_table()? {
        mounts.entry(mount.point).or_default().push(mount.read_only);
    }
    while let Some(path) = pending.pop() {
        let what = match mounts.remove(&path).ok_or_else(|| host.lstat(&path).map(|stat| stat.kind)) {
            Ok(stack) => Found::Mounts(stack),
            Err(Ok(FileKind::Directory)) => {
                pending.extend(host.children(&path)?);
                Found::Directory
            }
            Err(Ok(FileKind::Link)) => Found::Link,
            Err(Ok(_)) => Found::File,
            Err(Err(_)) => continue,
        };
        found.insert(path, what);
    }
    Ok(found)
}

impl World {
    pub(super) fn inspect(&self, label: &str) -> Result<(), StepFailure> {
        for claim in
            self.client.list::<PersistentVolumeClaim>()?.iter().filter(|claim| claim.status.allocated.is_some())
        {
            self.sim.trace().record(Record::Claim {
                label: label.into(),
                name: claim.meta.name.clone(),
                capacity: Quantity(claim.status.capacity.unsigned_abs()).to_string(),
                resize: claim.status.resize.map(|status| format!("{status:?}")),
                conditions: claim.status.conditions.iter().copied().collect(),
            });
        }
        for machine in self.nodes.iter().map(|node| &node.machine) {
            let (host, root) = (machine.host(), machine.layout().root());
            let mut roots = vec![format!("{root}/plugins/kubernetes.io")];
            for pod in host.children(&machine.layout().pods())? {
                roots.extend(["volumes", "volume-subpaths", "volumeDevices"].map(|name| format!("{pod}/{name}")));
            }
            let mut paths = BTreeMap::new();
            for (path, what) in walk(machine, roots)? {
                let text = match what {
                    Found::Mounts(stack) => {
                        stack.iter().fold("mount".to_owned(), |text, ro| text + if *ro { " ro" } else { " rw" })
                    }
                    Found::Directory => "dir".into(),
                    Found::Link => "link".into(),
                    Found::File if path.ends_with("/vol_data.json") => {
                        String::from_utf8_lossy(&host.read(&path)?).into_owned()
                    }
                    Found::File => self.sim.trace().mask(&String::from_utf8_lossy(&host.read(&path)?)),
                };
                paths.insert(path[root.len() + 1..].to_owned(), text);
            }
            let node = self.client.get::<Node>(host.name())?;
            let [volumes_in_use, volumes_attached] =
                [&node.volumes_in_use, &node.volumes_attached].map(|set| set.iter().cloned().collect());
            self.sim.trace().record(Record::Inspect {
                label: label.into(),
                node: host.name().into(),
                paths,
                volumes_in_use,
                volumes_attached,
            });
        }
        Ok(())
    }
}
