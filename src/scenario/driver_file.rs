//! The driver file: how to start a real driver, and what it needs that no capability reveals.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use csilab_cluster::objects::{Strings, VolumeBindingMode};
use csilab_mockdriver::Endpoint;
use csilab_sim::Span;
use csilab_sim::host::{BASE, is_within};
use serde::{Deserialize, Serialize};

use super::driver_pod::{check_file_names, check_name};
use super::manifests::FindingKind;
use super::validate::{Mistake, require};
use super::{Companion, DriverPod, DriverSpec, NetworkMode, Quantity, SidecarFlags, library};
use crate::yaml::{Place, suggest};

pub(crate) const PLACEHOLDERS: [&str; 6] = ["endpoint", "socket", "node", "state", "shared", "kubeletRoot"];

#[derive(Clone, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "a mapping with the key `command`")]
pub(crate) struct DriverFile {
    /// The format's version; 1 if none is given.
    #[serde(rename = "version")]
    _version: Option<crate::yaml::Version>,
    /// Runs on each node.
    pub command: String,
    pub controller_command: Option<String>,
    pub controller_endpoint: Option<String>,
    pub set_up: Option<String>,
    pub tear_down: Option<String>,
    #[serde(default)]
    pub env: Strings,
    /// Files or folders of Kubernetes manifests, from which all is taken that this file leaves open.
    #[serde(default)]
    pub manifests: Vec<PathBuf>,
    /// More objects for the API server, and the Secrets that pods and classes name.
    #[serde(default)]
    pub objects: Vec<PathBuf>,
    /// Whether the driver gets a real API server.
    pub api_server: Option<bool>,
    pub network: Option<NetworkMode>,
    pub kubelet_root: Option<String>,
    pub pod: Option<DriverPod>,
    pub controller_pod: Option<DriverPod>,
    /// By name.
    #[serde(default)]
    pub companions: BTreeMap<String, Companion>,
    #[serde(default)]
    pub sidecar_flags: SidecarFlags,
    #[serde(default)]
    pub csi_driver: DriverSpec,
    #[serde(default)]
    pub parameters: Strings,
    #[serde(default)]
    pub snapshot_parameters: Strings,
    /// An attributes class that the driver accepts.
    #[serde(default)]
    pub mutable_parameters: Strings,
    /// The size of the suite's claims, for a driver with a minimum.
    pub size: Option<Quantity>,
    pub fs_type: Option<String>,
    pub mount_options: Option<Vec<String>>,
    /// With `WaitForFirstConsumer`, claims are provisioned at once, for the node of their first pod.
    pub volume_binding_mode: Option<VolumeBindingMode>,
    #[serde(default)]
    pub secrets: Secrets,
    /// Used in place of provisioned ones if the driver cannot provision.
    #[serde(default)]
    pub volumes: Vec<Existing>,
    pub inline: Option<Inline>,
    #[serde(default)]
    pub block: bool,
    #[serde(default)]
    pub multi_node: bool,
    start_timeout: Option<Span>,
    call_timeout: Option<Span>,
    grace: Option<Span>,
    #[serde(default)]
    pub expected_failures: Vec<String>,
}

#[derive(Clone, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Secrets {
    pub provisioner: Strings,
    pub controller_publish: Strings,
    pub node_stage: Strings,
    pub node_publish: Strings,
    pub controller_expand: Strings,
    pub node_expand: Strings,
    pub snapshotter: Strings,
}

#[derive(Clone, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Existing {
    pub handle: String,
    #[serde(default)]
    pub attributes: Strings,
}

#[derive(Clone, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Inline {
    pub attributes: Strings,
    /// Whether the driver serves inline volumes only read-only.
    pub read_only: bool,
    /// Files that the driver puts there, and that a pod must find.
    pub files: Vec<String>,
}

impl DriverFile {
    pub fn of_command(command: &str) -> DriverFile {
        DriverFile { command: command.into(), ..DriverFile::default() }
    }

