//! Plays the scenarios that the explorer makes.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::Symptom;
use crate::scenario::{ScenarioFile, Step};
use crate::{Outcome, Runner, Scenario, StartError};

/// A scenario, and what it did.
pub(super) struct Played {
    /// It does the same under `csilab run`.
    pub file: ScenarioFile,
    pub symptoms: BTreeSet<Symptom>,
    /// None after a panic.
    pub outcome: Option<Outcome>,
}

/// As `csilab run` would.
pub(super) fn strictly(runner: &Runner, file: ScenarioFile) -> Result<Played, StartError> {
    let scenario = Scenario::assemble(file.clone());
    judge(file, |_| runner.run(&scenario))
}

/// Goes on past a step that fails, so that only the invariants judge the run.
///
/// In the result such a step is gone, except that a wait which ran out is a sleep of that length.
pub(super) fn leniently(runner: &Runner, file: ScenarioFile) -> Result<Played, StartError> {
    let scenario = Scenario::assemble(file.clone());
    judge(file, |file| {
        // Fitting keeps each step in its place. The result has the steps as they were, so that it fits again.
        let mut failures = BTreeMap::new();
        let outcome = runner.play(&scenario, Some(&mut failures))?;
        let played = outcome.failure.as_ref().map_or(usize::MAX, |(index, _)| index + 1);
        let steps = std::mem::take(&mut file.steps).into_iter().take(played).enumerate();
        let kept = steps.filter_map(|(index, step)| match failures.get(&index) {
            None => Some(step),
            Some(waited) => (!waited.is_zero()).then_some(Step::Sleep(csilab_sim::Span(*waited))),
        });
        file.steps = kept.collect();
        Ok(outcome)
    })
}

/// Turns a run into symptoms, of which a panic is one.
pub(super) fn judge(
    mut file: ScenarioFile,
    play: impl FnOnce(&mut ScenarioFile) -> Result<Outcome, StartError>,
) -> Result<Played, StartError> {
    Ok(match catch_unwind(AssertUnwindSafe(|| play(&mut file))) {
        Ok(outcome) => {
            let outcome = outcome?;
            Played { file, symptoms: Symptom::all_of(&outcome), outcome: Some(outcome) }
        }
        Err(panic) => {
            let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            Played { file, symptoms: [Symptom::Panic(text.unwrap_or_default().into())].into(), outcome: None }
        }
    })
}
