//! The invariants' names, which a scenario's `violates` uses, and what each is for. The judge checks them.

use serde::{Deserialize, Serialize};
use strum::{EnumMessage, VariantArray};

/// Something that must hold in every run, whatever its scenario does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, schemars::JsonSchema)]
#[derive(strum::Display, strum::IntoStaticStr, EnumMessage, VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Invariant {
    /// No publish without a stage, no unstage while published, no detach while staged.
    CallOrder,
    /// An OK agrees with what is on the node.
    ReplyTruth,
    /// A pod sees its own volume, and read-only is read-only.
    RightVolume,
    /// What a pod wrote can be read until the volume is deleted.
    DataIntact,
    /// Nothing is unmounted under a running pod, unless it was force-deleted.
    PodUndisturbed,
    /// No path is mounted twice.
    NoStackedMounts,
    /// No mount outlives the pods.
    NoLeakedMounts,
    /// No file outlives the pods; empty directories may.
    NoLeftoverFiles,
    /// No volume or attachment outlives its claim.
    NoLeakedVolumes,
    /// No process outlives the pods.
    NoLeakedProcesses,
    /// Once faults stop, every pod runs or goes.
    Converges,
    /// The event for a failed stage or publish carries that call's own error.
    ErrorReported,
    /// No success is announced and no call sent while its precondition has failed.
    NoFalseSuccess,
    /// No secret's value shows in a reply or an event.
    NoSecretLeak,
    /// A volume with a single-node access mode is published on one node at a time.
    SingleNode,
    /// Each answer keeps to the specification's rules for its fields.
    ValidReplies,
}

impl Invariant {
    /// Every invariant.
    pub const ALL: &[Invariant] = Invariant::VARIANTS;

    /// The name in scenario files and reports.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// What it holds.
    pub fn summary(self) -> &'static str {
        self.get_documentation().unwrap_or_default()
    }
}

/// The rule that a driver breaks with an invariant, and what a cluster's user would suffer.
pub(crate) fn rule_and_harm(invariant: Invariant) -> Option<(&'static str, &'static str)> {
    use Invariant::*;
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
        // Each way to break `ValidReplies` has a rule of its own.
        CallOrder | ErrorReported | NoFalseSuccess | SingleNode | ValidReplies => return None,
    })
}
