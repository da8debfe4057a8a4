//! What a publish leaves at its target: the size of a copy, the mount group, and a volume that should be gone.

use std::collections::BTreeMap;
use std::sync::Arc;

use csilab_proto::csi::NodePublishVolumeRequest;
use csilab_proto::csi::volume_capability::AccessType;
use csilab_sim::trace::Call;

use super::{Findings, Harm, Rule};
use crate::judge::{Checker, NodeView};

const GROUP_MAY_WRITE: u32 = 0o070;
const ALL_MAY_WRITE: u32 = 0o007;

/// A volume that the driver said it had deleted.
pub(super) struct Deleted {
    call: Arc<Call>,
    /// What pods had written, by path.
    files: BTreeMap<String, String>,
    /// A step's publish of it that the driver served.
    published_by: Option<Arc<Call>>,
}

impl Checker {
    /// A step has published a volume that was deleted, and it is still at its target.
    pub fn check_deleted_volume(&mut self, id: &str) {
        let Some(deleted) = self.conformance.deleted.get_mut(id) else { return };
        let Some(call) = deleted.published_by.take() else { return };
        let Some(node) = self.view.node(&call.node) else { return };
        let target = call.request.decode::<NodePublishVolumeRequest>().unwrap_or_default().target_path;
        let is_kept = |(path, content): (&String, &String)| {
            node.read(&format!("{target}/{path}")).is_ok_and(|found| found == content.as_bytes())
        };
        let (rule, harm) = match deleted.files.iter().any(is_kept) {
            true => (Rule::Deleted, Harm::DataKept),
            false => (Rule::UnknownOnceDeleted, Harm::Tolerated),
        };
        let mut findings = Findings::of(&call);
        findings.add(rule, "", harm).after(&deleted.call);
        self.report_lapses(findings);
    }

    pub(super) fn note_deletion(&mut self, call: &Arc<Call>) {
        let Some(id) = call.volume.clone() else { return };
        let files = || self.ledgers.get(call.volume.as_ref()?).map(|ledger| ledger.files.clone());
        let deleted = || Deleted { call: call.clone(), files: files().unwrap_or_default(), published_by: None };
        self.conformance.deleted.entry(id).or_insert_with(deleted);
    }

    pub(super) fn check_publication(&mut self, out: &mut Findings<'_>) {
        let (call, books) = (out.call, &mut self.conformance);
        let Some(id) = &call.volume else { return };
        if books.direct.contains(&call.id) {
            return books.deleted.get_mut(id).into_iter().for_each(|it| it.published_by = Some(call.clone()));
        }
        // A smaller step could be lost in what a filesystem keeps for itself.
        let larger_copy =
            books.made.volumes.get(id).filter(|it| it.source_size > 0 && it.source_size <= it.size / 5 * 4);
        if larger_copy.is_none() && !books.checks_mount_group {
            return;
        }
        let request: NodePublishVolumeRequest = call.request.decode().unwrap_or_default();
        let Some(AccessType::Mount(mount)) = request.volume_capability.and_then(|it| it.access_type) else { return };
        let Some(node) = self.view.node(&call.node).filter(|_| !request.readonly) else { return };
        if let Some(copy) = larger_copy
            && let Some(size) = size_of_own_filesystem(node, &request.target_path)
            && (copy.source_size / 4 * 3..=copy.source_size).contains(&size)
        {
            out.add(Rule::Resized, "", Harm::NoRoom).found(size).wanted(copy.size).after(&copy.call);
        }
        if let Some(group) = mount.volume_mount_group.parse().ok().filter(|_| books.checks_mount_group) {
            check_group(node, &request.target_path, group, out);
        }
    }
}

/// None for a directory of a larger filesystem, whose size says nothing of the volume's.
fn size_of_own_filesystem(node: &NodeView, target: &str) -> Option<i64> {
    let size = node.filesystem_size(target).ok()?.try_into().ok()?;
    let top = node.mount_table().ok()?.into_iter().rfind(|mount| mount.point == target)?;
    (top.root == "/").then_some(size)
}

fn check_group(node: &NodeView, target: &str, group: u32, out: &mut Findings<'_>) {
    // A driver in this process sets the emulated ownership, and any other the real one.
    let Ok(emulated) = node.ownership(target) else { return };
    let found = if emulated.group == group { emulated } else { node.real_ownership(target).unwrap_or(emulated) };
    let ignores_modes = node.filesystem_at(target).is_some_and(|it| it.ignores_modes);
    let allows = |bits| ignores_modes || found.mode & bits == bits;
    let (rule, harm) = match (found.group == group, allows(ALL_MAY_WRITE)) {
        (true, _) if allows(GROUP_MAY_WRITE) => return,
        (true, _) => (Rule::OpenToGroup, Harm::Tolerated),
        (false, true) => (Rule::GivenToGroup, Harm::Tolerated),
        (false, false) => (Rule::GivenToGroup, Harm::NoAccess),
    };
    let found = format_args!("group {} and mode {:o}", found.group, found.mode);
    out.add(rule, "", harm).found(found).wanted(group);
}
