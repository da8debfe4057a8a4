//! The invariants that settling checks: pods converge, and nothing is left.

use std::collections::{BTreeMap, BTreeSet};

use csilab_cluster::objects::Pod;
use csilab_nodeemu::Machine;
use csilab_sim::host::{Errno, FileKind};

use super::Invariant::*;
use super::{Blame, Checker, Invariant, Ledger, Scope};

/// The mounts and files in the directories that the kubelet keeps for volumes.
///
/// Unlike `inspect` it does not read the mount table, since settling asks again and again.
pub(super) fn remains(machine: &Machine) -> Vec<(Invariant, String)> {
    let root = machine.layout().root();
    let roots =
        ["pods", "plugins/kubernetes.io", "plugins/kubernetes.io~local-volume"].map(|path| format!("{root}/{path}"));
    let (host, mut pending, mut remains) = (machine.host(), Vec::from(roots), Vec::new());
    while let Some(path) = pending.pop() {
        match host.lstat(&path) {
            Ok(stat) if stat.is_mount_point => remains.push((NoLeakedMounts, path)),
            Ok(stat) if stat.kind == FileKind::Directory => pending.extend(host.children(&path).unwrap_or_default()),
            Ok(_) => remains.push((NoLeftoverFiles, path)),
            // A stale mount cannot be looked at.
            Err(error) if error.errno != Errno::ENOENT && host.mount_depth(&path) != Ok(0) => {
                remains.push((NoLeakedMounts, path))
            }
            Err(_) => {}
        }
    }
    remains.sort();
    remains
}

impl Ledger {
    pub(super) fn is_in_storage(&self) -> bool {
        (self.exists && !self.retained) || self.nodes.values().any(|node| node.attached)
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

    pub(super) fn check_nodes(&mut self) {
        for machine in self.machines.clone() {
            let mut groups = BTreeMap::<(Invariant, String), Vec<String>>::new();
            for (invariant, path) in remains(&machine) {
                groups.entry((invariant, self.volume_at(&path))).or_default().push(path);
            }
            for ((invariant, volume), paths) in groups {
                let what = if invariant == NoLeakedMounts { "still mounted" } else { "left behind" };
                let message = format!("{what} after every pod was deleted: {}", paths.join(", "));
                self.violate(
                    invariant,
                    Blame::Kubelet,
                    Scope { volume: &volume, node: Some(machine.host().name()) },
                    message,
                );
            }
        }
        for pod in self.running.iter().filter_map(|uid| self.catalog.pod_by_uid(uid)).collect::<Vec<_>>() {
            let message = format!("the container of pod {} is still running", pod.meta.name);
            self.violate(NoLeakedProcesses, Blame::Kubelet, Scope { volume: "", node: Some(&pod.node) }, message);
        }
    }

    pub(super) fn check_storage(&mut self) {
        if !self.ledgers.values().any(Ledger::is_in_storage) {
            return;
        }
        self.recognise_forgotten_volumes();
        // A volume that a pod or a mount still holds cannot be deleted, and that is no leak of its own.
        let pods = self.client.list::<Pod>().unwrap_or_default();
        let of_pods = pods
            .iter()
            .flat_map(|pod| pod.volumes.keys().filter_map(|name| self.catalog.volume_of(Some(&pod.meta.uid), name)));
        let mounts =
            self.machines.iter().flat_map(|machine| remains(machine)).filter(|(kind, _)| *kind == NoLeakedMounts);
        let held: BTreeSet<String> =
            of_pods.map(|volume| volume.id.clone()).chain(mounts.map(|(_, path)| self.volume_at(&path))).collect();
        let twins: BTreeSet<&String> = self
            .ledgers
            .values()
            .filter(|ledger| ledger.created.len() > 1)
            .flat_map(|ledger| &ledger.created)
            .collect();

        let leaked = self.ledgers.iter().filter(|(id, ledger)| ledger.is_in_storage() && !held.contains(*id));
        let findings = leaked.map(|(id, ledger)| match ledger {
            Ledger { is_snapshot: true, .. } if twins.contains(id) => {
                (id.clone(), Blame::Driver, "still exists: a repeated CreateSnapshot made a second snapshot")
            }
            _ if twins.contains(id) => {
                (id.clone(), Blame::Driver, "still exists: a repeated CreateVolume made a second volume")
            }
            Ledger { deletion_refused: true, .. } => {
                (id.clone(), Blame::Driver, "still exists: the driver refuses to delete it")
            }
            Ledger { exists: true, retained: false, .. } => (id.clone(), Blame::ControlPlane, "still exists"),
            _ => (id.clone(), Blame::ControlPlane, "is still attached"),
        });
        for (id, blame, state) in findings.collect::<Vec<_>>() {
            let (object, kind) =
                if self.ledger(&id).is_snapshot { ("object", "snapshot") } else { ("claim", "volume") };
            let message = format!("after its {object} was deleted, {kind} {} ({id}) {state}", self.name_of(&id));
            self.violate(NoLeakedVolumes, blame, Scope { volume: &id, node: None }, message);
        }
    }

    /// The ID of the volume that a path belongs to; empty if none does.
    pub(super) fn volume_at(&self, path: &str) -> String {
        self.catalog.owners_of(path).0.map(|volume| volume.id.clone()).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use csilab_sim::trace::Record;

    use crate::{Invariant, Mounts, Runner, Scenario};

    /// No step can keep a container alive against the kubelet, so the record of one is planted.
    #[test]
    fn a_container_that_outlives_its_pod_is_a_leak() {
        let scenario =
            Scenario::from_yaml("orphan", "steps: [createPod: {name: web}, deletePod: web, sleep: 9s]").unwrap();
        let runner = Runner::new().mounts(Mounts::Memory);
        let host = csilab_sim::host::HostKind::Memory;
        let outcome = runner.with_world(&scenario.file, host, async |world| {
            for step in &scenario.file.steps {
                world.perform(step).await.unwrap();
            }
            let uid = world.catalog.pods()[0].meta.uid.clone();
            world.sim.trace().record(Record::Container {
                node: "node-1".into(),
                pod: "web".into(),
                uid,
                running: true,
            });
            runner.finish(&scenario, world, host, None).await
        });
        assert_eq!(outcome.unwrap().violations()[0].invariant, Invariant::NoLeakedProcesses);
    }
}
