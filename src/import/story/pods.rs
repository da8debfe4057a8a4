//! When each pod came, and how it went.

use std::collections::BTreeSet;

use csilab_proto::Method;
use serde_json::json;

use super::plan::{Moment, Rank};
use super::{Story, Teller};
use crate::import::cast::Subject;
use crate::import::fact::{At, Fact, Kind, Source};
use crate::import::time::{MILLISECOND, SECOND, Time, span};

/// From a pod's deletion to its first unmount, if its containers stop at once.
const REACTION: Time = 200 * MILLISECOND;

pub(super) struct Stay {
    pub node: usize,
    pub volumes: BTreeSet<usize>,
    pub arrival: At,
    /// Whether it had its volumes before the log began.
    pub was_there: bool,
    /// The first sign in each life that its containers could start.
    pub running: Vec<At>,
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
    /// Its containers ended, with no deletion.
    Ended,
    /// Either of the two.
    Unexplained,
}

impl Stay {
    pub fn left(&self) -> Time {
        self.departures.first().map_or(Time::MAX, |(at, _)| at.time)
    }

    /// The pod that a volume must have had, which is first seen as it is unstaged.
    pub fn implied(node: usize, volume: usize, at: &At, beginning: Time) -> Stay {
        let departures = vec![(at.moved_to(at.time - REACTION), Departure::Unexplained)];
        let (volumes, arrival) = ([volume].into(), at.moved_to(beginning));
        Stay { node, volumes, arrival, was_there: true, running: Vec::new(), departures, left_while_down: None }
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
            || method_of(first) == Some(Method::NodeExpandVolume);
        let is_found = facts.iter().any(|(fact, _)| fact.kind == Kind::Found && life_of(fact) == life_of(first));
        // An event's holder of a volume may have been seen to arrive.
        let was_there = is_late || (is_found && !(first.source == Source::Event && first.kind == Kind::PodAdded));
        let began = self.nodes[node].lives[life_of(first)].began();
        let arrival = first.at.moved_to(match first.kind {
            _ if was_there => self.beginning,
            Kind::PodRunning => (first.at.time - 2 * SECOND).max(began.saturating_add(1)),
            _ => first.at.time - 1,
        });
        let mut running: Vec<At> =
            facts.iter().filter(|(fact, _)| fact.kind == Kind::PodRunning).map(|(fact, _)| fact.at.clone()).collect();
        running.dedup_by_key(|at| self.life_at(node, at.time));
        let volumes = facts.iter().filter_map(|(_, subject)| subject.volume).collect();
        let mut stay =
            Stay { node, volumes, arrival, was_there, running, departures: Vec::new(), left_while_down: None };
        self.find_departures(&mut stay, &Vec::from_iter(facts.iter().map(|(fact, _)| *fact)));
        stay
    }

    fn find_departures(&self, stay: &mut Stay, facts: &[&Fact]) {
        let (node, life_of) = (&self.nodes[stay.node], |at: &At| self.life_at(stay.node, at.time));
        let find = |kind| facts.iter().find(|fact| fact.kind == kind).map(|fact| &fact.at);
        let (deleted, removed) = (find(Kind::PodDeleted).or(find(Kind::PodRemoved)), find(Kind::PodRemoved));
        // A tear-down that a new set-up follows was the kubelet's own idea.
        let is_fresh = |fact: &&&Fact| {
            matches!(fact.kind, Kind::Wanted | Kind::AwaitsAttach | Kind::Began(Method::NodePublishVolume))
        };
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
                // At verbosity 0 a raw block volume is set up again without a line, so only the time can tell.
                let is_silent = !node.shows.mounts && stay.volumes.iter().all(|it| self.cast.volumes[*it].is_block);
                if stay.arrival.time < began
                    && !in_life(is_set_up)
                    && at.time - began < if is_silent { 4 * SECOND } else { 120 * SECOND }
                {
                    let is_gone = node.shows.pods && !in_life(|fact| fact.kind == Kind::PodAdded);
                    departures.push((
                        at.moved_to(began - 2),
                        if is_gone { Departure::Forced } else { Departure::Unexplained },
                    ));
                    stay.left_while_down = Some(life);
                } else if node.shows.pods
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
                Some((_, Departure::Forced)) => {}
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
            .is_some_and(|old| self.story.stays[old].departures.iter().all(|(_, how)| *how != Departure::Forced))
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
        for (at, how) in &stay.departures {
            let delete = json!({"deletePod": name});
            let (step, words) = match how {
                Departure::Deleted => (delete, "the pod is deleted".into()),
                Departure::Lingered(time) => (delete, format!("the pod is deleted. The step stands {} later, when its containers have stopped", span(*time))),
                Departure::Forced => (force.clone(), "the pod's object has gone before the kubelet is done with it".into()),
                Departure::Ended => (json!({"exitContainer": name}), "the pod ends, and has not been deleted; why is unknown".into()),
                Departure::Unexplained => (delete, "the kubelet no longer wants the pod's volumes; whether it was deleted, by force or not, or has ended, is unknown".into()),
            };
            self.moments.push(Moment::new(at, Rank::Act, step, words).or_else(json!({"deletePod": name})));
        }
    }
}
