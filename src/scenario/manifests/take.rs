//! Turns a driver's workloads into the commands and pods of its driver file.

use std::collections::BTreeMap;
use std::path::Path;

use itertools::Itertools;

use super::container::{Container, Role};
use super::script::{self, base};
use super::workload::{USUAL_ROOT, Workload};
use super::{FindingKind, Manifests, Object, rbac, sidecars};
use crate::scenario::driver_file::check_kubelet_root;
use crate::scenario::driver_pod::{DriverPod, Propagation};
use crate::scenario::{DriverFile, SidecarFlags};
use crate::yaml::{FileError, Place};

/// They have no bearing on a run, unless it has an API server.
const API_KINDS: [&str; 9] = [
    "Namespace",
    "ServiceAccount",
    "ClusterRole",
    "ClusterRoleBinding",
    "Role",
    "RoleBinding",
    "CustomResourceDefinition",
    "ConfigMap",
    "Secret",
];

/// `shipped` are the manifests, the first of which is at `path`; `all` has the file's `objects` too.
pub(super) fn take(
    manifests: &mut Manifests,
    path: &Path,
    shipped: &[Object],
    all: &[Object],
    file: &mut DriverFile,
) -> Result<(), FileError> {
    let workloads: Vec<Workload<'_>> = shipped.iter().filter_map(|object| Workload::of(object, all)).collect();
    let node = the_node_plugin(&workloads, path)?;
    let driver = node.driver().ok_or_else(|| {
        node.spec.at("containers").spot.error(format!("{} has only sidecars, and no driver", node.object.title()), None)
    })?;
    let controllers = || workloads.iter().filter(|workload| workload.is_controller() && !workload.is_node_plugin());
    let controller = controllers().find_map(|workload| Some((workload, workload.driver()?)));
    let controller = controller.filter(|_| file.controller_endpoint.is_none());

    let found = node.kubelet_root(driver).filter(|root| check_kubelet_root(root, &Place::default()).is_ok());
    let root = file.kubelet_root.get_or_insert(found.unwrap_or(USUAL_ROOT.into())).clone();
    let program = file.command.clone();
    if let Some((workload, container)) = controller {
        let own = file.controller_command.take().unwrap_or(program.clone());
        let (command, pod) = manifests.take_pod("controller", workload, container, &own, file.controller_pod.take());
        (file.controller_command, file.controller_pod) = (Some(command), Some(pod));
    }
    let (command, pod) = manifests.take_pod("node", node, driver, &program, file.pod.take());
    (file.command, file.pod) = (command, Some(pod));
    manifests.taken.push(("kubelet", root.clone()));
    manifests.check_mounts(driver, &root, node.spec.at("hostPID").is_true() || !file.companions.is_empty());
    manifests.check_registrar(node, &root);
    for pod in file.pod.iter_mut().chain(&mut file.controller_pod) {
        [&mut pod.env, &mut pod.secret_env]
            .into_iter()
            .for_each(|it| it.retain(|name, _| !file.env.contains_key(name)));
    }

    let mut used = manifests.take_storage(shipped, node.object, file)?;
    let with_sidecars: Vec<_> = controllers().chain([node]).collect();
    let flags = manifests.take_flags(&with_sidecars)?;
    file.sidecar_flags = std::mem::take(&mut file.sidecar_flags).or(&flags);
    let has_attacher = with_sidecars.iter().any(|workload| workload.sidecar(Role::Attacher).is_some());
    let object = used.iter().copied().find(|object| object.kind() == "CSIDriver");
    let is_inline_only = file.csi_driver.volume_lifecycle_modes.as_deref()
        == Some(&[csilab_cluster::objects::VolumeLifecycleMode::Ephemeral]);
    // Without a CSIDriver, Kubernetes attaches.
    if file.csi_driver.attach_required != Some(false) && !has_attacher && !is_inline_only {
        let at = object.map_or(node.object.at("metadata.name"), |object| object.at("spec.attachRequired"));
        let words = "Kubernetes would attach this driver's volumes, but no workload has csi-attacher".into();
        let cure = "add the sidecar, or a CSIDriver that says `attachRequired: false`".into();
        let harm = "Nothing answers its VolumeAttachments, so pods stay in ContainerCreating.";
        // The controller's manifest may only have been left out.
        manifests.find(FindingKind::Sidecars, &at.spot, (words, cure), harm).is_warning = true;
    }

    let own = [node].into_iter().chain(controller.map(|(workload, _)| workload));
    let resource = own.filter(|_| file.api_server.is_none()).find_map(|workload| rbac::own_use(workload, all));
    if let Some(resource) = resource.filter(|_| cfg!(real_cluster)) {
        manifests
            .taken
            .push(("API server", format!("since its role names {resource}; `apiServer: false` overrules that")));
        file.api_server = Some(true);
    }
    used.extend(with_sidecars.iter().map(|workload| workload.object));
    manifests.name_the_rest(shipped, &used, file.api_server == Some(true));
    Ok(())
}

