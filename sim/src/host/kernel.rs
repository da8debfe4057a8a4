//! Real files and real bind mounts, inside the sandbox.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::{
    self, AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, StatVfsMountFlags, StatxAttributes, StatxFlags,
};
use rustix::mount::{self, MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags};

use super::answers::{Answers, Change};
use super::backend::{At, Backend, FileId, FileKind, Filesystem, Handle, MountInfo, Result, Stat};
use super::loops::Loops;
use super::{BASE, Errno, Ownership, is_within};
use crate::sandbox::{self, LoopDevices, Namespaces, SandboxError, ThreadBound};

/// How many closed clones may stay mounted until the run ends. Each lengthens the mount table.
const MOST_RETIRED: usize = 64;
const RETIRED: &str = "_retired-";

pub(super) struct Kernel(ThreadBound<State>);

struct State {
    namespaces: Namespaces,
    handles: BTreeMap<Handle, OwnedFd>,
    clones: BTreeSet<Handle>,
    handles_made: u64,
    /// The directories whose mounts belong to the run.
    roots: Vec<String>,
    loops: Option<Loops>,
    /// Only if nothing else touches the files and mounts.
    undisturbed: Option<Undisturbed>,
}

#[derive(Default)]
struct Undisturbed {
    /// The node that the answers are about.
    node: usize,
    answers: Answers,
    retired: usize,
}

fn os<T>(result: rustix::io::Result<T>) -> Result<T> {
    result.map_err(Errno::from_os)
}

fn io<T>(result: std::io::Result<T>) -> Result<T> {
    result.map_err(|error| rustix::io::Errno::from_io_error(&error).map_or(Errno::EIO, Errno::from_os))
}

/// Without NONBLOCK, a pipe that a driver left in a volume would hang the run.
fn completed(flags: OFlags) -> (OFlags, Mode) {
    let waiting = if flags.contains(OFlags::PATH) { OFlags::empty() } else { OFlags::NONBLOCK };
    (flags | OFlags::CLOEXEC | waiting, if flags.contains(OFlags::CREATE) { Mode::from(0o644) } else { Mode::empty() })
}

fn open(path: &str, flags: OFlags) -> Result<OwnedFd> {
    let (flags, mode) = completed(flags);
    os(fs::open(path, flags, mode))
}

fn read(file: OwnedFd) -> Result<Vec<u8>> {
    let mut content = Vec::with_capacity(1024);
    // A plain `File` would first ask for its size and position: two more system calls, for a few bytes.
    io(File::from(file).take(u64::MAX).read_to_end(&mut content))?;
    Ok(content)
}

fn stat(start: impl AsFd, path: &str, flags: AtFlags) -> Result<Stat> {
    let stat = os(fs::statx(start, path, flags, StatxFlags::TYPE | StatxFlags::INO))?;
    let kind = match FileType::from_raw_mode(stat.stx_mode.into()) {
        FileType::Directory => FileKind::Directory,
        FileType::Symlink => FileKind::Link,
        FileType::BlockDevice => FileKind::Device,
        _ => FileKind::File,
    };
    let id = FileId { device: fs::makedev(stat.stx_dev_major, stat.stx_dev_minor), inode: stat.stx_ino };
    Ok(Stat { kind, id, is_mount_point: stat.stx_attributes.contains(StatxAttributes::MOUNT_ROOT) })
}

fn list(path: &str) -> Result<Vec<String>> {
    let directory = open(path, OFlags::RDONLY | OFlags::DIRECTORY)?;
    let (mut buffer, mut names) = ([MaybeUninit::uninit(); 8192], Vec::new());
    let mut entries = fs::RawDir::new(directory, &mut buffer);
    // A directory that has been removed is empty.
    while let Some(entry) = entries.next().filter(|entry| !matches!(entry, Err(rustix::io::Errno::NOENT))) {
        let entry = os(entry)?;
        names.extend(
            (![c".", c".."].contains(&entry.file_name())).then(|| entry.file_name().to_string_lossy().into_owned()),
        );
    }
    names.sort();
    Ok(names)
}

impl Kernel {
    pub(super) fn new(nodes: usize) -> std::result::Result<Kernel, SandboxError> {
        Ok(Kernel(ThreadBound::new(State {
            namespaces: Namespaces::new(nodes)?,
            handles: BTreeMap::new(),
            clones: BTreeSet::new(),
            handles_made: 0,
            roots: vec![BASE.into()],
            loops: None,
            undisturbed: None,
        })))
    }

    /// Another thread is outside the sandbox, so nothing may be done from there.
    fn state(&mut self) -> Result<&mut State> {
        self.0.get().ok_or(Errno::EPERM)
    }

