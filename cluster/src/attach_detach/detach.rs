//! Detaches an unwanted volume once that is safe, or once the controller stops caring.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use csilab_sim::Bug;
use csilab_sim::trace::{Operation, Phase, Record};

use super::csi_attacher::AttachError;
use super::{Attachment, Controller, Key, State, part, unless_deleted};
use crate::objects::Node;

/// How long an unwanted volume is left to its kubelet before the safety checks give way.
const MAX_WAIT_FOR_UNMOUNT: Duration = Duration::from_secs(360);

/// The volumes that a pass takes off each Node. Each is a request that can fail, but a large Node is copied only once.
type Withdrawn = BTreeMap<String, BTreeSet<String>>;

impl Controller {
    pub(super) fn detach_all(self: &Arc<Self>, state: &mut State, keys: Vec<Key>, now: Duration) {
        let mut withdrawn = Withdrawn::new();
        keys.into_iter().for_each(|key| self.detach(state, key, now, &mut withdrawn));
        for (node, volumes) in withdrawn {
            self.admin
                .update(&node, |node: &mut Node| node.volumes_attached.retain(|name| !volumes.contains(name)))
                .ok();
        }
    }

    fn detach(self: &Arc<Self>, state: &mut State, key: Key, now: Duration, withdrawn: &mut Withdrawn) {
        let Some(volume) = state.actual.get(&key).map(|attachment| attachment.volume.clone()) else { return };
        let allowed = state.operations.check(&key.volume, part(&key, &volume), "volume_detach", now);
        if !state.allows(allowed) {
            return;
        }
        let deadline = *state.detach_requested.entry(key.clone()).or_insert(now) + MAX_WAIT_FOR_UNMOUNT;
        let (is_ready, out_of_service) =
            self.nodes.get(&key.node).map_or((false, false), |node| (!node.not_ready, node.out_of_service));
        let skips_check = now > deadline || out_of_service;
        if state.in_use.get(&key.node).is_some_and(|in_use| in_use.contains(&key.volume)) && !out_of_service {
            if is_ready && !self.client.sim().has(Bug::DetachFromHealthyNode) {
                return;
            } else if now <= deadline {
                return state.wake(deadline);
            }
        }
        // The node must stop offering the volume to its kubelet before the detach begins.
        if let Some(attachment) = state.actual.get_mut(&key).filter(|attachment| attachment.reported) {
            if unless_deleted(self.client.touch::<Node>(&key.node)).is_err() {
                return state.wake(now);
            }
            attachment.reported = false;
            withdrawn.entry(key.node.clone()).or_default().insert(key.volume.clone());
        }
        let started = state.operations.start(&key.volume, part(&key, &volume), "volume_detach", now);
        if !state.allows(started) {
            return;
        }
        let this = self.clone();
        self.client.tasks().spawn(async move {
            let outcome = async {
                this.verify_safe(&key, &volume.meta.name, skips_check)?;
                this.attacher.detach(&volume, &key.node).await
            };
            let succeeded = outcome.await.is_ok();
            tracing::info!(volume = key.volume, node = key.node, succeeded, "detach");
            let uncertain = Attachment { volume: volume.clone(), confirmed: None, reported: false };
            this.state.lock().set(&key, (!succeeded).then_some(uncertain));
            this.finish(&key, &volume, succeeded);
        });
    }

    /// The last look at the Node, past the cache.
    fn verify_safe(&self, key: &Key, pv: &str, is_skipped: bool) -> Result<(), AttachError> {
        let (trace, in_use) = (self.client.sim().trace(), |node: Arc<Node>| node.volumes_in_use.contains(&key.volume));
        if is_skipped {
            if self.admin.get(&key.node).is_ok_and(in_use) {
                trace.record(Record::ForcedDetach { node: key.node.clone(), volume: pv.into() });
            }
        } else if unless_deleted(self.client.get(&key.node))
            .map_err(|error| AttachError::Api("fetching the node", error))?
            .is_some_and(in_use)
        {
            let refusal =
                Operation::in_phase(key.node.clone(), pv.into(), Phase::Detach, AttachError::InUse.to_string());
            trace.record(Record::Operation(refusal));
            return Err(AttachError::InUse);
        }
        Ok(())
    }
}
