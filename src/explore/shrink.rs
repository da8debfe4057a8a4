//! Makes a scenario as small and plain as it can be while it still shows the same thing.
//!
//! It works on the file's JSON form, so it needs to know almost nothing about steps: whatever does not parse, or no
//! longer shows the symptom, is thrown away.

use csilab_sim::Secrets;
use serde_json::Value;

use crate::scenario::{Scenario, ScenarioFile, to_json};

/// It bounds the work on a very long scenario. A generated one takes a few hundred.
const MOST_TRIALS: usize = 5000;
const SLEEPS: [&str; 6] = ["1s", "2s", "5s", "15s", "30s", "3m"];
pub(super) const PLACEHOLDER: &str = "not-the-real-secret";
/// What the generator puts in front of a name that is not in the default namespace.
const NAMESPACE: &str = "shop/";
/// The kinds of name that the generator numbers.
const NUMBERED: [&str; 6] = ["pod", "vol", "gate", "text", "set", "app"];

struct Shrinker<F> {
    best: Value,
    still_shows: F,
    trials: usize,
}

/// `file` must satisfy `still_shows`, and so will the result.
pub(super) fn shrink(file: ScenarioFile, still_shows: impl FnMut(&ScenarioFile) -> bool) -> ScenarioFile {
    let mut shrinker = Shrinker { best: to_json(&file), still_shows, trials: 0 };
    loop {
        let before = shrinker.best.clone();
        shrinker.attempt(|file| file["seed"] = 0.into());
        shrinker.drop_runs_of_steps();
        shrinker.attempt(|file| rewrite(file, &|text| text.strip_prefix(NAMESPACE).map(String::from)));
        shrinker.drop_details("");
        shrinker.shorten_sleeps();
        if shrinker.best == before && !shrinker.drop_two_steps() && !shrinker.merge_names() {
            break;
        }
    }
    shrinker.renumber();
    serde_json::from_value(shrinker.best).unwrap_or(file)
}

/// A finding gets passed around, so it keeps a secret's value only if the failure needs it.
pub(super) fn hide_secrets(file: ScenarioFile, still_shows: impl FnMut(&ScenarioFile) -> bool) -> ScenarioFile {
    let mut shrinker = Shrinker { best: to_json(&file), still_shows, trials: 0 };
    shrinker.hide_secrets();
    serde_json::from_value(shrinker.best).unwrap_or(file)
}

impl<F: FnMut(&ScenarioFile) -> bool> Shrinker<F> {
    /// Keeps a change if the symptom survives it.
    fn attempt(&mut self, change: impl FnOnce(&mut Value)) -> bool {
        let mut candidate = self.best.clone();
        change(&mut candidate);
        let Some(file) = serde_json::from_value(candidate).ok().filter(Scenario::is_valid) else { return false };
        let candidate = to_json(&file);
        if candidate == self.best || self.trials == MOST_TRIALS {
            return false;
        }
        self.trials += 1;
        let shows = (self.still_shows)(&file);
        if shows {
            self.best = candidate;
        }
        shows
    }

    fn length(&self) -> usize {
        self.best["steps"].as_array().map_or(0, Vec::len)
    }

    fn drop_steps(&mut self, is_dropped: impl Fn(usize) -> bool) -> bool {
        self.attempt(|file| {
            let steps = file["steps"].as_array().into_iter().flatten().enumerate();
            file["steps"] = steps.filter(|(index, _)| !is_dropped(*index)).map(|(_, step)| step.clone()).collect();
        })
    }

    /// From the end, because a later step may need an earlier one to be valid at all.
    fn drop_runs_of_steps(&mut self) {
        let mut size = self.length().div_ceil(2);
        while size > 0 {
            for start in (0..self.length()).step_by(size).rev() {
                self.drop_steps(|index| (start..start + size).contains(&index));
            }
            size /= 2;
        }
    }

    /// Steps often come in pairs, such as a stop and a start, that can go only together.
    fn drop_two_steps(&mut self) -> bool {
        let mut pairs = (0..self.length()).flat_map(|second| (0..second).map(move |first| [first, second]));
        pairs.any(|pair| self.trials < MOST_TRIALS && self.drop_steps(|index| pair.contains(&index)))
    }

