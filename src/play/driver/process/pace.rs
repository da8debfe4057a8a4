//! When virtual time may skip ahead, with a driver that lives in real time.
//!
//! It runs at wall speed while the driver starts or has a call, and while its [`Backlog`] is owed time.

#![allow(clippy::disallowed_types, reason = "another process works in real time")]

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use csilab_proto::Method;
use csilab_sim::{Clock, Signal, Sim};
use parking_lot::Mutex;

use super::backlog::Backlog;

const SLICE: Duration = Duration::from_micros(150);
/// For a driver that has been silent this long, a slice is longer.
const LULL: Duration = Duration::from_millis(50);
const LONG_SLICE: Duration = Duration::from_millis(2);
/// While a fault holds a helper, calls that stay silent this long are taken to be waiting for it.
const PRESUMED_BLOCKED: Duration = Duration::from_millis(400);
/// How long before a caller's time-out the clock stops, to let real time catch up.
const MARGIN: Duration = Duration::from_millis(5);
/// A gRPC library ends a stuck handler's call at its deadline, so such a driver hangs with no call that is overdue.
const LONGEST_OVERRUN: Duration = Duration::from_secs(120);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Activity {
    /// A process of this description is starting.
    Starting(String),
    /// A `setUp` or `tearDown` of this description is running.
    Script(String),
    /// A companion of this description does not listen yet.
    Companion(String),
    Call(Method),
    HeldHelper,
}

#[derive(Clone)]
pub(super) struct Pace {
    state: Arc<Mutex<State>>,
    changes: Signal,
    /// On a real cluster all time is real, and there is nothing to hold back.
    has_virtual_time: bool,
}

struct State {
    clock: Clock,
    activities: BTreeMap<u64, (Activity, Instant)>,
    /// Of the activities that are calls: the deadline that the driver was given, and the caller's in virtual time.
    deadlines: BTreeMap<u64, (Instant, Option<Duration>)>,
    begun: u64,
    last_change: Instant,
    backlog: Backlog,
}

/// How virtual time passes.
enum Speed {
    Wall,
    Stopped,
    /// It skips, but not beyond this moment.
    Free(Option<Duration>),
}

/// An activity goes on until this is dropped.
pub(super) struct Ongoing(Pace, u64);

impl Drop for Ongoing {
    fn drop(&mut self) {
        let (mut state, now) = (self.0.state.lock(), Instant::now());
        state.last_change = now;
        let is_late = state.deadlines.remove(&self.1).is_some_and(|(deadline, _)| now >= deadline);
        match state.activities.remove(&self.1) {
            // The time that a fault cost a call is not the driver's.
            Some((Activity::HeldHelper, _)) => state.activities.values_mut().for_each(|(_, since)| *since = now),
            Some((Activity::Call(method), since)) if is_late && !state.holds_a_helper() => {
                state.backlog.note_overrun(method, since)
            }
            Some((Activity::Call(method), _)) => state.backlog.forget_overruns(method),
            _ => {}
        }
        self.0.changes.notify();
    }
}

impl Pace {
    pub fn new(sim: &Sim, grace: Duration, has_virtual_time: bool) -> Pace {
        let (changes, backlog, (activities, deadlines)) =
            (Signal::default(), Backlog::new(sim, grace), Default::default());
        changes.follow(sim.trace().changes());
        let state = State { clock: sim.clock(), activities, deadlines, begun: 0, last_change: Instant::now(), backlog };
        Pace { state: Arc::new(Mutex::new(state)), changes, has_virtual_time }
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

    /// The driver has been told of `timeout`, and the caller waits for `left` of virtual time.
    pub fn begin_call(&self, method: Method, timeout: Duration, left: Option<Duration>) -> Ongoing {
        let (call, mut state) = (self.begin(Activity::Call(method)), self.state.lock());
        let gives_up = left.map(|left| state.clock.now() + left);
        state.deadlines.insert(call.1, (Instant::now() + timeout, gives_up));
        call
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
        let overruns = |activity: &Activity| match activity {
            Activity::Call(method) => state.backlog.overrunning_for(*method) > limit(activity).max(LONGEST_OVERRUN),
            _ => false,
        };
        let late = state.activities.values().find(|(it, since)| since.elapsed() > limit(it) || overruns(it));
        late.filter(|_| !state.holds_a_helper()).map(|(activity, _)| activity.clone())
    }

    /// See [`Backlog::overtime`].
    pub fn overtime(&self, limit: Duration) -> Option<Duration> {
        let time = self.has_virtual_time.then(|| self.state.lock().backlog.overtime(limit)).flatten();
        self.changes.notify();
        time
    }

    /// Keeps the runtime from falling idle, and so from skipping, whenever the driver may be working.
    ///
    /// `look` runs in each slice of real time.
    pub async fn run(self, mut look: impl FnMut()) {
        let clock = self.state.lock().clock;
        loop {
            if !self.has_virtual_time {
                look();
                tokio::time::sleep(LONG_SLICE * 5).await;
                continue;
            }
            let (watch, start) = (self.changes.watch(), Instant::now());
            let speed = self.state.lock().speed();
            if let Speed::Free(until) = speed {
                watch.changed_or(clock.until(until)).await;
                continue;
            }
            // An answer and the kubelet's report of it belong to one instant, so whatever can run goes first.
            tokio::task::yield_now().await;
            if watch.has_changed() {
                continue;
            }
            look();
            let is_quiet = self.state.lock().last_change.elapsed() > LULL;
            std::thread::sleep(if is_quiet { LONG_SLICE } else { SLICE });
            tokio::time::advance(if let Speed::Wall = speed { start.elapsed() } else { Duration::ZERO }).await;
        }
    }
}

impl State {
    fn holds_a_helper(&self) -> bool {
        self.activities.values().any(|(activity, _)| *activity == Activity::HeldHelper)
    }

    fn speed(&mut self) -> Speed {
        let is_busy = self.backlog.is_busy() || !self.activities.is_empty();
        if !self.holds_a_helper() {
            return if is_busy { Speed::Wall } else { Speed::Free(None) };
        }
        // A driver may rely on its deadline to end a stalled helper, so no caller gives up before that has passed.
        let pending = self.deadlines.values().filter(|(deadline, _)| deadline.elapsed() < PRESUMED_BLOCKED);
        let stop = pending.filter_map(|(_, gives_up)| Some(gives_up.as_ref()?.saturating_sub(MARGIN))).min();
        let is_starting = |(it, _): &(Activity, _)| matches!(it, Activity::Starting(_) | Activity::Script(_));
        if stop.is_some_and(|stop| stop <= self.clock.now()) {
            Speed::Stopped
        } else if self.activities.values().any(is_starting) || self.last_change.elapsed() < PRESUMED_BLOCKED {
            Speed::Wall
        } else {
            Speed::Free(stop)
        }
    }
}
