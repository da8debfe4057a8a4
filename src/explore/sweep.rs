//! Every single mishap that can befall a scenario: each error class and each kill, at each call and pause point.

use std::collections::BTreeMap;

use csilab_nodeemu::PausePoint;
use csilab_sim::trace::Record;
use serde_json::{Value, json};

use super::play;
use crate::scenario::{ScenarioFile, Step};
use crate::{Outcome, Runner, StartError};

const GATE: &str = "sweep";
/// One of each class: Kubernetes tells only final errors from the others.
const ERRORS: [&str; 2] = ["Internal", "DeadlineExceeded"];
const KILLS: [(&str, &str); 3] =
    [("restartKubelet", "kubelet kill"), ("restartDriver", "driver kill"), ("reboot", "power cut")];

/// One mishap, as steps to put into the scenario.
pub(super) struct Mishap {
    pub label: String,
    rule: (usize, Step),
    /// They go in front of the step during which the rule strikes.
    kill: (usize, Vec<Step>),
}

/// One arrival at a call or a pause point.
struct Site {
    /// The method or the point.
    name: &'static str,
    node: String,
    /// How many came before it: in all, and since the last `clearFaults`.
    earlier: usize,
    skip: usize,
    /// The index just after that `clearFaults`. A rule put there comes before all others, and so sees every arrival.
    rule_at: usize,
    step: usize,
}

fn step(json: Value) -> Step {
    serde_json::from_value(json).expect("the sweep writes the scenario format")
}

/// Adds steps that delete the pods which the scenario leaves, so that their tear-down is swept too.
pub(super) fn with_tear_down(mut file: ScenarioFile) -> ScenarioFile {
    let mut left = Vec::new();
    for step in &file.steps {
        match step {
            Step::CreatePod(pod) => left.push(pod.name.clone()),
            Step::DeletePod(pod) => left.retain(|name| *name != pod.name),
            _ => {}
        }
    }
    file.steps.extend(left.iter().map(|pod| step(json!({"deletePod": pod}))));
    file.steps.push(step(json!({"sleep": "30s"})));
    file
}

pub(super) fn mishaps(runner: &Runner, file: &ScenarioFile) -> Result<Vec<Mishap>, StartError> {
    let mut all = Vec::new();
    let baseline = play::leniently(runner, file.clone())?.outcome;
    let calls = sites(file, baseline, 0, |record| match record {
        Record::Call(call) => Some((call.method.name(), call.node.clone())),
        _ => None,
    });
    for site in calls {
        for when in ["before", "after"] {
            let place = format!("{when} {} #{}", site.name, site.earlier + 1);
            let rule = json!({"call": site.name, "skip": site.skip, "when": when});
            all.extend(ERRORS.map(|code| {
                let mut fault = rule.clone();
                fault["error"] = code.into();
                let rule = (site.rule_at, step(json!({"fault": fault})));
                Mishap { label: format!("{code} {place}"), rule, kill: (site.step, Vec::new()) }
            }));
            all.extend(site.kills("fault", &rule, &place));
        }
    }
    for point in PausePoint::ALL {
        for site in arrivals(runner, file, *point)? {
            let place = format!("at {point} #{}", site.earlier + 1);
            all.extend(site.kills("pause", &json!({"at": point, "skip": site.skip}), &place));
        }
    }
    Ok(all)
}

/// A pause point shows in the trace only when a rule stops there, so one does, for no time at all.
fn arrivals(runner: &Runner, file: &ScenarioFile, point: PausePoint) -> Result<Vec<Site>, StartError> {
    let probe = step(json!({"pause": {"at": point, "times": "always", "delay": "0s"}}));
    let filler = step(json!({"expect": {"event": "Started", "atLeast": 0}}));
    let mut probed = ScenarioFile { steps: Vec::new(), ..file.clone() };
    for (index, own) in file.steps.iter().enumerate() {
        let is_cleared = index == 0 || matches!(file.steps[index - 1], Step::ClearFaults(()));
        probed.steps.extend([if is_cleared { probe.clone() } else { filler.clone() }, own.clone()]);
    }
    let effect = format!("pauses at {point}");
    Ok(sites(file, play::leniently(runner, probed)?.outcome, 1, |record| match record {
        Record::Fault { node, effect: seen, .. } if *seen == effect => Some((point.name(), node.clone()?)),
        _ => None,
    }))
}

/// The arrivals during the steps, in a run that had `padding` steps of ours in front of each of the scenario's.
fn sites(
    file: &ScenarioFile,
    outcome: Option<Outcome>,
    padding: usize,
    arrival: impl Fn(&Record) -> Option<(&'static str, String)>,
) -> Vec<Site> {
    let (mut sites, mut current, mut rule_at) = (Vec::new(), None, 0);
    let mut counts = BTreeMap::<&str, (usize, usize)>::new();
    for entry in outcome.iter().flat_map(Outcome::trace) {
        match &entry.record {
            Record::Settle => break,
            Record::Step { index, .. } => {
                let own = *current.insert((index - 1) / (padding + 1));
                if matches!(file.steps[own], Step::ClearFaults(())) {
                    rule_at = own + 1;
                    counts.values_mut().for_each(|(_, since_cleared)| *since_cleared = 0);
                }
            }
            record => {
                let Some((step, (name, node))) = current.zip(arrival(record)) else { continue };
                let (earlier, skip) = *counts.entry(name).or_default();
                counts.insert(name, (earlier + 1, skip + 1));
                sites.push(Site { name, node, earlier, skip, rule_at, step });
            }
        }
    }
    sites
}

impl Site {
    fn kills(&self, key: &str, rule: &Value, place: &str) -> [Mishap; 3] {
        let mut rule = rule.clone();
        rule["hold"] = GATE.into();
        KILLS.map(|(kill, name)| {
            let steps = [json!({"await": {"held": GATE}}), json!({kill: self.node}), json!({"release": GATE})];
            Mishap {
                label: format!("{name} {place}"),
                rule: (self.rule_at, step(json!({key: rule}))),
                kill: (self.step, steps.map(step).into()),
            }
        })
    }
}

impl Mishap {
    pub fn befall(&self, mut file: ScenarioFile) -> ScenarioFile {
        file.steps.splice(self.kill.0..self.kill.0, self.kill.1.iter().cloned());
        file.steps.insert(self.rule.0, self.rule.1.clone());
        file
    }
}
