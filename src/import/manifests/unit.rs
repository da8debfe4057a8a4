//! What is started together: a pod, a Job's pods, or a workload.

use std::collections::BTreeMap;

use csilab_cluster::objects::Strings;

use super::reach::Reach;
use super::shelf::Subject;
use crate::scenario::{DeploymentSpec, PodSpec, StatefulSetSpec, VolumeSpec};

#[derive(Clone)]
pub(super) struct Unit {
    pub name: String,
    /// Its name in the manifests.
    pub given: String,
    pub source: String,
    pub shape: Shape,
    /// Whether its manifest is a Pod's.
    pub is_pod: bool,
    /// Whether a cluster had not started it.
    pub was_pending: bool,
    /// Without a name.
    pub pod: PodSpec,
    pub claim_templates: BTreeMap<String, VolumeSpec>,
    pub members: Vec<Member>,
    /// Where its manifest wants it.
    pub wish: Reach,
    /// Each node on which a cluster ran one of its pods, with that pod's claims.
    pub seen: Vec<(String, Vec<String>)>,
    /// Why it cannot run, or not in full.
    pub obstacle: Option<String>,
    /// How many of its pods can.
    pub ready: usize,
}

/// One of a unit's pods.
#[derive(Clone, Default)]
pub(super) struct Member {
    pub name: String,
    pub claims: Vec<String>,
    /// Those that a container has, once for each name that they have in the pod.
    pub mounted: Vec<String>,
}

#[derive(Clone, PartialEq)]
pub(super) enum Shape {
    /// The steps create each pod themselves.
    Pods(Option<Ending>),
    /// Without its templates, as is the next.
    StatefulSet(Box<StatefulSetSpec>),
    Deployment(Box<DeploymentSpec>),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ending {
    Success,
    Failure,
    Deletion,
}

impl Unit {
    pub fn new(subject: Subject<'_>, members: Vec<Member>) -> Unit {
        Unit {
            name: subject.name.into(),
            given: subject.given.into(),
            source: subject.source.into(),
            shape: Shape::Pods(None),
            is_pod: false,
            was_pending: false,
            pod: PodSpec::default(),
            claim_templates: BTreeMap::new(),
            members,
            wish: Reach::default(),
            seen: Vec::new(),
            obstacle: None,
            ready: 0,
        }
    }

    /// Whether it gives its volumes up again.
    pub fn ends(&self) -> bool {
        matches!(self.shape, Shape::Pods(Some(_)))
    }

    pub fn claims(&self) -> impl Iterator<Item = &String> {
        self.members.iter().flat_map(|member| &member.claims)
    }

    pub fn select(&mut self, key: String, value: String) {
        self.pod.node_selector.get_or_insert_with(Strings::new).insert(key, value);
    }

    /// The specs from which its own claims are made.
    pub fn templates(&mut self) -> impl Iterator<Item = &mut VolumeSpec> {
        let ephemeral = self.pod.volumes.iter_mut().filter_map(|usage| usage.0.ephemeral.as_deref_mut());
        self.claim_templates.values_mut().chain(ephemeral)
    }
}
