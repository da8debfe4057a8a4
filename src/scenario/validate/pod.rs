//! Checks pods and workloads, and what names them.

use std::collections::{BTreeMap, BTreeSet};

use csilab_cluster::names;
use csilab_cluster::objects::{RestartPolicy, Strategy};

use super::{Checked, Names, member, namespaced_name, object_name, relative_path, require, unknown};
use crate::scenario::{ContainerSpec, DeploymentSpec, PodSpec, StatefulSetSpec, VolumeSpec, VolumeUse};
use crate::yaml::Place;

const MOST_REPLICAS: u32 = 500;
const MOST_CONTAINERS: usize = 100;
/// A label on each of its pods holds the name and a hash.
const LONGEST_WORKLOAD_NAME: usize = 52;

type ClaimTemplates = BTreeMap<String, VolumeSpec>;

pub(super) fn replicas(count: Option<u32>, at: &Place) -> Checked {
    let rule = format_args!("a workload has at most {MOST_REPLICAS} replicas");
    require(count.is_none_or(|count| count <= MOST_REPLICAS), &at.join("replicas"), rule)
}

/// The name of a container, or of a volume in a pod.
fn label(name: &str, place: &Place) -> Checked {
    object_name(name, place).and(require(
        !name.contains('.'),
        place,
        format_args!("the name `{name}` cannot have a dot"),
    ))
}

fn sub_path(path: Option<&str>, is_block: bool, at: &Place) -> Checked {
    let Some(path) = path.filter(|path| !path.is_empty()) else { return Ok(()) };
    relative_path(path, &at.join("subPath"))?;
    require(!is_block, &at.join("subPath"), "a raw block volume has no subPath")
}

impl<'a> Names<'a> {
    pub(super) fn create_pod(&mut self, pod: &'a PodSpec, at: &Place) -> Checked {
        require(!pod.name.is_empty(), at, "the key `name` is missing")?;
        namespaced_name(&pod.name, &at.join("name"))?;
        let is_scheduled = pod.scheduled == Some(true);
        require(!is_scheduled || pod.node.is_none(), &at.join("node"), "give `node` or `scheduled: true`, not both")?;
        require(is_scheduled || pod.node_selector.is_none(), &at.join("nodeSelector"), "this needs `scheduled: true`")?;
        self.pod_spec(&pod.name, pod, &ClaimTemplates::new(), at)?;
        self.created.insert(&pod.name);
        Ok(())
    }

    pub(super) fn stateful_set(&mut self, set: &'a StatefulSetSpec, at: &Place) -> Checked {
        for (name, claim) in &set.volume_claim_templates {
            let at = at.join("volumeClaimTemplates").join(name);
            label(name, &at).and(self.claim_template(&names::beside(&set.name, name), claim, &at))?;
        }
        self.workload(&set.name, "createStatefulSet", at).and(replicas(set.replicas, at))?;
        self.template(&set.name, &set.pod(), &set.volume_claim_templates, &at.join("template"))
    }

    pub(super) fn deployment(&mut self, it: &'a DeploymentSpec, at: &Place) -> Checked {
        self.workload(&it.name, "createDeployment", at).and(replicas(it.replicas, at))?;
        let rolls = it.strategy != Some(Strategy::Recreate);
        let rule = "`maxSurge` and `maxUnavailable` go with `RollingUpdate`";
        require(rolls || (it.max_surge, it.max_unavailable) == (None, None), &at.join("strategy"), rule)?;
        let can_move = (it.max_surge, it.max_unavailable) != (Some(0), Some(0));
        require(can_move, &at.join("maxUnavailable"), "`maxSurge` and `maxUnavailable` cannot both be 0")?;
        self.template(&it.name, &it.template, &ClaimTemplates::new(), &at.join("template"))
    }

    fn workload(&mut self, name: &'a str, kind: &'static str, at: &Place) -> Checked {
        let (at, bare) = (at.join("name"), names::split(name).1);
        namespaced_name(name, &at).and(label(bare, &at))?;
        let rule = format_args!("a workload's name has at most {LONGEST_WORKLOAD_NAME} characters");
        require(bare.len() <= LONGEST_WORKLOAD_NAME, &at, rule)?;
        let is_unambiguous = self.workloads.insert(name, kind).is_none_or(|earlier| earlier == kind);
        require(is_unambiguous, &at, format_args!("a StatefulSet and a Deployment cannot both be called `{name}`"))
    }

