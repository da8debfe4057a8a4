//! The flaws of real Kubernetes 1.34, each recognised by its cause.
//!
//! A cause is noted on one volume and node when it occurs. It excuses only the invariants that it can break, and only
//! until the kubelet has taken the volume over again. So a flaw is never blamed on a driver, and hides nothing else.

use std::fmt;

use csilab_nodeemu::Machine;
use csilab_proto::{Code, Method, csi};
use csilab_sim::host::parent;
use csilab_sim::trace::{Actor, Operation, Record, Work};

use super::Invariant::*;
use super::calls::path_of;
use super::{Blame, Checker, Excuse, Invariant, Ledger};
use crate::scenario::Local;
use crate::world::catalog::Volume;

macro_rules! flaws {
    ($($variant:ident, $name:literal, $summary:literal, $($breaks:ident)|+;)*) => {
        /// A way in which real Kubernetes 1.34 breaks an invariant. It is reported, but does not fail a run.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum KnownFlaw {
            $(#[doc = $summary] $variant,)*
        }

        impl KnownFlaw {
            /// Every known flaw.
            pub const ALL: &[KnownFlaw] = &[$(KnownFlaw::$variant),*];

            /// The name in reports.
            pub fn name(self) -> &'static str {
                match self { $(KnownFlaw::$variant => $name,)* }
            }

            /// What goes wrong.
            pub fn summary(self) -> &'static str {
                match self { $(KnownFlaw::$variant => $summary,)* }
            }

            fn explains(self, invariant: Invariant) -> bool {
                match self { $(KnownFlaw::$variant => matches!(invariant, $($breaks)|+),)* }
            }
        }
    };
}

flaws! {
    LateCall, "late-call",
        "A call that its caller gave up on takes effect after Kubernetes has moved on.",
        CallOrder | NoLeakedMounts | NoLeftoverFiles | NoLeakedVolumes | Converges | PodUndisturbed | RightVolume | DataIntact | NoFalseSuccess;
    LostMetadataBlocksUnmount, "lost-metadata-blocks-unmount",
        "Without a readable vol_data.json the kubelet can never unmount a volume.",
        CallOrder | NoLeakedMounts | NoLeftoverFiles | NoLeakedVolumes | Converges;
    FinalErrorForgetsMount, "final-error-forgets-mount",
        "After a final error the kubelet sends no tear-down, even if an earlier attempt mounted the volume.",
        CallOrder | NoLeakedMounts | NoLeftoverFiles | NoLeakedVolumes | Converges;
    RestartForgetsVolume, "restart-forgets-volume",
        "A restarted kubelet reads only pod directories, and forgets a volume that they do not show.",
        CallOrder | NoLeakedMounts | NoLeftoverFiles | NoLeakedVolumes | Converges;
    FailedSetUpLeavesFiles, "failed-set-up-leaves-files",
        "What a failed set-up does not remove at once is never removed.",
        NoLeftoverFiles;
    CleanUpNotRetried, "clean-up-not-retried",
        "Some of the kubelet's clean-ups get one attempt, so one failed system call leaves things behind.",
        NoLeakedMounts | NoLeftoverFiles | Converges;
    RestartUnmountsRunningPod, "restart-unmounts-running-pod",
        "A restarted kubelet that cannot read a claim or its PV takes the volume for unwanted, and unmounts it.",
        PodUndisturbed;
    FinalErrorLeaksVolume, "final-error-leaks-volume",
        "After a final CreateVolume error the provisioner forgets a deleted claim, even if its volume was made.",
        NoLeakedVolumes;
}

impl KnownFlaw {
    pub(super) fn blame(self) -> Blame {
        if self == KnownFlaw::FinalErrorLeaksVolume { Blame::ControlPlane } else { Blame::Kubelet }
    }
}

impl fmt::Display for KnownFlaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A flaw that has struck one pod's mount or, without a pod, the volume's device.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Cause {
    flaw: KnownFlaw,
    pod: Option<String>,
}

pub(super) fn is_judged_at_the_end(invariant: Invariant) -> bool {
    matches!(invariant, NoLeakedMounts | NoLeftoverFiles | NoLeakedVolumes | Converges)
}

impl Ledger {
    pub(super) fn excuse(&self, invariant: Invariant, node: Option<&str>) -> Option<Excuse> {
        let states =
            || self.nodes.iter().filter(|(name, _)| node.is_none_or(|node| node == *name)).map(|(_, state)| state);
        if states().any(|state| state.tampered) && !matches!(invariant, ErrorReported | NoFalseSuccess | NoSecretLeak) {
            return Some(Excuse::Tampering);
        }
        states()
            .flat_map(|state| &state.causes)
            .map(|cause| cause.flaw)
            .filter(|flaw| flaw.explains(invariant))
            .min()
            .map(Excuse::KnownFlaw)
    }
}

impl Checker {
    pub(super) fn recognise_flaws(&mut self, record: &Record) {
        match record {
            Record::Work(work) if work.code == Code::OK => self.after_work(work),
            Record::Reply(reply)
                if reply.call.method == Method::CreateVolume && reply.injected && reply.code.is_final() =>
            {
                let name = reply.call.volume.clone().unwrap_or_default();
                for id in self.ledger(&name).created.clone() {
                    self.note(&id, &reply.call.node, KnownFlaw::FinalErrorLeaksVolume, None);
                }
            }
            Record::Operation(failure) => self.after_failure(failure),
            Record::Process { node, name: Actor::Kubelet, running: true } => self.at_kubelet_start(node),
            Record::Fault { node: Some(node), by, subject, effect } => self.after_fault(node, *by, subject, effect),
            _ => {}
        }
    }

