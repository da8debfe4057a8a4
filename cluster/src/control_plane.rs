//! The processes of the control plane, each of which can be killed and started again.

use std::collections::BTreeMap;
use std::sync::Arc;

use csilab_proto::RpcError;
use csilab_sim::lock::Mutex;
use csilab_sim::trace::{Actor, Record};
use csilab_sim::{Host, Tasks};

use crate::objects::PersistentVolumeClaim;
use crate::program::{Life, Program, Start};
use crate::sidecar::{self, Driver, SidecarSettings, Site};
use crate::workloads::Workloads;
use crate::{ApiServer, Client, binder, scheduler};

/// The running controllers and sidecars. Dropping it stops them.
pub struct ControlPlane {
    api: ApiServer,
    /// For what is never stopped.
    admin: Client,
    driver: Driver,
    is_further: bool,
    workloads: Workloads,
    settings: BTreeMap<Actor, Arc<SidecarSettings>>,
    /// The tasks of each process that has ever run; none while it is stopped.
    processes: Mutex<BTreeMap<Actor, Option<Tasks>>>,
    /// By node, for each plugin that has ever run.
    plugins: Mutex<BTreeMap<String, PluginPod>>,
}

/// A node's plugin, and the sidecars that share its pod.
struct PluginPod {
    site: Site,
    runs: bool,
    sidecars: BTreeMap<Actor, Tasks>,
}

impl ControlPlane {
    /// Starts them, for the driver whose Controller service listens at `endpoint` on `host`.
    ///
    /// The resizer and the snapshotter wait for [`ControlPlane::require`], so that they cost other runs nothing.
    pub async fn start(api: &ApiServer, host: &Host, endpoint: &str) -> Result<ControlPlane, RpcError> {
        let plane = ControlPlane::idle(api, host, endpoint, SidecarSettings::of).await?;
        [Actor::Controller, Actor::Attacher, Actor::Provisioner].into_iter().for_each(|actor| plane.require(actor));
        Ok(plane)
    }

    /// The same, with nothing running until it is [required](ControlPlane::require).
    #[doc(hidden)]
    pub async fn idle(
        api: &ApiServer,
        host: &Host,
        endpoint: &str,
        settings: impl Fn(Actor) -> SidecarSettings,
    ) -> Result<ControlPlane, RpcError> {
        let settings = BTreeMap::from(SidecarSettings::SIDECARS.map(|actor| (actor, Arc::new(settings(actor)))));
        let site = Site { host: host.clone(), endpoint: endpoint.into(), is_node: false };
        let driver = Driver::connect(&site, Actor::Provisioner, &settings[&Actor::Provisioner]).await?;
        let (admin, processes, plugins) = (api.admin(&Tasks::default()), Mutex::default(), Mutex::default());
        Ok(ControlPlane {
            api: api.clone(),
            admin,
            driver,
            is_further: false,
            workloads: Workloads::default(),
            settings,
            processes,
            plugins,
        })
    }

    fn settings(&self, actor: Actor) -> Arc<SidecarSettings> {
        self.settings.get(&actor).cloned().unwrap_or_else(|| Arc::new(SidecarSettings::of(actor)))
    }

    /// The process of this name that is on no node. Of a snapshotter on each node, the snapshot controller is left.
    fn central(&self, actor: Actor) -> Option<Program> {
        Some(self.program(actor, self.driver.site.clone()))
            .filter(|it| actor != Actor::Provisioner || !it.settings.on_each_node)
    }

    /// Makes it the sidecars of a driver that is not the cluster's first. The trace then says whose they are.
    #[doc(hidden)]
    pub fn of_a_further_driver(mut self) -> ControlPlane {
        self.is_further = true;
        self
    }

    fn program(&self, actor: Actor, site: Site) -> Program {
        let further_name = self.is_further.then(|| self.driver.name.clone());
        Program {
            api: self.api.clone(),
            actor,
            site,
            settings: self.settings(actor),
            further_name,
            workloads: self.workloads.clone(),
        }
    }

    fn record(&self, name: Actor, running: bool) {
        let driver = self.is_further.then_some(self.driver_name());
        self.admin.sim().trace().record_of_driver(driver, Record::Component { name, running });
    }

    /// Runs the scheduler, and the controllers of workloads and generic ephemeral volumes. Until then they cost nothing.
    pub fn require_workloads(&self) {
        if self.workloads.require() {
            scheduler::start(self.admin.clone());
        }
    }

    /// The name that the driver gave itself.
    pub fn driver_name(&self) -> &str {
        &self.driver.name
    }

    /// Runs a process as if it had run from the start, unless it has been stopped.
    pub fn require(&self, actor: Actor) {
        self.processes.lock().entry(actor).or_insert_with(|| {
            let tasks = Tasks::default();
            if let Some(program) = self.central(actor) {
                let life = Life::begin(&program, self.driver.for_a_new_process(&program.settings));
                tasks.spawn(program.supervise(self.driver.clone(), Start::Done(life)));
            }
            Some(tasks)
        });
        self.align_nodes(false);
    }

