//! PersistentVolumes: static ones, local ones, and what is kept of those that were provisioned.

use csilab_cluster::objects::{ReclaimPolicy, VolumeMode};
use itertools::Itertools;
use k8s_openapi::api::core::v1::{PersistentVolumeClaimSpec, PersistentVolumeSpec, VolumeResourceRequirements};

use super::account::Remark;
use super::binding::{Request, Volume, capacity, claimant, class_of_volume};
use super::claims::Claim;
use super::reach::{Reach, other_keys};
use super::shelf::Subject;
use super::typed::{given, word};
use super::{Importer, drivers, names};
use crate::scenario::Local;

fn reach_of(spec: &PersistentVolumeSpec) -> Reach {
    Reach::of_selector(spec.node_affinity.as_ref().and_then(|affinity| affinity.required.as_ref()))
}

/// The key of the in-tree plugin that serves it.
fn plugin(spec: &PersistentVolumeSpec) -> &'static str {
    let plugins = [
        ("hostPath", spec.host_path.is_some()),
        ("nfs", spec.nfs.is_some()),
        ("iscsi", spec.iscsi.is_some()),
        ("fc", spec.fc.is_some()),
        ("flexVolume", spec.flex_volume.is_some()),
    ];
    plugins.into_iter().find(|(_, is_set)| *is_set).map_or("in-tree", |(key, _)| key)
}

impl<'a> Importer<'a> {
    /// Binds a claim to a volume that exists already. The kubelet goes by the volume's modes.
    pub(super) fn existing(&mut self, mut claim: Claim, volume: &Volume) -> Result<Claim, String> {
        let (spec, source, redactor) =
            (volume.spec.clone().unwrap_or_default(), &volume.source, &self.objects.redactor);
        if claim.comment != *source {
            claim.comment += &format!(", bound to {source}");
        }
        claim.reach = reach_of(&spec);
        claim.spec.size = capacity(volume).or(claim.spec.size);
        claim.spec.volume_mode = word(spec.volume_mode.as_ref()).filter(|mode| *mode == VolumeMode::Block);
        claim.spec.mount_options = redactor.list(&spec.mount_options);
        let csi = match (&spec.local, &spec.csi) {
            (Some(local), _) => {
                let is_device = claim.spec.is_block() || local.path.starts_with("/dev/");
                claim.spec.local = Some(if is_device { Local::Device } else { Local::Directory });
                claim.spec.fs_type = given(&local.fs_type).cloned();
                None
            }
            (_, Some(csi)) if names::is_driver_name(&csi.driver) && !csi.volume_handle.is_empty() => Some(csi),
            (_, Some(_)) => {
                return Err(format!("its PersistentVolume {} needs a valid driver and a handle", volume.given));
            }
            _ => {
                return Err(format!(
                    "its PersistentVolume {} is of the kind `{}`, not CSI",
                    volume.given,
                    plugin(&spec)
                ));
            }
        };
        if spec.access_modes.is_some() {
            claim.spec.access_mode = self.access_mode(&spec.access_modes, source);
        }
        let fields = [
            ("csi.readOnly", csi.is_some_and(|csi| csi.read_only == Some(true))),
            ("volumeAttributesClassName", given(&spec.volume_attributes_class_name).is_some()),
        ];
        self.account.name_fields(source, &fields);
        if let Some(policy) = given(&spec.persistent_volume_reclaim_policy).filter(|policy| *policy != "Retain") {
            self.account.say(
                Remark::Unplayed,
                source,
                format!("its policy `{policy}`, for a static volume is always kept"),
            );
        }
        let keys = other_keys(None, spec.node_affinity.as_ref().and_then(|affinity| affinity.required.as_ref()));
        if !keys.is_empty() {
            self.account.say(Remark::Unplayed, source, format!("{} in its `nodeAffinity`", keys.iter().join(", ")));
        }
        let Some(csi) = csi else { return Ok(claim) };
        self.give_handle(&mut claim, &csi.driver, &csi.volume_handle, source);
        self.driver(&csi.driver, source).has_topology |= claim.reach.zones.is_some();
        claim.spec.node_affinity = claim.reach.terms(&csi.driver);
        claim.spec.fs_type = given(&csi.fs_type).cloned();
        claim.spec.parameters = csi.volume_attributes.as_ref().filter(|it| !it.is_empty()).map(|it| redactor.map(it));
        claim.spec.controller_publish_secret = self.secret_at(&csi.controller_publish_secret_ref, source);
        claim.spec.node_stage_secret = self.secret_at(&csi.node_stage_secret_ref, source);
        claim.spec.node_publish_secret = self.secret_at(&csi.node_publish_secret_ref, source);
        claim.spec.controller_expand_secret = self.secret_at(&csi.controller_expand_secret_ref, source);
        claim.spec.node_expand_secret = self.secret_at(&csi.node_expand_secret_ref, source);
        Ok(claim)
    }

