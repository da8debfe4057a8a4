//! One run, from its set-up to its judgement.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use csilab_cluster::objects::{PersistentVolumeClaim, Secret};
use csilab_mockdriver::Faults;
use csilab_proto::csi::GetPluginCapabilitiesResponse;
use csilab_proto::csi::plugin_capability::{Service, Type, service};
use csilab_proto::{Code, Method, is_driver_name};
use csilab_sim::trace::{Entry, Record};
use csilab_sim::{RuleCount, Signal, Sim, time};

use super::backend::{Backend, Component};
use super::deployment::{Deployment, NodePlugin};
use super::lookout::Lookout;
use super::maker::Maker;
use super::sizes::Sizes;
use super::tally::Tallies;
use super::tamper::OpenFiles;
use super::{Driver, DriverChoice, StartError, runaway};
use crate::judge::{ClusterView, Excuse, Judge, Judgement, StepFailure, UnusedRule, Verdict};
use crate::scenario::{Drivers, ScenarioFile, Step};

/// How long a cluster may take to bind its claims and register its driver.
const SET_UP_LIMIT: Duration = Duration::from_secs(120);

/// The limit on a run's simulated events is the first of these, and the second for each step and each volume.
const EVENTS: u64 = 1_000_000;
const EVENTS_EACH: u64 = 1000;

/// What a run does next.
#[allow(clippy::large_enum_variant, reason = "nearly all are steps")]
pub(crate) enum Cue {
    Play(Step),
    Settle,
    /// Ends it as it stands.
    Leave,
}

/// Gives each cue. It is told if the last step failed, and after how long.
pub(crate) type Script<'a> = &'a mut (dyn FnMut(&Sim, Option<Duration>) -> Cue + Send);

pub(super) struct Session<B: Backend> {
    pub sim: Sim,
    pub backend: B,
    pub view: Arc<ClusterView>,
    pub drivers: Drivers,
    /// By driver number.
    pub deployments: Vec<Deployment>,
    pub judge: Option<Judge>,
    pub maker: Maker,
    /// Notified when anything that a condition can see changes.
    pub changes: Signal,
    pub tallies: RefCell<Tallies>,
    /// Each rule that a step has armed, with that step's index.
    pub rules: Vec<(usize, Step, RuleCount)>,
    /// What settling must undo.
    pub deleted_secrets: Vec<Arc<Secret>>,
    pub open_files: OpenFiles,
    /// Why the remaining steps are left out.
    pub cut_short: Option<String>,
}

type Started<B> = Result<Session<B>, StartError>;

impl<B: Backend> Session<B> {
    /// Brings the cluster to the moment before step 1.
    pub async fn start(mut backend: B, driver: &Arc<dyn Driver>, file: &ScenarioFile, judged: bool) -> Started<B> {
        let view = Arc::new(ClusterView::new(backend.objects(), backend.views()));
        let (sim, changes) = (view.sim().clone(), Signal::default());
        sim.trace().allow_events(EVENTS + EVENTS_EACH * file.volumes.len() as u64);
        for (host, node) in backend.hosts().nodes().zip(&view.nodes) {
            driver.set_up(&host).await.map_err(|failure| driver.start_error(failure.to_string()))?;
            sim.trace().record(Record::Node { name: node.name().into(), root: node.layout.root().into() });
        }
        let judge = judged.then(|| Judge::start(&view, file, B::EVENT_LAG));
        let (faults, mut deployments) = (Faults::of_scenario(&sim, file.driver_spec(0).name()), Vec::new());
        for number in 0..=file.drivers.len() {
            let mock = || DriverChoice::launch_mock(&file.driver_spec(number), backend.objects(), backend.hosts());
            let driver = &if number == 0 { driver.clone() } else { mock() };
            let mut deployment = Deployment::start(&faults, number, driver, backend.hosts(), file).await;
            let name = backend.start_control_plane(&deployment.controller).await;
            let name =
                name.map_err(|error| driver.start_error(format!("the driver did not describe itself: {error}")))?;
            if !is_driver_name(&name) {
                return Err(driver.start_error(format!("the driver calls itself {name:?}, which is no valid CSI name")));
            }
            view.catalog.add_driver(name);
            deployment.add_plugins(&view, &backend);
            deployments.push(deployment);
        }
        let sources = [sim.trace().changes(), sim.gates().changes(), backend.objects().changes()];
        sources.into_iter().for_each(|source| changes.follow(source));
        backend.hosts().nodes().for_each(|host| changes.follow(host.changes()));

        let (maker, deleted_secrets, open_files) =
            (Maker::new(&view, &deployments, &judge, file), Vec::new(), OpenFiles::new());
        let mut session = Session {
            sim,
            backend,
            view,
            drivers: file.drivers(),
            deployments,
            judge,
            maker,
            changes,
            tallies: RefCell::default(),
            rules: Vec::new(),
            deleted_secrets,
            open_files,
            cut_short: None,
        };
        session.populate(file).await.map_err(|failure| driver.start_error(failure.found))?;
        Ok(session)
    }

