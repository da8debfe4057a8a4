//! Makes a scenario of facts. `Story` is what they show, and `Teller` turns that into steps.
//!
//! What people and programs did becomes steps, and what came of it becomes waits. A gap counts from the last of either,
//! so the order holds although the emulator's timers have phases of their own.

mod attempts;
mod calls;
mod drivers;
mod implied;
mod kubelet;
mod matching;
mod names;
mod outages;
mod plan;
mod pods;
mod registration;
mod set_up;

use std::collections::{BTreeMap, BTreeSet};

use csilab_proto::Method::{self, *};
use csilab_sim::Release;
use itertools::Itertools;
use serde_json::Value;

use self::attempts::{Outcome, Track};
use self::drivers::Driver;
use self::kubelet::{Life, Shows};
pub(super) use self::matching::claim_in;
use self::names::Names;
use self::plan::Moment;
pub(crate) use self::plan::Plan;
use self::pods::Stay;
use self::set_up::SetUp;
use super::cast::{Cast, Subject};
use super::echo::LoggedError;
use super::fact::{At, Fact, Kind, Source};
use super::failure::Cause;
use super::manifests::Imported;
use super::scrub::Scrubber;
use super::time::{SECOND, Time};
use crate::yaml::FileError;

struct Story<'a> {
    all: &'a [Fact],
    cast: Cast,
    scrubber: &'a Scrubber,
    /// When the pods are made that were there before.
    beginning: Time,
    version: Option<(&'a At, &'a str)>,
    release: Option<Release>,
    has_events: bool,
    nodes: Vec<Node>,
    drivers: Vec<Driver>,
    /// By volume.
    driver_of: Vec<usize>,
    /// By pod, and then for those that no line names.
    stays: Vec<Stay>,
    tracks: Vec<Track>,
    /// By volume and call, where a failure has named one.
    secrets: BTreeMap<(usize, Method), String>,
}

struct Node {
    lives: Vec<Life>,
    shows: Shows,
    has_log: bool,
}

struct Teller<'a> {
    story: &'a Story<'a>,
    names: &'a Names,
    moments: Vec<Moment>,
    gates: usize,
    /// By node and driver, from when until when the steps leave it unregistered.
    absences: Vec<((usize, usize), Time, Time)>,
}

/// None if the facts have no volume and no driver. They must be in the order of their times.
pub(super) fn tell(
    facts: &[Fact],
    manifests: &Imported,
    scrubber: &Scrubber,
) -> Result<Option<(Plan, Vec<LoggedError>)>, FileError> {
    let story = &Story::new(facts, scrubber);
    if story.drivers.is_empty() && story.stays.is_empty() {
        return Ok(None);
    }
    let set_up = SetUp::new(story, manifests);
    let mut teller = Teller { story, names: &set_up.names, moments: Vec::new(), gates: 0, absences: Vec::new() };
    let mut unregistered = Vec::new();
    for node in 0..story.nodes.len() {
        teller.tell_restarts(node);
        for driver in 0..story.drivers.len() {
            teller.tell_driver_outages(node, driver);
            unregistered.extend((!teller.tell_registration(node, driver)).then_some(driver));
        }
    }
    (0..story.stays.len()).for_each(|pod| teller.tell_pod(pod));
    (0..story.cast.volumes.len()).for_each(|volume| teller.tell_claim(volume));
    teller.tell_missing_secrets();
    for track in &story.tracks {
        teller.tell_slow_attaches(track);
        teller.tell_calls(track);
    }
    let (moments, errors) =
        (teller.moments, LoggedError::all(facts, &story.cast, &set_up.names.volumes, &set_up.names.pods));
    Ok(Some((Plan::new(set_up.finish(&unregistered)?, moments), errors)))
}