    /// Two volumes get one handle only if they had one, even where a secret in it has been masked.
    fn give_handle(&mut self, claim: &mut Claim, driver: &str, handle: &str, user: &str) {
        let (shown, own) = (self.objects.redactor.text(handle), (driver.to_owned(), handle.to_owned()));
        let mut candidates = [shown.clone()].into_iter().chain((2..).map(|number| format!("{shown}-{number}")));
        claim.spec.handle = candidates.find(|it| *self.handles.entry(it.clone()).or_insert(own.clone()) == own);
        (claim.spec.driver, claim.driver) = (self.driver_key(driver), Some(driver.into()));
        self.driver(driver, user);
    }

    /// For a claim that wants a static volume which is not among the manifests. Without a provisioner it is local.
    pub(super) fn without_its_volume(
        &mut self,
        mut claim: Claim,
        subject: Subject<'_>,
        volume: Option<&String>,
        provisioner: Option<&str>,
    ) -> Result<Claim, String> {
        let kind = match provisioner {
            Some(name) => {
                let driver = drivers::behind(name).ok_or(format!("its provisioner `{name}` is no CSI driver"))?;
                let handle = volume.cloned().unwrap_or(subject.name.replace('/', "."));
                self.give_handle(&mut claim, driver, &handle, subject.source);
                format!("a static one of {driver}")
            }
            None => {
                claim.spec.local = Some(if claim.spec.is_block() { Local::Device } else { Local::Directory });
                "a local one".into()
            }
        };
        self.account.say(
            Remark::Assumed,
            subject.source,
            format!("no PersistentVolume here fits it, so {kind} is made up"),
        );
        Ok(claim)
    }

    /// A volume that was provisioned is provisioned anew, and shows what its class leaves open.
    pub(super) fn take_after(&mut self, claim: &mut Claim, volume: &Volume) {
        let spec = volume.spec.clone().unwrap_or_default();
        let class = claim.spec.class.as_ref().and_then(|name| self.classes.get(name)).map(|class| &class.spec);
        let mut keys =
            class.iter().flat_map(|class| class.parameters.iter().flatten()).map(|(key, _)| key.to_lowercase());
        if !keys.any(|key| key.ends_with("fstype")) && !claim.spec.is_block() {
            claim.spec.fs_type = spec.csi.as_ref().and_then(|csi| given(&csi.fs_type)).cloned();
        }
        let policy = class.and_then(|class| class.reclaim_policy).unwrap_or_default();
        if word::<ReclaimPolicy>(spec.persistent_volume_reclaim_policy.as_ref()).is_some_and(|own| own != policy) {
            self.account.say(Remark::Unplayed, &volume.source, "its reclaim policy, which is not its class's");
        }
        if let Some(size) = capacity(volume).filter(|size| size.0 < claim.spec.request().0) {
            self.account.say(
                Remark::Unplayed,
                &claim.comment,
                format!("its expansion from {size}, which is under way"),
            );
        }
        claim.comment += &format!(", provisioned anew in place of {}", volume.source);
        claim.was_in = reach_of(&spec);
        if let Some(driver) = claim.driver.as_ref().filter(|_| claim.was_in.zones.is_some()) {
            self.driver(driver, &volume.source).has_topology = true;
        }
    }

    /// Makes up the claim of a volume that has none, since a scenario's volume is a claim.
    pub(super) fn claim_for(&mut self, volume: &'a Volume, name: &str) -> Result<String, String> {
        let own = volume.spec.clone().unwrap_or_default();
        let spec = PersistentVolumeClaimSpec {
            access_modes: own.access_modes,
            resources: Some(VolumeResourceRequirements { requests: own.capacity, limits: None }),
            storage_class_name: Some(class_of_volume(volume).into()),
            volume_mode: own.volume_mode,
            ..Default::default()
        };
        let given = claimant(volume).unwrap_or(name.into());
        let subject = Subject { name, given: &given, ..volume.subject() };
        self.binder.take(name, volume);
        self.add_claim(subject, |this| {
            let claim = this.translate(Request { subject, meta: None, spec: &spec }, Some(volume))?;
            this.account.say(Remark::Assumed, &volume.source, format!("it has no claim here, and gets {name}"));
            Ok(claim)
        })
    }
}
