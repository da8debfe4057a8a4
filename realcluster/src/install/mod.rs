//! The programs that a cluster is made of: the machine's, a release's, and the user's sidecars.

mod conda;
mod machine;

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;

pub use conda::Progress;
use csilab_sim::trace::Actor;
pub use machine::{Lack, lacks};
pub(crate) use machine::{find, search_path};

use crate::Error;
use crate::error::During;

const OLDEST: Version = Version { minor: 22, patch: 0 };
const PACKAGES: [(&str, &[&str]); 2] = [
    ("kubernetes-node", &["kubelet"]),
    ("kubernetes-server", &["kube-apiserver", "kube-controller-manager", SCHEDULER]),
];
/// The newest that conda-forge has, and old enough for every release.
const ETCD: &str = "3.4.16";

/// Only some scenarios need it.
pub(crate) const SCHEDULER: &str = "kube-scheduler";
pub(crate) const REGISTRAR: &str = "csi-node-driver-registrar";
/// The programs that stand for each sidecar. The first is the one that talks to the driver.
pub(crate) const SIDECARS: [(Actor, &[&str]); 4] = [
    (Actor::Attacher, &["csi-attacher"]),
    (Actor::Provisioner, &["csi-provisioner"]),
    (Actor::Resizer, &["csi-resizer"]),
    (Actor::Snapshotter, &["csi-snapshotter", "snapshot-controller"]),
];

/// A release of Kubernetes 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    /// The 34 of 1.34.3.
    pub minor: u32,
    /// Its 3.
    pub patch: u32,
}

impl Version {
    /// Reads `1.34.3`, with or without a `v` before it and a build's suffix after it.
    fn parse(text: &str) -> Option<Version> {
        let (minor, rest) = text.trim_start_matches('v').strip_prefix("1.")?.split_once('.')?;
        let patch = rest.split(['-', '+']).next()?;
        Some(Version { minor: minor.parse().ok()?, patch: patch.parse().ok()? })
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "1.{}.{}", self.minor, self.patch)
    }
}

/// Where each program is.
#[derive(Clone, Debug)]
pub struct Installation {
    programs: BTreeMap<&'static str, PathBuf>,
    /// What the kubelet calls itself, such as `v1.34.3`.
    pub release: String,
    /// The kubelet's.
    pub kubelet: Version,
    /// The API server's.
    pub control_plane: Version,
}

impl Installation {
    /// Takes a directory of programs, or fetches a release unless it is in the cache. The machine is checked first.
    pub fn open(release: &str, sidecars: Option<&Path>, progress: &dyn Progress) -> Result<Installation, Error> {
        let own = Some(Path::new(release)).filter(|path| path.is_dir());
        let wanted = release.trim_start_matches('v');
        let version = Version::parse(wanted).or_else(|| Version::parse(&format!("{wanted}.0")));
        match version {
            _ if own.is_some() => {}
            None => return Err(Error::NoRelease(release.into())),
            Some(version) if version < OLDEST => return Err(Error::TooOld(wanted.into())),
            Some(_) => {}
        }
        let mut programs = sidecars.map(sidecars_in).transpose()?.unwrap_or_default();
        if let lacks @ [_, ..] = &lacks()[..] {
            return Err(Error::Machine(lacks.to_vec()));
        }
        let mut channel = conda::Channel::new(progress);
        for (package, names) in PACKAGES {
            let directory = own.map_or_else(|| channel.provide(package, wanted, names), |own| Ok(own.into()))?;
            for name in names {
                match program_in(&directory, name) {
                    Err(_) if *name == SCHEDULER => {}
                    found => drop(programs.insert(name, found?)),
                }
            }
        }
        let etcd = own.and_then(|own| program_in(own, "etcd").ok().or_else(|| find("etcd")));
        let etcd = etcd.map_or_else(|| program_in(&channel.provide("etcd", ETCD, &["etcd"])?, "etcd"), Ok)?;
        programs.insert("etcd", etcd);
        let ((release, kubelet), (_, control_plane)) =
            (ask_version(&programs["kubelet"])?, ask_version(&programs["kube-apiserver"])?);
        Ok(Installation { programs, release, kubelet, control_plane })
    }

