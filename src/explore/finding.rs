//! Turns the symptoms of many runs into one small scenario for each cause.

use std::collections::BTreeSet;

use csilab_sim::Bug;
use serde_json::Value;

use super::play::{self, Played};
use super::shrink::{hide_secrets, shrink};
use super::{Explorer, Samples, Symptom, Tally};
use crate::judge::Judgement;
use crate::play::{Player, StartError};
use crate::scenario::{Scenario, ScenarioFile, Step, to_json, to_yaml};

/// A cause, and the smallest scenario found that shows it.
pub(crate) struct Finding {
    /// What the scenario shows, and then the other symptoms that have the same cause.
    pub symptoms: Vec<Symptom>,
    pub runs: u64,
    /// The length of the scenario before it was shrunk.
    pub steps_before: usize,
    /// The switches without any one of which the symptom goes away.
    pub needs: Vec<Bug>,
    file: ScenarioFile,
}

impl Explorer {
    /// Shrinks the samples of one symptom, and keeps the smallest for each set of switches. When told to `hurry`, it
    /// keeps what it has.
    pub fn shrink(&self, symptom: &Symptom, tally: &Tally, hurry: impl Fn() -> bool) -> Vec<Finding> {
        // A run on a real driver takes a thousand times as long.
        let most = if self.player.driver.process().is_some() { 1 } else { usize::MAX };
        let smallest = tally.groups[symptom].samples.values().filter_map(|Samples { runs, files }| {
            let worst = files.keys().next().map(|(harms, ..)| harms);
            let findings =
                files.iter().take_while(|((harms, ..), _)| Some(harms) == worst).take(most).map(|(_, file)| {
                    let (steps_before, file) =
                        (file.steps.len(), self.minimise(symptom, (**file).clone(), tally, &hurry));
                    let is_switched = symptom.is_new() && self.needs_its_switches(&file);
                    let needs = if is_switched { file.bugs.clone() } else { Vec::new() };
                    Finding { symptoms: vec![symptom.clone()], runs: *runs, steps_before, needs, file }
                });
            findings.min_by_key(Finding::size)
        });
        smallest.collect()
    }

    /// The sets of a file's switches that are each enough for it to show the symptom: single ones, if there are any.
    pub(super) fn switches_behind(&self, symptom: &Symptom, file: &ScenarioFile) -> Vec<Vec<Bug>> {
        let shows = |file: &ScenarioFile| {
            play::leniently(&self.player, file.clone()).is_ok_and(|played| played.symptoms.contains(symptom))
        };
        let alone = file.bugs.iter().map(|bug| vec![*bug]);
        let enough = Vec::from_iter(alone.filter(|bugs| shows(&ScenarioFile { bugs: bugs.clone(), ..file.clone() })));
        match enough.len() {
            0 => vec![without_needless_switches(file.clone(), shows).bugs],
            all if all == file.bugs.len() && shows(&unswitched(file)) => vec![Vec::new()],
            _ => enough,
        }
    }

    fn run_file(&self, file: &ScenarioFile) -> Option<Played> {
        // A denial is no part of what a finding shows.
        play::strictly(&Player { denied: BTreeSet::new(), ..self.player.clone() }, file.clone()).ok()
    }

    fn passes(&self, file: &ScenarioFile) -> bool {
        self.run_file(file).and_then(|played| played.judgement).is_some_and(|judgement| judgement.passed())
    }

    /// Takes out what a finding should not carry: what follows a failed step, and the keys that describe the original.
    fn trim(&self, symptom: &Symptom, mut file: ScenarioFile) -> ScenarioFile {
        (file.description, file.upstream, file.unused) = (None, None, Vec::new());
        if let Some(index) = symptom.step() {
            file.steps.truncate(index + 1);
        }
        let plain = ScenarioFile { violates: Vec::new(), ..file.clone() };
        if self.run_file(&plain).is_some_and(|played| played.symptoms.contains(symptom)) { plain } else { file }
    }

