//! Scenario files: their format, and the checks that they pass before anything runs.

mod condition;
mod format;
pub(crate) mod library;
mod shorthand;
mod step;
mod validate;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

pub(crate) use condition::{Check, Condition, State};
pub(crate) use format::{DriverSpec, Local, ScenarioFile, VolumeSpec};
pub(crate) use step::*;

use crate::yaml::{FileError, Place, Source};

/// A cluster, and steps to play on it. `docs/scenarios.md` describes the format.
#[derive(Clone)]
pub struct Scenario {
    name: String,
    pub(crate) file: Arc<ScenarioFile>,
    source: Arc<Source>,
    /// What `csilab run` would be given to find it.
    pub(crate) argument: String,
}

impl Scenario {
    /// Reads a scenario file. The file's stem is the scenario's name.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Scenario, FileError> {
        let path = path.as_ref();
        Scenario::parse(&path.file_stem().unwrap_or_default().to_string_lossy(), Source::read(path)?)
    }

    /// Reads a scenario from text.
    pub fn from_yaml(name: &str, text: &str) -> Result<Scenario, FileError> {
        Scenario::parse(name, Source::new(format!("{name}.yaml"), text))
    }

    /// The scenario of that name in the library that `csilab list` shows.
    pub fn builtin(name: &str) -> Option<Scenario> {
        library::find(name).map(library::Builtin::scenario)
    }

    fn parse(name: &str, source: Source) -> Result<Scenario, FileError> {
        let file: ScenarioFile = source.parse()?;
        validate::check(&file).map_err(|flaw| source.error_at(&flaw.place, flaw.message, flaw.help))?;
        Ok(Scenario {
            name: name.into(),
            file: Arc::new(file),
            argument: source.origin.clone(),
            source: Arc::new(source),
        })
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its description, if it has one.
    pub fn description(&self) -> Option<&str> {
        self.file.description.as_deref().map(str::trim)
    }

    /// Where a step stands, as `file:line:column`, and its lines.
    pub(crate) fn quote_step(&self, index: usize) -> Option<(String, String)> {
        let ((line, column), lines) = self.source.quote_item(&Place::default().join("steps").join(index))?;
        Some((format!("{}:{line}:{column}", self.source.origin), lines))
    }
}

/// It leaves out the content, which may hold secrets.
impl fmt::Debug for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scenario").field("name", &self.name).finish_non_exhaustive()
    }
}
