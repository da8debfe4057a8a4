//! The root crate's layers depend one way. `docs/architecture.md` describes them.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support;

/// Each may use only those before it. `lab`, `harness` and `cli` stand on all of them.
const LAYERS: [&str; 10] =
    ["text", "yaml", "scenario", "import", "judge", "play", "explore", "report", "outcome", "runner"];

/// What a part of the crate must not even name.
const BLIND_SPOTS: [(&str, &[&str]); 6] = [
    ("judge", &["ControlPlane::", "MockDriver", "csilab_mockdriver", ".explain(", ".obstacle("]),
    ("play", &["clap::Args", "println!"]),
    ("explore", &["Emulator", "Backend"]),
    ("explore/guided", &["Bug", "KnownFlaw", "Violation", ".violations", "library::"]),
    ("explore/workload", &["Bug", "KnownFlaw", "library::"]),
    ("report", &["crate::play", "crate::explore"]),
];
/// Only the emulator's back end may know what the emulator is made of.
const INNARDS: [&str; 4] = ["Machine", "ApiServer", "ControlPlane::start", "Pauses"];

fn files(path: &Path) -> Vec<PathBuf> {
    if path.is_dir() { support::entries(path).iter().flat_map(|path| files(path)).collect() } else { vec![path.into()] }
}

/// Each line of a layer's code, with its file. Comments and unit tests may name anything.
fn code(layer: &str) -> Vec<(PathBuf, String)> {
    let base = Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(layer);
    let all = files(&if base.is_dir() { base } else { base.with_extension("rs") });
    let lines = |path: &PathBuf| {
        let text = fs::read_to_string(path).unwrap();
        let lines = text.lines().take_while(|line| *line != "#[cfg(test)]");
        lines
            .filter(|line| !line.trim_start().starts_with("//"))
            .map(|line| (path.clone(), line.into()))
            .collect::<Vec<_>>()
    };
    all.iter().filter(|path| path.extension().is_some_and(|it| it == "rs")).flat_map(lines).collect()
}

/// The first names of the paths that begin at the crate's root. `crate::{…}` gives an empty one.
fn used(line: &str) -> impl Iterator<Item = &str> {
    line.split("crate::").skip(1).map(|rest| rest.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap())
}

#[test]
fn a_layer_uses_only_those_below_it() {
    for (index, layer) in LAYERS.iter().enumerate() {
        for (path, line) in code(layer) {
            // A re-export at the root, or a climb by `super`, could lead anywhere.
            let depth =
                path.iter().rev().take_while(|name| *name != "src").count() - usize::from(path.ends_with("mod.rs"));
            let is_downward = used(&line).all(|name| LAYERS[..=index].contains(&name));
            assert!(is_downward && !line.contains(&"super::".repeat(depth)), "{}: {line}", path.display());
        }
    }
}

#[test]
fn every_module_is_a_layer_or_stands_on_top() {
    for path in support::entries("src") {
        let (name, top) = (support::stem(&path), ["lab", "harness", "cli", "lib", "main", "docs"]);
        assert!(LAYERS.contains(&name) || top.contains(&name), "give {name} its place");
    }
}

#[test]
fn no_layer_names_what_it_must_not_know() {
    for (layer, names) in BLIND_SPOTS {
        for (path, line) in code(layer) {
            let innards: &[&str] = if path.ends_with("play/emulator.rs") { &[] } else { &INNARDS };
            assert!(!names.iter().chain(innards).any(|name| line.contains(name)), "{}: {line}", path.display());
        }
    }
}

/// With the mock there is no tokio runtime, so such a call would panic, and only when a run first reached it.
#[test]
fn what_plays_with_the_mock_waits_and_spawns_through_the_simulation() {
    let parts = ["../cluster/src", "../nodeemu/src", "../mockdriver/src/fault", "judge", "play", "explore"];
    let is_on_tokio = |path: &Path| {
        let owners = ["play/real", "play/driver/process", "play/driver/deadline.rs", "volume_manager/fixtures.rs"];
        path.ancestors().any(|path| owners.iter().any(|owner| path.ends_with(owner))) || path.ends_with("tests.rs")
    };
    for (path, line) in parts.into_iter().flat_map(code).filter(|(path, _)| !is_on_tokio(path)) {
        let names = ["tokio::time", "tokio::task", "tokio::spawn", "tokio::{"];
        assert!(!names.iter().any(|name| line.contains(name)), "{}: {line}", path.display());
    }
}
