//! After the last step: stop every fault, let the cluster recover, delete everything, and see what is left.

use std::sync::Arc;
use std::time::Duration;

use csilab_cluster::objects::{
    AccessMode, CsiDriver, PersistentVolume, PersistentVolumeClaim, Pod, Secret, VolumeAttachment, VolumeLifecycleMode,
};
use csilab_sim::trace::Record;

use super::{Node, World};
use crate::invariants::Judge;

/// The waits between looks double up to this. Their sum, 34 min, outlasts the longest chain of back-offs.
const LONGEST_WAIT: Duration = Duration::from_secs(1024);
/// A registration that a fault was holding can still fail. Its registrar then starts again.
const REGISTER_AGAIN_AFTER: Duration = Duration::from_secs(16);

impl World {
    pub async fn settle(&mut self) {
        let Some(judge) = self.judge.clone() else { return };
        self.sim.trace().record(Record::Settle);
        self.clear_faults();
        self.sim.gates().release_all();
        self.open_files.clear();
        self.client.create(self.driver_spec.object(&self.driver_name)).ok();
        self.nodes.iter().for_each(Node::start_all);

        // A running container is not enough: a restarted kubelet must also have taken its volumes over.
        let unsettled = |pod: &Arc<Pod>| pod.meta.deleting || (!self.is_served(pod) && self.can_run(pod));
        let all_registered = || self.nodes.iter().all(|node| node.driver.registrar.is_registered());
        self.wait_until(|| all_registered() && !self.pods().iter().any(unsettled)).await;
        let stuck: Vec<_> = self.pods().into_iter().filter(unsettled).collect();
        stuck.iter().for_each(|pod| self.report_stuck(&judge, pod));
        judge.check_data();

        self.pods().iter().for_each(|pod| self.delete_pod(&pod.meta.name, false));
        let is_detached = || self.client.list::<VolumeAttachment>().is_ok_and(|attachments| attachments.is_empty());
        self.wait_until(|| self.pods().is_empty() && is_detached() && judge.nodes_are_clean()).await;
        self.pods().iter().for_each(|pod| self.report_stuck(&judge, pod));
        judge.check_nodes();

        for claim in self.client.list::<PersistentVolumeClaim>().unwrap_or_default() {
            self.delete::<PersistentVolumeClaim>(&claim.meta.name);
        }
        let is_reclaimed = || {
            self.client.list::<PersistentVolume>().is_ok_and(|all| !all.iter().any(|volume| volume.delete_on_release))
        };
        self.wait_until(|| is_reclaimed() && judge.volumes_are_gone()).await;
        judge.check_storage();
        self.find_leaked_helpers();
    }

    async fn wait_until(&self, is_done: impl Fn() -> bool) {
        let mut wait = Duration::from_secs(1);
        while !is_done() && wait <= LONGEST_WAIT {
            if wait >= REGISTER_AGAIN_AFTER {
                self.nodes.iter().for_each(Node::start_all);
            }
            tokio::time::sleep(wait).await;
            wait *= 2;
        }
    }

    fn pods(&self) -> Vec<Arc<Pod>> {
        self.client.list().unwrap_or_default()
    }

    fn report_stuck(&self, judge: &Judge, pod: &Pod) {
        if pod.meta.deleting || !self.is_running(pod) {
            judge.report_stuck(pod, &self.causes(Some(&pod.meta.name)));
        }
    }

    fn is_running(&self, pod: &Pod) -> bool {
        self.node(Some(&pod.node)).is_ok_and(|node| node.machine.container(&pod.meta.uid).is_some())
    }

    fn is_served(&self, pod: &Pod) -> bool {
        self.is_running(pod) && self.node(Some(&pod.node)).is_ok_and(|node| node.machine.explain(pod).is_empty())
    }

    /// False for a pod that no cluster could run, or that must wait for another pod.
    fn can_run(&self, pod: &Pod) -> bool {
        let holds_out =
            |rival: &Pod| self.is_running(rival) || rival.volumes.len() > 1 || !self.has_what_it_needs(rival);
        self.has_what_it_needs(pod) && !self.pods().iter().any(|other| self.are_rivals(pod, other) && holds_out(other))
    }

    fn has_what_it_needs(&self, pod: &Pod) -> bool {
        let modes = self.client.get::<CsiDriver>(&self.driver_name).unwrap_or_default().volume_lifecycle_modes.clone();
        let first_node = self.nodes[0].machine.host();
        let volumes_usable = pod.volumes.iter().all(|(name, usage)| {
            if usage.inline.is_some() {
                let mut secret = usage.inline.iter().flat_map(|source| &source.node_publish_secret);
                return modes.contains(&VolumeLifecycleMode::Ephemeral)
                    && secret.all(|name| self.client.get::<Secret>(name).is_ok());
            }
            let spec = self.claim_specs.get(name);
            let stage_secret = spec.node_stage_secret.iter().filter(|_| self.driver_spec.stage != Some(false));
            self.client
                .get::<PersistentVolumeClaim>(name)
                .is_ok_and(|claim| claim.volume.is_some() || !claim.meta.deleting)
                && spec.is_block() == pod.devices.contains(name)
                && stage_secret
                    .chain(
                        [&spec.provisioner_secret, &spec.controller_publish_secret, &spec.node_publish_secret]
                            .into_iter()
                            .flatten(),
                    )
                    .all(|secret| self.client.get::<Secret>(secret).is_ok())
                && match spec.local {
                    Some(_) => pod.node == first_node.name(),
                    None => spec.is_block() || modes.contains(&VolumeLifecycleMode::Persistent),
                }
        });
        volumes_usable && !self.lacks_a_sub_path(pod)
    }

    /// A subPath that does not exist cannot be made on a read-only mount, or below a file.
    fn lacks_a_sub_path(&self, pod: &Pod) -> bool {
        let Ok(Node { machine, .. }) = self.node(Some(&pod.node)) else { return false };
        pod.mounts.iter().any(|mount| {
            let volume = self.catalog.volume_of(Some(&pod.meta.uid), &mount.volume);
            let Some((volume, sub_path)) = volume.zip(mount.sub_path.as_ref()) else { return false };
            let root = volume.pod_path(machine.layout(), &pod.meta.uid);
            machine.host().stat(&format!("{root}/{sub_path}")).is_err_and(|error| {
                error.errno == csilab_sim::host::Errno::ENOTDIR || machine.host().is_read_only(&root) == Ok(true)
            })
        })
    }

    fn are_rivals(&self, pod: &Pod, other: &Pod) -> bool {
        let attaches = self.client.get::<CsiDriver>(&self.driver_name).map_or(true, |driver| driver.attach_required);
        let mut shared = pod
            .claims()
            .filter(|claim| pod.meta.uid != other.meta.uid && other.claims().any(|theirs| theirs == *claim));
        shared.any(|claim| {
            let spec = self.claim_specs.get(claim);
            match (spec.access_mode.unwrap_or_default(), pod.node == other.node) {
                (mode, true) => mode == AccessMode::ReadWriteOncePod,
                (mode, false) => attaches && spec.local.is_none() && !mode.allows_multi_attach(),
            }
        })
    }
}
