//! What a run looks like to people and to CI.

mod html;
#[cfg(feature = "cli")]
mod junit;
mod names;
mod text;
mod timeline;

pub(crate) use html::{PageRun, write_page};
#[cfg(feature = "cli")]
pub(crate) use junit::write_junit;
pub(crate) use timeline::timeline;

use crate::judge::Judgement;

/// What there is to say about one run.
#[derive(Clone)]
pub(crate) struct Report {
    pub judgement: Judgement,
    /// The command that plays it again, if there is one.
    pub replay: Option<String>,
}
