//! Makes a scenario out of a seed.
//!
//! Each seed enables only some kinds of volume and of action, and weighs them anew. A workload with everything in it
//! would spend its life in the commonest failure; one with little else to do reaches the rare states.
//!
//! The steps are guesses: a wait may run out, and a pod may not be there to write to. Playing weeds those out.

mod later_life;
mod mishaps;

use csilab_sim::Rng;
use serde_json::{Value, json};

use crate::scenario::ScenarioFile;

const STEPS: std::ops::RangeInclusive<u64> = 8..=30;
/// Each with the percentage of workloads that may disturb it.
const CALLS: &[(&str, u64)] = &[
    ("NodeStageVolume", 50),
    ("NodePublishVolume", 50),
    ("NodeUnpublishVolume", 30),
    ("NodeUnstageVolume", 30),
    ("ControllerPublishVolume", 25),
    ("ControllerUnpublishVolume", 15),
    ("CreateVolume", 12),
    ("DeleteVolume", 5),
    ("NodeGetCapabilities", 12),
    ("GetInfo", 5),
    ("NodeGetInfo", 5),
    ("NotifyRegistrationStatus", 5),
];

type Action = fn(&mut Generator);

/// Every workload has these, with these weights.
const EVERYDAY: &[(Action, u64)] =
    &[(Generator::create_pod, 4), (Generator::delete_pod, 4), (Generator::wait, 3), (Generator::recover, 5)];

const OPTIONAL: &[Action] = &[Generator::force_delete_pod, Generator::use_pod, Generator::change_claims];

#[derive(Clone, Copy, PartialEq)]
enum VolumeKind {
    Filesystem,
    Block,
    Inline,
    LocalDirectory,
    LocalDevice,
    LocalBlock,
}

#[derive(Clone)]
struct Pod {
    name: String,
    /// Its first volume, if that has files.
    files: Option<String>,
}

struct Generator {
    rng: Rng,
    nodes: Vec<&'static str>,
    kinds: Vec<VolumeKind>,
    calls: Vec<&'static str>,
    has_secret: bool,
    claims: Vec<(String, VolumeKind)>,
    snapshots: Vec<(String, VolumeKind)>,
    /// The keys that a claim with a driver may get beside the usual ones.
    claim_options: Vec<(&'static str, Value)>,
    /// Whether pods may run to completion.
    has_jobs: bool,
    /// Those that no step has deleted.
    pods: Vec<Pod>,
    /// The steps that would end each outage in progress.
    recoveries: Vec<Vec<Value>>,
    names_given: u32,
    steps: Vec<Value>,
}

/// The workload of a seed, to be played at that seed.
pub(super) fn generate(seed: u64) -> ScenarioFile {
    let mut generator = Generator::new(seed);
    let mut file = generator.cluster();
    let mut actions = EVERYDAY.to_vec();
    let share = generator.pick(&[10, 20, 20, 40]);
    for action in OPTIONAL.iter().chain(mishaps::ALL) {
        if generator.chance(share) {
            actions.push((*action, generator.rng.pick(1..=5)));
        }
    }
    actions.extend(generator.widen(&mut file, seed));
    let urn: Vec<Action> = actions.iter().flat_map(|&(action, weight)| (0..weight).map(move |_| action)).collect();
    let length = generator.rng.pick(STEPS) as usize;
    while generator.steps.len() < length {
        generator.pick(&urn)(&mut generator);
    }
    (file["seed"], file["steps"]) = (seed.into(), generator.steps.into());
    serde_json::from_value(file).expect("the generator writes the scenario format")
}

/// Each choice by its own odds in a hundred, and the first if that leaves none.
fn some_of<T: Copy>(rng: &mut Rng, odds: &[(T, u64)]) -> Vec<T> {
    let chosen: Vec<T> =
        odds.iter().filter(|(_, odds)| rng.pick(1..=100) <= *odds).map(|(choice, _)| *choice).collect();
    if chosen.is_empty() { vec![odds[0].0] } else { chosen }
}

impl Generator {
    fn new(seed: u64) -> Generator {
        use VolumeKind::*;
        let mut rng = Rng::new(seed, "workload");
        let odds =
            [(Filesystem, 75), (Block, 25), (Inline, 15), (LocalDirectory, 8), (LocalDevice, 8), (LocalBlock, 5)];
        Generator {
            kinds: some_of(&mut rng, &odds),
            calls: some_of(&mut rng, CALLS),
            nodes: if rng.pick(1..=5) == 1 { vec!["node-1", "node-2"] } else { vec!["node-1"] },
            has_secret: rng.pick(1..=4) == 1,
            claims: Vec::new(),
            snapshots: Vec::new(),
            claim_options: Vec::new(),
            has_jobs: false,
            pods: Vec::new(),
            recoveries: Vec::new(),
            names_given: 0,
            steps: Vec::new(),
            rng,
        }
    }

