//! The trace as the command writes it: with the report in it, so that a page can be drawn from the file alone.

use std::io;

use serde_json::{Value, json};

use super::Report;
use crate::judge::Verdict;

impl Report {
    /// The record `verdict` comes just before `end`. A plain pass has none. On a real cluster, `end` names it.
    pub fn write_trace(&self, out: &mut dyn io::Write) -> io::Result<()> {
        let run = &self.judgement;
        let (records, end) = run.entries.split_at(run.entries.len().saturating_sub(1));
        run.write_records(records, &mut *out)?;
        if run.verdict() != Verdict::Pass || run.has_findings() || !run.unused.is_empty() {
            let t = end.first().map_or(0.0, |end| end.t.as_millis() as f64 / 1000.0);
            let (verdict, report) = (run.verdict().to_string(), self.portable());
            writeln!(out, "{}", json!({"t": t, "type": "verdict", "verdict": verdict, "report": report}))?;
        }
        match (&run.terms.real_release, end) {
            (Some(release), [end]) => {
                let mut record = json!(end);
                record["cluster"] = release.as_str().into();
                writeln!(out, "{record}")
            }
            _ => run.write_records(end, out),
        }
    }

    /// The same, as JSON values.
    pub fn records(&self) -> Vec<Value> {
        let mut lines = Vec::new();
        self.write_trace(&mut lines).expect("a vector takes anything");
        serde_json::Deserializer::from_slice(&lines).into_iter().flatten().collect()
    }
}
