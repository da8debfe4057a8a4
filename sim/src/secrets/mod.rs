//! Finds secrets' values in text, however it spells them, and masks them. All output passes through here.

mod spelling;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use csilab_proto::Method::{ControllerPublishVolume, CreateVolume};
use serde_json::Value;

use self::spelling::{Kind, Needle};
use crate::trace::{Entry, Record};

/// A value of at most this many bytes may be an ordinary word or name, such as `default` or `node-1`.
const LONGEST_ORDINARY: usize = 8;
/// The automaton holds this much of each needle.
const LONGEST_PATTERN: usize = 64;
/// As in `password": "`, or the same quoted once more.
const LONGEST_SEPARATOR: usize = 8;

/// The secrets of a run or a server.
///
/// Each method takes the records so far, which tell what the driver was sent outside the secrets.
///
/// ```
/// let mut secrets = csilab_sim::Secrets::default();
/// secrets.add("password", "hunter\"2");
/// assert_eq!(secrets.mask(r#"{"pw": "hunter\"2"} hunter%222"#, &[]), r#"{"pw": "***"} ***"#);
/// ```
#[derive(Clone, Default)]
pub struct Secrets {
    /// Each value's key.
    keys: BTreeMap<String, String>,
    /// Made at the first search, since most runs need none.
    finder: OnceLock<Arc<Finder>>,
}

struct Finder {
    automaton: AhoCorasick,
    /// By pattern, with the key.
    needles: Vec<(Needle, String)>,
    /// By pattern.
    histories: Mutex<BTreeMap<usize, History>>,
}

/// Where else a needle has been.
#[derive(Clone, Copy, Default)]
struct History {
    records_read: usize,
    /// In a request, outside its secrets.
    sent: bool,
    sent_with_key: bool,
    /// In a response, before that. Kubernetes sends it back, which is no excuse.
    returned: bool,
}

struct Sighting {
    pattern: usize,
    range: Range<usize>,
    is_beside_key: bool,
}

/// A secret's value in a driver's text.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Leak {
    /// Its key in its Secret; empty for a token.
    pub key: String,
    /// Where it stands in the text.
    pub range: Range<usize>,
    /// Whether its key stands before it.
    pub is_beside_key: bool,
    /// Whether it is a short word, which a driver may well use by itself.
    pub is_word: bool,
}

fn is_word(text: &str) -> bool {
    text.len() <= LONGEST_ORDINARY && text.bytes().all(|byte| byte.is_ascii_alphabetic())
}

impl Secrets {
    /// Declares a value. One of less than four bytes is never sought.
    pub fn add(&mut self, key: &str, value: &str) {
        if value.len() >= spelling::SHORTEST && !self.keys.contains_key(value) {
            self.keys.insert(value.into(), key.into());
            self.finder.take();
        }
    }

    /// Whether there is nothing to mask.
    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    /// Forgets a value.
    pub fn remove(&mut self, value: &str) {
        if self.keys.remove(value).is_some() {
            self.finder.take();
        }
    }

    /// A driver's or a user's text with `***` for each value, except a short one that is in the requests anyway.
    pub fn mask(&self, text: &str, records: &[Arc<Entry>]) -> String {
        self.mask_unless(text, records, |_, history| history.sent)
    }

    /// The same for a text with words of our own in it, where a short word stays too.
    pub fn mask_report(&self, text: &str, records: &[Arc<Entry>]) -> String {
        self.mask_unless(text, records, |needle, history| history.sent || (is_word(needle) && !history.returned))
    }

