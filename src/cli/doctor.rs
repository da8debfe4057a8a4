//! `csilab doctor`. It tries each thing, since no setting tells for certain.

use std::borrow::Cow;

use csilab_sim::sandbox::{self, SandboxError};
use rustix::process::{Resource, geteuid, getrlimit};
use serde_json::{Value, json};

use super::CliError;
use super::console::{Console, Format};
use super::output::{print, print_json};
use crate::play::Origin;
use crate::scenario::{DriverFile, NetworkMode};
use crate::{ExternalDriver, Mounts, Runner, Scenario};

const SCENARIO: &str =
    "{volumes: {data: {}}, steps: [createPod: {name: web, volumes: [data]}, await: {pod: web, is: Running}]}";
/// Each running container holds one descriptor for each volume.
const AMPLE_FILES: u64 = 4096;
const NAMESPACE_CURE: &str = "run as root, or allow user namespaces: on Ubuntu `sudo sysctl \
    kernel.apparmor_restrict_unprivileged_userns=0`, in Docker `--privileged`. Until then `run` and `explore` use memory";
const PROCESS_CURE: &str = "allow PID namespaces and a new /proc; in Docker `--privileged`";
const POD_CURE: &str = "allow `pivot_root` and overlay mounts; in Docker `--privileged`";
const NETWORK_WARNING: &str = "`network: none` cuts a driver off. Without it, a cloud driver finds this machine's \
    credentials and metadata service";
const NETWORK_CURE: &str = "allow network namespaces. Until then a cloud driver finds this machine's credentials and \
    metadata service, so check it only where those can do no harm";

