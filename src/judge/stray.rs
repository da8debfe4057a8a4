//! Watches for a kubelet that strays from what its release does. A later kill or error must not pass that off as a known flaw.

use csilab_cluster::objects::Node;
use csilab_nodeemu::PausePoint;
use csilab_proto::{Code, Method, RpcError};
use csilab_sim::Behaviour;
use csilab_sim::trace::{Actor, Cause, Effect, Entry, Operation, Phase, Record};

use super::calls::path_of;
use super::excuse::{Harm, Part};
use super::restart::can_be_reconstructed;
use super::{Blame, Checker, Offence, Particulars};

impl Checker {
    pub(super) fn watch_for_straying(&mut self, entry: &Entry) {
        self.follow_answers(&entry.record);
        match &entry.record {
            Record::Call(call) if matches!(call.method, Method::NodeStageVolume | Method::NodePublishVolume) => {
                let Some((id, path)) = call.volume.as_ref().zip(path_of(call)) else { return };
                let is_inline = self.view.catalog.volume(id).is_none_or(|it| it.inline_in.is_some());
                let stages = self.facts_of(id).stages == Some(true) && !is_inline;
                let (part, state) = (self.part_at(path), self.on_node(id, &call.node));
                state.mishandled.retain(|it| *it != part && *it != Part::Device);
                state.being_set_up.insert(part.clone());
                state.needs_device_file |= call.method == Method::NodeStageVolume;
                state.needs_stage &= call.method != Method::NodeStageVolume;
                // A new kubelet trusts no staging mount that it finds.
                if state.needs_stage && stages {
                    state.mishandle([part, Part::Device]);
                }
            }
            Record::Reply(reply) if reply.code == Code::OK && !reply.abandoned => {
                let Some((id, path)) = reply.call.volume.as_ref().zip(path_of(&reply.call)) else { return };
                let (part, state) = (self.part_at(path), self.on_node(id, &reply.call.node));
                state.being_set_up.remove(&part);
                if let Part::Pod(uid) = &part {
                    state.reconstructed.remove(uid);
                }
                state.needs_device_file &= reply.call.method != Method::NodeUnstageVolume;
            }
            Record::Process { node, name: Actor::Kubelet, running: false } => {
                for state in self.ledgers.values_mut().filter_map(|ledger| ledger.nodes.get_mut(node)) {
                    state.being_set_up.clear();
                    state.reconstructed.clear();
                    state.needs_stage = true;
                }
                // Until it has reconstructed, a kubelet removes a deleted pod's directory with the link in it.
                if !self.slow_to_reconstruct.remove(node) {
                    self.check_block_links(node);
                }
            }
            Record::Fault { node: Some(node), .. }
                if entry.effect() == Some(Effect::Pause(PausePoint::DuringReconstruction.name())) =>
            {
                self.slow_to_reconstruct.insert(node.clone());
            }
            Record::Fault { node: Some(node), by: Actor::Kubelet, subject, .. }
                if matches!(entry.effect(), Some(Effect::SystemCallFails(..))) =>
            {
                // A pod's own directory holds those of all its volumes.
                let (volume, pod) = self.view.catalog.owners_of(subject);
                let of_pod = || pod.iter().flat_map(|pod| self.view.catalog.volumes_of(pod)).collect();
                for volume in volume.map_or_else(of_pod, |volume| vec![volume]) {
                    self.on_node(&volume.id, node).system_call_failed = true;
                }
            }
            Record::Operation(failure) => self.check_failure(failure),
            Record::Step { .. } | Record::Settle => self.check_awaited_attachments(),
            _ => {}
        }
    }

    fn follow_answers(&mut self, record: &Record) {
        let (call, is_answered) = match record {
            Record::Call(call) => (call, false),
            Record::Reply(reply) => (&reply.call, true),
            _ => return,
        };
        let Some(id) = &call.volume else { return };
        let unanswered = &mut self.on_node(id, &call.node).unanswered;
        *unanswered = if is_answered { unanswered.filter(|it| *it != call.id) } else { Some(call.id) };
    }

