//! The answers that describe what exists, held against what the driver has made.

use csilab_proto::csi;
use csilab_proto::csi::controller_service_capability::rpc::Type as ControllerCan;

use super::Harm::{self, Tolerated};
use super::identity::Identity;
use super::made::Made;
use super::{Findings, Rule};

/// Returns whether the page is the whole list. Over several pages, CSI lets entries go missing.
fn check_page(entries: usize, most: i32, starting_token: &str, next_token: &str, out: &mut Findings<'_>) -> bool {
    if usize::try_from(most).is_ok_and(|most| (1..entries).contains(&most)) {
        out.add(Rule::Paged, "entries", Tolerated).found(entries).wanted(most);
    }
    out.text("next_token", next_token);
    starting_token.is_empty() && next_token.is_empty()
}

impl Made {
    pub fn validation(&self, answer: &csi::ValidateVolumeCapabilitiesResponse, out: &mut Findings<'_>) {
        let request: csi::ValidateVolumeCapabilitiesRequest = out.call.request.decode().unwrap_or_default();
        out.text("message", &answer.message);
        if let Some(confirmed) = &answer.confirmed {
            let is_set = !confirmed.volume_capabilities.is_empty();
            out.unless(is_set, Rule::Required, "confirmed.volume_capabilities", Tolerated);
            out.map("confirmed.volume_context", &confirmed.volume_context);
            out.map("confirmed.parameters", &confirmed.parameters);
            out.map("confirmed.mutable_parameters", &confirmed.mutable_parameters);
        } else if let Some(volume) = self.volumes.get(&request.volume_id)
            && let Ok(creation) = volume.call.request.decode::<csi::CreateVolumeRequest>()
            && creation.volume_capabilities == request.volume_capabilities
            && volume.answer.volume_context == request.volume_context
        {
            out.add(Rule::Confirmed, "", Tolerated).after(&volume.call);
        }
    }

    pub fn list_of_volumes(&self, list: &csi::ListVolumesResponse, identity: &Identity, out: &mut Findings<'_>) {
        let (call, has_nodes) = (out.call, identity.controller_can(ControllerCan::ListVolumesPublishedNodes));
        let request: csi::ListVolumesRequest = call.request.decode().unwrap_or_default();
        for entry in &list.entries {
            let Some(volume) = out.present("entries.volume", entry.volume.as_ref(), Tolerated) else { continue };
            out.unless(entry.status.is_some() || !has_nodes, Rule::Promised, "entries.status", Tolerated);
            let status = entry.status.as_ref().map(|it| (&*it.published_node_ids, it.volume_condition.as_ref()));
            self.described_volume(volume, status, identity, out);
        }
        if check_page(list.entries.len(), request.max_entries, &request.starting_token, &list.next_token, out) {
            let is_listed = |id: &str| list.entries.iter().flat_map(|it| &it.volume).any(|it| it.volume_id == id);
            for (id, volume) in self.volumes.iter().filter(|(id, it)| it.is_known_to(call) && !is_listed(id)) {
                out.add(Rule::Complete, "entries", Tolerated).found(id).after(&volume.call);
            }
        }
    }

    pub fn one_volume(&self, answer: &csi::ControllerGetVolumeResponse, identity: &Identity, out: &mut Findings<'_>) {
        let status = out.present("status", answer.status.as_ref(), Tolerated);
        let Some(volume) = out.present("volume", answer.volume.as_ref(), Tolerated) else { return };
        let is_asked = volume.volume_id.is_empty() || out.call.volume.as_ref() == Some(&volume.volume_id);
        out.unless(is_asked, Rule::AsAsked, "volume.volume_id", Tolerated);
        let status = status.map(|it| (&*it.published_node_ids, it.volume_condition.as_ref()));
        self.described_volume(volume, status, identity, out);
    }

    /// `status` has the IDs of the nodes to which it is attached, and its condition.
    fn described_volume(
        &self,
        volume: &csi::Volume,
        status: Option<(&[String], Option<&csi::VolumeCondition>)>,
        identity: &Identity,
        out: &mut Findings<'_>,
    ) {
        out.volume(volume, identity, Tolerated);
        // The context is optional, and many drivers do not keep it.
        if let Some(made) = self.volumes.get(&volume.volume_id).filter(|_| !volume.volume_context.is_empty()) {
            out.stable("volume.volume_context", made.answer.volume_context == volume.volume_context, &made.call);
        }
        let Some((nodes, condition)) = status else { return };
        out.condition(condition, identity.controller_can(ControllerCan::VolumeCondition));
        if !identity.controller_can(ControllerCan::ListVolumesPublishedNodes) {
            return;
        }
        for (_, attachment) in self.attachments.iter().filter(|((id, _), _)| *id == volume.volume_id) {
            let request: csi::ControllerPublishVolumeRequest = attachment.call.request.decode().unwrap_or_default();
            if attachment.is_older_than(out.call) && !nodes.contains(&request.node_id) {
                out.add(Rule::Complete, "published_node_ids", Tolerated).found(request.node_id).after(&attachment.call);
            }
        }
    }

    pub fn list_of_snapshots(&self, list: &csi::ListSnapshotsResponse, out: &mut Findings<'_>) {
        let (call, request) = (out.call, out.call.request.decode::<csi::ListSnapshotsRequest>().unwrap_or_default());
        // The snapshotter asks only by ID, and believes the first entry.
        let harm = if request.snapshot_id.is_empty() { Tolerated } else { Harm::ImportFails };
        let admits = |filter: &str, value: &str| filter.is_empty() || filter == value;
        let listed = || list.entries.iter().flat_map(|entry| &entry.snapshot);
        for (index, snapshot) in listed().enumerate() {
            let (id, source) = (&snapshot.snapshot_id, &snapshot.source_volume_id);
            out.snapshot(snapshot, Tolerated);
            let harm = if index == 0 { harm } else { Tolerated };
            out.unless(id.is_empty() || admits(&request.snapshot_id, id), Rule::AsAsked, "snapshot.snapshot_id", harm);
            let is_asked = source.is_empty() || admits(&request.source_volume_id, source);
            out.unless(is_asked, Rule::AsAsked, "snapshot.source_volume_id", Tolerated);
        }
        if !check_page(list.entries.len(), request.max_entries, &request.starting_token, &list.next_token, out) {
            return;
        }
        for (id, snapshot) in self.snapshots.iter().filter(|(_, it)| it.answer.ready_to_use && it.is_known_to(call)) {
            let source = snapshot.call.volume.as_deref().unwrap_or_default();
            if !admits(&request.snapshot_id, id) || !admits(&request.source_volume_id, source) {
                continue;
            }
            match listed().find(|listed| listed.snapshot_id == *id) {
                None => _ = out.add(Rule::Complete, "entries", harm).found(id).after(&snapshot.call),
                Some(listed) if listed.ready_to_use => {}
                Some(_) => _ = out.add(Rule::Stable, "snapshot.ready_to_use", harm).after(&snapshot.call),
            }
        }
    }

    pub fn one_snapshot(&self, answer: &csi::GetSnapshotResponse, out: &mut Findings<'_>) {
        let Some(snapshot) = out.present("snapshot", answer.snapshot.as_ref(), Tolerated) else { return };
        let request: csi::GetSnapshotRequest = out.call.request.decode().unwrap_or_default();
        out.snapshot(snapshot, Tolerated);
        let is_asked = snapshot.snapshot_id.is_empty() || snapshot.snapshot_id == request.snapshot_id;
        out.unless(is_asked, Rule::AsAsked, "snapshot.snapshot_id", Tolerated);
    }
}
