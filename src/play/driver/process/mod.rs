//! A real driver, in processes of its own, in place of the mock.

mod adapt;
#[cfg_attr(not(real_cluster), path = "no_api.rs")]
mod api;
mod backlog;
mod companions;
mod forward;
mod helpers;
mod hints;
mod node_disk;
mod output;
mod pace;
mod placement;
mod pod;
mod processes;
mod profile;
mod site;
mod turns;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use adapt::adapt;
#[cfg(real_cluster)]
pub(crate) use api::fetch as fetch_api_server;
use parking_lot::Mutex;
pub(super) use processes::Processes;
pub(crate) use profile::Profile;

use self::turns::Turns;
use crate::scenario::manifests::Manifests;
use crate::scenario::{DriverFile, NetworkMode};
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
    /// Whether it has been reported for leaving its empty targets behind.
    pub(crate) leaves_targets: bool,
    /// What it said of itself, once it has been asked.
    pub(crate) profile: Arc<Mutex<Option<Profile>>>,
    pub(crate) manifests: Arc<Manifests>,
    pub(crate) api: Arc<Turns>,
}

/// A driver as its user gave it, before its manifests are read.
pub(crate) struct Origin {
    pub file: DriverFile,
    pub directory: PathBuf,
    pub arguments: Vec<String>,
}

impl Origin {
    pub fn of_command(command: &str) -> Result<Origin, FileError> {
        let file = DriverFile::of_command(command);
        file.check().map_err(|mistake| FileError::about("--driver-cmd", mistake.message).with_help(mistake.help))?;
        Ok(Origin { file, directory: ".".into(), arguments: vec!["--driver-cmd".into(), command.into()] })
    }

    pub fn of_file(path: &Path) -> Result<Origin, FileError> {
        let source = Source::read(path)?;
        let file = source.parse_and_check(|source, file: &DriverFile| file.check().map_err(|it| it.located(source)))?;
        let directory = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
        Ok(Origin { file, directory: directory.into(), arguments: vec!["--driver".into(), source.origin] })
    }

    /// With `more` manifests than its file names.
    pub fn complete(self, more: &[PathBuf]) -> Result<ExternalDriver, FileError> {
        let Origin { mut file, directory, arguments } = self;
        let mut manifests = Manifests::apply(&mut file, &directory, more)?;
        manifests.resolve_secrets(&mut file);
        let unreadable = |error: std::io::Error| FileError::about(directory.display().to_string(), error.to_string());
        let (directory, (profile, api)) = (std::path::absolute(&directory).map_err(unreadable)?, Default::default());
        let (file, manifests) = (Arc::new(file), Arc::new(manifests));
        Ok(ExternalDriver {
            file,
            directory,
            arguments,
            only_declared: false,
            leaves_targets: false,
            profile,
            manifests,
            api,
        })
    }
}

fn describe(role: &str) -> String {
    if role == placement::CONTROLLER { "the controller".into() } else { format!("the driver on {role}") }
}

impl ExternalDriver {
    /// From a command line, with the placeholders `{endpoint}`, `{node}`, `{state}` and `{shared}`.
    pub fn from_command(command: &str) -> Result<ExternalDriver, FileError> {
        Origin::of_command(command)?.complete(&[])
    }

    /// From a driver file, and the manifests that it names. Its commands run in the file's directory.
    pub fn from_file(path: impl AsRef<Path>) -> Result<ExternalDriver, FileError> {
        Origin::of_file(path.as_ref())?.complete(&[])
    }

    fn has_file(&self) -> bool {
        self.arguments.iter().any(|flag| flag == "--driver" || flag == "--manifests")
    }

    pub(crate) fn plays_one_at_a_time(&self) -> bool {
        let has_ports = self.manifests.has_ports || self.file.companions.values().any(|it| it.port.is_some());
        self.file.has_api_server() || (has_ports && self.file.network != Some(NetworkMode::None))
    }
}
