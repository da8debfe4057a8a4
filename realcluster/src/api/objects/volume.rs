//! Volumes and their attachments.

use csilab_cluster::names::split;
use csilab_cluster::objects::{CsiSource, PersistentVolume, Strings, VolumeAttachment, VolumeSource};
use serde_json::{Value, json};

use super::{Context, Mirrored, Resource, bytes, claim, list, name_of, parse, quantity, selector_terms, text};

const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";
/// The stems of the annotations that name the two secrets for which a PV has no field.
const DELETION_SECRET: &str = "volume.kubernetes.io/provisioner-deletion-secret";
const MODIFY_SECRET: &str = "volume.kubernetes.io/controller-modify-secret";
const NODE_ID: &str = "csi.alpha.kubernetes.io/node-id";

fn secret_fields(source: &mut CsiSource) -> [(&'static str, &mut Option<String>); 5] {
    [
        ("controllerPublishSecretRef", &mut source.controller_publish_secret),
        ("nodeStageSecretRef", &mut source.node_stage_secret),
        ("nodePublishSecretRef", &mut source.node_publish_secret),
        ("controllerExpandSecretRef", &mut source.controller_expand_secret),
        ("nodeExpandSecretRef", &mut source.node_expand_secret),
    ]
}

fn secret_annotations(source: &mut CsiSource) -> [(&'static str, &mut Option<String>); 2] {
    [(DELETION_SECRET, &mut source.provisioner_secret), (MODIFY_SECRET, &mut source.controller_modify_secret)]
}

fn secret_name(namespace: &Value, name: &Value) -> Option<String> {
    (!text(name).is_empty()).then(|| name_of(&json!({"namespace": namespace, "name": name})))
}

impl Mirrored for PersistentVolume {
    const RESOURCE: Resource = Resource::global("v1", "PersistentVolume", "persistentvolumes");

    fn read(&mut self, real: &Value) {
        let (annotations, spec, csi) = (&real["metadata"]["annotations"], &real["spec"], &real["spec"]["csi"]);
        self.capacity = bytes(&spec["capacity"]["storage"]).unwrap_or(self.capacity);
        (self.claim, self.claim_uid) = (name_of(&spec["claimRef"]), text(&spec["claimRef"]["uid"]).into());
        self.released = matches!(text(&real["status"]["phase"]), "Released" | "Failed");
        self.delete_on_release = spec["persistentVolumeReclaimPolicy"] == "Delete";
        self.attributes_class = parse(&spec["volumeAttributesClassName"]);
        if csi.is_null() {
            return;
        }
        (self.usage.access_mode, self.usage.volume_mode) = (parse(&spec["accessModes"][0]), parse(&spec["volumeMode"]));
        (self.usage.fs_type, self.usage.mount_options) = (parse(&csi["fsType"]), parse(&spec["mountOptions"]));
        let label = |requirement: &Value| (text(&requirement["key"]).into(), text(&requirement["values"][0]).into());
        let terms = list(&spec["nodeAffinity"]["required"]["nodeSelectorTerms"]);
        self.node_affinity = terms.map(|term| list(&term["matchExpressions"]).map(label).collect()).collect();
        let mut source = CsiSource::new(text(&csi["driver"]), text(&csi["volumeHandle"]));
        source.attributes = parse(&csi["volumeAttributes"]);
        for (key, secret) in secret_fields(&mut source) {
            *secret = secret_name(&csi[key]["namespace"], &csi[key]["name"]);
        }
        for (stem, secret) in secret_annotations(&mut source) {
            *secret = secret_name(&annotations[format!("{stem}-namespace")], &annotations[format!("{stem}-name")]);
        }
        self.source = VolumeSource::Csi(source);
    }

    fn write(&self, context: &Context) -> Value {
        let (mut annotations, mut affinity) = (Strings::new(), self.node_affinity.clone());
        let (claim, (namespace, name)) = (context.store.get(&self.claim).ok(), split(&self.claim));
        let mut spec = json!({
            "capacity": {"storage": quantity(self.capacity)},
            "accessModes": [self.usage.access_mode],
            "volumeMode": self.usage.volume_mode,
            "mountOptions": self.usage.mount_options,
            "claimRef": {"namespace": namespace, "name": name, "uid": self.claim_uid},
            "storageClassName": claim.map(|claim| claim::class_name(&claim, context)),
            "persistentVolumeReclaimPolicy": if self.delete_on_release { "Delete" } else { "Retain" },
            "volumeAttributesClassName": self.attributes_class,
        });
        match self.source.clone() {
            VolumeSource::Local { path, node } => {
                spec["local"] = json!({"path": path});
                affinity.push([("kubernetes.io/hostname".into(), node)].into());
            }
            VolumeSource::Csi(mut source) => {
                let (driver, handle, fs_type) = (&source.driver, &source.handle, &self.usage.fs_type);
                spec["csi"] = json!({"driver": driver, "volumeHandle": handle, "fsType": fs_type, "volumeAttributes": source.attributes});
                // The PV controller then leaves its deletion to the provisioner.
                annotations.extend(self.delete_on_release.then(|| (PROVISIONED_BY.into(), driver.clone())));
                for (key, secret) in secret_fields(&mut source) {
                    let reference = secret.as_deref().map(split);
                    spec["csi"][key] =
                        json!(reference.map(|(namespace, name)| json!({"namespace": namespace, "name": name})));
                }
                for (stem, secret) in secret_annotations(&mut source) {
                    let Some((namespace, name)) = secret.as_deref().map(split) else { continue };
                    annotations.extend([
                        (format!("{stem}-namespace"), namespace.into()),
                        (format!("{stem}-name"), name.into()),
                    ]);
                }
            }
        }
        if !affinity.is_empty() {
            let requirement = |key: &str, value: &str| json!({"key": key, "operator": "In", "values": [value]});
            let terms = selector_terms(&affinity, requirement, "matchExpressions");
            spec["nodeAffinity"] = json!({"required": {"nodeSelectorTerms": terms}});
        }
        json!({"metadata": {"annotations": annotations}, "spec": spec})
    }

    fn rest(&self, _: &Context) -> Value {
        json!({"status": {"phase": if self.released { "Released" } else { "Bound" }}})
    }

    fn attacher(&self) -> &str {
        self.csi().map_or("", |source| &source.driver)
    }
}

impl Mirrored for VolumeAttachment {
    const RESOURCE: Resource = Resource::global("storage.k8s.io/v1", "VolumeAttachment", "volumeattachments");

    fn read(&mut self, real: &Value) {
        let (spec, status) = (&real["spec"], &real["status"]);
        (self.volume, self.node) = (parse(&spec["source"]["persistentVolumeName"]), parse(&spec["nodeName"]));
        self.attacher = parse(&spec["attacher"]);
        self.node_id = parse(&real["metadata"]["annotations"][NODE_ID]);
        (self.attached, self.metadata) = (parse(&status["attached"]), parse(&status["attachmentMetadata"]));
        [self.attach_error, self.detach_error] =
            ["attachError", "detachError"].map(|key| parse(&status[key]["message"]));
        self.attach_error_code = parse(&status["attachError"]["errorCode"]);
    }

    fn write(&self, _: &Context) -> Value {
        let error = |error: &Option<String>, code: Option<i32>| {
            error.as_ref().map(|message| json!({"message": message, "errorCode": code}))
        };
        json!({
            "metadata": {"annotations": {NODE_ID: self.node_id}},
            "status": {
                "attached": self.attached,
                "attachmentMetadata": self.metadata,
                "attachError": error(&self.attach_error, self.attach_error_code),
                "detachError": error(&self.detach_error, None),
            },
        })
    }

    fn rest(&self, context: &Context) -> Value {
        let (attacher, source) =
            (context.driver_or_first(&self.attacher), json!({"persistentVolumeName": self.volume}));
        json!({"spec": {"attacher": attacher, "nodeName": self.node, "source": source}})
    }

    fn attacher(&self) -> &str {
        &self.attacher
    }
}