    fn template(&self, workload: &str, pod: &PodSpec, claims: &ClaimTemplates, at: &Place) -> Checked {
        require(
            pod.name.is_empty(),
            &at.join("name"),
            "a template has no name; its pods are named after the workload",
        )?;
        require(pod.scheduled != Some(false), &at.join("scheduled"), "a workload's pods are always scheduled")?;
        let restarts = pod.restart_policy.is_none_or(|policy| policy == RestartPolicy::Always);
        require(restarts, &at.join("restartPolicy"), "a workload's pods have the policy `Always`")?;
        self.pod_spec(workload, pod, claims, at)
    }

    /// `name` gives its namespace.
    fn pod_spec(&self, name: &str, pod: &PodSpec, claims: &ClaimTemplates, at: &Place) -> Checked {
        self.filters(None, pod.node.as_ref(), at)?;
        let is_block = |usage: &VolumeUse| match usage.ephemeral.as_deref().or(claims.get(&usage.name)) {
            Some(template) => template.is_block(),
            None => usage.claim_in(name).is_some_and(|claim| self.is_block(&claim)),
        };
        let mut seen = BTreeMap::<&str, &VolumeUse>::new();
        for (index, usage) in pod.volumes.iter().enumerate() {
            let at = at.join("volumes").join(index);
            self.volume_use(name, usage, claims.contains_key(&usage.name), &at)?;
            let rule = "with `containers`, a subPath goes into a container's `mounts`";
            require(usage.sub_path.is_none() || pod.containers.is_empty(), &at.join("subPath"), rule)?;
            sub_path(usage.sub_path.as_deref(), is_block(usage), &at)?;
            let first = seen.entry(&usage.name).or_insert(usage);
            let is_same = (&first.claim, &first.ephemeral) == (&usage.claim, &usage.ephemeral);
            require(is_same, &at, format_args!("the pod has another volume called `{}`", usage.name))?;
        }
        let rule = format_args!("a pod has at most {MOST_CONTAINERS} containers");
        require(pod.container_names().count() <= MOST_CONTAINERS, at, rule)?;
        let mut taken = BTreeSet::from_iter(pod.containers.is_empty().then_some("main"));
        for (key, containers) in [("initContainers", &pod.init_containers), ("containers", &pod.containers)] {
            for (index, spec) in containers.iter().enumerate() {
                let at = at.join(key).join(index);
                container(spec, key == "initContainers", &at)?;
                let rule = format_args!("the pod has another container called `{}`", spec.name);
                require(taken.insert(&spec.name), &at.join("name"), rule)?;
                for (index, mount) in spec.mounts.iter().enumerate() {
                    let at = at.join("mounts").join(index);
                    let Some(usage) = seen.get(mount.name.as_str()) else {
                        return unknown("volume in the pod named", &mount.name, seen.keys(), &at.join("name"));
                    };
                    sub_path(mount.sub_path.as_deref(), is_block(usage), &at)?;
                }
            }
        }
        Ok(())
    }

    fn volume_use(&self, pod: &str, usage: &VolumeUse, is_from_template: bool, at: &Place) -> Checked {
        let VolumeUse { name, claim, inline, ephemeral, .. } = usage;
        let sources = [claim.is_some(), inline.is_some(), ephemeral.is_some(), is_from_template];
        let rule = "a volume comes from one of `claim`, `inline`, `ephemeral` and a claim template";
        require(sources.into_iter().filter(|is_given| *is_given).count() <= 1, at, rule)?;
        let (key, named) = claim.as_ref().map_or(("name", name), |claim| ("claim", claim));
        let rule = "a pod uses claims of its own namespace, by their bare names";
        require(!named.contains('/'), &at.join(key), rule)?;
        match ephemeral {
            Some(template) => {
                label(name, &at.join("name")).and(self.claim_template(pod, template, &at.join("ephemeral")))?
            }
            None if inline.is_some() || is_from_template => object_name(name, &at.join("name"))?,
            None => self.claim(usage.claim_in(pod).as_ref(), &at.join(key)).and(object_name(name, &at.join("name")))?,
        }
        let rule = "this goes with `inline`; a claim names its secrets under `volumes`";
        require(inline.is_some() || usage.node_publish_secret.is_none(), &at.join("nodePublishSecret"), rule)?;
        let rule = "this goes with `inline`; a claim names its driver under `volumes`";
        require(inline.is_some() || usage.driver.is_none(), &at.join("driver"), rule)?;
        self.driver(usage.driver.as_ref(), &at.join("driver"))
    }