    fn chance(&mut self, percent: u64) -> bool {
        self.rng.pick(1..=100) <= percent
    }

    fn index(&mut self, length: usize) -> Option<usize> {
        Some(self.rng.pick(0..=(length as u64).checked_sub(1)?) as usize)
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.index(choices.len()).unwrap_or(0)].clone()
    }

    /// One of the choices, or else nothing, which leaves a key at its default.
    fn maybe<T: Clone>(&mut self, percent: u64, choices: &[T]) -> Option<T> {
        (!choices.is_empty() && self.chance(percent)).then(|| self.pick(choices))
    }

    fn name(&mut self, kind: &str) -> String {
        self.names_given += 1;
        format!("{kind}-{}", self.names_given)
    }

    /// Nothing stands for the first node.
    fn node(&mut self) -> Option<&'static str> {
        let others = self.nodes[1..].to_vec();
        self.maybe(40, &others)
    }

    fn cluster(&mut self) -> Value {
        let mut file = json!({
            "driver": {
                "attachRequired": self.maybe(55, &[false]),
                "stage": self.maybe(20, &[false]),
                "registered": self.maybe(10, &[false]),
                "podInfoOnMount": self.maybe(25, &[true]),
                "requiresRepublish": self.maybe(8, &[true]),
                "fsGroupPolicy": self.maybe(15, &["File", "None"]),
                "volumeLifecycleModes": self.maybe(4, &[["Persistent"], ["Ephemeral"]]),
                "mountGroup": self.maybe(10, &[true]),
                "singleNodeMultiWriter": self.maybe(15, &[true]),
            },
            "nodes": (self.nodes.len() > 1).then_some(&self.nodes),
        });
        if file["driver"]["registered"] == false {
            self.recoveries.push(self.nodes.iter().map(|node| json!({"registerDriver": node})).collect());
        }
        if self.has_secret {
            file["secrets"] = json!({"creds": {"token": "hunter2"}});
        }
        for _ in 0..self.pick(&[1, 1, 1, 2, 2, 3]) {
            if let Some((name, claim)) = self.claim() {
                file["volumes"][name] = claim;
            }
        }
        file
    }

    fn claim(&mut self) -> Option<(String, Value)> {
        use VolumeKind::*;
        let kinds: Vec<VolumeKind> = self.kinds.iter().copied().filter(|kind| *kind != Inline).collect();
        let (kind, name) = (self.maybe(100, &kinds)?, self.name("vol"));
        let secret_odds = if self.has_secret && matches!(kind, Filesystem | Block) { 60 } else { 0 };
        let mut claim = json!({
            "accessMode": self.maybe(30, &["ReadWriteMany", "ReadWriteMany", "ReadOnlyMany", "ReadWriteOncePod"]),
            "volumeMode": matches!(kind, Block | LocalBlock).then_some("Block"),
            "fsType": self.maybe(if kind == Filesystem { 20 } else { 0 }, &["ext4"]),
            "mountOptions": self.maybe(if kind == Filesystem { 10 } else { 0 }, &[["noatime"]]),
            "nodeStageSecret": self.maybe(secret_odds, &["creds"]),
            "nodePublishSecret": self.maybe(secret_odds, &["creds"]),
            "local": match kind {
                LocalDirectory => Some("Directory"),
                LocalDevice | LocalBlock => Some("Device"),
                _ => None,
            },
        });
        self.add_options(&mut claim);
        self.claims.push((name.clone(), kind));
        Some((name, claim))
    }

    fn create_pod(&mut self) {
        let (name, mut volumes, mut files) = (self.name("pod"), Vec::<Value>::new(), None);
        for _ in 0..self.pick(&[1, 1, 1, 2]) {
            let claims = self.claims.clone();
            let claim = self.maybe(if self.kinds.contains(&VolumeKind::Inline) { 50 } else { 100 }, &claims);
            let (volume, kind) = claim.unwrap_or(("scratch".into(), VolumeKind::Inline));
            if volumes.iter().any(|used| used["name"] == *volume) {
                continue;
            }
            let has_files = !matches!(kind, VolumeKind::Block | VolumeKind::LocalBlock);
            files = files.or(has_files.then(|| volume.clone()));
            volumes.push(json!({
                "name": volume,
                "readOnly": self.maybe(10, &[true]),
                "subPath": self.maybe(if has_files { 15 } else { 0 }, &["dir"]),
                "inline": (kind == VolumeKind::Inline).then(|| json!({})),
            }));
        }
        let mut pod =
            json!({"name": name, "node": self.node(), "fsGroup": self.maybe(15, &[1000, 2000]), "volumes": volumes});
        if self.has_jobs {
            pod["restartPolicy"] = json!(self.maybe(70, &["OnFailure", "Never"]));
        }
        self.steps.push(json!({"createPod": pod}));
        if self.chance(60) {
            self.steps.push(json!({"await": {"pod": name, "is": "Running", "within": "30s"}}));
        }
        self.pods.push(Pod { name, files });
    }

    fn take_pod(&mut self) -> Option<String> {
        self.index(self.pods.len()).map(|index| self.pods.remove(index).name)
    }

    fn delete_pod(&mut self) {
        let Some(pod) = self.take_pod() else { return self.create_pod() };
        self.steps.push(json!({"deletePod": pod}));
        if self.chance(30) {
            self.steps.push(json!({"await": {"pod": pod, "is": "Gone", "within": "20s"}}));
        }
    }

    fn force_delete_pod(&mut self) {
        let Some(pod) = self.take_pod() else { return self.create_pod() };
        self.steps.push(json!({"deletePod": {"name": pod, "force": true}}));
    }

    fn pod_with_files(&mut self) -> Option<(String, String)> {
        let pod = self.index(self.pods.len()).map(|index| self.pods[index].clone())?;
        Some((pod.name, pod.files?))
    }

    fn use_pod(&mut self) {
        let Some((pod, volume)) = self.pod_with_files() else { return };
        let step = match self.chance(75) {
            true => json!({"writeFile": {"pod": pod, "volume": volume, "path": "notes", "content": self.name("text")}}),
            false => json!({"restartContainer": pod}),
        };
        self.steps.push(step);
    }

    fn wait(&mut self) {
        let lengths: &[&str] =
            if self.chance(92) { &["100ms", "500ms", "1s", "2s", "5s", "15s"] } else { &["3m", "8m"] };
        let length = self.pick(lengths);
        self.steps.push(json!({"sleep": length}));
    }

    /// Begins an outage, which [`Generator::recover`] may end.
    fn disturb(&mut self, step: Value, recovery: Vec<Value>) {
        self.steps.push(step);
        if !recovery.is_empty() && !self.recoveries.contains(&recovery) {
            self.recoveries.push(recovery);
        }
    }

    fn recover(&mut self) {
        if let Some(index) = self.index(self.recoveries.len()) {
            self.steps.extend(self.recoveries.remove(index));
        }
    }

    fn change_claims(&mut self) {
        if self.chance(50) { self.create_claim() } else { self.delete_claim() }
    }

    fn create_claim(&mut self) {
        if let Some((name, mut claim)) = self.claim() {
            claim["name"] = name.into();
            self.steps.push(json!({"createClaim": claim}));
        }
    }

    /// The newest, whose provisioning may not be over.
    fn delete_claim(&mut self) {
        if self.claims.len() > 1 {
            self.steps.extend(self.claims.pop().map(|(name, _)| json!({"deleteClaim": name})));
        }
    }
}
