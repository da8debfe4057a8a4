//! A run for programs to read. `docs/ci.md` describes the shape.

use std::time::Duration;

use serde_json::{Value, json};

use super::Report;
use crate::judge::{Excuse, KnownFlaw, Verdict, Violation};

fn seconds(time: Duration) -> f64 {
    time.as_millis() as f64 / 1000.0
}

fn violation(found: &Violation) -> Value {
    let flaw = if let Some(Excuse::KnownFlaw(flaw)) = found.excuse { Some(flaw.name()) } else { None };
    json!({
        "invariant": found.invariant,
        "blame": found.blame.to_string(),
        "t": seconds(found.at),
        "message": found.message,
        "volume": found.volume,
        "calls": found.calls,
        "excused": found.excuse.is_some(),
        "knownFlaw": flaw,
    })
}

impl Report {
    /// `time` is the real time that it took.
    pub fn json(&self, time: Duration) -> Value {
        let run = &self.judgement;
        let line_of = |index| run.scenario.positions_of([index].into_iter()).first().map(|(line, _)| *line);
        let failure = run.failure.as_ref().map(|(index, failure)| {
            let step = Some(*index).filter(|index| *index < run.scenario.file.steps.len());
            json!({
                "step": step.map(|index| index + 1),
                "line": step.and_then(line_of),
                "wanted": failure.wanted,
                "found": failure.found,
                "causes": failure.causes,
                "knownFlaw": run.defeated_by.map(KnownFlaw::name),
            })
        });
        let mut lines = run.scenario.positions_of(run.unused.iter().map(|rule| rule.step - 1)).into_iter();
        let unused = run.unused.iter().map(|rule| {
            json!({"step": rule.step, "line": lines.next().map(|(line, _)| line), "key": rule.key, "reason": rule.to_string()})
        });
        let is_plain = run.verdict() == Verdict::Pass && !run.has_findings() && run.unused.is_empty();
        let mut json = json!({
            "name": self.name,
            "file": run.scenario.origin(),
            "verdict": run.verdict().to_string(),
            "passed": run.passed(),
            "summary": self.summary(),
            "kubernetes": run.terms.release_name(),
            "seed": run.terms.seed,
            "seeds": self.seeds,
            "virtualSeconds": seconds(run.duration),
            "realSeconds": seconds(time),
            "skipped": run.skipped,
            "failure": failure,
            "violations": Value::from_iter(run.violations.iter().map(violation)),
            "warnings": Value::from_iter(run.warnings.iter().map(violation)),
            "knownFlaws": Value::from_iter(run.known_flaws().into_iter().map(KnownFlaw::name)),
            "unusedRules": Value::from_iter(unused),
            "report": (!is_plain).then(|| self.details()),
            "replay": self.replay,
        });
        if let Some(release) = &run.terms.real_release {
            let logs = run.logs.iter().flatten().next().map(|directory| directory.to_string_lossy());
            json["cluster"] = json!({"release": release, "logs": logs, "settlingCutShort": run.was_cut_short});
        }
        run.secrets.mask_json(&mut json, &run.entries);
        json
    }
}
