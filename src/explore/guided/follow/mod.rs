//! Follows each volume's abstract state through a trace, and notes each transition with its moment.
//!
//! It reads what the cluster did, and nothing that the judge made of it.

mod steps;
mod volume;

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use csilab_cluster::names;
use csilab_cluster::objects::AccessMode;
use csilab_proto::{Code, Method};
use csilab_sim::trace::{Actor, Call, Effect, Entry, Phase, Record};

use self::volume::{OnNode, Volume, parts_of};
use super::reach::Goal;
use super::state::{Answer, Event, Kind, Life, Mounting, Open, Part, Provisioning};
use crate::explore::side::Side;
use crate::explore::workload::Moment;
use crate::scenario::{ScenarioFile, Step, VolumeSpec};

/// A step takes about as long to play as this many records.
const RECORDS_FOR_A_STEP: usize = 4;
/// Further ones are not followed, since each event on a node is one for all its volumes.
const MOST_VOLUMES: usize = 16;

/// An arrival in a state.
pub(super) struct Transition {
    /// Of that state, and of the fault or the failure that came in it.
    pub key: u64,
    pub moment: Moment,
    /// Of playing the run up to here.
    pub cost: usize,
}

/// What a run reached.
#[derive(Default)]
pub(super) struct Coverage {
    /// The first of each, until the run began to settle: no step can follow a later one.
    pub transitions: Vec<Transition>,
    pub goals: BTreeSet<Goal>,
}

struct Follower<'a> {
    file: &'a ScenarioFile,
    nodes: Vec<String>,
    volumes: Vec<Volume>,
    /// By each name that a volume goes by.
    numbers: BTreeMap<String, usize>,
    /// How a volume that nothing has touched yet finds each node.
    untouched: Vec<OnNode>,
    /// The claim that the next `CreateVolume` of an unknown name is for.
    provisioning: Option<usize>,
    /// The step in hand, and when it began.
    step: Option<(usize, Duration)>,
    now: (usize, Duration),
    seen: BTreeSet<u64>,
    coverage: Coverage,
}

/// Which volumes an event befalls, and on which nodes. None is all.
type Scope = (Option<usize>, Option<usize>);

