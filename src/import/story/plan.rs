//! Steps at their times in the log, and the scenario that has them in that order and with those gaps.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::import::draft::Draft;
use crate::import::fact::At;
use crate::import::time::{DAY, MILLISECOND, SECOND, Time, span};
use crate::scenario::without_nulls;
use crate::yaml::FileError;

/// A failure that is retried for longer would use up a run's events.
const LONGEST_SLEEP: Time = DAY;
const USUAL_WAIT: Time = 480 * SECOND;

/// The order of steps that have the same time.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rank {
    Wait,
    Arm,
    Act,
    Follow,
}

#[derive(Clone)]
pub(super) struct Moment {
    at: At,
    rank: Rank,
    /// A wait's is its condition.
    step: Value,
    words: String,
    /// What to play instead, if the step fails.
    fallback: Option<Value>,
    wait: Wait,
}

#[derive(Clone, Default)]
struct Wait {
    count: usize,
    /// How long the emulator may need for it.
    takes: Time,
    /// Of several waits in a row for one volume's set-up or tear-down, only the last and the failures are needed.
    volume: Option<(usize, bool)>,
    is_failure: bool,
    /// Nor is one for a pod's volume, if the pod itself is waited for.
    part_of: Option<usize>,
    completes: Option<usize>,
}

impl Moment {
    pub fn new(at: &At, rank: Rank, step: Value, words: impl Into<String>) -> Moment {
        Moment { at: at.clone(), rank, step, words: words.into(), fallback: None, wait: Wait::default() }
    }

    pub fn wait(at: &At, condition: Value, words: impl Into<String>) -> Moment {
        Moment::new(at, Rank::Wait, without_nulls(condition), words)
    }

    pub fn or_else(self, step: Value) -> Moment {
        Moment { fallback: Some(step).filter(|step| *step != self.step), ..self }
    }

    pub fn about(self, volume: (usize, bool), is_failure: bool) -> Moment {
        Moment { wait: Wait { volume: Some(volume), is_failure, ..self.wait }, ..self }
    }

    pub fn counting(self, count: usize, takes: Time) -> Moment {
        Moment { wait: Wait { count, takes, ..self.wait }, ..self }
    }

    pub fn part_of(self, pod: usize) -> Moment {
        Moment { wait: Wait { part_of: Some(pod), ..self.wait }, ..self }
    }

    pub fn completing(self, pod: usize) -> Moment {
        Moment { wait: Wait { completes: Some(pod), ..self.wait }, ..self }
    }
}

/// A scenario's set-up, and its steps before they are fitted to what the emulator does.
pub(crate) struct Plan {
    set_up: Draft,
    moments: Vec<Moment>,
    /// What the log has and the scenario has had to do without.
    pub abandoned: Vec<String>,
}

impl Plan {
    pub(super) fn new(set_up: Draft, mut moments: Vec<Moment>) -> Plan {
        moments.sort_by_key(|moment| (moment.at.time, moment.rank));
        Plan { set_up, moments, abandoned: Vec::new() }
    }

    pub fn of_draft(draft: Draft) -> Plan {
        Plan::new(draft, Vec::new())
    }

    /// The moments that get a step, by number, with the time that each may take.
    fn needed(&self) -> Vec<(usize, Time)> {
        let (mut needed, mut start) = (Vec::new(), 0);
        for run in self.moments.chunk_by(|one, other| one.rank == Rank::Wait && other.rank == Rank::Wait) {
            let (mut conditions, mut volumes, mut pods, mut kept) =
                (BTreeSet::new(), BTreeSet::new(), BTreeSet::new(), Vec::new());
            let mut takes = BTreeMap::<_, Time>::new();
            run.iter().for_each(|moment| *takes.entry(moment.wait.volume).or_default() += moment.wait.takes);
            for (index, Moment { step, wait, .. }) in run.iter().enumerate().rev() {
                let is_last = wait.volume.is_none_or(|volume| volumes.insert(volume));
                let is_covered = wait.part_of.is_some_and(|pod| pods.contains(&pod));
                pods.extend(wait.completes);
                if conditions.insert(step.to_string()) && (wait.is_failure || (is_last && !is_covered)) {
                    kept.push((start + index, takes[&wait.volume]));
                }
            }
            needed.extend(kept.into_iter().rev());
            start += run.len();
        }
        needed
    }

