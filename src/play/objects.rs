//! Turns what a scenario says into API objects, and enters them in the catalog.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use csilab_cluster::objects::{
    CsiSource, DataSource, PersistentVolume, PersistentVolumeClaim as Claim, Pod, PodVolume, ReclaimPolicy, Secret,
    Strings, VolumeAttributesClass, VolumeMount, VolumeSnapshot, VolumeSource,
};
use csilab_cluster::{ApiError, Client, Object, SidecarSettings, names};
use csilab_sim::Behaviour;
use csilab_sim::host::{BASE, Hosts, parent};
use csilab_sim::trace::{Actor, Record};

use super::lookout::join;
use super::{Backend, Driver};
use crate::judge::{ClusterView, Judge, StepFailure, Volume};
use crate::scenario::{
    ClassSpec, ExpandClaim, Local, ModifyClaim, PodSpec, Quantity, ScenarioFile, SnapshotSpec, Step, VolumeSpec,
};

pub(super) struct Maker {
    view: Arc<ClusterView>,
    driver: Arc<dyn Driver>,
    judge: Option<Judge>,
    classes: BTreeMap<String, Option<ClassSpec>>,
    provisioner: SidecarSettings,
    snapshotter: SidecarSettings,
    /// Whether a claim without a class is provisioned for a node.
    selects_nodes: bool,
    /// The node of the first pod that uses each claim, if so.
    first_users: BTreeMap<String, String>,
}

impl Maker {
    pub fn new(view: &Arc<ClusterView>, driver: &Arc<dyn Driver>, judge: &Option<Judge>, file: &ScenarioFile) -> Maker {
        // A pod may come before its claim, and must know whether that will be a block volume.
        for step in file.steps.iter().rev() {
            if let Step::CreateClaim(claim) = step {
                view.catalog.add_spec(&[claim.name()], claim);
            }
        }
        let (mut first_users, selects_nodes) =
            (BTreeMap::new(), file.selects_nodes || file.sidecar_flags.is_node_deployment());
        for step in file.steps.iter().rev().filter(|_| selects_nodes) {
            if let Step::CreatePod(pod) = step {
                let node = pod.node.as_deref().unwrap_or(view.nodes[0].name());
                first_users.extend(pod.volumes.iter().map(|usage| (usage.name.clone(), node.to_owned())));
            }
        }
        let [provisioner, snapshotter] =
            [Actor::Provisioner, Actor::Snapshotter].map(|it| file.sidecar_flags.settings(it));
        let (view, driver, judge, classes) = (view.clone(), driver.clone(), judge.clone(), file.classes.clone());
        Maker { view, driver, judge, classes, provisioner, snapshotter, selects_nodes, first_users }
    }

    pub fn secret(&self, name: &str, data: &Strings) -> Secret {
        data.iter().for_each(|(key, value)| self.view.sim().trace().add_keyed_secret(key, value));
        self.judge
            .iter()
            .filter(|_| data.is_empty())
            .for_each(|judge| judge.with(|it| _ = it.empty_secrets.insert(name.into())));
        let mut secret = Secret::named(name);
        secret.data = data.clone();
        secret
    }

    pub async fn create_pod(&self, backend: &impl Backend, spec: &PodSpec, node: &str) -> Result<(), ApiError> {
        let mut pod = Pod::named(&spec.name);
        (pod.node, pod.fs_group) = (node.into(), spec.fs_group);
        for usage in &spec.volumes {
            let mut volume = PodVolume::default();
            volume.read_only = usage.read_only.unwrap_or(false);
            volume.inline = usage.inline.clone().map(|attributes| {
                let mut source = CsiSource::new(self.view.catalog.driver(), "");
                (source.attributes, source.node_publish_secret) = (attributes, usage.node_publish_secret.clone());
                source
            });
            if volume.inline.is_none() && self.view.catalog.spec(&usage.name).is_block() {
                pod.devices.push(usage.name.clone());
            } else {
                let sub_path = usage.sub_path.as_deref().map(|path| join("", path)).filter(|path| !path.is_empty());
                pod.mounts.push(VolumeMount::new(usage.name.clone(), sub_path));
            }
            pod.volumes.insert(usage.name.clone(), volume);
        }
        pod.fs_group_change_policy = spec.fs_group_change_policy.unwrap_or_default();
        pod.restart_policy = spec.restart_policy.unwrap_or_default();
        let pod = backend.create_pod(pod).await?;
        let uid = &pod.meta.uid;
        for (name, _) in pod.volumes.iter().filter(|(_, volume)| volume.inline.is_some()) {
            let id = names::inline_handle(uid, name);
            self.view.sim().alias(&id, name);
            let (name, spec_name, spec, backing) =
                (name.clone(), name.clone(), Arc::default(), self.driver.backing_path(&id));
            self.view.catalog.add_volume(Volume { id, name, spec_name, spec, inline_in: Some(uid.clone()), backing });
        }
        self.view.catalog.add_pod(&pod);
        let record = Record::Pod { name: spec.name.clone(), uid: uid.clone(), node: node.into() };
        self.view.sim().trace().record(record);
        Ok(())
    }

