//! What is known of one volume, and the abstract states that follow from that.

use std::collections::BTreeSet;
use std::sync::Arc;

use csilab_proto::Method;

use crate::explore::guided::state::{Attaching, Belief, Kind, Life, Mounting, Open, Part, Provisioning, roughly};

pub(super) struct Volume {
    /// Its claim's name. An inline volume has none.
    pub claim: Option<Arc<str>>,
    pub source: Option<String>,
    pub storage: Provisioning,
    pub nodes: Vec<OnNode>,
}

#[derive(Clone, Default)]
pub(super) struct OnNode {
    pub mounting: Mounting,
    pub attaching: Attaching,
    /// The names of the pods that want it here, and the paths at which it is published.
    pub pods: BTreeSet<String>,
    pub targets: BTreeSet<String>,
    /// Whether anything has happened to it here.
    pub is_touched: bool,
}

/// The place for a call while it is open, and the part that it makes or removes.
pub(super) fn parts_of<'a>(
    method: Method,
    storage: &'a mut Provisioning,
    node: &'a mut OnNode,
) -> (&'a mut Open, Option<(&'a mut Part, bool)>) {
    use Method::*;
    let (mounting, attaching) = (&mut node.mounting, &mut node.attaching);
    let (open, part) = match method {
        NodeStageVolume | NodeUnstageVolume => (&mut mounting.open, Some(&mut mounting.stage)),
        NodePublishVolume | NodeUnpublishVolume => (&mut mounting.open, Some(&mut mounting.publish)),
        NodeExpandVolume => (&mut mounting.open, None),
        ControllerPublishVolume | ControllerUnpublishVolume => (&mut attaching.open, Some(&mut attaching.attachment)),
        CreateVolume | DeleteVolume => (&mut storage.open, Some(&mut storage.volume)),
        _ => (&mut storage.open, None),
    };
    let makes = matches!(method, NodeStageVolume | NodePublishVolume | ControllerPublishVolume | CreateVolume);
    (open, part.map(|part| (part, makes)))
}

impl OnNode {
    pub fn set_kubelet(&mut self, life: Life) {
        (self.mounting.kubelet, self.attaching.kubelet) = (life, life);
        // It forgets what it was told.
        (self.mounting.stage.belief, self.mounting.publish.belief) = Default::default();
    }

    pub fn cut_power(&mut self, comes_back: bool) {
        self.set_kubelet(if comes_back { Life::Restarted } else { Life::Down });
        self.targets.clear();
        // Its files still tell of the mounts that have gone.
        for part in [&mut self.mounting.stage, &mut self.mounting.publish] {
            part.belief = if std::mem::take(&mut part.exists) { Belief::Uncertain } else { Belief::Absent };
        }
        (self.mounting.open, self.mounting.has_driver) = (None, comes_back);
    }
}

impl Volume {
    pub fn sides(&self, node: usize) -> (Mounting, Attaching, Provisioning) {
        let OnNode { mounting, attaching, pods, .. } = &self.nodes[node];
        let users: usize = self.nodes.iter().map(|node| node.pods.len()).sum();
        let attaching = Attaching {
            is_wanted: !pods.is_empty(),
            is_wanted_elsewhere: users > pods.len(),
            is_mounted: mounting.stage.exists || mounting.publish.exists,
            ..*attaching
        };
        let is_attachable = matches!(mounting.kind, Kind::Filesystem | Kind::Block);
        (
            Mounting { wanted: roughly(pods.len()), ..*mounting },
            if is_attachable { attaching } else { Attaching::default() },
            if is_attachable { Provisioning { is_used: users > 0, ..self.storage } } else { Provisioning::default() },
        )
    }
}
