//! Why it matters when a driver breaks an invariant.

use crate::Invariant::{self, *};

/// The rule that the driver broke, and what a cluster's user would suffer.
pub(super) fn of(invariant: Invariant) -> Option<(&'static str, &'static str)> {
    Some(match invariant {
        ReplyTruth => (
            "CSI: after NodePublishVolume the volume must be at the target; NodeUnpublishVolume must delete the target, \
             and NodeUnstageVolume must undo the stage. The kubelet believes an OK, and never checks.",
            "Pods write to the node's disk instead of their volume; or they stay Terminating, and mounts leak.",
        ),
        RightVolume => (
            "CSI: NodePublishVolume must make the named volume usable at the target, read-only if that is asked for.",
            "A pod reads or overwrites data that it should not, or loses what it writes.",
        ),
        DataIntact => ("CSI: only DeleteVolume may destroy a volume's data.", "Data is lost."),
        PodUndisturbed => (
            "CSI: a call concerns only the volume and the path that it names. The kubelet never repairs a lost mount.",
            "When a running pod's container restarts, it gets an empty directory of the node's disk.",
        ),
        NoStackedMounts => (
            "CSI: NodeStageVolume and NodePublishVolume must be idempotent. The kubelet repeats them after time-outs and restarts.",
            "Mounts pile up, and one tear-down leaves the rest: pods stay Terminating, or volumes are detached while mounted.",
        ),
        NoLeakedMounts | NoLeftoverFiles => (
            "CSI: NodeUnpublishVolume and NodeUnstageVolume must undo all that their counterparts did.",
            "The kubelet cannot remove the pod's directory, and the volume cannot safely leave the node.",
        ),
        NoLeakedVolumes => (
            "CSI: CreateVolume must be idempotent, and DeleteVolume must delete a volume that is not in use.",
            "Storage that Kubernetes no longer knows of is used and paid for.",
        ),
        NoLeakedProcesses => (
            "A driver runs for months, and nothing but the driver ends what it starts.",
            "Processes pile up until the node runs out of memory or process IDs.",
        ),
        Converges => (
            "The kubelet retries a failed call for ever. Once the cause has gone, the retry must succeed.",
            "The pod stays in ContainerCreating or Terminating until someone steps in.",
        ),
        NoSecretLeak => (
            "CSI: secrets are sensitive, and must not be logged.",
            "Whoever can read the driver's logs, a pod's events or a PersistentVolume gets the credentials.",
        ),
        CallOrder | ErrorReported | NoFalseSuccess => return None,
    })
}
