//! The library's way to play a scenario.

use std::convert::Infallible;
use std::sync::Arc;

use csilab_sim::host::HostKind;
use csilab_sim::trace::Actor;
use csilab_sim::{Bug, Channel, Host, Release};
use tonic::body::Body;
use tonic::codegen::http::{Request, Response};
use tower::Service;

use crate::judge::{Deny, Judgement};
use crate::outcome::Outcome;
use crate::play::{DriverChoice, ExternalDriver, Mounts, Player, Services, StartError};
use crate::report::Report;
use crate::scenario::Scenario;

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
pub struct Runner(pub(crate) Player);

impl Runner {
    /// The scenario's own release, seed and bug switches, invariants on, and real mounts if they are to be had.
    pub fn new() -> Runner {
        Runner::default()
    }

    /// Uses this seed instead of the scenario's. Seed 0 is the schedule that matches the recordings.
    pub fn seed(self, seed: u64) -> Runner {
        Runner(Player { seed: Some(seed), ..self.0 })
    }

    /// Emulates this release instead of the scenario's, or of 1.34.
    ///
    /// ```
    /// use csilab::{Release, Runner, Scenario};
    ///
    /// let scenario = Scenario::builtin("registration-retried").unwrap();
    /// assert!(Runner::new().kubernetes(Release::V1_36).run(&scenario)?.passed());
    /// assert!(!Runner::new().kubernetes("1.35".parse()?).run(&scenario)?.passed());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn kubernetes(self, release: Release) -> Runner {
        Runner(Player { kubernetes: Some(release), ..self.0 })
    }

    /// Switches an old behaviour on, beside those that the scenario names.
    pub fn bug(mut self, bug: Bug) -> Runner {
        self.0.bugs.insert(bug);
        self
    }

    /// Chooses the host. Without root, real mounts need [`enter`](crate::sandbox::enter) or
    /// [`with_real_mounts`](crate::sandbox::with_real_mounts).
    pub fn mounts(self, mounts: Mounts) -> Runner {
        Runner(Player { mounts, ..self.0 })
    }

    /// Whether to judge the run by the invariants, and to settle it after the last step.
    pub fn invariants(self, invariants: bool) -> Runner {
        Runner(Player { skips_invariants: !invariants, ..self.0 })
    }

    /// Makes a failure of something that is otherwise only reported. A [`Lab`](crate::Lab) takes this from its runner.
    ///
    /// ```
    /// use csilab::{Deny, Runner, Scenario};
    ///
    /// let scenario = Scenario::from_yaml("idle", "steps: [fault: {call: NodeStageVolume, error: Internal}]")?;
    /// assert!(Runner::new().run(&scenario)?.passed());
    /// assert!(!Runner::new().deny(Deny::Unused).run(&scenario)?.passed());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn deny(mut self, what: Deny) -> Runner {
        self.0.denied.insert(what);
        self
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
        let services = Services(Arc::new(move |host| host.serve(Channel::new(make(&host.for_actor(Actor::Driver))))));
        match self.0.driver {
            DriverChoice::Process(_) => self,
            _ => Runner(Player { driver: DriverChoice::Services(services), ..self.0 }),
        }
    }

    /// Uses a real driver in place of the mock. It needs real mounts, whatever [`Runner::mounts`] says.
    pub fn driver(self, driver: ExternalDriver) -> Runner {
        Runner(Player { driver: DriverChoice::Process(driver), ..self.0 })
    }

    /// Plays a scenario. A scenario that fails is an [`Outcome`], not an error.
    pub fn run(&self, scenario: &Scenario) -> Result<Outcome, StartError> {
        Ok(self.outcome(self.0.play(scenario, None)?))
    }

    pub(crate) fn outcome(&self, judgement: Judgement) -> Outcome {
        let (replay, name) = (self.replay_command(&judgement), judgement.scenario.name().into());
        Outcome(Report { replay, name, seeds: None, judgement })
    }

    /// Nothing if no file holds the scenario, or no command can start the driver.
    fn replay_command(&self, run @ Judgement { scenario, terms, .. }: &Judgement) -> Option<String> {
        let Player { bugs, driver, .. } = &self.0;
        let argument = scenario.argument.as_ref().filter(|_| !matches!(driver, DriverChoice::Services(_)))?;
        let argument = if argument.starts_with('-') { &format!("./{argument}") } else { argument };
        let (seed, release) = (terms.seed.to_string(), terms.release.to_string());
        let is_chosen = self.0.kubernetes.or(scenario.file.kubernetes).is_some();
        let mut words = vec!["csilab", "run", argument];
        match self.0.backend_arguments() {
            [] if is_chosen => words.extend(["--kubernetes", &release, "--seed", &seed]),
            [] => words.extend(["--seed", &seed]),
            cluster => words.extend(cluster.iter().map(String::as_str)),
        }
        // Before the shell's quoting can disguise a secret in a command.
        let arguments = driver.process().into_iter().flat_map(|driver| &driver.arguments);
        let arguments: Vec<String> = arguments.map(|argument| run.mask(argument)).collect();
        words.extend(arguments.iter().map(String::as_str));
        words.extend(bugs.iter().flat_map(|bug| ["--bug", bug.name()]));
        words.extend(["--mounts", "memory"].iter().filter(|_| terms.host == HostKind::Memory));
        words.extend(terms.denied.iter().flat_map(|deny| ["--deny", deny.into()]));
        words.extend((!terms.checks_invariants).then_some("--no-invariants"));
        shlex::try_join(words.into_iter().chain(["-v"])).ok()
    }
}
