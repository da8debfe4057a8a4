//! The invariants that settling checks: pods converge, and nothing is left.

use std::collections::{BTreeMap, BTreeSet};

use csilab_cluster::objects::{PersistentVolume, Pod, Secret, VolumeAttachment, VolumeSnapshot};
use csilab_proto::Method;
use csilab_sim::host::{Errno, FileKind};

use super::offence::Offence::{self, LeakedMounts, LeftoverFiles};
use super::offence::{Leak, Particulars};
use super::{Blame, Checker, Ledger, NodeView};

/// The mounts and files in the directories that the kubelet keeps for volumes.
///
/// Unlike `inspect` it does not read the mount table, since settling asks again and again.
fn remains(node: &NodeView) -> Vec<(Offence, String)> {
    let root = node.layout.root();
    let plugins = ["kubernetes.io", "kubernetes.io~local-volume"].map(|name| format!("{root}/plugins/{name}"));
    let pods = node.children(&node.layout.pods()).unwrap_or_default().into_iter();
    // A real kubelet keeps these too, which are about the pod's container.
    let is_for_volumes = |path: &String| !path.ends_with("/etc-hosts") && !path.ends_with("/containers");
    let in_pods = pods.flat_map(|pod| node.children(&pod).unwrap_or(vec![pod])).filter(is_for_volumes);
    let (mut pending, mut remains) = (Vec::from_iter(in_pods.chain(plugins)), Vec::new());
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
        let is_let_off = || self.is_dismissed || self.is_cut_off(pod) || self.lost_sandboxes.contains(&pod.meta.uid);
        pod.meta.deleting || (!pod.has_ended() && !self.is_served(pod) && self.can_run(pod) && !is_let_off())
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
        let offence = match self.view.runs(pod) {
            _ if pod.meta.deleting => Offence::NeverGoes,
            // What fills the node never leaves it, and is reported when everything has been deleted.
            _ if self.is_crowded_out(pod) => return,
            true => Offence::NeverTakenOver,
            false => Offence::NeverRuns,
        };
        let volumes = self.view.catalog.volumes_of(pod);
        let failing = volumes.iter().max_by_key(|volume| self.ledgers.get(&volume.id).map(|it| it.driver_failing));
        let (culprit, volume) = self.pod_culprit(offence, pod).unzip();
        let volume = volume.as_deref().or(failing.map(|volume| volume.id.as_str())).unwrap_or_default();
        // A volume can be held up on another node, so its whole history counts.
        self.report(
            offence,
            Blame::Kubelet,
            Particulars { volume, node: None, found, ..Particulars::of(pod) },
            culprit,
            &[],
        );
    }

    pub fn report_unregistered(&mut self, node: &str, further_driver: Option<&str>) {
        let about = Particulars { node: Some(node), found: further_driver.unwrap_or_default(), ..Default::default() };
        self.violate(Offence::NeverRegisters, Blame::Driver, about);
    }

    pub fn check_nodes(&mut self) {
        self.ledgers.keys().cloned().collect::<Vec<_>>().iter().for_each(|volume| self.review_causes(volume));
        for node in self.view.nodes.clone() {
            let (mut groups, on_node) =
                (BTreeMap::<_, Vec<String>>::new(), Particulars { node: Some(node.name()), ..Default::default() });
            for (offence, path) in remains(&node) {
                let volume = self.volume_at(&path);
                self.note_twins(&volume, node.name());
                let culprit = self.culprit(offence, Particulars { volume: &volume, path: &path, ..on_node });
                groups.entry((offence, volume, culprit)).or_default().push(path);
            }
            for ((offence, volume, culprit), paths) in &groups {
                let about = Particulars { volume, path: &paths.join(", "), ..on_node };
                self.report(*offence, Blame::Kubelet, about, *culprit, paths);
            }
        }
        self.check_attachments();
        for pod in self.running.keys().filter_map(|uid| self.view.catalog.pod_by_uid(uid)).collect::<Vec<_>>() {
            let about = Particulars { node: Some(&pod.node), pod: &pod.meta.name, ..Default::default() };
            self.violate(Offence::LeakedContainer, Blame::Kubelet, about);
        }
    }

    /// The volumes that a pod or a mount still holds. They can be neither detached nor deleted, which is no leak of its own.
    fn held(&self) -> BTreeSet<String> {
        let of_pods = self.view.list().into_iter().flat_map(|pod| self.view.catalog.volumes_of(&pod));
        let mounts = self.view.nodes.iter().flat_map(|node| remains(node)).filter(|(kind, _)| *kind == LeakedMounts);
        // A staging mount need not be a real one.
        let is_stuck = |ledger: &Ledger| ledger.driver_failing && ledger.nodes.values().any(|node| node.staged);
        let stuck = self.ledgers.iter().filter(|(_, ledger)| is_stuck(ledger)).map(|(id, _)| id.clone());
        of_pods
            .map(|volume| volume.id.clone())
            .chain(mounts.map(|(_, path)| self.volume_at(&path)))
            .chain(stuck)
            .collect()
    }

    fn check_attachments(&mut self) {
        let held = self.held();
        for attachment in self.view.list::<VolumeAttachment>() {
            let Some(volume) = self.view.catalog.volume(&attachment.volume) else { continue };
            if !held.contains(&volume.id) && !self.lacks_its_secret(&attachment) {
                self.recognise_stranding(&volume.id, &attachment);
                let about = Particulars { volume: &volume.id, node: Some(&attachment.node), ..Default::default() };
                self.violate(Offence::AttachmentStays, Blame::ControlPlane, about);
            }
        }
    }

    /// Whether the scenario names a secret that it never creates, without which no attacher can detach.
    fn lacks_its_secret(&self, attachment: &VolumeAttachment) -> bool {
        let volume = self.view.get::<PersistentVolume>(&attachment.volume).ok();
        let secret = volume.as_ref().and_then(|volume| volume.csi()?.controller_publish_secret.as_ref());
        secret.is_some_and(|name| self.view.get::<Secret>(name).is_err())
    }

    /// Call it if the wait for everything to be deleted has run out.
    pub fn check_storage(&mut self) {
        self.recognise_forgotten_volumes();
        let (mut held, catalog) = (self.held(), &self.view.catalog);
        let attached = self.view.list::<VolumeAttachment>().into_iter().filter_map(|it| catalog.volume(&it.volume));
        held.extend(attached.map(|volume| volume.id.clone()));
        let repeated = self.ledgers.values().filter(|ledger| ledger.created.len() > 1);
        let twins: BTreeSet<&String> = repeated.flat_map(|ledger| &ledger.created).collect();

        let stored = self.ledgers.iter().filter(|(_, ledger)| ledger.is_in_storage());
        let leaks = stored.map(|(id, ledger)| {
            let (leak, blame) = match ledger {
                _ if twins.contains(id) => (Leak::Duplicate, Blame::Driver),
                Ledger { deletion_refused: true, .. } => (Leak::DeletionRefused, Blame::Driver),
                Ledger { exists: true, retained: false, .. } => (Leak::NeverDeleted, Blame::ControlPlane),
                _ => (Leak::NeverDetached, Blame::ControlPlane),
            };
            let made_by = if ledger.is_snapshot { Method::CreateSnapshot } else { Method::CreateVolume };
            (id.clone(), (Offence::Leaked(made_by, leak), blame))
        });
        let volumes = self.view.list::<PersistentVolume>().into_iter().filter(|volume| volume.delete_on_release);
        let volumes = volumes.filter_map(|it| Some((catalog.volume(&it.meta.name)?.id.clone(), Method::CreateVolume)));
        let snapshots = self.view.list::<VolumeSnapshot>().into_iter();
        let snapshots =
            snapshots.map(|it| (it.handle.clone().unwrap_or_else(|| it.csi_name()), Method::CreateSnapshot));
        let objects = volumes
            .chain(snapshots)
            .map(|(id, by)| (id, (Offence::Leaked(by, Leak::ObjectStays), Blame::ControlPlane)));
        // What the storage shows says more than an object that stays, so it comes last and wins.
        let findings: BTreeMap<_, _> = objects.chain(leaks).filter(|(id, _)| !held.contains(id)).collect();
        for (volume, (offence, blame)) in &findings {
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
        let judge = Judge::start(&view, &Default::default(), Default::default());
        view.catalog.add_pod(&Arc::new(Pod::named("web")));
        sim.trace().record(Record::Container { node: "".into(), pod: "web".into(), uid: "".into(), running: true });
        judge.with(Checker::check_nodes);
        assert_eq!(judge.with(|it| it.violations[0].offence), Offence::LeakedContainer);
    }
}
