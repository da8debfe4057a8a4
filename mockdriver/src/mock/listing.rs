//! The controller's answers about what exists.

use std::ops::Bound;

use csilab_proto::csi::validate_volume_capabilities_response::Confirmed;
use csilab_proto::csi::volume_content_source::{SnapshotSource, Type, VolumeSource};
use csilab_proto::csi::*;
use tonic::Status;

use super::store::{self, Source, Store};
use super::table::Table;
use super::validate::{self, Access, required};
use super::{Capability, DriverFlaw, MockDriver, snapshots};

const TOKEN_PREFIX: &str = "after:";

impl MockDriver {
    pub(super) fn describe(&self, id: &str, volume: &store::Volume) -> Volume {
        let source =
            volume.source.clone().filter(|_| !self.has_flaw(DriverFlaw::OmitsSource)).map(|source| match source {
                Source::Volume(volume_id) => Type::Volume(VolumeSource { volume_id }),
                Source::Snapshot(snapshot_id) => Type::Snapshot(SnapshotSource { snapshot_id }),
            });
        Volume {
            volume_id: id.into(),
            capacity_bytes: volume.capacity,
            volume_context: volume.parameters.clone(),
            content_source: source.map(|source| VolumeContentSource { r#type: Some(source) }),
            accessible_topology: volume.zone.iter().filter_map(|zone| self.topology(zone)).collect(),
        }
    }

    pub(super) fn condition(&self, problem: Option<&str>) -> Option<VolumeCondition> {
        let message = problem.unwrap_or("the volume is healthy").into();
        self.has(Capability::VolumeCondition).then_some(VolumeCondition { abnormal: problem.is_some(), message })
    }

    /// Where a volume is attached, and its condition.
    fn status(&self, volume: &store::Volume) -> (Vec<String>, Option<VolumeCondition>) {
        let nodes = volume.attachments.keys().filter(|_| self.has(Capability::ListVolumesPublishedNodes));
        (nodes.cloned().collect(), self.condition(volume.problem.as_deref()))
    }

    fn page<'a, T>(
        &self,
        table: &'a Table<T>,
        max_entries: i32,
        token: &str,
        wanted: impl Fn(&str, &T) -> bool,
    ) -> Result<Page<'a, T>, Status> {
        match self.has_flaw(DriverFlaw::ListsEverything) {
            true => page(table, 0, token, |_, _| true),
            false if self.has_flaw(DriverFlaw::ListsNothing) => Ok(Page::default()),
            false => page(table, max_entries, token, wanted),
        }
    }

    pub(super) fn page_of_volumes(
        &self,
        store: &Store,
        request: ListVolumesRequest,
    ) -> Result<ListVolumesResponse, Status> {
        use list_volumes_response::{Entry, VolumeStatus};
        let (page, next_token) =
            self.page(store.volumes(), request.max_entries, &request.starting_token, |_, volume| !volume.ephemeral)?;
        let has_status = self.has(Capability::ListVolumesPublishedNodes) || self.has(Capability::VolumeCondition);
        let entries = page.into_iter().map(|(id, volume)| {
            let (published_node_ids, volume_condition) = self.status(volume);
            let status = has_status.then_some(VolumeStatus { published_node_ids, volume_condition });
            Entry { volume: Some(self.describe(id, volume)), status }
        });
        Ok(ListVolumesResponse { entries: entries.collect(), next_token })
    }

    pub(super) fn one_volume(
        &self,
        store: &Store,
        request: ControllerGetVolumeRequest,
    ) -> Result<ControllerGetVolumeResponse, Status> {
        required("volume_id", &request.volume_id)?;
        let volume = store.volume(&request.volume_id)?;
        let (published_node_ids, volume_condition) = self.status(volume);
        let status = controller_get_volume_response::VolumeStatus { published_node_ids, volume_condition };
        Ok(ControllerGetVolumeResponse {
            volume: Some(self.describe(&request.volume_id, volume)),
            status: Some(status),
        })
    }

    pub(super) fn one_health(
        &self,
        store: &Store,
        ControllerGetVolumeHealthRequest { volume_id, .. }: ControllerGetVolumeHealthRequest,
    ) -> Result<ControllerGetVolumeHealthResponse, Status> {
        required("volume_id", &volume_id)?;
        Ok(ControllerGetVolumeHealthResponse { volume_health: Some(health(&volume_id, store.volume(&volume_id)?)) })
    }

