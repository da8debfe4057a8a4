//! A model of one Linux filesystem and its bind mounts, down to the order in which the kernel finds errors.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::backend::{At, Backend, FileId, FileKind, Handle, MountInfo, Result, Stat};
use super::trail::Trail;
use super::{BASE, Errno};

const MAX_LINKS: u32 = 40;
const NAME_MAX: usize = 255;
const PATH_MAX: usize = 4096;

type InodeId = usize;
type MountId = usize;

pub(super) struct Memory {
    inodes: Vec<Inode>,
    /// The first entries are the nodes' root mounts.
    mounts: Vec<Mount>,
    /// The mount that covers a place.
    covers: BTreeMap<Place, MountId>,
    handles: BTreeMap<Handle, Place>,
    handles_made: u64,
    trail: RefCell<Trail<Place>>,
}

struct Inode {
    content: Content,
    parent: InodeId,
    name: Arc<str>,
    deleted: bool,
}

enum Content {
    Directory(BTreeMap<Arc<str>, InodeId>),
    File(Vec<u8>),
    Link(String),
}

#[derive(Default)]
struct Mount {
    node: usize,
    root: InodeId,
    read_only: bool,
    /// What it covers and that place's path, while it is attached.
    point: Option<(Place, String)>,
    children: BTreeSet<MountId>,
    open_files: usize,
}

/// A file as reached through one mount. The inode sorts first, so that its places are adjacent.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    inode: InodeId,
    mount: MountId,
}

/// The end of a path: the last place that exists, and the last name if nothing has it yet.
struct Walk<'a> {
    last: Place,
    missing: Option<Cow<'a, str>>,
}

impl Walk<'_> {
    fn found(&self) -> Result<Place> {
        if self.missing.is_some() { Err(Errno::ENOENT) } else { Ok(self.last) }
    }
}

/// A walk under way.
struct Walker<'a> {
    trail: &'a mut Trail<Place>,
    /// Whether it may not leave its start.
    confined: bool,
    links: u32,
}

impl Memory {
    pub(super) fn new(nodes: usize) -> Memory {
        let root = Inode { content: Content::Directory(BTreeMap::new()), parent: 0, name: "".into(), deleted: false };
        let mounts = (0..nodes).map(|node| Mount { node, ..Mount::default() }).collect();
        let mut memory = Memory {
            inodes: vec![root],
            mounts,
            covers: BTreeMap::new(),
            handles: BTreeMap::new(),
            handles_made: 0,
            trail: RefCell::default(),
        };
        for (parent, name) in BASE.split('/').skip(1).enumerate() {
            memory.insert(parent, name.into(), Content::Directory(BTreeMap::new()));
        }
        memory
    }

