//! Writes findings, each under a name that no other has.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use csilab_sim::trace::Record;

use crate::Runner;
use crate::cli::CliError;
use crate::cli::output::{OutputFile, is_dash, print};
use crate::explore::{Explorer, Finding};
use crate::report::{PageRun, write_page};
use crate::text::{flow, printable};

const DEFAULT_OUT: &str = "findings";

pub(super) struct Folder(PathBuf);

pub(super) struct Saved {
    /// `-` for standard output.
    pub path: String,
    /// With secrets masked.
    pub steps: Vec<String>,
}

impl Folder {
    /// Fails now if one that the user has named could not be written later.
    pub fn new(given: Option<&Path>) -> Result<Folder, CliError> {
        let folder = Folder(given.unwrap_or(Path::new(DEFAULT_OUT)).into());
        if given.is_some_and(|path| !is_dash(path)) {
            folder.create()?;
            OutputFile::new(&folder.0.join("finding.yaml"))?;
        }
        Ok(folder)
    }

    fn create(&self) -> Result<(), CliError> {
        fs::create_dir_all(&self.0).map_err(|error| CliError::Output(self.0.display().to_string(), error))
    }

    /// `origin` names the scenario that was explored.
    pub fn save(&self, explorer: &Explorer, finding: &Finding, origin: Option<&str>) -> Result<Saved, CliError> {
        let (slug, yaml) = (finding.slug(), finding.yaml(origin));
        let path = match is_dash(&self.0) {
            true => print(&format!("--- # {slug}\n{yaml}")).map(|()| self.0.clone())?,
            false => self.write_new(&slug, &yaml)?,
        };
        let mut saved = Saved { path: path.display().to_string(), steps: Vec::new() };
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        let Some(judgement) = explorer.replay(&name, &saved.path, &yaml)? else { return Ok(saved) };
        let report = Runner(explorer.player.clone()).outcome(judgement).0;
        if !is_dash(&path) {
            OutputFile::new(&path.with_extension("html"))?.write(|out| write_page(&[PageRun::of(&report)?], out))?;
        }
        saved.steps.extend(report.judgement.entries.iter().filter_map(|entry| match &entry.record {
            Record::Step { step, .. } => Some(printable(&report.judgement.mask(&flow(step, true)))),
            _ => None,
        }));
        Ok(saved)
    }

    /// Takes the first name that is free, or that holds this very finding. Several searches may share the folder.
    fn write_new(&self, slug: &str, yaml: &str) -> Result<PathBuf, CliError> {
        self.create()?;
        let mut number = 1;
        loop {
            let path = self.0.join(if number == 1 { format!("{slug}.yaml") } else { format!("{slug}-{number}.yaml") });
            let write = |mut file: File| file.write_all(yaml.as_bytes()).inspect_err(|_| drop(fs::remove_file(&path)));
            match File::create_new(&path).and_then(write) {
                Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
                    return Err(CliError::Output(path.display().to_string(), error));
                }
                Err(_) if !fs::read(&path).is_ok_and(|old| old == yaml.as_bytes()) => number += 1,
                _ => return Ok(path),
            }
        }
    }
}
