//! The invariants on what pods see: their own volume, their data, and no unmount beneath them.

use csilab_cluster::objects::Pod;
use csilab_nodeemu::{ContainerMount, Machine};
use csilab_sim::Host;
use csilab_sim::host::{PathError, is_within};
use csilab_sim::trace::{Actor, Call};

use super::Invariant::*;
use super::calls::path_of;
use super::{Blame, Checker, Ledger, Scope};
use crate::scenario::Local;
use crate::world::catalog::Volume;

fn blame(actor: Actor) -> Blame {
    match actor {
        Actor::Driver => Blame::Driver,
        Actor::Scenario => Blame::Scenario,
        _ => Blame::Kubelet,
    }
}

/// Where a volume's files or its device are, if that is known.
fn data_path(host: &Host, volume: &Volume) -> Option<String> {
    match (volume.backing.as_ref()?, volume.spec.local) {
        (device, Some(Local::Device)) if !volume.spec.is_block() => host.filesystem_on(device).ok(),
        (path, _) => Some(path.clone()),
    }
}

/// That is what binding a staging path gives when nothing is staged there.
fn is_bind_of_kubelet_directory(host: &Host, path: &str) -> bool {
    let top = host.mount_table().unwrap_or_default().into_iter().rfind(|mount| mount.point == path);
    top.is_some_and(|mount| is_within(&mount.root, &format!("/{}/kubelet", host.name())))
}

impl Ledger {
    pub(super) fn forget_data(&mut self) {
        (self.exists, self.root) = (false, None);
        self.files.clear();
    }
}

impl Checker {
    /// What is wrong, if `path` does not lead to the volume.
    pub(super) fn misplacement(&mut self, host: &Host, volume: &Volume, path: &str) -> Option<String> {
        // An inline volume may be plain files, and a link may lead to a directory elsewhere.
        let may_be_unmounted = volume.backing.is_none() && (volume.inline_in.is_some() || host.read_link(path).is_ok());
        let found = match host.stat(path) {
            Ok(stat) if stat.is_mount_point || may_be_unmounted => stat.id,
            Ok(_) => return Some(format!("{path} is on the node's own disk")),
            Err(error) => return Some(format!("{path} cannot be reached: {}", error.errno)),
        };
        let is_published = |other: &Ledger| other.nodes.values().any(|node| !node.published.is_empty());
        let is_anothers = || {
            self.ledgers.iter().any(|(id, other)| *id != volume.id && other.root == Some(found) && is_published(other))
        };
        match data_path(host, volume).and_then(|path| host.stat(&path).ok()) {
            Some(own) if own.id != found => return Some(format!("{path} shows something other than this volume")),
            None if volume.inline_in.is_none() && is_anothers() => return Some(format!("{path} shows another volume")),
            None if volume.inline_in.is_none() && is_bind_of_kubelet_directory(host, path) => {
                return Some(format!("{path} shows a directory of the kubelet's, on the node's own disk"));
            }
            _ => {}
        }
        self.ledger(&volume.id).root = Some(found);
        None
    }

    pub(super) fn on_container(&mut self, uid: &str, running: bool) {
        let Some(pod) = self.catalog.pod_by_uid(uid) else { return };
        let note = |users: &mut std::collections::BTreeSet<String>| {
            if running { users.insert(uid.into()) } else { users.remove(uid) }
        };
        note(&mut self.running);
        for name in pod.volumes.keys() {
            if let Some(volume) = self.catalog.volume_of(Some(uid), name) {
                note(&mut self.on_node(&volume.id, &pod.node).users);
            }
        }
        self.targets_in_use.remove(uid);
        self.check_container(&pod, true);
    }

    /// The paths on the node matter only at the start: from then on the container has its own view.
    fn check_container(&mut self, pod: &Pod, starting: bool) {
        let Some(machine) = self.machine(&pod.node) else { return };
        for mount in machine.container(&pod.meta.uid).iter().flat_map(|container| &container.mounts) {
            let Some(volume) = self.catalog.owners_of(&mount.host_path).0 else { continue };
            let scope = Scope { volume: &volume.id, node: Some(&pod.node) };
            if starting && let Some(wrong) = self.wrong_view(&machine, pod, &volume, mount) {
                let culprit = if volume.spec.local.is_some() { Blame::Kubelet } else { Blame::Driver };
                self.violate(
                    RightVolume,
                    culprit,
                    scope,
                    format!("pod {} got the wrong thing as volume {}: {wrong}", pod.meta.name, volume.name),
                );
            }
            if starting && volume.backing.is_none() && !volume.spec.is_block() {
                let target = volume.pod_path(machine.layout(), &pod.meta.uid);
                let mounted = machine.host().stat(&target).is_ok_and(|stat| stat.is_mount_point);
                self.targets_in_use.entry(pod.meta.uid.clone()).or_default().extend(mounted.then_some(target));
            }
            let prefix = mount.sub_path.as_ref().map(|path| format!("{path}/")).unwrap_or_default();
            self.check_files(&volume, &format!("pod {}", pod.meta.name), |path| {
                Some(mount.view.read(path.strip_prefix(&prefix)?))
            });
        }
    }

