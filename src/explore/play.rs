//! Plays the scenarios that the explorer makes.

use std::collections::BTreeSet;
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
        let steps = runner.on_run_thread(|host| {
            runner.with_world(&scenario.file, host, async |world| {
                let mut steps = Vec::new();
                for step in &scenario.file.steps {
                    let start = world.sim.clock().now();
                    match (world.perform(step).await, world.sim.clock().now() - start) {
                        (Ok(()), _) => steps.push(step.clone()),
                        (Err(_), waited) if waited.is_zero() => {}
                        (Err(_), waited) => steps.push(Step::Sleep(csilab_sim::Span(waited))),
                    }
                }
                (steps, runner.finish(&scenario, world, host, None).await)
            })
        });
        steps.map(|(steps, outcome)| {
            file.steps = steps;
            outcome
        })
    })
}

fn judge(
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
