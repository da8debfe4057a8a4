//! One node: a containerd in namespaces of its own, and the kubelet among its processes.

mod config;
mod containers;
mod dbus;
pub(crate) mod image;
mod logind;
mod look;
mod traps;

use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use csilab_cluster::Client;
use csilab_cluster::objects::Pod;
use csilab_nodeemu::{Container, Layout, Machine};
use csilab_sim::host::{BASE, MountInfo};
use csilab_sim::sandbox::{Member, Process, Scope, Trap};
use csilab_sim::trace::{Actor, Record};
use csilab_sim::{Host, Tasks};
use parking_lot::Mutex;

use self::containers::{Containers, News};
use self::logind::Logind;
use crate::Error;
use crate::api::Proxy;
use crate::error::During;
use crate::program::{HOME, Launcher, logged, path_of, until};

/// What a scenario needs of its nodes beyond the usual.
#[derive(Clone, Copy, Debug, Default)]
pub struct Needs {
    /// Whether rules may fail a kubelet's system calls.
    pub host_faults: bool,
    /// Whether a mount may hang or go stale.
    pub broken_mounts: bool,
    /// The kubelets' `shutdownGracePeriod`, if a node may be shut down.
    pub shutdown_grace_period: Option<Duration>,
}

pub(crate) struct Node {
    pub host: Host,
    pub layout: Layout,
    pub proxy: Proxy,
    store: Client,
    launcher: Arc<Launcher>,
    home: String,
    needs: Needs,
    logind: Option<Arc<Logind>>,
    state: Mutex<State>,
    containers: Mutex<Containers>,
}

/// The members come first, so that they are dropped first.
#[derive(Default)]
struct State {
    kubelet: Option<(Member, Tasks)>,
    /// A containerd that is trapped, and so cannot be the `runtime` that holds the namespaces.
    containerd: Option<(Member, Tasks)>,
    runtime: Option<Process>,
    /// The kubelet's own, at the last look.
    mounts: Vec<MountInfo>,
}

impl Node {
    /// Starts its containerd.
    pub fn new(
        launcher: &Arc<Launcher>,
        store: &Client,
        host: Host,
        proxy: Proxy,
        needs: Needs,
    ) -> Result<Node, Error> {
        let (mut layout, action) = (Layout::of(host.name()), format!("prepare {}", host.name()));
        if let Some(root) = &launcher.kubelet_root {
            host.mkdir_all(layout.root()).and_then(|()| host.graft(layout.root(), root)).during(&action)?;
            layout = Layout::at(root);
        }
        // The kubelet must see the references that `tamper` adds.
        let shared = [layout.root(), &format!("{BASE}/{}/references", host.name())].map(|path| host.share(path));
        shared.into_iter().collect::<Result<(), _>>().during(action)?;
        let (store, launcher, home) = (store.clone(), launcher.clone(), format!("{HOME}/{}", host.name()));
        let (state, containers) = Default::default();
        // The kubelet counts in seconds, and takes no part without any.
        let period = needs.shutdown_grace_period.map(|it| Duration::from_secs(it.as_secs())).filter(|it| !it.is_zero());
        std::fs::create_dir_all(&home).during(format!("make {home}"))?;
        let logind = period.map(|period| Logind::start(&format!("{home}/bus.sock"), period, store.tasks()));
        let logind = logind.transpose().during("start the stand-in for logind")?;
        let node = Node { host, layout, proxy, store, launcher, home, needs, logind, state, containers };
        node.start_runtime().map(|()| node)
    }

    pub fn log(&self, program: &str) -> String {
        format!("{program}-{}", self.host.name())
    }

