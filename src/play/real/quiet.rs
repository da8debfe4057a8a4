//! When nothing more will happen in a real cluster.
//!
//! That is when no call is open, nothing new has happened for a while, and whatever had failed before the last new
//! thing has had its next try. A failure that only repeats itself is nothing new, so a stuck cluster is quiet too.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use csilab_cluster::SidecarSettings;
use csilab_proto::{Code, Method};
use csilab_sim::trace::{Actor, Call, Entry, Record, Trace};

use crate::scenario::SidecarFlags;

/// Longer than the periods of the PV controller and the pod collector.
const LULL: Duration = Duration::from_secs(30);
/// Before 1.27 a pod's deletion does not end its wait for volumes, which fails in silence after 123 s.
const OLD_KUBELETS_LULL: Duration = Duration::from_secs(135);
/// What has failed this soon after something new may not have seen it yet.
const REACTION: Duration = Duration::from_secs(3);
/// The provisioner's after an error that it takes for infeasible. No flag shortens it.
const INFEASIBLE_PAUSE: Duration = Duration::from_secs(300);
/// Of one wait, unless flags slow the sidecars down.
const LIMIT: Duration = Duration::from_secs(600);

pub(super) struct Quiet {
    start: Duration,
    lull: Duration,
    limit: Duration,
    longest_back_off: Duration,
    records_read: usize,
    last_news: Duration,
    /// What has happened since the start.
    seen: BTreeSet<String>,
    /// By their IDs.
    open_calls: BTreeMap<u64, Arc<Call>>,
    /// For what is failing: when it last failed, and when it will have been tried again.
    retries: BTreeMap<String, (Duration, Duration)>,
}

impl Quiet {
    pub fn new(start: Duration, kubelet_minor: u32, flags: &[SidecarFlags]) -> Quiet {
        let lull = if kubelet_minor < 27 { OLD_KUBELETS_LULL } else { LULL };
        let sidecars: Vec<_> =
            flags.iter().flat_map(|flags| SidecarSettings::SIDECARS.map(|it| flags.settings(it))).collect();
        // Nothing that has happened foretells a first retry, or a bid for a claim.
        let unforetold =
            |it: &SidecarSettings| it.first_retry + if it.on_each_node { it.first_bid } else { Duration::ZERO };
        let lull = sidecars.iter().map(|it| unforetold(it) + REACTION).fold(lull, Duration::max);
        let longest_back_off = sidecars.iter().map(|it| it.longest_retry).fold(INFEASIBLE_PAUSE, Duration::max);
        let extra_silence = flags.iter().map(SidecarFlags::extra_silence).max().unwrap_or_default();
        let (limit, (seen, open_calls, retries)) = (LIMIT + extra_silence * 2, Default::default());
        Quiet { start, lull, limit, longest_back_off, records_read: 0, last_news: start, seen, open_calls, retries }
    }

    pub fn has_run_out(&self, now: Duration) -> bool {
        now > self.start + self.limit
    }

    pub fn is_busy(&mut self, trace: &Trace) -> bool {
        for entry in trace.entries(self.records_read) {
            self.records_read += 1;
            self.read(&entry);
        }
        let owed = self.retries.values().filter(|(failed, _)| *failed < self.last_news + REACTION);
        let end = owed.map(|(_, retried)| *retried).fold(self.last_news + self.lull, Duration::max);
        !self.open_calls.is_empty() || trace.now() < end
    }

    fn read(&mut self, entry: &Entry) {
        let (subject, failure) = match &entry.record {
            Record::Call(call) => return drop(self.open_calls.insert(call.id, call.clone())),
            // A killed driver answers nothing.
            Record::Process { node, name: Actor::Driver, running: false } => {
                return self
                    .open_calls
                    .retain(|_, call| call.node != *node || call.driver.as_deref() != entry.driver());
            }
            Record::Reply(reply) => {
                self.open_calls.remove(&reply.call.id);
                let subject = format!("{} {:?} {}", reply.call.method, reply.call.volume, reply.call.node);
                (subject, (reply.code != Code::OK).then(|| reply.code.to_string()))
            }
            Record::Operation(failed) => (format!("{} {}", failed.volume, failed.node), Some(failed.phase.into())),
            Record::Event(event) | Record::DroppedEvent(event) => {
                let is_failure = event.reason.starts_with("Failed") || event.reason == "BackOff";
                (format!("{} {}", event.pod, event.reason), is_failure.then(String::new))
            }
            Record::ClaimEvent { claim: name, reason, .. } | Record::SnapshotEvent { snapshot: name, reason, .. } => {
                (format!("{name} {reason}"), (reason.contains("Failed") || reason.contains("Error")).then(String::new))
            }
            Record::Container { uid, running, .. } => (format!("{uid} {:?} {running}", entry.container()), None),
            Record::Pod { uid, .. } => (uid.clone(), None),
            Record::Mount { path, .. } | Record::Unmount { path, .. } => (path.clone(), None),
            _ => return,
        };
        if entry.t >= self.start && self.seen.insert(format!("{subject} {failure:?}")) {
            self.last_news = entry.t;
        }
        let before = self.retries.remove(&subject);
        if failure.is_some() {
            let wait = if is_infeasible(entry) {
                self.longest_back_off
            } else {
                before.map_or(Duration::ZERO, |it| entry.t - it.0)
            };
            self.retries.insert(subject, (entry.t, entry.t + (wait * 2).min(self.longest_back_off) + REACTION));
        }
    }
}

fn is_infeasible(entry: &Entry) -> bool {
    matches!(&entry.record, Record::Reply(it) if it.call.method == Method::CreateVolume && it.code.0 == tonic::Code::InvalidArgument)
}

#[cfg(test)]
mod tests {
    use csilab_sim::Sim;
    use csilab_sim::trace::{Operation, Phase};

    use super::*;

    /// An unmount fails at each of these seconds, and settling begins at `start`. Gives the second at which it is quiet.
    async fn quiet_at(start: u64, failures: &[u64]) -> u64 {
        let (sim, mut quiet) =
            (Sim::new(0, []), Quiet::new(Duration::from_secs(start), 34, &[SidecarFlags::default()]));
        sim.trace().start();
        for second in 0.. {
            if failures.contains(&second) {
                let failure = Operation::in_phase("node-1".into(), "data".into(), Phase::TearDown, String::new());
                sim.trace().record(Record::Operation(failure));
            }
            if second >= start && !quiet.is_busy(sim.trace()) {
                return second;
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        unreachable!()
    }

    #[tokio::test(start_paused = true)]
    async fn it_waits_for_a_retry_that_is_owed_but_not_for_a_failure_that_repeats_itself() {
        assert_eq!(quiet_at(10, &[]).await, 40);
        assert_eq!(quiet_at(0, &[0, 1, 3, 7, 15, 31, 63]).await, 30);
        // The back-off has grown to 64 s when settling begins.
        assert_eq!(quiet_at(70, &[0, 1, 3, 7, 15, 31, 63]).await, 130);
    }
}
