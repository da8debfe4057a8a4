//! What the types cannot check: that names refer to something, paths stay inside, and keys go together.

mod condition;
mod pod;
mod step;
mod storage;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use csilab_cluster::names;
use csilab_cluster::objects::Strings;
use csilab_mockdriver::MockDriver;

use super::{Drivers, PodSpec, ScenarioFile, Step, Templates, VolumeSpec};
use crate::yaml::{FileError, Place, Source, suggest};

const MOST_NODES: usize = 100;
const MOST_DRIVERS: usize = 20;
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

pub(crate) fn require(holds: bool, place: &Place, message: impl Display) -> Checked {
    if holds { Ok(()) } else { Err(Mistake { place: place.clone(), message: message.to_string(), help: None }) }
}

/// The names that a scenario gives, anywhere in the file.
#[derive(Default)]
struct Names<'a> {
    nodes: BTreeSet<&'a str>,
    claims: BTreeMap<&'a str, Option<&'a VolumeSpec>>,
    /// Claims and inline volumes.
    volumes: BTreeSet<&'a str>,
    /// Every pod that has that name at some time.
    pods: BTreeMap<&'a str, Vec<&'a PodSpec>>,
    templates: Templates,
    drivers: Drivers,
    driver_names: BTreeSet<&'a str>,
    /// With their drivers.
    snapshot_classes: BTreeMap<&'a str, Option<&'a str>>,
    secrets: BTreeSet<&'a str>,
    classes: BTreeSet<&'a str>,
    attributes_classes: BTreeSet<&'a str>,
    snapshots: BTreeSet<&'a str>,
    gates: BTreeSet<&'a str>,
    /// Pods that an earlier step creates.
    created: BTreeSet<&'a str>,
    /// Likewise workloads, with the key of that step.
    workloads: BTreeMap<&'a str, &'static str>,
}

pub(super) fn check(file: &ScenarioFile) -> Checked {
    check_from(&Place::Untracked, file).or_else(|_| check_from(&Place::Root, file))
}

fn check_from(root: &Place, file: &ScenarioFile) -> Checked {
    let nodes = file.nodes();
    let rule = format_args!("a scenario has 1 to {MOST_NODES} nodes");
    require((1..=MOST_NODES).contains(&nodes.len()), &root.join("nodes"), rule)?;
    require(
        file.steps.len() <= MOST_STEPS,
        &root.join("steps"),
        format_args!("a scenario has at most {MOST_STEPS} steps"),
    )?;
    let rule = format_args!("a scenario has at most {MOST_DRIVERS} further drivers");
    require(file.drivers.len() <= MOST_DRIVERS, &root.join("drivers"), rule)?;
    let mut names = Names::of(file);
    let rule = format_args!("a scenario has at most {MOST_VOLUMES} volumes");
    require(names.volumes.len() <= MOST_VOLUMES, &root.join("volumes"), rule)?;
    for (index, node) in nodes.iter().enumerate() {
        let place = root.join("nodes").join(index);
        object_name(node, &place)?;
        require(names.nodes.insert(node), &place, format_args!("the node `{node}` is listed twice"))?;
    }
    for (name, data) in &file.secrets {
        secret(name, data, &root.join("secrets").join(name))?;
    }
    for (index, number) in file.unused.iter().enumerate() {
        let is_rule = number.checked_sub(1).and_then(|index| file.steps.get(index)).is_some_and(Step::is_rule);
        require(
            is_rule,
            &root.join("unused").join(index),
            format_args!("step {number} is no rule; steps count from 1"),
        )?;
    }
    file.sidecar_flags.check(&root.join("sidecarFlags"))?;
    names.storage(file, root)?;
    let mut steps = file.steps.iter().enumerate();
    steps.try_for_each(|(index, step)| names.step(step, &root.join("steps").join(index).join(step.key())))
}

