//! Makes claims and the volumes behind them, and changes them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use csilab_cluster::objects::{
    CsiSource, DataSource, PersistentVolume, PersistentVolumeClaim, ReclaimPolicy, Strings, VolumeAttributesClass,
    VolumeSource,
};
use csilab_cluster::{ApiError, Object};
use csilab_mockdriver::MockDriver;
use csilab_sim::host::{BASE, parent};
use csilab_sim::trace::{Actor, Record};
use parking_lot::Mutex;

use super::catalog::Volume;
use super::{StepFailure, World};
use crate::scenario::{ClassSpec, ExpandClaim, Local, ModifyClaim, Quantity, VolumeSpec};

const DEFAULT_SIZE: Quantity = Quantity(1 << 30);

/// The scenario's description of each claim, by name and by UID.
#[derive(Clone)]
pub(super) struct Specs(Arc<Mutex<BTreeMap<String, Arc<VolumeSpec>>>>);

impl Specs {
    pub fn new(later: BTreeMap<String, Arc<VolumeSpec>>) -> Specs {
        Specs(Arc::new(Mutex::new(later)))
    }

    pub fn get(&self, key: &str) -> Arc<VolumeSpec> {
        self.0.lock().get(key).cloned().unwrap_or_default()
    }
}

impl World {
    pub(super) fn create_claim(&self, name: &str, spec: &VolumeSpec) -> Result<(), StepFailure> {
        let mut source = CsiSource::new(&self.driver_name, spec.handle.clone().unwrap_or_default());
        source.attributes = spec.parameters.clone().unwrap_or_default();
        (source.node_stage_secret, source.node_publish_secret) =
            (spec.node_stage_secret.clone(), spec.node_publish_secret.clone());
        source.provisioner_secret = spec.provisioner_secret.clone();
        source.controller_publish_secret = spec.controller_publish_secret.clone();
        source.controller_expand_secret = spec.controller_expand_secret.clone();
        source.node_expand_secret = spec.node_expand_secret.clone();
        let (size, class) = (spec.size.unwrap_or(DEFAULT_SIZE).bytes(), self.class_of(spec));
        let provisioned = spec.local.is_none() && spec.handle.is_none();

        let mut claim = PersistentVolumeClaim::named(name);
        claim.meta.finalizers.insert(PersistentVolumeClaim::PROTECTION);
        (claim.usage, claim.request, claim.class) = (spec.usage(), size, provisioned.then(|| source.clone()));
        claim.usage.mount_options.extend(class.iter().flat_map(|class| class.mount_options.clone()).flatten());
        claim.storage_class = class.as_ref().map(|class| Arc::new(class.object()));
        (claim.annotations, claim.attributes_class) =
            (spec.annotations.clone().unwrap_or_default(), spec.attributes_class.clone());
        claim.data_source =
            spec.from_snapshot.clone().map(DataSource::Snapshot).or(spec.clone_of.clone().map(DataSource::Claim));
        let uid = self.client.create(claim)?.meta.uid.clone();
        let shared = Arc::new(spec.clone());
        self.claim_specs.0.lock().extend([name, &uid].map(|key| (key.into(), shared.clone())));
        let pv = format!("{}-{uid}", if provisioned { "pvc" } else { "pv" });
        self.sim.alias(&pv, name);
        if provisioned {
            self.note_policy(&pv, class.and_then(|class| class.reclaim_policy));
            return Ok(());
        }

        let mut volume = PersistentVolume::named(&pv);
        (volume.usage, volume.capacity, volume.claim, volume.claim_uid) = (spec.usage(), size, name.into(), uid);
        volume.source = match spec.local {
            Some(kind) => self.make_local(&pv, kind)?,
            None => {
                if let Some(mock) = self.mock.as_ref().filter(|_| self.catalog.volume(&source.handle).is_none()) {
                    mock.add_volume(&source.handle, spec.is_block())?;
                }
                VolumeSource::Csi(source)
            }
        };
        Ok(self.client.create(volume).map(drop)?)
    }

    fn class_of(&self, spec: &VolumeSpec) -> Option<ClassSpec> {
        Some(self.classes.get(spec.class.as_ref()?)?.clone().unwrap_or_default())
    }

