//! One container, as the kubelet would start it: its variables, its words and its mounts.

use std::cell::Cell;
use std::collections::BTreeMap;

use csilab_cluster::Quantity;
use csilab_cluster::objects::Strings;
use csilab_sim::host::is_within;

use super::object::{Field, Object, find};
use super::script;
use crate::scenario::driver_pod::{DriverVolume, clean, is_file_name};

/// Variables that refer to each other can double at every step. No program could start with more than this.
const MOST_EXPANDED: usize = 4 << 20;
/// No pod of the driver exists anywhere but in the sandbox.
const UID: &str = "00000000-0000-4000-8000-000000000000";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Registrar,
    Provisioner,
    Attacher,
    Resizer,
    Snapshotter,
    /// A sidecar of Kubernetes' own that is not played.
    Bystander,
    Other,
}

/// The ends of their images' names.
const SIDECARS: [(&str, Role); 14] = [
    ("driver-registrar", Role::Registrar),
    ("csi-provisioner", Role::Provisioner),
    ("external-provisioner", Role::Provisioner),
    ("csi-attacher", Role::Attacher),
    ("external-attacher", Role::Attacher),
    ("csi-resizer", Role::Resizer),
    ("external-resizer", Role::Resizer),
    ("csi-snapshotter", Role::Snapshotter),
    ("external-snapshotter", Role::Snapshotter),
    ("livenessprobe", Role::Bystander),
    ("liveness-probe", Role::Bystander),
    ("health-monitor-controller", Role::Bystander),
    ("snapshot-metadata", Role::Bystander),
    ("snapshot-controller", Role::Bystander),
];

impl Role {
    pub fn calls_the_controller(self) -> bool {
        matches!(self, Role::Provisioner | Role::Attacher | Role::Resizer | Role::Snapshotter)
    }
}

pub(super) struct Container<'a> {
    pub field: Field<'a>,
    pub role: Role,
    /// Its `command` and then its `args`, with variables filled in, apart from those in `secret_env`.
    pub command: Vec<(String, Field<'a>)>,
    /// How many of those are its `command`.
    pub entrypoint: usize,
    /// Which of them is a shell's script, if one is.
    pub script: Option<usize>,
    /// What its server gets: the same words or, with a script, those of the server's command in it.
    pub arguments: Vec<(String, Field<'a>)>,
    /// Its mounts of volumes that the pod does not have.
    pub dangling: Vec<Field<'a>>,
    pub env: Strings,
    pub secret_env: Strings,
    pub mounts: Vec<Mount<'a>>,
    /// What it refers to, and cannot be given.
    pub lacks: Vec<String>,
    workload: &'a Object,
    objects: &'a [Object],
    /// How many bytes have been filled in.
    expanded: Cell<usize>,
}

pub(super) struct Mount<'a> {
    pub volume: DriverVolume,
    /// Its host path or, for any other volume, its name and the path in it.
    pub outside: String,
    pub field: Field<'a>,
    /// The entry in the pod's `volumes`.
    pub source: Field<'a>,
}

