//! Finds what a step names, and says why pods, claims and snapshots wait.

use std::sync::Arc;

use csilab_cluster::objects::{PersistentVolumeClaim, Pod};
use csilab_nodeemu::{Container, ContainerMount};
use csilab_sim::trace::Record;

use super::backend::Explain;
use super::deployment::Deployment;
use crate::judge::{ClusterView, StepFailure};

const MOST_PODS_EXPLAINED: usize = 5;

#[derive(Clone, Copy)]
pub(super) struct Lookout<'a> {
    pub view: &'a ClusterView,
    pub deployment: &'a Deployment,
    pub backend: &'a dyn Explain,
}

impl<'a> Lookout<'a> {
    /// The latest pod of that name, even if it has gone.
    pub fn pod(self, name: &str) -> Result<Arc<Pod>, StepFailure> {
        let latest = self.view.catalog.pods_named(name).pop();
        latest.ok_or_else(|| StepFailure::because(format!("pod {name} has not been created")))
    }

    pub fn container(self, pod: &str) -> Result<Arc<Container>, StepFailure> {
        let found = format!("pod {pod} has no running container");
        let missing = || StepFailure { wanted: None, found, causes: self.causes(Some(pod)) };
        self.view.container(&*self.pod(pod)?).ok_or_else(missing)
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

    /// None for a pod that has ended or, unless `even_if_running`, runs.
    pub fn causes_of(self, pod: &Pod, even_if_running: bool) -> Option<Vec<String>> {
        let waits = pod.meta.deleting || self.view.container(pod).is_none();
        let mut causes = match pod.has_ended() && !pod.meta.deleting {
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

pub(super) fn first_mount<'a>(container: &'a Container, volume: &str) -> Result<&'a ContainerMount, StepFailure> {
    let found = container.mounts.iter().find(|mount| mount.volume == volume);
    found.ok_or_else(|| StepFailure::because(format!("the container has no volume {volume}")))
}

/// `path` below `base`, without `.`, empty elements or a trailing slash.
pub(super) fn join(base: &str, path: &str) -> String {
    let names = std::iter::once(base).chain(path.split('/')).filter(|name| !name.is_empty() && *name != ".");
    names.collect::<Vec<_>>().join("/")
}
