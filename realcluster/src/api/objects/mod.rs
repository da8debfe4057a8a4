//! Turns the emulator's objects into Kubernetes' JSON, and back.

mod claim;
mod node;
mod pod;
mod snapshot;
mod templates;
mod volume;
mod workload;

use std::sync::OnceLock;

use csilab_cluster::names::{NAMESPACE, beside, join, sha256_hex, split};
use csilab_cluster::objects::{Meta, Owner, Secret, Strings};
use csilab_cluster::{Kind, Object, Quantity};
use http::Method;
use parking_lot::Mutex;
pub(crate) use pod::{ACCOUNTS, IGNORES_SIGTERM_VARIABLE, IMAGE, POD_VARIABLE};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
pub(crate) use snapshot::define_snapshots;
pub(crate) use workload::WORKLOAD;

use super::Resource;

/// The finalizers that an emulated sidecar sets or looks for.
const FINALIZERS: [&str; 5] = [
    "kubernetes.io/pvc-protection",
    "provisioner.storage.kubernetes.io/cloning-protection",
    "snapshot.storage.kubernetes.io/pvc-as-source-protection",
    "snapshot.storage.kubernetes.io/volumesnapshot-bound-protection",
    "provisioner.storage.kubernetes.io/volumesnapshot-as-source-protection",
];
/// The real one ends in the driver's name.
const ATTACHER_FINALIZER: &str = "external-attacher";
/// Stands for all the others.
const OTHER_FINALIZER: &str = "other";

/// What is not in the objects themselves.
pub(crate) struct Context {
    pub store: csilab_cluster::Client,
    /// The first driver's name, once it has given one.
    pub driver: std::sync::Arc<OnceLock<String>>,
    pub has_attributes_classes: bool,
    /// Whether a real sidecar needs the snapshot kinds.
    pub has_snapshots: bool,
    pub templates: Mutex<templates::Templates>,
}

impl Context {
    fn driver(&self) -> &str {
        self.driver.get().map_or("", String::as_str)
    }

    /// An object that names no driver is the first one's.
    fn driver_or_first<'a>(&'a self, driver: &'a str) -> &'a str {
        if driver.is_empty() { self.driver() } else { driver }
    }
}

/// An object that must exist for another's sake: its resource, its name and its JSON.
type Companion = (Resource, String, Value);

pub(crate) trait Mirrored: Object {
    const RESOURCE: Resource;

    /// Takes over what the real cluster may have set, apart from the [`Meta`].
    fn read(&mut self, _real: &Value) {}

    /// All that it says, apart from the [`Meta`]. An update sends what has changed in this.
    fn write(&self, context: &Context) -> Value;

    /// What Kubernetes' own components would have added to that, for a server beside which none of them runs.
    fn rest(&self, _: &Context) -> Value {
        json!({})
    }

    /// What must be written first, given what it was before.
    fn companions(&self, _old: Option<&Self>, _: &Context) -> Vec<Companion> {
        Vec::new()
    }

    /// Tells the context of one that is about to be made, if a controller will make other objects from it.
    fn announce(&self, _: &Context) {}

    /// The object of this name as the emulator's controller would have made it.
    fn made_by_a_controller(_name: &str, _: &Context) -> Option<Self> {
        None
    }

    /// The driver whose attacher may hold it.
    fn attacher(&self) -> &str {
        ""
    }

    /// The URL of an object that has a part of its state. `read` finds that under the key `partner`.
    fn partner(_real: &Value) -> Option<String> {
        None
    }

    /// The options of a DELETE, if that is what leads from `old` to this.
    fn deletion(&self, old: &Self) -> Option<Value> {
        (self.meta().deleting && !old.meta().deleting).then(|| json!({"preconditions": {"uid": old.meta().uid}}))
    }

    /// The request that applies a patch to `real`.
    fn request(&self, url: &str, patch: Value, _real: &Value) -> (Method, String, Value) {
        (Method::PATCH, url.into(), patch)
    }
}

