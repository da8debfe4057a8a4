//! The files, mounts and sockets of the emulated nodes, on the kernel or in memory.
//!
//! All nodes share one filesystem under [`BASE`], and each has a mount table of its own. Both kinds of host give the
//! same results, errors included. Paths are absolute, and mount points are named without links.
//!
//! ```
//! use csilab_sim::host::{Errno, HostKind, Hosts};
//!
//! let hosts = Hosts::new(&csilab_sim::Sim::new(0, []), HostKind::Memory, &["node-1".into()])?;
//! let host = hosts.node("node-1").unwrap();
//! host.mkdir_all("/run/csilab/volume")?;
//! host.mkdir_all("/run/csilab/target")?;
//! host.bind("/run/csilab/volume", "/run/csilab/target", true)?;
//! assert_eq!(host.write("/run/csilab/target/file", b"x").unwrap_err().errno, Errno::EROFS);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[cfg(target_os = "linux")]
mod answers;
mod backend;
mod disks;
mod emulated;
mod errno;
mod fault;
mod files;
mod foreign;
mod hang;
#[cfg(target_os = "linux")]
mod image;
mod index;
#[cfg(target_os = "linux")]
mod kernel;
#[cfg(target_os = "linux")]
mod loops;
mod memory;
mod mounts;
#[cfg(all(target_os = "linux", feature = "realcluster"))]
mod real;
mod trail;
mod view;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

pub use backend::{FileId, FileKind, Filesystem, MountInfo, Stat};
pub use emulated::Ownership;
pub use errno::{Errno, IfExists, PathError};
pub use fault::{HostFault, HostOp};
#[cfg(target_os = "linux")]
pub(crate) use kernel::parse_mountinfo;
pub use view::{OpenFile, View};

use self::backend::Backend;
use self::emulated::Emulated;
use self::hang::Hangs;
use self::index::MountIndex;
use crate::lock::Mutex;
pub use crate::sandbox::BASE;
use crate::sandbox::SandboxError;
use crate::trace::{Actor, Effect, SystemCall};
use crate::{RuleCount, Rules, Signal, Sim, Sockets};

type Result<T, E = PathError> = std::result::Result<T, E>;

/// Whether `path` is `directory` or lies below it.
pub fn is_within(path: &str, directory: &str) -> bool {
    path.strip_prefix(directory).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// `path` without its last element.
pub fn parent(path: &str) -> &str {
    &path[..memchr::memrchr(b'/', path.as_bytes()).unwrap_or(0)]
}

/// What `path.split('/')` gives, but sooner.
#[doc(hidden)]
pub fn names_in(path: &str) -> impl Iterator<Item = &str> {
    let mut start = 0;
    let ends = memchr::memchr_iter(b'/', path.as_bytes()).chain([path.len()]);
    ends.map(move |end| &path[std::mem::replace(&mut start, end + 1)..end])
}

/// Where files and mounts live.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum HostKind {
    /// In a private tmpfs, with real bind mounts. Works only on the thread of [`sandbox::run`](crate::sandbox::run).
    Kernel,
    /// In a model of them.
    Memory,
}

/// The nodes of one run.
#[derive(Clone)]
pub struct Hosts(Arc<Shared>);

struct Shared {
    sim: Sim,
    backend: Mutex<Box<dyn Backend>>,
    emulated: Mutex<Emulated>,
    faults: Rules<HostFault>,
    nodes: Vec<HostNode>,
    /// Whether mounts can be made that the index does not hear of.
    foreign: AtomicBool,
}

#[derive(Default)]
struct HostNode {
    name: String,
    mounts: Mutex<MountIndex>,
    hangs: Hangs,
    sockets: Sockets,
    changes: Signal,
}

