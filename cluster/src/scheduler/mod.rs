//! A scheduler that knows only what matters to volumes: topology, attach limits, `ReadWriteOncePod`, cordons and taints.

mod filter;
mod given_node;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use csilab_sim::{Rng, Ticker, time};
pub(crate) use given_node::schedule;

use self::filter::Snapshot;
use crate::objects::{PersistentVolumeClaim, Pod};
use crate::{Client, EventRecorder, names};

/// How often it looks whether the claims of a pod that it has placed are bound.
const BINDING_POLL: Duration = Duration::from_secs(1);
const BINDING_TIMEOUT: Duration = Duration::from_secs(600);
const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const LONGEST_BACKOFF: Duration = Duration::from_secs(10);

/// Faults pass its client by, and each object has just been read, so no write can fail.
struct Scheduler {
    client: Client,
    events: EventRecorder,
    rng: Rng,
    /// By pod UID.
    queue: BTreeMap<String, Queued>,
}

#[derive(Default)]
struct Queued {
    since: Duration,
    /// Why it last found no node.
    refusal: String,
    /// The node that is kept for it while its claims are provisioned.
    reserved: Option<Reservation>,
    failed_bindings: u32,
    backs_off_until: Duration,
}

struct Reservation {
    node: String,
    polls: Ticker,
    /// The poll that will see what has happened, if anything has.
    due: Option<Duration>,
    deadline: Duration,
}

pub(crate) fn start(client: Client) {
    let (events, rng, clock) = (EventRecorder::new(client.sim()), client.sim().rng("scheduler"), client.sim().clock());
    let mut scheduler = Scheduler { client: client.clone(), events, rng, queue: BTreeMap::new() };
    client.tasks().clone().spawn(async move {
        loop {
            time::sleep(scheduler.rng.latency(10, 2..=40)).await;
            let watch = client.changes().watch();
            let wake_at = scheduler.pass(clock.now());
            watch.changed_or(clock.until(wake_at)).await;
        }
    });
}

impl Scheduler {
    /// Returns when it next has work though nothing changes.
    fn pass(&mut self, now: Duration) -> Option<Duration> {
        let mut waiting = self.client.list::<Pod>().unwrap_or_default();
        waiting.retain(|pod| pod.is_scheduled && pod.node.is_empty() && !pod.meta.deleting);
        let mut before = std::mem::take(&mut self.queue);
        for pod in &waiting {
            let queued = before.remove(&pod.meta.uid).unwrap_or(Queued { since: now, ..Queued::default() });
            self.queue.insert(pod.meta.uid.clone(), queued);
        }
        waiting.sort_by_key(|pod| self.queue[&pod.meta.uid].since);
        let reserved = waiting
            .iter()
            .filter_map(|pod| Some((pod.clone(), self.queue[&pod.meta.uid].reserved.as_ref()?.node.clone())));
        let mut snapshot = (!waiting.is_empty()).then(|| Snapshot::new(&self.client, reserved))?;
        let mut wake_at = Vec::new();
        for pod in waiting {
            let mut queued = self.queue.remove(&pod.meta.uid).unwrap_or_default();
            if queued.reserved.is_none() && now >= queued.backs_off_until {
                self.place(&pod, &mut queued, &mut snapshot, now);
            } else {
                self.follow_binding(&pod, &mut queued, now);
            }
            wake_at.extend(queued.reserved.as_ref().map(|it| it.due.unwrap_or(it.deadline)));
            wake_at.extend(Some(queued.backs_off_until).filter(|until| *until > now));
            self.queue.insert(pod.meta.uid.clone(), queued);
        }
        wake_at.into_iter().min()
    }

    fn place(&mut self, pod: &Arc<Pod>, queued: &mut Queued, snapshot: &mut Snapshot, now: Duration) {
        let mut nodes = match snapshot.feasible_nodes(pod) {
            Ok(nodes) => nodes,
            Err(refusal) if refusal == queued.refusal => return,
            Err(refusal) => {
                self.events.warning(pod, "FailedScheduling", &refusal);
                return queued.refusal = refusal;
            }
        };
        // The real one breaks a tie at random. Seed 0 takes the first by name.
        self.rng.shuffle(&mut nodes);
        let Some(node) = nodes.into_iter().min_by_key(|node| snapshot.crowding(pod, node)) else { return };
        snapshot.assume(pod.clone(), &node);
        queued.refusal.clear();
        let unbound: Vec<_> = self.claims(pod).into_iter().flatten().filter(|claim| claim.volume.is_none()).collect();
        if unbound.is_empty() {
            return self.bind(pod, &node);
        }
        for claim in unbound {
            self.client
                .update(&claim.meta.name, |claim: &mut PersistentVolumeClaim| claim.selected_node = Some(node.clone()))
                .ok();
        }
        let polls = self.client.sim().clock().ticker(BINDING_POLL, BINDING_POLL);
        queued.reserved = Some(Reservation { node, polls, due: None, deadline: now + BINDING_TIMEOUT });
    }

    fn follow_binding(&mut self, pod: &Pod, queued: &mut Queued, now: Duration) {
        let Some(reserved) = &mut queued.reserved else { return };
        let claims = self.claims(pod);
        let is_given_up = |claim: &&Arc<PersistentVolumeClaim>| {
            claim.volume.is_none() && claim.selected_node.as_ref() != Some(&reserved.node)
        };
        let outcome = match claims.iter().flatten().find(is_given_up) {
            _ if claims.contains(&None) => Err("a claim has been deleted".into()),
            Some(claim) => Err(format!("provisioning failed for PVC {:?}", names::split(&claim.meta.name).1)),
            None if claims.iter().flatten().all(|claim| claim.volume.is_some()) => {
                filter::check_bound(&self.client, pod, &reserved.node)
            }
            None if now >= reserved.deadline => Err("context deadline exceeded".into()),
            None => return reserved.due = None,
        };
        if now < reserved.deadline && now < *reserved.due.get_or_insert(reserved.polls.after(now)) {
            return;
        }
        match outcome {
            Ok(()) => self.bind(pod, &reserved.node),
            Err(cause) => {
                let message = format!("running PreBind plugin \"VolumeBinding\": binding volumes: {cause}");
                self.events.warning(pod, "FailedScheduling", &message);
                queued.backs_off_until =
                    now + LONGEST_BACKOFF.min(FIRST_BACKOFF * (1 << queued.failed_bindings.min(4)));
                queued.failed_bindings += 1;
            }
        }
        queued.reserved = None;
    }

    fn claims(&self, pod: &Pod) -> Vec<Option<Arc<PersistentVolumeClaim>>> {
        pod.claims().map(|name| self.client.get(name).ok()).collect()
    }

    fn bind(&self, pod: &Pod, node: &str) {
        self.client
            .update(&pod.meta.name, |pod: &mut Pod| (pod.node, pod.awaits_scheduler) = (node.into(), false))
            .ok();
        self.events.normal(
            pod,
            "Scheduled",
            &format!("Successfully assigned {} to {node}", names::qualified(&pod.meta.name)),
        );
    }
}
