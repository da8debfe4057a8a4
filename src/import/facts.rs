//! Collects facts within a fixed amount of memory, and keeps those that belong to the story.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use csilab_proto::Method;
use itertools::Itertools;

use super::cast::{Cast, Subject};
use super::fact::{Fact, Kind, Source};
use super::manifests::Imported;
use super::scrub::Scrubber;
use super::selection::Selection;
use super::time::{SECOND, Time};
use crate::yaml::FileError;

const MOST_FACTS: usize = 20_000;
const MOST_PODS: usize = 200;
/// Of one thing about one pod and volume. The last is kept too.
const MOST_REPEATS: usize = 200;
/// How many are taken between two prunings. Among the latest, a pod's volume may be yet to come.
const BATCH: usize = 8_000;
const LONGEST_NAME: usize = 300;
/// Every time zone is a multiple of it.
const ZONE: Time = 900 * SECOND;

pub(super) struct Facts<'a> {
    selection: &'a Selection,
    scrubber: &'a Scrubber,
    manifests: &'a Imported,
    all: Vec<Fact>,
    /// The length after the last pruning.
    pruned: usize,
    /// What turns a time of a text log into one since 1970.
    pub epoch: Option<Time>,
    /// Failures of volumes that are not CSI's.
    pub others: u64,
    repeats: u64,
    is_crowded: bool,
    /// Some that the selection has left out.
    pub unselected: BTreeSet<String>,
}

