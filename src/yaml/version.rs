//! The format version of a file that users write. One that gives none has version 1.

use serde::{Deserialize, Serialize};

/// The newest that this release reads, of scenarios, driver files, fault files and traces alike.
const NEWEST: u64 = 1;

/// The value of a file's key `version`, if this release can read it.
#[derive(Clone, Copy, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "u64")]
pub(crate) struct Version(#[schemars(range(min = 1, max = NEWEST))] u64);

impl TryFrom<u64> for Version {
    type Error = String;

    fn try_from(version: u64) -> Result<Version, String> {
        match version {
            0 => Err("format versions count from 1".into()),
            1..=NEWEST => Ok(Version(version)),
            _ => Err(format!(
                "the file has format version {version}, but csilab {} reads only version {NEWEST}; upgrade csilab",
                env!("CARGO_PKG_VERSION")
            )),
        }
    }
}
