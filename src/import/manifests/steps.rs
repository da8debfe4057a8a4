//! Writes the claims and the steps, each with the place that it comes from.

use std::collections::BTreeSet;
use std::time::Duration;

use csilab_sim::Span;

use super::Importer;
use super::account::Remark;
use super::order::Action;
use super::unit::{Ending, Shape, Unit};
use crate::scenario::{Condition, DeploymentSpec, Exit, PodSpec, Shorthand, State, StatefulSetSpec, Step, VolumeSpec};

/// How long a scenario watches what cannot come.
const WATCH: Option<Span> = Some(Span(Duration::from_secs(60)));

fn pod_is(name: &str, state: State) -> Condition {
    Condition { pod: Some(name.into()), is: Some(state), ..Condition::default() }
}

fn claim_is(name: &str, state: State) -> Condition {
    Condition { claim: Some(name.into()), is: Some(state), ..Condition::default() }
}

impl Importer<'_> {
    pub(super) fn write_steps(&mut self, actions: &[Action]) {
        let units =
            actions.iter().filter_map(|action| if let Action::Start(unit) = action { Some(unit) } else { None });
        let used = BTreeSet::from_iter(units.flat_map(|unit| unit.claims()).chain(self.sources()).cloned());
        for (name, claim) in self.claims.iter().filter(|(_, claim)| claim.is_set_up()) {
            self.draft.file.volumes.insert(name.clone(), Some(claim.spec.clone()));
            self.draft.comments.insert(("volumes", name.clone()), claim.comment.clone());
            match claim.waits {
                _ if used.contains(name) => {}
                true => self.draft.push(
                    Step::Expect(Box::new(claim_is(name, State::Pending))),
                    format!("{} waits for a pod, and none uses it", claim.comment),
                ),
                false => self.draft.push(
                    Step::Await(Box::new(claim_is(name, State::Bound))),
                    format!("{}, which no pod uses", claim.comment),
                ),
            }
        }
        for action in actions {
            match action {
                Action::Claim(name) => self.write_claim(name),
                Action::Snapshot(name) => {
                    let snapshot = &self.snapshots[name];
                    let ready =
                        Condition { snapshot: Some(name.clone()), is: Some(State::Ready), ..Condition::default() };
                    self.draft.push(Step::CreateSnapshot(snapshot.spec.clone()), snapshot.comment.clone());
                    self.draft.push(Step::Await(Box::new(ready)), snapshot.comment.clone());
                }
                Action::Start(unit) => self.write_unit(unit),
            }
        }
    }

    fn write_claim(&mut self, name: &str) {
        let claim = &self.claims[name];
        let spec = VolumeSpec { name: Some(name.into()), ..claim.spec.clone() };
        self.draft.push(Step::CreateClaim(Box::new(Shorthand(spec))), claim.comment.clone());
        if let Some(cause) = &claim.obstacle {
            self.account.say(Remark::Stuck, &claim.comment, format!("it stays Pending: {cause}"));
            let bound = Condition { during: WATCH, ..claim_is(name, State::Bound) };
            self.draft.push(Step::Never(Box::new(bound)), format!("{} stays Pending: {cause}", claim.comment));
        } else if !claim.waits {
            self.draft.push(Step::Await(Box::new(claim_is(name, State::Bound))), claim.comment.clone());
        }
    }

    fn write_unit(&mut self, unit: &Unit) {
        let (name, template) = (unit.name.clone(), unit.pod.clone());
        let mut steps = Vec::new();
        match &unit.shape {
            Shape::Pods(ending) => steps = pod_steps(unit, *ending),
            Shape::StatefulSet(set) => steps.push(Step::CreateStatefulSet(Box::new(StatefulSetSpec {
                name,
                volume_claim_templates: unit.claim_templates.clone(),
                template: Some(template),
                ..*set.clone()
            }))),
            Shape::Deployment(it) => {
                steps.push(Step::CreateDeployment(Box::new(DeploymentSpec { name, template, ..*it.clone() })))
            }
        }
        let workload = Condition { workload: Some(unit.name.clone()), ..Condition::default() };
        let is_workload = !matches!(unit.shape, Shape::Pods(_));
        match unit.ready {
            _ if !is_workload => {}
            _ if unit.obstacle.is_none() => {
                steps.push(Step::Await(Box::new(Condition { is: Some(State::Ready), ..workload.clone() })))
            }
            0 => {}
            ready => steps.push(Step::Await(Box::new(Condition { ready: Some(ready), ..workload.clone() }))),
        }
        steps.into_iter().for_each(|step| self.draft.push(step, unit.source.clone()));

        let (Some(cause), Some(next)) = (&unit.obstacle, unit.members.get(unit.ready)) else { return };
        let text = match unit.ready {
            0 => cause.clone(),
            ready => format!("only {ready} of its {} pods can: {cause}", unit.members.len()),
        };
        self.account.say(Remark::Stuck, &unit.source, &text);
        let more = match is_workload {
            true => Condition { ready: Some(unit.ready + 1), ..workload },
            false if unit.ends() && unit.ready > 0 => return,
            false => pod_is(&next.name, State::Running),
        };
        self.draft.push(
            Step::Never(Box::new(Condition { during: WATCH, ..more })),
            format!("{} cannot run: {text}", unit.source),
        );
    }
}

fn pod_steps(unit: &Unit, ending: Option<Ending>) -> Vec<Step> {
    // Of pods that end, one that had to wait would then run after all.
    let count = if ending.is_some() && unit.ready > 0 { unit.ready } else { unit.members.len() };
    let scheduled = unit.pod.node.is_none().then_some(true);
    let created =
        unit.members[..count].iter().map(|it| PodSpec { name: it.name.clone(), scheduled, ..unit.pod.clone() });
    let (mut steps, running) = (Vec::from_iter(created.map(Step::CreatePod)), &unit.members[..unit.ready]);
    steps.extend(running.iter().map(|member| Step::Await(Box::new(pod_is(&member.name, State::Running)))));
    for name in running.iter().map(|member| &member.name) {
        let (code, state) = match ending {
            None => break,
            Some(Ending::Deletion) => {
                steps.extend([Step::delete_pod(name, None), Step::Await(Box::new(pod_is(name, State::Gone)))]);
                continue;
            }
            Some(Ending::Success) => (None, State::Succeeded),
            Some(Ending::Failure) => (Some(1), State::Failed),
        };
        for container in &unit.pod.containers {
            let container = (unit.pod.containers.len() > 1).then(|| container.name.clone());
            steps.push(Step::ExitContainer(Shorthand(Exit { name: name.clone(), container, code })));
        }
        steps.push(Step::Await(Box::new(pod_is(name, state))));
    }
    steps
}
