//! Looks for failures: under many schedules of one scenario, at each of its calls, or in generated workloads.
//!
//! A *case* is one run, named by a number: its seed, its mishap in a sweep, or its turn in a guided search. A [`Tally`]
//! keeps only counts and a few scenarios, however long the search goes on.

mod finding;
mod guided;
mod play;
mod shrink;
mod side;
mod sweep;
mod symptom;
mod tailor;
mod workload;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use csilab_sim::{Bug, Release};
pub(crate) use finding::Finding;
pub(crate) use guided::{Guide, Plan};
pub(crate) use symptom::Symptom;

use self::play::Played;
use crate::judge::Deny;
use crate::play::{Player, StartError};
use crate::scenario::{Scenario, ScenarioFile, to_yaml};

/// Shrinking can end in a local minimum, so it starts from several cases.
const SAMPLES: usize = 4;

pub(crate) struct Explorer {
    /// Without a seed, a release or switches: each case's file carries its own.
    pub player: Player,
    bugs: BTreeSet<Bug>,
    kubernetes: Option<Release>,
    source: Source,
}

enum Source {
    Workloads,
    /// The first cases are the scenarios of these names, and the rest are what a [`Guide`] plans.
    Guided(Vec<String>),
    Schedules(ScenarioFile),
    /// Each mishap with the seed under which it was found.
    Sweep(ScenarioFile, Vec<(u64, sweep::Mishap)>),
}

/// What one case showed.
pub(crate) struct Sighting {
    case: u64,
    file: Arc<ScenarioFile>,
    /// Each with the number of invariants that it broke, if it is a known flaw.
    symptoms: Vec<(Symptom, usize)>,
    /// If several switches are on: each set of them that is enough for its failure.
    switches: Vec<Vec<Bug>>,
}

/// The cases that showed one symptom.
#[derive(Default)]
pub(crate) struct Group {
    pub runs: u64,
    pub first: u64,
    /// By the switches that they need, since two bugs can have one symptom.
    samples: BTreeMap<Vec<Bug>, Samples>,
}

#[derive(Default)]
struct Samples {
    runs: u64,
    /// The most harmful few and, among those, the shortest: by their harms, their number of steps and their case.
    files: BTreeMap<(Reverse<usize>, usize, u64), Arc<ScenarioFile>>,
}

/// What all the cases so far showed.
#[derive(Default)]
pub(crate) struct Tally {
    pub runs: u64,
    pub failures: u64,
    pub skipped: u64,
    pub groups: BTreeMap<Symptom, Group>,
    /// A case that did not fail, if there was one.
    passing_seed: Option<u64>,
}

impl Explorer {
    fn new(player: &Player, source: Source) -> Explorer {
        let mut plain =
            Player { seed: None, kubernetes: None, bugs: BTreeSet::new(), skips_invariants: false, ..player.clone() };
        // The explorer's own rules are guesses, and a mishap may rightly keep the scenario's from firing.
        plain.denied.retain(|deny| *deny != Deny::Unused || matches!(source, Source::Schedules(_)));
        Explorer { player: plain, bugs: player.bugs.clone(), kubernetes: player.kubernetes, source }
    }

    /// Each case is the workload of that seed.
    pub fn workloads(player: &Player) -> Explorer {
        Explorer::new(player, Source::Workloads)
    }

    /// Makes it a guided search, whose first cases are the scenarios of these names.
    pub fn guide_from(&mut self, given: Vec<String>) {
        self.source = Source::Guided(given);
    }

    /// Each case is the scenario at that seed.
    pub fn schedules(player: &Player, scenario: &Scenario) -> Explorer {
        Explorer::new(player, Source::Schedules((*scenario.file).clone()))
    }

    /// Each case is the scenario with one mishap. There are none until [`Explorer::add_mishaps`].
    pub fn sweep(player: &Player, scenario: &Scenario) -> Explorer {
        Explorer::new(player, Source::Sweep(sweep::with_tear_down((*scenario.file).clone()), Vec::new()))
    }

    /// Finds a sweep's mishaps under one more seed, and returns their cases.
    pub fn add_mishaps(&mut self, seed: u64) -> Result<Range<u64>, StartError> {
        let Source::Sweep(file, _) = &self.source else { return Ok(0..0) };
        let found = sweep::mishaps(&self.player, &self.arm(file.clone(), seed))?;
        let Source::Sweep(_, all) = &mut self.source else { return Ok(0..0) };
        let first = all.len() as u64;
        all.extend(found.into_iter().map(|mishap| (seed, mishap)));
        Ok(first..all.len() as u64)
    }

    pub fn label(&self, case: u64) -> String {
        let all = match &self.source {
            Source::Sweep(_, all) => all,
            Source::Guided(given) => {
                return given
                    .get(case as usize)
                    .cloned()
                    .unwrap_or_else(|| format!("run {}", case + 1 - given.len() as u64));
            }
            _ => return format!("seed {case}"),
        };
        let ((seed, mishap), has_one_seed) = (&all[case as usize], all[0].0 == all[all.len() - 1].0);
        if has_one_seed { mishap.label.clone() } else { format!("seed {seed}, {}", mishap.label) }
    }

