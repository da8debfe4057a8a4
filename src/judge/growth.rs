//! A machine on which no driver can grow a mounted ext4 filesystem, since the kernel asks for `CAP_SYS_RESOURCE`.

use std::collections::BTreeSet;

use csilab_proto::{Code, Method};
use csilab_sim::trace::Work;

use super::Checker;
use super::calls::path_of;

#[derive(Default)]
pub(super) struct Growth {
    /// Whether a real driver has published ext4, and this machine lacks the capability.
    is_doomed: bool,
    /// The IDs of the volumes that the controller has expanded.
    expanded: BTreeSet<String>,
    has_failed: bool,
}

fn lacks_capability() -> bool {
    #[cfg(target_os = "linux")]
    return rustix::thread::capability_is_in_bounding_set(rustix::thread::CapabilitySet::SYS_RESOURCE) == Ok(false);
    #[cfg(not(target_os = "linux"))]
    false
}

impl Checker {
    pub(super) fn follow_growth(&mut self, work: &Work) {
        let (call, Some(id)) = (&*work.call, &work.call.volume) else { return };
        let Some(node) = self.view.node(&call.node).filter(|node| node.has_foreign_mounts()) else { return };
        let must_grow = self.growth.expanded.contains(id) || self.conformance.is_larger_copy(id);
        match (call.method, work.code == Code::OK) {
            (Method::ControllerExpandVolume, true) => _ = self.growth.expanded.insert(id.clone()),
            (Method::NodePublishVolume, true) if lacks_capability() => {
                let top = path_of(call).and_then(|path| node.filesystem_at(path));
                self.growth.is_doomed |= top.is_some_and(|it| matches!(it.kind.as_str(), "ext3" | "ext4"));
            }
            (Method::NodeExpandVolume, false) => self.growth.has_failed = self.growth.is_doomed,
            (Method::NodeStageVolume | Method::NodePublishVolume, false) if must_grow => {
                self.growth.has_failed = self.growth.is_doomed
            }
            _ => {}
        }
        self.is_dismissed |= self.growth.has_failed;
    }

    /// Whether the driver has failed a call in which it had to grow ext4 on such a machine.
    pub fn cannot_grow(&self) -> bool {
        self.growth.has_failed
    }
}