pub(super) fn read_meta(meta: &mut Meta, real: &Value) {
    let real = &real["metadata"];
    (meta.uid, meta.deleting) = (text(&real["uid"]).into(), real["deletionTimestamp"].is_string());
    meta.finalizers = list(&real["finalizers"]).map(|name| finalizer(text(name))).collect();
    let owner = &real["ownerReferences"][0];
    // Ours name no ReplicaSet.
    if owner["kind"] != "ReplicaSet" {
        let (kind, name) = (parse::<Option<Kind>>(&owner["kind"]), beside(&meta.name, text(&owner["name"])));
        meta.owner = kind.map(|kind| Owner::new(kind, &name, text(&owner["uid"])));
    }
}

/// Our name for what has this metadata, or for what this refers to.
pub(crate) fn name_of(real: &Value) -> String {
    join(real["namespace"].as_str().unwrap_or(NAMESPACE), text(&real["name"]))
}

/// The namespace of the object of this name, unless it is the default.
fn namespace_of(name: &str) -> Option<Companion> {
    let namespace = Some(split(name).0).filter(|namespace| *namespace != NAMESPACE)?;
    Some((Resource::global("v1", "Namespace", "namespaces"), namespace.into(), json!({})))
}

fn finalizer(real: &str) -> &'static str {
    let known = FINALIZERS.into_iter().find(|known| *known == real);
    known.unwrap_or(if real.starts_with(ATTACHER_FINALIZER) { ATTACHER_FINALIZER } else { OTHER_FINALIZER })
}

/// The finalizers of `real`, with those taken off and put on that differ from `old` to `new`.
pub(crate) fn finalizers_after(real: &Value, old: &Meta, new: &impl Mirrored, context: &Context) -> Value {
    let (attacher, new) = (context.driver_or_first(new.attacher()), new.meta());
    let is_taken_off =
        |name| name != OTHER_FINALIZER && old.finalizers.contains(name) && !new.finalizers.contains(name);
    let present = || list(&real["metadata"]["finalizers"]).map(text);
    let added = new.finalizers.difference(&old.finalizers).filter(|name| !present().any(|it| finalizer(it) == **name));
    let added = added.filter(|name| **name != csilab_cluster::objects::Pod::GRACE).map(|name| match *name {
        ATTACHER_FINALIZER => format!("{name}/{}", attacher.replace('.', "-")),
        _ => name.to_string(),
    });
    present().filter(|name| !is_taken_off(finalizer(name))).map(String::from).chain(added).collect()
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// Its default if it is absent.
fn parse<T: DeserializeOwned + Default>(value: &Value) -> T {
    T::deserialize(value).unwrap_or_default()
}

fn bytes(quantity: &Value) -> Option<i64> {
    text(quantity).parse().ok().map(Quantity::bytes)
}

fn quantity(bytes: i64) -> String {
    // Only the decimal kilo is spelt in lower case.
    let text = Quantity(bytes.unsigned_abs()).to_string();
    text.strip_suffix('K').map_or(text.clone(), |number| format!("{number}k"))
}

/// Classes cannot change, and a scenario's need not have a name. So equal ones share a name that says what they hold.
fn class(resource: Resource, object: Value) -> Companion {
    (resource, format!("class-{}", &sha256_hex(&[&object.to_string()])[..8]), object)
}

fn selector_terms(terms: &[Strings], requirement: impl Fn(&str, &str) -> Value, key: &str) -> Vec<Value> {
    terms.iter().map(|term| json!({key: Value::from_iter(term.iter().map(|(k, v)| requirement(k, v)))})).collect()
}

impl Mirrored for Secret {
    const RESOURCE: Resource = Resource::namespaced("v1", "Secret", "secrets");

    fn write(&self, _: &Context) -> Value {
        let encode = |value| base64::Engine::encode(&base64::engine::general_purpose::STANDARD, value);
        json!({"data": Value::from_iter(self.data.iter().map(|(key, value)| (key, encode(value))))})
    }

    fn companions(&self, _: Option<&Secret>, _: &Context) -> Vec<Companion> {
        Vec::from_iter(namespace_of(&self.meta.name))
    }
}
