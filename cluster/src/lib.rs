//! The Kubernetes control plane around a CSI driver: the API store, the attach/detach controller and the sidecars.
//!
//! It reaches the driver through gRPC alone, so the mock and a real driver are interchangeable.
//!
//! ```
//! use csilab_cluster::{ApiServer, Object, objects::Secret};
//! use csilab_sim::{Sim, Tasks, trace::Actor};
//!
//! let api = ApiServer::new(&Sim::new(0, []));
//! let client = api.client(Actor::Kubelet, Some("node-1"), &Tasks::default());
//! assert_eq!(client.get::<Secret>("login").err().unwrap().to_string(), r#"secrets "login" not found"#);
//! client.create(Secret::named("login"))?;
//! assert!(client.get::<Secret>("login").is_ok());
//! # Ok::<(), csilab_cluster::ApiError>(())
//! ```

mod api;
mod attach_detach;
mod binder;
mod events;
pub mod names;
pub mod objects;
mod operations;
mod sidecar;

pub use api::{ApiError, ApiFault, ApiServer, CacheFault, Client, Informer, Kind, Object, Verb};
use csilab_proto::RpcError;
use csilab_sim::trace::Actor;
use csilab_sim::{Host, Tasks};
pub use events::{EventRecorder, as_go_format};
pub use operations::{Backoff, Operations, Refusal};
pub use sidecar::Registrar;

/// The running controllers and sidecars. Dropping it stops them.
pub struct ControlPlane {
    tasks: Tasks,
    driver_name: String,
}

impl ControlPlane {
    /// Starts them, for the driver whose Controller service listens at `endpoint` on `host`.
    pub async fn start(api: &ApiServer, host: &Host, endpoint: &str) -> Result<ControlPlane, RpcError> {
        let driver = sidecar::Driver::connect(host, endpoint).await?;
        let plane = ControlPlane { tasks: Tasks::default(), driver_name: driver.name.clone() };
        let client = |actor| api.client(actor, None, &plane.tasks);
        binder::start(api.admin(&plane.tasks));
        attach_detach::start(client(Actor::Controller));
        sidecar::start_attacher(client(Actor::Attacher), driver.clone());
        sidecar::start_provisioner(client(Actor::Provisioner), driver);
        Ok(plane)
    }

    /// The name that the driver gave itself.
    pub fn driver_name(&self) -> &str {
        &self.driver_name
    }
}

impl Drop for ControlPlane {
    fn drop(&mut self) {
        self.tasks.kill();
    }
}
