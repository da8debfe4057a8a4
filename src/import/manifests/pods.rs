//! A pod, or a workload's template: its volumes, and its settings that bear on them.

use std::collections::{BTreeMap, BTreeSet};

use csilab_cluster::objects::{VolumeLifecycleMode, VolumeMode};
use itertools::Itertools;
use k8s_openapi::api::core::v1::{self as api, CSIVolumeSource, PersistentVolumeClaim, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::account::Remark;
use super::claims::Claim;
use super::containers::Mountable;
use super::shelf::{Found, Subject};
use super::typed::given;
use super::unit::{Member, Unit};
use super::{Importer, names};
use crate::scenario::{PodSpec, Shorthand, VolumeUse};

#[derive(Clone, Copy)]
pub(super) struct Template<'a> {
    pub subject: Subject<'a>,
    pub meta: Option<&'a ObjectMeta>,
    pub spec: &'a api::PodSpec,
    /// The names of the pods that are made of it.
    pub pods: &'a [String],
    /// Those that a cluster has made of it.
    pub seen: &'a [&'a Found<Pod>],
    /// A StatefulSet's.
    pub claim_templates: &'a [PersistentVolumeClaim],
}

/// The key of a volume that holds only what the kubelet puts there.
fn idle_kind(volume: &api::Volume) -> Option<&'static str> {
    let kinds = [
        ("configMap", volume.config_map.is_some()),
        ("secret", volume.secret.is_some()),
        ("projected", volume.projected.is_some()),
        ("downwardAPI", volume.downward_api.is_some()),
        ("gitRepo", volume.git_repo.is_some()),
        ("emptyDir", volume.empty_dir.is_some()),
        // An `image` is not read, and a volume with no source is an `emptyDir`.
        ("other", *volume == api::Volume { name: volume.name.clone(), ..Default::default() }),
    ];
    kinds.into_iter().find(|(_, is_set)| *is_set).map(|(key, _)| key)
}

impl Template<'_> {
    pub fn bears_on_volumes(&self) -> bool {
        !self.claim_templates.is_empty() || self.spec.volumes.iter().flatten().any(|volume| idle_kind(volume).is_none())
    }

    fn is_device(&self, volume: &str) -> bool {
        let containers = self.spec.init_containers.iter().flatten().chain(&self.spec.containers);
        containers.flat_map(|it| it.volume_devices.iter().flatten()).any(|device| device.name == volume)
    }
}

