//! Keeps a store of the emulator's objects in step with the real API server, both ways.
//!
//! The judge and the conditions read that store. The emulated sidecars write to it too, and what they write is sent on.
//! An object with a write on its way takes in no news until the server's watch has shown that write.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use csilab_cluster::objects::*;
use csilab_cluster::{Client, Informer, Object};
use csilab_sim::Signal;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::Method;
use parking_lot::Mutex;
use serde_json::{Map, Value, json};

use super::objects::{Context, Mirrored, finalizers_after, read_meta};
use super::{Api, name_of, version_of};
use crate::Error;
use crate::program::Launcher;

pub(crate) struct Mirror {
    /// In the order in which writes are sent on: a volume grows before its claim says so.
    tables: Vec<Arc<dyn AnyTable>>,
}

/// A [`Table`] of any kind.
trait AnyTable: Send + Sync {
    /// None unless the objects are of its kind.
    fn write<'a>(&'a self, old: Option<&'a dyn Any>, new: &'a dyn Any) -> Option<BoxFuture<'a, Result<(), Error>>>;
    /// Sends on what has been changed in the store.
    fn flush(&self) -> BoxFuture<'_, Result<(), Error>>;
}

struct Table<T> {
    api: Api,
    store: Client,
    context: Arc<Context>,
    local: Informer<T>,
    slots: Mutex<BTreeMap<String, Slot<T>>>,
    /// The newest resource version that the watch has shown.
    version: Mutex<u64>,
    news: Signal,
}

#[derive(Default)]
struct Slot<T> {
    real: Option<Value>,
    /// What the store has, unless someone has changed it there since.
    shown: Option<Arc<T>>,
    /// What the next object of this name was made from. It has fields that the real one lacks.
    origin: Option<T>,
    is_being_written: bool,
}

impl<T: PartialEq> Slot<T> {
    /// Takes `new` for sent, and gives what it replaces. If the two are equal there is nothing to write.
    fn begin_write(&mut self, new: &Option<Arc<T>>) -> Option<Arc<T>> {
        self.is_being_written = self.shown != *new;
        std::mem::replace(&mut self.shown, new.clone())
    }
}

impl Mirror {
    pub fn start(api: &Api, store: &Client, context: Context, launcher: &Arc<Launcher>) -> Mirror {
        let context = &Arc::new(context);
        let mut tables = vec![
            Table::<PersistentVolume>::start(api, store, context),
            Table::<PersistentVolumeClaim>::start(api, store, context),
            Table::<VolumeAttachment>::start(api, store, context),
            Table::<Pod>::start(api, store, context),
            Table::<Node>::start(api, store, context),
            Table::<CsiNode>::start(api, store, context),
            Table::<CsiDriver>::start(api, store, context),
            Table::<Secret>::start(api, store, context),
            Table::<StatefulSet>::start(api, store, context),
            Table::<Deployment>::start(api, store, context),
        ];
        tables
            .extend(context.has_attributes_classes.then(|| Table::<VolumeAttributesClass>::start(api, store, context)));
        tables.extend(context.has_snapshots.then(|| Table::<VolumeSnapshot>::start(api, store, context)));
        let (all, changes, launcher) = (tables.clone(), store.changes().clone(), launcher.clone());
        store.tasks().spawn(async move {
            loop {
                let watch = changes.watch();
                for table in &all {
                    table.flush().await.unwrap_or_else(|error| launcher.fail(error));
                }
                watch.changed().await;
            }
        });
        Mirror { tables }
    }

    /// Makes the real object `new` out of `old`, and waits until the store shows that. None if its kind is not mirrored.
    pub async fn write<T: Object>(&self, old: Option<&T>, new: &T) -> Option<Result<(), Error>> {
        Some(self.tables.iter().find_map(|table| table.write(old.map(|old| old as _), new))?.await)
    }
}

impl<T: Mirrored> AnyTable for Table<T> {
    fn write<'a>(&'a self, old: Option<&'a dyn Any>, new: &'a dyn Any) -> Option<BoxFuture<'a, Result<(), Error>>> {
        Some(self.send(old.and_then(|old| old.downcast_ref()), new.downcast_ref()?).boxed())
    }

    fn flush(&self) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(async {
            for name in self.local.take_changed() {
                self.flush_one(&name).await?;
            }
            Ok(())
        })
    }
}

impl<T: Mirrored> Table<T> {
    fn start(api: &Api, store: &Client, context: &Arc<Context>) -> Arc<dyn AnyTable> {
        let (local, (slots, version, news)) = (store.informer(Duration::ZERO), Default::default());
        let table = Table::<T> {
            api: api.clone(),
            store: store.clone(),
            context: context.clone(),
            local,
            slots,
            version,
            news,
        };
        let this = Arc::new(table);
        let watcher = this.clone();
        store
            .tasks()
            .spawn(async move { watcher.api.watch(T::RESOURCE, |real, is_gone| watcher.hear(real, is_gone)).await });
        this
    }

    async fn hear(&self, mut real: Value, is_gone: bool) {
        if let Some(url) = T::partner(&real).filter(|_| !is_gone) {
            real["partner"] = self.api.get(&url).await.ok().flatten().unwrap_or_default();
        }
        let name = name_of(&real["metadata"]);
        let version = version_of(&real).max(*self.version.lock());
        self.slots.lock().entry(name.clone()).or_default().real = (!is_gone).then_some(real);
        self.show(&name);
        *self.version.lock() = version;
        self.news.notify();
    }

