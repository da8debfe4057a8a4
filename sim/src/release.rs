//! The releases of Kubernetes that can be emulated.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Behaviour, Behaviours};

/// A minor release of Kubernetes, such as 1.34. It stands for one [patch](Release::patch).
///
/// ```
/// use csilab_sim::{Behaviour, Release};
///
/// let release: Release = "v1.31.9".parse()?;
/// assert_eq!([release.to_string(), release.patch()], ["1.31", "1.31.4"]);
/// assert!(!release.has(Behaviour::ExpansionRecovery));
/// assert!("1.3".parse::<Release>().is_err());
/// # Ok::<(), csilab_sim::UnknownRelease>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Release {
    minor: u32,
    patch: u32,
}

#[allow(missing_docs, reason = "each is its name")]
impl Release {
    pub const V1_29: Release = Release { minor: 29, patch: 4 };
    pub const V1_30: Release = Release { minor: 30, patch: 3 };
    pub const V1_31: Release = Release { minor: 31, patch: 4 };
    pub const V1_32: Release = Release { minor: 32, patch: 3 };
    pub const V1_33: Release = Release { minor: 33, patch: 4 };
    pub const V1_34: Release = Release { minor: 34, patch: 3 };
    pub const V1_35: Release = Release { minor: 35, patch: 6 };
    pub const V1_36: Release = Release { minor: 36, patch: 3 };
}

impl Release {
    /// Every release, the oldest first.
    pub const ALL: &[Release] = &[
        Release::V1_29,
        Release::V1_30,
        Release::V1_31,
        Release::V1_32,
        Release::V1_33,
        Release::V1_34,
        Release::V1_35,
        Release::V1_36,
    ];

    /// The one that is most like Kubernetes 1.`minor`.
    pub fn nearest(minor: u32) -> Release {
        Release::ALL.iter().copied().min_by_key(|release| release.minor.abs_diff(minor)).unwrap_or_default()
    }

    /// The patch release that was measured and is emulated, such as `1.34.3`.
    pub fn patch(self) -> String {
        format!("{self}.{}", self.patch)
    }

    /// Whether it behaves so.
    pub fn has(self, behaviour: Behaviour) -> bool {
        self >= behaviour.since()
    }

    /// All that it has.
    pub fn behaviours(self) -> Behaviours {
        Behaviour::ALL.iter().fold(Behaviours::NONE, |all, one| all.with(*one, self.has(*one)))
    }
}

/// 1.34, in every version of csilab.
impl Default for Release {
    fn default() -> Release {
        Release::V1_34
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("1.{}", self.minor))
    }
}

impl fmt::Debug for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The text names no [`Release`].
#[derive(Debug, thiserror::Error)]
#[error(
    "`{}` is not a release that can be emulated; they are {}",
    .0,
    Release::ALL.iter().map(Release::to_string).collect::<Vec<_>>().join(", ")
)]
pub struct UnknownRelease(String);

/// Takes `1.31`, `v1.31`, `1.31.4`, and what `kubectl version` prints, such as `v1.31.4-eks-2d5f260`.
impl FromStr for Release {
    type Err = UnknownRelease;

    fn from_str(text: &str) -> Result<Release, UnknownRelease> {
        let version = text.trim();
        let version = version.strip_prefix(['v', 'V']).unwrap_or(version);
        let is_patch = |rest: &str| rest.split(['-', '+']).next().is_some_and(|patch| patch.parse::<u32>().is_ok());
        let is_named = |release: &Release| {
            let rest = version.strip_prefix(&release.to_string());
            rest.is_some_and(|rest| rest.is_empty() || rest.strip_prefix('.').is_some_and(is_patch))
        };
        Release::ALL.iter().copied().find(is_named).ok_or_else(|| UnknownRelease(text.into()))
    }
}

impl TryFrom<String> for Release {
    type Error = UnknownRelease;

    fn try_from(text: String) -> Result<Release, UnknownRelease> {
        text.parse()
    }
}

impl From<Release> for String {
    fn from(release: Release) -> String {
        release.to_string()
    }
}

#[cfg(feature = "schema")]
impl schemars::JsonSchema for Release {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Release".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        let minors: Vec<_> = Release::ALL.iter().map(|release| release.minor.to_string()).collect();
        let pattern = format!(r"^v?1\.({})(\.\d+([-+].*)?)?$", minors.join("|"));
        schemars::json_schema!({"type": ["string", "number"], "pattern": pattern, "examples": Release::ALL})
    }
}

#[cfg(test)]
mod tests {
    use super::Release;

    #[test]
    fn a_release_is_read_as_people_and_kubectl_spell_it() {
        for text in ["1.30", "v1.30", "1.30.3", "1.30.14", " v1.30.4-eks-2d5f260", "v1.30.2+k3s1"] {
            assert_eq!(text.parse().ok(), Some(Release::V1_30), "{text}");
        }
        for text in ["1.3", "1.300", "1.28", "1.30.", "1.30.x", "1.30-1.31", "30", ""] {
            assert!(text.parse::<Release>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_release_outside_the_range_is_most_like_its_end() {
        assert_eq!([22, 31, u32::MAX].map(Release::nearest), [Release::V1_29, Release::V1_31, Release::V1_36]);
    }
}
