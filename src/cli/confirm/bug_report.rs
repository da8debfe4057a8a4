//! A confirmed finding, in Markdown, to be pasted into an upstream issue.

use std::collections::BTreeSet;

use csilab_sim::trace::Record;
use itertools::Itertools;

use super::Case;
use crate::play::RealCluster;
use crate::report::Report;
use crate::scenario::to_yaml;
use crate::text::{brief, printable};

const MOST_LINES: usize = 60;
const SCENARIO_FILE: &str = "scenario.yaml";
/// What an informational line says if it marks a step in a volume's life.
const MILESTONES: [&str; 7] = [
    " succeeded",
    "detached",
    "econstruct",
    "Cleaned up orphaned",
    "clean up",
    "force detaching",
    "Starting Kubelet Volume Manager",
];

/// `tries` is how many runs showed it, and of how many.
pub(super) fn write(case: &Case, run: &Report, cluster: &RealCluster, tries: (usize, usize)) -> String {
    let (judgement, release) = (&run.judgement, &cluster.installation.release);
    let title = judgement.known_flaws().first().map(|flaw| flaw.summary()).or(case.scenario.description());
    let sidecars = match cluster.installation.sidecars().join(", ") {
        real if real.is_empty() => "emulated by csilab".into(),
        real => format!("{real}; any others are emulated by csilab"),
    };
    let driver = if judgement.terms.has_real_driver { "the one in the replay command" } else { "csilab's mock" };
    let file = judgement.mask(&to_yaml(&case.scenario.file));
    let (timeline, replay) = (run.timeline(), run.replay.as_deref().map(|command| replay(command, case)));
    let calls = timeline.lines().filter(|line| !line.contains("  mount ") && !line.contains("  unmount "));
    let mut text = format!(
        "# {}\n\n- Kubernetes: {release}\n- Sidecars: {sidecars}\n- CSI driver: {driver}\n- Seen in {} of {} runs, with csilab {}\n",
        markdown_text(title.unwrap_or(&case.name)),
        tries.0,
        tries.1,
        env!("CARGO_PKG_VERSION"),
    );
    text += &section("What happened", "", "text", &run.portable());
    let steps = format!(
        "Save this as `{SCENARIO_FILE}`. After its last step csilab ends every fault, and deletes all that is left.\n\n"
    );
    text += &section("Steps", &steps, "yaml", &file);
    text += &section("Calls and events", "", "text", &shortened(calls.map(String::from).collect()));
    for (name, lines) in kubelet_logs(run) {
        text += &section(
            &format!("From {name}"),
            "Its errors and milestones about these volumes and pods.\n\n",
            "text",
            &shortened(lines),
        );
    }
    text.extend(replay.map(|command| section("Replay", "", "sh", &judgement.mask(&command))));
    text
}

/// The run's own command, for the file in the report.
fn replay(command: &str, case: &Case) -> String {
    let mut words = shlex::split(command).unwrap_or_default();
    words
        .iter_mut()
        .filter(|word| Some(&**word) == case.scenario.argument.as_ref())
        .take(1)
        .for_each(|word| *word = SCENARIO_FILE.into());
    shlex::try_join(["sudo"].into_iter().chain(words.iter().map(String::as_str))).unwrap_or_default()
}

/// For each kubelet that has any, the lines that name a volume or a pod and are not routine. A repeat is left out.
fn kubelet_logs(run: &Report) -> Vec<(String, Vec<String>)> {
    let Some(Ok(directory)) = &run.judgement.logs else { return Vec::new() };
    let (mut nodes, mut names) = (Vec::new(), vec!["Starting Kubelet Volume Manager"]);
    for entry in &run.judgement.entries {
        match &entry.record {
            Record::Node { name, .. } => nodes.push(format!("kubelet-{name}.log")),
            Record::Pod { uid, .. } => names.push(uid),
            Record::Volume { pv, handle, .. } => names.extend(handle.iter().chain([pv]).map(String::as_str)),
            _ => {}
        }
    }
    let matters = |line: &&str| {
        let is_notable = line.starts_with(['E', 'W']) || MILESTONES.iter().any(|words| line.contains(words));
        is_notable
            && !line.contains("Event occurred")
            && !line.contains("Patch status")
            && names.iter().any(|name| line.contains(name))
    };
    let read = |name: String| {
        let (log, mut seen) = (std::fs::read_to_string(directory.join(&name)).ok()?, BTreeSet::new());
        // An error's digits are its times.
        let is_new =
            |line: &&str| !line.starts_with('E') || seen.insert(line.replace(|c: char| c.is_ascii_digit(), ""));
        Some((name, log.lines().filter(matters).filter(is_new).map(brief).collect_vec()))
            .filter(|(_, lines)| !lines.is_empty())
    };
    nodes.into_iter().filter_map(read).collect()
}

/// Without its middle, if it is long.
fn shortened(mut lines: Vec<String>) -> String {
    if let Some(excess @ 2..) = lines.len().checked_sub(MOST_LINES) {
        lines.splice(MOST_LINES / 2..MOST_LINES / 2 + excess, [format!("… {excess} more lines …")]);
    }
    lines.join("\n")
}

/// The fence is longer than any run of backticks inside it.
fn section(heading: &str, introduction: &str, language: &str, content: &str) -> String {
    let longest = content.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("\n## {heading}\n\n{introduction}{fence}{language}\n{}\n{fence}\n", content.trim_end())
}

fn markdown_text(text: &str) -> String {
    let escaped = |c: char| if "\\`*_[]<>#@&".contains(c) { format!("\\{c}") } else { c.into() };
    printable(text).chars().map(escaped).collect()
}