    async fn populate(&mut self, file: &ScenarioFile) -> Result<(), StepFailure> {
        let (backend, registers) = (&self.backend, |it: &Deployment| it.spec.registered.unwrap_or(true));
        self.maker.watch_volumes(backend.objects());
        for deployment in &self.deployments {
            self.create_csi_driver(deployment, None).await?;
        }
        for (name, data) in &file.secrets {
            backend.create(self.maker.secret(name, data)).await?;
        }
        for (name, parameters) in &file.attributes_classes {
            backend.create(Maker::attributes_class(name, parameters)).await?;
        }
        // The provisioner learns the topology from the nodes' registrations. The mock can do without.
        let registers_first = registers(self.first()) && !self.first().driver.is_scripted() && has_topology(&self.sim);
        if !registers_first {
            self.create_claims(file).await?;
        }
        for (index, node) in self.view.nodes.iter().enumerate() {
            for deployment in &self.deployments {
                deployment.plugins[index].start();
                if registers(deployment) {
                    deployment.plugins[index].register();
                }
            }
            backend.start(Component::Kubelet(node)).await;
        }
        self.backend.warm_up().await;
        let silent = || {
            let mut plugins = self.deployments.iter().filter(|it| registers(it)).flat_map(|it| &it.plugins);
            let plugin = plugins.find(|plugin| !plugin.registrar.is_registered());
            plugin.map(|plugin| format!("the driver did not register on {}", plugin.node.name()))
        };
        if registers_first {
            self.wait_out(&silent).await?;
            self.create_claims(file).await?;
        }
        let is_bound = |claim: Arc<PersistentVolumeClaim>| claim.volume.is_some() || claim.waits_for_consumer();
        let unbound = || file.volumes.keys().find(|name| !self.view.get(name).is_ok_and(is_bound));
        self.wait_out(|| unbound().map(|name| format!("the claim {name} was not provisioned")).or_else(&silent))
            .await?;
        self.sim.trace().start();
        Ok(())
    }

    async fn create_claims(&self, file: &ScenarioFile) -> Result<(), StepFailure> {
        for (name, volume) in &file.volumes {
            self.maker.create_claim(&self.backend, name, &volume.clone().unwrap_or_default()).await?;
        }
        Ok(())
    }

    /// Waits until the set-up has no `problem` left, and fails with one that stays.
    async fn wait_out(&self, problem: impl Fn() -> Option<String>) -> Result<(), StepFailure> {
        if time::timeout(SET_UP_LIMIT, self.changes.until(|| problem().is_none())).await.is_err() {
            self.first().driver.holds_in_overtime(SET_UP_LIMIT, &self.changes, || problem().is_none()).await;
        }
        // An answer that Kubernetes cannot use is a verdict on the driver, not a failure to start.
        let is_judged = self.judge.as_ref().is_some_and(|judge| judge.with(|it| it.conformance.has_harmful_lapse()));
        let Some(problem) = problem().filter(|_| !is_judged) else { return Ok(()) };
        Err(StepFailure::because(problem + &last_error(&self.sim.trace().entries(0)).unwrap_or_default()))
    }

    /// The only driver that may be real.
    pub fn first(&self) -> &Deployment {
        &self.deployments[0]
    }

    /// Of every driver, on every node.
    pub fn plugins(&self) -> impl Iterator<Item = &NodePlugin> {
        self.deployments.iter().flat_map(|deployment| &deployment.plugins)
    }

