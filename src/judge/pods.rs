//! The invariants on what pods see: their own volume, their data, and no unmount beneath them.

use csilab_cluster::objects::{Pod, RestartPolicy};
use csilab_nodeemu::ContainerMount;
use csilab_proto::Method;
use csilab_sim::host::{Errno, FileKind, PathError, is_within};
use csilab_sim::trace::{Actor, Call};

use super::calls::path_of;
use super::offence::{Offence, Particulars, Sight};
use super::{Blame, Checker, Ledger, NodeView, Volume};
use crate::scenario::{DriverSpec, Local};

/// What is wrong, at which path, and what was found.
type Wrong = (Sight, String, String);

fn blame(actor: Actor) -> Blame {
    match actor {
        Actor::Driver => Blame::Driver,
        Actor::Scenario => Blame::Scenario,
        _ => Blame::Kubelet,
    }
}

/// Where a volume's files or its device are, if that is known.
fn data_path(node: &NodeView, volume: &Volume) -> Option<String> {
    match (volume.backing.as_ref()?, volume.spec.local) {
        (device, Some(Local::Device)) if !volume.spec.is_block() => node.filesystem_on(device).ok(),
        (path, _) => Some(path.clone()),
    }
}

/// That is what binding a staging path gives when nothing is staged there.
fn is_bind_of_kubelet_directory(node: &NodeView, path: &str) -> bool {
    let top = node.mount_table().unwrap_or_default().into_iter().rfind(|mount| mount.point == path);
    // The rest of `plugins` is the drivers' own, and may hold volumes.
    let own = ["pods", "plugins/kubernetes.io"].map(|name| format!("/{}/kubelet/{name}", node.name()));
    top.is_some_and(|mount| own.iter().any(|directory| is_within(&mount.root, directory)))
}

impl Checker {
    /// What is wrong, with the error if there is one, if `path` does not lead to the volume.
    pub(super) fn misplacement(&mut self, node: &NodeView, volume: &Volume, path: &str) -> Option<(Sight, String)> {
        // An inline volume may be plain files, and a link may lead to a directory elsewhere.
        let may_be_unmounted = volume.backing.is_none() && (volume.inline_in.is_some() || node.read_link(path).is_ok());
        let is_raw = volume.spec.is_block() && volume.backing.is_none();
        // Without root `csilab serve` can make no device, and mounts a file in its place.
        let may_be_file = || *self.view.catalog.driver(volume.driver) == *DriverSpec::default().name();
        let found = match node.stat(path) {
            Ok(stat) if is_raw && stat.kind == FileKind::Device => stat.id,
            Ok(_) if is_raw && !may_be_file() => return Some((Sight::NoDevice, String::new())),
            Ok(_) if volume.backing.is_none() && node.is_dead_mount(path) => {
                return Some((Sight::Unreachable, Errno::ENOTCONN.to_string()));
            }
            Ok(stat) if stat.is_mount_point || may_be_unmounted => stat.id,
            Ok(_) => return Some((Sight::NodeDisk, String::new())),
            Err(error) => return Some((Sight::Unreachable, error.errno.to_string())),
        };
        let is_published = |other: &Ledger| other.nodes.values().any(|node| !node.published.is_empty());
        let is_anothers = || {
            self.ledgers.iter().any(|(id, other)| *id != volume.id && other.root == Some(found) && is_published(other))
        };
        let sight = match data_path(node, volume).and_then(|path| node.stat(&path).ok()) {
            Some(own) if own.id != found => Sight::OtherThing,
            None if volume.inline_in.is_none() && is_anothers() => Sight::OtherVolume,
            None if volume.inline_in.is_none() && !is_raw && is_bind_of_kubelet_directory(node, path) => {
                Sight::KubeletDirectory
            }
            _ => {
                self.ledger(&volume.id).root = Some(found);
                return None;
            }
        };
        Some((sight, String::new()))
    }

    pub(super) fn on_container(&mut self, uid: &str, name: &str, running: bool) {
        let Some(pod) = self.view.catalog.pod_by_uid(uid) else { return };
        let mut others = self.running.remove(uid).unwrap_or_default();
        others.remove(name);
        let is_alone = others.is_empty();
        others.extend(running.then(|| name.to_owned()));
        self.running.extend((!others.is_empty()).then(|| (uid.to_owned(), others)));
        // What the pod's other containers were given still stands.
        if is_alone {
            for volume in self.view.catalog.volumes_in_use(&pod) {
                let state = self.on_node(&volume.id, &pod.node);
                _ = if running { state.users.insert(uid.into()) } else { state.users.remove(uid) };
                state.misled.remove(uid);
            }
            self.targets_in_use.remove(uid);
        }
        if running {
            self.started_once.extend(
                (pod.restart_policy == RestartPolicy::Never && pod.containers.len() + pod.init_containers.len() > 0)
                    .then(|| uid.into()),
            );
            self.check_containers(&pod, Some(name));
        }
    }

