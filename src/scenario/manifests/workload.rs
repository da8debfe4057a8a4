//! A DaemonSet, Deployment or StatefulSet, and the part that each of its containers plays.

use csilab_sim::host::is_within;

use super::container::{Container, Role};
use super::object::{Field, Object};
use crate::scenario::driver_pod::{Propagation, clean};

pub(super) struct Workload<'a> {
    pub object: &'a Object,
    /// The pod's.
    pub spec: Field<'a>,
    pub containers: Vec<Container<'a>>,
}

/// Where the driver listens, as its container sees it.
pub(super) enum Socket<'a> {
    /// Where the sidecars dial, or behind a proxy that listens there.
    At(String),
    /// Not where they dial. With the word that says where.
    Elsewhere(String, Field<'a>),
    /// They dial a volume that it does not mount.
    OutOfReach,
}

/// The names of flags and variables that hold a driver's own address, in lower case and without dashes.
const ENDPOINT_KEYS: [&str; 6] =
    ["endpoint", "csiendpoint", "csiaddress", "csisocket", "csisocketpath", "serversocket"];
/// These may hold another's, so no finding rests on them.
const VAGUE_KEYS: [&str; 3] = ["listen", "socket", "address"];

impl<'a> Workload<'a> {
    /// None for any other object, and for what runs only on Windows. `objects` has the ConfigMaps that it may name.
    pub fn of(object: &'a Object, objects: &'a [Object]) -> Option<Workload<'a>> {
        let spec = object.at("spec.template.spec");
        let selector = spec.at("nodeSelector").strings();
        let systems = selector.iter().filter(|(key, _)| key.ends_with("kubernetes.io/os")).map(|(_, os)| os.clone());
        let is_for_windows = systems.chain([spec.at("os.name").text()]).any(|os| os == "windows")
            || spec.at("volumes").items().iter().any(|volume| volume.at("hostPath.path").text().contains('\\'));
        if !["DaemonSet", "Deployment", "StatefulSet"].contains(&object.kind()) || is_for_windows {
            return None;
        }
        let lasting = spec.at("initContainers").items().into_iter().filter(|it| it.at("restartPolicy").is_given());
        let containers = spec.at("containers").items().into_iter().chain(lasting);
        let containers = containers.map(|field| Container::of(field, object, objects)).collect();
        Some(Workload { object, spec, containers })
    }

    pub fn sidecar(&self, role: Role) -> Option<&Container<'a>> {
        self.containers.iter().find(|container| container.role == role)
    }

    pub fn is_node_plugin(&self) -> bool {
        let has_endpoint = || self.others().any(|it| it.words().any(|(key, _, _)| key.contains("endpoint")));
        self.sidecar(Role::Registrar).is_some()
            || (self.object.kind() == "DaemonSet" && self.others().any(Container::sees_the_kubelet) && has_endpoint())
    }

    pub fn is_controller(&self) -> bool {
        self.containers.iter().any(|container| container.role.calls_the_controller())
    }

    /// The containers that are no sidecar of Kubernetes' own.
    pub fn others(&self) -> impl Iterator<Item = &Container<'a>> {
        self.containers.iter().filter(|container| container.role == Role::Other)
    }

    /// The registrar or, without one, the first sidecar that calls the driver.
    pub fn caller(&self) -> Option<&Container<'a>> {
        self.sidecar(Role::Registrar).or_else(|| self.containers.iter().find(|it| it.role.calls_the_controller()))
    }

    /// The place on the node, or in an `emptyDir`, that the sidecars dial.
    pub fn dialled(&self) -> Option<String> {
        self.caller().and_then(|caller| caller.outside(&caller.csi_address()))
    }

    /// Of the containers that might be the driver, the most likely.
    pub fn driver(&self) -> Option<&Container<'a>> {
        let dialled = self.dialled();
        let likelihood = |it: &&Container<'_>| {
            let shares =
                it.mounts.iter().any(|mount| mount.volume.mount_propagation == Some(Propagation::Bidirectional));
            let has_socket = dialled.as_ref().is_some_and(|dialled| it.inside(dialled).next().is_some());
            (has_socket, endpoint(it).is_some(), shares, !it.command.is_empty())
        };
        // Among equals that is the last, so they are taken backwards.
        self.others().collect::<Vec<_>>().into_iter().rev().max_by_key(likelihood)
    }

    pub fn socket(&self, driver: &Container<'a>) -> Socket<'a> {
        let own = endpoint(driver);
        let Some(dialled) = self.dialled() else {
            return own
                .filter(|(path, _)| driver.outside(path).is_some())
                .map_or(Socket::OutOfReach, |it| Socket::At(it.0));
        };
        let is_named = |it: &Container<'_>, path: &String| it.words().any(|(_, value, _)| value.contains(&path[1..]));
        let is_proxied = self.others().any(|it| it.inside(&dialled).any(|path| is_named(it, &path)));
        let is_certain =
            driver.words().any(|(key, value, _)| ENDPOINT_KEYS.contains(&&*key) && socket_in(&value).is_some());
        match (driver.inside(&dialled).next(), own) {
            (_, Some((path, _))) if driver.outside(&path).is_some_and(|it| it == dialled) => Socket::At(path),
            (_, Some((path, _))) if is_proxied && driver.outside(&path).is_some() => Socket::At(path),
            (_, Some((path, field))) if !is_proxied && is_certain => Socket::Elsewhere(path, field),
            (Some(path), _) => Socket::At(driver.inside(&dialled).find(|it| is_named(driver, it)).unwrap_or(path)),
            (None, _) => Socket::OutOfReach,
        }
    }

    /// The kubelet's root, by the first of its directories that the pod mounts.
    pub fn kubelet_root(&self, driver: &Container<'_>) -> Option<String> {
        let registrar = self.sidecar(Role::Registrar);
        let mounts = || registrar.into_iter().chain([driver]).flat_map(|container| &container.mounts);
        let above =
            |end: &str| mounts().find_map(|it| Some(it.volume.host_path.as_ref()?.strip_suffix(end)?.to_owned()));
        let registered =
            registrar.and_then(|it| Some(it.flag("kubelet-registration-path")?.0.split_once("/plugins/")?.0.into()));
        let candidates =
            [above("/plugins_registry"), registered, above("/pods"), above("/kubelet").map(|it| it + "/kubelet")];
        let candidates: Vec<String> = candidates.into_iter().flatten().map(|root| clean(&root)).collect();
        // If they disagree, the usual place is the one that is not the mistake.
        let is_usual = mounts()
            .filter_map(|it| it.volume.host_path.as_ref())
            .any(|path| path == USUAL_ROOT || is_within(path, &format!("{USUAL_ROOT}/pods")));
        let is_usual = is_usual || candidates.iter().any(|root| root == USUAL_ROOT);
        if is_usual { Some(USUAL_ROOT.into()) } else { candidates.into_iter().next() }
    }

    pub fn service_account(&self) -> (String, Field<'a>) {
        let fields = [self.spec.at("serviceAccountName"), self.spec.at("serviceAccount")];
        let named = fields.into_iter().find_map(|field| Some((field.given()?, field)));
        named.unwrap_or_else(|| ("default".into(), self.spec.clone()))
    }
}

pub(super) const USUAL_ROOT: &str = "/var/lib/kubelet";

/// The Unix socket that a container is told to listen on, by the likeliest of its flags and variables.
fn endpoint<'a>(container: &Container<'a>) -> Option<(String, Field<'a>)> {
    let sockets = container.words().filter_map(|(key, value, field)| {
        Some((
            ENDPOINT_KEYS.iter().chain(&VAGUE_KEYS).position(|known| *known == key)?,
            clean(socket_in(&value)?),
            field,
        ))
    });
    sockets.min_by_key(|(rank, ..)| *rank).map(|(_, path, field)| (path, field))
}

fn socket_in(value: &str) -> Option<&str> {
    value.strip_prefix("unix:").or(Some(value).filter(|it| it.starts_with('/') && it.contains(".sock")))
}
