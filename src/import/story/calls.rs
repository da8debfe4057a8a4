//! Turns a volume's attempts into fault rules, and into the waits that keep the replay in step with the log.

use std::collections::BTreeMap;

use csilab_proto::Method::{self, *};
use itertools::Itertools;
use serde_json::{Value, json};

use super::attempts::{Attempt, DEADLINE, Outcome, Track};
use super::plan::{Moment, Rank};
use super::{Story, Teller, merged};
use crate::import::fact::At;
use crate::import::failure::Cause;
use crate::import::time::{SECOND, Time, span};

/// A quicker call is played with no delay.
const SLOW: Time = 2 * SECOND;

fn duration(attempt: &Attempt) -> Time {
    Some(attempt.end.time - attempt.began()).filter(|time| *time >= SLOW).unwrap_or(0)
}

/// Whether one rule serves for both.
fn is_alike(one: &Attempt, other: &Attempt) -> bool {
    let is_as_slow =
        one.is_implied || other.is_implied || (duration(one) - duration(other)).abs() <= SLOW + duration(one) / 5;
    one.failure()
        .zip(other.failure())
        .is_some_and(|(one, other)| one.gist() == other.gist() && one.cause == other.cause)
        && is_as_slow
}

fn is_cut_by_a_stop(track: &Track, attempt: &Attempt) -> bool {
    let next = track.attempts.iter().find(|it| it.end.time > attempt.end.time);
    attempt.cause() == Some(&Cause::ConnectionLost) && next.is_some_and(|it| it.cause() == Some(&Cause::DriverDown))
}

impl Story<'_> {
    /// The step that set this attempt going, or the latest that may have. What is to strike the attempt is armed there.
    pub(super) fn trigger(&self, track: &Track, attempt: &Attempt) -> Time {
        let users = self.stays.iter().enumerate().filter(|(pod, stay)| {
            attempt.pod.map_or(stay.node == track.node && stay.volumes.contains(&track.volume), |own| own == *pod)
        });
        let times = users.map(|(_, stay)| {
            if matches!(attempt.method, NodeUnpublishVolume | NodeUnstageVolume) {
                stay.left()
            } else {
                stay.arrival.time
            }
        });
        let life = self.life_at(track.node, attempt.began());
        let restart = self.is_restart(track.node, life).then(|| self.nodes[track.node].lives[life].began());
        match attempt.method {
            // Just ahead of the step on the claim.
            CreateVolume | ControllerExpandVolume => {
                track.attempts.iter().find(|it| it.method == attempt.method).unwrap_or(attempt).end.time - 3
            }
            _ => times.chain(restart).filter(|time| *time <= attempt.began()).max().unwrap_or(self.beginning),
        }
    }
}