impl<'a> Container<'a> {
    pub fn of(field: Field<'a>, workload: &'a Object, objects: &'a [Object]) -> Container<'a> {
        let (command, env, secret_env, mounts, lacks) = Default::default();
        let (role, entrypoint) = (Role::Other, field.at("command").items().len());
        let mut this = Container {
            field: field.clone(),
            role,
            command,
            entrypoint,
            script: None,
            arguments: Vec::new(),
            dangling: Vec::new(),
            env,
            secret_env,
            mounts,
            lacks,
            workload,
            objects,
            expanded: Cell::new(0),
        };
        field.at("envFrom").items().iter().for_each(|source| this.add_all_variables(source));
        field.at("env").items().iter().for_each(|variable| this.add_variable(variable));
        let words = field.at("command").items().into_iter().chain(field.at("args").items());
        this.command = words.map(|word| (this.expand(&word.text()), word)).collect();
        let words = Vec::from_iter(this.command.iter().map(|(word, _)| word.as_str()));
        this.script = script::script_among(&words).filter(|_| entrypoint > 0);
        this.arguments = this.script.map_or(this.command.clone(), |index| {
            let (script, field) = &this.command[index];
            script::main_words(script, &this.env).into_iter().map(|word| (word, field.clone())).collect()
        });
        field.at("volumeMounts").items().into_iter().for_each(|mount| this.add_mount(mount));
        this.role = this.recognise();
        this
    }

    pub fn name(&self) -> String {
        self.field.at("name").text()
    }

    fn recognise(&self) -> Role {
        if self.flag("endpoint").is_some() {
            return Role::Other;
        }
        let image = self.field.at("image").text();
        let image = image.rsplit('/').next().and_then(|name| name.split([':', '@']).next()).unwrap_or_default();
        let image = image.trim_end_matches("-rhel9").trim_end_matches("-rhel8");
        let by = |name: &str| SIDECARS.iter().find(|(end, _)| name.ends_with(end)).map(|(_, role)| *role);
        let registers = || self.flag("kubelet-registration-path").map(|_| Role::Registrar);
        // A chart's placeholder for an image says nothing, and a driver's own container may have any name.
        by(image).or_else(registers).or_else(|| self.flag("csi-address").and(by(&self.name()))).unwrap_or(Role::Other)
    }

    /// The last value of a flag, and the word that holds it.
    pub fn flag(&self, name: &str) -> Option<(String, Field<'a>)> {
        self.flags().filter(|(key, ..)| key == name).last().map(|(_, value, field)| (value, field))
    }

    fn flags(&self) -> impl Iterator<Item = (String, String, Field<'a>)> {
        self.arguments.iter().enumerate().map(|(index, (word, field))| {
            match word.trim_start_matches('-').split_once('=') {
                Some((key, value)) if word.starts_with('-') => (key.into(), value.into(), field.clone()),
                _ => {
                    let before =
                        self.arguments[..index].last().map(|(word, _)| word).filter(|word| word.starts_with('-'));
                    (before.map_or("", |it| it.trim_start_matches('-')).into(), word.clone(), field.clone())
                }
            }
        })
    }

    /// Each flag and variable: its name in lower case and without dashes, its value, and where it stands.
    pub fn words(&self) -> impl Iterator<Item = (String, String, Field<'a>)> {
        let listed = self.field.at("env").items().into_iter().map(|it| (it.at("name").text(), it.at("value")));
        let places: BTreeMap<_, _> = listed.collect();
        let place = move |name: &String| places.get(name).cloned().unwrap_or_else(|| self.field.at("envFrom"));
        let variables = self.env.iter().map(move |(name, value)| (name.clone(), value.clone(), place(name)));
        self.flags()
            .chain(variables)
            .map(|(key, value, field)| (key.to_lowercase().replace(['-', '_'], ""), value, field))
    }

    /// The socket that a sidecar dials, in its own container.
    pub fn csi_address(&self) -> String {
        self.flag("csi-address").map_or("/run/csi/socket".into(), |(path, _)| clean(path.trim_start_matches("unix:")))
    }

    pub fn mount_of(&self, path: &str) -> Option<&Mount<'a>> {
        let holders = self.mounts.iter().filter_map(|mount| Some((mount, mount.volume.rest_of(path)?)));
        holders.min_by_key(|(_, rest)| rest.len()).map(|(mount, _)| mount)
    }

    /// What lies behind a path of the container, in the terms of [`Mount::outside`].
    pub fn outside(&self, path: &str) -> Option<String> {
        let mount = self.mount_of(path)?;
        Some(format!("{}{}", mount.outside, mount.volume.rest_of(path)?))
    }

    /// The container's paths for that, the most direct first.
    pub fn inside(&self, outside: &str) -> impl Iterator<Item = String> + use<> {
        let mut holders: Vec<_> = self.mounts.iter().filter(|mount| is_within(outside, &mount.outside)).collect();
        holders.sort_by_key(|mount| std::cmp::Reverse(mount.outside.len()));
        let paths =
            holders.iter().map(|mount| format!("{}{}", mount.volume.mount_path, &outside[mount.outside.len()..]));
        paths.collect::<Vec<_>>().into_iter()
    }

    pub fn sees_the_kubelet(&self) -> bool {
        self.mounts.iter().any(|mount| mount.outside.contains("/kubelet"))
    }

