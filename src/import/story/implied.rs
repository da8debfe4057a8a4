//! The successes that have no line: a publish at verbosity 0, and whatever came before an excerpt.

use csilab_proto::Method::*;

use super::Story;
use super::attempts::{Attempt, Outcome, Track};
use crate::import::fact::{At, Kind};
use crate::import::failure::Cause;
use crate::import::time::{MILLISECOND, SECOND, Time};

impl Story<'_> {
    pub(super) fn add_implied(&self, track: &mut Track) {
        for (pod, stay) in
            self.stays.iter().enumerate().filter(|(_, it)| it.node == track.node && it.volumes.contains(&track.volume))
        {
            for life in self.life_at(track.node, stay.arrival.time)..=self.life_at(track.node, stay.left()) {
                let end = self.implied_publish(track, pod, life);
                track.attempts.extend(end.map(|end| Attempt::implied(NodePublishVolume, Some(pod), end)));
            }
        }
        track.attempts.sort_by_key(|attempt| attempt.end.time);
        if !self.stages(track.volume) {
            return;
        }
        let mut staged_in = None;
        for attempt in std::mem::take(&mut track.attempts) {
            let life = Some(self.life_at(track.node, attempt.end.time));
            match attempt.method {
                NodeUnstageVolume if attempt.is_call() => staged_in = None,
                NodeStageVolume if attempt.outcome == Outcome::Succeeded => staged_in = life,
                NodePublishVolume if staged_in != life && attempt.is_call() => {
                    staged_in = life;
                    track.attempts.push(Attempt::implied(NodeStageVolume, attempt.pod, attempt.end.clone()));
                }
                _ => {}
            }
            track.attempts.push(attempt);
        }
    }

    fn implied_publish(&self, track: &Track, pod: usize, life: usize) -> Option<At> {
        let (node, stay, volume) = (&self.nodes[track.node], &self.stays[pod], &self.cast.volumes[track.volume]);
        if stay.was_there && life == self.life_at(track.node, stay.arrival.time) {
            return Some(stay.arrival.moved_to(stay.arrival.time + 500 * MILLISECOND));
        }
        let (from, until) =
            (stay.arrival.time.max(node.lives[life].began()), stay.left().min(node.lives[life].ended()));
        // What fails after the pod has started is a republish.
        let started =
            stay.running.first().filter(|at| self.life_at(track.node, at.time) == life).map_or(Time::MAX, |at| at.time);
        let set_ups = || {
            let in_life = track.attempts.iter().filter(|it| self.life_at(track.node, it.end.time) == life);
            in_life.filter(|it| it.is_set_up() && (it.end.time <= started || it.outcome == Outcome::Succeeded))
        };
        let is_own = |it: &&Attempt| {
            it.pod == Some(pod) || (it.method == NodeStageVolume && (from..=until).contains(&it.end.time))
        };
        let last = set_ups().rfind(is_own);
        if set_ups().any(|it| it.pod == Some(pod) && it.method == NodePublishVolume && it.outcome == Outcome::Succeeded)
        {
            return None;
        }
        let since = last.map_or(from, |it| it.end.time);
        let running = stay.running.iter().find(|at| {
            (since..=until).contains(&at.time)
                && (life == self.life_at(track.node, stay.arrival.time) || last.is_some())
        });
        let running = running.map(|at| at.moved_to((at.time - SECOND).max(since + 1)));
        let is_staged = set_ups().any(|it| it.outcome == Outcome::Succeeded && it.end.time <= until);
        let is_silent = is_staged || volume.is_block || !self.stages(track.volume);
        let of_pod = |kind: Kind| {
            let is_it = |time: Time| (from..=until).contains(&time);
            self.facts()
                .find(|(fact, it)| {
                    fact.kind == kind && (it.pod, it.volume) == (Some(pod), Some(track.volume)) && is_it(fact.at.time)
                })
                .map(|(fact, _)| fact.at.clone())
        };
        let quiet = match last {
            _ if node.shows.mounts || !node.has_log => None,
            Some(last) if last.outcome == Outcome::Succeeded => Some(last.end.moved_to(last.end.time + 1)),
            Some(last)
                if last.cause() == Some(&Cause::SinglePod) || !(is_silent || last.method == NodePublishVolume) =>
            {
                None
            }
            Some(last) => last.retry().filter(|due| due + 2 * SECOND < until).map(|due| last.end.moved_to(due)),
            None if !is_silent => None,
            None if self.attaches(track.volume) => of_pod(Kind::Attached),
            None if from > stay.arrival.time => {
                Some(stay.arrival.moved_to(from + 2 * SECOND)).filter(|at| at.time < until)
            }
            None => of_pod(Kind::Wanted).or(Some(stay.arrival.moved_to(from + 1)).filter(|_| is_staged)),
        };
        quiet.or(running)
    }
}
