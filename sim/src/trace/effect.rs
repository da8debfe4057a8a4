//! What a fault outside gRPC does.

use std::fmt;

use strum::{Display, EnumString, IntoStaticStr};

use crate::host::Errno;

/// What a [fault](super::Record::Fault) did. It prints as the record's `effect`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Effect {
    /// A system call got this error.
    SystemCallFails(SystemCall, Errno),
    /// The API server refused a get.
    ApiReadFails,
    /// The API server refused a create, an update or a delete.
    ApiWriteFails,
    /// A cache began to get its news late.
    CacheLags,
    /// The kubelet was held at the pause point of this name.
    Pause(&'static str),
    /// A driver's helper program was held up.
    HelperStalls,
    /// A driver's helper program was made to exit with this status.
    HelperExits(u8),
}

impl fmt::Display for Effect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Effect::SystemCallFails(call, errno) => write!(f, "{call} fails with {errno:?}"),
            Effect::ApiReadFails => f.write_str("read fails"),
            Effect::ApiWriteFails => f.write_str("write fails"),
            Effect::CacheLags => f.write_str("the cache falls behind"),
            Effect::Pause(point) => write!(f, "pauses at {point}"),
            Effect::HelperStalls => f.write_str("a helper stalls"),
            Effect::HelperExits(status) => write!(f, "a helper exits with {status}"),
        }
    }
}

/// A system call that a fault can fail. It prints as Go names it in an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum SystemCall {
    /// Making a mount.
    Mount,
    /// Removing a mount.
    Umount,
    /// Making a directory.
    Mkdir,
    /// Removing a file or a directory.
    Remove,
    /// Opening a file to write it.
    Open,
    /// Making a symbolic link.
    Symlink,
    /// Reading the mount table.
    #[strum(serialize = "read the mount table")]
    ReadMountTable,
}