    fn walk<'a>(&self, at: At, path: &'a str, follow: bool) -> Result<Walk<'a>> {
        let (start, trail, confined) = match at {
            At::Node(node) => (Place { inode: 0, mount: node }, &mut *self.trail.borrow_mut(), false),
            At::Clone(handle) => (*self.handles.get(&handle).ok_or(Errno::EINVAL)?, &mut Trail::default(), true),
        };
        let known = trail.resume(start, path);
        if path[known..].contains('\0') {
            return Err(Errno::EINVAL);
        } else if path.len() >= PATH_MAX {
            return Err(Errno::ENAMETOOLONG);
        }
        let missing = self.descend(&mut Walker { trail, confined, links: 0 }, path, known, follow)?;
        Ok(Walk { last: trail.here(), missing })
    }

    /// Follows `path` from `offset` on. Returns its last name if nothing has it yet.
    fn descend<'a>(
        &self,
        walker: &mut Walker<'_>,
        path: &'a str,
        mut offset: usize,
        follow: bool,
    ) -> Result<Option<Cow<'a, str>>> {
        if offset == 0 && path.starts_with('/') {
            if walker.confined {
                return Err(Errno::EXDEV);
            }
            walker.trail.keep(1);
        }
        let (mut missing, mut has_gone_up) = (None, false);
        while let Some((name, end)) = next_name(path, offset) {
            offset = end;
            let here = if missing.is_some() { return Err(Errno::ENOENT) } else { walker.trail.here() };
            let entries = self.entries(here.inode)?;
            has_gone_up |= name == "..";
            match name {
                "." => {}
                ".." if walker.trail.depth() > 0 => walker.trail.keep(walker.trail.depth()),
                ".." if walker.confined => return Err(Errno::EXDEV),
                ".." => {}
                _ if name.len() > NAME_MAX => return Err(Errno::ENAMETOOLONG),
                _ => match entries.get(name).map(|&inode| (inode, &self.inodes[inode].content)) {
                    None => missing = Some(Cow::Borrowed(name)),
                    Some((_, Content::Link(target))) if follow || next_name(path, end).is_some() => {
                        walker.links += 1;
                        if walker.links > MAX_LINKS {
                            return Err(Errno::ELOOP);
                        }
                        missing = self.descend(walker, target, 0, true)?.map(|name| name.into_owned().into());
                    }
                    Some((inode, content)) => {
                        let is_plain = walker.links == 0 && !has_gone_up && !matches!(content, Content::Link(_));
                        walker.trail.push(self.top(Place { inode, mount: here.mount }), is_plain.then_some(end));
                    }
                },
            }
        }
        Ok(missing)
    }

    fn top(&self, mut place: Place) -> Place {
        while let Some(&mount) = self.covers.get(&place) {
            place = Place { inode: self.mounts[mount].root, mount };
        }
        place
    }

    fn find(&self, node: usize, path: &str) -> Result<Place> {
        self.walk(At::Node(node), path, true)?.found()
    }

    fn entries(&self, inode: InodeId) -> Result<&BTreeMap<Arc<str>, InodeId>> {
        match &self.inodes[inode].content {
            Content::Directory(entries) => Ok(entries),
            _ => Err(Errno::ENOTDIR),
        }
    }

    fn writable(&self, place: Place) -> Result<()> {
        if self.mounts[place.mount].read_only { Err(Errno::EROFS) } else { Ok(()) }
    }

    fn insert(&mut self, parent: InodeId, name: Arc<str>, content: Content) {
        let inode = self.inodes.len();
        if let Content::Directory(entries) = &mut self.inodes[parent].content {
            entries.insert(name.clone(), inode);
        }
        self.inodes.push(Inode { content, parent, name, deleted: false });
    }

    fn create(&mut self, walk: Walk<'_>, content: Content) -> Result<()> {
        let parent = walk.last;
        let name = walk.missing.ok_or(Errno::EEXIST)?;
        if self.inodes[parent.inode].deleted {
            return Err(Errno::ENOENT);
        }
        self.writable(parent)?;
        self.insert(parent.inode, name.into(), content);
        Ok(())
    }

    fn remove(&mut self, node: usize, path: &str, directory: bool) -> Result<()> {
        let (parent, name) = path.rsplit_once('/').ok_or(Errno::ENOENT)?;
        let parent = self.find(node, parent)?;
        let entries = self.entries(parent.inode)?;
        self.writable(parent)?;
        let inode =
            *entries.get(name).ok_or(if name.len() > NAME_MAX { Errno::ENAMETOOLONG } else { Errno::ENOENT })?;
        let places = Place { inode, mount: 0 }..=Place { inode, mount: MountId::MAX };
        let covering: Vec<MountId> = self.covers.range(places).map(|(_, &mount)| mount).collect();
        match (self.entries(inode), directory) {
            (Ok(_), false) => return Err(Errno::EISDIR),
            (Err(errno), true) => return Err(errno),
            _ if covering.iter().any(|&mount| self.mounts[mount].node == node) => return Err(Errno::EBUSY),
            (Ok(entries), true) if !entries.is_empty() => return Err(Errno::ENOTEMPTY),
            _ => {}
        }
        // A mount point of another namespace does not protect a file; the kernel detaches those mounts.
        covering.into_iter().for_each(|mount| self.detach(mount));
        self.inodes[inode].deleted = true;
        self.trail.get_mut().forget_from(|place| place.inode == inode);
        if let Content::Directory(entries) = &mut self.inodes[parent.inode].content {
            entries.remove(name);
            if entries.is_empty() {
                // An emptied map keeps its first node.
                entries.clear();
            }
        }
        Ok(())
    }

    fn detach(&mut self, mount: MountId) {
        if let Some((place, _)) = self.mounts[mount].point.take() {
            self.covers.remove(&place);
            self.trail.get_mut().forget_from(|place| place.mount == mount);
            self.mounts[place.mount].children.remove(&mount);
        }
        std::mem::take(&mut self.mounts[mount].children).into_iter().for_each(|child| self.detach(child));
    }

    /// The path of `inode` below `ancestor`: empty, or with a leading slash.
    fn path_below(&self, ancestor: InodeId, inode: InodeId) -> String {
        if inode == ancestor || inode == 0 {
            return String::new();
        }
        self.path_below(ancestor, self.inodes[inode].parent) + "/" + &self.inodes[inode].name
    }

    fn copy_mount(&mut self, source: Place) -> Place {
        let Mount { node, read_only, .. } = self.mounts[source.mount];
        self.mounts.push(Mount { node, root: source.inode, read_only, ..Mount::default() });
        Place { inode: source.inode, mount: self.mounts.len() - 1 }
    }

    fn hold(&mut self, place: Place) -> Handle {
        self.handles_made += 1;
        self.mounts[place.mount].open_files += 1;
        self.handles.insert(Handle(self.handles_made), place);
        Handle(self.handles_made)
    }
}

/// The first name in `path` from `offset` on, and where it ends.
fn next_name(path: &str, offset: usize) -> Option<(&str, usize)> {
    let start = offset + path.as_bytes()[offset..].iter().position(|byte| *byte != b'/')?;
    let end = memchr::memchr(b'/', &path.as_bytes()[start..]).map_or(path.len(), |length| start + length);
    Some((&path[start..end], end))
}

