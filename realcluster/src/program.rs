//! Starts a cluster's programs where they cannot touch the machine, and keeps their logs.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use csilab_sim::host::is_within;
use csilab_sim::sandbox::{Bind, Process};
use csilab_sim::{Host, Signal};
use parking_lot::Mutex;

use crate::error::During;
use crate::install::search_path;
use crate::{Error, Installation};

/// All that the cluster keeps outside its nodes.
pub(crate) const HOME: &str = "/run/csilab/_cluster";
pub(crate) const POLL: Duration = Duration::from_millis(20);
const START_LIMIT: Duration = Duration::from_secs(120);
const TAIL_LINES: usize = 8;

/// Where the programs would write, or find the machine's own daemons.
const COVERED: [&str; 9] = [
    "/var/lib",
    "/var/log",
    "/run/containerd",
    "/run/systemd",
    "/run/dbus",
    "/run/crio",
    "/run/podman",
    "/run/mount",
    "/run/blkid",
];
/// The kubelet sets these for the whole machine. It gets plain files in their place.
const SETTINGS: [&str; 6] = [
    "vm/overcommit_memory",
    "vm/panic_on_oom",
    "kernel/panic",
    "kernel/panic_on_oops",
    "kernel/keys/root_maxkeys",
    "kernel/keys/root_maxbytes",
];

/// What all the parts of one cluster share.
pub(crate) struct Launcher {
    pub installation: Arc<Installation>,
    pub kubelet_root: Option<String>,
    socket_name: &'static str,
    /// The first failure that makes the run worthless.
    trouble: Mutex<Option<Error>>,
    troubled: Signal,
}

impl Launcher {
    pub fn new(
        installation: &Arc<Installation>,
        kubelet_root: Option<&str>,
        socket_name: &'static str,
    ) -> Result<Arc<Launcher>, Error> {
        for directory in [&format!("{HOME}/bin"), &format!("{HOME}/logs"), "/run/containerd"] {
            fs::create_dir_all(directory).during(format!("make {directory}"))?;
        }
        let (installation, kubelet_root) = (installation.clone(), kubelet_root.map(String::from));
        Ok(Arc::new(Launcher {
            installation,
            kubelet_root,
            socket_name,
            trouble: Mutex::default(),
            troubled: Signal::default(),
        }))
    }

    /// Where a node's plugin listens.
    pub fn plugin_socket(&self, layout: &csilab_nodeemu::Layout, driver: &str) -> String {
        format!("{}/plugins/{driver}/{}", layout.root(), self.socket_name)
    }

    /// Starts `words` in namespaces of its own. `programs` are the installation's that it or its members will run.
    pub fn start(&self, host: &Host, log: &str, programs: &[&str], words: &[String]) -> Result<Process, Error> {
        let binds = self.binds(log, programs).during(format!("prepare for {log}"))?;
        host.spawn_contained(logged(Process::command(words), log)?, &binds).during(format!("start {log}"))
    }

    /// Starts one of the installation's programs.
    pub fn run(&self, host: &Host, log: &str, program: &str, arguments: &[String]) -> Result<Process, Error> {
        self.start(host, log, &[program], &[&[path_of(program)], arguments].concat())
    }

    fn binds(&self, name: &str, programs: &[&str]) -> std::io::Result<Vec<Bind>> {
        let mut binds = Vec::new();
        let mut bind = |source: &Path, target: &str, read_only| {
            let (source, target) = (CString::new(source.as_os_str().as_bytes())?, CString::new(target)?);
            binds.push(Bind { source, target, read_only });
            std::io::Result::Ok(())
        };
        // They may lie in a directory that is about to be covered.
        for (program, source) in programs.iter().filter_map(|name| Some((name, self.installation.path(name)?))) {
            File::options().create(true).append(true).open(path_of(program))?;
            bind(source, &path_of(program), false)?;
        }
        let own = |path: &str| Path::new(HOME).join("private").join(name).join(path.replace('/', "_"));
        fs::remove_dir_all(own("")).ok();
        let holds_root = |directory: &str| self.kubelet_root.as_ref().is_some_and(|root| is_within(root, directory));
        fs::create_dir_all(own(""))?;
        for directory in COVERED.into_iter().filter(|it| Path::new(it).is_dir() && !holds_root(it)) {
            fs::create_dir(own(directory))?;
            bind(&own(directory), directory, false)?;
        }
        if Path::new("/run/docker.sock").exists() {
            bind(Path::new("/dev/null"), "/run/docker.sock", false)?;
        }
        bind(Path::new("/proc/sys"), "/proc/sys", true)?;
        for setting in SETTINGS.map(|name| format!("/proc/sys/{name}")).iter().filter(|it| Path::new(it).exists()) {
            fs::write(own(setting), "0\n")?;
            bind(&own(setting), setting, false)?;
        }
        // A cgroup would outlive a killed run, so none can be made.
        for hierarchy in cgroup_mounts()? {
            bind(Path::new(&hierarchy), &hierarchy, true)?;
        }
        Ok(binds)
    }

