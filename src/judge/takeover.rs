//! Whether a kubelet has taken over the volumes of a container that it found running.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use csilab_cluster::objects::Pod;
use csilab_proto::{Code, Method};
use csilab_sim::trace::{Actor, Entry, Phase, Record, Reply};

use super::Checker;
use super::calls::path_of;

/// Taking a local volume over leaves no mark, so it counts as done when nothing has failed for this long.
const LOCAL_TAKEOVER: Duration = Duration::from_secs(2);

/// By pod UID, and then by volume ID: since when a set-up has been due.
pub(super) type Awaited = BTreeMap<String, BTreeMap<String, Duration>>;

impl Checker {
    pub(super) fn follow_takeovers(&mut self, entry: &Entry) {
        let catalog = &self.view.catalog;
        match &entry.record {
            Record::Process { node, name: Actor::Kubelet, .. } => _ = self.hindered_nodes.remove(node),
            Record::Fault { node: Some(node), by: Actor::Kubelet, .. } => _ = self.hindered_nodes.insert(node.clone()),
            Record::Operation(failed) if failed.kind != Some(Phase::Reconstruct) => {
                self.hindered_nodes.insert(failed.node.clone());
            }
            _ => {}
        }
        match &entry.record {
            Record::Process { node, name: Actor::Kubelet, .. } => {
                let pods = self.running.keys().filter_map(|uid| catalog.pod_by_uid(uid)).filter(|it| it.node == *node);
                let due = |pod: &Pod| catalog.volumes_in_use(pod).iter().map(|it| (it.id.clone(), entry.t)).collect();
                self.takeovers.extend(pods.map(|pod| (pod.meta.uid.clone(), due(&pod))));
            }
            // One of several containers may stop while the kubelet has yet to take the pod over.
            Record::Container { uid, running, .. }
                if *running || self.running.get(uid).is_none_or(|it| it.len() == 1) =>
            {
                self.takeovers.remove(uid);
            }
            Record::Operation(failed) if let Some(volume) = catalog.volume(&failed.volume) => {
                self.takeovers.values_mut().filter_map(|due| due.get_mut(&volume.id)).for_each(|at| *at = entry.t);
            }
            Record::Reply(Reply { call, code: Code::OK, abandoned: false, .. })
                if call.method == Method::NodePublishVolume
                    && !self.takeovers.is_empty()
                    && !self.is_orphaned(call)
                    && let (Some(volume), Some(pod)) = catalog.owners_of(path_of(call).unwrap_or_default()) =>
            {
                self.takeovers.entry(pod.meta.uid.clone()).or_default().remove(&volume.id);
            }
            _ => {}
        }
    }

    /// A step has ended this container, and its pod's policy does not start it again.
    pub fn note_finished(&mut self, pod: &Pod, container: &str) {
        self.finished.entry(pod.meta.uid.clone()).or_default().insert(container.into());
    }

    fn runs_what_it_should(&self, pod: &Pod) -> bool {
        let Some(finished) = self.finished.get(&pod.meta.uid) else { return self.view.runs(pod) };
        let running = self.view.containers(pod);
        let is_done = |name| finished.contains(name) || running.iter().any(|container| container.name == *name);
        !running.is_empty() && pod.app_containers().iter().all(|container| is_done(&container.name))
    }

    /// A quiet spell proves nothing of a kubelet that may be paused, or in a back-off.
    pub(super) fn surely_taken_over(&self) -> Vec<Arc<Pod>> {
        let running = self.takeovers.keys().filter(|uid| self.running.contains_key(*uid));
        let pods = running.filter_map(|uid| self.view.catalog.pod_by_uid(uid));
        pods.filter(|pod| !self.hindered_nodes.contains(&pod.node) && self.is_served(pod)).collect()
    }

    /// A running container is not enough: a restarted kubelet must also have set its volumes up again.
    pub(super) fn is_served(&self, pod: &Pod) -> bool {
        let is_local = |id| self.view.catalog.volume(id).is_some_and(|volume| volume.spec.local.is_some());
        let (now, mut due) = (self.view.sim().trace().now(), self.takeovers.get(&pod.meta.uid).into_iter().flatten());
        self.runs_what_it_should(pod) && due.all(|(id, since)| is_local(id) && now >= *since + LOCAL_TAKEOVER)
    }
}
