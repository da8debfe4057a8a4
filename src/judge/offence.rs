//! What a violation is, and the one place that puts it into words.

use csilab_cluster::objects::Pod;
use csilab_proto::Method;

use super::conformance::Lapse;
use crate::scenario::{Invariant, rule_and_harm};

/// One way to break an invariant. It holds no names, so it is the same in every run that shows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Offence {
    PublishedUnstaged,
    UnstagedWhilePublished,
    DetachedWhileStaged,
    DetachedWhilePublished,
    DeletedWhileMounted,
    UntrueAnswer(Method, Sight),
    TooSmall(Method),
    WrongVolume(Sight),
    DamagedForPod(Sight),
    DamagedInStorage(Sight),
    UnmountedUnderPod,
    StackedMounts,
    LeakedMounts,
    LeftoverFiles,
    /// With the call that made it.
    Leaked(Method, Leak),
    LeakedContainer,
    LeakedHelpers,
    NeverRuns,
    NeverGoes,
    ErrorUntold(Method),
    ErrorMistold(Method),
    SentWithoutSecret(Method),
    FalselyAttached,
    SecretInAnswer(Method),
    SecretInResponse(Method),
    SecretInOutput,
    OnTwoNodes,
    NeverTakenOver,
    NeverRegisters,
    AwaitsNeedlessAttach,
    AttachmentStays,
    Lapse(Lapse),
}

/// What is wrong at a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Sight {
    NodeDisk,
    Unreachable,
    OtherThing,
    OtherVolume,
    KubeletDirectory,
    OtherDevice,
    NoDevice,
    OtherSource,
    Writable,
    StillExists,
    /// An empty directory, with nothing mounted.
    LeftBare,
    /// A file that the driver should have put there is not.
    Incomplete,
    StillMounted,
    Changed,
    Unreadable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Leak {
    Duplicate,
    DeletionRefused,
    NeverDeleted,
    NeverDetached,
    /// It has gone from the storage, or never came, but its PV or its VolumeSnapshot stays.
    ObjectStays,
}

/// What one occurrence of an offence is about. Each offence uses some of these.
#[derive(Clone, Copy, Default)]
pub(super) struct Particulars<'a> {
    /// Its ID.
    pub volume: &'a str,
    /// None if it may concern any node.
    pub node: Option<&'a str>,
    pub pod: &'a str,
    pub uid: &'a str,
    pub path: &'a str,
    /// Values, and other people's words, as they were.
    pub found: &'a str,
    pub wanted: &'a str,
}

impl<'a> Particulars<'a> {
    pub fn of(pod: &'a Pod) -> Particulars<'a> {
        Particulars { node: Some(&pod.node), pod: &pod.meta.name, uid: &pod.meta.uid, ..Particulars::default() }
    }
}

impl Offence {
    pub fn invariant(self) -> Invariant {
        self.describe("", Particulars::default()).0
    }

    #[cfg(feature = "cli")]
    pub fn is_bare_target(self) -> bool {
        matches!(self, Offence::UntrueAnswer(_, Sight::LeftBare))
    }

    /// Its words up to the details, with `_` for each name and path.
    pub fn gist(self) -> String {
        let any = Particulars { volume: "_", node: Some("_"), pod: "_", uid: "_", path: "_", found: "_", wanted: "_" };
        self.describe("_", any).1.split([':', '`']).next().unwrap_or_default().trim_end().replace("_ (_)", "_")
    }

