//! With a provisioner on each node, they compete for a claim that waits for no pod. The winner selects its own node.

use std::time::Duration;

use csilab_proto::csi::GetCapacityRequest;
use csilab_sim::time;

use super::{Provisioner, plan, topology};
use crate::objects::PersistentVolumeClaim;
use crate::sidecar::SyncError;

/// How often the real one looks at every claim again.
const RESYNC_PERIOD: Duration = Duration::from_secs(900);
/// The real one gives `GetCapacity` no deadline here.
const NO_DEADLINE: Duration = Duration::from_secs(365 * 86_400);

impl Provisioner {
    pub(super) async fn bid(&self, claim: &PersistentVolumeClaim, node: &str) -> Result<(), SyncError> {
        let (name, uid) = (&claim.meta.name, &claim.meta.uid);
        let placed = PersistentVolumeClaim { selected_node: Some(node.into()), ..claim.clone() };
        let is_confined = claim.storage_class.as_ref().is_some_and(|class| !class.allowed_topologies.is_empty());
        if is_confined && topology::requirement(&self.client, &self.driver, &placed).is_err() {
            return Ok(());
        }
        let is_open = |now: &PersistentVolumeClaim| now.meta.uid == *uid && now.selected_node.is_none();
        let has_lost = self.claims.changes().until(|| !self.claims.get(name).is_some_and(|now| is_open(&now)));
        if time::timeout(self.delay(uid, node), has_lost).await.is_err() {
            if !self.driver.has_topology() {
                // The real one panics, since it has made no list of nodes to look its own up in.
                self.driver.lost.notify();
                std::future::pending::<()>().await;
            }
            // After any error it goes ahead, so that the claim gets an event.
            if !self.has_room(&placed).await.unwrap_or(true) {
                return Err(SyncError::Postponed(RESYNC_PERIOD));
            }
            self.client.update(name, |stored: &mut PersistentVolumeClaim| {
                if is_open(stored) {
                    stored.selected_node = Some(node.into());
                }
            })?;
        }
        self.bids.lock().remove(uid);
        Ok(())
    }

    /// It doubles with each bid that came to nothing, and chance takes up to the first wait off it.
    fn delay(&self, uid: &str, node: &str) -> Duration {
        let (first, longest) = (self.driver.settings.first_bid, self.driver.settings.longest_bid);
        let round = *self.bids.lock().entry(uid.into()).and_modify(|round| *round += 1).or_insert(0);
        let thousandths = self.client.sim().rng(&format!("bid {uid} {node} {round}")).pick(0..=999) as u32;
        first.saturating_mul(2u32.saturating_pow(round)).min(longest).saturating_sub(first * thousandths / 1000)
    }

    async fn has_room(&self, claim: &PersistentVolumeClaim) -> Result<bool, SyncError> {
        let wanted = plan(&self.client, &self.driver, claim)?.request;
        self.protect_source(claim)?;
        for topology in wanted.accessibility_requirements.unwrap_or_default().requisite {
            let request = GetCapacityRequest {
                volume_capabilities: wanted.volume_capabilities.clone(),
                parameters: wanted.parameters.clone(),
                accessible_topology: Some(topology),
            };
            let reply = self.driver.call(NO_DEADLINE, request);
            if reply.await?.available_capacity >= claim.request {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
