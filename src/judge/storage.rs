//! What the driver makes and grows: which volumes and snapshots exist, what they must hold, and how large they are.

use csilab_proto::csi::volume_content_source::Type;
use csilab_proto::{Code, Method, Payload, csi};
use csilab_sim::trace::{Call, Work};

use super::ledger::Places;
use super::{Blame, Checker, Offence, Particulars};

/// The ID in the answer to a `CreateVolume` or a `CreateSnapshot`.
pub(super) fn created_id(method: Method, response: Option<&Payload>) -> String {
    let id = response.and_then(|response| match method {
        Method::CreateSnapshot => Some(response.decode::<csi::CreateSnapshotResponse>().ok()?.snapshot?.snapshot_id),
        _ => Some(response.decode::<csi::CreateVolumeResponse>().ok()?.volume?.volume_id),
    });
    id.unwrap_or_default()
}

/// The ID of what the new thing is a copy of.
fn source_id(call: &Call) -> Option<String> {
    if call.method == Method::CreateSnapshot {
        return call.volume.clone();
    }
    Some(match call.request.decode::<csi::CreateVolumeRequest>().ok()?.volume_content_source?.r#type? {
        Type::Snapshot(source) => source.snapshot_id,
        Type::Volume(source) => source.volume_id,
    })
}

/// The places that a `CreateVolume` allows.
pub(super) fn requisite_topology(call: &Call) -> Places {
    if call.method != Method::CreateVolume {
        return Places::new();
    }
    let request = call.request.decode::<csi::CreateVolumeRequest>().ok();
    let places = request.and_then(|it| it.accessibility_requirements).map(|it| it.requisite).unwrap_or_default();
    places.into_iter().map(|place| place.segments.into_iter().collect()).collect()
}

impl Checker {
    pub(super) fn on_creation(&mut self, work: &Work, name: &str) {
        let (call, id, is_snapshot) = (
            &*work.call,
            created_id(work.call.method, work.response.as_ref()),
            work.call.method == Method::CreateSnapshot,
        );
        self.view.sim().alias(&id, &self.view.sim().name_of(name));
        let source = source_id(call).map(|source| self.ledger(&source));
        let (files, spoilt) = source.map(|source| (source.files.clone(), source.spoilt.clone())).unzip();
        // Once the first has been deleted, the same name rightly makes another.
        let mut twins = std::mem::take(&mut self.ledger(name).created);
        twins.retain(|twin| self.ledger(twin).exists);
        let request = self.ledger(name);
        (request.created, request.asked_in) = (twins, requisite_topology(call));
        request.created.insert(id.clone());
        (request.is_snapshot, request.has_source) = (is_snapshot, files.is_some());
        let (retained, made) = (request.retained, self.ledger(&id));
        // A repeated call copies nothing.
        if !std::mem::replace(&mut made.exists, true) {
            (made.files, made.spoilt) = (files.unwrap_or_default(), spoilt.unwrap_or_default());
        }
        (made.retained, made.is_snapshot) = (retained, is_snapshot);
        made.calls.push(work.call.clone());
    }

    /// An expansion must give at least what was asked for. Only the node may leave the size out.
    pub(super) fn check_sizes(&mut self, work: &Work) {
        let (call, Some(response)) = (&*work.call, work.response.as_ref().filter(|_| work.code == Code::OK)) else {
            return;
        };
        let (range, size) = match call.method {
            Method::ControllerExpandVolume => (
                call.request.decode().ok().and_then(|r: csi::ControllerExpandVolumeRequest| r.capacity_range),
                response.decode().ok().map(|r: csi::ControllerExpandVolumeResponse| r.capacity_bytes),
            ),
            Method::NodeExpandVolume => (
                call.request.decode().ok().and_then(|r: csi::NodeExpandVolumeRequest| r.capacity_range),
                response.decode().ok().map(|r: csi::NodeExpandVolumeResponse| r.capacity_bytes).filter(|it| *it != 0),
            ),
            _ => return,
        };
        if let (Some(id), Some(size), Some(wanted)) = (&call.volume, size, range.map(|range| range.required_bytes))
            && size < wanted
        {
            let (found, wanted) = (&size.to_string(), &wanted.to_string());
            let about = Particulars { volume: id, found, wanted, ..Particulars::default() };
            self.violate(Offence::TooSmall(call.method), Blame::Driver, about);
        }
    }
}