    /// Tries to do without each key and item below a JSON pointer.
    fn drop_details(&mut self, pointer: &str) {
        let children: Vec<String> = match self.best.pointer(pointer) {
            Some(Value::Object(map)) => map.keys().cloned().collect(),
            Some(Value::Array(items)) => (0..items.len()).map(|index| index.to_string()).collect(),
            _ => return,
        };
        for child in children
            .iter()
            .rev()
            .filter(|key| !pointer.is_empty() || !matches!(key.as_str(), "seed" | "bugs" | "kubernetes"))
        {
            // An empty secret is another thing, not a simpler one.
            let is_secret = pointer.starts_with("/secrets/") || pointer.ends_with("/data");
            let dropped = !is_secret
                && pointer != "/steps"
                && self.attempt(|file| match file.pointer_mut(pointer) {
                    Some(Value::Array(items)) => drop(child.parse().map(|index| items.remove(index))),
                    Some(Value::Object(map))
                        if matches!(
                            pointer,
                            "" | "/volumes" | "/secrets" | "/drivers" | "/classes" | "/snapshotClasses"
                        ) =>
                    {
                        map.shift_remove(child);
                    }
                    Some(Value::Object(map)) => drop(map.insert(child.clone(), Value::Null)),
                    _ => {}
                });
            if !dropped {
                self.drop_details(&format!("{pointer}/{}", child.replace('~', "~0").replace('/', "~1")));
            }
        }
    }

    fn shorten_sleeps(&mut self) {
        let length = |text: &str| text.parse::<csilab_sim::Span>().ok();
        for index in 0..self.length() {
            let Some(current) = self.best["steps"][index]["sleep"].as_str().and_then(length) else { continue };
            let mut shorter = SLEEPS.into_iter().filter(|sleep| length(sleep) < Some(current));
            shorter.any(|sleep| self.attempt(|file| file["steps"][index]["sleep"] = sleep.into()));
        }
    }

    /// Lets one volume play the parts of two.
    fn merge_names(&mut self) -> bool {
        let names: Vec<String> =
            self.best["volumes"].as_object().into_iter().flat_map(|map| map.keys().cloned()).collect();
        let mut pairs = names.iter().flat_map(|old| names.iter().map(move |new| (old, new)));
        pairs.any(|(old, new)| {
            old != new
                && self.attempt(|file| {
                    file["volumes"].as_object_mut().map(|volumes| volumes.shift_remove(old));
                    rewrite(&mut file["steps"], &|text| (text == old).then(|| new.clone()));
                })
        })
    }

    fn renumber(&mut self) {
        for kind in NUMBERED {
            let number = |text: &str| text.strip_prefix(kind)?.strip_prefix('-')?.parse::<u32>().ok();
            let text = self.best.to_string();
            let numbers: std::collections::BTreeSet<u32> = text.split('"').filter_map(number).collect();
            let renamed = |text: &str| Some(format!("{kind}-{}", numbers.range(..=number(text)?).count()));
            self.attempt(|file| rewrite(file, &renamed));
        }
    }

    fn hide_secrets(&mut self) {
        let declared = self.best["secrets"].as_object().into_iter().flat_map(|secrets| secrets.values());
        let created = self.best["steps"].as_array().into_iter().flatten().map(|step| &step["createSecret"]["data"]);
        let values = declared.chain(created).filter_map(Value::as_object).flat_map(|data| data.values());
        for secret in values.filter_map(Value::as_str).map(String::from).collect::<Vec<_>>() {
            let mut spellings = Secrets::default();
            spellings.add("", &secret);
            let hidden = |text: &str| {
                let masked = if text == secret { "***".into() } else { spellings.mask(text, &[]) };
                (masked != text).then(|| masked.replace("***", PLACEHOLDER))
            };
            self.attempt(|file| rewrite(file, &hidden));
        }
    }
}

/// Replaces each string and key for which `replacement` gives one.
fn rewrite(value: &mut Value, replacement: &impl Fn(&str) -> Option<String>) {
    match value {
        Value::String(text) => *text = replacement(text).unwrap_or(std::mem::take(text)),
        Value::Array(items) => items.iter_mut().for_each(|item| rewrite(item, replacement)),
        Value::Object(map) => {
            map.values_mut().for_each(|item| rewrite(item, replacement));
            *map =
                std::mem::take(map).into_iter().map(|(key, item)| (replacement(&key).unwrap_or(key), item)).collect();
        }
        _ => {}
    }
}
