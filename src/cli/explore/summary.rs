//! What one search found: as text, while it goes on, and then as JUnit and JSON.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use itertools::Itertools;
use quick_junit::{TestCase, TestCaseStatus};
use serde::Serialize;
use serde_json::{Value, json};

use super::save::Saved;
use crate::Release;
use crate::cli::CliError;
use crate::cli::console::Console;
use crate::explore::{Explorer, Finding, Symptom, Tally};
use crate::report::junit_case;
use crate::text::printable;
use crate::{KnownFlaw, Outcome};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Summary {
    name: String,
    kubernetes: Release,
    runs: u64,
    failed: u64,
    skipped: u64,
    fails_by_itself: bool,
    known_flaws: BTreeSet<&'static str>,
    outcomes: Vec<Row>,
    findings: Vec<Written>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub guided: Option<Learnt>,
    /// All that has been printed, without colour.
    #[serde(skip)]
    text: String,
    #[serde(skip)]
    writes_known: bool,
    /// Whether a known flaw has struck a run without failing it.
    #[serde(skip)]
    has_excused: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    outcome: String,
    runs: u64,
    first: String,
    fails: bool,
    known_flaw: Option<&'static str>,
}

/// What a guided search has come to know.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Learnt {
    pub states: usize,
    /// The run that reached the last new one; 0 if that was a given scenario.
    pub last_new: u64,
    pub never_reached: BTreeMap<String, Vec<String>>,
    /// The scenarios that it started from, and the files that it has added to the corpus.
    pub given: usize,
    pub saved: Option<usize>,
}

impl fmt::Display for Learnt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Learnt { states, last_new, given, .. } = self;
        match last_new {
            0 => writeln!(f, "\n{states} states were reached, and no run added one.")?,
            _ => writeln!(f, "\n{states} states were reached, the last new one in run {last_new}.")?,
        }
        match self.saved {
            Some(saved) => writeln!(f, "It started from {given} scenario(s), and added {saved} to the corpus.")?,
            None if *given > 0 => writeln!(f, "It started from {given} scenario(s).")?,
            None => {}
        }
        if self.never_reached.is_empty() {
            return writeln!(f, "Never reached: nothing on its list of calls, errors, kills and pause points.");
        }
        writeln!(f, "Never reached, and so not tested:")?;
        self.never_reached.iter().try_for_each(|(heading, items)| writeln!(f, "  {heading}: {}", items.join(", ")))
    }
}

#[derive(Serialize)]
struct Written {
    path: String,
    new: bool,
    outcomes: Vec<String>,
    runs: u64,
    steps: usize,
}

impl Summary {
    pub fn new(name: &str, kubernetes: Release, writes_known: bool) -> Summary {
        Summary { name: name.into(), kubernetes, writes_known, ..Summary::default() }
    }

    fn say(&mut self, text: &str, console: Console) -> Result<(), CliError> {
        self.text += text;
        console.print(text)
    }

    pub fn add_own_failure(&mut self, outcome: &Outcome, console: Console) -> Result<(), CliError> {
        self.fails_by_itself = true;
        self.say(&format!("The scenario fails by itself, with no mishap:\n{outcome}\n"), console)
    }

    /// Prints how often each outcome occurred, and the first case that had it.
    pub fn add_tally(&mut self, explorer: &Explorer, tally: &Tally, console: Console) -> Result<(), CliError> {
        (self.runs, self.failed, self.skipped) = (tally.runs, tally.failures, tally.skipped);
        self.known_flaws = tally.groups.keys().filter_map(Symptom::flaw).map(KnownFlaw::name).collect();
        self.has_excused = tally.groups.keys().any(|symptom| matches!(symptom, Symptom::Known(_)));
        let groups =
            tally.groups.iter().sorted_by_key(|(it, group)| (it.fails(), **it != Symptom::Passed, Reverse(group.runs)));
        let rows = groups.map(|(symptom, group)| Row {
            outcome: symptom.to_string(),
            runs: group.runs,
            first: explorer.label(group.first),
            fails: symptom.fails(),
            known_flaw: symptom.flaw().map(KnownFlaw::name),
        });
        self.outcomes = rows.collect();
        self.text += &self.table("FAIL ");
        console.print(&self.table(&console.paint("FAIL ")))
    }

