//! One scenario's use of the server.

use std::collections::BTreeSet;
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;
use std::{fs, io};

use base64::Engine;
use csilab_cluster::Client;
use csilab_cluster::names::split;
use csilab_cluster::objects::{Pod, Strings};
use parking_lot::Mutex;
use serde_json::json;

use super::DriverApi;
use super::etcd::Etcd;
use super::gateway::Gateway;
use super::showcase::Showcase;
use crate::Error;
use crate::api::objects::Mirrored;
use crate::error::During;

/// In a cluster a driver's cache has far longer than this to hear of an object before a call about it comes.
const TIME_TO_HEAR: Duration = Duration::from_millis(25);

/// It must stay on the sandboxed thread that began it, and no other may begin until it is dropped.
pub struct Run {
    server: Arc<DriverApi>,
    gateway: Arc<Gateway>,
    etcd: Etcd,
    showcase: Mutex<Showcase>,
}

/// A pod of the driver itself.
pub struct OwnPod<'a> {
    /// As `namespace/name`.
    pub name: &'a str,
    /// The node that runs it.
    pub node: &'a str,
    /// Its service account, as `namespace/name`.
    pub account: &'a str,
    /// Its labels.
    pub labels: &'a Strings,
}

impl Run {
    /// Clears what the last run left. `store` has the objects to show.
    pub fn begin(server: &Arc<DriverApi>, store: &Client, nodes: &[String]) -> Result<Run, Error> {
        let (gateway, etcd) = (Gateway::new(&server.facts).during("reach the API server")?, Etcd::new());
        let showcase = Mutex::new(Showcase::new(store, nodes));
        let run = Run { server: server.clone(), gateway: Arc::new(gateway), etcd, showcase };
        run.in_its_network(|| run.etcd.restore(&mut server.facts.baseline.lock())).map(|()| run)
    }

    fn in_its_network(&self, work: impl FnOnce() -> Result<(), Error> + Send) -> Result<(), Error> {
        self.gateway.network.run(|| Ok(work())).during("reach the API server")?
    }

    /// Brings the server up to date, and blocks meanwhile. Gives the real time that the driver's caches then need.
    pub fn show(&self) -> Result<Duration, Error> {
        let showcase = &mut *self.showcase.lock();
        let changes = showcase.changes();
        if changes.is_empty() {
            return Ok(Duration::ZERO);
        }
        self.in_its_network(|| showcase.write(&self.etcd, changes))?;
        Ok(if self.is_watched() { TIME_TO_HEAR } else { Duration::ZERO })
    }

    /// Whether the driver has begun to watch anything.
    pub fn is_watched(&self) -> bool {
        self.gateway.is_watched.load(Ordering::Relaxed)
    }

    /// It shows with the next changes.
    pub fn add_pod(&self, OwnPod { name, node, account, labels }: OwnPod<'_>) {
        let container = json!({"name": "driver", "image": crate::api::IMAGE});
        let pod = json!({
            "metadata": {"labels": labels},
            "spec": {"nodeName": node, "serviceAccountName": split(account).1, "containers": [container]},
            "status": {"phase": "Running", "podIP": "127.0.0.1", "conditions": [{"type": "Ready", "status": "True"}]},
        });
        self.showcase.lock().add(Pod::RESOURCE, name, pod);
    }

    /// Answers on `listener`, in the tasks of `rules`, which is the process's client to the store.
    pub fn serve(&self, listener: TcpListener, rules: Client) -> io::Result<()> {
        listener.set_nonblocking(true)?;
        let (listener, gateway, tasks) =
            (tokio::net::TcpListener::from_std(listener)?, self.gateway.clone(), rules.tasks().clone());
        tasks.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                rules.tasks().spawn(gateway.clone().serve(stream, rules.clone()));
            }
        });
        Ok(())
    }

    /// That of an account of the seed.
    pub fn token(&self, account: &str) -> &str {
        self.server.facts.tokens.get(account).map_or("", String::as_str)
    }

    /// Writes what a pod finds in its service account's directory, and a kubeconfig for a server on `port`.
    pub fn write_credentials(&self, account: &str, port: u16, directory: &str, kubeconfig: &str) -> io::Result<()> {
        let (authority, token, namespace) =
            (self.server.facts.certificate.pem(), self.token(account), split(account).0);
        let encoded = base64::engine::general_purpose::STANDARD.encode(&authority);
        let cluster = json!({"server": format!("https://127.0.0.1:{port}"), "certificate-authority-data": encoded});
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "csilab",
            "clusters": [{"name": "csilab", "cluster": cluster}],
            "users": [{"name": "driver", "user": {"token": token}}],
            "contexts": [{"name": "csilab", "context": {"cluster": "csilab", "user": "driver", "namespace": namespace}}],
        });
        fs::create_dir_all(directory)?;
        for (name, content) in [("token", token), ("ca.crt", &authority), ("namespace", namespace)] {
            fs::write(format!("{directory}/{name}"), content)?;
        }
        fs::write(kubeconfig, format!("{config:#}\n"))
    }

    /// Each account, with a request that RBAC has refused it.
    pub fn refusals(&self) -> BTreeSet<(String, String)> {
        self.gateway.refusals.lock().clone()
    }
}