pub(super) fn follow(file: &ScenarioFile, entries: &[Arc<Entry>]) -> Coverage {
    let mut untouched = OnNode::default();
    untouched.mounting.has_driver = file.driver_spec(0).registered != Some(false);
    untouched.attaching.attach_required = file.driver_spec(0).attach_required.or(Some(true));
    let mut follower = Follower {
        file,
        untouched: vec![untouched; file.nodes().len()],
        nodes: file.nodes(),
        volumes: Vec::new(),
        numbers: BTreeMap::new(),
        provisioning: None,
        step: None,
        now: Default::default(),
        seen: BTreeSet::new(),
        coverage: Coverage::default(),
    };
    for (name, spec) in &file.volumes {
        follower.add_claim(name, spec.as_ref().unwrap_or(&VolumeSpec::default()));
    }
    for (index, entry) in entries.iter().take_while(|entry| !matches!(entry.record, Record::Settle)).enumerate() {
        follower.now = (index, entry.t);
        follower.read(entry);
    }
    follower.coverage.goals.extend(entries.iter().filter_map(|entry| Goal::of_entry(entry)));
    follower.coverage
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl Follower<'_> {
    fn add(&mut self, name: &str, claim: Option<Arc<str>>, kind: Kind) -> Option<usize> {
        let number = Some(self.volumes.len()).filter(|number| *number < MOST_VOLUMES)?;
        let mut nodes = self.untouched.clone();
        nodes.iter_mut().for_each(|node| node.mounting.kind = kind);
        let storage = Provisioning { is_claimed: true, ..Provisioning::default() };
        self.volumes.push(Volume { claim, source: None, storage, nodes });
        self.numbers.insert(name.into(), number);
        self.coverage.goals.insert(Goal::Volume(kind));
        Some(number)
    }

    fn add_claim(&mut self, name: &str, spec: &VolumeSpec) -> Option<usize> {
        let kind = match (spec.local, spec.is_block()) {
            (Some(_), _) => Kind::Local,
            (None, true) => Kind::Block,
            (None, false) => Kind::Filesystem,
        };
        let number = self.add(name, Some(name.into()), kind)?;
        let volume = &mut self.volumes[number];
        volume.source = spec.clone_of.clone().or(spec.from_snapshot.clone());
        volume.storage.source = volume.source.as_ref().map(|_| true);
        let is_for_one_pod = spec.access_mode == Some(AccessMode::ReadWriteOncePod);
        volume.nodes.iter_mut().for_each(|node| node.mounting.is_for_one_pod = is_for_one_pod);
        Some(number)
    }

    /// A claim that no step has made is a controller's.
    fn claim(&mut self, name: &str) -> Option<usize> {
        self.numbers.get(name).copied().or_else(|| self.add_claim(name, &VolumeSpec::default()))
    }

    fn node(&self, name: Option<&str>) -> Option<usize> {
        Some(self.nodes.iter().position(|node| Some(node.as_str()) == name).unwrap_or(0))
    }

    fn read(&mut self, entry: &Entry) {
        match &entry.record {
            Record::Step { index, .. } => {
                self.step = Some((index - 1, entry.t));
                self.file.steps.get(index - 1).into_iter().for_each(|step| self.read_step(step));
            }
            Record::Volume { name, pv, handle } => {
                let Some(number) = self.claim(name) else { return };
                self.numbers.extend([Some(pv), handle.as_ref()].into_iter().flatten().map(|id| (id.clone(), number)));
            }
            Record::ClaimEvent { claim, reason: "Provisioning", .. } => self.provisioning = self.claim(claim),
            Record::Pod { name, uid, node } => self.add_pod(name, uid, node),
            Record::PodDeletion { name, gone: false, .. } => self.remove_pod(name, Event::Other),
            Record::Call(call) => {
                self.read_call(call, Event::Call(call.method), |open, _| *open = Some((call.method, false)));
            }
            Record::Work(work) if work.code == Code::OK => self.read_work(&work.call),
            Record::Reply(reply) => {
                let (method, answer) = (reply.call.method, Answer::of(reply.code, reply.abandoned));
                self.read_call(&reply.call, Event::Reply(method, answer), |open, part| {
                    *open = None;
                    part.into_iter().for_each(|(part, makes)| part.hear(makes, answer));
                });
            }
            Record::Operation(failure) => {
                let inline = || self.numbers.get(&names::inline_handle(failure.uid.as_ref()?, &failure.volume));
                let Some(volume) = self.numbers.get(&failure.volume).or_else(inline).copied() else { return };
                let is_detach = failure.kind == Some(Phase::Detach);
                let side = if is_detach { Side::Attaching } else { Side::Mounting };
                self.happen(
                    (Some(volume), self.node(Some(&failure.node))),
                    side,
                    Event::Failure(failure.phase),
                    |_| {},
                );
            }
            Record::Fault { node, by, subject, effect } => {
                let scope = (None, node.as_ref().and_then(|node| self.node(Some(node))));
                if entry.effect() == Some(Effect::CacheLags) {
                    let lag = Some((*by as u8, hash(subject) as u8));
                    self.change_nodes(scope.1, Side::Attaching, Event::Other, |node| node.attaching.lag = lag);
                } else {
                    self.happen(scope, Side::of_actor(*by), Event::Fault(effect), |_| {});
                }
            }
            Record::Readiness { node, ready } => {
                let change = |node: &mut OnNode| node.attaching.is_node_lost = !ready;
                self.change_nodes(self.node(Some(node)), Side::Attaching, Event::Other, change);
            }
            // A local volume has no calls.
            Record::Mount { node, by: Actor::Kubelet, path, .. }
            | Record::Unmount { node, by: Actor::Kubelet, path } => {
                let is_local = |number: &&usize| self.volumes[**number].nodes[0].mounting.kind == Kind::Local;
                let Some(&volume) = path.rsplit('/').take(2).find_map(|it| self.numbers.get(it)).filter(is_local)
                else {
                    return;
                };
                let (exists, is_a_pods) = (matches!(entry.record, Record::Mount { .. }), path.contains("/pods/"));
                self.happen((Some(volume), self.node(Some(node))), Side::Mounting, Event::Other, |(_, node)| {
                    let Mounting { stage, publish, .. } = &mut node.mounting;
                    if is_a_pods { publish } else { stage }.exists = exists;
                });
            }
            _ => {}
        }
    }

    fn add_pod(&mut self, name: &str, uid: &str, node: &str) {
        let is_its = |step: &&Step| match step {
            Step::CreatePod(pod) => pod.name == name,
            other => other.workload().is_some_and(|own| names::numbered(name).is_some_and(|(it, _)| it == own)),
        };
        let Some(step) = self.file.steps.iter().find(is_its) else { return };
        let mut volumes = Vec::new();
        for usage in step.pod().into_iter().flat_map(|pod| &pod.volumes) {
            volumes.extend(match usage.claim_in(name) {
                Some(claim) => self.claim(&claim),
                None => self.add(&names::inline_handle(uid, &usage.name), None, Kind::Inline),
            });
        }
        if let (Step::CreateStatefulSet(set), Some((_, number))) = (step, names::numbered(name)) {
            let claims = set.volume_claim_templates.keys().map(|it| names::stateful_claim(&set.name, it, number));
            volumes.extend(claims.filter_map(|claim| self.claim(&claim)));
        }
        for volume in volumes {
            let add = |(_, node): (&mut _, &mut OnNode)| _ = node.pods.insert(name.into());
            self.happen((Some(volume), self.node(Some(node))), Side::Mounting, Event::Step("createPod"), add);
        }
    }

    fn remove_pod(&mut self, name: &str, event: Event<'_>) {
        for volume in 0..self.volumes.len() {
            if let Some(node) = self.volumes[volume].nodes.iter().position(|node| node.pods.contains(name)) {
                self.happen((Some(volume), Some(node)), Side::Mounting, event, |(_, node)| _ = node.pods.remove(name));
            }
        }
    }

    /// `change` gets the call's place among the open ones, and the part that it makes or removes.
    fn read_call(&mut self, call: &Call, event: Event<'_>, change: impl Fn(&mut Open, Option<(&mut Part, bool)>)) {
        let Some((side, scope)) = self.scope_of(call) else { return };
        self.happen(scope, side, event, |(storage, node)| {
            let (open, part) = parts_of(call.method, storage, node);
            change(open, part);
            // A restart is over for a volume once its caller has finished something. A stage is only half of that.
            let caller = match side {
                Side::Mounting => &mut node.mounting.kubelet,
                Side::Attaching => &mut node.attaching.controller,
                Side::Provisioning => &mut storage.sidecars,
            };
            if matches!(event, Event::Reply(method, Answer::Ok) if method != Method::NodeStageVolume) {
                *caller = Life::First;
            }
        });
    }

    /// The answer mostly follows in the same instant, so this is no transition of its own.
    fn read_work(&mut self, call: &Call) {
        let Some((_, (Some(volume), Some(node)))) = self.scope_of(call) else { return };
        let Volume { storage, nodes, .. } = &mut self.volumes[volume];
        let (node, target) = (&mut nodes[node], call.method.path_in(call.request.bytes()).unwrap_or_default());
        match call.method {
            Method::NodePublishVolume => _ = node.targets.insert(target.into()),
            Method::NodeUnpublishVolume => _ = node.targets.remove(target),
            _ => {}
        }
        let is_published = !node.targets.is_empty();
        let (open, part) = parts_of(call.method, storage, node);
        *open = Some((call.method, true));
        part.into_iter().for_each(|(part, makes)| part.exists = makes);
        node.mounting.publish.exists = is_published;
    }

    fn scope_of(&mut self, call: &Call) -> Option<(Side, Scope)> {
        let (side, id) = (Side::of(call.method)?, call.volume.as_ref()?);
        if call.method == Method::CreateVolume && !self.numbers.contains_key(id) {
            self.numbers.insert(id.clone(), self.provisioning?);
        }
        let node = self.node(Some(&call.node).filter(|_| side != Side::Provisioning).map(String::as_str));
        Some((side, (Some(*self.numbers.get(id)?), node)))
    }

    /// For a change that later volumes find too.
    fn change_nodes(&mut self, node: Option<usize>, side: Side, event: Event<'_>, change: impl Fn(&mut OnNode)) {
        let chosen = self.untouched.iter_mut().enumerate().filter(|(number, _)| node.is_none_or(|it| it == *number));
        chosen.for_each(|(_, node)| change(node));
        self.happen((None, node), side, event, |(_, node)| change(node));
    }

    /// Notes a transition on the event's own side, and on each other that it changes.
    fn happen(
        &mut self,
        scope: Scope,
        side: Side,
        event: Event<'_>,
        change: impl Fn((&mut Provisioning, &mut OnNode)),
    ) {
        let range = |one: Option<usize>, count| one.map_or(0..count, |one| one..one + 1);
        for number in range(scope.0, self.volumes.len()) {
            for node in range(scope.1, self.nodes.len()) {
                let volume = &mut self.volumes[number];
                let before = volume.sides(node);
                volume.nodes[node].is_touched |= scope.0.is_some();
                change((&mut volume.storage, &mut volume.nodes[node]));
                let (after, is_there) = (volume.sides(node), node == 0 || volume.nodes[node].is_touched);
                let changes = [before.0 != after.0, before.1 != after.1, before.2 != after.2];
                for own in Side::ALL.into_iter().filter(|own| is_there && (*own == side || changes[*own as usize])) {
                    let state = match own {
                        Side::Mounting => hash((own, after.0)),
                        Side::Attaching => hash((own, after.1)),
                        Side::Provisioning => hash((own, after.2)),
                    };
                    // A call or a kill shows in the state that it leads to. These may leave no mark there.
                    let mishap = Some(event).filter(|it| matches!(it, Event::Fault(_) | Event::Failure(_)));
                    self.note(own, hash((state, mishap)), (number, node), event);
                }
            }
        }
    }

    fn note(&mut self, side: Side, key: u64, (volume, node): (usize, usize), event: Event<'_>) {
        let (Some((step, began)), (records, now)) = (self.step, self.now) else { return };
        if !self.seen.insert(key) {
            return;
        }
        let (call, instant) =
            (if let Event::Call(method) = event { Some(method) } else { None }, Duration::from_millis(1));
        let (step, offset) = match self.file.steps.get(step) {
            Some(Step::Sleep(_) | Step::Await(_) | Step::Never(_)) if call.is_some() => {
                (step, (now - began).saturating_sub(instant))
            }
            Some(Step::Sleep(_) | Step::Await(_) | Step::Never(_)) => (step, now - began + instant),
            _ => (step + 1, Duration::ZERO),
        };
        let moment = Moment { step, offset, call, side, claim: self.volumes[volume].claim.clone(), node };
        self.coverage.transitions.push(Transition { key, moment, cost: records + RECORDS_FOR_A_STEP * step });
    }
}
