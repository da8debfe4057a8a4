//! etcd and the API server, with their certificates, the scheduler, and the controller manager's flags.

use std::fs;
use std::net::Ipv4Addr;
use std::sync::Arc;

use csilab_cluster::Client;
use csilab_sim::sandbox::Process;
use csilab_sim::{Host, Tasks};
use rcgen::{CertifiedKey, KeyPair};

use crate::api::{Api, Proxy};
use crate::error::During;
use crate::install::SCHEDULER;
use crate::program::{HOME, Launcher, POLL, log_path};
use crate::witness::CONTROLLER_MANAGER;
use crate::{Error, Version};

/// The kubelet and the API server refuse 127.0.0.1 as their own address. This one is reserved for examples.
pub(crate) const ADDRESS: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);
pub(crate) const CERTIFICATE: &str = "/run/csilab/_cluster/tls.crt";
pub(crate) const KEY: &str = "/run/csilab/_cluster/tls.key";
pub(crate) const ETCD: &str = "http://127.0.0.1:2379";
pub(crate) const PORT: u16 = 6443;
/// No secret: only the cluster's own namespace can reach the server.
const TOKEN: &str = "csilab";

/// The files that the two need are written, and these are their flags.
pub(crate) struct Prepared {
    pub etcd: Vec<String>,
    pub server: Vec<String>,
    /// The server's.
    pub identity: CertifiedKey<KeyPair>,
}

impl Prepared {
    pub fn client(&self) -> Result<Api, Error> {
        Api::new(PORT, self.identity.cert.der(), TOKEN)
    }
}

/// Starts the two, in `tasks`. The server does not answer yet.
pub(crate) fn start(launcher: &Arc<Launcher>, host: &Host, tasks: &Tasks) -> Result<Api, Error> {
    let prepared = prepare()?;
    for (program, flags) in [("etcd", &prepared.etcd), ("kube-apiserver", &prepared.server)] {
        keep(launcher, program, launcher.run(host, program, program, flags)?, tasks);
    }
    prepared.client()
}

pub(crate) fn prepare() -> Result<Prepared, Error> {
    let names = ["127.0.0.1".into(), "localhost".into()];
    let identity = rcgen::generate_simple_self_signed(names).during("make a certificate")?;
    let CertifiedKey { cert, signing_key } = &identity;
    let accounts = KeyPair::generate().during("make a key")?;
    let files = [
        (CERTIFICATE.into(), cert.pem()),
        (KEY.into(), signing_key.serialize_pem()),
        (format!("{HOME}/accounts.key"), accounts.serialize_pem()),
        (format!("{HOME}/accounts.pub"), accounts.public_key_pem()),
        (format!("{HOME}/tokens.csv"), format!("{TOKEN},csilab,csilab,system:masters\n")),
    ];
    files.iter().try_for_each(|(path, text): &(String, _)| fs::write(path, text).during(format!("write {path}")))?;

    let etcd = vec![
        format!("--data-dir={HOME}/etcd"),
        format!("--listen-client-urls={ETCD}"),
        format!("--advertise-client-urls={ETCD}"),
        "--listen-peer-urls=http://127.0.0.1:2380".into(),
        // It elects itself only when this has run out.
        "--heartbeat-interval=20".into(),
        "--election-timeout=100".into(),
    ];
    let server = vec![
        format!("--etcd-servers={ETCD}"),
        format!("--tls-cert-file={CERTIFICATE}"),
        format!("--tls-private-key-file={KEY}"),
        "--bind-address=127.0.0.1".into(),
        format!("--secure-port={PORT}"),
        format!("--advertise-address={ADDRESS}"),
        "--endpoint-reconciler-type=none".into(),
        format!("--service-account-key-file={HOME}/accounts.pub"),
        format!("--service-account-signing-key-file={HOME}/accounts.key"),
        "--service-account-issuer=csilab".into(),
        format!("--token-auth-file={HOME}/tokens.csv"),
        "--service-cluster-ip-range=198.51.100.0/24".into(),
        "--enable-priority-and-fairness=false".into(),
    ];
    Ok(Prepared { etcd, server, identity })
}

/// Holds a process that must not exit.
fn keep(launcher: &Arc<Launcher>, log: &'static str, mut process: Process, tasks: &Tasks) {
    let launcher = launcher.clone();
    tasks.spawn(async move {
        while process.exit_status().is_none() {
            tokio::time::sleep(POLL * 5).await;
        }
        launcher.fail_if_exited(log, process.exit_status());
    });
}

/// Gives its way to the API server. No rule and no step reaches it.
pub(crate) async fn start_scheduler(
    launcher: &Arc<Launcher>,
    host: &Host,
    api: &Api,
    admin: &Client,
) -> Result<Proxy, Error> {
    let proxy = Proxy::start(api, admin.clone(), SCHEDULER).await?;
    let flags = [&format!("--kubeconfig={}", proxy.kubeconfig), "--leader-elect=false", "--secure-port=0", "-v=4"];
    keep(launcher, SCHEDULER, launcher.run(host, SCHEDULER, SCHEDULER, &flags.map(String::from))?, admin.tasks());
    Ok(proxy)
}

/// The parts of the control plane that run only for a scenario that needs them, since each slows the start.
#[derive(Clone, Copy, Default)]
pub struct Extras {
    /// `kube-scheduler`.
    pub scheduler: bool,
    /// The controllers of StatefulSets, Deployments and ReplicaSets.
    pub workloads: bool,
    /// The controller of generic ephemeral volumes.
    pub ephemeral_volumes: bool,
    /// The garbage collector, which deletes what has lost its owner.
    pub collector: bool,
}

/// It runs the controllers that bear on volumes.
pub(crate) fn controller_manager_flags(version: Version, extras: Extras) -> Vec<String> {
    let controllers = [
        (true, "attachdetach,persistentvolume-binder,pvc-protection,pv-protection,nodelifecycle,podgc"),
        // Before that it is a part of the node lifecycle controller.
        (version.minor >= 29, "taint-eviction-controller"),
        (extras.workloads, "statefulset,deployment,replicaset"),
        (extras.ephemeral_volumes, "ephemeral-volume"),
        (extras.collector, "garbagecollector"),
    ];
    let controllers: Vec<_> = controllers.into_iter().filter_map(|(runs, names)| runs.then_some(names)).collect();
    let mut flags = vec![
        "--leader-elect=false".into(),
        "--secure-port=0".into(),
        format!("--controllers={}", controllers.join(",")),
        format!("--flex-volume-plugin-dir={HOME}/flex"),
    ];
    // Its proxy must be able to read the pods that it makes, to name them.
    flags.extend(extras.workloads.then(|| "--kube-api-content-type=application/json".into()));
    flags
}

/// Whether the garbage collector has listed every kind of object. Only its log tells.
pub(crate) fn collects_garbage() -> bool {
    fs::read_to_string(log_path(CONTROLLER_MANAGER)).is_ok_and(|log| log.contains("Proceeding to collect garbage"))
}