fn the_node_plugin<'a, 'b>(workloads: &'b [Workload<'a>], path: &Path) -> Result<&'b Workload<'a>, FileError> {
    let plugins: Vec<_> = workloads.iter().filter(|workload| workload.is_node_plugin()).collect();
    let with_registrar: Vec<_> = plugins.iter().copied().filter(|it| it.sidecar(Role::Registrar).is_some()).collect();
    match if with_registrar.is_empty() { &plugins[..] } else { &with_registrar[..] } {
        [one] => Ok(one),
        [] => {
            let message = "there is no node plugin: no DaemonSet or StatefulSet for Linux has node-driver-registrar";
            Err(FileError::about(super::read::origin(path), message))
        }
        [first, second, ..] => {
            let message = format!(
                "{} is a second node plugin, beside the one at {}",
                second.object.title(),
                first.object.spot.show()
            );
            Err(second
                .object
                .at("metadata.name")
                .spot
                .error(message, Some("name only the files of one deployment".into())))
        }
    }
}

impl Manifests {
    fn take_pod(
        &mut self,
        label: &'static str,
        workload: &Workload<'_>,
        driver: &Container<'_>,
        program: &str,
        own: Option<DriverPod>,
    ) -> (String, DriverPod) {
        let (object, (account, named_at)) = (workload.object, workload.service_account());
        let socket = self.check_socket(workload, driver);
        // An image's working directory is the root unless it says otherwise, and a relative address relies on that.
        let is_relative =
            |socket: &&String| driver.words().any(|(_, it, _)| it.trim_start_matches("unix://") == &socket[1..]);
        let pod = DriverPod {
            name: Some(object.name().into()),
            namespace: Some(object.namespace().into()),
            labels: object.at("spec.template.metadata.labels").strings(),
            service_account: Some(account),
            working_dir: driver.field.at("workingDir").given().or(socket.iter().find(is_relative).map(|_| "/".into())),
            socket,
            read_only_root_filesystem: driver
                .field
                .at("securityContext.readOnlyRootFilesystem")
                .is_true()
                .then_some(true),
            env: driver.env.clone(),
            secret_env: driver.secret_env.clone(),
            volumes: driver.mounts.iter().map(|mount| mount.volume.clone()).collect(),
            ..DriverPod::default()
        };
        let pod = pod.overruled_by(own.unwrap_or_default());
        let command = self.command(program, driver);
        self.accounts.push((format!("{}/{}", pod.namespace(), pod.service_account.iter().join("")), named_at.spot));
        self.has_ports |= !driver.field.at("ports").items().is_empty();
        workload.containers.iter().for_each(|container| self.check_container(container));

        self.taken
            .push((label, format!("container {} of {} ({})", driver.name(), object.title(), driver.field.spot.show())));
        let describe = |volume: &crate::scenario::DriverVolume| match volume.mount_propagation.unwrap_or_default() {
            Propagation::None => volume.mount_path.clone(),
            other => format!("{} ({other:?})", volume.mount_path),
        };
        let details = [
            ("  command", command.clone()),
            ("  env", pod.env.keys().chain(pod.secret_env.keys()).join(", ")),
            ("  volumes", pod.volumes.iter().map(describe).join(", ")),
            ("  socket", pod.socket.clone().unwrap_or_default()),
        ];
        self.taken.extend(details.into_iter().filter(|(_, text)| !text.is_empty()));

        let others = workload.containers.iter().filter(|it| matches!(it.role, Role::Other | Role::Bystander));
        let inits = workload.spec.at("initContainers").items().into_iter().map(|it| it.at("name").text());
        let others = others.map(Container::name).chain(inits).filter(|name| *name != driver.name()).unique().join(", ");
        self.ignored.extend((!others.is_empty()).then(|| format!("other containers of {}: {others}", object.name())));
        self.ignored.extend(driver.lacks.iter().map(|lack| format!("in {}: {lack}", object.name())));
        let settings = [
            ("hostPID", workload.spec.at("hostPID").is_true()),
            (
                "runAsUser",
                [&workload.spec, &driver.field]
                    .iter()
                    .any(|it| it.at("securityContext.runAsUser").value.as_u64() > Some(0)),
            ),
            ("lifecycle", driver.field.at("lifecycle").is_given()),
        ];
        let settings = settings.iter().filter(|(_, is_set)| *is_set).map(|(key, _)| format!("`{key}`")).join(", ");
        self.ignored.extend((!settings.is_empty()).then(|| format!("in {}: {settings}", object.name())));
        (command, pod)
    }