    fn open_at(&mut self, at: At, path: &str, flags: OFlags) -> Result<OwnedFd> {
        match at {
            At::Node(node) => self.enter(node).and_then(|()| open(path, flags)),
            At::Clone(handle) => {
                let (flags, mode) = completed(flags);
                let root = self.state()?.handles.get(&handle).ok_or(Errno::EINVAL)?;
                match path {
                    "" => io(root.try_clone()),
                    _ => os(fs::openat2(root, path, flags, mode, ResolveFlags::BENEATH)),
                }
            }
        }
    }

    /// Enters a node, and gives what is known of it if that can be relied on.
    fn answers(&mut self, node: usize) -> Result<Option<&mut Answers>> {
        self.enter(node)?;
        let Some(it) = &mut self.state()?.undisturbed else { return Ok(None) };
        if std::mem::replace(&mut it.node, node) != node {
            it.answers.forget(Change::Mounts);
        }
        Ok(Some(&mut it.answers))
    }

    fn announce(&mut self, change: Change) {
        if let Some(it) = self.0.get().and_then(|state| state.undisturbed.as_mut()) {
            it.answers.forget(change);
        }
    }

    fn loops(&mut self) -> Option<&mut Loops> {
        self.0.get()?.loops.as_mut()
    }

    fn hold(&mut self, fd: OwnedFd) -> Result<Handle> {
        let state = self.state()?;
        state.handles_made += 1;
        state.handles.insert(Handle(state.handles_made), fd);
        Ok(Handle(state.handles_made))
    }
}

impl Backend for Kernel {
    fn enter(&mut self, node: usize) -> Result<()> {
        os(self.state()?.namespaces.enter(node))
    }

    fn assume_undisturbed(&mut self) {
        self.0.get().into_iter().for_each(|state| state.undisturbed = Some(Undisturbed::default()));
    }

    fn mkdir(&mut self, at: At, path: &str) -> Result<()> {
        self.announce(Change::Creation);
        if let At::Node(node) = at {
            return self.enter(node).and_then(|()| os(fs::mkdir(path, Mode::from(0o750))));
        }
        let (parent, name) = path.rsplit_once('/').unwrap_or(("", path));
        os(fs::mkdirat(self.open_at(at, parent, OFlags::PATH)?, name, Mode::from(0o755)))
    }

    fn write(&mut self, at: At, path: &str, content: &[u8]) -> Result<()> {
        self.announce(Change::Creation);
        let mut file = File::from(self.open_at(at, path, OFlags::WRONLY | OFlags::CREATE | OFlags::TRUNC)?);
        io(file.write_all(content))?;
        // A copy of a volume's blocks holds only what a container has synced. Not every filesystem can sync.
        if let At::Clone(_) = at {
            file.sync_all().ok();
            for directory in path.match_indices('/').map(|(end, _)| &path[..end]).chain(["."]) {
                self.open_at(at, directory, OFlags::RDONLY).and_then(|directory| os(fs::fsync(directory))).ok();
            }
        }
        Ok(())
    }

    fn read(&mut self, at: At, path: &str) -> Result<Vec<u8>> {
        if let At::Node(node) = at
            && let Some(answers) = self.answers(node)?
        {
            return answers.files.of(path, || read(open(path, OFlags::RDONLY)?));
        }
        read(self.open_at(at, path, OFlags::RDONLY)?)
    }

    fn stat(&mut self, at: At, path: &str, follow: bool) -> Result<Stat> {
        let At::Node(node) = at else {
            let flags = if follow { OFlags::PATH } else { OFlags::PATH | OFlags::NOFOLLOW };
            return stat(self.open_at(at, path, flags)?, "", AtFlags::EMPTY_PATH);
        };
        let lstat = || stat(CWD, path, AtFlags::SYMLINK_NOFOLLOW);
        match self.answers(node)?.map(|answers| answers.lstat(path, lstat)) {
            Some(known) if !follow || !known.is_ok_and(|stat| stat.kind == FileKind::Link) => known,
            _ if follow => stat(CWD, path, AtFlags::empty()),
            _ => lstat(),
        }
    }

    fn is_read_only(&mut self, node: usize, path: &str) -> Result<bool> {
        self.enter(node)?;
        Ok(os(fs::statvfs(path))?.f_flag.contains(StatVfsMountFlags::RDONLY))
    }

    fn ownership(&mut self, at: At, path: &str) -> Result<Ownership> {
        let stat = os(fs::fstat(self.open_at(at, path, OFlags::PATH)?))?;
        Ok(Ownership { group: stat.st_gid, mode: stat.st_mode & 0o7777 })
    }

