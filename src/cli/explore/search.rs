//! Plays a search's cases and shrinks what they found, with a progress bar, until it is done or told to stop.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use signal_hook::consts::{SIGINT, SIGTERM};

use super::Arguments;
use super::cases::Plan;
use crate::StartError;
use crate::cli::{CliError, note, parallel};
use crate::explore::{Explorer, Finding, Tally};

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

pub(super) fn search(
    arguments: &Arguments,
    explorer: &mut Explorer,
    mut plan: Plan,
    limit: Option<Duration>,
    interrupt: &Interrupt,
) -> Result<Tally, CliError> {
    let (mut tally, bar) = (Tally::default(), progress_bar((!plan.is_endless).then_some(0)));
    let mut ended = Ok(());
    while ended.is_ok()
        && let Some(cases) = plan.next(explorer)?
    {
        let (explorer, before) = (&*explorer, tally.runs);
        bar.inc_length(cases.count as u64);
        let run = |index| explorer.run(cases.nth(index));
        ended = parallel::in_order(&explorer.player, cases.count, arguments.jobs, run, |sighting| {
            let failures = tally.failures;
            tally.add(sighting.map_err(Some)?);
            bar.inc(1);
            if tally.failures > failures {
                bar.set_message(format!("{} failed", tally.failures));
                if failures == 0 {
                    let case = explorer.label(cases.nth((tally.runs - before) as usize - 1));
                    bar.suspend(|| note(format_args!("first failure: {case}")));
                }
            }
            let is_over = interrupt.is_set() || limit.is_some_and(|limit| bar.elapsed() >= limit);
            if is_over { Err(None::<StartError>) } else { Ok(()) }
        });
    }
    let seconds = bar.elapsed().as_secs_f64();
    bar.finish_and_clear();
    if let Err(Some(error)) = ended {
        return Err(error.into());
    }
    let stopped = if interrupt.take() { "interrupted after " } else { "" };
    note(format_args!("{stopped}{} runs in {seconds:.1} s, {:.0} a second", tally.runs, tally.runs as f64 / seconds));
    Ok(tally)
}

pub(super) fn shrink(
    options: &Arguments,
    explorer: &Explorer,
    tally: &Tally,
    stop: &Interrupt,
) -> Result<Vec<Finding>, CliError> {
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
    let keep = |finding: Result<_, _>| finding.map(|finding| findings.push(finding)).inspect(|()| bar.inc(1));
    let shrunk: Result<(), StartError> =
        parallel::in_order(&explorer.player, symptoms.len(), options.jobs, shrink, keep);
    bar.finish_and_clear();
    Ok(shrunk.map(|()| Finding::merge(findings))?)
}
