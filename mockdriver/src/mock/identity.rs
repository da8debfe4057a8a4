//! The Identity service.

use csilab_proto::csi::plugin_capability::{self, service};
use csilab_proto::csi::*;
use tonic::Request;

use super::{Answer, MockDriver};

#[tonic::async_trait]
impl identity_server::Identity for MockDriver {
    async fn get_plugin_info(&self, _: Request<GetPluginInfoRequest>) -> Answer<GetPluginInfoResponse> {
        let (name, vendor_version) = (self.0.config.name.clone(), env!("CARGO_PKG_VERSION").into());
        Ok(GetPluginInfoResponse { name, vendor_version, ..Default::default() }.into())
    }

    async fn get_plugin_capabilities(
        &self,
        _: Request<GetPluginCapabilitiesRequest>,
    ) -> Answer<GetPluginCapabilitiesResponse> {
        let controller = plugin_capability::Service { r#type: service::Type::ControllerService.into() };
        let capabilities = vec![PluginCapability { r#type: Some(plugin_capability::Type::Service(controller)) }];
        Ok(GetPluginCapabilitiesResponse { capabilities }.into())
    }

    async fn probe(&self, _: Request<ProbeRequest>) -> Answer<ProbeResponse> {
        Ok(ProbeResponse { ready: Some(true) }.into())
    }
}
