//! Nodes, and the drivers on them.

use csilab_cluster::objects::{CsiDriver, CsiNode, Node};
use http::Method;
use serde_json::{Value, json};

use super::{Context, Mirrored, Resource, list, parse, text};

const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";

impl Mirrored for Node {
    const RESOURCE: Resource = Resource::global("v1", "Node", "nodes");

    fn read(&mut self, real: &Value) {
        let status = &real["status"];
        (self.volumes_in_use, self.labels) = (parse(&status["volumesInUse"]), parse(&real["metadata"]["labels"]));
        self.volumes_attached = list(&status["volumesAttached"]).map(|volume| text(&volume["name"]).into()).collect();
        self.not_ready = !list(&status["conditions"]).any(|it| it["type"] == "Ready" && it["status"] == "True");
        self.out_of_service = list(&real["spec"]["taints"]).any(|taint| taint["key"] == OUT_OF_SERVICE);
        self.unschedulable = parse(&real["spec"]["unschedulable"]);
    }

    fn write(&self, _: &Context) -> Value {
        let taint = json!({"key": OUT_OF_SERVICE, "value": "nodeshutdown", "effect": "NoExecute"});
        let taints = Value::from_iter(self.out_of_service.then_some(taint));
        json!({"spec": {"taints": taints, "unschedulable": self.unschedulable.then_some(true)}})
    }

    fn rest(&self, _: &Context) -> Value {
        let (name, mut labels) = (&self.meta.name, self.labels.clone());
        let architecture = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
        let own = [("hostname", name.as_str()), ("os", "linux"), ("arch", architecture)];
        labels.extend(own.map(|(key, value)| (format!("kubernetes.io/{key}"), value.into())));
        let attached = self.volumes_attached.iter().map(|name| json!({"name": name, "devicePath": ""}));
        json!({"metadata": {"labels": labels}, "status": {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}, {"type": "Hostname", "address": name}],
            "conditions": [{"type": "Ready", "status": if self.not_ready { "Unknown" } else { "True" }}],
            "nodeInfo": {"operatingSystem": "linux", "architecture": architecture},
            "volumesInUse": self.volumes_in_use,
            "volumesAttached": Value::from_iter(attached),
        }})
    }

    /// The other taints stay.
    fn request(&self, url: &str, mut patch: Value, real: &Value) -> (Method, String, Value) {
        if let Some(taints) = patch.pointer_mut("/spec/taints") {
            let others = list(&real["spec"]["taints"]).filter(|taint| taint["key"] != OUT_OF_SERVICE);
            *taints = others.chain(list(taints)).cloned().collect();
        }
        (Method::PATCH, url.into(), patch)
    }
}

impl Mirrored for CsiNode {
    const RESOURCE: Resource = Resource::global("storage.k8s.io/v1", "CSINode", "csinodes");

    fn read(&mut self, real: &Value) {
        let drivers = || list(&real["spec"]["drivers"]).map(|driver| (text(&driver["name"]).to_owned(), driver));
        self.drivers = drivers().map(|(name, driver)| (name, text(&driver["nodeID"]).into())).collect();
        self.topology_keys = drivers().map(|(name, driver)| (name, parse(&driver["topologyKeys"]))).collect();
        self.allocatable =
            drivers().filter_map(|(name, it)| Some((name, it["allocatable"]["count"].as_i64()?))).collect();
    }

    /// Only the kubelet writes it.
    fn write(&self, _: &Context) -> Value {
        json!({})
    }

    fn rest(&self, _: &Context) -> Value {
        let drivers = self.drivers.iter().map(|(name, id)| {
            let limit = self.allocatable.get(name).map(|count| json!({"count": count}));
            json!({"name": name, "nodeID": id, "topologyKeys": self.topology_keys.get(name), "allocatable": limit})
        });
        json!({"spec": {"drivers": Value::from_iter(drivers)}})
    }
}

impl Mirrored for CsiDriver {
    const RESOURCE: Resource = Resource::global("storage.k8s.io/v1", "CSIDriver", "csidrivers");

    fn write(&self, _: &Context) -> Value {
        json!({"spec": {
            "attachRequired": self.attach_required,
            "podInfoOnMount": self.pod_info_on_mount,
            "requiresRepublish": self.requires_republish,
            "fsGroupPolicy": self.fs_group_policy,
            "volumeLifecycleModes": self.volume_lifecycle_modes,
            "tokenRequests": self.token_requests,
            "serviceAccountTokenInSecrets": self.service_account_token_in_secrets.then_some(true),
            "nodeAllocatableUpdatePeriodSeconds": self.node_allocatable_update_period_seconds,
        }})
    }
}
