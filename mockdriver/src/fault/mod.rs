//! Fault rules as a tower layer. It works on encoded calls, and knows nothing of the service behind it.

mod layer;
mod locks;
mod rule;
mod wire;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use bytes::Bytes;
use csilab_proto::{Fields, Rpc};
use csilab_sim::trace::Call;
use csilab_sim::{Rng, RuleCount, Rules, Sim, Times};
pub use layer::{FaultLayer, FaultService};
use parking_lot::Mutex;
use prost::Message;
use rule::Ending;
pub use rule::{Fault, RuleError, When};
use tonic::Status;
pub(crate) use wire::{ConnectionLost, LARGEST_REQUEST};

type Interceptor = Arc<dyn Fn(&Call) -> Option<Result<Bytes, Status>> + Send + Sync>;
type Names = Box<dyn Fn(&str) -> Option<String> + Send + Sync>;

/// The fault rules of a driver. They are shared by its processes, and outlive them.
#[derive(Clone)]
pub struct Faults(Arc<Shared>);

struct Shared {
    sim: Sim,
    rules: Rules<Arc<Rule>>,
    rules_added: AtomicU64,
    interceptors: Mutex<Vec<Interceptor>>,
    names: Names,
    /// What rules call the driver whose calls name none. Only a scenario has such a name.
    first_driver: OnceLock<String>,
    /// The gates that rules have named, even rules that are used up.
    gates: Mutex<BTreeSet<String>>,
    /// By the ID of each call under way: something that lives while its caller waits.
    callers: Mutex<BTreeMap<u64, Weak<()>>>,
}

/// A checked [`Fault`].
struct Rule {
    id: u64,
    fault: Fault,
    pattern: Option<Fields>,
    ending: Option<Ending>,
    chance: Option<(f64, Mutex<Rng>)>,
    count: RuleCount,
}

impl Faults {
    /// No rules yet. Calls are recorded in the run's trace, and held at its gates.
    pub fn new(sim: &Sim) -> Faults {
        Faults::with_names(sim, |_| None)
    }

    /// The rules of all a scenario's drivers. [`Faults::layer`] is for the first, which has this name.
    #[doc(hidden)]
    pub fn of_scenario(sim: &Sim, first_driver: &str) -> Faults {
        let faults = Faults::new(sim);
        faults.0.first_driver.get_or_init(|| first_driver.into());
        faults
    }

    /// `names` gives the name under which a volume was created, so that rules can use it in place of the ID.
    pub(crate) fn with_names(sim: &Sim, names: impl Fn(&str) -> Option<String> + Send + Sync + 'static) -> Faults {
        Faults(Arc::new(Shared {
            sim: sim.clone(),
            rules: Rules::default(),
            rules_added: AtomicU64::new(0),
            interceptors: Mutex::default(),
            names: Box::new(names),
            first_driver: OnceLock::new(),
            gates: Mutex::default(),
            callers: Mutex::default(),
        }))
    }

    /// Appends a rule. The first rule that matches a call and is not used up applies to it.
    ///
    /// # Panics
    ///
    /// If the rule fails its [check](Fault::check).
    #[track_caller]
    pub fn add(&self, fault: Fault) {
        self.add_counted(fault, RuleCount::default());
    }

    /// The same, and keeps `count` up to date.
    #[track_caller]
    pub fn add_counted(&self, fault: Fault, count: RuleCount) {
        if let Err(error) = self.arm(fault, count) {
            panic!("bad fault rule: {error}");
        }
    }

    /// Appends a rule if it is sound, and gives its ID.
    pub fn try_add(&self, fault: Fault) -> Result<u64, RuleError> {
        self.arm(fault, RuleCount::default())
    }

    fn arm(&self, fault: Fault, count: RuleCount) -> Result<u64, RuleError> {
        if self.0.first_driver.get().is_some() { fault.check_in_scenario() } else { fault.check() }?;
        // A stream named after the rule itself, so that adding or removing another does not change its draws.
        let stream = || self.0.sim.rng(&format!("fault {}", serde_json::json!(fault)));
        let chance = fault.probability.map(|probability| (probability, Mutex::new(stream())));
        let id = self.0.rules_added.fetch_add(1, Ordering::Relaxed) + 1;
        self.0.gates.lock().extend(fault.hold.clone());
        let (skip, times) = (fault.skip, fault.times);
        let rule = Rule { id, pattern: fault.pattern()?, ending: fault.ending()?, chance, fault, count: count.clone() };
        self.0.rules.add_counted(Arc::new(rule), skip, times, count);
        Ok(id)
    }

