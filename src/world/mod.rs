//! One run's cluster: the parts, wired together, and the steps that act on them.

pub(crate) mod catalog;
mod claims;
mod conditions;
mod driver;
mod explain;
mod inspect;
mod real_driver;
mod runnable;
mod settle;
mod snapshots;
mod steps;
mod tamper;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use csilab_cluster::objects::{PersistentVolumeClaim, Pod, Secret};
use csilab_cluster::{ApiServer, Client, ControlPlane};
use csilab_mockdriver::{Faults, MockDriver};
use csilab_nodeemu::{Machine, Pauses};
use csilab_proto::is_driver_name;
use csilab_sim::host::{HostKind, Hosts, OpenFile};
use csilab_sim::trace::Record;
use csilab_sim::{Rng, Signal, Sim, Tasks};
pub(crate) use driver::Services;

use self::catalog::Catalog;
use self::driver::{NodeDriver, Server};
use crate::StartError;
use crate::external::{Processes, start_error, watched};
use crate::invariants::Judge;
use crate::scenario::{ClassSpec, DriverSpec, Named, ScenarioFile, Step, VolumeSpec};

/// How long a cluster may take to bind its claims and register its driver.
const SET_UP_LIMIT: Duration = Duration::from_secs(120);

/// The limit on a run's simulated events is the first of these, and the second for each step and each volume.
const EVENTS: u64 = 1_000_000;
const EVENTS_EACH: u64 = 1000;

pub(crate) struct World {
    pub sim: Sim,
    pub catalog: Catalog,
    pub judge: Option<Judge>,
    /// The driver's processes, if it has any.
    pub processes: Option<Arc<Processes>>,
    /// The secret values that are long enough to look for.
    secrets: BTreeSet<String>,
    deleted_secrets: Vec<Arc<Secret>>,
    api: ApiServer,
    client: Client,
    hosts: Hosts,
    nodes: Vec<Node>,
    faults: Faults,
    pauses: Pauses,
    driver_spec: DriverSpec,
    driver_name: String,
    /// None if the driver is the user's own.
    mock: Option<MockDriver>,
    /// What each claim's name means, even before a later step creates it.
    claim_specs: claims::Specs,
    classes: BTreeMap<String, Option<ClassSpec>>,
    /// Files that `tamper` holds open, by path.
    open_files: BTreeMap<String, OpenFile>,
    /// Notified when anything that a condition can see changes.
    changes: Signal,
    rng: Rng,
    steps_begun: usize,
    control_plane: Arc<ControlPlane>,
    _controller: Server,
}

struct Node {
    machine: Arc<Machine>,
    driver: NodeDriver,
}

/// Why a step failed.
#[derive(Clone, Debug, Default)]
pub(crate) struct StepFailure {
    pub wanted: Option<String>,
    pub found: String,
    /// Why each waiting pod waits.
    pub causes: Vec<String>,
}

impl<E: std::error::Error> From<E> for StepFailure {
    fn from(error: E) -> StepFailure {
        StepFailure::because(error.to_string())
    }
}

impl StepFailure {
    pub fn because(found: impl Into<String>) -> StepFailure {
        StepFailure { found: found.into(), ..StepFailure::default() }
    }
}

/// What a run needs beside its scenario.
pub(crate) struct Settings {
    pub sim: Sim,
    pub host: HostKind,
    pub invariants: bool,
    /// In place of the mock.
    pub services: Option<Services>,
    pub processes: Option<Arc<Processes>>,
}

