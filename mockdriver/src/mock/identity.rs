//! The Identity service.

use csilab_proto::csi::plugin_capability::{self, service, volume_expansion};
use csilab_proto::csi::*;
use tonic::Request;

use super::{Answer, Capability, DriverFlaw, MockDriver};

#[tonic::async_trait]
impl identity_server::Identity for MockDriver {
    async fn get_plugin_info(&self, _: Request<GetPluginInfoRequest>) -> Answer<GetPluginInfoResponse> {
        let version = if self.has_flaw(DriverFlaw::OmitsVersion) { "" } else { env!("CARGO_PKG_VERSION") };
        let (name, vendor_version) = (self.0.config.name.clone(), version.into());
        Ok(GetPluginInfoResponse { name, vendor_version, ..Default::default() }.into())
    }

    async fn get_plugin_capabilities(
        &self,
        _: Request<GetPluginCapabilitiesRequest>,
    ) -> Answer<GetPluginCapabilitiesResponse> {
        let services = self.0.config.offered([
            (Capability::ControllerService, service::Type::ControllerService),
            (Capability::VolumeAccessibilityConstraints, service::Type::VolumeAccessibilityConstraints),
            (Capability::GroupControllerService, service::Type::GroupControllerService),
            (Capability::SnapshotMetadataService, service::Type::SnapshotMetadataService),
        ]);
        let services =
            services.map(|kind| plugin_capability::Type::Service(plugin_capability::Service { r#type: kind.into() }));
        // An expansion on the node alone is always online: the volume has to be mounted for it.
        let expansion = match (self.has(Capability::ControllerExpandVolume), self.has(Capability::OnlineExpansion)) {
            (true, true) => Some(volume_expansion::Type::Online),
            (true, false) => Some(volume_expansion::Type::Offline),
            (false, _) => self.has(Capability::NodeExpandVolume).then_some(volume_expansion::Type::Online),
        };
        let expansion = expansion.map(|kind| {
            plugin_capability::Type::VolumeExpansion(plugin_capability::VolumeExpansion { r#type: kind.into() })
        });
        let capabilities = services.chain(expansion).map(|kind| PluginCapability { r#type: Some(kind) }).collect();
        Ok(GetPluginCapabilitiesResponse { capabilities }.into())
    }

    async fn probe(&self, _: Request<ProbeRequest>) -> Answer<ProbeResponse> {
        Ok(ProbeResponse { ready: Some(true) }.into())
    }
}
