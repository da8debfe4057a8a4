//! What the types cannot check: that names refer to something, paths stay inside, and keys go together.

use std::collections::{BTreeMap, BTreeSet};

use csilab_cluster::objects::Strings;
use csilab_mockdriver::{Fault, When};
use csilab_proto::Method;
use csilab_sim::trace::Actor;

use super::{
    Check, Condition, DriverSpec, Local, Named, PodSpec, ScenarioFile, Step, Tamper, VolumeSpec, without_nulls,
};
use crate::yaml::{Place, suggest};

const MOST_NODES: usize = 100;
/// Every reason that the emulator gives. A condition on any other could never be met.
const REASONS: &[&str] = &[
    "AlreadyMountedVolume",
    "BackOff",
    "Created",
    "Failed",
    "FailedAttachVolume",
    "FailedMapVolume",
    "FailedMount",
    "FailedToMakePodDataDirectories",
    "Killing",
    "Pulled",
    "SandboxChanged",
    "Started",
    "SuccessfulAttachVolume",
    "SuccessfulMountVolume",
];

pub(crate) struct Mistake {
    pub place: Place,
    pub message: String,
    pub help: Option<String>,
}

type Verdict = Result<(), Mistake>;

pub(crate) fn require(holds: bool, place: &Place, message: impl Into<String>) -> Verdict {
    if holds { Ok(()) } else { Err(Mistake { place: place.clone(), message: message.into(), help: None }) }
}

/// The names that a scenario gives, anywhere in the file.
#[derive(Default)]
struct Names<'a> {
    nodes: BTreeSet<&'a str>,
    claims: BTreeMap<&'a str, Option<&'a VolumeSpec>>,
    /// Claims and inline volumes.
    volumes: BTreeSet<&'a str>,
    /// With the volumes that a pod of that name uses.
    pods: BTreeMap<&'a str, BTreeSet<&'a str>>,
    secrets: BTreeSet<&'a str>,
    gates: BTreeSet<&'a str>,
    /// Pods that an earlier step creates.
    created: BTreeSet<&'a str>,
}

pub(super) fn check(file: &ScenarioFile) -> Verdict {
    let (root, nodes) = (Place::default(), file.nodes());
    require(
        (1..=MOST_NODES).contains(&nodes.len()),
        &root.join("nodes"),
        format!("a scenario has 1 to {MOST_NODES} nodes"),
    )?;
    let mut names = Names::of(file);
    for (index, node) in nodes.iter().enumerate() {
        let place = root.join("nodes").join(index);
        object_name(node, &place)?;
        require(names.nodes.insert(node), &place, format!("the node `{node}` is listed twice"))?;
    }
    if let Some(name) = file.driver.as_ref().and_then(|driver| driver.name.as_ref()) {
        object_name(&name.to_lowercase(), &root.join("driver").join("name"))?;
    }
    for (name, data) in &file.secrets {
        secret(name, data, &root.join("secrets").join(name))?;
    }
    for (name, volume) in &file.volumes {
        let (place, volume) = (root.join("volumes").join(name), volume.clone().unwrap_or_default());
        require(volume.name.is_none(), &place.join("name"), "under `volumes` the key is the name")?;
        claim(name, &volume, &place)?;
    }
    let mut handles = BTreeSet::new();
    for (name, handle) in
        file.volumes.iter().filter_map(|(name, volume)| Some((name, volume.as_ref()?.handle.as_ref()?)))
    {
        require(
            handles.insert(handle),
            &root.join("volumes").join(name).join("handle"),
            "another volume has this handle",
        )?;
    }
    file.steps
        .iter()
        .enumerate()
        .try_for_each(|(index, step)| names.step(step, &root.join("steps").join(index).join(step.key())))
}

/// For a file whose other parts have been checked.
pub(super) fn check_last_step(file: &ScenarioFile) -> Verdict {
    let (mut names, nodes) = (Names::of(file), file.nodes());
    names.nodes.extend(nodes.iter().map(String::as_str));
    names.created.extend(names.pods.keys());
    file.steps.last().map_or(Ok(()), |step| names.step(step, &Place::default()))
}

fn object_name(name: &str, place: &Place) -> Verdict {
    let alphanumeric = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_label = |label: &str| {
        label.starts_with(alphanumeric)
            && label.ends_with(alphanumeric)
            && label.chars().all(|c| alphanumeric(c) || c == '-')
    };
    let rule = "use at most 63 lower-case letters, digits, `-` and `.`, with a letter or digit at each end";
    require(
        name.len() <= 63 && name.split('.').all(is_label),
        place,
        format!("Kubernetes would refuse the name `{name}`; {rule}"),
    )
}