    /// The keys and values of all its secrets.
    pub fn secret_data(&self) -> impl Iterator<Item = (&String, &String)> {
        let Secrets {
            provisioner,
            controller_publish,
            node_stage,
            node_publish,
            controller_expand,
            node_expand,
            snapshotter,
        } = &self.secrets;
        [provisioner, controller_publish, node_stage, node_publish, controller_expand, node_expand, snapshotter]
            .into_iter()
            .flatten()
    }

    /// The values that its pods get from Secrets, by variable or file.
    pub fn pod_secrets(&self) -> impl Iterator<Item = (&str, &str)> {
        self.pod.iter().chain(&self.controller_pod).flat_map(|pod| {
            let files = pod.volumes.iter().flat_map(|volume| &volume.secret_values);
            let files = files.filter_map(|(name, bytes)| Some((name.as_str(), str::from_utf8(bytes).ok()?.trim())));
            pod.secret_values.iter().map(|(name, value)| (name.as_str(), value.as_str())).chain(files)
        })
    }

    /// Those of its secrets that its pods are told in plain words too, such as a user's name or an address.
    pub fn ordinary_secrets(&self) -> impl Iterator<Item = (&String, &String)> {
        let commands = [&self.command].into_iter().chain(&self.controller_command).filter(|_| self.pod.is_some());
        let told = commands.chain(self.pod.iter().chain(&self.controller_pod).flat_map(|pod| pod.env.values()));
        self.secret_data().filter(move |(_, value)| told.clone().any(|text| text.contains(*value)))
    }

    /// Whether it refers to Secrets, which only `objects` can give.
    #[cfg(feature = "cli")]
    pub fn names_secrets(&self) -> bool {
        let has_some =
            |pod: &DriverPod| !pod.secret_env.is_empty() || pod.volumes.iter().any(|it| !it.secret_files.is_empty());
        self.parameters.keys().chain(self.snapshot_parameters.keys()).any(|key| key.ends_with("secret-name"))
            || self.pod.iter().chain(&self.controller_pod).any(has_some)
    }

    pub fn has_api_server(&self) -> bool {
        self.api_server == Some(true)
    }

    /// How long a process may take to listen and to answer `Probe` as ready.
    pub fn start_timeout(&self) -> Duration {
        self.start_timeout.map_or(Duration::from_secs(15), |span| span.0)
    }

    /// How long a call may take before the driver counts as hung.
    pub fn call_timeout(&self) -> Duration {
        self.call_timeout.map_or(Duration::from_secs(120), |span| span.0)
    }

    /// The longest deadline that a call gets. A driver that answers only then is still in time.
    pub fn longest_deadline(&self) -> Duration {
        let spare = |Span(limit)| limit - (limit / 2).min(Duration::from_secs(2));
        self.call_timeout.map_or(Duration::from_secs(20), spare).min(Duration::from_secs(3600))
    }

    /// How long the driver gets to finish work in the background, after an error of its own.
    pub fn grace(&self) -> Duration {
        self.grace.map_or(Duration::from_secs(2), |span| span.0)
    }

    /// Flags win over the file.
    pub fn set_limits(&mut self, start: Option<Span>, call: Option<Span>, grace: Option<Span>) {
        (self.start_timeout, self.call_timeout) = (start.or(self.start_timeout), call.or(self.call_timeout));
        self.grace = grace.or(self.grace);
    }