    /// With nothing of what an earlier one had in memory.
    fn start_runtime(&self) -> Result<(), Error> {
        std::fs::remove_dir_all(format!("{}/state", self.home)).ok();
        let words = config::containerd(&self.home).during("configure containerd")?;
        let (log, mut state) = (self.log("containerd"), self.state.lock());
        if !self.needs.broken_mounts {
            state.runtime = Some(self.launcher.start(&self.host, &log, &["kubelet"], &words)?);
            return Ok(());
        }
        let holder = ["sleep", "infinity"].map(String::from);
        let runtime = state.runtime.insert(self.launcher.start(&self.host, &log, &["kubelet"], &holder)?);
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]);
        let (containerd, trap) =
            runtime.spawn_member(logged(command, &log)?, Some(Scope::Looks)).during(format!("start {log}"))?;
        state.containerd = Some((containerd, traps::serve(trap, &self.host, None, &self.launcher)));
        Ok(())
    }

    async fn spawn(&self, log: &str, command: Command, trap: Option<Scope>) -> Result<(Member, Option<Trap>), Error> {
        let socket = format!("{}/state/cri.sock", self.home);
        until("containerd did not listen", || async { self.host.lstat(&socket).is_ok() }).await?;
        let (state, action, mut command) = (self.state.lock(), format!("start {log}"), logged(command, log)?);
        command.envs(self.logind.iter().map(|logind| ("DBUS_SYSTEM_BUS_ADDRESS", &logind.address)));
        state.runtime.as_ref().ok_or("it has no runtime").during(&action)?.spawn_member(command, trap).during(action)
    }

    pub async fn import_image(&self) -> Result<(), Error> {
        let (mut command, log) = (Command::new("ctr"), self.log("containerd"));
        command.args(["--address", &format!("{}/state/cri.sock", self.home), "--namespace", "k8s.io"]);
        command.args(["images", "import", "--no-unpack", image::ARCHIVE]);
        let import = Mutex::new(self.spawn(&log, command, None).await?.0);
        until("the image was not imported", || async { import.lock().exit_status().is_some() }).await?;
        self.launcher.fail_if_exited(&log, import.lock().exit_status().filter(|status| !status.success()));
        Ok(())
    }

    pub fn has_kubelet(&self) -> bool {
        self.state.lock().kubelet.is_some()
    }

    pub async fn start_kubelet(&self) -> Result<(), Error> {
        if self.has_kubelet() {
            return Ok(());
        }
        let (version, period) = (self.launcher.installation.kubelet, self.needs.shutdown_grace_period);
        let flags = config::kubelet(&self.home, self.host.name(), self.layout.root(), version, period);
        let mut command = Command::new(path_of("kubelet"));
        command.args(flags.during("configure the kubelet")?).arg(format!("--kubeconfig={}", self.proxy.kubeconfig));
        let scope =
            self.needs.broken_mounts.then_some(Scope::Both).or(self.needs.host_faults.then_some(Scope::Changes));
        let (kubelet, trap) = self.spawn(&self.log("kubelet"), command, scope).await?;
        let tasks = traps::serve(trap, &self.host, Some(Actor::Kubelet), &self.launcher);
        self.state.lock().kubelet = Some((kubelet, tasks));
        self.record_kubelet(true);
        Ok(())
    }

    /// `look` reads what it has left.
    pub fn kill_kubelet(&self, look: impl FnOnce()) {
        let Some((kubelet, tasks)) = self.state.lock().kubelet.take() else { return };
        drop(kubelet);
        tasks.kill();
        look();
        self.record_kubelet(false);
    }

    /// Announces a graceful shutdown, and returns when it is time to cut the power.
    pub async fn prepare_for_shutdown(&self) {
        if let Some(logind) = &self.logind {
            logind.prepare_for_shutdown().await;
        }
        tokio::time::sleep(Machine::POWER_OFF_DELAY).await;
    }

    /// Kills the containers, and takes the mounts away. The kubelet must be dead.
    pub fn power_off(&self) -> Result<(), Error> {
        self.shut_down();
        let stopped = self.containers.lock().take_stopped();
        self.record_containers(stopped);
        self.record([Record::PowerOff { node: self.host.name().into() }]);
        for mount in self.host.mount_table().unwrap_or_default().iter().rev() {
            self.host.unmount_lazily(&mount.point).ok();
        }
        self.host.resume_all();
        self.start_runtime()
    }

    pub fn shut_down(&self) {
        let state = std::mem::take(&mut *self.state.lock());
        [&state.kubelet, &state.containerd].into_iter().flatten().for_each(|(_, tasks)| tasks.kill());
    }

    pub fn expect_pod(&self, pod: &Arc<Pod>) {
        self.containers.lock().pods.insert(pod.meta.uid.clone(), pod.clone());
    }

    /// The running ones, the init containers first.
    pub fn containers(&self, uid: &str) -> Vec<Arc<Container>> {
        self.containers.lock().of(uid)
    }

    /// Returns when it has exited.
    pub async fn exit_container(&self, uid: &str, name: &str, code: u8) -> Result<(), Error> {
        let Some(before) = self.containers(uid).into_iter().find(|it| it.name == name) else { return Ok(()) };
        until("the container did not listen", || async { self.containers.lock().tell_to_exit(&before, code) }).await?;
        until("the container did not exit", || async {
            !self.containers(uid).iter().any(|now| Arc::ptr_eq(now, &before))
        })
        .await
    }

    fn record_containers(&self, news: Vec<News>) {
        news.into_iter().for_each(|(name, record)| self.store.sim().trace().record_of_container(&name, record));
    }

    fn record_kubelet(&self, running: bool) {
        self.record([Record::Process { node: self.host.name().into(), name: Actor::Kubelet, running }]);
    }

    fn record(&self, records: impl IntoIterator<Item = Record>) {
        records.into_iter().for_each(|record| self.store.sim().trace().record(record));
    }
}
