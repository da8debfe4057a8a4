//! Makes a scenario out of a seed.
//!
//! Each seed enables only some kinds of volume and of action, and weighs them anew. A workload with everything in it
//! would spend its life in the commonest failure; one with little else to do reaches the rare states.
//!
//! The steps are guesses: a wait may run out, and a pod may not be there to write to. Playing weeds those out.

mod clusters;
mod dice;
mod mishaps;
mod resume;
mod sequel;
mod storage;

use std::time::Duration;

use csilab_cluster::names;
use csilab_cluster::objects::{AccessMode, FsGroupPolicy, RestartPolicy, Strings, VolumeLifecycleMode, VolumeMode};
use csilab_proto::Method::{self, *};
use csilab_sim::{Rng, Span};

pub(super) use self::dice::Dice;
pub(super) use self::sequel::{Moment, Place, go_on};
use crate::scenario::{
    Condition, DriverSpec, Local, Plugin, PluginName, PodSpec, RestartContainer, ScenarioFile, Shorthand, State, Step,
    VolumeSpec, VolumeUse, WriteFile,
};

const SECRET: &str = "creds";
pub(super) const SECRET_VALUE: &str = "hunter2";
const STEPS: std::ops::RangeInclusive<u64> = 8..=30;
/// Each with the percentage of workloads that may disturb it.
#[rustfmt::skip]
const CALLS: &[(Method, u64)] = &[
    (NodeStageVolume, 50), (NodePublishVolume, 50), (NodeUnpublishVolume, 30), (NodeUnstageVolume, 30),
    (ControllerPublishVolume, 25), (ControllerUnpublishVolume, 15), (CreateVolume, 12), (DeleteVolume, 5),
    (NodeGetCapabilities, 12), (GetInfo, 5), (NodeGetInfo, 5), (NotifyRegistrationStatus, 5),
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

#[derive(Default)]
struct Generator {
    dice: Dice,
    nodes: Vec<String>,
    kinds: Vec<VolumeKind>,
    calls: Vec<Method>,
    has_secret: bool,
    claims: Vec<(String, VolumeKind)>,
    snapshots: Vec<(String, VolumeKind)>,
    /// What a claim with a driver may get beside the usual keys.
    claim_options: Vec<fn(&mut VolumeSpec)>,
    /// Whether pods may run to completion.
    has_jobs: bool,
    /// Those that no step has deleted.
    pods: Vec<Pod>,
    /// The steps that would end each outage in progress.
    recoveries: Vec<Vec<Step>>,
    features: clusters::Features,
    /// Those that no step has deleted, each with the number of its first pod.
    workloads: Vec<(String, u32)>,
    /// The claims of the second driver, and those with an existing volume.
    special_claims: Vec<String>,
    /// In a sequel: the claims that it leaves alone, and the number of the node that it mostly acts on.
    other_claims: Vec<String>,
    favourite_node: Option<usize>,
    names_given: u32,
    steps: Vec<Step>,
}

/// The workload of a seed, to be played at that seed.
pub(super) fn generate(seed: u64) -> ScenarioFile {
    let mut generator = Generator::new(seed);
    generator.choose_features(seed);
    let mut file = generator.cluster();
    let mut actions = EVERYDAY.to_vec();
    let share = generator.dice.pick(&[10, 20, 20, 40]);
    for action in OPTIONAL.iter().chain(mishaps::ALL) {
        if generator.dice.chance(share) {
            actions.push((*action, generator.dice.0.pick(1..=5)));
        }
    }
    actions.extend(generator.add_storage_features(&mut file, seed));
    actions.extend(generator.add_cluster_features(&mut file));
    let length = generator.dice.0.pick(STEPS) as usize;
    while generator.steps.len() < length {
        generator.dice.weighted(&actions)(&mut generator);
    }
    ScenarioFile { seed: Some(seed), steps: generator.steps, ..file }
}

fn seconds(count: u64) -> Span {
    Span(Duration::from_secs(count))
}

fn strings(pairs: &[(&str, &str)]) -> Strings {
    pairs.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
}

fn secret_data() -> Strings {
    strings(&[("token", SECRET_VALUE)])
}

impl Generator {
    fn new(seed: u64) -> Generator {
        use VolumeKind::*;
        let mut dice = Dice(Rng::new(seed, "workload"));
        let odds =
            [(Filesystem, 75), (Block, 25), (Inline, 15), (LocalDirectory, 8), (LocalDevice, 8), (LocalBlock, 5)];
        let (kinds, calls, nodes) =
            (dice.some_of(&odds), dice.some_of(CALLS), if dice.0.pick(1..=5) == 1 { 2 } else { 1 });
        let nodes = (1..=nodes).map(|number| format!("node-{number}")).collect();
        Generator { kinds, calls, nodes, has_secret: dice.0.pick(1..=4) == 1, dice, ..Generator::default() }
    }

    fn name(&mut self, kind: &str) -> String {
        self.names_given += 1;
        let namespace = self.features.namespace.as_deref().filter(|_| !matches!(kind, "gate" | "text"));
        names::join(namespace.unwrap_or(names::NAMESPACE), &format!("{kind}-{}", self.names_given))
    }

    /// Nothing stands for the first node.
    fn node(&mut self) -> Option<String> {
        match self.favourite_node {
            Some(number) if self.dice.chance(60) => self.nodes.get(number).filter(|_| number > 0).cloned(),
            _ => self.dice.maybe(40, &self.nodes[1..]),
        }
    }

    fn plugin(&mut self) -> PluginName {
        Plugin::named(self.node(), self.driver())
    }

    fn driver_spec(&mut self) -> DriverSpec {
        use VolumeLifecycleMode::{Ephemeral, Persistent};
        DriverSpec {
            attach_required: self.dice.maybe(55, &[false]),
            stage: self.dice.maybe(20, &[false]),
            registered: self.dice.maybe(10, &[false]),
            pod_info_on_mount: self.dice.maybe(25, &[true]),
            requires_republish: self.dice.maybe(8, &[true]),
            fs_group_policy: self.dice.maybe(15, &[FsGroupPolicy::File, FsGroupPolicy::None]),
            volume_lifecycle_modes: self.dice.maybe(4, &[vec![Persistent], vec![Ephemeral]]),
            mount_group: self.dice.maybe(10, &[true]),
            single_node_multi_writer: self.dice.maybe(15, &[true]),
            ..DriverSpec::default()
        }
    }

    fn cluster(&mut self) -> ScenarioFile {
        let driver = self.driver_spec();
        if driver.registered == Some(false) {
            self.recoveries.push(
                self.nodes.iter().cloned().map(|node| Step::RegisterDriver(Plugin::named(Some(node), None))).collect(),
            );
        }
        let claims = (0..self.dice.pick(&[1, 1, 1, 2, 2, 3])).filter_map(|_| self.claim());
        let volumes = claims.map(|(name, claim)| (name, Some(claim))).collect();
        let secrets = self.has_secret.then(|| (SECRET.into(), secret_data())).into_iter().collect();
        let nodes = Some(self.nodes.clone()).filter(|nodes| nodes.len() > 1);
        ScenarioFile { driver: Some(driver), nodes, secrets, volumes, ..ScenarioFile::default() }
    }

    fn claim(&mut self) -> Option<(String, VolumeSpec)> {
        use {AccessMode::*, VolumeKind::*};
        let kinds: Vec<VolumeKind> = self.kinds.iter().copied().filter(|kind| *kind != Inline).collect();
        let (kind, name) = (self.dice.maybe(100, &kinds)?, self.name("vol"));
        let secret_odds = if self.has_secret && matches!(kind, Filesystem | Block) { 60 } else { 0 };
        let mut claim = VolumeSpec {
            access_mode: self.dice.maybe(30, &[ReadWriteMany, ReadWriteMany, ReadOnlyMany, ReadWriteOncePod]),
            volume_mode: matches!(kind, Block | LocalBlock).then_some(VolumeMode::Block),
            fs_type: self.dice.maybe(if kind == Filesystem { 20 } else { 0 }, &["ext4".into()]),
            mount_options: self.dice.maybe(if kind == Filesystem { 10 } else { 0 }, &[vec!["noatime".into()]]),
            node_stage_secret: self.dice.maybe(secret_odds, &[SECRET.into()]),
            node_publish_secret: self.dice.maybe(secret_odds, &[SECRET.into()]),
            local: match kind {
                LocalDirectory => Some(Local::Directory),
                LocalDevice | LocalBlock => Some(Local::Device),
                _ => None,
            },
            ..VolumeSpec::default()
        };
        self.place_claim(&mut claim);
        self.special_claims.extend((claim.driver.is_some() || claim.handle.is_some()).then(|| name.clone()));
        self.add_options(&mut claim);
        self.claims.push((name.clone(), kind));
        Some((name, claim))
    }

    /// With the first of its volumes that has files. A template has no name.
    fn pod_spec(&mut self, name: String) -> (PodSpec, Option<String>) {
        let (mut volumes, mut files) = (Vec::<Shorthand<VolumeUse>>::new(), None);
        for _ in 0..self.dice.pick(&[1, 1, 1, 2]) {
            let claim = self.dice.maybe(if self.kinds.contains(&VolumeKind::Inline) { 50 } else { 100 }, &self.claims);
            let (claim, kind) = claim.unwrap_or(("scratch".into(), VolumeKind::Inline));
            let name = names::split(&claim).1.to_owned();
            if volumes.iter().any(|used| used.name == name) {
                continue;
            }
            let has_files = !matches!(kind, VolumeKind::Block | VolumeKind::LocalBlock);
            files = files.or(has_files.then_some(claim));
            let read_only = self.dice.maybe(10, &[true]);
            let sub_path = self.dice.maybe(if has_files { 15 } else { 0 }, &["dir".into()]);
            let inline = (kind == VolumeKind::Inline).then(Strings::new);
            volumes.push(Shorthand(VolumeUse { name, read_only, sub_path, inline, ..VolumeUse::default() }));
        }
        let (node, fs_group) = (self.node(), self.dice.maybe(15, &[1000, 2000]));
        let policies: &[_] = if self.has_jobs { &[RestartPolicy::OnFailure, RestartPolicy::Never] } else { &[] };
        let (restart_policy, fs_group_change_policy) = (self.dice.maybe(70, policies), None);
        let mut pod =
            PodSpec { name, node, fs_group, fs_group_change_policy, restart_policy, volumes, ..PodSpec::default() };
        self.enrich(&mut pod);
        (pod, files)
    }

    fn create_pod(&mut self) {
        let name = self.name("pod");
        let (pod, files) = self.pod_spec(name.clone());
        self.steps.push(Step::CreatePod(pod));
        self.maybe_await(60, 30, Condition { pod: Some(name.clone()), is: Some(State::Running), ..Default::default() });
        self.pods.push(Pod { name, files });
    }

    fn maybe_await(&mut self, percent: u64, limit: u64, condition: Condition) {
        let wait = Step::Await(Box::new(Condition { within: Some(seconds(limit)), ..condition }));
        self.steps.extend(self.dice.chance(percent).then_some(wait));
    }

    fn take_pod(&mut self) -> Option<String> {
        self.dice.index(self.pods.len()).map(|index| self.pods.remove(index).name)
    }

    fn delete_pod(&mut self) {
        let Some(pod) = self.take_pod() else { return self.create_pod() };
        self.steps.push(Step::delete_pod(&pod, None));
        self.maybe_await(30, 20, Condition { pod: Some(pod), is: Some(State::Gone), ..Default::default() });
    }

    fn force_delete_pod(&mut self) {
        let Some(pod) = self.take_pod() else { return self.create_pod() };
        self.steps.push(Step::delete_pod(&pod, Some(true)));
    }

    fn pod_with_files(&mut self) -> Option<(String, String)> {
        let pod = self.dice.index(self.pods.len()).map(|index| self.pods[index].clone())?;
        Some((pod.name, pod.files?))
    }

    fn use_pod(&mut self) {
        let Some((pod, volume)) = self.pod_with_files() else { return };
        let step = match self.dice.chance(75) {
            true => Step::WriteFile(WriteFile {
                pod,
                container: None,
                volume,
                path: "notes".into(),
                content: self.name("text"),
            }),
            false => Step::RestartContainer(Shorthand(RestartContainer { name: pod, container: None })),
        };
        self.steps.push(step);
    }

    fn wait(&mut self) {
        let lengths: &[u64] =
            if self.dice.chance(92) { &[100, 500, 1000, 2000, 5000, 15_000] } else { &[180_000, 480_000] };
        self.steps.push(Step::Sleep(Span(Duration::from_millis(self.dice.pick(lengths)))));
    }

    /// Begins an outage, which [`Generator::recover`] may end.
    fn disturb(&mut self, step: Step, recovery: Vec<Step>) {
        self.steps.push(step);
        if !recovery.is_empty() && !self.recoveries.contains(&recovery) {
            self.recoveries.push(recovery);
        }
    }

    fn recover(&mut self) {
        if let Some(index) = self.dice.index(self.recoveries.len()) {
            self.steps.extend(self.recoveries.remove(index));
        }
    }

    fn change_claims(&mut self) {
        if self.dice.chance(50) { self.create_claim() } else { self.delete_claim() }
    }

    fn create_claim(&mut self) {
        if let Some((name, claim)) = self.claim() {
            self.steps.push(Step::CreateClaim(Box::new(Shorthand(VolumeSpec { name: Some(name), ..claim }))));
        }
    }

    /// The newest, whose provisioning may not be over.
    fn delete_claim(&mut self) {
        if self.claims.len() > 1 {
            self.steps.extend(self.claims.pop().map(|(name, _)| Step::DeleteClaim(name)));
        }
    }
}
