//! Wakes a sleeping loop when something that it reads has changed.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Weak};
use std::task::{Poll, Waker};

use crate::lock::Mutex;

/// Says that something changed. Waiters wake in the order in which they began to wait.
#[derive(Clone, Debug, Default)]
pub struct Signal(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    /// It changes only under the lock, and is read without it.
    version: AtomicU64,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    waiters: Vec<Waker>,
    followers: Vec<Weak<Shared>>,
}

impl Signal {
    /// Wakes every [`Watch`] taken before now.
    pub fn notify(&self) {
        let mut state = self.0.state.lock();
        self.0.version.store(self.version() + 1, Release);
        state.waiters.drain(..).for_each(Waker::wake);
        state.followers.retain(|follower| follower.upgrade().map(|follower| Signal(follower).notify()).is_some());
    }

    /// From now on, notifies this signal whenever `source` is notified. The links must not form a cycle.
    pub fn follow(&self, source: &Signal) {
        source.0.state.lock().followers.push(Arc::downgrade(&self.0));
    }

    /// Take this before looking at the state, so that a change made meanwhile is not missed.
    pub fn watch(&self) -> Watch {
        Watch { version: self.version(), signal: self.clone() }
    }

    fn version(&self) -> u64 {
        self.0.version.load(Acquire)
    }

    /// Waits until `holds` is true, testing it now and after each notification.
    pub async fn until(&self, mut holds: impl FnMut() -> bool) {
        loop {
            let watch = self.watch();
            if holds() {
                return;
            }
            watch.changed().await;
        }
    }
}

/// A moment in a [`Signal`]'s life.
#[derive(Debug)]
pub struct Watch {
    signal: Signal,
    version: u64,
}

impl Watch {
    /// Whether the signal has been notified since.
    pub fn has_changed(&self) -> bool {
        self.signal.version() != self.version
    }

    /// Waits until the signal has been notified since.
    pub async fn changed(&self) {
        let mut registered = None;
        std::future::poll_fn(|context| {
            // The list keeps the waker alive until the change, so no other can take its address.
            let waker = Some((context.waker().data().addr(), context.waker().vtable()));
            if !self.has_changed() && std::mem::replace(&mut registered, waker) != waker {
                self.signal.0.state.lock().waiters.push(context.waker().clone());
            }
            if self.has_changed() { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }

    /// Waits for a change or for `other`, whichever comes first.
    pub async fn changed_or(&self, other: impl Future<Output = ()>) {
        tokio::select! {
            biased;
            () = self.changed() => {}
            () = other => {}
        }
    }
}
