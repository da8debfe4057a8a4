//! The Controller service. It checks credentials, and leaves each kind of work to a module of its own.

use csilab_proto::csi::controller_service_capability::{self, rpc};
use csilab_proto::csi::*;
use csilab_proto::newer;
use tonic::Request;

use super::{Answer, Capability, MockDriver};

/// Implements the service. Each row is a method, its messages, and the function that does its work on the store.
macro_rules! controller {
    ($($method:ident($request:ty $(, $secrets:ident)?) -> $response:ty = $work:ident;)*) => {
        #[tonic::async_trait]
        impl controller_server::Controller for MockDriver {
            async fn controller_get_capabilities(
                &self,
                _: Request<ControllerGetCapabilitiesRequest>,
            ) -> Answer<ControllerGetCapabilitiesResponse> {
                Ok(ControllerGetCapabilitiesResponse { capabilities: self.controller_capabilities() }.into())
            }

            $(async fn $method(&self, request: Request<$request>) -> Answer<$response> {
                $(self.authenticate(&request.get_ref().$secrets)?;)?
                let answer = self.transact(|store| self.$work(store, request.into_inner()));
                answer.map(Into::into).map_err(|error| self.mute_if_flawed(error))
            })*
        }
    };
}

controller! {
    create_volume(CreateVolumeRequest, secrets) -> CreateVolumeResponse = provision;
    delete_volume(DeleteVolumeRequest, secrets) -> DeleteVolumeResponse = delete;
    controller_expand_volume(ControllerExpandVolumeRequest, secrets) -> ControllerExpandVolumeResponse = expand;
    controller_modify_volume(ControllerModifyVolumeRequest, secrets) -> ControllerModifyVolumeResponse = modify;
    controller_publish_volume(ControllerPublishVolumeRequest, secrets) -> ControllerPublishVolumeResponse = attach;
    controller_unpublish_volume(ControllerUnpublishVolumeRequest, secrets) -> ControllerUnpublishVolumeResponse = detach;
    validate_volume_capabilities(ValidateVolumeCapabilitiesRequest, secrets) -> ValidateVolumeCapabilitiesResponse = validate_capabilities;
    list_volumes(ListVolumesRequest) -> ListVolumesResponse = page_of_volumes;
    controller_get_volume(ControllerGetVolumeRequest) -> ControllerGetVolumeResponse = one_volume;
    get_capacity(GetCapacityRequest) -> GetCapacityResponse = space_left;
    create_snapshot(CreateSnapshotRequest, secrets) -> CreateSnapshotResponse = take_snapshot;
    delete_snapshot(DeleteSnapshotRequest, secrets) -> DeleteSnapshotResponse = drop_snapshot;
    list_snapshots(ListSnapshotsRequest, secrets) -> ListSnapshotsResponse = page_of_snapshots;
    get_snapshot(GetSnapshotRequest, secrets) -> GetSnapshotResponse = one_snapshot;
    controller_get_volume_health(ControllerGetVolumeHealthRequest, secrets) -> ControllerGetVolumeHealthResponse = one_health;
    controller_list_volume_health(ControllerListVolumeHealthRequest, secrets) -> ControllerListVolumeHealthResponse = page_of_unwell;
}

impl MockDriver {
    fn controller_capabilities(&self) -> Vec<ControllerServiceCapability> {
        let offered = self.0.config.offered([
            (Capability::CreateDeleteVolume, rpc::Type::CreateDeleteVolume),
            (Capability::PublishUnpublishVolume, rpc::Type::PublishUnpublishVolume),
            (Capability::ListVolumes, rpc::Type::ListVolumes),
            (Capability::GetCapacity, rpc::Type::GetCapacity),
            (Capability::CreateDeleteSnapshot, rpc::Type::CreateDeleteSnapshot),
            (Capability::ListSnapshots, rpc::Type::ListSnapshots),
            (Capability::CloneVolume, rpc::Type::CloneVolume),
            (Capability::PublishReadonly, rpc::Type::PublishReadonly),
            (Capability::ControllerExpandVolume, rpc::Type::ExpandVolume),
            (Capability::ListVolumesPublishedNodes, rpc::Type::ListVolumesPublishedNodes),
            (Capability::VolumeCondition, rpc::Type::VolumeCondition),
            (Capability::GetVolume, rpc::Type::GetVolume),
            (Capability::SingleNodeMultiWriter, rpc::Type::SingleNodeMultiWriter),
            (Capability::ModifyVolume, rpc::Type::ModifyVolume),
            (Capability::GetSnapshot, rpc::Type::GetSnapshot),
        ]);
        let health = self.0.config.offered_health([
            (Capability::ControllerGetVolumeHealth, newer::CONTROLLER_GET_VOLUME_HEALTH),
            (Capability::ListVolumeHealth, newer::CONTROLLER_LIST_VOLUME_HEALTH),
        ]);
        let capability = |kind: i32| {
            let rpc = controller_service_capability::Rpc { r#type: kind };
            ControllerServiceCapability { r#type: Some(controller_service_capability::Type::Rpc(rpc)) }
        };
        offered.map(i32::from).chain(health).map(capability).collect()
    }
}
