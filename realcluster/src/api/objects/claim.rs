//! Claims, and their classes.

use csilab_cluster::names::split;
use csilab_cluster::objects::{DataSource, PersistentVolumeClaim, VolumeAttributesClass};
use serde_json::{Value, json};

use super::{
    Companion, Context, Mirrored, Resource, bytes, class, list, namespace_of, parse, quantity, selector_terms, text,
};

const CLASSES: Resource = Resource::global("storage.k8s.io/v1", "StorageClass", "storageclasses");
const PREFIX: &str = "csi.storage.k8s.io/";
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
const NODE_EXPANSION_NOT_REQUIRED: &str = "volume.kubernetes.io/node-expansion-not-required";
const CONDITIONS: [&str; 4] = ["Resizing", "FileSystemResizePending", "ControllerResizeError", "NodeResizeError"];

/// A class that says all that the scenario says of the claim's volume.
pub(super) fn class_of(claim: &PersistentVolumeClaim, context: &Context) -> Companion {
    let Some(source) = &claim.class else {
        // It waits in silence for the PV that names it.
        let (provisioner, mode) = ("kubernetes.io/no-provisioner", "WaitForFirstConsumer");
        return class(
            CLASSES,
            json!({"provisioner": provisioner, "volumeBindingMode": mode, "allowVolumeExpansion": true}),
        );
    };
    let given = claim.storage_class.as_deref().cloned().unwrap_or_default();
    let mut parameters = source.attributes.clone();
    let secrets = [
        ("provisioner", &source.provisioner_secret),
        ("controller-publish", &source.controller_publish_secret),
        ("node-stage", &source.node_stage_secret),
        ("node-publish", &source.node_publish_secret),
        ("controller-expand", &source.controller_expand_secret),
        ("node-expand", &source.node_expand_secret),
    ];
    // What the scenario's own class says goes first.
    for (usage, secret) in
        secrets.into_iter().filter(|_| !given.parameters.contains_key(&format!("{PREFIX}secret-name")))
    {
        let Some((namespace, name)) = secret.as_deref().map(split) else { continue };
        parameters.insert(format!("{PREFIX}{usage}-secret-name"), name.into());
        parameters.insert(format!("{PREFIX}{usage}-secret-namespace"), namespace.into());
    }
    if !claim.usage.fs_type.is_empty() && !given.parameters.keys().any(|key| key.eq_ignore_ascii_case("fstype")) {
        parameters.insert(format!("{PREFIX}fstype"), claim.usage.fs_type.clone());
    }
    parameters.extend(given.parameters);
    let requirement = |key: &str, value: &str| json!({"key": key, "values": [value]});
    let object = json!({
        "provisioner": context.driver_or_first(&source.driver),
        "parameters": parameters,
        "mountOptions": claim.usage.mount_options,
        "reclaimPolicy": given.reclaim_policy,
        "volumeBindingMode": given.volume_binding_mode,
        "allowedTopologies": selector_terms(&given.allowed_topologies, requirement, "matchLabelExpressions"),
        "allowVolumeExpansion": true,
    });
    class(CLASSES, object)
}

impl Mirrored for PersistentVolumeClaim {
    const RESOURCE: Resource = Resource::namespaced("v1", "PersistentVolumeClaim", "persistentvolumeclaims");

