//! A container's image: the machine's files, each top directory under an overlay that takes the writes.

use std::ffi::CString;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use rustix::mount::{self, MountFlags};

use super::confinement::{KERNEL_DIRECTORIES, ROOT, UPPER};
use super::container::{attach, clone_tree, make_read_only};
use super::linux::read_proc;
use crate::host::parse_mountinfo;

/// In a user namespace the machine's directories are a stranger's, so these are made anew for the container's root.
const OWNED: [&str; 7] =
    ["/var/lib", "/var/log", "/var/cache", "/var/tmp", "/usr/local/bin", "/usr/local/etc", "/usr/local/sbin"];

pub(super) struct Image<'a> {
    layer: &'a Path,
    /// Where the volumes will be.
    targets: &'a [PathBuf],
    /// The machine's.
    mount_points: Vec<PathBuf>,
    /// The mounts that take writes.
    pub writable: Vec<PathBuf>,
}

impl<'a> Image<'a> {
    /// Mounts it in the empty directory `layer`.
    pub fn build(layer: &'a Path, targets: &'a [PathBuf]) -> io::Result<Image<'a>> {
        let table = read_proc("thread-self/mountinfo")?;
        let mut mount_points: Vec<PathBuf> =
            table.lines().filter_map(parse_mountinfo).map(|it| it.point.into()).collect();
        mount_points.sort();
        let mut image = Image { layer, targets, mount_points, writable: vec![layer.join(ROOT)] };
        fs::create_dir(layer.join(ROOT))?;
        mount::mount_bind(layer.join(ROOT), layer.join(ROOT))?;
        image.add_entries(Path::new("/"))?;
        if Path::new("/dev/shm").is_dir() {
            mount::mount("shm", image.path_of(Path::new("/dev/shm")), "tmpfs", MountFlags::empty(), None)?;
        }
        // With systemd it is a link into /run.
        if let Some(resolver) = fs::canonicalize("/etc/resolv.conf").ok().filter(|path| path.starts_with("/run")) {
            fs::create_dir_all(image.path_of(&resolver).with_file_name(""))?;
            image.add(&resolver).ok();
        }
        Ok(image)
    }

    pub fn path_of(&self, path: &Path) -> PathBuf {
        self.below(ROOT, path)
    }

    fn below(&self, part: &str, path: &Path) -> PathBuf {
        self.layer.join(part).join(path.strip_prefix("/").unwrap_or(path))
    }

    #[allow(clippy::disallowed_methods, reason = "the order makes no difference")]
    fn add_entries(&mut self, directory: &Path) -> io::Result<()> {
        for entry in fs::read_dir(directory)?.flatten() {
            // What has vanished or is out of reach is left out. The machine's daemons are, too.
            if directory != Path::new("/run") || entry.path().is_symlink() {
                self.add(&entry.path()).ok();
            }
        }
        Ok(())
    }

    fn add(&mut self, path: &Path) -> io::Result<()> {
        let (metadata, inside) = (fs::symlink_metadata(path)?, self.path_of(path));
        if metadata.is_symlink() {
            return std::os::unix::fs::symlink(fs::read_link(path)?, inside);
        } else if KERNEL_DIRECTORIES.iter().any(|directory| path == Path::new(directory)) {
            return fs::create_dir(&inside).and_then(|()| attach(clone_tree(path)?, &inside));
        } else if self.targets.iter().any(|target| path.starts_with(target)) {
            return Ok(());
        } else if metadata.is_file() {
            File::create_new(&inside).ok();
            return self.add_read_only(path);
        } else if !metadata.is_dir() {
            return Ok(());
        }
        fs::create_dir_all(&inside)?;
        let below = self.mounts_below(path);
        if path != Path::new("/run") && self.overlay(path).is_ok() {
            below.iter().for_each(|point| _ = self.add(point));
            Ok(())
        } else if below.is_empty() && path != Path::new("/run") {
            // Not every filesystem can lie under an overlay.
            self.add_read_only(path)
        } else {
            // A user namespace gets no overlay that would show what a mount hides.
            fs::set_permissions(&inside, metadata.permissions()).ok();
            self.add_entries(path)
        }
    }

    /// Not those that lie in another of them.
    fn mounts_below(&self, directory: &Path) -> Vec<PathBuf> {
        let is_below = |point: &&PathBuf| point.starts_with(directory) && *point != directory;
        let mut below: Vec<PathBuf> = self.mount_points.iter().filter(is_below).cloned().collect();
        below.dedup_by(|later, earlier| later.starts_with(earlier));
        below
    }

    fn add_read_only(&self, path: &Path) -> io::Result<()> {
        let inside = self.path_of(path);
        attach(clone_tree(path)?, &inside)?;
        make_read_only(&inside).inspect_err(|_| _ = mount::unmount(&inside, mount::UnmountFlags::DETACH))
    }

    fn overlay(&mut self, directory: &Path) -> io::Result<()> {
        let (upper, number) = (self.below(UPPER, directory), self.writable.len());
        // An upper directory cannot lie in another, so a nested one gets a place of its own.
        let is_nested = self.writable[1..].iter().any(|outer| self.path_of(directory).starts_with(outer));
        let upper = if is_nested { self.layer.join(format!("nested-{number}")) } else { upper };
        let work = self.layer.join(format!("work-{number}"));
        [&upper, &work].into_iter().try_for_each(fs::create_dir_all)?;
        let wanted = OWNED.iter().map(Path::new).chain(self.targets.iter().filter_map(|target| target.parent()));
        for path in wanted.flat_map(Path::ancestors) {
            if let (Ok(rest), Ok(real)) = (path.strip_prefix(directory), fs::symlink_metadata(path))
                && real.is_dir()
            {
                fs::create_dir_all(upper.join(rest))?;
                fs::set_permissions(upper.join(rest), real.permissions())?;
            }
        }
        fs::set_permissions(&upper, fs::metadata(directory)?.permissions())?;
        // From there, its name needs no escapes.
        rustix::process::chdir(directory)?;
        let upper = upper.to_string_lossy().replace('\\', r"\\").replace(',', r"\,");
        let options = CString::new(format!("lowerdir=.,upperdir={upper},workdir={},userxattr", work.display()))?;
        mount::mount("overlay", self.path_of(directory), "overlay", MountFlags::empty(), &*options)?;
        self.writable.push(self.path_of(directory));
        Ok(())
    }
}
