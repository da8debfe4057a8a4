//! A real driver's API server: one for all its runs, which take turns.

#![allow(clippy::disallowed_types, reason = "another process works in real time")]

use std::collections::BTreeSet;
use std::io;
use std::net::TcpListener;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use csilab_cluster::Client;
use csilab_realcluster::driver_api::{DriverApi, OwnPod, Run, Seed, UNLIMITED_ACCOUNT};
use csilab_realcluster::{ApiPrograms, Error, Progress};
use csilab_sim::Release;
use parking_lot::Mutex;

use super::ExternalDriver;
use super::placement::Placement;
use crate::play::StartError;
use crate::scenario::DriverPod;

/// The newest that can be fetched.
const NEWEST: Release = Release::V1_34;

#[derive(Default)]
pub(super) struct Server(OnceLock<Arc<DriverApi>>);

impl Server {
    /// Starts it, unless it runs. The caller has the turn, and is outside any sandbox.
    pub fn start(&self, driver: &ExternalDriver, release: Release) -> Result<(), StartError> {
        if self.0.get().is_none() {
            let objects = driver.manifests.objects.iter().map(|it| serde_json::Value::clone(&it.json));
            let pods = driver.file.pod.iter().chain(&driver.file.controller_pod).map(Some);
            let seed = Seed { objects: objects.collect(), accounts: pods.chain([None]).map(account).collect() };
            let started = DriverApi::start(fetch(release, &())?, seed).map_err(|error| match error {
                Error::Invalid { index, .. } => {
                    StartError::Cluster(driver.manifests.objects[index].spot.error(error.to_string(), None).to_string())
                }
                error => failed(error),
            })?;
            self.0.get_or_init(|| Arc::new(started));
        }
        Ok(())
    }
}

/// Fills the cache, for a caller that wants to show how that goes.
pub(crate) fn fetch(release: Release, progress: &dyn Progress) -> Result<ApiPrograms, StartError> {
    ApiPrograms::open(&release.min(NEWEST).patch(), progress).map_err(failed)
}

fn failed(error: Error) -> StartError {
    StartError::Cluster(format!("the driver's API server: {error}"))
}

fn account(pod: Option<&DriverPod>) -> String {
    let own = pod.and_then(|pod| Some(format!("{}/{}", pod.namespace(), pod.service_account.as_ref()?)));
    own.unwrap_or(UNLIMITED_ACCOUNT.into())
}

/// One run's use of it.
pub(super) struct Api {
    run: Run,
    /// When the driver's caches will have heard of all that has been shown.
    heard_at: Mutex<Instant>,
}

impl Api {
    pub fn begin(server: &Server, store: &Client, nodes: &[String]) -> io::Result<Api> {
        let server = server.0.get().ok_or(io::ErrorKind::NotConnected)?;
        Ok(Api {
            run: Run::begin(server, store, nodes).map_err(io::Error::other)?,
            heard_at: Mutex::new(Instant::now()),
        })
    }

    /// Serves the process of `placement` on `listener`, writes its credentials, and gives its token.
    pub fn admit(&self, placement: &Placement, listener: TcpListener, rules: Client) -> io::Result<&str> {
        let (account, port) = (account(placement.pod.as_ref()), listener.local_addr()?.port());
        if let Some((pod, name)) = placement.pod.as_ref().and_then(|pod| Some((pod, pod.name.as_ref()?))) {
            let (name, node) = (format!("{}/{name}-{}", pod.namespace(), placement.node), &*placement.node);
            self.run.add_pod(OwnPod { name: &name, node, account: &account, labels: &pod.labels });
        }
        let directory = format!("{}/kubernetes.io/serviceaccount", placement.secrets());
        self.run.write_credentials(&account, port, &directory, &placement.kubeconfig())?;
        self.run.serve(listener, rules).map(|()| self.run.token(&account))
    }

    /// Brings it up to date. Gives the real time that must pass before a call may rely on that.
    pub fn show(&self) -> io::Result<Duration> {
        let (time, mut heard_at) = (self.run.show().map_err(io::Error::other)?, self.heard_at.lock());
        *heard_at = (Instant::now() + time).max(*heard_at);
        Ok(heard_at.saturating_duration_since(Instant::now()))
    }

    pub fn is_watched(&self) -> bool {
        self.run.is_watched()
    }

    /// Each account, with a request that it may not make.
    pub fn refusals(&self) -> BTreeSet<(String, String)> {
        self.run.refusals()
    }
}
