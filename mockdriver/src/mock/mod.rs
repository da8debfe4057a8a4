//! The mock driver. Its volumes are plain directories and emulated devices on the [`Host`].

mod controller;
mod identity;
mod node;
mod store;
mod validate;

use std::convert::Infallible;
use std::sync::Arc;

use csilab_proto::csi::controller_server::ControllerServer;
use csilab_proto::csi::identity_server::IdentityServer;
use csilab_proto::csi::node_server::NodeServer;
use csilab_sim::host::{Hosts, PathError};
use csilab_sim::trace::{Actor, Record};
use csilab_sim::{Channel, Host, Sim};
use parking_lot::Mutex;
use tonic::Status;
use tonic::body::Body;
use tower::Service;

use self::store::{Store, Volume};

type Answer<T> = Result<tonic::Response<T>, Status>;

/// Chooses what a [`MockDriver`] is called and what it can do.
#[derive(Clone, Debug)]
#[must_use]
pub struct MockBuilder {
    name: String,
    attach: bool,
    stage: bool,
    mount_group: bool,
    single_node_multi_writer: bool,
    strict: bool,
}

impl MockBuilder {
    /// The driver's name; [`MockDriver::DEFAULT_NAME`] by default.
    pub fn name(self, name: impl Into<String>) -> MockBuilder {
        MockBuilder { name: name.into(), ..self }
    }

    /// The capability `PUBLISH_UNPUBLISH_VOLUME`; on by default.
    pub fn attach(self, attach: bool) -> MockBuilder {
        MockBuilder { attach, ..self }
    }

    /// The capability `STAGE_UNSTAGE_VOLUME`; on by default.
    pub fn stage(self, stage: bool) -> MockBuilder {
        MockBuilder { stage, ..self }
    }

    /// The capability `VOLUME_MOUNT_GROUP`; off by default.
    pub fn mount_group(self, mount_group: bool) -> MockBuilder {
        MockBuilder { mount_group, ..self }
    }

    /// The capability `SINGLE_NODE_MULTI_WRITER`; off by default.
    pub fn single_node_multi_writer(self, single_node_multi_writer: bool) -> MockBuilder {
        MockBuilder { single_node_multi_writer, ..self }
    }

    /// Refuses the breaches of the life cycle that it would otherwise only report; off by default.
    pub fn strict(self, strict: bool) -> MockBuilder {
        MockBuilder { strict, ..self }
    }

    /// Makes the driver, with no volumes.
    pub fn build(self, sim: &Sim, hosts: &Hosts) -> MockDriver {
        MockDriver(Arc::new(Shared { config: self, sim: sim.clone(), hosts: hosts.clone(), store: Mutex::default() }))
    }
}

/// An idempotent CSI driver that keeps its state in memory and makes bind mounts.
///
/// It accepts whatever Kubernetes may send. Where that breaks the CSI life cycle it adds a `breach` to the trace, or
/// refuses if it is [strict](MockBuilder::strict). Clones are handles to the same volumes.
#[derive(Clone)]
pub struct MockDriver(Arc<Shared>);

struct Shared {
    config: MockBuilder,
    sim: Sim,
    hosts: Hosts,
    store: Mutex<Store>,
}

impl MockDriver {
    /// The name that it has unless it is given another.
    pub const DEFAULT_NAME: &str = "mock.csilab.test";

    /// Starts from the defaults.
    pub fn builder() -> MockBuilder {
        MockBuilder {
            name: MockDriver::DEFAULT_NAME.into(),
            attach: true,
            stage: true,
            mount_group: false,
            single_node_multi_writer: false,
            strict: false,
        }
    }

    /// The Identity, Controller and Node services, as the driver's process on `host` serves them.
    pub fn service(&self, host: &Host) -> Channel {
        let identity = IdentityServer::new(self.clone());
        let controller = ControllerServer::new(self.clone());
        let node = NodeServer::new(node::NodePlugin { driver: self.clone(), host: host.for_actor(Actor::Driver) });
        Channel::new(tower::service_fn(
            move |request: http::Request<Body>| -> tonic::codegen::BoxFuture<_, Infallible> {
                match request.uri().path().split('/').nth(1) {
                    Some("csi.v1.Identity") => identity.clone().call(request),
                    Some("csi.v1.Controller") => controller.clone().call(request),
                    _ => node.clone().call(request),
                }
            },
        ))
    }

    /// Adds a volume that exists without having been provisioned.
    pub fn add_volume(&self, id: &str, block: bool) -> Result<(), PathError> {
        self.0.store.lock().insert(&self.0.hosts, id, Volume { block, ..Volume::default() })
    }

    /// Where a volume's data lives: a directory, or a device.
    pub fn backing_path(id: &str) -> String {
        store::backing_path(id)
    }

    /// Reports a breach of the life cycle or, if strict, refuses it.
    fn breach(&self, volume: &str, refusal: Status) -> Result<(), Status> {
        if self.0.config.strict {
            return Err(refusal);
        }
        self.0.sim.trace().record(Record::Breach { volume: volume.into(), message: refusal.message().into() });
        Ok(())
    }
}

fn internal(error: PathError) -> Status {
    Status::internal(error.to_string())
}
