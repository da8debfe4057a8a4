//! The nodes, drivers, claims and pod specs of a story: the manifests' where they have them, and else the log's.

use std::collections::{BTreeMap, BTreeSet};

use csilab_cluster::names;
use csilab_proto::Method;
use serde_json::{Value, json};

use super::matching::{claim_in, uses_in};
use super::names::{Names, fitted, unused};
use super::pods::Departure;
use super::{Story, merged};
use crate::import::draft::Draft;
use crate::import::fact::qualified;
use crate::import::failure::Cause;
use crate::import::manifests::Imported;
use crate::scenario::{Quantity, Step, to_json, without_nulls};
use crate::yaml::FileError;

pub(super) fn placeholder() -> Value {
    json!({"key": "not-the-real-value"})
}

pub(super) struct SetUp<'a> {
    pub story: &'a Story<'a>,
    pub manifests: &'a Imported,
    draft: Draft,
    file: Value,
    /// Every claim that the manifests have, used or not.
    pub declared: BTreeMap<String, Value>,
    pub names: Names,
}

impl<'a> SetUp<'a> {
    pub fn new(story: &'a Story<'a>, manifests: &'a Imported) -> SetUp<'a> {
        let mut draft = manifests.draft.clone();
        let steps = std::mem::take(&mut draft.file.steps);
        let later = steps.into_iter().filter_map(|step| {
            if let Step::CreateClaim(it) = step { Some((it.name().to_owned(), Some(it.0))) } else { None }
        });
        let declared = std::mem::take(&mut draft.file.volumes)
            .into_iter()
            .chain(later)
            .map(|(name, spec)| (name, json!(spec.unwrap_or_default())))
            .collect();
        (draft.step_comments, draft.file.unused, draft.file.violates) = Default::default();
        (draft.file.kubernetes, draft.file.description) = (story.release, None);
        let version = story.version.map(|(at, version)| format!("{}: the kubelet is {version}", at.place()));
        draft.comments.extend(version.map(|words| (("kubernetes", String::new()), words)));
        let mut set_up =
            SetUp { story, manifests, file: to_json(&draft.file), draft, declared, names: Names::default() };
        set_up.name_nodes();
        let known = set_up.name_pods();
        let claims = set_up.match_claims(&known);
        set_up.name_drivers(&claims);
        set_up.add_volumes(claims);
        set_up.names.specs = known.into_iter().enumerate().map(|(pod, known)| set_up.pod_spec(pod, known)).collect();
        set_up
    }

    /// A node's own name is of no use in a test, unless the manifests have it.
    fn name_nodes(&mut self) {
        let (mut all, own) = (self.draft.file.nodes(), &self.story.cast.nodes);
        let mut free: Vec<String> =
            all.iter().rev().filter(|it| own.iter().all(|name| **name != ***it)).cloned().collect();
        let mut taken = all.iter().cloned().collect();
        for node in 0..self.story.nodes.len() {
            let same = all.iter().find(|it| own.get(node).is_some_and(|name| **name == ***it)).cloned();
            let name =
                same.or_else(|| free.pop()).unwrap_or_else(|| unused(&format!("node-{}", all.len() + 1), &mut taken));
            all.extend((!all.contains(&name)).then(|| name.clone()));
            self.names.nodes.push(name);
        }
        self.names.is_one_node = all.len() == 1;
        if all.len() > 1 {
            let pairs = self
                .names
                .nodes
                .iter()
                .zip(own)
                .filter(|(_, own)| !own.is_empty())
                .map(|(name, own)| format!("{name} is {own}"));
            self.draft.comments.insert(("nodes", String::new()), pairs.collect::<Vec<_>>().join(", "));
            self.file["nodes"] = json!(all);
        }
    }

    /// Gives each pod's spec and its origin, where the manifests have it.
    fn name_pods(&mut self) -> Vec<Option<(Value, String)>> {
        let (story, mut taken, mut all) = (self.story, BTreeSet::new(), Vec::new());
        for pod in 0..story.stays.len() {
            let given = story.cast.pods.get(pod).cloned().unwrap_or_default();
            // A claim is of one namespace, so its pods are too.
            let sharing = |other: &usize| !story.stays[*other].volumes.is_disjoint(&story.stays[pod].volumes);
            let of_claims = story.stays[pod].volumes.iter().filter_map(|it| {
                story.cast.volumes[*it].claim.clone().or(claim_in(self.manifests, &story.cast.volumes[*it]))
            });
            let namespace = of_claims.map(|claim| names::split(&claim).0.to_owned()).next();
            let namespace = namespace
                .or((0..story.cast.pods.len()).filter(sharing).find_map(|it| story.cast.pods[it].namespace.clone()))
                .or(given.namespace)
                .unwrap_or_default();
            let by_uid = given
                .uid
                .map_or("unknown-pod".into(), |uid| format!("pod-{}", uid.chars().take(8).collect::<String>()));
            let name = qualified(&namespace, &given.name.unwrap_or(by_uid));
            let known = self.manifests.pod(&name);
            let reused = story.namesake_before(pod).and_then(|old| self.names.pods.get(old)).cloned();
            self.names.pods.push(reused.unwrap_or_else(|| unused(&name, &mut taken)));
            self.declared
                .extend(known.iter().flat_map(|it| &it.claims).map(|(name, spec)| (name.clone(), json!(spec))));
            all.push(known.map(|it| (without_nulls(json!(it.spec)), it.origin)));
        }
        all
    }

    fn name_drivers(&mut self, claims: &[Option<String>]) {
        let (story, file) = (self.story, &mut self.file);
        let mut first = file["driver"]["name"].as_str().map(String::from);
        for (number, driver) in story.drivers.iter().enumerate() {
            let name = driver.name.clone().filter(|it| it.len() <= 63 && names::is_valid(&it.to_lowercase()));
            let name = name.or(first.clone()).unwrap_or(csilab_mockdriver::MockDriver::DEFAULT_NAME.into());
            let is_first = *first.get_or_insert(name.clone()) == name;
            let (key, spec) = if is_first {
                (("driver", String::new()), &mut file["driver"])
            } else {
                (("drivers", name.clone()), &mut file["drivers"][&name])
            };
            let is_declared = self.draft.comments.contains_key(&key)
                || claims.iter().zip(&story.driver_of).any(|(claim, of)| claim.is_some() && *of == number);
            let attaches =
                driver.attaches.or((!is_declared).then_some(false)).filter(|it| !it || spec["attachRequired"] == false);
            let other_mode = |mode| if mode == "Persistent" { ["Ephemeral"] } else { ["Persistent"] };
            let shown = json!({
                "name": (is_first && name != csilab_mockdriver::MockDriver::DEFAULT_NAME).then_some(&name),
                "attachRequired": attaches,
                "stage": (!driver.stages).then_some(false),
                "requiresRepublish": driver.republishes.then_some(true),
                "volumeLifecycleModes": driver.lacks_mode.as_deref().map(other_mode),
            });
            *spec = merged([spec.take(), shown]);
            let unknown = if driver.name.is_none() {
                "its name, and any other setting, is unknown"
            } else {
                "any other setting is unknown"
            };
            self.draft
                .comments
                .entry(key)
                .or_insert(format!("{}: as far as it shows here; {unknown}", driver.at.place()));
            self.names.drivers.push(name);
        }
        self.names.has_other_drivers = file["drivers"].as_object().is_some_and(|it| !it.is_empty());
        self.names.first_driver = first.unwrap_or_default();
    }

    fn add_volumes(&mut self, claims: Vec<Option<String>>) {
        let (story, mut taken) = (self.story, self.declared.keys().cloned().collect());
        for (volume, (given, claim)) in story.cast.volumes.iter().zip(claims).enumerate() {
            let user = story.stays.iter().position(|stay| stay.volumes.contains(&volume));
            let namespace = user.filter(|_| !given.is_inline()).map_or("", |pod| names::split(&self.names.pods[pod]).0);
            let own = given.outer.as_ref().or(given.spec.as_ref()).map_or("data", String::as_str).replace('/', "-");
            let own = given
                .claim
                .clone()
                .unwrap_or(qualified(namespace, &if given.is_inline() { own.replace('.', "-") } else { own }));
            let name = claim.clone().unwrap_or_else(|| unused(&own, &mut taken));
            let spec = self.volume_spec(volume, claim.and_then(|it| self.declared.get(&it).cloned()));
            self.names.sizes.push(serde_json::from_value(spec["size"].clone()).unwrap_or(Quantity(1 << 30)));
            let mut attempts = story.tracks.iter().filter(|it| it.volume == volume).flat_map(|it| &it.attempts);
            if attempts.any(|it| it.method == Method::CreateVolume && it.failure().is_some()) {
                self.names.late_claims.insert(volume, merged([json!({"name": name}), spec]));
            } else if !given.is_inline() {
                let at = story
                    .facts()
                    .find(|(_, it)| it.volume == Some(volume))
                    .map(|(fact, _)| fact.at.place())
                    .unwrap_or_default();
                let outer = given.outer.clone().filter(|_| given.spec.is_none());
                let parts = [
                    ("nothing is known but that the pod calls it", &outer),
                    ("PV", &given.spec),
                    ("handle", &given.handle),
                ]
                .into_iter()
                .filter_map(|(what, name)| Some(format!("{what} {}", story.scrubber.scrub(name.as_ref()?))));
                let comment =
                    self.draft.comments.entry(("volumes", name.clone())).and_modify(|it| *it += "; ").or_default();
                *comment += &format!("{at}: {}", parts.collect::<Vec<_>>().join(", "));
                self.file["volumes"][&name] = spec;
            }
            self.names.volumes.push(name);
        }
    }

    fn volume_spec(&mut self, volume: usize, declared: Option<Value>) -> Value {
        let story = self.story;
        let mut attempts = story.tracks.iter().filter(|it| it.volume == volume).flat_map(|it| &it.attempts);
        let single = attempts.any(|it| it.cause() == Some(&Cause::SinglePod)).then_some("ReadWriteOncePod");
        let mode = single.or((declared.is_none() && story.is_shared_by_nodes(volume)).then_some("ReadWriteMany"));
        let is_open =
            declared.as_ref().is_none_or(|it| ["class", "driver", "local"].iter().all(|key| it[key].is_null()));
        let driver = self.names.further_driver(story.driver_of[volume]).filter(|_| is_open);
        let block = story.cast.volumes[volume].is_block.then_some("Block");
        let mut shown = json!({"driver": driver, "accessMode": mode, "volumeMode": block});
        for (method, key) in [
            (Method::NodeStageVolume, "nodeStageSecret"),
            (Method::NodePublishVolume, "nodePublishSecret"),
            (Method::NodeExpandVolume, "nodeExpandSecret"),
        ] {
            let Some(secret) = story.secrets.get(&(volume, method)) else { continue };
            let name = self.names.secrets.entry(secret.clone()).or_insert(fitted(secret));
            self.file["secrets"][&*name] = self.file["secrets"].get(&*name).cloned().unwrap_or(placeholder());
            shown[key] = json!(name);
        }
        merged([without_sources(declared.unwrap_or_default()), shown])
    }

    fn pod_spec(&mut self, pod: usize, known: Option<(Value, String)>) -> (Value, Option<String>) {
        let (stay, name) = (&self.story.stays[pod], self.names.pods[pod].clone());
        let (mut spec, origin) = known.map_or((json!({}), None), |(spec, origin)| (spec, Some(origin)));
        let (uses, mut volumes) = (uses_in(&spec, &name), spec["volumes"].as_array().cloned().unwrap_or_default());
        for claim in uses.iter().map(|(_, claim, _)| claim).filter(|it| !self.names.volumes.contains(it)) {
            self.declared
                .get(claim)
                .into_iter()
                .for_each(|spec| self.file["volumes"][claim] = without_sources(spec.clone()));
        }
        for volume in
            stay.volumes.iter().copied().filter(|it| uses.iter().all(|(_, claim, _)| *claim != self.names.volumes[*it]))
        {
            let (bare, driver) =
                (names::split(&self.names.volumes[volume]).1, self.names.further_driver(self.story.driver_of[volume]));
            let secret = self
                .story
                .secrets
                .get(&(volume, Method::NodePublishVolume))
                .map(|it| names::split(&self.names.secrets[it]).1);
            let is_inline = self.story.cast.volumes[volume].is_inline();
            volumes.push(if is_inline {
                json!({"name": bare, "inline": {}, "driver": driver, "nodePublishSecret": secret})
            } else {
                json!(bare)
            });
            spec.pointer_mut("/containers/0/mounts")
                .and_then(Value::as_array_mut)
                .into_iter()
                .for_each(|mounts| mounts.push(json!(bare)));
        }
        // The log has said where it runs.
        spec.as_object_mut()
            .into_iter()
            .for_each(|keys| keys.retain(|key, _| !["scheduled", "nodeSelector", "node"].contains(&&**key)));
        let node = self.names.node_filter(stay.node);
        let policy = stay.departures.iter().any(|(_, how)| *how == Departure::Ended).then_some("Never");
        (merged([spec, json!({"name": name, "node": node, "restartPolicy": policy, "volumes": volumes})]), origin)
    }

    /// `unregistered` are the drivers that a step registers.
    pub fn finish(mut self, unregistered: &[usize]) -> Result<Draft, FileError> {
        for driver in unregistered {
            let spec = match self.names.further_driver(*driver) {
                Some(name) => &mut self.file["drivers"][name],
                None => &mut self.file["driver"],
            };
            spec["registered"] = false.into();
        }
        let file = serde_json::from_value(without_nulls(self.file));
        self.draft.file = file.map_err(|error| FileError::about("the imported scenario", error.to_string()))?;
        Ok(self.draft)
    }
}

/// The story begins when a claim's data is there.
fn without_sources(mut spec: Value) -> Value {
    spec.as_object_mut()
        .into_iter()
        .for_each(|keys| keys.retain(|key, _| !["name", "fromSnapshot", "cloneOf"].contains(&&**key)));
    merged([spec])
}
