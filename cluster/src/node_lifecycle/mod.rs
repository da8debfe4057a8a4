//! The node lifecycle controller, taint eviction and the pod garbage collector.

mod eviction;
mod pod_gc;

use std::time::Duration;

use csilab_sim::trace::Record;
use csilab_sim::{Behaviour, Signal};

use self::eviction::Eviction;
use self::pod_gc::PodGc;
use crate::Client;
use crate::objects::{CsiNode, Lease, Node, Pod};

const MONITOR_PERIOD: Duration = Duration::from_secs(5);
const GRACE_PERIOD: Duration = Duration::from_secs(50);
const OLD_GRACE_PERIOD: Duration = Duration::from_secs(40);

/// Faults pass this client by, and the caches are current, so no write can fail.
pub(crate) fn start(client: Client) {
    let (leases, nodes) = (client.informer::<Lease>(Duration::ZERO), client.informer::<Node>(Duration::ZERO));
    let (clock, mut rng, work) = (client.sim().clock(), client.sim().rng("node lifecycle"), Signal::default());
    let (started, monitor) = (clock.now(), clock.ticker(Duration::ZERO, MONITOR_PERIOD));
    let (mut eviction, mut collector) = (Eviction::new(&client), PodGc::new(&client));
    let grace = if client.sim().behaves(Behaviour::LongerNodeGrace) { GRACE_PERIOD } else { OLD_GRACE_PERIOD };
    // The last renewal came up to ten seconds before the kubelet stopped.
    let grace = grace - rng.latency(5000, 0..=10_000);
    work.follow(leases.changes());
    work.follow(nodes.changes());
    client.tasks().clone().spawn(async move {
        loop {
            // Here a Lease outlives its Node, and so tells that there was one.
            let is_deleted = |lease: &Lease| nodes.get(&lease.meta.name).is_none();
            // Pods matter only on a node that is in trouble.
            let has_trouble =
                nodes.find(|node| node.out_of_service || node.not_ready).is_some() || leases.find(is_deleted).is_some();
            let (watch, now, mut due) =
                (if has_trouble { client.changes() } else { &work }.watch(), clock.now(), Vec::new());
            let mut has_marked = false;
            for node in nodes.list() {
                let name = &node.meta.name;
                let lapsed = leases.get(name).and_then(|lease| lease.lapsed_at).filter(|_| !node.not_ready);
                match lapsed.map(|at| monitor.after(at.max(started) + grace)) {
                    Some(at) if at <= now => {
                        client.update(name, |node: &mut Node| node.not_ready = true).ok();
                        client.sim().trace().record(Record::Readiness { node: name.clone(), ready: false });
                        has_marked = true;
                    }
                    later => due.extend(later),
                }
            }
            let mut pods = if has_trouble { client.list::<Pod>().unwrap_or_default() } else { Vec::new() };
            pods.retain(|pod| !pod.awaits_scheduler);
            // The round that has just marked a node may taint it too.
            let taints_at =
                if has_marked && client.sim().behaves(Behaviour::TaintAtOnce) { now } else { monitor.after(now) };
            due.extend(eviction.pass(&nodes.list(), &pods, taints_at));
            due.extend(collector.pass(&nodes, &pods));
            // The garbage collector's part.
            for lease in leases.list().iter().filter(|lease| has_trouble && is_deleted(lease)) {
                client.delete::<CsiNode>(&lease.meta.name).ok();
            }
            watch.changed_or(clock.until(due.into_iter().min())).await;
        }
    });
}
