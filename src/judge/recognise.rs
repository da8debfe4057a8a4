//! Watches the trace for the causes of the known flaws, and notes each on the part that it harms.

use std::sync::Arc;

use csilab_cluster::names;
use csilab_cluster::objects::{Node, PersistentVolume, PersistentVolumeClaim, VolumeAttachment};
use csilab_proto::{Code, Method};
use csilab_sim::Behaviour;
use csilab_sim::host::is_within;
use csilab_sim::trace::{self, Actor, Call, Effect, Entry, Operation, Phase, Record, Reply, SystemCall, Work};

use super::calls::{path_of, subject};
use super::excuse::{Cause, Content, Culprit, Harm, Part};
use super::storage::{created_id, requisite_topology};
use super::{Blame, Checker, KnownFlaw, OnNode, Volume};
use crate::scenario::Local;

/// A call on a volume that the driver has not carried out yet.
pub(super) struct Outstanding {
    call: Arc<Call>,
    subject: String,
    /// Whether Kubernetes has drawn a conclusion about the volume since.
    overtaken: bool,
}

impl Checker {
    pub(super) fn recognise_flaws(&mut self, entry: &Entry) {
        match &entry.record {
            Record::Call(call) => self.at_call(call),
            Record::Work(work) => self.after_work(work),
            Record::Reply(reply) => self.after_reply(reply),
            Record::Unmount { node, by: Actor::Driver, path } => self.at_driver_unmount(node, path),
            Record::Operation(failure) => self.after_failure(failure),
            Record::Process { node, name: Actor::Kubelet, running: true } => {
                self.at_kubelet_start(node);
                self.note_deleted_claims();
            }
            Record::Process { node, name: Actor::Driver, running: false } => {
                let is_cut = |call: &Call| call.node == *node && call.driver.as_deref() == entry.driver();
                self.outstanding.retain(|_, open| !is_cut(&open.call) || path_of(&open.call).is_none());
            }
            Record::Container { node, uid, running: true, .. } => self.note_takeover(node, uid),
            Record::Step { .. } | Record::Settle => {
                self.note_deleted_claims();
                self.note_deleted_nodes();
                self.note_silent_takeovers();
            }
            Record::Fault { node: Some(node), by, subject, .. } => self.after_fault(node, *by, subject, entry.effect()),
            Record::Readiness { node, ready: false } => _ = self.doubted_nodes.insert(node.clone()),
            Record::Fault { by: Actor::Controller, subject, .. } if subject == "nodes" => {
                self.doubted_nodes.extend(self.view.nodes.iter().map(|node| node.name().to_owned()));
            }
            Record::ForcedDetach { node, volume } => {
                let is_tainted = self.view.get::<Node>(node).is_ok_and(|node| node.out_of_service || node.not_ready);
                if let Some(volume) =
                    self.view.catalog.volume(volume).filter(|_| is_tainted || self.doubted_nodes.contains(node))
                {
                    // A kubelet that comes back takes the volume for unattachable, and no longer reports it.
                    self.note_on(&volume.id, node, KnownFlaw::ForcedDetach, Harm::Cut, Part::Attachment);
                }
            }
            Record::Event(event) | Record::DroppedEvent(event)
                if let Some(volume) = event.volume.as_ref().and_then(|pv| self.view.catalog.volume(pv))
                    && let Some(pod) = self.view.catalog.pods_named(&event.pod).pop()
                    && self.skips_attaching(volume.driver) =>
            {
                let flaw = KnownFlaw::UnwantedAttachStrandsAttachment;
                self.note_on(&volume.id, &pod.node, flaw, Harm::Forgotten, Part::Attachment);
            }
            Record::Component { name: Actor::Controller, running: true } => {
                for attachment in self.view.list::<VolumeAttachment>() {
                    if let Some(volume) = self.view.catalog.volume(&attachment.volume) {
                        self.on_node(&volume.id, &attachment.node).attachment_inherited = true;
                    }
                }
            }
            Record::Component { name: Actor::Provisioner, running: false } => {
                let unsaved = self.ledgers.iter_mut().filter(|(name, _)| self.view.catalog.volume(name).is_none());
                let own = unsaved.filter(|(_, ledger)| ledger.asked_of.as_deref() == entry.driver());
                own.for_each(|(_, ledger)| ledger.interrupted = true);
            }
            _ => {}
        }
        self.system_call_just_failed = matches!(entry.record, Record::Fault { by: Actor::Kubelet, .. })
            && matches!(entry.effect(), Some(Effect::SystemCallFails(..)));
    }

