//! What the states of a pod's containers call for: `computePodActions` and `getPhase`.
//!
//! A container goes by its place in the pod, the init containers first.

use std::borrow::Cow;
use std::ops::Range;

use csilab_cluster::objects::{Pod, PodContainer, PodPhase, RestartPolicy};

use crate::container_runtime::ContainerState::{Exited, Running, Waiting};
use crate::container_runtime::RuntimeStatus;

/// What one sync does, in this order.
#[derive(Default)]
pub(super) struct PodActions {
    pub create_sandbox: bool,
    pub start: Vec<usize>,
}

pub(super) fn container_at(pod: &Pod, place: usize) -> Cow<'_, PodContainer> {
    match (place.checked_sub(pod.init_containers.len()), pod.containers.is_empty()) {
        (None, _) => Cow::Borrowed(&pod.init_containers[place]),
        (Some(index), false) => Cow::Borrowed(&pod.containers[index]),
        (Some(_), true) => Cow::Owned(pod.app_containers().into_owned().swap_remove(0)),
    }
}

pub(super) fn is_sidecar(pod: &Pod, place: usize) -> bool {
    pod.init_containers.get(place).is_some_and(|container| container.runs_for.is_none())
}

/// Whether it must succeed before the next container starts.
pub(super) fn is_one_shot(pod: &Pod, place: usize) -> bool {
    place < pod.init_containers.len() && !is_sidecar(pod, place)
}

fn apps(pod: &Pod) -> Range<usize> {
    pod.init_containers.len()..pod.init_containers.len() + pod.containers.len().max(1)
}

fn one_shots(pod: &Pod) -> impl Iterator<Item = usize> {
    (0..pod.init_containers.len()).filter(|place| is_one_shot(pod, *place))
}

impl PodActions {
    pub fn compute(pod: &Pod, status: &RuntimeStatus) -> PodActions {
        let is_due = |place: &usize| match (status.of(*place), pod.restart_policy) {
            (Waiting, _) | (Exited(_), RestartPolicy::Always) | (Exited(1..), RestartPolicy::OnFailure) => true,
            (Running | Exited(_), _) => false,
        };
        if status.is_alive() {
            let (mut start, has_initialised) = init_actions(pod, status);
            start.extend(apps(pod).filter(is_due).filter(|_| has_initialised));
            return PodActions { create_sandbox: false, start };
        }
        // Such a pod gets no second sandbox, even if some of its containers have yet to run.
        if pod.restart_policy == RestartPolicy::Never && status.containers.iter().any(|state| *state != Waiting) {
            return PodActions::default();
        }
        let start = if pod.init_containers.is_empty() { apps(pod).filter(is_due).collect() } else { vec![0] };
        PodActions { create_sandbox: true, start }
    }
}

/// The init containers to start, and whether the others may start too. The last one that has run says how far it is.
fn init_actions(pod: &Pod, status: &RuntimeStatus) -> (Vec<usize>, bool) {
    let count = pod.init_containers.len();
    let mut has_initialised = count == 0 || apps(pod).any(|place| status.of(place) == Running);
    let (mut start, mut is_passed) = (Vec::new(), has_initialised);
    for place in (0..count).rev() {
        match (status.of(place), is_sidecar(pod, place)) {
            (_, false) | (Running, true) if is_passed => {}
            (Waiting, _) if !is_passed => continue,
            (Running, false) => {}
            (Running, true) | (Exited(0), false) if place + 1 == count => has_initialised = true,
            (Running, true) | (Exited(0), false) => start.push(place + 1),
            (Waiting | Exited(_), _) => start.push(place),
        }
        is_passed = true;
    }
    start.extend((!is_passed).then_some(0));
    start.reverse();
    (start, has_initialised)
}

/// The phase of a pod that has not ended. None until each container has been started.
pub(super) fn phase(pod: &Pod, status: &RuntimeStatus) -> Option<PodPhase> {
    let is_initialising = one_shots(pod).any(|place| status.of(place) == Running);
    let phase = if is_initialising { PodPhase::Pending } else { PodPhase::Running };
    apps(pod).all(|place| status.of(place) != Waiting).then_some(phase)
}

pub(super) fn all_run(pod: &Pod, status: &RuntimeStatus) -> bool {
    (0..apps(pod).end).all(|place| is_one_shot(pod, place) || status.of(place) == Running)
}

/// Whether none of its containers is to be started again. Its sidecars do not count.
pub(super) fn has_run_to_its_end(pod: &Pod, status: &RuntimeStatus) -> bool {
    match pod.restart_policy {
        RestartPolicy::Always => false,
        RestartPolicy::OnFailure => final_phase(pod, status) == PodPhase::Succeeded,
        RestartPolicy::Never => {
            one_shots(pod).any(|place| matches!(status.of(place), Exited(1..)))
                || apps(pod).all(|place| matches!(status.of(place), Exited(_)))
        }
    }
}

/// The phase of a pod whose containers have stopped for good.
pub(super) fn final_phase(pod: &Pod, status: &RuntimeStatus) -> PodPhase {
    if apps(pod).all(|place| status.of(place) == Exited(0)) { PodPhase::Succeeded } else { PodPhase::Failed }
}
