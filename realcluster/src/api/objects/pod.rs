//! Pods.

use csilab_cluster::Kind;
use csilab_cluster::names::{beside, split};
use csilab_cluster::objects::{Owner, Pod, PodContainer, PodPhase, PodVolume};
use http::Method;
use serde_json::{Value, json};

use super::{Companion, Context, Mirrored, Resource, claim, list, name_of, namespace_of, text};

pub(crate) const IMAGE: &str = "localhost/sleep:1";
/// Holds the pod's UID in its containers' environment, which is how a container is recognised.
pub(crate) const POD_VARIABLE: &str = "CSILAB_POD";
pub(crate) const IGNORES_SIGTERM_VARIABLE: &str = "CSILAB_IGNORES_SIGTERM";

pub(crate) const ACCOUNTS: Resource = Resource::namespaced("v1", "ServiceAccount", "serviceaccounts");
const REPLICA_SETS: Resource = Resource::namespaced("apps/v1", "ReplicaSet", "replicasets");
pub(super) const REVISION: &str = "csilab.test/revision";
/// A real scheduler leaves alone the pods that name another.
const STAND_IN: &str = "csilab";
/// What the API server gives a pod that says nothing.
const DEFAULT_TOLERATION_SECONDS: u32 = 300;

fn volume(name: &str, volume: &PodVolume, context: &Context) -> Value {
    match (&volume.inline, &volume.ephemeral) {
        (Some(source), _) => json!({"name": name, "csi": {
            "driver": source.driver,
            "volumeAttributes": source.attributes,
            "readOnly": volume.read_only,
            "nodePublishSecretRef": source.node_publish_secret.as_ref().map(|name| json!({"name": split(name).1})),
        }}),
        (None, Some(claim)) => {
            json!({"name": name, "ephemeral": {"volumeClaimTemplate": claim::template(claim, context)}})
        }
        (None, None) => {
            let claim = split(volume.claim.as_deref().unwrap_or(name)).1;
            json!({"name": name, "persistentVolumeClaim": {"claimName": claim, "readOnly": volume.read_only}})
        }
    }
}

fn container(container: &PodContainer) -> Value {
    let ignores_sigterm = container.ignores_sigterm.then(|| json!({"name": IGNORES_SIGTERM_VARIABLE, "value": "1"}));
    let uid = json!({"name": POD_VARIABLE, "valueFrom": {"fieldRef": {"fieldPath": "metadata.uid"}}});
    let mounts = container.mounts.iter().enumerate().map(|(n, it)| {
        json!({"name": it.volume, "mountPath": format!("/v{n}"), "subPath": it.sub_path, "readOnly": it.read_only})
    });
    let devices = container.devices.iter().enumerate();
    let devices = devices.map(|(n, name)| json!({"name": name, "devicePath": format!("/dev/v{n}")}));
    json!({
        "name": container.name,
        "image": IMAGE,
        "imagePullPolicy": "Never",
        "env": Value::from_iter([uid].into_iter().chain(ignores_sigterm)),
        "volumeMounts": Value::from_iter(mounts),
        "volumeDevices": Value::from_iter(devices),
    })
}

fn init_container(init: &PodContainer) -> Value {
    let mut json = container(init);
    json["restartPolicy"] = init.runs_for.is_none().then_some("Always").into();
    json
}

fn tolerations(seconds: Option<u32>) -> Value {
    let of = |key| {
        let key = format!("node.kubernetes.io/{key}");
        json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds})
    };
    ["not-ready", "unreachable"].into_iter().filter(|_| seconds != Some(DEFAULT_TOLERATION_SECONDS)).map(of).collect()
}

/// Of a pod, or of a template.
pub(super) fn revision(real: &Value) -> u32 {
    text(&real["metadata"]["annotations"][REVISION]).parse().unwrap_or(0)
}

/// What a pod of this name, or the template of a workload of this name, needs.
pub(super) fn needs(name: &str, pod: &Pod, context: &Context) -> Vec<Companion> {
    let namespace = namespace_of(name).map(|it| [it, (ACCOUNTS, beside(name, "default"), json!({}))]);
    let claims = pod.volumes.values().filter_map(|volume| volume.ephemeral.as_deref());
    namespace.into_iter().flatten().chain(claims.map(|claim| claim::class_of(claim, context))).collect()
}

