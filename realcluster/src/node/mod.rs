//! One node: a containerd in namespaces of its own, and the kubelet among its processes.

mod config;
mod containers;
pub(crate) mod image;

use std::process::Command;
use std::sync::Arc;

use csilab_cluster::Client;
use csilab_cluster::objects::Pod;
use csilab_nodeemu::{Container, Layout};
use csilab_sim::host::{BASE, MountInfo, is_within};
use csilab_sim::sandbox::{Member, Process, Trap};
use csilab_sim::trace::{Actor, Record};
use csilab_sim::{Host, Tasks};
use parking_lot::Mutex;

use self::containers::{Containers, Runtime};
use crate::Error;
use crate::api::Proxy;
use crate::error::During;
use crate::program::{HOME, Launcher, logged, path_of, until};

/// In its paths there is one of these if the kubelet has made a mount itself.
const KUBELETS_OWN: [&str; 3] = ["/volume-subpaths/", "local-volume/", "/dev/"];

pub(crate) struct Node {
    pub host: Host,
    pub layout: Layout,
    pub proxy: Proxy,
    store: Client,
    launcher: Arc<Launcher>,
    home: String,
    /// Whether rules may fail its kubelet's system calls.
    is_trapped: bool,
    state: Mutex<State>,
    containers: Mutex<Containers>,
}

