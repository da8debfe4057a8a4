//! Nodes on which a real kubelet runs. Their devices and file ownership are the kernel's own.

use std::io;
use std::process::Command;
use std::sync::Arc;

use super::{Errno, FileKind, Host, HostOp, Hosts, Result, View, parent};
use crate::Signal;
use crate::sandbox::{Bind, Process, TrappedCall, Verdict};
use crate::trace::SystemCall;

impl Hosts {
    /// Stops emulating. From now on `make_device` makes each block device, at the path that it is given.
    pub fn make_real(&self, make_device: impl Fn(&str) -> io::Result<()> + Send + Sync + 'static) {
        self.0.emulated.lock().make_device = Some(Arc::new(make_device));
    }
}

impl Host {
    /// Like [`Host::spawn`], but in a copy of the node's mount namespace, with its own `/proc` and these binds.
    ///
    /// Only the mounts in [shared](Host::share) directories pass between the two.
    pub fn spawn_contained(&self, command: Command, binds: &[Bind]) -> io::Result<Process> {
        self.admit_foreign_code().map_err(io::Error::other)?;
        Process::spawn(command, Some(binds.to_vec()), Default::default())
    }

    /// Takes a view of what `process` has at `path`.
    pub fn view_inside(&self, process: &Process, path: &str) -> Result<View> {
        let inside = format!("{}/root{path}", process.id());
        Ok(View::new(self, self.look("open", path, |backend| backend.open_in_proc(&inside))?, false))
    }

    /// What a mount that hangs or is stale makes of a call of another process.
    pub fn answer_for(&self, call: &TrappedCall) -> Verdict {
        let asked = if call.asks_the_file { &call.path } else { parent(&call.path) };
        if self.is_hung(asked) {
            return Verdict::Wait;
        } else if call.op == Some(HostOp::Unmount) {
            return Verdict::Proceed;
        }
        self.forget_lost_stale_mounts();
        self.node().mounts.lock().check_reachable(asked).map_or_else(Verdict::Fail, |()| Verdict::Proceed)
    }

    /// Notified when a filesystem answers again.
    pub fn resumptions(&self) -> &Signal {
        &self.node().hangs.ended
    }

    /// The index does not hear of the unmounts of another process.
    pub fn forget_lost_stale_mounts(&self) {
        let stale = self.node().mounts.lock().stale_points();
        let Some(Ok(table)) = (!stale.is_empty()).then(|| self.real_table()) else { return };
        for point in stale.iter().filter(|point| !table.iter().any(|row| row.point == **point)) {
            self.node().mounts.lock().unmounted(point);
        }
    }

    /// The error that a fault rule has for a system call which another process is about to make.
    pub fn fault_for(&self, op: HostOp, path: &str) -> Option<Errno> {
        // Go removes a path by trying both calls, and only the one that fits can take effect.
        let is_directory = || self.lstat(path).ok().map(|stat| stat.kind == FileKind::Directory);
        let call = match op {
            HostOp::Rmdir | HostOp::Unlink if is_directory()? != (op == HostOp::Rmdir) => return None,
            HostOp::Rmdir | HostOp::Unlink => SystemCall::Remove,
            HostOp::Mount => SystemCall::Mount,
            HostOp::Unmount => SystemCall::Umount,
            HostOp::Mkdir => SystemCall::Mkdir,
            HostOp::Write => SystemCall::Open,
            HostOp::ReadMountTable => SystemCall::ReadMountTable,
        };
        self.inject(op, call, path).err().map(|error| error.errno)
    }
}