impl Importer<'_> {
    /// Nothing if none of its volumes can be played, or a scenario cannot say what is wrong with it.
    pub(super) fn unit(&mut self, template: Template<'_>) -> Option<Unit> {
        let (spec, source) = (template.spec, template.subject.source);
        let members = template.pods.iter().map(|name| Member { name: name.clone(), ..Member::default() }).collect();
        let mut unit = Unit::new(template.subject, members);
        let (mut volumes, mut lost) = (self.claim_templates(template, &mut unit), BTreeMap::<_, Vec<&str>>::new());
        let is_overruled =
            |name: &String| template.claim_templates.iter().any(|it| it.metadata.name.as_ref() == Some(name));
        for volume in spec.volumes.iter().flatten().filter(|volume| !is_overruled(&volume.name)) {
            if let Some(kind) = idle_kind(volume) {
                self.account.leave_out(&format!("{kind} volume"));
                continue;
            }
            let label = names::label(&volume.name, names::LONGEST);
            let name = names::fresh(&label, |name| volumes.values().any(|other| other.name == name));
            match self.volume_use(volume, name, template, &mut unit) {
                Ok((usage, is_block)) => {
                    let stays_empty = usage.inline.is_some() && usage.read_only.is_some();
                    volumes.insert(&volume.name, Mountable { name: usage.name.clone(), is_block, stays_empty });
                    unit.pod.volumes.push(Shorthand(usage));
                }
                Err(cause) => lost.entry(cause).or_default().push(&volume.name),
            }
        }
        let rest = if volumes.is_empty() { "; it has no other, so it is left out" } else { "" };
        let lost = lost.iter().map(|(cause, names)| format!("its volume {}: {cause}", names.join(", "))).join("; ");
        if !lost.is_empty() {
            self.account.say(Remark::Unplayed, source, lost + rest);
        }
        if volumes.is_empty() {
            return None;
        }
        if let Err(cause) = self.containers(template, &volumes, &mut unit.pod) {
            self.account.say(Remark::Stuck, source, format!("{cause}; a scenario cannot say that, so it is left out"));
            return None;
        }
        self.note_mounts(&mut unit);
        self.settings(template, &mut unit);
        Some(unit)
    }

    /// Also gives whether it is a block device.
    fn volume_use(
        &mut self,
        volume: &api::Volume,
        name: String,
        template: Template<'_>,
        unit: &mut Unit,
    ) -> Result<(VolumeUse, bool), String> {
        let (subject, mut usage) = (template.subject, VolumeUse::named(&name));
        if let Some(source) = &volume.persistent_volume_claim {
            let mut like = Claim::default();
            like.spec.volume_mode = template.is_device(&volume.name).then_some(VolumeMode::Block);
            let claim = self.claim_named(&names::beside(subject.given, &source.claim_name), subject, &like)?;
            usage.claim = Some(names::bare(&claim).to_owned()).filter(|claim| *claim != name);
            usage.read_only = source.read_only.filter(|is_set| *is_set);
            unit.members.iter_mut().for_each(|member| member.claims.push(claim.clone()));
            Ok((usage, self.claims[&claim].spec.is_block()))
        } else if let Some(source) = volume.ephemeral.as_ref().and_then(|it| it.volume_claim_template.as_ref()) {
            let spec = self.ephemeral(&volume.name, &name, source, template, unit)?;
            let is_block = spec.is_block();
            Ok((VolumeUse { ephemeral: Some(Box::new(spec)), ..usage }, is_block))
        } else if let Some(source) = &volume.csi {
            Ok((self.inline(usage, source, subject)?, false))
        } else {
            let kinds = [
                ("hostPath", volume.host_path.is_some()),
                ("nfs", volume.nfs.is_some()),
                ("iscsi", volume.iscsi.is_some()),
            ];
            let kind = kinds.into_iter().find(|(_, is_set)| *is_set).map_or("in-tree", |(key, _)| key);
            Err(format!("it is of the kind `{kind}`, not CSI"))
        }
    }

    fn inline(
        &mut self,
        mut usage: VolumeUse,
        csi: &CSIVolumeSource,
        subject: Subject<'_>,
    ) -> Result<VolumeUse, String> {
        if !names::is_driver_name(&csi.driver) {
            return Err("it needs a valid `driver`".into());
        }
        self.driver(&csi.driver, subject.source);
        self.account.name_fields(subject.source, &[("csi.fsType", given(&csi.fs_type).is_some())]);
        usage.driver = self.driver_key(&csi.driver);
        usage.inline = Some(self.objects.redactor.map(&csi.volume_attributes.clone().unwrap_or_default()));
        usage.read_only = csi.read_only.filter(|is_set| *is_set);
        if let Some(secret) = csi.node_publish_secret_ref.as_ref().filter(|secret| !secret.name.is_empty()) {
            let name = self.secret(&names::beside(subject.given, &secret.name), subject.source);
            usage.node_publish_secret = Some(names::bare(&name).into());
        }
        Ok(usage)
    }

    fn containers(
        &mut self,
        template: Template<'_>,
        volumes: &BTreeMap<&str, Mountable>,
        pod: &mut PodSpec,
    ) -> Result<(), String> {
        let (inits, mut taken) = (template.spec.init_containers.as_deref().unwrap_or_default(), BTreeSet::new());
        if template.spec.containers.is_empty() {
            return Err("it has no container".into());
        }
        for (index, container) in inits.iter().chain(&template.spec.containers).enumerate() {
            let mut spec = self.container(container, volumes, template)?;
            spec.name = names::fresh(&spec.name, |name| taken.contains(name));
            taken.insert(spec.name.clone());
            spec.restart_policy.take_if(|_| index >= inits.len());
            if index < inits.len() { &mut pod.init_containers } else { &mut pod.containers }.push(spec);
        }
        Ok(())
    }

    /// The kubelet passes over a volume that no container has, so only the others can keep a pod from starting.
    fn note_mounts(&self, unit: &mut Unit) {
        let mounts = unit.pod.init_containers.iter().chain(&unit.pod.containers).flat_map(|it| &it.mounts);
        for name in BTreeSet::from_iter(mounts.map(|mount| &mount.name)) {
            let usage = unit.pod.volume(name);
            if let Some(usage) = usage.filter(|usage| usage.inline.is_some()) {
                let driver = usage.driver.clone().unwrap_or(self.first_driver());
                if !self.drivers[&driver].supports(VolumeLifecycleMode::Ephemeral) {
                    unit.obstacle = Some(format!("the CSIDriver {driver} does not list `Ephemeral`"));
                }
            }
            for (member, number) in unit.members.iter_mut().zip(0..) {
                let of_set = || Some(names::stateful_claim(&unit.name, name, number));
                member.mounted.extend(usage.map_or_else(of_set, |usage| usage.claim_in(&member.name)));
            }
        }
    }
}
