//! A volume that is deleted while it is mounted. Only an attachment would have made the provisioner wait.

use csilab_proto::Method;
use csilab_proto::csi::controller_service_capability::rpc::Type as ControllerCan;
use csilab_sim::trace::Call;

use super::calls::path_of;
use super::excuse::{Culprit, Harm, Part};
use super::{Blame, Checker, KnownFlaw, Offence, OnNode, Particulars};

const FLAW: KnownFlaw = KnownFlaw::NoAttachDeletesMountedVolume;

impl Checker {
    fn deletion_waits(&self, volume: &str) -> bool {
        let facts = self.facts_of(volume);
        !facts.ever_skipped_attach && facts.controller.contains(&ControllerCan::PublishUnpublishVolume)
    }

    /// At a `DeleteVolume`.
    pub(super) fn check_deletion(&mut self, volume: &str) {
        if self.deletion_waits(volume) {
            return;
        }
        // A mount that something else has stranded is that thing's finding.
        let is_on_its_way = |state: &OnNode| {
            state.is_mounted()
                && (state.causes.is_empty() && state.mishandled.is_empty() && state.lied_about.is_empty())
        };
        let nodes = self.ledger(volume).nodes.iter().filter(|(_, state)| is_on_its_way(state));
        let nodes = Vec::from_iter(nodes.map(|(node, _)| node.clone()));
        if nodes.is_empty() || self.reported.iter().any(|(_, reported, _)| reported == volume) {
            return;
        }
        for node in &nodes {
            self.on_node(volume, node).deleted_too_early = true;
            let about = Particulars { volume, node: Some(node), ..Particulars::default() };
            self.report(Offence::DeletedWhileMounted, Blame::ControlPlane, about, Some(Culprit::of(FLAW)), &[]);
        }
    }

    /// The driver has carried it out, and may now answer each tear-down with `NotFound`.
    pub(super) fn after_deletion(&mut self, volume: &str) {
        let waits = self.deletion_waits(volume);
        let ledger = self.ledger(volume);
        ledger.deleted_without_waiting |= !waits && !ledger.driver_failing;
        let nodes = self.ledger(volume).nodes.iter().filter(|(_, state)| state.deleted_too_early);
        for (node, staged, targets) in
            Vec::from_iter(nodes.map(|(node, it)| (node.clone(), it.staged, it.published.clone())))
        {
            let parts = targets.iter().map(|target| self.part_at(target)).chain(staged.then_some(Part::Device));
            Vec::from_iter(parts).into_iter().for_each(|part| self.note_on(volume, &node, FLAW, Harm::Blocked, part));
        }
    }

    /// A kubelet also tears down what a power cut has unmounted, and so may come to a volume that has gone.
    pub(super) fn after_refusal(&mut self, call: &Call, volume: &str) {
        let ledger = self.ledger(volume);
        if ledger.deleted_without_waiting
            && !ledger.exists
            && matches!(call.method, Method::NodeUnpublishVolume | Method::NodeUnstageVolume)
        {
            let part = self.part_at(path_of(call).unwrap_or_default());
            self.note_on(volume, &call.node, FLAW, Harm::Blocked, part);
        }
    }
}
