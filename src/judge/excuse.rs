//! Which violations a cause excuses.
//!
//! A known flaw or a `tamper` step harms one part of one volume on one node. It excuses what that harm does to that
//! part, and what must follow from it, until the harm is undone. It never excuses a part about which the driver lied.

use std::collections::BTreeSet;

use csilab_cluster::objects::{self, AccessMode, Pod};
use csilab_proto::Method;
use csilab_sim::host::{FileId, FileKind, IfExists, is_within};

use super::offence::{Leak, Offence, Particulars};
use super::{Blame, Checker, Excuse, KnownFlaw, NodeView, OnNode};

/// What Kubernetes sets up and tears down as one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Part {
    /// The target, the subPaths and the files of the pod with this UID.
    Pod(String),
    /// The staging mount and its files.
    Device,
    Attachment,
    /// The volume or the snapshot in the storage.
    Volume,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Harm {
    /// Kubernetes has forgotten the part, and so never tears it down.
    Forgotten,
    /// Kubernetes knows of it, and cannot tear it down.
    Blocked,
    /// Kubernetes has forgotten its files. Nothing is mounted.
    Littered,
    /// Kubernetes counts on it, and it has gone.
    Missing,
    /// The kubelet takes it for unwanted while its pod runs.
    Unwanted,
    /// The controller detaches it whatever is mounted.
    Cut,
}

/// A harm that has been done.
#[derive(Clone, PartialEq)]
pub(super) struct Cause {
    pub culprit: Culprit,
    pub harm: Harm,
    pub part: Part,
    /// For harm to one path: that path, and what must be there again for the harm to be undone.
    pub undone_by: Option<(String, Content)>,
}

/// Tampering comes first, since a flaw may only be its consequence.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Culprit {
    Tampering,
    Flaw(KnownFlaw, Blame),
}

impl Culprit {
    pub fn of(flaw: KnownFlaw) -> Culprit {
        Culprit::Flaw(flaw, flaw.blame())
    }

    pub fn verdict(self) -> (Excuse, Blame) {
        match self {
            Culprit::Tampering => (Excuse::Tampering, Blame::Scenario),
            Culprit::Flaw(flaw, blame) => (Excuse::KnownFlaw(flaw), blame),
        }
    }
}

/// What is at a path.
#[derive(Clone, PartialEq)]
pub(super) enum Content {
    Nothing,
    Mount(FileId),
    File(Vec<u8>),
    Other,
}

impl Content {
    pub fn at(node: &NodeView, path: &str) -> Content {
        match node.lstat(path).if_exists() {
            // A mount may only be hiding it.
            Ok(None) if node.mount_above(path).is_none() => Content::Nothing,
            Ok(Some(stat)) if stat.is_mount_point => Content::Mount(stat.id),
            Ok(Some(stat)) if stat.kind == FileKind::File => node.read(path).map_or(Content::Other, Content::File),
            _ => Content::Other,
        }
    }
}

const STAYS: &[Harm] = &[Harm::Forgotten, Harm::Blocked];
const ANY_DAMAGE: &[Harm] = &[Harm::Forgotten, Harm::Blocked, Harm::Missing];

impl OnNode {
    /// Whether it is staged, or published to any pod.
    pub fn is_mounted(&self) -> bool {
        self.staged || !self.published.is_empty()
    }

    /// Ends what the driver's work on a part has undone. `is_heard` means that the caller is there for the answer.
    pub fn take_in(&mut self, part: &Part, sets_up: bool, is_heard: bool) {
        self.lied_about.remove(part);
        let is_publish = sets_up && matches!(part, Part::Pod(_));
        if let (Part::Pod(uid), true) = (part, is_heard) {
            self.uncertain.remove(uid);
        }
        let is_fresh_attach = sets_up && *part == Part::Attachment && !self.is_mounted();
        if is_fresh_attach {
            self.reattached_after = self.culprit(part, &[Harm::Cut]).or(self.reattached_after);
        }
        self.causes.retain(|cause| match cause.harm {
            // A set-up shows that Kubernetes knows of the part again, and a publish that it knows of the device too.
            _ if cause.culprit != Culprit::Tampering && cause.harm != Harm::Missing && cause.harm != Harm::Cut => {
                !(sets_up && is_heard && (cause.part == *part || (is_publish && cause.part == Part::Device)))
            }
            Harm::Missing => cause.part != *part || !(if sets_up { cause.undone_by.is_none() } else { is_heard }),
            Harm::Cut => !is_fresh_attach,
            _ => true,
        });
        // A target that is bound from a missing device lacks the volume too.
        if let Some(culprit) = self.culprit(&Part::Device, &[Harm::Missing]).filter(|_| is_publish) {
            self.causes.push(Cause { culprit, harm: Harm::Missing, part: part.clone(), undone_by: None });
        }
    }

