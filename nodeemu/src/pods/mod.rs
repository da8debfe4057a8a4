//! Runs the pods: a worker for each, fed from the API server, and the housekeeping for what no worker owns.

mod actions;
mod backoff;
mod housekeeping;
mod runtime_manager;
mod shutdown;
mod source;
mod status;
mod worker;

pub(crate) use housekeeping::Housekeeping;
pub(crate) use runtime_manager::RuntimeManager;
pub(crate) use shutdown::ShutdownManager;
pub(crate) use source::watch_api_server;
pub(crate) use status::StatusManager;
pub(crate) use worker::PodWorkers;
