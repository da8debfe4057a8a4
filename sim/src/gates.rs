//! Named places to wait at until a test says go.

use std::collections::BTreeMap;

use crate::Signal;
use crate::lock::Mutex;

/// The gates of a run. A gate exists once it is named, starts shut, and stays open once released.
#[derive(Debug, Default)]
pub struct Gates {
    gates: Mutex<BTreeMap<String, Gate>>,
    changes: Signal,
}

#[derive(Debug, Default)]
struct Gate {
    reached: bool,
    open: bool,
}

impl Gates {
    /// Waits at a gate until it is open.
    pub async fn pass(&self, name: &str) {
        self.change(name, |gate| gate.reached = true);
        self.changes.until(|| self.gates.lock().get(name).is_some_and(|gate| gate.open)).await;
    }

    /// Opens a gate for good.
    pub fn release(&self, name: &str) {
        self.change(name, |gate| gate.open = true);
    }

    /// Opens every gate named so far.
    pub fn release_all(&self) {
        self.gates.lock().values_mut().for_each(|gate| gate.open = true);
        self.changes.notify();
    }

    /// Whether anything has ever arrived at a gate.
    pub fn was_reached(&self, name: &str) -> bool {
        self.gates.lock().get(name).is_some_and(|gate| gate.reached)
    }

    /// Whether a gate has been released.
    pub fn is_open(&self, name: &str) -> bool {
        self.gates.lock().get(name).is_some_and(|gate| gate.open)
    }

    /// Every gate that has been reached or released.
    pub fn names(&self) -> Vec<String> {
        self.gates.lock().keys().cloned().collect()
    }

    /// Forgets every gate, so that each is shut and unreached again.
    pub fn clear(&self) {
        self.gates.lock().clear();
    }

    /// Notified when a gate is reached or opened.
    pub fn changes(&self) -> &Signal {
        &self.changes
    }

    fn change(&self, name: &str, change: impl FnOnce(&mut Gate)) {
        change(self.gates.lock().entry(name.into()).or_default());
        self.changes.notify();
    }
}
