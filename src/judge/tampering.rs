//! What a `tamper` step harms.

use csilab_sim::host::{is_within, parent};

use super::excuse::{Cause, Content, Culprit, Harm, Part};
use super::{Checker, NodeView};
use crate::scenario::TamperAction;

impl Checker {
    /// Call it just before the act. `path` is what will change: for a reference, the new mount point.
    pub fn note_tampering(&mut self, action: TamperAction, node: &NodeView, volume: &str, path: &str) {
        let known = self.view.catalog.volume(volume);
        let (backing, inline_in) = known.map(|it| (it.backing.clone(), it.inline_in.clone())).unwrap_or_default();
        let root = node.mount_above(path).or(backing.as_deref().filter(|backing| is_within(parent(path), backing)));
        let (part, harms): (_, &[Harm]) = match (action, root) {
            // Inside the volume, it touches that one file.
            (TamperAction::Write | TamperAction::Remove, Some(root)) => {
                self.ledger(volume).spoilt.insert(path[root.len() + 1..].into(), Culprit::Tampering);
                return;
            }
            (TamperAction::Write | TamperAction::Remove, None) => (self.part_at(path), &[Harm::Blocked]),
            (TamperAction::Unmount, _) => (self.part_at(path), &[Harm::Missing]),
            (TamperAction::Stale, _) => (self.part_at(path), &[Harm::Missing, Harm::Blocked]),
            // The kubelet unstages nothing that is mounted elsewhere too, and a driver need not delete it.
            (TamperAction::AddReference, _) => (inline_in.map_or(Part::Device, Part::Pod), &[Harm::Blocked]),
            // An open file or an empty directory is no damage: Kubernetes must cope with both.
            _ => return,
        };
        let causes = &mut self.on_node(volume, node.name()).causes;
        let earlier = causes.iter().filter(|it| it.culprit == Culprit::Tampering).filter_map(|it| it.undone_by.clone());
        let undone_by =
            earlier.into_iter().find(|(other, _)| other == path).or(Some((path.into(), Content::at(node, path))));
        let cause = |harm: &Harm| Cause {
            culprit: Culprit::Tampering,
            harm: *harm,
            part: part.clone(),
            undone_by: undone_by.clone(),
        };
        causes.extend(harms.iter().map(cause));
    }

    /// Call it after the act, which may have undone an earlier one, or failed.
    pub fn end_tampering(&mut self, volume: &str) {
        self.review_causes(volume);
    }
}