    fn claim_template(&self, name: &str, claim: &VolumeSpec, at: &Place) -> Checked {
        let given =
            [("name", claim.name.is_some()), ("handle", claim.handle.is_some()), ("local", claim.local.is_some())];
        for (key, is_given) in given {
            require(!is_given, &at.join(key), format_args!("a claim that is made from a template takes no `{key}`"))?;
        }
        self.claim_spec(name, claim, at)
    }

    /// The pods that may have this name.
    fn pods_named(&self, name: &str) -> impl Iterator<Item = &PodSpec> {
        self.pods.get(name).into_iter().flatten().copied().chain(self.templates.pod(name))
    }

    pub(super) fn pod(&self, name: Option<&String>, place: &Place) -> Checked {
        let Some(name) = name.filter(|name| self.pods_named(name).next().is_none()) else { return Ok(()) };
        unknown("pod", name, self.pods.keys().map(|name| name.to_string()).chain(self.templates.first_pods()), place)
    }

    pub(super) fn earlier_pod(&self, name: &String, place: &Place) -> Checked {
        self.pod(Some(name), place)?;
        let is_created = self.created.contains(name.as_str())
            || names::numbered(name).is_some_and(|(workload, _)| self.workloads.contains_key(workload));
        require(is_created, place, format_args!("the pod `{name}` is created only by a later step"))
    }

    pub(super) fn earlier_workload(&self, name: &String, place: &Place) -> Checked {
        member("workload", Some(name), &self.templates.workloads().collect(), place)?;
        let is_created = self.workloads.contains_key(name.as_str());
        require(is_created, place, format_args!("the workload `{name}` is created only by a later step"))
    }

    pub(super) fn container(&self, pod: &str, container: Option<&String>, at: &Place) -> Checked {
        let names = self.pods_named(pod).flat_map(PodSpec::container_names).collect();
        member(&format!("container in the pod `{pod}` named"), container, &names, &at.join("container"))
    }

    /// Each volume of the pod: its name there, and its claim's.
    fn volumes_of(&self, pod: &str) -> Vec<(&str, Option<String>)> {
        let claim = |usage: &VolumeUse| self.templates.stateful_claim(pod, &usage.name).or_else(|| usage.claim_in(pod));
        self.pods_named(pod).flat_map(|it| &it.volumes).map(|usage| (usage.name.as_str(), claim(usage))).collect()
    }

    /// A pod's volume goes by its name in the pod, or by its claim's. Returns whether it is a raw device.
    pub(super) fn pod_volume(&self, pod: &str, volume: &str, at: &Place) -> Result<bool, super::Mistake> {
        let all = self.volumes_of(pod);
        match all.iter().find(|(name, claim)| *name == volume || claim.as_deref() == Some(volume)) {
            Some((_, claim)) => Ok(claim.as_ref().is_some_and(|claim| self.is_block(claim))),
            None => {
                let (kind, names) = (format!("volume in the pod `{pod}` named"), all.iter().map(|(name, _)| name));
                unknown(&kind, volume, names, &at.join("volume")).map(|()| false)
            }
        }
    }

    pub(super) fn pod_file(&self, pod: &str, volume: &str, at: &Place) -> Checked {
        let rule = format_args!("`{volume}` is a raw block volume, and has no files");
        require(!self.pod_volume(pod, volume, at)?, &at.join("volume"), rule)
    }
}

fn container(spec: &ContainerSpec, is_init: bool, at: &Place) -> Checked {
    label(&spec.name, &at.join("name"))?;
    let rule = "this is for an init container; end another with `exitContainer`";
    require(is_init || spec.runs_for.is_none(), &at.join("runsFor"), rule)?;
    let is_sidecar = is_init && spec.restart_policy == Some(RestartPolicy::Always);
    let rule = "only an init container has a policy of its own, and that is `Always`";
    require(is_sidecar || spec.restart_policy.is_none(), &at.join("restartPolicy"), rule)?;
    require(!is_sidecar || spec.runs_for.is_none(), &at.join("runsFor"), "a sidecar runs as long as its pod")
}