/// What is wrong, and its cure.
type Finding = Result<String, (String, Cow<'static, str>)>;

/// The command that serves the mock as a real driver: by name if that finds it, so that a driver file can be shared.
pub(super) fn mock_command() -> String {
    let own = std::env::current_exe().and_then(std::fs::canonicalize).unwrap_or("csilab".into());
    let on_path = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
        .find_map(|directory| directory.join("csilab").canonicalize().ok());
    let program = if on_path.as_ref() == Some(&own) { "csilab".into() } else { own.to_string_lossy() };
    let program = shlex::try_quote(&program).unwrap_or_default();
    format!("{program} serve --endpoint {{endpoint}} --node-id {{node}} --state-dir {{state}} --mounts kernel")
}

pub(super) fn doctor(format: Format) -> Result<(), CliError> {
    let (is_root, system) = (geteuid().is_root(), rustix::system::uname());
    // Before the user namespace, in which anyone looks like root.
    let cluster = real_clusters();
    let kernel = match sandbox::enter() {
        Ok(()) => play(Runner::new().mounts(Mounts::Kernel), "`run` makes real bind mounts", "use Linux 5.8 or later"),
        Err(error @ SandboxError::NotLinux) => {
            Err((error.to_string(), "use a Linux machine or VM. `run` and `explore` use memory here".into()))
        }
        Err(error) => Err((error.to_string(), NAMESPACE_CURE.into())),
    };
    let drivers = match (&kernel, ExternalDriver::from_command(&mock_command())) {
        (Ok(_), Ok(driver)) => play(Runner::new().driver(driver), "`check` can start a driver", PROCESS_CURE),
        (_, Err(error)) => Err((error.to_string(), "install csilab under a plainer path".into())),
        (Err(_), _) => Err(("they need kernel mounts".into(), "see above".into())),
    };
    let confined = |set: fn(&mut DriverFile), benefit, cure| match (&drivers, Origin::of_command(&mock_command())) {
        (Ok(_), Ok(mut origin)) => {
            set(&mut origin.file);
            let driver = origin.complete(&[]).map_err(|error| (error.to_string(), Cow::from(cure)))?;
            play(Runner::new().driver(driver), benefit, cure)
        }
        _ => Err(("it needs real drivers".into(), "see above".into())),
    };
    let pods =
        confined(|file| file.pod = Some(Default::default()), "`--manifests` can give a driver its own files", POD_CURE);
    let network = confined(|file| file.network = Some(NetworkMode::None), NETWORK_WARNING, NETWORK_CURE);
    let memory = play(Runner::new().mounts(Mounts::Memory), "`run` and `explore` work", "report this as a bug");
    let runs = [("memory mounts", memory), ("kernel mounts", kernel), ("real drivers", drivers)];
    let findings = runs.into_iter().chain([("loop devices", loop_devices(is_root)), ("open files", open_files())]);
    let findings = findings.chain([("real clusters", cluster), ("driver pods", pods), ("no network", network)]);
    let [name, release] = [system.sysname(), system.release()].map(|text| text.to_string_lossy());
    if format.is_json() {
        let checks = findings.map(|(name, finding)| match finding {
            Ok(benefit) => json!({"name": name, "ok": true, "detail": benefit, "cure": null}),
            Err((cause, cure)) => json!({"name": name, "ok": false, "detail": cause, "cure": cure}),
        });
        let (version, checks) = (env!("CARGO_PKG_VERSION"), Value::from_iter(checks));
        return print_json(
            "doctor",
            json!({"csilab": version, "system": name, "release": release, "root": is_root, "checks": checks}),
        );
    }
    let user = if is_root { "root" } else { "an ordinary user" };
    let mut text = format!("csilab {} on {name} {release}, as {user}\n\n", env!("CARGO_PKG_VERSION"));
    for (subject, finding) in findings {
        text += &Console::STDOUT.paint(&match finding {
            Ok(benefit) => format!("yes  {subject:14} {benefit}\n"),
            Err((cause, cure)) => format!("no   {subject:14} {cause}\n{:20}cure: {cure}\n", ""),
        });
    }
    print(&text)
}

fn play(runner: Runner, benefit: &str, cure: &'static str) -> Finding {
    let scenario = Scenario::from_yaml("doctor", SCENARIO).map_err(|error| (error.to_string(), cure.into()))?;
    match runner.run(&scenario) {
        Ok(outcome) if outcome.passed() => Ok(benefit.into()),
        Ok(outcome) => Err((outcome.to_string(), cure.into())),
        Err(error) => Err((error.to_string(), cure.into())),
    }
}

fn loop_devices(is_root: bool) -> Finding {
    let cure = "only a real driver with block devices needs them; run it as root, where /dev/loop-control exists";
    match std::fs::File::options().read(true).write(true).open("/dev/loop-control") {
        Ok(_) if is_root => Ok("a real driver can make block devices".into()),
        Ok(_) => Err(("they need root".into(), cure.into())),
        Err(error) => Err((format!("cannot open /dev/loop-control: {error}"), cure.into())),
    }
}

#[cfg(real_cluster)]
fn real_clusters() -> Finding {
    let (whats, cures): (Vec<_>, Vec<_>) = csilab_realcluster::lacks().into_iter().map(|it| (it.what, it.cure)).unzip();
    match whats.is_empty() {
        true => Ok("`--cluster` and `confirm` can start Kubernetes".into()),
        false => Err((whats.join("; "), cures.join("; ").into())),
    }
}

#[cfg(not(real_cluster))]
fn real_clusters() -> Finding {
    Err(("this build cannot start Kubernetes".into(), "on Linux, build csilab with its feature `cluster`".into()))
}

/// The soft limit is raised as needed.
fn open_files() -> Finding {
    let need = "kernel mounts take one for each volume of a running pod";
    match getrlimit(Resource::Nofile).maximum {
        Some(limit @ ..AMPLE_FILES) => {
            Err((format!("only {limit}, and {need}"), "raise the hard limit: `ulimit -Hn`".into()))
        }
        limit => Ok(limit.map_or("no limit".into(), |limit| format!("up to {limit}"))),
    }
}
