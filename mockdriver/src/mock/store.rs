//! The mock's volumes.

use std::collections::{BTreeMap, BTreeSet};

use csilab_sim::Host;
use csilab_sim::host::{BASE, Hosts, PathError, parent};
use tonic::Status;

use super::validate::Access;

#[derive(Default)]
pub(super) struct Store {
    volumes: BTreeMap<String, Volume>,
    ids_by_name: BTreeMap<String, String>,
    /// Kubernetes repeats a tear-down until it succeeds, so these must not become "not found".
    deleted: BTreeSet<String>,
}

#[derive(Default)]
pub(super) struct Volume {
    /// Empty unless `CreateVolume` made it.
    pub name: String,
    pub block: bool,
    pub ephemeral: bool,
    pub capacity: i64,
    pub parameters: BTreeMap<String, String>,
    /// By node.
    pub attachments: BTreeMap<String, Use>,
    /// The staging path, by node.
    pub stages: BTreeMap<String, String>,
    /// By node and target path.
    pub publications: BTreeMap<(String, String), Use>,
}

/// The arguments that a repeated call must repeat.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Use {
    pub access: Access,
    pub read_only: bool,
}

/// A plain directory or file: as a mount of its own it would be a reference that blocks every unstage.
pub(super) fn backing_path(id: &str) -> String {
    // Callers choose the IDs of inline volumes, and an ID must not lead out of the directory.
    format!("{BASE}/_mock/{}", id.replace('%', "%25").replace('/', "%2F").replace('.', "%2E"))
}

/// The storage system is not on any node, so faults on a node's system calls pass it by.
fn storage(hosts: &Hosts) -> Host {
    hosts.nodes().next().expect("a driver has at least one node")
}

impl Store {
    pub fn get(&mut self, id: &str) -> Result<&mut Volume, Status> {
        self.volumes.get_mut(id).ok_or_else(|| Status::not_found(format!("volume {id} does not exist")))
    }

    pub fn id_of(&self, name: &str) -> Option<String> {
        self.ids_by_name.get(name).cloned()
    }

    pub fn ever_existed(&self, id: &str) -> bool {
        self.volumes.contains_key(id) || self.deleted.contains(id)
    }

    pub fn insert(&mut self, hosts: &Hosts, id: &str, volume: Volume) -> Result<(), PathError> {
        let (storage, path) = (storage(hosts), backing_path(id));
        storage.mkdir_all(if volume.block { parent(&path) } else { &path })?;
        if volume.block {
            storage.create_device(&path)?;
        }
        if !volume.name.is_empty() {
            self.ids_by_name.insert(volume.name.clone(), id.into());
        }
        self.volumes.insert(id.into(), volume);
        Ok(())
    }

    pub fn remove(&mut self, hosts: &Hosts, id: &str) -> Result<(), PathError> {
        storage(hosts).remove_all(&backing_path(id))?;
        if let Some(volume) = self.volumes.remove(id) {
            self.ids_by_name.remove(&volume.name);
            self.deleted.insert(id.into());
        }
        Ok(())
    }
}

impl Volume {
    /// Forgets what a power cut or a stranger has unmounted. The mount table is the truth, as for any sound driver.
    pub fn forget_lost_mounts(&mut self, hosts: &Hosts) {
        let mounted = |node: &str, path: &str| hosts.node(node).is_some_and(|host| host.mount_depth(path) != Ok(0));
        self.stages.retain(|node, path| mounted(node, path));
        self.publications.retain(|(node, path), _| mounted(node, path));
    }

    pub fn check_access_type(&self, access: Access) -> Result<(), &'static str> {
        match (self.block, access.block) {
            (true, false) => Err("a block volume cannot be used as a filesystem"),
            (false, true) => Err("a filesystem volume cannot be used as a block device"),
            _ => Ok(()),
        }
    }
}
