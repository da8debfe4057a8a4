//! Making, changing and destroying volumes.

use std::ops::RangeInclusive;

use csilab_proto::csi::*;
use tonic::Status;

use super::store::{self, Change, Kind, Source, Store, Strings};
use super::validate::{self, Access, missing, required};
use super::{Capability, DriverFlaw, MockDriver, internal};

const DEFAULT_CAPACITY: i64 = 1 << 30;

impl MockDriver {
    pub(super) fn provision(
        &self,
        store: &mut Store,
        request: CreateVolumeRequest,
    ) -> Result<CreateVolumeResponse, Status> {
        let CreateVolumeRequest { name, parameters, mutable_parameters, accessibility_requirements, .. } = request;
        validate::name(&name)?;
        let name = self.unique_if_flawed(DriverFlaw::DuplicatesVolumes, store, name);
        let accesses = Access::of_each(&request.volume_capabilities)?;
        let block = accesses[0].block;
        if accesses.iter().any(|access| access.block != block) {
            return Err(Status::invalid_argument("a volume cannot be both a block device and a filesystem"));
        }
        let source = request.volume_content_source.map(|source| self.source(source)).transpose()?;
        let sizes = validate::sizes(request.capacity_range.unwrap_or_default())?;
        validate::map("parameters", &parameters)?;
        self.check_mutable(&mutable_parameters)?;
        let requirement = self.requirement(accessibility_requirements)?;

        // The flaw comes first: once asked for its order, a table keeps it up for good.
        let reused = || self.has_flaw(DriverFlaw::ReusesVolumes).then(|| store.volumes().keys().next().cloned())?;
        if let Some(id) = store.id_of(Kind::Volume, &name).or_else(reused) {
            let volume = store.volume(&id)?;
            let conflict =
                if !sizes.contains(&volume.capacity) || volume.block != block || volume.parameters != parameters {
                    "another size, type or parameters"
                } else if volume.source != source {
                    "another content source"
                } else if !self.satisfies(volume.zone.as_deref(), &requirement) {
                    "another topology"
                } else {
                    let (mut volume, changes) = (self.describe(&id, volume), self.has_flaw(DriverFlaw::ChangesContext));
                    volume.volume_context.extend(changes.then(|| ("existed".into(), "true".into())));
                    return Ok(CreateVolumeResponse { volume: Some(volume) });
                };
            return Err(Status::already_exists(format!("volume {name} exists with {conflict}")));
        }

        let zone = self.choose_zone(store, &requirement)?;
        let origin = source.as_ref().map(|source| origin(store, source, block)).transpose()?;
        let capacity = match origin.map(|(_, size)| size) {
            Some(size) if self.has_flaw(DriverFlaw::KeepsSourceSize) => size,
            Some(size) if self.has_flaw(DriverFlaw::MisnamesRefusal) && size < *sizes.start() => {
                return Err(Status::invalid_argument("a copy cannot be larger than its source"));
            }
            source_size => choose_size(&sizes, source_size)?,
        };
        self.check_space(store, capacity, capacity)?;
        let id = self.new_id(store, "volume", "vol", &name);
        match origin.filter(|_| !self.has_flaw(DriverFlaw::IgnoresSource)) {
            Some((origin, _)) => self.0.storage.copy(origin, &id, block)?,
            None if self.0.is_standalone => {
                // A kill may have left half a copy under this ID.
                self.0.storage.remove(&id)?;
                self.0.storage.create(&id, block).map_err(internal)?
            }
            None => self.0.storage.create(&id, block).map_err(internal)?,
        }
        let volume =
            store::Volume { name, block, capacity, parameters, mutable_parameters, source, zone, ..Default::default() };
        let response = CreateVolumeResponse { volume: Some(self.describe(&id, &volume)) };
        store.insert_volume(&id, volume);
        Ok(response)
    }

