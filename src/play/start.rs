//! Where a run is played, and why it may not start.

use std::fmt;

use csilab_sim::sandbox::SandboxError;

/// Where a run's files and mounts live. The trace is the same either way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum Mounts {
    /// On the kernel if this process may make namespaces, and otherwise in memory.
    #[default]
    Auto,
    /// Real bind mounts, in a private namespace.
    Kernel,
    /// A model of them.
    Memory,
}

/// The machine or the driver could not start a run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// Real mounts are not to be had.
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
    /// The cluster did not get as far as the first step.
    #[error("the cluster could not be set up: {0}")]
    SetUp(String),
    /// A real driver did not get that far. The text ends with its last output.
    #[error("{0}")]
    Driver(String),
    /// A real cluster is not to be had, or has broken down.
    #[error("{0}")]
    Cluster(String),
}

impl StartError {
    pub(crate) fn set_up(cause: impl fmt::Display) -> StartError {
        StartError::SetUp(cause.to_string())
    }
}
