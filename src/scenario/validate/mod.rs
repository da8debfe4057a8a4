//! What the types cannot check: that names refer to something, paths stay inside, and keys go together.

mod condition;
mod step;
mod storage;

use std::collections::{BTreeMap, BTreeSet};

use csilab_cluster::names;
use csilab_cluster::objects::Strings;

use super::{ScenarioFile, Step, VolumeSpec};
use crate::yaml::{FileError, Place, Source, suggest};

const MOST_NODES: usize = 100;
const MOST_STEPS: usize = 100_000;
const MOST_VOLUMES: usize = 20_000;

pub(crate) struct Mistake {
    pub place: Place,
    pub message: String,
    pub help: Option<String>,
}

impl Mistake {
    pub fn located(self, source: &Source) -> FileError {
        source.error_at(&self.place, self.message, self.help)
    }
}

type Checked = Result<(), Mistake>;

pub(crate) fn require(holds: bool, place: &Place, message: impl Into<String>) -> Checked {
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
    classes: BTreeSet<&'a str>,
    attributes_classes: BTreeSet<&'a str>,
    snapshots: BTreeSet<&'a str>,
    gates: BTreeSet<&'a str>,
    /// Pods that an earlier step creates.
    created: BTreeSet<&'a str>,
}

pub(super) fn check(file: &ScenarioFile) -> Checked {
    let (root, nodes) = (Place::default(), file.nodes());
    let rule = format!("a scenario has 1 to {MOST_NODES} nodes");
    require((1..=MOST_NODES).contains(&nodes.len()), &root.join("nodes"), rule)?;
    require(file.steps.len() <= MOST_STEPS, &root.join("steps"), format!("a scenario has at most {MOST_STEPS} steps"))?;
    let mut names = Names::of(file);
    let rule = format!("a scenario has at most {MOST_VOLUMES} volumes");
    require(names.volumes.len() <= MOST_VOLUMES, &root.join("volumes"), rule)?;
    for (index, node) in nodes.iter().enumerate() {
        let place = root.join("nodes").join(index);
        object_name(node, &place)?;
        require(names.nodes.insert(node), &place, format!("the node `{node}` is listed twice"))?;
    }
    for (name, data) in &file.secrets {
        secret(name, data, &root.join("secrets").join(name))?;
    }
    for (index, number) in file.unused.iter().enumerate() {
        let is_rule = number.checked_sub(1).and_then(|index| file.steps.get(index)).is_some_and(Step::is_rule);
        require(is_rule, &root.join("unused").join(index), format!("step {number} is no rule; steps count from 1"))?;
    }
    file.sidecar_flags.check(&root.join("sidecarFlags"))?;
    names.storage(file)?;
    let mut steps = file.steps.iter().enumerate();
    steps.try_for_each(|(index, step)| names.step(step, &root.join("steps").join(index).join(step.key())))
}

/// For a file whose other parts have been checked.
pub(super) fn check_last_step(file: &ScenarioFile) -> Checked {
    let (mut names, nodes) = (Names::of(file), file.nodes());
    names.nodes.extend(nodes.iter().map(String::as_str));
    names.created.extend(names.pods.keys());
    file.steps.last().map_or(Ok(()), |step| names.step(step, &Place::default()))
}

fn object_name(name: &str, place: &Place) -> Checked {
    let rule = "use at most 63 lower-case letters, digits, `-` and `.`, with a letter or digit at each end";
    let is_valid = name.len() <= 63 && names::is_valid(name);
    require(is_valid, place, format!("Kubernetes would refuse the name `{name}`; {rule}"))
}

fn relative_path(path: &str, place: &Place) -> Checked {
    let stays_inside = !path.starts_with('/') && !path.split('/').any(|name| name == "..");
    require(stays_inside, place, format!("the path `{path}` must be relative, and without `..`"))?;
    require(!path.is_empty() && !path.contains('\0'), place, "a path cannot be empty, or hold a NUL")?;
    require(path.len() <= 1024, place, "a path has at most 1024 bytes")
}