    /// Puts the real object in the store, unless the one there has changes that are still to be sent.
    fn show(&self, name: &str) {
        let mut slots = self.slots.lock();
        let Some(slot) = slots.get_mut(name).filter(|it| !it.is_being_written && it.shown == self.local.get(name))
        else {
            return;
        };
        let shown = slot.real.as_ref().map(|real| {
            let same = slot.shown.as_deref().filter(|shown| shown.meta().uid == real["metadata"]["uid"]);
            let known = same.cloned().or_else(|| slot.origin.take());
            let known = known.or_else(|| T::made_by_a_controller(name, &self.context));
            let mut object = known.unwrap_or_else(|| T::named(name));
            read_meta(object.meta_mut(), real);
            object.read(real);
            Arc::new(object)
        });
        slot.shown = shown.clone();
        drop(slots);
        self.store.put(name, shown);
    }

    async fn flush_one(&self, name: &str) -> Result<(), Error> {
        let mut outcome = Ok(());
        loop {
            let new = self.local.get(name);
            let old = self.slots.lock().entry(name.into()).or_default().begin_write(&new);
            let sent = match (&old, &new) {
                _ if old == new => break,
                (_, Some(new)) => self.send(old.as_deref(), new).await,
                (Some(old), None) => {
                    let mut gone = T::clone(old);
                    (gone.meta_mut().deleting, gone.meta_mut().finalizers) = (true, Default::default());
                    self.send(Some(old), &gone).await
                }
                (None, None) => break,
            };
            outcome = outcome.and(sent.or_else(|error| if is_lost_race(&error) { Ok(()) } else { Err(error) }));
        }
        self.show(name);
        outcome
    }

    async fn send(&self, old: Option<&T>, new: &T) -> Result<(), Error> {
        let (name, context) = (&new.meta().name, &*self.context);
        let url = T::RESOURCE.url_of(name);
        for (resource, name, object) in new.companions(old, context) {
            self.api.provide(resource, &name, object).await?;
        }
        match old {
            None => {
                self.slots.lock().entry(name.clone()).or_default().origin = Some(new.clone());
                new.announce(context);
                let mut object = new.write(context);
                object["metadata"]["finalizers"] = finalizers_after(&Value::Null, &Meta::default(), new, context);
                let made = version_of(&self.api.create(T::RESOURCE, name, object).await?);
                self.news.until(|| *self.version.lock() >= made).await;
                return Ok(());
            }
            Some(old) => self.change(&url, old, new).await?,
        }
        // The answer to a write that ends an object does not say so.
        let now = self.api.get(&url).await?.filter(|now| new.meta().uid == now["metadata"]["uid"]);
        let is_listed =
            |slot: &Slot<T>| slot.real.as_ref().is_some_and(|real| new.meta().uid == real["metadata"]["uid"]);
        let has_caught_up = || match &now {
            Some(now) => *self.version.lock() >= version_of(now),
            None => !self.slots.lock().get(name).is_some_and(is_listed),
        };
        self.news.until(has_caught_up).await;
        Ok(())
    }

    async fn change(&self, url: &str, old: &T, new: &T) -> Result<(), Error> {
        let mut patch = difference(&old.write(&self.context), &new.write(&self.context));
        let status =
            patch.remove("status").map(|status| json!({"status": status, "metadata": {"uid": old.meta().uid}}));
        if let Some(options) = new.deletion(old) {
            return self.api.send(Method::DELETE, url, Some(&options)).await.map(drop);
        }
        let moves_finalizers = old.meta().finalizers != new.meta().finalizers;
        // Lists are replaced whole, so such a patch holds only for the version that it was made from.
        while (moves_finalizers || !patch.is_empty())
            && let Some(real) = self.api.get(url).await?.filter(|real| old.meta().uid == real["metadata"]["uid"])
        {
            let mut patch = Value::Object(patch.clone());
            patch["metadata"]["resourceVersion"] = real["metadata"]["resourceVersion"].clone();
            patch["metadata"]["finalizers"] = finalizers_after(&real, old.meta(), new, &self.context);
            let (method, url, body) = new.request(url, patch, &real);
            match self.api.send(method, &url, Some(&body)).await {
                Err(Error::Refused { code: 409, .. }) => {}
                done => {
                    done?;
                    break;
                }
            }
        }
        if status.is_some() {
            self.api.send(Method::PATCH, &format!("{url}/status"), status.as_ref()).await?;
        }
        Ok(())
    }
}

/// Whether a write failed only because the object had changed or gone. The news of that follows.
fn is_lost_race(error: &Error) -> bool {
    matches!(error, Error::Refused { code, message } if matches!(code, 404 | 409) || message.contains("metadata."))
}

/// The JSON merge patch from one object to another.
pub(crate) fn difference(old: &Value, new: &Value) -> Map<String, Value> {
    let keys = [old, new].into_iter().filter_map(Value::as_object).flat_map(Map::keys);
    let changed =
        keys.filter(|key| old[key] != new[key]).map(|key| match old[key].is_object() && new[key].is_object() {
            true => (key.clone(), difference(&old[key], &new[key]).into()),
            false => (key.clone(), new[key].clone()),
        });
    changed.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_holds_only_what_changed_and_null_for_what_went() {
        let old =
            json!({"spec": {"size": "1Gi", "modes": ["a"], "class": "x"}, "status": {"error": {"message": "no"}}});
        let new = json!({"spec": {"size": "2Gi", "modes": ["a", "b"], "class": "x"}, "status": {}});
        let patch = json!({"spec": {"size": "2Gi", "modes": ["a", "b"]}, "status": {"error": null}});
        assert_eq!(Value::from(difference(&old, &new)), patch);
        assert!(difference(&old, &old).is_empty());
    }
}
