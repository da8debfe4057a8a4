//! Gives each run a thread on which it may block and, on the kernel, mount.

use std::cell::Cell;

use csilab_sim::host::HostKind;
use csilab_sim::sandbox;

use super::{Mounts, Player, StartError};

thread_local! {
    /// Whether this thread is in a sandbox that serves one run after another.
    static IS_WORKER: Cell<bool> = const { Cell::new(false) };
}

impl Player {
    fn starts_programs(&self) -> bool {
        self.driver.process().is_some() || self.real_release().is_some()
    }

    /// Whether its runs can follow each other on one sandboxed thread. Each still gets namespaces and a tmpfs anew.
    pub(crate) fn shares_a_sandbox(&self) -> bool {
        self.mounts == Mounts::Kernel && !self.starts_programs()
    }

    /// Runs `work`, which makes many runs, so that they need no thread each. It cannot see the user's files.
    pub(crate) fn as_worker(&self, work: impl FnOnce() + Send) {
        let mut work = Some(work);
        if self.shares_a_sandbox() {
            // If there is no sandbox to be had, the first run will say why.
            _ = sandbox::run_bare(|| (IS_WORKER.set(true), work.take().map(|work| work())));
        }
        work.into_iter().for_each(|work| work());
    }

    pub(super) fn on_run_thread<T: Send>(
        &self,
        mut work: impl FnMut(HostKind) -> Result<T, StartError> + Send,
    ) -> Result<T, StartError> {
        if self.starts_programs() {
            // The first runtime with I/O makes a socket that all later ones share. A sandbox has its own descriptors.
            let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build();
            runtime.map_err(StartError::set_up)?.shutdown_background();
            let _turn = self.driver.process().map(|driver| driver.take_turn(self.api_release())).transpose()?;
            return sandbox::run(|| work(HostKind::Kernel))?;
        } else if self.shares_a_sandbox() && IS_WORKER.get() {
            return work(HostKind::Kernel);
        } else if self.mounts != Mounts::Memory {
            match sandbox::run(|| work(HostKind::Kernel)).map_err(StartError::from).flatten() {
                Err(StartError::Sandbox(_)) if self.mounts == Mounts::Auto => {}
                result => return result,
            }
        }
        if tokio::runtime::Handle::try_current().is_err() {
            return work(HostKind::Memory);
        }
        let finished = std::thread::scope(|scope| scope.spawn(|| work(HostKind::Memory)).join());
        finished.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
