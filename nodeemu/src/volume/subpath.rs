//! subPath binds. A container's start makes them, and the volume's unmount removes them.

use csilab_sim::Host;
use csilab_sim::host::{Errno, FileKind, IfExists, PathError, is_within, parent};

use super::Result;
use super::mount_utils::cleanup_mount_point;
use crate::process::Process;

const MAX_LINKS: usize = 40;

/// Returns the path of `sub_path` in the volume at `root`, free of links, and makes any missing directories.
pub(crate) fn make(host: &Host, root: &str, sub_path: &str) -> Result<String, PathError> {
    let (mut path, mut links) = (root.to_owned(), 0);
    let mut pending: Vec<String> = sub_path.rsplit('/').map(String::from).collect();
    while let Some(name) = pending.pop() {
        let next = match name.as_str() {
            "" | "." => continue,
            ".." => parent(&path).into(),
            _ => format!("{path}/{name}"),
        };
        if !is_within(&next, root) || links > MAX_LINKS {
            return Err(PathError::new("resolve", &next, Errno::EXDEV));
        }
        match host.lstat(&next).if_exists()?.map(|stat| stat.kind) {
            Some(FileKind::Link) => {
                let target = host.read_link(&next)?;
                if target.starts_with('/') {
                    return Err(PathError::new("resolve", &next, Errno::EXDEV));
                }
                pending.extend(target.rsplit('/').map(String::from));
                links += 1;
                continue;
            }
            Some(_) => {}
            None => {
                host.mkdir(&next)?;
                host.set_ownership(&next, host.ownership(root)?)?;
            }
        }
        path = next;
    }
    Ok(path)
}

/// A target that is a mount of the same file already is reused.
pub(crate) fn bind(host: &Host, source: &str, target: &str) -> Result<(), PathError> {
    let (wanted, found) = (host.stat(source)?, host.stat(target).if_exists()?);
    match found {
        Some(stat) if stat.is_mount_point && stat.id == wanted.id => return Ok(()),
        Some(stat) if stat.is_mount_point => host.unmount(target)?,
        Some(_) => {}
        None if wanted.kind == FileKind::Directory => host.mkdir_all(target)?,
        None => host.mkdir_all(parent(target)).and_then(|()| host.write(target, b""))?,
    }
    host.bind(source, target, false).inspect_err(|_| {
        // The target, and its parents up to `volume-subpaths` as far as they are empty.
        std::iter::successors(Some(target), |path| Some(parent(path)))
            .take(4)
            .try_for_each(|path| host.remove(path))
            .ok();
    })
}

/// Any error here prevents the unpublish.
pub(crate) async fn clean(process: &Process, uid: &str, spec: &str) -> Result<()> {
    let (host, all) = (&process.host, process.layout.pod_subpaths(uid));
    let directory = format!("{all}/{spec}");
    if host.stat(&directory).if_exists()?.is_none() {
        return Ok(());
    }
    for container in host.children(&directory)? {
        for target in host.children(&container)? {
            host.reach(&target).await;
            cleanup_mount_point(host, &target)?;
        }
        host.remove(&container)?;
    }
    host.remove(&directory)?;
    match host.remove(&all) {
        Err(error) if error.errno != Errno::ENOTEMPTY => Err(error.into()),
        _ => Ok(()),
    }
}
