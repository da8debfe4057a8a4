//! Filesystems that have stopped answering, as a hard NFS mount does when its server has gone.
//!
//! The system calls of a [`Host`] never wait, so that a scenario and its judge can always look. A program that would
//! ask the server awaits [`Host::reach`] first.

use std::collections::BTreeMap;

use super::{BASE, Errno, Host, Hosts, MountInfo, PathError, Result, is_within};
use crate::Signal;
use crate::lock::Mutex;

/// One node's.
#[derive(Default)]
pub(super) struct Hangs {
    /// The root of each such filesystem, by the mount point that named it.
    roots: Mutex<BTreeMap<String, String>>,
    pub ended: Signal,
}

impl Hangs {
    fn has(&self, root: &str) -> bool {
        self.roots.lock().values().any(|hung| hung == root)
    }
}

/// What `path` leads to, named as the mount table names a mount's root.
fn source_of(table: &[MountInfo], path: &str) -> String {
    match table.iter().filter(|row| is_within(path, &row.point)).max_by_key(|row| row.point.len()) {
        Some(row) => [&row.root, &path[row.point.len()..]].concat(),
        None => path.strip_prefix(BASE).unwrap_or(path).into(),
    }
}

impl Hosts {
    /// Makes every filesystem on every node answer again.
    pub fn resume_all(&self) {
        self.nodes().for_each(|host| host.resume_all());
    }
}

impl Host {
    /// Makes the filesystem behind the mount at `path` stop answering on this node, through every bind of it.
    pub fn hang(&self, path: &str) -> Result<()> {
        let root = self.filesystem_at(path)?.ok_or_else(|| PathError::new("find a mount at", path, Errno::EINVAL))?;
        self.node().hangs.roots.lock().insert(path.into(), root);
        self.changes().notify();
        Ok(())
    }

    /// Undoes that, even if the mount has gone meanwhile. A filesystem that answers is left as it is.
    pub fn resume(&self, path: &str) -> Result<()> {
        let (hangs, mounted) = (&self.node().hangs, self.filesystem_at(path)?);
        let named = hangs.roots.lock().get(path).cloned();
        hangs.roots.lock().retain(|_, root| ![&named, &mounted].iter().any(|it| it.as_ref() == Some(root)));
        hangs.ended.notify();
        Ok(())
    }

    /// Makes every filesystem on this node answer again.
    pub fn resume_all(&self) {
        let hangs = &self.node().hangs;
        hangs.roots.lock().clear();
        hangs.ended.notify();
    }

    /// Whether any filesystem on this node has stopped answering.
    pub fn has_hangs(&self) -> bool {
        !self.node().hangs.roots.lock().is_empty()
    }

    /// Whether `path` lies on one.
    pub fn is_hung(&self, path: &str) -> bool {
        self.hung_root(path).is_some()
    }

    /// Waits until the filesystem that `path` now lies on answers. It takes no time if that does.
    pub async fn reach(&self, path: &str) {
        if let Some(root) = self.hung_root(path) {
            let hangs = &self.node().hangs;
            hangs.ended.until(|| !hangs.has(&root)).await;
        }
    }

    fn hung_root(&self, path: &str) -> Option<String> {
        let source = source_of(&self.has_hangs().then(|| self.real_table())?.ok()?, path);
        self.node().hangs.roots.lock().values().find(|root| is_within(&source, root)).cloned()
    }

    /// The root of the widest mount of what is mounted at `path`: a subPath's bind belongs to its whole volume.
    fn filesystem_at(&self, path: &str) -> Result<Option<String>> {
        let table = self.real_table()?;
        let Some(mount) = table.iter().rfind(|row| row.point == path) else { return Ok(None) };
        let wider = table.iter().filter(|row| is_within(&mount.root, &row.root));
        Ok(wider.min_by_key(|row| row.root.len()).map(|row| row.root.clone()))
    }
}