impl World {
    /// Brings the cluster to the moment before step 1.
    pub async fn start(file: &ScenarioFile, settings: Settings) -> Result<World, StartError> {
        let Settings { sim, host, invariants, services, processes } = settings;
        let (hosts, api) = (Hosts::new(&sim, host, &file.nodes())?, ApiServer::new(&sim));
        let (faults, pauses, client) = (Faults::new(&sim), Pauses::new(&sim), api.admin(&Tasks::default()));
        let secrets = declare_secrets(&sim, file);
        sim.trace().allow_events(EVENTS + EVENTS_EACH * file.volumes.len() as u64);
        let failed = |cause: String| start_error(processes.as_ref(), cause);
        let mut machines = Vec::new();
        for host in hosts.nodes() {
            let mut machine = Machine::new(&api, &host, &pauses).map_err(StartError::set_up)?;
            if let Some(processes) = &processes {
                if let Some(root) = processes.kubelet_root() {
                    machine = machine.with_root(root).map_err(StartError::set_up)?;
                }
                processes.set_up(&host).await.map_err(failed)?;
            }
            machines.push(Arc::new(machine));
        }
        for machine in &machines {
            sim.trace()
                .record(Record::Node { name: machine.host().name().into(), root: machine.layout().root().into() });
        }
        let (catalog, driver_spec) = (Catalog::default(), file.driver.clone().unwrap_or_default());
        let judge = invariants.then(|| Judge::start(&client, &catalog, &machines, !file.overlooks_read_only));

        let (mock, services): (_, Services) = match (processes.clone(), services) {
            (Some(processes), _) => (None, Arc::new(move |host| processes.start(host))),
            (None, Some(services)) => (None, services),
            (None, None) => {
                let mock = driver::mock(&driver_spec, &sim, &hosts);
                (Some(mock.clone()), Arc::new(move |host| mock.service(host)))
            }
        };
        let first = machines[0].host();
        let controller = Server::controller(first, &faults);
        controller.listen(processes.as_ref().map_or_else(|| services(first), |processes| processes.controller(first)));
        if let Some(processes) = &processes {
            processes.ready().await;
        }
        let control_plane = ControlPlane::start(&api, first, &controller.socket).await;
        let control_plane =
            Arc::new(control_plane.map_err(|error| failed(format!("the driver did not describe itself: {error}")))?);
        controller.restart_sidecars_after_a_crash(&control_plane);
        let driver_name = control_plane.driver_name().to_owned();
        if !is_driver_name(&driver_name) {
            return Err(failed(format!("the driver calls itself {driver_name:?}, which is no valid CSI name")));
        }

        let changes = Signal::default();
        [sim.trace().changes(), sim.gates().changes(), client.changes()]
            .into_iter()
            .for_each(|source| changes.follow(source));
        let nodes = machines.into_iter().map(|machine| {
            changes.follow(machine.host().changes());
            let mut driver =
                NodeDriver::new(&sim, &machine, &driver_name, services.clone(), processes.clone(), &faults);
            if driver_spec.registrar_restarts == Some(true) {
                driver.restart_registrar_after_a_failure(client.tasks());
            }
            Node { driver, machine }
        });
        let later_claims = file.steps.iter().rev().filter_map(|step| match step {
            Step::CreateClaim(claim) => Some((claim.name().to_owned(), Arc::new(claim.0.clone()))),
            _ => None,
        });
        let mut world = World {
            nodes: nodes.collect(),
            claim_specs: claims::Specs::new(later_claims.collect()),
            rng: sim.rng("scenario"),
            open_files: BTreeMap::new(),
            deleted_secrets: Vec::new(),
            steps_begun: 0,
            control_plane,
            classes: file.classes.clone(),
            _controller: controller,
            processes: processes.clone(),
            secrets,
            sim,
            catalog,
            judge,
            api,
            client,
            hosts,
            faults,
            pauses,
            driver_spec,
            driver_name,
            mock,
            changes,
        };
        world.populate(file).await.map_err(|failure| failed(failure.found))?;
        Ok(world)
    }

