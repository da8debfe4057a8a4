//! The Controller service.

use csilab_proto::csi::controller_service_capability::{self, rpc};
use csilab_proto::csi::validate_volume_capabilities_response::Confirmed;
use csilab_proto::csi::*;
use tonic::{Request, Status};

use super::store::{self, Use};
use super::validate::{Access, missing, required};
use super::{Answer, MockDriver, internal};

const DEFAULT_CAPACITY: i64 = 1 << 30;

#[tonic::async_trait]
impl controller_server::Controller for MockDriver {
    async fn controller_get_capabilities(
        &self,
        _: Request<ControllerGetCapabilitiesRequest>,
    ) -> Answer<ControllerGetCapabilitiesResponse> {
        let offers = [
            (rpc::Type::CreateDeleteVolume, true),
            (rpc::Type::PublishUnpublishVolume, self.0.config.attach),
            (rpc::Type::SingleNodeMultiWriter, self.0.config.single_node_multi_writer),
        ];
        let capabilities = offers.into_iter().filter(|(_, offered)| *offered).map(|(kind, _)| {
            let rpc = controller_service_capability::Rpc { r#type: kind.into() };
            ControllerServiceCapability { r#type: Some(controller_service_capability::Type::Rpc(rpc)) }
        });
        Ok(ControllerGetCapabilitiesResponse { capabilities: capabilities.collect() }.into())
    }

    async fn create_volume(&self, request: Request<CreateVolumeRequest>) -> Answer<CreateVolumeResponse> {
        let CreateVolumeRequest {
            name, capacity_range, volume_capabilities, parameters, volume_content_source, ..
        } = request.into_inner();
        required("name", &name)?;
        let accesses = accesses(&volume_capabilities)?;
        let block = accesses[0].block;
        if accesses.iter().any(|access| access.block != block) {
            return Err(Status::invalid_argument("a volume cannot be both a block device and a filesystem"));
        } else if volume_content_source.is_some() {
            return Err(Status::invalid_argument("volume_content_source is not supported"));
        }
        let sizes = sizes(capacity_range.unwrap_or_default())?;

        let mut store = self.0.store.lock();
        let volume_id = match store.id_of(&name) {
            Some(id) => id,
            None => {
                let mut rng = self.0.sim.rng(&format!("mock volume {name}"));
                let mut id = || format!("vol-{:016x}", rng.pick(0..=u64::MAX));
                let id = std::iter::repeat_with(&mut id).find(|id| !store.ever_existed(id)).unwrap_or_default();
                let capacity = if *sizes.start() > 0 { *sizes.start() } else { DEFAULT_CAPACITY.min(*sizes.end()) };
                let (name, parameters) = (name.clone(), parameters.clone());
                let volume = store::Volume { name, block, capacity, parameters, ..Default::default() };
                store.insert(&self.0.hosts, &id, volume).map_err(internal)?;
                id
            }
        };
        let volume = store.get(&volume_id)?;
        if !sizes.contains(&volume.capacity) || volume.block != block || volume.parameters != parameters {
            return Err(Status::already_exists(format!("volume {name} exists with another size, type or parameters")));
        }
        let volume =
            Volume { volume_id, capacity_bytes: volume.capacity, volume_context: parameters, ..Default::default() };
        Ok(CreateVolumeResponse { volume: Some(volume) }.into())
    }

    async fn delete_volume(&self, request: Request<DeleteVolumeRequest>) -> Answer<DeleteVolumeResponse> {
        let id = &request.get_ref().volume_id;
        required("volume_id", id)?;
        let mut store = self.0.store.lock();
        if let Ok(volume) = store.get(id) {
            volume.forget_lost_mounts(&self.0.hosts);
            let users = volume.attachments.keys().chain(volume.stages.keys());
            if let Some(node) = users.chain(volume.publications.keys().map(|(node, _)| node)).next() {
                return Err(Status::failed_precondition(format!("volume {id} is in use on node {node}")));
            }
            store.remove(&self.0.hosts, id).map_err(internal)?;
        }
        Ok(DeleteVolumeResponse {}.into())
    }

    async fn controller_publish_volume(
        &self,
        request: Request<ControllerPublishVolumeRequest>,
    ) -> Answer<ControllerPublishVolumeResponse> {
        self.require_attach()?;
        let ControllerPublishVolumeRequest { volume_id: id, node_id, volume_capability, readonly, .. } =
            request.into_inner();
        required("volume_id", &id)?;
        required("node_id", &node_id)?;
        let wanted = Use { access: Access::of(volume_capability.as_ref())?, read_only: readonly };

        let mut store = self.0.store.lock();
        let volume = store.get(&id)?;
        volume.check_access_type(wanted.access).map_err(Status::invalid_argument)?;
        if self.0.hosts.node(&node_id).is_none() {
            return Err(Status::not_found(format!("node {node_id} does not exist")));
        } else if volume.attachments.get(&node_id).is_some_and(|existing| *existing != wanted) {
            return Err(Status::already_exists(format!("volume {id} is attached to node {node_id} in another way")));
        }
        if let Some(other) = volume.attachments.keys().find(|node| **node != node_id && !wanted.access.spans_nodes()) {
            self.breach(&id, Status::failed_precondition(format!("volume {id} is attached to node {other}")))?;
        }
        volume.attachments.insert(node_id, wanted);
        let publish_context = [("devicePath".into(), format!("/dev/disk/by-id/mock-{id}"))].into();
        Ok(ControllerPublishVolumeResponse { publish_context }.into())
    }

    async fn controller_unpublish_volume(
        &self,
        request: Request<ControllerUnpublishVolumeRequest>,
    ) -> Answer<ControllerUnpublishVolumeResponse> {
        self.require_attach()?;
        let ControllerUnpublishVolumeRequest { volume_id: id, node_id, .. } = request.into_inner();
        required("volume_id", &id)?;
        // A volume or a node that does not exist is detached already. No node means every node.
        if let Ok(volume) = self.0.store.lock().get(&id) {
            let meant = |node: &String| node_id.is_empty() || *node == node_id;
            volume.forget_lost_mounts(&self.0.hosts);
            let mut users = volume.stages.keys().chain(volume.publications.keys().map(|(node, _)| node));
            if let Some(node) = users.find(|node| meant(node)) {
                self.breach(&id, Status::failed_precondition(format!("volume {id} is still mounted on node {node}")))?;
            }
            volume.attachments.retain(|node, _| !meant(node));
        }
        Ok(ControllerUnpublishVolumeResponse {}.into())
    }

    async fn validate_volume_capabilities(
        &self,
        request: Request<ValidateVolumeCapabilitiesRequest>,
    ) -> Answer<ValidateVolumeCapabilitiesResponse> {
        let ValidateVolumeCapabilitiesRequest { volume_id, volume_context, volume_capabilities, parameters, .. } =
            request.into_inner();
        required("volume_id", &volume_id)?;
        let accesses = accesses(&volume_capabilities)?;
        let mut store = self.0.store.lock();
        let volume = store.get(&volume_id)?;
        let confirmed = Confirmed { volume_context, volume_capabilities, parameters, ..Default::default() };
        Ok(match accesses.into_iter().try_for_each(|access| volume.check_access_type(access)) {
            Ok(()) => ValidateVolumeCapabilitiesResponse { confirmed: Some(confirmed), message: String::new() },
            Err(reason) => ValidateVolumeCapabilitiesResponse { confirmed: None, message: reason.into() },
        }
        .into())
    }
}

impl MockDriver {
    fn require_attach(&self) -> Result<(), Status> {
        if self.0.config.attach {
            Ok(())
        } else {
            Err(Status::unimplemented("PUBLISH_UNPUBLISH_VOLUME is switched off"))
        }
    }
}

/// At least one, each complete.
fn accesses(capabilities: &[VolumeCapability]) -> Result<Vec<Access>, Status> {
    if capabilities.is_empty() {
        return Err(missing("volume_capabilities"));
    }
    capabilities.iter().map(|capability| Access::of(Some(capability))).collect()
}

/// The sizes that satisfy a request. Zero means no bound.
fn sizes(range: CapacityRange) -> Result<std::ops::RangeInclusive<i64>, Status> {
    match (range.required_bytes, range.limit_bytes) {
        (..0, _) | (_, ..0) => Err(Status::invalid_argument("capacity_range must not be negative")),
        (least, 0) => Ok(least..=i64::MAX),
        (least, most) if least <= most => Ok(least..=most),
        _ => Err(Status::out_of_range("required_bytes exceeds limit_bytes")),
    }
}
