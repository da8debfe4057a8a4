//! Moves a thread into a [`Container`], as a runtime would.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, StatVfsMountFlags};
use rustix::mount::{self, MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags};
use rustix::thread::UnshareFlags;

use super::BASE;
use super::confinement::{Container, Cover, KERNEL_DIRECTORIES, Volume};
use super::image::Image;
use super::linux::{read_proc, return_to_the_machine, unshare};
use crate::host::parse_mountinfo;

/// The thread must be in its node's namespace, and share its root directory with no other.
pub(super) fn enter(container: &Container) -> io::Result<()> {
    fs::create_dir_all(&container.layer)?;
    let layer = clone_tree(&container.layer)?;
    let take = |volume: &Volume| Ok((clone_tree(&volume.source)?, Path::new(&volume.source).is_dir()));
    let sources = container.volumes.iter().map(take).collect::<io::Result<Vec<_>>>()?;

    // Nothing is shared there, so leaving the old root behind unmounts nothing on the node.
    return_to_the_machine()?;
    unshare(UnshareFlags::NEWNS | UnshareFlags::NEWUTS)?;
    rustix::system::sethostname(&container.hostname.as_bytes()[..container.hostname.len().min(63)])?;
    let targets: Vec<PathBuf> = container.volumes.iter().map(|volume| resolve(Path::new(&volume.target))).collect();
    attach(layer, Path::new(BASE))?;
    let image = Image::build(Path::new(BASE), &targets).map_err(during("make its container's files"))?;
    let mut volumes: Vec<_> = targets.iter().zip(&container.volumes).zip(sources).collect();
    volumes.sort_by_key(|((target, _), _)| *target);
    let is_of_kernel = |volume: &Volume| KERNEL_DIRECTORIES.iter().any(|it| Path::new(&volume.source).starts_with(it));
    let of_kernel = targets.iter().zip(&container.volumes).filter(|(_, volume)| is_of_kernel(volume));
    let of_kernel = Vec::from_iter(of_kernel.map(|(target, _)| &**target).chain(KERNEL_DIRECTORIES.map(Path::new)));
    for ((target, volume), (tree, is_directory)) in volumes {
        let path = image.path_of(target);
        // A mount point made there would be made on the machine.
        if !path.exists() && of_kernel.iter().any(|outer| target.starts_with(outer) && target != outer) {
            continue;
        } else if !resolve(&path).starts_with(image.path_of(Path::new("/"))) {
            return Err(io::Error::other(format!("cannot mount {}: a link in a volume leads out", volume.target)));
        }
        mount_volume(volume, tree, is_directory, &path).map_err(during(&format!("mount {}", volume.target)))?;
    }
    // Only now, since a volume may hold another's mount point.
    let closed = targets.iter().zip(&container.volumes).filter(|(_, volume)| volume.is_read_only);
    closed
        .map(|(target, _)| image.path_of(target))
        .filter(|path| path.exists())
        .try_for_each(|path| make_read_only(&path))?;
    image.writable.iter().filter(|_| container.is_read_only).try_for_each(|path| make_read_only(path))?;
    rustix::process::chdir(image.path_of(Path::new("/")))?;
    rustix::process::pivot_root(".", ".").map_err(during("enter its container"))?;
    mount::unmount(".", UnmountFlags::DETACH)?;
    Ok(rustix::process::chdir("/")?)
}

fn during<E: Into<io::Error>>(action: &str) -> impl FnOnce(E) -> io::Error {
    move |error| io::Error::other(format!("cannot {action}: {}", error.into()))
}

fn mount_volume(volume: &Volume, tree: OwnedFd, is_directory: bool, path: &Path) -> io::Result<()> {
    if !path.exists() {
        fs::create_dir_all(path.parent().filter(|_| !is_directory).unwrap_or(path))?;
        (!is_directory).then(|| File::create_new(path)).transpose()?;
    }
    attach(tree, path)?;
    let propagation = match volume {
        Volume { sends: true, .. } => MountPropagationFlags::SHARED,
        Volume { receives: true, .. } => MountPropagationFlags::DOWNSTREAM,
        _ => MountPropagationFlags::PRIVATE,
    };
    mount::mount_change(path, propagation | MountPropagationFlags::REC)?;
    let table = if volume.is_protected { read_proc("thread-self/mountinfo")? } else { String::new() };
    let points = table.lines().filter_map(parse_mountinfo).map(|mount| PathBuf::from(mount.point));
    // One that another hides cannot be reached, by this or by the driver.
    points.filter(|point| point.starts_with(path) && point != path).for_each(|point| _ = make_read_only(&point));
    if volume.is_protected { make_read_only(path) } else { Ok(()) }
}

/// In this thread's mount namespace.
pub(super) fn cover(Cover { path, by, keeping }: &Cover) -> io::Result<()> {
    if let Some((directory, copy)) = keeping {
        fs::create_dir_all(copy)?;
        attach(clone_tree(directory)?, Path::new(copy))?;
        mount::mount_change(copy, MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    }
    if fs::symlink_metadata(path).is_err() {
        fs::create_dir_all(path)?;
    }
    attach(clone_tree(by)?, Path::new(path))
}

pub(super) fn clone_tree(path: impl AsRef<Path>) -> io::Result<OwnedFd> {
    clone_tree_in(CWD, path)
}

pub(super) fn clone_tree_in(directory: impl AsFd, path: impl AsRef<Path>) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_RECURSIVE;
    Ok(mount::open_tree(directory, path.as_ref(), flags)?)
}

/// If `path` is a link, the link itself is covered.
pub(super) fn attach(tree: OwnedFd, path: &Path) -> io::Result<()> {
    Ok(mount::move_mount(tree, "", CWD, path, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
}

pub(super) fn make_read_only(path: &Path) -> io::Result<()> {
    // A user namespace may not clear these.
    let locked = [
        (StatVfsMountFlags::NOSUID, MountFlags::NOSUID),
        (StatVfsMountFlags::NODEV, MountFlags::NODEV),
        (StatVfsMountFlags::NOEXEC, MountFlags::NOEXEC),
    ];
    let set = rustix::fs::statvfs(path)?.f_flag;
    let kept: MountFlags = locked.into_iter().filter(|(flag, _)| set.contains(*flag)).map(|(_, flag)| flag).collect();
    Ok(mount::mount_remount(path, kept | MountFlags::BIND | MountFlags::RDONLY, "")?)
}

/// Follows the image's links, such as `/var/run`, which would lead out of a root that has not been entered yet.
fn resolve(path: &Path) -> PathBuf {
    match (path.canonicalize(), path.parent().zip(path.file_name())) {
        (Ok(real), _) => real,
        (Err(_), Some((parent, name))) => resolve(parent).join(name),
        (Err(_), None) => path.into(),
    }
}
