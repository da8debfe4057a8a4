//! `explore --guided`: plays a round of runs, learns from them in order, and plans the next.

use std::time::Duration;

use csilab_cluster::names::sha256_hex;
use indicatif::HumanDuration;
use itertools::Itertools;

use super::Arguments;
use super::cases::Plan;
use super::corpus::Corpus;
use super::search::{Interrupt, Progress, Stop};
use super::summary::{Learnt, Summary};
use crate::Scenario;
use crate::cli::{CliError, note, parallel};
use crate::explore::{self, Explorer, Guide, Tally};
use crate::text::printable;

/// How often the corpus is written, so that a job which is killed loses little.
const RUNS_BETWEEN_SAVES: u64 = 20_000;
const GIVEN_AT_ONCE: usize = 512;
/// Search N generates its workloads from N times this on, so that no two searches play the same ones.
const SEEDS_FOR_A_SEARCH: u64 = 1_000_000_000;

struct Search<'a> {
    arguments: &'a Arguments,
    explorer: &'a Explorer,
    guide: Guide,
    progress: Progress<'a>,
    /// Its cases are the workloads of earlier searches, the user's own scenarios, and then those that it plans.
    first_own: u64,
    given: u64,
    cases: u64,
    /// The case that reached the last new state, and when.
    last_new: (u64, Duration),
}

pub(super) fn search(
    arguments: &Arguments,
    starts: &[Scenario],
    explorer: &mut Explorer,
    mut plan: Plan,
    (limit, interrupt): (Option<Duration>, &Interrupt),
    summary: &mut Summary,
) -> Result<Tally, CliError> {
    let mut corpus = arguments.corpus.as_deref().map(Corpus::open).transpose()?;
    let start_at = |scenario: &Scenario| (printable(scenario.name()), explorer.plan_for(&scenario.file));
    let files = corpus.iter().flat_map(Corpus::read).map(|scenario| start_at(&scenario));
    let (stored, own): (Vec<_>, Vec<_>) = files.partition(|(name, _)| Corpus::has_written(name));
    let starts = Vec::from_iter(starts.iter().map(start_at));
    let runs = plan.next(explorer)?.map_or(0, |cases| cases.count as u64);
    let names = Vec::from_iter(stored.iter().chain(&own).chain(&starts).map(|(name, _)| name.clone()));
    // Each shard is a search of its own, and so is each night's, which would otherwise repeat the last one's workloads.
    let name = format!("{} {}", arguments.shard, sha256_hex(&Vec::from_iter(names.iter().map(String::as_str))));
    let seed = arguments.seed.unwrap_or(0);
    let first_seed = (stored.is_empty() && arguments.shard.is_all()).then(|| seed.wrapping_mul(SEEDS_FOR_A_SEARCH));
    explorer.guide_from(names);
    let mut search = Search {
        arguments,
        explorer,
        guide: Guide::new(seed, &name, first_seed),
        progress: Progress::new((!plan.is_endless).then_some(runs as usize), limit, interrupt),
        first_own: stored.len() as u64,
        given: (stored.len() + own.len() + starts.len()) as u64,
        cases: 0,
        last_new: Default::default(),
    };
    let mut ended = search.play_given(stored).and_then(|()| search.play_given(own));
    search.guide.mark_saved();
    ended = ended.and_then(|()| search.play_given(starts));
    let (end, mut saves_at) = (search.given.saturating_add(runs), search.given + RUNS_BETWEEN_SAVES);
    loop {
        let is_over = ended.is_err() || search.cases >= end;
        if let Some(corpus) = corpus.as_mut().filter(|_| is_over || search.cases >= saves_at) {
            corpus.add(search.guide.unsaved())?;
            search.guide.mark_saved();
            saves_at += RUNS_BETWEEN_SAVES;
        }
        if is_over {
            break;
        }
        let round = Vec::from_iter((0..search.guide.round().min(end - search.cases)).map(|_| search.guide.plan()));
        ended = search.play(&round);
    }
    summary.guided = Some(Learnt {
        states: search.guide.states(),
        last_new: (search.last_new.0 + 1).saturating_sub(search.given),
        never_reached: search.guide.never_reached(),
        given: search.given as usize,
        saved: corpus.map(|corpus| corpus.added),
    });
    search.progress.finish(ended)
}

impl Search<'_> {
    /// A few at a time, so that a large corpus is not held twice: as plans, and as what the guide keeps of them.
    fn play_given(&mut self, given: Vec<(String, explore::Plan)>) -> Result<(), Stop> {
        let batches = given.into_iter().map(|(_, plan)| plan).chunks(GIVEN_AT_ONCE);
        batches.into_iter().try_for_each(|batch| self.play(&Vec::from_iter(batch)))
    }

    fn play(&mut self, plans: &[explore::Plan]) -> Result<(), Stop> {
        let (explorer, first) = (self.explorer, self.cases);
        let run = |index: usize| explorer.follow(first + index as u64, &plans[index]);
        parallel::in_order(&explorer.player, plans.len(), self.arguments.jobs, run, |result| {
            let (sighting, lesson) = result.map_err(Some)?;
            // A scenario that it starts from counts as a run only if it fails.
            if self.cases >= self.given || sighting.fails() {
                self.progress.add(explorer, sighting);
            } else if let Some(reason) = sighting.skipped() {
                self.progress.bar.suspend(|| note(format_args!("warning: {}: {reason}", explorer.label(self.cases))));
            }
            let (bar, failed) = (&self.progress.bar, self.progress.tally.failures);
            let is_own = (self.first_own..self.given).contains(&self.cases);
            lesson.iter().filter(|_| is_own).for_each(|lesson| self.guide.favour(lesson));
            if lesson.is_some_and(|lesson| self.guide.learn(&plans[(self.cases - first) as usize], lesson)) {
                self.last_new = (self.cases, bar.elapsed());
            }
            if !bar.is_hidden() {
                let (states, since) = (self.guide.states(), HumanDuration(bar.elapsed() - self.last_new.1));
                bar.set_message(format!("{states} states, the last new one {since:#} ago; {failed} failed"));
            }
            self.cases += 1;
            self.progress.go_on()
        })
    }
}
