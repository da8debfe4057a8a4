//! Rules that make system calls fail.

use serde::{Deserialize, Serialize};

use super::Errno;
use crate::Times;
use crate::trace::Actor;

/// Makes a system call of the kubelet or the mock driver fail.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct HostFault {
    /// The kind of call.
    pub op: HostOp,
    /// The error that it gets.
    pub errno: Errno,
    /// Only where the path contains this text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// Only calls of this process.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<Actor>,
    /// Only on this node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    /// How many matching calls to let through first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skip: Option<u32>,
    /// How many calls fail; one by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub times: Option<Times>,
}

impl HostFault {
    /// Fails the next `op` with `errno`.
    pub fn new(op: HostOp, errno: Errno) -> HostFault {
        HostFault { op, errno, path: None, by: None, node: None, skip: None, times: None }
    }

    pub(super) fn matches(&self, op: HostOp, path: &str, by: Actor, node: &str) -> bool {
        self.op == op
            && self.path.as_ref().is_none_or(|part| path.contains(part))
            && self.by.is_none_or(|actor| actor == by)
            && self.node.as_ref().is_none_or(|name| name == node)
    }
}

/// The system calls that a [`HostFault`] can fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum HostOp {
    /// Making a mount.
    Mount,
    /// Removing a mount.
    Unmount,
    /// Making a directory.
    Mkdir,
    /// Removing a directory.
    Rmdir,
    /// Creating or writing a file.
    Write,
    /// Removing a file.
    Unlink,
    /// Reading the mount table.
    ReadMountTable,
}
