//! The answers that make volumes, snapshots and attachments. Each is kept, to be held against later ones.

use std::collections::BTreeMap;
use std::sync::Arc;

use csilab_cluster::objects::Strings;
use csilab_proto::csi::volume_content_source::Type as Source;
use csilab_proto::{Method, csi};
use csilab_sim::trace::Call;

use super::Harm::{self, Tolerated};
use super::fields::size_of_map;
use super::identity::{Identity, are_same_set};
use super::{Findings, Rule};

/// The API server's limit on a VolumeAttachment's metadata.
const LARGEST_PUBLISH_CONTEXT: usize = 256 << 10;

/// What certainly exists: a thing is forgotten as soon as anyone asks to undo it.
#[derive(Default)]
pub(super) struct Made {
    /// By ID. Boxed, since a map has room for eleven and mostly holds one.
    pub volumes: BTreeMap<String, Box<Thing<csi::Volume>>>,
    pub snapshots: BTreeMap<String, Box<Thing<csi::Snapshot>>>,
    /// The publish contexts, by volume ID and node name.
    pub attachments: BTreeMap<(String, String), Box<Thing<Strings>>>,
    last_call: u64,
}

pub(super) struct Thing<T> {
    pub call: Arc<Call>,
    pub answer: T,
    /// The last call that had arrived when it was made.
    since: u64,
    /// In bytes; for a snapshot, that of its volume.
    pub size: i64,
    /// That of what it is a copy of, or 0.
    pub source_size: i64,
}

impl<T> Thing<T> {
    pub fn is_older_than(&self, call: &Call) -> bool {
        self.since < call.id
    }

    /// Where each node has a Controller service of its own, it knows only what it has made itself.
    pub fn is_known_to(&self, call: &Call) -> bool {
        self.is_older_than(call) && self.call.node == call.node
    }
}

/// Zero means that it is not known.
fn may_be_same_size(one: i64, other: i64) -> bool {
    one == other || one == 0 || other == 0
}

fn snapshot_name(call: &Call) -> String {
    call.request.decode::<csi::CreateSnapshotRequest>().unwrap_or_default().name
}

impl Made {
    pub fn on_call(&mut self, call: &Call) {
        self.last_call = call.id;
        self.forget_what_is_undone_by(call);
    }

    pub fn forget_what_is_undone_by(&mut self, call: &Call) {
        let id = call.volume.as_deref().unwrap_or_default();
        match call.method {
            Method::DeleteVolume => _ = self.volumes.remove(id),
            Method::DeleteSnapshot => {
                let request: csi::DeleteSnapshotRequest = call.request.decode().unwrap_or_default();
                self.snapshots.remove(&request.snapshot_id);
            }
            Method::ControllerUnpublishVolume => _ = self.attachments.remove(&(id.into(), call.node.clone())),
            Method::ControllerExpandVolume | Method::NodeExpandVolume => {
                self.volumes.get_mut(id).into_iter().for_each(|volume| volume.answer.capacity_bytes = 0)
            }
            _ => {}
        }
    }

    fn thing<T>(&self, call: &Arc<Call>, answer: T, size: i64, source_size: i64) -> Box<Thing<T>> {
        Box::new(Thing { call: call.clone(), answer, since: self.last_call, size, source_size })
    }

