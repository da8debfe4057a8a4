//! What a fifth of the workloads have of whole clusters: a second driver, richer pods, controllers, and nodes that go.

use csilab_cluster::objects::{PodManagementPolicy, ReclaimPolicy, RestartPolicy, Strategy, VolumeBindingMode};
use csilab_sim::Rng;

use super::{Action, Generator, VolumeKind, seconds};
use crate::scenario::{
    ClassSpec, Condition, ContainerSpec, DeploymentSpec, DriverSpec, MountSpec, PodSpec, PowerCut, Scale, ScenarioFile,
    Shorthand, State, StatefulSetSpec, Step, Tamper, TamperAction, VolumeSpec, VolumeUse,
};

const SECOND_DRIVER: &str = "second.csilab.test";
const LATE_CLASS: &str = "late";

/// Each with the percentage of these workloads that have it.
pub(super) const ACTIONS: &[(Action, u64)] = &[
    (Generator::use_workloads, 50),
    (Generator::drain_node, 25),
    (Generator::delete_node, 12),
    (Generator::shut_down, 15),
    (Generator::cut_power_keeping_sockets, 15),
    (Generator::outlast_tolerations, 12),
    (Generator::hang_mount, 15),
    (Generator::spoil_sub_path, 8),
    (Generator::await_objects, 20),
];

/// In any other workload all are off, and none draws a number.
#[derive(Default)]
pub(super) struct Features {
    is_on: bool,
    second_driver: bool,
    pub namespace: Option<String>,
    containers: bool,
    ephemeral_volumes: bool,
    second_names: bool,
    static_volumes: bool,
    scheduled_pods: bool,
    pub snapshot_class: Option<String>,
}

impl Generator {
    /// Call it before anything is named.
    pub(super) fn choose_features(&mut self, seed: u64) {
        if Rng::new(seed, "whole clusters").pick(1..=5) > 1 {
            return;
        }
        self.features = Features {
            is_on: true,
            second_driver: self.dice.chance(30),
            namespace: self.dice.maybe(15, &["shop".into()]),
            containers: self.dice.chance(40),
            ephemeral_volumes: self.dice.chance(20),
            second_names: self.dice.chance(10),
            static_volumes: self.dice.chance(20),
            scheduled_pods: self.dice.chance(30),
            snapshot_class: self.dice.maybe(50, &["daily".into()]),
        };
        if self.dice.chance(50) {
            self.nodes = vec!["node-1".into(), "node-2".into()];
        }
    }

    /// Adds to the cluster, and returns more actions with their weights.
    pub(super) fn add_cluster_features(&mut self, file: &mut ScenarioFile) -> Vec<(Action, u64)> {
        if !self.features.is_on {
            return Vec::new();
        }
        if self.features.second_driver {
            let (attach_required, stage) = (self.dice.maybe(50, &[false]), self.dice.maybe(30, &[false]));
            file.drivers
                .insert(SECOND_DRIVER.into(), Some(DriverSpec { attach_required, stage, ..DriverSpec::default() }));
        }
        let late =
            ClassSpec { volume_binding_mode: Some(VolumeBindingMode::WaitForFirstConsumer), ..ClassSpec::default() };
        file.classes.insert(LATE_CLASS.into(), Some(late));
        file.snapshot_classes.extend(self.features.snapshot_class.clone().map(|name| (name, None)));
        let chosen = self.dice.some_of(ACTIONS);
        chosen.into_iter().map(|action| (action, self.dice.0.pick(2..=6))).collect()
    }

    /// Nothing stands for the first driver.
    pub(super) fn driver(&mut self) -> Option<String> {
        (self.features.second_driver && self.dice.chance(45)).then(|| SECOND_DRIVER.into())
    }

    /// Gives a claim to the second driver, or an existing volume: one of two handles, which may be on one share.
    pub(super) fn place_claim(&mut self, claim: &mut VolumeSpec) {
        if claim.local.is_some() {
            return;
        }
        if self.features.static_volumes && self.dice.chance(75) {
            let handles: &[_] =
                if claim.is_block() { &["disk"] } else { &["plain", "export-a", "export-a", "export-b", "export-b"] };
            let handle = self.dice.pick(handles);
            (claim.handle, claim.share) = (Some(handle.into()), handle.starts_with("export").then(|| "export".into()));
        } else {
            claim.driver = self.driver();
        }
    }

