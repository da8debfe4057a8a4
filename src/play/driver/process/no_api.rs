//! Stands in for `api.rs` in a build that cannot start an API server.

use std::collections::BTreeSet;
use std::io;
use std::net::TcpListener;
use std::time::Duration;

use csilab_cluster::Client;
use csilab_sim::Release;

use super::ExternalDriver;
use super::placement::Placement;
use crate::play::StartError;

#[derive(Default)]
pub(super) struct Server(());

impl Server {
    pub fn start(&self, _: &ExternalDriver, _: Release) -> Result<(), StartError> {
        Err(StartError::Cluster("`apiServer` needs Linux, and csilab's feature `cluster`".into()))
    }
}

pub(super) enum Api {}

impl Api {
    pub fn begin(_: &Server, _: &Client, _: &[String]) -> io::Result<Api> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn admit(&self, _: &Placement, _: TcpListener, _: Client) -> io::Result<&str> {
        match *self {}
    }

    pub fn show(&self) -> io::Result<Duration> {
        match *self {}
    }

    pub fn is_watched(&self) -> bool {
        match *self {}
    }

    pub fn refusals(&self) -> BTreeSet<(String, String)> {
        match *self {}
    }
}