    pub fn run(&self, case: u64) -> Result<Sighting, StartError> {
        Ok(self.sighting(case, self.play(case)?))
    }

    fn sighting(&self, case: u64, played: Played) -> Sighting {
        let symptoms = played.symptoms.iter().map(|symptom| (symptom.clone(), played.harms(symptom).len())).collect();
        let failure = played.symptoms.iter().find(|symptom| symptom.is_new()).filter(|_| played.file.bugs.len() > 1);
        let switches = failure.map(|symptom| self.switches_behind(symptom, &played.file)).unwrap_or_default();
        Sighting { case, file: Arc::new(played.file), symptoms, switches }
    }

    /// A case as a scenario file.
    pub fn yaml(&self, case: u64) -> Result<String, StartError> {
        Ok(to_yaml(&self.play(case)?.file))
    }

    fn arm(&self, file: ScenarioFile, seed: u64) -> ScenarioFile {
        let bugs: BTreeSet<Bug> = self.bugs.iter().chain(&file.bugs).copied().collect();
        ScenarioFile {
            seed: Some(seed),
            kubernetes: self.kubernetes.or(file.kubernetes),
            bugs: bugs.into_iter().collect(),
            ..file
        }
    }

    fn tailor(&self, workload: &mut ScenarioFile) {
        self.player.driver.process().iter().for_each(|driver| tailor::to_driver(workload, &driver.file));
        tailor::to_release(workload, self.kubernetes.or(workload.kubernetes).unwrap_or_default());
    }

    /// A workload that has been tailored, as it is played.
    fn armed(&self, workload: ScenarioFile) -> ScenarioFile {
        let seed = workload.seed.unwrap_or(0);
        let mut file = self.arm(workload, seed);
        if let Some(size) = self.player.driver.process().and_then(|driver| driver.file.size) {
            file.scale_sizes(size);
        }
        file
    }

    fn play(&self, case: u64) -> Result<Played, StartError> {
        match &self.source {
            Source::Workloads | Source::Guided(_) => {
                let mut workload = workload::generate(case);
                self.tailor(&mut workload);
                play::leniently(&self.player, self.armed(workload))
            }
            Source::Schedules(file) => play::strictly(&self.player, self.arm(file.clone(), case)),
            Source::Sweep(file, mishaps) => {
                let (seed, mishap) = &mishaps[case as usize];
                let mut played = play::leniently(&self.player, mishap.insert_into(self.arm(file.clone(), *seed)))?;
                // A mishap may well prevent what the scenario expects to break.
                played.symptoms.retain(|symptom| !matches!(symptom, Symptom::Held(_)));
                played.symptoms.extend(played.symptoms.is_empty().then_some(Symptom::Passed));
                Ok(played)
            }
        }
    }
}

impl Sighting {
    pub fn fails(&self) -> bool {
        self.symptoms.iter().any(|(symptom, _)| symptom.fails())
    }

    /// Why it was not played, if it was not.
    pub fn skipped(&self) -> Option<&Symptom> {
        self.symptoms.iter().map(|(symptom, _)| symptom).find(|symptom| matches!(symptom, Symptom::Skipped(_)))
    }

    /// Those that no case before it has shown.
    pub fn news<'a>(&'a self, tally: &'a Tally) -> impl Iterator<Item = &'a Symptom> {
        self.symptoms.iter().map(|(symptom, _)| symptom).filter(|symptom| !tally.groups.contains_key(symptom))
    }

    pub fn case(&self) -> u64 {
        self.case
    }
}

impl Tally {
    /// Cases must come in order.
    pub fn add(&mut self, sighting: Sighting) {
        self.runs += 1;
        match sighting.fails() {
            true => self.failures += 1,
            false if sighting.skipped().is_some() => self.skipped += 1,
            false => self.passing_seed = self.passing_seed.or(Some(sighting.file.seed.unwrap_or(0))),
        }
        let Sighting { case, file, symptoms, switches } = sighting;
        for (symptom, harms) in symptoms {
            let causes = Vec::from_iter(
                switches
                    .iter()
                    .filter(|_| symptom.is_new())
                    .map(|bugs| (bugs.clone(), Arc::new(ScenarioFile { bugs: bugs.clone(), ..(*file).clone() }))),
            );
            let group = self.groups.entry(symptom).or_insert_with(|| Group { first: case, ..Group::default() });
            group.runs += 1;
            for (cause, file) in if causes.is_empty() { vec![(Vec::new(), file.clone())] } else { causes } {
                let samples = group.samples.entry(cause).or_default();
                samples.runs += 1;
                samples.files.insert((Reverse(harms), file.steps.len(), case), file);
                if samples.files.len() > SAMPLES {
                    samples.files.pop_last();
                }
            }
        }
    }

    /// What is worth a file: every failure but a denial and, if asked for, the known flaws.
    pub fn worth_shrinking(&self, known: bool) -> Vec<&Symptom> {
        let wanted = |symptom: &&Symptom| {
            symptom.is_new() || symptom.step().is_some() || (known && matches!(symptom, Symptom::Known(_)))
        };
        self.groups.keys().filter(wanted).collect()
    }
}
