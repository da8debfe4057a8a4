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

use crate::scenario::Step;
use crate::yaml::Source;
use crate::{FileError, Outcome, Runner, Scenario, StartError};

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
    sim: Sim,
    /// A step to play or, without one, the order to settle.
    orders: Option<mpsc::Sender<(Scenario, Option<Step>)>>,
    /// An outcome means that the run is over.
    answers: mpsc::Receiver<Option<Outcome>>,
    thread: Option<JoinHandle<Result<(), StartError>>>,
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
            self.play(Step::$rule(rule))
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
        let scenario = runner.fit(&Scenario::without_steps("lab", set_up)?)?.map_err(StartError::SetUp)?;
        let ((orders, received), (answer, answers), (started, start)) =
            (mpsc::channel(), mpsc::channel(), mpsc::channel());
        let file = scenario.file.clone();
        let thread = thread::spawn(move || {
            let (runner, file) = (&runner, &file);
            runner.on_run_thread(move |host| {
                runner.with_world(file, host, async |world| {
                    started.send(world.sim.clone()).ok();
                    // Blocking here stops the clock too, so no time passes between steps.
                    for (scenario, step) in &received {
                        let (scenario, step): (Scenario, Option<Step>) = (scenario, step);
                        let failure = match &step {
                            Some(step) => {
                                world.perform(step).await.err().map(|failure| (scenario.file.steps.len() - 1, failure))
                            }
                            None => None,
                        };
                        if step.is_none() || failure.is_some() {
                            return drop(answer.send(Some(runner.finish(&scenario, world, host, failure).await)));
                        }
                        drop(scenario);
                        answer.send(None).ok();
                    }
                })
            })
        });
        match start.recv() {
            Ok(sim) => Ok(Lab { scenario, sim, orders: Some(orders), answers, thread: Some(thread) }),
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
        self.sim
            .trace()
            .entries(0)
            .iter()
            .filter_map(|entry| call(&entry.record))
            .filter(|call| call.method == method)
            .collect()
    }

    /// Settles the run and judges it. A lab that is only dropped is not judged.
    pub fn finish(mut self) -> Result<Outcome, LabError> {
        match self.order(None)? {
            Some(outcome) if outcome.passed() => Ok(outcome),
            other => Err(other.map_or(LabError::Over, |outcome| LabError::Failed(outcome.into()))),
        }
    }

    fn play_json(&mut self, step: Value) -> Played<'_> {
        self.step(&step.to_string())
    }

    fn play(&mut self, step: Step) -> Played<'_> {
        self.scenario.push(step.clone())?;
        self.order(Some(step))?.map_or(Ok(self), |outcome| Err(LabError::Failed(outcome.into())))
    }

    fn order(&mut self, step: Option<Step>) -> Result<Option<Outcome>, LabError> {
        self.orders.as_ref().and_then(|orders| orders.send((self.scenario.clone(), step)).ok());
        self.answers.recv().map_err(|_| {
            self.thread.take().and_then(|thread| join(thread).err()).map_or(LabError::Over, LabError::Start)
        })
    }
}

/// A panic in the user's own driver should fail the test that it happened in.
fn join(thread: JoinHandle<Result<(), StartError>>) -> Result<(), StartError> {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

impl Drop for Lab {
    fn drop(&mut self) {
        self.orders = None;
        self.thread.take().map(JoinHandle::join);
    }
}
