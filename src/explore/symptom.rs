//! What a run showed, in a form that is the same for every seed that shows it.

use std::collections::BTreeSet;
use std::fmt;

use crate::report::printable;
use crate::{Blame, Excuse, Invariant, KnownFlaw, Outcome, Violation};

/// One thing that a run showed. A run has one failure at most, and any number of known flaws.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Symptom {
    /// The first unexcused violation. Later ones are mostly its consequences.
    Broken {
        invariant: Invariant,
        blame: Blame,
        pattern: String,
    },
    /// A step of the user's own scenario failed; it counts from 0.
    StepFailed(usize),
    /// The scenario's `violates` names an invariant that held.
    Held(Invariant),
    /// A real driver exited or hung.
    DriverFailed(String),
    /// csilab itself panicked.
    Panic(String),
    Known(KnownFlaw),
    Tampering,
    /// A real driver cannot play the scenario, for this reason.
    Skipped(String),
    Passed,
}

impl Symptom {
    pub fn all_of(outcome: &Outcome) -> BTreeSet<Symptom> {
        if let Some(reason) = outcome.skipped() {
            return [Symptom::Skipped(reason.into())].into();
        }
        let driver_failure = outcome.failure.as_ref().filter(|_| outcome.driver_failed);
        let failure = (driver_failure.map(|(_, failure)| Symptom::DriverFailed(failure.found.clone())))
            .or_else(|| outcome.unexpected().next().map(Symptom::broken))
            .or(outcome.failure.as_ref().map(|(index, _)| Symptom::StepFailed(*index)))
            .or(outcome.unmet().first().copied().map(Symptom::Held));
        let excused = outcome.violations().iter().filter_map(|violation| {
            Some(match violation.excuse? {
                Excuse::KnownFlaw(flaw) => Symptom::Known(flaw),
                Excuse::Tampering => Symptom::Tampering,
            })
        });
        let all: BTreeSet<Symptom> = failure.into_iter().chain(excused).collect();
        if all.is_empty() { [Symptom::Passed].into() } else { all }
    }

    fn broken(violation: &Violation) -> Symptom {
        let Violation { invariant, blame, message, .. } = violation;
        Symptom::Broken { invariant: *invariant, blame: *blame, pattern: pattern(message) }
    }

    /// Whether it fails the exploration.
    pub fn is_new(&self) -> bool {
        !matches!(self, Symptom::Known(_) | Symptom::Tampering | Symptom::Skipped(_) | Symptom::Passed)
    }

    /// A file's stem.
    pub fn slug(&self) -> String {
        match self {
            Symptom::Broken { invariant, .. } => invariant.name().into(),
            Symptom::StepFailed(index) => format!("step-{}-fails", index + 1),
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
            Symptom::Broken { invariant, blame, pattern } => write!(f, "{invariant} ({blame}): {}", printable(pattern)),
            Symptom::StepFailed(index) => write!(f, "step {} fails", index + 1),
            Symptom::Held(invariant) => write!(f, "`violates` names {invariant}, but it holds"),
            Symptom::DriverFailed(how) => f.write_str(&printable(how)),
            Symptom::Skipped(reason) => write!(f, "skipped: {}", printable(reason)),
            Symptom::Panic(message) => write!(f, "csilab panics: {}", printable(message)),
            Symptom::Known(flaw) => write!(f, "known flaw {flaw}"),
            Symptom::Tampering => f.write_str("damage that a `tamper` step explains"),
            Symptom::Passed => f.write_str("passed"),
        }
    }
}

/// A message up to its details, with `_` for each name and path.
fn pattern(message: &str) -> String {
    let gist = message.split([':', '`']).next().unwrap_or_default();
    let mut follows_noun = false;
    let words = gist.split_whitespace().map(|word| {
        let is_name = follows_noun || word.contains(|c: char| c == '/' || c.is_ascii_digit());
        follows_noun = !is_name && matches!(word, "pod" | "volume" | "secret") && !gist.contains("every pod");
        if is_name { "_" } else { word }
    });
    let mut words: Vec<&str> = words.collect();
    words.dedup();
    words.join(" ")
}

#[cfg(test)]
mod tests {
    use super::pattern;

    #[test]
    fn a_pattern_drops_names_and_details() {
        assert_eq!(pattern("pod web never runs: volume data is not mounted"), "pod _ never runs");
        assert_eq!(pattern("volume a (vol-12) still exists in the end"), "volume _ still exists in the end");
        assert_eq!(pattern("left behind after every pod was deleted: /a/b"), "left behind after every pod was deleted");
    }
}