    /// A starting kubelet can read this pod's directory, so it knows of that part and of the device again.
    pub fn remember(&mut self, uid: &str) {
        let is_shown = |part: &Part| *part == Part::Device || matches!(part, Part::Pod(own) if own == uid);
        let is_forgotten = |it: &Cause| matches!(it.harm, Harm::Forgotten | Harm::Littered) && it.undone_by.is_none();
        self.causes.retain(|cause| !(is_forgotten(cause) && is_shown(&cause.part)));
    }

    /// What has made the kubelet forget the device, or this pod's part.
    pub fn forgotten_by(&self, uid: &str) -> Option<Culprit> {
        first([Part::Device, Part::Pod(uid.into())].iter().map(|part| self.culprit(part, &[Harm::Forgotten])))
    }

    /// The kubelet has done to these parts what its release never does, so their fate is no longer owed to an earlier harm.
    pub fn mishandle(&mut self, parts: [Part; 2]) {
        self.causes.retain(|cause| !parts.contains(&cause.part));
        self.mishandled.extend(parts);
    }

    /// Whether a `tamper` step keeps this part from being torn down.
    pub fn is_tampered_with(&self, part: &Part) -> bool {
        self.culprit(part, &[Harm::Blocked]) == Some(Culprit::Tampering)
    }

    fn culprit(&self, part: &Part, harms: &[Harm]) -> Option<Culprit> {
        let causes = self.causes.iter().filter(|cause| cause.part == *part && harms.contains(&cause.harm));
        causes.map(|cause| cause.culprit).min().filter(|_| !self.lied_about.contains(part))
    }

    /// What keeps a pod's part from going, and with it the device beneath.
    fn held_by_a_pod(&self) -> Option<Culprit> {
        self.of_any_pod(ANY_DAMAGE)
    }

    fn of_any_pod(&self, harms: &[Harm]) -> Option<Culprit> {
        let pods = self.causes.iter().map(|cause| &cause.part).filter(|part| matches!(part, Part::Pod(_)));
        pods.filter_map(|part| self.culprit(part, harms)).min()
    }

    /// What keeps the kubelet from letting the volume go.
    fn held(&self) -> Option<Culprit> {
        first([self.held_by_a_pod(), self.culprit(&Part::Device, &[Harm::Blocked, Harm::Missing])])
    }

    /// What keeps a mount of the volume in place, be it the driver's or another reference.
    fn kept_mounted(&self) -> Option<Culprit> {
        let own = self.held().filter(|_| self.is_mounted());
        first([own, self.is_tampered_with(&Part::Device).then_some(Culprit::Tampering)])
    }
}

fn first(culprits: impl IntoIterator<Item = Option<Culprit>>) -> Option<Culprit> {
    culprits.into_iter().flatten().min()
}

impl Checker {
    /// The part that a path under a kubelet's root belongs to.
    pub(super) fn part_at(&self, path: &str) -> Part {
        self.view.catalog.pod_at(path).map_or(Part::Device, |pod| Part::Pod(pod.meta.uid.clone()))
    }

    /// Ends the harms to single paths that have been undone.
    pub(super) fn review_causes(&mut self, volume: &str) {
        for (node, state) in self.ledgers.get_mut(volume).into_iter().flat_map(|ledger| &mut ledger.nodes) {
            let is_undone =
                |(path, before): &(String, _)| self.view.node(node).is_some_and(|it| Content::at(it, path) == *before);
            state.causes.retain(|cause| !cause.undone_by.as_ref().is_some_and(is_undone));
        }
    }

