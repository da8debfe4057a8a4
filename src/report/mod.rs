//! What a run looks like to people and to CI.

pub mod compare;
mod html;
#[cfg(feature = "cli")]
mod json;
#[cfg(feature = "cli")]
mod junit;
mod names;
mod text;
mod timeline;
mod trace;

pub(crate) use html::{PageRun, write_page};
#[cfg(feature = "cli")]
pub(crate) use junit::{junit_case, write_junit};

use crate::judge::Judgement;

/// What there is to say about one run.
#[derive(Clone)]
pub(crate) struct Report {
    pub judgement: Judgement,
    /// The command that plays it again, if there is one.
    pub replay: Option<String>,
    /// The scenario's name or, if another in its batch has that too, its path.
    pub name: String,
    /// If it stands for the runs of several seeds.
    pub seeds: Option<Seeds>,
}

/// How one scenario fared under several seeds.
#[derive(Clone, Copy, Default, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Seeds {
    pub played: u64,
    pub failed: u64,
    pub first_failed: Option<u64>,
}

impl Report {
    pub fn timeline(&self) -> String {
        self.judgement.mask(&timeline::timeline(&self.judgement.entries))
    }
}