    pub fn lookout(&self) -> Lookout<'_> {
        Lookout { view: &self.view, drivers: &self.drivers, deployments: &self.deployments, backend: &self.backend }
    }

    /// Follows `script`, and fills `judgement` in. A step's failure stands unless the script goes on after it.
    pub async fn play(&mut self, mut judgement: Judgement, script: Script<'_>) -> Judgement {
        let (sim, driver, mut failed_after) = (self.sim.clone(), self.first().driver.clone(), None);
        let (trace, file) = (sim.trace(), &judgement.scenario.file);
        let mut sizes = (file.check.is_some() && !driver.is_scripted()).then(|| Sizes::new(file));
        for index in 0.. {
            let is_hopeless = failed_after.is_some() && driver.failure().is_some();
            let (cue, start) = (if is_hopeless { Cue::Leave } else { script(&sim, failed_after) }, trace.now());
            judgement.duration = start;
            let result = match &cue {
                Cue::Play(step) => {
                    step.secret().into_iter().flatten().for_each(|(key, value)| trace.add_keyed_secret(key, value));
                    trace.allow_events(EVENTS_EACH);
                    let fitted = sizes.as_mut().map(|sizes| sizes.fit(&self.view, step.clone()));
                    let step = fitted.as_ref().unwrap_or(step);
                    self.guarded(async |session| session.perform(index, step).await).await.flatten()
                }
                Cue::Settle => self.guarded(Session::settle).await,
                Cue::Leave => break,
            };
            judgement.defeated_by = None;
            failed_after = result.is_err().then(|| trace.now() - start);
            judgement.failure = result.err().map(|failure| (index, failure.masked(trace)));
            match &cue {
                Cue::Play(Step::Await(condition) | Step::Expect(condition)) if failed_after.is_some() => {
                    judgement.defeated_by = self.judge.as_ref().and_then(|it| it.with(|it| it.flaw_against(condition)));
                }
                Cue::Settle => break,
                _ => {}
            }
        }
        self.conclude(judgement)
    }

    fn conclude(&self, mut judgement: Judgement) -> Judgement {
        let (sim, trace, driver) = (&self.sim, self.sim.trace(), &self.first().driver);
        if let Some(((index, _), flaw)) = judgement.failure.as_ref().zip(judgement.defeated_by) {
            let (excuse, message) = (Excuse::KnownFlaw(flaw).to_string(), flaw.summary().into());
            trace.record(Record::Defeat { index: index + 1, excuse, message });
        }
        judgement.was_cut_short = self.backend.was_cut_short();
        judgement.secrets = trace.secrets();
        if let Some((judge, output)) = self.judge.as_ref().zip(driver.output()) {
            judge.with(|checker| checker.check_secrecy(&judgement.secrets, output));
        }
        judgement.violations = self.judge.iter().flat_map(|judge| judge.with(|it| it.violations.clone())).collect();
        judgement.warnings =
            self.judge.iter().flat_map(|judge| judge.with(|it| it.conformance.warnings.clone())).collect();
        let (file, mut entries) = (&judgement.scenario.file, trace.entries(0));
        let unused =
            self.rules.iter().filter_map(|(index, rule, count)| UnusedRule::of(file, *index, rule, count, &entries));
        (judgement.unused, judgement.driver_failure) = (unused.collect(), driver.failure());
        judgement.driver_output = driver.output_at(judgement.telling_moment(&entries));
        judgement.skipped = unused_helper(&judgement.scenario.file, sim).filter(|_| judgement.driver_failure.is_none());
        if judgement.verdict() == Verdict::Pass {
            judgement.skipped = self.cut_short.clone();
        }
        trace.record(Record::End { passed: judgement.passed() });
        entries.extend(trace.entries(entries.len()));
        Judgement { entries, ..judgement }
    }

    /// Ends `work` early if the driver exits or hangs, or if the run has run away.
    async fn guarded<T>(&mut self, work: impl AsyncFnOnce(&mut Self) -> T) -> Result<T, StepFailure> {
        let (sim, driver) = (self.sim.clone(), self.first().driver.clone());
        // A step's future has kilobytes, which each layer around it would copy.
        let work = Box::pin(work(self));
        let most = tokio::select! {
            biased;
            most = sim.trace().exhausted() => most,
            done = driver.watch(work) => return Ok(done?),
        };
        let cause = runaway::cause(&sim.trace().entries(0));
        let found = format!("the run has passed its limit of {most} simulated events; {cause}");
        Err(StepFailure { causes: self.lookout().causes(None), ..StepFailure::because(found) })
    }
}

/// Tasks and the trace's observer refer to the run, and would keep it alive.
impl<B: Backend> Drop for Session<B> {
    fn drop(&mut self) {
        self.backend.objects().tasks().kill();
        self.sim.trace().observe(|_| {});
    }
}

/// Whether the driver has told the sidecars that its volumes cannot be reached from everywhere.
fn has_topology(sim: &Sim) -> bool {
    let wanted = Some(Type::Service(Service { r#type: service::Type::VolumeAccessibilityConstraints.into() }));
    let replies = sim.trace().entries(0).into_iter().filter_map(|entry| match &entry.record {
        Record::Work(work) if work.call.method == Method::GetPluginCapabilities && work.call.driver.is_none() => {
            work.response.as_ref()?.decode::<GetPluginCapabilitiesResponse>().ok()
        }
        _ => None,
    });
    replies.flat_map(|reply| reply.capabilities).any(|can| can.r#type == wanted)
}

/// The driver's or, if it gave none, the provisioner's.
fn last_error(entries: &[Arc<Entry>]) -> Option<String> {
    let errors = entries.iter().filter_map(|entry| match &entry.record {
        Record::Reply(it) if it.code != Code::OK => {
            Some((true, format!(": {} answered {}: {}", it.call.method, it.code, it.message)))
        }
        Record::ClaimEvent { reason: "ProvisioningFailed", message, .. } => Some((false, format!(": {message}"))),
        _ => None,
    });
    errors.max_by_key(|(is_the_drivers, _)| *is_the_drivers).map(|(_, error)| error)
}

/// No capability says which helpers a driver runs. A suite scenario whose fault never struck has shown nothing.
fn unused_helper(file: &ScenarioFile, sim: &Sim) -> Option<String> {
    let fault = file.helper_faults().next().filter(|_| file.check.is_some())?;
    let strikes =
        |entry: &Arc<Entry>| matches!(&entry.record, Record::Fault { subject, .. } if *subject == fault.program);
    let during = fault.call.map(|method| format!(" in {method}")).unwrap_or_default();
    (!sim.trace().entries(0).iter().any(strikes))
        .then(|| format!("the driver does not run `{}`{during}", fault.program))
}
