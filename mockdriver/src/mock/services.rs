//! Routes a call to the service that answers it.

use std::convert::Infallible;
use std::future::ready;
use std::sync::Arc;

use bytes::Bytes;
use csilab_proto::csi::controller_server::ControllerServer;
use csilab_proto::csi::group_controller_server::GroupControllerServer;
use csilab_proto::csi::identity_server::IdentityServer;
use csilab_proto::csi::node_server::NodeServer;
use csilab_proto::csi::snapshot_metadata_server::SnapshotMetadataServer;
use csilab_proto::{Method, unary};
use csilab_sim::{Channel, Listener, Shortcut};
use tonic::Status;
use tonic::body::Body;
use tonic::codegen::BoxFuture;
use tower::Service;

use super::flaws::FlawedNode;
use super::machine::Mounter;
use super::node::NodePlugin;
use super::{Capability, MockDriver};
use crate::fault::LARGEST_REQUEST;

/// One process of the mock.
struct Services {
    driver: MockDriver,
    node: Arc<FlawedNode>,
}

impl MockDriver {
    pub(super) fn listener_on(&self, node: &str, mounter: Arc<dyn Mounter>) -> Listener {
        let node = Arc::new(FlawedNode::new(NodePlugin { driver: self.clone(), node: node.into(), mounter }));
        let services = Arc::new(Services { driver: self.clone(), node });
        let same = services.clone();
        let shortcut: Shortcut = Arc::new(move |method, request| Box::pin(same.clone().answer(method, request)));
        let channel = Channel::new(tower::service_fn(move |request| services.route(request)));
        Listener { channel, shortcut: Some(shortcut) }
    }
}

impl Services {
    fn admit(&self, method: Method) -> Result<(), Status> {
        match Capability::needed_for(method).and_then(|needed| self.driver.0.config.lacks(needed)) {
            Some(off) => Err(Status::unimplemented(format!("{off} is switched off"))),
            None if self.driver.breaks_promise_of(method) => Err(Status::unimplemented("not written yet")),
            None => Ok(()),
        }
    }

    fn route(&self, request: http::Request<Body>) -> BoxFuture<http::Response<Body>, Infallible> {
        let (driver, method) = (self.driver.clone(), Method::from_path(request.uri().path()));
        if let Some(Err(refusal)) = method.map(|method| self.admit(method)) {
            return Box::pin(ready(Ok(refusal.into_http())));
        }
        macro_rules! call {
            ($server:expr) => {
                $server.max_decoding_message_size(LARGEST_REQUEST).call(request)
            };
        }
        match method.map(Method::service) {
            Some("csi.v1.Identity") => call!(IdentityServer::new(driver)),
            Some("csi.v1.Controller") => call!(ControllerServer::new(driver)),
            Some("csi.v1.GroupController") => call!(GroupControllerServer::new(driver)),
            Some("csi.v1.SnapshotMetadata") => call!(SnapshotMetadataServer::new(driver)),
            _ => call!(NodeServer::from_arc(self.node.clone())),
        }
    }

    async fn answer(self: Arc<Self>, method: Method, request: Bytes) -> Result<Bytes, Status> {
        self.admit(method)?;
        match method.service() {
            "csi.v1.Identity" => unary::identity(&self.driver, method, request).await,
            "csi.v1.Controller" => unary::controller(&self.driver, method, request).await,
            "csi.v1.GroupController" => unary::group_controller(&self.driver, method, request).await,
            _ => unary::node(&*self.node, method, request).await,
        }
    }
}
