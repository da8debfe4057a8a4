//! What in a driver's manifests cannot work in any cluster.

use csilab_sim::host::is_within;
use itertools::Itertools;

use super::container::{Container, Mount, Role};
use super::workload::{Socket, Workload};
use super::{Manifests, Spot};
use crate::scenario::driver_pod::{Propagation, clean};
use crate::yaml::FileError;

/// Its name is what `--expect-failure` takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "kebab-case", prefix = "manifests/")]
pub(crate) enum FindingKind {
    MountPropagation,
    KubeletDirectory,
    RegistrationPath,
    Socket,
    Volumes,
    DriverName,
    Sidecars,
    Permissions,
}

impl FindingKind {
    pub fn is_named(name: &str) -> bool {
        <FindingKind as strum::VariantArray>::VARIANTS.iter().any(|kind| kind.to_string() == name)
    }
}

#[derive(Clone)]
pub(crate) struct Finding {
    pub kind: FindingKind,
    /// Whether some deployments work in spite of it.
    pub is_warning: bool,
    /// The place, the words and the cure.
    pub error: FileError,
    /// What a cluster's user would suffer.
    pub harm: &'static str,
}

const MOUNTS_STAY_INSIDE: &str = "The driver's mounts stay in its container. Pods get an empty directory of the \
                                  node's disk, and what they write there is lost.";
const NEVER_REGISTERS: &str = "The driver never registers, so every pod that needs it stays in ContainerCreating.";

impl Manifests {
    pub(super) fn find(
        &mut self,
        kind: FindingKind,
        at: &Spot,
        (message, cure): (String, String),
        harm: &'static str,
    ) -> &mut Finding {
        self.findings.push_mut(Finding { kind, is_warning: false, error: at.error(message, Some(cure)), harm })
    }

    /// `may_mount_elsewhere` if something outside the container might mount for it.
    pub(super) fn check_mounts(&mut self, driver: &Container<'_>, root: &str, may_mount_elsewhere: bool) {
        let (pods, name) = (format!("{root}/pods"), driver.name());
        let is_shared = |mount: &Mount<'_>| mount.volume.mount_propagation == Some(Propagation::Bidirectional);
        let before = self.findings.len();
        match driver.mount_of(&pods) {
            Some(mount) if driver.outside(&pods).as_ref() != Some(&pods) => {
                let words = format!(
                    "container {name} has {} at {pods}, where the kubelet's own must be",
                    describe(driver, &pods)
                );
                let at = mount.source.at("hostPath.path");
                self.find(
                    FindingKind::KubeletDirectory,
                    &at.spot,
                    (words, format!("mount the hostPath {pods} there")),
                    MOUNTS_STAY_INSIDE,
                );
            }
            Some(mount) if !is_shared(mount) => {
                let words = format!(
                    "container {name} mounts {} without `mountPropagation: Bidirectional`",
                    mount.volume.mount_path
                );
                let cure = "add it, and `privileged: true` to the container's securityContext".into();
                self.find(
                    FindingKind::MountPropagation,
                    &mount.field.at("mountPropagation").spot,
                    (words, cure),
                    MOUNTS_STAY_INSIDE,
                );
            }
            Some(_) => {}
            None => {
                let moved = driver.inside(&pods).next().and_then(|path| driver.mount_of(&path));
                let meant = moved.or_else(|| driver.mounts.iter().find(|mount| is_shared(mount)));
                let at = meant.map_or(driver.field.at("volumeMounts"), |mount| mount.field.at("mountPath"));
                let words = format!("container {name} does not have the kubelet's directory {pods} at that same path");
                let cure =
                    format!("the kubelet sends its own paths; mount the hostPath {root} at {root}, with Bidirectional");
                self.find(FindingKind::KubeletDirectory, &at.spot, (words, cure), MOUNTS_STAY_INSIDE);
            }
        }
        self.findings[before..].iter_mut().for_each(|finding| finding.is_warning = may_mount_elsewhere);
        let staging = format!("{root}/plugins/kubernetes.io/csi");
        let shares_staging =
            driver.mount_of(&staging).is_some_and(is_shared) && driver.outside(&staging) == Some(staging);
        self.unshared_staging = (!shares_staging).then(|| driver.field.at("volumeMounts").spot);
    }

    pub(super) fn check_container(&mut self, container: &Container<'_>) {
        let harm = "The API server refuses the workload, so the driver never starts.";
        if let Some(name) = container.dangling.first() {
            let words =
                format!("container {} mounts the volume {}, which its pod lacks", container.name(), name.text());
            self.find(FindingKind::Volumes, &name.spot, (words, "add it to the pod's `volumes`".into()), harm);
        }
        let shared = container.mounts.iter().find(|it| it.volume.mount_propagation == Some(Propagation::Bidirectional));
        if let Some(mount) = shared.filter(|_| !container.field.at("securityContext.privileged").is_true()) {
            let words = format!("container {} has a Bidirectional mount, but is not privileged", container.name());
            let cure = "add `privileged: true` to its securityContext".into();
            self.find(FindingKind::MountPropagation, &mount.field.at("mountPropagation").spot, (words, cure), harm);
        }
    }

