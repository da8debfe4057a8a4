//! Namespaces that keep a run's mounts and files away from the machine, with no need for root.
//!
//! A run's thread takes a private copy of the mount table, with a tmpfs of its own at [`BASE`].
//! The kernel frees both when the last thread that uses them ends, so nothing is left even after `kill -9`.
//! The sandbox keeps tests tidy; it is no defence against hostile code.

#[doc(hidden)]
pub mod confinement;
#[cfg(target_os = "linux")]
mod container;
#[cfg(target_os = "linux")]
mod image;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
mod loops;
#[cfg(all(target_os = "linux", feature = "realcluster"))]
mod member;
#[cfg_attr(not(target_os = "linux"), path = "no_network.rs")]
mod network;
mod process;
#[cfg(all(target_os = "linux", feature = "realcluster"))]
mod trap;

use std::io;
use std::process::{Command, Stdio};

#[cfg(target_os = "linux")]
#[doc(hidden)]
pub use linux::read_proc;
#[cfg(target_os = "linux")]
pub(crate) use linux::{Namespaces, ThreadBound, make_mount_point, open_proc};
#[cfg(target_os = "linux")]
pub(crate) use loops::{Attachment, LoopDevices};
pub use network::Network;
pub use process::Process;
#[cfg(all(target_os = "linux", feature = "realcluster"))]
pub use {
    member::Member,
    network::leave_the_network,
    process::Bind,
    trap::{Scope, Trap, TrappedCall, Verdict},
};

/// The directory that holds everything of a run, on every machine.
pub const BASE: &str = "/run/csilab";

/// Set in the child that [`with_real_mounts`] starts.
const CHILD_MARKER: &str = "CSILAB_SANDBOXED_TEST";

/// Why real mounts are not to be had.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SandboxError {
    /// Mount namespaces are a feature of Linux.
    #[error("real mounts need Linux")]
    NotLinux,
    /// A kernel host was asked for outside [`run`].
    #[error("a kernel host can only be made on the thread of `sandbox::run`")]
    OutsideSandbox,
    /// The machine refused a step.
    #[error("cannot {action}: {source}{}", hint.map(|hint| format!("; {hint}")).unwrap_or_default())]
    Refused {
        /// What was tried.
        action: &'static str,
        /// The machine's answer.
        source: io::Error,
        /// The likely cause or cure.
        hint: Option<&'static str>,
    },
}

#[cfg(target_os = "linux")]
fn refused<E: Into<io::Error>>(action: &'static str) -> impl FnOnce(E) -> SandboxError {
    move |error| SandboxError::Refused { action, source: error.into(), hint: None }
}

/// Gives this process the right to make sandboxes, by entering a user namespace unless it has that right already.
///
/// The kernel allows this only while the process has one thread, so call it first thing in `main`.
pub fn enter() -> Result<(), SandboxError> {
    #[cfg(target_os = "linux")]
    return linux::enter_user_namespace().and_then(|()| run(linux::self_test)?);
    #[cfg(not(target_os = "linux"))]
    Err(SandboxError::NotLinux)
}

/// Runs `work` on a new thread inside a new sandbox, where [`HostKind::Kernel`](crate::host::HostKind) works.
///
/// The thread has a descriptor table of its own, so `work` must not hand out files or sockets that it opens.
pub fn run<T: Send>(work: impl FnOnce() -> T + Send) -> Result<T, SandboxError> {
    #[cfg(target_os = "linux")]
    return linux::run(work);
    #[cfg(not(target_os = "linux"))]
    {
        let _ = work;
        Err(SandboxError::NotLinux)
    }
}

/// Like [`run`], but without the machine's files and mounts, which every kernel host would have to copy and list.
///
/// It suits `work` that makes many hosts and starts no program. Where the machine forbids it, this is [`run`].
pub fn run_bare<T: Send>(work: impl FnOnce() -> T + Send) -> Result<T, SandboxError> {
    run(|| {
        #[cfg(target_os = "linux")]
        linux::leave_the_machine()?;
        Ok(work())
    })?
}

/// Runs the body of a `#[test]` in a process that may make sandboxes, without root.
///
/// A test binary has threads before any test starts, which is too late for [`enter`]. So, unless the process has the
/// right already, this runs that one test again in a child that starts inside a user namespace.
///
/// ```no_run
/// use csilab_sim::sandbox;
///
/// // The whole body of a #[test] function:
/// sandbox::with_real_mounts(|| {
///     assert!(sandbox::run(|| std::path::Path::new("/run/csilab").is_dir()).unwrap());
/// });
/// ```
///
/// # Panics
///
/// If the test fails, if the machine forbids user namespaces, or if this is not a test's own thread.
pub fn with_real_mounts(test: impl FnOnce()) {
    #[cfg(target_os = "linux")]
    if linux::is_privileged() || std::env::var_os(CHILD_MARKER).is_some() {
        return test();
    }
    let thread = std::thread::current();
    let name = thread.name().filter(|name| *name != "main").expect("with_real_mounts must be called from a #[test]");
    let mut child = Command::new(std::env::current_exe().expect("a test binary has a path"));
    child.args([name, "--exact", "--include-ignored", "--nocapture", "--color=never"]);
    child.env(CHILD_MARKER, "1").stdin(Stdio::null());
    #[cfg(target_os = "linux")]
    let output = linux::output_in_user_namespace(child);
    #[cfg(not(target_os = "linux"))]
    let output: Result<std::process::Output, _> = {
        let _ = test;
        Err(SandboxError::NotLinux)
    };
    let output = output.unwrap_or_else(|error| panic!("this test needs real mounts: {error}"));
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    print!("{stdout}");
    eprint!("{stderr}");
    assert!(output.status.success(), "`{name}` failed in its user namespace");
    assert!(stdout.contains("running 1 test"), "the child found no test named `{name}`");
}
