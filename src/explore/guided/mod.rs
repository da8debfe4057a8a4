//! A search that learns: it keeps the cheapest way to each abstract state, and goes on from those that it has seen least.

mod follow;
mod reach;
mod state;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use csilab_sim::Rng;

use self::follow::{Coverage, follow};
use self::reach::Goal;
use super::side::Side;
use super::workload::{self, Dice, Moment, Place};
use super::{Explorer, Played, Sighting, Symptom, play, shrink};
use crate::play::StartError;
use crate::scenario::{ScenarioFile, Step};

/// A run with more records counts as several. Time would be the better measure, but a search must repeat exactly.
const USUAL_RECORDS: u64 = 200;

/// The percentage of the cost that goes to generated workloads. It is over half, so that guidance can never take twice
/// as long to find what they show, even where the states are blind to its cause.
const GENERATED_SHARE: u64 = 67;
/// The percentage of the sequels that go on from the user's own scenarios.
const FAVOURITES_SHARE: u64 = 60;
/// The highest whole number that JSON holds exactly.
const HIGHEST_SEED: u64 = (1 << 53) - 1;
/// Each with its weight in the choice.
const SIDES: [(Side, u64); 3] = [(Side::Mounting, 3), (Side::Attaching, 2), (Side::Provisioning, 1)];
/// How many states are drawn for each choice.
const RIVALS: usize = 4;

/// What a search knows so far.
#[derive(Default)]
pub(crate) struct Guide {
    dice: Dice,
    cells: Vec<Cell>,
    /// The number of each cell, by its key.
    numbers: BTreeMap<u64, usize>,
    by_side: [Vec<usize>; Side::ALL.len()],
    /// The moments of the user's own scenarios. Cheaper ways to their states are soon found, but those lack their details.
    favourites: Vec<Place>,
    goals: BTreeSet<Goal>,
    first_seed: u64,
    generated: Account,
    sequels: Account,
    /// The cells before this one were reached by the workloads that the search began with.
    first_new: usize,
}

/// The runs of one kind.
#[derive(Default)]
struct Account {
    planned: u64,
    played: u64,
    records: u64,
}

impl Account {
    /// In records. Those that have not been played yet count as average ones.
    fn cost(&self) -> u64 {
        self.planned * ((self.records + USUAL_RECORDS) / (self.played + 1))
    }
}

/// A state that some run has reached.
struct Cell {
    /// The cheapest way there.
    place: Place,
    cost: usize,
    /// The runs that have reached it, and those that were to start from it.
    visits: u64,
}

/// One run to be. Making it takes time, which is left to a worker.
pub(crate) enum Plan {
    Given(Box<ScenarioFile>),
    Fresh(u64),
    Sequel { seed: u64, place: Place, donor: Place },
}

/// What a run has to teach.
pub(crate) struct Lesson {
    workload: Arc<ScenarioFile>,
    coverage: Coverage,
    records: u64,
}

impl Guide {
    /// Two searches with the same arguments make the same runs. Workloads are generated from `first_seed` on, or else
    /// from a seed that follows from the others.
    pub fn new(seed: u64, name: &str, first_seed: Option<u64>) -> Guide {
        let mut dice = Dice(Rng::new(seed, name));
        let first_seed = first_seed.unwrap_or_else(|| dice.0.pick(0..=HIGHEST_SEED / 2));
        Guide { dice, first_seed, ..Guide::default() }
    }

    /// How many runs to plan before learning from them. It does not depend on how many are played at once.
    pub fn round(&self) -> u64 {
        (8 + (self.generated.planned + self.sequels.planned) / 16).min(128)
    }

    pub fn plan(&mut self) -> Plan {
        let (generated, sequels) = (self.generated.cost(), self.sequels.cost());
        let place = (100 * generated > GENERATED_SHARE * (generated + sequels)).then(|| self.visit()).flatten();
        let Some(place) = place else {
            self.generated.planned += 1;
            return Plan::Fresh(self.first_seed.wrapping_add(self.generated.planned - 1));
        };
        self.sequels.planned += 1;
        let donor = self.choose().map_or(&place, |number| &self.cells[number].place).clone();
        Plan::Sequel { seed: self.dice.0.pick(1..=u64::from(u32::MAX)), place, donor }
    }

    /// The place from which to go on, unless none is known yet.
    fn visit(&mut self) -> Option<Place> {
        self.dice.maybe(FAVOURITES_SHARE, &self.favourites).or_else(|| {
            let number = self.choose()?;
            self.cells[number].visits += 1;
            Some(self.cells[number].place.clone())
        })
    }

    /// The least visited and cheapest of a few, on a side that is chosen first, so that a side with few states gets its share.
    fn choose(&mut self) -> Option<usize> {
        let side = &self.by_side[self.dice.weighted(&SIDES) as usize];
        let few = (0..RIVALS).filter_map(|_| Some(side[self.dice.index(side.len())?]));
        few.min_by_key(|number| self.cells[*number].visits * self.cells[*number].cost as u64)
    }