    /// [Masks](Secrets::mask_report) each string in a document.
    pub fn mask_json(&self, json: &mut Value, records: &[Arc<Entry>]) {
        match json {
            Value::String(text) if !self.keys.is_empty() => *text = self.mask_report(text, records),
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask_json(item, records)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.mask_json(field, records)),
            _ => {}
        }
    }

    /// Whether [`Secrets::mask_report`] could change a text.
    pub fn may_show_in(&self, text: &str) -> bool {
        self.finder_for(text).is_some_and(|finder| !finder.sightings(text).is_empty())
    }

    /// The values in a text, in order, except those that the driver was sent outside the secrets.
    pub fn leaks_in(&self, text: &str, records: &[Arc<Entry>]) -> Vec<Leak> {
        let Some(finder) = self.finder_for(text) else { return Vec::new() };
        let leaks = finder.sightings(text).into_iter().filter_map(|Sighting { pattern, range, is_beside_key }| {
            let ((needle, key), history) = (&finder.needles[pattern], finder.history(pattern, records));
            let was_told = if is_beside_key { history.sent_with_key } else { history.sent };
            let is_word = needle.kind == Kind::Plain && is_word(&needle.text);
            (needle.kind != Kind::Doubtful && !was_told).then(|| Leak {
                key: key.clone(),
                range,
                is_beside_key,
                is_word,
            })
        });
        leaks.collect()
    }

    fn mask_unless(&self, text: &str, records: &[Arc<Entry>], is_ordinary: fn(&str, History) -> bool) -> String {
        let Some(finder) = self.finder_for(text) else { return text.into() };
        let (mut masked, mut done) = (String::new(), 0);
        for Sighting { pattern, range, is_beside_key } in finder.sightings(text) {
            let needle = &finder.needles[pattern].0.text;
            if needle.len() <= LONGEST_ORDINARY
                && !is_beside_key
                && is_ordinary(needle, finder.history(pattern, records))
            {
                continue;
            }
            let start = text.floor_char_boundary(range.start);
            if start >= done {
                masked.extend([&text[done..start], "***"]);
            }
            done = done.max(text.ceil_char_boundary(range.end));
        }
        masked + &text[done..]
    }

    fn finder_for(&self, text: &str) -> Option<&Finder> {
        let make = || {
            let each = self
                .keys
                .iter()
                .flat_map(|(value, key)| spelling::needles(value).into_iter().map(|it| (it, key.clone())));
            let needles: Vec<_> = each.collect();
            let patterns = needles.iter().map(|(it, _)| &it.text.as_bytes()[..it.text.len().min(LONGEST_PATTERN)]);
            let automaton = AhoCorasick::builder().kind(Some(AhoCorasickKind::NoncontiguousNFA)).build(patterns);
            let automaton = automaton.expect("the limits on files and requests keep it far below 2^31 states");
            Arc::new(Finder { automaton, needles, histories: Mutex::default() })
        };
        (!self.keys.is_empty() && text.len() >= spelling::SHORTEST).then(|| &**self.finder.get_or_init(make))
    }
}

impl Finder {
    /// In the order of the text.
    fn sightings(&self, text: &str) -> Vec<Sighting> {
        let mut all = Vec::new();
        spelling::each_reading(text.as_bytes(), |bytes, layers| {
            for found in self.automaton.find_overlapping_iter(bytes) {
                let (pattern, start) = (found.pattern().as_usize(), found.start());
                let ((needle, key), before) = (&self.needles[pattern], &bytes[..start]);
                let Some(after) = bytes[start..].strip_prefix(needle.text.as_bytes()) else { continue };
                let mut range = start..start + needle.text.len();
                if needle.kind == Kind::Base64 {
                    range = spelling::with_base64_edges(bytes, range);
                } else if is_word(&needle.text)
                    && before.last().into_iter().chain(after.first()).any(u8::is_ascii_alphabetic)
                {
                    continue;
                }
                let range = layers.iter().rev().fold(range, |range, layer| layer.source_of(range));
                all.push(Sighting { pattern, range, is_beside_key: ends_with_key(before, key) });
            }
        });
        all.sort_by_key(|sighting| sighting.range.start);
        all
    }

