//! Data and mounts on the hosts of an emulated run.

use std::collections::BTreeMap;

use csilab_sim::Host;
use csilab_sim::host::{BASE, FileKind, Hosts, IfExists, Ownership, PathError, parent};
use parking_lot::Mutex;
use tonic::Status;

use super::{BLOCK, Found, GROUP_MODE, Mounter, Storage, file_name};
use crate::mock::internal;

pub(in crate::mock) fn backing_path(id: &str) -> String {
    [BASE, "_mock", &file_name(id)].join("/")
}

pub(in crate::mock) struct EmulatedStorage {
    /// The storage system is not on any node, so faults on a node's system calls pass it by.
    host: Host,
    /// The directory of each volume that is on a share, by its ID.
    shares: Mutex<BTreeMap<String, String>>,
}

impl EmulatedStorage {
    pub fn new(hosts: &Hosts) -> EmulatedStorage {
        let host = hosts.nodes().next().expect("a driver has at least one node");
        EmulatedStorage { host, shares: Mutex::default() }
    }
}

/// `path` and everything below it, parents first.
fn walk(host: &Host, path: String, found: &mut Vec<(String, FileKind)>) -> Result<(), PathError> {
    let kind = host.lstat(&path)?.kind;
    let children = if kind == FileKind::Directory { host.children(&path)? } else { Vec::new() };
    found.push((path, kind));
    children.into_iter().try_for_each(|child| walk(host, child, found))
}

fn copy_tree(host: &Host, from: &str, to: &str) -> Result<(), PathError> {
    let mut tree = Vec::new();
    walk(host, from.into(), &mut tree)?;
    for (path, kind) in tree {
        let copy = format!("{to}{}", &path[from.len()..]);
        match kind {
            FileKind::Directory => host.mkdir_all(&copy)?,
            FileKind::Link => host.symlink(&host.read_link(&path)?, &copy)?,
            _ => host.write(&copy, &host.read(&path)?)?,
        }
        host.set_ownership(&copy, host.ownership(&path)?)?;
    }
    Ok(())
}

impl Storage for EmulatedStorage {
    fn path(&self, id: &str) -> String {
        self.shares.lock().get(id).cloned().unwrap_or_else(|| backing_path(id))
    }

    /// No ID's file name has a dot.
    fn put_on_share(&self, id: &str, share: &str) {
        self.shares.lock().insert(id.into(), backing_path(share) + ".share");
    }

    fn create(&self, id: &str, block: bool) -> Result<(), PathError> {
        let (storage, path) = (&self.host, self.path(id));
        storage.mkdir_all(if block { parent(&path) } else { &path })?;
        if block { storage.create_device(&path) } else { Ok(()) }
    }

    fn prepare(&self, _: &str, _: bool, _: i64) -> Result<(), Status> {
        Ok(())
    }

    /// An emulated device has no size of its own.
    fn resize(&self, _: &str, _: i64) -> Result<(), Status> {
        Ok(())
    }

    fn copy(&self, from: &str, to: &str, block: bool) -> Result<(), Status> {
        let copied = self.create(to, block).and_then(|()| copy_tree(&self.host, &self.path(from), &self.path(to)));
        copied.map_err(internal).inspect_err(|_| drop(self.remove(to)))
    }

    /// A share outlives its volumes.
    fn remove(&self, id: &str) -> Result<(), Status> {
        self.shares.lock().remove(id);
        self.host.remove_all(&backing_path(id)).map_err(internal)
    }

    fn entries(&self, id: &str) -> Result<Vec<(String, u64)>, Status> {
        let (storage, mut tree) = (&self.host, Vec::new());
        walk(storage, self.path(id), &mut tree).map_err(internal)?;
        let measure = |(path, kind): (String, FileKind)| match kind {
            FileKind::Directory | FileKind::Link => Ok((path, 0)),
            _ => storage.read(&path).map(|content| (path, content.len() as u64)).map_err(internal),
        };
        tree.into_iter().map(measure).collect()
    }

    fn read_blocks(&self, path: &str, visit: &mut dyn FnMut(u64, &[u8])) -> Result<(), Status> {
        let content = self.host.read(path).map_err(internal)?;
        (0..).step_by(BLOCK).zip(content.chunks(BLOCK)).for_each(|(offset, block)| visit(offset, block));
        Ok(())
    }
}

impl Mounter for Host {
    fn host(&self) -> Option<&Host> {
        Some(self)
    }

    fn is_mounted(&self, path: &str) -> bool {
        self.mount_depth(path) != Ok(0)
    }

    fn examine(&self, path: &str, backing: &str, _: bool) -> Result<Found, Status> {
        if self.mount_depth(path).map_err(internal)? == 0 {
            return Ok(Found::Nothing);
        }
        match self.stat(path) {
            Err(error) if error.errno.is_corrupted_mount() => {
                Mounter::unmount(self, path, backing).map(|_| Found::Nothing)
            }
            Err(error) => Err(internal(error)),
            Ok(mounted) if self.stat(backing).is_ok_and(|ours| ours.id == mounted.id) => Ok(Found::Volume),
            Ok(_) => Ok(Found::Other),
        }
    }

    fn bind(&self, source: &str, target: &str, read_only: bool) -> Result<(), Status> {
        Host::bind(self, source, target, read_only).map_err(internal)
    }

    /// Unmounts whatever is there, as most drivers do: nothing in a sandbox belongs to a stranger.
    fn unmount(&self, path: &str, _: &str) -> Result<Found, Status> {
        match self.mount_depth(path).map_err(internal)? {
            0 => Ok(Found::Nothing),
            _ => Host::unmount(self, path).map(|()| Found::Volume).map_err(internal),
        }
    }

    fn make_target(&self, path: &str, block: bool) -> Result<bool, Status> {
        let is_new = self.stat(path).if_exists().map_err(internal)?.is_none();
        if is_new {
            if block { self.write(path, b"") } else { self.mkdir(path) }.map_err(internal)?;
        }
        Ok(is_new)
    }

    fn remove_target(&self, path: &str) -> Result<(), Status> {
        self.remove(path).if_exists().map(drop).map_err(|error| {
            let cause = error.errno.to_string();
            Status::internal(format!("cannot remove the target path: {}{}", cause[..1].to_uppercase(), &cause[1..]))
        })
    }

    fn give_to_group(&self, backing: &str, group: u32) -> Result<(), Status> {
        self.set_ownership(backing, Ownership { group, mode: GROUP_MODE }).map_err(internal)
    }
}