    /// Fills in `$(NAME)`. As in Kubernetes, an unknown one stays, and `$$` is `$`.
    fn expand(&self, mut rest: &str) -> String {
        let mut text = String::new();
        while let Some((before, after)) = rest.split_once('$').filter(|_| self.expanded.get() < MOST_EXPANDED) {
            let reference =
                after.strip_prefix('(').and_then(|it| it.split_at(it.floor_char_boundary(256)).0.split_once(')'));
            let known = reference.and_then(|(name, _)| Some((self.env.get(name)?.as_str(), &after[name.len() + 2..])));
            let (value, after) = known.unwrap_or(("$", after.strip_prefix('$').unwrap_or(after)));
            text.extend([before, value]);
            self.expanded.update(|bytes| bytes + value.len());
            rest = after;
        }
        text + rest
    }

    /// The keys of a ConfigMap or a Secret, each with its value or, for a Secret, with `SECRET/KEY`.
    fn data(&mut self, kind: &str, name: &Field<'_>, is_optional: bool) -> Strings {
        let (name, namespace) = (name.text(), self.workload.namespace());
        let Some(object) = find(self.objects, kind, namespace, &name) else {
            self.lacks.extend((!is_optional).then(|| format!("the {kind} {name}, which is not among the manifests")));
            return Strings::new();
        };
        let data = object.at("data").strings().into_iter().chain(object.at("stringData").strings());
        data.map(|(key, value)| (key.clone(), if kind == "Secret" { format!("{name}/{key}") } else { value })).collect()
    }

    fn add_all_variables(&mut self, source: &Field<'_>) {
        for (kind, reference) in [("ConfigMap", source.at("configMapRef")), ("Secret", source.at("secretRef"))] {
            if reference.is_given() {
                let data = self.data(kind, &reference.at("name"), reference.at("optional").is_true());
                let variables = if kind == "Secret" { &mut self.secret_env } else { &mut self.env };
                variables.extend(data.into_iter().map(|(key, value)| (source.at("prefix").text() + &key, value)));
            }
        }
    }

    fn add_variable(&mut self, variable: &Field<'_>) {
        let (name, from) = (variable.at("name").text(), variable.at("valueFrom"));
        let is_secret = from.at("secretKeyRef").is_given();
        let (kind, reference) = if is_secret { ("Secret", "secretKeyRef") } else { ("ConfigMap", "configMapKeyRef") };
        let value = match from.at(reference) {
            it if it.is_given() => {
                self.data(kind, &it.at("name"), it.at("optional").is_true()).remove(&it.at("key").text())
            }
            _ if from.is_given() => self.downward(&from),
            _ => Some(self.expand(&variable.at("value").text())),
        };
        let Some(value) = value.filter(|_| !name.is_empty() && !name.contains(['=', '\0'])) else { return };
        let (own, other) =
            if is_secret { (&mut self.secret_env, &mut self.env) } else { (&mut self.env, &mut self.secret_env) };
        other.remove(&name);
        own.insert(name, value);
    }

    /// What the downward API says for a `fieldRef` or a `resourceFieldRef` in `source`.
    fn downward(&mut self, source: &Field<'_>) -> Option<String> {
        if let Some(resource) = source.at("resourceFieldRef.resource").given() {
            return Some(self.amount(&resource, &source.at("resourceFieldRef.divisor").text()));
        }
        let (path, template) = (source.at("fieldRef.fieldPath").text(), self.workload.at("spec.template"));
        let account =
            ["spec.serviceAccountName", "spec.serviceAccount"].iter().find_map(|key| template.at(key).given());
        let (map, key) =
            path.split_once('[').map_or((&*path, None), |(map, key)| (map, Some(key.trim_matches(['\'', '"', ']']))));
        Some(match (map, key) {
            ("spec.nodeName", _) => "{node}".into(),
            ("spec.serviceAccountName", _) => account.unwrap_or("default".into()),
            ("metadata.name", _) => format!("{}-{{node}}", self.workload.name()),
            ("metadata.namespace", _) => self.workload.namespace().into(),
            ("metadata.uid", _) => UID.into(),
            ("status.podIP" | "status.podIPs" | "status.hostIP" | "status.hostIPs", _) => "127.0.0.1".into(),
            ("metadata.labels" | "metadata.annotations", Some(key)) => {
                template.at(map).strings().remove(key).unwrap_or_default()
            }
            ("metadata.labels" | "metadata.annotations", None) => template
                .at(map)
                .strings()
                .iter()
                .map(|(key, value)| format!("{key}={value:?}"))
                .collect::<Vec<_>>()
                .join("\n"),
            _ => {
                self.lacks.push(format!("the field `{path}`, which the downward API does not have"));
                return None;
            }
        })
    }

