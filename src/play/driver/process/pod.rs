//! Makes the container of a process that has a pod, out of the node's directories and the run's.

use std::fs;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use csilab_sim::Host;
use csilab_sim::host::{BASE, is_within, parent};
use csilab_sim::sandbox::confinement::{Container, KERNEL_DIRECTORIES, Volume};

use super::placement::Placement;
use crate::scenario::{DriverPod, DriverVolume, Propagation};

/// A node's are the machine's, and cannot be written to.
const SYSTEM: [&str; 6] = ["/bin", "/etc", "/lib", "/lib64", "/sbin", "/usr"];
/// Other directories in those are a driver's own place, unless it only reads them.
const SYSTEM_PARTS: [&str; 5] = ["/etc/pki", "/etc/ssl", "/lib/modules", "/usr/lib/modules", "/usr/share"];

/// One life of a pod.
pub(super) struct Pod<'a> {
    pub spec: &'a DriverPod,
    pub placement: &'a Placement,
    pub host: &'a Host,
    /// A new directory, for all that this life alone has.
    pub directory: String,
}

/// A volume that neither sends nor receives mounts.
pub(super) fn plain(source: &str, target: &str, is_read_only: bool) -> Volume {
    Volume {
        source: source.into(),
        target: target.into(),
        is_read_only,
        is_protected: false,
        receives: false,
        sends: false,
    }
}

