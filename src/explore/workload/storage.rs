//! What a quarter of the workloads have beyond mounting: classes, expansion, snapshots, jobs, and a frail control plane.

use csilab_cluster::objects::{ReclaimPolicy, TokenRequest, VolumeBindingMode, VolumeMode};
use csilab_proto::Method::{self, *};
use csilab_sim::Rng;

use super::{Action, Generator, SECRET, VolumeKind, seconds, strings};
use crate::scenario::{
    self, ClassSpec, Condition, Exit, Expansion, Quantity, ScenarioFile, Shorthand, Sidecar, SidecarOf, SnapshotSpec,
    Step, VolumeSpec,
};

const GI: u64 = 1 << 30;

/// Each with the calls that it leads to.
pub(super) const ACTIONS: &[(Action, &[Method])] = &[
    (Generator::expand_claim, &[ControllerExpandVolume, NodeExpandVolume]),
    (Generator::modify_claim, &[ControllerModifyVolume]),
    (Generator::use_snapshots, &[CreateSnapshot, DeleteSnapshot]),
    (Generator::clone_claim, &[CreateVolume]),
    (Generator::exit_container, &[]),
    (Generator::stop_controller, &[]),
    (Generator::stop_sidecar, &[CreateVolume, ControllerPublishVolume]),
    (Generator::lose_node, &[]),
];

impl Generator {
    /// Adds to the cluster, and returns more actions with their weights.
    pub(super) fn add_storage_features(&mut self, file: &mut ScenarioFile, seed: u64) -> Vec<(Action, u64)> {
        if Rng::new(seed, "later life").pick(1..=4) > 1 {
            return Vec::new();
        }
        let (driver, mut token) = (file.driver.get_or_insert_default(), TokenRequest::default());
        token.audience = "vault".into();
        driver.token_requests = self.dice.maybe(15, &[vec![token]]);
        driver.stats = self.dice.maybe(10, &[true]);
        driver.expansion = self.dice.maybe(30, &[Expansion::Controller, Expansion::Node]);
        driver.online_expansion = self.dice.maybe(15, &[false]);
        driver.max_volumes_per_node = self.dice.maybe(10, &[1, 2]);
        driver.registrar_restarts = self.dice.maybe(30, &[true]);
        let zones = strings(&[("node-1", "a"), ("node-2", "b")][..self.nodes.len()]);
        driver.zones = self.dice.maybe(if driver.registered == Some(false) { 0 } else { 20 }, &[zones]);
        file.attributes_classes = ["gold", "silver"].map(|tier| (tier.into(), strings(&[("tier", tier)]))).into();
        if self.dice.chance(40) {
            // The secret is in the default namespace.
            let namespace = if self.features.namespace.is_some() { "default" } else { "${pvc.namespace}" };
            let secret =
                [("csi.storage.k8s.io/secret-name", SECRET), ("csi.storage.k8s.io/secret-namespace", namespace)];
            let class = ClassSpec {
                allow_volume_expansion: Some(true),
                reclaim_policy: self.dice.maybe(25, &[ReclaimPolicy::Retain]),
                volume_binding_mode: self.dice.maybe(50, &[VolumeBindingMode::WaitForFirstConsumer]),
                parameters: self.has_secret.then(|| strings(&secret)),
                ..ClassSpec::default()
            };
            file.classes.insert("standard".into(), Some(class));
            self.claim_options.push(|claim| claim.class = Some("standard".into()));
        }
        if self.has_secret {
            self.claim_options.push(|claim| claim.node_expand_secret = Some(SECRET.into()));
        }
        file.volumes.values_mut().flatten().for_each(|claim| self.add_options(claim));
        self.has_jobs = self.dice.chance(40);
        let mut actions = Vec::new();
        for (action, calls) in ACTIONS {
            if self.dice.chance(30) {
                actions.push((*action, self.dice.0.pick(2..=6)));
                self.calls.extend(*calls);
            }
        }
        actions
    }

    pub(super) fn add_options(&mut self, claim: &mut VolumeSpec) {
        for add in &self.claim_options {
            if claim.local.is_none() && claim.handle.is_none() && claim.driver.is_none() && self.dice.chance(70) {
                add(claim);
            }
        }
    }

