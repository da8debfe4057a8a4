//! Puts things in the order in which they can be made: a claim, its pod, its snapshot, the claim that is restored.

use std::collections::BTreeSet;

use super::account::Remark;
use super::claims::Claim;
use super::placement::Placement;
use super::shelf::Subject;
use super::unit::{Ending, Member, Shape, Unit};
use super::{Importer, names};
use crate::scenario::{ContainerSpec, MountSpec, Shorthand, VolumeUse};

pub(super) enum Action {
    /// For one that is not there from the start.
    Claim(String),
    Snapshot(String),
    Start(Box<Unit>),
}

/// What there is so far.
#[derive(Default)]
struct Progress {
    actions: Vec<Action>,
    claims: BTreeSet<String>,
    bound: BTreeSet<String>,
    snapshots: BTreeSet<String>,
    pods: BTreeSet<String>,
}

impl Claim {
    /// Whether it can be under `volumes`, where it has to be bound before the first step unless it waits.
    pub fn is_set_up(&self) -> bool {
        self.maker.is_none()
            && self.obstacle.is_none()
            && self.spec.from_snapshot.is_none()
            && self.spec.clone_of.is_none()
    }
}

impl Progress {
    fn has_source(&self, claim: &Claim) -> bool {
        claim.spec.from_snapshot.iter().all(|name| self.snapshots.contains(name))
            && claim.spec.clone_of.iter().all(|name| self.bound.contains(name))
    }

    fn add_claim(&mut self, name: &str, claim: &Claim) {
        self.claims.insert(name.into());
        self.bound.extend((!claim.waits && claim.obstacle.is_none()).then(|| name.into()));
    }
}