impl<'a> Story<'a> {
    fn new(all: &'a [Fact], scrubber: &'a Scrubber) -> Story<'a> {
        let version = all.iter().rev().find_map(|fact| match &fact.kind {
            Kind::KubeletStarted(Some(version)) => Some((&fact.at, version.as_str())),
            _ => None,
        });
        let minor = version.and_then(|(_, it)| it.strip_prefix("v1.")?.split('.').next()?.parse().ok());
        let release = minor.map(Release::nearest);
        let beginning = all.iter().find(|fact| fact.kind != Kind::Booted).map_or(0, |fact| fact.at.time) - 4 * SECOND;
        let has_events = all.iter().any(|fact| fact.source == Source::Event && fact.failure().is_some());
        let (cast, (nodes, drivers, driver_of, stays, tracks, secrets)) = (Cast::of(all), Default::default());
        let mut story = Story {
            all,
            cast,
            scrubber,
            beginning,
            version,
            release,
            has_events,
            nodes,
            drivers,
            driver_of,
            stays,
            tracks,
            secrets,
        };
        for node in 0..story.cast.nodes.len().max(1) {
            let own = || story.facts().filter(|(_, it)| it.node == Some(node)).map(|(fact, _)| fact);
            let ((lives, shows), has_log) = (kubelet::lives(own()), own().any(|fact| fact.source != Source::Event));
            story.nodes.push(Node { lives, shows, has_log });
        }
        story.find_drivers();
        story.stays = story.grouped(|it| it.pod).values().map(|facts| story.stay(facts)).collect();
        story.make_way_for_namesakes();
        let tracks = story.grouped(|it| Some((it.node.unwrap_or(0), it.volume?))).into_iter();
        let tracks: Vec<Track> = tracks
            .map(|((node, volume), facts)| story.track(node, volume, facts.iter().map(|(fact, it)| (*fact, it.pod))))
            .collect();
        for mut track in tracks {
            story.complete(&mut track);
            story.tracks.push(track);
        }
        story.free_holders();
        story
    }

    fn facts(&self) -> impl Iterator<Item = (&Fact, &Subject)> {
        self.all.iter().zip(&self.cast.subjects)
    }

    fn grouped<K: Ord>(&self, key: impl Fn(&Subject) -> Option<K>) -> BTreeMap<K, Vec<(&Fact, &Subject)>> {
        let mut groups = BTreeMap::<K, Vec<_>>::new();
        self.facts().for_each(|pair| key(pair.1).into_iter().for_each(|key| groups.entry(key).or_default().push(pair)));
        groups
    }

    /// Adds what follows from a track's attempts: to the story, and to the track itself.
    fn complete(&mut self, track: &mut Track) {
        let (node, volume) = (track.node, track.volume);
        if let Some(first) = track.attempts.iter().find(|it| it.method == NodeUnstageVolume) {
            let at = first.start.as_ref().unwrap_or(&first.end);
            let has_user = self
                .stays
                .iter()
                .any(|it| it.node == node && it.volumes.contains(&volume) && it.arrival.time < at.time);
            self.stays.extend((!has_user).then(|| Stay::implied(node, volume, at, self.beginning)));
            // An excerpt may lack the lines of a pod's going.
            let users = self
                .stays
                .iter_mut()
                .filter(|it| it.node == node && it.volumes.contains(&volume) && it.departures.is_empty());
            users
                .filter(|it| it.arrival.time < at.time && it.running.iter().all(|it| it.time < at.time))
                .for_each(|stay| stay.departures = Stay::implied(node, volume, at, 0).departures);
        }
        self.add_implied(track);
        let mut published = BTreeSet::new();
        for attempt in &track.attempts {
            let key = (attempt.pod, self.life_at(node, attempt.end.time));
            match (attempt.method, &attempt.outcome) {
                (NodePublishVolume, _) if published.contains(&key) && attempt.is_call() => {
                    self.drivers[self.driver_of[volume]].republishes = true
                }
                (NodePublishVolume, Outcome::Succeeded) => _ = published.insert(key),
                (NodeUnpublishVolume, _) | (NodeExpandVolume, Outcome::Failed(_)) => _ = published.remove(&key),
                _ => {}
            }
            if let Some(Cause::Secret(name, _)) = attempt.cause() {
                self.secrets.insert((volume, attempt.method), name.clone());
            }
        }
    }

    /// A volume that was attached elsewhere, and then here, has been given up by its pod there.
    fn free_holders(&mut self) {
        for track in &self.tracks {
            let Some(refusal) = track.attempts.iter().rfind(|it| it.cause() == Some(&Cause::AttachedElsewhere)) else {
                continue;
            };
            let is_own = |subject: &Subject| (subject.node, subject.volume) == (Some(track.node), Some(track.volume));
            let attached = self
                .all
                .iter()
                .zip(&self.cast.subjects)
                .find(|(fact, it)| is_own(it) && fact.kind == Kind::Attached && fact.at.time >= refusal.end.time);
            let Some((fact, _)) = attached else { continue };
            let holders = self
                .stays
                .iter_mut()
                .filter(|it| it.node != track.node && it.volumes.contains(&track.volume) && it.departures.is_empty());
            holders.for_each(|stay| {
                stay.departures =
                    vec![(fact.at.moved_to(fact.at.time.max(refusal.end.time + 2) - 1), pods::Departure::Unexplained)]
            });
        }
    }

    fn stages(&self, volume: usize) -> bool {
        self.drivers[self.driver_of[volume]].stages && !self.cast.volumes[volume].is_inline()
    }

    fn attaches(&self, volume: usize) -> bool {
        self.drivers[self.driver_of[volume]].attaches == Some(true) && !self.cast.volumes[volume].is_inline()
    }

    fn tracks_of(&self, node: usize, driver: usize) -> impl Iterator<Item = &Track> {
        self.tracks.iter().filter(move |it| it.node == node && self.driver_of[it.volume] == driver)
    }

    /// Whether a pod comes, waits or goes later, or a kubelet starts, or another volume's call ends.
    fn acts_after(&self, time: Time) -> bool {
        self.stays.iter().any(|it| it.arrival.time > time || it.departures.iter().any(|(at, _)| at.time >= time))
            || self.stays.iter().flat_map(|it| &it.waiting).any(|at| at.time > time)
            || self.nodes.iter().flat_map(|it| &it.lives).any(|life| life.began() > time)
            || self.tracks.iter().any(|it| it.attempts.last().is_some_and(|last| last.end.time > time))
    }

    /// Whether pods on two nodes have had it at once.
    fn is_shared_by_nodes(&self, volume: usize) -> bool {
        let mounts = self
            .tracks
            .iter()
            .filter(|it| it.volume == volume)
            .flat_map(|it| &it.attempts)
            .filter(|it| it.is_set_up() && it.is_call());
        let spans = mounts
            .filter_map(|it| Some((&self.stays[it.pod?], it.end.time)))
            .dedup_by(|one, other| std::ptr::eq(one.0, other.0));
        let spans: Vec<_> = spans.map(|(stay, time)| (stay.node, time, stay.left())).collect();
        spans.iter().any(|one| spans.iter().any(|other| one.0 != other.0 && (other.1..other.2).contains(&one.1)))
    }
}

/// The keys of all these mappings that have a value. Of two the later stands.
fn merged<const N: usize>(parts: [Value; N]) -> Value {
    let maps = parts.into_iter().filter_map(|part| if let Value::Object(map) = part { Some(map) } else { None });
    Value::Object(maps.flatten().filter(|(_, value)| !value.is_null()).collect())
}
