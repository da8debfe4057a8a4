//! The processes of the control plane, each of which can be killed and started again.

use std::collections::BTreeMap;
use std::time::Duration;

use csilab_proto::RpcError;
use csilab_sim::trace::{Actor, Record};
use csilab_sim::{Host, Tasks, Watch};
use parking_lot::Mutex;

use crate::objects::PersistentVolumeClaim;
use crate::sidecar::{self, Driver};
use crate::{ApiServer, Client, attach_detach, binder, node_lifecycle, scheduler};

/// The waits of a container that keeps exiting.
#[doc(hidden)]
pub fn crash_loop() -> impl Iterator<Item = Duration> {
    let later = std::iter::successors(Some(10), |seconds| Some((seconds * 2).min(300)));
    std::iter::once(1).chain(later).map(Duration::from_secs)
}

/// The running controllers and sidecars. Dropping it stops them.
pub struct ControlPlane {
    api: ApiServer,
    /// For what is never stopped.
    admin: Client,
    driver: Driver,
    /// The tasks of each process that has ever run; none while it is stopped.
    processes: Mutex<BTreeMap<Actor, Option<Tasks>>>,
}

impl ControlPlane {
    /// Starts them, for the driver whose Controller service listens at `endpoint` on `host`.
    ///
    /// The resizer and the snapshotter wait for [`ControlPlane::require`], so that they cost other runs nothing.
    pub async fn start(api: &ApiServer, host: &Host, endpoint: &str) -> Result<ControlPlane, RpcError> {
        let plane = ControlPlane::idle(api, host, endpoint).await?;
        [Actor::Controller, Actor::Attacher, Actor::Provisioner].into_iter().for_each(|actor| plane.require(actor));
        Ok(plane)
    }

    /// The same, with nothing running until it is [required](ControlPlane::require).
    #[doc(hidden)]
    pub async fn idle(api: &ApiServer, host: &Host, endpoint: &str) -> Result<ControlPlane, RpcError> {
        let (driver, admin) =
            (Driver::connect(host, endpoint, Actor::Provisioner).await?, api.admin(&Tasks::default()));
        Ok(ControlPlane { api: api.clone(), admin, driver, processes: Mutex::default() })
    }

    /// The name that the driver gave itself.
    pub fn driver_name(&self) -> &str {
        &self.driver.name
    }

    /// Runs a process as if it had run from the start, unless it has been stopped.
    pub fn require(&self, actor: Actor) {
        self.processes.lock().entry(actor).or_insert_with(|| {
            let (tasks, driver) = (Tasks::default(), self.driver.for_a_new_process());
            let life = Life::begin(&self.api, actor, driver);
            tasks.spawn(supervise(self.api.clone(), actor, self.driver.clone(), Some(life)));
            Some(tasks)
        });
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
        if !matches!(before, Some(None)) {
            self.admin.sim().trace().record(Record::Component { name: actor, running: false });
        }
    }

    /// Starts a process that was stopped. It remembers nothing, and a sidecar asks the driver about itself again.
    pub fn start_process(&self, actor: Actor) {
        let tasks = match self.processes.lock().get_mut(&actor) {
            Some(stopped @ None) => stopped.insert(Tasks::default()).clone(),
            _ => return,
        };
        self.admin.sim().trace().record(Record::Component { name: actor, running: true });
        tasks.spawn(supervise(self.api.clone(), actor, self.driver.clone(), None));
    }

    /// Starts every process that was stopped.
    pub fn start_all(&self) {
        let actors: Vec<Actor> = self.processes.lock().keys().copied().collect();
        actors.into_iter().for_each(|actor| self.start_process(actor));
    }

    /// Restarts the sidecars that run, since each exits when it loses its connection to the driver.
    pub fn lose_driver(&self) {
        let processes = self.processes.lock().clone();
        for (actor, _) in processes.into_iter().filter(|(actor, tasks)| *actor != Actor::Controller && tasks.is_some())
        {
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

/// One process, from its start to its exit. Dropping it kills the process.
struct Life {
    tasks: Tasks,
    lost: Watch,
}

impl Life {
    fn begin(api: &ApiServer, actor: Actor, driver: Driver) -> Life {
        let life = Life { tasks: Tasks::default(), lost: driver.lost.watch() };
        run(api, actor, &life.tasks, driver);
        life
    }
}

impl Drop for Life {
    fn drop(&mut self) {
        self.tasks.kill();
    }
}

/// Starts a process unless it `runs`, and again whenever it exits, as its container would be.
async fn supervise(api: ApiServer, actor: Actor, driver: Driver, mut runs: Option<Life>) {
    let sim = api.admin(&Tasks::default()).sim().clone();
    if runs.is_none() {
        tokio::time::sleep(sim.rng(&format!("{actor} start-up")).latency(1000, 300..=2500)).await;
    }
    for wait in crash_loop() {
        let life = match runs.take() {
            Some(life) => Ok(life),
            None if actor == Actor::Controller => Ok(Life::begin(&api, actor, driver.clone())),
            None => driver.reconnect(actor).await.map(|driver| Life::begin(&api, actor, driver)),
        };
        if let Ok(life) = life {
            life.lost.changed().await;
        }
        sim.trace().record(Record::Component { name: actor, running: false });
        tokio::time::sleep(wait).await;
        sim.trace().record(Record::Component { name: actor, running: true });
    }
}

fn run(api: &ApiServer, actor: Actor, tasks: &Tasks, driver: Driver) {
    let client = api.client(actor, None, tasks);
    match actor {
        Actor::Controller => {
            binder::start(api.admin(tasks), None);
            node_lifecycle::start(api.admin(tasks));
            attach_detach::start(client, api.admin(tasks));
        }
        Actor::Attacher => sidecar::start_attacher(client, driver),
        Actor::Provisioner => sidecar::start_provisioner(client, driver),
        Actor::Resizer => sidecar::start_resizer(client, driver),
        Actor::Snapshotter => sidecar::start_snapshotter(client, driver),
        _ => {}
    }
}

impl Drop for ControlPlane {
    fn drop(&mut self) {
        self.processes.get_mut().values().flatten().chain([self.admin.tasks()]).for_each(Tasks::kill);
    }
}
