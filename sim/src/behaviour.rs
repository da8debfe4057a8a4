//! The one table of what differs between the releases.

use strum::{EnumMessage, VariantArray};

use crate::Release;

/// Something that Kubernetes does from some [`Release`] on. The built-in scenario of its name shows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(strum::Display, strum::IntoStaticStr, EnumMessage, VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Behaviour {
    /// Mounting a claim read-only no longer raises a false FileSystemResizeFailed warning.
    QuietReadOnlyMount,
    /// The kubelet compares its status with its cached Node, and no longer asks the API server.
    NodeStatusFromCache,
    /// The event of a node expansion that can never succeed has a text of its own.
    InfeasibleExpansionNamed,
    /// A claim records the target and the state of its expansion, and its request may be lowered again.
    ExpansionRecovery,
    /// After a restart the kubelet notes a claim's size at once, not only when the volume is mounted again.
    SizeNotedBeforeMount,
    /// The default fsGroup policy covers ReadWriteOncePod volumes too.
    FsGroupForSinglePod,
    /// A mount fails at once if its VolumeAttachment is pending, and no longer waits ten minutes for it.
    SingleAttachmentCheck,
    /// A silent node is marked not ready after 50 s, not 40 s.
    LongerNodeGrace,
    /// A % in a driver's error is garbled once on its way into an event, not twice.
    ErrorFormattedOnce,
    /// The kubelet takes a claim that is being deleted, so a restart no longer unmounts it from a running pod.
    DeletedClaimStillMounts,
    /// An expansion with nothing to do on the node no longer fails there "for unknown reason" for ever.
    FinishedExpansionEnds,
    /// A shared volume whose driver cannot expand on the node no longer gets a NodeResizeError.
    UnsupportedExpansionIgnored,
    /// A shared volume is not expanded on the node if the controller has said that it need not be.
    NodeExpansionNotRequired,
    /// The staging directory gets its vol_data.json only just before a stage, so without one it is never removed.
    MetadataOnlyWhenStaging,
    /// A secret or an attachment that cannot be read no longer makes the kubelet forget a raw block volume.
    TransientBlockErrors,
    /// Volume attributes classes are there by default.
    AttributesClasses,
    /// A republish that fails with a final error leaves the pod's vol_data.json alone.
    RepublishKeepsMetadata,
    /// A CSIDriver can have its tokens sent among the secrets, with serviceAccountTokenInSecrets.
    TokensInSecrets,
    /// With nodeAllocatableUpdatePeriodSeconds, NodeGetInfo is repeated, and a pod over the attach limit fails.
    MutableAttachLimit,
    /// A final error after a reboot leaves the pod's vol_data.json alone, so that the pod can still go.
    ReconstructionKeepsMetadata,
    /// An uncertain error of NodeGetCapabilities no longer makes the kubelet forget a staged volume.
    UncertainCapabilityQuery,
    /// A registration that has failed is tried again, with back-off.
    RegistrationRetried,
    /// An attach is noted, and later undone, even if the CSIDriver has stopped requiring it meanwhile.
    AttachNotedByName,
    /// A % in a driver's error reaches the event as it is.
    LiteralEventText,
    /// The containers of a force-deleted pod get 2 s to stop, and no longer its whole grace period.
    ForcedDeletionKills,
    /// The test for a mount point asks no server, so the clean-up after a final error no longer hangs with a mount.
    MountCheckWithoutServer,
    /// A graceful shutdown waits until the pods' volumes are unpublished, though not until they are unstaged.
    ShutdownWaitsForUnmount,
    /// A pod that has one volume under two names starts, and no longer waits for ever.
    VolumeUnderTwoNames,
    /// The scheduler counts a volume towards a node's attach limit until it is detached, not only while a pod has it.
    SchedulerCountsAttachments,
    /// A lost node is tainted as it turns not ready, and no longer 5 s later, so its pods are evicted that much sooner.
    TaintAtOnce,
}

impl Behaviour {
    /// Every behaviour.
    pub const ALL: &[Behaviour] = Behaviour::VARIANTS;

    /// The name in reports, and of its scenario.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// What changed, in one sentence.
    pub fn summary(self) -> &'static str {
        self.get_documentation().unwrap_or_default()
    }

    /// The first release that has it. Every later one has it too.
    pub fn since(self) -> Release {
        self.facts().0
    }

    /// The number of the pull request in `kubernetes/kubernetes` that brought it.
    pub fn upstream_change(self) -> u32 {
        self.facts().1
    }

    fn facts(self) -> (Release, u32) {
        use Behaviour::*;
        match self {
            QuietReadOnlyMount => (Release::V1_30, 122508),
            NodeStatusFromCache => (Release::V1_31, 123977),
            InfeasibleExpansionNamed => (Release::V1_31, 126108),
            ExpansionRecovery => (Release::V1_32, 128342),
            SizeNotedBeforeMount => (Release::V1_32, 128644),
            FsGroupForSinglePod => (Release::V1_32, 128244),
            SingleAttachmentCheck => (Release::V1_32, 126961),
            LongerNodeGrace => (Release::V1_32, 126287),
            ErrorFormattedOnce => (Release::V1_32, 127422),
            DeletedClaimStillMounts => (Release::V1_33, 130335),
            FinishedExpansionEnds => (Release::V1_33, 131868),
            UnsupportedExpansionIgnored => (Release::V1_33, 131495),
            NodeExpansionNotRequired => (Release::V1_34, 131907),
            MetadataOnlyWhenStaging => (Release::V1_34, 131311),
            TransientBlockErrors => (Release::V1_34, 133599),
            AttributesClasses => (Release::V1_34, 131549),
            RepublishKeepsMetadata => (Release::V1_35, 139045),
            TokensInSecrets => (Release::V1_35, 134826),
            MutableAttachLimit => (Release::V1_35, 134647),
            ReconstructionKeepsMetadata => (Release::V1_36, 136603),
            UncertainCapabilityQuery => (Release::V1_36, 135930),
            RegistrationRetried => (Release::V1_36, 133335),
            AttachNotedByName => (Release::V1_36, 129664),
            LiteralEventText => (Release::V1_36, 137456),
            ForcedDeletionKills => (Release::V1_31, 124063),
            MountCheckWithoutServer => (Release::V1_30, 119968),
            ShutdownWaitsForUnmount => (Release::V1_32, 125070),
            VolumeUnderTwoNames => (Release::V1_35, 122140),
            SchedulerCountsAttachments => (Release::V1_32, 127757),
            TaintAtOnce => (Release::V1_34, 120816),
        }
    }
}

/// A set of behaviours: a release's, or those with one changed, to see what that one does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Behaviours(u64);

impl Behaviours {
    pub(crate) const NONE: Behaviours = Behaviours(0);

    /// Whether it is in the set.
    pub fn has(self, behaviour: Behaviour) -> bool {
        self.0 & 1 << behaviour as u32 != 0
    }

    /// The same set, with or without this one.
    #[must_use]
    pub fn with(self, behaviour: Behaviour, on: bool) -> Behaviours {
        Behaviours(self.0 & !(1 << behaviour as u32) | u64::from(on) << behaviour as u32)
    }
}
