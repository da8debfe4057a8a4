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

use std::collections::{BTreeMap, BTreeSet};

use csilab_sim::Bug;
pub(crate) use finding::Finding;
pub(crate) use symptom::Symptom;

use self::play::Played;
use crate::judge::Deny;
use crate::play::{Player, StartError};
use crate::scenario::{Scenario, ScenarioFile, to_yaml};

/// Shrinking can end in a local minimum, so it starts from several cases.
const SAMPLES: usize = 4;

pub(crate) struct Explorer {
    /// Without a seed or switches: each case's file carries its own.
    pub player: Player,
    bugs: BTreeSet<Bug>,
    source: Source,
}

enum Source {
    Workloads,
    Schedules(ScenarioFile),
    Sweep(ScenarioFile, Vec<sweep::Mishap>),
}

/// What one case showed.
pub(crate) struct Sighting {
    case: u64,
    steps: usize,
    symptoms: BTreeSet<Symptom>,
}

/// The cases that showed one symptom.
#[derive(Default)]
pub(crate) struct Group {
    pub runs: u64,
    pub first: u64,
    /// The shortest few, each with its number of steps.
    samples: BTreeSet<(usize, u64)>,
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
        let mut plain = Player { seed: None, bugs: BTreeSet::new(), skips_invariants: false, ..player.clone() };
        // The explorer's own rules are guesses, and a mishap may rightly keep the scenario's from firing.
        plain.denied.retain(|deny| *deny != Deny::Unused || matches!(source, Source::Schedules(_)));
        Explorer { player: plain, bugs: player.bugs.clone(), source }
    }

    /// Each case is the workload of that seed.
    pub fn workloads(player: &Player) -> Explorer {
        Explorer::new(player, Source::Workloads)
    }

    /// Each case is the scenario at that seed.
    pub fn schedules(player: &Player, scenario: &Scenario) -> Explorer {
        Explorer::new(player, Source::Schedules((*scenario.file).clone()))
    }

    /// Each case is the scenario with one mishap, at the player's seed or else its own.
    pub fn sweep(player: &Player, scenario: &Scenario) -> Result<Explorer, StartError> {
        let mut explorer = Explorer::new(player, Source::Workloads);
        let seed = player.seed.or(scenario.file.seed).unwrap_or(0);
        let file = sweep::with_tear_down(explorer.arm((*scenario.file).clone(), seed));
        let mishaps = sweep::mishaps(&explorer.player, &file)?;
        explorer.source = Source::Sweep(file, mishaps);
        Ok(explorer)
    }

    /// How many cases there are, unless there is one for every seed.
    pub fn cases(&self) -> Option<u64> {
        if let Source::Sweep(_, mishaps) = &self.source { Some(mishaps.len() as u64) } else { None }
    }

    pub fn label(&self, case: u64) -> String {
        if let Source::Sweep(_, all) = &self.source { all[case as usize].label.clone() } else { format!("seed {case}") }
    }

    pub fn run(&self, case: u64) -> Result<Sighting, StartError> {
        let Played { file, symptoms, .. } = self.play(case)?;
        Ok(Sighting { case, steps: file.steps.len(), symptoms })
    }

    /// A case as a scenario file.
    pub fn yaml(&self, case: u64) -> Result<String, StartError> {
        Ok(to_yaml(&self.play(case)?.file))
    }

    fn arm(&self, file: ScenarioFile, seed: u64) -> ScenarioFile {
        let bugs: BTreeSet<Bug> = self.bugs.iter().chain(&file.bugs).copied().collect();
        ScenarioFile { seed: Some(seed), bugs: bugs.into_iter().collect(), ..file }
    }

    fn play(&self, case: u64) -> Result<Played, StartError> {
        match &self.source {
            Source::Workloads => {
                let mut file = self.arm(workload::generate(case), case);
                self.player.driver.process().iter().for_each(|driver| tailor::to_driver(&mut file, &driver.file));
                play::leniently(&self.player, file)
            }
            Source::Schedules(file) => play::strictly(&self.player, self.arm(file.clone(), case)),
            Source::Sweep(file, mishaps) => {
                let mut played = play::leniently(&self.player, mishaps[case as usize].insert_into(file.clone()))?;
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
        match symptoms.iter().any(Symptom::fails) {
            true => self.failures += 1,
            false if matches!(symptoms.first(), Some(Symptom::Skipped(_))) => self.skipped += 1,
            false => self.passing_seed = self.passing_seed.or(Some(case)),
        }
        for symptom in symptoms {
            let group = self.groups.entry(symptom).or_insert_with(|| Group { first: case, ..Group::default() });
            group.runs += 1;
            group.samples.insert((steps, case));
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
