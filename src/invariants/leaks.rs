//! The invariants that settling checks: pods converge, and nothing is left.

use std::collections::BTreeSet;

use csilab_cluster::objects::Pod;
use csilab_nodeemu::Machine;

use super::Invariant::*;
use super::{Blame, Checker, Invariant, Ledger, Scope};
use crate::world::inspect::{Found, walk};

/// The mounts and files in the directories that the kubelet keeps for volumes.
pub(super) fn remains(machine: &Machine) -> Vec<(Invariant, String)> {
    let root = machine.layout().root();
    let roots =
        ["pods", "plugins/kubernetes.io", "plugins/kubernetes.io~local-volume"].map(|path| format!("{root}/{path}"));
    let found = walk(machine, roots.into()).unwrap_or_default().into_iter();
    let remains = found.filter_map(|(path, what)| match what {
        Found::Mounts(_) => Some((NoLeakedMounts, path)),
        Found::File | Found::Link => Some((NoLeftoverFiles, path)),
        Found::Directory => None,
    });
    remains.collect()
}

impl Ledger {
    pub(super) fn is_in_storage(&self) -> bool {
        self.exists || self.nodes.values().any(|node| node.attached)
    }
}

impl Checker {
    pub(super) fn report_stuck(&mut self, pod: &Pod, causes: &[String]) {
        let volumes: Vec<_> =
            pod.volumes.keys().filter_map(|name| self.catalog.volume_of(Some(&pod.meta.uid), name)).collect();
        // A volume can be held up on another node, so its whole history counts.
        let rank = |id: &&str| {
            self.ledgers.get(*id).map(|ledger| (ledger.excuse(Converges, None).is_some(), ledger.driver_failing))
        };
        let volume = volumes.iter().map(|volume| volume.id.as_str()).max_by_key(rank).unwrap_or_default();
        let prefix = format!("pod {}: ", pod.meta.name);
        let causes: Vec<&str> = causes.iter().map(|cause| cause.strip_prefix(&prefix).unwrap_or(cause)).collect();
        let message = format!(
            "pod {} never {}: {}",
            pod.meta.name,
            if pod.meta.deleting { "goes" } else { "runs" },
            causes.join("; ")
        );
        self.violate(Converges, Blame::Kubelet, Scope { volume, node: None }, message);
    }

    pub(super) fn check_leaks(&mut self) {
        // A volume that a pod or a mount still holds cannot be deleted, and that is no leak of its own.
        let pods = self.client.list::<Pod>().unwrap_or_default();
        let of_pods = pods
            .iter()
            .flat_map(|pod| pod.volumes.keys().filter_map(|name| self.catalog.volume_of(Some(&pod.meta.uid), name)));
        let mut held: BTreeSet<String> = of_pods.map(|volume| volume.id.clone()).collect();
        for machine in self.machines.clone() {
            let (mut remains, node) = (remains(&machine), machine.host().name());
            remains.sort();
            for group in remains.chunk_by(|a, b| a.0 == b.0) {
                let mut by_volume = std::collections::BTreeMap::<String, Vec<&str>>::new();
                for (_, path) in group {
                    by_volume
                        .entry(self.catalog.owners_of(path).0.map(|volume| volume.id.clone()).unwrap_or_default())
                        .or_default()
                        .push(path);
                }
                for (volume, paths) in by_volume {
                    let what = if group[0].0 == NoLeakedMounts { "still mounted" } else { "left behind" };
                    let message = format!("{what} after every pod was deleted: {}", paths.join(", "));
                    self.violate(group[0].0, Blame::Kubelet, Scope { volume: &volume, node: Some(node) }, message);
                    held.extend((group[0].0 == NoLeakedMounts).then_some(volume));
                }
            }
        }
        let leaked = self.ledgers.iter().filter(|(id, ledger)| ledger.is_in_storage() && !held.contains(*id));
        for (id, exists) in leaked.map(|(id, ledger)| (id.clone(), ledger.exists)).collect::<Vec<_>>() {
            let message = format!(
                "volume {} ({id}) {} in the end",
                self.name_of(&id),
                if exists { "still exists" } else { "is still attached" }
            );
            self.violate(NoLeakedVolumes, Blame::ControlPlane, Scope { volume: &id, node: None }, message);
        }
        for pod in self.running.iter().filter_map(|uid| self.catalog.pod_by_uid(uid)).collect::<Vec<_>>() {
            let message = format!("the container of pod {} is still running", pod.meta.name);
            self.violate(NoLeakedProcesses, Blame::Kubelet, Scope { volume: "", node: Some(&pod.node) }, message);
        }
    }
}
