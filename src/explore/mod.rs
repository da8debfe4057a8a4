//! Looks for failures: under many schedules of one scenario, at each of its calls, or in generated workloads.
//!
//! A *case* is one run, named by a number: its seed or, in a sweep, its mishap. Since a case can always be played
//! again, a [`Tally`] keeps only counts and a few numbers, however long the search goes on.

mod finding;
mod play;
mod shrink;
mod sweep;
mod symptom;
mod tailor;
mod workload;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use csilab_sim::{Bug, Release};
pub(crate) use finding::Finding;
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
    Schedules(ScenarioFile),
    /// Each mishap with the seed under which it was found.
    Sweep(ScenarioFile, Vec<(u64, sweep::Mishap)>),
}

/// What one case showed.
pub(crate) struct Sighting {
    case: u64,
    steps: usize,
    /// Each with the number of invariants that it broke, if it is a known flaw.
    symptoms: Vec<(Symptom, usize)>,
}

/// The cases that showed one symptom.
#[derive(Default)]
pub(crate) struct Group {
    pub runs: u64,
    pub first: u64,
    /// The most harmful few and, among those, the shortest: each with its harms and its number of steps.
    samples: BTreeSet<(Reverse<usize>, usize, u64)>,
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
        let Source::Sweep(_, all) = &self.source else { return format!("seed {case}") };
        let ((seed, mishap), has_one_seed) = (&all[case as usize], all[0].0 == all[all.len() - 1].0);
        if has_one_seed { mishap.label.clone() } else { format!("seed {seed}, {}", mishap.label) }
    }

    pub fn run(&self, case: u64) -> Result<Sighting, StartError> {
        let played = self.play(case)?;
        let symptoms = played.symptoms.iter().map(|symptom| (symptom.clone(), played.harms(symptom).len())).collect();
        Ok(Sighting { case, steps: played.file.steps.len(), symptoms })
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

    fn play(&self, case: u64) -> Result<Played, StartError> {
        match &self.source {
            Source::Workloads => {
                let mut file = self.arm(workload::generate(case), case);
                self.player.driver.process().iter().for_each(|driver| tailor::to_driver(&mut file, &driver.file));
                tailor::to_release(&mut file);
                play::leniently(&self.player, file)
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

impl Tally {
    /// Cases must come in order.
    pub fn add(&mut self, Sighting { case, steps, symptoms }: Sighting) {
        self.runs += 1;
        match symptoms.iter().any(|(symptom, _)| symptom.fails()) {
            true => self.failures += 1,
            false if matches!(symptoms.first(), Some((Symptom::Skipped(_), _))) => self.skipped += 1,
            false => self.passing_seed = self.passing_seed.or(Some(case)),
        }
        for (symptom, harms) in symptoms {
            let group = self.groups.entry(symptom).or_insert_with(|| Group { first: case, ..Group::default() });
            group.runs += 1;
            group.samples.insert((Reverse(harms), steps, case));
            if group.samples.len() > SAMPLES {
                group.samples.pop_last();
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
