//! Data in a directory of this machine. A volume gets its own entry only when it is first mounted.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use csilab_sim::host::PathError;
use tonic::Status;

use super::{BLOCK, Storage, failed, file_name};

pub(in crate::mock) struct Directory {
    pub root: String,
}

impl Storage for Directory {
    fn path(&self, id: &str) -> String {
        format!("{}/{}", self.root, file_name(id))
    }

    fn create(&self, _: &str, _: bool) -> Result<(), PathError> {
        Ok(())
    }

    fn prepare(&self, id: &str, is_file: bool, size: i64) -> Result<(), Status> {
        let path = self.path(id);
        if is_file {
            File::options().append(true).create(true).open(&path).map_err(failed("create", &path))?;
            return self.resize(id, size);
        } else if Path::new(&path).is_dir() {
            return Ok(());
        }
        // Open to all, as an emptyDir is, so that a pod can write whatever its user.
        let made = fs::create_dir(&path).and_then(|()| fs::set_permissions(&path, Permissions::from_mode(0o777)));
        made.map_err(failed("mkdir", &path))
    }

    fn resize(&self, id: &str, size: i64) -> Result<(), Status> {
        let (path, size) = (self.path(id), size.unsigned_abs());
        if !fs::metadata(&path).is_ok_and(|metadata| metadata.is_file() && metadata.len() < size) {
            return Ok(());
        }
        File::options().write(true).open(&path).and_then(|file| file.set_len(size)).map_err(failed("grow", &path))
    }

    fn copy(&self, from: &str, to: &str, _: bool) -> Result<(), Status> {
        // A kill may have left half a copy, and the retry has the same ID.
        self.remove(to)?;
        let (source, destination) = (self.path(from), self.path(to));
        let copied = copy_tree(Path::new(&source), Path::new(&destination));
        copied.map_err(failed("copy", &source)).inspect_err(|_| drop(self.remove(to)))
    }

    fn remove(&self, id: &str) -> Result<(), Status> {
        let path = self.path(id);
        match fs::symlink_metadata(&path) {
            Ok(metadata) if metadata.is_dir() => fs::remove_dir_all(&path).map_err(failed("remove", &path)),
            Ok(_) => fs::remove_file(&path).map_err(failed("remove", &path)),
            Err(error) if is_absent(&error) => Ok(()),
            Err(error) => Err(failed("remove", &path)(error)),
        }
    }

    fn entries(&self, id: &str) -> Result<Vec<(String, u64)>, Status> {
        let path = self.path(id);
        let tree = walk(Path::new(&path)).map_err(failed("list", &path))?;
        let length = |metadata: Metadata| if metadata.is_file() { metadata.len() } else { 0 };
        Ok(tree.into_iter().map(|(path, metadata)| (path.to_string_lossy().into(), length(metadata))).collect())
    }

    fn read_blocks(&self, path: &str, visit: &mut dyn FnMut(u64, &[u8])) -> Result<(), Status> {
        let visit = |offset, block: &[u8]| {
            visit(offset, block);
            Ok(())
        };
        each_block(Path::new(path), visit).map_err(failed("read", path))
    }
}

/// A name that no file can have is as good as missing.
fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::InvalidFilename | ErrorKind::InvalidInput)
}

/// `root` and everything below it, parents first and siblings sorted, without following links.
fn walk(root: &Path) -> io::Result<Vec<(PathBuf, Metadata)>> {
    let (mut pending, mut found) = (vec![root.to_owned()], Vec::new());
    while let Some(path) = pending.pop() {
        let metadata = match fs::symlink_metadata(&path) {
            Err(error) if is_absent(&error) => continue,
            metadata => metadata?,
        };
        if metadata.is_dir() {
            #[allow(clippy::disallowed_methods, reason = "sorted below")]
            let mut children = fs::read_dir(&path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
            children.sort();
            pending.extend(children.into_iter().rev());
        }
        found.push((path, metadata));
    }
    Ok(found)
}

/// Copies directories, links and files, with their holes, modes and owners. Pipes and sockets hold no data.
fn copy_tree(from: &Path, to: &Path) -> io::Result<()> {
    let mut made = Vec::new();
    for (path, metadata) in walk(from)? {
        let copy: PathBuf = to.components().chain(path.components().skip(from.components().count())).collect();
        if metadata.is_dir() {
            fs::create_dir(&copy)?;
        } else if metadata.is_symlink() {
            std::os::unix::fs::symlink(fs::read_link(&path)?, &copy)?;
        } else if metadata.is_file() {
            let file = File::create_new(&copy)?;
            file.set_len(metadata.len())?;
            each_block(&path, |offset, block| file.write_all_at(block, offset))?;
        } else {
            continue;
        }
        made.push((copy, metadata));
    }
    // Children first, while their directories can still be entered.
    for (copy, metadata) in made.into_iter().rev() {
        // Only root can give a file away, and for anyone else all the files are their own.
        let _ = std::os::unix::fs::lchown(&copy, Some(metadata.uid()), Some(metadata.gid()));
        if !metadata.is_symlink() {
            fs::set_permissions(&copy, metadata.permissions())?;
        }
    }
    Ok(())
}

/// Skips holes, so that a blank volume of any size is read at once.
fn each_block(path: &Path, mut visit: impl FnMut(u64, &[u8]) -> io::Result<()>) -> io::Result<()> {
    let (file, mut block, mut offset) = (File::open(path)?, [0; BLOCK], 0);
    loop {
        offset = match rustix::fs::seek(&file, rustix::fs::SeekFrom::Data(offset)) {
            Ok(data) => data - data % BLOCK as u64,
            Err(rustix::io::Errno::NXIO) => return Ok(()),
            // A filesystem that cannot tell is read in full.
            Err(_) => offset,
        };
        match file.read_at(&mut block, offset)? {
            0 => return Ok(()),
            length => visit(offset, &block[..length])?,
        }
        offset += BLOCK as u64;
    }
}
