//! A program that is started later, among the processes of another.

use std::io;
use std::process::{Child, Command, ExitStatus};

use rustix::thread::{LinkNameSpaceType, UnshareFlags, move_into_link_name_space};

use super::linux::{open_proc, unshare};
use super::network::on_another_thread;
use super::{Process, Scope, Trap};

/// A program in the mount and PID namespaces of a [`Process`]. Dropping it kills it, but not its children.
///
/// Drop it before that process, whose end waits until every member has been reaped.
#[derive(Debug)]
pub struct Member(Child);

impl Process {
    /// Starts `command` in this one's namespaces, and with a trap if that is wanted.
    pub fn spawn_member(&self, mut command: Command, trap: Option<Scope>) -> io::Result<(Member, Option<Trap>)> {
        // Left to the spawn, this open would wait in a trap that nobody serves yet.
        command.stdin(std::fs::File::open("/dev/null")?);
        let spawn = || {
            unshare(UnshareFlags::FS)?;
            for (name, kind) in [("pid", LinkNameSpaceType::ProcessID), ("mnt", LinkNameSpaceType::Mount)] {
                move_into_link_name_space(
                    std::os::fd::AsFd::as_fd(&open_proc(&format!("{}/ns/{name}", self.id()))?),
                    Some(kind),
                )?;
            }
            let trap = trap.map(Trap::set).transpose()?;
            // Out of the terminal's reach, so that Ctrl-C stops csilab first.
            Ok((Member(std::os::unix::process::CommandExt::process_group(&mut command, 0).spawn()?), trap))
        };
        on_another_thread(spawn)
    }
}

impl Member {
    /// How it ended, if it has.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.0.try_wait().ok().flatten()
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}
