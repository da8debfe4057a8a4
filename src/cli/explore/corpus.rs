//! A guided search's workloads, as scenario files. Each is named by its content, so that two corpora merge by copying.

use std::fs;
use std::path::{Path, PathBuf};

use csilab_cluster::names::sha256_hex;

use crate::cli::output::OutputFile;
use crate::cli::{CliError, note};
use crate::scenario::{ScenarioFile, files_in, to_yaml};
use crate::text::printable;
use crate::{FileError, Scenario};

const NAME_LENGTH: usize = 16;

pub(super) struct Corpus {
    directory: PathBuf,
    pub added: usize,
}

impl Corpus {
    /// Fails now if it could not be written later.
    pub fn open(directory: &Path) -> Result<Corpus, CliError> {
        fs::create_dir_all(directory).map_err(|error| CliError::Output(directory.display().to_string(), error))?;
        OutputFile::new(&directory.join("workload.yaml"))?;
        Ok(Corpus { directory: directory.into(), added: 0 })
    }

    /// Its scenarios, in the order of their paths. A file that is none is skipped with a warning, and left as it is.
    pub fn read(&self) -> impl Iterator<Item = Scenario> {
        // An empty directory is an error to `run`, but here it is the first night.
        let paths = files_in(&self.directory).unwrap_or_default();
        paths.into_iter().filter_map(|path| {
            let warn = |error: &FileError| {
                let cause = error.to_string();
                note(format_args!("warning: skipped {}", printable(cause.lines().next().unwrap_or_default())));
            };
            Scenario::from_file(path).inspect_err(warn).ok()
        })
    }

    /// Whether a search wrote the scenario of this name, and not a user.
    pub fn has_written(name: &str) -> bool {
        name.len() == NAME_LENGTH && name.bytes().all(|byte| byte.is_ascii_hexdigit())
    }

    /// It never changes or removes a file.
    pub fn add<'a>(&mut self, workloads: impl Iterator<Item = &'a ScenarioFile>) -> Result<(), CliError> {
        for text in workloads.map(to_yaml) {
            let path = self.directory.join(format!("{}.yaml", &sha256_hex(&[&text])[..NAME_LENGTH]));
            if !path.exists() {
                OutputFile::new(&path)?.write(|out| out.write_all(text.as_bytes()))?;
                self.added += 1;
            }
        }
        Ok(())
    }
}
