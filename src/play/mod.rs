//! Plays scenarios: steps, conditions and settling, over a [`Backend`] and a [`Driver`].

mod backend;
mod conditions;
mod deleted;
mod deployment;
mod direct;
mod driver;
mod emulator;
mod filesystem;
mod inspect;
mod lookout;
mod maker;
mod nodes;
mod query;
#[cfg(real_cluster)]
mod real;
mod refusal;
mod release;
mod runaway;
mod session;
mod settle;
mod sizes;
mod start;
mod states;
mod steps;
mod tally;
mod tamper;
mod thread;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use csilab_sim::host::HostKind;
use csilab_sim::trace::{Actor, Record};
use csilab_sim::{Behaviour, Behaviours, Bug, Release, Sim, executor};
pub use driver::ExternalDriver;
#[cfg(feature = "cli")]
pub(crate) use driver::Origin;
#[cfg(real_cluster)]
pub(crate) use driver::fetch_api_server;
pub(crate) use driver::{DriverChoice, Services};
#[cfg(real_cluster)]
pub(crate) use real::{RealCluster, without_pauses};
pub(crate) use session::Cue;
pub use start::{Mounts, StartError};

use self::backend::Backend;
use self::driver::{Driver, Profile, adapt};
use self::emulator::Emulator;
use self::session::{Script, Session};
use crate::judge::{Deny, Judgement, Terms};
use crate::scenario::{Scenario, ScenarioFile, Step};

thread_local! {
    static CURRENT: RefCell<Option<Sim>> = const { RefCell::new(None) };
}

/// The `t` of the run on this thread, for log lines.
pub(crate) fn virtual_time() -> Option<Duration> {
    CURRENT.with_borrow(|sim| sim.as_ref().map(|sim| sim.trace().now()))
}

/// A log line of the run on this thread, with its secrets masked.
pub(crate) fn masked(line: &str) -> String {
    CURRENT.with_borrow(|sim| sim.as_ref().map_or_else(|| line.into(), |sim| sim.trace().mask(line)))
}

/// The steps that failed in a run which went on after them: each index, and how long it took.
pub(crate) type Forgiven = BTreeMap<usize, Duration>;

/// How scenarios are played.
#[derive(Clone, Default)]
pub(crate) struct Player {
    pub seed: Option<u64>,
    pub kubernetes: Option<Release>,
    /// A behaviour that is the other way from how the release has it.
    pub reversed: Option<Behaviour>,
    pub bugs: BTreeSet<Bug>,
    pub mounts: Mounts,
    pub skips_invariants: bool,
    pub denied: BTreeSet<Deny>,
    pub driver: DriverChoice,
    /// Without one, the emulator plays.
    #[cfg(real_cluster)]
    pub cluster: Option<RealCluster>,
}

impl Player {
    pub fn play(&self, scenario: &Scenario, mut forgiven: Option<&mut Forgiven>) -> Result<Judgement, StartError> {
        let scenario = &match self.fit(scenario)? {
            Ok(fitted) => fitted,
            Err(reason) => return Ok(self.skip(scenario, reason)),
        };
        let mut steps = scenario.file.steps.iter().cloned();
        self.direct(scenario, &mut |_, failed_after| {
            match (failed_after, &mut forgiven) {
                (Some(_), None) => return Cue::Leave,
                (Some(took), Some(all)) => _ = all.insert(scenario.file.steps.len() - steps.len() - 1, took),
                (None, _) => {}
            }
            steps.next().map_or(Cue::Settle, Cue::Play)
        })
    }

    /// Plays what `script` asks for, on the cluster of a scenario that [fits](Player::fit).
    pub fn direct(&self, scenario: &Scenario, script: Script<'_>) -> Result<Judgement, StartError> {
        let mut play = |host| {
            let _span = tracing::info_span!("run", scenario = scenario.name()).entered();
            let judgement = Judgement::new(scenario, self.terms(scenario, host), None);
            #[cfg(real_cluster)]
            if let Some(cluster) = &self.cluster {
                return cluster.play(self, judgement, script);
            }
            self.with_session::<Emulator, _>(&scenario.file, host, async |session| {
                session.play(judgement, script).await
            })
        };
        self.on_run_thread(|host| {
            let judgement = play(host);
            let has_failed =
                !judgement.as_ref().is_ok_and(|run| run.failure.is_none() && run.unexpected().next().is_none());
            self.driver.process().inspect(|driver| driver.api.count_refusals(has_failed));
            judgement
        })
    }

    /// That of a driver's API server.
    pub fn api_release(&self) -> Release {
        self.release_for(&ScenarioFile::default())
    }

