//! Scenario files and driver files: their formats, and the checks that they pass before anything runs.

mod argument;
mod condition;
mod driver_file;
mod driver_pod;
mod drivers;
mod folder;
mod format;
mod invariant;
pub(crate) mod library;
pub(crate) mod manifests;
mod pod;
mod shorthand;
mod sidecar_flags;
mod step;
mod validate;
mod workload;
mod write;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

pub(crate) use argument::*;
pub(crate) use condition::{Check, Condition, State};
pub(crate) use csilab_cluster::Quantity;
pub(crate) use driver_file::{DriverFile, PLACEHOLDERS, Secrets};
pub(crate) use driver_pod::{Companion, DriverPod, DriverVolume, NetworkMode, Propagation};
pub(crate) use drivers::Drivers;
pub(crate) use folder::files_in;
pub(crate) use format::{ClassSpec, DriverSpec, Expansion, Local, ScenarioFile, SnapshotClassSpec, VolumeSpec};
pub use invariant::Invariant;
pub(crate) use invariant::rule_and_harm;
pub(crate) use pod::*;
pub(crate) use sidecar_flags::SidecarFlags;
pub(crate) use step::*;
pub(crate) use workload::*;
pub(crate) use write::{to_json, to_yaml};

use crate::yaml::{FileError, Place, Source};

/// A cluster, and steps to play on it. `docs/scenarios.md` describes the format.
#[derive(Clone)]
pub struct Scenario {
    name: String,
    pub(crate) file: Arc<ScenarioFile>,
    source: Arc<Source>,
    /// What `csilab run` would be given to find it.
    pub(crate) argument: Option<String>,
    /// Those of its own sidecar flags that are not modelled. Fitting it to a driver adds none.
    pub(crate) unmodelled_flags: Vec<(&'static str, String)>,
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
        let mut file = source.parse_and_check(|source, file| validate::check(file).map_err(|it| it.located(source)))?;
        file.steps.shrink_to_fit();
        let (argument, unmodelled_flags) = (Some(source.origin.clone()), file.unmodelled_flags());
        Ok(Scenario { name: name.into(), file: Arc::new(file), argument, unmodelled_flags, source: Arc::new(source) })
    }

    /// A scenario that a [`Lab`](crate::Lab) adds steps to. No file holds it, so no command replays it.
    pub(crate) fn without_steps(name: &str, set_up: &str) -> Result<Scenario, FileError> {
        let indent =
            set_up.lines().find(|line| !line.trim().is_empty()).map_or(0, |line| line.len() - line.trim_start().len());
        let scenario = Scenario::from_yaml(name, &format!("{set_up}\n{:indent$}steps: []", ""))?;
        Ok(Scenario { argument: None, ..scenario })
    }

    pub(crate) fn push(&mut self, step: Step) -> Result<(), FileError> {
        let file = Arc::make_mut(&mut self.file);
        file.steps.push(step);
        validate::check_last_step(file).map_err(|mistake| {
            let number = file.steps.len();
            file.steps.pop();
            FileError::about(format!("step {number}"), mistake.message).with_help(mistake.help)
        })
    }

    /// The same scenario, with the same steps in the same places, fitted to a driver.
    pub(crate) fn with_file(&self, file: ScenarioFile) -> Scenario {
        Scenario { file: Arc::new(file), ..self.clone() }
    }

    /// A scenario that no file holds. It must be [valid](Scenario::is_valid).
    pub(crate) fn assemble(file: ScenarioFile) -> Scenario {
        let source = Arc::new(Source::new("generated.yaml", ""));
        Scenario {
            name: "generated".into(),
            file: Arc::new(file),
            argument: None,
            unmodelled_flags: Vec::new(),
            source,
        }
    }

    pub(crate) fn is_valid(file: &ScenarioFile) -> bool {
        validate::check(file).is_ok()
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its description, if it has one.
    pub fn description(&self) -> Option<&str> {
        self.file.description.as_deref().map(str::trim)
    }

    /// The file that holds it, as messages call that.
    pub(crate) fn origin(&self) -> &str {
        &self.source.origin
    }

    /// The line and column of each of these steps. A scenario that no file holds has none.
    pub(crate) fn positions_of(&self, indices: impl Iterator<Item = usize>) -> Vec<(usize, usize)> {
        let mut indices = indices.filter(|_| self.argument.is_some()).peekable();
        let starts =
            indices.peek().map(|_| self.source.starts_of_items("steps", self.file.steps.len())).unwrap_or_default();
        indices.filter_map(|index| starts.get(index).copied()).collect()
    }

    /// A step's line and column, and its lines.
    pub(crate) fn quote_step(&self, index: usize) -> Option<((usize, usize), String)> {
        self.argument.as_ref()?;
        self.source.quote_item(&Place::default().join("steps").join(index))
    }
}

/// It leaves out the content, which may hold secrets.
impl fmt::Debug for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scenario").field("name", &self.name).finish_non_exhaustive()
    }
}
