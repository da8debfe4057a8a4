//! The integration tests are one program, which builds sooner than one for each file and keeps every core busy.

mod allowed_drivers;
mod api_server;
mod broken_drivers;
mod bugs;
mod check;
mod clusters;
mod commands;
mod compare;
mod daily_use;
mod determinism;
mod disks;
mod docs;
mod explore;
mod explore_guided;
mod explore_timeline;
mod fuzz;
mod import_logs;
mod import_manifests;
mod input;
mod invariants;
mod lab;
mod layers;
mod manifests;
mod output;
mod pinned;
mod real_cluster;
mod recordings;
mod released;
mod releases;
mod requests;
mod run;
mod serve;
mod sidecar_flags;
mod support;
mod trace;
mod verdicts;

#[test]
fn every_file_of_tests_is_a_module_here() {
    for path in support::entries("tests").iter().filter(|path| path.extension().is_some_and(|it| it == "rs")) {
        let name = support::stem(path);
        assert!(name == "all" || include_str!("all.rs").contains(&format!("\nmod {name};")), "{name}");
    }
}
