//! The report on one run: a headline and, if it failed, all that is needed to see why.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::PathBuf;

use csilab_sim::Span;
use csilab_sim::trace::Record;
use itertools::Itertools;

use super::Report;
use super::timeline::{Line, Narrator};
use crate::judge::{Blame, Excuse, Judgement, StepFailure, Verdict, Violation};
use crate::text::{brief, printable};

const RECENT_LINES: usize = 12;
const MOST_VIOLATIONS_SHOWN: usize = 10;

/// How a step's place is written.
#[derive(Clone, Copy)]
enum Places {
    WithFile,
    LineOnly,
}

impl Places {
    fn show(self, run: &Judgement, (line, column): (usize, usize)) -> String {
        match self {
            Places::WithFile => format!("{}:{line}:{column}", printable(run.scenario.origin())),
            Places::LineOnly => format!("line {line}"),
        }
    }
}

impl Report {
    /// One line, with the name padded to `width`.
    pub fn headline(&self, width: usize) -> String {
        let Judgement { duration, skipped, terms, .. } = &self.judgement;
        let clock = terms.clock();
        let time = if skipped.is_some() { String::new() } else { format!("{:.1}s {clock}", duration.as_secs_f64()) };
        let (verdict, name) = (self.judgement.verdict(), printable(&self.name));
        format!("{verdict:<5} {name:width$}  {time:>16}  {}", self.summary()).trim_end().into()
    }

    /// Why it failed or, if it passed, what broke all the same.
    pub fn summary(&self) -> String {
        let seeds = self.seeds.filter(|_| self.judgement.skipped.is_none()).map(|seeds| match seeds.first_failed {
            Some(first) => format!("{} of {} seeds failed, first seed {first}", seeds.failed, seeds.played),
            None => format!("0 of {} seeds failed", seeds.played),
        });
        seeds.into_iter().chain([self.summary_of_run()]).filter(|part| !part.is_empty()).join("; ")
    }

    /// The summary, and the first thing that went wrong in full.
    pub(super) fn message(&self) -> String {
        let (run, narrator) = (&self.judgement, Narrator::new(&self.judgement.entries));
        let step =
            run.failure.as_ref().filter(|_| run.driver_failure.is_none()).map(|(_, failure)| match &failure.wanted {
                Some(wanted) => format!("wanted: {wanted}; found: {}", failure.found),
                None => failure.found.clone(),
            });
        let first = step.into_iter().chain(run.unexpected().next().map(|violation| violation.message.clone()));
        std::iter::once(self.summary()).chain(first.map(|text| brief(&run.mask(&narrator.plain(&text))))).join(". ")
    }

    /// The verdict and its explanation, the same wherever the scenario's file lies and whatever its name.
    pub fn portable(&self) -> String {
        let verdict = format!("{}  {}", self.judgement.verdict(), self.summary_of_run());
        format!("{}\n{}", verdict.trim_end(), self.explanation(Places::LineOnly))
    }

    fn summary_of_run(&self) -> String {
        let run = &self.judgement;
        let denials = run.denials().map(|deny| format!("--deny {deny}"));
        if let Some(reason) = &run.skipped {
            return run.mask(&std::iter::once(printable(reason)).chain(denials).join("; "));
        }
        let mut parts = Vec::from_iter(run.failure.as_ref().map(|(index, failure)| match run.driver_failure {
            Some(_) => printable(&failure.found),
            None => format!("step {} failed", index + 1),
        }));
        parts.extend(run.defeated_by.map(|flaw| format!("its cause is the known flaw {flaw}")));
        if run.terms.is_expected_to_fail && run.verdict() == Verdict::Pass {
            parts.push("it is listed as an expected failure, and need not be".into());
        }
        let mut groups = BTreeMap::<String, BTreeSet<&str>>::new();
        for violation in &run.violations {
            let label = match violation.excuse {
                Some(excuse) => excuse.to_string(),
                None if run.scenario.file.violates.contains(&violation.invariant) => "broken, as expected".into(),
                None => "broken".into(),
            };
            groups.entry(label).or_default().insert(violation.invariant.name());
        }
        for warning in &run.warnings {
            groups.entry("tolerated".into()).or_default().insert(warning.invariant.name());
        }
        for invariant in run.unmet() {
            groups.entry("should have broken".into()).or_default().insert(invariant.name());
        }
        parts.extend(groups.into_iter().map(|(label, names)| format!("{label}: {}", names.iter().join(", "))));
        parts.extend(
            run.was_cut_short.then(|| "settling was cut short by its limit, before the cluster was quiet".into()),
        );
        parts.extend((!run.unused.is_empty()).then(|| format!("{} rule(s) never fired", run.unused.len())));
        let flags = run.scenario.unmodelled_flags.iter().map(|(sidecar, flag)| format!("the {sidecar}'s `{flag}`"));
        let flags = Some(printable(&flags.format(", ").to_string())).filter(|flags| !flags.is_empty());
        parts.extend(flags.map(|flags| format!("not modelled: {flags}")));
        run.mask(&parts.into_iter().chain(denials).join("; "))
    }

