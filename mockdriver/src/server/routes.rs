//! Which services a socket offers.

use std::convert::Infallible;
use std::future::ready;

use csilab_proto::{FILE_DESCRIPTOR_SET, Method};
use csilab_sim::Channel;
use tonic::Status;
use tonic::body::Body;
use tonic::codegen::BoxFuture;
use tonic_reflection::server::Builder;
use tower::Service;

/// The part of a driver that a socket serves. Each includes Identity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// Everything.
    All,
    /// Controller, GroupController and SnapshotMetadata.
    Controller,
    /// Node.
    Node,
}

impl Role {
    fn serves(self, service: &str) -> bool {
        match service {
            "csi.v1.Node" => self != Role::Controller,
            "csi.v1.Controller" | "csi.v1.GroupController" | "csi.v1.SnapshotMetadata" => self != Role::Node,
            _ => true,
        }
    }
}

pub(super) fn route(driver: Channel, role: Role, with_reflection: bool) -> Channel {
    let reflection = with_reflection.then(|| reflection(role));
    let services = std::sync::Arc::new((driver, reflection));
    Channel::new(tower::service_fn(move |request: http::Request<Body>| -> BoxFuture<_, Infallible> {
        let (driver, reflection) = &*services;
        let service = match (request.uri().path().split('/').nth(1).unwrap_or_default(), reflection) {
            ("grpc.reflection.v1.ServerReflection", Some([v1, _])) => v1,
            ("grpc.reflection.v1alpha.ServerReflection", Some([_, v1alpha])) => v1alpha,
            (name, _) if role.serves(name) => driver,
            (name, _) => {
                let status = Status::unimplemented(format!("{name} is served on another endpoint"));
                return Box::pin(ready(Ok(status.into_http())));
            }
        };
        service.clone().call(request)
    }))
}

/// Both versions, since clients differ in which they ask for.
fn reflection(role: Role) -> [Channel; 2] {
    let builder = || {
        let mut services: Vec<_> = Method::ALL.iter().map(|method| method.service()).collect();
        services.dedup();
        services.retain(|service| service.starts_with("csi.") && role.serves(service));
        let builder = Builder::configure().register_encoded_file_descriptor_set(FILE_DESCRIPTOR_SET);
        services.into_iter().fold(builder, Builder::with_service_name)
    };
    let valid = "the build script wrote valid descriptors";
    [Channel::new(builder().build_v1().expect(valid)), Channel::new(builder().build_v1alpha().expect(valid))]
}
