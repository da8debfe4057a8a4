//! Writes results: to standard output, and to files that appear whole or not at all. The path `-` is standard output.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use atomic_write_file::AtomicWriteFile;
use serde_json::{Value, json};

use super::CliError;

/// A reader that has left, as `head` does, has what it wanted; the run still ends with its own verdict.
pub(super) fn print(text: &str) -> Result<(), CliError> {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(CliError::Output("to standard output".into(), error))
        }
        _ => Ok(()),
    }
}

/// One JSON document, whose shape `docs/ci.md` describes.
pub(super) fn print_json(command: &str, fields: Value) -> Result<(), CliError> {
    let mut document = json!({"version": 1, "command": command});
    fields.as_object().into_iter().flatten().for_each(|(key, value)| document[key] = value.clone());
    print(&format!("{document:#}\n"))
}

pub(super) fn is_dash(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// A report's path, found to be writable before the work that fills it begins.
pub(super) struct OutputFile {
    path: PathBuf,
    /// A device or a pipe cannot be replaced, only written to.
    is_stream: bool,
}

impl OutputFile {
    pub fn new(path: &Path) -> Result<OutputFile, CliError> {
        let found = fs::metadata(path).ok();
        let file = OutputFile { path: path.into(), is_stream: found.as_ref().is_some_and(|found| !found.is_file()) };
        match found {
            _ if is_dash(path) => Ok(()),
            Some(found) if found.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
            _ if file.is_stream => Ok(()),
            _ => file.draft().map(drop),
        }
        .map_err(|error| file.failure(error))?;
        Ok(file)
    }

    pub fn write(&self, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), CliError> {
        let fill = |file: &mut dyn Write| {
            let mut out = BufWriter::new(file);
            fill(&mut out).and_then(|()| out.flush())
        };
        let written = match self.is_stream {
            _ if is_dash(&self.path) => fill(&mut io::stdout().lock()),
            true => File::options().write(true).open(&self.path).and_then(|mut file| fill(&mut file)),
            false => self.draft().and_then(|draft| fill(&mut draft.as_file()).and_then(|()| draft.commit())),
        };
        match written {
            // As for standard output.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            written => written.map_err(|error| self.failure(error)),
        }
    }

    /// Where it can, this has no name, and so leaves nothing behind whatever ends the process.
    fn draft(&self) -> io::Result<AtomicWriteFile> {
        // A link is written through, and not replaced.
        AtomicWriteFile::open(fs::canonicalize(&self.path).as_ref().unwrap_or(&self.path))
    }

    fn failure(&self, error: io::Error) -> CliError {
        CliError::Output(self.path.display().to_string(), error)
    }
}
