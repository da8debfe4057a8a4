//! Sorts the documents by kind, and reads each as its type.

use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::batch::v1::{CronJob, Job};
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim, Pod, PodSpec, Secret};
use k8s_openapi::api::storage::v1::{CSIDriver, StorageClass, VolumeAttributesClass};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use super::account::{Account, Remark};
use super::names;
use super::redact::Redactor;
use super::shelf::{Found, Shelf, Twins};
use super::snapshot_types::{VolumeSnapshot, VolumeSnapshotClass, VolumeSnapshotContent};
use super::typed::{self, Malformed};
use crate::import::Document;
use crate::yaml::FileError;

const STORAGE: &str = "storage.k8s.io";
const SNAPSHOTS: &str = "snapshot.storage.k8s.io";
#[rustfmt::skip]
const CLUSTER_WIDE: [&str; 7] = [
    "CSIDriver", "StorageClass", "VolumeAttributesClass", "PersistentVolume", "VolumeSnapshotClass", "VolumeSnapshotContent",
    "Node",
];
/// An object of another kind, such as an operator's, bears on volumes if it has one of these keys.
#[rustfmt::skip]
const VOLUME_KEYS: [&str; 8] = [
    "persistentVolumeClaim", "volumeClaimTemplate", "volumeClaimTemplates", "storageClassName", "storageClass", "claimName",
    "persistentVolumeClaimName", "csi",
];

#[derive(Default)]
pub(super) struct Objects {
    pub drivers: Shelf<CSIDriver>,
    pub classes: Shelf<StorageClass>,
    pub attributes_classes: Shelf<VolumeAttributesClass>,
    pub volumes: Shelf<PersistentVolume>,
    pub claims: Shelf<PersistentVolumeClaim>,
    pub snapshot_classes: Shelf<VolumeSnapshotClass>,
    pub snapshots: Shelf<VolumeSnapshot>,
    pub contents: Shelf<VolumeSnapshotContent>,
    /// Without their values.
    pub secrets: Shelf<Secret>,
    /// Only their labels count.
    pub nodes: Shelf<IgnoredAny>,
    pub pods: Shelf<Pod>,
    pub stateful_sets: Shelf<StatefulSet>,
    pub deployments: Shelf<Deployment>,
    pub replica_sets: Shelf<ReplicaSet>,
    pub daemon_sets: Shelf<DaemonSet>,
    pub jobs: Shelf<Job>,
    pub cron_jobs: Shelf<CronJob>,
    pub redactor: Redactor,
}

impl Objects {
    /// One malformed object among a folder's does not stop the others.
    pub fn read(documents: &[Document], account: &mut Account) -> Result<Objects, FileError> {
        let mut objects = Objects::default();
        for document in documents {
            match objects.add(document, account) {
                Ok(()) => {}
                Err(error) if document.in_folder => account.say(Remark::Malformed, &source(document), error),
                Err(error) => {
                    return Err(FileError::about(&document.origin, format!("{}: {error}", title(&document.value))));
                }
            }
        }
        objects.classes.settle_names(account);
        objects.attributes_classes.settle_names(account);
        objects.claims.settle_names(account);
        objects.snapshot_classes.settle_names(account);
        objects.snapshots.settle_names(account);
        Ok(objects)
    }

    /// Those of pods, and of workloads' templates.
    pub fn pod_specs(&self) -> impl Iterator<Item = &PodSpec> {
        let templates = (self.stateful_sets.iter().map(|it| &it.spec.template))
            .chain(self.deployments.iter().map(|it| &it.spec.template))
            .chain(self.daemon_sets.iter().map(|it| &it.spec.template))
            .chain(self.replica_sets.iter().filter_map(|it| it.spec.template.as_ref()))
            .chain(self.jobs.iter().filter_map(|it| Some(&it.spec.as_ref()?.template)))
            .chain(self.cron_jobs.iter().filter_map(|it| Some(&it.spec.job_template.spec.as_ref()?.template)));
        self.pods.iter().filter_map(|pod| pod.spec.as_ref()).chain(templates.filter_map(|it| it.spec.as_ref()))
    }