    fn claim_template(&mut self) -> VolumeSpec {
        let driver = self.driver();
        VolumeSpec {
            class: self.dice.maybe(if driver.is_none() { 40 } else { 0 }, &[LATE_CLASS.into()]),
            driver,
            ..Default::default()
        }
    }

    pub(super) fn enrich(&mut self, pod: &mut PodSpec) {
        if !self.features.is_on {
            return;
        }
        if self.features.scheduled_pods && !pod.name.is_empty() && self.dice.chance(70) {
            (pod.scheduled, pod.node) = (Some(true), None);
        }
        pod.toleration_seconds = self.dice.maybe(20, &[0, 30, 300]);
        for usage in pod.volumes.iter_mut().filter(|usage| usage.inline.is_some()) {
            usage.0.driver = self.driver();
        }
        let claim = pod.volumes.iter().find(|usage| usage.inline.is_none()).map(|usage| usage.name.clone());
        if claim.is_some() && self.features.second_names && self.dice.chance(50) {
            pod.volumes.push(Shorthand(VolumeUse { claim, ..VolumeUse::named("again") }));
        }
        if self.features.ephemeral_volumes && self.dice.chance(60) {
            pod.volumes.push(Shorthand(VolumeUse {
                ephemeral: Some(Box::new(self.claim_template())),
                ..VolumeUse::named("cache")
            }));
        }
        if self.features.containers && self.dice.chance(80) {
            self.add_containers(pod);
        }
    }

    fn add_containers(&mut self, pod: &mut PodSpec) {
        let mount = |usage: &mut Shorthand<VolumeUse>| MountSpec {
            name: usage.name.clone(),
            sub_path: usage.0.sub_path.take(),
            read_only: None,
        };
        let mounts: Vec<_> = pod.volumes.iter_mut().map(mount).map(Shorthand).collect();
        let mut container = |name: &str, share| {
            let mounts = mounts.iter().filter(|_| self.dice.chance(share)).cloned().collect();
            ContainerSpec {
                name: name.into(),
                mounts,
                ignores_sigterm: self.dice.maybe(25, &[true]),
                ..Default::default()
            }
        };
        let (main, helper, mut init) = (container("main", 90), container("helper", 60), container("init", 70));
        match self.dice.chance(30) {
            true => init.restart_policy = Some(RestartPolicy::Always),
            false => init.runs_for = self.dice.maybe(70, &[seconds(1), seconds(20)]),
        }
        pod.containers = [main].into_iter().chain(self.dice.chance(60).then_some(helper)).collect();
        pod.init_containers.extend(self.dice.chance(50).then_some(init));
        pod.termination_grace_period_seconds = self.dice.maybe(50, &[0, 5, 120]);
    }

    fn create_workload(&mut self) {
        let (mut template, _) = self.pod_spec(String::new());
        (template.restart_policy, template.node) = (None, template.node.filter(|_| self.dice.chance(30)));
        let (replicas, is_stateful) = (self.dice.maybe(50, &[2, 2, 3]), self.dice.chance(55));
        let name = self.name(if is_stateful { "set" } else { "app" });
        if is_stateful {
            // Its own claims are what it is for.
            template
                .volumes
                .retain(|usage| !template.containers.is_empty() || usage.ephemeral.is_some() || self.dice.chance(30));
            template
                .containers
                .iter_mut()
                .take(1)
                .for_each(|it| it.mounts.push(Shorthand(MountSpec { name: "own".into(), ..Default::default() })));
            let set = StatefulSetSpec {
                name: name.clone(),
                replicas,
                pod_management_policy: self.dice.maybe(30, &[PodManagementPolicy::Parallel]),
                when_deleted: self.dice.maybe(30, &[ReclaimPolicy::Delete]),
                when_scaled: self.dice.maybe(30, &[ReclaimPolicy::Delete]),
                volume_claim_templates: [("own".into(), self.claim_template())].into(),
                template: Some(template),
            };
            self.steps.push(Step::CreateStatefulSet(Box::new(set)));
        } else {
            let strategy = self.dice.maybe(40, &[Strategy::Recreate]);
            self.steps.push(Step::CreateDeployment(Box::new(DeploymentSpec {
                name: name.clone(),
                replicas,
                strategy,
                template,
                ..Default::default()
            })));
        }
        self.maybe_await(
            60,
            60,
            Condition { workload: Some(name.clone()), is: Some(State::Ready), ..Default::default() },
        );
        self.workloads.push((name, u32::from(!is_stateful)));
    }

