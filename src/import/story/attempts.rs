//! What the kubelet tried for one volume on one node, and how each try ended.

use std::collections::BTreeMap;

use csilab_proto::Method::{self, *};

use super::Story;
use crate::import::fact::{At, Fact, Kind};
use crate::import::failure::{Cause, Failure};
use crate::import::time::{MILLISECOND, SECOND, Time};

/// The kubelet's deadline for a call.
pub(super) const DEADLINE: Time = 120 * SECOND;
const FIRST_BACKOFF: Time = 500 * MILLISECOND;

pub(super) struct Track {
    pub node: usize,
    pub volume: usize,
    /// In the order of their ends.
    pub attempts: Vec<Attempt>,
}

#[derive(Clone)]
pub(super) struct Attempt {
    pub method: Method,
    pub pod: Option<usize>,
    pub start: Option<At>,
    pub end: At,
    pub outcome: Outcome,
    /// Whether it has no line, and only follows from others.
    pub is_implied: bool,
}

#[derive(Clone, PartialEq)]
pub(super) enum Outcome {
    Succeeded,
    Failed(Box<Failure>),
    /// Its `end` is its start.
    Unanswered,
}

impl Attempt {
    pub fn implied(method: Method, pod: Option<usize>, end: At) -> Attempt {
        Attempt { method, pod, start: None, end, outcome: Outcome::Succeeded, is_implied: true }
    }

    pub fn failure(&self) -> Option<&Failure> {
        if let Outcome::Failed(failure) = &self.outcome { Some(failure) } else { None }
    }

    pub fn cause(&self) -> Option<&Cause> {
        Some(&self.failure()?.cause)
    }

    /// Whether the driver got its call.
    pub fn is_call(&self) -> bool {
        self.failure().is_none_or(Failure::is_call)
    }

    pub fn is_set_up(&self) -> bool {
        matches!(self.method, NodeStageVolume | NodePublishVolume)
    }

    pub fn began(&self) -> Time {
        self.start.as_ref().unwrap_or(&self.end).time
    }

    /// When the next try is due.
    pub fn retry(&self) -> Option<Time> {
        Some(self.end.time + self.failure()?.backoff?)
    }
}

/// How the start of an attempt is known.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Sign {
    /// Its back-off has ended.
    Due,
    Began,
    Called,
}

struct Open {
    method: Method,
    pod: Option<usize>,
    at: At,
    sign: Sign,
}

struct Reading<'a> {
    story: &'a Story<'a>,
    track: Track,
    life: usize,
    is_staged: bool,
    /// A volume has one operation at a time, except that pods unpublish it side by side.
    open: BTreeMap<Option<usize>, Open>,
    /// The failures in a row of each.
    streaks: BTreeMap<Option<usize>, u32>,
}

fn lane(method: Method, pod: Option<usize>) -> Option<usize> {
    pod.filter(|_| method == NodeUnpublishVolume)
}

impl Story<'_> {
    pub(super) fn track<'a>(
        &self,
        node: usize,
        volume: usize,
        facts: impl Iterator<Item = (&'a Fact, Option<usize>)>,
    ) -> Track {
        let (track, open, streaks) = (Track { node, volume, attempts: Vec::new() }, BTreeMap::new(), BTreeMap::new());
        let mut reading = Reading { story: self, track, life: 0, is_staged: false, open, streaks };
        for (fact, pod) in facts {
            let life = self.life_at(node, fact.at.time);
            if life != reading.life {
                reading.end_life();
                reading.life = life;
            }
            reading.read(fact, pod);
        }
        reading.end_life();
        reading.track.attempts.sort_by_key(|attempt| attempt.end.time);
        reading.track
    }
}