    fn minimise(&self, symptom: &Symptom, file: ScenarioFile, tally: &Tally, hurry: impl Fn() -> bool) -> ScenarioFile {
        let mut file = self.trim(symptom, file);
        let Some(original) = self.run_file(&file) else { return file };
        let still_shows = |file: &ScenarioFile| self.run_file(file).is_some_and(|run| shows(symptom, &run, &original));
        file = hide_secrets(file, still_shows);
        file = without_needless_switches(file, still_shows);

        // Anything fails once enough is taken out of it. So what made this pass must go on making it pass.
        let reseeded = |file: &ScenarioFile| ScenarioFile { seed: tally.passing_seed, ..file.clone() };
        let is_check = matches!(symptom, Symptom::StepFailed(_) | Symptom::Defeated(..) | Symptom::Held(_));
        let is_flaky = is_check && tally.passing_seed.is_some() && self.passes(&reseeded(&file));
        for _ in 0..2 {
            // A step may succeed only thanks to the bug, as a wait does for a pod that should never run.
            if !is_check && !file.bugs.is_empty() && !self.needs_its_switches(&file) {
                let repaired = play::leniently(&self.player, unswitched(&file)).ok();
                let repaired = repaired.map(|played| ScenarioFile { bugs: file.bugs.clone(), ..played.file });
                file = repaired.filter(still_shows).unwrap_or(file);
            }
            let is_switched = self.needs_its_switches(&file);
            if is_switched || is_flaky || !is_check {
                let keeps_its_cause = |file: &ScenarioFile| {
                    (!is_switched || self.needs_its_switches(file)) && (!is_flaky || self.passes(&reseeded(file)))
                };
                file = shrink(file, |file| !hurry() && still_shows(file) && keeps_its_cause(file));
            }
            if is_switched || file.bugs.is_empty() {
                break;
            }
        }
        if let (Symptom::Known(_), Some(judgement)) =
            (symptom, self.run_file(&file).and_then(|played| played.judgement))
        {
            let broken: BTreeSet<_> = judgement.violations.iter().map(|violation| violation.invariant).collect();
            file.violates = broken.into_iter().collect();
        }
        file
    }

    fn needs_its_switches(&self, file: &ScenarioFile) -> bool {
        !file.bugs.is_empty() && self.passes(&unswitched(file))
    }

    /// A finding's file as it will be saved at `path`, and its run. There is none if it panics.
    pub fn replay(&self, name: &str, path: &str, text: &str) -> Result<Option<Judgement>, StartError> {
        let mut scenario = Scenario::from_yaml(name, text).map_err(StartError::set_up)?;
        scenario.argument = Some(path.into());
        Ok(play::diagnose((*scenario.file).clone(), |_| self.player.play(&scenario, None))?.judgement)
    }
}

fn without_needless_switches(mut file: ScenarioFile, still_shows: impl Fn(&ScenarioFile) -> bool) -> ScenarioFile {
    for bug in file.bugs.clone() {
        let mut without = file.clone();
        without.bugs.retain(|other| *other != bug);
        file = if still_shows(&without) { without } else { file };
    }
    file
}

fn unswitched(file: &ScenarioFile) -> ScenarioFile {
    ScenarioFile { bugs: Vec::new(), ..file.clone() }
}

/// Whether a run shows a symptom as the `original` did.
fn shows(symptom: &Symptom, played: &Played, original: &Played) -> bool {
    let last_step_fails = |played: &Played| {
        let (index, failure) = played.judgement.as_ref()?.failure.as_ref()?;
        let flaw = played.symptoms.iter().find(|symptom| symptom.step() == Some(*index))?.flaw();
        (index + 1 == played.file.steps.len()).then(|| (failure.wanted.clone(), failure.found.clone(), flaw))
    };
    match symptom {
        Symptom::StepFailed(_) | Symptom::Defeated(..) => {
            last_step_fails(played).is_some_and(|how| Some(how) == last_step_fails(original))
        }
        Symptom::Known(_) => {
            let harms_as_much = played.harms(symptom).is_superset(&original.harms(symptom));
            played.symptoms.contains(symptom)
                && played.symptoms.is_subset(&original.symptoms)
                && no_step_fails(played)
                && harms_as_much
        }
        _ => played.symptoms.contains(symptom) && (no_step_fails(played) || !no_step_fails(original)),
    }
}

