//! Plays a scenario from start to end.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use csilab_sim::host::HostKind;
use csilab_sim::sandbox::{self, SandboxError};
use csilab_sim::trace::{Actor, Record};
use csilab_sim::{Bug, Channel, Host, Sim};
use tonic::body::Body;
use tonic::codegen::http::{Request, Response};
use tower::Service;

use crate::external::{Processes, start_error, unused_helper, watched};
use crate::scenario::ScenarioFile;
use crate::world::{Services, Settings, StepFailure, World};
use crate::{ExternalDriver, Outcome, Scenario};

/// Where a run's files and mounts live. The trace is the same either way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
#[non_exhaustive]
pub enum Mounts {
    /// On the kernel if this process may make namespaces, and otherwise in memory.
    #[default]
    Auto,
    /// Real bind mounts, in a private namespace.
    Kernel,
    /// A model of them.
    Memory,
}

/// The machine or the driver could not start a run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// Real mounts are not to be had.
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
    /// The cluster did not get as far as the first step.
    #[error("the cluster could not be set up: {0}")]
    SetUp(String),
    /// A real driver did not get that far. The text ends with its last output.
    #[error("{0}")]
    Driver(String),
}

impl StartError {
    pub(crate) fn set_up(cause: impl fmt::Display) -> StartError {
        StartError::SetUp(cause.to_string())
    }
}

/// The options of `csilab run`. One runner can play any number of scenarios, from any thread.
///
/// ```
/// use csilab::{Bug, Invariant, Runner, Scenario};
///
/// let scenario = Scenario::builtin("no-stage").unwrap();
/// assert!(Runner::new().seed(7).run(&scenario)?.passed());
///
/// let outcome = Runner::new().bug(Bug::LeftoverVolumeMetadata).run(&scenario)?;
/// assert_eq!(outcome.violations()[0].invariant, Invariant::NoLeftoverFiles);
/// # Ok::<(), csilab::StartError>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Runner {
    pub(crate) seed: Option<u64>,
    pub(crate) bugs: BTreeSet<Bug>,
    pub(crate) mounts: Mounts,
    pub(crate) skips_invariants: bool,
    pub(crate) services: Option<Services>,
    pub(crate) external: Option<ExternalDriver>,
}

thread_local! {
    static CURRENT: RefCell<Option<Sim>> = const { RefCell::new(None) };
    /// Whether this thread is in a sandbox that serves one run after another.
    static IS_WORKER: Cell<bool> = const { Cell::new(false) };
}

/// The `t` of the run on this thread, for log lines.
pub(crate) fn virtual_time() -> Option<Duration> {
    CURRENT.with_borrow(|sim| sim.as_ref().map(|sim| sim.trace().now()))
}

impl Runner {
    /// The scenario's own seed and bug switches, invariants on, and real mounts if they are to be had.
    pub fn new() -> Runner {
        Runner::default()
    }

    /// Uses this seed instead of the scenario's. Seed 0 is the schedule that matches the recordings.
    pub fn seed(self, seed: u64) -> Runner {
        Runner { seed: Some(seed), ..self }
    }

    /// Switches an old behaviour on, beside those that the scenario names.
    pub fn bug(mut self, bug: Bug) -> Runner {
        self.bugs.insert(bug);
        self
    }

    /// Chooses the host. Without root, real mounts need [`sandbox::enter`] or [`sandbox::with_real_mounts`].
    pub fn mounts(self, mounts: Mounts) -> Runner {
        Runner { mounts, ..self }
    }

    /// Whether to judge the run by the invariants, and to settle it after the last step.
    pub fn invariants(self, invariants: bool) -> Runner {
        Runner { skips_invariants: !invariants, ..self }
    }

