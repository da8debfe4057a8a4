//! Turns text from a file into the `&'static str` that some fields are, and bounds what that leaks.

use std::collections::BTreeSet;

use parking_lot::Mutex;

use super::Problem;

const LONGEST: usize = 256;
/// Far more than Kubernetes has. It keeps one bad trace from using up what the process may leak.
const MOST_PER_READER: usize = 512;
const MOST_PER_PROCESS: usize = 16_384;

static LEAKED: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());

/// The reasons, conditions, phases and pause points that one reader has met. A process leaks each only once.
#[derive(Debug, Default)]
pub(super) struct Names(BTreeSet<&'static str>);

impl Names {
    pub fn keep(&mut self, field: &'static str, text: &str) -> Result<&'static str, Problem> {
        if let Some(name) = self.0.get(text) {
            return Ok(name);
        } else if text.len() > LONGEST {
            return Err(Problem::LongName { field, limit: LONGEST });
        }
        let name = (self.0.len() < MOST_PER_READER).then(|| leak_once(text)).flatten();
        self.0.extend(name);
        name.ok_or(Problem::ManyNames(field))
    }
}

fn leak_once(text: &str) -> Option<&'static str> {
    let mut leaked = LEAKED.lock();
    if leaked.len() < MOST_PER_PROCESS && !leaked.contains(text) {
        leaked.insert(Box::leak(text.into()));
    }
    leaked.get(text).copied()
}