    async fn populate(&mut self, file: &ScenarioFile) -> Result<(), StepFailure> {
        self.watch_claims();
        self.client.create(self.driver_spec.object(&self.driver_name))?;
        for (name, data) in &file.secrets {
            self.create_secret(name, data)?;
        }
        for (name, parameters) in &file.attributes_classes {
            self.create_attributes_class(name, parameters)?;
        }
        for (name, volume) in &file.volumes {
            self.create_claim(name, volume.as_ref().unwrap_or(&VolumeSpec::default()))?;
        }
        let registers = self.driver_spec.registered.unwrap_or(true);
        for node in &self.nodes {
            node.driver.start();
            if registers {
                node.driver.register();
            }
            node.machine.start_kubelet();
        }
        // The kubelets' loops get their phases from this wait.
        tokio::time::sleep(self.rng.latency(4480, 3000..=13_000)).await;
        let unready = || {
            let is_bound = |name: &&String| {
                self.client
                    .get::<PersistentVolumeClaim>(name)
                    .is_ok_and(|claim| claim.volume.is_some() || claim.waits_for_consumer())
            };
            let unbound = file
                .volumes
                .keys()
                .find(|name| !is_bound(name))
                .map(|name| format!("the claim {name} was not provisioned"));
            let silent = self.nodes.iter().find(|node| registers && !node.driver.registrar.is_registered());
            unbound.or(silent.map(|node| format!("the driver did not register on {}", node.machine.host().name())))
        };
        tokio::time::timeout(SET_UP_LIMIT, self.changes.until(|| unready().is_none())).await.ok();
        if let Some(problem) = unready() {
            let failed = self.sim.trace().entries(0).into_iter().rev().find_map(|entry| match &entry.record {
                Record::Reply(reply) if reply.code != csilab_proto::Code::OK => {
                    Some(format!(": {} answered {}: {}", reply.call.method, reply.code, reply.message))
                }
                Record::ClaimEvent { reason: "ProvisioningFailed", message, .. }
                    if !message.starts_with("rpc error") =>
                {
                    Some(format!(": {message}"))
                }
                _ => None,
            });
            return Err(StepFailure::because(problem + &failed.unwrap_or_default()));
        }
        self.sim.trace().start();
        Ok(())
    }

    /// Ends `work` early if the driver exits or hangs, or if the run has run away.
    async fn guarded<T>(&mut self, work: impl AsyncFnOnce(&mut World) -> T) -> Result<T, StepFailure> {
        let (sim, processes) = (self.sim.clone(), self.processes.clone());
        let most = tokio::select! {
            biased;
            most = sim.trace().exhausted() => most,
            done = watched(processes.as_ref(), work(self)) => return done.map_err(StepFailure::because),
        };
        let found =
            format!("the run has passed its limit of {most} simulated events; something is retried without end");
        Err(StepFailure { causes: self.causes(None), ..StepFailure::because(found) })
    }

    /// The node of that name, or the first.
    fn node(&self, name: Option<&str>) -> Result<&Node, StepFailure> {
        let found = self.nodes.iter().find(|node| name.is_none_or(|name| node.machine.host().name() == name));
        found.ok_or_else(|| StepFailure::because(format!("there is no node {}", name.unwrap_or_default())))
    }

    /// The latest pod of that name, even if it has gone.
    fn pod(&self, name: &str) -> Result<(Arc<Pod>, &Machine), StepFailure> {
        let pod = self
            .catalog
            .pods_named(name)
            .pop()
            .ok_or_else(|| StepFailure::because(format!("pod {name} has not been created")))?;
        Ok((pod.clone(), &self.node(Some(&pod.node))?.machine))
    }
}

/// Even a value that only a later step creates must be masked from the start. Returns those worth looking for.
fn declare_secrets(sim: &Sim, file: &ScenarioFile) -> BTreeSet<String> {
    let later = file
        .steps
        .iter()
        .filter_map(|step| if let Step::CreateSecret(secret) = step { Some(&secret.data) } else { None });
    let values = file
        .secrets
        .values()
        .chain(later)
        .flat_map(|data| data.values())
        .inspect(|value| sim.trace().add_secret(value));
    values.filter(|value| value.len() >= real_driver::SHORTEST_SOUGHT_SECRET).cloned().collect()
}

/// Tasks and the trace's observer refer to the run, and would keep it alive.
impl Drop for World {
    fn drop(&mut self) {
        self.client.tasks().kill();
        self.sim.trace().observe(|_| {});
    }
}

/// `path` below `base`, without `.`, empty elements or a trailing slash.
fn join(base: &str, path: &str) -> String {
    let names = std::iter::once(base).chain(path.split('/')).filter(|name| !name.is_empty() && *name != ".");
    names.collect::<Vec<_>>().join("/")
}