    fn set_ownership(&mut self, node: usize, path: &str, Ownership { group, mode }: Ownership) -> Result<()> {
        self.enter(node)?;
        os(fs::chown(path, None, Some(fs::Gid::from_raw(group))).and_then(|()| fs::chmod(path, Mode::from(mode))))
    }

    fn open_in_proc(&mut self, path: &str) -> Result<Handle> {
        self.hold(io(sandbox::open_proc(path))?)
    }

    fn filesystem_size(&mut self, node: usize, path: &str) -> Result<u64> {
        self.enter(node)?;
        os(fs::statvfs(path)).map(|stat| stat.f_blocks.saturating_mul(stat.f_frsize))
    }

    fn list(&mut self, node: usize, path: &str) -> Result<Vec<String>> {
        match self.answers(node)? {
            Some(answers) => answers.listings.of(path, || list(path)),
            None => list(path),
        }
    }

    fn rmdir(&mut self, node: usize, path: &str) -> Result<()> {
        self.enter(node).and_then(|()| os(fs::rmdir(path)))?;
        self.answers(node)?.into_iter().for_each(|answers| answers.note_removal(path));
        Ok(())
    }

    fn unlink(&mut self, node: usize, path: &str) -> Result<()> {
        self.enter(node).and_then(|()| os(fs::unlink(path)))?;
        self.answers(node)?.into_iter().for_each(|answers| answers.note_removal(path));
        Ok(())
    }

    fn symlink(&mut self, node: usize, target: &str, path: &str) -> Result<()> {
        self.announce(Change::Creation);
        self.enter(node).and_then(|()| os(fs::symlink(target, path)))
    }

    fn read_link(&mut self, node: usize, path: &str) -> Result<String> {
        self.enter(node)?;
        Ok(os(fs::readlink(path, Vec::new()))?.to_string_lossy().into_owned())
    }

    fn bind(&mut self, node: usize, source: &str, target: &str, read_only: bool) -> Result<()> {
        self.announce(Change::Mounts);
        self.enter(node)?;
        let bind = |source, target| {
            os(mount::mount_bind(source, target))?;
            if read_only { os(mount::mount_remount(target, MountFlags::BIND | MountFlags::RDONLY, "")) } else { Ok(()) }
        };
        if !read_only || self.state()?.roots.len() == 1 {
            return bind(source, target);
        }
        // A remount does not pass to the namespaces that share the mount, so it must be read-only when it arrives.
        let is_directory = self.stat(At::Node(node), source, true)?.kind == FileKind::Directory;
        let stopover = format!("{BASE}/_read-only-{}", if is_directory { "directory" } else { "file" });
        _ = if is_directory {
            self.mkdir(At::Node(node), &stopover)
        } else {
            self.write(At::Node(node), &stopover, b"")
        };
        let bound = bind(source, &stopover).and_then(|()| os(mount::mount_bind(&stopover, target)));
        mount::unmount(&stopover, UnmountFlags::DETACH).ok();
        bound
    }

    fn unmount(&mut self, node: usize, path: &str, lazy: bool) -> Result<()> {
        self.announce(Change::Mounts);
        self.enter(node)?;
        os(mount::unmount(path, if lazy { UnmountFlags::DETACH } else { UnmountFlags::empty() }))
    }

    fn mount_table(&mut self, node: usize) -> Result<Vec<MountInfo>> {
        self.enter(node)?;
        // `self` would show the main thread's namespace.
        let table = io(sandbox::read_proc("thread-self/mountinfo"))?;
        let mut rows: Vec<_> = table.lines().filter_map(parse_mountinfo).collect();
        let (roots, retired) = (&self.state()?.roots, format!("{BASE}/{RETIRED}"));
        rows.retain(|row| !row.point.starts_with(&retired));
        rows.retain(|row| !roots.contains(&row.point) && roots.iter().any(|root| is_within(&row.point, root)));
        Ok(rows)
    }

    fn open(&mut self, node: usize, path: &str) -> Result<Handle> {
        let fd = self.open_at(At::Node(node), path, OFlags::RDONLY)?;
        self.hold(fd)
    }

    fn clone_mount(&mut self, node: usize, path: &str) -> Result<Handle> {
        self.enter(node)?;
        let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
        let handle = self.hold(os(mount::open_tree(CWD, path, flags))?)?;
        self.state()?.clones.insert(handle);
        Ok(handle)
    }

    fn graft(&mut self, node: usize, source: &str, target: &str) -> Result<()> {
        self.announce(Change::Mounts);
        self.enter(node)?;
        io(sandbox::make_mount_point(target))?;
        os(mount::mount_bind(source, target))?;
        self.state()?.roots.push(target.into());
        Ok(())
    }

