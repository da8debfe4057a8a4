//! Which PersistentVolume each claim has, as the PV controller would decide it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use csilab_cluster::Quantity;
use csilab_cluster::objects::Strings;
use itertools::Itertools;
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim, PersistentVolumeClaimSpec};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity as Written;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};

use super::names;
use super::objects::Objects;
use super::shelf::{Found, Subject, nearest};
use super::typed::{given, size};

const CLASS_ANNOTATION: &str = "volume.beta.kubernetes.io/storage-class";

pub(super) type Volume = Found<PersistentVolume>;

/// A claim, or a template of claims under the name of one of them.
#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    pub subject: Subject<'a>,
    pub meta: Option<&'a ObjectMeta>,
    pub spec: &'a PersistentVolumeClaimSpec,
}

impl<'a> Request<'a> {
    pub fn of(claim: &'a Found<PersistentVolumeClaim>) -> Request<'a> {
        static EMPTY: std::sync::LazyLock<PersistentVolumeClaimSpec> = std::sync::LazyLock::new(Default::default);
        Request { subject: claim.subject(), meta: Some(&claim.meta), spec: claim.spec.as_ref().unwrap_or(&EMPTY) }
    }

    pub fn annotation(&self, key: &str) -> Option<&'a String> {
        self.meta?.annotations.as_ref()?.get(key)
    }

    /// Empty text asks for no class. Nothing asks for the default, which need not be among the manifests.
    pub fn class(&self, objects: &'a Objects) -> Option<&'a str> {
        let keys = ["storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class"];
        let defaults = objects
            .classes
            .iter()
            .filter(|it| keys.iter().any(|key| it.annotation(key).is_some_and(|it| it == "true")));
        let own = self.annotation(CLASS_ANNOTATION).or(self.spec.storage_class_name.as_ref());
        own.or_else(|| Some(&nearest(defaults, self.subject.origin)?.given)).map(String::as_str)
    }

    pub fn size(&self) -> Option<Quantity> {
        storage(self.spec.resources.as_ref()?.requests.as_ref())
    }
}

fn storage(resources: Option<&BTreeMap<String, Written>>) -> Option<Quantity> {
    size(&resources?.get("storage")?.0)
}

pub(super) fn capacity(volume: &Volume) -> Option<Quantity> {
    storage(volume.spec.as_ref()?.capacity.as_ref())
}

pub(super) fn class_of_volume(volume: &Volume) -> &str {
    let own = || volume.spec.as_ref()?.storage_class_name.as_ref();
    volume.annotation(CLASS_ANNOTATION).or_else(own).map_or("", String::as_str)
}

/// The claim that it is kept for.
pub(super) fn claimant(volume: &Volume) -> Option<String> {
    let reference = volume.spec.as_ref()?.claim_ref.as_ref()?;
    Some(names::within(reference.namespace.as_deref().unwrap_or_default(), given(&reference.name)?))
}

/// Whether a provisioner made it. The annotation alone does not tell: people put it on a static volume to have it deleted.
pub(super) fn is_provisioned(volume: &Volume) -> bool {
    let Some((spec, claim)) = volume.spec.as_ref().and_then(|spec| Some((spec, spec.claim_ref.as_ref()?))) else {
        return false;
    };
    let mut attributes = spec.csi.iter().filter_map(|csi| csi.volume_attributes.as_ref());
    attributes.any(|it| it.contains_key("storage.kubernetes.io/csiProvisionerIdentity"))
        || claim.uid.as_ref().is_some_and(|uid| volume.given.ends_with(&format!("-{uid}")))
        || (volume.given.starts_with("pvc-") && volume.annotation("pv.kubernetes.io/provisioned-by").is_some())
}

pub(super) struct Binder<'a> {
    objects: &'a Objects,
    /// By the claim's name in the scenario.
    bound: BTreeMap<String, &'a Volume>,
    /// The sources of the volumes that have a claim.
    taken: BTreeSet<&'a str>,
}