    pub async fn create_snapshot(&self, backend: &impl Backend, spec: &SnapshotSpec) -> Result<(), ApiError> {
        backend.require(Actor::Snapshotter).await;
        let mut snapshot = VolumeSnapshot::named(&spec.name);
        (snapshot.claim, snapshot.deletion_policy) = (spec.volume.clone(), spec.deletion_policy.unwrap_or_default());
        snapshot.parameters = spec.parameters.clone().unwrap_or_default();
        if let Some((namespace, name)) = spec.secret.as_deref().map(names::split) {
            let key = |part| format!("csi.storage.k8s.io/snapshotter-secret-{part}");
            snapshot.parameters.extend([(key("name"), name.into()), (key("namespace"), namespace.into())]);
        }
        let snapshot = backend.create(snapshot).await?;
        let csi_name = self.snapshotter.name_for(&snapshot.meta.uid);
        // Events and findings go by the default name, whatever the driver is told.
        [&csi_name, &snapshot.csi_name()].into_iter().for_each(|id| self.view.sim().alias(id, &spec.name));
        self.note_policy(&csi_name, spec.deletion_policy);
        Ok(())
    }

    pub async fn create_claim(&self, backend: &impl Backend, name: &str, spec: &VolumeSpec) -> Result<(), StepFailure> {
        let mut source = CsiSource::new(self.view.catalog.driver(), spec.handle.clone().unwrap_or_default());
        source.attributes = spec.parameters.clone().unwrap_or_default();
        source.provisioner_secret = spec.provisioner_secret.clone();
        source.controller_publish_secret = spec.controller_publish_secret.clone();
        source.node_stage_secret = spec.node_stage_secret.clone();
        source.node_publish_secret = spec.node_publish_secret.clone();
        source.controller_expand_secret = spec.controller_expand_secret.clone();
        source.node_expand_secret = spec.node_expand_secret.clone();
        let (size, class) = (spec.request().bytes(), self.class_of(spec));
        let provisioned = spec.local.is_none() && spec.handle.is_none();

        let mut claim = Claim::named(name);
        claim.meta.finalizers.insert(Claim::PROTECTION);
        (claim.usage, claim.request, claim.class) = (spec.usage(), size, provisioned.then(|| source.clone()));
        claim.usage.mount_options.extend(class.iter().flat_map(|class| class.mount_options.clone()).flatten());
        claim.storage_class = class.as_ref().map(|class| Arc::new(class.object()));
        (claim.annotations, claim.attributes_class) =
            (spec.annotations.clone().unwrap_or_default(), spec.attributes_class.clone());
        claim.data_source =
            spec.from_snapshot.clone().map(DataSource::Snapshot).or(spec.clone_of.clone().map(DataSource::Claim));
        // Such drivers come with a class that waits for the pod, and a claim without a class stands for one of those.
        if provisioned && class.is_none() && self.selects_nodes {
            claim.selected_node = Some(self.first_users.get(name).map_or(self.view.nodes[0].name(), |it| it).into());
        }
        let uid = backend.create(claim).await?.meta.uid.clone();
        self.view.catalog.add_spec(&[name, &uid], spec);
        let pv = if provisioned { self.provisioner.name_for(&uid) } else { format!("pv-{uid}") };
        self.view.sim().alias(&pv, name);
        if provisioned {
            self.note_policy(&pv, class.and_then(|class| class.reclaim_policy));
            return Ok(());
        }

        let mut volume = PersistentVolume::named(&pv);
        (volume.usage, volume.capacity, volume.claim, volume.claim_uid) = (spec.usage(), size, name.into(), uid);
        if spec.local.is_none() && self.view.catalog.volume(&source.handle).is_none() {
            self.driver.add_volume(&source.handle, spec.is_block())?;
        }
        volume.source =
            spec.local.map_or(Ok(VolumeSource::Csi(source)), |kind| make_local(backend.hosts(), &pv, kind))?;
        Ok(backend.create(volume).await.map(drop)?)
    }

    fn class_of(&self, spec: &VolumeSpec) -> Option<ClassSpec> {
        Some(self.classes.get(spec.class.as_ref()?)?.clone().unwrap_or_default())
    }