    /// Checks the container that is `starting`, or else all. The paths on the node matter only at the start: from then
    /// on a container has its own view.
    fn check_containers(&mut self, pod: &Pod, starting: Option<&str>) {
        let Some(node) = self.view.node(&pod.node).cloned() else { return };
        let mut containers = self.view.containers(pod);
        containers.retain(|container| starting.is_none_or(|name| container.name == name));
        let starting = starting.is_some();
        for mount in containers.iter().flat_map(|container| &container.mounts) {
            let Some(volume) = self.view.catalog.owners_of(&mount.host_path).0 else { continue };
            let about = Particulars { volume: &volume.id, node: None, ..Particulars::of(pod) };
            if starting && let Some((sight, path, found)) = &self.wrong_view(&node, pod, &volume, mount) {
                let blame = if volume.spec.local.is_some() { Blame::Kubelet } else { Blame::Driver };
                let about = Particulars { node: Some(&pod.node), path, found, ..about };
                if let Some(culprit) = self.culprit(Offence::WrongVolume(*sight), about) {
                    let state = self.on_node(&volume.id, &pod.node);
                    state.misled.insert(pod.meta.uid.clone(), culprit);
                    state.used_bare.extend((*sight == Sight::NodeDisk).then(|| (path.clone(), culprit)));
                }
                self.violate(Offence::WrongVolume(*sight), blame, about);
            }
            if starting && volume.backing.is_none() && !volume.spec.is_block() {
                let target = volume.pod_path(&node.layout, &pod.meta.uid);
                let mounted = node.stat(&target).is_ok_and(|stat| stat.is_mount_point);
                self.targets_in_use.entry(pod.meta.uid.clone()).or_default().extend(mounted.then_some(target));
            }
            if self.dead.has_target(&pod.meta.uid, &volume.id) {
                continue;
            }
            let prefix = mount.sub_path.as_ref().map(|path| format!("{path}/")).unwrap_or_default();
            self.check_files(Offence::DamagedForPod, about, |path| Some(mount.view.read(path.strip_prefix(&prefix)?)));
        }
    }

    fn wrong_view(&mut self, node: &NodeView, pod: &Pod, volume: &Volume, mount: &ContainerMount) -> Option<Wrong> {
        let root = volume.pod_path(&node.layout, &pod.meta.uid);
        let root = node.read_link(&root).unwrap_or(root);
        let intended = mount.sub_path.as_ref().map_or(root.clone(), |sub_path| format!("{root}/{sub_path}"));
        // A volume that the pod has under several names is published once.
        let is_this = |name: &str| {
            name == mount.volume
                || self.view.catalog.volume_of(Some(&pod.meta.uid), name).is_some_and(|it| it.id == volume.id)
        };
        let read_only =
            !volume.spec.is_block() && pod.volumes.iter().all(|(name, usage)| usage.read_only || !is_this(name));
        if volume.spec.local.is_some() && volume.spec.is_block() {
            (Some(&root) != volume.backing.as_ref()).then(|| (Sight::OtherDevice, root, String::new()))
        } else if let Some((sight, found)) = self.misplacement(node, volume, &root) {
            Some((sight, root, found))
        } else if node.stat(&intended).ok().map(|stat| stat.id) != mount.view.stat("").ok().map(|stat| stat.id) {
            Some((Sight::OtherSource, intended, mount.host_path.clone()))
        } else if let Some(file) = self
            .inline_files
            .iter()
            .find(|file| volume.inline_in.is_some() && node.stat(&format!("{root}/{file}")).is_err())
        {
            Some((Sight::Incomplete, root, file.clone()))
        } else {
            let is_writable = read_only && self.checks_read_only && node.is_read_only(&root) != Ok(true);
            is_writable.then(|| (Sight::Writable, root, String::new()))
        }
    }

    /// `read` gives nothing for a file that is out of the reader's sight.
    fn check_files(
        &mut self,
        offence: fn(Sight) -> Offence,
        about: Particulars<'_>,
        read: impl Fn(&str) -> Option<Result<Vec<u8>, PathError>>,
    ) {
        let damage = self.ledger(about.volume).files.iter().filter_map(|(path, written)| match read(path)? {
            Ok(found) if found == written.as_bytes() => None,
            Ok(_) => Some((Sight::Changed, path.clone(), String::new())),
            Err(error) => Some((Sight::Unreadable, path.clone(), error.errno.to_string())),
        });
        for (sight, path, found) in &damage.collect::<Vec<_>>() {
            self.violate(offence(*sight), Blame::Driver, Particulars { path, found, ..about });
        }
    }

