//! A real Kubernetes in namespaces of its own: etcd, the API server, the controller manager, and a kubelet and a
//! containerd for each node.
//!
//! It shows itself as the emulator does. Its objects are mirrored into a [`Client`](csilab_cluster::Client), its nodes
//! are [`Hosts`](csilab_sim::host::Hosts), and its events, failed operations and containers go into the trace.
//!
//! This crate serves `csilab --cluster` and a driver's `apiServer`, and has no stable API of its own.

#![cfg(target_os = "linux")]

mod api;
mod cluster;
mod control_plane;
mod devices;
pub mod driver_api;
mod error;
mod events;
mod install;
mod klog;
mod node;
mod program;
mod sidecars;
mod sockets;
mod witness;

pub use cluster::{Cluster, Plan};
pub use control_plane::Extras;
pub use error::Error;
pub use install::{ApiPrograms, Installation, Lack, Progress, Version, lacks};
pub use node::Needs;
pub use program::logs;

/// ring builds in seconds, where rustls' other provider takes minutes.
#[allow(deprecated, reason = "it lacks post-quantum key exchange, and nothing here is confidential")]
fn cryptography() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

fn hex(digest: impl AsRef<[u8]>) -> String {
    digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}
