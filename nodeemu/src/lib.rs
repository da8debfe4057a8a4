//! An emulated Kubernetes node: the kubelet's volume handling, and containers that see real mounts.
//!
//! It follows the kubelet's structure and names, flaws included, and reaches a driver through gRPC alone.
//!
//! ```
//! use csilab_cluster::{ApiServer, Object, objects::Pod};
//! use csilab_nodeemu::{Machine, Pauses};
//! use csilab_sim::{Sim, Tasks, host::{HostKind, Hosts}};
//!
//! # csilab_sim::runtime()?.block_on(async {
//! let sim = Sim::new(0, []);
//! let (api, hosts) = (ApiServer::new(&sim), Hosts::new(&sim, HostKind::Memory, &["node-1".into()])?);
//! let machine = Machine::new(&api, &hosts.node("node-1").unwrap(), &Pauses::new(&sim))?;
//! machine.start_kubelet();
//!
//! let mut pod = Pod::named("web");
//! pod.node = "node-1".into();
//! let pod = api.admin(&Tasks::default()).create(pod)?;
//! sim.trace().changes().until(|| machine.container(&pod.meta.uid).is_some()).await;
//! # Ok::<(), Box<dyn std::error::Error>>(()) })?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

// Each module uses only those in the groups before its own.
mod container_runtime;
mod layout;
mod pause;
mod pod_manager;
mod watched;

mod process;

mod volume;

mod plugin_manager;
mod volume_manager;

mod node_status;
mod pods;
mod stats;

mod kubelet;

mod machine;

pub use container_runtime::{Container, ContainerMount};
pub use layout::Layout;
pub use machine::Machine;
pub use pause::{Pause, PausePoint, Pauses};
