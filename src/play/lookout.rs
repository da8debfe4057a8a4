//! Finds what a step names, and says why pods, claims and snapshots wait.

use std::sync::Arc;

use csilab_cluster::objects::{PersistentVolumeClaim, Pod};
use csilab_nodeemu::{Container, ContainerMount};
use csilab_sim::trace::Record;

use super::backend::Explain;
use super::deployment::Deployment;
use crate::judge::{ClusterView, NodeView, StepFailure};
use crate::scenario::Drivers;

const MOST_PODS_EXPLAINED: usize = 5;

#[derive(Clone, Copy)]
pub(super) struct Lookout<'a> {
    pub view: &'a ClusterView,
    pub drivers: &'a Drivers,
    pub deployments: &'a [Deployment],
    pub backend: &'a dyn Explain,
}

impl<'a> Lookout<'a> {
    /// The driver of that name, or the first.
    pub fn deployment(self, name: Option<&str>) -> &'a Deployment {
        &self.deployments[self.drivers.number(name)]
    }

    /// The node of that name, or the first. A scenario's nodes are checked when it is read.
    pub fn node(self, name: Option<&str>) -> &'a Arc<NodeView> {
        name.and_then(|name| self.view.node(name)).unwrap_or(&self.view.nodes[0])
    }

    /// The latest pod of that name that has had a node, even if it has gone.
    pub fn pod(self, name: &str) -> Result<Arc<Pod>, StepFailure> {
        let latest = self.view.catalog.pods_named(name).pop();
        let stage = if self.view.get::<Pod>(name).is_ok() { "scheduled" } else { "created" };
        latest.ok_or_else(|| StepFailure::because(format!("pod {name} has not been {stage}")))
    }

    /// The pod's running containers, of which there must be one: all, or the one of that name.
    pub fn containers(self, pod: &str, name: Option<&str>) -> Result<Vec<Arc<Container>>, StepFailure> {
        let mut running = self.view.containers(&*self.pod(pod)?);
        running.retain(|container| name.is_none_or(|name| container.name == name));
        let which = name.filter(|name| *name != "main").map(|name| format!(" {name}")).unwrap_or_default();
        let found = format!("pod {pod} has no running container{which}");
        if running.is_empty() {
            Err(StepFailure { wanted: None, found, causes: self.causes(Some(pod)) })
        } else {
            Ok(running)
        }
    }

    /// Gives `act` the first mount of a volume, which goes by its name in the pod or by its claim's.
    pub fn with_mount<T>(
        self,
        (pod, container): (&str, Option<&str>),
        volume: &str,
        act: impl FnOnce(&ContainerMount) -> Result<T, StepFailure>,
    ) -> Result<T, StepFailure> {
        let (containers, pod) = (self.containers(pod, container)?, self.pod(pod)?);
        let mounts = || containers.iter().flat_map(|container| &container.mounts);
        let by_claim = || mounts().find(|mount| pod.claim_of(&mount.volume).is_some_and(|claim| claim == volume));
        let found = mounts().find(|mount| mount.volume == volume).or_else(by_claim);
        act(found.ok_or_else(|| StepFailure::because(format!("the container has no volume {volume}")))?)
    }

    /// The latest event on the claim or the snapshot of this name.
    pub fn last_event(self, name: &str) -> Option<String> {
        self.view.sim().trace().entries(0).iter().rev().find_map(|entry| match &entry.record {
            Record::ClaimEvent { claim: object, reason, message }
            | Record::SnapshotEvent { snapshot: object, reason, message }
                if object == name =>
            {
                Some(format!("the last event on {name} is {reason}: {message}"))
            }
            _ => None,
        })
    }

    /// Why pods wait: one pod, or the first few that do.
    pub fn causes(self, only: Option<&str>) -> Vec<String> {
        let pods = self.view.list::<Pod>().into_iter().filter(|pod| only.is_none_or(|name| pod.meta.name == name));
        let explained = pods.filter_map(|pod| {
            let causes = self.causes_of(&pod, only.is_some())?;
            Some(causes.into_iter().map(move |cause| format!("pod {}: {cause}", pod.meta.name)))
        });
        explained.take(MOST_PODS_EXPLAINED).flatten().collect()
    }

    fn scheduling_failure(self, pod: &Pod) -> String {
        let last = self.view.sim().trace().entries(0).iter().rev().find_map(|entry| match &entry.record {
            Record::Event(it) if it.pod == pod.meta.name && it.reason == "FailedScheduling" => {
                Some(format!(": {}", it.message))
            }
            _ => None,
        });
        format!("the scheduler has not given it a node{}", last.unwrap_or_default())
    }

    /// None for a pod that has ended or, unless `even_if_running`, runs.
    pub fn causes_of(self, pod: &Pod, even_if_running: bool) -> Option<Vec<String>> {
        let waits = pod.meta.deleting || !self.view.runs(pod);
        let mut causes = match pod.has_ended() && !pod.meta.deleting {
            false if pod.node.is_empty() => vec![self.scheduling_failure(pod)],
            false if pod.awaits_scheduler => vec!["the scheduler waits for its claims to be provisioned".into()],
            false if waits || even_if_running => self.backend.explain(pod),
            _ => return None,
        };
        let is_unbound =
            |name: &&String| self.view.get::<PersistentVolumeClaim>(name).is_ok_and(|it| it.volume.is_none());
        causes.extend(pod.claims().filter(is_unbound).filter_map(|name| self.last_event(name)));
        if waits && causes.is_empty() {
            causes.push(format!(
                "its container has not {}",
                if pod.meta.deleting { "finished stopping" } else { "started" }
            ));
        }
        Some(causes)
    }
}

/// `path` below `base`, without `.`, empty elements or a trailing slash.
pub(super) fn join(base: &str, path: &str) -> String {
    let names = std::iter::once(base).chain(path.split('/')).filter(|name| !name.is_empty() && *name != ".");
    names.collect::<Vec<_>>().join("/")
}
