//! Code that makes system calls of its own on a node: a real driver, in this process or in another.

use std::io;
use std::process::Command;
use std::sync::atomic::Ordering;

use tower::ServiceExt;

use super::{BASE, Host, PathError, Result};
use crate::Channel;
use crate::sandbox::Process;

/// A driver's own directories lie in `BASE/_…`. In a cluster its mounts there would stay inside its container.
pub(super) fn is_private(path: &str) -> bool {
    path.strip_prefix(BASE).is_some_and(|rest| rest.starts_with("/_"))
}

impl Host {
    /// Wraps a service, so that on a kernel host its own system calls see this node's mounts.
    pub fn serve(&self, service: Channel) -> Channel {
        self.admit_foreign_code().ok();
        let host = self.clone();
        Channel::new(tower::service_fn(move |request| {
            let (host, mut call) = (host.clone(), Box::pin(service.clone().oneshot(request)));
            std::future::poll_fn(move |context| {
                host.admit_foreign_code().ok();
                call.as_mut().poll(context).map(|response| response.inspect(|_| host.changes().notify()))
            })
        }))
    }

    /// Starts a [`Process::command`] on this node. It needs the kernel host.
    pub fn spawn(&self, command: Command) -> io::Result<Process> {
        self.admit_foreign_code().map_err(io::Error::other)?;
        Process::spawn(command, None)
    }

    /// Shows `source`, a directory of the run, at a path outside it, on this node alone. It needs the kernel host.
    ///
    /// Whatever the machine has at `target` is hidden, not changed. `target` cannot be directly below the root.
    pub fn graft(&self, source: &str, target: &str) -> Result<()> {
        self.look("mount", target, |backend| backend.graft(self.index, source, target))
    }

    /// Makes the directory `path` a shared mount, on this node alone. It needs the kernel host.
    ///
    /// What a process mounts below it in a copy of the node's mount namespace then shows on the node too.
    pub fn share(&self, path: &str) -> Result<()> {
        self.mkdir_all(path)?;
        self.look("mount", path, |backend| backend.share(self.index, path))
    }

    pub(super) fn admit_foreign_code(&self) -> Result<(), PathError> {
        self.look("enter", BASE, |backend| backend.enter(self.index))?;
        self.machine.foreign.store(true, Ordering::Relaxed);
        Ok(())
    }

    /// Whether mounts can be made that are not in the trace.
    #[doc(hidden)]
    pub fn has_foreign_mounts(&self) -> bool {
        self.machine.foreign.load(Ordering::Relaxed)
    }
}
