//! Works out which node, pod and volume each fact is about.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use csilab_proto::Method;

use super::events::OTHER_NODE;
use super::fact::{Fact, Kind, PodNames, Source, VolumeNames};

#[derive(Clone, Copy, Default)]
pub(super) struct Subject {
    /// A claim's events have none.
    pub node: Option<usize>,
    pub pod: Option<usize>,
    pub volume: Option<usize>,
}

#[derive(Default)]
pub(super) struct Cast {
    /// The empty name is that of a log which gives none.
    pub nodes: Vec<Rc<str>>,
    pub pods: Vec<PodNames>,
    pub volumes: Vec<VolumeNames>,
    /// One for each fact.
    pub subjects: Vec<Subject>,
}

impl Cast {
    /// The facts must be in the order of their times.
    pub fn of(facts: &[Fact]) -> Cast {
        let mut cast = Cast { subjects: vec![Subject::default(); facts.len()], ..Cast::default() };
        cast.find_pods(facts);
        cast.find_volumes(facts);
        cast.find_nodes(facts);
        cast
    }

    /// A name can be used again, so a line without a UID is about the latest pod that has it.
    fn find_pods(&mut self, facts: &[Fact]) {
        let (mut by_uid, mut by_name) = (BTreeMap::new(), BTreeMap::<&str, Vec<usize>>::new());
        let (mut removed, mut nameless) = (Vec::new(), BTreeMap::new());
        for (fact, subject) in facts.iter().zip(&mut self.subjects) {
            let PodNames { namespace, name, uid } = &fact.pod;
            let is_set_up = |method| {
                [Method::NodeStageVolume, Method::NodePublishVolume, Method::ControllerPublishVolume].contains(&method)
            };
            let needs_a_pod =
                fact.kind == Kind::Found || fact.failure().and_then(|it| it.method).is_some_and(is_set_up);
            if fact.pod.is_empty() && !needs_a_pod {
                continue;
            }
            let namesakes = name.as_deref().and_then(|name| by_name.get(name)).into_iter().flatten().copied();
            let fits = |index: &usize| {
                namespace.is_none()
                    || self.pods[*index].namespace.as_ref().is_none_or(|it| Some(it) == namespace.as_ref())
            };
            let latest = namesakes.rev().find(fits).filter(|index| !(removed[*index] && fact.kind == Kind::PodAdded));
            let index = match uid {
                Some(uid) => by_uid
                    .get(uid)
                    .copied()
                    .or(latest.filter(|index| self.pods[*index].uid.is_none() && !removed[*index])),
                None if name.is_none() => nameless.get(&fact.node).copied(),
                None => latest,
            };
            let index = index.unwrap_or_else(|| {
                self.pods.push(PodNames::default());
                removed.push(false);
                self.pods.len() - 1
            });
            let pod = &mut self.pods[index];
            if let Some(name) = name.as_deref().filter(|_| pod.name.is_none()) {
                by_name.entry(name).or_default().push(index);
            }
            by_uid.extend(uid.iter().map(|uid| (uid, index)));
            nameless.extend(fact.pod.is_empty().then_some((&fact.node, index)));
            fill([(&mut pod.namespace, namespace), (&mut pod.name, name), (&mut pod.uid, uid)]);
            removed[index] |= fact.kind == Kind::PodRemoved;
            subject.pod = Some(index);
        }
    }

