//! The API server: a store of objects, and each component's client to it.

mod fault;
mod informer;
mod kinds;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use csilab_sim::lock::Mutex;
use csilab_sim::trace::{Actor, Effect};
use csilab_sim::{RuleCount, Rules, Signal, Sim, Tasks, Times};
pub use fault::{ApiFault, CacheFault, Verb};
pub use informer::Informer;
pub use kinds::{Kind, Object};

use self::kinds::{Table, Tables};
use crate::objects::Pod;

/// A failed request. It prints as client-go's error does.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ApiError {
    /// There is no object of this kind and name.
    #[error("{} {:?} not found", .0.resource(), crate::names::split(.1).1)]
    NotFound(Kind, String),
    /// There is one already.
    #[error("{} {:?} already exists", .0.resource(), .1)]
    AlreadyExists(Kind, String),
    /// An [`ApiFault`] struck.
    #[error("Internal error occurred: {0}")]
    Internal(String),
    /// A real API server found the request invalid.
    #[error("{0}")]
    Refused(String),
}

/// The store. Clones are handles to the same objects.
#[derive(Clone)]
pub struct ApiServer(Arc<Server>);

struct Server {
    sim: Sim,
    tables: Tables,
    faults: Rules<ApiFault>,
    cache_faults: Rules<CacheFault>,
    /// How many objects of each kind and name there have been.
    generations: Mutex<BTreeMap<String, u32>>,
    changes: Signal,
}

impl ApiServer {
    /// An empty store.
    pub fn new(sim: &Sim) -> ApiServer {
        ApiServer(Arc::new(Server {
            sim: sim.clone(),
            tables: Tables::default(),
            faults: Rules::default(),
            cache_faults: Rules::default(),
            generations: Mutex::default(),
            changes: Signal::default(),
        }))
    }

    /// A client for one process, whose caches live in `tasks`. Only a kubelet has a `node`.
    pub fn client(&self, actor: Actor, node: Option<&str>, tasks: &Tasks) -> Client {
        Client { server: self.0.clone(), actor, node: node.map(Arc::from), tasks: tasks.clone() }
    }

    /// A client to which no fault applies.
    pub fn admin(&self, tasks: &Tasks) -> Client {
        self.client(Actor::Scenario, None, tasks)
    }

    /// Appends a rule for requests.
    pub fn add_fault(&self, fault: ApiFault) {
        self.add_counted_fault(fault, RuleCount::default());
    }

    /// The same, and keeps `count` up to date.
    pub fn add_counted_fault(&self, fault: ApiFault, count: RuleCount) {
        self.0.faults.add_counted(fault.clone(), fault.skip, fault.times, count);
    }

    /// Appends a rule for caches.
    pub fn add_cache_fault(&self, fault: CacheFault) {
        self.add_counted_cache_fault(fault, RuleCount::default());
    }

    /// The same, and keeps `count` up to date.
    pub fn add_counted_cache_fault(&self, fault: CacheFault, count: RuleCount) {
        self.0.cache_faults.add_counted(fault, None, Some(Times::Always), count);
    }

    /// Removes every rule of both kinds.
    pub fn clear_faults(&self) {
        self.0.faults.clear();
        self.0.cache_faults.clear();
    }
}

/// One process's way to the API server.
#[derive(Clone)]
pub struct Client {
    server: Arc<Server>,
    actor: Actor,
    node: Option<Arc<str>>,
    tasks: Tasks,
}

impl Client {
    /// The run.
    pub fn sim(&self) -> &Sim {
        &self.server.sim
    }

    /// A client to the same server for another process.
    #[doc(hidden)]
    pub fn acting_as(&self, actor: Actor, node: Option<&str>, tasks: &Tasks) -> Client {
        ApiServer(self.server.clone()).client(actor, node, tasks)
    }

    /// The process's tasks.
    pub fn tasks(&self) -> &Tasks {
        &self.tasks
    }

    /// Notified when any object changes.
    pub fn changes(&self) -> &Signal {
        &self.server.changes
    }

    /// Starts a cache, whose first list takes this long to arrive.
    pub fn informer<T: Object>(&self, first_list_takes: Duration) -> Informer<T> {
        Informer::start(self, first_list_takes)
    }

    /// Reads one object.
    pub fn get<T: Object>(&self, name: &str) -> Result<Arc<T>, ApiError> {
        self.admit(T::KIND, Verb::Read, name)?;
        self.find(name)
    }

    /// Reads every object of a kind, by name.
    pub fn list<T: Object>(&self) -> Result<Vec<Arc<T>>, ApiError> {
        self.admit(T::KIND, Verb::Read, "")?;
        Ok(self.table::<T>().items.lock().values().cloned().collect())
    }

    /// Stores a new object, and gives it a UID.
    pub fn create<T: Object>(&self, mut object: T) -> Result<Arc<T>, ApiError> {
        let name = &object.meta().name;
        self.admit(T::KIND, Verb::Write, name)?;
        if self.table::<T>().items.lock().contains_key(name.as_str()) {
            return Err(ApiError::AlreadyExists(T::KIND, name.clone()));
        }
        object.meta_mut().uid = self.new_uid(T::KIND, name);
        let object = Arc::new(object);
        self.store(&object.meta().name, Some(object.clone()));
        Ok(object)
    }

    /// From the name, so that adding or removing one object leaves the UIDs of the others alone.
    fn new_uid(&self, kind: Kind, name: &str) -> String {
        let (key, mut generations) = ([kind.resource(), name].join("/"), self.server.generations.lock());
        let generation = generations.get(&key).map_or(0, |last| last + 1);
        let uid = self.sim().rng(&[&key, generation.to_string().as_str()].join(" ")).uuid();
        generations.insert(key, generation);
        uid
    }