impl Backend for Memory {
    fn mkdir(&mut self, at: At, path: &str) -> Result<()> {
        self.create(self.walk(at, path, false)?, Content::Directory(BTreeMap::new()))
    }

    fn write(&mut self, at: At, path: &str, content: &[u8]) -> Result<()> {
        let walk = self.walk(at, path, true)?;
        let Ok(place) = walk.found() else { return self.create(walk, Content::File(content.into())) };
        if self.entries(place.inode).is_ok() {
            return Err(Errno::EISDIR);
        }
        self.writable(place)?;
        self.inodes[place.inode].content = Content::File(content.into());
        Ok(())
    }

    fn read(&mut self, at: At, path: &str) -> Result<Vec<u8>> {
        match &self.inodes[self.walk(at, path, true)?.found()?.inode].content {
            Content::File(content) => Ok(content.clone()),
            _ => Err(Errno::EISDIR),
        }
    }

    fn stat(&mut self, at: At, path: &str, follow: bool) -> Result<Stat> {
        let place = self.walk(at, path, follow)?.found()?;
        let kind = match self.inodes[place.inode].content {
            Content::Directory(_) => FileKind::Directory,
            Content::File(_) => FileKind::File,
            Content::Link(_) => FileKind::Link,
        };
        let id = FileId { device: 0, inode: place.inode as u64 };
        Ok(Stat { kind, id, is_mount_point: self.mounts[place.mount].root == place.inode })
    }

    fn is_read_only(&mut self, node: usize, path: &str) -> Result<bool> {
        Ok(self.writable(self.find(node, path)?).is_err())
    }

    fn list(&mut self, node: usize, path: &str) -> Result<Vec<String>> {
        Ok(self.entries(self.find(node, path)?.inode)?.keys().map(|name| (**name).into()).collect())
    }

    fn rmdir(&mut self, node: usize, path: &str) -> Result<()> {
        self.remove(node, path, true)
    }

    fn unlink(&mut self, node: usize, path: &str) -> Result<()> {
        self.remove(node, path, false)
    }

    fn symlink(&mut self, node: usize, target: &str, path: &str) -> Result<()> {
        self.create(self.walk(At::Node(node), path, false)?, Content::Link(target.into()))
    }

    fn read_link(&mut self, node: usize, path: &str) -> Result<String> {
        match &self.inodes[self.walk(At::Node(node), path, false)?.found()?.inode].content {
            Content::Link(target) => Ok(target.clone()),
            _ => Err(Errno::EINVAL),
        }
    }

    fn bind(&mut self, node: usize, source: &str, target: &str, read_only: bool) -> Result<()> {
        let (target, source) = (self.find(node, target)?, self.find(node, source)?);
        if self.inodes[target.inode].deleted {
            return Err(Errno::ENOENT);
        } else if self.entries(source.inode).is_ok() != self.entries(target.inode).is_ok() {
            return Err(Errno::ENOTDIR);
        } else if self.inodes[source.inode].deleted {
            return Err(Errno::ENOENT);
        }
        let parent = &self.mounts[target.mount];
        let parent_path = parent.point.as_ref().map_or("", |(_, path)| path);
        let path = format!("{parent_path}{}", self.path_below(parent.root, target.inode));
        let mount = self.copy_mount(source).mount;
        self.mounts[mount].point = Some((target, path));
        self.mounts[mount].read_only |= read_only;
        self.mounts[target.mount].children.insert(mount);
        self.covers.insert(target, mount);
        self.trail.get_mut().forget_from(|place| *place == target);
        Ok(())
    }

    fn unmount(&mut self, node: usize, path: &str, lazy: bool) -> Result<()> {
        let place = self.find(node, path)?;
        let mount = &self.mounts[place.mount];
        if mount.root != place.inode || mount.point.is_none() {
            return Err(Errno::EINVAL);
        } else if !lazy && (mount.open_files > 0 || !mount.children.is_empty()) {
            return Err(Errno::EBUSY);
        }
        self.detach(place.mount);
        Ok(())
    }

    fn mount_table(&mut self, node: usize) -> Result<Vec<MountInfo>> {
        let base = self.find(node, BASE)?.inode;
        let rows = self.mounts.iter().filter(|mount| mount.node == node).filter_map(|mount| {
            let (_, point) = mount.point.clone()?;
            let deleted = if self.inodes[mount.root].deleted { "//deleted" } else { "" };
            Some(MountInfo { point, root: self.path_below(base, mount.root) + deleted, read_only: mount.read_only })
        });
        Ok(rows.collect())
    }

    fn open(&mut self, node: usize, path: &str) -> Result<Handle> {
        Ok(self.hold(self.find(node, path)?))
    }

    fn clone_mount(&mut self, node: usize, path: &str) -> Result<Handle> {
        let clone = self.copy_mount(self.find(node, path)?);
        Ok(self.hold(clone))
    }

    fn close(&mut self, handle: Handle) {
        if let Some(place) = self.handles.remove(&handle) {
            self.mounts[place.mount].open_files -= 1;
        }
    }
}
