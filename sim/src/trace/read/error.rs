//! Why a trace could not be read.

use std::io;

use csilab_proto::FieldError;

/// A trace, or one record, could not be read.
#[derive(Debug, thiserror::Error)]
#[error("{}{problem}", .line.map(|line| format!("line {line}: ")).unwrap_or_default())]
#[non_exhaustive]
pub struct ReadError {
    /// The line, counted from 1. A [`Reader`](super::Reader) alone does not know it.
    pub line: Option<usize>,
    problem: Problem,
}

impl ReadError {
    pub(super) fn new(problem: Problem) -> ReadError {
        ReadError { line: None, problem }
    }

    pub(super) fn at(line: usize, problem: Problem) -> ReadError {
        ReadError { line: Some(line), problem }
    }
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Problem {
    #[error("cannot be read: {0}")]
    Io(io::Error),
    #[error("not JSON (column {column})")]
    NotJson { column: usize },
    #[error("the record has no `{0}`")]
    Missing(&'static str),
    #[error("`{0}`: {1}")]
    Invalid(&'static str, serde_json::Error),
    #[error("`t` is negative or too large")]
    Time,
    #[error("`request`: {0}")]
    Request(FieldError),
    #[error("no earlier call has the ID {0}")]
    UnknownCall(u64),
    #[error("`{field}` is longer than {limit} bytes")]
    LongName { field: &'static str, limit: usize },
    #[error("`{0}` has too many different values")]
    ManyNames(&'static str),
}