    /// Changes an object. One that is being deleted goes when its last finalizer does.
    pub fn update<T: Object>(&self, name: &str, change: impl FnOnce(&mut T)) -> Result<(), ApiError> {
        // One copy of the rest for each kind of object, and not for each caller.
        let mut change = Some(change);
        self.update_with(name, &mut |object| change.take().into_iter().for_each(|change| change(object)))
    }

    fn update_with<T: Object>(&self, name: &str, change: &mut dyn FnMut(&mut T)) -> Result<(), ApiError> {
        self.admit(T::KIND, Verb::Write, name)?;
        let old = self.find::<T>(name)?;
        let mut new = T::clone(&old);
        change(&mut new);
        if new.meta().deleting && new.meta().finalizers.is_empty() {
            self.store::<T>(name, None);
        } else if new != *old {
            self.store(name, Some(Arc::new(new)));
        }
        Ok(())
    }

    /// Deletes an object or, if it has finalizers, marks it as being deleted.
    pub fn delete<T: Object>(&self, name: &str) -> Result<(), ApiError> {
        self.update(name, |object: &mut T| object.meta_mut().deleting = true)
    }

    /// Deletes a pod. With `force`, or if it has nothing left to stop, it gets no grace.
    pub fn delete_pod(&self, name: &str, force: bool) -> Result<(), ApiError> {
        let has_no_grace =
            |pod: &Pod| pod.has_ended() || pod.awaits_scheduler || pod.termination_grace_period_seconds == Some(0);
        let is_idle = |pod: Arc<Pod>| !pod.meta.deleting && has_no_grace(&pod);
        let force = force || self.find(name).is_ok_and(is_idle);
        self.delete::<Pod>(name)?;
        if force { self.finalize::<Pod>(name, Pod::GRACE) } else { Ok(()) }
    }

    /// Takes a finalizer off an object.
    pub fn finalize<T: Object>(&self, name: &str, finalizer: &str) -> Result<(), ApiError> {
        self.update(name, |object: &mut T| object.meta_mut().finalizers.retain(|held| *held != finalizer))
    }

    /// Writes an object's heartbeat: caches hear of it, though nothing that is modelled has changed.
    pub fn touch<T: Object>(&self, name: &str) -> Result<(), ApiError> {
        self.admit(T::KIND, Verb::Write, name)?;
        self.publish(&name.into(), Some(self.find::<T>(name)?));
        Ok(())
    }

    /// Stores an object as it stands, or removes it: this is how a real API server's objects are mirrored.
    #[doc(hidden)]
    pub fn put<T: Object>(&self, name: &str, object: Option<Arc<T>>) {
        if self.find::<T>(name).ok() != object {
            self.store(name, object);
        }
    }

    fn table<T: Object>(&self) -> &Table<T> {
        T::table(&self.server.tables)
    }

    fn find<T: Object>(&self, name: &str) -> Result<Arc<T>, ApiError> {
        self.table::<T>().items.lock().get(name).cloned().ok_or_else(|| ApiError::NotFound(T::KIND, name.into()))
    }

    fn store<T: Object>(&self, name: &str, object: Option<Arc<T>>) {
        let mut items = self.table::<T>().items.lock();
        let name = items.get_key_value(name).map_or_else(|| name.into(), |(known, _)| known.clone());
        match &object {
            Some(object) => items.insert(name.clone(), object.clone()),
            None => items.remove(&name),
        };
        drop(items);
        self.publish(&name, object);
        self.server.changes.notify();
    }

    fn publish<T: Object>(&self, name: &Arc<str>, object: Option<Arc<T>>) {
        let mut caches = Vec::with_capacity(16);
        self.table::<T>().caches.lock().retain(|cache| cache.upgrade().map(|cache| caches.push(cache)).is_some());
        caches.iter().for_each(|cache| cache.send(&[(name.clone(), object.clone())], Duration::ZERO));
    }

    fn is_meant(&self, by: Option<Actor>, node: Option<&str>) -> bool {
        self.actor != Actor::Scenario
            && by.is_none_or(|actor| actor == self.actor)
            && node.is_none_or(|node| self.node.as_deref() == Some(node))
    }

    /// Applies the rules to one request.
    #[doc(hidden)]
    pub fn admit(&self, kind: Kind, verb: Verb, name: &str) -> Result<(), ApiError> {
        let applies = |rule: &ApiFault| {
            rule.kind == kind && rule.verb.is_none_or(|v| v == verb) && self.is_meant(rule.by, rule.node.as_deref())
        };
        let Some(rule) = self.server.faults.take(applies) else { return Ok(()) };
        self.record_fault(
            format!("{}/{name}", kind.resource()),
            if verb == Verb::Read { Effect::ApiReadFails } else { Effect::ApiWriteFails },
        );
        Err(ApiError::Internal(rule.message.unwrap_or_else(|| "injected fault".into())))
    }

    /// How long this process's news of `kind` is delayed, and at which gate it waits.
    #[doc(hidden)]
    pub fn cache_fault(&self, kind: Kind) -> Option<(Duration, Option<String>)> {
        let rule =
            self.server.cache_faults.take(|rule| rule.kind == kind && self.is_meant(rule.by, rule.node.as_deref()))?;
        self.record_fault(kind.resource().into(), Effect::CacheLags);
        Some((rule.delay.unwrap_or_default().0, rule.hold))
    }

    fn record_fault(&self, subject: String, effect: Effect) {
        let node = self.node.as_deref().map(String::from);
        self.sim().trace().record_fault(node, self.actor, subject, effect);
    }
}
