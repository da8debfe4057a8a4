//! A volume that is deleted while it is mounted. Only an attachment would have made the provisioner wait.

use csilab_proto::csi::controller_service_capability::rpc::Type as ControllerCan;

use super::excuse::{Culprit, Harm, Part};
use super::{Blame, Checker, KnownFlaw, Offence, OnNode, Particulars};

const FLAW: KnownFlaw = KnownFlaw::NoAttachDeletesMountedVolume;

impl Checker {
    /// At a `DeleteVolume`.
    pub(super) fn check_deletion(&mut self, volume: &str) {
        let facts = self.facts_of(volume);
        if !facts.ever_skipped_attach && facts.controller.contains(&ControllerCan::PublishUnpublishVolume) {
            return;
        }
        // A mount that something else has stranded is that thing's finding.
        let is_on_its_way = |state: &OnNode| {
            (state.staged || !state.published.is_empty())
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
        let nodes = self.ledger(volume).nodes.iter().filter(|(_, state)| state.deleted_too_early);
        for (node, staged, targets) in
            Vec::from_iter(nodes.map(|(node, it)| (node.clone(), it.staged, it.published.clone())))
        {
            let parts = targets.iter().map(|target| self.part_at(target)).chain(staged.then_some(Part::Device));
            Vec::from_iter(parts).into_iter().for_each(|part| self.note_on(volume, &node, FLAW, Harm::Blocked, part));
        }
    }
}
