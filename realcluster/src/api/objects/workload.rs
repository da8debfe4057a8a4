//! StatefulSets and Deployments.

use csilab_cluster::names::split;
use csilab_cluster::objects::{Deployment, Replicas, StatefulSet, Strategy, Workload};
use serde_json::{Value, json};

use super::{Companion, Context, Mirrored, Resource, claim, parse, pod};

/// The label that has the bare name of a pod's workload.
pub(crate) const WORKLOAD: &str = "csilab.test/workload";

/// What both kinds have.
fn spec(workload: &impl Workload, context: &Context) -> Value {
    let Replicas { count, template, .. } = workload.replicas();
    let (labels, mut json) = (json!({WORKLOAD: split(&workload.meta().name).1}), template.write(context));
    json["metadata"] = json!({"labels": labels, "annotations": {pod::REVISION: template.revision.to_string()}});
    json!({"replicas": count, "selector": {"matchLabels": labels}, "template": json})
}

/// Takes over all that a step can change.
fn read(replicas: &mut Replicas, real: &Value) {
    replicas.count = parse(&real["spec"]["replicas"]);
    replicas.template.revision = pod::revision(&real["spec"]["template"]);
}

impl Mirrored for StatefulSet {
    const RESOURCE: Resource = Resource::namespaced("apps/v1", "StatefulSet", "statefulsets");

    fn read(&mut self, real: &Value) {
        read(&mut self.replicas, real);
    }

    fn write(&self, context: &Context) -> Value {
        let mut spec = spec(self, context);
        let templates = self.claim_templates.iter().map(|(name, claim)| {
            let mut template = claim::template(claim, context);
            template["metadata"]["name"] = name.as_str().into();
            template
        });
        // The controller puts a volume for each of them in the place of one of that name.
        spec["volumeClaimTemplates"] = templates.collect();
        spec["serviceName"] = split(&self.meta.name).1.into();
        spec["podManagementPolicy"] = json!(self.pod_management_policy);
        spec["persistentVolumeClaimRetentionPolicy"] =
            json!({"whenDeleted": self.when_deleted, "whenScaled": self.when_scaled});
        json!({"spec": spec})
    }

    fn companions(&self, old: Option<&StatefulSet>, context: &Context) -> Vec<Companion> {
        let classes = self.claim_templates.values().map(|claim| claim::class_of(claim, context));
        let all = pod::needs(&self.meta.name, &self.replicas.template, context).into_iter().chain(classes);
        all.filter(|_| old.is_none()).collect()
    }

    fn announce(&self, context: &Context) {
        context.templates.lock().add_stateful_set(self);
    }
}

impl Mirrored for Deployment {
    const RESOURCE: Resource = Resource::namespaced("apps/v1", "Deployment", "deployments");

    fn read(&mut self, real: &Value) {
        read(&mut self.replicas, real);
    }

    fn write(&self, context: &Context) -> Value {
        let mut spec = spec(self, context);
        let limits = json!({"maxSurge": self.max_surge, "maxUnavailable": self.max_unavailable});
        let limits = (self.strategy == Strategy::RollingUpdate).then_some(limits);
        spec["strategy"] = json!({"type": self.strategy, "rollingUpdate": limits});
        json!({"spec": spec})
    }

    fn companions(&self, old: Option<&Deployment>, context: &Context) -> Vec<Companion> {
        if old.is_none() { pod::needs(&self.meta.name, &self.replicas.template, context) } else { Vec::new() }
    }

    fn announce(&self, context: &Context) {
        context.templates.lock().add_deployment(self);
    }
}
