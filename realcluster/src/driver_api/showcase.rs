//! Shows the emulator's objects in the API server. What the driver writes to them stays there, and does not come back.

use std::collections::BTreeMap;
use std::time::Duration;

use csilab_cluster::names::{sha256_hex, split};
use csilab_cluster::objects::*;
use csilab_cluster::{Client, Informer, Object};
use serde_json::{Value, json};

use super::etcd::Etcd;
use crate::Error;
use crate::api::objects::{Mirrored, finalizers_after};
use crate::api::{Context, Resource, difference};

/// Objects by their keys in etcd; none for one that has gone.
pub(super) type Changes = Vec<(String, Option<Value>)>;
type Table = Box<dyn Fn(&Context) -> Changes + Send + Sync>;

pub(super) struct Showcase {
    context: Context,
    /// An object comes after those that it names.
    tables: Vec<Table>,
    /// By key, as we last wrote them.
    shown: BTreeMap<String, Value>,
    pending: Changes,
}

impl Showcase {
    /// A node is there before its kubelet has started, since in a cluster the driver's pod comes after both.
    pub fn new(store: &Client, nodes: &[String]) -> Showcase {
        let context = Context {
            store: store.clone(),
            driver: Default::default(),
            has_attributes_classes: true,
            has_snapshots: true,
            templates: Default::default(),
        };
        let tables = vec![
            table::<CsiDriver>(store),
            table::<Node>(store),
            table::<CsiNode>(store),
            table::<Secret>(store),
            table::<VolumeAttributesClass>(store),
            table::<PersistentVolume>(store),
            table::<PersistentVolumeClaim>(store),
            table::<VolumeSnapshot>(store),
            table::<VolumeAttachment>(store),
            table::<Pod>(store),
        ];
        let first = |name: &String| [show(&Node::named(name), &context), show(&CsiNode::named(name), &context)];
        let pending = nodes.iter().flat_map(first).flatten().collect();
        Showcase { context, tables, shown: BTreeMap::new(), pending }
    }

    /// Adds an object that the emulator does not have.
    pub fn add(&mut self, resource: Resource, name: &str, object: Value) {
        self.pending.push(entry(resource, name, object));
    }

    /// What has changed since the last call.
    pub fn changes(&mut self) -> Changes {
        if self.context.driver.get().is_none() {
            let drivers = self.context.store.list::<CsiDriver>().unwrap_or_default();
            drivers.iter().for_each(|driver| _ = self.context.driver.set(driver.meta.name.clone()));
        }
        let changed = self.tables.iter().flat_map(|table| table(&self.context));
        let all = std::mem::take(&mut self.pending).into_iter().chain(changed);
        all.filter(|(key, object)| self.shown.get(key) != object.as_ref()).collect()
    }

    pub fn write(&mut self, etcd: &Etcd, changes: Changes) -> Result<(), Error> {
        for (key, new) in changes {
            let old = self.shown.remove(&key);
            let Some(new) = new else {
                etcd.delete(&key)?;
                continue;
            };
            let old = old.filter(|old| old["metadata"]["uid"] == new["metadata"]["uid"]);
            while !put(etcd, &key, old.as_ref(), &new)? {}
            self.shown.insert(key, new);
        }
        Ok(())
    }
}

/// False if the driver wrote the object meanwhile.
fn put(etcd: &Etcd, key: &str, old: Option<&Value>, new: &Value) -> Result<bool, Error> {
    let stored = etcd.get(key)?;
    let current = stored.as_ref().and_then(|stored| serde_json::from_slice::<Value>(&stored.value).ok());
    let (mut object, patch) = match (current, old) {
        (Some(current), Some(old)) => (current, difference(old, new).into()),
        _ => (json!({"metadata": {"creationTimestamp": now()}}), new.clone()),
    };
    merge(&mut object, patch);
    if object["metadata"]["deletionTimestamp"] == true {
        object["metadata"]["deletionTimestamp"] = now().into();
    }
    Ok(etcd.put(key, object.to_string().as_bytes(), stored.map_or(0, |stored| stored.revision))?.is_some())
}

fn now() -> String {
    let seconds = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as i64;
    chrono::DateTime::from_timestamp(seconds, 0).unwrap_or_default().to_rfc3339_opts(chrono::SecondsFormat::Secs, true)
}

fn table<T: Mirrored>(store: &Client) -> Table {
    let informer: Informer<T> = store.informer(Duration::ZERO);
    Box::new(move |context| {
        let of =
            |name: String| informer.get(&name).map_or(vec![(key(T::RESOURCE, &name), None)], |it| show(&*it, context));
        informer.take_changed().into_iter().flat_map(of).collect()
    })
}

/// Its companions, and then itself.
fn show<T: Mirrored>(object: &T, context: &Context) -> Changes {
    let (meta, mut json) = (object.meta(), object.write(context));
    merge(&mut json, object.rest(context));
    let finalizers = finalizers_after(&Value::Null, &Meta::default(), object, context);
    // The time is filled in when it is first written.
    let deletion = meta.deleting.then_some(true);
    // A node keeps the UID that it had before its kubelet started.
    let uid = Some(&meta.uid).filter(|_| ![Node::KIND, CsiNode::KIND].contains(&T::KIND));
    merge(&mut json, json!({"metadata": {"uid": uid, "finalizers": finalizers, "deletionTimestamp": deletion}}));
    let companions = [object.companions(None, context), object.companions(Some(&T::default()), context)];
    let all = companions.into_iter().flatten().chain([(T::RESOURCE, meta.name.clone(), json)]);
    all.map(|(resource, name, json)| entry(resource, &name, json)).collect()
}

fn entry(resource: Resource, name: &str, mut object: Value) -> (String, Option<Value>) {
    let (key, (namespace, name)) = (key(resource, name), split(name));
    let hash = sha256_hex(&[&key]);
    let uid = [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &hash[part]).join("-");
    let metadata = json!({
        "name": name,
        "namespace": resource.is_namespaced.then_some(namespace),
        "uid": object["metadata"]["uid"].as_str().unwrap_or(&uid),
    });
    merge(&mut object, json!({"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata}));
    (key, Some(object))
}

/// Where the API server keeps an object.
fn key(resource: Resource, name: &str) -> String {
    let (namespace, name) = split(name);
    let namespace = if resource.is_namespaced { format!("{namespace}/") } else { String::new() };
    let kind = match resource.api_version.split_once('/') {
        Some((group @ "snapshot.storage.k8s.io", _)) => format!("{group}/{}", resource.plural),
        _ if resource.plural == "nodes" => "minions".into(),
        _ => resource.plural.into(),
    };
    format!("/registry/{kind}/{namespace}{name}")
}

/// Applies a JSON merge patch.
fn merge(object: &mut Value, patch: Value) {
    let Value::Object(fields) = patch else { return *object = patch };
    if !object.is_object() {
        *object = json!({});
    }
    for (key, value) in fields {
        match value {
            Value::Null => _ = object.as_object_mut().map(|object| object.remove(&key)),
            value => merge(&mut object[&key], value),
        }
    }
}
