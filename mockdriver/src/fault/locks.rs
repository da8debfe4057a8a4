//! The locks that calls hold on volumes and snapshots while a rule keeps them in mid-call.
//!
//! The mock does each call's work in one step, so calls can overlap in no other way.

use std::collections::BTreeSet;
use std::sync::Arc;

use csilab_proto::Method;
use csilab_sim::lock::Mutex;
use csilab_sim::trace::Call;
use tonic::Status;

use super::Faults;

/// A kind of object, and one's name or ID.
type Key = (&'static str, String);

#[derive(Clone, Default)]
pub(super) struct Locks(Arc<Mutex<BTreeSet<Key>>>);

/// Frees its keys when the call ends, however it ends.
pub(super) struct Guard {
    locks: Locks,
    keys: BTreeSet<Key>,
}

impl Locks {
    /// Fails if another call holds one of this call's locks. With `keep`, takes them.
    pub fn enter(&self, faults: &Faults, call: &Call, keep: bool) -> Result<Option<Guard>, Status> {
        if !keep && self.0.lock().is_empty() {
            return Ok(None);
        }
        let keys = keys(faults, call);
        let mut held = self.0.lock();
        if let Some((kind, name)) = keys.intersection(&held).next() {
            return Err(Status::aborted(format!("an operation is already pending for {kind} {name}")));
        }
        Ok(keep.then(|| {
            held.extend(keys.iter().cloned());
            Guard { locks: self.clone(), keys }
        }))
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.locks.0.lock().retain(|key| !self.keys.contains(key));
    }
}

fn keys(faults: &Faults, call: &Call) -> BTreeSet<Key> {
    let created = match call.method {
        Method::ListSnapshots => return BTreeSet::new(),
        Method::CreateSnapshot => "snapshot",
        Method::CreateVolumeGroupSnapshot => "group snapshot",
        _ => "volume",
    };
    let fields = [
        (created, "/name"),
        ("volume", "/volume_id"),
        ("volume", "/source_volume_id"),
        ("volume", "/source_volume_ids"),
        ("volume", "/volume_content_source/volume/volume_id"),
        ("snapshot", "/snapshot_id"),
        ("snapshot", "/volume_content_source/snapshot/snapshot_id"),
        ("group snapshot", "/group_snapshot_id"),
    ];
    let (request, mut keys) = (call.request.json(), BTreeSet::new());
    for (kind, value) in fields.into_iter().filter_map(|(kind, field)| Some((kind, request.pointer(field)?))) {
        let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        // By name, so that a repeated `CreateVolume` and a call by ID meet.
        keys.extend(values.iter().filter_map(|id| id.as_str()).map(|id| (kind, faults.name_of(id))));
    }
    keys
}