    /// Whether its runs would only wait for each other, or take each other's ports.
    pub fn plays_one_at_a_time(&self) -> bool {
        self.driver.process().is_some_and(ExternalDriver::plays_one_at_a_time)
    }

    /// The scenario as the back end and the driver can play it, or the reason to skip it.
    pub fn fit(&self, scenario: &Scenario) -> Result<Result<Scenario, String>, StartError> {
        let file = &scenario.file;
        let fitted = match self.driver.process() {
            Some(driver) => adapt(file, driver, &self.profile(driver)?).map(|file| scenario.with_file(file)),
            _ if file.helper_faults().next().is_some() => Err("it needs a real driver, with helper programs".into()),
            _ if file.steps.iter().any(Step::concerns_a_filesystem) => {
                Err("it needs a real driver, with a filesystem".into())
            }
            _ => Ok(scenario.clone()),
        };
        let fitted = fitted.and_then(|fitted| self.refusal(&fitted.file).map_or(Ok(fitted), Err));
        // Only a wait that runs out shows that the driver does not run a helper, and in the emulator that takes no time.
        #[cfg(real_cluster)]
        if self.cluster.is_some() && fitted.is_ok() && file.check.is_some() && file.helper_faults().next().is_some() {
            let rehearsal = Player { cluster: None, ..self.clone() }.play(scenario, None)?;
            return Ok(rehearsal.skipped.map_or(fitted, Err));
        }
        Ok(fitted)
    }

    fn refusal(&self, file: &ScenarioFile) -> Option<String> {
        let is_by_driver = |step: &Step| match step {
            Step::ApiFault(fault) => fault.by == Some(Actor::Driver),
            Step::CacheFault(fault) => fault.by == Some(Actor::Driver),
            _ => false,
        };
        if file.steps.iter().any(is_by_driver) && !self.driver.process().is_some_and(|it| it.file.has_api_server()) {
            return Some("it needs a real driver, with `apiServer: true`".into());
        }
        let hangs =
            |step: &Step| matches!(step, Step::Tamper(it) if it.hang.is_some() && file.is_first_drivers(&it.volume));
        if self.driver.process().is_some() && file.steps.iter().any(hangs) {
            return Some("it needs the mock, whose own calls hang with a mount".into());
        }
        if self.driver.process().is_some()
            && file.claims().any(|it| it.share.is_some() && file.drivers().of_claim(it) == 0)
        {
            return Some("it needs the mock, to put volumes on one `share`".into());
        }
        if let Some(lack) = release::lack(self.behaviours_for(file), file) {
            let release = self.real_release().map_or_else(|| self.release_for(file).to_string(), String::from);
            return Some(format!("Kubernetes {release} has no {lack}"));
        }
        #[cfg(real_cluster)]
        if self.cluster.is_some() {
            return real::Real::refusal(self, file);
        }
        Emulator::refusal(self, file)
    }

    /// What the real cluster's kubelet calls itself, if one plays.
    pub fn real_release(&self) -> Option<&str> {
        #[cfg(real_cluster)]
        return self.cluster.as_ref().map(|cluster| &*cluster.installation.release);
        #[cfg(not(real_cluster))]
        None
    }

    /// The arguments of `csilab` that select the back end.
    pub fn backend_arguments(&self) -> &[String] {
        #[cfg(real_cluster)]
        return self.cluster.as_ref().map_or(&[], |cluster| &cluster.arguments);
        #[cfg(not(real_cluster))]
        &[]
    }

    fn kubelet_root(&self) -> Option<&str> {
        self.driver.process()?.file.kubelet_root.as_deref()
    }

