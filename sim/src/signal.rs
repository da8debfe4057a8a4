//! Wakes a sleeping loop when something that it reads has changed.

use std::sync::{Arc, Weak};
use std::task::{Poll, Waker};

use parking_lot::Mutex;

/// Says that something changed. Waiters wake in the order in which they began to wait.
#[derive(Clone, Debug, Default)]
pub struct Signal(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    version: u64,
    waiters: Vec<Waker>,
    followers: Vec<Weak<Mutex<State>>>,
}

impl Signal {
    /// Wakes every [`Watch`] taken before now.
    pub fn notify(&self) {
        let mut state = self.0.lock();
        state.version += 1;
        state.waiters.drain(..).for_each(Waker::wake);
        state.followers.retain(|follower| follower.upgrade().map(|follower| Signal(follower).notify()).is_some());
    }

    /// From now on, notifies this signal whenever `source` is notified. The links must not form a cycle.
    pub fn follow(&self, source: &Signal) {
        source.0.lock().followers.push(Arc::downgrade(&self.0));
    }

    /// Take this before looking at the state, so that a change made meanwhile is not missed.
    pub fn watch(&self) -> Watch {
        Watch { version: self.0.lock().version, signal: self.clone() }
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
        self.signal.0.lock().version != self.version
    }

    /// Waits until the signal has been notified since.
    pub async fn changed(&self) {
        let mut registered: Option<Waker> = None;
        std::future::poll_fn(|context| {
            let mut state = self.signal.0.lock();
            if state.version != self.version {
                return Poll::Ready(());
            }
            if !registered.as_ref().is_some_and(|waker| waker.will_wake(context.waker())) {
                state.waiters.push(registered.insert(context.waker().clone()).clone());
            }
            Poll::Pending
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
