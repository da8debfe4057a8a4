//! The GroupController service.

use std::collections::BTreeSet;

use csilab_proto::csi::group_controller_service_capability::{self, rpc};
use csilab_proto::csi::*;
use tonic::{Request, Status};

use super::store::{self, Change, Group, Kind, Store, Strings};
use super::validate::{self, missing, required};
use super::{Answer, MockDriver, snapshots};

#[tonic::async_trait]
impl group_controller_server::GroupController for MockDriver {
    async fn group_controller_get_capabilities(
        &self,
        _: Request<GroupControllerGetCapabilitiesRequest>,
    ) -> Answer<GroupControllerGetCapabilitiesResponse> {
        let rpc =
            group_controller_service_capability::Rpc { r#type: rpc::Type::CreateDeleteGetVolumeGroupSnapshot.into() };
        let r#type = Some(group_controller_service_capability::Type::Rpc(rpc));
        let capabilities = vec![GroupControllerServiceCapability { r#type }];
        Ok(GroupControllerGetCapabilitiesResponse { capabilities }.into())
    }

    async fn create_volume_group_snapshot(
        &self,
        request: Request<CreateVolumeGroupSnapshotRequest>,
    ) -> Answer<CreateVolumeGroupSnapshotResponse> {
        let CreateVolumeGroupSnapshotRequest { name, source_volume_ids, secrets, parameters } = request.into_inner();
        self.authenticate(&secrets)?;
        validate::name(&name)?;
        validate::map("parameters", &parameters)?;
        let sources: BTreeSet<&String> = source_volume_ids.iter().collect();
        if sources.is_empty() || sources.iter().any(|id| id.is_empty()) {
            return Err(missing("source_volume_ids"));
        } else if sources.len() < source_volume_ids.len() {
            return Err(Status::invalid_argument("source_volume_ids names a volume twice"));
        }
        self.transact(|store| {
            let id = match store.id_of(Kind::Group, &name) {
                Some(id) => id,
                None => self.cut_group(store, &name, &sources, &parameters)?,
            };
            let group = store.group(&id)?;
            if !group.members.keys().eq(sources) || group.parameters != parameters {
                let message = format!("group snapshot {name} exists with other sources or parameters");
                return Err(Status::already_exists(message));
            }
            Ok(CreateVolumeGroupSnapshotResponse { group_snapshot: Some(describe(store, &id)?) }.into())
        })
    }

    async fn delete_volume_group_snapshot(
        &self,
        request: Request<DeleteVolumeGroupSnapshotRequest>,
    ) -> Answer<DeleteVolumeGroupSnapshotResponse> {
        let DeleteVolumeGroupSnapshotRequest { group_snapshot_id: id, snapshot_ids, secrets } = request.into_inner();
        self.authenticate(&secrets)?;
        required("group_snapshot_id", &id)?;
        self.transact(|store| {
            if let Ok(group) = store.group(&id) {
                check_members(group, &snapshot_ids)?;
                snapshot_ids.iter().try_for_each(|member| self.destroy_snapshot(store, member))?;
                store.apply(Change::Group(id, None));
            }
            Ok(DeleteVolumeGroupSnapshotResponse {}.into())
        })
    }

    async fn get_volume_group_snapshot(
        &self,
        request: Request<GetVolumeGroupSnapshotRequest>,
    ) -> Answer<GetVolumeGroupSnapshotResponse> {
        let GetVolumeGroupSnapshotRequest { group_snapshot_id: id, snapshot_ids, secrets } = request.into_inner();
        self.authenticate(&secrets)?;
        required("group_snapshot_id", &id)?;
        self.transact(|store| {
            check_members(store.group(&id)?, &snapshot_ids)?;
            Ok(GetVolumeGroupSnapshotResponse { group_snapshot: Some(describe(store, &id)?) }.into())
        })
    }
}

impl MockDriver {
    /// Makes a snapshot of every source, or of none.
    fn cut_group(
        &self,
        store: &mut Store,
        name: &str,
        sources: &BTreeSet<&String>,
        parameters: &Strings,
    ) -> Result<String, Status> {
        let size =
            sources.iter().try_fold(0_i64, |sum, id| store.volume(id).map(|v| sum.saturating_add(v.capacity)))?;
        self.check_space(store, 0, size)?;
        let (id, created) = (self.new_id(store, "group snapshot", "group", name), self.wall_time());
        let mut members = Strings::new();
        for &source in sources {
            let member = self.new_id(store, "snapshot", "snap", &format!("{id} {source}"));
            let snapshot = self.copy_to_snapshot(store, source, &member, parameters).inspect_err(|_| {
                members.values().for_each(|made| drop(self.destroy_snapshot(store, made)));
            })?;
            let snapshot = store::Snapshot { created, group: Some(id.clone()), ..snapshot };
            store.apply(Change::Snapshot(member.clone(), Some(snapshot)));
            members.insert(source.clone(), member);
        }
        let group = Group { name: name.into(), parameters: parameters.clone(), created, members };
        store.apply(Change::Group(id.clone(), Some(group)));
        Ok(id)
    }
}

fn check_members(group: &Group, given: &[String]) -> Result<(), Status> {
    if given.is_empty() {
        return Err(missing("snapshot_ids"));
    } else if group.members.values().collect::<BTreeSet<_>>() != given.iter().collect() {
        return Err(Status::invalid_argument("snapshot_ids does not list exactly the group's snapshots"));
    }
    Ok(())
}

fn describe(store: &Store, id: &str) -> Result<VolumeGroupSnapshot, Status> {
    let group = store.group(id)?;
    let members = group.members.values().map(|id| Ok(snapshots::describe(id, store.snapshot(id)?)));
    Ok(VolumeGroupSnapshot {
        group_snapshot_id: id.into(),
        snapshots: members.collect::<Result<_, Status>>()?,
        creation_time: Some(snapshots::timestamp(group.created)),
        ready_to_use: true,
    })
}
