//! When a driver's registration socket was there.

use csilab_proto::Method;
use csilab_sim::Behaviour;
use serde_json::json;

use super::attempts::Track;
use super::kubelet::Life;
use super::plan::{Moment, Rank};
use super::{Story, Teller};
use crate::import::fact::{At, Kind};
use crate::import::failure::{Cause, Failure};
use crate::import::time::{SECOND, Time};

/// The plugin manager looks once a second.
const PROMPT: Time = 2 * SECOND;

pub(super) struct Registration<'a> {
    pub at: &'a At,
    /// Otherwise the driver is deregistered.
    pub is_arrival: bool,
    pub failure: Option<&'a Failure>,
}

impl Registration<'_> {
    /// Whether the socket was there when the kubelet started.
    pub fn is_prompt(&self, life: &Life) -> bool {
        self.is_arrival
            && self.at.time < life.plugins_from.unwrap_or(life.began().saturating_add(PROMPT)).saturating_add(PROMPT)
    }
}

/// What the log shows of a driver's being registered.
enum Sign<'a> {
    Start(&'a Life, Option<&'a At>),
    Line(&'a Registration<'a>),
    /// With the step that led to the attempt.
    Missing(Time),
    Called,
}

impl Story<'_> {
    pub(super) fn registrations(&self, node: usize, driver: usize) -> Vec<Registration<'_>> {
        let (name, mut all, mut latest) = (self.drivers[driver].name.as_ref(), Vec::<Registration<'_>>::new(), None);
        for (fact, _) in self.facts().filter(|(_, subject)| subject.node == Some(node)) {
            match &fact.kind {
                Kind::Registered(own) | Kind::Deregistered(own) => {
                    latest = Some(own);
                    let is_arrival = matches!(fact.kind, Kind::Registered(_));
                    all.extend((Some(own) == name).then_some(Registration { at: &fact.at, is_arrival, failure: None }));
                }
                Kind::RegistrationFailed(socket, failure) if matches!(failure.method, Some(Method::GetInfo) | None) => {
                    let is_own = socket.as_ref().zip(name).is_some_and(|(socket, name)| socket.contains(name.as_str()));
                    all.extend((is_own && failure.method.is_some()).then_some(Registration {
                        at: &fact.at,
                        is_arrival: true,
                        failure: Some(failure),
                    }));
                }
                Kind::RegistrationFailed(_, failure) if latest == name => {
                    all.last_mut().into_iter().for_each(|it| it.failure = Some(failure))
                }
                _ => {}
            }
        }
        all
    }
}

