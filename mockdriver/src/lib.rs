//! An in-memory CSI driver, and fault rules that fit in front of any CSI service.
//!
//! | To | Use |
//! |---|---|
//! | Test Rust code that calls a driver | [`TestDriver`] |
//! | Put the mock, or a proxy to a real driver, on sockets | [`Server`] |
//! | Say what goes wrong | [`Fault`] |
//! | Say what the mock can do | [`MockBuilder`] |
//!
//! Below those are the parts that the emulator uses: the mock on emulated hosts, and the rules as a tower layer.
//!
//! ```
//! use csilab_mockdriver::{Fault, Faults, MockDriver};
//! use csilab_proto::{Method, csi};
//! use csilab_sim::{Sim, host::{HostKind, Hosts}};
//! use tower::Layer;
//!
//! # csilab_sim::runtime()?.block_on(async {
//! let sim = Sim::new(0, []);
//! let hosts = Hosts::new(&sim, HostKind::Memory, &["node-1".into()])?;
//! let driver = MockDriver::builder().build(&sim, &hosts);
//! let faults = Faults::new(&sim);
//! faults.add(Fault::on(Method::NodeGetInfo).error(tonic::Code::Unavailable));
//!
//! let service = faults.layer("node-1").layer(driver.service(&hosts.node("node-1").unwrap()));
//! let mut client = csi::node_client::NodeClient::new(service);
//! assert!(client.node_get_info(csi::NodeGetInfoRequest {}).await.is_err());
//! assert_eq!(client.node_get_info(csi::NodeGetInfoRequest {}).await?.get_ref().node_id, "node-1");
//! # Ok::<(), Box<dyn std::error::Error>>(()) })?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod fault;
mod mock;
mod net;
mod server;
mod testing;

pub use csilab_proto::{Method, Rpc, csi};
pub use csilab_sim::Channel;
pub use fault::{Fault, FaultLayer, FaultService, Faults, RuleError, When};
/// Another name for [`DriverFlaw`].
pub use mock::DriverFlaw as Flaw;
pub use mock::{Backing, Capability, DriverFlaw, MockBuilder, MockDriver, StateError, UnknownCapability};
pub use net::{Endpoint, EndpointError, Listener, dial};
pub use server::{Breach, RecordedCall, Role, ServeError, Server, ServerBuilder};
pub use testing::{Expectation, TestDriver};
pub use tonic::{Code, Status};
