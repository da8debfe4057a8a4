//! The states of pods, workloads, attachments and PVs, as conditions name them.

use std::sync::Arc;

use csilab_cluster::names;
use csilab_cluster::objects::{
    Deployment, Meta, Node, PersistentVolume, PersistentVolumeClaim, Pod, PodPhase, Replicas, StatefulSet,
    VolumeAttachment, Workload,
};
use itertools::Itertools;

use crate::judge::ClusterView;
use crate::scenario::{Condition, State};

/// Whether the condition holds, and what is there.
type Seen = (bool, String);

/// Why a running pod is not ready. Its phase stays `Running` through a reboot, and its status is stale while its
/// kubelet is down.
fn unreadiness(view: &ClusterView, pod: &Pod) -> Option<&'static str> {
    match view.get::<Node>(&pod.node) {
        _ if pod.meta.deleting => Some(", and being deleted"),
        _ if !pod.container_running || !view.runs(pod) => Some(", with no running container"),
        Ok(node) => node.not_ready.then_some(", on a node that is NotReady"),
        Err(_) => Some(", on a node that is Gone"),
    }
}

fn is_ready(view: &ClusterView, pod: &Pod) -> bool {
    pod.phase == PodPhase::Running && unreadiness(view, pod).is_none()
}

pub(super) fn pod(view: &ClusterView, name: &str, wanted: State, node: Option<&str>, explains: bool) -> Seen {
    let Ok(pod) = view.get::<Pod>(name) else { return (wanted == State::Gone, "it is Gone".into()) };
    if node.is_some_and(|node| node != pod.node) {
        let place = if pod.node.is_empty() { "no node" } else { &pod.node };
        return (wanted == State::Gone, format!("it is {:?}, on {place}", pod.phase));
    }
    let holds = match (pod.phase, wanted) {
        (_, State::Ready) => is_ready(view, &pod),
        (_, State::Terminating) => pod.meta.deleting,
        (PodPhase::Pending, State::Pending)
        | (PodPhase::Running, State::Running)
        | (PodPhase::Succeeded, State::Succeeded)
        | (PodPhase::Failed, State::Failed) => true,
        _ => false,
    };
    if !explains {
        return (holds, String::new());
    }
    let unready = (pod.meta.deleting || wanted == State::Ready).then(|| unreadiness(view, &pod)).flatten();
    (holds, format!("it is {:?}{}", pod.phase, unready.unwrap_or_default()))
}

fn find_workload(view: &ClusterView, name: &str) -> Option<(Meta, Replicas)> {
    fn of<W: Workload>(view: &ClusterView, name: &str) -> Option<(Meta, Replicas)> {
        view.get::<W>(name).ok().map(|workload| (workload.meta().clone(), workload.replicas().clone()))
    }
    of::<StatefulSet>(view, name).or_else(|| of::<Deployment>(view, name))
}

fn pods_of(view: &ClusterView, workload: &str) -> Vec<Arc<Pod>> {
    let mut pods = view.list::<Pod>();
    pods.retain(|pod| pod.meta.owner.as_ref().is_some_and(|owner| owner.name == workload));
    pods
}

pub(super) fn workload(view: &ClusterView, name: &str, wanted: State) -> Seen {
    let mut pods = pods_of(view, name);
    let Some((meta, replicas)) = find_workload(view, name) else {
        return (
            wanted == State::Gone && pods.is_empty(),
            format!("it has been deleted, and has {} pod(s) left", pods.len()),
        );
    };
    // A Deployment keeps the pods that a node's shutdown has ended.
    pods.retain(|pod| !pod.has_ended() || pod.meta.deleting);
    let is_done = |pod: &&Arc<Pod>| {
        pod.meta.is_owned_by(&meta) && pod.revision == replicas.template.revision && is_ready(view, pod)
    };
    let (done, all, count) = (pods.iter().filter(is_done).count(), pods.len(), replicas.count as usize);
    let found = format!("it wants {count} pod(s) and has {all}, of which {done} are up to date and ready");
    (wanted == State::Ready && done == count && all == count, found)
}

pub(super) fn ready_pods(view: &ClusterView, name: &str, wanted: usize) -> Seen {
    let ready = pods_of(view, name).iter().filter(|pod| is_ready(view, pod)).count();
    (ready == wanted, ready.to_string())
}

pub(super) fn attachment(view: &ClusterView, claim: &str, wanted: State, condition: &Condition) -> Seen {
    let Some(volume) = view.catalog.claim(claim) else {
        return (wanted == State::Gone, "the claim has no volume".into());
    };
    let nodes =
        view.nodes.iter().map(|node| node.name()).filter(|name| condition.node.as_ref().is_none_or(|it| it == name));
    let on =
        |node| view.get::<VolumeAttachment>(&names::attachment(&volume.id, &view.catalog.driver(volume.driver), node));
    let all: Vec<_> = nodes.filter_map(|node| on(node).ok()).collect();
    let error =
        |it: &VolumeAttachment| if it.meta.deleting { it.detach_error.clone() } else { it.attach_error.clone() };
    let state = |it: &VolumeAttachment| match (it.meta.deleting, it.attached) {
        (true, _) => State::Terminating,
        (false, true) => State::Attached,
        (false, false) => State::Pending,
    };
    let has_text = |it: &VolumeAttachment| {
        condition.contains.as_ref().is_none_or(|part| error(it).is_some_and(|error| error.contains(part)))
    };
    let fits = |it: &Arc<VolumeAttachment>| {
        (state(it) == wanted || (wanted == State::Failed && error(it).is_some())) && has_text(it)
    };
    let describe = |it: &Arc<VolumeAttachment>| {
        let error = error(it).map(|error| format!(", with the error {error:?}"));
        format!("it is {:?} on {}{}", state(it), it.node, error.unwrap_or_default())
    };
    match all.is_empty() {
        true => (wanted == State::Gone, "it is Gone".into()),
        false => (all.iter().any(fits), all.iter().map(describe).join("; ")),
    }
}

pub(super) fn persistent_volume(view: &ClusterView, claim: &str, wanted: State) -> Seen {
    let volume = view.catalog.claim(claim).and_then(|volume| view.get::<PersistentVolume>(&volume.spec_name).ok());
    let state = match volume {
        None => State::Gone,
        Some(volume) if volume.released => State::Released,
        Some(_) if view.get::<PersistentVolumeClaim>(claim).is_ok_and(|claim| claim.volume.is_none()) => {
            State::Available
        }
        Some(_) => State::Bound,
    };
    (state == wanted, format!("it is {state:?}"))
}