fn relative_path(path: &str, place: &Place) -> Verdict {
    require(
        !path.starts_with('/') && !path.split('/').any(|name| name == ".."),
        place,
        format!("the path `{path}` must be relative, and without `..`"),
    )?;
    require(!path.is_empty() && !path.contains('\0'), place, "a path cannot be empty, or hold a NUL")?;
    require(path.len() <= 1024, place, "a path has at most 1024 bytes")
}

fn secret(name: &str, data: &Strings, place: &Place) -> Verdict {
    object_name(name, place)?;
    require(!data.contains_key(""), place, "a secret's key cannot be empty")
}

fn claim(name: &str, volume: &VolumeSpec, place: &Place) -> Verdict {
    object_name(name, place)?;
    require(volume.handle.as_deref() != Some(""), &place.join("handle"), "a handle cannot be empty")?;
    require(
        !(volume.is_block() && volume.local == Some(Local::Directory)),
        &place.join("local"),
        "a directory cannot be a Block volume",
    )?;
    let for_drivers = [
        &volume.handle,
        &volume.provisioner_secret,
        &volume.controller_publish_secret,
        &volume.node_stage_secret,
        &volume.node_publish_secret,
    ]
    .iter()
    .any(|key| key.is_some());
    let conflict = volume.local.is_some() && (for_drivers || volume.parameters.is_some());
    require(
        !conflict,
        &place.join("local"),
        "a local volume has no driver, so it takes no handle, parameters or secrets",
    )
}

fn known<'a>(
    kind: &str,
    name: Option<&String>,
    names: impl IntoIterator<Item = &'a &'a str>,
    found: bool,
    place: &Place,
) -> Verdict {
    match name {
        Some(name) if !found => Err(Mistake {
            place: place.clone(),
            message: format!("there is no {kind} `{name}`"),
            help: suggest(name, names),
        }),
        _ => Ok(()),
    }
}

fn member(kind: &str, name: Option<&String>, names: &BTreeSet<&str>, place: &Place) -> Verdict {
    known(kind, name, names, name.is_some_and(|name| names.contains(name.as_str())), place)
}

