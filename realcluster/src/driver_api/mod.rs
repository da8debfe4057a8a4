//! An etcd and an API server for a driver, with no other part of Kubernetes beside them, and no need for root.
//!
//! One [`DriverApi`] serves one [`Run`] after another. The emulator's objects are written straight into etcd, since the
//! API server would give them other UIDs than the driver sees in its calls.

mod apply;
mod etcd;
mod gateway;
mod run;
mod showcase;

use std::collections::BTreeMap;
use std::sync::mpsc;
use std::thread::JoinHandle;

use csilab_sim::Sim;
use csilab_sim::host::{HostKind, Hosts};
use csilab_sim::sandbox::{self, Process};
use http::Method;
use parking_lot::Mutex;
pub use run::{OwnPod, Run};
use serde_json::Value;

use self::etcd::{Etcd, Keys};
use crate::control_plane::{self, Prepared};
use crate::error::During;
use crate::program::{HOME, POLL, exited, logged, until};
use crate::{ApiPrograms, Error};

/// The service account of a driver that has none of its own. It may do anything.
pub const UNLIMITED_ACCOUNT: &str = "default/csilab-driver";
/// That of a scenario's pods.
const POD_ACCOUNT: &str = "default/default";
const FLAGS: [&str; 3] = ["--authorization-mode=RBAC", "--allow-privileged", "--storage-media-type=application/json"];

/// What every run finds in the server.
pub struct Seed {
    /// An error about one has its index.
    pub objects: Vec<Value>,
    /// The service accounts that need a token, as `namespace/name`.
    pub accounts: Vec<String>,
}

/// A running server. It holds no descriptor, so any sandbox can use it. Dropping it ends its processes.
pub struct DriverApi {
    facts: Facts,
    /// Its thread ends when this is closed.
    life: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

struct Facts {
    /// A process in its network.
    process: u32,
    certificate: rcgen::Certificate,
    key: Vec<u8>,
    /// By account.
    tokens: BTreeMap<String, String>,
    /// What etcd held once the seed was in.
    baseline: Mutex<Keys>,
}

impl DriverApi {
    /// Starts it in a sandbox and a network of its own, and waits until it holds the seed.
    pub fn start(programs: ApiPrograms, seed: Seed) -> Result<DriverApi, Error> {
        let ((stop, stopped), (started, outcome)) = (mpsc::channel::<()>(), mpsc::channel());
        let live = move || {
            let failed = started.clone();
            let lived = sandbox::run(move || match boot(&programs, &seed) {
                Ok((facts, _processes)) => _ = (started.send(Ok(facts)), stopped.recv()),
                Err(error) => _ = started.send(Err(error)),
            });
            lived.during("make the API server's sandbox").unwrap_or_else(|error| _ = failed.send(Err(error)));
        };
        let thread = std::thread::Builder::new().spawn(live).during("start a thread")?;
        Ok(DriverApi { facts: outcome.recv().during("start the API server")??, life: Some((stop, thread)) })
    }
}

impl Drop for DriverApi {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.life.take() {
            drop(stop);
            thread.join().ok();
        }
    }
}

fn boot(programs: &ApiPrograms, seed: &Seed) -> Result<(Facts, Vec<Process>), Error> {
    sandbox::leave_the_network(control_plane::ADDRESS).during("make a network namespace")?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().during("start a runtime")?;
    runtime.block_on(async {
        let hosts = Hosts::new(&Sim::new(0, []), HostKind::Kernel, &["api".into()]).during("make a namespace")?;
        let host = hosts.nodes().next().expect("it was given one");
        std::fs::create_dir_all(format!("{HOME}/logs")).during(format!("make {HOME}"))?;
        let prepared = control_plane::prepare()?;
        let (api, Prepared { etcd, mut server, identity }) = (prepared.client()?, prepared);
        server.extend(FLAGS.map(String::from));
        let mut processes = Vec::new();
        let logs = ["etcd", "kube-apiserver"];
        for (log, (program, flags)) in logs.into_iter().zip([(&programs.etcd, etcd), (&programs.server, server)]) {
            let command = Process::command(&[vec![program.display().to_string()], flags].concat());
            processes.push(host.spawn(logged(command, log)?).during(format!("start {log}"))?);
        }
        let process = processes[0].id();
        let fill = async {
            until("the API server did not become ready", || api.is_ready()).await?;
            apply::objects(&api, seed).await?;
            let mut tokens = BTreeMap::new();
            for account in seed.accounts.iter().map(String::as_str).chain([POD_ACCOUNT]) {
                let url = apply::ACCOUNTS.url_of(account) + "/token";
                let request = serde_json::json!({"spec": {"expirationSeconds": 365 * 24 * 3600}});
                let answer = api.send(Method::POST, &url, Some(&request)).await?;
                tokens.insert(account.to_owned(), crate::api::text(&answer["status"]["token"]).to_owned());
            }
            let (baseline, key) = (Mutex::new(Etcd::new().everything()?), identity.signing_key.serialize_der());
            Ok(Facts { process, certificate: identity.cert, key, tokens, baseline })
        };
        let exit = async {
            loop {
                if let Some(error) =
                    logs.iter().zip(&mut processes).find_map(|(log, it)| Some(exited(log, it.exit_status()?)))
                {
                    return error;
                }
                tokio::time::sleep(POLL).await;
            }
        };
        let facts = tokio::select! { facts = fill => facts, error = exit => Err(error) }?;
        Ok((facts, processes))
    })
}
