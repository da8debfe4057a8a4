//! A CSI driver that fails on command, and an emulated Kubernetes node that drives it through real bind mounts.
//!
//! No cluster and no root are needed, and a run replays exactly. Write a [`Scenario`] and give it to a [`Runner`]:
//!
//! ```
//! use csilab::{Runner, Scenario};
//!
//! let scenario = Scenario::from_yaml("flaky-stage", "
//!     volumes: {data: {}}
//!     steps:
//!       - fault: {call: NodeStageVolume, error: Internal, times: 3}
//!       - createPod: {name: web, volumes: [data]}
//!       - await: {pod: web, is: Running}
//!       - expect: {call: NodeStageVolume, exactly: 4}
//! ")?;
//! let outcome = Runner::new().run(&scenario)?;
//! assert!(outcome.passed(), "{outcome}");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

// Without the command, what only it calls is unused.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(doctest)]
mod docs;
#[cfg(feature = "cli")]
mod explore;
#[doc(hidden)]
pub mod harness;
#[cfg(feature = "cli")]
mod import;
mod judge;
mod lab;
mod outcome;
mod play;
mod report;
mod runner;
mod scenario;
mod text;
mod yaml;

pub use csilab_cluster::{ApiFault, CacheFault, Kind, Verb};
pub use csilab_mockdriver::Fault;
pub use csilab_nodeemu::{Pause, PausePoint};
pub use csilab_proto::{Method, csi};
pub use csilab_sim::{Behaviour, Bug, Release, Times, UnknownRelease, host, sandbox, trace};
pub use judge::{Blame, Deny, Excuse, KnownFlaw, UnusedRule, Violation};
pub use lab::{Lab, LabError};
pub use outcome::Outcome;
pub use play::{ExternalDriver, Mounts, StartError};
#[doc(hidden)]
pub use report::compare;
pub use runner::Runner;
pub use scenario::{Invariant, Scenario};
pub use tonic;
pub use yaml::FileError;
