//! Every single mishap that can happen to a scenario: each error class and each kill, at each call and pause point.

use std::collections::BTreeMap;
use std::time::Duration;

use csilab_mockdriver::{Fault, When};
use csilab_nodeemu::{Pause, PausePoint};
use csilab_proto::Method;
use csilab_sim::trace::{Effect, Entry, Record};
use csilab_sim::{Span, Times};
use itertools::iproduct;
use tonic::Code;

use super::play;
use crate::judge::Judgement;
use crate::play::{Player, StartError};
use crate::scenario::{Condition, Plugin, PowerCut, ScenarioFile, Step};

const GATE: &str = "sweep";
/// One of each class: Kubernetes tells only final errors from the others.
const ERRORS: [Code; 2] = [Code::Internal, Code::DeadlineExceeded];

/// One mishap, as steps to put into the scenario.
pub(super) struct Mishap {
    pub label: String,
    rule: (usize, Step),
    /// They go in front of the step during which the rule strikes.
    kill: (usize, Vec<Step>),
}

/// One arrival at a call or a pause point.
struct Site<T> {
    /// The method or the point.
    at: T,
    node: String,
    /// That of a call, unless it is the first.
    driver: Option<String>,
    /// How many came before it: in all, and since the last `clearFaults`.
    earlier: usize,
    skip: u32,
    /// The index just after that `clearFaults`. A rule put there comes before all others, and so sees every arrival.
    rule_at: usize,
    step: usize,
}

/// Adds steps that delete the pods which the scenario leaves, so that their tear-down is swept too.
pub(super) fn with_tear_down(mut file: ScenarioFile) -> ScenarioFile {
    let (mut left, mut workloads) = (Vec::new(), Vec::new());
    for step in &file.steps {
        match step {
            Step::CreatePod(pod) => left.push(pod.name.clone()),
            Step::DeletePod(pod) => left.retain(|name| *name != pod.name),
            Step::DeleteWorkload(name) => workloads.retain(|own| own != name),
            other => workloads.extend(other.workload().map(String::from)),
        }
    }
    file.steps.extend(workloads.into_iter().map(Step::DeleteWorkload));
    file.steps.extend(left.iter().map(|pod| Step::delete_pod(pod, None)));
    file.steps.push(Step::Sleep(Span(Duration::from_secs(30))));
    file
}

pub(super) fn mishaps(player: &Player, file: &ScenarioFile) -> Result<Vec<Mishap>, StartError> {
    let mut all = Vec::new();
    let baseline = play::leniently(player, file.clone())?.judgement;
    let calls = sites(file, baseline, 0, |entry| match &entry.record {
        Record::Call(call) => Some((call.method, call.node.clone())),
        _ => None,
    });
    for (site, (when, word)) in iproduct!(&calls, [(When::Before, "before"), (When::After, "after")]) {
        let (place, mut fault) = (format!("{word} {} #{}", site.at, site.earlier + 1), Fault::on(site.at));
        (fault.skip, fault.when) = (Some(site.skip), Some(when));
        all.extend(ERRORS.map(|code| {
            let mut error = fault.clone().error(code);
            // The attacher's first retry comes at once, so the controller sees only an error that outlasts it.
            error.times = (site.at == Method::ControllerPublishVolume).then_some(Times::Count(2));
            let rule = (site.rule_at, Step::Fault(Box::new(error)));
            Mishap { label: format!("{code:?} {place}"), rule, kill: (site.step, Vec::new()) }
        }));
        all.extend(site.kills(Step::Fault(Box::new(fault.hold(GATE))), &place));
    }
    for point in PausePoint::ALL {
        for site in arrivals(player, file, *point)? {
            let mut pause = Pause::new(*point, GATE);
            pause.skip = Some(site.skip);
            all.extend(site.kills(Step::Pause(pause), &format!("at {point} #{}", site.earlier + 1)));
        }
    }
    Ok(all)
}

/// A pause point shows in the trace only when a rule stops there, so one does, for no time at all.
fn arrivals(player: &Player, file: &ScenarioFile, point: PausePoint) -> Result<Vec<Site<&'static str>>, StartError> {
    let mut pause = Pause::new(point, GATE);
    (pause.times, pause.delay, pause.hold) = (Some(Times::Always), Some(Span::default()), None);
    let always_holds = Condition { event: Some("Started".into()), at_least: Some(0), ..Condition::default() };
    let (probe, filler) = (Step::Pause(pause), Step::Expect(Box::new(always_holds)));
    let mut probed = ScenarioFile { steps: Vec::new(), ..file.clone() };
    for (index, own) in file.steps.iter().enumerate() {
        let is_cleared = index == 0 || matches!(file.steps[index - 1], Step::ClearFaults(()));
        probed.steps.extend([if is_cleared { probe.clone() } else { filler.clone() }, own.clone()]);
    }
    Ok(sites(file, play::leniently(player, probed)?.judgement, 1, |entry| match (&entry.record, entry.effect()?) {
        (Record::Fault { node, .. }, Effect::Pause(at)) if at == point.name() => Some((at, node.clone()?)),
        _ => None,
    }))
}

/// The arrivals during the steps, in a run that had `padding` steps of ours in front of each of the scenario's.
fn sites<T: Copy + Ord>(
    file: &ScenarioFile,
    run: Option<Judgement>,
    padding: usize,
    arrival: impl Fn(&Entry) -> Option<(T, String)>,
) -> Vec<Site<T>> {
    let (mut sites, mut current, mut rule_at) = (Vec::new(), None, 0);
    let mut counts = BTreeMap::<T, (usize, u32)>::new();
    for entry in run.iter().flat_map(|run| &run.entries) {
        match &entry.record {
            Record::Settle => break,
            Record::Step { index, .. } => {
                let own = *current.insert((index - 1) / (padding + 1));
                if matches!(file.steps[own], Step::ClearFaults(())) {
                    rule_at = own + 1;
                    counts.values_mut().for_each(|(_, since_cleared)| *since_cleared = 0);
                }
            }
            _ => {
                let Some((step, (at, node))) = current.zip(arrival(entry)) else { continue };
                let (earlier, skip) = *counts.entry(at).or_default();
                counts.insert(at, (earlier + 1, skip + 1));
                let driver = if let Record::Call(call) = &entry.record {
                    call.driver.as_deref().map(String::from)
                } else {
                    None
                };
                sites.push(Site { at, node, driver, earlier, skip, rule_at, step });
            }
        }
    }
    sites
}

impl<T> Site<T> {
    /// `rule` holds this arrival at the gate.
    fn kills(&self, rule: Step, place: &str) -> [Mishap; 3] {
        let node = || Some(self.node.clone());
        let kills = [
            ("kubelet kill", Step::RestartKubelet(node())),
            ("driver kill", Step::RestartDriver(Plugin::named(node(), self.driver.clone()))),
            ("power cut", Step::Reboot(PowerCut::of(node(), None))),
        ];
        kills.map(|(name, kill)| {
            let held = Step::Await(Box::new(Condition { held: Some(GATE.into()), ..Condition::default() }));
            let kill = (self.step, vec![held, kill, Step::Release(GATE.into())]);
            Mishap { label: format!("{name} {place}"), rule: (self.rule_at, rule.clone()), kill }
        })
    }
}

impl Mishap {
    pub fn insert_into(&self, mut file: ScenarioFile) -> ScenarioFile {
        file.steps.splice(self.kill.0..self.kill.0, self.kill.1.iter().cloned());
        file.steps.insert(self.rule.0, self.rule.1.clone());
        file
    }
}
