//! State that several loops share, with the signal on which they wait for it to change.

use csilab_sim::Signal;
use csilab_sim::lock::{Mutex, MutexGuard};

#[derive(Default)]
pub(crate) struct Watched<T> {
    value: Mutex<T>,
    changes: Signal,
}

impl<T> Watched<T> {
    /// A change made through this wakes nobody.
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.value.lock()
    }

    /// Makes a change, and wakes whoever waits for one.
    pub fn change<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let result = change(&mut self.lock());
        self.changes.notify();
        result
    }

    pub fn changes(&self) -> &Signal {
        &self.changes
    }
}