    /// A request or a limit, rounded up to the divisor. Without a limit, Kubernetes gives what the node has.
    fn amount(&self, resource: &str, divisor: &str) -> String {
        let number = |text: &str| match text.strip_suffix('m') {
            Some(thousandths) => thousandths.parse::<f64>().ok().map(|number| number / 1000.0),
            None => text.parse().ok().or_else(|| text.parse::<Quantity>().ok().map(|it| it.0 as f64)),
        };
        let of_node = if resource.ends_with("cpu") { 2.0 } else { (8_u64 << 30) as f64 };
        let default = if resource.starts_with("limits") { of_node } else { 0.0 };
        let amount = number(&self.field.at("resources").at(resource).text()).unwrap_or(default);
        ((amount / number(divisor).filter(|it| *it > 0.0).unwrap_or(1.0)).ceil() as u64).to_string()
    }

    fn add_mount(&mut self, field: Field<'a>) {
        let (name, volumes) = (field.at("name").text(), self.workload.at("spec.template.spec.volumes").items());
        let Some(source) = volumes.into_iter().find(|volume| volume.at("name").text() == name) else {
            return self.dangling.push(field.at("name"));
        };
        let part = clean(&field.at("subPath").given().unwrap_or_else(|| self.expand(&field.at("subPathExpr").text())));
        let host_path = source.at("hostPath.path").given().map(|path| clean(&format!("{path}{part}")));
        let outside = host_path.clone().unwrap_or_else(|| format!("{name}{part}")).trim_end_matches('/').to_owned();
        let mut volume = DriverVolume {
            mount_path: clean(&field.at("mountPath").text()),
            host_path,
            is_file: ["File", "FileOrCreate", "Socket"].contains(&&*source.at("hostPath.type").text()).then_some(true),
            mount_propagation: field.at("mountPropagation").parse().ok().flatten(),
            read_only: field.at("readOnly").is_true().then_some(true),
            ..DriverVolume::default()
        };
        let sources = source.at("projected.sources").items().into_iter().chain([source.clone()]);
        sources.for_each(|source| self.add_files(&source, &mut volume));
        for files in [&mut volume.files, &mut volume.secret_files] {
            let below =
                |(path, value): (String, String)| match format!("/{path}").strip_prefix(part.trim_end_matches('/'))? {
                    "" => Some((".".to_owned(), value)),
                    rest => Some((rest.strip_prefix('/').filter(|name| is_file_name(name))?.to_owned(), value)),
                };
            *files = std::mem::take(files).into_iter().filter_map(below).collect();
        }
        let known = ["name", "hostPath", "emptyDir", "configMap", "secret", "projected", "downwardAPI"];
        let other = source.value.as_object().into_iter().flatten().find(|(key, _)| !known.contains(&key.as_str()));
        self.lacks.extend(other.map(|(kind, _)| format!("the {kind} volume {name}; it gets an empty directory")));
        self.mounts.extend((volume.mount_path != "/").then_some(Mount { volume, outside, field, source }));
    }

    fn add_files(&mut self, source: &Field<'_>, volume: &mut DriverVolume) {
        for (kind, reference) in [("ConfigMap", source.at("configMap")), ("Secret", source.at("secret"))] {
            let Some(name) = ["name", "secretName"].map(|key| reference.at(key)).into_iter().find(Field::is_given)
            else {
                continue;
            };
            let (data, items) =
                (self.data(kind, &name, reference.at("optional").is_true()), reference.at("items").items());
            let chosen =
                items.iter().filter_map(|it| Some((it.at("path").text(), data.get(&it.at("key").text())?.clone())));
            let files = if kind == "Secret" { &mut volume.secret_files } else { &mut volume.files };
            files.extend(if items.is_empty() { data.clone() } else { chosen.collect() });
        }
        for item in source.at("downwardAPI.items").items() {
            volume.files.extend(self.downward(&item).map(|value| (item.at("path").text(), value)));
        }
        if source.at("serviceAccountToken").is_given() {
            self.lacks.push(format!("the projected token in {}", volume.mount_path));
        }
    }
}
