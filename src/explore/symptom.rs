//! What a run showed, in a form that is the same for every seed that shows it.

use std::collections::BTreeSet;
use std::fmt;

use crate::judge::{Blame, Deny, DriverFailure, Excuse, Judgement, KnownFlaw, Offence};
use crate::scenario::Invariant;
use crate::text::printable;

/// One thing that a run showed. A run has one failure at most, and any number of known flaws.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Symptom {
    /// The first unexcused violation. Later ones are mostly its consequences.
    Broken(Offence, Blame),
    /// A step of the user's own scenario failed; it counts from 0.
    StepFailed(usize),
    /// The same, because of a known flaw.
    Defeated(usize, KnownFlaw),
    /// The scenario's `violates` names an invariant that held.
    Held(Invariant),
    /// A real driver exited or hung.
    DriverFailed(DriverFailure),
    /// csilab itself panicked.
    Panic(String),
    /// It shows something that `--deny` names.
    Denied(Deny),
    Known(KnownFlaw),
    Tampering,
    /// A real driver cannot play the scenario, for this reason.
    Skipped(String),
    Passed,
}

impl Symptom {
    pub fn all_of(run: &Judgement) -> BTreeSet<Symptom> {
        if let Some(reason) = &run.skipped {
            return run.denials().map(Symptom::Denied).chain([Symptom::Skipped(reason.into())]).collect();
        }
        let failure = (run.driver_failure.clone().filter(|_| run.failure.is_some()).map(Symptom::DriverFailed))
            .or(run.unexpected().next().map(|first| Symptom::Broken(first.offence, first.blame)))
            .or(run.failure.as_ref().map(|(index, _)| {
                run.defeated_by.map_or(Symptom::StepFailed(*index), |it| Symptom::Defeated(*index, it))
            }))
            .or(run.unmet().first().copied().map(Symptom::Held));
        let excused = run.violations.iter().filter_map(|violation| {
            Some(match violation.excuse? {
                Excuse::KnownFlaw(flaw) => Symptom::Known(flaw),
                Excuse::Tampering => Symptom::Tampering,
            })
        });
        let all: BTreeSet<Symptom> =
            failure.into_iter().chain(excused).chain(run.denials().map(Symptom::Denied)).collect();
        if all.is_empty() { [Symptom::Passed].into() } else { all }
    }

    /// Whether it fails the exploration.
    pub fn fails(&self) -> bool {
        !matches!(self, Symptom::Known(_) | Symptom::Tampering | Symptom::Skipped(_) | Symptom::Passed)
    }

    /// Whether it is a failure that nothing known explains.
    pub fn is_new(&self) -> bool {
        self.fails() && !matches!(self, Symptom::Defeated(..) | Symptom::Denied(_))
    }

    pub fn flaw(&self) -> Option<KnownFlaw> {
        if let Symptom::Known(flaw) | Symptom::Defeated(_, flaw) = self { Some(*flaw) } else { None }
    }

    /// The step that failed, counted from 0.
    pub fn step(&self) -> Option<usize> {
        if let Symptom::StepFailed(index) | Symptom::Defeated(index, _) = self { Some(*index) } else { None }
    }

    /// A file's stem.
    pub fn slug(&self) -> String {
        match self {
            Symptom::Broken(offence, _) => offence.invariant().name().into(),
            Symptom::Denied(deny) => format!("denied-{deny}"),
            Symptom::StepFailed(index) | Symptom::Defeated(index, _) => format!("step-{}-fails", index + 1),
            Symptom::Held(invariant) => format!("{invariant}-holds"),
            Symptom::DriverFailed(_) => "driver-fails".into(),
            Symptom::Skipped(_) => "skipped".into(),
            Symptom::Panic(_) => "panic".into(),
            Symptom::Known(flaw) => format!("known-{flaw}"),
            Symptom::Tampering => "tampering".into(),
            Symptom::Passed => "passed".into(),
        }
    }
}

impl fmt::Display for Symptom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Symptom::Broken(offence, blame) => write!(f, "{} ({blame}): {}", offence.invariant(), offence.gist()),
            Symptom::StepFailed(index) => write!(f, "step {} fails", index + 1),
            Symptom::Defeated(index, flaw) => write!(f, "step {} fails because of the known flaw {flaw}", index + 1),
            Symptom::Denied(deny) => write!(f, "--deny {deny}"),
            Symptom::Held(invariant) => write!(f, "`violates` names {invariant}, but it holds"),
            Symptom::DriverFailed(how) => f.write_str(&printable(&how.to_string())),
            Symptom::Skipped(reason) => write!(f, "skipped: {}", printable(reason)),
            Symptom::Panic(message) => write!(f, "csilab panics: {}", printable(message)),
            Symptom::Known(flaw) => write!(f, "known flaw {flaw}"),
            Symptom::Tampering => f.write_str("damage that a `tamper` step explains"),
            Symptom::Passed => f.write_str("passed"),
        }
    }
}