impl Mirrored for Pod {
    const RESOURCE: Resource = Resource::namespaced("v1", "Pod", "pods");

    /// The ReplicaSet, which knows the Deployment.
    fn partner(real: &Value) -> Option<String> {
        let owner = Some(&real["metadata"]["ownerReferences"][0]).filter(|it| it["kind"] == REPLICA_SETS.kind)?;
        Some(REPLICA_SETS.url_of(&beside(&name_of(&real["metadata"]), text(&owner["name"]))))
    }

    fn read(&mut self, real: &Value) {
        let (node, status) = (text(&real["spec"]["nodeName"]), &real["status"]);
        self.awaits_scheduler = node.is_empty();
        if !node.is_empty() {
            self.node = node.into();
        }
        let is_sidecar =
            |it: &&Value| self.init_containers.iter().any(|own| own.runs_for.is_none() && it["name"] == own.name);
        let mut lasting =
            list(&status["containerStatuses"]).chain(list(&status["initContainerStatuses"]).filter(is_sidecar));
        self.container_running =
            status["containerStatuses"].is_array() && lasting.all(|it| it["state"]["running"].is_object());
        self.phase = match text(&status["phase"]) {
            "Running" => PodPhase::Running,
            "Succeeded" => PodPhase::Succeeded,
            "Failed" => PodPhase::Failed,
            _ => PodPhase::Pending,
        };
        self.revision = revision(real);
        if let Some(owner) = list(&real["partner"]["metadata"]["ownerReferences"]).next() {
            let name = beside(&self.meta.name, text(&owner["name"]));
            self.meta.owner = Some(Owner::new(Kind::Deployment, &name, text(&owner["uid"])));
        }
        self.meta.finalizers.insert(Pod::GRACE);
    }

    fn write(&self, context: &Context) -> Value {
        json!({"spec": {
            "nodeName": (!self.awaits_scheduler && !self.node.is_empty()).then_some(&self.node),
            "schedulerName": (self.awaits_scheduler && !self.is_scheduled).then_some(STAND_IN),
            "nodeSelector": self.is_scheduled.then_some(&self.node_selector),
            "hostNetwork": true,
            "dnsPolicy": "Default",
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "restartPolicy": self.restart_policy,
            "terminationGracePeriodSeconds": self.termination_grace_period_seconds,
            "tolerations": tolerations(self.toleration_seconds),
            "securityContext": {"fsGroup": self.fs_group, "fsGroupChangePolicy": self.fs_group_change_policy},
            "volumes": Value::from_iter(self.volumes.iter().map(|(name, it)| volume(name, it, context))),
            "initContainers": Value::from_iter(self.init_containers.iter().map(init_container)),
            "containers": Value::from_iter(self.app_containers().iter().map(container)),
        }})
    }

    fn rest(&self, _: &Context) -> Value {
        let status = json!({"phase": format!("{:?}", self.phase)});
        json!({"spec": {"serviceAccountName": "default", "hostNetwork": null}, "status": status})
    }

    fn companions(&self, old: Option<&Pod>, context: &Context) -> Vec<Companion> {
        if old.is_none() { needs(&self.meta.name, self, context) } else { Vec::new() }
    }

    fn announce(&self, context: &Context) {
        context.templates.lock().add_pod(self);
    }

    fn made_by_a_controller(name: &str, context: &Context) -> Option<Pod> {
        context.templates.lock().pod(name)
    }

    /// Losing its grace is a forced deletion.
    fn deletion(&self, old: &Pod) -> Option<Value> {
        let grace = (!self.meta.finalizers.contains(Pod::GRACE)).then_some(0);
        self.meta.deleting.then(|| json!({"preconditions": {"uid": old.meta.uid}, "gracePeriodSeconds": grace}))
    }

    /// Only its node is ever changed, and that takes a Binding.
    fn request(&self, url: &str, _: Value, _: &Value) -> (Method, String, Value) {
        let (metadata, target) =
            (json!({"name": split(&self.meta.name).1}), json!({"kind": "Node", "name": self.node}));
        let binding = json!({"apiVersion": "v1", "kind": "Binding", "metadata": metadata, "target": target});
        (Method::POST, format!("{url}/binding"), binding)
    }
}
