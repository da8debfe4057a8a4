//! `csilab list` and `csilab show`.

use csilab_nodeemu::PausePoint;

use super::CliError;
use super::output::print;
use crate::scenario::library;
use crate::yaml::suggest;
use crate::{Bug, Invariant, KnownFlaw};

/// A heading, and names with their descriptions.
type Section = (String, Vec<(&'static str, String)>);

fn scenario_sections() -> impl Iterator<Item = Section> {
    library::ALL.chunk_by(|a, b| a.theme == b.theme).map(|theme| {
        let rows =
            theme.iter().map(|builtin| (builtin.name, builtin.scenario().description().unwrap_or_default().into()));
        (format!("Scenarios: {}", theme[0].theme), rows.collect())
    })
}

fn other_sections() -> [Section; 4] {
    let bug = |it: &Bug| (it.name(), format!("{} (kubernetes/kubernetes#{})", it.summary(), it.upstream_issue()));
    let points = PausePoint::ALL.iter().map(|it| (it.name(), it.summary().into()));
    let invariants = Invariant::ALL.iter().map(|it| (it.name(), it.summary().into()));
    let flaws = KnownFlaw::ALL.iter().map(|it| (it.name(), it.summary().into()));
    [
        ("Bug switches (run --bug NAME)".into(), Bug::ALL.iter().map(bug).collect()),
        ("Pause points (pause: {at: NAME, hold: GATE})".into(), points.collect()),
        ("Invariants (violates: [NAME])".into(), invariants.collect()),
        ("Known flaws of Kubernetes 1.34".into(), flaws.collect()),
    ]
}

fn render((heading, rows): Section) -> String {
    let width = rows.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
    rows.iter().fold(heading + "\n", |text, (name, description)| text + &format!("  {name:width$}  {description}\n"))
}

pub(super) fn list() -> Result<(), CliError> {
    print(&scenario_sections().chain(other_sections()).map(render).collect::<Vec<_>>().join("\n"))
}

pub(super) fn show(name: &str) -> Result<(), CliError> {
    if let Some(builtin) = library::find(name) {
        return print(builtin.text);
    }
    let sections: Vec<Section> = scenario_sections().chain(other_sections()).collect();
    let names: Vec<&str> = sections.iter().flat_map(|(_, rows)| rows.iter().map(|(name, _)| *name)).collect();
    let found = sections.into_iter().find_map(|(heading, mut rows)| {
        rows.retain(|row| row.0 == name || heading == format!("Scenarios: {name}"));
        (!rows.is_empty()).then_some((heading, rows))
    });
    let help = || suggest(name, names).unwrap_or("`csilab list` shows every name".into());
    print(&render(found.ok_or_else(|| CliError::Usage(format!("nothing is called `{name}`\n  help: {}", help())))?))
}