    /// The name as it is, unless the flaw makes every request look new.
    pub(super) fn unique_if_flawed(&self, flaw: DriverFlaw, store: &Store, name: String) -> String {
        if self.has_flaw(flaw) { format!("{name}-{}", store.len()) } else { name }
    }

    pub(super) fn delete(
        &self,
        store: &mut Store,
        request: DeleteVolumeRequest,
    ) -> Result<DeleteVolumeResponse, Status> {
        let id = &request.volume_id;
        required("volume_id", id)?;
        if let Ok(volume) = store.volume_mut(id) {
            self.forget_lost_mounts(volume);
            if let Some(node) = volume.node_using() {
                return Err(
                    self.refuse(id, Status::failed_precondition(format!("volume {id} is in use on node {node}")))
                );
            }
            if self.has_flaw(DriverFlaw::LosesSnapshots) {
                let mut own = store.snapshots().iter().filter(|(_, snapshot)| snapshot.source == *id);
                own.try_for_each(|(snapshot, _)| self.0.storage.remove(snapshot))?;
            }
            if !self.has_flaw(DriverFlaw::DeletesNothing) {
                self.destroy(store, id)?;
            }
        }
        Ok(DeleteVolumeResponse {})
    }

    pub(super) fn destroy(&self, store: &mut Store, id: &str) -> Result<(), Status> {
        if self.0.is_standalone {
            self.0.mounters.values().try_for_each(|mounter| mounter.release(&self.0.storage.path(id)))?;
        }
        self.0.storage.remove(id)?;
        store.apply(Change::Volume(id.into(), None));
        Ok(())
    }

    pub(super) fn expand(
        &self,
        store: &mut Store,
        request: ControllerExpandVolumeRequest,
    ) -> Result<ControllerExpandVolumeResponse, Status> {
        let id = &request.volume_id;
        required("volume_id", id)?;
        let range = request.capacity_range.filter(|range| *range != CapacityRange::default());
        let sizes = validate::sizes(range.ok_or_else(|| missing("capacity_range"))?)?;
        let volume = store.volume_mut(id)?;
        check_optional_capability(volume, request.volume_capability.as_ref())?;
        self.forget_lost_mounts(volume);
        if let Some(node) = volume.node_using()
            && !self.has(Capability::OnlineExpansion)
            && *sizes.start() > volume.capacity
        {
            let message = format!("volume {id} is in use on node {node}, and can be expanded only offline");
            return Err(self.refuse(id, Status::failed_precondition(message)));
        }
        let node_expansion_required = self.has(Capability::NodeExpandVolume);
        if self.has_flaw(DriverFlaw::ExpandsNothing) {
            return Ok(ControllerExpandVolumeResponse { capacity_bytes: volume.capacity, node_expansion_required });
        }
        Ok(ControllerExpandVolumeResponse { capacity_bytes: self.grow(store, id, &sizes)?, node_expansion_required })
    }

    /// Gives the new size. A volume that is large enough already stays as it is.
    pub(super) fn grow(&self, store: &mut Store, id: &str, sizes: &RangeInclusive<i64>) -> Result<i64, Status> {
        let (size, wanted) = (store.volume(id)?.capacity, *sizes.start());
        if size > *sizes.end() {
            return Err(Status::out_of_range(format!("volume {id} has {size} bytes, and cannot shrink")));
        } else if size >= wanted {
            return Ok(size);
        }
        self.check_space(store, wanted, wanted - size)?;
        self.0.storage.resize(id, wanted)?;
        store.resize(id, wanted)?;
        Ok(wanted)
    }

    pub(super) fn modify(
        &self,
        store: &mut Store,
        request: ControllerModifyVolumeRequest,
    ) -> Result<ControllerModifyVolumeResponse, Status> {
        required("volume_id", &request.volume_id)?;
        let volume = store.volume_mut(&request.volume_id)?;
        if request.mutable_parameters.is_empty() {
            return Err(missing("mutable_parameters"));
        }
        self.check_mutable(&request.mutable_parameters)?;
        volume.mutable_parameters.extend(request.mutable_parameters);
        Ok(ControllerModifyVolumeResponse {})
    }