impl<'a> Binder<'a> {
    /// Claims that name their volume choose first, and then those that lie nearest to one.
    pub fn new(objects: &'a Objects) -> Binder<'a> {
        let mut binder = Binder { objects, bound: BTreeMap::new(), taken: BTreeSet::new() };
        let urgency = |request: &Request<'_>| {
            let closeness = binder.best(*request).map(|volume| volume.closeness(request.subject.origin));
            Reverse((given(&request.spec.volume_name).is_some(), closeness))
        };
        for request in objects.claims.iter().map(Request::of).sorted_by_cached_key(urgency) {
            binder.bind(request);
        }
        binder
    }

    pub fn bind(&mut self, request: Request<'_>) -> Option<&'a Volume> {
        let volume = self.best(request)?;
        self.take(request.subject.name, volume);
        Some(volume)
    }

    pub fn take(&mut self, claim: &str, volume: &'a Volume) {
        self.taken.insert(&volume.source);
        self.bound.insert(claim.into(), volume);
    }

    pub fn volume_of(&self, claim: &str) -> Option<&'a Volume> {
        self.bound.get(claim).copied()
    }

    pub fn free(&self) -> impl Iterator<Item = &'a Volume> {
        self.objects.volumes.iter().filter(|volume| !self.taken.contains(volume.source.as_str()))
    }

    fn best(&self, request: Request<'_>) -> Option<&'a Volume> {
        let Subject { given: name, origin, .. } = request.subject;
        if let Some(named) = given(&request.spec.volume_name) {
            return self.objects.volumes.nearest(named, origin);
        }
        let is_selected =
            |volume: &Volume| request.spec.selector.iter().all(|it| selects(it, volume.meta.labels.as_ref()));
        let fits = |volume: &&Volume| match claimant(volume) {
            Some(claim) => claim == name && !is_released(volume),
            None => self.mismatch(request, volume).is_none() && is_selected(volume),
        };
        let rank = |it: &&Volume| (claimant(it).is_none(), Reverse(it.closeness(origin)), capacity(it).map(|it| it.0));
        self.free().filter(fits).min_by_key(rank)
    }

    /// What would keep Kubernetes from binding the two.
    pub fn mismatch(&self, request: Request<'_>, volume: &Volume) -> Option<&'static str> {
        let spec = volume.spec.as_ref()?;
        let is_block = |mode: &Option<String>| mode.as_deref() == Some("Block");
        let has_mode = |mode| spec.access_modes.iter().flatten().any(|own| own == mode);
        match claimant(volume) {
            Some(claim) if claim != request.subject.given => Some("it is kept for another claim"),
            Some(_) => None,
            None if request.class(self.objects).unwrap_or_default() != class_of_volume(volume) => {
                Some("their classes differ")
            }
            None if is_block(&request.spec.volume_mode) != is_block(&spec.volume_mode) => {
                Some("their volume modes differ")
            }
            None if request.size().map(|it| it.0) > capacity(volume).map(|it| it.0) => Some("it is too small"),
            None if !request.spec.access_modes.iter().flatten().all(has_mode) => Some("it lacks an access mode"),
            None => None,
        }
    }
}

pub(super) fn is_released(volume: &Volume) -> bool {
    matches!(volume.status.as_ref().and_then(|status| status.phase.as_deref()), Some("Released" | "Failed"))
}

fn selects(selector: &LabelSelector, labels: Option<&Strings>) -> bool {
    let label = |key: &String| labels.and_then(|labels| labels.get(key));
    selector.match_labels.iter().flatten().all(|(key, value)| label(key) == Some(value))
        && selector.match_expressions.iter().flatten().all(|it| {
            let is_listed = it.values.iter().flatten().any(|value| label(&it.key) == Some(value));
            match it.operator.as_str() {
                "In" => is_listed,
                "NotIn" => !is_listed,
                operator => label(&it.key).is_some() == (operator == "Exists"),
            }
        })
}
