//! What a cluster needs of the machine.

use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use rustix::thread::CapabilitySet;

/// Each program, and the package that has it on Debian and Ubuntu.
const PROGRAMS: [(&str, &str); 8] = [
    ("containerd", "containerd"),
    ("containerd-shim-runc-v2", "containerd"),
    ("ctr", "containerd"),
    ("runc", "runc"),
    ("mount", "mount"),
    ("losetup", "mount"),
    ("mkfs.ext4", "e2fsprogs"),
    ("ldd", "libc-bin"),
];

/// Something that the machine lacks.
#[derive(Clone, Debug)]
pub struct Lack {
    /// What is wrong.
    pub what: String,
    /// How to put it right.
    pub cure: String,
}

/// All that keeps this process from running a cluster.
pub fn lacks() -> Vec<Lack> {
    let lack = |what: &str, cure: &str| Lack { what: what.into(), cure: cure.into() };
    let may_mount = rustix::thread::capabilities(None).is_ok_and(|it| it.effective.contains(CapabilitySet::SYS_ADMIN));
    let mut lacks = Vec::from_iter(match (rustix::process::geteuid().is_root(), may_mount) {
        (false, _) => Some(lack("it needs root, for containers and loop devices", "run csilab with `sudo`")),
        (true, false) => Some(lack("root may not make namespaces here", "in Docker, use `--privileged`")),
        (true, true) => None,
    });
    let (programs, mut packages): (Vec<&str>, Vec<&str>) =
        PROGRAMS.into_iter().filter(|(program, _)| find(program).is_none()).unzip();
    packages.dedup();
    lacks.extend((!programs.is_empty()).then(|| Lack {
        what: format!("not on the PATH: {}", programs.join(", ")),
        cure: format!("on Debian or Ubuntu, `sudo apt-get install {}`", packages.join(" ")),
    }));
    lacks
}

/// The user's `PATH`, and the administrator's directories, which it may lack. No entry is relative.
pub(crate) fn search_path() -> OsString {
    let own = std::env::var_os("PATH").unwrap_or_default();
    let own = std::env::split_paths(&own).filter(|directory| directory.is_absolute());
    std::env::join_paths(own.chain(["/usr/sbin".into(), "/sbin".into()])).unwrap_or_default()
}

pub(crate) fn find(program: &str) -> Option<PathBuf> {
    let can_run = |path: &PathBuf| path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
    std::env::split_paths(&search_path()).map(|directory| directory.join(program)).find(can_run)
}