    /// What explains an offence, if anything does.
    pub(super) fn culprit(&self, offence: Offence, about: Particulars<'_>) -> Option<Culprit> {
        use {Harm::*, Offence::*, Part::*};
        let ledger = self.ledgers.get(about.volume).filter(|ledger| !ledger.is_made_up)?;
        let anywhere =
            |find: &dyn Fn(&OnNode) -> Option<Culprit>| first(ledger.nodes.values().map(|state| find(state)));
        let (unharmed, pod) = (OnNode::default(), &Pod(about.uid.into()));
        let here = about.node.and_then(|node| ledger.nodes.get(node)).map_or(&unharmed, |state| &**state);
        let (part, device_missing) = (&self.part_at(about.path), here.culprit(&Device, &[Missing]));
        let cut = here.culprit(&Attachment, &[Cut]);
        match offence {
            PublishedUnstaged => device_missing,
            UnstagedWhilePublished => self.all_targets(here),
            DetachedWhilePublished => first([cut, self.all_targets(here)]),
            DetachedWhileStaged => first([cut, here.culprit(&Device, ANY_DAMAGE)]),
            // Only a staging mount that was taken away, or a target that cannot be looked at, misleads a driver.
            UntrueAnswer(Method::NodePublishVolume, _) | WrongVolume(_) => {
                first([device_missing, here.culprit(part, &[Missing])]).filter(|_| !here.lied_about.contains(part))
            }
            StackedMounts => here.culprit(part, &[Missing]).filter(|culprit| *culprit == Culprit::Tampering),
            UnmountedUnderPod => first([here.culprit(part, &[Missing]), here.culprit(pod, &[Unwanted])]),
            DamagedForPod(_) | DamagedInStorage(_) => {
                first([ledger.spoilt.get(about.path).copied(), anywhere(&|state| state.misled.get(about.uid).copied())])
            }
            LeakedMounts | LeftoverFiles => {
                let harms = if offence == LeakedMounts { ANY_DAMAGE } else { &[Forgotten, Blocked, Missing, Littered] };
                let held = here.held_by_a_pod().filter(|_| *part == Device && !here.lied_about.contains(part));
                // A raw device's files go only with the last of its pods' targets.
                let is_block = self.view.catalog.volume(about.volume).is_some_and(|it| it.spec.is_block());
                let littered =
                    here.of_any_pod(&[Littered]).filter(|_| is_block && *part == Device && offence == LeftoverFiles);
                let culprit = first([here.culprit(part, harms), held, littered]);
                let is_filesystem = self.view.catalog.volume(about.volume).is_some_and(|it| it.is_csi_filesystem());
                let is_stray = *part == Device && is_filesystem && !self.writes_device_file(about.volume);
                let made_it = |cause: &&Cause| {
                    cause.culprit == Culprit::Tampering
                        && cause.undone_by.as_ref().is_some_and(|(path, _)| is_within(about.path, path))
                };
                if is_stray { here.causes.iter().find(made_it).map(|cause| cause.culprit) } else { culprit }
            }
            NeverGoes => here.culprit(pod, ANY_DAMAGE),
            NeverRuns | NeverTakenOver => {
                let own =
                    [here.culprit(pod, &[Missing, Blocked]), here.culprit(&Attachment, &[Missing]), device_missing];
                first(own.into_iter().chain([self.in_the_way(about), self.starved(here)]))
            }
            AttachmentStays => first([here.culprit(&Attachment, STAYS), here.held()]),
            FalselyAttached => anywhere(&|state| state.culprit(&Attachment, &[Missing])),
            OnTwoNodes => {
                let there = ledger.nodes.get(about.found)?;
                let skipped_attach =
                    self.facts_of(about.volume).ever_skipped_attach && !(here.attached && there.attached);
                let unattached = (skipped_attach || self.needs_no_attach(about.volume))
                    .then(|| Culprit::of(KnownFlaw::NoAttachAllowsTwoNodes));
                let moved = first([cut, there.culprit(&Attachment, &[Cut, Missing]), self.all_targets(there)]);
                let refused = (here.attached_beside_refusal || there.attached_beside_refusal)
                    .then(|| Culprit::of(KnownFlaw::RefusedDetachAllowsTwoNodes));
                // A publish may land here long after the volume has moved there.
                let culprit = unattached.or(moved).or_else(|| self.all_targets(here)).or(refused);
                // A kubelet that waits for no attach mounts even what the controller has not noted.
                let was_unnoted = self.facts_of(about.volume).ever_skipped_attach;
                culprit.or(was_unnoted.then(|| Culprit::of(KnownFlaw::NoAttachAllowsTwoNodes)))
            }
            Leaked(_, Leak::Duplicate) => None,
            Leaked(..) if ledger.nodes.values().any(|state| state.lied_about.contains(&Volume)) => None,
            // What is still attached, or still published inline, cannot be deleted; what is mounted need not be.
            Leaked(_, leak) => anywhere(&|state| {
                let is_inline = self.view.catalog.volume(about.volume).is_some_and(|it| it.inline_in.is_some());
                let held = state.held().filter(|_| is_inline || !state.lied_about.contains(&Attachment));
                first([
                    state.culprit(&Volume, STAYS),
                    state.culprit(&Attachment, STAYS),
                    held.filter(|_| state.attached || is_inline),
                    state.kept_mounted().filter(|_| leak == Leak::DeletionRefused),
                ])
            }),
            _ => None,
        }
    }

