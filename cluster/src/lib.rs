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
mod control_plane;
mod events;
pub mod names;
mod node_lifecycle;
pub mod objects;
mod operations;
mod program;
mod quantity;
mod scheduler;
mod sidecar;
mod workloads;

pub use api::{ApiError, ApiFault, ApiServer, CacheFault, Client, Informer, Kind, Object, Verb};
pub use control_plane::ControlPlane;
pub use events::{EventRecorder, as_go_format, as_warning};
pub use operations::{Backoff, Operations, Refusal};
pub use program::crash_loop;
pub use quantity::Quantity;
pub use sidecar::{Registrar, SidecarSettings};
