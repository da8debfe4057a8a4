//! Looks for secrets' values in what a driver prints and returns.

use csilab_cluster::objects::Strings;
use csilab_proto::Method;
use csilab_sim::trace::Record;
use csilab_sim::{Leak, Secrets};
use itertools::Itertools;

use super::{Blame, Checker, Offence, Particulars};

/// A shorter value could turn up in a driver's output by chance, unless its key stands before it.
const SHORTEST_SOUGHT_SECRET: usize = 8;
const WIDEST_QUOTE: usize = 300;

impl Checker {
    /// `output` is by the description of each process.
    pub fn check_secrecy(&mut self, secrets: &Secrets, output: Strings) {
        let entries = self.view.sim().trace().entries(0);
        let responses = entries.iter().filter_map(|entry| match &entry.record {
            // These two go into API objects that are no secrets.
            Record::Work(work)
                if matches!(work.call.method, Method::CreateVolume | Method::ControllerPublishVolume) =>
            {
                Some((
                    Offence::SecretInResponse(work.call.method),
                    String::new(),
                    work.response.as_ref()?.json().to_string(),
                ))
            }
            _ => None,
        });
        let is_certain =
            |leak: &Leak| leak.is_beside_key || (!leak.is_word && leak.range.len() >= SHORTEST_SOUGHT_SECRET);
        for (offence, path, text) in
            output.into_iter().map(|(who, text)| (Offence::SecretInOutput, who, text)).chain(responses)
        {
            let leaks: Vec<Leak> = secrets.leaks_in(&text, &entries).into_iter().filter(is_certain).collect();
            let Some(Leak { range, .. }) = leaks.first() else { continue };
            let key = leaks.iter().map(|leak| &leak.key).filter(|key| !key.is_empty()).sorted().dedup().join("` and `");
            let (before, after) = (&text.as_bytes()[..range.start], &text.as_bytes()[range.end - 1..]);
            let start = before.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
            let end = after.iter().position(|byte| *byte == b'\n').map_or(text.len(), |end| range.end + end);
            let found =
                &secrets.mask(&text[start..end], &entries).trim_end().chars().take(WIDEST_QUOTE).collect::<String>();
            self.violate(
                offence,
                Blame::Driver,
                Particulars { path: &path, found, wanted: &key, ..Default::default() },
            );
        }
    }
}
