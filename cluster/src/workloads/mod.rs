//! The controllers that make pods and claims, and the garbage collector.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use csilab_sim::Signal;

use crate::Client;

/// Whether a run has use for them.
#[derive(Clone, Default)]
pub(crate) struct Demand(Arc<AtomicBool>, Signal);

impl Demand {
    /// Returns whether that is new.
    pub fn require(&self) -> bool {
        self.1.notify();
        !self.0.swap(true, Ordering::Relaxed)
    }
}

pub(crate) fn start(_client: Client, _demand: Demand) {}
