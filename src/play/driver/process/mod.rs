//! A real driver, in processes of its own, in place of the mock.

mod adapt;
mod backlog;
mod helpers;
mod output;
mod pace;
mod placement;
mod processes;
mod profile;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use adapt::adapt;
use parking_lot::Mutex;
pub(super) use processes::Processes;
pub(crate) use profile::Profile;

use crate::scenario::DriverFile;
use crate::yaml::{FileError, Source};

/// A driver that a [`Runner`](crate::Runner) starts inside each run's sandbox. `docs/check.md` describes how.
///
/// It needs real mounts. Its steps come in a repeatable order, but its traces are not identical.
///
/// ```no_run
/// use csilab::{ExternalDriver, Runner, Scenario};
///
/// csilab::sandbox::enter()?;
/// let driver = ExternalDriver::from_command("mydriver --endpoint {endpoint} --nodeid {node}")?;
/// let outcome = Runner::new().driver(driver).run(&Scenario::builtin("repeated-publish").unwrap())?;
/// assert!(outcome.passed(), "{outcome}");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct ExternalDriver {
    pub(crate) file: Arc<DriverFile>,
    /// Where its commands run.
    directory: PathBuf,
    /// The arguments of `csilab` that select it.
    pub(crate) arguments: Vec<String>,
    /// Whether inline, block and multi-node scenarios run only if the file declares them.
    pub(crate) only_declared: bool,
    /// What it said of itself, once it has been asked.
    pub(crate) profile: Arc<Mutex<Option<Profile>>>,
}

impl ExternalDriver {
    /// From a command line, with the placeholders `{endpoint}`, `{node}`, `{state}` and `{shared}`.
    pub fn from_command(command: &str) -> Result<ExternalDriver, FileError> {
        let file = DriverFile::of_command(command);
        file.check().map_err(|mistake| FileError::about("--driver-cmd", mistake.message).with_help(mistake.help))?;
        ExternalDriver::new(file, Path::new("."), ["--driver-cmd", command])
    }

    /// From a driver file. Its commands run in the file's directory.
    pub fn from_file(path: impl AsRef<Path>) -> Result<ExternalDriver, FileError> {
        let (path, source) = (path.as_ref(), Source::read(path.as_ref())?);
        let file = source.parse_and_check(|source, file: &DriverFile| file.check().map_err(|it| it.located(source)))?;
        let directory = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
        ExternalDriver::new(file, directory, ["--driver", &source.origin])
    }

    fn has_file(&self) -> bool {
        self.arguments.first().is_some_and(|flag| flag == "--driver")
    }

    fn new(file: DriverFile, directory: &Path, arguments: [&str; 2]) -> Result<ExternalDriver, FileError> {
        let absolute = std::path::absolute(directory);
        let directory =
            absolute.map_err(|error| FileError::about(directory.display().to_string(), error.to_string()))?;
        let arguments = arguments.map(String::from).into();
        Ok(ExternalDriver { file: Arc::new(file), directory, arguments, only_declared: false, profile: Arc::default() })
    }
}
