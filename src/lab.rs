//! The emulator, one step at a time.

use std::fmt;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use csilab_cluster::{ApiFault, CacheFault};
use csilab_mockdriver::Fault;
use csilab_nodeemu::Pause;
use csilab_proto::Method;
use csilab_sim::host::HostFault;
use csilab_sim::trace::{Call, Record};
use csilab_sim::{Sim, Span};
use serde_json::{Value, json};

use crate::judge::Judgement;
use crate::outcome::Outcome;
use crate::play::{Cue, StartError};
use crate::runner::Runner;
use crate::scenario::{Scenario, Step};
use crate::yaml::{FileError, Source};

/// A cluster that a test drives step by step. It owns its paused runtime, so it works in any kind of test.
///
/// Each method is the scenario step of the same name, and [`Lab::step`] takes any step as YAML.
///
/// ```
/// use csilab::{Fault, Lab, Method, tonic::Code};
///
/// let mut lab = Lab::new("volumes: {data: {}}")?;
/// lab.fault(Fault::on(Method::NodeStageVolume).error(Code::Internal))?;
/// lab.create_pod("web", &["data"])?.await_running("web")?;
/// assert_eq!(lab.calls(Method::NodeStageVolume).len(), 2);
/// lab.finish()?;
/// # Ok::<(), csilab::LabError>(())
/// ```
pub struct Lab {
    scenario: Scenario,
    runner: Runner,
    sim: Sim,
    cues: mpsc::Sender<Cue>,
    /// Gives the run whenever it waits for a cue, and closes when it is over.
    prompts: mpsc::Receiver<Sim>,
    thread: Option<JoinHandle<Result<Judgement, StartError>>>,
}

/// Why a [`Lab`] cannot go on. `Debug` prints the same report as `Display`, so `?` and `unwrap` are both readable.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum LabError {
    /// The set-up or a step is wrong.
    #[error(transparent)]
    Invalid(#[from] FileError),
    /// The cluster did not start.
    #[error(transparent)]
    Start(#[from] StartError),
    /// A step failed, or an invariant broke.
    #[error("{0}")]
    Failed(Box<Outcome>),
    /// An earlier step failed, which ended the run.
    #[error("the run is over, because an earlier step failed")]
    Over,
}

impl fmt::Debug for LabError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

type Played<'a> = Result<&'a mut Lab, LabError>;

macro_rules! steps_with_a_name {
    ($($method:ident($argument:ident) => $key:literal,)*) => {
        $(#[doc = concat!("The step `", $key, "`.")]
        pub fn $method(&mut self, $argument: &str) -> Played<'_> {
            self.play_json(json!({ $key: $argument }))
        })*
    };
}

macro_rules! steps_with_a_rule {
    ($($method:ident($rule:ident) => $key:literal,)*) => {
        $(#[doc = concat!("The step `", $key, "`.")]
        pub fn $method(&mut self, rule: $rule) -> Played<'_> {
            self.play(Step::$rule(rule.into()))
        })*
    };
}

impl Lab {
    /// Starts a cluster. `set_up` holds a scenario's top-level keys apart from `steps`, and may be empty.
    pub fn new(set_up: &str) -> Result<Lab, LabError> {
        Lab::with(Runner::new(), set_up)
    }

    /// The same, with a runner's seed, bug switches, mounts and driver.
    pub fn with(runner: Runner, set_up: &str) -> Result<Lab, LabError> {
        let scenario = runner.0.fit(&Scenario::without_steps("lab", set_up)?)?.map_err(StartError::SetUp)?;
        let ((cues, next), (prompt, prompts)) = (mpsc::channel(), mpsc::channel());
        let (player, cluster) = (runner.0.clone(), scenario.clone());
        // Blocking here stops the clock too, so no time passes between steps.
        let mut script = move |sim: &Sim, failed_after: Option<Duration>| {
            let goes_on = failed_after.is_none() && prompt.send(sim.clone()).is_ok();
            if goes_on { next.recv().unwrap_or(Cue::Leave) } else { Cue::Leave }
        };
        let thread = thread::spawn(move || player.direct(&cluster, &mut script));
        match prompts.recv() {
            Ok(sim) => Ok(Lab { scenario, runner, sim, cues, prompts, thread: Some(thread) }),
            Err(_) => Err(join(thread).err().map_or(LabError::Over, LabError::Start)),
        }
    }

