//! Reads the YAML files that users write, and points into them when something is wrong.

mod error;
mod manifest;
mod quoted;
mod tree;
mod version;

use std::io::Read;
use std::path::Path;

pub use error::FileError;
pub(crate) use error::suggest;
use serde::de::DeserializeOwned;
pub(crate) use tree::Place;
pub(crate) use version::Version;

use self::quoted::Quoted;
use self::tree::Tree;
use crate::text::is_unprintable;

const LARGEST_FILE: u64 = 16 << 20;
const MOST_VALUES: usize = 2_000_000;
const MOST_ALIASES: usize = 50_000;
const DEEPEST: usize = 64;
const LONGEST_EXCERPT: usize = 6;
const WIDEST_EXCERPT: usize = 240;
/// Each value that a hint might offer is tried in the file, unless that is larger than this.
const LARGEST_TRIED: usize = 64 << 10;

/// A file's text, and the name by which messages call it.
#[derive(Clone)]
pub(crate) struct Source {
    pub origin: String,
    text: String,
    dialect: Dialect,
    /// How many lines of the file come before it, if it is one document of several.
    lines_before: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Dialect {
    /// Of csilab's formats.
    Own,
    /// As `kubectl` reads it.
    Manifest,
}

type Check<T> = fn(&Source, &T) -> Result<(), FileError>;
type Attempt<'a> = &'a dyn Fn(&str) -> Option<((usize, usize), bool)>;

impl Source {
    pub fn new(origin: impl Into<String>, text: &str) -> Source {
        let text = text.trim_start_matches('\u{feff}').into();
        Source { origin: origin.into(), text, dialect: Dialect::Own, lines_before: 0 }
    }

    pub fn read(path: &Path) -> Result<Source, FileError> {
        Source::from_reader(path.display().to_string(), std::fs::File::open(path))
    }

    pub fn from_reader(origin: String, opened: std::io::Result<impl Read>) -> Result<Source, FileError> {
        let mut bytes = Vec::with_capacity(8 << 10);
        let read = opened.and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes));
        match read.map(|length| (length as u64, str::from_utf8(&bytes))) {
            Err(error) => Err(FileError::about(origin, format!("cannot be read: {error}"))),
            Ok((length, _)) if length > LARGEST_FILE => {
                Err(FileError::about(origin, "the file is larger than the limit of 16 MiB"))
            }
            Ok((_, Ok(text))) => Ok(Source::new(origin, text)),
            Ok((_, Err(error))) => {
                let line = bytes[..error.valid_up_to()].split(|byte| *byte == b'\n').count();
                Err(FileError::about(origin, format!("line {line} is not UTF-8 text; save the file as UTF-8")))
            }
        }
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, FileError> {
        self.parse_and_check(|_, _| Ok(()))
    }

    /// `check` finds what the types cannot.
    pub fn parse_and_check<T: DeserializeOwned>(&self, check: Check<T>) -> Result<T, FileError> {
        if self.is_blank() {
            return Err(self.error_on(1, 1, "the file is empty".into(), None));
        }
        // Where it fails, and whether only in the check.
        let attempt = |text: &str| match self.dialect.deserialize(text) {
            Ok(Quoted(value)) => Some((check(&Source::new("", text), &value).err()?.position()?, true)),
            Err(error) => Some((position(&error), false)),
        };
        let error = match self.dialect.deserialize(&self.text) {
            Ok(Quoted(value)) => match check(self, &value) {
                Ok(()) => return Ok(value),
                Err(error) => error,
            },
            Err(error) => self.explain(&error, &attempt),
        };
        Err(self.odd_space(&error, &attempt).unwrap_or(error))
    }

    fn is_blank(&self) -> bool {
        self.text.lines().all(|line| matches!(line.trim(), "" | "---" | "...") || line.trim_start().starts_with('#'))
    }

    fn tree(&self) -> Option<Tree> {
        Tree::of(&self.text, self.dialect)
    }

