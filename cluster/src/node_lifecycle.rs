//! The node lifecycle controller, taint eviction and the pod garbage collector.

use std::time::Duration;

use csilab_sim::trace::Record;
use csilab_sim::{Behaviour, Signal};

use crate::Client;
use crate::objects::{Lease, Node, Pod};

const MONITOR_PERIOD: Duration = Duration::from_secs(5);
const GRACE_PERIOD: Duration = Duration::from_secs(50);
const OLD_GRACE_PERIOD: Duration = Duration::from_secs(40);
const COLLECTION_PERIOD: Duration = Duration::from_secs(20);

pub(crate) fn start(client: Client) {
    let (leases, nodes) = (client.informer::<Lease>(Duration::ZERO), client.informer::<Node>(Duration::ZERO));
    let (clock, mut rng, work) = (client.sim().clock(), client.sim().rng("node lifecycle"), Signal::default());
    let (started, monitor) = (clock.now(), clock.ticker(Duration::ZERO, MONITOR_PERIOD));
    let collector = clock.ticker(Duration::ZERO, COLLECTION_PERIOD);
    let grace = if client.sim().behaves(Behaviour::LongerNodeGrace) { GRACE_PERIOD } else { OLD_GRACE_PERIOD };
    // The last renewal came up to ten seconds before the kubelet stopped.
    let grace = grace - rng.latency(5000, 0..=10_000);
    work.follow(leases.changes());
    work.follow(nodes.changes());
    client.tasks().clone().spawn(async move {
        let mut collect_at = None;
        loop {
            // Pods matter only on a tainted node.
            let is_tainted = nodes.find(|node| node.out_of_service).is_some();
            let (watch, now, mut due) =
                (if is_tainted { client.changes() } else { &work }.watch(), clock.now(), Vec::new());
            let collects = collect_at.take_if(|at| *at <= now).is_some();
            // Faults pass this client by, and the caches are current, so no write can fail.
            for node in nodes.list() {
                let name = &node.meta.name;
                let lapsed = leases.get(name).and_then(|lease| lease.lapsed_at).filter(|_| !node.not_ready);
                match lapsed.map(|at| monitor.after(at.max(started) + grace)) {
                    Some(at) if at <= now => {
                        client.update(name, |node: &mut Node| node.not_ready = true).ok();
                        client.sim().trace().record(Record::Readiness { node: name.clone(), ready: false });
                    }
                    later => due.extend(later),
                }
                if node.out_of_service && evict(&client, &node, collects) {
                    collect_at.get_or_insert(collector.after(now));
                }
            }
            watch.changed_or(clock.until(due.into_iter().chain(collect_at).min())).await;
        }
    });
}

/// Deletes the node's pods. Returns whether any are left for the collector, which takes them only off a dead node.
fn evict(client: &Client, node: &Node, collects: bool) -> bool {
    let mut pods = client.list::<Pod>().unwrap_or_default();
    pods.retain(|pod| pod.node == node.meta.name && !pod.awaits_scheduler);
    for pod in &pods {
        client.delete::<Pod>(&pod.meta.name).ok();
        if collects && node.not_ready {
            client.finalize::<Pod>(&pod.meta.name, Pod::GRACE).ok();
        }
    }
    node.not_ready && !collects && !pods.is_empty()
}
