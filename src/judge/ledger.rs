//! The judge's own books.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use csilab_sim::host::FileId;
use csilab_sim::trace::Call;

use super::excuse::{Cause, Culprit, Part};

/// Topologies, each by its segments.
pub(super) type Places = BTreeSet<BTreeMap<String, String>>;

/// What the calls and the host have shown of one volume.
#[derive(Default)]
pub(super) struct Ledger {
    /// Boxed, since a map has room for eleven and mostly holds one.
    pub nodes: BTreeMap<String, Box<OnNode>>,
    /// Whether the driver made it, and has not removed it.
    pub exists: bool,
    /// For a name given to `CreateVolume`: the IDs that the driver answered with, and has not deleted since.
    pub created: BTreeSet<String>,
    /// Whether it is a snapshot, or the name given to `CreateSnapshot`.
    pub is_snapshot: bool,
    /// Whether its policy is to outlive its claim.
    pub retained: bool,
    /// For a name given to `CreateVolume`: whether a provisioner stopped before there was a PV.
    pub interrupted: bool,
    /// The driver that was last called about it, unless that is the first.
    pub asked_of: Option<Arc<str>>,
    /// For such a name: whether it is for a clone or a restore.
    pub has_source: bool,
    /// For such a name: where the call that made its volume allowed it to be.
    pub asked_in: Places,
    /// The identity of its root, from the first time that it was seen.
    pub root: Option<FileId>,
    /// What pods wrote, by path.
    pub files: BTreeMap<String, String>,
    /// By path: the files that were tampered with, or that a misled container wrote somewhere else.
    pub spoilt: BTreeMap<String, Culprit>,
    pub calls: Vec<Arc<Call>>,
    /// Whether its ID came from an OK for which the driver made nothing.
    pub is_made_up: bool,
    /// Whether an OK about it was untrue.
    pub driver_lied: bool,
    /// Whether the driver itself failed the last call that would move it on. A refused deletion does not count.
    pub driver_failing: bool,
    /// Whether a call came out of order, so that the driver may be right to refuse.
    pub misordered: bool,
    pub deletion_refused: bool,
    /// Whether it was deleted with no attachment to wait for, before the driver had begun to fail its calls.
    pub deleted_without_waiting: bool,
}

#[derive(Default)]
pub(super) struct OnNode {
    pub attached: bool,
    pub staged: bool,
    /// How many mounts the target had when its last unpublish was sent.
    pub depth_at_unpublish: usize,
    /// Target paths.
    pub published: BTreeSet<String>,
    /// The UIDs of the pods here whose containers use it.
    pub users: BTreeSet<String>,
    /// The path of the last unpublish or unstage.
    pub last_tear_down: Option<String>,
    /// Whether a stage or a publish was ever sent, or got so far as to write its file.
    pub set_up_sent: bool,
    /// The UIDs of the pods whose directories for it a starting kubelet could not read.
    pub unreconstructed: BTreeSet<String>,
    /// Since the last detach: whether one was given up as unsafe, and whether a kubelet started with it mounted.
    pub detach_refused: bool,
    pub mounted_at_restart: bool,
    /// Whether its attach here began while another node's refused detach was pending.
    pub attached_beside_refusal: bool,
    /// Whether a `DeleteVolume` has overtaken its tear-down.
    pub deleted_too_early: bool,
    /// Whether the kubelet that runs reconstructed it, and has not unstaged it since.
    pub found_at_start: bool,
    /// What has had it detached too early since the last stage or publish.
    pub reattached_after: Option<Culprit>,
    /// Why it is mounted and yet not reported in use, until a report has come in time.
    pub unreported_by: Option<Culprit>,
    /// The ID of the last call on it, until that is answered.
    pub unanswered: Option<u64>,
    /// The pod that was refused it for another's sake, if that was its last failure and no call has come since.
    pub last_refused: Option<String>,
    /// Whether its VolumeAttachment was there when the controller last started.
    pub attachment_inherited: bool,
    /// The parts whose stage or publish the kubelet has sent, and has not seen end.
    pub being_set_up: BTreeSet<Part>,
    /// Whether a stage has been sent since the last unstage, or since the device's `vol_data.json` was last seen absent.
    pub needs_device_file: bool,
    /// Whether a kubelet has stopped since the last stage was sent.
    pub needs_stage: bool,
    /// The UIDs of the pods whose directories the starting kubelet could read, until it has published for them.
    pub reconstructed: BTreeSet<String>,
    /// The UIDs of the pods whose last publish has ended in an uncertain error.
    pub uncertain: BTreeSet<String>,
    /// Whether one of the kubelet's system calls on it has ever failed.
    pub system_call_failed: bool,
    /// The parts to which the kubelet has done what no known flaw does, until it sets them up again.
    pub mishandled: BTreeSet<Part>,
    pub causes: Vec<Cause>,
    /// The parts for which an OK was given with no work done, until the work is done after all.
    pub lied_about: BTreeSet<Part>,
    /// By pod UID: why a running container was given the wrong thing.
    pub misled: BTreeMap<String, Culprit>,
    /// By target path: why a container was once given the bare directory, in which it may have left something.
    pub used_bare: BTreeMap<String, Culprit>,
}

impl Ledger {
    pub fn is_in_storage(&self) -> bool {
        (self.exists && !self.retained) || self.nodes.values().any(|node| node.attached)
    }

    pub fn forget_data(&mut self) {
        (self.exists, self.root) = (false, None);
        self.files.clear();
        self.spoilt.clear();
    }
}
