//! Says why pods, claims and snapshots wait.

use csilab_cluster::objects::{PersistentVolumeClaim, Pod};
use csilab_sim::trace::Record;

use super::World;

const MOST_PODS_EXPLAINED: usize = 5;

impl World {
    /// The latest event on the claim or the snapshot of this name.
    pub(super) fn last_event(&self, name: &str) -> Option<String> {
        self.sim.trace().entries(0).iter().rev().find_map(|entry| match &entry.record {
            Record::ClaimEvent { claim: object, reason, message }
            | Record::SnapshotEvent { snapshot: object, reason, message }
                if object == name =>
            {
                Some(format!("the last event on {name} is {reason}: {message}"))
            }
            _ => None,
        })
    }

    /// Why pods wait: one pod, or the first few that do.
    pub(super) fn causes(&self, only: Option<&str>) -> Vec<String> {
        let pods = self
            .client
            .list::<Pod>()
            .unwrap_or_default()
            .into_iter()
            .filter(|pod| only.is_none_or(|name| pod.meta.name == name));
        let explained = pods.filter_map(|pod| {
            let machine = &self.node(Some(&pod.node)).ok()?.machine;
            let waits = pod.meta.deleting || machine.container(&pod.meta.uid).is_none();
            let mut causes = match pod.has_ended() && !pod.meta.deleting {
                false if pod.awaits_scheduler => vec!["the scheduler waits for its claims to be provisioned".into()],
                false if waits || only.is_some() => machine.explain(&pod),
                _ => return None,
            };
            let is_unbound = |name: &&String| {
                self.client.get::<PersistentVolumeClaim>(name).is_ok_and(|claim| claim.volume.is_none())
            };
            causes.extend(pod.claims().filter(is_unbound).filter_map(|name| self.last_event(name)));
            if waits && causes.is_empty() {
                causes.push(format!(
                    "its container has not {}",
                    if pod.meta.deleting { "finished stopping" } else { "started" }
                ));
            }
            Some(causes.into_iter().map(move |cause| format!("pod {}: {cause}", pod.meta.name)))
        });
        explained.take(MOST_PODS_EXPLAINED).flatten().collect()
    }
}