    /// Tells the judge that what the driver makes under this name may outlive its object.
    pub(super) fn note_policy(&self, csi_name: &str, policy: Option<ReclaimPolicy>) {
        if let Some(judge) = self.judge.as_ref().filter(|_| policy == Some(ReclaimPolicy::Retain)) {
            judge.note_retained(csi_name);
        }
    }

    pub(super) fn create_attributes_class(&self, name: &str, parameters: &Strings) -> Result<(), ApiError> {
        let mut class = VolumeAttributesClass::named(name);
        class.parameters = parameters.clone();
        self.client.create(class).map(drop)
    }

    /// With the API server's checks.
    pub(super) fn expand_claim(&self, ExpandClaim { name, size }: &ExpandClaim) -> Result<(), StepFailure> {
        let (claim, bytes) = (self.claim_to_change(name)?, size.bytes());
        let class = self.class_of(&self.claim_specs.get(name));
        if bytes > claim.request && class.is_some_and(|class| class.allow_volume_expansion != Some(true)) {
            return Err(StepFailure::because(format!("the class of claim {name} lacks `allowVolumeExpansion: true`")));
        } else if bytes < claim.request && bytes <= claim.status.capacity {
            let capacity = Quantity(claim.status.capacity.unsigned_abs());
            return Err(StepFailure::because(format!(
                "claim {name} has {capacity}, so its request can only be lowered to more than that"
            )));
        }
        Ok(self.client.update(name, |claim: &mut PersistentVolumeClaim| claim.request = bytes)?)
    }

    pub(super) fn modify_claim(&self, ModifyClaim { name, attributes_class }: &ModifyClaim) -> Result<(), StepFailure> {
        if self.claim_to_change(name)?.status.attributes_class.is_some() && attributes_class.is_none() {
            return Err(StepFailure::because(format!(
                "claim {name} has an attributes class, which can only be replaced"
            )));
        }
        Ok(self
            .client
            .update(name, |claim: &mut PersistentVolumeClaim| claim.attributes_class = attributes_class.clone())?)
    }

    fn claim_to_change(&self, name: &str) -> Result<Arc<PersistentVolumeClaim>, StepFailure> {
        self.control_plane.require(Actor::Resizer);
        let claim = Some(self.client.get::<PersistentVolumeClaim>(name)?).filter(|claim| claim.volume.is_some());
        claim.ok_or_else(|| StepFailure::because(format!("claim {name} cannot be changed until it is bound")))
    }

    fn make_local(&self, pv: &str, kind: Local) -> Result<VolumeSource, StepFailure> {
        let host = self.node(None)?.machine.host();
        let path = format!("{BASE}/{}/disks/{pv}", host.name());
        host.mkdir_all(parent(&path))?;
        if kind == Local::Device { host.create_device(&path) } else { host.mkdir(&path) }?;
        Ok(VolumeSource::Local { path, node: host.name().into() })
    }

    /// Enters each PV in the catalog and the trace as it appears.
    pub(super) fn watch_claims(&self) {
        let (sim, catalog, specs, is_mock) =
            (self.sim.clone(), self.catalog.clone(), self.claim_specs.clone(), self.mock.is_some());
        let volumes = self.client.informer::<PersistentVolume>(Duration::ZERO);
        self.client.tasks().spawn(async move {
            loop {
                let watch = volumes.changes().watch();
                let changed = volumes.take_changed().into_iter().filter(|pv| catalog.volume(pv).is_none());
                for volume in changed.filter_map(|pv| volumes.get(&pv)) {
                    let (name, pv) = (volume.claim.clone(), volume.meta.name.clone());
                    let (handle, backing) = match &volume.source {
                        VolumeSource::Csi(csi) => {
                            (Some(csi.handle.clone()), is_mock.then(|| MockDriver::backing_path(&csi.handle)))
                        }
                        VolumeSource::Local { path, .. } => (None, Some(path.clone())),
                    };
                    let (id, spec) = (handle.clone().unwrap_or_else(|| pv.clone()), specs.get(&volume.claim_uid));
                    sim.alias(&id, &name);
                    catalog.add_volume(Volume {
                        id,
                        name: name.clone(),
                        spec_name: pv.clone(),
                        spec,
                        inline_in: None,
                        backing,
                    });
                    sim.trace().record(Record::Volume { name, pv, handle });
                }
                watch.changed().await;
            }
        });
    }
}
