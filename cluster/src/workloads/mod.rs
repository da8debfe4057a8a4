//! The controllers that make pods and claims, and the garbage collector that removes them.
//!
//! Faults pass their client by, and each object has just been read, so a write fails only where a name is taken.

mod deployment;
mod stateful_set;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use csilab_sim::lock::Mutex;
use csilab_sim::{Signal, time};

use crate::objects::{Deployment, Meta, Node, Owner, PersistentVolumeClaim, Pod, PodPhase, StatefulSet};
use crate::{Client, EventRecorder, Kind, Object, names};

/// What outlives a controller manager.
#[derive(Clone, Default)]
pub(crate) struct Workloads(Arc<Shared>);

#[derive(Default)]
struct Shared {
    is_required: AtomicBool,
    required: Signal,
    /// How many pods the Deployments of each name have made.
    made: Mutex<BTreeMap<String, u32>>,
}

impl Workloads {
    /// Says that the run has use for them. Returns whether that is new.
    pub fn require(&self) -> bool {
        self.0.required.notify();
        !self.0.is_required.swap(true, Ordering::Relaxed)
    }

    fn next_number(&self, deployment: &str) -> u32 {
        *self.0.made.lock().entry(deployment.into()).and_modify(|count| *count += 1).or_insert(1)
    }

    pub fn start(self, client: Client) {
        client.tasks().clone().spawn(async move {
            self.0.required.until(|| self.0.is_required.load(Ordering::Relaxed)).await;
            let (mut rng, events) = (client.sim().rng("workloads"), EventRecorder::new(client.sim()));
            let mut refused = Vec::new();
            loop {
                time::sleep(rng.latency(20, 5..=80)).await;
                let (watch, pods) = (client.changes().watch(), client.list::<Pod>().unwrap_or_default());
                let owned_by =
                    |owner: &Meta| pods.iter().filter(|pod| pod.meta.is_owned_by(owner)).cloned().collect::<Vec<_>>();
                for set in client.list::<StatefulSet>().unwrap_or_default() {
                    stateful_set::sync(&client, &set, &owned_by(&set.meta));
                }
                for it in client.list::<Deployment>().unwrap_or_default() {
                    deployment::sync(&client, &it, &owned_by(&it.meta), &mut rng, || self.next_number(&it.meta.name));
                }
                pods.iter().for_each(|pod| make_ephemeral_claims(&client, pod, &events, &mut refused));
                collect_garbage(&client, &pods);
                watch.changed().await;
            }
        });
    }
}

/// The pod's `Ready` condition, which the node lifecycle controller clears when its node is lost.
fn is_ready(client: &Client, pod: &Pod) -> bool {
    pod.phase == PodPhase::Running
        && pod.container_running
        && !client.get::<Node>(&pod.node).is_ok_and(|it| it.not_ready)
}

fn create_pod(client: &Client, mut pod: Pod) {
    pod.meta.finalizers.insert(Pod::GRACE);
    client.create(pod).ok();
}

/// `refused` holds the UIDs of the pods that have been told that a claim's name is taken.
fn make_ephemeral_claims(client: &Client, pod: &Pod, events: &EventRecorder, refused: &mut Vec<String>) {
    for claim in pod.ephemeral_claims().filter(|_| !pod.meta.deleting) {
        match client.get::<PersistentVolumeClaim>(&claim.meta.name) {
            Err(_) => drop(client.create(claim)),
            Ok(found) if !found.meta.is_owned_by(&pod.meta) && !refused.contains(&pod.meta.uid) => {
                let volume = claim.meta.name.get(pod.meta.name.len() + 1..).unwrap_or_default();
                let [claim, owner] = [&claim.meta, &pod.meta].map(|meta| names::qualified(&meta.name));
                let message = format!(
                    "ephemeral volume {volume}: PVC {claim} was not created for pod {owner} (pod is not owner)"
                );
                events.warning(pod, "FailedBinding", &message);
                refused.push(pod.meta.uid.clone());
            }
            Ok(_) => {}
        }
    }
}

fn collect_garbage(client: &Client, pods: &[Arc<Pod>]) {
    fn exists<T: Object>(client: &Client, owner: &Owner) -> bool {
        client.get::<T>(&owner.name).is_ok_and(|found| found.meta().uid == owner.uid)
    }
    let is_garbage = |meta: &Meta| {
        meta.owner.as_ref().filter(|_| !meta.deleting).is_some_and(|owner| match owner.kind {
            Kind::StatefulSet => !exists::<StatefulSet>(client, owner),
            Kind::Deployment => !exists::<Deployment>(client, owner),
            _ => !exists::<Pod>(client, owner),
        })
    };
    pods.iter().filter(|pod| is_garbage(&pod.meta)).for_each(|pod| _ = client.delete_pod(&pod.meta.name, false));
    for claim in client.list::<PersistentVolumeClaim>().unwrap_or_default().iter().filter(|it| is_garbage(&it.meta)) {
        client.delete::<PersistentVolumeClaim>(&claim.meta.name).ok();
    }
}