impl Hosts {
    /// Makes an empty [`BASE`] and one mount table for each named node.
    pub fn new(sim: &Sim, kind: HostKind, nodes: &[String]) -> Result<Hosts, SandboxError> {
        let backend: Box<dyn Backend> = match kind {
            HostKind::Memory => Box::new(memory::Memory::new(nodes.len())),
            #[cfg(target_os = "linux")]
            HostKind::Kernel => Box::new(kernel::Kernel::new(nodes.len())?),
            #[cfg(not(target_os = "linux"))]
            HostKind::Kernel => return Err(SandboxError::NotLinux),
        };
        Ok(Hosts(Arc::new(Shared {
            sim: sim.clone(),
            backend: Mutex::new(backend),
            emulated: Mutex::default(),
            faults: Rules::default(),
            foreign: AtomicBool::new(false),
            nodes: nodes.iter().map(|name| HostNode { name: name.clone(), ..HostNode::default() }).collect(),
        })))
    }

    /// Promises that nothing but these hosts will touch their files and mounts, which spares the kernel some work.
    #[doc(hidden)]
    pub fn assume_undisturbed(&self) {
        self.0.backend.lock().assume_undisturbed();
    }

    /// The node of that name, for the scenario's own use.
    pub fn node(&self, name: &str) -> Option<Host> {
        self.nodes().find(|host| host.name() == name)
    }

    /// Every node, in the order given.
    pub fn nodes(&self) -> impl Iterator<Item = Host> {
        (0..self.0.nodes.len()).map(|index| Host { machine: self.0.clone(), index, actor: Actor::Scenario })
    }

    /// Appends a fault rule.
    pub fn add_fault(&self, fault: HostFault) {
        self.add_counted_fault(fault, RuleCount::default());
    }

    /// The same, and keeps `count` up to date.
    pub fn add_counted_fault(&self, fault: HostFault, count: RuleCount) {
        self.0.faults.add_counted(fault.clone(), fault.skip, fault.times, count);
    }

    /// Removes every fault rule.
    pub fn clear_faults(&self) {
        self.0.faults.clear();
    }
}

/// One node's files, mounts and sockets, as one process sees them.
#[derive(Clone)]
pub struct Host {
    machine: Arc<Shared>,
    index: usize,
    actor: Actor,
}

impl Host {
    /// The same node for another process, whose name the trace and fault rules use.
    pub fn for_actor(&self, actor: Actor) -> Host {
        Host { actor, ..self.clone() }
    }

    /// The node's name.
    pub fn name(&self) -> &str {
        &self.node().name
    }

    /// The node's socket files.
    pub fn sockets(&self) -> &Sockets {
        &self.node().sockets
    }

    /// Notified when a call that failed here might now succeed: after each change, and after each injected fault.
    pub fn changes(&self) -> &Signal {
        &self.node().changes
    }

    fn node(&self) -> &HostNode {
        &self.machine.nodes[self.index]
    }

    /// Runs a system call that looks at `path`. `name` is what Go would call it in an error.
    fn look<T>(
        &self,
        name: &'static str,
        path: &str,
        call: impl FnOnce(&mut dyn Backend) -> Result<T, Errno>,
    ) -> Result<T> {
        let reachable = self.node().mounts.lock().check_reachable(path);
        reachable
            .and_then(|()| call(&mut **self.machine.backend.lock()))
            .map_err(|errno| PathError::new(name, path, errno))
    }

    /// Runs a system call that changes `path`, unless a fault rule fails it.
    fn change(
        &self,
        (op, name): (HostOp, SystemCall),
        path: &str,
        call: impl FnOnce(&mut dyn Backend) -> Result<(), Errno>,
    ) -> Result<()> {
        self.inject(op, name, path)?;
        self.look(name.into(), path, call)?;
        self.changes().notify();
        Ok(())
    }

    fn inject(&self, op: HostOp, name: SystemCall, path: &str) -> Result<()> {
        let applies =
            |fault: &HostFault| self.actor != Actor::Scenario && fault.matches(op, path, self.actor, self.name());
        let Some(HostFault { errno, .. }) = self.machine.faults.take(applies) else { return Ok(()) };
        let (node, effect) = (Some(self.name().into()), Effect::SystemCallFails(name, errno));
        self.machine.sim.trace().record_fault(node, self.actor, path.into(), effect);
        self.changes().notify();
        Err(PathError::new(name.into(), path, errno))
    }
}