    /// Tells the judge that what the driver makes under this name may outlive its object.
    fn note_policy(&self, csi_name: &str, policy: Option<ReclaimPolicy>) {
        if let Some(judge) = self.judge.as_ref().filter(|_| policy == Some(ReclaimPolicy::Retain)) {
            judge.with(|checker| checker.note_retained(csi_name));
        }
    }

    pub fn attributes_class(name: &str, parameters: &Strings) -> VolumeAttributesClass {
        let mut class = VolumeAttributesClass::named(name);
        class.parameters = parameters.clone();
        class
    }

    /// With the API server's checks.
    pub async fn expand_claim(&self, backend: &impl Backend, change: &ExpandClaim) -> Result<(), StepFailure> {
        let (name, bytes) = (&change.name, change.size.bytes());
        let claim = self.claim_to_change(backend, name).await?;
        let class = self.class_of(&self.view.catalog.spec(name));
        if bytes > claim.request && class.is_some_and(|class| class.allow_volume_expansion != Some(true)) {
            return Err(StepFailure::because(format!("the class of claim {name} lacks `allowVolumeExpansion: true`")));
        } else if bytes < claim.request && !self.view.sim().behaves(Behaviour::ExpansionRecovery) {
            let since = Behaviour::ExpansionRecovery.since();
            return Err(StepFailure::because(format!("the request of claim {name} cannot be lowered before {since}")));
        } else if bytes < claim.request && bytes <= claim.status.capacity {
            let capacity = Quantity(claim.status.capacity.unsigned_abs());
            let rule = format!("claim {name} has {capacity}, so its request can only be lowered to more than that");
            return Err(StepFailure::because(rule));
        }
        Ok(backend.update(name, |claim: &mut Claim| claim.request = bytes).await?)
    }

    pub async fn modify_claim(&self, backend: &impl Backend, change: &ModifyClaim) -> Result<(), StepFailure> {
        let (name, class) = (&change.name, change.attributes_class.clone());
        if self.claim_to_change(backend, name).await?.status.attributes_class.is_some() && class.is_none() {
            let rule = format!("claim {name} has an attributes class, which can only be replaced");
            return Err(StepFailure::because(rule));
        }
        Ok(backend.update(name, |claim: &mut Claim| claim.attributes_class = class).await?)
    }

    async fn claim_to_change(&self, backend: &impl Backend, name: &str) -> Result<Arc<Claim>, StepFailure> {
        backend.require(Actor::Resizer).await;
        let claim = Some(self.view.get::<Claim>(name)?).filter(|claim| claim.volume.is_some());
        claim.ok_or_else(|| StepFailure::because(format!("claim {name} cannot be changed until it is bound")))
    }
}

/// On the first node.
fn make_local(hosts: &Hosts, pv: &str, kind: Local) -> Result<VolumeSource, StepFailure> {
    let host = hosts.nodes().next().expect("a scenario has a node");
    let path = format!("{BASE}/{}/disks/{pv}", host.name());
    host.mkdir_all(parent(&path))?;
    if kind == Local::Device { host.create_device(&path) } else { host.mkdir(&path) }?;
    Ok(VolumeSource::Local { path, node: host.name().into() })
}

/// Enters each PV in the catalog and the trace as it appears.
pub(super) fn watch_volumes(objects: &Client, view: &Arc<ClusterView>, driver: &Arc<dyn Driver>) {
    let (view, driver, volumes) = (view.clone(), driver.clone(), objects.informer::<PersistentVolume>(Duration::ZERO));
    objects.tasks().spawn(async move {
        loop {
            let watch = volumes.changes().watch();
            let changed = volumes.take_changed().into_iter().filter(|pv| view.catalog.volume(pv).is_none());
            for volume in changed.filter_map(|pv| volumes.get(&pv)) {
                let (name, pv) = (volume.claim.clone(), volume.meta.name.clone());
                let (handle, backing) = match &volume.source {
                    VolumeSource::Csi(csi) => (Some(csi.handle.clone()), driver.backing_path(&csi.handle)),
                    VolumeSource::Local { path, .. } => (None, Some(path.clone())),
                };
                let (id, spec) = (handle.clone().unwrap_or_else(|| pv.clone()), view.catalog.spec(&volume.claim_uid));
                view.sim().alias(&id, &name);
                let entry = Volume { id, name: name.clone(), spec_name: pv.clone(), spec, inline_in: None, backing };
                view.catalog.add_volume(entry);
                view.sim().trace().record(Record::Volume { name, pv, handle });
            }
            watch.changed().await;
        }
    });
}
