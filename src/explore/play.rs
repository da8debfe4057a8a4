//! Plays the scenarios that the explorer makes.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::Symptom;
use crate::judge::{Excuse, Judgement};
use crate::play::{Forgiven, Player, StartError};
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
pub(super) fn leniently(player: &Player, file: ScenarioFile) -> Result<Played, StartError> {
    Ok(forgiving(player, file)?.0)
}

/// The same, with the steps that failed.
pub(super) fn forgiving(player: &Player, mut file: ScenarioFile) -> Result<(Played, Forgiven), StartError> {
    // Steps will not keep their numbers.
    file.unused.clear();
    let (scenario, mut failures) = (Scenario::assemble(file.clone()), Forgiven::new());
    let played = diagnose(file, |file| {
        // Fitting keeps each step in its place. The result has the steps as they were, so that it fits again.
        let judgement = player.play(&scenario, Some(&mut failures))?;
        file.steps.truncate(judgement.failure.as_ref().map_or(usize::MAX, |(index, _)| index + 1));
        file.steps = as_played(std::mem::take(&mut file.steps), &failures);
        Ok(judgement)
    })?;
    Ok((played, failures))
}

pub(super) fn as_played(steps: Vec<Step>, failures: &Forgiven) -> Vec<Step> {
    let kept = steps.into_iter().enumerate().filter_map(|(index, step)| match failures.get(&index) {
        None => Some(step),
        Some(waited) => (!waited.is_zero()).then_some(Step::Sleep(csilab_sim::Span(*waited))),
    });
    kept.collect()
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
