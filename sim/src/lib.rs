//! The simulation core of csilab: seeded randomness, virtual time, the trace, releases, bug switches, and [`Host`].
//!
//! One run is one thread with a paused clock, and every choice comes from its seed, so it replays exactly.
//!
//! ```
//! use std::time::Duration;
//! use csilab_sim::Sim;
//!
//! csilab_sim::runtime()?.block_on(async {
//!     let sim = Sim::new(7, []);
//!     let latency = sim.rng("example").latency(100, 50..=150);
//!     tokio::time::sleep(Duration::from_secs(3600) + latency).await;
//!     assert_eq!(sim.clock().now(), Duration::from_secs(3600) + latency);
//! });
//! # Ok::<(), std::io::Error>(())
//! ```

mod behaviour;
mod bug;
mod clock;
#[doc(hidden)]
pub mod executor;
mod gates;
pub mod host;
#[doc(hidden)]
pub mod lock;
mod net;
mod release;
mod rng;
mod rules;
pub mod sandbox;
mod secrets;
mod signal;
mod span;
mod tasks;
#[doc(hidden)]
pub mod time;
mod timers;
pub mod trace;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use behaviour::{Behaviour, Behaviours};
pub use bug::Bug;
pub use clock::{Clock, Ticker, runtime};
pub use gates::Gates;
pub use host::Host;
use lock::Mutex;
pub use net::{Channel, Deadline, Listener, Shortcut, SocketState, Sockets};
pub use release::{Release, UnknownRelease};
pub use rng::Rng;
pub use rules::{RuleCount, Rules, Times};
pub use secrets::{Leak, Secrets};
pub use signal::{Signal, Watch};
pub use span::{Span, SpanError};
pub use tasks::Tasks;
pub use trace::Trace;

/// What all the parts of one run share. Clones are handles to the same run.
#[derive(Clone)]
pub struct Sim(Arc<Shared>);

struct Shared {
    seed: u64,
    behaviours: Behaviours,
    bugs: BTreeSet<Bug>,
    clock: Clock,
    trace: Trace,
    gates: Gates,
    aliases: Mutex<BTreeMap<String, String>>,
}

impl Sim {
    /// Starts a run of the default release. Call it inside the run's [`runtime`], whose clock it reads.
    pub fn new(seed: u64, bugs: impl IntoIterator<Item = Bug>) -> Sim {
        Sim::with_behaviours(seed, bugs, Release::default().behaviours())
    }

    /// The same, for a Kubernetes that has these behaviours.
    pub fn with_behaviours(seed: u64, bugs: impl IntoIterator<Item = Bug>, behaviours: Behaviours) -> Sim {
        let (clock, bugs) = (Clock::start(), bugs.into_iter().collect());
        let (trace, gates) = (Trace::new(clock), Gates::default());
        Sim(Arc::new(Shared { seed, behaviours, bugs, clock, trace, gates, aliases: Mutex::default() }))
    }

    /// The random stream of that name. Streams are independent, so one component's draws do not disturb another's.
    pub fn rng(&self, stream: &str) -> Rng {
        Rng::new(self.0.seed, stream)
    }

    /// Whether an old behaviour is switched back on.
    pub fn has(&self, bug: Bug) -> bool {
        self.0.bugs.contains(&bug)
    }

    /// Whether this run's Kubernetes behaves so.
    pub fn behaves(&self, behaviour: Behaviour) -> bool {
        self.0.behaviours.has(behaviour)
    }

    /// The run's clock.
    pub fn clock(&self) -> Clock {
        self.0.clock
    }

    /// The run's trace.
    pub fn trace(&self) -> &Trace {
        &self.0.trace
    }

    /// The gates at which faults and pauses hold things.
    pub fn gates(&self) -> &Gates {
        &self.0.gates
    }

    /// Lets rules say `name` for a generated identifier, such as a volume handle or a PV's name.
    pub fn alias(&self, id: &str, name: &str) {
        self.0.aliases.lock().insert(id.into(), name.into());
    }

    /// The [alias](Sim::alias) of `id`, or `id` itself.
    pub fn name_of(&self, id: &str) -> String {
        self.0.aliases.lock().get(id).map_or(id, String::as_str).into()
    }

    /// Whether a rule's optional filter admits `id`, by the identifier itself or by its alias.
    pub fn admits(&self, filter: Option<&str>, id: Option<&str>) -> bool {
        filter.is_none_or(|name| id.is_some_and(|id| id == name || self.name_of(id) == name))
    }
}
