//! The timeline as one self-contained page. It holds the trace as data, and `page/` draws it in the browser.

use std::collections::BTreeMap;
use std::io;

use csilab_cluster::names;
use serde::Serialize;
use serde_json::Value;

use super::{details, headline};
use crate::Outcome;

/// One run on a page.
#[derive(Serialize)]
pub(crate) struct PageRun {
    name: String,
    /// As `csilab run` reports it. A bare trace has none.
    verdict: Option<String>,
    /// The scenario's name for each generated identifier of a volume.
    volumes: BTreeMap<String, String>,
    records: Vec<Value>,
}

impl PageRun {
    pub fn of(outcome: &Outcome) -> io::Result<PageRun> {
        // By way of the written trace, so that whatever is masked there is masked here.
        let mut trace = Vec::new();
        outcome.write_trace(&mut trace)?;
        let records = serde_json::Deserializer::from_slice(&trace).into_iter().collect::<Result<_, _>>()?;
        let has_details = !outcome.passed() || outcome.failure.is_some() || !outcome.violations().is_empty();
        let verdict = headline(outcome, 0) + "\n" + &if has_details { details(outcome) } else { String::new() };
        Ok(PageRun { verdict: Some(verdict), ..PageRun::from_trace(outcome.scenario.name().into(), records) })
    }

    pub fn from_trace(name: String, records: Vec<Value>) -> PageRun {
        let (mut volumes, mut last_step) = (BTreeMap::new(), &Value::Null);
        for record in &records {
            let text = |key: &str| record[key].as_str();
            let mut learn = |id: &str, name: &str| volumes.insert(id.to_owned(), name.to_owned());
            match (text("type"), text("name"), text("uid")) {
                (Some("step"), ..) => last_step = &record["step"],
                (Some("volume"), Some(name), _) => {
                    let hash = text("handle").map(|handle| names::sha256_hex(&[handle]));
                    for id in [text("pv"), text("handle"), hash.as_deref()].into_iter().flatten() {
                        learn(id, name);
                    }
                }
                (Some("pod"), _, Some(uid)) => {
                    let uses = last_step["createPod"]["volumes"].as_array().into_iter().flatten();
                    for name in
                        uses.filter(|usage| usage["inline"].is_object()).filter_map(|usage| usage["name"].as_str())
                    {
                        learn(&names::inline_handle(uid, name), name);
                    }
                }
                _ => {}
            }
        }
        PageRun { name, verdict: None, volumes, records }
    }
}

pub(crate) fn write_page(runs: &[PageRun], out: &mut dyn io::Write) -> io::Result<()> {
    // Without a `<`, no text can end the element that holds it. In JSON one can only stand inside a string.
    let data = serde_json::to_string(runs)?.replace('<', "\\u003c");
    write!(
        out,
        include_str!("page/page.html"),
        style = include_str!("page/style.css"),
        data = data,
        model = include_str!("page/model.js"),
        view = include_str!("page/view.js"),
    )
}