    /// A line for each rule that never fired, with its place and the reason.
    pub fn unused_rules(&self) -> String {
        self.unused_lines(Places::WithFile)
    }

    fn unused_lines(&self, style: Places) -> String {
        let run @ Judgement { scenario, unused, skipped, .. } = &self.judgement;
        let mut places = scenario.positions_of(unused.iter().map(|rule| rule.step - 1)).into_iter();
        let lines = unused.iter().filter(|_| skipped.is_none()).map(|rule| {
            let place = places.next().map(|position| style.show(run, position) + ": ").unwrap_or_default();
            format!("  {place}the `{}` of step {} never fired: {rule}\n", rule.key, rule.step)
        });
        lines.collect()
    }

    /// The failed step, each violation, and the command that replays the run.
    pub fn details(&self) -> String {
        let replay = |command: &String| format!("\n  replay: {}\n", printable(&self.judgement.mask(command)));
        self.explanation(Places::WithFile) + &self.replay.as_ref().map(replay).unwrap_or_default() + &self.logs_line()
    }

    /// Where a real cluster's logs are, if they were to be kept.
    pub fn logs_line(&self) -> String {
        let place = |logs: &Result<PathBuf, String>| match logs {
            Ok(directory) => directory.display().to_string(),
            Err(cause) => format!("they could not be kept: {cause}"),
        };
        self.judgement.logs.iter().map(|logs| format!("  logs: {}\n", printable(&place(logs)))).collect()
    }

    fn explanation(&self, style: Places) -> String {
        let (run, narrator, mut text) = (&self.judgement, Narrator::new(&self.judgement.entries), String::new());
        if let Some((index, failure)) = &run.failure {
            failed_step(run, &narrator, style, *index, failure, &mut text);
        }
        let mut violations: Vec<&Violation> = run.violations.iter().collect();
        violations.sort_by_key(|violation| violation.excuse.is_some());
        for violation in violations.iter().take(MOST_VIOLATIONS_SHOWN) {
            broken_invariant(run, &narrator, violation, &mut text);
        }
        if let Some(more @ 1..) = violations.len().checked_sub(MOST_VIOLATIONS_SHOWN) {
            let _ = writeln!(text, "\n  and {more} more violations, which the trace lists");
        }
        run.warnings.iter().for_each(|warning| broken_invariant(run, &narrator, warning, &mut text));
        for invariant in run.unmet() {
            let _ = writeln!(text, "\n  `violates` names {invariant}, but it held");
        }
        if let Some(check) =
            run.scenario.file.check.as_ref().filter(|_| run.failure.is_none() && run.terms.has_real_driver)
            && run.unexpected().any(|violation| violation.blame == Blame::Driver)
        {
            let _ = writeln!(text, "\n  the scenario's rule: {}", printable(&check.rule));
        }
        for part in [&self.unused_lines(style), &run.driver_output].into_iter().filter(|part| !part.is_empty()) {
            text += &format!("\n{part}");
        }
        run.mask(&text)
    }
}

