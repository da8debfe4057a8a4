//! Code that makes system calls of its own on a node: a real driver, in this process or in another.

use std::io;
use std::process::Command;
use std::sync::atomic::Ordering;

use tower::ServiceExt;

use super::{BASE, Host, PathError, Result};
use crate::Channel;
use crate::sandbox::Process;
use crate::sandbox::confinement::Confinement;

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
        self.spawn_confined(command, Confinement::default())
    }

    #[doc(hidden)]
    pub fn spawn_confined(&self, command: Command, confinement: Confinement) -> io::Result<Process> {
        self.admit_foreign_code().map_err(io::Error::other)?;
        Process::spawn(command, None, confinement)
    }

    /// Makes those of these mounts read-only that `process` has made so. Only the mount itself passes, not a remount.
    #[cfg(target_os = "linux")]
    #[doc(hidden)]
    pub fn follow_remounts(&self, process: &Process, mounts: &mut [super::MountInfo]) {
        use rustix::mount::{MountFlags, mount_remount};

        if mounts.iter().all(|mount| mount.read_only) || self.admit_foreign_code().is_err() {
            return;
        }
        let table = crate::sandbox::read_proc(&format!("{}/mountinfo", process.id())).unwrap_or_default();
        let theirs: Vec<_> = table.lines().filter_map(super::parse_mountinfo).collect();
        for mount in mounts.iter_mut().filter(|mount| !mount.read_only) {
            let is_read_only = theirs.iter().rfind(|their| their.point == mount.point).is_some_and(|it| it.read_only);
            mount.read_only =
                is_read_only && mount_remount(&mount.point, MountFlags::BIND | MountFlags::RDONLY, "").is_ok();
        }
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
