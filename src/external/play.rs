//! Plays scenarios on a real driver: asks it what it can do, fits the scenario, and watches its processes.

use std::sync::Arc;

use csilab_sim::trace::Record;

use super::{ExternalDriver, Processes, Profile, adapt};
use crate::scenario::{ScenarioFile, Step};
use crate::{Outcome, Runner, Scenario, StartError};

const LINES_SHOWN: usize = 12;
const WIDEST_LINE: usize = 300;

impl Runner {
    /// What the driver says of itself. It is started for that once.
    pub(crate) fn profile(&self, driver: &ExternalDriver) -> Result<Profile, StartError> {
        let mut known = driver.profile.lock();
        if known.is_none() {
            let runner = self.clone().invariants(false);
            let asked = runner.on_run_thread(|host| {
                runner.with_world(&ScenarioFile::default(), host, async |world| {
                    let processes = world.processes.clone();
                    let answer = watched(processes.as_ref(), world.ask_node_capabilities()).await;
                    let answer = answer
                        .and_then(|answer| answer.map_err(|error| format!("NodeGetCapabilities failed: {error}")));
                    answer.map_err(|failure| start_error(processes.as_ref(), failure))?;
                    Ok(Profile::of(world.sim.trace().entries(0).iter().map(|entry| &**entry)))
                })?
            });
            *known = Some(asked?);
        }
        Ok(known.clone().unwrap_or_default())
    }

    /// The scenario as this runner's driver can play it, or the reason to skip it.
    pub(crate) fn fit(&self, scenario: &Scenario) -> Result<Result<Scenario, String>, StartError> {
        Ok(match &self.external {
            Some(driver) => adapt(&scenario.file, driver, &self.profile(driver)?).map(|file| scenario.with_file(file)),
            None if scenario.file.helper_faults().next().is_some() => {
                Err("it needs a real driver, with helper programs".into())
            }
            None => Ok(scenario.clone()),
        })
    }
}

impl ScenarioFile {
    pub(crate) fn helper_faults(&self) -> impl Iterator<Item = &super::HelperFault> {
        self.steps.iter().filter_map(|step| if let Step::HelperFault(fault) = step { Some(fault) } else { None })
    }
}

/// No capability says which helpers a driver runs. A suite scenario whose fault never struck has shown nothing.
pub(crate) fn unused_helper(outcome: &Outcome) -> Option<String> {
    let file = &outcome.scenario.file;
    let fault = file.helper_faults().next().filter(|_| file.check.is_some())?;
    let struck = outcome
        .trace()
        .any(|entry| matches!(&entry.record, Record::Fault { subject, .. } if *subject == fault.program));
    let during = fault.call.map(|method| format!(" in {method}")).unwrap_or_default();
    (!struck && !outcome.driver_failed).then(|| format!("the driver does not run `{}`{during}", fault.program))
}

/// Ends `work` early if the driver exits or hangs.
pub(crate) async fn watched<T>(processes: Option<&Arc<Processes>>, work: impl Future<Output = T>) -> Result<T, String> {
    let Some(processes) = processes else { return Ok(work.await) };
    tokio::select! {
        biased;
        failure = processes.failure() => Err(failure),
        done = work => Ok(done),
    }
}

/// The end of what each process has printed, as indented lines with secrets masked.
pub(crate) fn last_output(processes: &Processes) -> String {
    let mut text = String::new();
    for (who, output) in processes.output() {
        let lines: Vec<&str> = output.lines().rev().take(LINES_SHOWN).collect();
        text +=
            &if lines.is_empty() { format!("  {who} printed nothing\n") } else { format!("  last output of {who}:\n") };
        for line in lines.into_iter().rev() {
            let masked: String =
                processes.sim.trace().mask(line).replace('\t', " ").chars().take(WIDEST_LINE).collect();
            text += &format!("    | {}\n", crate::report::printable(&masked));
        }
    }
    text
}

pub(crate) fn start_error(processes: Option<&Arc<Processes>>, cause: String) -> StartError {
    match processes {
        Some(processes) => {
            StartError::Driver(format!("{}\n{}", processes.sim.trace().mask(&cause), last_output(processes).trim_end()))
        }
        None => StartError::SetUp(cause),
    }
}
