//! When virtual time may skip ahead, with a driver that lives in real time.
//!
//! It runs at wall speed while the driver starts or has a call, and for a grace period after an error of its own.

#![allow(clippy::disallowed_types, reason = "another process works in real time")]

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use csilab_proto::{Code, Method};
use csilab_sim::trace::Record;
use csilab_sim::{Signal, Sim};
use parking_lot::Mutex;

const SLICE: Duration = Duration::from_micros(150);
/// While a fault holds a helper, calls that stay silent this long are taken to be waiting for it.
const PRESUMED_BLOCKED: Duration = Duration::from_millis(400);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Activity {
    /// A process of this description is starting.
    Starting(String),
    /// A `setUp` or `tearDown` of this description is running.
    Script(String),
    Call(Method),
    HeldHelper,
}

#[derive(Clone)]
pub(super) struct Pace {
    state: Arc<Mutex<State>>,
    changes: Signal,
}

struct State {
    activities: BTreeMap<u64, (Activity, Instant)>,
    begun: u64,
    last_change: Instant,
    /// Calls that the driver has failed and not yet served. Only the first failure of each earns a grace period.
    failing: BTreeSet<(Method, Option<String>)>,
    grace_until: Instant,
    records_seen: usize,
}

/// An activity goes on until this is dropped.
pub(super) struct Ongoing(Pace, u64);

impl Drop for Ongoing {
    fn drop(&mut self) {
        let (mut state, now) = (self.0.state.lock(), Instant::now());
        state.last_change = now;
        if state.activities.remove(&self.1).is_some_and(|(activity, _)| activity == Activity::HeldHelper) {
            // The time that a fault cost a call is not the driver's.
            state.activities.values_mut().for_each(|(_, since)| *since = now);
        }
        self.0.changes.notify();
    }
}

impl Pace {
    pub fn new(sim: &Sim) -> Pace {
        let (now, changes) = (Instant::now(), Signal::default());
        changes.follow(sim.trace().changes());
        let (activities, failing) = Default::default();
        let state = State { activities, begun: 0, last_change: now, failing, grace_until: now, records_seen: 0 };
        Pace { state: Arc::new(Mutex::new(state)), changes }
    }

    pub fn begin(&self, activity: Activity) -> Ongoing {
        let mut state = self.state.lock();
        state.begun += 1;
        let (id, now) = (state.begun, Instant::now());
        state.activities.insert(id, (activity, now));
        state.last_change = now;
        self.changes.notify();
        Ongoing(self.clone(), id)
    }

    /// Stops waiting for anything that has begun.
    pub fn forget_calls(&self) {
        self.state.lock().activities.clear();
    }

    pub fn is_serving(&self, method: Method) -> bool {
        self.state.lock().activities.values().any(|(activity, _)| *activity == Activity::Call(method))
    }

    /// An activity that has taken longer than `limit` allows it, while no fault was to blame.
    pub fn overdue(&self, limit: impl Fn(&Activity) -> Duration) -> Option<Activity> {
        let state = self.state.lock();
        let late = state.activities.values().find(|(activity, since)| since.elapsed() > limit(activity));
        late.filter(|_| !state.holds_a_helper()).map(|(activity, _)| activity.clone())
    }

    /// Keeps the runtime from falling idle, and so from skipping, whenever the driver may be working.
    ///
    /// `look` runs in each slice of real time.
    pub async fn run(self, sim: Sim, grace: Duration, mut look: impl FnMut()) {
        loop {
            let watch = self.changes.watch();
            if !self.state.lock().must_wait(&sim, grace) {
                watch.changed().await;
                continue;
            }
            let start = Instant::now();
            look();
            std::thread::sleep(SLICE);
            tokio::time::advance(start.elapsed()).await;
        }
    }
}

impl State {
    fn holds_a_helper(&self) -> bool {
        self.activities.values().any(|(activity, _)| *activity == Activity::HeldHelper)
    }

    fn must_wait(&mut self, sim: &Sim, grace: Duration) -> bool {
        for entry in sim.trace().entries(self.records_seen) {
            self.records_seen += 1;
            let Record::Work(work) = &entry.record else { continue };
            let call = (work.call.method, work.call.volume.clone());
            if work.code == Code::OK && self.failing.remove(&call) && self.failing.is_empty() {
                self.grace_until = Instant::now();
            } else if work.code != Code::OK && self.failing.insert(call) {
                self.grace_until = Instant::now() + grace;
            }
        }
        let is_starting = self
            .activities
            .values()
            .any(|(activity, _)| matches!(activity, Activity::Starting(_) | Activity::Script(_)));
        match self.holds_a_helper() {
            true => is_starting || self.last_change.elapsed() < PRESUMED_BLOCKED,
            false => !self.activities.is_empty() || Instant::now() < self.grace_until,
        }
    }
}
