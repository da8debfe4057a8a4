//! What a starting kubelet finds on the disk, and so which parts it forgets.

use std::collections::BTreeMap;
use std::sync::Arc;

use csilab_cluster::objects::AccessMode;
use csilab_sim::Behaviour;
use csilab_sim::host::{FileKind, parent};

use super::{Checker, KnownFlaw, NodeView, Volume};
use crate::scenario::Local;

impl Checker {
    pub(super) fn at_kubelet_start(&mut self, node: &str) {
        self.stale_nodes.remove(node);
        let Some(view) = self.view.node(node).cloned() else { return };
        let pods: Vec<_> = self.view.catalog.pods().into_iter().filter(|pod| pod.node == node).collect();
        let mut shown = BTreeMap::<String, (Arc<Volume>, bool)>::new();
        let uses = pods
            .iter()
            .flat_map(|pod| self.view.catalog.volumes_ever_of(pod).into_iter().map(|it| (&pod.meta.uid, it)));
        for (uid, volume) in uses.collect::<Vec<_>>() {
            let entry = volume.pod_entry(&view.layout, uid);
            let readable = can_be_reconstructed(&view, &volume, &entry);
            shown.entry(volume.id.clone()).or_insert((volume.clone(), false)).1 |= readable;
            // The last kubelet has let it go, and this one sets up what it finds before it has reported it.
            let state = self.on_node(&volume.id, node);
            let forgotten_by = state.forgotten_by(uid).filter(|_| readable && state.attached);
            let forgotten_by = forgotten_by.filter(|_| !self.is_reported_in_use(&volume.id, node));
            let state = self.on_node(&volume.id, node);
            state.unreported_by = state.unreported_by.or(forgotten_by);
            state.reconstructed.extend(readable.then(|| uid.clone()));
            // Two pods that both hold a volume for one pod keep each other out, so the harm goes on.
            let has_rival = volume.spec.access_mode == Some(AccessMode::ReadWriteOncePod) && state.published.len() > 1;
            if readable && volume.is_csi_filesystem() && !has_rival {
                state.remember(uid);
            } else if readable {
                continue;
            } else if volume.is_csi_filesystem() && view.lstat(&format!("{entry}/vol_data.json")).is_ok() {
                self.note(&volume.id, node, KnownFlaw::LostMetadataBlocksUnmount, Some(uid));
            } else if has_remains(&view, &volume, uid)
                || self.is_setting_up(&volume, node, uid)
                || (volume.inline_in.is_some() && self.ledger(&volume.id).exists)
            {
                self.note(&volume.id, node, KnownFlaw::RestartForgetsVolume, Some(uid));
            }
        }
        for (volume, is_shown) in shown.values() {
            let has_remains = self.has_device_remains(&view, volume);
            let state = self.on_node(&volume.id, node);
            // The last kubelet may have died between writing the file and sending the stage.
            state.needs_device_file |= has_remains;
            state.mounted_at_restart |= is_shown;
            state.found_at_start = *is_shown;
            if !is_shown && (state.staged || has_remains) {
                self.note(&volume.id, node, KnownFlaw::RestartForgetsVolume, None);
            }
        }
    }

    /// Whether the kubelet had begun the once-per-node part of a volume, and had not finished undoing it.
    pub(super) fn has_device_remains(&self, view: &NodeView, volume: &Volume) -> bool {
        let layout = &view.layout;
        let is_file = |path: String| view.lstat(&path).is_ok_and(|stat| stat.kind == FileKind::File);
        match (volume.spec.local, volume.spec.is_block()) {
            (Some(_), _) => {
                view.mount_depth(&layout.local_device_mount(&volume.spec_name)).is_ok_and(|depth| depth > 0)
            }
            (None, true) => is_file(layout.csi_block(&volume.spec_name) + "/data/vol_data.json"),
            (None, false) => {
                let file = self.view.catalog.staging(layout, volume) + "/vol_data.json";
                self.facts[volume.driver].stages.is_some() && self.writes_device_file(&volume.id) && is_file(file)
            }
        }
    }

    /// Whether the kubelet keeps a `vol_data.json` in a filesystem volume's staging directory.
    pub(super) fn writes_device_file(&self, volume: &str) -> bool {
        self.facts_of(volume).stages != Some(false) || !self.view.sim().behaves(Behaviour::MetadataOnlyWhenStaging)
    }
}

fn has_remains(view: &NodeView, volume: &Volume, uid: &str) -> bool {
    let block_dir = view.layout.csi_block(&volume.spec_name);
    let block_target = format!("{}/publish/{}/{uid}", parent(&block_dir), volume.spec_name);
    let exists = |path: &str| view.lstat(path).is_ok();
    let is_mapped = volume.spec.local.is_some() && exists(&volume.block_bind(&view.layout, uid));
    exists(&block_target) || is_mapped || exists(&volume.pod_path(&view.layout, uid))
}

pub(super) fn can_be_reconstructed(view: &NodeView, volume: &Volume, entry: &str) -> bool {
    let has_metadata =
        |directory: &str| view.read(&format!("{directory}/vol_data.json")).is_ok_and(|text| !text.is_empty());
    match (volume.spec.local, volume.spec.is_block()) {
        (None, false) => has_metadata(entry),
        (None, true) => {
            view.lstat(entry).is_ok() && has_metadata(&(view.layout.csi_block(&volume.spec_name) + "/data"))
        }
        (Some(_), true) => view.lstat(entry).is_ok(),
        (Some(kind), false) => kind == Local::Directory || view.mount_depth(entry) != Ok(0),
    }
}