impl<'a> Names<'a> {
    fn of(file: &'a ScenarioFile) -> Names<'a> {
        let mut names = Names::default();
        names.claims.extend(file.volumes.iter().map(|(name, volume)| (name.as_str(), volume.as_ref())));
        names.secrets.extend(file.secrets.keys().map(String::as_str));
        for step in &file.steps {
            match step {
                Step::CreateClaim(claim) => drop(names.claims.insert(claim.name(), Some(claim))),
                Step::CreateSecret(secret) => drop(names.secrets.insert(&secret.name)),
                Step::CreatePod(pod) => {
                    names.pods.entry(&pod.name).or_default().extend(pod.volumes.iter().map(|volume| volume.name()));
                    names.volumes.extend(
                        pod.volumes.iter().filter(|volume| volume.inline.is_some()).map(|volume| volume.name()),
                    );
                }
                _ => names.gates.extend(step.gate()),
            }
        }
        names.volumes.extend(names.claims.keys());
        names
    }

    fn step(&mut self, step: &'a Step, at: &Place) -> Verdict {
        use Step::*;
        match step {
            CreatePod(pod) => self.create_pod(pod, at),
            DeletePod(pod) => self.earlier_pod(&pod.name, &at.join("name")),
            RestartContainer(pod) => self.earlier_pod(pod, at),
            WriteFile(file) => {
                self.earlier_pod(&file.pod, &at.join("pod"))?;
                self.pod_file(&file.pod, &file.volume, at)?;
                relative_path(&file.path, &at.join("path"))
            }
            CreateSecret(spec) => secret(&spec.name, &spec.data, &at.join("name")),
            DeleteSecret(name) => member("secret", Some(name), &self.secrets, at),
            CreateClaim(spec) => {
                require(spec.name.is_some(), at, "the key `name` is missing").and(claim(spec.name(), spec, at))
            }
            DeleteClaim(name) => self.claim(Some(name), at),
            CreateCsiDriver(Some(spec)) => spec.check_is_object(at),
            StopKubelet(node)
            | StartKubelet(node)
            | RestartKubelet(node)
            | StopDriver(node)
            | StartDriver(node)
            | RestartDriver(node)
            | RegisterDriver(node)
            | UnregisterDriver(node)
            | KillRegistrar(node)
            | PowerOff(node)
            | Reboot(node) => member("node", node.as_ref(), &self.nodes, at),
            Fault(fault) => self.fault(fault, at),
            HostFault(fault) => {
                let on_a_node = matches!(fault.by, None | Some(Actor::Kubelet | Actor::Driver));
                require(on_a_node, &at.join("by"), "only the kubelet and the driver make system calls")?;
                self.filters(None, fault.node.as_ref(), at)
            }
            HelperFault(fault) => {
                let is_name = !fault.program.trim_matches('.').is_empty()
                    && fault.program.chars().all(|c| c.is_ascii_alphanumeric() || "._-+".contains(c));
                require(
                    is_name,
                    &at.join("program"),
                    "give the program's bare name, as the driver looks it up on PATH",
                )?;
                require(fault.exit != Some(0), &at.join("exit"), "0 is no failure")?;
                require(
                    fault.exit.is_some() || fault.delay.is_some() || fault.hold.is_some(),
                    at,
                    "a helper fault needs `exit`, `delay` or `hold`",
                )?;
                require(
                    fault.when != Some(When::During),
                    &at.join("when"),
                    "a helper fault strikes `before` or `after` the program",
                )?;
                self.filters(None, fault.node.as_ref(), at)
            }
            ApiFault(fault) => api_client(fault.by, at).and(self.filters(None, fault.node.as_ref(), at)),
            CacheFault(fault) => {
                require(fault.delay.is_some() || fault.hold.is_some(), at, "a cache fault needs `delay` or `hold`")?;
                api_client(fault.by, at).and(self.filters(None, fault.node.as_ref(), at))
            }
            Pause(pause) => {
                require(pause.delay.is_some() || pause.hold.is_some(), at, "a pause needs `delay` or `hold`")?;
                let fits = pause.volume.is_none() || pause.at.concerns_a_volume();
                require(
                    fits,
                    &at.join("volume"),
                    format!("`{}` concerns no one volume, so this would never match", pause.at),
                )?;
                self.filters(pause.volume.as_ref(), pause.node.as_ref(), at)
            }
            Release(gate) => member("gate", Some(gate), &self.gates, at),
            Tamper(tamper) => self.tamper(tamper, at),
            Await(condition) => self.condition(condition, Some("within"), at),
            Expect(condition) => self.condition(condition, None, at),
            Never(condition) => {
                require(condition.during.is_some(), at, "`never` needs `for`, such as `for: 30s`")?;
                self.condition(condition, Some("for"), at)
            }
            CreateCsiDriver(None) | DeleteCsiDriver(()) | ClearFaults(()) | Sleep(_) | Inspect(_) => Ok(()),
        }
    }

    fn filters(&self, volume: Option<&String>, node: Option<&String>, at: &Place) -> Verdict {
        member("volume", volume, &self.volumes, &at.join("volume"))?;
        member("node", node, &self.nodes, &at.join("node"))
    }

    fn claim(&self, name: Option<&String>, place: &Place) -> Verdict {
        known(
            "volume",
            name,
            self.claims.keys(),
            name.is_some_and(|name| self.claims.contains_key(name.as_str())),
            place,
        )
    }

    fn pod(&self, name: Option<&String>, place: &Place) -> Verdict {
        known("pod", name, self.pods.keys(), name.is_some_and(|name| self.pods.contains_key(name.as_str())), place)
    }

    fn earlier_pod(&self, name: &String, place: &Place) -> Verdict {
        self.pod(Some(name), place)?;
        require(
            self.created.contains(name.as_str()),
            place,
            format!("the pod `{name}` is created only by a later step"),
        )
    }

    fn pod_volume(&self, pod: &str, volume: &String, at: &Place) -> Verdict {
        let used = self.pods.get(pod).cloned().unwrap_or_default();
        member(&format!("volume in the pod `{pod}` named"), Some(volume), &used, &at.join("volume"))
    }

    fn pod_file(&self, pod: &str, volume: &String, at: &Place) -> Verdict {
        self.pod_volume(pod, volume, at)?;
        require(
            !self.is_block(volume),
            &at.join("volume"),
            format!("`{volume}` is a raw block volume, and has no files"),
        )
    }

    fn is_block(&self, volume: &str) -> bool {
        self.claims.get(volume).copied().flatten().is_some_and(VolumeSpec::is_block)
    }

    fn create_pod(&mut self, pod: &'a PodSpec, at: &Place) -> Verdict {
        object_name(&pod.name, &at.join("name"))?;
        self.filters(None, pod.node.as_ref(), at)?;
        for (index, volume) in pod.volumes.iter().enumerate() {
            let at = at.join("volumes").join(index);
            match volume.inline {
                Some(_) => object_name(&volume.name, &at.join("name"))?,
                None => self.claim(Some(&volume.name), &at.join("name"))?,
            }
            let is_inline = volume.inline.is_some() || volume.node_publish_secret.is_none();
            require(
                is_inline,
                &at.join("nodePublishSecret"),
                "this goes with `inline`; a claim names its secrets under `volumes`",
            )?;
            if let Some(sub_path) = volume.sub_path.as_deref().filter(|path| !path.is_empty()) {
                relative_path(sub_path, &at.join("subPath"))?;
                require(
                    volume.inline.is_some() || !self.is_block(&volume.name),
                    &at.join("subPath"),
                    "a raw block volume has no subPath",
                )?;
            }
        }
        self.created.insert(&pod.name);
        Ok(())
    }

    fn fault(&self, fault: &Fault, at: &Place) -> Verdict {
        method_fits(fault.call, fault.volume.as_ref(), at)?;
        fault.check().or_else(|error| require(false, &at.join(error.key()), error.to_string()))?;
        self.filters(fault.volume.as_ref(), fault.node.as_ref(), at)
    }

    fn tamper(&self, tamper: &Tamper, at: &Place) -> Verdict {
        let actions: Vec<_> = tamper.actions().collect();
        let keys = "write, mkdir, remove, unmount, addReference, dropReference, open, close and stale";
        require(actions.len() == 1, at, format!("`tamper` takes exactly one of {keys}"))?;
        actions.iter().try_for_each(|(_, key, path)| relative_path(path, &at.join(key)))?;
        require(
            tamper.content.is_none() || tamper.write.is_some(),
            &at.join("content"),
            "`content` goes with `write`",
        )?;
        require(tamper.errno.is_none() || tamper.stale.is_some(), &at.join("errno"), "`errno` goes with `stale`")?;
        self.filters(Some(&tamper.volume), tamper.node.as_ref(), at)?;
        tamper
            .pod
            .iter()
            .try_for_each(|pod| self.earlier_pod(pod, &at.join("pod")).and(self.pod_volume(pod, &tamper.volume, at)))
    }

    fn condition(&self, condition: &Condition, time_key: Option<&str>, at: &Place) -> Verdict {
        let check = condition.check().map_err(|message| Mistake { place: at.clone(), message, help: None })?;
        let (given, keys) = (without_nulls(serde_json::to_value(condition).unwrap_or_default()), check.keys());
        for key in given.as_object().into_iter().flat_map(|map| map.keys()).filter(|key| Some(key.as_str()) != time_key)
        {
            let message = match key.as_str() {
                "within" => "`within` goes with `await`".into(),
                "for" => "`for` goes with `never`".into(),
                _ => format!("`{key}` does not go with `{}`", keys[0]),
            };
            require(keys.contains(&key.as_str()), &at.join(key), message)?;
        }
        require(
            condition.at_least.is_none() || condition.exactly.is_none(),
            &at.join("exactly"),
            "give `atLeast` or `exactly`, not both",
        )?;
        self.pod(condition.pod.as_ref(), &at.join("pod"))?;
        self.claim(condition.claim.as_ref(), &at.join("claim"))?;
        self.filters(condition.volume.as_ref(), condition.node.as_ref(), at)?;
        member("gate", condition.held.as_ref(), &self.gates, &at.join("held"))?;
        member("node", condition.registered.as_ref(), &self.nodes, &at.join("registered"))?;
        match (check, &condition.volume) {
            (Check::Call(method), volume) => method_fits(method, volume.as_ref(), at),
            (Check::Event(reason), _) => {
                known("event reason", condition.event.as_ref(), REASONS, REASONS.contains(&reason), &at.join("event"))
            }
            (Check::File { path, pod, .. }, Some(volume)) => {
                self.pod_file(pod, volume, at).and(relative_path(path, &at.join("file")))
            }
            (Check::Path(path, _), _) => relative_path(path, &at.join("path")),
            _ => Ok(()),
        }
    }
}

impl DriverSpec {
    /// Refuses the keys that describe the mock.
    pub fn check_is_object(&self, at: &Place) -> Result<(), Mistake> {
        let DriverSpec { name, stage, registered, mount_group, single_node_multi_writer, strict, .. } = self;
        let foreign = name.is_some()
            || [stage, registered, mount_group, single_node_multi_writer, strict].iter().any(|key| key.is_some());
        let keys = "attachRequired, podInfoOnMount, requiresRepublish, fsGroupPolicy and volumeLifecycleModes";
        require(!foreign, at, format!("a CSIDriver object has only {keys}"))
    }
}

fn method_fits(method: Method, volume: Option<&String>, at: &Place) -> Verdict {
    require(
        volume.is_none() || method.names_a_volume(),
        &at.join("volume"),
        format!("{method} names no volume, so this would never match"),
    )
}

fn api_client(by: Option<Actor>, at: &Place) -> Verdict {
    require(by != Some(Actor::Driver), &at.join("by"), "the driver does not use the API server")
}
