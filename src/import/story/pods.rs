//! When each pod came, and how it went.

use std::collections::BTreeSet;

use csilab_proto::Method;
use serde_json::json;

use super::plan::{Moment, Rank};
use super::{Story, Teller};
use crate::import::cast::Subject;
use crate::import::fact::{At, Fact, Kind, Source};
use crate::import::failure::Failure;
use crate::import::time::{MILLISECOND, SECOND, Time, span};

/// From a pod's deletion to its first unmount, if its containers stop at once.
const REACTION: Time = 200 * MILLISECOND;
/// How long the kubelet waits for a pod's volumes before it says so.
const PATIENCE: Time = 123 * SECOND;

pub(super) struct Stay {
    pub node: usize,
    pub volumes: BTreeSet<usize>,
    pub arrival: At,
    /// Whether it had its volumes before the log began.
    pub was_there: bool,
    /// The first sign in each life that its containers could start.
    pub running: Vec<At>,
    /// The last time that the kubelet gave up waiting for its volumes.
    pub waiting: Option<At>,
    pub departures: Vec<(At, Departure)>,
    /// The life before whose start it went.
    pub left_while_down: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Departure {
    Deleted,
    /// And its containers took this long to stop.
    Lingered(Time),
    Forced,
    /// A new kubelet has not taken it on.
    Missing,
    /// Its containers ended, with no deletion.
    Ended,
    /// Either of the two.
    Unexplained,
}

impl Departure {
    fn frees_the_name(self) -> bool {
        matches!(self, Departure::Forced | Departure::Missing)
    }
}

impl Stay {
    pub fn left(&self) -> Time {
        self.departures.first().map_or(Time::MAX, |(at, _)| at.time)
    }

    /// The pod that a volume must have had, which is first seen as it is unstaged.
    pub fn implied(node: usize, volume: usize, at: &At, beginning: Time) -> Stay {
        let departures = vec![(at.moved_to(at.time - REACTION), Departure::Unexplained)];
        let (volumes, arrival) = ([volume].into(), at.moved_to(beginning));
        Stay {
            node,
            volumes,
            arrival,
            was_there: true,
            running: Vec::new(),
            waiting: None,
            departures,
            left_while_down: None,
        }
    }
}

fn method_of(fact: &Fact) -> Option<Method> {
    match &fact.kind {
        Kind::Began(method) | Kind::Called(method) | Kind::Succeeded(method) => Some(*method),
        Kind::Failed(failure) => failure.method,
        _ => None,
    }
}

fn is_tear_down(fact: &Fact) -> bool {
    fact.kind == Kind::PodLetGo || method_of(fact) == Some(Method::NodeUnpublishVolume)
}

fn is_set_up(fact: &Fact) -> bool {
    matches!(fact.kind, Kind::Wanted | Kind::AwaitsAttach)
        || matches!(method_of(fact), Some(Method::NodeStageVolume | Method::NodePublishVolume))
}

impl Story<'_> {
    /// `facts` are the pod's own, of which there is at least one.
    pub(super) fn stay(&self, facts: &[(&Fact, &Subject)]) -> Stay {
        let (first, node) = (facts[0].0, facts[0].1.node.unwrap_or(0));
        let life_of = |fact: &Fact| self.life_at(node, fact.at.time);
        let is_late = matches!(first.kind, Kind::PodDeleted | Kind::PodRemoved)
            || is_tear_down(first)
            || matches!(method_of(first), Some(Method::NodeExpandVolume | Method::NodeUnstageVolume));
        let (volumes, life): (BTreeSet<_>, _) =
            (facts.iter().filter_map(|(_, it)| it.volume).collect(), &self.nodes[node].lives[life_of(first)]);
        let of_volumes = || {
            let own = self
                .facts()
                .filter(|(_, it)| it.node == Some(node) && it.volume.is_some_and(|it| volumes.contains(&it)));
            own.map(|(fact, _)| fact).filter(|fact| life_of(fact) == life_of(first))
        };
        // A volume that a kubelet finds on the disk needs no check of its attachment.
        let is_early =
            life.plugins_from.is_some_and(|from| first.at.time < from + 10 * SECOND) && !self.nodes[node].shows.pods;
        let is_unchecked =
            is_early && of_volumes().any(is_set_up) && of_volumes().all(|fact| fact.kind != Kind::Wanted);
        let is_found =
            is_unchecked || facts.iter().any(|(fact, _)| fact.kind == Kind::Found && life_of(fact) == life_of(first));
        // At verbosity 0 a pod that shares a staged volume may have no line until it goes.
        let is_stage =
            |fact: &&Fact| fact.kind == Kind::Succeeded(Method::NodeStageVolume) && fact.at.time < first.at.time;
        let staged = of_volumes()
            .filter(is_stage)
            .last()
            .filter(|_| is_late && of_volumes().any(|fact| fact.kind == Kind::Wanted));
        // An event's holder of a volume may have been seen to arrive.
        let was_there = staged.is_none()
            && (is_late || (is_found && !(first.source == Source::Event && first.kind == Kind::PodAdded)));
        let waits = || {
            facts.iter().filter(|(fact, _)| fact.failure().is_some_and(Failure::is_of_a_wait)).map(|(fact, _)| &fact.at)
        };
        let waiting = waits().next_back().cloned();
        let arrival = first.at.moved_to(match (staged, &first.kind) {
            _ if was_there => self.beginning,
            (Some(staged), _) => (staged.at.time + 2).min(first.at.time - 2),
            _ if waits().any(|at| at.time == first.at.time) => {
                (first.at.time - PATIENCE).max(life.began().saturating_add(1))
            }
            (_, Kind::PodRunning) => (first.at.time - 2 * SECOND).max(life.began().saturating_add(1)),
            _ => first.at.time - 1,
        });
        let mut running: Vec<At> =
            facts.iter().filter(|(fact, _)| fact.kind == Kind::PodRunning).map(|(fact, _)| fact.at.clone()).collect();
        running.dedup_by_key(|at| self.life_at(node, at.time));

        let mut stay =
            Stay { node, volumes, arrival, was_there, running, waiting, departures: Vec::new(), left_while_down: None };
        self.find_departures(&mut stay, &Vec::from_iter(facts.iter().map(|(fact, _)| *fact)));
        stay
    }