    /// The kubelet has set this pod up, so it knows of the binds of local directories that it could not reconstruct.
    fn note_takeover(&mut self, node: &str, uid: &str) {
        let volumes = self.view.catalog.pod_by_uid(uid).map(|pod| self.view.catalog.volumes_of(&pod));
        for volume in volumes.into_iter().flatten().filter(|volume| volume.spec.local == Some(Local::Directory)) {
            self.on_node(&volume.id, node).remember(uid);
        }
    }

    /// A local volume's takeover leaves no record. This runs at every step, so it must not look at every pod.
    fn note_silent_takeovers(&mut self) {
        if !self.view.catalog.has_local_directories() {
            return;
        }
        for pod in self.surely_taken_over() {
            self.note_takeover(&pod.node, &pod.meta.uid);
        }
    }

    /// A starting kubelet refuses a claim whose deletion has begun by the time that it first reads it.
    fn note_deleted_claims(&mut self) {
        if self.view.sim().behaves(Behaviour::DeletedClaimStillMounts) {
            return;
        }
        for claim in self.view.list::<PersistentVolumeClaim>().iter().filter(|claim| claim.meta.deleting) {
            let Some(volume) = claim.volume.as_ref().and_then(|pv| self.view.catalog.volume(pv)) else { continue };
            let nodes = self.ledger(&volume.id).nodes.iter();
            let found =
                nodes.flat_map(|(node, state)| state.reconstructed.iter().map(|uid| (node.clone(), uid.clone())));
            for (node, uid) in found.collect::<Vec<_>>() {
                self.note(&volume.id, &node, KnownFlaw::RestartUnmountsDeletedClaim, Some(&uid));
            }
        }
    }

