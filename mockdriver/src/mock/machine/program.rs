//! Runs the programs that real drivers run, looked up on `PATH`.

use std::process::{Command, Output, Stdio};

use tonic::Status;

use super::failed;

/// Fails only if the program cannot be started.
pub(super) fn attempt(program: &str, arguments: &[&str]) -> Result<Output, Status> {
    Command::new(program).args(arguments).stdin(Stdio::null()).output().map_err(failed("run", program))
}

pub(super) fn failure(program: &str, output: &Output) -> Status {
    Status::internal(format!("{program} failed ({}): {}", output.status, text(&output.stderr)))
}

/// Gives what it printed.
pub(super) fn run(program: &str, arguments: &[&str]) -> Result<String, Status> {
    let output = attempt(program, arguments)?;
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(failure(program, &output)) }
}

pub(super) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim().to_owned()
}
