//! Pods and workloads.

use std::collections::BTreeMap;
use std::sync::Arc;

use csilab_cluster::objects::{
    CsiSource, Deployment, Node, Pod, PodContainer, PodVolume, Replicas, StatefulSet, VolumeMount, Workload,
};
use csilab_cluster::{ApiError, names};
use csilab_sim::trace::Record;

use super::Maker;
use crate::judge::{StepFailure, Volume};
use crate::play::Backend;
use crate::play::lookout::join;
use crate::scenario::{ContainerSpec, DeploymentSpec, MountSpec, PodSpec, StatefulSetSpec, VolumeSpec, VolumeUse};

/// What admission gives every pod that has no toleration of its own.
const DEFAULT_TOLERATION_SECONDS: u32 = 300;

type ClaimTemplates = BTreeMap<String, VolumeSpec>;

impl Maker {
    /// `node` is not for a pod that the scheduler places.
    pub async fn create_pod(&self, backend: &impl Backend, spec: &PodSpec, node: &str) -> Result<(), ApiError> {
        let is_scheduled = spec.scheduled == Some(true);
        let mut pod = self.template(&spec.name, spec, &ClaimTemplates::new(), is_scheduled).instance(&spec.name);
        if !is_scheduled {
            pod.node = node.into();
        }
        self.note_pod(&backend.create_pod(pod).await?);
        Ok(())
    }

    /// Enters a pod in the catalog and the trace, once it has a node.
    pub(super) fn note_pod(&self, pod: &Arc<Pod>) {
        let (catalog, uid) = (&self.view.catalog, &pod.meta.uid);
        if pod.node.is_empty() || catalog.pod_by_uid(uid).is_some() {
            return;
        }
        for (name, source) in pod.volumes.iter().filter_map(|(name, volume)| Some((name, volume.inline.as_ref()?))) {
            let (id, driver) = (names::inline_handle(uid, name), catalog.driver_number(&source.driver));
            self.view.sim().alias(&id, name);
            let (name, spec_name, backing) =
                (name.clone(), name.clone(), self.providers[driver].driver.backing_path(&id));
            let (spec, inline_in) = (Arc::default(), Some(uid.clone()));
            catalog.add_volume(Volume { id, name, spec_name, spec, driver, inline_in, backing });
        }
        catalog.add_pod(pod);
        self.view.sim().trace().record(Record::Pod {
            name: pod.meta.name.clone(),
            uid: uid.clone(),
            node: pod.node.clone(),
        });
    }

    /// `name` is the pod's or its workload's.
    fn template(&self, name: &str, spec: &PodSpec, claims: &ClaimTemplates, is_scheduled: bool) -> Pod {
        let mut pod = Pod::default();
        pod.volumes = spec.volumes.iter().map(|usage| (usage.name.clone(), self.pod_volume(name, usage))).collect();
        let is_block = |usage: &VolumeUse| match usage.ephemeral.as_deref().or(claims.get(&usage.name)) {
            Some(template) => template.is_block(),
            None => usage.claim_in(name).is_some_and(|claim| self.spec_of(&claim).is_block()),
        };
        let add_mount = |container: &mut PodContainer, mount: &MountSpec| {
            if spec.volume(&mount.name).is_some_and(is_block) {
                return container.devices.push(mount.name.clone());
            }
            let sub_path = mount.sub_path.as_deref().map(|path| join("", path)).filter(|path| !path.is_empty());
            let mut added = VolumeMount::new(mount.name.clone(), sub_path);
            added.read_only = mount.read_only == Some(true);
            container.mounts.push(added);
        };
        let container = |spec: &ContainerSpec, is_init: bool| {
            let mut container = PodContainer::named(&spec.name);
            spec.mounts.iter().for_each(|mount| add_mount(&mut container, mount));
            container.ignores_sigterm = spec.ignores_sigterm == Some(true);
            container.runs_for =
                (is_init && spec.restart_policy.is_none()).then(|| spec.runs_for.unwrap_or_default().0);
            container
        };
        pod.init_containers = spec.init_containers.iter().map(|spec| container(spec, true)).collect();
        pod.containers = spec.containers.iter().map(|spec| container(spec, false)).collect();
        let mut main = PodContainer::default();
        for usage in spec.volumes.iter().filter(|_| spec.containers.is_empty()) {
            add_mount(
                &mut main,
                &MountSpec { name: usage.name.clone(), sub_path: usage.sub_path.clone(), read_only: None },
            );
        }
        (pod.mounts, pod.devices, pod.fs_group) = (main.mounts, main.devices, spec.fs_group);
        pod.fs_group_change_policy = spec.fs_group_change_policy.unwrap_or_default();
        pod.restart_policy = spec.restart_policy.unwrap_or_default();
        pod.termination_grace_period_seconds = spec.termination_grace_period_seconds;
        pod.toleration_seconds = spec.toleration_seconds.or(is_scheduled.then_some(DEFAULT_TOLERATION_SECONDS));
        (pod.is_scheduled, pod.awaits_scheduler) = (is_scheduled, is_scheduled);
        pod.node_selector = spec.node_selector.clone().unwrap_or_default();
        pod.node_selector.extend(spec.node.clone().filter(|_| is_scheduled).map(|node| (Node::HOSTNAME.into(), node)));
        pod
    }

