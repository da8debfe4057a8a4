//! How every kind of fault rule is chosen: the first that matches and is not used up applies.
//!
//! A rule that still has matches to skip counts this one and lets later rules have it.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::lock::Mutex;

/// How often a rule applies: a number, or `always`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Times {
    /// This many times.
    Count(u32),
    /// Until the rule is cleared.
    Always,
}

/// An ordered list of rules, each with its count of matches to skip and of times to apply.
#[derive(Debug)]
pub struct Rules<R>(Mutex<Vec<Armed<R>>>);

#[derive(Debug)]
struct Armed<R> {
    rule: R,
    skip: u32,
    left: Times,
    count: RuleCount,
}

/// What has become of one rule. Clones are handles to the same numbers, which outlive the rule.
#[derive(Clone, Debug, Default)]
pub struct RuleCount(Arc<Numbers>);

#[derive(Debug, Default)]
struct Numbers {
    skipped: AtomicU64,
    taken: AtomicU64,
    missed: AtomicU64,
}

impl RuleCount {
    /// The matches that it has let through because of its `skip`.
    pub fn skipped(&self) -> u64 {
        self.0.skipped.load(Relaxed)
    }

    /// The matches that it has taken.
    pub fn taken(&self) -> u64 {
        self.0.taken.load(Relaxed)
    }

    /// Those of them in which it has had its effect.
    pub fn fired(&self) -> u64 {
        self.taken().saturating_sub(self.0.missed.load(Relaxed))
    }

    /// Says that something which it took has ended before the moment of its effect.
    pub fn miss(&self) {
        self.0.missed.fetch_add(1, Relaxed);
    }
}

impl<R> Default for Rules<R> {
    fn default() -> Rules<R> {
        Rules(Mutex::default())
    }
}

impl<R: Clone> Rules<R> {
    /// Appends a rule. By default it skips nothing and applies once.
    pub fn add(&self, rule: R, skip: Option<u32>, times: Option<Times>) {
        self.add_counted(rule, skip, times, RuleCount::default());
    }

    /// The same, and keeps `count` up to date.
    pub fn add_counted(&self, rule: R, skip: Option<u32>, times: Option<Times>, count: RuleCount) {
        if times != Some(Times::Count(0)) {
            self.0.lock().push(Armed { rule, skip: skip.unwrap_or(0), left: times.unwrap_or(Times::Count(1)), count });
        }
    }

    /// Removes every rule.
    pub fn clear(&self) {
        self.0.lock().clear();
    }

    /// Removes the rules that `unwanted` picks, and says whether there were any.
    pub fn remove(&self, mut unwanted: impl FnMut(&R) -> bool) -> bool {
        self.0.lock().extract_if(.., |armed| unwanted(&armed.rule)).count() > 0
    }

    /// The rules that are not used up, each with the matches that it has yet to skip and the times that it has left.
    pub fn list(&self) -> Vec<(R, u32, Times)> {
        self.0.lock().iter().map(|armed| (armed.rule.clone(), armed.skip, armed.left)).collect()
    }

    /// The rule that applies to one occurrence, which uses it up by one.
    pub fn take(&self, mut matches: impl FnMut(&R) -> bool) -> Option<R> {
        let mut rules = self.0.lock();
        for (index, armed) in rules.iter_mut().enumerate().filter(|(_, armed)| matches(&armed.rule)) {
            let Numbers { taken, skipped, .. } = &*armed.count.0;
            if armed.skip == 0 { taken } else { skipped }.fetch_add(1, Relaxed);
            match (armed.skip, &mut armed.left) {
                (1.., _) => armed.skip -= 1,
                (0, Times::Count(0 | 1)) => return Some(rules.remove(index).rule),
                (0, Times::Count(left)) => {
                    *left -= 1;
                    return Some(armed.rule.clone());
                }
                (0, Times::Always) => return Some(armed.rule.clone()),
            }
        }
        None
    }
}

impl Serialize for Times {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Times::Count(count) => serializer.serialize_u32(*count),
            Times::Always => serializer.serialize_str("always"),
        }
    }
}

impl<'de> Deserialize<'de> for Times {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Times, D::Error> {
        struct Visitor;

        impl de::Visitor<'_> for Visitor {
            type Value = Times;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a count or `always`")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Times, E> {
                match text {
                    "always" => Ok(Times::Always),
                    _ => text.parse().map(Times::Count).map_err(|_| E::unknown_variant(text, &["always", "a number"])),
                }
            }

            fn visit_u64<E: de::Error>(self, count: u64) -> Result<Times, E> {
                let too_large = |_| E::invalid_value(de::Unexpected::Unsigned(count), &self);
                count.try_into().map(Times::Count).map_err(too_large)
            }
        }

        deserializer.deserialize_any(Visitor)
    }
}

#[cfg(feature = "schema")]
impl schemars::JsonSchema for Times {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Times".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"anyOf": [{"type": "integer", "minimum": 0}, {"const": "always"}]})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_skipping_rule_lets_later_rules_apply() {
        let rules = Rules::default();
        rules.add("never", None, Some(Times::Count(0)));
        rules.add("second and third", Some(1), Some(Times::Count(2)));
        rules.add("once", None, None);
        let taken: Vec<_> = (0..4).map(|_| rules.take(|_| true)).collect();
        assert_eq!(taken, [Some("once"), Some("second and third"), Some("second and third"), None]);
    }
}
