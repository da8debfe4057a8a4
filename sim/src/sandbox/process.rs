//! A program that runs on a node, in a PID namespace of its own, so that nothing it starts can outlive it.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::io;
use std::process::{Child, Command, ExitStatus};
use std::sync::mpsc;

use super::confinement::Confinement;

/// A program and all its descendants. Dropping it kills them, and so does the death of this process.
#[derive(Debug)]
pub struct Process {
    child: Child,
    /// The kernel kills the child when the thread that started it ends, which it does when this is dropped.
    _keeper: mpsc::Sender<()>,
}

/// A bind mount that only one process and its descendants see.
#[derive(Clone, Debug)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub struct Bind {
    /// What is mounted.
    pub source: CString,
    /// Where.
    pub target: CString,
    /// Whether it refuses writes.
    pub read_only: bool,
}

impl Process {
    /// A command for [`Host::spawn`](crate::Host::spawn).
    ///
    /// The first process of a namespace ignores the signals that it sends itself, and must reap orphans. So a shell
    /// takes that place, and the program is its child.
    pub fn command(words: &[String]) -> Command {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", r#""$@"; exit $?"#, "csilab"]).args(words);
        command
    }

    #[cfg(target_os = "linux")]
    pub(crate) fn spawn(command: Command, binds: Option<Vec<Bind>>, confinement: Confinement) -> io::Result<Process> {
        let ((keeper, dropped), (started, outcome)) = (mpsc::channel::<()>(), mpsc::channel());
        std::thread::Builder::new().spawn(move || {
            started.send(super::linux::spawn_in_pid_namespace(command, binds, confinement)).ok();
            dropped.recv().ok();
        })?;
        Ok(Process { child: outcome.recv().map_err(io::Error::other)??, _keeper: keeper })
    }

    #[cfg(not(target_os = "linux"))]
    pub(crate) fn spawn(_: Command, _: Option<Vec<Bind>>, _: Confinement) -> io::Result<Process> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// That of its first process, on the machine.
    #[doc(hidden)]
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// How it ended, if it has. A status above 128 means that signal less 128.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().ok().flatten()
    }

    /// The command line of each live process in it, by its ID on the machine.
    pub fn members(&self) -> BTreeMap<u32, String> {
        #[cfg(target_os = "linux")]
        return members_of(self.child.id()).unwrap_or_default();
        #[cfg(not(target_os = "linux"))]
        BTreeMap::new()
    }
}

#[cfg(target_os = "linux")]
fn members_of(first: u32) -> io::Result<BTreeMap<u32, String>> {
    use super::linux::{open_proc, read_proc};

    let ids = rustix::fs::Dir::new(open_proc(".")?)?
        .flatten()
        .filter_map(|entry| entry.file_name().to_str().ok()?.parse().ok());
    let live_parent = |id: u32| {
        // The name in parentheses may hold anything, so the fields are counted from its end.
        let stat = read_proc(&format!("{id}/stat")).ok()?;
        let mut fields = stat.rsplit_once(") ")?.1.split(' ');
        fields.next().filter(|state| *state != "Z").and(fields.next()?.parse().ok()).map(|parent| (id, parent))
    };
    let parents: BTreeMap<u32, u32> = ids.filter_map(live_parent).collect();
    let descends = |id: &&u32| {
        std::iter::successors(parents.get(id), |id| parents.get(id)).take(parents.len()).any(|id| *id == first)
    };
    let describe = |id: &u32| {
        (*id, read_proc(&format!("{id}/cmdline")).unwrap_or_default().replace('\0', " ").trim_end().to_owned())
    };
    Ok(parents.keys().filter(descends).map(describe).collect())
}

impl Drop for Process {
    fn drop(&mut self) {
        // The first process is reaped only when its whole namespace is dead.
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}