    /// While the holder starves, nobody has the volume, so the rivals' wait is the same harm.
    fn starved(&self, state: &OnNode) -> Option<Culprit> {
        let refused = state.last_refused.as_ref()?;
        let is_holder = |uid| uid != refused && (state.reconstructed.contains(uid) || state.uncertain.contains(uid));
        let is_starved = self.view.list::<objects::Pod>().iter().any(|pod| is_holder(&pod.meta.uid));
        is_starved.then(|| Culprit::of(KnownFlaw::RivalsStarveHolder))
    }

    /// What explains every target that is still published.
    fn all_targets(&self, state: &OnNode) -> Option<Culprit> {
        let each = state.published.iter().map(|target| state.culprit(&self.part_at(target), ANY_DAMAGE));
        each.collect::<Option<BTreeSet<_>>>()?.first().copied()
    }

    /// What keeps a volume from a pod by holding it for one that has gone, or on another node.
    fn in_the_way(&self, about: Particulars<'_>) -> Option<Culprit> {
        let catalog = &self.view.catalog;
        let is_for_many_pods =
            catalog.all_claims_of(about.volume, |it| it.access_mode != Some(AccessMode::ReadWriteOncePod));
        let is_for_many_nodes = catalog.all_claims_of(about.volume, |it| !it.is_for_one_node());
        catalog.volume(about.volume)?;
        first(self.ledgers.get(about.volume)?.nodes.iter().map(|(node, state)| {
            match Some(node.as_str()) == about.node {
                true => state.held_by_a_pod().filter(|_| !is_for_many_pods),
                false => first([state.held(), state.culprit(&Part::Attachment, STAYS), self.starved(state)])
                    .filter(|_| !is_for_many_nodes),
            }
        }))
    }

    /// What explains that a pod has not gone or is not served, and on which of its volumes.
    pub(super) fn pod_culprit(&mut self, offence: Offence, pod: &Pod) -> Option<(Culprit, String)> {
        let explained = self.view.catalog.volumes_of(pod).into_iter().filter_map(|volume| {
            self.review_causes(&volume.id);
            Some((
                self.culprit(offence, Particulars { volume: &volume.id, ..Particulars::of(pod) })?,
                volume.id.clone(),
            ))
        });
        explained.min().or_else(|| self.doubled_volume(pod).filter(|_| offence == Offence::NeverRuns))
    }

    /// What keeps any part of a volume, or that of one pod, from being torn down or deleted.
    pub(super) fn tear_down_culprit(&mut self, volume: &str, uid: Option<&str>) -> Option<Culprit> {
        self.review_causes(volume);
        let states = self.ledgers.get(volume).filter(|ledger| !ledger.is_made_up)?.nodes.values();
        first(states.flat_map(|state| {
            let parts = state.causes.iter().map(|cause| &cause.part);
            let parts = parts.filter(move |part| uid.is_none_or(|uid| **part == Part::Pod(uid.into())));
            parts.map(|part| state.culprit(part, STAYS))
        }))
    }
}
