//! Pods.

use csilab_cluster::objects::{Pod, PodPhase};
use http::Method;
use serde_json::{Value, json};

use super::{Context, Mirrored, Resource, text};

pub(crate) const IMAGE: &str = "localhost/sleep:1";
/// Holds the pod's UID in its container's environment, which is how the container is recognised.
pub(crate) const POD_VARIABLE: &str = "CSILAB_POD";

impl Mirrored for Pod {
    const RESOURCE: Resource = Resource::namespaced("v1", "Pod", "pods");

    fn read(&mut self, real: &Value) {
        self.awaits_scheduler = text(&real["spec"]["nodeName"]).is_empty();
        self.container_running = real["status"]["containerStatuses"][0]["state"]["running"].is_object();
        self.phase = match text(&real["status"]["phase"]) {
            "Running" => PodPhase::Running,
            "Succeeded" => PodPhase::Succeeded,
            "Failed" => PodPhase::Failed,
            _ => PodPhase::Pending,
        };
        self.meta.finalizers.insert(Pod::GRACE);
    }

    fn write(&self, _: &Context) -> Value {
        let volumes = self.volumes.iter().map(|(name, volume)| match &volume.inline {
            None => json!({"name": name, "persistentVolumeClaim": {"claimName": name, "readOnly": volume.read_only}}),
            Some(source) => json!({"name": name, "csi": {
                "driver": source.driver,
                "volumeAttributes": source.attributes,
                "readOnly": volume.read_only,
                "nodePublishSecretRef": source.node_publish_secret.as_ref().map(|name| json!({"name": name})),
            }}),
        });
        let mounts = self.mounts.iter().enumerate();
        let mounts =
            mounts.map(|(n, it)| json!({"name": it.volume, "mountPath": format!("/v{n}"), "subPath": it.sub_path}));
        let devices =
            self.devices.iter().enumerate().map(|(n, name)| json!({"name": name, "devicePath": format!("/dev/v{n}")}));
        // Without these, the pod would be evicted after five minutes on a dead node.
        let tolerations = ["not-ready", "unreachable"].map(
            |key| json!({"key": format!("node.kubernetes.io/{key}"), "operator": "Exists", "effect": "NoExecute"}),
        );
        json!({"spec": {
            "nodeName": (!self.awaits_scheduler).then_some(&self.node),
            "hostNetwork": true,
            "dnsPolicy": "Default",
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "restartPolicy": self.restart_policy,
            "tolerations": tolerations,
            "securityContext": {"fsGroup": self.fs_group, "fsGroupChangePolicy": self.fs_group_change_policy},
            "volumes": Value::from_iter(volumes),
            "containers": [{
                "name": "main",
                "image": IMAGE,
                "imagePullPolicy": "Never",
                "env": [{"name": POD_VARIABLE, "valueFrom": {"fieldRef": {"fieldPath": "metadata.uid"}}}],
                "volumeMounts": Value::from_iter(mounts),
                "volumeDevices": Value::from_iter(devices),
            }],
        }})
    }

    fn rest(&self, _: &Context) -> Value {
        let status = json!({"phase": format!("{:?}", self.phase)});
        json!({"spec": {"serviceAccountName": "default", "hostNetwork": null}, "status": status})
    }

    /// Losing its grace is a forced deletion.
    fn deletion(&self, old: &Pod) -> Option<Value> {
        let grace = (!self.meta.finalizers.contains(Pod::GRACE)).then_some(0);
        self.meta.deleting.then(|| json!({"preconditions": {"uid": old.meta.uid}, "gracePeriodSeconds": grace}))
    }

    /// Only its node is ever changed, and that takes a Binding.
    fn request(&self, url: &str, _: Value, _: &Value) -> (Method, String, Value) {
        let (metadata, target) = (json!({"name": self.meta.name}), json!({"kind": "Node", "name": self.node}));
        let binding = json!({"apiVersion": "v1", "kind": "Binding", "metadata": metadata, "target": target});
        (Method::POST, format!("{url}/binding"), binding)
    }
}
