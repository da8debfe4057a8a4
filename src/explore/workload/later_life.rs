//! What a quarter of the workloads have beyond mounting: classes, expansion, snapshots, jobs, and a frail control plane.

use csilab_sim::Rng;
use serde_json::{Value, json};

use super::{Action, Generator, VolumeKind};

/// Each with the calls that it leads to.
const ACTIONS: &[(Action, &[&str])] = &[
    (Generator::expand_claim, &["ControllerExpandVolume", "NodeExpandVolume"]),
    (Generator::modify_claim, &["ControllerModifyVolume"]),
    (Generator::use_snapshots, &["CreateSnapshot", "DeleteSnapshot"]),
    (Generator::clone_claim, &["CreateVolume"]),
    (Generator::exit_container, &[]),
    (Generator::stop_controller, &[]),
    (Generator::stop_sidecar, &["CreateVolume", "ControllerPublishVolume"]),
    (Generator::lose_node, &[]),
];

impl Generator {
    /// Adds to the cluster, and returns more actions with their weights.
    pub(super) fn widen(&mut self, file: &mut Value, seed: u64) -> Vec<(Action, u64)> {
        if Rng::new(seed, "later life").pick(1..=4) > 1 {
            return Vec::new();
        }
        let zones = json!({"node-1": "a", "node-2": (self.nodes.len() > 1).then_some("b")});
        let settings = [
            ("tokenRequests", self.maybe(15, &[json!([{"audience": "vault"}])])),
            ("stats", self.maybe(10, &[json!(true)])),
            ("expansion", self.maybe(30, &[json!("Controller"), json!("Node")])),
            ("onlineExpansion", self.maybe(15, &[json!(false)])),
            ("maxVolumesPerNode", self.maybe(10, &[json!(1), json!(2)])),
            ("registrarRestarts", self.maybe(30, &[json!(true)])),
            ("zones", self.maybe(if file["driver"]["registered"] == false { 0 } else { 20 }, &[zones])),
        ];
        settings
            .into_iter()
            .for_each(|(key, value)| file["driver"][key] = crate::scenario::without_nulls(value.into()));
        file["attributesClasses"] = json!({"gold": {"tier": "gold"}, "silver": {"tier": "silver"}});
        if self.chance(40) {
            let secret = |name: &str| json!({"csi.storage.k8s.io/secret-name": name, "csi.storage.k8s.io/secret-namespace": "${pvc.namespace}"});
            let class = json!({
                "allowVolumeExpansion": true,
                "reclaimPolicy": self.maybe(25, &["Retain"]),
                "volumeBindingMode": self.maybe(50, &["WaitForFirstConsumer"]),
                "parameters": self.has_secret.then(|| secret("creds")),
            });
            file["classes"] = json!({"standard": class});
            self.claim_options.push(("class", json!("standard")));
        }
        if self.has_secret {
            self.claim_options.push(("nodeExpandSecret", json!("creds")));
        }
        let claims = file.get_mut("volumes").and_then(Value::as_object_mut);
        claims.into_iter().flat_map(|claims| claims.values_mut()).for_each(|claim| self.add_options(claim));
        self.has_jobs = self.chance(40);
        let mut actions = Vec::new();
        for (action, calls) in ACTIONS {
            if self.chance(30) {
                actions.push((*action, self.rng.pick(2..=6)));
                self.calls.extend(*calls);
            }
        }
        actions
    }

    pub(super) fn add_options(&mut self, claim: &mut Value) {
        for (key, value) in self.claim_options.clone() {
            if claim["local"].is_null() && self.chance(70) {
                claim[key] = value;
            }
        }
    }

    fn csi_claim(&mut self) -> Option<(String, VolumeKind)> {
        let mut claims = self.claims.clone();
        claims.retain(|(_, kind)| matches!(kind, VolumeKind::Filesystem | VolumeKind::Block));
        self.maybe(100, &claims)
    }

    pub(super) fn expand_claim(&mut self) {
        let Some((name, _)) = self.csi_claim() else { return };
        let size = self.pick(&["2Gi", "3Gi", "4Gi"]);
        self.steps.push(json!({"expandClaim": {"name": name, "size": size}}));
        if self.chance(30) {
            self.steps.push(json!({"await": {"claim": name, "size": size, "within": "100s"}}));
        }
    }

    pub(super) fn modify_claim(&mut self) {
        let Some((name, _)) = self.csi_claim() else { return };
        let class = self.pick(&["gold", "silver"]);
        self.steps.push(json!({"modifyClaim": {"name": name, "attributesClass": class}}));
    }

    pub(super) fn use_snapshots(&mut self) {
        match (self.index(self.snapshots.len()), self.rng.pick(1..=3)) {
            (Some(index), 1) => self.steps.push(json!({"deleteSnapshot": self.snapshots.remove(index).0})),
            (Some(index), 2) => self.copy("fromSnapshot", self.snapshots[index].clone()),
            _ => {
                let Some((volume, kind)) = self.csi_claim() else { return };
                let (name, policy) = (self.name("snap"), self.maybe(10, &["Retain"]));
                self.steps.push(json!({"createSnapshot": {"name": name, "volume": volume, "deletionPolicy": policy}}));
                self.snapshots.push((name, kind));
            }
        }
    }

    fn clone_claim(&mut self) {
        if let Some(source) = self.csi_claim() {
            self.copy("cloneOf", source);
        }
    }

    /// It asks for as much as any source can have grown to.
    fn copy(&mut self, key: &str, (source, kind): (String, VolumeKind)) {
        let (name, mode) = (self.name("vol"), (kind == VolumeKind::Block).then_some("Block"));
        self.steps.push(json!({"createClaim": {"name": name, key: source, "volumeMode": mode, "size": "4Gi"}}));
        self.claims.push((name, kind));
    }

    fn exit_container(&mut self) {
        let Some(pod) = self.index(self.pods.len()).map(|index| self.pods[index].name.clone()) else { return };
        let code = self.maybe(40, &[1]);
        self.steps.push(json!({"exitContainer": {"name": pod, "code": code}}));
    }

    fn stop_controller(&mut self) {
        match self.chance(40) {
            true => self.steps.push(json!("restartController")),
            false => self.disturb(json!("stopController"), vec![json!("startController")]),
        }
    }

    fn stop_sidecar(&mut self) {
        let name = self.pick(&["attacher", "attacher", "provisioner", "provisioner", "resizer", "snapshotter"]);
        match self.chance(40) {
            true => self.steps.push(json!({"restartSidecar": name})),
            false => self.disturb(json!({"stopSidecar": name}), vec![json!({"startSidecar": name})]),
        }
    }

    /// Leads to a forced detach: by the taint, or by waiting.
    fn lose_node(&mut self) {
        let node = self.node();
        if self.chance(80) {
            self.disturb(json!({"stopKubelet": node}), vec![json!({"startKubelet": node})]);
        }
        if self.chance(60) {
            self.disturb(json!({"markOutOfService": node}), vec![json!({"markInService": node})]);
        } else {
            self.force_delete_pod();
            self.steps.push(json!({"sleep": "7m"}));
        }
    }
}
