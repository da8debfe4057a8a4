//! Writes results: to standard output, and to files that appear whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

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
            Some(found) if found.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
            _ if file.is_stream => Ok(()),
            _ => file.beside(|path| File::create_new(path)).map(drop),
        }
        .map_err(|error| file.failure(error))?;
        Ok(file)
    }

    pub fn write(&self, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), CliError> {
        let fill = |file: &File| {
            let mut out = BufWriter::new(file);
            fill(&mut out).and_then(|()| out.flush())
        };
        let written = match self.is_stream {
            true => File::options().write(true).open(&self.path).and_then(|file| fill(&file)),
            false => self.replace(fill),
        };
        match written {
            // As for standard output.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            written => written.map_err(|error| self.failure(error)),
        }
    }

    fn replace(&self, fill: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
        // A file without a name leaves nothing behind, whatever ends the process while it is written.
        #[cfg(target_os = "linux")]
        if let Some(file) = self.nameless() {
            use std::os::fd::AsRawFd;

            use rustix::fs::{AtFlags, CWD, linkat};
            fill(&file)?;
            let source = format!("/proc/self/fd/{}", file.as_raw_fd());
            let named = self.beside(|path| Ok(linkat(CWD, &source, CWD, path, AtFlags::SYMLINK_FOLLOW)?))?;
            return named.persist(self.target()).map_err(|failure| failure.error);
        }
        let draft = self.beside(|path| File::create_new(path))?;
        fill(draft.as_file())?;
        draft.persist(self.target()).map(drop).map_err(|failure| failure.error)
    }

    /// Not every filesystem has such files.
    #[cfg(target_os = "linux")]
    fn nameless(&self) -> Option<File> {
        use rustix::fs::{Mode, OFlags};
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let file = rustix::fs::open(self.directory(), flags, Mode::from_raw_mode(0o666)).ok()?;
        Path::new("/proc/self/fd").exists().then(|| file.into())
    }

    /// Where the path leads, so that a link is written through and not replaced.
    fn target(&self) -> PathBuf {
        fs::canonicalize(&self.path).unwrap_or_else(|_| self.path.clone())
    }

    fn directory(&self) -> PathBuf {
        self.target().parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new(".")).into()
    }

    /// Makes something under a temporary name beside the target.
    fn beside<T>(&self, make: impl FnMut(&Path) -> io::Result<T>) -> io::Result<tempfile::NamedTempFile<T>> {
        tempfile::Builder::new().prefix(".csilab-").make_in(self.directory(), make)
    }

    fn failure(&self, error: io::Error) -> CliError {
        CliError::Output(self.path.display().to_string(), error)
    }
}