    /// Returns whether the run had reached something new.
    pub fn learn(&mut self, plan: &Plan, Lesson { workload, coverage, records }: Lesson) -> bool {
        let (known, weight) = (self.cells.len(), records.div_ceil(USUAL_RECORDS));
        let account = match plan {
            Plan::Given(_) => &mut Account::default(),
            Plan::Fresh(_) => &mut self.generated,
            Plan::Sequel { .. } => &mut self.sequels,
        };
        (account.played, account.records) = (account.played + 1, account.records + records);
        self.goals.extend(coverage.goals);
        for follow::Transition { key, moment, cost } in coverage.transitions {
            let place = |moment: Moment| Place { workload: workload.clone(), moment };
            let Some(cell) = self.numbers.get(&key).map(|number| &mut self.cells[*number]) else {
                self.numbers.insert(key, self.cells.len());
                self.by_side[moment.side as usize].push(self.cells.len());
                self.cells.push(Cell { place: place(moment), cost, visits: weight });
                continue;
            };
            cell.visits += weight;
            if cost < cell.cost {
                (cell.place, cell.cost) = (place(moment), cost);
            }
        }
        self.cells.len() > known
    }

    /// Gives a share of all later runs to this one's moments.
    pub fn favour(&mut self, Lesson { workload, coverage, .. }: &Lesson) {
        let places =
            coverage.transitions.iter().map(|it| Place { workload: workload.clone(), moment: it.moment.clone() });
        self.favourites.extend(places);
    }

    /// How many it has reached. Each fault or failure in a state counts as one more.
    pub fn states(&self) -> usize {
        self.cells.len()
    }

    /// What it has reached so far needs no saving.
    pub fn mark_saved(&mut self) {
        self.first_new = self.cells.len();
    }

    /// Workloads that reach all that has been reached since, but for those that hold a user's secret.
    pub fn unsaved(&self) -> impl Iterator<Item = &ScenarioFile> {
        let mut listed = BTreeSet::new();
        let workloads = self.cells[self.first_new..].iter().map(|cell| &cell.place.workload);
        let is_made_up =
            |(_, value): (_, &String)| [workload::SECRET_VALUE, shrink::PLACEHOLDER].contains(&value.as_str());
        let distinct = workloads.filter(move |workload| listed.insert(Arc::as_ptr(workload)));
        distinct.map(|workload| &**workload).filter(move |workload| workload.secret_data().all(is_made_up))
    }

    pub fn never_reached(&self) -> BTreeMap<String, Vec<String>> {
        reach::never_reached(&self.goals)
    }
}

impl Explorer {
    /// A scenario as a start. What it expects or says of itself is no part of that.
    pub fn plan_for(&self, file: &ScenarioFile) -> Plan {
        use Step::*;
        let mut file = ScenarioFile { description: None, upstream: None, check: None, ..file.clone() };
        (file.violates, file.unused) = Default::default();
        file.steps.retain(|step| !matches!(step, Expect(_) | Inspect(_) | AllowRefusal(_) | SkipUnless(_)));
        // Only a real driver can need a secret's value.
        Plan::Given(Box::new(if self.player.driver.process().is_some() {
            file
        } else {
            shrink::hide_secrets(file, |_| true)
        }))
    }

    /// No run goes on from one that fails, since it would fail too.
    pub fn follow(&self, case: u64, plan: &Plan) -> Result<(Sighting, Option<Lesson>), StartError> {
        let mut workload = match plan {
            Plan::Given(file) => (**file).clone(),
            Plan::Fresh(seed) => workload::generate(*seed),
            Plan::Sequel { seed, place, donor } => workload::go_on(*seed, place, donor),
        };
        self.tailor(&mut workload);
        let mut file = self.armed(workload.clone());
        // A whole round would wait with such a run.
        for step in file.steps.iter_mut().filter(|_| !matches!(plan, Plan::Given(_))) {
            if let Step::Await(condition) = step {
                condition.is_a_guess = true;
            }
        }
        let (played, failures) = match play::forgiving(&self.player, file) {
            Ok(played) => played,
            // A generated workload can always be set up, so there the driver or the machine is at fault.
            Err(error) if matches!(plan, Plan::Fresh(_)) => return Err(error),
            Err(_) => {
                let symptoms = [Symptom::Skipped("its cluster could not be set up".into())].into();
                return Ok((self.sighting(case, Played { file: workload, symptoms, judgement: None }), None));
            }
        };
        let lesson = played.judgement.as_ref().map(|run| {
            let mut coverage = follow(&workload, &run.entries);
            if played.symptoms.iter().any(|it| it.fails()) {
                coverage.transitions.clear();
            }
            for moment in coverage.transitions.iter_mut().map(|it| &mut it.moment) {
                moment.step -= failures.range(..moment.step).filter(|(_, waited)| waited.is_zero()).count();
            }
            workload.steps = play::as_played(std::mem::take(&mut workload.steps), &failures);
            // The guide may keep it for good.
            workload.steps.shrink_to_fit();
            Lesson { workload: Arc::new(workload), coverage, records: run.entries.len() as u64 }
        });
        Ok((self.sighting(case, played), lesson))
    }
}