impl<'a> Facts<'a> {
    pub fn new(selection: &'a Selection, scrubber: &'a Scrubber, manifests: &'a Imported) -> Facts<'a> {
        let (all, unselected) = Default::default();
        Facts {
            selection,
            scrubber,
            manifests,
            all,
            pruned: 0,
            epoch: None,
            others: 0,
            repeats: 0,
            is_crowded: false,
            unselected,
        }
    }

    pub fn add(&mut self, mut fact: Fact) -> Result<(), FileError> {
        let mut texts =
            fact.volume.all().chain([&fact.pod.name, &fact.pod.namespace, &fact.pod.uid].into_iter().flatten());
        let is_overlong = texts.any(|text| text.len() > 2 * LONGEST_NAME)
            || fact.node.as_ref().is_some_and(|it| it.len() > LONGEST_NAME);
        drop(texts);
        match &mut fact.kind {
            _ if is_overlong => return Ok(()),
            Kind::Failed(failure) | Kind::PodFailed(failure) | Kind::RegistrationFailed(_, failure) => {
                (failure.operation, failure.error) =
                    (self.scrubber.scrub(&failure.operation), self.scrubber.scrub(&failure.error));
            }
            Kind::Registered(text) | Kind::Deregistered(text) | Kind::KubeletStarted(Some(text))
                if text.len() > LONGEST_NAME =>
            {
                return Ok(());
            }
            _ => {}
        }
        self.all.push(fact);
        if self.all.len() >= self.pruned + BATCH { self.prune(BATCH / 4) } else { Ok(()) }
    }

    /// Gives a file's facts the node that it has named by its end. Two kubelets that ran at once are of two nodes.
    pub fn name_node(&mut self, file: &Rc<str>, node: Option<Rc<str>>) {
        let (own, others): (Vec<_>, Vec<_>) = self.all.iter_mut().partition(|fact| fact.at.file == *file);
        let (first, last) = own.iter().map(|fact| fact.at.time).minmax().into_option().unwrap_or_default();
        let processes: BTreeSet<_> = own.iter().map(|fact| fact.process).collect();
        let is_rival = |fact: &&mut Fact| (first..last).contains(&fact.at.time) && !processes.contains(&fact.process);
        let stem = std::path::Path::new(&**file).file_stem().unwrap_or_default().to_string_lossy();
        let node = node.or_else(|| others.iter().any(is_rival).then(|| stem.into()));
        own.into_iter().filter(|fact| fact.node.is_none()).for_each(|fact| fact.node.clone_from(&node));
    }

    /// Puts the text logs' facts on the clock of the rest. Without a date in them, the pods that both have set it.
    pub fn align(&mut self, events: &[Fact]) {
        let (text, others): (Vec<_>, Vec<_>) =
            self.all.iter().chain(events).partition(|fact| fact.source == Source::Text);
        let firsts = |facts: &[&Fact]| {
            let named = facts.iter().filter_map(|fact| Some((fact.pod.name.clone()?, fact.at.time)));
            named.sorted().dedup_by(|one, other| one.0 == other.0).collect::<BTreeMap<_, _>>()
        };
        let (ours, theirs) = (firsts(&text), firsts(&others));
        let gaps: Vec<Time> = ours.iter().filter_map(|(pod, time)| Some(theirs.get(pod)? - time)).sorted().collect();
        let by_start = others.first().zip(text.first()).map(|(other, own)| other.at.time - own.at.time);
        let guess = gaps.get(gaps.len() / 2).copied().or(by_start);
        let epoch = self.epoch.or(guess).map_or(0, |gap| (gap + ZONE / 2).div_euclid(ZONE) * ZONE);
        self.all.iter_mut().filter(|fact| fact.source == Source::Text).for_each(|fact| fact.at.time += epoch);
    }

    /// In the order of their times, with what is to be said of those that were left out.
    pub fn finish(&mut self) -> Result<(Vec<Fact>, Vec<String>), FileError> {
        self.prune(0)?;
        let notes = [
            (self.others > 0).then(|| format!("left out: {} failure(s) of volumes that are not CSI's", self.others)),
            (self.repeats > 0).then(|| {
                format!(
                    "left out: {} line(s) that say for more than the {MOST_REPEATS}th time the same of one volume",
                    self.repeats
                )
            }),
            self.is_crowded.then(|| {
                "left out: the volumes that had not failed, since the node is busy; --pod or --volume picks any one"
                    .into()
            }),
        ];
        Ok((std::mem::take(&mut self.all), notes.into_iter().flatten().collect()))
    }

    fn prune(&mut self, latest: usize) -> Result<(), FileError> {
        self.all.sort_by_key(|fact| fact.at.time);
        let cast = Cast::of(&self.all);
        let mut kept = self.unrepeated(&cast);
        let mut pods = self.select(&cast, &mut kept, latest, false);
        let is_full = |kept: &[bool], pods: &BTreeSet<usize>| {
            pods.len() > MOST_PODS || kept.iter().filter(|it| **it).count() > MOST_FACTS
        };
        if self.selection.is_empty() && (self.is_crowded || is_full(&kept, &pods)) {
            (self.is_crowded, pods) = (true, self.select(&cast, &mut kept, latest, true));
        }
        if is_full(&kept, &pods) {
            let failing = self.all.iter().zip(&cast.subjects).filter(|(fact, _)| fact.failure().is_some());
            let example =
                failing.filter_map(|(_, subject)| cast.pods[subject.pod.filter(|it| pods.contains(it))?].full()).next();
            let help = format!(
                "pick one with --pod{} or --volume, or give a shorter part of the log",
                example.map(|name| format!(" {name}")).unwrap_or_default()
            );
            let message =
                format!("the story has more than the limit of {MOST_PODS} pods or {MOST_FACTS} telling lines");
            let file = self.all.last().map(|fact| fact.at.file.to_string()).unwrap_or_default();
            return Err(FileError::about(file, message).with_help(Some(help)));
        }
        let mut kept = kept.into_iter();
        self.all.retain(|_| kept.next() == Some(true));
        self.pruned = self.all.len();
        Ok(())
    }

    /// Leaves out what overlapping files say twice, what an event says that a log has too, and endless repeats.
    fn unrepeated(&mut self, cast: &Cast) -> Vec<bool> {
        let (mut kept, mut logged, mut repeats) = (vec![true; self.all.len()], BTreeMap::new(), BTreeMap::new());
        for (fact, subject) in self.all.iter().zip(&cast.subjects).filter(|(fact, _)| fact.source != Source::Event) {
            for key in [(subject.node, None), (subject.node, subject.pod.filter(|_| subject.volume.is_some()))] {
                logged.entry(key).or_insert((fact.at.time - 2 * SECOND, 0)).1 = fact.at.time + 2 * SECOND;
            }
        }
        let (mut heartbeats, mut folds) = (BTreeMap::new(), Vec::new());
        for (index, (fact, &Subject { node, pod, volume })) in self.all.iter().zip(&cast.subjects).enumerate() {
            let mut twins = self.all[..index].iter().rev().take_while(|it| it.at.time == fact.at.time).take(64);
            let is_twin = twins.any(|it| {
                (&it.kind, &it.pod, &it.volume) == (&fact.kind, &fact.pod, &fact.volume) && it.node == fact.node
            });
            let is_kubelets = match &fact.kind {
                Kind::Failed(failure) => failure.method != Some(Method::ControllerPublishVolume),
                other => matches!(
                    other,
                    Kind::Succeeded(_) | Kind::PodFailed(_) | Kind::KubeletStarted(_) | Kind::PodDeleted
                ),
            };
            let is_covered =
                logged.get(&(node, pod)).is_some_and(|(first, last)| (*first..=*last).contains(&fact.at.time));
            if is_twin || (fact.source == Source::Event && is_kubelets && is_covered) {
                kept[index] = false;
            } else if fact.kind == Kind::Heartbeat {
                heartbeats.insert((node, fact.process), index).into_iter().for_each(|before| kept[before] = false);
            } else {
                if matches!(fact.kind, Kind::KubeletStarted(_)) {
                    heartbeats.retain(|(of, _), _| *of != node);
                }
                let gist = fact.failure().map_or_else(|| format!("{:?}", fact.kind), |it| it.gist());
                let (count, last) = repeats.entry((node, pod, volume, gist)).or_insert((0, index));
                if *count > MOST_REPEATS {
                    kept[*last] = false;
                    folds.push((index, self.all[*last].at.time));
                    self.repeats += u64::from(volume.is_some());
                }
                (*count, *last) = (*count + 1, index);
            }
        }
        folds.into_iter().for_each(|(index, time)| self.all[index].after_repeats = Some(time));
        kept
    }

    /// Narrows `kept` to the chosen pods and volumes, and gives those pods.
    fn select(&mut self, cast: &Cast, kept: &mut [bool], latest: usize, only_failed: bool) -> BTreeSet<usize> {
        let failed: BTreeSet<_> = self
            .all
            .iter()
            .zip(&cast.subjects)
            .filter(|(fact, _)| fact.failure().is_some())
            .map(|(_, it)| it.volume)
            .collect();
        let wants_pod = Vec::from_iter(cast.pods.iter().map(|pod| {
            let is_bare_match = pod.namespace.is_none()
                && self.selection.pods.iter().any(|it| it.rsplit('/').next() == pod.name.as_deref());
            self.selection.pods.is_empty()
                || is_bare_match
                || pod.full().iter().chain(&pod.uid).any(|name| self.selection.wants_pod(name))
        }));
        let wants_volume = Vec::from_iter(cast.volumes.iter().enumerate().map(|(index, volume)| {
            let claim = super::story::claim_in(self.manifests, volume);
            let is_named = self.selection.volumes.iter().any(|wanted| volume.all().any(|name| name == wanted))
                || claim.iter().chain(&volume.claim).any(|name| self.selection.wants_volume(name));
            (is_named || self.selection.volumes.is_empty()) && (!only_failed || failed.contains(&Some(index)))
        }));
        let (mut pods, mut volumes) = (BTreeSet::new(), BTreeSet::new());
        for subject in &cast.subjects {
            let Some(volume) = subject.volume else { continue };
            if wants_volume[volume] && subject.pod.map_or(self.selection.pods.is_empty(), |pod| wants_pod[pod]) {
                pods.extend(subject.pod);
                volumes.insert(volume);
            } else if self.unselected.len() < 10 {
                let pod = subject.pod.and_then(|pod| cast.pods[pod].full()).filter(|_| !self.selection.pods.is_empty());
                self.unselected
                    .extend(pod.or(cast.volumes[volume].spec.clone().filter(|_| !self.selection.volumes.is_empty())));
            }
        }
        // Events need not name a pod's volume, but its manifest does.
        let is_declared = |pod: &usize| cast.pods[*pod].full().and_then(|name| self.manifests.pod(&name)).is_some();
        pods.extend(
            (0..cast.pods.len())
                .filter(|pod| wants_pod[*pod] && !only_failed && self.selection.volumes.is_empty())
                .filter(is_declared),
        );
        let nodes: BTreeSet<_> = cast
            .subjects
            .iter()
            .filter(|it| {
                it.pod.is_some_and(|pod| pods.contains(&pod))
                    || it.volume.is_some_and(|volume| volumes.contains(&volume))
            })
            .map(|it| it.node)
            .collect();
        let settled = kept.len().saturating_sub(latest);
        for (index, subject) in cast.subjects.iter().enumerate() {
            kept[index] &= match (subject.pod, subject.volume) {
                _ if index >= settled => true,
                (None, None) => {
                    self.all[index].kind != Kind::Named
                        && (latest > 0
                            || nodes.contains(&subject.node)
                            || (nodes.is_empty() && self.selection.is_empty()))
                }
                (Some(_), None) if !self.all[index].volume.is_empty() => false,
                (Some(pod), None) => {
                    pods.contains(&pod) || (latest > 0 && wants_pod[pod] && !self.selection.pods.is_empty())
                }
                (pod, Some(volume)) => volumes.contains(&volume) && pod.is_none_or(|pod| pods.contains(&pod)),
            };
        }
        pods
    }
}
