//! Plays the scenarios that the explorer makes.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::Symptom;
use crate::judge::{Excuse, Judgement};
use crate::play::{Player, StartError};
use crate::scenario::{Invariant, Scenario, ScenarioFile, Step};

/// A scenario, and what it did.
pub(super) struct Played {
    /// It does the same under `csilab run`.
    pub file: ScenarioFile,
    pub symptoms: BTreeSet<Symptom>,
    /// None after a panic.
    pub judgement: Option<Judgement>,
}

impl Played {
    /// The invariants that a known flaw broke; none for any other symptom.
    pub fn harms(&self, symptom: &Symptom) -> BTreeSet<Invariant> {
        let Symptom::Known(flaw) = symptom else { return BTreeSet::new() };
        let violations = self.judgement.iter().flat_map(|run| &run.violations);
        violations.filter(|it| it.excuse == Some(Excuse::KnownFlaw(*flaw))).map(|it| it.invariant).collect()
    }
}

/// As `csilab run` would.
pub(super) fn strictly(player: &Player, file: ScenarioFile) -> Result<Played, StartError> {
    let scenario = Scenario::assemble(file.clone());
    diagnose(file, |_| player.play(&scenario, None))
}

/// Goes on past a step that fails, so that only the invariants judge the run.
///
/// In the result such a step is gone, except that a wait which ran out is a sleep of that length.
pub(super) fn leniently(player: &Player, mut file: ScenarioFile) -> Result<Played, StartError> {
    // Steps will not keep their numbers.
    file.unused.clear();
    let scenario = Scenario::assemble(file.clone());
    diagnose(file, |file| {
        // Fitting keeps each step in its place. The result has the steps as they were, so that it fits again.
        let mut failures = BTreeMap::new();
        let judgement = player.play(&scenario, Some(&mut failures))?;
        let played = judgement.failure.as_ref().map_or(usize::MAX, |(index, _)| index + 1);
        let steps = std::mem::take(&mut file.steps).into_iter().take(played).enumerate();
        let kept = steps.filter_map(|(index, step)| match failures.get(&index) {
            None => Some(step),
            Some(waited) => (!waited.is_zero()).then_some(Step::Sleep(csilab_sim::Span(*waited))),
        });
        file.steps = kept.collect();
        Ok(judgement)
    })
}

/// Turns a run into symptoms, of which a panic is one.
pub(super) fn diagnose(
    mut file: ScenarioFile,
    play: impl FnOnce(&mut ScenarioFile) -> Result<Judgement, StartError>,
) -> Result<Played, StartError> {
    Ok(match catch_unwind(AssertUnwindSafe(|| play(&mut file))) {
        Ok(judgement) => {
            let judgement = judgement?;
            Played { file, symptoms: Symptom::all_of(&judgement), judgement: Some(judgement) }
        }
        Err(panic) => {
            let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            Played { file, symptoms: [Symptom::Panic(text.unwrap_or_default().into())].into(), judgement: None }
        }
    })
}