    fn check_failure(&mut self, failure: &Operation) {
        let Operation { node, uid, is_final, .. } = failure;
        let volume = self.view.catalog.volume_of(uid.as_deref(), &failure.volume).filter(|it| it.spec.local.is_none());
        let (Some(volume), Some(view), Some(uid)) = (volume, self.view.node(node).cloned(), uid) else { return };
        let (entry, pod) = (volume.pod_entry(&view.layout, uid), Part::Pod(uid.clone()));
        let (part, directory) = match failure.kind {
            // Both read only the files.
            Some(Phase::Reconstruct | Phase::NewUnmounter) => {
                let is_sound = !self.system_call_just_failed && failure.cause != Some(Cause::UnusableMetadata);
                if is_sound && can_be_reconstructed(&view, &volume, &entry) {
                    self.on_node(&volume.id, node).mishandle([pod, Part::Device]);
                }
                return;
            }
            Some(Phase::SetUp) => (pod, entry),
            Some(Phase::SetUpDevice | Phase::MapPodDevice) => {
                let (part, state) = (
                    if failure.kind == Some(Phase::SetUpDevice) { Part::Device } else { pod },
                    self.on_node(&volume.id, node),
                );
                if state.being_set_up.remove(&part) && is_misjudged(failure) {
                    state.mishandled.extend([part, Part::Device]);
                }
                return;
            }
            Some(Phase::MountDevice) => (Part::Device, self.view.catalog.staging(&view.layout, &volume)),
            _ => return,
        };
        let has_file = view.lstat(&format!("{directory}/vol_data.json")).is_ok();
        let writes_late = self.view.sim().behaves(Behaviour::MetadataOnlyWhenStaging);
        let state = self.on_node(&volume.id, node);
        // The file is written just before the call, and after an uncertain error the tear-down needs it.
        let is_lost = state.being_set_up.remove(&part) && ((!is_final && !has_file) || is_misjudged(failure));
        // A stage that cannot connect, or whose time has run out already, leaves no call in the trace.
        let (context, code) = RpcError::find_in(&failure.error);
        let is_unsent = matches!(
            (context, code.map(|code| code.0)),
            (_, Some(tonic::Code::Unavailable)) | ("", Some(tonic::Code::DeadlineExceeded))
        );
        state.needs_device_file |= is_unsent && !is_final && part == Part::Device;
        let is_early =
            writes_late && part == Part::Device && has_file && !state.needs_device_file && state.causes.is_empty();
        state.needs_device_file &= part != Part::Device || has_file;
        if is_lost || is_early {
            state.mishandled.extend([part, Part::Device]);
        }
    }

    /// A pod's link to a raw block volume, by which the next kubelet finds it, goes together with the kubelet's bind.
    fn check_block_links(&mut self, node: &str) {
        let Some(view) = self.view.node(node).cloned() else { return };
        for pod in self.view.catalog.pods().into_iter().filter(|pod| pod.node == node) {
            let (uid, volumes) = (&pod.meta.uid, self.view.catalog.volumes_of(&pod));
            for volume in volumes.into_iter().filter(|it| it.spec.is_block()) {
                let bind = volume.block_bind(&view.layout, uid);
                let is_lost = view.lstat(&bind).is_ok() && view.lstat(&volume.pod_entry(&view.layout, uid)).is_err();
                // Until a map has ended, nothing keeps the directory of a pod that has gone.
                let is_lost = is_lost && self.on_node(&volume.id, node).unanswered.is_none();
                let (part, state) = (Part::Pod(uid.clone()), self.on_node(&volume.id, node));
                let is_harmed = state.causes.iter().any(|cause| cause.part == part && cause.harm != Harm::Littered);
                if is_lost && !is_harmed && !state.system_call_failed {
                    state.mishandled.extend([part, Part::Device]);
                }
            }
        }
    }

    /// A kubelet reports in use only what it takes for attachable. Its pod may be deleted before settling could tell.
    fn check_awaited_attachments(&mut self) {
        // Only a step changes the CSIDriver object.
        for driver in 0..self.facts.len() {
            let skips = self.skips_attaching(driver);
            self.facts[driver].ever_attached |= !skips;
            self.facts[driver].ever_skipped_attach |= skips;
        }
        if self.facts.iter().all(|facts| facts.ever_attached) {
            return;
        }
        for node in self.view.list::<Node>() {
            let ids = node.volumes_in_use.iter().filter_map(|unique| Some(unique.split_once('^')?.1));
            for volume in ids.filter(|volume| !self.facts_of(volume).ever_attached).collect::<Vec<_>>() {
                let about = Particulars { volume, node: Some(&node.meta.name), ..Default::default() };
                self.violate(Offence::AwaitsNeedlessAttach, Blame::Kubelet, about);
            }
        }
    }
}

/// Whether the kubelet took an uncertain error of a stage or a publish for final.
fn is_misjudged(failure: &Operation) -> bool {
    failure.is_final && matches!(RpcError::find_in(&failure.error), ("", Some(code)) if !code.is_final())
}