fn no_step_fails(played: &Played) -> bool {
    played.judgement.as_ref().is_none_or(|judgement| judgement.failure.is_none())
}

impl Finding {
    /// Joins the findings that have one cause: the same bug switches or, if they need none, the same kinds of mishap.
    pub fn merge(mut findings: Vec<Finding>) -> Vec<Finding> {
        findings.sort_by_key(|finding| (!finding.symptoms[0].is_new(), finding.size()));
        let mut merged: Vec<Finding> = Vec::new();
        for finding in findings {
            match merged.iter_mut().find(|other| other.has_the_cause_of(&finding)) {
                Some(other) => {
                    other.runs += finding.runs;
                    let news = Vec::from_iter(finding.symptoms.into_iter().filter(|it| !other.symptoms.contains(it)));
                    other.symptoms.extend(news);
                }
                None => merged.push(finding),
            }
        }
        merged
    }

    fn has_the_cause_of(&self, other: &Finding) -> bool {
        let (ours, theirs) = (self.mishaps(), other.mishaps());
        let are_broken = [self, other].iter().all(|finding| matches!(finding.symptoms[0], Symptom::Broken(..)));
        self.needs == other.needs && (!self.needs.is_empty() || (are_broken && ours == theirs && !ours.is_empty()))
    }

    /// What the scenario does beside using volumes and waiting.
    fn mishaps(&self) -> BTreeSet<String> {
        let mishaps = self.file.steps.iter().filter_map(|step| {
            use Step::*;
            let kind = match step {
                CreatePod(_) | DeletePod(_) | CreateClaim(_) | Sleep(_) | Await(_) | Expect(_) | Release(_)
                | ClearFaults(_) | CreateStatefulSet(_) | CreateDeployment(_) | Scale(_) | RollOut(_)
                | DeleteWorkload(_) => return None,
                StopKubelet(_) | StartKubelet(_) | RestartKubelet(_) => "kubelet kill",
                StopDriver(_) | StartDriver(_) | RestartDriver(_) => "driver kill",
                PowerOff(_) | Reboot(_) => "power cut",
                StopController(_) | StartController(_) | RestartController(_) => "controller kill",
                StopSidecar(_) | StartSidecar(_) | RestartSidecar(_) => "sidecar kill",
                other => other.key(),
            };
            let argument = &step.to_json()[step.key()];
            let traits = ["call", "when", "at", "op", "kind"].iter();
            Some(format!("{kind} {}", traits.map(|key| argument[key].clone()).collect::<Value>()))
        });
        mishaps.collect()
    }

    /// The first part puts last a file that has switches, but would fail in some other way without them.
    fn size(&self) -> (bool, usize, bool, usize) {
        let Finding { file, needs, .. } = self;
        (*needs != file.bugs, file.steps.len(), file.seed != Some(0), to_json(file).to_string().len())
    }

    pub fn steps(&self) -> usize {
        self.file.steps.len()
    }

    /// A file's stem.
    pub fn slug(&self) -> String {
        match &self.needs[..] {
            [] => self.symptoms[0].slug(),
            bugs => bugs.iter().map(|bug| bug.name()).collect::<Vec<_>>().join("-and-"),
        }
    }

    /// The scenario file. `origin` names the scenario that was explored.
    pub fn yaml(&self, origin: Option<&str>) -> String {
        let found =
            origin.map_or("Found by csilab explore".into(), |name| format!("Found by csilab explore in {name}"));
        let description = match &self.symptoms[0] {
            Symptom::Known(flaw) => flaw.summary().into(),
            Symptom::StepFailed(_) => format!("{found}: the last step fails."),
            Symptom::Defeated(_, flaw) => {
                format!("{found}: the last step fails because of the known flaw {flaw}.")
            }
            symptom => format!("{found}: {symptom}."),
        };
        to_yaml(&ScenarioFile { description: Some(description), ..self.file.clone() })
    }
}
