//! The parts of a driver file that say where its processes run: their pods, and their companions.

use std::collections::BTreeMap;

use csilab_cluster::objects::Strings;
use csilab_sim::host::is_within;
use serde::{Deserialize, Serialize};

use super::validate::{Mistake, require};
use crate::yaml::Place;

/// The container that a process of the driver runs in.
#[derive(Clone, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct DriverPod {
    /// In the API server it is `NAME-NODE`.
    pub name: Option<String>,
    pub namespace: Option<String>,
    pub labels: Strings,
    /// Without one, the driver may do anything in the API server.
    pub service_account: Option<String>,
    /// Where the driver listens, in one of its volumes.
    pub socket: Option<String>,
    pub working_dir: Option<String>,
    pub read_only_root_filesystem: Option<bool>,
    pub env: Strings,
    /// Variables from the Secrets among `objects`, as `SECRET/KEY`.
    pub secret_env: Strings,
    /// Without any, it has the kubelet's root, with `Bidirectional`.
    pub volumes: Vec<DriverVolume>,
    /// The values of `secretEnv`.
    #[serde(skip)]
    pub secret_values: Strings,
}

/// A volume and its mount in one. With neither `hostPath` nor files, it is an `emptyDir`.
#[derive(Clone, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct DriverVolume {
    pub mount_path: String,
    pub host_path: Option<String>,
    /// Whether a missing `hostPath` is made as a file, and not as a directory.
    pub is_file: Option<bool>,
    pub mount_propagation: Option<Propagation>,
    pub read_only: Option<bool>,
    /// The content of each file in it. The path `.` makes the volume itself a file.
    #[serde(default)]
    pub files: Strings,
    /// Files from the Secrets among `objects`, as `SECRET/KEY`.
    #[serde(default)]
    pub secret_files: Strings,
    /// The content of `secretFiles`.
    #[serde(skip)]
    pub secret_values: BTreeMap<String, Vec<u8>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub(crate) enum Propagation {
    #[default]
    None,
    HostToContainer,
    Bidirectional,
}

/// What the driver can reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "camelCase")]
pub(crate) enum NetworkMode {
    /// All that this machine can
    Host,
    /// Only a loopback device
    None,
}

/// A process that the driver needs beside it.
#[derive(Clone, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Companion {
    pub command: String,
    #[serde(default)]
    pub env: Strings,
    /// Whether one serves the whole cluster. Otherwise each node has its own, which a power cut kills.
    #[serde(default)]
    pub shared: bool,
    /// It is ready when it listens here.
    pub socket: Option<String>,
    /// It is ready when it listens on this port of 127.0.0.1, where the driver finds it too.
    pub port: Option<u16>,
}

impl DriverVolume {
    /// What follows the mount's path in a path of the container, if that lies in it. `/var/run` is a link to `/run`.
    pub fn rest_of<'a>(&self, path: &'a str) -> Option<&'a str> {
        fn real(path: &str) -> &str {
            path.strip_prefix("/var").filter(|rest| is_within(rest, "/run")).unwrap_or(path)
        }
        let (path, own) = (real(path), real(&self.mount_path));
        is_within(path, own).then(|| &path[own.len()..])
    }
}

impl DriverPod {
    pub fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or(csilab_cluster::names::NAMESPACE)
    }

    /// The volume that holds a path of the container, and the rest of the path.
    pub fn volume_of<'a>(&self, path: &'a str) -> Option<(&DriverVolume, &'a str)> {
        self.volumes
            .iter()
            .filter_map(|volume| Some((volume, volume.rest_of(path)?)))
            .min_by_key(|(_, rest)| rest.len())
    }

    /// This one, with what `own` says in place of what it says itself.
    pub fn overruled_by(mut self, own: DriverPod) -> DriverPod {
        self.volumes.retain(|volume| own.volumes.iter().all(|other| other.mount_path != volume.mount_path));
        self.secret_env.retain(|name, _| !own.env.contains_key(name));
        let both = |ours: Strings, theirs: Strings| ours.into_iter().chain(theirs).collect();
        DriverPod {
            name: own.name.or(self.name),
            namespace: own.namespace.or(self.namespace),
            labels: both(self.labels, own.labels),
            service_account: own.service_account.or(self.service_account),
            socket: own.socket.or(self.socket),
            working_dir: own.working_dir.or(self.working_dir),
            read_only_root_filesystem: own.read_only_root_filesystem.or(self.read_only_root_filesystem),
            env: both(self.env, own.env),
            secret_env: both(self.secret_env, own.secret_env),
            volumes: self.volumes.into_iter().chain(own.volumes).collect(),
            secret_values: Strings::new(),
        }
    }

    pub fn check(&self, at: &Place) -> Result<(), Mistake> {
        let rule = "give an absolute path without `.` or `..`, and with no slash at its end";
        let is_clean = |path: &Option<String>| path.as_ref().is_none_or(|path| *path == clean(path));
        for (key, name) in
            [("name", &self.name), ("namespace", &self.namespace), ("serviceAccount", &self.service_account)]
        {
            name.iter().try_for_each(|name| check_name(name, &at.join(key)))?;
        }
        require(is_clean(&self.socket), &at.join("socket"), rule)?;
        require(is_clean(&self.working_dir), &at.join("workingDir"), rule)?;
        for (index, volume) in self.volumes.iter().enumerate() {
            let at = at.join("volumes").join(index);
            require(volume.mount_path == clean(&volume.mount_path), &at.join("mountPath"), rule)?;
            require(volume.mount_path != "/", &at.join("mountPath"), "a volume cannot be the container's root")?;
            require(is_clean(&volume.host_path), &at.join("hostPath"), rule)?;
            let names = volume.files.keys().chain(volume.secret_files.keys());
            require(volume.host_path.is_none() || names.clone().next().is_none(), &at, "a `hostPath` has no files")?;
            check_file_names(names, &at)?;
        }
        Ok(())
    }
}

pub(super) fn check_name(name: &str, at: &Place) -> Result<(), Mistake> {
    require(csilab_cluster::names::is_valid(name), at, "a name has only lower-case letters, digits, `-` and `.`")
}

pub(super) fn check_file_names<'a>(mut names: impl Iterator<Item = &'a String>, at: &Place) -> Result<(), Mistake> {
    require(names.all(|name| is_file_name(name)), at, "a file's path must be relative, and without `..`")
}

/// Whether it names a file of a volume, or the volume itself.
pub(super) fn is_file_name(name: &str) -> bool {
    name == "." || (!name.is_empty() && clean(name)[1..] == *name)
}

/// An absolute path without `.`, `..` or needless slashes. A relative one counts from the root.
pub(crate) fn clean(path: &str) -> String {
    let mut names = Vec::new();
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." => _ = names.pop(),
            name => names.push(name),
        }
    }
    format!("/{}", names.join("/"))
}