    /// Uses your own gRPC services in place of the mock, in this process and on virtual time.
    ///
    /// `make` is called whenever a node's driver starts, and once for the controller. It returns any tower service
    /// that routes Identity, Controller and Node, such as tonic's `Routes`. Files and mounts made through the [`Host`]
    /// work on both kinds of host; system calls of your own need [`Mounts::Kernel`].
    pub fn services<S>(self, make: impl Fn(&Host) -> S + Send + Sync + 'static) -> Runner
    where
        S: Service<Request<Body>, Response = Response<Body>, Error = Infallible, Future: Send>,
        S: Clone + Send + Sync + 'static,
    {
        Runner {
            services: Some(Arc::new(move |host| host.serve(Channel::new(make(&host.for_actor(Actor::Driver)))))),
            ..self
        }
    }

    /// Uses a real driver in place of the mock. It needs real mounts, whatever [`Runner::mounts`] says.
    pub fn driver(self, driver: ExternalDriver) -> Runner {
        Runner { external: Some(driver), ..self }
    }

    /// Plays a scenario. A scenario that fails is an [`Outcome`], not an error.
    pub fn run(&self, scenario: &Scenario) -> Result<Outcome, StartError> {
        self.play(scenario, None)
    }

    /// With `failures`, the run goes on after a failed step, and notes its index and how long it took.
    pub(crate) fn play(
        &self,
        scenario: &Scenario,
        mut failures: Option<&mut BTreeMap<usize, Duration>>,
    ) -> Result<Outcome, StartError> {
        let scenario = &match self.fit(scenario)? {
            Ok(fitted) => fitted,
            Err(reason) => return Ok(Outcome::of_skipped(scenario, self, reason)),
        };
        self.on_run_thread(|host| {
            let _span = tracing::info_span!("run", scenario = scenario.name()).entered();
            self.with_world(&scenario.file, host, async |world| {
                let mut failure = None;
                for (index, step) in scenario.file.steps.iter().enumerate() {
                    let start = world.sim.clock().now();
                    let Err(failed) = world.perform(step).await else { continue };
                    match &mut failures {
                        Some(failures) if !world.processes.as_ref().is_some_and(|processes| processes.has_failed()) => {
                            failures.insert(index, world.sim.clock().now() - start);
                        }
                        _ => {
                            failure = Some((index, failed));
                            break;
                        }
                    }
                }
                self.finish(scenario, world, host, failure).await
            })
        })
    }

    /// Settles, unless a step has failed, and gives the verdict.
    pub(crate) async fn finish(
        &self,
        scenario: &Scenario,
        world: &mut World,
        host: HostKind,
        mut failure: Option<(usize, StepFailure)>,
    ) -> Outcome {
        let duration = world.sim.trace().now();
        if failure.is_none() {
            failure = world.settle().await.err().map(|failure| (scenario.file.steps.len(), failure));
        }
        let mut outcome = Outcome::new(scenario, self, world, host, duration, failure);
        outcome.entries = world.sim.trace().entries(0);
        outcome.skipped = unused_helper(&outcome);
        world.sim.trace().record(Record::End { passed: outcome.passed() });
        outcome.entries.extend(world.sim.trace().entries(outcome.entries.len()));
        outcome
    }

    /// Whether its runs can follow each other on one sandboxed thread. Each still gets namespaces and a tmpfs anew.
    pub(crate) fn shares_a_sandbox(&self) -> bool {
        self.mounts == Mounts::Kernel && self.external.is_none()
    }

    /// Runs `work`, which makes many runs, so that they need no thread each. It cannot see the user's files.
    pub(crate) fn as_worker(&self, mut work: impl FnMut() + Send) {
        let in_sandbox = || {
            IS_WORKER.set(true);
            work();
        };
        // If there is no sandbox to be had, the first run will say why.
        if !self.shares_a_sandbox() || sandbox::run_bare(in_sandbox).is_err() {
            work();
        }
    }

    /// Gives `work` a thread on which it may block on a runtime and, if the host is the kernel, mount.
    pub(crate) fn on_run_thread<T: Send>(
        &self,
        mut work: impl FnMut(HostKind) -> Result<T, StartError> + Send,
    ) -> Result<T, StartError> {
        if self.external.is_some() {
            // The first runtime with I/O makes a socket that all later ones share. A sandbox has its own descriptors.
            tokio::runtime::Builder::new_current_thread()
                .enable_io()
                .build()
                .map_err(StartError::set_up)?
                .shutdown_background();
            return sandbox::run(|| work(HostKind::Kernel))?;
        } else if self.shares_a_sandbox() && IS_WORKER.get() {
            return work(HostKind::Kernel);
        } else if self.mounts != Mounts::Memory {
            match sandbox::run(|| work(HostKind::Kernel)).map_err(StartError::from).flatten() {
                Err(StartError::Sandbox(_)) if self.mounts == Mounts::Auto => {}
                result => return result,
            }
        }
        if tokio::runtime::Handle::try_current().is_err() {
            return work(HostKind::Memory);
        }
        let finished = std::thread::scope(|scope| scope.spawn(|| work(HostKind::Memory)).join());
        finished.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    pub(crate) fn with_world<T>(
        &self,
        file: &ScenarioFile,
        host: HostKind,
        play: impl AsyncFnOnce(&mut World) -> T,
    ) -> Result<T, StartError> {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        match self.external {
            Some(_) => runtime.enable_all(),
            // It parks to move the clock on, so this counts the loops that spin without leaving a record.
            None => runtime
                .enable_time()
                .on_thread_park(|| CURRENT.with_borrow(|sim| sim.iter().for_each(|sim| sim.trace().count_event()))),
        };
        let result = runtime.start_paused(true).build().map_err(StartError::set_up)?.block_on(async {
            let sim = Sim::new(self.seed.or(file.seed).unwrap_or(0), self.bugs.iter().chain(&file.bugs).copied());
            CURRENT.set(Some(sim.clone()));
            let helpers = || file.helper_faults().map(|fault| fault.program.clone()).collect();
            let processes = self.external.as_ref().map(|driver| Processes::new(&sim, driver, helpers()));
            let (invariants, services) = (!self.skips_invariants, self.services.clone());
            let start = World::start(file, Settings { sim, host, invariants, services, processes: processes.clone() });
            let failed = |cause| start_error(processes.as_ref(), cause);
            let played = match watched(processes.as_ref(), start).await.map_err(failed).flatten() {
                Ok(mut world) => Ok(play(&mut world).await),
                Err(error) => Err(error),
            };
            let torn_down = match &processes {
                Some(processes) => processes.tear_down().await.map_err(failed),
                None => Ok(()),
            };
            played.and_then(|played| torn_down.map(|()| played))
        });
        CURRENT.set(None);
        result
    }
}