impl Importer<'_> {
    pub(super) fn order(&mut self, mut units: Vec<Unit>, placement: &mut Placement) -> Vec<Action> {
        let pods = units.iter().flat_map(|unit| &unit.members).map(|member| member.name.clone()).collect();
        let (mut done, mut stuck) = (Progress { pods, ..Progress::default() }, Vec::new());
        self.claims.iter().filter(|(_, it)| it.is_set_up()).for_each(|(name, claim)| done.add_claim(name, claim));
        loop {
            let before = (done.actions.len(), units.len());
            let can_start = |unit: &mut Unit| {
                let is_own = |claim: &Claim| claim.maker.as_ref() == Some(&unit.name) && done.has_source(claim);
                unit.claims().all(|name| done.claims.contains(name) || is_own(&self.claims[name]))
            };
            for mut unit in Vec::from_iter(units.extract_if(.., can_start)) {
                self.place(&mut unit, placement);
                // It must not get a volume ahead of the pod that it is to wait for.
                if unit.ready == 0 && unit.obstacle.is_some() { stuck.push(unit) } else { self.start(unit, &mut done) }
            }
            self.make_from_sources(&mut done);
            if before == (done.actions.len(), units.len()) && !self.bind_a_source(&mut done, placement) {
                break;
            }
        }
        let cause = "what it needs is never made";
        units.iter().for_each(|unit| self.account.say(Remark::Unplayed, &unit.source, cause));
        let claims = self.claims.iter().filter(|(name, claim)| claim.maker.is_none() && !done.claims.contains(*name));
        let snapshots = self.snapshots.iter().filter(|(name, _)| !done.snapshots.contains(*name));
        for comment in claims.map(|(_, claim)| &claim.comment).chain(snapshots.map(|(_, it)| &it.comment)) {
            self.account.say(Remark::Unplayed, comment, cause);
        }
        done.actions.extend(stuck.into_iter().map(|unit| Action::Start(Box::new(unit))));
        done.actions
    }

    fn start(&mut self, unit: Unit, done: &mut Progress) {
        // The kubelet makes a subPath only where it can write, and the mock's volumes start empty.
        let mounts = || unit.pod.init_containers.iter().chain(&unit.pod.containers).flat_map(|it| &it.mounts);
        for usage in unit.pod.volumes.iter().filter(|usage| usage.read_only.is_some()) {
            let paths =
                BTreeSet::from_iter(mounts().filter(|it| it.name == usage.name).filter_map(|it| it.sub_path.clone()));
            let Some(claim) = usage.claim_in(&unit.name).filter(|_| !paths.is_empty()) else { continue };
            let text = format!("{claim} has its subPaths; a made-up pod makes them first, since it is read-only here");
            self.account.say(Remark::Assumed, &unit.source, text);
            let mut helper = helper(&claim, &unit.source, paths, done);
            (helper.pod.node, helper.pod.node_selector) = (unit.pod.node.clone(), unit.pod.node_selector.clone());
            done.actions.push(Action::Start(Box::new(Unit { ready: 1, ..helper })));
        }
        for name in unit.members.iter().take(unit.ready).flat_map(|member| &member.claims) {
            done.claims.insert(name.clone());
            // An ephemeral volume is not there for long.
            done.bound.extend((!unit.ends() || self.claims[name].maker.is_none()).then(|| name.clone()));
        }
        done.actions.push(Action::Start(Box::new(unit)));
    }

    fn make_from_sources(&self, done: &mut Progress) {
        for (name, snapshot) in &self.snapshots {
            if done.bound.contains(&snapshot.spec.volume) && done.snapshots.insert(name.clone()) {
                done.actions.push(Action::Snapshot(name.clone()));
            }
        }
        for (name, claim) in &self.claims {
            if claim.maker.is_none() && !done.claims.contains(name) && done.has_source(claim) {
                done.add_claim(name, claim);
                done.actions.push(Action::Claim(name.clone()));
            }
        }
    }

    /// A source that waits for a consumer, and has none, gets one. Returns whether there was such a source.
    fn bind_a_source(&mut self, done: &mut Progress, placement: &mut Placement) -> bool {
        let unbound = self.sources().find(|it| done.claims.contains(*it) && !done.bound.contains(*it));
        let Some(name) = unbound.cloned() else { return false };
        let source = self.claims[&name].comment.trim_start_matches("Assumed for ").to_owned();
        let text = format!("{name} is a source, but waits for a pod; a made-up pod gets it bound");
        self.account.say(Remark::Assumed, &source, text);
        let mut helper = helper(&name, &source, BTreeSet::new(), done);
        self.place(&mut helper, placement);
        if helper.ready == 0 {
            return done.claims.remove(&name);
        }
        self.start(helper, done);
        true
    }
}

/// A pod that only mounts a claim, with each of these subPaths, and goes again.
fn helper(claim: &str, source: &str, sub_paths: BTreeSet<String>, done: &mut Progress) -> Unit {
    let name = names::fresh(&format!("{claim}-setup"), |name| done.pods.contains(name));
    done.pods.insert(name.clone());
    let mut unit = Unit::trial(&name, Some(claim), source);
    unit.shape = Shape::Pods(Some(Ending::Deletion));
    let mount = |path| Shorthand(MountSpec { name: names::bare(claim).into(), sub_path: Some(path), read_only: None });
    let mounts = Vec::from_iter(sub_paths.into_iter().map(mount));
    unit.pod.containers.extend((!mounts.is_empty()).then(|| ContainerSpec {
        name: "main".into(),
        mounts,
        ..Default::default()
    }));
    unit
}

impl Unit {
    /// A pod that no manifest has, for the sake of the object at `source`.
    pub fn trial(name: &str, claim: Option<&str>, source: &str) -> Unit {
        let subject = Subject { name, given: "", origin: "", source: &format!("Made up for {source}") };
        let claims = Vec::from_iter(claim.map(String::from));
        let mut unit = Unit::new(subject, vec![Member { name: name.into(), mounted: claims.clone(), claims }]);
        unit.pod.volumes.extend(claim.map(|claim| Shorthand(VolumeUse::named(names::bare(claim)))));
        unit
    }
}
