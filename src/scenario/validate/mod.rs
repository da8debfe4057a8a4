//! What the types cannot check: that names refer to something, paths stay inside, and keys go together.

mod condition;
mod step;
mod storage;

use std::collections::{BTreeMap, BTreeSet};

use csilab_cluster::names;
use csilab_cluster::objects::Strings;

use super::{Named, ScenarioFile, Step, VolumeSpec};
use crate::yaml::{Place, suggest};

const MOST_NODES: usize = 100;
const MOST_STEPS: usize = 100_000;
const MOST_VOLUMES: usize = 20_000;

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
    classes: BTreeSet<&'a str>,
    attributes_classes: BTreeSet<&'a str>,
    snapshots: BTreeSet<&'a str>,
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
    require(file.steps.len() <= MOST_STEPS, &root.join("steps"), format!("a scenario has at most {MOST_STEPS} steps"))?;
    let mut names = Names::of(file);
    require(
        names.volumes.len() <= MOST_VOLUMES,
        &root.join("volumes"),
        format!("a scenario has at most {MOST_VOLUMES} volumes"),
    )?;
    for (index, node) in nodes.iter().enumerate() {
        let place = root.join("nodes").join(index);
        object_name(node, &place)?;
        require(names.nodes.insert(node), &place, format!("the node `{node}` is listed twice"))?;
    }
    for (name, data) in &file.secrets {
        secret(name, data, &root.join("secrets").join(name))?;
    }
    names.storage(file)?;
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
    let rule = "use at most 63 lower-case letters, digits, `-` and `.`, with a letter or digit at each end";
    require(
        name.len() <= 63 && names::is_valid(name),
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
    let (namespace, bare) = names::split(name);
    object_name(namespace, place).and(object_name(bare, place))?;
    require(
        namespace != names::NAMESPACE || bare == name,
        place,
        format!("in the default namespace write just `{bare}`"),
    )?;
    require(!data.contains_key(""), place, "a secret's key cannot be empty")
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
        names.classes.extend(file.classes.keys().map(String::as_str));
        names.attributes_classes.extend(file.attributes_classes.keys().map(String::as_str));
        for step in &file.steps {
            match step {
                Step::CreateAttributesClass(class) => drop(names.attributes_classes.insert(&class.name)),
                Step::CreateSnapshot(snapshot) => drop(names.snapshots.insert(&snapshot.name)),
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
}
