//! Reads the YAML files that users write, and points into them when something is wrong.

mod error;
mod tree;
mod version;

use std::io::Read;
use std::path::Path;

pub use error::FileError;
pub(crate) use error::suggest;
use serde::de::DeserializeOwned;
pub(crate) use tree::Place;
pub(crate) use version::Version;

use self::tree::Tree;

const LARGEST_FILE: u64 = 16 << 20;
const MOST_VALUES: usize = 2_000_000;
const MOST_ALIASES: usize = 50_000;
const DEEPEST: usize = 64;
const LONGEST_EXCERPT: usize = 6;
const WIDEST_EXCERPT: usize = 240;

/// A file's text, and the name by which messages call it.
#[derive(Clone)]
pub(crate) struct Source {
    pub origin: String,
    text: String,
}

impl Source {
    pub fn new(origin: impl Into<String>, text: &str) -> Source {
        Source { origin: origin.into(), text: text.trim_start_matches('\u{feff}').into() }
    }

    pub fn read(path: &Path) -> Result<Source, FileError> {
        let (origin, mut bytes) = (path.display().to_string(), Vec::new());
        let read = std::fs::File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes));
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
        let is_blank = |line: &str| matches!(line.trim(), "" | "---" | "...") || line.trim_start().starts_with('#');
        if self.text.lines().all(is_blank) {
            return Err(self.error_on(1, 1, "the file is empty".into(), None));
        }
        deserialize(&self.text).map_err(|error| {
            let (line, column) = error.location().map_or((1, 1), |at| (at.line().max(1), at.column().max(1)));
            let (line, column) = (line as usize, column as usize);
            if let Some(limit) = error::broken_limit(&error) {
                // To quote the line would take a second reading.
                return FileError::about(&self.origin, limit).at((line, column), None);
            }
            // What a newer format has added is no mistake of the user's.
            if let Some(Err(newer)) = Tree::of(&self.text).and_then(|tree| tree.version()).map(Version::try_from) {
                return self.error_at(&Place::default().join("version"), newer, None);
            }
            let (message, help) = error::describe(&error);
            // The parser points at a key; a wrong name is in its value.
            let rest: String = self.text.lines().nth(line - 1).unwrap_or_default().chars().skip(column - 1).collect();
            let before_name =
                error::wrong_name(&error).and_then(|name| rest.split_once(name)).map_or("", |(before, _)| before);
            self.error_on(line, column + before_name.chars().count(), message, help)
        })
    }

    /// An error in a file that parsed.
    pub fn error_at(&self, place: &Place, message: String, help: Option<String>) -> FileError {
        let (line, column) = Tree::of(&self.text).map_or((1, 1), |tree| tree.start_of(place));
        self.error_on(line, column, message, help)
    }

    fn error_on(&self, line: usize, column: usize, message: String, help: Option<String>) -> FileError {
        let tree = Tree::of(&self.text);
        // In a file that is not even YAML the secrets cannot be told apart, so nothing of it is quoted.
        let quotable = tree.is_some() || !self.text.contains("ecret");
        let mask = |text: &str| tree.as_ref().map_or_else(|| text.into(), |tree| tree.mask_secrets(text));
        let excerpt =
            self.text.lines().nth(line - 1).filter(|text| quotable && text.len() <= WIDEST_EXCERPT).map(|text| {
                let indent = mask(&text.chars().take(column - 1).collect::<String>()).chars().count();
                format!("{}\n{:>5} | {:indent$}^", numbered(line, &mask(text)), "", "")
            });
        FileError::about(&self.origin, mask(&message)).at((line, column), excerpt).with_help(help)
    }

    /// The line and column of each place.
    pub fn starts_of(&self, places: &[Place]) -> impl Iterator<Item = (usize, usize)> {
        let tree = places.first().and_then(|_| Tree::of(&self.text));
        places.iter().filter_map(move |place| Some(tree.as_ref()?.start_of(place)))
    }

    /// The line and column at which a list item begins, and its numbered lines with secrets masked.
    pub fn quote_item(&self, place: &Place) -> Option<((usize, usize), String)> {
        let tree = Tree::of(&self.text)?;
        let (start, last) = (tree.start_of(place), tree.last_line_of(place));
        let lines = (start.0..=last).zip(self.text.lines().skip(start.0 - 1)).take(LONGEST_EXCERPT);
        let shown = lines.map(|(number, text)| {
            numbered(number, &tree.mask_secrets(text).chars().take(WIDEST_EXCERPT).collect::<String>())
        });
        Some((start, shown.collect::<Vec<_>>().join("\n")))
    }
}

fn numbered(number: usize, text: &str) -> String {
    format!("{number:>5} | {}", text.replace(char::is_control, " "))
}

fn deserialize<T: DeserializeOwned>(text: &str) -> Result<T, serde_saphyr::Error> {
    let mut options = serde_saphyr::Options::default();
    // Otherwise a pod named `on` or `y` would be a boolean.
    options.strict_booleans = true;
    options.with_snippet = false;
    if let Some(budget) = &mut options.budget {
        (budget.max_nodes, budget.max_events, budget.max_depth) = (MOST_VALUES, 2 * MOST_VALUES, DEEPEST);
        (budget.max_anchors, budget.max_aliases, budget.max_merge_keys) = (MOST_ALIASES, MOST_ALIASES, MOST_ALIASES);
        budget.enforce_alias_anchor_ratio = false;
    }
    serde_saphyr::from_str_with_options(text, options)
}
