//! gRPC and HTTP on real sockets.

mod authority;
mod dial;
mod endpoint;
mod listener;
mod socket;

pub use dial::dial;
pub use endpoint::{Endpoint, EndpointError};
pub use listener::Listener;