impl Pod<'_> {
    /// It also links the placement's socket to the driver's. No volume may hide `needed`, the places of its program.
    pub fn container(&self, needed: &[&Path]) -> io::Result<Container> {
        let (Placement { home, kubelet_root: root, node, .. }, state) = (self.placement, self.placement.state());
        let default = DriverVolume {
            mount_path: root.clone(),
            host_path: Some(root.clone()),
            mount_propagation: Some(Propagation::Bidirectional),
            ..DriverVolume::default()
        };
        let declared = if self.spec.volumes.is_empty() { std::slice::from_ref(&default) } else { &self.spec.volumes };
        let socket = self.spec.socket.as_deref().and_then(|socket| self.spec.volume_of(socket));
        let mut volumes = Vec::new();
        for (index, volume) in declared.iter().enumerate() {
            let made = self.volumes_for(volume, index)?;
            if let Some((_, rest)) = socket.filter(|(holder, _)| std::ptr::eq(*holder, volume)) {
                // The kubelet's root is another directory on each node, so the link goes by its one true path.
                let source = made[0].source.replacen(root, &self.placement.kubelet_directory(), 1);
                std::os::unix::fs::symlink(source + rest, self.placement.socket())?;
            }
            volumes.extend(made);
        }
        // A mount below a shared one would show on the node, once more after each restart.
        let all = volumes.clone();
        volumes.retain(|volume| !all.iter().any(|outer| repeats(volume, outer)));
        if !volumes.iter().any(|volume| is_within(root, &volume.target)) && Path::new(root).exists() {
            volumes.push(plain(&self.new_directory("kubelet")?, root, false));
        }
        let is_hidden = |path: &&str| {
            let mut covered =
                volumes.iter().filter(|it| !it.sends).map(|volume| &*volume.target).chain(["/run", "/dev/shm"]);
            covered.any(|target| is_within(path, target) && *path != target)
        };
        let hidden: Vec<_> = needed.iter().filter_map(|path| path.to_str()).filter(is_hidden).collect();
        // The run's own directories are given as they are, below.
        let hidden = hidden.into_iter().filter(|path| !is_within(path, BASE) && Path::new(path).exists());
        volumes.extend(hidden.map(|path| Volume { is_protected: true, ..plain(path, path, true) }));
        volumes.extend([home, &state, &self.placement.shared()].map(|path| plain(path, path, false)));
        let (layer, is_read_only) =
            (format!("{}/layer", self.directory), self.spec.read_only_root_filesystem == Some(true));
        Ok(Container { layer, hostname: node.clone(), is_read_only, volumes })
    }

    fn new_directory(&self, name: impl std::fmt::Display) -> io::Result<String> {
        let path = format!("{}/{name}", self.directory);
        fs::create_dir_all(&path).map(|()| path)
    }

    /// The volume itself, and then whatever lies in it.
    fn volumes_for(&self, volume: &DriverVolume, index: usize) -> io::Result<Vec<Volume>> {
        let (target, propagation) = (&volume.mount_path, volume.mount_propagation.unwrap_or_default());
        let is_read_only = volume.read_only == Some(true);
        let Some(path) = &volume.host_path else {
            let (directory, texts) = (self.new_directory(index)?, volume.files.iter());
            let texts = texts.map(|(name, text)| (name, self.placement.expand(text).into_bytes()));
            let (mut source, mut has_files) = (directory.clone(), false);
            for (name, content) in texts.chain(volume.secret_values.iter().map(|(name, bytes)| (name, bytes.clone()))) {
                let file = format!("{directory}/{}", if name == "." { "file" } else { name });
                fs::create_dir_all(parent(&file)).and_then(|()| fs::write(&file, &content))?;
                // Some charts ship a script so.
                fs::set_permissions(
                    &file,
                    fs::Permissions::from_mode(if content.starts_with(b"#!") { 0o755 } else { 0o644 }),
                )?;
                (source, has_files) = (if name == "." { file } else { source }, has_files || !content.is_empty());
            }
            return Ok(vec![plain(&source, target, is_read_only || has_files)]);
        };
        let (receives, sends) = (propagation != Propagation::None, propagation == Propagation::Bidirectional);
        let of = |path: &str, target: String| {
            let (source, is_system) = self.source_of(path, volume)?;
            Ok(Volume { source, target, is_read_only, is_protected: is_system, receives, sends })
        };
        let root = &*self.placement.kubelet_root;
        let parts =
            KERNEL_DIRECTORIES.iter().chain(&SYSTEM).copied().filter(|part| Path::new(part).is_dir()).chain([root]);
        let above = path.trim_end_matches('/');
        let inner = parts.filter(|part| is_within(part, above) && *part != above);
        let inner =
            inner.map(|part| of(part, format!("{target}{}", &part[above.len()..]))).collect::<io::Result<Vec<_>>>()?;
        // Otherwise those would show on the node too.
        let outer = Volume { sends: sends && inner.is_empty(), ..of(path, target.clone())? };
        Ok([vec![outer], inner].concat())
    }

    /// What stands for a path of the node, and whether that is the machine's system.
    fn source_of(&self, path: &str, volume: &DriverVolume) -> io::Result<(String, bool)> {
        let (is_only_read, is_file) = (volume.read_only == Some(true), volume.is_file == Some(true));
        let among = |directories: &[&str]| directories.iter().any(|directory| is_within(path, directory));
        let (own, real) = (format!("{}{}", self.placement.state(), path.trim_end_matches('/')), Path::new(path));
        if is_within(path, &self.placement.kubelet_root) {
            let make = || {
                if is_file {
                    self.host.mkdir_all(parent(path)).and_then(|()| self.host.write(path, b""))
                } else {
                    self.host.mkdir_all(path)
                }
            };
            return self
                .host
                .stat(path)
                .map(drop)
                .or_else(|_| make())
                .map(|()| (path.into(), false))
                .map_err(io::Error::other);
        } else if among(&KERNEL_DIRECTORIES) && real.exists() {
            return Ok((path.into(), false));
        }
        // A link that the driver made means the node's disk, and must not lead to the machine's.
        if !Path::new(&own).ancestors().find_map(|it| it.canonicalize().ok()).is_some_and(|it| it.starts_with(BASE)) {
            return Err(io::Error::other(format!("its hostPath {path} is a link that leaves the node's disk")));
        }
        // What `setUp` has put on the node's disk goes before the machine's.
        let is_system =
            SYSTEM.contains(&path) || among(&SYSTEM_PARTS) || (among(&SYSTEM) && (is_only_read || real.is_file()));
        match (self.host.stat(&own).is_ok() && !SYSTEM.contains(&path), is_system && real.exists()) {
            (true, _) => Ok((own, false)),
            (false, true) => Ok((path.into(), true)),
            (false, false) if is_file => {
                fs::create_dir_all(parent(&own)).and_then(|()| fs::write(&own, "")).map(|()| (own, false))
            }
            (false, false) => fs::create_dir_all(&own).map(|()| (own, false)),
        }
    }
}

/// Whether `outer` shows the same thing in the same place already.
fn repeats(volume: &Volume, outer: &Volume) -> bool {
    let rest = volume.target.strip_prefix(&outer.target).filter(|rest| rest.starts_with('/'));
    outer.sends && rest.is_some_and(|rest| volume.source == format!("{}{rest}", outer.source))
}

/// The files that a container wrote outside its volumes, apart from caches.
pub(super) fn written_by(container: &Container) -> Vec<String> {
    let files = container.written(|directory| {
        let entries = walkdir::WalkDir::new(directory).sort_by_file_name().into_iter().flatten();
        let files = entries.filter(|entry| entry.metadata().is_ok_and(|it| it.is_file() && it.len() > 0));
        files.map(|entry| entry.path().to_string_lossy()[directory.len()..].to_owned()).collect()
    });
    let is_cache =
        |path: &String| ["/__pycache__/", "/run/mount/", "/run/blkid/", "/.cache/"].iter().any(|it| path.contains(it));
    files.into_iter().filter(|path| !is_cache(path)).collect()
}
