//! What a loop device's file held at one moment.
//!
//! Even a filesystem that has been shut down writes its cached blocks when it is unmounted. A power cut would lose them.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;

use rustix::fs::{self, CWD, FallocateFlags, FileType, Mode, OFlags, SeekFrom};
use rustix::mount::{self, OpenTreeFlags};

use super::BASE;

/// More than a new filesystem writes. A file with more data is not copied.
const MOST_BYTES: u64 = 1 << 30;

pub(super) struct Image {
    file: File,
    length: u64,
    /// All but the holes, by offset.
    extents: Vec<(u64, Vec<u8>)>,
}

impl Image {
    /// Of the file with this inode in the run's tmpfs.
    pub fn take(inode: u64) -> io::Result<Image> {
        let file = find(inode)?;
        let (length, mut extents, mut end, mut room) = (file.metadata()?.len(), Vec::new(), 0, MOST_BYTES);
        while let Ok(start) = fs::seek(&file, SeekFrom::Data(end)) {
            end = fs::seek(&file, SeekFrom::Hole(start))?;
            room = room.checked_sub(end - start).ok_or(io::ErrorKind::FileTooLarge)?;
            let mut data = vec![0; (end - start) as usize];
            file.read_exact_at(&mut data, start)?;
            extents.push((start, data));
        }
        Ok(Image { file, length, extents })
    }

    pub fn restore(self) -> io::Result<()> {
        fs::fallocate(&self.file, FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, 0, self.length)?;
        self.extents.iter().try_for_each(|(offset, data)| self.file.write_all_at(data, *offset))
    }
}

/// The driver may know the file by another path, so it is looked for, in a view that has no other mounts.
fn find(inode: u64) -> io::Result<File> {
    let open = |at: &OwnedFd, name: &std::ffi::CStr, flags| {
        fs::openat(at, name, flags | OFlags::CLOEXEC | OFlags::NOFOLLOW, Mode::empty())
    };
    let root = mount::open_tree(CWD, BASE, OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC)?;
    let mut pending = vec![open(&root, c".", OFlags::DIRECTORY)?];
    while let Some(directory) = pending.pop() {
        for entry in fs::Dir::read_from(&directory)?.flatten() {
            match (entry.file_type(), entry.file_name()) {
                (FileType::RegularFile, name) if entry.ino() == inode => {
                    return Ok(open(&directory, name, OFlags::RDWR)?.into());
                }
                (FileType::Directory, name) if name != c"." && name != c".." => {
                    pending.extend(open(&directory, name, OFlags::DIRECTORY))
                }
                _ => {}
            }
        }
    }
    Err(io::ErrorKind::NotFound.into())
}