    fn table(&self, fail: &str) -> String {
        let width = self.outcomes.iter().map(|row| row.first.len()).max().unwrap_or(0);
        let lines = self.outcomes.iter().map(|Row { outcome, runs, first, fails, .. }| {
            let (share, verdict) = (100.0 * *runs as f64 / self.runs as f64, if *fails { fail } else { "" });
            format!("{runs:>9} {share:>7.2}%  {first:width$}  {verdict}{outcome}\n")
        });
        format!("{:>9} {:>8}  {:width$}  outcome\n{}", "runs", "share", "first", lines.format(""))
    }

    pub fn add_finding(&mut self, finding: &Finding, saved: Saved, console: Console) -> Result<(), CliError> {
        let (runs, steps, before) = (finding.runs, finding.steps(), finding.steps_before);
        let outcomes: Vec<String> = finding.symptoms.iter().map(Symptom::to_string).collect();
        let heading = format!("{}: {runs} runs; shrunk from {before} steps to {steps}", printable(&saved.path));
        let listed = saved.steps.iter().map(|step| format!("    - {step}\n")).format("");
        let text = format!("\n{heading}\n  {}\n{listed}", outcomes.join("\n  also "));
        self.findings.push(Written { path: saved.path, new: finding.symptoms[0].is_new(), outcomes, runs, steps });
        self.say(&text, console)
    }

    pub fn finish(&mut self, console: Console) -> Result<(), CliError> {
        if let Some(learnt) = self.guided.as_ref().map(Learnt::to_string) {
            self.say(&learnt, console)?;
        }
        let (new, known) = (self.findings.iter().filter(|finding| finding.new).count(), self.known_flaws.len());
        let hint = if self.has_excused && !self.writes_known { " (--known writes them out)" } else { "" };
        let itself = if self.fails_by_itself { "; the scenario fails by itself" } else { "" };
        let (Summary { runs, failed, .. }, release) = (&*self, self.kubernetes.patch());
        self.say(
            &format!("\n{runs} runs, {failed} failed; new findings: {new}; known flaws: {known}{hint}{itself}\nKubernetes {release} was emulated.\n"),
            console,
        )
    }

    pub fn passed(&self) -> bool {
        self.failed == 0 && !self.fails_by_itself
    }

    pub fn is_all_skipped(&self) -> bool {
        self.runs > 0 && self.skipped == self.runs
    }

    /// `time` is the real time that it took.
    pub fn junit(&self, time: Duration) -> TestCase {
        let rows =
            self.outcomes.iter().filter(|row| row.fails).map(|row| format!("{} (first: {})", row.outcome, row.first));
        let causes =
            self.fails_by_itself.then(|| "the scenario fails by itself".into()).into_iter().chain(rows).join("; ");
        let message = format!("{} of {} runs failed: {causes}", self.failed, self.runs);
        let mut case = junit_case(&self.name, time, (!self.passed()).then(|| (message, self.text.clone())));
        if self.is_all_skipped() {
            case.status = TestCaseStatus::skipped();
        }
        if self.passed() {
            case.set_system_out(&self.text);
        }
        case.add_property(("kubernetes".to_owned(), self.kubernetes.to_string()));
        case.add_properties(self.known_flaws.iter().map(|flaw| ("known-flaw", *flaw)));
        case
    }

    pub fn json(&self, time: Duration) -> Value {
        let mut json = json!(self);
        (json["passed"], json["realSeconds"]) = (self.passed().into(), (time.as_millis() as f64 / 1000.0).into());
        json
    }
}