    fn use_workloads(&mut self) {
        let Some(index) = self.dice.index(self.workloads.len()).filter(|_| self.dice.chance(85)) else {
            return self.create_workload();
        };
        let (name, first) = self.workloads[index].clone();
        let step = match self.dice.0.pick(1..=8) {
            1..=3 => Step::RollOut(name),
            4..=5 => Step::Scale(Scale { name, replicas: self.dice.pick(&[0, 1, 2, 3]) }),
            6..=7 => Step::delete_pod(
                &format!("{name}-{}", first + self.dice.pick(&[0, 0, 1])),
                self.dice.maybe(40, &[true]),
            ),
            _ => Step::DeleteWorkload(self.workloads.remove(index).0),
        };
        self.steps.push(step);
    }

    fn drain_node(&mut self) {
        let (node, how) = (self.node(), self.dice.pick(&[Step::Drain, Step::Drain, Step::Cordon]));
        self.disturb(how(node.clone()), vec![Step::Uncordon(node)]);
    }

    fn delete_node(&mut self) {
        let node = self.node();
        self.disturb(Step::DeleteNode(node.clone()), vec![Step::RestartKubelet(node)]);
        self.steps.extend(self.dice.maybe(50, &[70, 480]).map(|length| Step::Sleep(seconds(length))));
    }

    fn shut_down(&mut self) {
        let node = self.node();
        self.disturb(Step::ShutDown(node.clone()), vec![Step::Reboot(PowerCut::of(node, None))]);
    }

    fn cut_power_keeping_sockets(&mut self) {
        let cut = PowerCut::of(self.node(), Some(true));
        match self.dice.chance(60) {
            true => self.steps.push(Step::Reboot(cut)),
            false => self.disturb(Step::PowerOff(cut.clone()), vec![Step::Reboot(cut)]),
        }
    }

    fn outlast_tolerations(&mut self) {
        let node = self.node();
        self.disturb(Step::StopKubelet(node.clone()), vec![Step::StartKubelet(node)]);
        self.steps.push(Step::Sleep(seconds(self.dice.pick(&[100, 400, 800]))));
    }

    fn hang_mount(&mut self) {
        let Some((pod, volume)) = self.pod_with_files() else { return self.create_pod() };
        let step = |action| {
            Step::Tamper(Tamper { volume: volume.clone(), pod: Some(pod.clone()), ..Tamper::of(action, "mount") })
        };
        self.disturb(step(TamperAction::Hang), vec![step(TamperAction::Resume)]);
    }

    fn spoil_sub_path(&mut self) {
        let Some((pod, volume)) = self.pod_with_files() else { return self.create_pod() };
        let stale = Tamper::of(TamperAction::Stale, "main/0");
        self.steps.push(Step::Tamper(Tamper { volume, pod: Some(pod), sub_paths: Some(true), ..stale }));
    }

    /// So that the next step lands just after an attach, a detach or a release.
    fn await_objects(&mut self) {
        let is_csi = |(_, kind): &(String, VolumeKind)| matches!(kind, VolumeKind::Filesystem | VolumeKind::Block);
        let Some((claim, _)) = self.dice.maybe(100, &self.claims).filter(is_csi) else { return };
        let condition =
            match self.dice.pick(&[State::Attached, State::Attached, State::Terminating, State::Gone, State::Bound]) {
                State::Bound => {
                    Condition { persistent_volume: Some(claim), is: Some(State::Bound), ..Default::default() }
                }
                state => Condition { attachment: Some(claim), is: Some(state), ..Default::default() },
            };
        self.maybe_await(100, 20, condition);
    }
}