    fn csi_claim(&mut self) -> Option<(String, VolumeKind)> {
        let mut claims = self.claims.clone();
        claims.retain(|(name, kind)| {
            matches!(kind, VolumeKind::Filesystem | VolumeKind::Block) && !self.special_claims.contains(name)
        });
        self.dice.maybe(100, &claims)
    }

    pub(super) fn expand_claim(&mut self) {
        let Some((name, _)) = self.csi_claim() else { return };
        let size = Quantity(self.dice.pick(&[2, 3, 4]) * GI);
        self.steps.push(Step::ExpandClaim(scenario::ExpandClaim { name: name.clone(), size }));
        self.maybe_await(30, 100, Condition { claim: Some(name), size: Some(size), ..Default::default() });
    }

    pub(super) fn modify_claim(&mut self) {
        let Some((name, _)) = self.csi_claim() else { return };
        let attributes_class = Some(self.dice.pick(&["gold", "silver"]).into());
        self.steps.push(Step::ModifyClaim(scenario::ModifyClaim { name, attributes_class }));
    }

    pub(super) fn use_snapshots(&mut self) {
        match (self.dice.index(self.snapshots.len()), self.dice.0.pick(1..=3)) {
            (Some(index), 1) => self.steps.push(Step::DeleteSnapshot(self.snapshots.remove(index).0)),
            (Some(index), 2) => self.copy(Some(self.snapshots[index].0.clone()), None, self.snapshots[index].1),
            _ => {
                let Some((volume, kind)) = self.csi_claim() else { return };
                let (name, deletion_policy) = (self.name("snap"), self.dice.maybe(10, &[ReclaimPolicy::Retain]));
                self.snapshots.push((name.clone(), kind));
                let snapshot = SnapshotSpec {
                    name,
                    volume,
                    class: self.features.snapshot_class.clone(),
                    deletion_policy,
                    ..SnapshotSpec::default()
                };
                self.steps.push(Step::CreateSnapshot(snapshot));
            }
        }
    }

    pub(super) fn clone_claim(&mut self) {
        if let Some((source, kind)) = self.csi_claim() {
            self.copy(None, Some(source), kind);
        }
    }

    /// It asks for as much as any source can have grown to.
    fn copy(&mut self, from_snapshot: Option<String>, clone_of: Option<String>, kind: VolumeKind) {
        let (name, volume_mode) = (self.name("vol"), (kind == VolumeKind::Block).then_some(VolumeMode::Block));
        self.claims.push((name.clone(), kind));
        let (name, size) = (Some(name), Some(Quantity(4 * GI)));
        let claim = VolumeSpec { name, from_snapshot, clone_of, volume_mode, size, ..VolumeSpec::default() };
        self.steps.push(Step::CreateClaim(Box::new(Shorthand(claim))));
    }

    fn exit_container(&mut self) {
        let Some(pod) = self.dice.index(self.pods.len()).map(|index| self.pods[index].name.clone()) else { return };
        self.steps.push(Step::ExitContainer(Shorthand(Exit {
            name: pod,
            container: None,
            code: self.dice.maybe(40, &[1]),
        })));
    }

    pub(super) fn stop_controller(&mut self) {
        match self.dice.chance(40) {
            true => self.steps.push(Step::RestartController(())),
            false => self.disturb(Step::StopController(()), vec![Step::StartController(())]),
        }
    }

    pub(super) fn stop_sidecar(&mut self) {
        use Sidecar::*;
        let name = self.dice.pick(&[Attacher, Attacher, Provisioner, Provisioner, Resizer, Snapshotter]);
        let name = Shorthand(SidecarOf { name, driver: self.driver() });
        match self.dice.chance(40) {
            true => self.steps.push(Step::RestartSidecar(name)),
            false => self.disturb(Step::StopSidecar(name.clone()), vec![Step::StartSidecar(name)]),
        }
    }

    /// Leads to a forced detach: by the taint, or by waiting.
    fn lose_node(&mut self) {
        let node = self.node();
        if self.dice.chance(80) {
            self.disturb(Step::StopKubelet(node.clone()), vec![Step::StartKubelet(node.clone())]);
        }
        if self.dice.chance(60) {
            self.disturb(Step::MarkOutOfService(node.clone()), vec![Step::MarkInService(node.clone())]);
        } else {
            self.force_delete_pod();
            self.steps.push(Step::Sleep(seconds(7 * 60)));
        }
    }
}
