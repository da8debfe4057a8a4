//! Makes snapshots.

use csilab_cluster::objects::VolumeSnapshot;
use csilab_cluster::{ApiError, Object, names};
use csilab_sim::trace::Actor;

use super::World;
use crate::scenario::SnapshotSpec;

impl World {
    pub(super) fn create_snapshot(&self, spec: &SnapshotSpec) -> Result<(), ApiError> {
        self.control_plane.require(Actor::Snapshotter);
        let mut snapshot = VolumeSnapshot::named(&spec.name);
        (snapshot.claim, snapshot.deletion_policy) = (spec.volume.clone(), spec.deletion_policy.unwrap_or_default());
        snapshot.parameters = spec.parameters.clone().unwrap_or_default();
        if let Some((namespace, name)) = spec.secret.as_deref().map(names::split) {
            let key = |part| format!("csi.storage.k8s.io/snapshotter-secret-{part}");
            snapshot.parameters.extend([(key("name"), name.into()), (key("namespace"), namespace.into())]);
        }
        let csi_name = self.client.create(snapshot)?.csi_name();
        self.sim.alias(&csi_name, &spec.name);
        self.note_policy(&csi_name, spec.deletion_policy);
        Ok(())
    }
}