    /// A real driver's mounts and unmounts are not in the trace, so they are looked for after each of its calls.
    pub(super) fn check_mounts_after(&mut self, call: &Call, id: &str) {
        if self.view.catalog.volume(id).is_some_and(|volume| volume.backing.is_none()) {
            path_of(call).iter().for_each(|path| self.on_mount(&call.node, Actor::Driver, path));
            self.check_targets_in_use();
        }
    }

    /// Only for an unpublish, by a real driver.
    pub(super) fn depth_of_target(&self, call: &Call) -> Option<usize> {
        let node = self
            .view
            .node(&call.node)
            .filter(|it| call.method == Method::NodeUnpublishVolume && it.has_foreign_mounts());
        node?.mount_depth(path_of(call)?).ok()
    }

    /// A publish that outlived its deadline may have mounted with no answer to prompt a look. A driver that takes such
    /// a mount away by itself, or in its unpublish, has done no harm.
    pub(super) fn check_late_mount(&mut self, call: &Call, id: &str) {
        if let (Some(1..), depth @ 2..) = (self.depth_of_target(call), self.on_node(id, &call.node).depth_at_unpublish)
        {
            let (path, found) = (path_of(call).unwrap_or_default(), &depth.to_string());
            let about = Particulars { volume: id, node: Some(&call.node), path, found, ..Default::default() };
            self.violate(Offence::StackedMounts, Blame::Driver, about);
        }
    }

    fn check_targets_in_use(&mut self) {
        for (uid, targets) in self.targets_in_use.clone() {
            let Some(node) = self.view.catalog.pod_by_uid(&uid).and_then(|pod| self.view.node(&pod.node).cloned())
            else {
                continue;
            };
            for target in targets.iter().filter(|target| node.mount_depth(target) == Ok(0)) {
                self.on_unmount(node.name(), Actor::Driver, target);
            }
        }
    }

    pub fn check_all_data(&mut self) {
        self.check_targets_in_use();
        for pod in self.running.keys().filter_map(|uid| self.view.catalog.pod_by_uid(uid)).collect::<Vec<_>>() {
            self.check_containers(&pod, None);
        }
        let node = self.view.nodes[0].clone();
        for volume in self.view.catalog.volumes() {
            if let Some(root) = data_path(&node, &volume) {
                let about = Particulars { volume: &volume.id, ..Default::default() };
                self.check_files(Offence::DamagedInStorage, about, |path| Some(node.read(&format!("{root}/{path}"))));
            }
        }
    }

    pub(super) fn on_mount(&mut self, node: &str, by: Actor, path: &str) {
        let view = self.view.node(node).filter(|node| is_within(path, node.layout.root()));
        let live = |node: &NodeView| node.mount_depth(path).map(|all| all.saturating_sub(self.dead.depth(node, path)));
        if let Some(Ok(depth @ 2..)) = view.map(|node| live(node)) {
            let (volume, found) = (&self.volume_at(path), &depth.to_string());
            let about = Particulars { volume, node: Some(node), path, found, ..Default::default() };
            self.violate(Offence::StackedMounts, blame(by), about);
        }
    }

    pub(super) fn on_unmount(&mut self, node: &str, by: Actor, path: &str) {
        let (Some(volume), owner) = self.view.catalog.owners_of(path) else { return };
        // A staging mount serves every pod on the node.
        let users = self.on_node(&volume.id, node).users.clone().into_iter();
        let users = users.filter(|uid| owner.as_ref().is_none_or(|pod| pod.meta.uid == *uid));
        let is_listed = |pod: &std::sync::Arc<Pod>| {
            self.view.get::<Pod>(&pod.meta.name).is_ok_and(|listed| listed.meta.uid == pod.meta.uid)
        };
        if let Some(pod) = users.filter_map(|uid| self.view.catalog.pod_by_uid(&uid)).find(is_listed) {
            // A driver that was asked to unmount this very path only obeyed.
            let asked = self.on_node(&volume.id, node).last_tear_down.as_deref() == Some(path);
            let about = Particulars { volume: &volume.id, path, ..Particulars::of(&pod) };
            self.violate(Offence::UnmountedUnderPod, if asked { Blame::Kubelet } else { blame(by) }, about);
        }
    }
}
