//! The sidecars' rate-limited work queue.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use csilab_sim::lock::Mutex;
use csilab_sim::{Signal, time};
use tokio::sync::Semaphore;

use super::{SidecarSettings, SyncError};
use crate::{Client, Informer, Object};

/// Syncs each named object in one worker at a time, and retries failures for ever.
#[derive(Clone)]
pub(super) struct Queue {
    client: Client,
    workers: Arc<Semaphore>,
    first_retry: Duration,
    longest_retry: Duration,
    /// Notified when a name that is still being worked on is added again.
    active: Arc<Mutex<BTreeMap<String, Signal>>>,
}

impl Queue {
    pub fn new(client: &Client, settings: &SidecarSettings) -> Queue {
        Queue {
            client: client.clone(),
            workers: Arc::new(Semaphore::new(settings.workers)),
            first_retry: settings.first_retry.min(settings.longest_retry),
            longest_retry: settings.longest_retry,
            active: Arc::default(),
        }
    }

    /// Syncs each object that `informer` shows, and again whenever its gist changes.
    ///
    /// A sidecar's own notes of errors must not cut its back-off short, so they are no part of the gist. Its note that
    /// it is at work is, and so its first retry comes at once.
    pub fn follow<T: Object, G: PartialEq + Send, F>(
        self,
        informer: Informer<T>,
        gist: impl Fn(&T) -> G + Send + 'static,
        sync: impl Fn(String) -> F + Clone + Send + 'static,
    ) where
        F: Future<Output = Result<(), SyncError>> + Send,
    {
        self.client.tasks().clone().spawn(async move {
            let mut seen = BTreeMap::new();
            loop {
                let watch = informer.changes().watch();
                for name in informer.take_changed() {
                    let (old, Some(object)) = (seen.remove(&name), informer.get(&name)) else { continue };
                    let new = (object.meta().uid.clone(), gist(&object));
                    if old.as_ref() != Some(&new) {
                        self.add(&name, sync.clone());
                    }
                    seen.insert(name, new);
                }
                watch.changed().await;
            }
        });
    }

    /// Has `name` synced soon, even if it is waiting for a retry.
    pub fn add<F>(&self, name: &str, sync: impl Fn(String) -> F + Send + 'static)
    where
        F: Future<Output = Result<(), SyncError>> + Send,
    {
        if let Some(again) = self.active.lock().get(name) {
            return again.notify();
        }
        let (queue, name, again) = (self.clone(), name.to_owned(), Signal::default());
        self.active.lock().insert(name.clone(), again.clone());
        self.client.tasks().spawn(async move {
            let (sim, mut retry, mut due) = (queue.client.sim(), queue.first_retry, None::<Duration>);
            let mut rng = sim.rng(&format!("queue {name}"));
            loop {
                time::sleep(rng.latency(30, 5..=150)).await;
                let worker = queue.workers.acquire().await;
                // Boxed, so that the thousands that may wait for a worker are small.
                let (watch, attempt) = (again.watch(), Box::pin(sync(name.clone())));
                due.take_if(|due| *due <= sim.clock().now());
                let outcome = attempt.await;
                drop(worker);
                let wait = match outcome {
                    Ok(()) if watch.has_changed() => {
                        retry = queue.first_retry;
                        continue;
                    }
                    Ok(()) => break,
                    Err(SyncError::Postponed(wait)) => wait,
                    Err(error) => {
                        tracing::info!(object = name, "sync failed: {}", sim.trace().mask(&error.to_string()));
                        let next = (retry * 2).min(queue.longest_retry);
                        std::mem::replace(&mut retry, next)
                    }
                };
                // A try that came early does not call off the one that was due.
                due = due.into_iter().chain([sim.clock().now() + wait]).min();
                watch.changed_or(sim.clock().until(due)).await;
            }
            queue.active.lock().remove(&name);
        });
    }
}
