//! Finds out what a node's programs have done.

use csilab_sim::host::{MountInfo, is_within};
use csilab_sim::trace::{Actor, Record};

use super::containers::Runtime;
use super::{Node, State};

/// In its paths there is one of these if the kubelet has made a mount itself.
const KUBELETS_OWN: [&str; 3] = ["/volume-subpaths/", "local-volume/", "/dev/"];

impl Node {
    /// Records what has changed of the containers and of the kubelet's own mounts.
    pub fn look(&self) {
        // The table first: a mount that has gone from it is then never taken for one beneath a container.
        let mut mounts = self.host.mount_table().unwrap_or_default();
        mounts.retain(|it| {
            is_within(&it.point, self.layout.root()) && KUBELETS_OWN.iter().any(|part| it.point.contains(part))
        });
        self.host.forget_lost_stale_mounts();
        let (stopped, mut started) = (self.containers.lock().take_stopped(), Vec::new());
        let (mut records, mut state) = (Vec::new(), self.state.lock());
        state.runtime.iter().for_each(|process| self.host.follow_remounts(process, &mut mounts));
        let (node, by, before) =
            (self.host.name(), Actor::Kubelet, std::mem::replace(&mut state.mounts, mounts.clone()));
        let has =
            |all: &[MountInfo], one: &MountInfo| all.iter().any(|it| (&it.point, &it.root) == (&one.point, &one.root));
        let gone = before.iter().filter(|mount| !has(&mounts, mount));
        records.extend(gone.map(|mount| Record::Unmount { node: node.into(), by, path: mount.point.clone() }));
        records.extend(mounts.into_iter().filter(|mount| !has(&before, mount)).map(|mount| Record::Mount {
            node: node.into(),
            by,
            source: mount.root,
            path: mount.point,
            read_only: mount.read_only,
        }));
        let State { kubelet, containerd, runtime, .. } = &mut *state;
        self.launcher.fail_if_exited(&self.log("kubelet"), kubelet.as_mut().and_then(|(it, _)| it.exit_status()));
        if let Some(process) = runtime {
            self.launcher.fail_if_exited(
                &self.log("containerd"),
                process.exit_status().or_else(|| containerd.as_mut()?.0.exit_status()),
            );
            let (host, layout, store, state) = (&self.host, &self.layout, &self.store, &format!("{}/state", self.home));
            started = self.containers.lock().take_started(&Runtime { host, layout, store, process, state });
        }
        drop(state);
        self.record_containers(stopped);
        self.record(records);
        self.record_containers(started);
        self.containers.lock().end_timed(self.store.sim().clock().now());
    }
}