    fn wrong_view(&mut self, machine: &Machine, pod: &Pod, volume: &Volume, mount: &ContainerMount) -> Option<String> {
        let (host, root) = (machine.host(), volume.pod_path(machine.layout(), &pod.meta.uid));
        let root = host.read_link(&root).unwrap_or(root);
        if volume.spec.local.is_some() && volume.spec.is_block() {
            return (Some(&root) != volume.backing.as_ref()).then(|| format!("its device is {root}"));
        }
        let intended = mount.sub_path.as_ref().map_or(root.clone(), |sub_path| format!("{root}/{sub_path}"));
        let read_only = !volume.spec.is_block() && pod.volumes.get(&mount.volume).is_some_and(|usage| usage.read_only);
        self.misplacement(host, volume, &root).or_else(|| {
            if host.stat(&intended).ok().map(|stat| stat.id) != mount.view.stat("").ok().map(|stat| stat.id) {
                return Some(format!("{} does not show {intended}", mount.host_path));
            }
            (read_only && self.checks_read_only && host.is_read_only(&root) != Ok(true))
                .then(|| format!("{root} should be read-only, but is writable"))
        })
    }

    /// `read` gives nothing for a file that is out of the reader's sight.
    fn check_files(
        &mut self,
        volume: &Volume,
        reader: &str,
        read: impl Fn(&str) -> Option<Result<Vec<u8>, PathError>>,
    ) {
        let damage = self.ledger(&volume.id).files.iter().find_map(|(path, written)| match read(path)? {
            Ok(found) if found == written.as_bytes() => None,
            Ok(_) => Some(format!("{path} has changed")),
            Err(error) => Some(format!("{path} cannot be read: {}", error.errno)),
        });
        if let Some(damage) = damage {
            let message = format!("in volume {}, as {reader} sees it, {damage}", volume.name);
            self.violate(DataIntact, Blame::Driver, Scope { volume: &volume.id, node: None }, message);
        }
    }

    /// A real driver's mounts and unmounts are not in the trace, so they are looked for after each of its calls.
    pub(super) fn check_mounts_after(&mut self, call: &Call, id: &str) {
        if self.catalog.volume(id).is_some_and(|volume| volume.backing.is_none()) {
            path_of(call).iter().for_each(|path| self.on_mount(&call.node, Actor::Driver, path));
            self.check_targets_in_use();
        }
    }

    fn check_targets_in_use(&mut self) {
        for (uid, targets) in self.targets_in_use.clone() {
            let Some(machine) = self.catalog.pod_by_uid(&uid).and_then(|pod| self.machine(&pod.node)) else { continue };
            for target in targets.iter().filter(|target| machine.host().mount_depth(target) == Ok(0)) {
                self.on_unmount(machine.host().name(), Actor::Driver, target);
            }
        }
    }

    pub(super) fn check_all_data(&mut self) {
        self.check_targets_in_use();
        for pod in self.running.iter().filter_map(|uid| self.catalog.pod_by_uid(uid)).collect::<Vec<_>>() {
            self.check_container(&pod, false);
        }
        let host = self.machines[0].host().clone();
        for volume in self.catalog.volumes() {
            if let Some(root) = data_path(&host, &volume) {
                self.check_files(&volume, "the storage", |path| Some(host.read(&format!("{root}/{path}"))));
            }
        }
    }

    pub(super) fn on_mount(&mut self, node: &str, by: Actor, path: &str) {
        let Some(machine) = self.machine(node).filter(|machine| is_within(path, machine.layout().root())) else {
            return;
        };
        if let Ok(depth @ 2..) = machine.host().mount_depth(path) {
            let volume = self.volume_at(path);
            self.violate(
                NoStackedMounts,
                blame(by),
                Scope { volume: &volume, node: Some(node) },
                format!("{path} is mounted {depth} times"),
            );
        }
    }

    pub(super) fn on_unmount(&mut self, node: &str, by: Actor, path: &str) {
        let (Some(volume), owner) = self.catalog.owners_of(path) else { return };
        // A staging mount serves every pod on the node.
        let users = self
            .on_node(&volume.id, node)
            .users
            .clone()
            .into_iter()
            .filter(|uid| owner.as_ref().is_none_or(|pod| pod.meta.uid == *uid));
        let is_listed = |pod: &std::sync::Arc<Pod>| {
            self.client.get::<Pod>(&pod.meta.name).is_ok_and(|listed| listed.meta.uid == pod.meta.uid)
        };
        if let Some(pod) = users.filter_map(|uid| self.catalog.pod_by_uid(&uid)).find(is_listed) {
            // A driver that was asked to unmount this very path only obeyed.
            let asked = self.on_node(&volume.id, node).last_tear_down.as_deref() == Some(path);
            let message = format!("{path} was unmounted while pod {} was running", pod.meta.name);
            self.violate(
                PodUndisturbed,
                if asked { Blame::Kubelet } else { blame(by) },
                Scope { volume: &volume.id, node: Some(node) },
                message,
            );
        }
    }
}
