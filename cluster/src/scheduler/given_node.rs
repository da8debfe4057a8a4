//! The scheduler's volume binding alone, for a pod whose node is given.

use std::time::Duration;

use csilab_sim::time;

use crate::Client;
use crate::objects::{PersistentVolumeClaim, Pod};

/// The scheduler's longest back-off.
const RETRY: Duration = Duration::from_secs(10);

/// Selects the pod's node on its claims, and lets the pod through when all of them are bound.
pub(crate) async fn schedule(client: Client, name: String) {
    let Ok(pod) = client.get::<Pod>(&name) else { return };
    let claim = |name: &String| client.get::<PersistentVolumeClaim>(name).ok();
    let needs_node = |name: &&String| claim(name).is_some_and(|c| c.waits_for_consumer() && c.selected_node.is_none());
    let is_gone = || client.get::<Pod>(&name).map_or(true, |now| now.meta.uid != pod.meta.uid);
    let is_bound = || pod.claims().all(|name| claim(name).is_some_and(|claim| claim.volume.is_some()));
    // Faults pass this client by, and each object has just been read, so no write can fail.
    while !is_gone() {
        for name in pod.claims().filter(needs_node) {
            client.update(name, |claim: &mut PersistentVolumeClaim| claim.selected_node = Some(pod.node.clone())).ok();
        }
        client.changes().until(|| is_gone() || is_bound() || pod.claims().any(|name| needs_node(&name))).await;
        if !is_gone() && is_bound() {
            return drop(client.update(&name, |pod: &mut Pod| pod.awaits_scheduler = false));
        }
        time::sleep(RETRY).await;
    }
}
