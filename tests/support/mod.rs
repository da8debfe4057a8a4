//! What the integration tests share.

pub mod compare;
mod loops;
mod process;

use std::io::Write;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use csilab::{Mounts, Outcome, Runner, Scenario};
use csilab_mockdriver::{Channel, Endpoint, dial};
pub use loops::{await_loop_devices, loop_devices};
pub use process::{Finished, LIMIT, Lines, Running, csilab, program};
use serde_json::Value;

pub fn in_memory() -> Runner {
    Runner::new().mounts(Mounts::Memory)
}

pub fn builtin(name: &str) -> Scenario {
    Scenario::builtin(name).unwrap_or_else(|| panic!("no built-in scenario {name}"))
}

pub fn trace_of(outcome: &Outcome) -> String {
    let mut bytes = Vec::new();
    outcome.write_trace(&mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

/// The entries of one of the project's directories, sorted.
#[allow(clippy::disallowed_methods, reason = "sorted here")]
pub fn entries(directory: impl AsRef<Path>) -> Vec<PathBuf> {
    let listing = std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(directory)).unwrap();
    let mut paths: Vec<PathBuf> = listing.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

pub fn stem(path: &Path) -> &str {
    path.file_stem().unwrap().to_str().unwrap()
}

/// The traces in one of the project's directories.
pub fn traces(directory: &str) -> Vec<PathBuf> {
    entries(directory).into_iter().filter(|path| path.extension().is_some_and(|ending| ending == "jsonl")).collect()
}

/// Every built-in scenario.
pub fn library() -> Vec<Scenario> {
    entries("scenarios").iter().flat_map(entries).map(|path| builtin(stem(&path))).collect()
}

/// A channel to a child's socket. A call that is never answered fails the test.
pub fn connect(socket: impl Into<PathBuf>) -> Channel {
    let channel = dial(Endpoint::Unix(socket.into()));
    Channel::new(tower::service_fn(move |request| {
        let answer = tokio::time::timeout(LIMIT, tower::ServiceExt::oneshot(channel.clone(), request));
        async { answer.await.expect("the server answers") }
    }))
}

/// Makes a request of a child's control API, and gives the body of its answer.
#[track_caller]
pub fn control(socket: &Path, request: &str, body: &str) -> Value {
    let mut socket = UnixStream::connect(socket).unwrap();
    socket.set_read_timeout(Some(LIMIT)).unwrap();
    let headers = format!("Content-Type: application/json\r\nContent-Length: {}", body.len());
    socket.write_all(format!("{request} HTTP/1.0\r\n{headers}\r\n\r\n{body}").as_bytes()).unwrap();
    let answer = std::io::read_to_string(socket).unwrap();
    assert!(answer.starts_with("HTTP/1.0 200 "), "{answer}");
    serde_json::from_str(answer.split_once("\r\n\r\n").unwrap().1).unwrap()
}
