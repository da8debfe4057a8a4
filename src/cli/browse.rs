//! `csilab list` and `csilab show`.

use std::collections::BTreeSet;

use csilab_nodeemu::PausePoint;
use itertools::Itertools;
use serde_json::{Value, json};

use super::console::Format;
use super::output::{print, print_json};
use super::{CliError, complaints, note};
use crate::scenario::library::{self, Builtin};
use crate::text::brief;
use crate::yaml::suggest;
use crate::{Behaviour, Bug, Invariant, KnownFlaw};

/// Something that has a name.
struct Item {
    kind: Kind,
    name: &'static str,
    description: String,
}

#[derive(Clone, Copy, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
enum Kind {
    Symptom,
    /// With its theme.
    Scenario(&'static str),
    BugSwitch,
    Behaviour,
    PausePoint,
    Invariant,
    KnownFlaw,
}

impl Kind {
    fn heading(self) -> String {
        match self {
            Kind::Symptom => "Symptoms (show NAME)".into(),
            Kind::Scenario(theme) => format!("Scenarios: {theme}"),
            Kind::BugSwitch => "Bug switches (run --bug NAME)".into(),
            Kind::Behaviour => "Differences between releases (releases NAME)".into(),
            Kind::PausePoint => "Pause points (pause: {at: NAME, hold: GATE})".into(),
            Kind::Invariant => "Invariants (violates: [NAME])".into(),
            Kind::KnownFlaw => "Known flaws of Kubernetes (show NAME)".into(),
        }
    }
}

fn items() -> Vec<Item> {
    let item = |kind, name, description: &str| Item { kind, name, description: description.into() };
    let mut all: Vec<Item> = complaints::ALL.iter().map(|it| item(Kind::Symptom, it.name, it.text)).collect();
    all.extend(
        library::ALL
            .iter()
            .map(|it| item(Kind::Scenario(it.theme), it.name, it.scenario().description().unwrap_or_default())),
    );
    all.extend(Bug::ALL.iter().map(|it| {
        item(Kind::BugSwitch, it.name(), &format!("{} (kubernetes/kubernetes#{})", it.summary(), it.upstream_issue()))
    }));
    all.extend(Behaviour::ALL.iter().map(|it| {
        let (summary, since, change) = (it.summary(), it.since(), it.upstream_change());
        item(Kind::Behaviour, it.name(), &format!("{summary} (since {since}, kubernetes/kubernetes#{change})"))
    }));
    all.extend(PausePoint::ALL.iter().map(|it| item(Kind::PausePoint, it.name(), it.summary())));
    all.extend(Invariant::ALL.iter().map(|it| item(Kind::Invariant, it.name(), it.summary())));
    all.extend(
        KnownFlaw::ALL
            .iter()
            .map(|it| item(Kind::KnownFlaw, it.name(), &format!("{} ({})", it.summary(), releases_of(*it)))),
    );
    all
}

fn releases_of(flaw: KnownFlaw) -> String {
    format!("{} to {}", flaw.releases().start(), flaw.releases().end())
}

fn render(items: &[Item]) -> String {
    let section = |items: &[Item]| {
        let width = items.iter().map(|item| item.name.len()).max().unwrap_or(0);
        let rows = items.iter().map(|Item { name, description, .. }| format!("  {name:width$}  {description}\n"));
        format!("{}\n{}", items[0].kind.heading(), rows.format(""))
    };
    items.chunk_by(|one, other| one.kind == other.kind).map(section).join("\n")
}

/// Case and punctuation do not count, so `multi-attach` finds `Multi-Attach error`.
fn has_words(text: &str, words: &[String]) -> bool {
    let (text, words) = (text.to_lowercase(), words.join(" ").to_lowercase());
    words.split(|c: char| !c.is_alphanumeric()).all(|word| text.contains(word))
}

pub(super) fn list(words: &[String], format: Format) -> Result<(), CliError> {
    // Words that are a symptom's name mean that one, though the text of another has them too.
    let named = complaints::ALL.iter().find(|it| it.name.eq_ignore_ascii_case(&words.join("-").replace(' ', "-")));
    let symptoms = named.map_or(complaints::ALL, std::slice::from_ref).iter();
    let symptoms = symptoms.filter(|it| has_words(&format!("{} {}", it.name, it.text), words));
    let (related, mut items): (BTreeSet<String>, _) = (symptoms.flat_map(|it| it.names()).collect(), items());
    items.retain(|Item { kind, name, description }| {
        let is_related = matches!(kind, Kind::Scenario(_) | Kind::KnownFlaw) && related.contains(*name);
        is_related || has_words(&format!("{} {name} {description}", kind.heading()), words)
    });
    if format.is_json() {
        let each = items.iter().map(|Item { kind, name, description }| {
            let theme = if let Kind::Scenario(theme) = kind { Some(theme) } else { None };
            let symptoms = complaints::ALL.iter().filter(|it| it.names().any(|other| other == *name)).map(|it| it.name);
            json!({"kind": <&str>::from(kind), "name": name, "theme": theme, "description": description, "symptoms": Value::from_iter(symptoms)})
        });
        return print_json("list", json!({"items": Value::from_iter(each)}));
    } else if items.is_empty() {
        let (words, symptoms) = (brief(&words.join(" ")), complaints::ALL.iter().map(|it| it.name).join(", "));
        note(format_args!("nothing has all of the words `{words}`\n  help: try fewer, or a symptom: {symptoms}"));
    }
    print(&render(&items))
}

pub(super) fn show(name: &str) -> Result<(), CliError> {
    let (builtin, flaw) = (library::find(name), KnownFlaw::ALL.iter().find(|flaw| flaw.name() == name));
    if let Some(flaw) = flaw {
        // A scenario of the same name is still what comes out to be played.
        return print(&describe(*flaw, builtin.or_else(|| library::find(&format!("known-{flaw}")))));
    } else if let Some(builtin) = builtin {
        return print(builtin.text);
    }
    let complaint = complaints::ALL.iter().find(|complaint| complaint.name == name);
    let related: BTreeSet<String> = complaint.iter().flat_map(|complaint| complaint.names()).collect();
    let (found, others): (Vec<_>, Vec<_>) = items().into_iter().partition(|item| {
        item.name == name || related.contains(item.name) || matches!(item.kind, Kind::Scenario(theme) if theme == name)
    });
    if found.is_empty() {
        let help = suggest(name, others.iter().map(|item| item.name)).unwrap_or("`csilab list WORD` searches".into());
        return Err(CliError::Usage(format!("nothing is called `{}`\n  help: {help}", brief(name))));
    }
    print(&render(&found))
}

/// As comments before its scenario, so that the whole can be saved and played.
fn describe(flaw: KnownFlaw, scenario: Option<&Builtin>) -> String {
    let ((name, scenario), (harm, remedy)) =
        (scenario.map_or(("", ""), |it| (it.name, it.text)), flaw.harm_and_remedy());
    format!(
        "# {flaw}, a known flaw of Kubernetes {}\n#\n# Cause: {}\n# Harm: {harm}\n# What to do: {remedy}\n#\n\
         # This scenario shows it: csilab run {name} -v\n{scenario}",
        releases_of(flaw),
        flaw.summary()
    )
}
