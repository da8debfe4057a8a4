//! Taints the nodes that are not ready, and deletes the pods that do not tolerate their node's taint.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crate::objects::{Node, Pod};
use crate::{Client, EventRecorder, names};

/// Between the tainting of one node and that of the next.
const TAINT_INTERVAL: Duration = Duration::from_secs(10);

pub(super) struct Eviction {
    client: Client,
    events: EventRecorder,
    /// From when each node that is not ready has its taint.
    taints: BTreeMap<String, Duration>,
    /// By pod UID: when its toleration runs out. A restart starts each anew.
    deadlines: BTreeMap<String, Duration>,
}

impl Eviction {
    pub fn new(client: &Client) -> Eviction {
        Eviction {
            client: client.clone(),
            events: EventRecorder::new(client.sim()),
            taints: BTreeMap::new(),
            deadlines: BTreeMap::new(),
        }
    }

    /// A node that is newly lost gets its taint at `taints_at`, or when its turn comes. Returns when the next pod is due.
    pub fn pass(&mut self, nodes: &[Arc<Node>], pods: &[Arc<Pod>], taints_at: Duration) -> Option<Duration> {
        self.taint(nodes, taints_at);
        let (now, before) = (self.client.sim().clock().now(), std::mem::take(&mut self.deadlines));
        let is_out_of_service = |pod: &Pod| nodes.iter().any(|node| node.out_of_service && node.meta.name == pod.node);
        for pod in pods.iter().filter(|pod| !pod.meta.deleting) {
            let tolerated = Duration::from_secs(pod.toleration_seconds.unwrap_or(0).into());
            let tainted = self.taints.get(&pod.node).filter(|_| pod.toleration_seconds.is_some());
            let deadline =
                tainted.map(|since| before.get(&pod.meta.uid).copied().unwrap_or(now.max(*since) + tolerated));
            match deadline {
                _ if is_out_of_service(pod) => _ = self.client.delete::<Pod>(&pod.meta.name),
                Some(deadline) if deadline <= now => {
                    let message = format!("Marking for deletion Pod {}", names::qualified(&pod.meta.name));
                    self.events.normal(pod, "TaintManagerEviction", &message);
                    self.client.delete_pod(&pod.meta.name, false).ok();
                }
                later => self.deadlines.extend(later.map(|deadline| (pod.meta.uid.clone(), deadline))),
            }
        }
        self.deadlines.values().min().copied()
    }

    /// If no node is ready, the fault is taken to be the control plane's. If most are not, no more are tainted.
    fn taint(&mut self, nodes: &[Arc<Node>], taints_at: Duration) {
        let lost: Vec<&String> = nodes.iter().filter(|node| node.not_ready).map(|node| &node.meta.name).collect();
        self.taints.retain(|node, _| lost.len() < nodes.len() && lost.contains(&node));
        if lost.len() == nodes.len() || (lost.len() > 2 && lost.len() * 100 >= nodes.len() * 55) {
            return;
        }
        for node in lost {
            let earliest = self.taints.values().max().map_or(taints_at, |last| *last + TAINT_INTERVAL);
            self.taints.entry(node.clone()).or_insert(earliest.max(taints_at));
        }
    }
}