    fn explain(&self, error: &serde_saphyr::Error, attempt: Attempt<'_>) -> FileError {
        let (line, column) = position(error);
        if let Some(limit) = error::broken_limit(error) {
            // To quote the line would take a second reading.
            return FileError::about(&self.origin, limit).at((line + self.lines_before, column), None);
        }
        // What a newer format has added is no mistake of the user's.
        if let Some(Err(newer)) =
            self.tree().filter(|_| self.dialect == Dialect::Own).and_then(|tree| tree.version()).map(Version::try_from)
        {
            return self.error_at(&Place::default().join("version"), newer, None);
        }
        let (message, help) = error::describe(error);
        let Some((wrong, known)) = error::wrong_word(error) else { return self.error_on(line, column, message, help) };
        // The parser points at a key; a wrong name is in its value.
        let start = self.offset_of(line, column);
        let rest = self.text[start..].lines().next().unwrap_or_default();
        let before = rest.split_once(wrong).map(|(before, _)| before);
        let is_key = matches!(error.original_error(), serde_saphyr::Error::SerdeUnknownField { .. });
        let fits = |word: &&str| {
            let Some(at) = before.map(|before| start + before.len()).filter(|_| self.text.len() <= LARGEST_TRIED)
            else {
                return true;
            };
            // A key may only want another value, and "a number" is no word to try.
            attempt(&[&self.text[..at], word, &self.text[at + wrong.len()..]].concat())
                .is_none_or(|((other, _), is_checked)| other != line || (is_key && !is_checked) || word.contains(' '))
        };
        let fitting: Vec<&str> = known.iter().copied().filter(fits).collect();
        let help = suggest(wrong, if fitting.is_empty() { known } else { fitting });
        self.error_on(line, column + before.unwrap_or_default().chars().count(), message, help)
    }

    /// Text from a web page or a chat has spaces that YAML takes for letters. One is to blame if a plain one does better.
    fn odd_space(&self, error: &FileError, attempt: Attempt<'_>) -> Option<FileError> {
        let is_odd = |c: char| c.is_whitespace() && !c.is_ascii();
        let is_needed = |(at, _): &(usize, &str)| {
            self.text[..*at].chars().next_back().is_none_or(|before| ":-, \n{[".contains(before))
        };
        let (at, space) = self.text.match_indices(is_odd).find(is_needed)?;
        let start = self.text[..at].rfind('\n').map_or(0, |end| end + 1);
        let (line, column) = (self.text[..at].matches('\n').count() + 1, self.text[start..at].chars().count() + 1);
        if attempt(&self.text.replace(is_odd, " ")) == attempt(&self.text) || error.position()?.0 + 1 < line {
            return None;
        }
        let name = if matches!(space, "\u{a0}" | "\u{202f}") { "a no-break space" } else { "an unusual space" };
        let message = format!("this is {name} (U+{:04X}), which YAML reads as a letter", space.chars().next()? as u32);
        Some(self.error_on(line, column, message, Some("put an ordinary space in its place".into())))
    }

    fn offset_of(&self, line: usize, column: usize) -> usize {
        let start: usize = self.text.split_inclusive('\n').take(line - 1).map(str::len).sum();
        start + self.text[start..].chars().take(column - 1).map(char::len_utf8).sum::<usize>()
    }

    /// An error in a file that parsed.
    pub fn error_at(&self, place: &Place, message: String, help: Option<String>) -> FileError {
        let (line, column) = self.tree().map_or((1, 1), |tree| tree.start_of(place));
        self.error_on(line, column, message, help)
    }

    fn error_on(&self, line: usize, column: usize, message: String, help: Option<String>) -> FileError {
        let tree = self.tree();
        // In a file that is not even YAML the secrets cannot be told apart, so nothing of it is quoted.
        let quotable = match self.dialect {
            Dialect::Own => tree.is_some() || !self.text.contains("ecret"),
            Dialect::Manifest => !self.may_hold_a_secret(),
        };
        let mask = |text: &str| tree.as_ref().map_or_else(|| text.into(), |tree| tree.mask_secrets(text));
        let excerpt =
            self.text.lines().nth(line - 1).filter(|text| quotable && text.len() <= WIDEST_EXCERPT).map(|text| {
                let (before, text) = (mask(&text.chars().take(column - 1).collect::<String>()), mask(text));
                // The column may lie inside a secret, whose length is nobody's business.
                let indent = before.chars().zip(text.chars()).take_while(|(one, other)| one == other).count();
                format!("{}\n{:>5} | {:indent$}^", numbered(line + self.lines_before, &text), "", "")
            });
        FileError::about(&self.origin, mask(&message))
            .at((line + self.lines_before, column), excerpt)
            .with_help(help.as_deref().map(mask))
    }