    /// The invariant that it breaks, and its words. `name` is the scenario's for the volume.
    pub(super) fn describe(self, name: &str, about: Particulars<'_>) -> (Invariant, String) {
        use {Invariant::*, Offence::*};
        let (Particulars { volume, pod, path, found, wanted, .. }, node) = (about, about.node.unwrap_or_default());
        let misordered = |how| (CallOrder, format!("volume {name} is {how} on {node}"));
        let answered_ok = |method, rest| (ReplyTruth, format!("{method} for volume {name} answered OK{rest}"));
        let damaged = |reader, damage| (DataIntact, format!("in volume {name}, as {reader} sees it, {damage}"));
        let failed = |method, told| (ErrorReported, format!("{method} failed with `{wanted}`, but {told}"));
        let shows_secret = |place| {
            let which = if wanted.is_empty() {
                "a service-account token".into()
            } else {
                format!("that of the key `{wanted}`")
            };
            (NoSecretLeak, format!("{place} shows a secret's value: {which} (masked here), in: {found}"))
        };
        match self {
            PublishedUnstaged => misordered("published without having been staged"),
            UnstagedWhilePublished => misordered("unstaged while it is still published"),
            DetachedWhileStaged => misordered("detached while it is still staged"),
            DetachedWhilePublished => misordered("detached while it is still published"),
            DeletedWhileMounted => misordered("being deleted while it is still mounted"),
            UntrueAnswer(method, sight) => answered_ok(method, format!(", but {}", sight.describe(about))),
            TooSmall(method) => answered_ok(method, format!(" with {found} bytes, but {wanted} were required")),
            WrongVolume(sight) => {
                (RightVolume, format!("pod {pod} got the wrong thing as volume {name}: {}", sight.describe(about)))
            }
            DamagedForPod(sight) => damaged(format!("pod {pod}"), sight.describe(about)),
            DamagedInStorage(sight) => damaged("the storage".into(), sight.describe(about)),
            UnmountedUnderPod => (PodUndisturbed, format!("{path} was unmounted while pod {pod} was running")),
            StackedMounts => (NoStackedMounts, format!("{path} is mounted {found} times")),
            LeakedMounts => (NoLeakedMounts, format!("still mounted after every pod was deleted: {path}")),
            LeftoverFiles => (NoLeftoverFiles, format!("left behind after every pod was deleted: {path}")),
            Leaked(method, leak) => {
                let (object, kind) =
                    if method == Method::CreateVolume { ("claim", "volume") } else { ("object", "snapshot") };
                let state = match leak {
                    Leak::Duplicate => &format!("still exists: a repeated {method} made a second {kind}"),
                    Leak::DeletionRefused => "still exists: the driver refuses to delete it",
                    Leak::NeverDeleted => "still exists",
                    Leak::ObjectStays => "is not in the storage, but its API object stays",
                    Leak::NeverDetached => "is still attached",
                };
                (NoLeakedVolumes, format!("after its {object} was deleted, {kind} {name} ({volume}) {state}"))
            }
            LeakedContainer => (NoLeakedProcesses, format!("the container of pod {pod} is still running")),
            LeakedHelpers => {
                (NoLeakedProcesses, format!("after every volume was deleted, the driver still runs `{found}`"))
            }
            NeverRuns => (Converges, format!("pod {pod} never runs: {found}")),
            NeverTakenOver => {
                (Converges, format!("pod {pod} runs, but the kubelet never sets its volumes up again: {found}"))
            }
            AwaitsNeedlessAttach => {
                (Converges, format!("the kubelet on {node} waits for an attach of volume {name}, which needs none"))
            }
            NeverRegisters => (
                Converges,
                format!("{} never registers on {node}", if found.is_empty() { "the driver" } else { found }),
            ),
            AttachmentStays => (
                NoLeakedVolumes,
                format!("after every pod was deleted, the VolumeAttachment of volume {name} on {node} stays"),
            ),
            OnTwoNodes => {
                (SingleNode, format!("volume {name} is for one node, but is published on {node} and on {found}"))
            }
            NeverGoes => (Converges, format!("pod {pod} never goes: {found}")),
            ErrorUntold(method) => failed(method, "no event says so".into()),
            ErrorMistold(method) => failed(method, format!("the pod was told `{found}`")),
            SentWithoutSecret(method) => {
                (NoFalseSuccess, format!("{method} for volume {name} was sent without the secret {wanted}"))
            }
            FalselyAttached => (
                NoFalseSuccess,
                format!("pod {pod} was told that volume {name} is attached, but the driver has not attached it"),
            ),
            SecretInAnswer(method) => shows_secret(format!("the answer to {method}")),
            SecretInResponse(method) => shows_secret(format!("the response to {method}")),
            SecretInOutput => shows_secret(format!("the output of {path}")),
            Lapse(lapse) => lapse.describe(name, about),
        }
    }

    /// The rule that a driver breaks with it, and what a cluster's user would suffer.
    pub fn rule_and_harm(self) -> Option<(&'static str, &'static str)> {
        match self {
            Offence::Lapse(lapse) => Some(lapse.rule_and_harm()),
            Offence::UntrueAnswer(_, Sight::LeftBare) => Some((
                "CSI: NodeUnpublishVolume must delete the target.",
                "None on Kubernetes, whose kubelet removes an empty target itself. Another orchestrator need not.",
            )),
            Offence::WrongVolume(Sight::Writable) => Some((
                "CSI: with `readonly` set, NodePublishVolume must publish the volume read-only.",
                "Whatever reaches the target on the node can write to it. The runtime makes only the pod's own view read-only.",
            )),
            Offence::TooSmall(_) => Some((
                "CSI: after an expansion a volume must have at least the `required_bytes` that were asked for.",
                "The claim never reaches the size that its user asked for.",
            )),
            Offence::AttachmentStays | Offence::Leaked(_, Leak::NeverDetached) => Some((
                "CSI: ControllerUnpublishVolume must undo the attach. Kubernetes sends it once the node's tear-down has succeeded.",
                "The volume takes one of the node's attachments, and may be unable to move to another node.",
            )),
            Offence::Leaked(Method::CreateSnapshot, _) => Some((
                "CSI: CreateSnapshot must be idempotent, and DeleteSnapshot must delete the snapshot.",
                "Snapshots that nobody wants are kept and paid for.",
            )),
            _ => rule_and_harm(self.invariant()),
        }
    }
}

impl Sight {
    fn describe(self, Particulars { path, found, .. }: Particulars<'_>) -> String {
        match self {
            Sight::NodeDisk => format!("{path} is on the node's own disk"),
            Sight::Unreachable => format!("{path} cannot be reached: {found}"),
            Sight::OtherThing => format!("{path} shows something other than this volume"),
            Sight::OtherVolume => format!("{path} shows another volume"),
            Sight::KubeletDirectory => format!("{path} shows a directory of the kubelet's, on the node's own disk"),
            Sight::OtherDevice => format!("its device is {path}"),
            Sight::NoDevice => format!("{path} is not a block device"),
            Sight::OtherSource => format!("{found} does not show {path}"),
            Sight::Writable => format!("{path} should be read-only, but is writable"),
            Sight::StillExists | Sight::LeftBare => format!("{path} still exists"),
            Sight::Incomplete => format!("{path} lacks {found}"),
            Sight::StillMounted => format!("{path} is still mounted"),
            Sight::Changed => format!("{path} has changed"),
            Sight::Unreadable => format!("{path} cannot be read: {found}"),
        }
    }
}