    fn read(&mut self, real: &Value) {
        let (annotations, spec, status) = (&real["metadata"]["annotations"], &real["spec"], &real["status"]);
        self.request = bytes(&spec["resources"]["requests"]["storage"]).unwrap_or(self.request);
        self.volume = parse::<Option<_>>(&spec["volumeName"]).filter(|_| status["phase"] != "Pending");
        self.selected_node = parse(&annotations[SELECTED_NODE]);
        self.attributes_class = parse(&spec["volumeAttributesClassName"]);
        let (own, modification) = (&mut self.status, &status["modifyVolumeStatus"]);
        own.capacity = bytes(&status["capacity"]["storage"]).unwrap_or(0);
        own.allocated = bytes(&status["allocatedResources"]["storage"]);
        own.resize = parse(&status["allocatedResourceStatuses"]["storage"]);
        let has = |name: &&str| list(&status["conditions"]).any(|condition| condition["type"] == **name);
        own.conditions = CONDITIONS.into_iter().filter(has).collect();
        own.node_expansion_not_required = annotations[NODE_EXPANSION_NOT_REQUIRED].is_string();
        own.attributes_class = parse(&status["currentVolumeAttributesClassName"]);
        let target = text(&modification["targetVolumeAttributesClassName"]);
        own.modification = parse::<Option<_>>(&modification["status"]).map(|how| (target.into(), how));
    }

    fn write(&self, context: &Context) -> Value {
        let (status, mut annotations) = (&self.status, self.annotations.clone());
        annotations.extend(self.selected_node.clone().map(|node| (SELECTED_NODE.into(), node)));
        annotations
            .extend(status.node_expansion_not_required.then(|| (NODE_EXPANSION_NOT_REQUIRED.into(), "true".into())));
        let source = match &self.data_source {
            Some(DataSource::Claim(name)) => json!({"kind": "PersistentVolumeClaim", "name": split(name).1}),
            Some(DataSource::Snapshot(name)) => {
                json!({"apiGroup": "snapshot.storage.k8s.io", "kind": "VolumeSnapshot", "name": split(name).1})
            }
            _ => Value::Null,
        };
        let modification = status.modification.as_ref();
        json!({
            "metadata": {"annotations": annotations},
            "spec": {
                "accessModes": [self.usage.access_mode],
                "volumeMode": self.usage.volume_mode,
                "resources": {"requests": {"storage": quantity(self.request)}},
                "storageClassName": class_of(self, context).1,
                "dataSource": source,
                "volumeAttributesClassName": self.attributes_class,
            },
            "status": {
                "capacity": {"storage": quantity(status.capacity)},
                "allocatedResources": status.allocated.map(|size| json!({"storage": quantity(size)})),
                "allocatedResourceStatuses": status.resize.map(|how| json!({"storage": how})),
                "conditions": Value::from_iter(status.conditions.iter().map(|it| json!({"type": it, "status": "True"}))),
                "currentVolumeAttributesClassName": status.attributes_class,
                "modifyVolumeStatus": modification.map(|(to, how)| json!({"targetVolumeAttributesClassName": to, "status": how})),
            },
        })
    }

    fn rest(&self, _: &Context) -> Value {
        let Some(volume) = &self.volume else { return json!({"status": {"phase": "Pending", "capacity": null}}) };
        json!({"spec": {"volumeName": volume}, "status": {"phase": "Bound", "accessModes": [self.usage.access_mode]}})
    }

    fn companions(&self, old: Option<&Self>, context: &Context) -> Vec<Companion> {
        let all = || namespace_of(&self.meta.name).into_iter().chain([class_of(self, context)]).collect();
        if old.is_none() { all() } else { Vec::new() }
    }

    fn made_by_a_controller(name: &str, context: &Context) -> Option<Self> {
        context.templates.lock().claim(name)
    }
}

impl Mirrored for VolumeAttributesClass {
    const RESOURCE: Resource =
        Resource::global("storage.k8s.io/v1", "VolumeAttributesClass", "volumeattributesclasses");

    fn write(&self, context: &Context) -> Value {
        json!({"driverName": context.driver(), "parameters": self.parameters})
    }
}

/// What a controller makes such claims from.
pub(super) fn template(claim: &PersistentVolumeClaim, context: &Context) -> Value {
    let mut json = claim.write(context);
    json!({"metadata": json["metadata"].take(), "spec": json["spec"].take()})
}

/// The name of the class that a claim's PV must have too.
pub(super) fn class_name(claim: &PersistentVolumeClaim, context: &Context) -> String {
    class_of(claim, context).1
}
