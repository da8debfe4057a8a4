//! Measures the `csilab` command against its targets. `cargo bench -- WORD` runs only the groups named so.
//!
//! `docs/performance.md` has the method. A missed target is reported, and fails nothing.

#![allow(clippy::disallowed_types, clippy::disallowed_methods, reason = "it measures real time")]

mod figure;
mod growth;
mod guided;
mod masking;
mod process;
mod serve;
mod speed;

use std::path::Path;

/// The command's own, for the groups that play in this process.
#[cfg(all(feature = "mimalloc", target_os = "linux"))]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Group = (&'static str, fn(&Path));

/// `masking` comes after all that measures memory, since a child's peak begins at the size of this process.
const GROUPS: [Group; 11] = [
    ("recordings", speed::recordings),
    ("baseline", speed::baseline),
    ("explore", speed::explore),
    ("pods", growth::pods),
    ("growth", growth::growth),
    ("idle", growth::idle),
    ("serve", serve::serve),
    ("switches", guided::switches),
    ("flaws", guided::flaws),
    ("driver", guided::driver),
    ("masking", masking::masking),
];

fn main() {
    let words: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    if let [role, socket] = &words[..]
        && role == serve::EMPTY_SERVER
    {
        return serve::empty_server(socket);
    }
    for (name, group) in GROUPS {
        if words.is_empty() || words.iter().any(|word| word == name) {
            group(tempfile::tempdir().unwrap().path());
        }
    }
}
