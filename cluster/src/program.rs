//! One program of the control plane: its start, its exits and its restarts.

use std::sync::Arc;
use std::time::Duration;

use csilab_sim::trace::{Actor, Record};
use csilab_sim::{Tasks, Watch, time};

use crate::sidecar::{self, Driver, SidecarSettings, Site};
use crate::workloads::Workloads;
use crate::{ApiServer, attach_detach, binder, node_lifecycle};

/// The waits of a container that keeps exiting.
#[doc(hidden)]
pub fn crash_loop() -> impl Iterator<Item = Duration> {
    let later = std::iter::successors(Some(10), |seconds| Some((seconds * 2).min(300)));
    std::iter::once(1).chain(later).map(Duration::from_secs)
}

/// One process, from its start to its exit. Dropping it kills the process.
pub(crate) struct Life {
    tasks: Tasks,
    lost: Watch,
}

impl Life {
    pub fn begin(program: &Program, driver: Driver) -> Life {
        let life = Life { tasks: Tasks::default(), lost: driver.lost.watch() };
        run(program, &life.tasks, driver);
        life
    }
}

impl Drop for Life {
    fn drop(&mut self) {
        self.tasks.kill();
    }
}

pub(crate) enum Start {
    Done(Life),
    Now,
    /// After the time that a container takes to start.
    Later,
}

/// What a container of the control plane runs.
pub(crate) struct Program {
    pub api: ApiServer,
    pub actor: Actor,
    pub site: Site,
    pub settings: Arc<SidecarSettings>,
    /// Its driver's name, unless that is the cluster's first.
    pub further_name: Option<String>,
    pub workloads: Workloads,
}

impl Program {
    /// Starts it, and again whenever it exits. The controller manager asks the driver nothing, and takes it as `known`.
    pub async fn supervise(self, known: Driver, start: Start) {
        let (actor, sim) = (self.actor, self.api.admin(&Tasks::default()).sim().clone());
        let record = |running| {
            sim.trace().record_of_driver(self.further_name.as_deref(), Record::Component { name: actor, running })
        };
        if matches!(start, Start::Later) {
            time::sleep(sim.rng(&format!("{actor} start-up")).latency(1000, 300..=2500)).await;
        }
        let mut runs = if let Start::Done(life) = start { Some(life) } else { None };
        for wait in crash_loop() {
            let life = match runs.take() {
                Some(life) => Ok(life),
                None if actor == Actor::Controller => Ok(Life::begin(&self, known.clone())),
                None => {
                    Driver::connect(&self.site, actor, &self.settings).await.map(|driver| Life::begin(&self, driver))
                }
            };
            if let Ok(life) = life {
                life.lost.changed().await;
            }
            record(false);
            time::sleep(wait).await;
            record(true);
        }
    }
}

fn run(Program { api, actor, workloads, .. }: &Program, tasks: &Tasks, driver: Driver) {
    let client = api.client(*actor, None, tasks);
    match actor {
        Actor::Controller => {
            binder::start(api.admin(tasks), None);
            node_lifecycle::start(api.admin(tasks));
            attach_detach::start(client, api.admin(tasks));
            workloads.clone().start(api.admin(tasks));
        }
        Actor::Attacher => sidecar::start_attacher(client, driver),
        Actor::Provisioner => sidecar::start_provisioner(client, driver),
        Actor::Resizer => sidecar::start_resizer(client, driver),
        Actor::Snapshotter => sidecar::start_snapshotter(client, driver),
        _ => {}
    }
}