    /// A repeat that gives another ID has made a second volume, which is found as a leak.
    pub fn volume(&mut self, answer: csi::CreateVolumeResponse, identity: &Identity, out: &mut Findings<'_>) {
        let Some(volume) = out.present("volume", answer.volume, Harm::ClaimPending) else { return };
        let request: csi::CreateVolumeRequest = out.call.request.decode().unwrap_or_default();
        let (size, required) = (volume.capacity_bytes, request.capacity_range.unwrap_or_default().required_bytes);
        let source = request.volume_content_source.and_then(|source| source.r#type);
        out.volume(&volume, identity, Harm::ClaimPending);
        if (1..required).contains(&size) {
            out.add(Rule::LargeEnough, "volume.capacity_bytes", Harm::ClaimPending).found(size).wanted(required);
        }
        match &volume.content_source {
            Some(given) => out.unless(given.r#type == source, Rule::AsAsked, "volume.content_source", Tolerated),
            None => out.unless(source.is_none(), Rule::NamesSource, "volume.content_source", Harm::ClaimPending),
        }
        match self.volumes.get(&volume.volume_id).map(Box::as_ref) {
            _ if volume.volume_id.is_empty() => {}
            Some(Thing { call, .. }) if call.volume != out.call.volume => {
                out.add(Rule::Unique, "volume.volume_id", Harm::SharedData).found(&volume.volume_id).after(call);
            }
            Some(Thing { call, answer: first, .. }) => {
                out.stable("volume.volume_context", first.volume_context == volume.volume_context, call);
                out.stable("volume.capacity_bytes", may_be_same_size(first.capacity_bytes, size), call);
                let is_same = are_same_set(&first.accessible_topology, &volume.accessible_topology);
                out.stable("volume.accessible_topology", is_same, call);
            }
            None => {
                let source_size = source.and_then(|source| match source {
                    Source::Volume(it) => Some(self.volumes.get(&it.volume_id)?.size),
                    Source::Snapshot(it) => Some(self.snapshots.get(&it.snapshot_id)?.size),
                });
                let thing = self.thing(out.call, volume, size.max(required), source_size.unwrap_or(0));
                self.volumes.insert(thing.answer.volume_id.clone(), thing);
            }
        }
    }

    pub fn snapshot(&mut self, answer: csi::CreateSnapshotResponse, out: &mut Findings<'_>) {
        let Some(snapshot) = out.present("snapshot", answer.snapshot, Harm::SnapshotLost) else { return };
        let (source, given) = (out.call.volume.as_deref().unwrap_or_default(), &snapshot.source_volume_id);
        out.snapshot(&snapshot, Harm::SnapshotLost);
        out.unless(given.is_empty() || given == source, Rule::AsAsked, "snapshot.source_volume_id", Tolerated);
        match self.snapshots.get(&snapshot.snapshot_id).map(Box::as_ref) {
            _ if snapshot.snapshot_id.is_empty() => {}
            Some(Thing { call, .. }) if snapshot_name(call) != snapshot_name(out.call) => {
                out.add(Rule::Unique, "snapshot.snapshot_id", Harm::SharedData)
                    .found(&snapshot.snapshot_id)
                    .after(call);
            }
            // Until it is ready, the driver may still be learning its size and its time.
            Some(Thing { call, answer: first, .. }) if first.ready_to_use => {
                out.stable("snapshot.ready_to_use", snapshot.ready_to_use, call);
                out.stable("snapshot.size_bytes", may_be_same_size(first.size_bytes, snapshot.size_bytes), call);
                // Storage often keeps the time less exactly than the driver first had it.
                let times = first.creation_time.zip(snapshot.creation_time);
                let is_same = times.is_none_or(|(first, now)| first.seconds.abs_diff(now.seconds) <= 1);
                out.stable("snapshot.creation_time", is_same, call);
            }
            _ => {
                let thing = self.thing(out.call, snapshot, self.volumes.get(source).map_or(0, |it| it.size), 0);
                self.snapshots.insert(thing.answer.snapshot_id.clone(), thing);
            }
        }
    }

    pub fn attachment(&mut self, answer: csi::ControllerPublishVolumeResponse, out: &mut Findings<'_>) {
        let (context, call) = (answer.publish_context, out.call);
        match size_of_map(&context) {
            ..=LARGEST_PUBLISH_CONTEXT => out.map("publish_context", &context),
            size => out.limited("publish_context", size, LARGEST_PUBLISH_CONTEXT, Harm::AttachFails),
        }
        let key = (call.volume.clone().unwrap_or_default(), call.node.clone());
        match self.attachments.get(&key) {
            Some(first) => out.stable("publish_context", first.answer == context, &first.call),
            None => _ = self.attachments.insert(key, self.thing(call, context, 0, 0)),
        }
    }
}