    /// Gives the driver's socket, in its container, if it lies in a volume.
    pub(super) fn check_socket(&mut self, workload: &Workload<'_>, driver: &Container<'_>) -> Option<String> {
        let harm = "The sidecars never reach the driver, so none of its volumes works.";
        let socket = workload.socket(driver);
        let Some(caller) = workload.caller() else {
            return if let Socket::At(path) = socket { Some(path) } else { None };
        };
        let (address, name) = (caller.csi_address(), caller.name());
        let at = caller.flag("csi-address").map_or(caller.field.at("name"), |(_, field)| field);
        let dials = format!("container {name} dials {}", describe(caller, &address));
        let cure = "give both the same file of one volume".to_owned();
        match socket {
            Socket::At(path) if workload.dialled().is_some() => return Some(path),
            Socket::Elsewhere(path, field) => {
                let words = format!("the driver listens on {}, but {dials}", describe(driver, &path));
                self.find(FindingKind::Socket, &field.spot, (words, cure), harm);
                return driver.outside(&path).map(|_| path);
            }
            _ => {
                self.find(FindingKind::Socket, &at.spot, (format!("{dials}, which the driver cannot see"), cure), harm)
            }
        };
        None
    }

    pub(super) fn check_registrar(&mut self, node: &Workload<'_>, root: &str) {
        let Some(registrar) = node.sidecar(Role::Registrar) else {
            let words = format!("{} has no node-driver-registrar", node.object.title());
            let cure = "add one, unless the driver registers by itself".into();
            self.find(FindingKind::Sidecars, &node.spec.at("containers").spot, (words, cure), NEVER_REGISTERS)
                .is_warning = true;
            return;
        };
        let (address, registry) = (registrar.csi_address(), format!("{root}/plugins_registry"));
        let (socket, given) = (node.dialled(), registrar.flag("kubelet-registration-path"));
        let cure = match socket.as_ref().filter(|path| path.starts_with('/')) {
            Some(path) => format!("give --kubelet-registration-path={path}"),
            None => "put the socket in a hostPath volume, and give its path on the node".into(),
        };
        match given {
            Some((path, _)) if socket.is_none() || (path.starts_with('/') && socket == Some(clean(&path))) => {}
            // Only its shell knows.
            Some((path, _)) if registrar.script.is_some() && path.contains('$') => {}
            Some((path, field)) => {
                let words =
                    format!("the registration path is {path}, but the socket is {}", describe(registrar, &address));
                self.find(FindingKind::RegistrationPath, &origin(registrar, &field), (words, cure), NEVER_REGISTERS);
            }
            None => {
                let words = "the registrar has no --kubelet-registration-path".into();
                self.find(
                    FindingKind::RegistrationPath,
                    &registrar.field.at("args").spot,
                    (words, cure),
                    NEVER_REGISTERS,
                );
            }
        }
        let directory =
            registrar.flag("plugin-registration-path").map_or("/registration".into(), |(path, _)| clean(&path));
        if !registrar.outside(&directory).is_some_and(|path| is_within(&path, &registry)) {
            let at = registrar
                .mount_of(&directory)
                .map_or(registrar.field.at("volumeMounts"), |it| it.source.at("hostPath.path"));
            let words = format!(
                "the registrar's socket goes into {}, but the kubelet watches {registry}",
                describe(registrar, &directory)
            );
            let cure = format!("mount the hostPath {registry} at {directory}");
            self.find(FindingKind::KubeletDirectory, &at.spot, (words, cure), NEVER_REGISTERS);
        }
    }

    /// Holds them against what the driver says of itself.
    pub fn check_against(&self, own_name: &str) -> Vec<Finding> {
        let mut later = Manifests::default();
        for (name, at) in self.names.clone().into_iter().filter(|(name, _)| name != own_name) {
            let words = format!("this says {name}, but the driver calls itself {own_name}");
            let harm = "Kubernetes does not apply the object to this driver: its claims stay Pending, or it gets the \
                        default settings and pods wait for an attach.";
            later.find(FindingKind::DriverName, &at, (words, format!("write {own_name}")), harm);
        }
        later.findings
    }

    /// For a driver that stages and has failed. Many stage without mounting, so by itself it is nothing.
    pub fn check_staging(&self) -> Vec<Finding> {
        let mut later = Manifests::default();
        if let Some(at) = self.unshared_staging.clone() {
            let words = "the driver stages volumes, but does not share the kubelet's `plugins` directory".into();
            let cure = "mount it at its own path, with Bidirectional".into();
            let harm = "If it mounts at the staging path, that mount is gone after a restart, and the kubelet does not stage again.";
            later.find(FindingKind::MountPropagation, &at, (words, cure), harm).is_warning = true;
        }
        later.findings
    }

    /// For requests that the API server refused to `account`. It `was_tolerated` if scenarios passed all the same.
    pub fn refusal(&self, account: &str, requests: &[&str], was_tolerated: bool) -> Finding {
        let words = format!("the service account {account} may not {}", requests.iter().join("; "));
        let cure = Some("grant that in a role that is bound to it, and give that role's file too".into());
        let error = match self.accounts.iter().find(|(name, _)| name == account) {
            Some((_, at)) => at.error(words, cure),
            None => FileError::about("RBAC", words).with_help(cure),
        };
        let harm = match was_tolerated {
            true => "The driver carries on without it, so this is only a warning.",
            false => "In a cluster the driver gets the same 403, and cannot do its work.",
        };
        Finding { kind: FindingKind::Permissions, is_warning: was_tolerated, error, harm }
    }
}

/// What a path of a container really is.
fn describe(container: &Container<'_>, path: &str) -> String {
    match container.outside(path) {
        Some(outside) if outside.starts_with('/') => format!("{outside} on the node"),
        Some(outside) => format!("{outside} in a volume of its pod"),
        None => format!("{path} in its own container"),
    }
}

/// A flag whose whole value is `$(NAME)` is as wrong as that variable.
fn origin(container: &Container<'_>, word: &super::object::Field<'_>) -> Spot {
    let is_used =
        |variable: &super::object::Field<'_>| word.text().ends_with(&format!("$({})", variable.at("name").text()));
    container.field.at("env").items().into_iter().find(is_used).map_or(word.spot.clone(), |it| it.at("value").spot)
}
