//! The invariants that settling checks: pods converge, and nothing is left.

use std::collections::{BTreeMap, BTreeSet};

use csilab_cluster::objects::Pod;
use csilab_proto::Method;
use csilab_sim::host::{Errno, FileKind};

use super::offence::Offence::{self, LeakedMounts, LeftoverFiles};
use super::offence::{Leak, Particulars};
use super::{Blame, Checker, Ledger, NodeView};
use crate::scenario::Invariant;

/// The mounts and files in the directories that the kubelet keeps for volumes.
///
/// Unlike `inspect` it does not read the mount table, since settling asks again and again.
fn remains(node: &NodeView) -> Vec<(Offence, String)> {
    let root = node.layout.root();
    let roots =
        ["pods", "plugins/kubernetes.io", "plugins/kubernetes.io~local-volume"].map(|path| format!("{root}/{path}"));
    let (mut pending, mut remains) = (Vec::from(roots), Vec::new());
    while let Some(path) = pending.pop() {
        match node.lstat(&path) {
            Ok(stat) if stat.is_mount_point => remains.push((LeakedMounts, path)),
            Ok(stat) if stat.kind == FileKind::Directory => pending.extend(node.children(&path).unwrap_or_default()),
            Ok(_) => remains.push((LeftoverFiles, path)),
            // A stale mount cannot be looked at.
            Err(error) if error.errno != Errno::ENOENT && node.mount_depth(&path) != Ok(0) => {
                remains.push((LeakedMounts, path))
            }
            Err(_) => {}
        }
    }
    remains.sort();
    remains
}

impl Checker {
    /// Whether a pod that should go is still there, or one that should run is not served.
    pub fn is_unsettled(&self, pod: &Pod) -> bool {
        pod.meta.deleting || (!pod.has_ended() && !self.is_served(pod) && self.can_run(pod))
    }

    pub fn nodes_are_clean(&mut self) -> bool {
        self.running.is_empty() && self.view.nodes.iter().all(|node| remains(node).is_empty())
    }

    pub fn volumes_are_gone(&mut self) -> bool {
        !self.ledgers.values().any(Ledger::is_in_storage)
    }

    /// Takes the commands that the driver still runs when its volumes have gone.
    pub fn report_helpers(&mut self, commands: &[String]) {
        let found = &self.view.sim().trace().mask(&commands.join("`, `"));
        self.violate(Offence::LeakedHelpers, Blame::Driver, Particulars { found, ..Default::default() });
    }

    /// `found` is the back end's commentary, which goes into the message and decides nothing.
    pub fn report_stuck(&mut self, pod: &Pod, found: &str) {
        if !pod.meta.deleting && (self.view.container(pod).is_some() || self.is_crowded_out(pod)) {
            return;
        }
        // A volume can be held up on another node, so its whole history counts.
        let rank = |id: &&str| {
            let ledger = self.ledgers.get(*id)?;
            Some((ledger.excuse(Invariant::Converges, None).is_some(), ledger.driver_failing))
        };
        let volumes = self.view.catalog.volumes_of(pod);
        let volume = volumes.iter().map(|volume| volume.id.as_str()).max_by_key(rank).unwrap_or_default();
        let offence = if pod.meta.deleting { Offence::NeverGoes } else { Offence::NeverRuns };
        self.violate(offence, Blame::Kubelet, Particulars { volume, pod: &pod.meta.name, found, ..Default::default() });
    }

    pub fn check_nodes(&mut self) {
        for node in self.view.nodes.clone() {
            let mut groups = BTreeMap::<(Offence, String), Vec<String>>::new();
            for (offence, path) in remains(&node) {
                groups.entry((offence, self.volume_at(&path))).or_default().push(path);
            }
            for ((offence, volume), paths) in &groups {
                let (node, path) = (Some(node.name()), &paths.join(", "));
                self.violate(*offence, Blame::Kubelet, Particulars { volume, node, path, ..Default::default() });
            }
        }
        for pod in self.running.iter().filter_map(|uid| self.view.catalog.pod_by_uid(uid)).collect::<Vec<_>>() {
            let about = Particulars { node: Some(&pod.node), pod: &pod.meta.name, ..Default::default() };
            self.violate(Offence::LeakedContainer, Blame::Kubelet, about);
        }
    }

    pub fn check_storage(&mut self) {
        if self.volumes_are_gone() {
            return;
        }
        self.recognise_forgotten_volumes();
        // A volume that a pod or a mount still holds cannot be deleted, and that is no leak of its own.
        let of_pods = self.view.list().into_iter().flat_map(|pod| self.view.catalog.volumes_of(&pod));
        let mounts = self.view.nodes.iter().flat_map(|node| remains(node)).filter(|(kind, _)| *kind == LeakedMounts);
        let held: BTreeSet<String> =
            of_pods.map(|volume| volume.id.clone()).chain(mounts.map(|(_, path)| self.volume_at(&path))).collect();
        let repeated = self.ledgers.values().filter(|ledger| ledger.created.len() > 1);
        let twins: BTreeSet<&String> = repeated.flat_map(|ledger| &ledger.created).collect();

        let leaked = self.ledgers.iter().filter(|(id, ledger)| ledger.is_in_storage() && !held.contains(*id));
        let findings = leaked.map(|(id, ledger)| {
            let (leak, blame) = match ledger {
                _ if twins.contains(id) => (Leak::Duplicate, Blame::Driver),
                Ledger { deletion_refused: true, .. } => (Leak::DeletionRefused, Blame::Driver),
                Ledger { exists: true, retained: false, .. } => (Leak::NeverDeleted, Blame::ControlPlane),
                _ => (Leak::NeverDetached, Blame::ControlPlane),
            };
            let made_by = if ledger.is_snapshot { Method::CreateSnapshot } else { Method::CreateVolume };
            (id.clone(), Offence::Leaked(made_by, leak), blame)
        });
        for (volume, offence, blame) in &findings.collect::<Vec<_>>() {
            self.violate(*offence, *blame, Particulars { volume, ..Default::default() });
        }
    }

    /// The ID of the volume that a path belongs to; empty if none does.
    pub(super) fn volume_at(&self, path: &str) -> String {
        self.view.catalog.owners_of(path).0.map(|volume| volume.id.clone()).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use csilab_cluster::{ApiServer, Object};
    use csilab_sim::trace::Record;
    use csilab_sim::{Sim, Tasks};

    use super::{Checker, Offence, Pod};
    use crate::judge::{ClusterView, Judge};

    /// No step can keep a container alive against the kubelet. The judge needs only the record of one.
    #[tokio::test]
    async fn a_container_that_outlives_its_pod_is_a_leak() {
        let sim = Sim::new(0, []);
        let view = Arc::new(ClusterView::new(&ApiServer::new(&sim).admin(&Tasks::default()), Vec::new()));
        let judge = Judge::start(&view, &Default::default());
        view.catalog.add_pod(&Arc::new(Pod::named("web")));
        sim.trace().record(Record::Container { node: "".into(), pod: "web".into(), uid: "".into(), running: true });
        judge.with(Checker::check_nodes);
        assert_eq!(judge.with(|it| it.violations[0].offence), Offence::LeakedContainer);
    }
}