    pub(super) fn page_of_unwell(
        &self,
        store: &Store,
        request: ControllerListVolumeHealthRequest,
    ) -> Result<ControllerListVolumeHealthResponse, Status> {
        let (page, next_token) = page(store.volumes(), request.max_entries, &request.starting_token, |_, it| {
            !it.ephemeral && it.problem.is_some()
        })?;
        let entries = page.into_iter().map(|(id, volume)| health(id, volume)).collect();
        Ok(ControllerListVolumeHealthResponse { entries, next_token })
    }

    pub(super) fn page_of_snapshots(
        &self,
        store: &Store,
        request: ListSnapshotsRequest,
    ) -> Result<ListSnapshotsResponse, Status> {
        let admits = |filter: &str, value: &str| filter.is_empty() || filter == value;
        let (page, next_token) =
            self.page(store.snapshots(), request.max_entries, &request.starting_token, |id, snapshot| {
                admits(&request.snapshot_id, id) && admits(&request.source_volume_id, &snapshot.source)
            })?;
        let entry =
            |(id, snapshot)| list_snapshots_response::Entry { snapshot: Some(snapshots::describe(id, snapshot)) };
        Ok(ListSnapshotsResponse { entries: page.into_iter().map(entry).collect(), next_token })
    }

    pub(super) fn space_left(&self, store: &Store, request: GetCapacityRequest) -> Result<GetCapacityResponse, Status> {
        // The external-provisioner asks with no access mode, so capabilities need not be complete here.
        let reachable = request.accessible_topology.is_none_or(|topology| self.zone_in(store, &topology).is_some());
        let available = if reachable { self.available_bytes(store) } else { 0 };
        let (maximum_volume_size, minimum_volume_size) = (Some(available), None);
        Ok(GetCapacityResponse { available_capacity: available, maximum_volume_size, minimum_volume_size })
    }

    pub(super) fn validate_capabilities(
        &self,
        store: &Store,
        request: ValidateVolumeCapabilitiesRequest,
    ) -> Result<ValidateVolumeCapabilitiesResponse, Status> {
        let ValidateVolumeCapabilitiesRequest {
            volume_context,
            volume_capabilities,
            parameters,
            mutable_parameters,
            ..
        } = request;
        required("volume_id", &request.volume_id)?;
        let accesses = Access::of_each(&volume_capabilities)?;
        let volume = store.volume(&request.volume_id)?;
        let differs = !parameters.is_empty() && !volume.name.is_empty() && parameters != volume.parameters;
        let objection = (accesses.iter().find_map(|access| volume.check_access_type(access).err().map(String::from)))
            .or_else(|| differs.then(|| "the volume was made with other parameters".into()))
            .or_else(|| self.check_mutable(&mutable_parameters).err().map(|status| status.message().into()));
        let confirmed = Confirmed { volume_context, volume_capabilities, parameters, mutable_parameters };
        let confirmed = objection.is_none().then_some(confirmed);
        Ok(ValidateVolumeCapabilitiesResponse { confirmed, message: objection.unwrap_or_default() })
    }
}

/// A volume whose condition has been set abnormal is degraded.
pub(super) fn health(id: &str, volume: &store::Volume) -> VolumeHealth {
    let degraded = |message: &String| volume_health::VolumeHealthEntry {
        status: VolumeHealthErrorType::Degraded.into(),
        reason: "Abnormal".into(),
        message: message.clone(),
    };
    VolumeHealth { volume_id: id.into(), health_statuses: volume.problem.iter().map(degraded).collect() }
}

type Page<'a, T> = (Vec<(&'a str, &'a T)>, String);

/// A token names the last entry given, so paging neither skips nor repeats while entries come and go.
fn page<'a, T>(
    table: &'a Table<T>,
    max_entries: i32,
    token: &str,
    wanted: impl Fn(&str, &T) -> bool,
) -> Result<Page<'a, T>, Status> {
    let limit = validate::limit("max_entries", max_entries, usize::MAX)?;
    let start = match token.strip_prefix(TOKEN_PREFIX) {
        Some(last) => Bound::Excluded(last),
        None if token.is_empty() => Bound::Unbounded,
        None => return Err(Status::aborted("starting_token is not one that this driver gave")),
    };
    let rest = table.iter_from(start).map(|(id, entry)| (id.as_str(), entry));
    let mut rest = rest.filter(|(id, entry)| wanted(id, entry));
    let page: Vec<_> = rest.by_ref().take(limit).collect();
    let next_token = rest.next().and(page.last()).map(|(last, _)| format!("{TOKEN_PREFIX}{last}"));
    Ok((page, next_token.unwrap_or_default()))
}
