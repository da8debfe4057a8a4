//! The Deployment and ReplicaSet controllers. A pod that is being deleted is replaced at once, wherever its volumes are.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use csilab_sim::Rng;

use super::{create_pod, is_ready};
use crate::Client;
use crate::objects::{Deployment, Pod, PodPhase, Strategy, Workload};

/// A number of pods for each revision, oldest first.
type Sizes = BTreeMap<u32, u32>;

pub(super) fn sync(
    client: &Client,
    deployment: &Deployment,
    pods: &[Arc<Pod>],
    rng: &mut Rng,
    mut next_number: impl FnMut() -> u32,
) {
    let active: Vec<&Pod> =
        pods.iter().map(|pod| &**pod).filter(|pod| !pod.meta.deleting && !pod.has_ended()).collect();
    let mut available = Sizes::new();
    active.iter().filter(|pod| is_ready(client, pod)).for_each(|pod| *available.entry(pod.revision).or_default() += 1);
    let (mut sizes, newest, count) =
        (deployment.replica_sets.clone(), deployment.replicas.template.revision, deployment.replicas.count);
    if deployment.scaled_for != count && !sizes.is_empty() {
        scale(deployment, &mut sizes);
    } else if deployment.strategy == Strategy::RollingUpdate {
        roll(deployment, &mut sizes, &available);
    } else {
        let has_old_pods = pods.iter().any(|pod| pod.revision != newest && !pod.has_ended());
        sizes = Sizes::from_iter((!has_old_pods).then_some((newest, count)));
    }
    sizes.retain(|_, size| *size > 0);
    if (&sizes, count) != (&deployment.replica_sets, deployment.scaled_for) {
        client
            .update(&deployment.meta.name, |it: &mut Deployment| {
                (it.replica_sets, it.scaled_for) = (sizes.clone(), count)
            })
            .ok();
    }

    active.iter().for_each(|pod| _ = sizes.entry(pod.revision).or_default());
    for (revision, size) in sizes {
        let mut own: Vec<&Pod> = active.iter().copied().filter(|pod| pod.revision == revision).collect();
        for _ in own.len()..size as usize {
            let mut pod = deployment.pod(next_number());
            pod.revision = revision;
            create_pod(client, pod);
        }
        if own.len() > size as usize {
            // Among pods of much the same age the real one goes by UID. Seed 0 takes the newest.
            own.sort_by_key(|pod| Reverse((pod.meta.name.len(), &pod.meta.name)));
            rng.shuffle(&mut own);
            let neighbours = |pod: &Pod| active.iter().filter(|other| other.node == pod.node).count();
            own.sort_by_cached_key(|pod| {
                (!pod.node.is_empty(), pod.phase != PodPhase::Pending, is_ready(client, pod), Reverse(neighbours(pod)))
            });
            own[..own.len() - size as usize].iter().for_each(|pod| _ = client.delete_pod(&pod.meta.name, false));
        }
    }
}

/// How many pods it may add, and how many it may lack, at this number of replicas.
fn fenceposts(deployment: &Deployment, count: u32) -> (u32, u32) {
    let surge = deployment.max_surge.unwrap_or(count.div_ceil(4));
    let unavailable = deployment.max_unavailable.unwrap_or(count / 4).max(u32::from(surge == 0));
    (surge, unavailable.min(count))
}

/// One move of a rolling update: the newest revision grows if it may, and otherwise the older ones shrink.
fn roll(deployment: &Deployment, sizes: &mut Sizes, available: &Sizes) {
    let (newest, count) = (deployment.replicas.template.revision, deployment.replicas.count);
    let ((surge, unavailable), total) = (fenceposts(deployment, count), sizes.values().sum::<u32>());
    let had = sizes.get(&newest).copied().unwrap_or(0);
    let size = count.min(had.saturating_add(count.saturating_add(surge).saturating_sub(total)));
    sizes.insert(newest, size);
    let ready = |revision: &u32| available.get(revision).copied().unwrap_or(0);
    let least = count - unavailable;
    let mut spare = total.saturating_sub(least + had.saturating_sub(ready(&newest)));
    if size != had || spare == 0 {
        return;
    }
    // Pods that are not ready go first, since that costs nothing.
    for (revision, size) in sizes.range_mut(..newest) {
        let removed = spare.min(size.saturating_sub(ready(revision)));
        (*size, spare) = (*size - removed, spare - removed);
    }
    let mut spare = available.values().sum::<u32>().saturating_sub(least);
    for (_, size) in sizes.range_mut(..newest) {
        let removed = spare.min(*size);
        (*size, spare) = (*size - removed, spare - removed);
    }
}

/// A new number of replicas in the middle of an update is shared among the revisions, by their sizes.
fn scale(deployment: &Deployment, sizes: &mut Sizes) {
    let count = deployment.replicas.count;
    let most = |count: u32| if count == 0 { 0 } else { u64::from(count) + u64::from(fenceposts(deployment, count).0) };
    let (before, after) =
        (most(deployment.scaled_for).max(1), if sizes.len() == 1 { count.into() } else { most(count) });
    let after = after.min(u64::from(count) * sizes.len() as u64);
    let largest = sizes.iter().max_by_key(|(_, size)| **size).map(|(revision, _)| *revision);
    let mut left = after;
    for (_, size) in sizes.iter_mut().filter(|(revision, _)| Some(**revision) != largest) {
        let share = left.min((u64::from(*size) * after + before / 2) / before);
        (*size, left) = (share as u32, left - share);
    }
    sizes.extend(largest.map(|revision| (revision, left as u32)));
}