    pub(super) fn check_mutable(&self, parameters: &Strings) -> Result<(), Status> {
        validate::map("mutable_parameters", parameters)?;
        let known = &self.0.config.mutable_parameters;
        // With `--extra-modify-metadata` the resizer adds the names of the claim and the PV.
        let is_metadata = |key: &str| key.starts_with("csi.storage.k8s.io/pv");
        if !parameters.is_empty() && !self.has(Capability::ModifyVolume) {
            return Err(Status::invalid_argument("mutable_parameters is not supported"));
        } else if let Some(key) = parameters.keys().find(|key| !known.contains(*key) && !is_metadata(key)) {
            let known = known.iter().map(String::as_str).collect::<Vec<_>>().join(", ");
            return Err(Status::invalid_argument(format!("`{key}` is not a mutable parameter; they are {known}")));
        }
        Ok(())
    }

    pub(super) fn available_bytes(&self, store: &Store) -> i64 {
        self.0.config.capacity.saturating_sub(store.claimed_bytes()).max(0)
    }

    /// Whether something can come to have `size` by claiming `more` bytes.
    pub(super) fn check_space(&self, store: &Store, size: i64, more: i64) -> Result<(), Status> {
        let (pool, available) = (self.0.config.capacity, self.available_bytes(store));
        if size > pool {
            return Err(Status::out_of_range(format!("{size} bytes is more than the whole pool of {pool}")));
        } else if more > available {
            return Err(Status::resource_exhausted(format!("{more} bytes are needed, but only {available} are left")));
        }
        Ok(())
    }

    fn source(&self, source: VolumeContentSource) -> Result<Source, Status> {
        match source.r#type.ok_or_else(|| missing("volume_content_source.type"))? {
            volume_content_source::Type::Snapshot(source) if self.has(Capability::CreateDeleteSnapshot) => {
                required("volume_content_source.snapshot.snapshot_id", &source.snapshot_id)?;
                Ok(Source::Snapshot(source.snapshot_id))
            }
            volume_content_source::Type::Volume(source) if self.has(Capability::CloneVolume) => {
                required("volume_content_source.volume.volume_id", &source.volume_id)?;
                Ok(Source::Volume(source.volume_id))
            }
            _ => Err(Status::invalid_argument("volume_content_source is not supported")),
        }
    }
}

pub(super) fn check_optional_capability(
    volume: &store::Volume,
    capability: Option<&VolumeCapability>,
) -> Result<(), Status> {
    match capability {
        Some(_) => volume.check_access_type(&Access::of(capability)?).map_err(Status::invalid_argument),
        None => Ok(()),
    }
}

/// The ID and size of what a new volume is to be a copy of.
fn origin<'a>(store: &Store, source: &'a Source, block: bool) -> Result<(&'a str, i64), Status> {
    let (id, (is_block, size)) = match source {
        Source::Volume(id) => (id, store.volume(id).map(|volume| (volume.block, volume.capacity))?),
        Source::Snapshot(id) => (id, store.snapshot(id).map(|snapshot| (snapshot.block, snapshot.size))?),
    };
    if is_block != block {
        return Err(Status::invalid_argument(format!("the new volume must have the same access type as {id}")));
    }
    Ok((id, size))
}

fn choose_size(sizes: &RangeInclusive<i64>, source_size: Option<i64>) -> Result<i64, Status> {
    match (source_size, *sizes.start()) {
        (Some(size), _) if size > *sizes.end() => {
            Err(Status::out_of_range(format!("the source has {size} bytes, which exceeds limit_bytes")))
        }
        (Some(size), least) => Ok(size.max(least)),
        (None, 0) => Ok(DEFAULT_CAPACITY.min(*sizes.end())),
        (None, least) => Ok(least),
    }
}
