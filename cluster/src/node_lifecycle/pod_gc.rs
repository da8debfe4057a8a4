//! The pod garbage collector: removes the objects of pods that no kubelet will ever finish.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use csilab_sim::Ticker;

use crate::objects::{Node, Pod};
use crate::{Client, Informer};

const PERIOD: Duration = Duration::from_secs(20);
/// How long a Node must stay missing.
const QUARANTINE: Duration = Duration::from_secs(40);

pub(super) struct PodGc {
    client: Client,
    ticker: Ticker,
    quarantine: Duration,
    /// When each node's pods are due.
    due: BTreeMap<String, Duration>,
}

impl PodGc {
    pub fn new(client: &Client) -> PodGc {
        // The quarantine ends in the instant of a round, which may come first. Real clusters show both.
        let mut quarantines = [QUARANTINE, QUARANTINE + PERIOD];
        client.sim().rng("pod collector").shuffle(&mut quarantines);
        PodGc {
            quarantine: quarantines[0],
            client: client.clone(),
            ticker: client.sim().clock().ticker(Duration::ZERO, PERIOD),
            due: BTreeMap::new(),
        }
    }

    /// Takes the pods off a deleted Node, and off a dead one that is out of service. Returns when it next has work.
    pub fn pass(&mut self, nodes: &Informer<Node>, pods: &[Arc<Pod>]) -> Option<Duration> {
        let (now, before) = (self.client.sim().clock().now(), std::mem::take(&mut self.due));
        for pod in pods {
            let wait = match nodes.get(&pod.node) {
                None => self.quarantine,
                Some(node) if node.out_of_service && node.not_ready => Duration::ZERO,
                Some(_) => continue,
            };
            match before.get(&pod.node).copied().unwrap_or(self.ticker.after(now) + wait) {
                due if due <= now => _ = self.client.delete_pod(&pod.meta.name, true),
                due => _ = self.due.insert(pod.node.clone(), due),
            }
        }
        self.due.values().min().copied()
    }
}
