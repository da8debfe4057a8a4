//! The invariants on calls: their order, their preconditions, the truth of their answers, and their errors' fate.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use csilab_cluster::as_warning;
use csilab_proto::csi::controller_service_capability::rpc::Type as ControllerCan;
use csilab_proto::{Code, Method, RpcError, csi};
use csilab_sim::host::{FileKind, IfExists, Stat};
use csilab_sim::trace::{Call, Event, Reply, Work};

use super::offence::{Offence, Particulars, Sight};
use super::{Blame, Checker};
use crate::scenario::VolumeSpec;

/// A failed stage or publish. The kubelet reports it at once.
pub(super) struct Unreported {
    pub call: Arc<Call>,
    at: Duration,
    error: String,
    /// Whether a rule made the answer unreadable, so that the caller words the error itself.
    is_garbled: bool,
    /// What an event said instead.
    told: Option<String>,
}

fn about(call: &Call) -> Particulars<'_> {
    Particulars { volume: call.volume.as_deref().unwrap_or_default(), node: Some(&call.node), ..Particulars::default() }
}

/// The volume that a call moves on or, for one that makes something, the name that it gives.
pub(super) fn subject(call: &Call) -> Option<Cow<'_, str>> {
    match call.method {
        Method::CreateSnapshot => call.request.decode().map(|r: csi::CreateSnapshotRequest| r.name.into()).ok(),
        Method::DeleteSnapshot => call.request.decode().map(|r: csi::DeleteSnapshotRequest| r.snapshot_id.into()).ok(),
        Method::NodeGetVolumeStats | Method::ControllerExpandVolume | Method::ControllerModifyVolume => None,
        _ => call.volume.as_deref().map(Cow::from),
    }
}

/// The staging or target path that a node call acts on.
pub(super) fn path_of(call: &Call) -> Option<&str> {
    call.method.path_in(call.request.bytes())
}

impl Checker {
    pub(super) fn on_call(&mut self, call: &Arc<Call>) {
        self.last_call = call.id;
        let Some(id) = call.volume.as_ref().filter(|_| call.method != Method::NodeGetVolumeStats) else { return };
        self.ledger(id).calls.push(call.clone());
        let (node, stages) = (&call.node, self.facts_of(id).stages == Some(true));
        let is_inline = self.view.catalog.volume(id).is_some_and(|volume| volume.inline_in.is_some());
        let depth = self.depth_of_target(call);
        let state = self.on_node(id, node);
        state.depth_at_unpublish = depth.unwrap_or(state.depth_at_unpublish);
        if matches!(call.method, Method::NodeUnpublishVolume | Method::NodeUnstageVolume) {
            state.last_tear_down = path_of(call).map(String::from);
        }
        let misordered = match call.method {
            Method::NodePublishVolume if stages && !is_inline && !state.staged => Some(Offence::PublishedUnstaged),
            Method::NodeUnstageVolume if !state.published.is_empty() => Some(Offence::UnstagedWhilePublished),
            Method::ControllerUnpublishVolume if state.staged => Some(Offence::DetachedWhileStaged),
            Method::ControllerUnpublishVolume if !state.published.is_empty() => Some(Offence::DetachedWhilePublished),
            _ => None,
        };
        // The controller detaches only what the kubelet has stopped reporting, so that is the kubelet's doing too.
        if let Some(offence) = misordered {
            self.ledger(id).misordered = true;
            if call.method == Method::ControllerUnpublishVolume {
                self.on_node(id, node).reattached_after = self.culprit(offence, about(call));
            }
            self.violate(offence, Blame::Kubelet, about(call));
        }
        if call.method == Method::DeleteVolume {
            self.check_deletion(id);
        }
        self.check_secrets(call, id);
    }

    fn check_secrets(&mut self, call: &Call, id: &str) {
        let Some(volume) = self.view.catalog.volume(id) else { return };
        let named = |spec: &VolumeSpec| {
            let name = match call.method {
                Method::NodeStageVolume => spec.node_stage_secret.as_ref(),
                Method::NodePublishVolume => spec.node_publish_secret.as_ref(),
                _ => None,
            };
            name.filter(|name| !self.empty_secrets.contains(*name)).cloned()
        };
        let Some(secret) = &named(&volume.spec) else { return };
        let sent = match call.method {
            Method::NodeStageVolume => call.request.decode().map(|r: csi::NodeStageVolumeRequest| r.secrets),
            _ => call.request.decode().map(|r: csi::NodePublishVolumeRequest| r.secrets),
        };
        if sent.is_ok_and(|secrets| secrets.is_empty()) && self.view.catalog.all_claims_of(id, |it| named(it).is_some())
        {
            let about = Particulars { wanted: secret, ..about(call) };
            self.violate(Offence::SentWithoutSecret(call.method), Blame::Kubelet, about);
        }
    }

