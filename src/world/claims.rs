//! Makes claims and the volumes behind them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use csilab_cluster::Object;
use csilab_cluster::objects::{CsiSource, PersistentVolume, PersistentVolumeClaim, VolumeSource};
use csilab_mockdriver::MockDriver;
use csilab_sim::host::{BASE, parent};
use csilab_sim::trace::Record;
use parking_lot::Mutex;

use super::catalog::Volume;
use super::{StepFailure, World};
use crate::scenario::{Local, VolumeSpec};

const SIZE: i64 = 1 << 30;

/// The scenario's description of each claim, by name and by UID.
#[derive(Clone)]
pub(super) struct Specs(Arc<Mutex<BTreeMap<String, VolumeSpec>>>);

impl Specs {
    pub fn new(later: BTreeMap<String, VolumeSpec>) -> Specs {
        Specs(Arc::new(Mutex::new(later)))
    }

    pub fn get(&self, key: &str) -> VolumeSpec {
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
        let provisioned = spec.local.is_none() && spec.handle.is_none();

        let mut claim = PersistentVolumeClaim::named(name);
        claim.meta.finalizers.insert(PersistentVolumeClaim::PROTECTION);
        (claim.usage, claim.request, claim.class) = (spec.usage(), SIZE, provisioned.then(|| source.clone()));
        let uid = self.client.create(claim)?.meta.uid.clone();
        self.claim_specs.0.lock().extend([name, &uid].map(|key| (key.into(), spec.clone())));
        let pv = format!("{}-{uid}", if provisioned { "pvc" } else { "pv" });
        self.sim.alias(&pv, name);
        if provisioned {
            return Ok(());
        }

        let mut volume = PersistentVolume::named(&pv);
        (volume.usage, volume.capacity, volume.claim, volume.claim_uid) = (spec.usage(), SIZE, name.into(), uid);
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