    fn find_volumes(&mut self, facts: &[Fact]) {
        let mut known = BTreeMap::new();
        // Those with the kubelet's own name for the volume first, and last those that may be of any plugin.
        let turn = |Fact { volume, kind, .. }: &Fact| match volume.all().count() {
            _ if volume.unique.is_some() => 0,
            1 if volume.outer.is_some() => 3,
            _ => 1 + usize::from(*kind == Kind::Named),
        };
        let mut used = BTreeSet::new();
        for round in 0..4 {
            for (fact, subject) in
                facts.iter().zip(&mut self.subjects).filter(|(fact, _)| turn(fact) == round && !fact.volume.is_empty())
            {
                let names = &fact.volume;
                let uid = subject.pod.and_then(|pod| self.pods[pod].uid.as_ref());
                let inline = uid.zip(names.spec.as_ref()).map(|(uid, name)| format!("{uid}-{name}"));
                let spec = names.spec.clone().filter(|_| !names.is_inline());
                let keys = [
                    ("unique", names.unique.clone().or(inline)),
                    ("handle", names.handle.clone()),
                    ("spec", spec),
                    ("claim", names.claim.clone()),
                    ("outer", subject.pod.zip(names.outer.as_ref()).map(|(pod, name)| format!("{pod} {name}"))),
                ];
                let keys: Vec<_> = keys.into_iter().filter_map(|(sort, name)| Some((sort, name?))).collect();
                let found =
                    keys.iter().take(if round == 0 { 1 } else { keys.len() }).find_map(|key| known.get(key).copied());
                let index = match found {
                    Some(index) => index,
                    // It may be one of those that the pod is known to have.
                    None if round == 2 || (round == 3 && used.contains(&subject.pod)) => continue,
                    None => (self.volumes.push(VolumeNames::default()), self.volumes.len() - 1).1,
                };
                let volume = &mut self.volumes[index];
                known.extend(keys.into_iter().map(|key| (key, index)));
                fill([
                    (&mut volume.unique, &names.unique),
                    (&mut volume.handle, &names.handle),
                    (&mut volume.spec, &names.spec),
                ]);
                fill([(&mut volume.outer, &names.outer), (&mut volume.claim, &names.claim)]);
                volume.is_block |= names.is_block;
                // A kubelet that has found a volume on the disk knows it only by its PV.
                volume.outer.take_if(|name| Some(&*name) == volume.spec.as_ref());
                used.extend((round < 3).then_some(subject.pod));
                subject.volume = Some(index);
            }
        }
    }

    /// A pod stays on its node, so all that it is seen on are one: a host's name need not be its Node's.
    fn find_nodes(&mut self, facts: &[Fact]) {
        let name_of = |fact: &Fact| fact.node.clone().or((fact.source != Source::Event).then(|| "".into()));
        let (mut homes, mut aliases) = (vec![None::<Rc<str>>; self.pods.len()], BTreeMap::<Rc<str>, Rc<str>>::new());
        let settled = |aliases: &BTreeMap<Rc<str>, Rc<str>>, name: Rc<str>| {
            std::iter::successors(Some(name), |it| aliases.get(it).cloned()).last()
        };
        for (fact, pod) in facts.iter().zip(&self.subjects).filter_map(|(fact, subject)| Some((fact, subject.pod?))) {
            let Some(name) = name_of(fact).and_then(|name| settled(&aliases, name)) else { continue };
            match homes[pod].clone().and_then(|home| settled(&aliases, home)) {
                Some(home) if home == name || &*name == OTHER_NODE => {}
                Some(home) if &*home != OTHER_NODE => {
                    _ = aliases.insert(home.clone().min(name.clone()), home.max(name))
                }
                _ => homes[pod] = Some(name),
            }
        }
        let named = facts.iter().filter(|fact| fact.source != Source::Event).find_map(|fact| fact.node.clone());
        if let Some(name) = named.filter(|name| !name.is_empty()) {
            aliases.entry("".into()).or_insert(name);
        }
        let mut numbers = BTreeMap::new();
        for (fact, subject) in facts.iter().zip(&mut self.subjects) {
            let name = subject.pod.map_or_else(|| name_of(fact), |pod| homes[pod].clone().or(Some("".into())));
            subject.node = name.and_then(|name| settled(&aliases, name)).map(|name| {
                *numbers.entry(name.clone()).or_insert_with(|| (self.nodes.push(name), self.nodes.len() - 1).1)
            });
        }
    }
}

fn fill<const N: usize>(pairs: [(&mut Option<String>, &Option<String>); N]) {
    pairs.into_iter().filter(|(known, _)| known.is_none()).for_each(|(known, given)| known.clone_from(given));
}