    fn share(&mut self, node: usize, path: &str) -> Result<()> {
        if !self.stat(At::Node(node), path, true)?.is_mount_point {
            self.announce(Change::Mounts);
            os(mount::mount_bind(path, path))?;
        }
        let roots = &mut self.state()?.roots;
        roots.extend((!roots.iter().any(|root| root == path)).then(|| path.into()));
        os(mount::mount_change(path, MountPropagationFlags::SHARED))
    }

    fn guard_loop_devices(&mut self, node: usize) -> Result<()> {
        if self.loops().is_none() {
            self.enter(node)?;
            self.state()?.loops = io(LoopDevices::new())?.map(Loops::new);
        }
        Ok(())
    }

    fn note_attaching(&mut self, node: Option<usize>, begins: bool) {
        self.loops().into_iter().for_each(|loops| loops.note_call(node, begins));
    }

    fn lose_loop_devices(&mut self, node: usize) {
        self.loops().into_iter().for_each(|loops| loops.lose_power(node));
    }

    fn filesystems(&mut self, node: usize) -> Result<Vec<Filesystem>> {
        self.enter(node)?;
        let (table, roots) = (io(sandbox::read_proc("thread-self/mountinfo"))?, &self.state()?.roots);
        let parse = |line: &str| {
            let (point, device) = (parse_mountinfo(line)?.point, line.split(' ').nth(2)?.into());
            let kind = line.split_once(" - ")?.1.split(' ').next()?.into();
            let is_the_runs = roots.iter().any(|root| is_within(&point, root));
            let has = |option: &str| line.rsplit(' ').next().is_some_and(|all| all.split(',').any(|it| it == option));
            let ignores_modes = has("noperm") || (has("allow_other") && !has("default_permissions"));
            Some(Filesystem { point, kind, device, is_the_runs, ignores_modes })
        };
        Ok(table.lines().filter_map(parse).collect())
    }

    fn abort_fuse(&mut self, node: usize, path: &str) -> Result<()> {
        // A forced unmount first cuts the daemon off. It then fails, since this keeps the mount busy.
        let _busy = self.open_at(At::Node(node), path, OFlags::PATH | OFlags::NOFOLLOW)?;
        match mount::unmount(path, UnmountFlags::FORCE | UnmountFlags::NOFOLLOW) {
            Err(rustix::io::Errno::BUSY) => Ok(()),
            other => os(other),
        }
    }

    fn shut_down(&mut self, node: usize, path: &str) -> Result<bool> {
        let directory = self.open_at(At::Node(node), path, OFlags::RDONLY | OFlags::DIRECTORY)?;
        self.loops().map_or(Ok(false), |loops| os(loops.shut_down(node, directory)))
    }

    fn close(&mut self, handle: Handle) {
        let Ok(State { namespaces, handles, clones, undisturbed, .. }) = self.state() else { return };
        let (descriptor, is_clone) = (handles.remove(&handle), clones.remove(&handle));
        // Closing a clone waits for an RCU grace period. Once it is mounted out of the way, it shares its namespace's.
        // That holds nothing but the run's own tmpfs. If the kernel refuses, the clone is closed after all.
        if let Some((clone, it)) = descriptor.zip(undisturbed.as_mut())
            && is_clone
            && it.retired < MOST_RETIRED
            && namespaces.enter(it.node).is_ok()
        {
            it.retired += 1;
            let point = format!("{BASE}/{RETIRED}{}", it.retired);
            let made = match stat(&clone, "", AtFlags::EMPTY_PATH).map(|root| root.kind) {
                Ok(FileKind::Directory) => fs::mkdir(&point, Mode::empty()),
                _ => fs::mknodat(CWD, &point, FileType::RegularFile, Mode::empty(), 0),
            };
            made.and_then(|()| mount::move_mount(clone, "", CWD, &point, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)).ok();
        }
    }
}

pub(crate) fn parse_mountinfo(line: &str) -> Option<MountInfo> {
    // The only escapes that the kernel uses; the backslash goes last, or its result would be read again.
    let unescape = |path: &str| match path.contains('\\') {
        true => path.replace("\\040", " ").replace("\\011", "\t").replace("\\012", "\n").replace("\\134", "\\"),
        false => path.to_owned(),
    };
    let mut fields = line.split(' ').skip(3);
    let (root, point, options) = (fields.next()?, fields.next()?, fields.next()?);
    Some(MountInfo { point: unescape(point), root: unescape(root), read_only: options.starts_with("ro") })
}