    /// Whether this sidecar is the real program.
    pub fn has_sidecar(&self, sidecar: Actor) -> bool {
        SIDECARS.iter().any(|(actor, names)| *actor == sidecar && names.iter().all(|name| self.path(name).is_some()))
    }

    /// Whether there is a `kube-scheduler`.
    pub fn has_scheduler(&self) -> bool {
        self.path(SCHEDULER).is_some()
    }

    /// Whether the registrar is the real program.
    pub fn has_registrar(&self) -> bool {
        self.path(REGISTRAR).is_some()
    }

    /// Whether `csi-snapshotter` is there without the controller that feeds it, and so cannot be used.
    pub fn lacks_snapshot_controller(&self) -> bool {
        self.path("csi-snapshotter").is_some() && !self.has_sidecar(Actor::Snapshotter)
    }

    /// The names of the real sidecars.
    pub fn sidecars(&self) -> Vec<&'static str> {
        let real = SIDECARS.iter().filter(|(actor, _)| self.has_sidecar(*actor)).map(|(_, names)| names[0]);
        real.chain(self.has_registrar().then_some(REGISTRAR)).collect()
    }

    pub(crate) fn path(&self, program: &str) -> Option<&Path> {
        self.programs.get(program).map(PathBuf::as_path)
    }
}

/// The two programs of an API server that stands alone.
#[derive(Clone, Debug)]
pub struct ApiPrograms {
    pub(crate) etcd: PathBuf,
    pub(crate) server: PathBuf,
}

impl ApiPrograms {
    /// Takes those in `KUBEBUILDER_ASSETS`, as envtest does, or fetches a release unless it is in the cache.
    pub fn open(release: &str, progress: &dyn Progress) -> Result<ApiPrograms, Error> {
        let (own, mut channel) =
            (std::env::var_os("KUBEBUILDER_ASSETS").map(PathBuf::from), conda::Channel::new(progress));
        let mut provide = |package, version, programs: &[&str]| match own.clone().filter(|it| it.is_dir()) {
            Some(directory) => program_in(&directory, programs[0]),
            None => program_in(&channel.provide(package, version, programs)?, programs[0]),
        };
        let (package, programs) = PACKAGES[1];
        Ok(ApiPrograms { server: provide(package, release, programs)?, etcd: provide("etcd", ETCD, &["etcd"])? })
    }
}

fn program_in(directory: &Path, name: &str) -> Result<PathBuf, Error> {
    let found = directory.join(name).canonicalize().ok().filter(|path| path.is_file());
    found.ok_or_else(|| Error::NoProgram { directory: directory.into(), program: name.into() })
}

fn sidecars_in(directory: &Path) -> Result<BTreeMap<&'static str, PathBuf>, Error> {
    let names = SIDECARS.iter().flat_map(|(_, names)| *names).chain([&REGISTRAR]);
    let found: BTreeMap<_, _> = names.filter_map(|name| Some((*name, program_in(directory, name).ok()?))).collect();
    let program = format!("csi-attacher, csi-provisioner, csi-resizer, csi-snapshotter or {REGISTRAR}");
    if found.is_empty() { Err(Error::NoProgram { directory: directory.into(), program }) } else { Ok(found) }
}

/// A build that was given no version calls itself `v0.0.0-master`, and is taken for the newest.
fn ask_version(program: &Path) -> Result<(String, Version), Error> {
    let action = format!("run `{} --version`", program.display());
    let output = Command::new(program).arg("--version").output().during(&action)?;
    let text = String::from_utf8_lossy(&output.stdout);
    let release = text.trim().strip_prefix("Kubernetes ").ok_or("it does not name a release").during(action)?;
    match Version::parse(release).unwrap_or(Version { minor: u32::MAX, patch: 0 }) {
        version if version < OLDEST => Err(Error::TooOld(release.into())),
        version => Ok((release.into(), version)),
    }
}

#[cfg(test)]
mod tests {
    use super::Version;

    #[test]
    fn a_version_is_read_as_releases_and_builds_spell_it() {
        for text in ["1.34.3", "v1.34.3", "v1.34.3-dirty", "v1.34.3+k3s1", "v1.34.3-alpha.0.12+abc"] {
            assert_eq!(Version::parse(text), Some(Version { minor: 34, patch: 3 }), "{text}");
        }
        assert_eq!(["1.34", "2.0.0", "1.x.3", ""].map(Version::parse), [None; 4]);
    }
}
