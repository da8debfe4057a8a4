//! Snapshots. The emulator's one object stands for a VolumeSnapshot, its class and its content.

use csilab_cluster::names::split;
use csilab_cluster::objects::VolumeSnapshot;
use serde_json::{Value, json};

use super::{Companion, Context, Mirrored, Resource, bytes, class, list, namespace_of, parse, quantity};
use crate::Error;
use crate::api::Api;
use crate::program::until;

const GROUP_VERSION: &str = "groupsnapshot.storage.k8s.io/v1";
const VERSION: &str = "snapshot.storage.k8s.io/v1";
const CLASSES: Resource = Resource::global(VERSION, "VolumeSnapshotClass", "volumesnapshotclasses");
const CONTENTS: Resource = Resource::global(VERSION, "VolumeSnapshotContent", "volumesnapshotcontents");
/// Nothing uses these, but without them the sidecars wait half a minute before they start.
const GROUP_KINDS: [Resource; 3] = [
    Resource::namespaced(GROUP_VERSION, "VolumeGroupSnapshot", "volumegroupsnapshots"),
    Resource::global(GROUP_VERSION, "VolumeGroupSnapshotClass", "volumegroupsnapshotclasses"),
    Resource::global(GROUP_VERSION, "VolumeGroupSnapshotContent", "volumegroupsnapshotcontents"),
];
const DEFINITIONS: Resource =
    Resource::global("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions");

/// Adds the snapshot kinds to the server. Their schema admits anything: only the sidecars and we write them.
pub(crate) async fn define_snapshots(api: &Api) -> Result<(), Error> {
    for kind in [VolumeSnapshot::RESOURCE, CLASSES, CONTENTS].into_iter().chain(GROUP_KINDS) {
        let group = kind.api_version.trim_end_matches("/v1");
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let version =
            json!({"name": "v1", "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}});
        let definition = json!({
            // A group under k8s.io must say this, or name its approval.
            "metadata": {"annotations": {"api-approved.kubernetes.io": "unapproved, for tests"}},
            "spec": {
                "group": group,
                "names": {"kind": kind.kind, "plural": kind.plural},
                "scope": if kind.is_namespaced { "Namespaced" } else { "Cluster" },
                "versions": [version],
            },
        });
        let name = format!("{}.{group}", kind.plural);
        api.provide(DEFINITIONS, &name, definition).await?;
        let url = DEFINITIONS.url_of(&name);
        let is_established = |it: &Value| it["type"] == "Established" && it["status"] == "True";
        let is_served = || async {
            api.get(&url).await.ok().flatten().is_some_and(|it| list(&it["status"]["conditions"]).any(is_established))
        };
        until("the API server did not serve snapshots", is_served).await?;
    }
    Ok(())
}

fn class_of(snapshot: &VolumeSnapshot, context: &Context) -> Companion {
    let (driver, policy) = (context.driver_or_first(&snapshot.driver), snapshot.deletion_policy);
    class(CLASSES, json!({"driver": driver, "deletionPolicy": policy, "parameters": snapshot.parameters}))
}

fn content_name(snapshot: &VolumeSnapshot) -> String {
    format!("snapcontent-{}", snapshot.meta.uid)
}

impl Mirrored for VolumeSnapshot {
    const RESOURCE: Resource = Resource::namespaced(VERSION, "VolumeSnapshot", "volumesnapshots");

    fn partner(real: &Value) -> Option<String> {
        real["status"]["boundVolumeSnapshotContentName"].as_str().map(|name| CONTENTS.url_of(name))
    }

    fn read(&mut self, real: &Value) {
        let (status, content) = (&real["status"], &real["partner"]);
        (self.ready, self.restore_size) = (parse(&status["readyToUse"]), bytes(&status["restoreSize"]).unwrap_or(0));
        if let Some(volume) = content["spec"]["source"]["volumeHandle"].as_str() {
            self.source = Some((volume.into(), parse(&content["spec"]["sourceVolumeMode"])));
            self.handle = parse(&content["status"]["snapshotHandle"]);
        }
    }

    fn write(&self, context: &Context) -> Value {
        let source = json!({"persistentVolumeClaimName": split(&self.claim).1});
        let mut object = json!({"spec": {"source": source, "volumeSnapshotClassName": class_of(self, context).1}});
        if self.handle.is_some() {
            let (content, size) = (content_name(self), quantity(self.restore_size));
            object["status"] =
                json!({"boundVolumeSnapshotContentName": content, "readyToUse": self.ready, "restoreSize": size});
        }
        object
    }

    /// A real provisioner restores from the content, so the emulated snapshotter's work is written there too.
    fn companions(&self, old: Option<&VolumeSnapshot>, context: &Context) -> Vec<Companion> {
        match (old, &self.source) {
            (None, _) => namespace_of(&self.meta.name).into_iter().chain([class_of(self, context)]).collect(),
            (Some(old), Some((volume, mode))) if (&old.handle, old.ready) != (&self.handle, self.ready) => {
                let (namespace, name) = split(&self.meta.name);
                let content = json!({
                    "spec": {
                        "driver": context.driver_or_first(&self.driver),
                        "deletionPolicy": self.deletion_policy,
                        "source": {"volumeHandle": volume},
                        "sourceVolumeMode": mode,
                        "volumeSnapshotRef": {"namespace": namespace, "name": name, "uid": self.meta.uid},
                    },
                    "status": {"snapshotHandle": self.handle, "readyToUse": self.ready, "restoreSize": self.restore_size},
                });
                vec![(CONTENTS, content_name(self), content)]
            }
            _ => Vec::new(),
        }
    }
}
