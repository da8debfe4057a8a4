//! A search that learns: it keeps the cheapest way to each abstract state, and goes on from those that it has seen least.

mod follow;
mod reach;
mod state;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use csilab_sim::Rng;

use self::follow::{Coverage, follow};
use self::reach::Goal;
use self::state::Side;
use super::workload::{self, Dice, Moment, Place};
use super::{Explorer, Played, Sighting, Symptom, play, shrink};
use crate::play::StartError;
use crate::scenario::{ScenarioFile, Step};

/// A run with more records counts as several. Time would be the better measure, but a search must repeat exactly.
const USUAL_RECORDS: u64 = 200;

/// After this many runs, half are still generated afresh. The shares are of a hundred runs.
const WARM_UP: u64 = 100;
const LEAST_FRESH_SHARE: u64 = 8;
const FAVOURITES_SHARE: u64 = 25;
/// Each with its weight in the choice.
const SIDES: [(Side, u64); 3] = [(Side::Mounting, 3), (Side::Attaching, 2), (Side::Provisioning, 1)];
/// How many states are drawn for each choice.
const RIVALS: usize = 4;

/// What a search knows so far.
pub(crate) struct Guide {
    dice: Dice,
    cells: Vec<Cell>,
    /// The number of each cell, by its key.
    numbers: BTreeMap<u64, usize>,
    by_side: [Vec<usize>; Side::ALL.len()],
    /// The moments of the user's own scenarios. Cheaper ways to their states are soon found, but those lack their details.
    favourites: Vec<Place>,
    goals: BTreeSet<Goal>,
    planned: u64,
    /// The cells before this one were reached by the workloads that the search began with.
    first_new: usize,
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
    /// How many usual runs it cost.
    weight: u64,
}

impl Guide {
    /// Two searches with the same seed and name make the same runs.
    pub fn new(seed: u64, name: &str) -> Guide {
        let (cells, numbers, by_side, favourites, goals) = Default::default();
        Guide { dice: Dice(Rng::new(seed, name)), cells, numbers, by_side, favourites, goals, planned: 0, first_new: 0 }
    }

    /// How many runs to plan before learning from them. It does not depend on how many are played at once.
    pub fn round(&self) -> u64 {
        (8 + self.planned / 16).min(128)
    }

    pub fn plan(&mut self) -> Plan {
        self.planned += 1;
        let seed = self.dice.0.pick(1..=u64::from(u32::MAX));
        // Generated workloads are the quickest way to the common states, and later still bring in other set-ups.
        let fresh_share = (100 * WARM_UP / (WARM_UP + self.planned)).max(LEAST_FRESH_SHARE);
        let mut place = self.dice.maybe(FAVOURITES_SHARE, &self.favourites);
        if place.is_none()
            && !self.dice.chance(fresh_share)
            && let Some(number) = self.choose()
        {
            self.cells[number].visits += 1;
            place = Some(self.cells[number].place.clone());
        }
        let Some(place) = place else { return Plan::Fresh(seed) };
        let donor = self.choose().map_or(&place, |number| &self.cells[number].place).clone();
        Plan::Sequel { seed, place, donor }
    }

    /// The least visited and cheapest of a few, on a side that is chosen first, so that a side with few states gets its share.
    fn choose(&mut self) -> Option<usize> {
        let side = &self.by_side[self.dice.weighted(&SIDES) as usize];
        let few = (0..RIVALS).filter_map(|_| Some(side[self.dice.index(side.len())?]));
        few.min_by_key(|number| self.cells[*number].visits * self.cells[*number].cost as u64)
    }

    /// Returns whether the run had reached something new.
    pub fn learn(&mut self, Lesson { workload, coverage, weight }: Lesson) -> bool {
        let known = self.cells.len();
        self.goals.extend(coverage.goals);
        for follow::Transition { side, key, moment, cost } in coverage.transitions {
            let place = |moment: Moment| Place { workload: workload.clone(), moment };
            let Some(cell) = self.numbers.get(&key).map(|number| &mut self.cells[*number]) else {
                self.numbers.insert(key, self.cells.len());
                self.by_side[side as usize].push(self.cells.len());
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
            Lesson {
                workload: Arc::new(workload),
                coverage,
                weight: (run.entries.len() as u64).div_ceil(USUAL_RECORDS),
            }
        });
        Ok((self.sighting(case, played), lesson))
    }
}