impl Teller<'_> {
    pub(super) fn tell_calls(&mut self, track: &Track) {
        self.tell_waits(track);
        for method in track.attempts.iter().map(|it| it.method).sorted().dedup() {
            let own: Vec<&Attempt> = track.attempts.iter().filter(|it| it.method == method).collect();
            let (calls, others): (Vec<&Attempt>, Vec<&Attempt>) = own.iter().partition(|it| it.is_call());
            let mut passed = Vec::new();
            for run in calls.chunk_by(|one, other| is_alike(one, other)) {
                if run[0].outcome == Outcome::Succeeded && duration(run[0]) == 0 {
                    passed.push(run[0].began());
                    continue;
                }
                let trigger = self.story.trigger(track, run[0]);
                let skip = passed.iter().filter(|time| **time > trigger).count();
                let is_endless = own.last().is_some_and(|last| std::ptr::eq(*last, run[run.len() - 1]));
                self.tell_rule(track, run, trigger, skip, is_endless);
            }
            others.chunk_by(|one, other| is_alike(one, other)).for_each(|run| self.tell_other_rule(track, run));
        }
    }

    /// The keys that pick a call of this track.
    fn call(&self, track: &Track, method: Method) -> Value {
        let node =
            self.names.node_filter(track.node).filter(|_| !matches!(method, CreateVolume | ControllerExpandVolume));
        json!({"call": method, "volume": self.names.volumes[track.volume], "node": node})
    }

    fn tell_rule(&mut self, track: &Track, run: &[&Attempt], trigger: Time, skip: usize, is_endless: bool) {
        let (shown, last) = (run.iter().find(|it| !it.is_implied).unwrap_or(&run[0]), run[run.len() - 1]);
        let (method, time) = (shown.method, duration(shown));
        let delay = (time > 0).then(|| span(time));
        let (effect, words) = match (&shown.outcome, shown.cause()) {
            (Outcome::Failed(failure), Some(Cause::Answer(code))) => (
                json!({"delay": delay, "error": code, "message": failure.message()}),
                format!("{method} fails with {code}; why, and whether the driver had done the work, is unknown"),
            ),
            (_, Some(Cause::Timeout)) => (
                json!({"when": "after", "delay": span(DEADLINE + SECOND)}),
                format!("{method} outlasts its deadline; why, and whether the driver did the work, is unknown"),
            ),
            (Outcome::Failed(_), _) if run.len() == 1 && is_cut_by_a_stop(track, last) => {
                let gate = self.gate("cut");
                let at = shown.end.moved_to(shown.began() - 1);
                self.moments.push(Moment::wait(&at, json!({"held": gate}), format!("{method} is under way")));
                (
                    json!({"when": "after", "hold": gate}),
                    format!("the driver goes during {method}; whether it did the work is unknown"),
                )
            }
            (Outcome::Failed(_), _) => (
                json!({"delay": delay, "disconnect": true}),
                format!("the connection is lost during {method}; why is unknown"),
            ),
            (Outcome::Succeeded, _) => {
                (json!({"delay": delay}), format!("{method} takes {}; why is unknown", span(time)))
            }
            (Outcome::Unanswered, _) => {
                let gate = self.gate("unanswered");
                self.moments.push(Moment::wait(&shown.end, json!({"held": gate}), format!("{method} is called")));
                (
                    json!({"when": "after", "hold": gate}),
                    format!("the log has no answer to {method}; why, and whether the driver did the work, is unknown"),
                )
            }
        };
        // The attacher has tried twice before the controller reports it.
        let count = run.len() + usize::from(method == ControllerPublishVolume);
        let can_go_on = match method {
            ControllerPublishVolume => self.story.attached_after(track, last.end.time).is_none(),
            _ => self.story.acts_after(last.end.time),
        };
        let goes_on = is_endless && can_go_on && last.failure().is_some() && !is_cut_by_a_stop(track, last);
        let times = if goes_on { json!("always") } else { json!((count > 1).then_some(count)) };
        let rule =
            merged([self.call(track, method), json!({"skip": (skip > 0).then_some(skip), "times": times}), effect]);
        let words = format!("{words}{}{}", repeats(run), if goes_on { ". It is never seen to succeed" } else { "" });
        self.moments.push(Moment::new(&shown.end.moved_to(trigger), Rank::Arm, json!({"fault": rule}), words));
    }

    /// For a failure ahead of the call, or after it.
    fn tell_other_rule(&mut self, track: &Track, run: &[&Attempt]) {
        let (Some(failure), node) = (run[0].failure(), self.names.node_filter(track.node)) else { return };
        let often = json!({"node": node, "times": (run.len() > 1).then_some(run.len())});
        let (step, words) = match &failure.cause {
            Cause::Query(code) => {
                let driver = self.names.driver_filter(self.story.driver_of[track.volume]);
                let rule = merged([
                    json!({"call": NodeGetCapabilities, "driver": driver}),
                    often,
                    json!({"error": code, "message": failure.message()}),
                ]);
                (json!({"fault": rule}), format!("NodeGetCapabilities fails with {code}"))
            }
            Cause::Secret(_, false) => (
                json!({"apiFault": merged([json!({"kind": "Secret", "verb": "read", "by": "kubelet"}), often])}),
                failure.error.clone(),
            ),
            Cause::SystemCall(op, errno, path) => {
                let path = [
                    "vol_data.json",
                    "/globalmount",
                    "/mount",
                    "kubernetes.io~csi",
                    "volumeDevices",
                    "kubernetes.io/csi",
                ]
                .into_iter()
                .find(|part| path.contains(part));
                let rule = json!({"op": op, "errno": errno, "path": path, "by": "kubelet"});
                (json!({"hostFault": merged([rule, often])}), format!("the kubelet's {op} fails with {errno}"))
            }
            _ => return,
        };
        // These rules know no volume, so they are armed as late as is safe.
        let before = track
            .attempts
            .iter()
            .rfind(|it| it.end.time < run[0].end.time - SECOND / 4)
            .map_or(Time::MIN, |it| it.end.time);
        let at = run[0].end.moved_to(self.story.trigger(track, run[0]).max(before));
        self.moments.push(Moment::new(&at, Rank::Arm, step, format!("{words}; why is unknown{}", repeats(run))));
    }

    fn tell_waits(&mut self, track: &Track) {
        let (mut counts, volume) = (BTreeMap::new(), self.names.volumes[track.volume].clone());
        let mut count =
            |condition: &Value| *counts.entry(condition.to_string()).and_modify(|count| *count += 1).or_insert(1);
        for attempt in &track.attempts {
            let (method, call) = (attempt.method, self.call(track, attempt.method));
            let topic = (track.volume, matches!(method, NodeUnpublishVolume | NodeUnstageVolume));
            let pod = attempt.pod.map(|pod| &self.names.pods[pod]);
            let answered = |code: &str| merged([call.clone(), json!({"code": code})]);
            let logged =
                |text: &str| json!({"logged": text, "volume": volume, "node": self.names.node_filter(track.node)});
            let number = if attempt.is_call() { count(&call) } else { 0 };
            // What follows in the log may count on its being under way.
            if let Some(start) = attempt.start.as_ref().filter(|_| number > 0 && duration(attempt) > 0) {
                let wait = Moment::wait(start, call.clone(), format!("{method} is called"));
                self.moments.push(wait.about(topic, false).counting(number, 0));
            }
            let condition = match attempt.cause() {
                _ if is_cut_by_a_stop(track, attempt) => continue,
                None if attempt.outcome == Outcome::Unanswered => continue,
                None => answered("OK"),
                Some(Cause::Answer(code)) if method == ControllerPublishVolume => {
                    let condition = json!({"event": "FailedAttachVolume", "pod": pod, "contains": code.name()});
                    self.moments.push(Moment::wait(&attempt.end, condition, "the attach fails").about(topic, true));
                    continue;
                }
                Some(Cause::Answer(code)) => answered(code.name()),
                Some(Cause::Timeout) => (count(&answered("OK")), logged("DeadlineExceeded")).1,
                Some(Cause::Query(code)) => logged(&format!("code = {code}")),
                Some(Cause::ConnectionLost) => logged("code = Unavailable"),
                Some(Cause::DriverDown) => logged("Error while dialing"),
                Some(Cause::Unregistered(_)) if self.is_unregistered(track, attempt.end.time) => {
                    logged("not found in the list of registered")
                }
                Some(Cause::Secret(..)) => logged("SecretRef"),
                Some(Cause::Mode(_)) => logged("not supported by driver"),
                Some(Cause::SinglePod) => logged("ReadWriteOncePod"),
                Some(Cause::SystemCall(..)) => {
                    logged(attempt.failure().and_then(|it| it.error.rsplit(": ").next()).unwrap_or_default())
                }
                Some(Cause::AttachedElsewhere) => {
                    let condition = json!({"event": "FailedAttachVolume", "pod": pod, "contains": "Multi-Attach"});
                    self.moments.push(
                        Moment::wait(&attempt.end, condition, "the volume is attached elsewhere").about(topic, true),
                    );
                    continue;
                }
                Some(_) => continue,
            };
            let words = match attempt.failure() {
                Some(failure) => failure.operation.clone(),
                None if attempt.is_implied => format!("{method} must have succeeded, though no line says so"),
                None => format!("{method} succeeds"),
            };
            let takes = attempt.failure().map_or(0, |it| {
                it.backoff.unwrap_or(DEADLINE) + if it.cause == Cause::Timeout { DEADLINE } else { duration(attempt) }
            });
            let wait = Moment::wait(&attempt.end, condition.clone(), words)
                .about(topic, attempt.failure().is_some())
                .counting(count(&condition), takes);
            self.moments.push(match attempt.pod.filter(|_| attempt.is_set_up() && attempt.failure().is_none()) {
                Some(pod) => wait.part_of(pod),
                None => wait,
            });
        }
    }

    pub(super) fn gate(&mut self, name: &str) -> String {
        self.gates += 1;
        if self.gates == 1 { name.into() } else { format!("{name}-{}", self.gates) }
    }
}

fn repeats(run: &[&Attempt]) -> String {
    let (implied, shown): (Vec<&Attempt>, Vec<&Attempt>) = run.iter().partition(|it| it.is_implied);
    let last: Option<&At> = shown.last().map(|it| &it.end).filter(|_| shown.len() > 1);
    let more = last.map(|at| format!(". {} times, the last at {}", shown.len(), at.place())).unwrap_or_default();
    match implied.len() {
        0 => more,
        count => format!("{more}. Its back-off shows {count} more that have no line; they are taken to be the same"),
    }
}