    fn history(&self, pattern: usize, records: &[Arc<Entry>]) -> History {
        let mut histories = self.histories.lock().unwrap_or_else(PoisonError::into_inner);
        let history = histories.entry(pattern).or_default();
        let seen_in = |text: String| self.sightings(&text).into_iter().filter(move |it| it.pattern == pattern);
        for entry in records.iter().skip(history.records_read) {
            match &entry.record {
                Record::Call(call) if !history.returned => {
                    for sighting in seen_in(format!("{} {}", call.method, call.request.json())) {
                        (history.sent, history.sent_with_key) = (true, history.sent_with_key || sighting.is_beside_key);
                    }
                }
                Record::Work(work)
                    if !history.sent && matches!(work.call.method, CreateVolume | ControllerPublishVolume) =>
                {
                    let response = work.response.as_ref().map(|it| it.json().to_string());
                    history.returned |= seen_in(response.unwrap_or_default()).any(|it| self.is_telling(&it));
                }
                _ => {}
            }
        }
        history.records_read = history.records_read.max(records.len());
        *history
    }

    /// Whether it is more than a short name that the driver has by itself, such as that of a pool in a volume's ID.
    fn is_telling(&self, sighting: &Sighting) -> bool {
        sighting.is_beside_key || !is_word(&self.needles[sighting.pattern].0.text)
    }
}

fn ends_with_key(before: &[u8], key: &str) -> bool {
    let separator = before.iter().rev().take(LONGEST_SEPARATOR).take_while(|byte| b" :=\"'\\".contains(byte)).count();
    let (before, separator) = before.split_at(before.len() - separator);
    !key.is_empty() && separator.iter().any(|byte| b":=".contains(byte)) && before.ends_with(key.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn masked(value: &str, text: &str) -> String {
        let mut secrets = Secrets::default();
        secrets.add("password", value);
        secrets.mask(text, &[])
    }

    #[test]
    fn the_usual_spellings_are_masked() {
        for spelling in [
            r#"a\"b\\c\u003cd \u00e9\ud83d\udd11/\n"#,
            r#"a\"b\\c<d é\U0001f511\/\x0a"#,
            r#"a\"b\\c<d \303\251\360\237\224\221/\n"#,
            r#"a\\\"b\\\\c<d \\u{e9}🔑/\\n"#,
            "a%22b%5Cc%3cd%20%C3%A9%F0%9F%94%91%2F%0A",
            "a%22b%5Cc%3Cd+%C3%A9%F0%9F%94%91%2F%0A",
            "YSJiXGM8ZCDDqfCflJEvCg==",
            "a\"b\\c<d é🔑/",
        ] {
            assert_eq!(masked("a\"b\\c<d é🔑/\n", &format!("[{spelling}] é\\q%")), "[***] é\\q%", "{spelling}");
        }
    }

    #[test]
    fn a_value_is_found_inside_base64_at_any_offset() {
        for (text, wanted) in [("dTpodW50ZXIyLXNlY3JldA==", "dT***=="), ("dXM6aHVudGVyMi1zZWNyZXQ=", "dXM***")] {
            assert_eq!(masked("hunter2-secret", text), wanted);
        }
        assert_eq!(masked("hunter2-secret", "dXNlOmh1bnRlcjItc2VjcmV0"), "dXNlO***");
    }

    #[test]
    fn lines_and_fields_are_masked_but_not_all_prove_a_leak() {
        let mut secrets = Secrets::default();
        secrets.add("key", r#"{"project": "my-project", "private_key": "-----BEGIN-----\nMIIEvQIBADAN\n"}"#);
        let text = "I1 -----BEGIN-----\nI2 MIIEvQIBADAN in my-project";
        assert_eq!(secrets.mask(text, &[]), "I1 ***\nI2 *** in ***");
        assert_eq!(Vec::from_iter(secrets.leaks_in(text, &[]).into_iter().map(|it| &text[it.range])), ["MIIEvQIBADAN"]);
    }

    #[test]
    fn a_short_word_counts_only_as_a_whole_and_stays_in_our_own_words() {
        assert_eq!(masked("mount", "unmount mount"), "unmount ***");
        let mut secrets = Secrets::default();
        secrets.add("user", "step");
        assert_eq!(secrets.mask_report("step 1: user=step", &[]), "step 1: user=***");
    }
}