impl Teller<'_> {
    pub(super) fn is_unregistered(&self, track: &Track, time: Time) -> bool {
        let key = (track.node, self.story.driver_of[track.volume]);
        self.absences.iter().any(|(of, from, until)| *of == key && (*from..=*until).contains(&time))
    }

    /// Returns whether the driver is registered before the first step.
    pub(super) fn tell_registration(&mut self, node: usize, driver: usize) -> bool {
        let (story, on) = (self.story, self.names.driver_argument(node, driver));
        let (lives, lines) = (&story.nodes[node].lives, story.registrations(node, driver));
        let mut signs: Vec<(At, Sign<'_>)> = lines.iter().map(|line| (line.at.clone(), Sign::Line(line))).collect();
        for (number, life) in lives.iter().enumerate().filter(|(number, _)| story.is_restart(node, *number)) {
            let prompt =
                lines.iter().find(|it| story.life_at(node, it.at.time) == number && it.is_prompt(life)).map(|it| it.at);
            signs.extend(life.start.clone().map(|at| (at, Sign::Start(life, prompt))));
        }
        for (track, attempt) in
            story.tracks_of(node, driver).flat_map(|track| track.attempts.iter().map(move |it| (track, it)))
        {
            let is_missing = matches!(attempt.cause(), Some(Cause::Unregistered(_)));
            let is_sign = is_missing || (attempt.is_call() && attempt.method.to_string().starts_with("Node"));
            let at = attempt.start.as_ref().filter(|_| !is_missing).unwrap_or(&attempt.end);
            signs.extend(is_sign.then(|| {
                (at.clone(), if is_missing { Sign::Missing(story.trigger(track, attempt)) } else { Sign::Called })
            }));
        }
        signs.sort_by_key(|(at, _)| at.time);
        let is_there_at_first = match signs.first() {
            Some((at, Sign::Line(line))) if line.is_arrival => {
                line.failure.is_none() && line.is_prompt(&lives[story.life_at(node, at.time)])
            }
            Some((at, Sign::Missing(_))) => lines.iter().any(|it| {
                it.at.time > at.time && it.is_prompt(&lives[story.life_at(node, at.time)]) && it.failure.is_none()
            }),
            _ => true,
        };
        // Only one node's state can be the scenario's.
        let is_declared = node == 0 && story.nodes.len() == 1;
        let register = |at: &At, rank, words: &str| Moment::new(at, rank, json!({"registerDriver": on}), words);
        let unregister = |at: &At, rank, words: &str| Moment::new(at, rank, json!({"unregisterDriver": on}), words);
        if let Some((at, _)) = signs.first().filter(|_| !is_there_at_first && !is_declared) {
            self.moments.push(unregister(
                &at.moved_to(story.beginning - 2 * SECOND),
                Rank::Arm,
                "the driver is not registered yet",
            ));
        }
        let (mut absent_since, mut previous) = ((!is_there_at_first).then_some(Time::MIN), None::<&At>);
        // The registration that needs no step, since the kubelet finds the socket as it starts.
        let first =
            lines.first().filter(|it| is_there_at_first && it.is_prompt(&lives[story.life_at(node, it.at.time)]));
        let mut expected = first.map(|it| it.at.time);
        let (mut has_failed, key) = (false, (node, driver));
        for (at, sign) in &signs {
            let earliest = |time: Time| at.moved_to(time.max(previous.map_or(Time::MIN, |it| it.time)));
            match sign {
                Sign::Start(life, prompt) => {
                    (expected, has_failed) = (prompt.map(|it| it.time), false);
                    let is_looked_for = life.plugins_from.is_some_and(|from| life.ended() > from + PROMPT);
                    if prompt.is_some() || life.is_boot {
                        let since = absent_since.take();
                        self.absences.extend(since.map(|since| (key, since, at.time)));
                        self.moments.extend(prompt.filter(|_| since.is_some() && !life.is_boot).map(|it| {
                            register(&it.moved_to(at.time), Rank::Arm, "the driver is there when the kubelet starts")
                        }));
                    }
                    if prompt.is_none() && is_looked_for && absent_since.is_none() {
                        absent_since = Some(at.time);
                        self.moments.push(unregister(
                            at,
                            if life.is_boot { Rank::Follow } else { Rank::Arm },
                            "the new kubelet does not find the driver at once; why is unknown",
                        ));
                    }
                }
                Sign::Line(line) if line.is_arrival => {
                    let is_retry = has_failed
                        && absent_since.is_none()
                        && story.release.unwrap_or_default().has(Behaviour::RegistrationRetried);
                    let is_automatic = expected == Some(at.time) || is_retry;
                    let begins = if expected == Some(at.time) {
                        at.moved_to(lives[story.life_at(node, at.time)].began())
                    } else {
                        earliest(at.time - SECOND / 2)
                    };
                    self.absences.extend(absent_since.take().map(|since| (key, since, at.time)));
                    self.tell_failed_registration(node, driver, line, &begins);
                    self.moments.extend((!is_automatic).then(|| register(&begins, Rank::Act, "the driver registers")));
                    has_failed = line.failure.is_some();
                    if has_failed {
                        let next = lines.iter().find(|it| it.at.time > at.time).map_or(Time::MAX, |it| it.at.time);
                        self.absences.push((key, at.time, next));
                    }
                    if !has_failed && !is_automatic {
                        let condition =
                            json!({"registered": self.names.nodes[node], "driver": self.names.driver_filter(driver)});
                        self.moments.push(Moment::wait(
                            &at.moved_to(at.time + 1),
                            condition,
                            "the kubelet has taken it on",
                        ));
                    }
                }
                Sign::Line(_) if absent_since.is_none() => {
                    absent_since = Some(at.time);
                    self.moments.push(unregister(
                        &earliest(at.time - SECOND),
                        Rank::Act,
                        "the driver's registration socket has gone; why is unknown",
                    ));
                }
                Sign::Missing(trigger)
                    if absent_since.is_none() && !has_failed && expected.is_none_or(|time| time < at.time) =>
                {
                    absent_since = Some(at.time);
                    self.moments.push(unregister(
                        &earliest(trigger - SECOND),
                        Rank::Arm,
                        "the driver is not registered; since when, and why, is unknown",
                    ));
                }
                Sign::Called if absent_since.is_some() => {
                    self.absences.extend(absent_since.take().map(|since| (key, since, at.time)));
                    self.moments.push(register(
                        &earliest(at.time - 2 * SECOND),
                        Rank::Act,
                        "the driver is registered by now",
                    ));
                }
                _ => {}
            }
            previous = Some(at);
        }
        self.absences.extend(absent_since.map(|since| (key, since, Time::MAX)));
        is_there_at_first || !is_declared
    }

    fn tell_failed_registration(&mut self, node: usize, driver: usize, line: &Registration<'_>, begins: &At) {
        let Some((failure, call)) = line.failure.and_then(|it| Some((it, it.method?))) else { return };
        let filters = json!({"driver": self.names.driver_filter(driver), "node": self.names.node_filter(node)});
        let code = csilab_proto::RpcError::find_in(&failure.error).1.filter(|_| failure.cause != Cause::DriverDown);
        if let Some(code) = code {
            let rule = super::merged([
                json!({"call": call}),
                filters.clone(),
                json!({"error": code, "message": failure.message()}),
            ]);
            self.moments.push(Moment::new(
                begins,
                Rank::Arm,
                json!({"fault": rule}),
                format!("{call} fails with {code}; why is unknown"),
            ));
        }
        // Each registration that gets past its first call ends in this one.
        let (last, at) = (
            if call == Method::GetInfo { call } else { Method::NotifyRegistrationStatus },
            line.at.moved_to(line.at.time + 1),
        );
        let earlier =
            self.story.registrations(node, driver).iter().filter(|it| it.is_arrival && it.at.time < at.time).count();
        self.moments.push(
            Moment::wait(&at, super::merged([json!({"call": last}), filters]), "the registration fails")
                .counting(earlier, 0),
        );
    }
}
