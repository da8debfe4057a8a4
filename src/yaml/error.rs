//! What is wrong with a file, and where.

use std::fmt;

use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{Error, MessageFormatter, UserMessageFormatter};

use super::{DEEPEST, MOST_ALIASES, MOST_VALUES};
use crate::text::brief;

/// A file that cannot be used. It prints the cause, the place, the line and, where there is one, a suggestion.
#[derive(Clone, Debug, thiserror::Error)]
pub struct FileError(Box<Details>);

#[derive(Clone, Debug, Default)]
struct Details {
    origin: String,
    position: Option<(usize, usize)>,
    message: String,
    excerpt: Option<String>,
    help: Option<String>,
}

impl FileError {
    pub(super) fn at(mut self, position: (usize, usize), excerpt: Option<String>) -> FileError {
        (self.0.position, self.0.excerpt) = (Some(position), excerpt);
        self
    }

    /// An error about a file as a whole.
    pub(crate) fn about(origin: impl Into<String>, message: impl Into<String>) -> FileError {
        let (origin, message) = (brief(&origin.into()), brief(&message.into()));
        FileError(Box::new(Details { origin, message, ..Details::default() }))
    }

    pub(crate) fn with_help(mut self, help: Option<String>) -> FileError {
        self.0.help = help.as_deref().map(brief);
        self
    }

    /// The file, the words and the suggestion, for a report with a shape of its own.
    #[cfg(feature = "cli")]
    pub(crate) fn parts(&self) -> (&str, &str, Option<&str>) {
        (&self.0.origin, &self.0.message, self.0.help.as_deref())
    }

    /// The line and column, counted from 1, unless the error is about the whole file.
    pub fn position(&self) -> Option<(usize, usize)> {
        self.0.position
    }
}

impl fmt::Display for FileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details { origin, position, message, excerpt, help } = &*self.0;
        match position {
            Some((line, column)) => write!(f, "{origin}:{line}:{column}: {message}")?,
            None => write!(f, "{origin}: {message}")?,
        }
        excerpt.iter().try_for_each(|excerpt| write!(f, "\n{excerpt}"))?;
        help.iter().try_for_each(|help| write!(f, "\n  help: {help}"))
    }
}

/// The parser's error in a user's terms, and a suggestion.
pub(super) fn describe(error: &Error) -> (String, Option<String>) {
    match error.original_error() {
        Error::SerdeUnknownField { field, .. } => (format!("unknown key `{field}`"), None),
        Error::SerdeUnknownVariant { variant, .. } => (format!("unknown name `{variant}`"), None),
        Error::SerdeMissingField { field, .. } => (format!("the key `{field}` is missing"), None),
        Error::MultipleDocuments { .. } => ("the file holds more than one YAML document".into(), None),
        Error::NullIntoString { .. } => ("a value is missing".into(), Some("write \"\" for empty text".into())),
        other => {
            let message = UserMessageFormatter.format_message(other);
            (message.replace("sequence start", "a list").replace("mapping start", "a mapping"), None)
        }
    }
}

/// What the file has too much of, if that is the error.
pub(super) fn broken_limit(error: &Error) -> Option<String> {
    use BudgetBreach::{Aliases, Anchors, Depth, Events, MergeKeys, Nodes};
    let too_deep = || format!("the file nests deeper than the limit of {DEEPEST} levels");
    let too_many = |most, what| format!("the file holds more than the limit of {most} {what}");
    Some(match error.original_error() {
        Error::Budget { breach: Depth { .. }, .. } => too_deep(),
        Error::Budget { breach: Nodes { .. } | Events { .. }, .. } => too_many(MOST_VALUES, "keys and values"),
        Error::Budget { breach: Aliases { .. } | Anchors { .. } | MergeKeys { .. }, .. } => {
            too_many(MOST_ALIASES, "anchors or aliases")
        }
        Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } => {
            "the file's aliases stand for more than the limit of 1000000 values".into()
        }
        other if other.to_string().contains("recursion limit") => too_deep(),
        _ => return None,
    })
}

/// An unknown key or name, and all that its type knows.
pub(super) fn wrong_word(error: &Error) -> Option<(&str, Vec<&str>)> {
    match error.original_error() {
        Error::SerdeUnknownField { field, expected, .. } => Some((field, expected.to_vec())),
        Error::SerdeUnknownVariant { variant, expected, .. } => Some((variant, expected.to_vec())),
        _ => None,
    }
}

/// The candidate that `wrong` most likely meant or, failing that, a list of them.
pub(crate) fn suggest(wrong: &str, candidates: impl IntoIterator<Item = impl AsRef<str>>) -> Option<String> {
    const MOST_LISTED: usize = 40;
    let candidates: Vec<String> = candidates.into_iter().map(|name| name.as_ref().to_owned()).collect();
    let plain = |name: &str| name.chars().take(100).filter(|c| c.is_alphanumeric()).collect::<String>().to_lowercase();
    let wrong = plain(wrong);
    let closeness = |candidate: &String| {
        let candidate = plain(candidate);
        let distance = strsim::damerau_levenshtein(&wrong, &candidate);
        let is_typo = distance <= (wrong.len() / 3).max(1);
        (is_typo || (wrong.len() >= 4 && candidate.contains(&wrong))).then_some(distance)
    };
    let close = candidates.iter().filter_map(|candidate| Some((closeness(candidate)?, candidate)));
    match close.min_by_key(|(distance, _)| *distance) {
        Some((_, best)) => Some(format!("did you mean `{best}`?")),
        None if (1..=MOST_LISTED).contains(&candidates.len()) => {
            Some(format!("expected one of: {}", candidates.join(", ")))
        }
        None => None,
    }
}
