//! System call errors, with the texts that Go prints on Linux.

use std::fmt;

use serde::{Deserialize, Serialize};

macro_rules! errnos {
    ($($name:ident = $rustix:ident, $text:literal;)*) => {
        /// Why a system call failed. It is the same on every platform, so traces are too.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
        #[non_exhaustive]
        pub enum Errno {
            $(#[doc = $text] $name,)*
            /// Any other error, by its number.
            #[serde(skip)]
            Other(i32),
        }

        impl fmt::Display for Errno {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self {
                    $(Errno::$name => f.write_str($text),)*
                    Errno::Other(number) => write!(f, "errno {number}"),
                }
            }
        }

        impl Errno {
            #[cfg(target_os = "linux")]
            pub(crate) fn from_os(errno: rustix::io::Errno) -> Errno {
                match errno {
                    $(rustix::io::Errno::$rustix => Errno::$name,)*
                    other => Errno::Other(other.raw_os_error()),
                }
            }

            #[cfg(all(target_os = "linux", feature = "realcluster"))]
            pub(crate) fn to_os(self) -> i32 {
                match self {
                    $(Errno::$name => rustix::io::Errno::$rustix.raw_os_error(),)*
                    Errno::Other(number) => number,
                }
            }
        }
    };
}

errnos! {
    EACCES = ACCESS, "permission denied";
    EAGAIN = AGAIN, "resource temporarily unavailable";
    EBUSY = BUSY, "device or resource busy";
    ECONNREFUSED = CONNREFUSED, "connection refused";
    EDQUOT = DQUOT, "disk quota exceeded";
    EEXIST = EXIST, "file exists";
    EHOSTDOWN = HOSTDOWN, "host is down";
    EINTR = INTR, "interrupted system call";
    EINVAL = INVAL, "invalid argument";
    EIO = IO, "input/output error";
    EISDIR = ISDIR, "is a directory";
    ELOOP = LOOP, "too many levels of symbolic links";
    EMFILE = MFILE, "too many open files";
    ENAMETOOLONG = NAMETOOLONG, "file name too long";
    ENODEV = NODEV, "no such device";
    ENOENT = NOENT, "no such file or directory";
    ENOMEM = NOMEM, "cannot allocate memory";
    ENOSPC = NOSPC, "no space left on device";
    ENOSYS = NOSYS, "function not implemented";
    ENOTBLK = NOTBLK, "block device required";
    ENOTCONN = NOTCONN, "transport endpoint is not connected";
    ENOTDIR = NOTDIR, "not a directory";
    ENOTEMPTY = NOTEMPTY, "directory not empty";
    EPERM = PERM, "operation not permitted";
    EROFS = ROFS, "read-only file system";
    ESTALE = STALE, "stale file handle";
    ETIMEDOUT = TIMEDOUT, "connection timed out";
    EXDEV = XDEV, "invalid cross-device link";
}

impl Errno {
    /// Whether Kubernetes reads this error on a path as a mount whose server has gone.
    pub fn is_corrupted_mount(self) -> bool {
        use Errno::*;
        matches!(self, ENOTCONN | ESTALE | EIO | EACCES | EHOSTDOWN | EAGAIN | ENODEV)
    }
}

/// A failed operation on a path. It prints as Go's `PathError` does, which is the text in a pod's events.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{op} {path}: {errno}")]
#[non_exhaustive]
pub struct PathError {
    /// The operation, such as `mkdir`.
    pub op: &'static str,
    /// The path that it was given.
    pub path: String,
    /// Why it failed.
    pub errno: Errno,
}

impl PathError {
    /// A failure of `op` on `path`.
    pub fn new(op: &'static str, path: &str, errno: Errno) -> PathError {
        PathError { op, path: path.into(), errno }
    }
}

/// For operations to which a missing path is no error.
pub trait IfExists<T> {
    /// Turns `ENOENT` into `Ok(None)`.
    fn if_exists(self) -> Result<Option<T>, PathError>;
}

impl<T> IfExists<T> for Result<T, PathError> {
    fn if_exists(self) -> Result<Option<T>, PathError> {
        match self {
            Err(error) if error.errno == Errno::ENOENT => Ok(None),
            other => other.map(Some),
        }
    }
}
