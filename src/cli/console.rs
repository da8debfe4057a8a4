//! The text for people: where it goes, and its colours.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::LazyLock;

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};

use super::CliError;
use super::output::{is_dash, print};

#[derive(Clone, Copy, clap::Args)]
pub(super) struct Format {
    /// `json` prints one document for programs to read
    #[arg(long, value_enum, default_value_t = Kind::Text)]
    format: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Kind {
    Text,
    Json,
}

impl Format {
    pub fn is_json(self) -> bool {
        self.format == Kind::Json
    }
}

/// Standard output or, if that is taken by something for programs, standard error.
#[derive(Clone, Copy)]
pub(super) struct Console {
    is_displaced: bool,
}

impl Console {
    pub const STDOUT: Console = Console { is_displaced: false };
    pub const STDERR: Console = Console { is_displaced: true };

    /// `files` are the options that name a file to write, each with its flag.
    pub fn new(format: Format, files: &[(&str, &Option<PathBuf>)]) -> Result<Console, CliError> {
        let dashes = files.iter().filter(|(_, path)| path.as_deref().is_some_and(is_dash));
        let takers =
            dashes.map(|(flag, _)| format!("{flag} -")).chain(format.is_json().then(|| "--format json".into()));
        match &takers.collect::<Vec<_>>()[..] {
            [one, other, ..] => Err(CliError::Usage(format!("`{one}` and `{other}` cannot both have standard output"))),
            takers => Ok(Console { is_displaced: !takers.is_empty() }),
        }
    }

    pub fn print(self, text: &str) -> Result<(), CliError> {
        if self.is_displaced { io::stderr().write_all(text.as_bytes()).or(Ok(())) } else { print(text) }
    }

    /// A line that begins with a verdict, which gets its colour if the terminal and the user want that.
    pub fn paint(self, line: &str) -> String {
        let (word, rest) = line.split_at(line.find(' ').unwrap_or(line.len()));
        let style = match word {
            "PASS" | "yes" | "AGREED" | "CONFIRMED" => AnsiColor::Green.on_default(),
            "FAIL" | "DIFFERS" | "no" | "error:" => AnsiColor::Red.on_default().bold(),
            "WARN" | "KNOWN" => AnsiColor::Yellow.on_default(),
            _ => Style::new().dimmed(),
        };
        static CHOICES: LazyLock<[ColorChoice; 2]> =
            LazyLock::new(|| [AutoStream::choice(&io::stdout()), AutoStream::choice(&io::stderr())]);
        let choice = CHOICES[usize::from(self.is_displaced)];
        if choice == ColorChoice::Never { line.into() } else { format!("{style}{word}{style:#}{rest}") }
    }
}