/// For a file whose other parts have been checked.
pub(super) fn check_last_step(file: &ScenarioFile) -> Checked {
    let (mut names, nodes) = (Names::of(file), file.nodes());
    names.nodes.extend(nodes.iter().map(String::as_str));
    names.created.extend(names.pods.keys());
    for step in file.steps.iter().rev().skip(1) {
        names.workloads.extend(step.workload().map(|name| (name, step.key())));
    }
    file.steps.last().map_or(Ok(()), |step| names.step(step, &Place::default()))
}

fn object_name(name: &str, place: &Place) -> Checked {
    let rule = "use at most 63 lower-case letters, digits, `-` and `.`, with a letter or digit at each end";
    let is_valid = name.len() <= 63 && names::is_valid(name);
    require(is_valid, place, format_args!("Kubernetes would refuse the name `{name}`; {rule}"))
}

fn relative_path(path: &str, place: &Place) -> Checked {
    let stays_inside = !path.starts_with('/') && !path.split('/').any(|name| name == "..");
    require(stays_inside, place, format_args!("the path `{path}` must be relative, and without `..`"))?;
    require(!path.is_empty() && !path.contains('\0'), place, "a path cannot be empty, or hold a NUL")?;
    require(path.len() <= 1024, place, "a path has at most 1024 bytes")
}

/// `namespace/name`, or the bare name in the default namespace.
fn namespaced_name(name: &str, place: &Place) -> Checked {
    let (namespace, bare) = names::split(name);
    object_name(namespace, place).and(object_name(bare, place))?;
    let is_plain = namespace != names::NAMESPACE || bare == name;
    require(is_plain, place, format_args!("in the default namespace write just `{bare}`"))
}

fn secret(name: &str, data: &Strings, place: &Place) -> Checked {
    namespaced_name(name, place)?;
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
        names.drivers = file.drivers();
        names.driver_names.insert(file.driver.as_ref().map_or(MockDriver::DEFAULT_NAME, |driver| driver.name()));
        names.driver_names.extend(file.drivers.keys().map(String::as_str));
        for (name, class) in &file.snapshot_classes {
            names.snapshot_classes.insert(name, class.as_ref().and_then(|class| class.driver.as_deref()));
        }
        for step in &file.steps {
            match step {
                Step::CreateAttributesClass(class) => drop(names.attributes_classes.insert(&class.name)),
                Step::CreateSnapshot(snapshot) => drop(names.snapshots.insert(&snapshot.name)),
                Step::CreateClaim(claim) => drop(names.claims.insert(claim.name(), Some(claim))),
                Step::CreateSecret(secret) => drop(names.secrets.insert(&secret.name)),
                Step::CreatePod(pod) => names.pods.entry(&pod.name).or_default().push(pod),
                _ => names.gates.extend(step.gate()),
            }
            let inline = step.pod().into_iter().flat_map(|pod| &pod.volumes).filter(|volume| volume.inline.is_some());
            names.volumes.extend(inline.map(|volume| volume.name.as_str()));
            names.templates.add(step);
        }
        names.volumes.extend(names.claims.keys());
        names
    }

    fn filters(&self, volume: Option<&String>, node: Option<&String>, at: &Place) -> Checked {
        let volume = volume.filter(|name| self.templates.claim(name).is_none());
        member("volume", volume, &self.volumes, &at.join("volume"))?;
        member("node", node, &self.nodes, &at.join("node"))
    }

    fn driver(&self, name: Option<&String>, place: &Place) -> Checked {
        member("driver", name, &self.driver_names, place)
    }

    fn claim(&self, name: Option<&String>, place: &Place) -> Checked {
        key("volume", name.filter(|name| self.templates.claim(name).is_none()), &self.claims, place)
    }

    fn spec(&self, claim: &str) -> Option<&VolumeSpec> {
        self.claims.get(claim).map_or_else(|| self.templates.claim(claim), |spec| *spec)
    }

    fn is_block(&self, claim: &str) -> bool {
        self.spec(claim).is_some_and(VolumeSpec::is_block)
    }
}
