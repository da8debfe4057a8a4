//! Reads the capabilities out of their nested messages.

use crate::csi::{self, controller_service_capability as controller, node_service_capability as node};

impl csi::ControllerGetCapabilitiesResponse {
    /// The capabilities that it lists.
    pub fn offered(self) -> impl Iterator<Item = controller::rpc::Type> {
        self.capabilities
            .into_iter()
            .filter_map(|capability| capability.r#type)
            .map(|controller::Type::Rpc(rpc)| rpc.r#type())
    }
}

impl csi::NodeGetCapabilitiesResponse {
    /// The capabilities that it lists.
    pub fn offered(self) -> impl Iterator<Item = node::rpc::Type> {
        self.capabilities
            .into_iter()
            .filter_map(|capability| capability.r#type)
            .map(|node::Type::Rpc(rpc)| rpc.r#type())
    }
}