    fn find_departures(&self, stay: &mut Stay, facts: &[&Fact]) {
        let (node, life_of) = (&self.nodes[stay.node], |at: &At| self.life_at(stay.node, at.time));
        let find = |kind| facts.iter().find(|fact| fact.kind == kind).map(|fact| &fact.at);
        let (deleted, removed) = (find(Kind::PodDeleted).or(find(Kind::PodRemoved)), find(Kind::PodRemoved));
        // A tear-down that a new set-up follows was the kubelet's own idea.
        let is_fresh =
            |fact: &&&Fact| matches!(fact.kind, Kind::Wanted | Kind::Attached | Kind::Began(Method::NodePublishVolume));
        let wanted = facts.iter().rfind(is_fresh).map_or(Time::MIN, |fact| fact.at.time - SECOND);
        let let_go = facts.iter().find(|fact| is_tear_down(fact) && fact.at.time > wanted).map(|fact| &fact.at);
        let last_before = |at: &At| {
            facts
                .iter()
                .rfind(|fact| fact.at.time < at.time && !is_tear_down(fact) && fact.kind != Kind::PodDeleted)
                .map_or(stay.arrival.time, |fact| fact.at.time)
        };
        let shortly_before = |at: &At| {
            at.moved_to((at.time - REACTION).max(last_before(at)).max(stay.arrival.time + 1).min(at.time - 1))
        };
        let has_run = stay.was_there || !stay.running.is_empty();
        let mut departures = Vec::new();
        match (let_go, deleted) {
            (Some(at), _) if deleted.is_none_or(|deleted| deleted.time > at.time) => {
                let (life, began) = (life_of(at), node.lives[life_of(at)].began());
                let in_life =
                    |test: fn(&Fact) -> bool| facts.iter().any(|fact| life_of(&fact.at) == life && test(fact));
                // At verbosity 0 these are set up again without a line, so only the time can tell.
                let mut volumes = stay.volumes.iter().map(|it| &self.cast.volumes[*it]);
                let is_silent = !node.shows.mounts && volumes.all(|it| it.is_block || it.is_inline());
                // A new kubelet logs no deletion of a pod that was deleted while it was down.
                let is_inherited = stay.arrival.time < began && at.time - began < 120 * SECOND;
                if is_inherited && !in_life(is_set_up) && (!is_silent || at.time - began < 4 * SECOND) {
                    let is_added = in_life(|fact| fact.kind == Kind::PodAdded);
                    departures.push((
                        at.moved_to(began - 2),
                        if is_added { Departure::Unexplained } else { Departure::Missing },
                    ));
                    stay.left_while_down = Some(life);
                } else if node.shows.pods
                    && !is_inherited
                    && has_run
                    && find(Kind::PodAdded).is_some()
                    && deleted.is_none_or(|it| it.time > at.time + SECOND)
                {
                    departures.push((shortly_before(at), Departure::Ended));
                    departures.extend(deleted.map(|at| (at.clone(), Departure::Deleted)));
                } else {
                    departures.push((shortly_before(at), Departure::Unexplained));
                }
            }
            (Some(at), Some(deleted))
                if has_run
                    && at.time - deleted.time > 3 * SECOND
                    && life_of(at) == life_of(deleted)
                    && last_before(at) < deleted.time =>
            {
                departures.push((deleted.moved_to(at.time - REACTION), Departure::Lingered(at.time - deleted.time)));
            }
            (_, deleted) => departures.extend(deleted.map(|at| (at.clone(), Departure::Deleted))),
        }
        // The kubelet lets the object go only when the volumes have gone.
        let unmounted = facts.iter().rfind(|fact| method_of(fact) == Some(Method::NodeUnpublishVolume));
        let is_forced = |removed: &&At| {
            unmounted.is_some_and(|it| it.at.time > removed.time)
                || deleted.is_some_and(|it| removed.time - it.time < 30 * MILLISECOND)
        };
        if let Some(removed) = removed.filter(is_forced) {
            match departures.last_mut() {
                Some((at, how)) if removed.time - at.time < SECOND && *how != Departure::Ended => {
                    *how = Departure::Forced
                }
                _ => departures.push((removed.clone(), Departure::Forced)),
            }
        }
        stay.departures = departures;
    }

