//! Claims, existing volumes and snapshots.

use std::sync::Arc;

use csilab_cluster::objects::{
    CsiSource, DataSource, PersistentVolume, PersistentVolumeClaim as Claim, ReclaimPolicy, Strings,
    VolumeAttributesClass, VolumeSnapshot, VolumeSource,
};
use csilab_cluster::{ApiError, Object, names};
use csilab_sim::Behaviour;
use csilab_sim::host::{BASE, Hosts, parent};
use csilab_sim::trace::Actor;

use super::Maker;
use crate::judge::StepFailure;
use crate::play::Backend;
use crate::scenario::{ClassSpec, ExpandClaim, Local, ModifyClaim, Quantity, SnapshotSpec, VolumeSpec};

impl Maker {
    /// What the scenario says of a claim, which need not exist yet.
    pub(super) fn spec_of(&self, claim: &str) -> Arc<VolumeSpec> {
        let template = || self.templates.lock().claim(claim).cloned().map(Arc::new);
        let catalog = &self.view.catalog;
        (!catalog.has_spec(claim)).then(template).flatten().unwrap_or_else(|| catalog.spec(claim))
    }

    pub async fn create_snapshot(&self, backend: &impl Backend, spec: &SnapshotSpec) -> Result<(), ApiError> {
        let driver = self.drivers.of_claim(&self.spec_of(&spec.volume));
        backend.require(driver, Actor::Snapshotter).await;
        let class = spec.class.as_ref().and_then(|name| self.snapshot_classes.get(name)?.clone()).unwrap_or_default();
        let (mut snapshot, policy) =
            (VolumeSnapshot::named(&spec.name), spec.deletion_policy.or(class.deletion_policy));
        (snapshot.claim, snapshot.deletion_policy) = (spec.volume.clone(), policy.unwrap_or_default());
        snapshot.driver = self.view.catalog.driver(driver).to_string();
        snapshot.parameters = [class.parameters, spec.parameters.clone()].into_iter().flatten().flatten().collect();
        if let Some((namespace, name)) = spec.secret.as_deref().map(names::split) {
            let key = |part| format!("csi.storage.k8s.io/snapshotter-secret-{part}");
            snapshot.parameters.extend([(key("name"), name.into()), (key("namespace"), namespace.into())]);
        }
        let snapshot = backend.create(snapshot).await?;
        let csi_name = self.providers[driver].snapshotter.name_for(&snapshot.meta.uid);
        // Events and findings go by the default name, whatever the driver is told.
        [&csi_name, &snapshot.csi_name()].into_iter().for_each(|id| self.view.sim().alias(id, &spec.name));
        self.note_policy(&csi_name, policy);
        Ok(())
    }

    fn source(&self, spec: &VolumeSpec) -> CsiSource {
        let driver = self.view.catalog.driver(self.drivers.of_claim(spec));
        let mut source = CsiSource::new(&*driver, spec.handle.clone().unwrap_or_default());
        source.attributes = spec.parameters.clone().unwrap_or_default();
        source.provisioner_secret = spec.provisioner_secret.clone();
        source.controller_publish_secret = spec.controller_publish_secret.clone();
        source.node_stage_secret = spec.node_stage_secret.clone();
        source.node_publish_secret = spec.node_publish_secret.clone();
        source.controller_expand_secret = spec.controller_expand_secret.clone();
        source.node_expand_secret = spec.node_expand_secret.clone();
        source
    }

    pub(super) fn claim(&self, name: &str, spec: &VolumeSpec) -> Claim {
        let (mut claim, class) = (Claim::named(name), self.class_of(spec));
        claim.meta.finalizers.insert(Claim::PROTECTION);
        (claim.usage, claim.request) = (spec.usage(), spec.request().bytes());
        claim.class = (spec.local.is_none() && spec.handle.is_none()).then(|| self.source(spec));
        claim.usage.mount_options.extend(class.iter().flat_map(|class| class.mount_options.clone()).flatten());
        claim.storage_class = class.as_ref().map(|class| Arc::new(class.object()));
        (claim.annotations, claim.attributes_class) =
            (spec.annotations.clone().unwrap_or_default(), spec.attributes_class.clone());
        claim.data_source =
            spec.from_snapshot.clone().map(DataSource::Snapshot).or(spec.clone_of.clone().map(DataSource::Claim));
        // Such drivers come with a class that waits for the pod, and a claim without a class stands for one of those.
        if claim.class.is_some() && class.is_none() && self.providers[self.drivers.of_claim(spec)].selects_nodes {
            claim.selected_node = Some(self.first_users.get(name).map_or(self.view.nodes[0].name(), |it| it).into());
        }
        claim
    }

    /// Enters a new claim in the catalog, and returns the name of its PV.
    pub(super) fn note_claim(&self, claim: &Claim, spec: &VolumeSpec) -> String {
        let (name, uid) = (&claim.meta.name, &claim.meta.uid);
        self.view.catalog.add_spec(&[name, uid], spec);
        let provisioner = &self.providers[self.drivers.of_claim(spec)].provisioner;
        let pv = if claim.class.is_some() { provisioner.name_for(uid) } else { format!("pv-{uid}") };
        self.view.sim().alias(&pv, name);
        self.note_policy(&pv, self.class_of(spec).and_then(|class| class.reclaim_policy));
        pv
    }

    pub async fn create_claim(&self, backend: &impl Backend, name: &str, spec: &VolumeSpec) -> Result<(), StepFailure> {
        let claim = backend.create(self.claim(name, spec)).await?;
        let pv = self.note_claim(&claim, spec);
        if claim.class.is_some() {
            return Ok(());
        }
        let (mut volume, source) = (PersistentVolume::named(&pv), self.source(spec));
        (volume.usage, volume.capacity) = (spec.usage(), claim.request);
        (volume.claim, volume.claim_uid) = (name.into(), claim.meta.uid.clone());
        volume.node_affinity = spec.node_affinity.clone().unwrap_or_default();
        if spec.local.is_none() && self.view.catalog.volume(&source.handle).is_none() {
            self.providers[self.drivers.of_claim(spec)].driver.add_volume(&source.handle, spec)?;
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
        backend.require(self.drivers.of_claim(&self.spec_of(name)), Actor::Resizer).await;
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
