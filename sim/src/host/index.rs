//! A node's mounts by path and by source. Reading the kernel's table for each question would be quadratic.

use std::collections::BTreeMap;
use std::ops::Bound::{Included, Unbounded};

use super::{Errno, FileId, is_within};

#[derive(Default)]
pub(super) struct MountIndex {
    /// Each point's stack, bottom first.
    by_point: BTreeMap<String, Vec<Indexed>>,
    by_source: BTreeMap<(FileId, u64), String>,
    mounts_made: u64,
    stale_mounts: usize,
}

struct Indexed {
    source: FileId,
    serial: u64,
    stale: Option<Errno>,
}

impl MountIndex {
    pub(super) fn mounted(&mut self, point: &str, source: FileId) {
        self.mounts_made += 1;
        self.by_point.entry(point.into()).or_default().push(Indexed { source, serial: self.mounts_made, stale: None });
        self.by_source.insert((source, self.mounts_made), point.into());
    }

    /// Forgets the top mount at `point` and, since a lazy unmount takes them along, later mounts below it.
    pub(super) fn unmounted(&mut self, point: &str) {
        let Some(serial) = self.by_point.get(point).and_then(|stack| stack.last()).map(|top| top.serial) else {
            return;
        };
        let near = self.by_point.range_mut::<str, _>((Included(point), Unbounded));
        let mut emptied = Vec::new();
        for (path, stack) in near.take_while(|(path, _)| path.starts_with(point)).filter(|(it, _)| is_within(it, point))
        {
            for gone in stack.extract_if(.., |mount| mount.serial >= serial) {
                self.by_source.remove(&(gone.source, gone.serial));
                self.stale_mounts -= usize::from(gone.stale.is_some());
            }
            emptied.extend(stack.is_empty().then(|| path.clone()));
        }
        emptied.iter().for_each(|path| _ = self.by_point.remove(path));
    }

    pub(super) fn depth(&self, point: &str) -> usize {
        self.by_point.get(point).map_or(0, Vec::len)
    }

    /// Where exactly this file is mounted, oldest first.
    pub(super) fn points_of(&self, source: FileId) -> impl Iterator<Item = &String> {
        self.by_source.range((source, 0)..=(source, u64::MAX)).map(|(_, point)| point)
    }

    pub(super) fn make_stale(&mut self, point: &str, errno: Errno) -> Result<(), Errno> {
        let top = self.by_point.get_mut(point).and_then(|stack| stack.last_mut()).ok_or(Errno::EINVAL)?;
        self.stale_mounts += usize::from(top.stale.replace(errno).is_none());
        Ok(())
    }

    #[cfg(all(target_os = "linux", feature = "realcluster"))]
    pub(super) fn stale_points(&self) -> Vec<String> {
        let stale = self.by_point.iter().filter(|(_, stack)| stack.iter().any(|mount| mount.stale.is_some()));
        stale.take(self.stale_mounts).map(|(point, _)| point.clone()).collect()
    }

    /// Fails if `path` leads into a stale mount.
    pub(super) fn check_reachable(&self, path: &str) -> Result<(), Errno> {
        if self.stale_mounts == 0 {
            return Ok(());
        }
        let mut ancestors = std::iter::successors(Some(path), |path| path.rsplit_once('/').map(|(parent, _)| parent));
        ancestors.find_map(|point| self.by_point.get(point)?.last()?.stale).map_or(Ok(()), Err)
    }
}