    fn pod_volume(&self, pod: &str, usage: &VolumeUse) -> PodVolume {
        let mut volume = PodVolume::default();
        volume.read_only = usage.read_only.unwrap_or(false);
        volume.claim = usage.claim_in(pod).filter(|claim| *claim != usage.name);
        volume.ephemeral =
            usage.ephemeral.as_ref().map(|spec| Arc::new(self.claim(&names::ephemeral_claim(pod, &usage.name), spec)));
        volume.inline = usage.inline.clone().map(|attributes| {
            let mut source =
                CsiSource::new(&*self.view.catalog.driver(self.drivers.number(usage.driver.as_deref())), "");
            // The reference has no namespace, and so neither need the scenario's.
            let secret = |name: &String| if name.contains('/') { name.clone() } else { names::beside(pod, name) };
            (source.attributes, source.node_publish_secret) =
                (attributes, usage.node_publish_secret.as_ref().map(secret));
            source
        });
        volume
    }

    fn workload<W: Workload>(&self, name: &str, count: Option<u32>, pod: &PodSpec, claims: &ClaimTemplates) -> W {
        let mut workload = W::named(name);
        let replicas = workload.replicas_mut();
        (replicas.count, replicas.template) = (count.unwrap_or(1), self.template(name, pod, claims, true));
        workload
    }

    pub fn stateful_set(&self, spec: &StatefulSetSpec) -> StatefulSet {
        let claims = &spec.volume_claim_templates;
        let mut set: StatefulSet = self.workload(&spec.name, spec.replicas, &spec.pod(), claims);
        set.claim_templates = claims.iter().map(|(name, claim)| (name.clone(), self.claim(name, claim))).collect();
        set.pod_management_policy = spec.pod_management_policy.unwrap_or_default();
        set.when_deleted = spec.when_deleted.unwrap_or(set.when_deleted);
        set.when_scaled = spec.when_scaled.unwrap_or(set.when_scaled);
        set
    }

    pub fn deployment(&self, spec: &DeploymentSpec) -> Deployment {
        let mut it: Deployment = self.workload(&spec.name, spec.replicas, &spec.template, &ClaimTemplates::new());
        (it.strategy, it.max_surge, it.max_unavailable) =
            (spec.strategy.unwrap_or_default(), spec.max_surge, spec.max_unavailable);
        it
    }

    pub async fn change_workload(
        &self,
        backend: &impl Backend,
        name: &str,
        change: impl FnOnce(&mut Replicas),
    ) -> Result<(), StepFailure> {
        if self.view.get::<StatefulSet>(name).is_ok() {
            Ok(backend.update(name, |set: &mut StatefulSet| change(&mut set.replicas)).await?)
        } else if self.view.get::<Deployment>(name).is_ok() {
            Ok(backend.update(name, |it: &mut Deployment| change(&mut it.replicas)).await?)
        } else {
            Err(StepFailure::because(format!("the workload {name} has been deleted")))
        }
    }

    /// The garbage collector deletes its pods.
    pub async fn delete_workload(&self, backend: &impl Backend, name: &str) {
        backend.delete::<StatefulSet>(name).await;
        backend.delete::<Deployment>(name).await;
    }

    pub async fn delete_workloads(&self, backend: &impl Backend) {
        let names: Vec<String> = self.templates.lock().workloads().map(String::from).collect();
        for name in names {
            self.delete_workload(backend, &name).await;
        }
    }
}
