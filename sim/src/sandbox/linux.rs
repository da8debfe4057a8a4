//! The system calls behind the sandbox. With the trap and the loop devices, this is the only `unsafe` code in the project.

#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Output};
use std::sync::Arc;
use std::thread::{self, ThreadId};
use std::{fs, io};

use parking_lot::Mutex;
use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, StatxAttributes, StatxFlags};
use rustix::mount::{self, MountFlags, MountPropagationFlags, OpenTreeFlags, UnmountFlags};
use rustix::process::{Resource, Rlimit};
use rustix::thread::{CapabilitySet, CapabilitySets, LinkNameSpaceType, UnshareFlags};

use super::confinement::Confinement;
use super::process::Bind;
use super::{BASE, SandboxError, container, refused};

static TEMPLATE: Mutex<Option<Arc<Template>>> = Mutex::new(None);

struct Template {
    /// What each sandbox starts as a copy of: the machine's mounts, and an empty [`BASE`].
    namespace: OwnedFd,
    proc: OwnedFd,
}

thread_local! {
    /// In a sandbox, the namespace that each host's own are copies of.
    static ORIGIN: RefCell<Option<OwnedFd>> = const { RefCell::new(None) };
}

pub(super) fn is_privileged() -> bool {
    rustix::thread::capabilities(None).is_ok_and(|sets| sets.permitted.contains(CapabilitySet::SYS_ADMIN))
}

/// Unshares namespaces and the root directory, but never the descriptor table.
pub(super) fn unshare(flags: UnshareFlags) -> rustix::io::Result<()> {
    // SAFETY: only `FILES` can invalidate descriptors, and it is taken out.
    unsafe { rustix::thread::unshare_unsafe(flags - UnshareFlags::FILES) }
}