    /// No kubelet can report to a Node that has gone, and a new one starts with nothing in use and nothing attached.
    fn note_deleted_nodes(&mut self) {
        let gone = self.view.nodes.iter().map(|node| node.name()).filter(|name| self.view.get::<Node>(name).is_err());
        for node in gone.map(String::from).collect::<Vec<_>>() {
            // A late detach may have ended the attachment of what is still mounted.
            let is_there = |it: &OnNode| it.attached || it.is_mounted();
            let attached =
                self.ledgers.iter().filter(|(_, ledger)| ledger.nodes.get(&node).is_some_and(|it| is_there(it)));
            for id in attached.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
                self.note_on(&id, &node, KnownFlaw::DeletedNodeDetaches, Harm::Cut, Part::Attachment);
            }
        }
    }

    /// Only in the end is it clear that a volume which the driver made never got a PV.
    pub(super) fn recognise_forgotten_volumes(&mut self) {
        let unsaved = self
            .ledgers
            .iter()
            .filter(|(name, ledger)| !ledger.is_snapshot && self.view.catalog.volume(name).is_none());
        let mut forgotten = Vec::new();
        for (_, request) in unsaved.filter(|(_, request)| request.interrupted || request.has_source) {
            let flaw =
                if request.interrupted { KnownFlaw::RestartLeaksVolume } else { KnownFlaw::LostSourceLeaksVolume };
            forgotten.extend(request.created.iter().map(|id| (id.clone(), flaw)));
        }
        forgotten.into_iter().for_each(|(id, flaw)| self.note_on(&id, "", flaw, Harm::Forgotten, Part::Volume));
    }

    /// The CSIDriver object may change, or the PV go, while the controller starts. So this too is clear only in the end.
    pub(super) fn recognise_stranding(&mut self, volume: &str, attachment: &VolumeAttachment) {
        if !self.on_node(volume, &attachment.node).attachment_inherited {
            return;
        }
        let flaw = if self.facts_of(volume).ever_skipped_attach {
            KnownFlaw::RestartStrandsAttachment
        } else if !attachment.attached && self.view.get::<PersistentVolume>(&attachment.volume).is_err() {
            KnownFlaw::LostVolumeStrandsAttachment
        } else {
            return;
        };
        self.note_on(volume, &attachment.node, flaw, Harm::Forgotten, Part::Attachment);
    }

    /// On the part of the pod with this UID, or else on the device.
    pub(super) fn note(&mut self, volume: &str, node: &str, flaw: KnownFlaw, pod: Option<&str>) {
        let harm = match flaw {
            KnownFlaw::LostMetadataBlocksUnmount => Harm::Blocked,
            KnownFlaw::FailedSetUpLeavesFiles => Harm::Littered,
            KnownFlaw::RestartUnmountsRunningPod | KnownFlaw::RestartUnmountsDeletedClaim => Harm::Unwanted,
            _ => Harm::Forgotten,
        };
        self.note_on(volume, node, flaw, harm, pod.map_or(Part::Device, |uid| Part::Pod(uid.into())));
    }

    pub(super) fn note_on(&mut self, volume: &str, node: &str, flaw: KnownFlaw, harm: Harm, part: Part) {
        self.add_cause(volume, node, Cause { culprit: Culprit::of(flaw), harm, part, undone_by: None });
    }

    /// An earlier harm lets the controller detach it whatever is mounted.
    fn note_cut(&mut self, volume: &str, node: &str, culprit: Culprit) {
        self.add_cause(volume, node, Cause { culprit, harm: Harm::Cut, part: Part::Attachment, undone_by: None });
    }

    fn add_cause(&mut self, volume: &str, node: &str, cause: Cause) {
        if matches!(cause.culprit, Culprit::Flaw(flaw, _) if !flaw.exists(|it| self.view.sim().behaves(it))) {
            return;
        }
        let state = self.on_node(volume, node);
        if !state.causes.contains(&cause) && !state.mishandled.contains(&cause.part) {
            state.causes.push(cause);
        }
    }

    fn at_call(&mut self, call: &Arc<Call>) {
        let Some(id) = &subject(call) else { return };
        self.ledger(id).asked_of = call.driver.clone();
        self.review_causes(id);
        self.follow_reporting(call, id);
        self.on_node(id, &call.node).last_refused = None;
        self.outstanding.insert(call.id, Outstanding { call: call.clone(), subject: id.to_string(), overtaken: false });
        if matches!(call.method, Method::NodeStageVolume | Method::NodePublishVolume) {
            let (state, path) = (self.on_node(id, &call.node), path_of(call).unwrap_or_default());
            state.set_up_sent = true;
            state.unreconstructed.retain(|uid| !path.contains(uid));
            // A kubelet that reconstructed the volume while it was detached takes it for unattachable. It may set it up
            // before it has reported it, and stops reporting it before it has torn it down.
            let (culprit, was_found) = (state.reattached_after.take(), state.found_at_start);
            if let Some(culprit) = culprit.filter(|_| was_found || !self.is_reported_in_use(id, &call.node)) {
                self.note_cut(id, &call.node, culprit);
            }
            // A kubelet that needs no attach does not wait for a detach that is under way.
            if self.facts_of(id).ever_skipped_attach && self.is_being_detached(id, &call.node) {
                self.note_on(id, &call.node, KnownFlaw::UnwantedAttachDetachesPod, Harm::Cut, Part::Attachment);
            }
        } else if call.method == Method::ControllerPublishVolume {
            let mut others = self.ledger(id).nodes.iter().filter(|(node, _)| **node != call.node);
            let is_beside_refusal = others.any(|(_, other)| other.attached && other.detach_refused);
            self.on_node(id, &call.node).attached_beside_refusal = is_beside_refusal;
        } else if call.method == Method::NodeUnstageVolume {
            let sharing = Culprit::of(KnownFlaw::SharedMountBlocksUnstage);
            let state = self.on_node(id, &call.node);
            state.causes.retain(|cause| cause.culprit != sharing);
            state.found_at_start = false;
        } else if call.method == Method::ControllerUnpublishVolume {
            self.note_deleted_nodes();
            self.note_twins(id, &call.node);
            // The kubelet does not report a volume that it has taken for one that needs no attach.
            if self.facts_of(id).ever_skipped_attach && !self.is_reported_in_use(id, &call.node) {
                self.note_on(id, &call.node, KnownFlaw::UnwantedAttachDetachesPod, Harm::Cut, Part::Attachment);
            }
            let state = self.on_node(id, &call.node);
            if std::mem::take(&mut state.detach_refused) & std::mem::take(&mut state.mounted_at_restart) {
                self.note_on(id, &call.node, KnownFlaw::RestartDropsVolumeInUse, Harm::Cut, Part::Attachment);
            }
        }
    }

    /// The controller may detach what is not reported in use, and a report that comes once it has begun is too late.
    fn follow_reporting(&mut self, call: &Call, id: &str) {
        let earlier = self.on_node(id, &call.node).unreported_by.take();
        let culprit = match call.method {
            Method::ControllerUnpublishVolume => {
                return earlier.into_iter().for_each(|culprit| self.note_cut(id, &call.node, culprit));
            }
            Method::NodeStageVolume | Method::NodePublishVolume => {
                self.reason_not_to_report(id, &call.node).map(Culprit::of).or(earlier)
            }
            _ => earlier,
        };
        let is_exposed = || !self.is_reported_in_use(id, &call.node) || self.is_being_detached(id, &call.node);
        self.on_node(id, &call.node).unreported_by = culprit.filter(|_| is_exposed());
    }

    fn reason_not_to_report(&mut self, volume: &str, node: &str) -> Option<KnownFlaw> {
        if self.on_node(volume, node).attached && self.facts_of(volume).ever_skipped_attach {
            return Some(KnownFlaw::UnwantedAttachDetachesPod);
        }
        // A kubelet writes its status only if that differs from its cache, and then takes it for written.
        self.stale_nodes.contains(node).then_some(KnownFlaw::StaleCacheHidesVolumeInUse)
    }

    fn is_being_detached(&self, volume: &str, node: &str) -> bool {
        let name = names::attachment(volume, &self.view.catalog.driver(self.driver_of(volume)), node);
        self.view.get::<VolumeAttachment>(&name).is_ok_and(|attachment| attachment.meta.deleting)
    }

    pub(super) fn is_reported_in_use(&self, volume: &str, node: &str) -> bool {
        let names_it = |unique: &String| unique.split_once('^').is_some_and(|(_, id)| id == volume);
        self.view.get::<Node>(node).is_ok_and(|node| node.volumes_in_use.iter().any(names_it))
    }

    fn overtake(&mut self, volume: &str, node: &str, before: u64) {
        for open in self.outstanding.range_mut(..before).map(|(_, open)| open) {
            open.overtaken |= open.call.node == node && open.subject == volume;
        }
    }

    fn after_reply(&mut self, Reply { call, code, injected, response, .. }: &Reply) {
        let Some(id) = &subject(call) else { return };
        let is_made_up = self.outstanding.remove(&call.id).is_some() && *injected && *code == Code::OK;
        if is_made_up && let Some((part, _, true)) = self.effect_of(call, id) {
            self.on_node(id, &call.node).lied_about.insert(part);
        } else if is_made_up && call.method == Method::CreateVolume {
            let ledger = self.ledger(&created_id(call.method, response.as_ref()));
            ledger.is_made_up = !ledger.exists;
        }
        self.overtake(id, &call.node, call.id);
        if call.method == Method::NodeUnpublishVolume && *code != Code::OK {
            self.after_failed_unpublish(call, id);
        }
        let forgets = match call.method {
            Method::CreateVolume => code.is_final() || code.0 == tonic::Code::ResourceExhausted,
            method => method == Method::CreateSnapshot && code.is_final(),
        };
        // The nodes may have changed since the volume was made, and a driver must refuse it for another place.
        let has_moved = code.0 == tonic::Code::AlreadyExists && self.ledger(id).asked_in != requisite_topology(call);
        if forgets && (*injected || has_moved) {
            for created in self.ledger(id).created.clone() {
                self.note_on(&created, &call.node, KnownFlaw::FinalErrorLeaksVolume, Harm::Forgotten, Part::Volume);
            }
        }
    }

    /// A driver cannot be asked to remove a target that something else has filled or mounted on.
    fn after_failed_unpublish(&mut self, call: &Call, id: &str) {
        let Some((target, view)) = path_of(call).zip(self.view.node(&call.node).cloned()) else { return };
        let state = self.on_node(id, &call.node);
        // What a pod put into the bare target is still there if a republish has covered it since.
        let is_filled =
            || view.mount_depth(target) == Ok(0) && view.children(target).is_ok_and(|names| !names.is_empty());
        let filled_by = state.used_bare.get(target).copied().filter(|_| is_filled());
        // Mounts are shared, so a reference on top of another also lands on the source of the first.
        let is_stacked = |(path, _): &(String, _)| {
            !is_within(path, view.layout.root()) && view.mount_depth(path).is_ok_and(|depth| depth > 1)
        };
        let stacked_by = state.causes.iter().find(|cause| cause.undone_by.as_ref().is_some_and(is_stacked));
        if let Some(culprit) = filled_by.or(stacked_by.map(|cause| cause.culprit)) {
            let (part, undone_by) = (self.part_at(target), Some((target.into(), Content::Nothing)));
            self.add_cause(id, &call.node, Cause { culprit, harm: Harm::Blocked, part, undone_by });
        }
    }

    /// The unmount comes before the end of the driver's work, and is judged at once.
    fn at_driver_unmount(&mut self, node: &str, path: &str) {
        let is_late_tear_down = |open: &&Outstanding| {
            open.overtaken
                && open.call.node == node
                && matches!(open.call.method, Method::NodeUnpublishVolume | Method::NodeUnstageVolume)
                && path_of(&open.call) == Some(path)
        };
        let late = self.outstanding.values().find(is_late_tear_down).and_then(|open| open.call.volume.clone());
        if let Some(id) = late.filter(|id| !self.on_node(id, node).users.is_empty()) {
            self.note_on(&id, node, KnownFlaw::LateCall, Harm::Missing, self.part_at(path));
        }
    }

    /// The part that a call acts on, whether it sets that up, and whether it would change anything.
    fn effect_of(&mut self, call: &Call, id: &str) -> Option<(Part, bool, bool)> {
        use Method::*;
        let (part, is_there) = match call.method {
            ControllerPublishVolume | ControllerUnpublishVolume => {
                (Part::Attachment, self.on_node(id, &call.node).attached)
            }
            NodeStageVolume | NodeUnstageVolume => (Part::Device, self.on_node(id, &call.node).staged),
            NodePublishVolume | NodeUnpublishVolume => {
                let path = path_of(call)?;
                (self.part_at(path), self.on_node(id, &call.node).published.contains(path))
            }
            DeleteVolume | DeleteSnapshot => (Part::Volume, self.ledger(id).exists),
            _ => return None,
        };
        let sets_up = matches!(call.method, ControllerPublishVolume | NodeStageVolume | NodePublishVolume);
        Some((part, sets_up, sets_up != is_there))
    }

    fn after_work(&mut self, work: &Work) {
        let (call, open) = (&*work.call, self.outstanding.remove(&work.call.id));
        let Some(id) = &subject(call).filter(|_| work.code == Code::OK) else { return };
        // A fault may hold the answer back, but the work already stands.
        self.overtake(id, &call.node, call.id);
        let is_the_kubelets = path_of(call).is_some();
        let abandoned = work.abandoned || (is_the_kubelets && self.is_orphaned(call));
        // Kubernetes allows for a call that it gave up on, until it has had another answer.
        let is_late = abandoned && open.is_some_and(|open| open.overtaken);
        let culprit =
            Culprit::Flaw(KnownFlaw::LateCall, if is_the_kubelets { Blame::Kubelet } else { Blame::ControlPlane });
        let late = |harm, part| Cause { culprit, harm, part, undone_by: None };
        if let Some((part, sets_up, changes)) = self.effect_of(call, id) {
            self.review_causes(id);
            let (stranding, skips) =
                (KnownFlaw::UnwantedAttachStrandsAttachment, self.skips_attaching(self.driver_of(id)));
            let state = self.on_node(id, &call.node);
            // The attacher may repeat an attach, of which a controller that needs none learns nothing.
            let stays_stranded = skips && state.causes.iter().any(|cause| cause.culprit == Culprit::of(stranding));
            state.take_in(&part, sets_up, !abandoned);
            if stays_stranded {
                self.note_on(id, &call.node, stranding, Harm::Forgotten, Part::Attachment);
            }
            // One that changes nothing does no harm either.
            if is_late && changes && part != Part::Volume {
                self.add_cause(id, &call.node, late(if sets_up { Harm::Forgotten } else { Harm::Missing }, part));
            }
        } else if is_late && matches!(call.method, Method::CreateVolume | Method::CreateSnapshot) {
            let created = created_id(call.method, work.response.as_ref());
            if !self.ledger(&created).exists {
                self.add_cause(&created, &call.node, late(Harm::Forgotten, Part::Volume));
            }
        }
    }

    fn after_failure(&mut self, failure: &Operation) {
        let (node, uid) = (&failure.node, failure.uid.as_deref());
        let Some(volume) = self.view.catalog.volume_of(uid, &failure.volume) else { return };
        if failure.kind == Some(Phase::Reconstruct) && self.system_call_just_failed {
            // Each directory gets one attempt, so this one is as good as not there.
            [uid, None].into_iter().for_each(|pod| self.note(&volume.id, node, KnownFlaw::RestartForgetsVolume, pod));
        }
        let view = self.view.node(node).cloned();
        let has_file = |uid| {
            view.as_ref()
                .is_some_and(|view| view.lstat(&(volume.pod_entry(&view.layout, uid) + "/vol_data.json")).is_ok())
        };
        let has_written = match failure.kind {
            Some(Phase::SetUp) => uid.is_some_and(has_file),
            Some(Phase::MountDevice) => view.as_ref().is_some_and(|view| self.has_device_remains(view, &volume)),
            _ => false,
        };
        let state = self.on_node(&volume.id, node);
        state.last_refused = failure.uid.clone().filter(|_| failure.cause == Some(trace::Cause::SinglePodConflict));
        let is_uncertain = match failure.kind {
            Some(Phase::SetUp | Phase::MapPodDevice) => !failure.is_final,
            // These come after a publish that has succeeded.
            Some(Phase::EvalHostSymlinks | Phase::MapBlockVolume | Phase::MapExpand | Phase::MountExpand) => true,
            _ => false,
        };
        state.uncertain.extend(uid.filter(|_| is_uncertain).map(String::from));
        // The driver is asked for its capabilities once more between the writing of the file and the call.
        state.set_up_sent |= has_written && !failure.is_final;
        let (pod, is_set_up) = match failure.kind {
            Some(Phase::MountDevice | Phase::SetUpDevice) => (None, state.staged),
            Some(Phase::SetUp | Phase::MapPodDevice) => {
                (uid, uid.is_some_and(|uid| state.published.iter().any(|target| target.contains(uid))))
            }
            Some(Phase::DeviceMountRefs) => return self.after_refused_unstage(&volume, node),
            Some(Phase::Detach) => return state.detach_refused = true,
            // A map writes its file before anything else.
            Some(phase) if phase.is_map() => (None, false),
            // The start of the kubelet has been judged already, and the one unmount attempt adds nothing to that.
            Some(Phase::Reconstruct) => {
                let Some(uid) = uid else { return };
                state.unreconstructed.insert(uid.into());
                // But the last file that showed the device may have been spoilt since the start.
                let was_the_last = state.reconstructed.remove(uid) && state.reconstructed.is_empty();
                if was_the_last && state.staged && state.is_tampered_with(&Part::Pod(uid.into())) {
                    self.note(&volume.id, node, KnownFlaw::RestartForgetsVolume, None);
                }
                // Such a bind is never reconstructed, only taken over by its pod's next mount.
                if volume.spec.local == Some(Local::Directory) && !volume.spec.is_block() {
                    self.note(&volume.id, node, KnownFlaw::RestartForgetsVolume, Some(uid));
                }
                return;
            }
            _ if uid.is_some_and(|uid| state.unreconstructed.remove(uid)) => return,
            _ if failure.cause == Some(trace::Cause::UnusableMetadata) => {
                return self.note(&volume.id, node, KnownFlaw::LostMetadataBlocksUnmount, uid);
            }
            _ => return,
        };
        // A filesystem's file is written just before the call, so only a call that was sent can have left it.
        let may_leave_files = volume.spec.is_block() || (failure.is_final && state.set_up_sent);
        // No error makes the kubelet forget what it reconstructed.
        let is_kept = pod.is_some_and(|uid| state.reconstructed.contains(uid));
        if failure.is_final {
            self.overtake(&volume.id, node, u64::MAX);
        }
        if is_set_up && failure.is_final {
            if !is_kept {
                self.note(&volume.id, node, KnownFlaw::FinalErrorForgetsMount, pod);
            }
        } else if may_leave_files {
            // A map makes the device's files and the pod's in one go.
            for pod in if volume.spec.is_block() { [None, uid] } else { [pod, pod] } {
                self.note(&volume.id, node, KnownFlaw::FailedSetUpLeavesFiles, pod);
            }
        }
    }

    pub(super) fn is_setting_up(&self, volume: &Volume, node: &str, uid: &str) -> bool {
        self.outstanding.values().any(|Outstanding { call, .. }| {
            (call.method, call.node.as_str()) == (Method::NodePublishVolume, node)
                && call.volume.as_ref() == Some(&volume.id)
                && path_of(call).is_some_and(|target| target.contains(uid))
        })
    }

    fn after_fault(&mut self, node: &str, by: Actor, subject: &str, effect: Option<Effect>) {
        if (by, subject, effect) == (Actor::Kubelet, "nodes", Some(Effect::CacheLags)) {
            self.stale_nodes.insert(node.into());
        } else if let Some(("persistentvolumes" | "persistentvolumeclaims", name)) = subject.split_once('/')
            && (by, effect) == (Actor::Kubelet, Some(Effect::ApiReadFails))
            && let Some(volume) = self.view.catalog.volume_of(None, name)
        {
            for uid in self.on_node(&volume.id, node).users.clone() {
                self.note(&volume.id, node, KnownFlaw::RestartUnmountsRunningPod, Some(&uid));
            }
        } else if let (Actor::Kubelet, Some(Effect::SystemCallFails(SystemCall::Remove | SystemCall::Umount, _))) =
            (by, effect)
            && let (Some(volume), _) = self.view.catalog.owners_of(subject)
        {
            // Most clean-ups are retried, and then the path goes.
            let (culprit, undone_by) =
                (Culprit::of(KnownFlaw::CleanUpNotRetried), Some((subject.into(), Content::Nothing)));
            self.add_cause(
                &volume.id,
                node,
                Cause { culprit, harm: Harm::Forgotten, part: self.part_at(subject), undone_by },
            );
        }
    }
}
