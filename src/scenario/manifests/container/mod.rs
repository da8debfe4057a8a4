//! One container, as the kubelet would start it: its variables, its words and its mounts.

mod mounts;
mod variables;

use std::cell::Cell;
use std::collections::BTreeMap;

use csilab_cluster::objects::Strings;
use csilab_sim::host::is_within;

use super::object::{Field, Object};
use super::script;
use crate::scenario::driver_pod::{DriverVolume, clean};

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

    /// The program may be any driver, so unlike with a sidecar's flags nothing says which of them take a value.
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
}