fn secret(name: &str, data: &Strings, place: &Place) -> Checked {
    let (namespace, bare) = names::split(name);
    object_name(namespace, place).and(object_name(bare, place))?;
    let is_plain = namespace != names::NAMESPACE || bare == name;
    require(is_plain, place, format!("in the default namespace write just `{bare}`"))?;
    require(!data.contains_key(""), place, "a secret's key cannot be empty")
}

fn unknown(kind: &str, name: &str, names: impl IntoIterator<Item = impl AsRef<str>>, place: &Place) -> Checked {
    Err(Mistake { place: place.clone(), message: format!("there is no {kind} `{name}`"), help: suggest(name, names) })
}

fn member(kind: &str, name: Option<&String>, names: &BTreeSet<&str>, place: &Place) -> Checked {
    name.filter(|name| !names.contains(name.as_str())).map_or(Ok(()), |name| unknown(kind, name, names, place))
}

fn key<T>(kind: &str, name: Option<&String>, map: &BTreeMap<&str, T>, place: &Place) -> Checked {
    name.filter(|name| !map.contains_key(name.as_str())).map_or(Ok(()), |name| unknown(kind, name, map.keys(), place))
}

impl<'a> Names<'a> {
    fn of(file: &'a ScenarioFile) -> Names<'a> {
        let mut names = Names::default();
        names.claims.extend(file.volumes.iter().map(|(name, volume)| (name.as_str(), volume.as_ref())));
        names.secrets.extend(file.secrets.keys().map(String::as_str));
        names.classes.extend(file.classes.keys().map(String::as_str));
        names.attributes_classes.extend(file.attributes_classes.keys().map(String::as_str));
        for step in &file.steps {
            match step {
                Step::CreateAttributesClass(class) => drop(names.attributes_classes.insert(&class.name)),
                Step::CreateSnapshot(snapshot) => drop(names.snapshots.insert(&snapshot.name)),
                Step::CreateClaim(claim) => drop(names.claims.insert(claim.name(), Some(claim))),
                Step::CreateSecret(secret) => drop(names.secrets.insert(&secret.name)),
                Step::CreatePod(pod) => {
                    names
                        .pods
                        .entry(&pod.name)
                        .or_default()
                        .extend(pod.volumes.iter().map(|volume| volume.name.as_str()));
                    names.volumes.extend(
                        pod.volumes.iter().filter(|volume| volume.inline.is_some()).map(|volume| volume.name.as_str()),
                    );
                }
                _ => names.gates.extend(step.gate()),
            }
        }
        names.volumes.extend(names.claims.keys());
        names
    }

    fn filters(&self, volume: Option<&String>, node: Option<&String>, at: &Place) -> Checked {
        member("volume", volume, &self.volumes, &at.join("volume"))?;
        member("node", node, &self.nodes, &at.join("node"))
    }

    fn claim(&self, name: Option<&String>, place: &Place) -> Checked {
        key("volume", name, &self.claims, place)
    }

    fn pod(&self, name: Option<&String>, place: &Place) -> Checked {
        key("pod", name, &self.pods, place)
    }

    fn earlier_pod(&self, name: &String, place: &Place) -> Checked {
        self.pod(Some(name), place)?;
        let is_created = self.created.contains(name.as_str());
        require(is_created, place, format!("the pod `{name}` is created only by a later step"))
    }

    fn pod_volume(&self, pod: &str, volume: &String, at: &Place) -> Checked {
        let used = self.pods.get(pod).cloned().unwrap_or_default();
        member(&format!("volume in the pod `{pod}` named"), Some(volume), &used, &at.join("volume"))
    }

    fn pod_file(&self, pod: &str, volume: &String, at: &Place) -> Checked {
        self.pod_volume(pod, volume, at)?;
        let rule = format!("`{volume}` is a raw block volume, and has no files");
        require(!self.is_block(volume), &at.join("volume"), rule)
    }

    fn is_block(&self, volume: &str) -> bool {
        self.claims.get(volume).copied().flatten().is_some_and(VolumeSpec::is_block)
    }
}
