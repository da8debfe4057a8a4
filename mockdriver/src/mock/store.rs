//! The mock's volumes and snapshots.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tonic::Status;

use super::table::Table;
use super::validate::Access;

pub(super) type Strings = BTreeMap<String, String>;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Store {
    volumes: Table<Box<Volume>>,
    snapshots: Table<Snapshot>,
    group_snapshots: Table<Group>,
    /// The zone of each node whose process shares this state.
    nodes: Table<String>,
    /// Kubernetes repeats a tear-down until it succeeds, so these must not become "not found".
    #[serde(skip)]
    deleted: Table<()>,
    #[serde(skip)]
    ids_by_name: [Table<String>; 3],
    #[serde(skip)]
    claimed: i64,
    /// What has changed since the last save, if there is a journal to save it in.
    #[serde(skip)]
    unsaved: Option<BTreeSet<(Kind, String)>>,
    /// Whether it has changed in a way that only a new journal can show.
    #[serde(skip)]
    pub needs_rewrite: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Volume,
    Snapshot,
    Group,
    Node,
}

/// The new value of one entry; none if it is gone.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Change {
    Volume(String, Option<Box<Volume>>),
    Snapshot(String, Option<Snapshot>),
    Group(String, Option<Group>),
    Node(String, String),
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Volume {
    /// Empty unless `CreateVolume` made it.
    pub name: String,
    pub block: bool,
    pub ephemeral: bool,
    /// Changed only through [`Store::resize`].
    pub capacity: i64,
    pub parameters: Strings,
    pub mutable_parameters: Strings,
    pub source: Option<Source>,
    /// Where it can be reached; everywhere if none.
    pub zone: Option<String>,
    /// Why its condition is abnormal.
    pub problem: Option<String>,
    /// By node. Boxed, like the stages, since a map has room for eleven and mostly holds one.
    pub attachments: BTreeMap<String, Box<Usage>>,
    /// By node.
    pub stages: BTreeMap<String, Box<Stage>>,
    /// Sorted by node and path.
    pub publications: Vec<Publication>,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Source {
    Volume(String),
    Snapshot(String),
}

/// The arguments that a repeated call must repeat.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Usage {
    pub access: Access,
    pub read_only: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Stage {
    pub path: String,
    pub access: Access,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Publication {
    pub node: String,
    pub path: String,
    #[serde(rename = "use")]
    pub usage: Usage,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Snapshot {
    /// Empty for a member of a group.
    pub name: String,
    pub source: String,
    pub block: bool,
    pub size: i64,
    pub parameters: Strings,
    /// Since 1970.
    pub created: Duration,
    pub group: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Group {
    pub name: String,
    pub parameters: Strings,
    pub created: Duration,
    /// Snapshot IDs, by source volume.
    pub members: Strings,
}

fn not_found(kind: &str, id: &str) -> Status {
    Status::not_found(format!("{kind} {id} does not exist"))
}

impl Store {
    /// An empty store that keeps track of its changes.
    pub fn tracked() -> Store {
        Store { unsaved: Some(BTreeSet::new()), ..Store::default() }
    }

    pub fn volumes(&self) -> &Table<Box<Volume>> {
        &self.volumes
    }

    pub fn snapshots(&self) -> &Table<Snapshot> {
        &self.snapshots
    }

    pub fn groups(&self) -> &Table<Group> {
        &self.group_snapshots
    }

    pub fn nodes(&self) -> &Table<String> {
        &self.nodes
    }

    pub fn volume(&self, id: &str) -> Result<&Volume, Status> {
        self.volumes.get(id).map(Box::as_ref).ok_or_else(|| not_found("volume", id))
    }

    pub fn volume_mut(&mut self, id: &str) -> Result<&mut Volume, Status> {
        let volume = self.volumes.get_mut(id).ok_or_else(|| not_found("volume", id))?;
        if let Some(unsaved) = &mut self.unsaved {
            unsaved.insert((Kind::Volume, id.into()));
        }
        Ok(volume)
    }

    pub fn snapshot(&self, id: &str) -> Result<&Snapshot, Status> {
        self.snapshots.get(id).ok_or_else(|| not_found("snapshot", id))
    }

    pub fn group(&self, id: &str) -> Result<&Group, Status> {
        self.group_snapshots.get(id).ok_or_else(|| not_found("group snapshot", id))
    }

    pub fn id_of(&self, kind: Kind, name: &str) -> Option<String> {
        self.ids_by_name.get(kind as usize)?.get(name).cloned()
    }

    pub fn ever_existed(&self, id: &str) -> bool {
        self.volumes.contains_key(id)
            || self.deleted.contains_key(id)
            || self.snapshots.contains_key(id)
            || self.group_snapshots.contains_key(id)
    }

    /// So that their IDs are given out again.
    pub fn forget_deletions(&mut self) {
        (self.deleted, self.needs_rewrite) = (Table::default(), true);
    }

    pub fn deletions(&self) -> usize {
        self.deleted.len()
    }

    /// The bytes that volumes and snapshots take of the pool.
    pub fn claimed_bytes(&self) -> i64 {
        self.claimed
    }

    pub fn len(&self) -> usize {
        self.volumes.len() + self.snapshots.len() + self.group_snapshots.len() + self.nodes.len() + self.deleted.len()
    }

    pub fn insert_volume(&mut self, id: &str, volume: Volume) {
        self.apply(Change::Volume(id.into(), Some(Box::new(volume))));
    }

    pub fn resize(&mut self, id: &str, capacity: i64) -> Result<(), Status> {
        let before = std::mem::replace(&mut self.volume_mut(id)?.capacity, capacity);
        self.claimed = self.claimed.saturating_sub(before).saturating_add(capacity);
        Ok(())
    }

    /// Sets or removes an entry, and keeps the indexes true.
    pub fn apply(&mut self, change: Change) {
        type Summary = Option<(String, i64)>;
        fn set<T>(
            table: &mut Table<T>,
            id: &str,
            value: Option<T>,
            summary: fn(&T) -> (String, i64),
        ) -> (Summary, Summary) {
            let new = value.as_ref().map(summary);
            let old = match value {
                Some(value) => table.insert(id.into(), value),
                None => table.remove(id),
            };
            (old.as_ref().map(summary), new)
        }

        let (kind, (old, new), id) = match change {
            Change::Volume(id, volume) => {
                (Kind::Volume, set(&mut self.volumes, &id, volume, |v| (v.name.clone(), v.capacity)), id)
            }
            Change::Snapshot(id, snapshot) => {
                (Kind::Snapshot, set(&mut self.snapshots, &id, snapshot, |s| (s.name.clone(), s.size)), id)
            }
            Change::Group(id, group) => {
                (Kind::Group, set(&mut self.group_snapshots, &id, group, |g| (g.name.clone(), 0)), id)
            }
            Change::Node(id, zone) => (Kind::Node, set(&mut self.nodes, &id, Some(zone), |_| Default::default()), id),
        };
        if let Some(unsaved) = &mut self.unsaved {
            unsaved.insert((kind, id.clone()));
        }
        let Some(names) = self.ids_by_name.get_mut(kind as usize) else { return };
        if let Some((name, size)) = old {
            // In one saved batch, a name's new owner may come before its old one.
            if names.get(&name) == Some(&id) {
                names.remove(&name);
            }
            self.claimed = self.claimed.saturating_sub(size);
        }
        match new {
            Some((name, size)) => {
                self.claimed = self.claimed.saturating_add(size);
                self.deleted.remove(&id);
                if !name.is_empty() {
                    names.insert(name, id);
                }
            }
            None => _ = self.deleted.insert(id, ()),
        }
    }

    /// Takes note of nothing that has changed so far, because the journal has it already.
    pub fn mark_saved(&mut self) {
        self.unsaved.iter_mut().for_each(BTreeSet::clear);
    }

    /// What has changed since the last call.
    pub fn take_changes(&mut self) -> Vec<Change> {
        let unsaved = self.unsaved.as_mut().map(std::mem::take).unwrap_or_default();
        unsaved.into_iter().map(|(kind, id)| self.change(kind, id)).collect()
    }

    /// The changes that make this store from an empty one.
    pub fn all_changes(&self) -> impl Iterator<Item = Change> {
        let volumes = self.volumes.keys().chain(self.deleted.keys()).map(|id| (Kind::Volume, id));
        let snapshots = self.snapshots.keys().map(|id| (Kind::Snapshot, id));
        let groups = self.group_snapshots.keys().map(|id| (Kind::Group, id));
        let nodes = self.nodes.keys().map(|id| (Kind::Node, id));
        volumes.chain(snapshots).chain(groups).chain(nodes).map(|(kind, id)| self.change(kind, id.clone()))
    }

    fn change(&self, kind: Kind, id: String) -> Change {
        match kind {
            Kind::Volume => Change::Volume(id.clone(), self.volumes.get(&id).cloned()),
            Kind::Snapshot => Change::Snapshot(id.clone(), self.snapshots.get(&id).cloned()),
            Kind::Group => Change::Group(id.clone(), self.group_snapshots.get(&id).cloned()),
            Kind::Node => Change::Node(id.clone(), self.nodes.get(&id).cloned().unwrap_or_default()),
        }
    }
}

impl Volume {
    /// The nodes on which it is staged or published.
    pub fn mounted_on(&self) -> impl Iterator<Item = &String> {
        self.stages.keys().chain(self.publications.iter().map(|publication| &publication.node))
    }

    /// A node to which it is attached, or on which it is mounted.
    pub fn node_using(&self) -> Option<&String> {
        self.attachments.keys().chain(self.mounted_on()).next()
    }

    pub fn publication(&self, node: &str, path: &str) -> Option<&Publication> {
        self.publications.get(self.place_of(node, path).ok()?)
    }

    /// The index of a publication, or else that at which it would go.
    pub fn place_of(&self, node: &str, path: &str) -> Result<usize, usize> {
        self.publications.binary_search_by(|it| (&*it.node, &*it.path).cmp(&(node, path)))
    }

    /// Whether it is staged or published at this path.
    pub fn is_at(&self, node: &str, path: &str) -> bool {
        self.publication(node, path).is_some() || self.stages.get(node).is_some_and(|stage| stage.path == path)
    }

    pub fn check_access_type(&self, access: &Access) -> Result<(), &'static str> {
        match (self.block, access.block) {
            (true, false) => Err("a block volume cannot be used as a filesystem"),
            (false, true) => Err("a filesystem volume cannot be used as a block device"),
            _ => Ok(()),
        }
    }
}