    fn add(&mut self, document: &Document, account: &mut Account) -> Result<(), Malformed> {
        let (value, kind) = (&document.value, kind(&document.value));
        let group = value["apiVersion"].as_str().and_then(|it| it.split_once('/')).map_or("", |(group, _)| group);
        macro_rules! shelve {
            ($shelf:ident, $twins:ident) => {
                shelve!($shelf, $twins, value)
            };
            ($shelf:ident, $twins:ident, $value:expr) => {
                self.$shelf.add(found(document, $value)?, Twins::$twins, account)
            };
        }
        match (group, kind) {
            (STORAGE, "CSIDriver") => shelve!(drivers, Replace),
            (STORAGE, "StorageClass") => shelve!(classes, Merge),
            (STORAGE, "VolumeAttributesClass") => shelve!(attributes_classes, Merge),
            (SNAPSHOTS, "VolumeSnapshotClass") => shelve!(snapshot_classes, Merge),
            (SNAPSHOTS, "VolumeSnapshot") => shelve!(snapshots, Keep),
            (SNAPSHOTS, "VolumeSnapshotContent") => shelve!(contents, Keep),
            ("", "PersistentVolume") => shelve!(volumes, Keep),
            ("", "PersistentVolumeClaim") => shelve!(claims, Keep),
            ("", "Node") => shelve!(nodes, Replace, &json!({})),
            ("", "Pod") => shelve!(pods, Keep),
            ("apps", "StatefulSet") => shelve!(stateful_sets, Keep),
            ("apps" | "extensions", "Deployment") => shelve!(deployments, Keep),
            ("apps" | "extensions", "ReplicaSet") => shelve!(replica_sets, Keep),
            ("apps" | "extensions", "DaemonSet") => shelve!(daemon_sets, Keep),
            ("batch", "Job") => shelve!(jobs, Keep),
            ("batch", "CronJob") => shelve!(cron_jobs, Keep),
            ("", "Secret") => {
                self.redactor.learn(value);
                shelve!(secrets, Replace, &json!({"stringData": keys_of(value)?}))
            }
            (STORAGE, "VolumeAttachment") => account.leave_to_owner(kind),
            (_, "CustomResourceDefinition" | "ControllerRevision" | "ConfigMap") => account.leave_out(kind),
            _ if group.ends_with(STORAGE) || is_about_volumes(kind) || has_volumes(value) => {
                account.say(Remark::Unplayed, &source(document), "a scenario has nothing of this kind")
            }
            _ => account.leave_out(kind),
        }
        Ok(())
    }
}

fn kind(value: &Value) -> &str {
    value["kind"].as_str().unwrap_or_default()
}

fn name(value: &Value) -> String {
    let text = |key: &str| match &value["metadata"][key] {
        Value::String(text) => Some(text.clone()).filter(|text| !text.is_empty()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    };
    let generated = || Some(text("generateName")?.trim_end_matches('-').to_owned());
    let name = text("name").or_else(generated).unwrap_or("unnamed".into()).replace('/', "-");
    names::within(&text("namespace").filter(|_| !CLUSTER_WIDE.contains(&kind(value))).unwrap_or_default(), &name)
}

fn title(value: &Value) -> String {
    format!("{} {}", kind(value), name(value))
}

pub(super) fn source(document: &Document) -> String {
    format!("{}: {}", document.origin, title(&document.value))
}

fn found<T: DeserializeOwned>(document: &Document, value: &Value) -> Result<Found<T>, Malformed> {
    #[derive(serde::Deserialize)]
    struct Head {
        #[serde(default)]
        metadata: ObjectMeta,
    }
    let Head { metadata: meta } = typed::parse(&json!({"metadata": document.value["metadata"]}))?;
    let (given, origin, source) = (name(&document.value), document.origin.clone(), source(document));
    Ok(Found { object: typed::parse(value)?, meta, name: given.clone(), given, origin, source, copies: Vec::new() })
}

/// A Secret's keys, each with an empty value.
fn keys_of(secret: &Value) -> Result<Value, Malformed> {
    let mut keys = serde_json::Map::new();
    for field in ["data", "stringData"].into_iter().filter(|field| !secret[field].is_null()) {
        let data = secret[field].as_object().ok_or(Malformed { field: field.into(), wanted: "a mapping".into() })?;
        // Without a space after its colon, or with a comma in it, a value ends up in a key that has none.
        let is_key = |key: &str| !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
        let valid = data.iter().filter(|(key, value)| is_key(key) && !value.is_null());
        keys.extend(valid.map(|(key, _)| (key.clone(), "".into())));
    }
    Ok(keys.into())
}

fn is_about_volumes(kind: &str) -> bool {
    ["Volume", "Snapshot", "StorageClass", "SecretProviderClass"].iter().any(|part| kind.contains(part))
}

fn has_volumes(value: &Value) -> bool {
    match value {
        Value::Object(map) => map.iter().any(|(key, value)| VOLUME_KEYS.contains(&key.as_str()) || has_volumes(value)),
        Value::Array(items) => items.iter().any(has_volumes),
        _ => false,
    }
}
