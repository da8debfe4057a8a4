//! After the last step: stop every fault, let the cluster recover, delete everything, and see what is left.

use std::sync::Arc;
use std::time::Duration;

use csilab_cluster::objects::{PersistentVolume, PersistentVolumeClaim, Pod, Secret, VolumeAttachment, VolumeSnapshot};
use csilab_sim::trace::Record;

use super::{Node, StepFailure, World};
use crate::invariants::Judge;

/// The waits between looks double up to this. Their sum, 34 min, outlasts the longest chain of back-offs.
const LONGEST_WAIT: Duration = Duration::from_secs(1024);
/// A registration that a fault was holding can still fail. Its registrar then starts again.
const REGISTER_AGAIN_AFTER: Duration = Duration::from_secs(16);

impl World {
    pub async fn settle(&mut self) -> Result<(), StepFailure> {
        self.guarded(World::recover_and_delete).await
    }

    async fn recover_and_delete(&mut self) {
        let Some(judge) = self.judge.clone() else { return };
        self.sim.trace().record(Record::Settle);
        self.clear_faults();
        self.sim.gates().release_all();
        self.open_files.clear();
        self.client.create(self.driver_spec.object(&self.driver_name)).ok();
        self.control_plane.start_all();
        self.nodes.iter().for_each(|node| self.set_out_of_service(node, false));
        self.nodes.iter().for_each(Node::start_all);

        // A running container is not enough: a restarted kubelet must also have taken its volumes over.
        let unsettled =
            |pod: &Arc<Pod>| pod.meta.deleting || (!pod.has_ended() && !self.is_served(pod) && self.can_run(pod));
        let all_registered = || self.nodes.iter().all(|node| node.driver.registrar.is_registered());
        self.wait_until(|| all_registered() && !self.pods().iter().any(unsettled)).await;
        let stuck: Vec<_> = self.pods().into_iter().filter(unsettled).collect();
        stuck.iter().for_each(|pod| self.report_stuck(&judge, pod));
        judge.check_data();

        self.pods().iter().for_each(|pod| self.delete_pod(&pod.meta.name, false));
        // A sidecar can neither detach nor delete without its secret.
        self.deleted_secrets.iter().rev().for_each(|secret| drop(self.client.create(Secret::clone(secret))));
        let is_detached = || self.client.list::<VolumeAttachment>().is_ok_and(|attachments| attachments.is_empty());
        if !self.wait_until(|| self.pods().is_empty() && is_detached() && judge.nodes_are_clean()).await {
            self.pods().iter().for_each(|pod| self.report_stuck(&judge, pod));
            judge.check_nodes();
        }

        for claim in self.client.list::<PersistentVolumeClaim>().unwrap_or_default() {
            self.delete::<PersistentVolumeClaim>(&claim.meta.name);
        }
        let snapshots = || self.client.list::<VolumeSnapshot>().unwrap_or_default();
        snapshots().iter().for_each(|snapshot| self.delete::<VolumeSnapshot>(&snapshot.meta.name));
        let is_reclaimed = || {
            snapshots().is_empty()
                && self
                    .client
                    .list::<PersistentVolume>()
                    .is_ok_and(|all| !all.iter().any(|volume| volume.delete_on_release))
        };
        self.wait_until(|| is_reclaimed() && judge.volumes_are_gone()).await;
        judge.check_storage();
        self.find_leaked_helpers();
    }

    /// Returns whether it came true.
    async fn wait_until(&self, is_done: impl Fn() -> bool) -> bool {
        let mut wait = Duration::from_secs(1);
        while !is_done() {
            if wait > LONGEST_WAIT {
                return false;
            }
            if wait >= REGISTER_AGAIN_AFTER {
                self.nodes.iter().for_each(Node::start_all);
            }
            tokio::time::sleep(wait).await;
            wait *= 2;
        }
        true
    }

    pub(super) fn pods(&self) -> Vec<Arc<Pod>> {
        self.client.list().unwrap_or_default()
    }

    fn report_stuck(&self, judge: &Judge, pod: &Pod) {
        if pod.meta.deleting || !(self.is_running(pod) || self.is_crowded_out(pod)) {
            judge.report_stuck(pod, &self.causes(Some(&pod.meta.name)));
        }
    }

    pub(super) fn is_running(&self, pod: &Pod) -> bool {
        self.node(Some(&pod.node)).is_ok_and(|node| node.machine.container(&pod.meta.uid).is_some())
    }

    fn is_served(&self, pod: &Pod) -> bool {
        self.is_running(pod) && self.node(Some(&pod.node)).is_ok_and(|node| node.machine.explain(pod).is_empty())
    }
}
