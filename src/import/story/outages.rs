//! What is missing for a while: a driver, a secret or an attachment. The log shows only who has run into that.

use csilab_proto::Method::*;
use itertools::Itertools;
use serde_json::json;

use super::attempts::{Attempt, Outcome, Track};
use super::plan::{Moment, Rank};
use super::{Story, Teller};
use crate::import::fact::{At, Kind};
use crate::import::failure::Cause;
use crate::import::time::{SECOND, Time};

/// Waiting for the node's next report takes up to ten seconds by itself.
const USUAL_ATTACH: Time = 15 * SECOND;

/// One look at the thing.
struct Sighting {
    at: At,
    /// The step that led to the look.
    trigger: Time,
    is_missing: bool,
}

/// Each time that it was missing: from as early as the log allows, and until its last miss if it came back.
fn outages(mut sightings: Vec<Sighting>) -> Vec<(At, Option<At>)> {
    sightings.sort_by_key(|it| it.at.time);
    let runs: Vec<&[Sighting]> = sightings.chunk_by(|one, other| one.is_missing == other.is_missing).collect();
    let missing = runs.iter().enumerate().filter(|(_, run)| run[0].is_missing);
    let outage = |(index, run): (usize, &&[Sighting])| {
        let seen = index.checked_sub(1).and_then(|before| runs[before].last()).map_or(Time::MIN, |it| it.at.time);
        (
            run[0].at.moved_to(seen.max(run[0].trigger)),
            run.last().filter(|_| index + 1 < runs.len()).map(|it| it.at.clone()),
        )
    };
    missing.map(outage).collect()
}

impl Story<'_> {
    /// The first line from then on that shows the volume to be attached.
    pub(super) fn attached_after(&self, track: &Track, time: Time) -> Option<&At> {
        let own = self.facts().filter(|(_, it)| (it.node, it.volume) == (Some(track.node), Some(track.volume)));
        let is_sign = |kind: &Kind| match kind {
            Kind::Failed(failure) => matches!(failure.method, Some(NodeStageVolume | NodePublishVolume)),
            other => matches!(other, Kind::Attached | Kind::Succeeded(NodeStageVolume | NodePublishVolume)),
        };
        own.map(|(fact, _)| fact).find(|fact| fact.at.time >= time && is_sign(&fact.kind)).map(|fact| &fact.at)
    }
}