fn failed_step(
    run: &Judgement,
    narrator: &Narrator<'_>,
    style: Places,
    index: usize,
    failure: &StepFailure,
    text: &mut String,
) {
    let is_step = index < run.scenario.file.steps.len();
    let at = if is_step {
        format!("step {} failed at {} of {} time", index + 1, Span(run.duration), run.terms.clock())
    } else {
        "settling failed".into()
    };
    let _ = match run.scenario.quote_step(index).filter(|_| is_step) {
        Some((position, lines)) => writeln!(text, "\n  {}: {at}\n{lines}", style.show(run, position)),
        None => writeln!(text, "\n  {at}"),
    };
    let labelled = failure.wanted.iter().map(|wanted| ("wanted:", wanted));
    let labelled = labelled.chain([(if failure.wanted.is_some() { "found:" } else { "error:" }, &failure.found)]);
    for (label, line) in labelled.chain(failure.causes.iter().map(|cause| ("why:", cause))) {
        let _ = writeln!(text, "  {label:<7} {}", narrator.plain(line));
    }
    if let Some(flaw) = run.defeated_by {
        let _ = writeln!(text, "  cause:  known flaw {flaw}: {}", flaw.summary());
    }
    if run.terms.has_real_driver {
        let own_error = run.entries.iter().rev().find_map(|entry| match &entry.record {
            Record::Reply(reply) if reply.code != csilab_proto::Code::OK && !reply.injected => Some(reply),
            _ => None,
        });
        if let Some(reply) = own_error {
            let message = narrator.plain(&reply.message);
            let _ = writeln!(text, "  driver: it answered {} with {}: {message}", reply.call.method, reply.code);
        }
        if let Some(check) = &run.scenario.file.check {
            let _ = writeln!(text, "  rule:   {}\n  harm:   {}", printable(&check.rule), printable(&check.harm));
        }
    }
    let telling = run.entries.iter().rev().filter(|entry| {
        matches!(entry.record, Record::Call(_) | Record::Event(_) | Record::Operation(_) | Record::Fault { .. })
    });
    // Retries differ only in their times. Each is shown last and last but one, or they would crowd out all else.
    let lines: Vec<Line> = telling.filter_map(|entry| narrator.line(entry)).collect();
    let (mut seen, mut recent) = (BTreeMap::<_, usize>::new(), Vec::new());
    for line in &lines {
        let count = *seen.entry((&line.who, &line.what)).and_modify(|count| *count += 1).or_insert(1);
        recent.extend((count <= 2 && recent.len() < RECENT_LINES).then_some((line, count)));
    }
    text.push_str("  last calls and events:\n");
    for (line, count) in recent.into_iter().rev() {
        let earlier = if count == 2 { seen[&(&line.who, &line.what)] - 2 } else { 0 };
        let _ = writeln!(
            text,
            "  {line}{}",
            if earlier > 0 { format!(" (and {earlier} time(s) before)") } else { String::new() }
        );
    }
}

fn broken_invariant(run: &Judgement, narrator: &Narrator<'_>, violation: &Violation, text: &mut String) {
    let Violation { invariant, blame, at, message, calls, excuse, .. } = violation;
    let clock = run.terms.clock();
    let _ = writeln!(
        text,
        "\n  {invariant} broke at {} of {clock} time; blame: {blame}\n    {}",
        Span(*at),
        narrator.plain(message)
    );
    let _ = match excuse {
        Some(Excuse::KnownFlaw(flaw)) => writeln!(text, "    known flaw {flaw}: {}", flaw.summary()),
        Some(Excuse::Tampering) => writeln!(text, "    the scenario's own tampering explains it"),
        None => Ok(()),
    };
    if let Some((rule, harm)) = violation.offence.rule_and_harm().filter(|_| *blame == Blame::Driver) {
        let _ = writeln!(text, "    rule: {rule}\n    harm: {harm}");
    }
    let cited =
        run.entries.iter().filter(|entry| matches!(&entry.record, Record::Call(call) if calls.contains(&call.id)));
    for (index, line) in cited.filter_map(|entry| narrator.line(entry)).enumerate() {
        let _ = writeln!(text, "{}  {line}", if index == 0 { "    calls that led there:\n" } else { "" });
    }
}
