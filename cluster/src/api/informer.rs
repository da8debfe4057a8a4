//! A component's cache of one kind of object.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use csilab_sim::Signal;
use csilab_sim::lock::Mutex;

use super::{Client, Object};

/// A cache that follows the API server: at once, unless a [`CacheFault`](super::CacheFault) holds it back.
#[derive(Clone)]
pub struct Informer<T>(Arc<Cache<T>>);

pub(super) struct Cache<T> {
    client: Client,
    state: Mutex<State<T>>,
    changes: Signal,
}

#[derive(Default)]
struct State<T> {
    items: BTreeMap<Arc<str>, Arc<T>>,
    /// How much news has arrived. The first is the full list.
    delivered: u64,
    /// Kept only once somebody has asked.
    changed: Option<BTreeSet<String>>,
    /// News that has not arrived yet. It arrives in order.
    in_transit: VecDeque<Vec<News<T>>>,
}

/// An object's name and its new state; none if it is gone.
type News<T> = (Arc<str>, Option<Arc<T>>);

impl<T: Object> Informer<T> {
    pub(super) fn start(client: &Client, first_list_takes: Duration) -> Informer<T> {
        let cache = Arc::new(Cache { client: client.clone(), state: Mutex::default(), changes: Signal::default() });
        let table = client.table::<T>();
        table.caches.lock().push(Arc::downgrade(&cache));
        let list = Vec::from_iter(table.items.lock().iter().map(|(name, item)| (name.clone(), Some(item.clone()))));
        cache.send(&list, first_list_takes);
        Informer(cache)
    }

    /// The cached object of that name.
    pub fn get(&self, name: &str) -> Option<Arc<T>> {
        self.0.state.lock().items.get(name).cloned()
    }

    /// Every cached object, by name.
    pub fn list(&self) -> Vec<Arc<T>> {
        self.0.state.lock().items.values().cloned().collect()
    }

    /// The first cached object that passes a test.
    pub fn find(&self, test: impl Fn(&T) -> bool) -> Option<Arc<T>> {
        self.0.state.lock().items.values().find(|item| test(item)).cloned()
    }

    /// Whether the first list has arrived. Until then the cache looks empty.
    pub fn has_synced(&self) -> bool {
        self.0.delivered() > 0
    }

    /// Waits for the first list.
    pub async fn synced(&self) {
        self.changes().until(|| self.has_synced()).await;
    }

    /// The names that were added, changed or removed since the last call. The first gives every name.
    pub fn take_changed(&self) -> BTreeSet<String> {
        let mut state = self.0.state.lock();
        state
            .changed
            .replace(BTreeSet::new())
            .unwrap_or_else(|| state.items.keys().map(|name| (**name).into()).collect())
    }

    /// Notified when news arrives.
    pub fn changes(&self) -> &Signal {
        &self.0.changes
    }
}

impl<T: Object> Cache<T> {
    pub(super) fn send(self: &Arc<Self>, news: &[News<T>], latency: Duration) {
        let (delay, gate) = self.client.cache_fault(T::KIND).unwrap_or_default();
        let position = self.state.lock().in_transit.len() + 1;
        if position == 1 && (latency + delay).is_zero() && gate.is_none() {
            return self.deliver(news);
        }
        self.state.lock().in_transit.push_back(news.to_vec());
        // Each piece of news waits out its own delay, and then for those before it.
        let (cache, sim) = (self.clone(), self.client.sim().clone());
        let (due, turn) = (sim.clock().now() + latency + delay, self.delivered() + position as u64 - 1);
        self.client.tasks().spawn(async move {
            sim.clock().until(due).await;
            if let Some(gate) = gate {
                sim.gates().pass(&gate).await;
            }
            cache.changes.until(|| cache.delivered() == turn).await;
            let news = cache.state.lock().in_transit.pop_front().unwrap_or_default();
            cache.deliver(&news);
        });
    }

    fn delivered(&self) -> u64 {
        self.state.lock().delivered
    }

    fn deliver(&self, news: &[News<T>]) {
        let mut state = self.state.lock();
        for (name, item) in news {
            match item {
                Some(item) => state.items.insert(name.clone(), item.clone()),
                None => state.items.remove(name),
            };
            if let Some(changed) = state.changed.as_mut().filter(|changed| !changed.contains(&**name)) {
                changed.insert((**name).into());
            }
        }
        state.delivered += 1;
        drop(state);
        self.changes.notify();
    }
}
