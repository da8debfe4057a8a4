//! Says why a pod waits, including the waits that the real kubelet keeps silent about.

use csilab_cluster::objects::Pod;

use super::World;
use super::desired::VolumeToMount;
use crate::kubelet::Kubelet;

impl Kubelet {
    pub(crate) fn explain(&self, pod: &Pod) -> Vec<String> {
        let (world, uid) = (self.world.lock(), &pod.meta.uid);
        let mut causes = Vec::new();
        if !world.populated {
            causes.push("the kubelet has not finished starting".into());
        }
        for (volume, mount) in world.actual.named_mounts_of(uid).filter(|(volume, _)| !world.desired.wants(uid, volume))
        {
            let name = self.env.sim().name_of(&mount.outer_name);
            causes.push(format!("volume {name} is not unmounted: {}", progress(&world, volume)));
        }
        for name in pod.volumes.keys().filter(|name| !pod.meta.deleting && world.actual.mounted(uid, name).is_none()) {
            let wish = world.desired.wishes_of(uid).find(|wish| wish.outer_name == *name);
            let cause = wish.map_or("its claim has not been resolved".into(), |wish| self.mount_progress(&world, wish));
            causes.push(format!("volume {name} is not mounted: {cause}"));
        }
        if pod.meta.deleting && causes.is_empty() {
            let mounts = self.mounts_on_disk(uid).unwrap_or_else(|error| vec![error.path]);
            causes.extend(
                mounts.iter().map(|path| format!("{path} is still mounted, and the kubelet does not know what it is")),
            );
        }
        causes
    }

    fn mount_progress(&self, world: &World, wish: &VolumeToMount) -> String {
        let attached = self.nodes.get(self.node()).is_some_and(|node| node.volumes_attached.contains(&wish.volume));
        match world
            .desired
            .volume(&wish.volume)
            .filter(|wanted| wanted.attachable && world.actual.volume(&wish.volume).is_none())
        {
            Some(_) if !attached => format!("the kubelet waits for it to be attached to {}", self.node()),
            Some(wanted) if !wanted.reported_in_use => "the kubelet waits for its next node status report".into(),
            _ => progress(world, &wish.volume),
        }
    }
}

fn progress(world: &World, volume: &str) -> String {
    match world.last_failures.get(volume) {
        _ if world.operations.is_running(volume, None) => "an operation on it is under way".into(),
        Some(failure) => failure.clone(),
        None => "its next operation has not started".into(),
    }
}