    /// A pod's name is free only when its object has gone.
    pub(super) fn make_way_for_namesakes(&mut self) {
        for new in 0..self.cast.pods.len() {
            let Some(old) = self.namesake_before(new) else { continue };
            let arrival = self.stays[new].arrival.clone();
            let is_busy = self.facts().any(|(fact, subject)| {
                subject.pod == Some(old) && fact.at.time > arrival.time && method_of(fact).is_some()
            });
            let departures = &mut self.stays[old].departures;
            departures.retain(|(at, _)| at.time < arrival.time);
            match departures.last() {
                Some((_, how)) if how.frees_the_name() => {}
                Some((_, how)) if !is_busy && *how != Departure::Ended => {}
                _ => departures.push((arrival.moved_to(arrival.time - 1), Departure::Forced)),
            }
        }
    }

    pub(super) fn namesake_before(&self, pod: usize) -> Option<usize> {
        let name = self.cast.pods.get(pod)?.full()?;
        let earlier =
            (0..self.cast.pods.len()).filter(|it| self.stays[*it].arrival.time < self.stays[pod].arrival.time);
        earlier
            .filter(|it| self.cast.pods[*it].full().as_ref() == Some(&name))
            .max_by_key(|it| self.stays[*it].arrival.time)
    }
}

impl Teller<'_> {
    pub(super) fn tell_pod(&mut self, pod: usize) {
        let (stay, name) = (&self.story.stays[pod], self.names.pods[pod].clone());
        let (force, is) =
            (json!({"deletePod": {"name": name, "force": true}}), |state: &str| json!({"pod": name, "is": state}));
        if self
            .story
            .namesake_before(pod)
            .is_some_and(|old| self.story.stays[old].departures.iter().all(|(_, how)| !how.frees_the_name()))
        {
            self.moments.push(
                Moment::wait(&stay.arrival, is("Gone"), "the earlier pod of this name has gone").or_else(force.clone()),
            );
        }
        let (spec, origin) = self.names.specs[pod].clone();
        let words = if stay.was_there { "the pod was there before; since when is unknown" } else { "the pod arrives" };
        let words = origin.map_or(words.into(), |origin| format!("{words}; its spec is from {origin}"));
        self.moments.push(Moment::new(&stay.arrival, Rank::Act, json!({"createPod": spec}), words));
        let running = if stay.was_there {
            Some(stay.arrival.moved_to(stay.arrival.time + SECOND))
        } else {
            stay.running.first().cloned()
        };
        if let Some(at) = running.filter(|at| at.time < stay.left()) {
            let words = if stay.was_there { "it had its volumes by then" } else { "the pod has started" };
            self.moments.push(Moment::wait(&at, is("Running"), words).completing(pod));
        }
        let waiting = stay.waiting.as_ref().filter(|at| at.time < stay.left());
        self.moments.extend(waiting.map(|at| {
            Moment::new(at, Rank::Act, json!({"expect": is("Pending")}), "the pod still waits for its volumes")
        }));
        for (at, how) in &stay.departures {
            let step = match how {
                _ if how.frees_the_name() => force.clone(),
                Departure::Ended => json!({"exitContainer": name}),
                _ => json!({"deletePod": name}),
            };
            let words = match how {
                Departure::Deleted => "the pod is deleted",
                Departure::Lingered(time) => {
                    &format!("the pod is deleted; the step stands {} later, as its containers stop", span(*time))
                }
                Departure::Forced => "the pod's object has gone before the kubelet is done with it",
                Departure::Missing => "the new kubelet does not take the pod on; when and how it went is unknown",
                Departure::Ended => "the pod ends, and has not been deleted; why is unknown",
                Departure::Unexplained => "the pod is torn down; whether it was deleted or has ended is unknown",
            };
            let at = at.moved_to(at.time.max(stay.arrival.time + 1));
            self.moments.push(Moment::new(&at, Rank::Act, step, words).or_else(json!({"deletePod": name})));
        }
    }
}