    /// Each step with its comment, and with its moment unless it is a sleep.
    fn steps(&self) -> Vec<(Value, String, Option<usize>)> {
        let (mut steps, mut clock) = (Vec::new(), None::<Time>);
        for (index, takes) in self.needed() {
            let Moment { at, rank, step, words, wait, .. } = &self.moments[index];
            let gap = clock.replace(at.time).map_or(0, |before| at.time.saturating_sub(before));
            let step = if *rank == Rank::Wait {
                let within = Some(takes)
                    .filter(|time| *time > USUAL_WAIT)
                    .map(|time| span((2 * time).min(300 * DAY) / (60 * SECOND) * 60 * SECOND));
                let limits = json!({"atLeast": (wait.count > 1).then_some(wait.count), "within": within});
                json!({"await": super::merged([step.clone(), limits])})
            } else {
                if gap >= 100 * MILLISECOND {
                    let words = if gap > LONGEST_SLEEP { "cut short from the gap before" } else { "the gap before" };
                    steps.push((
                        json!({"sleep": span(gap.min(LONGEST_SLEEP))}),
                        format!("{words} {}", at.place()),
                        None,
                    ));
                }
                step.clone()
            };
            steps.push((step, format!("{}: {words}", at.place()), Some(index)));
        }
        steps
    }

    pub fn draft(&self) -> Result<Draft, FileError> {
        let mut draft = self.set_up.clone();
        for (step, comment, _) in self.steps() {
            // A step with no argument is its bare key.
            let step = match step.as_object().and_then(|it| it.iter().next()) {
                Some((key, Value::Null)) => key.as_str().into(),
                _ => without_nulls(step),
            };
            let refuse = |error| {
                FileError::about(
                    comment.split(": ").next().unwrap_or_default(),
                    format!("no step can say this: {error}"),
                )
            };
            draft.push(serde_json::from_value(step).map_err(refuse)?, &comment);
        }
        Ok(draft)
    }

    /// Does without a step that has failed in the replay. `found` is how many of what it counts there were.
    ///
    /// Returns whether the step was one that can go.
    pub fn abandon(&mut self, step: usize, found: Option<usize>) -> bool {
        let Some(index) = self.steps().get(step).and_then(|(.., index)| *index) else { return false };
        let moment = self.moments[index].clone();
        if let Some(step) = moment.fallback {
            self.moments[index] = Moment::new(&moment.at, moment.rank.max(Rank::Arm), step, moment.words);
            return true;
        }
        self.abandoned.push(format!("{}: {}", moment.at.place(), moment.words));
        // The waits before it that it stood for have failed too, and later ones count on from what there was.
        let found = found.unwrap_or(0).min(moment.wait.count.saturating_sub(1));
        let mut number = 0..;
        self.moments.retain_mut(|other| {
            let (number, is_same) =
                (number.next().unwrap_or(0), moment.rank == Rank::Wait && other.step == moment.step);
            if is_same && number > index && other.wait.count > 0 {
                other.wait.count = other.wait.count.saturating_sub(moment.wait.count - found).max(1);
            }
            number != index && !(is_same && number < index && other.wait.count > found)
        });
        true
    }

    /// Keeps only the waits before this step, so that the rest cannot fail.
    pub fn abandon_waits_from(&mut self, step: usize) {
        let first = self.steps().iter().skip(step).find_map(|(.., index)| *index).unwrap_or(usize::MAX);
        self.abandoned
            .extend(self.moments.get(first).map(|it| format!("{}: this and all later outcomes", it.at.place())));
        let mut number = 0..;
        self.moments.retain(|moment| {
            number.next().is_some_and(|number| number < first) || moment.rank != Rank::Wait || moment.fallback.is_some()
        });
    }
}
