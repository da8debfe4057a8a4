//! The report on one run: a headline and, if it failed, all that is needed to see why.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use csilab_sim::Span;
use csilab_sim::trace::Record;

use super::timeline::Narrator;
use super::{consequences, printable};
use crate::outcome::Verdict;
use crate::world::StepFailure;
use crate::{Blame, Excuse, Mounts, Outcome, Violation};

const RECENT_LINES: usize = 10;
const MOST_VIOLATIONS_SHOWN: usize = 10;

/// One line, with the name padded to `width`.
pub(crate) fn headline(outcome: &Outcome, width: usize) -> String {
    let verdict = match outcome.verdict() {
        Verdict::Pass => "PASS",
        Verdict::Fail => "FAIL",
        Verdict::Warn => "WARN",
        Verdict::ExpectedFailure => "KNOWN",
        Verdict::Skip => "SKIP",
    };
    let time =
        if outcome.skipped.is_some() { String::new() } else { format!("{:.1}s", outcome.duration.as_secs_f64()) };
    let line = format!("{verdict:<5} {:width$}  {time:>8}  {}", printable(outcome.scenario.name()), summary(outcome));
    line.trim_end().into()
}

/// Why it failed or, if it passed, what broke all the same.
pub(super) fn summary(outcome: &Outcome) -> String {
    if let Some(reason) = &outcome.skipped {
        return printable(reason);
    }
    let list = |names: BTreeSet<&str>| Vec::from_iter(names).join(", ");
    let mut parts = Vec::from_iter(outcome.failure.as_ref().map(|(index, failure)| match outcome.driver_failed {
        true => printable(&failure.found),
        false => format!("step {} failed", index + 1),
    }));
    if outcome.is_expected_to_fail() && outcome.verdict() == Verdict::Pass {
        parts.push("it is listed as an expected failure, and need not be".into());
    }
    let mut groups = BTreeMap::<String, BTreeSet<&str>>::new();
    for violation in outcome.violations() {
        let label = match violation.excuse {
            Some(excuse) => excuse.to_string(),
            None if outcome.scenario.file.violates.contains(&violation.invariant) => "broken, as expected".into(),
            None => "broken".into(),
        };
        groups.entry(label).or_default().insert(violation.invariant.name());
    }
    groups.extend(Some((
        "should have broken".into(),
        outcome.unmet().iter().map(|invariant| invariant.name()).collect(),
    )));
    parts.extend(
        groups
            .into_iter()
            .filter(|(_, names)| !names.is_empty())
            .map(|(label, names)| format!("{label}: {}", list(names))),
    );
    parts.join("; ")
}

/// The failed step, each violation, and the command that replays the run.
pub(crate) fn details(outcome: &Outcome) -> String {
    let (narrator, mut text) = (Narrator::new(outcome), String::new());
    if let Some((index, failure)) = &outcome.failure {
        failed_step(outcome, &narrator, *index, failure, &mut text);
    }
    let mut violations: Vec<&Violation> = outcome.violations().iter().collect();
    violations.sort_by_key(|violation| violation.excuse.is_some());
    for violation in violations.iter().take(MOST_VIOLATIONS_SHOWN) {
        broken_invariant(outcome, &narrator, violation, &mut text);
    }
    if let Some(more @ 1..) = violations.len().checked_sub(MOST_VIOLATIONS_SHOWN) {
        let _ = writeln!(text, "\n  and {more} more violations, which the trace lists");
    }
    for invariant in outcome.unmet() {
        let _ = writeln!(text, "\n  `violates` names {invariant}, but it held");
    }
    if !outcome.driver_output.is_empty() {
        text += &format!("\n{}", outcome.driver_output);
    }
    text + &replay_command(outcome).map(|command| format!("\n  replay: {command}\n")).unwrap_or_default()
}

