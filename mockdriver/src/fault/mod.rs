//! Fault rules as a tower layer. It works on encoded calls, and knows nothing of the service behind it.

mod layer;
mod rule;

use std::sync::Arc;

use csilab_sim::trace::Call;
use csilab_sim::{Rules, Sim};
pub use layer::{FaultLayer, FaultService};
pub use rule::{Fault, When};

/// The fault rules of a driver. They are shared by its processes, and outlive them.
#[derive(Clone)]
pub struct Faults {
    sim: Sim,
    rules: Arc<Rules<Fault>>,
}

impl Faults {
    /// No rules yet. Calls are recorded in the run's trace, and held at its gates.
    pub fn new(sim: &Sim) -> Faults {
        Faults { sim: sim.clone(), rules: Arc::default() }
    }

    /// Appends a rule. The first rule that matches a call and is not used up applies to it.
    pub fn add(&self, fault: Fault) {
        self.rules.add(fault.clone(), fault.skip, fault.times);
    }

    /// Removes every rule. Calls that are already held stay held.
    pub fn clear(&self) {
        self.rules.clear();
    }

    /// The layer for one process of the driver, on `node`.
    pub fn layer(&self, node: &str) -> FaultLayer {
        FaultLayer::new(self.clone(), node)
    }

    fn take(&self, call: &Call) -> Option<Fault> {
        self.rules.take(|rule| {
            rule.call == call.method
                && self.sim.admits(rule.node.as_deref(), Some(&call.node))
                && self.sim.admits(rule.volume.as_deref(), call.volume.as_deref())
        })
    }
}