/// The ID maps that make the caller root inside a new user namespace.
struct IdMaps([(&'static std::ffi::CStr, String); 3]);

impl IdMaps {
    fn of_caller() -> IdMaps {
        IdMaps([
            (c"/proc/self/setgroups", "deny".into()),
            (c"/proc/self/uid_map", format!("0 {} 1", rustix::process::geteuid().as_raw())),
            (c"/proc/self/gid_map", format!("0 {} 1", rustix::process::getegid().as_raw())),
        ])
    }

    /// Neither allocates nor locks, so it may run between `fork` and `exec`.
    fn enter(&self) -> io::Result<()> {
        unshare(UnshareFlags::NEWUSER)?;
        for (path, content) in &self.0 {
            rustix::io::write(
                rustix::fs::open(*path, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?,
                content.as_bytes(),
            )?;
        }
        Ok(())
    }
}

fn no_namespace(action: &'static str, source: io::Error) -> SandboxError {
    let setting = |name: &str| fs::read_to_string(format!("/proc/sys/{name}")).unwrap_or_default().trim().to_owned();
    let hint = if setting("kernel/apparmor_restrict_unprivileged_userns") == "1" {
        "AppArmor forbids it (sysctl kernel.apparmor_restrict_unprivileged_userns=0 allows it)"
    } else if setting("user/max_user_namespaces") == "0" {
        "the sysctl user.max_user_namespaces is 0"
    } else if setting("kernel/unprivileged_userns_clone") == "0" {
        "the sysctl kernel.unprivileged_userns_clone is 0"
    } else if source.kind() == io::ErrorKind::InvalidInput {
        "the process already has a second thread"
    } else {
        "a container's seccomp profile may forbid namespaces"
    };
    SandboxError::Refused { action, source, hint: Some(hint) }
}

pub(super) fn enter_user_namespace() -> Result<(), SandboxError> {
    if is_privileged() {
        return Ok(());
    }
    IdMaps::of_caller().enter().map_err(|error| no_namespace("enter a user namespace", error))?;
    // Outside the sandboxes the process should have the user's rights: it must not write to a read-only directory.
    set_effective(|_| CapabilitySet::empty()).map_err(refused("drop capabilities"))
}

fn set_effective(choose: impl FnOnce(CapabilitySet) -> CapabilitySet) -> rustix::io::Result<()> {
    let sets = rustix::thread::capabilities(None)?;
    rustix::thread::set_capabilities(None, CapabilitySets { effective: choose(sets.permitted), ..sets })
}

pub(super) fn output_in_user_namespace(mut command: Command) -> Result<Output, SandboxError> {
    let maps = IdMaps::of_caller();
    // SAFETY: `IdMaps::enter` makes only async-signal-safe system calls, on memory that was prepared before the fork.
    unsafe { command.pre_exec(move || maps.enter()) };
    command.output().map_err(|error| no_namespace("enter a user namespace", error))
}

/// Runs `work` on a new thread that has its own root directory and all the process's capabilities.
fn on_own_thread<T: Send>(work: impl FnOnce() -> Result<T, SandboxError> + Send) -> Result<T, SandboxError> {
    thread::scope(|scope| {
        let prepared = || {
            set_effective(|permitted| permitted).map_err(refused("raise capabilities"))?;
            unshare(UnshareFlags::FS).map_err(|error| no_namespace("leave the shared root directory", error.into()))?;
            work()
        };
        let thread = thread::Builder::new().spawn_scoped(scope, prepared).map_err(refused("start a thread"))?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

pub(super) fn run<T: Send>(work: impl FnOnce() -> T + Send) -> Result<T, SandboxError> {
    let template = {
        let mut template = TEMPLATE.lock();
        match &*template {
            Some(made) => made.clone(),
            None => template.insert(Arc::new(on_own_thread(make_template)?)).clone(),
        }
    };
    on_own_thread(|| {
        // SAFETY: descriptors opened before now stay valid in both tables. Those opened later are valid only here,
        // and the host keeps them in a `ThreadBound`. With a shared table, another thread's `fork` would copy them
        // and make unmounts fail as busy.
        unsafe { rustix::thread::unshare_unsafe(UnshareFlags::FILES) }.map_err(refused("unshare descriptors"))?;
        join(&template.namespace).map_err(refused("join the sandbox's mount namespace"))?;
        ORIGIN.set(Some(template.namespace.try_clone().map_err(refused("keep the sandbox's mount namespace"))?));
        Ok(work())
    })
}

/// Gives this sandboxed thread an origin that holds nothing but an empty [`BASE`].
pub(super) fn leave_the_machine() -> Result<(), SandboxError> {
    let Some(origin) = ORIGIN.take() else { return Err(SandboxError::OutsideSandbox) };
    let bare = fork_namespace(open_proc).ok().filter(|_| pivot_to_empty_root().is_ok());
    // An initial ramdisk cannot be left, and a seccomp profile may forbid it. Runs are then only slower.
    let origin = bare.unwrap_or(origin);
    join(&origin).map_err(refused("join the sandbox's mount namespace"))?;
    ORIGIN.set(Some(origin));
    Ok(())
}

fn pivot_to_empty_root() -> io::Result<()> {
    mount_tmpfs(BASE)?;
    fs::create_dir_all(format!("{BASE}{BASE}"))?;
    rustix::process::chdir(BASE)?;
    // This stacks the old root on the new one, so it needs no directory of its own.
    rustix::process::pivot_root(".", ".")?;
    Ok(mount::unmount(".", UnmountFlags::DETACH)?)
}

/// Moves this thread out of its node, to the machine's mounts as every sandbox first sees them.
pub(super) fn return_to_the_machine() -> io::Result<()> {
    Ok(join(&TEMPLATE.lock().clone().ok_or(io::ErrorKind::NotFound)?.namespace)?)
}

fn join(namespace: impl AsFd) -> rustix::io::Result<()> {
    rustix::thread::move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Mount))
}

/// Moves this thread to a copy of its mount namespace, and returns a descriptor that keeps the copy alive.
fn fork_namespace(open_proc: fn(&str) -> io::Result<OwnedFd>) -> Result<OwnedFd, SandboxError> {
    unshare(UnshareFlags::NEWNS).map_err(|error| no_namespace("make a mount namespace", error.into()))?;
    open_proc("thread-self/ns/mnt").map_err(refused("open /proc/thread-self/ns/mnt"))
}

fn mount_tmpfs(path: &str) -> rustix::io::Result<()> {
    mount::mount("csilab", path, "tmpfs", MountFlags::empty(), c"mode=755")
}

fn make_template() -> Result<Template, SandboxError> {
    // Each container's view of a volume holds a descriptor. If the limit stays low, those calls say so.
    let limit = rustix::process::getrlimit(Resource::Nofile);
    let _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });

    let namespace = fork_namespace(|path| Ok(fs::File::open(format!("/proc/{path}"))?.into()))?;
    mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)
        .map_err(|error| no_namespace("make mounts private", error.into()))?;
    cover("/run", BASE).map_err(refused("make the sandbox's directory in /run"))?;
    let proc =
        rustix::fs::open("/proc", OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).map_err(refused("open /proc"))?;
    Ok(Template { namespace, proc })
}

/// Makes the directory `new` below `directory` without touching the machine: covers it, and puts its entries back.
fn cover(directory: &str, new: &str) -> io::Result<()> {
    let covered = rustix::fs::open(directory, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?;
    mount_tmpfs(directory)?;
    fs::create_dir_all(new)?;
    for entry in rustix::fs::Dir::read_from(&covered)?.flatten() {
        let name = entry.file_name().to_string_lossy();
        // An entry that has vanished or is out of reach, and one that `new` has replaced, stay hidden.
        if name != "." && name != ".." {
            let _ = restore(&covered, &name, &format!("{directory}/{name}"));
        }
    }
    Ok(())
}

/// Makes `path` an empty directory in this thread's mount namespace alone. It cannot be directly below the root.
pub(crate) fn make_mount_point(path: &str) -> io::Result<()> {
    let ancestors = path.rmatch_indices('/').map(|(slash, _)| &path[..slash]);
    let existing = ancestors.take_while(|path| !path.is_empty()).find(|path| fs::exists(path).unwrap_or(false));
    cover(existing.ok_or(rustix::io::Errno::INVAL)?, path)
}

/// A file of the machine's `/proc`, which a node's namespace may cover with that of a driver's processes.
pub fn read_proc(path: &str) -> io::Result<String> {
    // A file in /proc has no size to go by, and each short read formats its lines again.
    let mut bytes = Vec::with_capacity(16 << 10);
    io::Read::read_to_end(&mut fs::File::from(open_proc(path)?), &mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

pub(crate) fn open_proc(path: &str) -> io::Result<OwnedFd> {
    let template = TEMPLATE.lock().clone().ok_or(io::ErrorKind::NotFound)?;
    Ok(rustix::fs::openat(&template.proc, path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?)
}

#[cfg(feature = "realcluster")]
pub(super) fn read_proc_link(path: &str) -> io::Result<String> {
    Ok(rustix::fs::readlinkat(open_proc(".")?, path, Vec::new())?.to_string_lossy().into_owned())
}

/// Starts `command` as the first process of a new PID namespace. It is killed when the calling thread ends.
///
/// That thread can start no other process or thread afterwards, so it must be one of its own. With `binds`, the
/// command gets a mount namespace too.
pub(super) fn spawn_in_pid_namespace(
    mut command: Command,
    binds: Option<Vec<Bind>>,
    confinement: Confinement,
) -> io::Result<Child> {
    unshare(UnshareFlags::FS | UnshareFlags::NEWPID)?;
    confinement.network.iter().try_for_each(|network| network.join())?;
    confinement.container.iter().try_for_each(container::enter)?;
    confinement.covers.iter().try_for_each(container::cover)?;
    let prepare = move || {
        if binds.is_some() {
            unshare(UnshareFlags::NEWNS)?;
        }
        rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
        // Out of the terminal's reach, so that Ctrl-C stops csilab and not first the driver.
        rustix::process::setsid()?;
        // A container may forbid this. Then the machine's `/proc` stays, in which `self` still works.
        let _ =
            mount::mount(c"proc", c"/proc", c"proc", MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC, None);
        for Bind { source, target, read_only } in binds.iter().flatten() {
            mount::mount_bind(&**source, &**target)?;
            if *read_only {
                mount::mount_remount(&**target, MountFlags::BIND | MountFlags::RDONLY, c"")?;
            }
        }
        Ok(())
    };
    // SAFETY: `prepare` makes only async-signal-safe system calls, on memory that was prepared before the fork.
    unsafe { command.pre_exec(prepare) };
    command.spawn()
}

fn restore(covered: &OwnedFd, name: &str, path: &str) -> io::Result<()> {
    match FileType::from_raw_mode(rustix::fs::statat(covered, name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode) {
        FileType::Symlink => return Ok(rustix::fs::symlink(rustix::fs::readlinkat(covered, name, Vec::new())?, path)?),
        FileType::Directory => fs::create_dir(path)?,
        _ => drop(fs::File::create_new(path)?),
    }
    container::attach(container::clone_tree_in(covered, name)?, path.as_ref())
}

/// Tries the newest system calls that the kernel host needs, so that a machine without them is found out early.
pub(super) fn self_test() -> Result<(), SandboxError> {
    let _namespaces = Namespaces::new(1)?;
    mount::open_tree(CWD, BASE, OpenTreeFlags::OPEN_TREE_CLONE).map_err(refused("clone a mount"))?;
    let stat = rustix::fs::statx(CWD, BASE, AtFlags::empty(), StatxFlags::TYPE).map_err(refused("call statx"))?;
    if stat.stx_attributes.contains(StatxAttributes::MOUNT_ROOT) {
        return Ok(());
    }
    let (source, hint) = (io::ErrorKind::Unsupported.into(), Some("Linux 5.8 or later is needed"));
    Err(SandboxError::Refused { action: "recognise mount points", source, hint })
}

/// One mount namespace for each node, all sharing a new tmpfs at [`BASE`].
pub(crate) struct Namespaces(Vec<OwnedFd>);

thread_local! {
    /// The descriptor of the node namespace that this thread is in, to save a `setns` on most calls.
    static CURRENT: Cell<Option<i32>> = const { Cell::new(None) };
}

impl Namespaces {
    pub(crate) fn new(nodes: usize) -> Result<Namespaces, SandboxError> {
        ORIGIN.with_borrow(|origin| {
            let origin = origin.as_ref().ok_or(SandboxError::OutsideSandbox)?;
            CURRENT.set(None);
            // An earlier host of this thread must not show through.
            join(origin).map_err(refused("join the sandbox's mount namespace"))
        })?;
        let first = fork_namespace(open_proc)?;
        mount_tmpfs(BASE).map_err(refused("mount a tmpfs"))?;
        std::iter::once(Ok(first))
            .chain((1..nodes).map(|_| fork_namespace(open_proc)))
            .collect::<Result<_, _>>()
            .map(Namespaces)
    }

    /// Moves this thread to a node's namespace.
    pub(crate) fn enter(&self, node: usize) -> rustix::io::Result<()> {
        let descriptor = Some(std::os::fd::AsRawFd::as_raw_fd(&self.0[node]));
        if CURRENT.get() != descriptor {
            join(&self.0[node])?;
            CURRENT.set(descriptor);
        }
        Ok(())
    }
}

/// Holds descriptors that exist only in one thread's table. Elsewhere their numbers would mean other files.
pub(crate) struct ThreadBound<T> {
    value: Option<T>,
    owner: ThreadId,
}

impl<T> ThreadBound<T> {
    pub(crate) fn new(value: T) -> ThreadBound<T> {
        ThreadBound { value: Some(value), owner: thread::current().id() }
    }

    pub(crate) fn get(&mut self) -> Option<&mut T> {
        self.value.as_mut().filter(|_| thread::current().id() == self.owner)
    }
}

impl<T> Drop for ThreadBound<T> {
    fn drop(&mut self) {
        // The kernel closes them when their own thread ends.
        if self.get().is_none() {
            std::mem::forget(self.value.take());
        }
    }
}
