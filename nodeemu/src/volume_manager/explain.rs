//! Says why a pod waits, including the waits that the real kubelet keeps silent about.

use csilab_cluster::objects::Pod;

use super::VolumeManager;
use super::desired::VolumeToMount;
use super::state::VolumeState;
use super::wait::expected_volumes;

impl VolumeManager {
    pub fn explain(&self, pod: &Pod) -> Vec<String> {
        let (state, uid) = (self.state.lock(), &pod.meta.uid);
        let mut causes = Vec::new();
        if !state.populated {
            causes.push("the kubelet has not finished starting".into());
        }
        for (volume, mount) in state.actual.named_mounts_of(uid).filter(|(volume, _)| !state.desired.wants(uid, volume))
        {
            let name = self.process.sim().name_of(&mount.outer_name);
            causes.push(format!("volume {name} is not unmounted: {}", self.progress(volume)));
        }
        for name in expected_volumes(pod).filter(|name| !pod.meta.deleting && state.mounted(uid, name).is_none()) {
            let cause = match state.desired.volumes_of_pod(uid).find(|to_mount| to_mount.is_named(name)) {
                None => "its claim has not been resolved".into(),
                Some(it) if it.outer_name != name && !state.knows_all_names => {
                    format!(
                        "it is the same volume as {}, and this kubelet mounts that under one name only",
                        it.outer_name
                    )
                }
                Some(to_mount) => self.mount_progress(&state, to_mount),
            };
            causes.push(format!("volume {name} is not mounted: {cause}"));
        }
        if self.process.host.has_hangs() {
            let hung = self.volume_paths_on_disk(uid).unwrap_or_default().into_iter();
            causes.extend(hung.filter(|path| self.process.host.is_hung(path)).map(|path| format!("{path} hangs")));
        }
        if pod.meta.deleting && causes.is_empty() {
            let mounts = self.mounts_on_disk(uid).unwrap_or_else(|error| vec![error.path]);
            causes.extend(
                mounts.iter().map(|path| format!("{path} is still mounted, and the kubelet does not know what it is")),
            );
        }
        causes
    }

    fn mount_progress(&self, state: &VolumeState, to_mount: &VolumeToMount) -> String {
        let attached =
            self.nodes.get(self.process.node()).is_some_and(|node| node.volumes_attached.contains(&*to_mount.volume));
        match state.desired.volume(&to_mount.volume).filter(|_| state.awaits_attachment(&to_mount.volume)) {
            Some(_) if !attached => format!("the kubelet waits for it to be attached to {}", self.process.node()),
            Some(wanted) if !wanted.reported_in_use => "the kubelet waits for its next node status report".into(),
            _ => self.progress(&to_mount.volume),
        }
    }

    fn progress(&self, volume: &str) -> String {
        if self.executor.is_pending(volume, None) {
            return "an operation on it is under way".into();
        }
        self.executor.last_failure(volume).unwrap_or_else(|| "its next operation has not started".into())
    }
}