impl Teller<'_> {
    fn sighting(&self, track: &Track, attempt: &Attempt, is_missing: bool) -> Sighting {
        Sighting { at: attempt.end.clone(), trigger: self.story.trigger(track, attempt), is_missing }
    }

    pub(super) fn tell_driver_outages(&mut self, node: usize, driver: usize) {
        let (story, mut sightings) = (self.story, Vec::new());
        for track in story.tracks_of(node, driver) {
            let telling = track.attempts.iter().filter(|it| {
                it.method.to_string().starts_with("Node") && (it.is_call() || it.cause() == Some(&Cause::DriverDown))
            });
            sightings.extend(telling.map(|it| self.sighting(track, it, !it.is_call())));
        }
        for registration in story.registrations(node, driver) {
            let is_missing = registration.failure.is_some_and(|it| it.cause == Cause::DriverDown);
            let (at, life) =
                (registration.at.clone(), &story.nodes[node].lives[story.life_at(node, registration.at.time)]);
            let trigger = if registration.is_prompt(life) { life.began() } else { at.time - SECOND };
            sightings.extend(registration.is_arrival.then_some(Sighting { at, trigger, is_missing }));
        }
        let on = self.names.driver_argument(node, driver);
        for (from, until) in outages(sightings) {
            let stop = |at: &At, rank| {
                Moment::new(
                    at,
                    rank,
                    json!({"stopDriver": on}),
                    "the driver's socket refuses connections; since when, and why, is unknown",
                )
            };
            self.moments.push(stop(&from, Rank::Arm));
            // A reboot starts the driver.
            let boots =
                story.nodes[node].lives.iter().filter(|life| life.is_boot).filter_map(|life| life.start.as_ref());
            let during =
                boots.filter(|at| at.time >= from.time && until.as_ref().is_none_or(|until| at.time < until.time));
            self.moments.extend(during.map(|at| stop(&from.moved_to(at.time), Rank::Follow)));
            self.moments.extend(until.map(|at| {
                Moment::new(&at, Rank::Arm, json!({"startDriver": on}), "the driver answers again after this")
            }));
        }
    }

    pub(super) fn tell_missing_secrets(&mut self) {
        let story = self.story;
        for name in story.secrets.values().sorted().dedup() {
            let mut sightings = Vec::new();
            for track in &story.tracks {
                let users =
                    track.attempts.iter().filter(|it| story.secrets.get(&(track.volume, it.method)) == Some(name));
                let is_missing = |it: &Attempt| matches!(it.cause(), Some(Cause::Secret(_, true)));
                sightings.extend(
                    users
                        .filter(|it| it.is_call() || is_missing(it))
                        .map(|it| self.sighting(track, it, is_missing(it))),
                );
            }
            let name = &self.names.secrets[name];
            for (from, until) in outages(sightings) {
                self.moments.push(Moment::new(
                    &from,
                    Rank::Arm,
                    json!({"deleteSecret": name}),
                    "the secret is not found; since when, and why, is unknown",
                ));
                let step = json!({"createSecret": {"name": name, "data": super::set_up::placeholder()}});
                self.moments
                    .extend(until.map(|at| Moment::new(&at, Rank::Arm, step, "the secret is there after this")));
            }
        }
    }

    /// For each pod that waits long for an attach, or goes without one, with no word of why.
    pub(super) fn tell_slow_attaches(&mut self, track: &Track) {
        let (story, mut held_until) = (self.story, Time::MIN);
        let attaches = || track.attempts.iter().filter(|it| it.method == ControllerPublishVolume);
        if !story.attaches(track.volume) || attaches().any(|it| it.cause() != Some(&Cause::NotAttached)) {
            return;
        }
        let users = || story.stays.iter().filter(|it| it.node == track.node && it.volumes.contains(&track.volume));
        for stay in users().filter(|it| !it.was_there).sorted_by_key(|it| it.arrival.time) {
            let (arrival, attached) = (stay.arrival.time, story.attached_after(track, stay.arrival.time));
            let until =
                attached.map_or(Time::MAX, |at| at.time).min(stay.running.first().map_or(Time::MAX, |at| at.time));
            let is_usual = until < stay.left()
                && (until - arrival < USUAL_ATTACH
                    || story.life_at(track.node, until) != story.life_at(track.node, arrival));
            if is_usual || arrival < held_until || users().any(|it| it.arrival.time < arrival && it.left() > arrival) {
                continue;
            }
            held_until = until;
            let (gate, volume) = (self.gate("attach"), &self.names.volumes[track.volume]);
            let picked =
                json!({"call": ControllerPublishVolume, "volume": volume, "node": self.names.node_filter(track.node)});
            let rule = super::merged([picked, json!({"times": "always", "hold": gate})]);
            let words = "the pod waits for an attach. Why is unknown, and the held call only stands for that";
            self.moments.push(Moment::new(&stay.arrival, Rank::Arm, json!({"fault": rule}), words));
            self.moments.push(Moment::wait(
                &stay.arrival.moved_to(arrival + 1),
                json!({"held": gate}),
                "the attach has begun",
            ));
            let reported = attaches().find(|it| {
                (arrival..until).contains(&it.end.time)
                    && it.failure().is_some_and(|it| it.operation.starts_with("AttachVolume"))
            });
            self.moments.extend(reported.map(|it| {
                Moment::wait(&it.end, json!({"event": "FailedAttachVolume"}), "the controller gives up waiting")
            }));
            let at = attached.or(stay.running.first()).map(|at| at.moved_to(until - SECOND / 2));
            self.moments
                .extend(at.map(|at| Moment::new(&at, Rank::Act, json!({"release": gate}), "the volume is attached")));
        }
    }

    /// A claim is made, or asked to grow, before the calls that follow from that.
    pub(super) fn tell_claim(&mut self, volume: usize) {
        let (story, name) = (self.story, self.names.volumes[volume].clone());
        let all = story
            .tracks
            .iter()
            .filter(|it| it.volume == volume)
            .flat_map(|track| track.attempts.iter().map(move |it| (track, it)));
        let all: Vec<_> = all.sorted_by_key(|(_, it)| it.end.time).collect();
        if let Some((spec, (_, first))) =
            self.names.late_claims.get(&volume).zip(all.iter().find(|(_, it)| it.method == CreateVolume))
        {
            let at = first.end.moved_to(all[0].1.began().min(first.end.time) - 2);
            self.moments.push(Moment::new(
                &at,
                Rank::Act,
                json!({"createClaim": spec}),
                "the claim is being provisioned",
            ));
        }
        let (mut size, mut done) = (self.names.sizes[volume], Some(NodeExpandVolume));
        for (index, (track, attempt)) in
            all.iter().enumerate().filter(|(_, (_, it))| matches!(it.method, NodeExpandVolume | ControllerExpandVolume))
        {
            if done == Some(NodeExpandVolume) || done == Some(attempt.method) {
                let before = index.checked_sub(1).map(|index| all[index].1);
                let is_at_mount = attempt.failure().is_some_and(|it| it.operation.contains("while expanding"))
                    || before.is_some_and(|it| it.is_set_up() && attempt.end.time - it.end.time < SECOND);
                // The kubelet notices at the pod's next sync.
                let lead = before
                    .filter(|_| attempt.method == NodeExpandVolume)
                    .map_or(0, |it| attempt.end.time - it.end.time);
                let online = attempt.end.time - lead.clamp(1, 60 * SECOND);
                let at = attempt.end.moved_to(if is_at_mount { story.trigger(track, attempt) - 2 } else { online });
                size.0 = size.0.saturating_add(1 << 30);
                let step = json!({"expandClaim": {"name": name, "size": size}});
                self.moments.push(Moment::new(
                    &at,
                    Rank::Follow,
                    step,
                    "the claim has been asked to grow; when, and to what size, is unknown",
                ));
                let grown = Moment::wait(
                    &at.moved_to(at.time + 1),
                    json!({"claim": name, "volumeSize": size}),
                    "the controller's part is done before the mount",
                );
                self.moments.extend(is_at_mount.then_some(grown));
            }
            done = (attempt.outcome == Outcome::Succeeded).then_some(attempt.method);
        }
    }
}
