//! What a real driver's processes print, and when.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use csilab_cluster::objects::Strings;
use csilab_sim::{Secrets, Sim};
use parking_lot::Mutex;

use crate::text::printable;

const LINES_SHOWN: usize = 12;
const WIDEST_LINE: usize = 300;

pub(super) struct Output {
    sim: Sim,
    /// By the description of each process that has ever run.
    logs: Mutex<BTreeMap<String, Log>>,
    /// The driver's own configuration. No request carries it, so CSI's rule on secrets is not about it.
    own_secrets: Mutex<Secrets>,
}

#[derive(Default)]
struct Log {
    path: String,
    /// When each call was sent, and how many bytes had been printed by then.
    marks: Vec<(Duration, u64)>,
}

impl Output {
    pub fn new(sim: &Sim) -> Arc<Output> {
        Arc::new(Output { sim: sim.clone(), logs: Mutex::default(), own_secrets: Mutex::default() })
    }

    /// Masks a value everywhere, without blaming the driver for printing it.
    pub fn hide(&self, key: &str, value: &str) {
        self.sim.trace().add_keyed_secret(key, value);
        self.own_secrets.lock().add(key, value);
    }

    /// The file for a process to print to. One that starts again goes on where it stopped.
    pub fn open(&self, who: String, path: String) -> io::Result<File> {
        let file = File::options().create(true).append(true).open(&path)?;
        self.logs.lock().entry(who).or_default().path = path;
        Ok(file)
    }

    /// Call it as a call is sent.
    pub fn mark(&self) {
        for log in self.logs.lock().values_mut() {
            log.marks.push((self.sim.trace().now(), fs::metadata(&log.path).map_or(0, |file| file.len())));
        }
    }

    pub fn whole(&self) -> Strings {
        let mask = |text: String| self.own_secrets.lock().mask(&text, &[]);
        self.logs.lock().iter().map(|(who, log)| (who.clone(), mask(log.up_to(None).0))).collect()
    }

    /// The last lines before the first call after `moment`; without a moment, the last of all.
    pub fn excerpt(&self, moment: Option<Duration>) -> String {
        let mut text = String::new();
        for (who, log) in self.logs.lock().iter() {
            let (output, is_whole) = log.up_to(moment);
            // As a whole, since a secret may span lines.
            let output = self.sim.trace().mask(&output);
            let lines: Vec<&str> = output.lines().rev().take(LINES_SHOWN).collect();
            text += &match (moment.filter(|_| !is_whole), lines.is_empty()) {
                (None, true) => format!("  {who} printed nothing\n"),
                (None, false) => format!("  last output of {who}:\n"),
                (Some(_), true) => format!("  {who} had printed nothing by then\n"),
                (Some(moment), false) => format!("  output of {who} up to its work at {:.3}s:\n", moment.as_secs_f64()),
            };
            for line in lines.into_iter().rev() {
                let line: String = line.replace('\t', " ").chars().take(WIDEST_LINE).collect();
                text += &format!("    | {}\n", printable(&line));
            }
        }
        text
    }
}

impl Log {
    /// With whether that is all there is. It never cuts a line, which could cut a secret too.
    fn up_to(&self, moment: Option<Duration>) -> (String, bool) {
        let bytes = fs::read(&self.path).unwrap_or_default();
        let next_call = self.marks.iter().find(|(sent, _)| moment.is_some_and(|moment| *sent > moment));
        let printed = next_call.and_then(|(_, length)| bytes.get(..*length as usize));
        let end =
            printed.map_or(bytes.len(), |text| text.iter().rposition(|byte| *byte == b'\n').map_or(0, |at| at + 1));
        (String::from_utf8_lossy(&bytes[..end]).into_owned(), end == bytes.len())
    }
}