    fn note(&mut self, volume: &str, node: &str, flaw: KnownFlaw, pod: Option<&str>) {
        self.on_node(volume, node).causes.insert(Cause { flaw, pod: pod.map(String::from) });
    }

    fn after_work(&mut self, work: &Work) {
        let call = &*work.call;
        let Some(id) = &call.volume else { return };
        if work.abandoned && call.method == Method::CreateVolume {
            let created =
                work.response.as_ref().and_then(|response| response.decode::<csi::CreateVolumeResponse>().ok()?.volume);
            self.note(&created.unwrap_or_default().volume_id, &call.node, KnownFlaw::LateCall, None);
        } else if work.abandoned {
            self.note(id, &call.node, KnownFlaw::LateCall, None);
        } else if call.method == Method::NodePublishVolume {
            // The kubelet now knows the device and this pod's mount, whatever it had forgotten.
            let pod = path_of(call).and_then(|path| self.catalog.owners_of(&path).1).map(|pod| pod.meta.uid.clone());
            let lasts = |cause: &Cause| cause.flaw == KnownFlaw::LateCall || (cause.pod.is_some() && cause.pod != pod);
            self.on_node(id, &call.node).causes.retain(lasts);
        }
    }

    fn after_failure(&mut self, failure: &Operation) {
        let (node, uid) = (&failure.node, failure.uid.as_deref());
        let Some(volume) = self.catalog.volume_of(uid, &failure.volume) else { return };
        let state = self.on_node(&volume.id, node);
        let (pod, is_set_up) = match failure.phase {
            "MountVolume.MountDevice failed" | "MapVolume.SetUpDevice failed" => (None, state.staged),
            "MountVolume.SetUp failed" | "MapVolume.MapPodDevice failed" => {
                (uid, uid.is_some_and(|uid| state.published.iter().any(|target| target.contains(uid))))
            }
            // A map writes its file before anything else.
            phase if phase.starts_with("MapVolume") => (None, false),
            _ if failure.error.contains("volume data file") => {
                return self.note(&volume.id, node, KnownFlaw::LostMetadataBlocksUnmount, uid);
            }
            _ => return,
        };
        if is_set_up && failure.is_final {
            self.note(&volume.id, node, KnownFlaw::FinalErrorForgetsMount, pod);
        } else if failure.is_final || volume.spec.is_block() {
            self.note(&volume.id, node, KnownFlaw::FailedSetUpLeavesFiles, pod);
        }
    }

    fn at_kubelet_start(&mut self, node: &str) {
        let Some(machine) = self.machine(node) else { return };
        let pods: Vec<_> = self.catalog.pods().into_iter().filter(|pod| pod.node == node).collect();
        let mut shown = std::collections::BTreeMap::<String, bool>::new();
        for (uid, name) in pods.iter().flat_map(|pod| pod.volumes.keys().map(|name| (&pod.meta.uid, name))) {
            let Some(volume) = self.catalog.volume_of(Some(uid), name) else { continue };
            let entry = volume.pod_entry(machine.layout(), uid);
            let readable = can_be_reconstructed(&machine, &volume, &entry);
            *shown.entry(volume.id.clone()).or_default() |= readable;
            if !readable
                && volume.is_csi_filesystem()
                && machine.host().lstat(&format!("{entry}/vol_data.json")).is_ok()
            {
                self.note(&volume.id, node, KnownFlaw::LostMetadataBlocksUnmount, Some(uid));
            } else if !readable && self.has_remains(&machine, &volume, uid) {
                self.note(&volume.id, node, KnownFlaw::RestartForgetsVolume, Some(uid));
            }
        }
        for (volume, _) in shown.iter().filter(|(_, is_shown)| !**is_shown) {
            self.note(volume, node, KnownFlaw::RestartForgetsVolume, None);
        }
    }

    fn has_remains(&mut self, machine: &Machine, volume: &Volume, uid: &str) -> bool {
        let block_dir = machine.layout().csi_block(&volume.spec_name);
        let block_target = format!("{}/publish/{}/{uid}", parent(&block_dir), volume.spec_name);
        let exists = |path: &str| machine.host().lstat(path).is_ok();
        exists(&block_target) || exists(&volume.pod_path(machine.layout(), uid))
    }

    fn after_fault(&mut self, node: &str, by: Actor, subject: &str, effect: &str) {
        if let Some((resource, name)) =
            subject.split_once('/').filter(|_| by == Actor::Kubelet && effect == "read fails")
        {
            if let Some(volume) =
                self.catalog.volume_of(None, name).filter(|_| resource.starts_with("persistentvolume"))
            {
                self.note(&volume.id, node, KnownFlaw::RestartUnmountsRunningPod, None);
            }
        } else if let (Some(volume), pod) = self.catalog.owners_of(subject)
            && ["remove", "umount"].iter().any(|call| effect.starts_with(call))
        {
            self.note(&volume.id, node, KnownFlaw::CleanUpNotRetried, pod.as_ref().map(|pod| pod.meta.uid.as_str()));
        }
    }
}

fn can_be_reconstructed(machine: &Machine, volume: &Volume, entry: &str) -> bool {
    let host = machine.host();
    let has_metadata =
        |directory: &str| host.read(&format!("{directory}/vol_data.json")).is_ok_and(|text| !text.is_empty());
    match (volume.spec.local, volume.spec.is_block()) {
        (None, false) => has_metadata(entry),
        (None, true) => {
            host.lstat(entry).is_ok() && has_metadata(&(machine.layout().csi_block(&volume.spec_name) + "/data"))
        }
        (Some(_), true) => host.lstat(entry).is_ok(),
        (Some(kind), false) => kind == Local::Directory || host.mount_depth(entry) != Ok(0),
    }
}