    /// The line and column of each place.
    pub fn starts_of(&self, places: &[Place]) -> impl Iterator<Item = (usize, usize)> {
        let tree = places.first().and_then(|_| self.tree());
        let starts = places.iter().filter_map(move |place| Some(tree.as_ref()?.start_of(place)));
        starts.map(|(line, column)| (line + self.lines_before, column))
    }

    /// The same for each of the `count` items of a list at the top level. Most reports need that of `steps`.
    pub fn starts_of_items(&self, key: &str, count: usize) -> Vec<(usize, usize)> {
        let parse =
            || self.starts_of(&Vec::from_iter((0..count).map(|it| Place::default().join(key).join(it)))).collect();
        self.dashes_under(key).filter(|starts| starts.len() == count).unwrap_or_else(parse)
    }

    /// Where the text after each dash of a block list begins. To parse the file again would take a tenth of a run's time.
    fn dashes_under(&self, key: &str) -> Option<Vec<(usize, usize)>> {
        let is_heading = |line: &str| line.strip_prefix(key) == Some(":");
        let lines = self.text.lines().zip(1 + self.lines_before..).skip_while(|(line, _)| !is_heading(line)).skip(1);
        let (mut starts, mut list_indent) = (Vec::new(), None);
        for (line, number) in lines.take_while(|(line, _)| !line.starts_with(char::is_alphabetic)) {
            let Some(item) = line.trim_start_matches(' ').strip_prefix("- ") else { continue };
            let indent = line.len() - item.len();
            if *list_indent.get_or_insert(indent) == indent {
                starts.push(item.starts_with(char::is_alphabetic).then_some((number, indent + 1))?);
            }
        }
        Some(starts)
    }

    /// The line and column at which a list item begins, and its numbered lines with secrets masked.
    pub fn quote_item(&self, place: &Place) -> Option<((usize, usize), String)> {
        let tree = self.tree()?;
        let (start, last) = (tree.start_of(place), tree.last_line_of(place));
        let lines = (start.0..=last).zip(self.text.lines().skip(start.0 - 1)).take(LONGEST_EXCERPT);
        let shown = lines.map(|(number, text)| {
            numbered(number, &tree.mask_secrets(text).chars().take(WIDEST_EXCERPT).collect::<String>())
        });
        Some((start, shown.collect::<Vec<_>>().join("\n")))
    }
}

fn numbered(number: usize, text: &str) -> String {
    format!("{number:>5} | {}", text.replace(is_unprintable, " "))
}

fn position(error: &serde_saphyr::Error) -> (usize, usize) {
    error.location().map_or((1, 1), |at| (at.line().max(1) as usize, at.column().max(1) as usize))
}

impl Dialect {
    fn deserialize<T: DeserializeOwned>(self, text: &str) -> Result<T, serde_saphyr::Error> {
        let mut options = serde_saphyr::Options::default();
        // Otherwise a pod named `on` or `y` would be a boolean.
        options.strict_booleans = self == Dialect::Own;
        if self == Dialect::Manifest {
            // Charts often repeat a label, and write a file's mode as `0644`.
            (options.duplicate_keys, options.legacy_octal_numbers) = (serde_saphyr::DuplicateKeyPolicy::LastWins, true);
        }
        options.with_snippet = false;
        if let Some(budget) = &mut options.budget {
            (budget.max_nodes, budget.max_events, budget.max_depth) = (MOST_VALUES, 2 * MOST_VALUES, DEEPEST);
            (budget.max_anchors, budget.max_aliases, budget.max_merge_keys) =
                (MOST_ALIASES, MOST_ALIASES, MOST_ALIASES);
            budget.enforce_alias_anchor_ratio = false;
        }
        serde_saphyr::from_str_with_options(text, options)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_items_of_a_list_start_where_the_parser_says() {
        for (list, count) in [
            ("\n  - a: 1\n  # - no\n  - b:\n      - inner\nother:\n  - c", 2),
            ("\r\n- a: |\r\n    - text\r\n- b\r\n", 2),
            ("\n  -   a\n  - {b: 1}\n  -\n    c\n", 3),
            ("\n  - &first a\n  - *first\n", 2),
            (" [a,\n  b]", 2),
        ] {
            let source = Source::new("list", &format!("about: |\n  steps:\n  - x\nsteps:{list}"));
            let places = Vec::from_iter((0..count).map(|index| Place::default().join("steps").join(index)));
            let parsed = Vec::from_iter(source.starts_of(&places));
            assert_eq!((source.starts_of_items("steps", count), parsed.len()), (parsed, count), "{list}");
        }
    }
}
