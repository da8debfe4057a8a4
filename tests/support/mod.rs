//! What the integration tests share.

#![allow(dead_code, reason = "each test binary uses a part")]

pub mod compare;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use csilab::{Mounts, Outcome, Runner, Scenario};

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

/// Every built-in scenario.
pub fn library() -> Vec<Scenario> {
    entries("scenarios").iter().flat_map(entries).map(|path| builtin(stem(&path))).collect()
}

/// Whether a program is on `PATH`. If not, it says so where the test harness cannot hide it.
pub fn is_installed(program: &str) -> bool {
    let found = std::env::split_paths(&std::env::var_os("PATH").unwrap()).any(|path| path.join(program).exists());
    if !found {
        writeln!(std::io::stderr(), "SKIPPED: {program} is not on PATH, so what needs it was not run").ok();
    }
    found
}

pub fn csilab() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_csilab"));
    command.env_remove("RUST_LOG");
    command
}

/// A finished command: its exit status, and all that it printed.
pub struct Finished {
    pub status: Option<i32>,
    pub text: String,
}

impl Finished {
    pub fn of(command: &mut Command) -> Finished {
        let Output { status, stdout, stderr } = command.output().unwrap();
        Finished { status: status.code(), text: String::from_utf8_lossy(&[stdout, stderr].concat()).into_owned() }
    }

    #[track_caller]
    pub fn assert(&self, status: i32, parts: &[&str]) {
        assert_eq!(self.status, Some(status), "{}", self.text);
        for part in parts {
            assert!(self.text.contains(part), "`{part}` is not in:\n{}", self.text);
        }
    }
}