    /// Shows each request of type `R` to `answer`, ahead of the rules. `None` lets the call go on.
    pub fn intercept<R: Rpc>(&self, answer: impl FnMut(R) -> Option<Result<R::Response, Status>> + Send + 'static) {
        let answer = Mutex::new(answer);
        self.0.interceptors.lock().push(Arc::new(move |call| {
            let request = (call.method == R::METHOD).then(|| call.request.decode().ok())??;
            Some(answer.lock()(request)?.map(|response| response.encode_to_vec().into()))
        }));
    }

    /// The rules that are not used up, by ID, with `skip` and `times` counted down to what is left.
    pub fn list(&self) -> Vec<(u64, Fault)> {
        let left = |(rule, skip, times): (Arc<Rule>, u32, Times)| {
            (rule.id, Fault { skip: (skip > 0).then_some(skip), times: Some(times), ..rule.fault.clone() })
        };
        self.0.rules.list().into_iter().map(left).collect()
    }

    /// Removes one rule, and says whether it was still there.
    pub fn remove(&self, id: u64) -> bool {
        self.0.rules.remove(|rule| rule.id == id)
    }

    /// Removes every rule and closure. Calls that are already held stay held.
    pub fn clear(&self) {
        self.0.rules.clear();
        self.0.interceptors.lock().clear();
    }

    /// Starts again as if no rule had ever been added.
    pub(crate) fn reset(&self) {
        self.clear();
        self.0.gates.lock().clear();
        self.0.rules_added.store(0, Ordering::Relaxed);
    }

    /// The gates that rules have named.
    pub(crate) fn gates(&self) -> BTreeSet<String> {
        self.0.gates.lock().clone()
    }

    /// Whether a call is under way, and its caller has left.
    pub(crate) fn is_abandoned(&self, id: u64) -> bool {
        self.0.callers.lock().get(&id).is_some_and(|caller| caller.strong_count() == 0)
    }

    /// The layer for one process of the driver, on `node`.
    pub fn layer(&self, node: &str) -> FaultLayer {
        self.layer_of(None, node)
    }

    /// The same for a scenario's further driver, whose name its calls carry.
    #[doc(hidden)]
    pub fn layer_of(&self, driver: Option<Arc<str>>, node: &str) -> FaultLayer {
        FaultLayer::new(self.clone(), driver, node)
    }

    /// The name of the volume with this ID, as far as it is known.
    pub(crate) fn name_of(&self, id: &str) -> String {
        (self.0.names)(id).unwrap_or_else(|| self.0.sim.name_of(id))
    }

    /// Whether `volume` is the ID or the name of the volume `id`.
    pub(crate) fn names(&self, volume: &str, id: Option<&str>) -> bool {
        id.is_some_and(|id| id == volume || self.name_of(id) == volume)
    }

    fn intercepted(&self, call: &Call) -> Option<Result<Bytes, Status>> {
        // A copy, so that a closure may add or clear rules.
        let interceptors = self.0.interceptors.lock().clone();
        interceptors.iter().find_map(|answer| answer(call))
    }

    fn take(&self, call: &Call) -> Option<Arc<Rule>> {
        const STEPS: u64 = 1 << 53;
        let driver = call.driver.as_deref().or(self.0.first_driver.get().map(String::as_str));
        self.0.rules.take(|rule| {
            rule.fault.call == call.method
                && rule.fault.driver.as_deref().is_none_or(|wanted| driver == Some(wanted))
                && self.0.sim.admits(rule.fault.node.as_deref(), Some(&call.node))
                && rule.fault.volume.as_ref().is_none_or(|volume| self.names(volume, call.volume.as_deref()))
                && rule.pattern.as_ref().is_none_or(|pattern| pattern.are_in(&call.request))
                && rule
                    .chance
                    .as_ref()
                    .is_none_or(|(p, rng)| (rng.lock().pick(0..=STEPS - 1) as f64) < p * STEPS as f64)
        })
    }
}
