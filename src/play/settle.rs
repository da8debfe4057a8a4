//! After the last step: stop every fault, let the cluster recover, delete everything, and see what is left.
//!
//! When a wait runs out, the judge reports whatever it was still waiting for.

use std::sync::Arc;
use std::time::Duration;

use csilab_cluster::objects::{
    Node, PersistentVolume, PersistentVolumeClaim, Pod, Secret, VolumeAttachment, VolumeSnapshot,
};
use csilab_sim::time;
use csilab_sim::trace::Record;

use super::backend::Component;
use super::conditions::DEFAULT_WAIT;
use super::{Backend, Session};
use crate::judge::Checker;

/// A registration that a fault was holding can still fail. Its registrar then starts again.
const REGISTER_AGAIN_AFTER: Duration = Duration::from_secs(15);

impl<B: Backend> Session<B> {
    pub async fn settle(&mut self) {
        let Some(judge) = self.judge.clone() else { return };
        self.recover().await;
        let (view, backend, pods) = (&self.view, &self.backend, || self.view.list::<Pod>());
        let report_stuck = |pod: &Arc<Pod>| {
            let causes = self.lookout().causes_of(pod, true).unwrap_or_default().join("; ");
            judge.with(|checker| checker.report_stuck(pod, &causes));
        };
        let is_unsettled = |pod: &Arc<Pod>| judge.with(|checker| checker.is_unsettled(pod));
        let unregistered = || self.plugins().filter(|plugin| !plugin.registrar.is_registered());
        if !self.wait_until(|| unregistered().next().is_none() && !pods().iter().any(is_unsettled)).await {
            for plugin in unregistered() {
                let driver = self.deployments[plugin.server.driver].further_name();
                judge.with(|checker| checker.report_unregistered(plugin.node.name(), driver));
            }
            pods().iter().filter(|pod| is_unsettled(pod)).for_each(report_stuck);
        }
        judge.with(Checker::check_all_data);

        self.maker.delete_workloads(backend).await;
        // Their pods go with them.
        for pod in pods().iter().filter(|pod| pod.meta.owner.is_none()) {
            backend.delete_pod(&pod.meta.name, false).await;
        }
        // A sidecar can neither detach nor delete without its secret.
        for secret in self.deleted_secrets.iter().rev() {
            backend.create(Secret::clone(secret)).await.ok();
        }
        let is_detached = || view.list::<VolumeAttachment>().is_empty();
        if !self.wait_until(|| pods().is_empty() && is_detached() && judge.with(Checker::nodes_are_clean)).await {
            pods().iter().for_each(report_stuck);
            judge.with(Checker::check_nodes);
        }

        for claim in view.list::<PersistentVolumeClaim>() {
            backend.delete::<PersistentVolumeClaim>(&claim.meta.name).await;
        }
        for snapshot in view.list::<VolumeSnapshot>() {
            backend.delete::<VolumeSnapshot>(&snapshot.meta.name).await;
        }
        let has_volumes = || view.list::<PersistentVolume>().iter().any(|volume| volume.delete_on_release);
        let has_objects = || has_volumes() || !view.list::<VolumeSnapshot>().is_empty();
        if !self.wait_until(|| !has_objects() && judge.with(Checker::volumes_are_gone)).await {
            judge.with(Checker::check_storage);
        }
        // A FUSE mount that is left is a finding of its own, or is excused, and it needs its daemon.
        if !view.nodes.iter().any(|node| node.serves_fuse())
            && let commands @ [_, ..] = &self.first().driver.leaked_helpers()[..]
        {
            judge.with(|checker| checker.report_helpers(commands));
        }
    }

    async fn recover(&mut self) {
        self.sim.trace().record(Record::Settle);
        self.clear_faults().await;
        self.sim.gates().release_all();
        self.stop_tampering();
        for deployment in &self.deployments {
            self.create_csi_driver(deployment, None).await.ok();
        }
        self.backend.revive_control_plane().await;
        for node in &self.view.nodes {
            self.change_node(node, |node| (node.out_of_service, node.unschedulable) = (false, false)).await;
            // Only a kubelet that starts makes its Node.
            if self.view.get::<Node>(node.name()).is_err() {
                self.kill(Component::Kubelet(node)).await;
            }
        }
        for node in &self.view.nodes {
            self.start_all(node).await;
        }
    }

    /// Returns whether it came true.
    async fn wait_until(&self, is_done: impl Fn() -> bool) -> bool {
        let (mut waited, mut registers_at) = (Duration::ZERO, REGISTER_AGAIN_AFTER);
        // Containers that take their time are no sign of a fault, and afterwards the cluster needs its own again.
        let dawdling =
            self.view.catalog.pods().iter().map(|pod| time_to_start_or_stop(pod)).max().filter(|it| !it.is_zero());
        let again = dawdling.into_iter().flat_map(|time| std::iter::once(time).chain(self.backend.patience()));
        for wait in self.backend.patience().chain(again) {
            if is_done() {
                return true;
            }
            if waited >= registers_at {
                registers_at = waited * 2;
                for node in &self.view.nodes {
                    self.start_all(node).await;
                }
            }
            waited += wait;
            time::sleep(wait).await;
        }
        is_done() || self.first().driver.holds_in_overtime(DEFAULT_WAIT.0, &self.changes, &is_done).await
    }
}

/// How long a pod's containers alone can keep it from running, or from going.
fn time_to_start_or_stop(pod: &Pod) -> Duration {
    let is_deaf = pod.init_containers.iter().chain(&pod.containers).any(|container| container.ignores_sigterm);
    let grace = if is_deaf { pod.termination_grace_period_seconds.unwrap_or(30) } else { 0 };
    pod.init_containers
        .iter()
        .filter_map(|it| it.runs_for)
        .fold(Duration::from_secs(grace.into()), Duration::saturating_add)
}
