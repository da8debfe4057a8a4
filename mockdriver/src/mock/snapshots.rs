//! Snapshots. Each is a full copy, so it does not depend on its volume.

use std::time::Duration;

use csilab_proto::csi::*;
use tonic::Status;

use super::MockDriver;
use super::store::{self, Change, Kind, Store, Strings};
use super::validate::{self, required};

impl MockDriver {
    pub(super) fn take_snapshot(
        &self,
        store: &mut Store,
        request: CreateSnapshotRequest,
    ) -> Result<CreateSnapshotResponse, Status> {
        let CreateSnapshotRequest { name, source_volume_id: source, parameters, .. } = request;
        validate::name(&name)?;
        required("source_volume_id", &source)?;
        validate::map("parameters", &parameters)?;
        let name = self.unique_if_flawed(super::DriverFlaw::DuplicatesSnapshots, store, name);
        let id = match store.id_of(Kind::Snapshot, &name) {
            Some(id) => id,
            None => {
                self.check_space(store, 0, store.volume(&source)?.capacity)?;
                let id = self.new_id(store, "snapshot", "snap", &name);
                let snapshot =
                    store::Snapshot { name: name.clone(), ..self.copy_to_snapshot(store, &source, &id, &parameters)? };
                store.apply(Change::Snapshot(id.clone(), Some(snapshot)));
                id
            }
        };
        let snapshot = store.snapshot(&id)?;
        if snapshot.source != source || snapshot.parameters != parameters {
            return Err(Status::already_exists(format!("snapshot {name} exists with another source or parameters")));
        }
        Ok(CreateSnapshotResponse { snapshot: Some(describe(&id, snapshot)) })
    }

    /// Copies a volume's data to `id`.
    pub(super) fn copy_to_snapshot(
        &self,
        store: &Store,
        source: &str,
        id: &str,
        parameters: &Strings,
    ) -> Result<store::Snapshot, Status> {
        let &store::Volume { block, capacity: size, .. } = store.volume(source)?;
        self.0.storage.copy(source, id, block)?;
        let (source, parameters) = (source.into(), parameters.clone());
        Ok(store::Snapshot {
            name: String::new(),
            source,
            block,
            size,
            parameters,
            created: self.wall_time(),
            group: None,
        })
    }

    /// The time since 1970.
    pub(super) fn wall_time(&self) -> Duration {
        self.0.epoch + self.0.sim.clock().now()
    }

    pub(super) fn drop_snapshot(
        &self,
        store: &mut Store,
        request: DeleteSnapshotRequest,
    ) -> Result<DeleteSnapshotResponse, Status> {
        let id = &request.snapshot_id;
        required("snapshot_id", id)?;
        if let Some(group) = store.snapshot(id).ok().and_then(|snapshot| snapshot.group.as_ref()) {
            return Err(Status::invalid_argument(format!("snapshot {id} is part of group snapshot {group}")));
        }
        self.destroy_snapshot(store, id)?;
        Ok(DeleteSnapshotResponse {})
    }

    pub(super) fn destroy_snapshot(&self, store: &mut Store, id: &str) -> Result<(), Status> {
        if store.snapshot(id).is_ok() {
            self.0.storage.remove(id)?;
            store.apply(Change::Snapshot(id.into(), None));
        }
        Ok(())
    }

    pub(super) fn one_snapshot(
        &self,
        store: &Store,
        request: GetSnapshotRequest,
    ) -> Result<GetSnapshotResponse, Status> {
        let id = &request.snapshot_id;
        required("snapshot_id", id)?;
        Ok(GetSnapshotResponse { snapshot: Some(describe(id, store.snapshot(id)?)) })
    }
}

pub(super) fn describe(id: &str, snapshot: &store::Snapshot) -> Snapshot {
    Snapshot {
        snapshot_id: id.into(),
        source_volume_id: snapshot.source.clone(),
        size_bytes: snapshot.size,
        creation_time: Some(timestamp(snapshot.created)),
        ready_to_use: true,
        group_snapshot_id: snapshot.group.clone().unwrap_or_default(),
    }
}

pub(super) fn timestamp(date: Duration) -> prost_types::Timestamp {
    prost_types::Timestamp { seconds: date.as_secs() as i64, nanos: date.subsec_nanos() as i32 }
}
