//! The three sides from which a guided search sees a volume.

use csilab_proto::Method;
use csilab_sim::trace::Actor;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Side {
    Mounting,
    Attaching,
    Provisioning,
}

impl Side {
    pub const ALL: [Side; 3] = [Side::Mounting, Side::Attaching, Side::Provisioning];

    /// None for a call that is about no volume.
    pub fn of(method: Method) -> Option<Side> {
        use Method::*;
        match method {
            NodeStageVolume | NodePublishVolume | NodeUnpublishVolume | NodeUnstageVolume | NodeExpandVolume => {
                Some(Side::Mounting)
            }
            ControllerPublishVolume | ControllerUnpublishVolume => Some(Side::Attaching),
            CreateVolume
            | DeleteVolume
            | ControllerExpandVolume
            | ControllerModifyVolume
            | CreateSnapshot
            | DeleteSnapshot => Some(Side::Provisioning),
            _ => None,
        }
    }

    /// The one on which this program acts.
    pub fn of_actor(actor: Actor) -> Side {
        match actor {
            Actor::Controller | Actor::Attacher => Side::Attaching,
            Actor::Provisioner | Actor::Resizer | Actor::Snapshotter => Side::Provisioning,
            _ => Side::Mounting,
        }
    }
}