/// The kubelet comes first, so that it is dropped first.
#[derive(Default)]
struct State {
    kubelet: Option<(Member, Tasks)>,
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
        is_trapped: bool,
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
        let node = Node { host, layout, proxy, store, launcher, home, is_trapped, state, containers };
        node.start_runtime().map(|()| node)
    }

    pub fn log(&self, program: &str) -> String {
        format!("{program}-{}", self.host.name())
    }

    /// With nothing of what an earlier one had in memory.
    fn start_runtime(&self) -> Result<(), Error> {
        std::fs::remove_dir_all(format!("{}/state", self.home)).ok();
        let words = config::containerd(&self.home).during("configure containerd")?;
        self.state.lock().runtime =
            Some(self.launcher.start(&self.host, &self.log("containerd"), &["kubelet"], &words)?);
        Ok(())
    }

    async fn spawn(&self, log: &str, command: Command, is_trapped: bool) -> Result<(Member, Option<Trap>), Error> {
        let socket = format!("{}/state/cri.sock", self.home);
        until("containerd did not listen", || async { self.host.lstat(&socket).is_ok() }).await?;
        let (state, action) = (self.state.lock(), format!("start {log}"));
        state
            .runtime
            .as_ref()
            .ok_or("it has no runtime")
            .during(&action)?
            .spawn_member(logged(command, log)?, is_trapped)
            .during(action)
    }

    pub async fn import_image(&self) -> Result<(), Error> {
        let (mut command, log) = (Command::new("ctr"), self.log("containerd"));
        command.args(["--address", &format!("{}/state/cri.sock", self.home), "--namespace", "k8s.io"]);
        command.args(["images", "import", "--no-unpack", image::ARCHIVE]);
        let import = Mutex::new(self.spawn(&log, command, false).await?.0);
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
        let flags =
            config::kubelet(&self.home, self.host.name(), self.layout.root(), self.launcher.installation.kubelet);
        let mut command = Command::new(path_of("kubelet"));
        command.args(flags.during("configure the kubelet")?).arg(format!("--kubeconfig={}", self.proxy.kubeconfig));
        let ((kubelet, trap), tasks) =
            (self.spawn(&self.log("kubelet"), command, self.is_trapped).await?, Tasks::default());
        if let Some(trap) = trap {
            let (host, launcher) = (self.host.for_actor(Actor::Kubelet), self.launcher.clone());
            let decide = move |op, path: &str| is_for_a_volume(path).then(|| host.fault_for(op, path)).flatten();
            tasks.spawn(async move {
                trap.serve(decide).await.during("watch the kubelet").unwrap_or_else(|it| launcher.fail(it))
            });
        }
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

    /// Kills the containers, and takes the mounts away. The kubelet must be dead.
    pub fn power_off(&self) -> Result<(), Error> {
        self.shut_down();
        let stopped = self.containers.lock().take_stopped();
        self.record(stopped.into_iter().chain([Record::PowerOff { node: self.host.name().into() }]));
        for mount in self.host.mount_table().unwrap_or_default().iter().rev() {
            self.host.unmount_lazily(&mount.point).ok();
        }
        self.start_runtime()
    }

    pub fn shut_down(&self) {
        drop(std::mem::take(&mut *self.state.lock()));
    }

    pub fn expect_pod(&self, pod: &Arc<Pod>) {
        self.containers.lock().pods.insert(pod.meta.uid.clone(), pod.clone());
    }

    pub fn container(&self, uid: &str) -> Option<Arc<Container>> {
        self.containers.lock().get(uid)
    }

    /// Returns when it has exited.
    pub async fn exit_container(&self, uid: &str, code: u8) -> Result<(), Error> {
        let Some(before) = self.container(uid) else { return Ok(()) };
        until("the container did not listen", || async { self.containers.lock().tell_to_exit(uid, code) }).await?;
        until("the container did not exit", || async {
            self.container(uid).is_none_or(|now| !Arc::ptr_eq(&now, &before))
        })
        .await
    }

    /// Records what has changed of the containers and of the kubelet's own mounts.
    pub fn look(&self) {
        // The table first: a mount that has gone from it is then never taken for one beneath a container.
        let mut mounts = self.host.mount_table().unwrap_or_default();
        mounts.retain(|it| {
            is_within(&it.point, self.layout.root()) && KUBELETS_OWN.iter().any(|part| it.point.contains(part))
        });
        let (mut records, mut state) = (self.containers.lock().take_stopped(), self.state.lock());
        state.runtime.iter().for_each(|process| self.host.follow_remounts(process, &mut mounts));
        let (node, by, before) =
            (self.host.name(), Actor::Kubelet, std::mem::replace(&mut state.mounts, mounts.clone()));
        let has =
            |all: &[MountInfo], one: &MountInfo| all.iter().any(|it| (&it.point, &it.root) == (&one.point, &one.root));
        let gone = before.iter().filter(|mount| !has(&mounts, mount));
        records.extend(gone.map(|mount| Record::Unmount { node: node.into(), by, path: mount.point.clone() }));
        records.extend(mounts.into_iter().filter(|mount| !has(&before, mount)).map(|mount| Record::Mount {
            node: node.into(),
            by,
            source: mount.root,
            path: mount.point,
            read_only: mount.read_only,
        }));
        let State { kubelet, runtime, .. } = &mut *state;
        self.launcher.fail_if_exited(&self.log("kubelet"), kubelet.as_mut().and_then(|(it, _)| it.exit_status()));
        if let Some(process) = runtime {
            self.launcher.fail_if_exited(&self.log("containerd"), process.exit_status());
            let (host, layout, store, state) = (&self.host, &self.layout, &self.store, &format!("{}/state", self.home));
            records.extend(self.containers.lock().take_started(&Runtime { host, layout, store, process, state }));
        }
        drop(state);
        self.record(records);
    }

    fn record_kubelet(&self, running: bool) {
        self.record([Record::Process { node: self.host.name().into(), name: Actor::Kubelet, running }]);
    }

    fn record(&self, records: impl IntoIterator<Item = Record>) {
        records.into_iter().for_each(|record| self.store.sim().trace().record(record));
    }
}

/// Only its work on volumes and pods' directories is within a rule's reach, as in the emulator.
fn is_for_a_volume(path: &str) -> bool {
    let in_pod = path.split_once("/pods/").map(|(_, rest)| rest.split('/').nth(1));
    path.contains("/plugins/kubernetes.io") || in_pod.is_some_and(|it| !matches!(it, Some("etc-hosts" | "containers")))
}
