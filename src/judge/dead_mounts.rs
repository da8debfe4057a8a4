//! FUSE mounts whose daemon has been killed, by a step or along with the driver.
//!
//! That cuts pods off in any cluster: Kubernetes neither stages nor publishes again, and a container keeps what it has.
//! The driver may remove such a mount or cover it. It must still undo it when asked, and must not hand it out.

use std::collections::{BTreeMap, BTreeSet};

use csilab_cluster::objects::Pod;
use csilab_proto::{Code, Method};
use csilab_sim::host::is_within;
use csilab_sim::trace::{Actor, Entry, Record};

use super::calls::path_of;
use super::{Checker, NodeView};

/// After this many failures to mount, nobody is about to revive a staging mount.
const ENOUGH_FAILURES: usize = 3;

#[derive(Default)]
pub(super) struct DeadMounts {
    devices: BTreeSet<String>,
    /// The node, the pod's UID and the volume's ID of each target that died once it had been published.
    targets: BTreeSet<(String, String, String)>,
    /// By node and volume ID, for each staging mount that died: how often a pod has failed to get the volume since.
    stages: BTreeMap<(String, String), usize>,
}

impl DeadMounts {
    pub fn has_target(&self, uid: &str, volume: &str) -> bool {
        self.targets.iter().any(|(_, pod, own)| pod == uid && own == volume)
    }

    /// How many of the mounts at `path` are dead.
    pub fn depth(&self, node: &NodeView, path: &str) -> usize {
        let mounts = if self.devices.is_empty() { Vec::new() } else { node.fuse_mounts() };
        mounts.iter().filter(|it| it.point == path && self.devices.contains(&it.device)).count()
    }
}

impl Checker {
    /// Call it when something other than the driver may have killed a daemon on the node.
    pub fn note_dead_mounts(&mut self, node: &str) {
        let Some(view) = self.view.node(node).cloned() else { return };
        // Only the top mount at a path can be asked.
        let tops: BTreeMap<_, _> = view.fuse_mounts().into_iter().map(|it| (it.point, it.device)).collect();
        for (path, device) in tops.into_iter().filter(|(path, _)| view.is_dead_mount(path)) {
            self.dead.devices.insert(device);
            self.targets_in_use.values_mut().for_each(|targets| targets.retain(|target| *target != path));
            let (Some(volume), pod) = self.view.catalog.owners_of(&path) else { continue };
            let is_published = self.on_node(&volume.id, node).published.iter().any(|it| is_within(&path, it));
            match pod {
                Some(pod) if is_published => {
                    self.dead.targets.insert((node.into(), pod.meta.uid.clone(), volume.id.clone()));
                }
                Some(_) => {}
                None => _ = self.dead.stages.entry((node.into(), volume.id.clone())).or_default(),
            }
        }
    }

    pub(super) fn follow_dead_mounts(&mut self, entry: &Entry) {
        match &entry.record {
            Record::Process { node, name: Actor::Driver, running: false } if entry.driver().is_none() => {
                self.note_dead_mounts(node)
            }
            Record::PowerOff { node } => {
                self.dead.targets.retain(|(own, ..)| own != node);
                self.dead.stages.retain(|(own, _), _| own != node);
            }
            // A new container takes what is there now, and is judged on that.
            Record::Container { uid, running: true, .. } => self.dead.targets.retain(|(_, own, _)| own != uid),
            Record::Work(work) if work.code == Code::OK && !self.dead.stages.is_empty() => {
                use Method::{NodePublishVolume, NodeStageVolume, NodeUnstageVolume};
                let (call, volume) = (&work.call, work.call.volume.clone().unwrap_or_default());
                let is_alive = |node: &NodeView| path_of(call).is_some_and(|path| !node.is_dead_mount(path));
                if matches!(call.method, NodeStageVolume | NodePublishVolume | NodeUnstageVolume)
                    && self.view.node(&call.node).is_some_and(|node| is_alive(node))
                {
                    self.dead.stages.remove(&(call.node.clone(), volume));
                }
            }
            Record::Event(event) if event.reason == "FailedMount" && !self.dead.stages.is_empty() => {
                let pod = self.view.catalog.pods_named(&event.pod).pop();
                for stage in pod.map(|pod| self.stages_of(&pod)).unwrap_or_default() {
                    self.dead.stages.entry(stage).and_modify(|failures| *failures += 1);
                }
            }
            _ => {}
        }
    }

    fn stages_of(&self, pod: &Pod) -> Vec<(String, String)> {
        self.view.catalog.volumes_of(pod).iter().map(|volume| (pod.node.clone(), volume.id.clone())).collect()
    }

    /// Whether a pod waits in vain for a volume whose staging mount is dead.
    pub fn is_stranded(&self, pod: &Pod) -> bool {
        let is_given_up = |stage| self.dead.stages.get(stage).is_some_and(|failures| *failures >= ENOUGH_FAILURES);
        !self.dead.stages.is_empty() && self.stages_of(pod).iter().any(is_given_up)
    }

    /// Whether a dead mount keeps a pod from being served until it is replaced.
    pub(super) fn is_cut_off(&self, pod: &Pod) -> bool {
        self.dead.targets.iter().any(|(_, uid, _)| *uid == pod.meta.uid) || self.is_stranded(pod)
    }
}
