//! The timeline as one self-contained page. It holds the trace as data, and `page/` draws it in the browser.

use std::collections::BTreeMap;
use std::io;

use csilab_sim::trace::Reader;
use serde::Serialize;
use serde_json::Value;

use super::{Report, names};
use crate::text::printable;

/// One run on a page.
#[derive(Serialize)]
pub(crate) struct PageRun {
    name: String,
    /// As `csilab run` reports it. A plain pass and a recording have none.
    verdict: Option<String>,
    replay: Option<String>,
    /// The scenario's name for each generated identifier of a volume.
    volumes: BTreeMap<String, String>,
    records: Vec<Value>,
}

impl PageRun {
    pub fn of(report: &Report) -> io::Result<PageRun> {
        // By way of the written trace, so that whatever is masked there is masked here.
        let mut trace = Vec::new();
        report.write_trace(&mut trace)?;
        let records = serde_json::Deserializer::from_slice(&trace).into_iter().collect::<Result<_, _>>()?;
        let replay = report.replay.as_ref().map(|command| printable(&report.judgement.mask(command)));
        Ok(PageRun { replay, ..PageRun::from_trace(report.name.clone(), records) })
    }

    /// The page draws what it can, so a record that cannot be read is no error here.
    pub fn from_trace(name: String, records: Vec<Value>) -> PageRun {
        let mut reader = Reader::default();
        let entries: Vec<_> = records.iter().filter_map(|record| reader.read(record).ok()?).collect();
        let volumes = names::of_volumes(entries.iter());
        let report = records.iter().rfind(|record| record["type"] == "verdict").and_then(|it| it["report"].as_str());
        PageRun { name, verdict: report.map(String::from), replay: None, volumes, records }
    }
}

pub(crate) fn write_page(runs: &[PageRun], out: &mut dyn io::Write) -> io::Result<()> {
    // Without a `<`, no text can end the element that holds it. In JSON one can only stand inside a string.
    let data = serde_json::to_string(runs)?.replace('<', "\\u003c");
    let (model, view) = (include_str!("page/model.js"), include_str!("page/view.js"));
    let style = include_str!("page/style.css");
    write!(out, include_str!("page/page.html"), style = style, data = data, model = model, view = view)
}
