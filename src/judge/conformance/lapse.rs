//! The ways in which an answer can break the specification, what Kubernetes makes of each, and their words.

use csilab_proto::Method;

use crate::judge::Particulars;
use crate::scenario::Invariant;

/// An answer of the driver's own that breaks a rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Lapse {
    pub(super) method: Method,
    pub(super) rule: Rule,
    /// Empty if the rule is not about one field.
    pub(super) field: &'static str,
    pub(super) harm: Harm,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rule {
    Decodable,
    Explained,
    Required,
    Promised,
    NamesSource,
    NotNegative,
    Limited,
    WellFormedTopology,
    DeclaredTopology,
    LargeEnough,
    Stable,
    Unique,
    AsAsked,
    Confirmed,
    Complete,
    Paged,
    RefusalCode,
    Resized,
    GivenToGroup,
    OpenToGroup,
    Deleted,
    UnknownOnceDeleted,
}

/// What a cluster's user would suffer. Anything but `Tolerated` fails the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Harm {
    Tolerated,
    CallFails,
    ClaimPending,
    SnapshotLost,
    ImportFails,
    Unregistered,
    AttachFails,
    WrongNode,
    Unschedulable,
    SharedData,
    NoRoom,
    NoAccess,
    DataKept,
}

impl Lapse {
    pub fn is_tolerated(self) -> bool {
        self.harm == Harm::Tolerated
    }

    pub(in crate::judge) fn describe(self, name: &str, about: Particulars<'_>) -> (Invariant, String) {
        use Rule::*;
        let (Lapse { method, field, .. }, Particulars { found, wanted, .. }) = (self, about);
        let words = match self.rule {
            Decodable => "answered OK with bytes that do not decode".into(),
            Explained => format!("failed without a message: its code was {found}"),
            Required | Promised | NamesSource => format!("answered without {field}"),
            NotNegative => format!("answered with a negative {field}: {found}"),
            Limited => format!("answered with too long a {field}: {found} bytes, where the limit is {wanted}"),
            WellFormedTopology => format!("answered with a malformed {field}: {found}"),
            DeclaredTopology => format!("answered with {field}, but the driver declares no topology"),
            LargeEnough => format!("answered with too small a {field}: {found}, where {wanted} were required"),
            Stable => format!("answered with another {field} than before"),
            Unique => format!("answered with a {field} that is taken: {found}"),
            AsAsked => format!("answered with another {field} than was asked for"),
            Confirmed => format!("did not confirm the capabilities that volume {name} was created with"),
            Complete => format!("left something out of {field}: {found}"),
            Paged => format!("answered with too many {field}: {found}, where at most {wanted} were asked for"),
            RefusalCode => format!("refused with the wrong code: {found}, where CSI has {wanted}"),
            Resized => format!("left the filesystem of copy {name} at its source's size: {found} bytes of {wanted}"),
            GivenToGroup => {
                format!("did not give volume {name} to the mount group: it has {found}, not group {wanted}")
            }
            OpenToGroup => format!("left volume {name} closed to its mount group: it has {found}"),
            Deleted => format!("served volume {name} after its deletion, with its data"),
            UnknownOnceDeleted => format!("answered OK for volume {name} after its deletion"),
        };
        let invariant = match self.rule {
            Resized | GivenToGroup | OpenToGroup | UnknownOnceDeleted => Invariant::ReplyTruth,
            Deleted => Invariant::NoLeakedVolumes,
            _ => Invariant::ValidReplies,
        };
        (invariant, format!("{method} {words}"))
    }

    pub(in crate::judge) fn rule_and_harm(self) -> (&'static str, &'static str) {
        (self.rule.words(), self.harm.words())
    }
}

impl Rule {
    fn words(self) -> &'static str {
        use Rule::*;
        match self {
            Decodable => "gRPC: an answer is a valid message of the method's type, with its strings in UTF-8.",
            Explained => "CSI: an error must come with a message that a person can read.",
            Required => "CSI: a required field must be set.",
            Promised => "CSI: a driver with VOLUME_CONDITION or LIST_VOLUMES_PUBLISHED_NODES must set this field.",
            NamesSource => "CSI leaves content_source optional, but the provisioner deletes a copy that lacks it.",
            NotNegative => "CSI: sizes and counts must not be negative.",
            Limited => "CSI: a string must fit in 128 bytes, a node's ID in 256, and a map in 4 KiB.",
            WellFormedTopology => {
                "CSI: a topology key's prefix, its name and its value must each be a label of 1 to 63 characters, and \
                 keys must differ in more than case."
            }
            DeclaredTopology => "CSI: a driver that reports topology must have VOLUME_ACCESSIBILITY_CONSTRAINTS.",
            LargeEnough => {
                "CSI: a new volume must have at least required_bytes, even if it is a copy of a smaller one."
            }
            Stable => {
                "CSI: a repeated call describes the same thing, and contexts and plugin capabilities never change."
            }
            Unique => "CSI: an ID must tell its volume, snapshot or node from all the driver's others.",
            AsAsked => "CSI: an answer is about the volume or the snapshot that the request names.",
            Confirmed => "CSI: a volume must have each capability that it was created with.",
            Complete => "CSI: a list must hold all that matches, or a next_token that leads to the rest.",
            Paged => "CSI: a page must not be longer than max_entries.",
            RefusalCode => "CSI lets a driver refuse this call, but it must use the code that CSI names.",
            Resized => "CSI: by the time that a larger copy is published, its filesystem must have been grown.",
            GivenToGroup => "CSI: a driver with VOLUME_MOUNT_GROUP must mount the volume with that group.",
            OpenToGroup => "CSI: the mount group should be able to read and write what is in the volume.",
            Deleted => "CSI: DeleteVolume removes the volume. From then on a call that uses it must get NotFound.",
            UnknownOnceDeleted => "CSI: a publish of a volume that does not exist must get NotFound.",
        }
    }
}

impl Harm {
    fn words(self) -> &'static str {
        use Harm::*;
        match self {
            Tolerated => "Kubernetes carries on, so this is only a warning. Another orchestrator may not.",
            CallFails => "The caller takes it for an error, though the work was done.",
            ClaimPending => "The provisioner cannot use the volume, so the claim stays Pending.",
            SnapshotLost => "The snapshot can be neither restored nor deleted.",
            ImportFails => "An imported snapshot never becomes ready, or gets another's size and state.",
            Unregistered => "The API server refuses it, so the driver never registers on the node.",
            AttachFails => "The API server refuses it, so the volume never counts as attached.",
            WrongNode => "Volumes are attached to another node than the pod's.",
            Unschedulable => "With capacity tracking, no pod that needs a new volume is scheduled.",
            SharedData => "Two objects stand for the same data, and deleting one destroys both.",
            NoRoom => "The claim shows a size that the pod does not get.",
            NoAccess => "The kubelet leaves fsGroup to such a driver, so a pod that is not root cannot write.",
            DataKept => "Data that its owner deleted can still be read, and is still paid for.",
        }
    }
}
