//! The calls that a real driver has answered but not finished, and the real time that they earn it.

#![allow(clippy::disallowed_types, reason = "another process works in real time")]

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use csilab_proto::csi::CreateSnapshotResponse;
use csilab_proto::{Code, Method};
use csilab_sim::Sim;
use csilab_sim::trace::{Record, Work};

/// The real time that work in the background may take, unless the grace period is longer.
const PATIENCE: Duration = Duration::from_secs(60);
/// Whoever repeats a call does so within this much virtual time.
const LONGEST_BACK_OFF: Duration = Duration::from_secs(310);
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);

pub(super) struct Backlog {
    sim: Sim,
    grace: Duration,
    records_seen: usize,
    /// By method and volume.
    unfinished: BTreeMap<(Method, Option<String>), Unfinished>,
    /// When work in the background last came to its end, in virtual time.
    finished_at: Option<Duration>,
    /// For a method whose calls run past their deadlines one after another: when the first began.
    overrunning: BTreeMap<Method, Instant>,
    busy_until: Instant,
}

#[derive(Clone, Copy)]
struct Unfinished {
    since: Instant,
    /// In virtual time.
    last_answer: Duration,
    is_in_progress: bool,
}

fn is_finished(work: &Work) -> bool {
    let reply = work.response.as_ref().filter(|_| work.call.method == Method::CreateSnapshot);
    let snapshot = reply.and_then(|reply| reply.decode::<CreateSnapshotResponse>().ok()?.snapshot);
    work.code == Code::OK && snapshot.is_none_or(|snapshot| snapshot.ready_to_use)
}

/// Whether an unfinished answer means that the driver works on.
fn is_in_progress(code: Code, before: Option<Unfinished>) -> bool {
    match code.0 {
        tonic::Code::Ok => true,
        tonic::Code::ResourceExhausted => false,
        // After a final error nothing is pending, so this is a lock that was never released.
        tonic::Code::Aborted => before.is_none_or(|before| before.is_in_progress),
        _ => !code.is_final(),
    }
}

impl Backlog {
    pub fn new(sim: &Sim, grace: Duration) -> Backlog {
        let (sim, (unfinished, overrunning), busy_until) = (sim.clone(), Default::default(), Instant::now());
        Backlog { sim, grace, records_seen: 0, unfinished, finished_at: None, overrunning, busy_until }
    }

    /// Whether the driver is owed real time now.
    pub fn is_busy(&mut self) -> bool {
        self.read_trace();
        Instant::now() < self.busy_until
    }

    /// Takes a call that began at `start`, and had no answer by its deadline.
    pub fn note_overrun(&mut self, method: Method, start: Instant) {
        self.overrunning.entry(method).or_insert(start);
    }

    pub fn forget_overruns(&mut self, method: Method) {
        self.overrunning.remove(&method);
    }

    pub fn overrunning_for(&self, method: Method) -> Duration {
        self.overrunning.get(&method).map(Instant::elapsed).unwrap_or_default()
    }

    /// The virtual time to add to a wait of `limit` that has run out. Some real time passes first.
    ///
    /// Only a wait that would fail pays for this, so a driver that needs no real time is checked in none.
    pub fn overtime(&mut self, limit: Duration) -> Option<Duration> {
        self.read_trace();
        let (now, patience) = (self.sim.trace().now(), PATIENCE.max(self.grace).min(limit));
        let is_retried = |it: &&Unfinished| it.is_in_progress && now.saturating_sub(it.last_answer) < LONGEST_BACK_OFF;
        let youngest = self.unfinished.values().filter(is_retried).map(|it| it.since.elapsed()).min();
        if let Some(age) = youngest.filter(|age| *age < patience) {
            let pause = (age / 4).min(patience / 30).max(SHORTEST_PAUSE);
            self.busy_until = self.busy_until.max(Instant::now() + pause);
            return Some(LONGEST_BACK_OFF + pause);
        }
        // What had to wait for that work has backed off meanwhile, so the wait begins anew.
        Some(self.finished_at?.saturating_add(limit).saturating_sub(now)).filter(|left| !left.is_zero())
    }

    fn read_trace(&mut self) {
        for entry in self.sim.trace().entries(self.records_seen) {
            self.records_seen += 1;
            let Record::Work(work) = &entry.record else { continue };
            let (call, now) = ((work.call.method, work.call.volume.clone()), Instant::now());
            let before = self.unfinished.remove(&call);
            if work.code == Code::OK {
                self.forget_overruns(work.call.method);
            }
            if !is_finished(work) {
                // Only the first such answer earns a grace period.
                if before.is_none() {
                    self.busy_until = now + self.grace;
                }
                let (since, is_in_progress) = (before.map_or(now, |it| it.since), is_in_progress(work.code, before));
                self.unfinished.insert(call, Unfinished { since, last_answer: self.sim.trace().now(), is_in_progress });
            } else if let Some(before) = before {
                self.finished_at = before.is_in_progress.then(|| self.sim.trace().now()).or(self.finished_at);
                if self.unfinished.is_empty() {
                    self.busy_until = now;
                }
            }
        }
    }
}
