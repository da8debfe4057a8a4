//! Detaches an unwanted volume once that is safe, or once the controller stops caring.

use std::sync::Arc;
use std::time::Duration;

use csilab_sim::trace::{Operation, Record};

use super::csi_attacher::AttachError;
use super::{Attachment, Controller, Key, State, part};
use crate::objects::Node;

/// How long an unwanted volume is left to its kubelet before the safety checks give way.
const MAX_WAIT_FOR_UNMOUNT: Duration = Duration::from_secs(360);

impl Controller {
    pub(super) fn detach(self: &Arc<Self>, state: &mut State, key: Key, now: Duration) {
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
            if is_ready {
                return;
            } else if now <= deadline {
                return state.wake(deadline);
            }
        }
        // The node must stop offering the volume to its kubelet before the detach begins.
        let was_reported = state.actual.get_mut(&key).is_some_and(|found| std::mem::take(&mut found.reported));
        let withdraw = |node: &mut Node| node.volumes_attached.retain(|name| *name != key.volume);
        if was_reported && self.client.update(&key.node, withdraw).is_err() {
            state.actual.entry(key).and_modify(|attachment| attachment.reported = true);
            return state.wake(now);
        }
        let started = state.operations.start(&key.volume, part(&key, &volume), "volume_detach", now);
        if !state.allows(started) {
            return;
        }
        let this = self.clone();
        self.client.tasks().spawn(async move {
            let outcome = async {
                let (name, trace) = (volume.meta.name.clone(), this.client.sim().trace());
                let in_use = |node: Arc<Node>| node.volumes_in_use.contains(&key.volume);
                if skips_check {
                    if this.nodes.get(&key.node).is_some_and(in_use) {
                        trace.record(Record::ForcedDetach { node: key.node.clone(), volume: name });
                    }
                } else if in_use(
                    this.client.get(&key.node).map_err(|error| AttachError::Api("fetching the node", error))?,
                ) {
                    let error = AttachError::InUse.to_string();
                    trace.record(Record::Operation(Operation::new(
                        key.node.clone(),
                        name,
                        "DetachVolume.Detach failed",
                        error,
                    )));
                    return Err(AttachError::InUse);
                }
                this.attacher.detach(&volume, &key.node).await
            };
            let succeeded = outcome.await.is_ok();
            tracing::info!(volume = key.volume, node = key.node, succeeded, "detach");
            let uncertain = Attachment { volume: volume.clone(), confirmed: None, reported: false };
            this.state.lock().set(&key, (!succeeded).then_some(uncertain));
            this.finish(&key, &volume, succeeded);
        });
    }
}