    pub(super) fn on_work(&mut self, work: &Work) {
        let call = &*work.call;
        self.check_sizes(work);
        self.follow_growth(work);
        let Some(id) = &subject(call) else { return self.learn_capabilities(work) };
        let (ledger, failed) = (self.ledger(id), work.code != Code::OK);
        match call.method {
            Method::DeleteVolume | Method::DeleteSnapshot => ledger.deletion_refused = failed,
            _ => ledger.driver_failing = failed && !ledger.misordered,
        }
        self.check_mounts_after(call, id);
        self.check_late_mount(call, id);
        if failed {
            return self.after_refusal(call, id);
        }
        let (path, state) = (path_of(call).unwrap_or_default(), self.on_node(id, &call.node));
        match call.method {
            Method::ControllerPublishVolume | Method::ControllerUnpublishVolume => {
                state.attached = call.method == Method::ControllerPublishVolume;
            }
            Method::NodeStageVolume | Method::NodeUnstageVolume => {
                state.staged = call.method == Method::NodeStageVolume
            }
            Method::NodePublishVolume => drop(state.published.insert(path.into())),
            Method::NodeUnpublishVolume => drop(state.published.remove(path)),
            Method::DeleteVolume | Method::DeleteSnapshot => {
                self.ledger(id).forget_data();
                self.after_deletion(id);
            }
            Method::CreateVolume | Method::CreateSnapshot => self.on_creation(work, id),
            _ => {}
        }
        // An inline volume lives from its publish to its unpublish.
        if self.view.catalog.volume(id).is_some_and(|volume| volume.inline_in.is_some()) {
            match call.method {
                Method::NodePublishVolume => self.ledger(id).exists = true,
                _ => self.ledger(id).forget_data(),
            }
        }
        if let Some((sight, found)) = &self.find_lie(call, id, path) {
            let (offence, about) =
                (Offence::UntrueAnswer(call.method, *sight), Particulars { path, found, ..about(call) });
            self.ledger(id).driver_lied |= self.culprit(offence, about).is_none();
            self.violate(offence, Blame::Driver, about);
        }
        if call.method == Method::NodePublishVolume {
            self.check_other_nodes(call, id);
        }
    }

    fn check_other_nodes(&mut self, call: &Call, id: &str) {
        let is_for_one = self.view.catalog.all_claims_of(id, VolumeSpec::is_for_one_node);
        let nodes = &self.ledger(id).nodes;
        let other = nodes.iter().find(|(node, state)| **node != call.node && !state.published.is_empty());
        if let Some(found) = &other.filter(|_| is_for_one).map(|it| it.0.clone()) {
            self.violate(Offence::OnTwoNodes, Blame::ControlPlane, Particulars { found, ..about(call) });
        }
    }

    fn find_lie(&mut self, call: &Call, id: &str, path: &str) -> Option<(Sight, String)> {
        let node = self.view.node(&call.node)?.clone();
        let is_bare = |stat: &Stat| {
            stat.kind == FileKind::Directory
                && !stat.is_mount_point
                && node.children(path).is_ok_and(|names| names.is_empty())
        };
        let sight = match call.method {
            Method::NodePublishVolume => return self.misplacement(&node, &*self.view.catalog.volume(id)?, path),
            Method::NodeUnpublishVolume => match node.lstat(path).if_exists() {
                Ok(None) => return None,
                Ok(Some(stat)) if is_bare(&stat) => self.checks_bare_targets.then_some(Sight::LeftBare)?,
                _ => Sight::StillExists,
            },
            Method::NodeUnstageVolume if node.mount_depth(path) != Ok(0) => Sight::StillMounted,
            _ => return None,
        };
        Some((sight, String::new()))
    }

    pub(super) fn on_reply(&mut self, reply: &Reply, at: Duration) {
        let call = &reply.call;
        if reply.leaked_secret {
            let about = Particulars {
                found: &reply.message,
                wanted: reply.leaked_key.as_deref().unwrap_or_default(),
                ..about(call)
            };
            self.violate(Offence::SecretInAnswer(call.method), Blame::Driver, about);
        }
        if reply.code != Code::OK
            && !reply.abandoned
            && !self.is_orphaned(call)
            && matches!(call.method, Method::NodeStageVolume | Method::NodePublishVolume)
        {
            let error = RpcError::new(reply.code, &reply.message).to_string();
            let is_garbled = reply.injected && reply.message.is_empty();
            self.unreported.push(Unreported { call: call.clone(), at, error, is_garbled, told: None });
        }
    }

    pub(super) fn on_event(&mut self, event: &Event) {
        match event.reason {
            "FailedMount" | "FailedMapVolume" => {
                let carries = |failed: &Unreported| match failed.is_garbled {
                    true => event.message.contains(&failed.error),
                    false => event.message.ends_with(&as_warning(self.view.sim(), &failed.error)),
                };
                let carried = self.unreported.iter().position(carries);
                match carried {
                    Some(index) => drop(self.unreported.remove(index)),
                    None => self.unreported.iter_mut().for_each(|failed| failed.told = Some(event.message.clone())),
                }
            }
            "SuccessfulAttachVolume"
                if let Some(volume) = event.volume.as_ref().and_then(|pv| self.view.catalog.volume(pv))
                    && self.facts[volume.driver].controller.contains(&ControllerCan::PublishUnpublishVolume) =>
            {
                let pods = self.view.catalog.pods_named(&event.pod);
                if !pods.iter().any(|pod| self.on_node(&volume.id, &pod.node).attached) {
                    let about = Particulars { volume: &volume.id, pod: &event.pod, ..Particulars::default() };
                    self.violate(Offence::FalselyAttached, Blame::ControlPlane, about);
                }
            }
            _ => {}
        }
    }

    pub(super) fn check_overdue_events(&mut self, now: Duration) {
        for failed in self.unreported.extract_if(.., |failed| failed.at + self.event_lag < now).collect::<Vec<_>>() {
            let offence = if failed.told.is_some() { Offence::ErrorMistold } else { Offence::ErrorUntold };
            let about =
                Particulars { wanted: &failed.error, found: &failed.told.unwrap_or_default(), ..about(&failed.call) };
            self.violate(offence(failed.call.method), Blame::Kubelet, about);
        }
    }
}