    pub fn fail(&self, error: Error) {
        self.trouble.lock().get_or_insert(error);
        self.troubled.notify();
    }

    pub fn fail_if_exited(&self, log: &str, status: Option<ExitStatus>) {
        status.into_iter().for_each(|status| self.fail(exited(log, status)));
    }

    /// Waits for the first failure, and takes it.
    pub async fn failed(&self) -> Error {
        let mut taken = None;
        self.troubled.until(|| self.trouble.lock().take().map(|error| taken = Some(error)).is_some()).await;
        taken.expect("the wait has ended")
    }
}

/// The error for a program that should have gone on.
pub(crate) fn exited(log: &str, status: ExitStatus) -> Error {
    let text = String::from_utf8_lossy(&fs::read(log_path(log)).unwrap_or_default()).into_owned();
    let lines: Vec<&str> = text.lines().collect();
    let tail = lines[lines.len().saturating_sub(TAIL_LINES)..].iter().map(|line| format!("    {line}\n"));
    Error::Exited { program: log.into(), status: status.to_string(), tail: tail.collect() }
}

/// Waits for something that a starting program does. `otherwise` says what has not happened.
pub(crate) async fn until<F: Future<Output = bool>>(otherwise: &str, holds: impl Fn() -> F) -> Result<(), Error> {
    let wait = async {
        while !holds().await {
            tokio::time::sleep(POLL * 2).await;
        }
    };
    tokio::time::timeout(START_LIMIT, wait).await.map_err(|_| Error::TimedOut(otherwise.into(), START_LIMIT))
}

/// Where a started process finds one of the installation's programs.
pub(crate) fn path_of(program: &str) -> String {
    format!("{HOME}/bin/{program}")
}

pub(crate) fn log_path(name: &str) -> String {
    format!("{HOME}/logs/{name}.log")
}

/// Gives a command its log, and an environment with none of the user's proxies or credentials.
pub(crate) fn logged(mut command: Command, log: &str) -> Result<Command, Error> {
    let open = || File::options().create(true).append(true).open(log_path(log)).during(format!("open {log}'s log"));
    // With this etcd a streamed list fails, and each cache would lose a second to that.
    command.env_clear().env("PATH", search_path()).env("KUBE_FEATURE_WatchListClient", "false");
    // A `helperFault` is for the driver alone.
    command.env("CSILAB_HELPERS", "");
    // Go collects its garbage less often, which saves much of the time that a start takes.
    command.env("GOGC", "300");
    command.current_dir(HOME).stdin(Stdio::null()).stdout(open()?).stderr(open()?);
    Ok(command)
}

/// Every program's log so far, by a file name. Call it on the thread of a cluster, even one that failed to boot.
#[allow(clippy::disallowed_methods, reason = "the map sorts them")]
pub fn logs() -> BTreeMap<String, String> {
    let read = |file: fs::DirEntry| {
        let text = String::from_utf8_lossy(&fs::read(file.path()).ok()?).into_owned();
        Some((file.file_name().into_string().ok()?, text))
    };
    fs::read_dir(format!("{HOME}/logs")).into_iter().flatten().flatten().filter_map(read).collect()
}

fn cgroup_mounts() -> std::io::Result<Vec<String>> {
    let table = csilab_sim::sandbox::read_proc("thread-self/mounts")?;
    let point = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
        [_, point, "cgroup" | "cgroup2", ..] if is_within(point, "/sys/fs/cgroup") => Some(point.to_owned()),
        _ => None,
    };
    Ok(table.lines().filter_map(point).collect())
}
