//! Runs the examples of the README and of `docs/`: each page in order, in one shell and a directory of its own.
//!
//! | Block | Must |
//! |---|---|
//! | `sh` | Succeed |
//! | `console` | Print what follows each `$ ` line, where `…` stands for any text |
//! | `yaml` | Pass if it is a scenario, or load if it is a driver file or a list of fault rules. A workflow must pass actionlint, in an ignored test, and a Job's command must succeed |
//! | `rust` | Pass as a doctest; see `src/docs.rs` |
//!
//! A comment on the line before a block changes that: `<!-- file: NAME -->` saves it for later blocks,
//! `<!-- needs: PROGRAM… -->` leaves it to an ignored test, and `<!-- not run: REASON -->` leaves it out.

use std::fmt::Write;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use csilab::{ExternalDriver, Fault, Scenario};
use rustix::process::{Pid, Signal, kill_process_group};

use crate::support::{Finished, Running, entries, in_memory, program};

fn pages() -> Vec<PathBuf> {
    let mut pages = entries("docs");
    pages.retain(|path| path.extension().is_some_and(|extension| extension == "md"));
    pages.push(Path::new(env!("CARGO_MANIFEST_DIR")).join("README.md"));
    pages
}

struct Block<'a> {
    marker: &'a str,
    language: &'a str,
    text: &'a str,
}

fn blocks(page: &str) -> Vec<Block<'_>> {
    let parts: Vec<&str> = page.split("\n```").collect();
    let blocks = parts.chunks_exact(2).map(|pair| {
        let before = pair[0].rsplit('\n').next().unwrap();
        let marker = before.strip_prefix("<!-- ").and_then(|rest| rest.strip_suffix(" -->")).unwrap_or("");
        let (language, text) = pair[1].split_once('\n').unwrap();
        Block { marker, language, text }
    });
    blocks.collect()
}

fn fits(pattern: &str, text: &str) -> bool {
    match pattern.split_once('…') {
        None => pattern == text,
        Some((head, tail)) => text
            .strip_prefix(head)
            .is_some_and(|rest| (0..=rest.len()).any(|start| rest.get(start..).is_some_and(|rest| fits(tail, rest)))),
    }
}

/// Keeps an example's sockets and files in the page's own directory.
fn confined(text: &str, directory: &Path) -> String {
    text.replace("/tmp/", &format!("{}/", directory.display()))
}

/// `csilab` is on its PATH, and so is `mydriver`, which stands for the reader's own. What needs root has it already.
fn shell(script: &str, directory: &Path) -> Command {
    let script =
        confined(script, directory).replace("cargo run --release --", "csilab").replace("sudo csilab", "csilab");
    let driver = directory.join("mydriver");
    fs::write(&driver, "#!/bin/sh\nexec csilab serve --mounts kernel \"$@\"\n").unwrap();
    fs::set_permissions(driver, fs::Permissions::from_mode(0o755)).unwrap();
    let programs = Path::new(env!("CARGO_BIN_EXE_csilab")).parent().unwrap();
    let path = format!("{}:{}:{}", programs.display(), directory.display(), std::env::var("PATH").unwrap());
    let mut shell = program("bash");
    shell.args(["-c", &script]).current_dir(directory).env("PATH", path);
    shell
}

/// Kills a process group when it is dropped, since an example may leave servers running.
struct Group(Pid);

impl Drop for Group {
    fn drop(&mut self) {
        kill_process_group(self.0, Signal::KILL).ok();
    }
}

fn has_key(yaml: &str, key: &str) -> bool {
    yaml.lines().any(|line| line.starts_with(key))
}

fn check_yaml(text: &str, directory: &Path) {
    let has = |key| has_key(text, key);
    if has("steps:") {
        let outcome = in_memory().run(&Scenario::from_yaml("example", text).unwrap()).unwrap();
        assert!(outcome.passed() && outcome.skipped().is_none(), "{outcome}");
    } else if has("command:") {
        fs::write(directory.join("driver.yaml"), text).unwrap();
        ExternalDriver::from_file(directory.join("driver.yaml")).unwrap();
    } else if has("jobs:") {
        serde_saphyr::from_str::<serde_json::Value>(text).unwrap();
    } else if has("kind: Job") {
        let job: serde_json::Value = serde_saphyr::from_str(&text.replace("8000000", "16")).unwrap();
        let script = job["spec"]["template"]["spec"]["containers"][0]["command"][2].as_str().unwrap();
        Finished::of(shell(script, directory).env("JOB_COMPLETION_INDEX", "0")).assert(0, &[]);
    } else {
        assert!(has("- {call:"), "nothing checks this example:\n{text}");
        serde_saphyr::from_str::<Vec<Fault>>(text).unwrap();
    }
}

