//! Pods, StatefulSets, Deployments and Jobs, and the kinds that can be played as one of those.

use std::ops::Range;

use csilab_cluster::objects::{ReclaimPolicy, Strategy};
use k8s_openapi::api::apps::v1::{DeploymentStrategy, StatefulSet};
use k8s_openapi::api::batch::v1::JobSpec;
use k8s_openapi::api::core::v1::{self as api, PersistentVolumeClaim, Pod, PodTemplateSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::objects::Objects;
use super::owners::Owner;
use super::shelf::{Found, Subject};
use super::typed::word;
use super::unit::{Ending, Shape};
use crate::scenario::{DeploymentSpec, StatefulSetSpec};

/// A real kubelet takes 110 pods, and they may all be on one node.
const MOST_REPLICAS: u32 = 100;

/// An object that runs pods, of whatever kind.
pub(super) struct Workload<'a> {
    pub kind: &'static str,
    pub subject: Subject<'a>,
    pub owner: Option<Owner>,
    pub meta: Option<&'a ObjectMeta>,
    pub spec: Option<&'a api::PodSpec>,
    pub claim_templates: &'a [PersistentVolumeClaim],
    pub shape: Shape,
    /// What follows its name in those of its pods. Nothing if its one pod has its own name.
    pub numbers: Option<Range<u32>>,
    /// How it differs from what is played.
    pub change: Option<String>,
    /// Its fields that a scenario cannot say, and whether each is set.
    pub unplayed: Vec<(&'static str, bool)>,
}

impl<'a> Workload<'a> {
    fn new<T>(
        kind: &'static str,
        found: &'a Found<T>,
        template: Option<&'a PodTemplateSpec>,
        objects: &Objects,
    ) -> Self {
        Workload {
            kind,
            subject: found.subject(),
            owner: objects.top_owner(found),
            meta: template.and_then(|template| template.metadata.as_ref()),
            spec: template.and_then(|template| template.spec.as_ref()),
            claim_templates: &[],
            shape: Shape::Pods(None),
            numbers: None,
            change: None,
            unplayed: Vec::new(),
        }
    }

    /// Sets how many pods it has, and gives that.
    fn count(&mut self, first: u32, replicas: Option<i32>) -> u32 {
        let wanted = replicas.unwrap_or(1).max(0).unsigned_abs();
        if wanted > MOST_REPLICAS {
            self.change = Some(format!("it has {MOST_REPLICAS} pods here, not {wanted}"));
        }
        self.numbers.insert(first..first + wanted.min(MOST_REPLICAS)).len() as u32
    }

    fn pod(found: &'a Found<Pod>, objects: &Objects) -> Self {
        let ending = match phase(found) {
            _ if found.meta.deletion_timestamp.is_some() => Some(Ending::Deletion),
            Some("Succeeded") => Some(Ending::Success),
            Some("Failed") => Some(Ending::Failure),
            _ => None,
        };
        let (meta, spec, shape) = (Some(&found.meta), found.spec.as_ref(), Shape::Pods(ending));
        Workload { meta, spec, shape, ..Workload::new("Pod", found, None, objects) }
    }

    fn stateful_set(found: &'a Found<StatefulSet>, objects: &Objects) -> Self {
        let spec = &found.spec;
        let mut this = Workload::new("StatefulSet", found, Some(&spec.template), objects);
        let retention = spec.persistent_volume_claim_retention_policy.clone().unwrap_or_default();
        let deletes = |policy: Option<String>| word(policy.as_ref()).filter(|it| *it == ReclaimPolicy::Delete);
        this.claim_templates = spec.volume_claim_templates.as_deref().unwrap_or_default();
        this.shape = Shape::StatefulSet(Box::new(StatefulSetSpec {
            replicas: Some(this.count(0, spec.replicas)),
            pod_management_policy: word(spec.pod_management_policy.as_ref()),
            when_deleted: deletes(retention.when_deleted),
            when_scaled: deletes(retention.when_scaled),
            ..StatefulSetSpec::default()
        }));
        let strategy = spec.update_strategy.clone().unwrap_or_default();
        let rolling = strategy.rolling_update.unwrap_or_default();
        let is_plain = strategy.type_.as_deref() != Some("OnDelete")
            && rolling.partition.unwrap_or(0) == 0
            && rolling.max_unavailable.is_none_or(|most| most == IntOrString::Int(1));
        this.unplayed = vec![
            ("updateStrategy", !is_plain),
            ("ordinals", spec.ordinals.as_ref().is_some_and(|it| it.start > Some(0))),
            ("minReadySeconds", spec.min_ready_seconds > Some(0)),
        ];
        this
    }

    fn deployment(mut self, replicas: Option<i32>, strategy: Option<DeploymentStrategy>) -> Self {
        let (replicas, strategy) = (self.count(1, replicas), strategy.unwrap_or_default());
        let mut spec = DeploymentSpec { replicas: Some(replicas), ..DeploymentSpec::default() };
        spec.strategy = word(strategy.type_.as_ref());
        if let Some(rolling) = strategy.rolling_update.filter(|_| spec.strategy != Some(Strategy::Recreate)) {
            // A quarter is the default, and unlike a count it follows a later `scale`.
            let count = |amount: Option<IntOrString>, rounding: u32| match amount? {
                IntOrString::Int(count) => Some(count.max(0).unsigned_abs()),
                IntOrString::String(text) if text == "25%" => None,
                IntOrString::String(text) => match text.strip_suffix('%') {
                    Some(percent) => Some((replicas * u32::from(percent.parse::<u16>().ok()?) + rounding) / 100),
                    None => text.parse().ok(),
                },
            };
            (spec.max_surge, spec.max_unavailable) = (count(rolling.max_surge, 99), count(rolling.max_unavailable, 0));
            if (spec.max_surge, spec.max_unavailable) == (Some(0), Some(0)) {
                spec.max_unavailable = Some(1);
            }
        }
        Workload { shape: Shape::Deployment(Box::new(spec)), ..self }
    }

    /// Its pods run side by side, once, and succeed.
    fn job(mut self, spec: Option<&JobSpec>) -> Self {
        let (parallelism, completions) = spec.map_or((None, None), |spec| (spec.parallelism, spec.completions));
        let at_once = parallelism.unwrap_or(1).min(completions.unwrap_or(i32::MAX));
        if at_once > 1 {
            self.count(1, Some(at_once));
        }
        self.unplayed = vec![
            ("completions", completions > Some(at_once)),
            ("suspend", spec.is_some_and(|it| it.suspend == Some(true))),
        ];
        Workload { shape: Shape::Pods(Some(Ending::Success)), ..self }
    }

    fn changed(self, change: &str) -> Self {
        Workload { change: Some(change.into()), ..self }
    }
}

impl Objects {
    /// StatefulSets come first, since others may use their claims. The rest may have to make way for their pods' names.
    pub fn workloads(&self) -> Vec<Workload<'_>> {
        let mut all = Vec::from_iter(self.stateful_sets.iter().map(|found| Workload::stateful_set(found, self)));
        all.extend(self.deployments.iter().map(|found| {
            let spec = &found.spec;
            let mut workload = Workload::new("Deployment", found, Some(&spec.template), self);
            workload.unplayed =
                vec![("paused", spec.paused == Some(true)), ("minReadySeconds", spec.min_ready_seconds > Some(0))];
            workload.deployment(spec.replicas, spec.strategy.clone())
        }));
        all.extend(self.replica_sets.iter().map(|found| {
            let workload = Workload::new("ReplicaSet", found, found.spec.template.as_ref(), self);
            workload.changed("it is played as a Deployment").deployment(found.spec.replicas, None)
        }));
        all.extend(self.jobs.iter().map(|found| {
            Workload::new("Job", found, found.spec.as_ref().map(|spec| &spec.template), self).job(found.spec.as_ref())
        }));
        all.extend(self.cron_jobs.iter().map(|found| {
            let spec = found.spec.job_template.spec.as_ref();
            Workload::new("CronJob", found, spec.map(|spec| &spec.template), self)
                .changed("it runs once, with no schedule")
                .job(spec)
        }));
        all.extend(self.daemon_sets.iter().map(|found| {
            let workload = Workload::new("DaemonSet", found, Some(&found.spec.template), self);
            workload.changed("a scenario has no DaemonSet, so it is played as one pod")
        }));
        all.extend(self.pods.iter().map(|found| Workload::pod(found, self)));
        all
    }
}

pub(super) fn phase(pod: &Pod) -> Option<&str> {
    pod.status.as_ref()?.phase.as_deref()
}