fn failed_step(outcome: &Outcome, narrator: &Narrator<'_>, index: usize, failure: &StepFailure, text: &mut String) {
    let is_step = index < outcome.scenario.file.steps.len();
    let at = if is_step {
        format!("step {} failed at {}", index + 1, Span(outcome.duration))
    } else {
        "settling failed".into()
    };
    let _ = match outcome.scenario.quote_step(index).filter(|_| is_step) {
        Some((place, lines)) => writeln!(text, "\n  {}: {at}\n{lines}", printable(&place)),
        None => writeln!(text, "\n  {at}"),
    };
    let labelled = failure.wanted.iter().map(|wanted| ("wanted:", wanted));
    let labelled = labelled.chain([(if failure.wanted.is_some() { "found:" } else { "error:" }, &failure.found)]);
    for (label, line) in labelled.chain(failure.causes.iter().map(|cause| ("why:", cause))) {
        let _ = writeln!(text, "  {label:<7} {}", narrator.plain(line));
    }
    if outcome.runner.external.is_some() {
        let own_error = outcome.entries.iter().rev().find_map(|entry| match &entry.record {
            Record::Reply(reply) if reply.code != csilab_proto::Code::OK && !reply.injected => Some(reply),
            _ => None,
        });
        if let Some(reply) = own_error {
            let message = narrator.plain(&reply.message);
            let _ = writeln!(text, "  driver: it answered {} with {}: {message}", reply.call.method, reply.code);
        }
        if let Some(check) = &outcome.scenario.file.check {
            let _ = writeln!(text, "  rule:   {}\n  harm:   {}", printable(&check.rule), printable(&check.harm));
        }
    }
    let telling = outcome.entries.iter().rev().filter(|entry| {
        matches!(entry.record, Record::Call(_) | Record::Event(_) | Record::Operation(_) | Record::Fault { .. })
    });
    let recent: Vec<String> = distinct(telling.filter_map(|entry| narrator.line(entry))).take(RECENT_LINES).collect();
    text.push_str("  last calls and events:\n");
    text.extend(recent.iter().rev().map(|line| format!("  {line}\n")));
}

/// Drops lines that differ from an earlier one only in their times, or retries would crowd out all else.
fn distinct(lines: impl Iterator<Item = String>) -> impl Iterator<Item = String> {
    let mut seen = std::collections::BTreeSet::new();
    lines.filter(move |line| {
        let text = line.trim_start().split_once(' ').map_or("", |(_, text)| text);
        let is_duration = |end: &str| end.strip_suffix('s').is_some_and(|number| number.parse::<f64>().is_ok());
        let text = text.rsplit_once(" after ").filter(|(_, end)| is_duration(end)).map_or(text, |(text, _)| text);
        seen.insert(text.to_owned())
    })
}

fn broken_invariant(outcome: &Outcome, narrator: &Narrator<'_>, violation: &Violation, text: &mut String) {
    let Violation { invariant, blame, at, message, calls, excuse } = violation;
    let _ = writeln!(text, "\n  {invariant} broke at {}; blame: {blame}\n    {}", Span(*at), narrator.plain(message));
    let _ = match excuse {
        Some(Excuse::KnownFlaw(flaw)) => writeln!(text, "    known flaw {flaw}: {}", flaw.summary()),
        Some(Excuse::Tampering) => writeln!(text, "    the scenario's own tampering explains it"),
        None => Ok(()),
    };
    if let Some((rule, harm)) = consequences::of(*invariant).filter(|_| *blame == Blame::Driver) {
        let _ = writeln!(text, "    rule: {rule}\n    harm: {harm}");
    }
    let cited = outcome.trace().filter(|entry| matches!(&entry.record, Record::Call(call) if calls.contains(&call.id)));
    for (index, line) in distinct(cited.filter_map(|entry| narrator.line(entry))).enumerate() {
        let _ = writeln!(text, "{}  {line}", if index == 0 { "    calls that led there:\n" } else { "" });
    }
}

fn replay_command(outcome: &Outcome) -> Option<String> {
    let (runner, scenario) = (&outcome.runner, &outcome.scenario);
    let argument = scenario.argument.as_ref().filter(|_| runner.services.is_none())?;
    let argument = if argument.starts_with('-') { format!("./{argument}") } else { argument.clone() };
    let mut words = vec!["csilab".into(), "run".into(), argument];
    words.extend(["--seed".into(), runner.seed.or(scenario.file.seed).unwrap_or(0).to_string()]);
    words.extend(runner.external.iter().flat_map(|driver| driver.arguments.clone()));
    words.extend(runner.bugs.iter().flat_map(|bug| ["--bug".into(), bug.to_string()]));
    words.extend(
        (outcome.mounts() == Mounts::Memory).then(|| ["--mounts".into(), "memory".into()]).into_iter().flatten(),
    );
    words.extend(runner.skips_invariants.then(|| "--no-invariants".into()));
    words.push("-v".into());
    shlex::try_join(words.iter().map(String::as_str)).ok().map(|command| printable(&command))
}