    fn secret_data<'a>(&'a self, file: &'a ScenarioFile) -> impl Iterator<Item = (&'a String, &'a String)> {
        file.secret_data().chain(self.driver.process().into_iter().flat_map(|it| it.file.secret_data()))
    }

    pub fn skip(&self, scenario: &Scenario, reason: String) -> Judgement {
        let host = if self.mounts == Mounts::Memory { HostKind::Memory } else { HostKind::Kernel };
        Judgement::new(scenario, self.terms(scenario, host), Some(reason))
    }

    /// What a real driver says of itself. It is started for that once.
    pub fn profile(&self, driver: &ExternalDriver) -> Result<Profile, StartError> {
        let (mut known, player) = (driver.profile.lock(), Player { skips_invariants: true, ..self.clone() });
        if known.is_none() {
            *known = Some(player.on_run_thread(|host| {
                // With `--node-deployment`, the node plugin is asked for its Controller service too.
                let file = ScenarioFile { sidecar_flags: driver.file.sidecar_flags.clone(), ..ScenarioFile::default() };
                player.with_session::<Emulator, _>(&file, host, async |session| {
                    session.first().ask_node_capabilities().await?;
                    let trace = session.sim.trace();
                    let mut profile = Profile::of(trace.entries(0).iter().map(|entry| &**entry));
                    profile.version = trace.mask(&profile.version);
                    Ok(profile)
                })?
            })?);
            driver.api.count_refusals(false);
        }
        Ok(known.clone().unwrap_or_default())
    }

    pub fn seed_for(&self, file: &ScenarioFile) -> u64 {
        self.seed.or(file.seed).unwrap_or(0)
    }

    /// On a real cluster: the one that is most like it.
    pub fn release_for(&self, file: &ScenarioFile) -> Release {
        #[cfg(real_cluster)]
        if let Some(cluster) = &self.cluster {
            return cluster.nearest_release();
        }
        self.kubernetes.or(file.kubernetes).unwrap_or_default()
    }

    fn behaviours_for(&self, file: &ScenarioFile) -> Behaviours {
        let own = self.release_for(file).behaviours();
        self.reversed.map_or(own, |behaviour| own.with(behaviour, !own.has(behaviour)))
    }

    fn terms(&self, scenario: &Scenario, host: HostKind) -> Terms {
        let driver = self.driver.process();
        let is_expected_to_fail =
            driver.is_some_and(|it| it.file.expected_failures.iter().any(|name| name == scenario.name()));
        let (checks_invariants, has_real_driver) = (!self.skips_invariants, driver.is_some());
        let (seed, denied) = (self.seed_for(&scenario.file), self.denied.clone());
        let (release, real_release) = (self.release_for(&scenario.file), self.real_release().map(String::from));
        Terms { release, real_release, seed, host, checks_invariants, has_real_driver, is_expected_to_fail, denied }
    }

    fn with_session<B: Backend, T>(
        &self,
        file: &ScenarioFile,
        host: HostKind,
        play: impl AsyncFnOnce(&mut Session<B>) -> T,
    ) -> Result<T, StartError> {
        let run = async {
            let (bugs, real) = (self.bugs.iter().chain(&file.bugs).copied(), self.real_release());
            let sim = Sim::with_behaviours(self.seed_for(file), bugs, self.behaviours_for(file));
            let release = real.map_or_else(|| self.release_for(file).patch(), |it| it.trim_start_matches('v').into());
            sim.trace().record(Record::Kubernetes { release, emulated: real.is_none() });
            self.secret_data(file).for_each(|(key, value)| sim.trace().add_keyed_secret(key, value));
            CURRENT.set(Some(sim.clone()));
            let backend = B::boot(&sim, self, host, file).await?;
            let (driver, breakdown) = (
                self.driver.launch(backend.objects(), backend.hosts(), file, B::HAS_VIRTUAL_TIME),
                backend.breakdown(),
            );
            let run = async {
                let start =
                    driver.watch(Box::pin(Session::start(backend, &driver, file, !self.skips_invariants))).await;
                Ok(play(&mut start.map_err(|failure| driver.start_error(failure.to_string())).flatten()?).await)
            };
            let played = tokio::select! {
                biased;
                error = breakdown => Err(error),
                played = run => played,
            };
            let torn_down = driver.tear_down().await.map_err(|failure| driver.start_error(failure.to_string()));
            played.and_then(|played| torn_down.map(|()| played))
        };
        let result = self.block_on::<B, _>(Box::pin(run));
        CURRENT.set(None);
        result
    }

    /// A caller's services wait on tokio's clock, and other processes need its I/O. The mock does without.
    fn block_on<B: Backend, T>(&self, run: impl Future<Output = Result<T, StartError>>) -> Result<T, StartError> {
        // This counts the loops that spin without leaving a record.
        let count = || CURRENT.with_borrow(|sim| sim.iter().for_each(|sim| sim.trace().count_event()));
        let mut runtime = match (&self.driver, B::HAS_VIRTUAL_TIME) {
            (DriverChoice::Mock, true) => return executor::block_on(run, count),
            _ => tokio::runtime::Builder::new_current_thread(),
        };
        match self.driver.process().is_some() || !B::HAS_VIRTUAL_TIME {
            true => runtime.enable_all(),
            false => runtime.enable_time().on_thread_park(count),
        };
        runtime.start_paused(B::HAS_VIRTUAL_TIME).build().map_err(StartError::set_up)?.block_on(run)
    }
}