    /// Says that the node plugin at `endpoint` has started or stopped. The sidecars on its node do so with it.
    #[doc(hidden)]
    pub fn follow_plugin(&self, host: &Host, endpoint: &str, runs: bool) {
        let site = Site { host: host.clone(), endpoint: endpoint.into(), is_node: true };
        let mut plugins = self.plugins.lock();
        let is_news = plugins.contains_key(host.name());
        plugins.entry(host.name().into()).or_insert(PluginPod { site, runs, sidecars: BTreeMap::new() }).runs = runs;
        drop(plugins);
        for name in self.align_nodes(is_news).into_iter().filter(|_| is_news) {
            self.record(name, runs);
        }
    }

    /// Runs a sidecar on each node while both it and that node's plugin are wanted. Returns those that it changed.
    fn align_nodes(&self, is_restart: bool) -> Vec<Actor> {
        let mut changed = Vec::new();
        for (actor, _) in self.settings.iter().filter(|(_, settings)| settings.on_each_node) {
            let is_wanted = self.processes.lock().get(actor).is_some_and(Option::is_some);
            for pod in self.plugins.lock().values_mut() {
                if !is_wanted || !pod.runs {
                    changed.extend(pod.sidecars.remove(actor).inspect(Tasks::kill).map(|_| *actor));
                } else if !pod.sidecars.contains_key(actor) {
                    let start = if is_restart { Start::Later } else { Start::Now };
                    let life = self.program(*actor, pod.site.clone()).supervise(self.driver.clone(), start);
                    pod.sidecars.entry(*actor).or_default().spawn(life);
                    changed.push(*actor);
                }
            }
        }
        changed
    }

    /// The same for a sidecar whose cluster has a real controller manager, which takes none of its finalizers off.
    #[doc(hidden)]
    pub fn require_beside_a_real_cluster(&self, sidecar: Actor) {
        self.require(sidecar);
        match sidecar {
            Actor::Provisioner => binder::start(self.admin.clone(), Some(PersistentVolumeClaim::CLONING_PROTECTION)),
            Actor::Snapshotter => binder::start(self.admin.clone(), Some(PersistentVolumeClaim::SNAPSHOT_PROTECTION)),
            _ => {}
        }
    }

    /// Kills the controller manager, which is [`Actor::Controller`], or a sidecar.
    pub fn stop_process(&self, actor: Actor) {
        let before = self.processes.lock().insert(actor, None);
        before.iter().flatten().for_each(Tasks::kill);
        self.align_nodes(true);
        if !matches!(before, Some(None)) {
            self.record(actor, false);
        }
    }

    /// Starts a process that was stopped. It remembers nothing, and a sidecar asks the driver about itself again.
    pub fn start_process(&self, actor: Actor) {
        let tasks = match self.processes.lock().get_mut(&actor) {
            Some(stopped @ None) => stopped.insert(Tasks::default()).clone(),
            _ => return,
        };
        self.record(actor, true);
        if let Some(program) = self.central(actor) {
            tasks.spawn(program.supervise(self.driver.clone(), Start::Later));
        }
        self.align_nodes(true);
    }

    /// Starts every process that was stopped.
    pub fn start_all(&self) {
        let actors: Vec<Actor> = self.processes.lock().keys().copied().collect();
        actors.into_iter().for_each(|actor| self.start_process(actor));
    }

    /// Restarts the sidecars that run, since each exits when it loses its connection to the driver.
    pub fn lose_driver(&self) {
        let processes = self.processes.lock().clone();
        let calls_it = |actor: &Actor| self.settings.get(actor).is_some_and(|settings| !settings.on_each_node);
        for (actor, _) in processes.into_iter().filter(|(actor, tasks)| calls_it(actor) && tasks.is_some()) {
            self.stop_process(actor);
            self.start_process(actor);
        }
    }

    /// Has the claims of a pod that [awaits the scheduler](crate::objects::Pod::awaits_scheduler) provisioned.
    pub fn schedule(&self, pod: &str) {
        self.admin.tasks().spawn(scheduler::schedule(self.admin.clone(), pod.into()));
    }

    /// Why the provisioner would not even call the driver for this claim, as things stand.
    pub fn obstacle(&self, claim: &PersistentVolumeClaim) -> Option<String> {
        sidecar::plan(&self.admin, &self.driver, claim).err().map(|error| error.to_string())
    }
}

impl Drop for ControlPlane {
    fn drop(&mut self) {
        let on_nodes = self.plugins.get_mut().values().flat_map(|pod| pod.sidecars.values());
        self.processes.get_mut().values().flatten().chain(on_nodes).chain([self.admin.tasks()]).for_each(Tasks::kill);
    }
}
