//! Rules that make API requests fail and caches fall behind.

use csilab_sim::trace::Actor;
use csilab_sim::{Span, Times};
use serde::{Deserialize, Serialize};

use super::Kind;

/// Makes requests to the API server fail. Reads from a cache are no requests.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ApiFault {
    /// The kind of object.
    pub kind: Kind,
    /// Only reads, or only writes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verb: Option<Verb>,
    /// Only requests of this component.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<Actor>,
    /// Only requests of this node's kubelet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    /// How many matching requests to let through first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skip: Option<u32>,
    /// How many requests fail; one by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub times: Option<Times>,
    /// The error's text; `injected fault` by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

impl ApiFault {
    /// Fails the next request about `kind`.
    pub fn new(kind: Kind) -> ApiFault {
        ApiFault { kind, verb: None, by: None, node: None, skip: None, times: None, message: None }
    }
}

/// The two classes of API request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub enum Verb {
    /// A get.
    Read,
    /// A create, update or delete.
    Write,
}

/// Holds back what caches of one kind learn, until the rule is cleared.
///
/// A cache that starts meanwhile gets its first list late too, so it has not synced.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct CacheFault {
    /// The kind of object.
    pub kind: Kind,
    /// Only the caches of this component.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<Actor>,
    /// Only the caches of this node's kubelet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    /// How late each change arrives.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delay: Option<Span>,
    /// The gate at which changes wait.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold: Option<String>,
}

impl CacheFault {
    /// A rule for every cache of `kind`, with no effect yet.
    pub fn new(kind: Kind) -> CacheFault {
        CacheFault { kind, by: None, node: None, delay: None, hold: None }
    }
}