    /// The user's `program` stands for the image's entry point, or for the program that the container names.
    fn command(&mut self, program: &str, driver: &Container<'_>) -> String {
        let mut words: Vec<String> = driver.command.iter().map(|(word, _)| word.clone()).collect();
        let own = shlex::split(program).unwrap_or_default();
        let is_own = |word: &str| !word.starts_with('-') && own.iter().any(|own| base(own) == base(word));
        if program.contains("{endpoint}") || program.contains("{socket}") {
            let is_first = !words.is_empty();
            self.ignored
                .extend(is_first.then(|| {
                    format!("the arguments of container {}, since the command is a whole one", driver.name())
                }));
            return program.into();
        }
        let entrypoint = &words[..driver.entrypoint];
        if let Some(index) = driver.script {
            let (script, main) = (&mut words[index], script::main_command(&driver.command[index].0));
            let length = script[main.clone()].find(char::is_whitespace).unwrap_or(main.len());
            script.replace_range(main.start..main.start + length, program);
            return quote(&words);
        }
        let named = entrypoint.iter().rposition(|word| is_own(word));
        // After a wrapper the program may be the first of the arguments.
        let first = || script::program_among(words.iter().map(String::as_str)).filter(|_| driver.entrypoint > 0);
        let rest = &words[named.or_else(first).map_or(0, |index| index + 1)..];
        // The user may have given the subcommand too.
        let rest =
            rest.split_first().filter(|(first, _)| !first.contains('/') && is_own(first)).map_or(rest, |it| it.1);
        format!("{program} {}", quote(rest)).trim().into()
    }

    fn take_flags(&mut self, workloads: &[&Workload<'_>]) -> Result<SidecarFlags, FileError> {
        let mut flags = SidecarFlags::default();
        for (index, role) in sidecars::ROLES.into_iter().enumerate() {
            let found = workloads.iter().find_map(|it| Some((it.sidecar(role)?, it.arguments_of(role)?)));
            let Some((sidecar, arguments)) = found else { continue };
            *flags.lists()[index] = arguments;
            let refused = |mistake: crate::scenario::validate::Mistake| {
                sidecar.field.at("args").spot.error(mistake.message, mistake.help)
            };
            flags.check(&Place::default()).map_err(refused)?;
        }
        for played in flags.modelled().chunk_by(|one, other| one.0 == other.0) {
            self.taken.push((played[0].0, played.iter().map(|(_, flag)| flag).join(" ")));
        }
        Ok(flags)
    }

    fn name_the_rest(&mut self, objects: &[Object], used: &[&Object], has_api_server: bool) {
        let (mut applied, mut left) = (BTreeMap::<&str, usize>::new(), Vec::new());
        let defines = |kind: &str| objects.iter().any(|it| it.json["spec"]["names"]["kind"] == kind);
        for object in objects.iter().filter(|object| !used.iter().any(|it| std::ptr::eq(*it, *object))) {
            match API_KINDS.contains(&object.kind()) || defines(object.kind()) {
                true => *applied.entry(object.kind()).or_default() += 1,
                false => left.push(object.title()),
            }
        }
        let counted = applied.iter().map(|(kind, count)| format!("{count} {kind}")).join(", ");
        match () {
            () if applied.is_empty() => {}
            () if has_api_server => self.taken.push(("applied", counted)),
            () => self.ignored.push(format!("what only an API server (`apiServer: true`) would hold: {counted}")),
        }
        self.ignored.extend((!left.is_empty()).then(|| left.iter().map(|title| title.trim()).join(", ")));
    }
}

/// As a shell would need them, but no more than that.
fn quote(words: &[String]) -> String {
    let is_plain =
        |word: &str| !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "-_=:/.,{}@%+".contains(c));
    let quoted = words
        .iter()
        .map(|word| if is_plain(word) { word.clone() } else { format!("'{}'", word.replace('\'', r"'\''")) });
    quoted.format(" ").to_string()
}
