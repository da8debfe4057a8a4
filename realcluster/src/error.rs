//! Why a cluster cannot be had, or cannot go on.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use crate::Lack;

/// A failure of the machine or of a program of the cluster. It is never a verdict on a scenario.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Error {
    #[error("a real cluster cannot run here{}", .0.iter().map(|it| format!("\n  {}\n    cure: {}", it.what, it.cure)).collect::<String>())]
    Machine(Vec<Lack>),
    #[error("`{0}` is neither a release, such as 1.34.3, nor a directory")]
    NoRelease(String),
    #[error("Kubernetes {0} is too old: releases from 1.22 on run")]
    TooOld(String),
    #[error("conda-forge has no {package} {wanted}; it has {}", .known.join(", "))]
    NotPublished { package: &'static str, wanted: String, known: Vec<String> },
    #[error("{} has no {program}", .directory.display())]
    NoProgram { directory: PathBuf, program: String },
    #[error("cannot fetch {0}: {1}")]
    Fetch(String, String),
    #[error("cannot {0}: {1}")]
    Io(String, io::Error),
    #[error("{program} exited by itself ({status}). Its log ends:\n{tail}")]
    Exited { program: String, status: String, tail: String },
    #[error("{0} within {1:?}")]
    TimedOut(String, Duration),
    #[error("the API server refused a request: {message}")]
    Refused { code: u16, message: String },
    #[error("the API server refuses this object: {message}")]
    Invalid { index: usize, message: String },
    #[error("cannot reach the API server: {0}")]
    Unreachable(String),
}

/// Names what was being done when an error came.
pub(crate) trait During<T> {
    fn during(self, action: impl Into<String>) -> Result<T, Error>;
}

impl<T, E: Into<Box<dyn std::error::Error + Send + Sync>>> During<T> for Result<T, E> {
    fn during(self, action: impl Into<String>) -> Result<T, Error> {
        self.map_err(|error| Error::Io(action.into(), io::Error::other(error)))
    }
}