fn needed_tools<'a>(block: &Block<'a>) -> impl Iterator<Item = &'a str> {
    block.marker.strip_prefix("needs: ").into_iter().flat_map(str::split_whitespace)
}

fn run_page(page: &Path, tools: &[&str]) {
    let scratch = tempfile::tempdir().unwrap();
    let (directory, text) = (scratch.path(), fs::read_to_string(page).unwrap());
    symlink(Path::new(env!("CARGO_MANIFEST_DIR")).join("examples"), directory.join("examples")).unwrap();
    let (mut script, mut expected) = ("exec >.log 2>&1; set -e\n".to_string(), Vec::new());
    for block in blocks(&text) {
        match (block.marker.split_once(": "), block.language) {
            (Some(("not run", _)), _) => {}
            _ if needed_tools(&block).any(|tool| !tools.contains(&tool)) => {}
            (Some(("file", name)), _) => {
                fs::write(directory.join(name), confined(block.text, directory) + "\n").unwrap()
            }
            (_, "sh") => writeln!(script, "{}", block.text).unwrap(),
            (_, "console") => {
                for exchange in format!("\n{}", block.text).split("\n$ ").skip(1) {
                    let (command, output) = exchange.split_once('\n').unwrap_or((exchange, ""));
                    writeln!(script, "{{ {command}\n}} >.output-{} 2>&1 || true", expected.len()).unwrap();
                    expected.push(output.to_string());
                }
            }
            (_, "yaml") => check_yaml(block.text, directory),
            (_, "rust") => {
                let name = page.file_name().unwrap().to_str().unwrap();
                assert!(include_str!("../src/docs.rs").contains(name), "src/docs.rs does not include {name}");
            }
            (_, language) => assert_eq!(language, "text", "nothing checks an example of {}", page.display()),
        }
    }

    let mut shell = Running::start(shell(&script, directory).process_group(0));
    let group = Group(shell.pid());
    let status = shell.wait();
    drop(group);

    let read = |name: &str| fs::read_to_string(directory.join(name)).unwrap();
    assert!(status.success(), "{}:\n{}", page.display(), read(".log"));
    for (index, pattern) in expected.iter().enumerate() {
        let output = read(&format!(".output-{index}"));
        assert!(fits(pattern.trim(), output.trim()), "{} shows:\n{pattern}\nbut it prints:\n{output}", page.display());
    }
}

#[test]
fn every_example_that_needs_no_tool_does_what_its_page_says() {
    pages().iter().for_each(|page| run_page(page, &[]));
}

fn run_pages_that_need(tools: &[&str]) {
    let needs_one = |text: String| blocks(&text).iter().flat_map(needed_tools).any(|tool| tools.contains(&tool));
    let mut pages = pages();
    pages.retain(|page| needs_one(fs::read_to_string(page).unwrap()));
    assert!(!pages.is_empty());
    pages.iter().for_each(|page| run_page(page, tools));
}

#[test]
#[ignore = "needs curl go grpcurl"]
fn the_examples_that_need_tools_do_what_their_pages_say() {
    run_pages_that_need(&["curl", "go", "grpcurl"]);
}

#[test]
#[ignore = "needs a-real-cluster"]
fn the_examples_that_need_a_cluster_do_what_their_pages_say() {
    run_pages_that_need(&["a-real-cluster"]);
}

#[test]
#[ignore = "needs actionlint"]
fn every_workflow_passes_actionlint() {
    let pages: Vec<String> = pages().iter().map(|page| fs::read_to_string(page).unwrap()).collect();
    let examples = pages.iter().flat_map(|page| blocks(page)).map(|block| block.text);
    let file = tempfile::NamedTempFile::with_suffix(".yml").unwrap();
    for text in examples.filter(|text| has_key(text, "jobs:")).chain([include_str!("../examples/github-workflow.yml")])
    {
        fs::write(&file, text).unwrap();
        Finished::of(program("actionlint").arg(file.path())).assert(0, &[]);
    }
}

#[test]
fn an_ellipsis_stands_for_any_text_and_nothing_else_does() {
    assert!(fits("a…c…", "a\nb\nc"));
    assert!(!fits("a…c", "abcd") && !fits("a…c", "xac") && !fits("ab", "abc"));
}

#[test]
fn every_link_leads_somewhere() {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|letter: char| !letter.is_alphanumeric() && letter != '-', "")
    };
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.starts_with("https://")) {
            let (file, section) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_section = |text: String| text.lines().any(|line| line.starts_with('#') && anchor(line) == section);
            let found = target.exists() && (section.is_empty() || fs::read_to_string(target).is_ok_and(has_section));
            assert!(found, "{} links to {link}", page.display());
        }
    }
}