    /// Plays any step, written as in a scenario file: `"tamper: {volume: data, unmount: globalmount}"`.
    pub fn step(&mut self, yaml: &str) -> Played<'_> {
        self.play(Source::new("step", yaml).parse()?)
    }

    /// The step `createPod`, on the first node.
    pub fn create_pod(&mut self, name: &str, volumes: &[&str]) -> Played<'_> {
        self.play_json(json!({"createPod": {"name": name, "volumes": volumes}}))
    }

    /// The step `deletePod` with `force`.
    pub fn force_delete_pod(&mut self, name: &str) -> Played<'_> {
        self.play_json(json!({"deletePod": {"name": name, "force": true}}))
    }

    /// The step `writeFile`.
    pub fn write_file(&mut self, pod: &str, volume: &str, path: &str, content: &str) -> Played<'_> {
        self.play_json(json!({"writeFile": {"pod": pod, "volume": volume, "path": path, "content": content}}))
    }

    /// The step `createSecret`.
    pub fn create_secret(&mut self, name: &str, data: &[(&str, &str)]) -> Played<'_> {
        self.play_json(json!({"createSecret": {"name": name, "data": data.iter().copied().collect::<Value>()}}))
    }

    steps_with_a_name! {
        delete_pod(name) => "deletePod",
        restart_container(pod) => "restartContainer",
        delete_secret(name) => "deleteSecret",
        create_claim(name) => "createClaim",
        delete_claim(name) => "deleteClaim",
        stop_kubelet(node) => "stopKubelet",
        start_kubelet(node) => "startKubelet",
        restart_kubelet(node) => "restartKubelet",
        stop_driver(node) => "stopDriver",
        start_driver(node) => "startDriver",
        restart_driver(node) => "restartDriver",
        register_driver(node) => "registerDriver",
        unregister_driver(node) => "unregisterDriver",
        kill_registrar(node) => "killRegistrar",
        power_off(node) => "powerOff",
        reboot(node) => "reboot",
        release(gate) => "release",
        inspect(label) => "inspect",
    }

    steps_with_a_rule! {
        fault(Fault) => "fault",
        host_fault(HostFault) => "hostFault",
        api_fault(ApiFault) => "apiFault",
        cache_fault(CacheFault) => "cacheFault",
        pause(Pause) => "pause",
    }

    /// The step `clearFaults`.
    pub fn clear_faults(&mut self) -> Played<'_> {
        self.play(Step::ClearFaults(()))
    }

    /// The step `sleep`.
    pub fn sleep(&mut self, duration: Duration) -> Played<'_> {
        self.play_json(json!({"sleep": Span(duration)}))
    }

    /// The step `await`, with a condition as YAML: `"{call: NodeStageVolume, atLeast: 3}"`.
    pub fn await_that(&mut self, condition: &str) -> Played<'_> {
        self.play(Step::Await(Source::new("condition", condition).parse()?))
    }

    /// The step `expect`, with a condition as YAML.
    pub fn expect_that(&mut self, condition: &str) -> Played<'_> {
        self.play(Step::Expect(Source::new("condition", condition).parse()?))
    }

    /// Waits until a pod is `Running`.
    pub fn await_running(&mut self, pod: &str) -> Played<'_> {
        self.play_json(json!({"await": {"pod": pod, "is": "Running"}}))
    }

    /// Waits until a pod is `Gone`.
    pub fn await_gone(&mut self, pod: &str) -> Played<'_> {
        self.play_json(json!({"await": {"pod": pod, "is": "Gone"}}))
    }

    /// Waits until something is held at a gate.
    pub fn await_held(&mut self, gate: &str) -> Played<'_> {
        self.play_json(json!({"await": {"held": gate}}))
    }

    /// The calls of `method` so far, oldest first.
    pub fn calls(&self, method: Method) -> Vec<Arc<Call>> {
        let call = |record: &Record| if let Record::Call(call) = record { Some(call.clone()) } else { None };
        let entries = self.sim.trace().entries(0);
        entries.iter().filter_map(|entry| call(&entry.record)).filter(|call| call.method == method).collect()
    }

    /// Settles the run and judges it. A lab that is only dropped is not judged.
    pub fn finish(mut self) -> Result<Outcome, LabError> {
        match self.cue(Cue::Settle)? {
            Some(outcome) if outcome.passed() => Ok(outcome),
            other => Err(other.map_or(LabError::Over, |outcome| LabError::Failed(outcome.into()))),
        }
    }

    fn play_json(&mut self, step: Value) -> Played<'_> {
        self.step(&step.to_string())
    }

    fn play(&mut self, step: Step) -> Played<'_> {
        self.scenario.push(step.clone())?;
        self.cue(Cue::Play(step))?.map_or(Ok(self), |outcome| Err(LabError::Failed(outcome.into())))
    }

    /// An outcome means that the run is over.
    fn cue(&mut self, cue: Cue) -> Result<Option<Outcome>, LabError> {
        if self.cues.send(cue).is_ok() && self.prompts.recv().is_ok() {
            return Ok(None);
        }
        let judgement = join(self.thread.take().ok_or(LabError::Over)?)?;
        Ok(Some(self.runner.outcome(Judgement { scenario: self.scenario.clone(), ..judgement })))
    }
}

/// A panic in the user's own driver should fail the test that it happened in.
fn join<T>(thread: JoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

impl Drop for Lab {
    fn drop(&mut self) {
        self.cues.send(Cue::Leave).ok();
        self.thread.take().map(JoinHandle::join);
    }
}