impl Reading<'_> {
    fn read(&mut self, fact: &Fact, pod: Option<usize>) {
        let (story, at, volume) = (self.story, &fact.at, self.track.volume);
        let set_up = if self.is_staged || !story.stages(volume) { NodePublishVolume } else { NodeStageVolume };
        // What began before a line that was left out has had its end.
        self.open.retain(|_, open| Some(open.at.time) > fact.after_repeats);
        match &fact.kind {
            Kind::Wanted
                if !story.attaches(volume)
                    && !story.nodes[self.track.node].shows.mounts
                    && !self.open.contains_key(&None) =>
            {
                self.begin(set_up, pod, at, Sign::Began)
            }
            Kind::AwaitsAttach => _ = self.open.remove(&None),
            Kind::Began(method) => {
                // The line is written beside the operation, and so may come after its end.
                let is_same = |it: &&Attempt| {
                    it.pod == pod && (it.method == *method || (it.is_set_up() && *method == NodePublishVolume))
                };
                let is_over = self.track.attempts.iter().rev().take(8).find(is_same).is_some_and(|it| {
                    at.time - it.end.time < 90 * MILLISECOND && (it.method == *method || it.failure().is_some())
                });
                let is_open = self
                    .open
                    .get(&lane(*method, pod))
                    .is_some_and(|it| it.sign == Sign::Called && at.time - it.at.time < SECOND);
                if !is_over && !is_open {
                    self.begin(if *method == NodePublishVolume { set_up } else { *method }, pod, at, Sign::Began);
                }
            }
            Kind::Called(method) => {
                let before = self.open.get(&lane(*method, pod)).map(|it| (it.method, it.sign, it.pod));
                // A raw block volume's stage has no line of its own.
                if let (Some((NodeStageVolume, Sign::Called, _)), NodePublishVolume) = (before, method) {
                    self.end(NodeStageVolume, pod, at, Outcome::Succeeded);
                }
                self.begin(*method, pod.or(before.and_then(|(.., pod)| pod)), at, Sign::Called);
            }
            Kind::Succeeded(NodeStageVolume) => {
                if story.stages(volume) {
                    self.end(NodeStageVolume, pod, at, Outcome::Succeeded);
                }
                self.begin(NodePublishVolume, pod, at, Sign::Began);
            }
            Kind::Succeeded(NodeUnstageVolume) if !story.stages(volume) => _ = self.open.remove(&None),
            Kind::Succeeded(method) => self.end(*method, pod, at, Outcome::Succeeded),
            Kind::Failed(failure) => self.fail(failure, pod, at),
            _ => {}
        }
    }

    fn begin(&mut self, method: Method, pod: Option<usize>, at: &At, sign: Sign) {
        self.open.insert(lane(method, pod), Open { method, pod, at: at.clone(), sign });
    }

    fn end(&mut self, method: Method, pod: Option<usize>, at: &At, outcome: Outcome) {
        let is_own =
            |open: &Open| open.method == method || (open.method, method) == (NodeStageVolume, NodePublishVolume);
        let open = self
            .open
            .remove(&lane(method, pod))
            .filter(|open| is_own(open) && (0..DEADLINE + 5 * SECOND).contains(&(at.time - open.at.time)));
        let start = open.filter(|open| open.sign != Sign::Due || outcome != Outcome::Succeeded).map(|open| open.at);
        match (method, &outcome) {
            (NodeUnstageVolume, _) => self.is_staged = false,
            (NodeStageVolume | NodePublishVolume, Outcome::Succeeded) => self.is_staged = true,
            _ => {}
        }
        self.track.attempts.push(Attempt { method, pod, start, end: at.clone(), outcome, is_implied: false });
    }

    fn fail(&mut self, failure: &Failure, pod: Option<usize>, at: &At) {
        let Some(method) = failure.method else { return };
        let (mut failure, lane) = (failure.clone(), lane(method, pod));
        let open = self.open.get(&lane).filter(|open| open.method == method);
        let (was_called, began) = (
            open.is_some_and(|it| it.sign == Sign::Called),
            open.filter(|it| it.sign > Sign::Due).or(open).map(|it| it.at.time),
        );
        match failure.cause {
            // The kubelet may pass on the error of its query for capabilities with no words of its own.
            Cause::Answer(code)
                if matches!(method, NodeStageVolume | NodePublishVolume)
                    && self.story.nodes[self.track.node].shows.calls
                    && began.is_some()
                    && !was_called =>
            {
                failure.cause = Cause::Query(code)
            }
            Cause::Timeout if began.is_some_and(|time| at.time - time < DEADLINE - 10 * SECOND) => {
                failure.cause = Cause::Answer(tonic::Code::DeadlineExceeded.into())
            }
            // The kubelet cleans up after the call.
            Cause::SystemCall(..) | Cause::Unknown
                if failure.error.contains("failed to clean") || failure.error.contains("applyFSGroup") =>
            {
                self.end(method, pod, at, Outcome::Succeeded)
            }
            _ => {}
        }
        // The back-off doubles, so it counts the failures that an excerpt lacks.
        let number = failure
            .backoff
            .map_or(1, |time| (time.clamp(FIRST_BACKOFF, 2 * DEADLINE) * 3 / 2 / FIRST_BACKOFF).ilog2() + 1);
        let seen = self.streaks.insert(lane, number).unwrap_or(0);
        let is_alone = !self.story.has_events && method != ControllerPublishVolume;
        for _ in (seen + 1..number).filter(|_| is_alone) {
            let outcome = Outcome::Failed(Box::new(failure.clone()));
            self.track.attempts.push(Attempt { outcome, ..Attempt::implied(method, pod, at.clone()) });
        }
        let due = failure.backoff.map(|backoff| at.moved_to(at.time + backoff));
        self.end(method, pod, at, Outcome::Failed(Box::new(failure)));
        due.into_iter().for_each(|due| self.begin(method, pod, &due, Sign::Due));
    }

    /// What is still open has had no answer, if the log would have shown one.
    fn end_life(&mut self) {
        let (node, volume) = (&self.story.nodes[self.track.node], &self.story.cast.volumes[self.track.volume]);
        let (ended, is_last) = (node.lives[self.life].ended(), self.life + 1 == node.lives.len());
        for Open { method, pod, at, sign } in std::mem::take(&mut self.open).into_values() {
            let has_run = pod
                .is_some_and(|pod| self.story.stays[pod].running.iter().any(|it| (at.time..=ended).contains(&it.time)));
            let is_shown = match method {
                NodePublishVolume => node.shows.mounts && !has_run,
                NodeStageVolume => (node.shows.mounts || !volume.is_block) && !has_run,
                NodeUnstageVolume => self.story.stages(self.track.volume),
                _ => true,
            };
            let is_likely =
                sign == Sign::Began && !node.shows.calls && is_shown && (!is_last || ended - at.time > 2 * SECOND);
            if (sign == Sign::Called || is_likely) && ended - at.time < DEADLINE + 5 * SECOND {
                let (start, outcome) = (Some(at.clone()), Outcome::Unanswered);
                self.track.attempts.push(Attempt { method, pod, start, end: at, outcome, is_implied: false });
            }
        }
        (self.is_staged, self.streaks) = Default::default();
    }
}
