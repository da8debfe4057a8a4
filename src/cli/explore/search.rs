//! Plays a search's cases and shrinks what they found, with a progress bar, until it is done or told to stop.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use signal_hook::consts::{SIGINT, SIGTERM};

use super::Arguments;
use super::cases::Plan;
use crate::StartError;
use crate::cli::{CliError, note, parallel};
use crate::explore::{Explorer, Finding, Sighting, Tally};

const ECHO_TIME: Duration = Duration::from_millis(500);

/// Ctrl-C, or the SIGTERM with which a cluster or a CI job ends. Each ends the phase in hand, and no search follows.
pub(super) struct Interrupt {
    is_pending: Arc<AtomicBool>,
    has_come: Arc<AtomicBool>,
}

impl Interrupt {
    pub fn catch() -> Result<Interrupt, StartError> {
        let (is_pending, has_come): (Arc<AtomicBool>, Arc<AtomicBool>) = Default::default();
        for (signal, flag) in itertools::iproduct!([SIGINT, SIGTERM], [&is_pending, &has_come]) {
            signal_hook::flag::register(signal, flag.clone()).map_err(StartError::set_up)?;
        }
        Ok(Interrupt { is_pending, has_come })
    }

    pub fn has_come(&self) -> bool {
        self.has_come.load(Ordering::Relaxed)
    }

    fn is_set(&self) -> bool {
        self.is_pending.load(Ordering::Relaxed)
    }

    fn take(&self) -> bool {
        self.is_pending.swap(false, Ordering::Relaxed)
    }
}

/// The bar shows only on a terminal, and its clock is the only real time there is.
fn progress_bar(length: Option<usize>) -> ProgressBar {
    let (bar, template) = match length {
        Some(length) => (ProgressBar::new(length as u64), "{wide_bar} {human_pos}/{human_len}, {eta} left  {msg}"),
        None => (ProgressBar::no_length(), "{spinner} {human_pos} runs in {elapsed}  {msg}"),
    };
    bar.with_style(ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar()))
}

/// Counts a search's runs, shows how it goes, and says when it must end.
pub(super) struct Progress<'a> {
    pub tally: Tally,
    pub bar: ProgressBar,
    limit: Option<Duration>,
    interrupt: &'a Interrupt,
}

/// What ends a search early: an error, or else the user's word or its time limit.
pub(super) type Stop = Option<StartError>;

impl Progress<'_> {
    pub fn new<'a>(length: Option<usize>, limit: Option<Duration>, interrupt: &'a Interrupt) -> Progress<'a> {
        Progress { tally: Tally::default(), bar: progress_bar(length), limit, interrupt }
    }

    pub fn add(&mut self, explorer: &Explorer, sighting: Sighting) {
        for symptom in sighting.news(&self.tally) {
            tracing::info!(run = self.tally.runs + 1, "first seen: {symptom}");
        }
        if sighting.fails() && self.tally.failures == 0 {
            self.bar.suspend(|| note(format_args!("first failure: {}", explorer.label(sighting.case()))));
        }
        self.tally.add(sighting);
        self.bar.inc(1);
    }

    pub fn go_on(&self) -> Result<(), Stop> {
        let is_over = self.interrupt.is_set() || self.limit.is_some_and(|limit| self.bar.elapsed() >= limit);
        if is_over { Err(None) } else { Ok(()) }
    }

    pub fn finish(self, ended: Result<(), Stop>) -> Result<Tally, CliError> {
        let (runs, seconds) = (self.tally.runs, self.bar.elapsed().as_secs_f64());
        self.bar.finish_and_clear();
        if let Err(Some(error)) = ended {
            return Err(error.into());
        }
        let stopped = if self.interrupt.take() { "interrupted after " } else { "" };
        let rate = runs as f64 / seconds;
        note(format_args!("{stopped}{runs} runs in {seconds:.1} s, {rate:.*} a second", usize::from(rate < 10.0)));
        Ok(self.tally)
    }
}

pub(super) fn search(
    arguments: &Arguments,
    explorer: &mut Explorer,
    mut plan: Plan,
    limit: Option<Duration>,
    interrupt: &Interrupt,
) -> Result<Tally, CliError> {
    let (mut progress, mut ended) = (Progress::new((!plan.is_endless).then_some(0), limit, interrupt), Ok(()));
    while ended.is_ok()
        && let Some(cases) = plan.next(explorer)?
    {
        let explorer = &*explorer;
        progress.bar.inc_length(cases.count as u64);
        let run = |index| explorer.run(cases.nth(index));
        ended = parallel::in_order(&explorer.player, cases.count, arguments.jobs, run, |sighting| {
            let failures = progress.tally.failures;
            progress.add(explorer, sighting.map_err(Some)?);
            if progress.tally.failures > failures {
                progress.bar.set_message(format!("{} failed", progress.tally.failures));
            }
            progress.go_on()
        });
    }
    progress.finish(ended)
}

pub(super) fn shrink(options: &Arguments, explorer: &Explorer, tally: &Tally, stop: &Interrupt) -> Vec<Finding> {
    let (symptoms, mut findings) = (tally.worth_shrinking(options.known), Vec::new());
    let bar = progress_bar(Some(symptoms.len())).with_message("shrinking");
    // `timeout` and its like send a signal twice, and the echo of the one that ended the search must not end this too.
    let hurry = || {
        if bar.elapsed() < ECHO_TIME {
            stop.take();
        }
        stop.is_set()
    };
    let shrink = |index| explorer.shrink(symptoms[index], tally, hurry);
    let Ok(()) = parallel::in_order(&explorer.player, symptoms.len(), options.jobs, shrink, |more| {
        findings.extend(more);
        bar.inc(1);
        Ok::<(), Infallible>(())
    });
    bar.finish_and_clear();
    Finding::merge(findings)
}