    pub fn check(&self) -> Result<(), Mistake> {
        let at = |key: &str| Place::default().join(key);
        let optional =
            [("controllerCommand", &self.controller_command), ("setUp", &self.set_up), ("tearDown", &self.tear_down)];
        let commands = optional.into_iter().filter_map(|(key, command)| Some((key, command.as_ref()?)));
        for (key, command) in commands.chain([("command", &self.command)]) {
            check_command(command, &at(key))?;
        }
        check_env(&self.env, &at("env"))?;
        for (name, companion) in &self.companions {
            let at = at("companions").join(name);
            check_name(name, &at)?;
            check_command(&companion.command, &at.join("command")).and(check_env(&companion.env, &at.join("env")))?;
        }
        for (key, pod) in [("pod", &self.pod), ("controllerPod", &self.controller_pod)] {
            pod.iter().try_for_each(|pod| pod.check(&at(key)))?;
            pod.iter().try_for_each(|pod| check_env(&pod.env, &at(key).join("env")))?;
        }
        let files = self.inline.iter().flat_map(|inline| &inline.files);
        check_file_names(files, &at("inline").join("files"))?;
        self.sidecar_flags.check(&at("sidecarFlags"))?;
        if let Some(endpoint) = &self.controller_endpoint {
            let at = at("controllerEndpoint");
            require(self.controller_command.is_none(), &at, "give this or `controllerCommand`, not both")?;
            endpoint.parse::<Endpoint>().map(drop).or_else(|error| require(false, &at, error.to_string()))?;
        }
        self.kubelet_root.iter().try_for_each(|root| check_kubelet_root(root, &at("kubeletRoot")))?;
        self.csi_driver.check_is_object(&at("csiDriver"))?;
        for (index, volume) in self.volumes.iter().enumerate() {
            let is_new =
                !volume.handle.is_empty() && self.volumes[..index].iter().all(|other| other.handle != volume.handle);
            require(is_new, &at("volumes").join(index).join("handle"), "each volume needs a handle of its own")?;
        }
        let is_known = |name: &String| library::find(name).is_some() || FindingKind::is_named(name);
        match self.expected_failures.iter().position(|name| !is_known(name)) {
            None => Ok(()),
            Some(index) => Err(Mistake {
                place: at("expectedFailures").join(index),
                message: format!("there is no built-in scenario `{}`", self.expected_failures[index]),
                help: suggest(&self.expected_failures[index], library::ALL.iter().map(|builtin| builtin.name)),
            }),
        }
    }
}

pub(super) fn check_kubelet_root(root: &str, place: &Place) -> Result<(), Mistake> {
    let is_plain = root.starts_with('/') && root[1..].split('/').all(|name| !["", ".", ".."].contains(&name));
    let rule = "the root must be a plain absolute path of two levels or more, such as /var/lib/kubelet";
    require(is_plain && root.matches('/').count() >= 2 && !is_within(root, BASE), place, rule)
}

fn check_command(command: &str, place: &Place) -> Result<(), Mistake> {
    let words = shlex::split(command);
    require(words.is_some(), place, "this command has a quote that is not closed")?;
    require(words.is_some_and(|words| !words.is_empty()), place, "this command is empty")?;
    check_placeholders(command, place)
}

fn check_env(env: &Strings, place: &Place) -> Result<(), Mistake> {
    for (name, value) in env {
        require(!name.is_empty() && !name.contains(['=', '\0']), place, format!("`{name}` cannot name a variable"))?;
        check_placeholders(value, &place.join(name))?;
    }
    Ok(())
}

/// Other braces may be JSON or a shell's, so only a near miss is refused.
fn check_placeholders(text: &str, place: &Place) -> Result<(), Mistake> {
    for (start, _) in text.match_indices('{').filter(|(start, _)| !text[..*start].ends_with('$')) {
        let word = text[start + 1..].split_once('}').map_or("", |(word, _)| word);
        let near = PLACEHOLDERS
            .iter()
            .find(|known| strsim::damerau_levenshtein(&word.to_lowercase(), &known.to_lowercase()) <= 1);
        if let Some(known) = near.filter(|known| **known != word) {
            let help = Some(format!("did you mean `{{{known}}}`?"));
            return Err(Mistake { place: place.clone(), message: format!("unknown placeholder `{{{word}}}`"), help });
        }
    }
    Ok(())
}
