//! What people see in a cluster, and the scenarios and known flaws that show it. `docs/symptoms.md` says more.

use crate::KnownFlaw::{self, *};

pub(super) struct Complaint {
    pub name: &'static str,
    /// In the words that people search for.
    pub text: &'static str,
    pub scenarios: &'static [&'static str],
    pub flaws: &'static [KnownFlaw],
}

pub(super) const ALL: &[Complaint] = &[
    Complaint {
        name: "stuck-terminating",
        text: "A deleted pod is stuck in Terminating.",
        scenarios: &[
            "reboot-publish-error-then-delete",
            "unpublish-error-retried",
            "busy-target",
            "unregistered-during-teardown",
            "reboot-driver-dead",
            "stray-file-blocks-unmount",
            "busy-target-path",
            "drain-waits-for-driver",
            "stateful-pod-on-lost-node",
        ],
        flaws: &[LostMetadataBlocksUnmount],
    },
    Complaint {
        name: "stuck-creating",
        text: "A pod is stuck in ContainerCreating, with FailedMount, FailedAttachVolume or no event at all.",
        scenarios: &[
            "stage-final-error-backoff",
            "attach-error",
            "missing-secrets",
            "node-status-unwritable",
            "stale-staging-mount",
        ],
        flaws: &[RivalsStarveHolder, TwoNamesNeverMount],
    },
    Complaint {
        name: "multi-attach",
        text: "Multi-Attach error for volume: it is already used by another pod, or exclusively attached to one node.",
        scenarios: &["move-between-nodes", "forced-detach", "out-of-service", "rolling-update-deadlock"],
        flaws: &[ForcedDetach, SharedMountBlocksUnstage],
    },
    Complaint {
        name: "driver-not-found",
        text: "The driver name is not found in the list of registered CSI drivers.",
        scenarios: &[
            "late-registration",
            "register-with-dead-driver",
            "dead-registration-socket",
            "reboot-driver-dead",
        ],
        flaws: &[],
    },
    Complaint {
        name: "orphaned-pod",
        text: "An orphaned pod directory: the kubelet logs that it has found an orphaned pod, and cannot remove its volumes.",
        scenarios: &["corrupt-metadata-at-restart", "metadata-emptied-by-crash", "publish-error-cleanup-fails"],
        flaws: &[LostMetadataBlocksUnmount, FailedSetUpLeavesFiles, CleanUpNotRetried],
    },
    Complaint {
        name: "empty-volume",
        text: "An empty volume after a reboot or a restart: the pod writes to the node's disk, and its data seems lost.",
        scenarios: &["survives-a-reboot", "killed-in-publish", "publish-without-stage", "container-restart"],
        flaws: &[LateCall, RestartUnmountsRunningPod, RestartUnmountsDeletedClaim],
    },
    Complaint {
        name: "leaked-volume",
        text: "A leaked volume, snapshot or VolumeAttachment stays after its claim has been deleted.",
        scenarios: &["claim-deleted-while-provisioning", "repeated-create", "delete-waits-for-detach"],
        flaws: &[
            FinalErrorLeaksVolume,
            RestartLeaksVolume,
            LostSourceLeaksVolume,
            RestartStrandsAttachment,
            UnwantedAttachStrandsAttachment,
            LostVolumeStrandsAttachment,
            LateCall,
        ],
    },
    Complaint {
        name: "leaked-mount",
        text: "A leaked mount: a volume is detached while it is still mounted, with I/O errors or a corrupt filesystem.",
        scenarios: &["stage-uncertain-then-final", "restart-before-unstage", "busy-staging-path"],
        flaws: &[
            FinalErrorForgetsMount,
            RestartForgetsVolume,
            RestartDropsVolumeInUse,
            StaleCacheHidesVolumeInUse,
            UnwantedAttachDetachesPod,
            ForcedDetach,
            DeletedNodeDetaches,
            TwinStrandsDevice,
            NoAttachDeletesMountedVolume,
        ],
    },
];

impl Complaint {
    /// The names of its flaws and of its scenarios, the flaws' own among them.
    pub fn names(&self) -> impl Iterator<Item = String> {
        let flaws = self.flaws.iter().flat_map(|flaw| [flaw.to_string(), format!("known-{flaw}")]);
        flaws.chain(self.scenarios.iter().map(|name| name.to_string()))
    }
}

#[cfg(test)]
mod tests {
    use super::ALL;
    use crate::scenario::library;

    #[test]
    fn each_has_its_section_in_the_manual_with_scenarios_that_exist() {
        let sections: Vec<&str> = include_str!("../../docs/symptoms.md").split("\n## ").collect();
        for complaint in ALL {
            let section = sections.iter().find(|it| it.contains(&format!("csilab show {}`", complaint.name))).unwrap();
            for name in complaint.names().filter(|name| !name.starts_with("known-")) {
                assert!(section.contains(&format!("`{name}`")), "{}: {name}", complaint.name);
            }
            assert!(complaint.scenarios.iter().all(|name| library::find(name).is_some()), "{}", complaint.name);
        }
    }
}
