//! Claims, and those of them that a provisioner serves.

use csilab_cluster::objects::{AccessMode, Strings, VolumeLifecycleMode, VolumeMode};
use k8s_openapi::api::core::v1::PersistentVolumeClaim;

use super::account::Remark;
use super::binding::{Request, Volume, claimant, is_provisioned, is_released};
use super::classes::{Class, NO_PROVISIONER};
use super::drivers::{self, PROVISIONER_ANNOTATIONS};
use super::reach::Reach;
use super::redact::RESERVED;
use super::shelf::{Found, Subject, nearest};
use super::typed::{given, word};
use super::{Importer, names};
use crate::scenario::VolumeSpec;

/// A clone of a clone of a clone: each link takes some of the stack.
const LONGEST_CHAIN: usize = 50;

#[derive(Clone, Default)]
pub(super) struct Claim {
    pub spec: VolumeSpec,
    pub comment: String,
    /// A local volume has none.
    pub driver: Option<String>,
    /// Whether it is bound only once a pod wants it.
    pub waits: bool,
    pub reach: Reach,
    /// Where its volume was, in the cluster that it comes from.
    pub was_in: Reach,
    /// Why it is never bound.
    pub obstacle: Option<String>,
    /// The pod or workload whose template makes it.
    pub maker: Option<String>,
}

impl Claim {
    pub fn is_provisioned(&self) -> bool {
        self.spec.handle.is_none() && self.spec.local.is_none()
    }
}

impl<'a> Importer<'a> {
    /// Adds it to the scenario, and gives its name there. The error says why it cannot be played.
    pub(super) fn claim(&mut self, found: &'a Found<PersistentVolumeClaim>) -> Result<String, String> {
        if let Some(name) = self.adopted.get(&found.name).filter(|name| self.claims.contains_key(*name)) {
            return Ok(name.clone());
        }
        let volume = self.binder.volume_of(&found.name);
        self.add_claim(found.subject(), |this| this.translate(Request::of(found), volume))
    }

    pub(super) fn add_claim(
        &mut self,
        subject: Subject<'_>,
        make: impl FnOnce(&mut Self) -> Result<Claim, String>,
    ) -> Result<String, String> {
        let name = subject.name.to_owned();
        if let Some(cause) = self.unplayable.get(&name) {
            return Err(cause.clone());
        } else if self.claims.contains_key(&name) {
            return Ok(name);
        } else if self.chain.contains(&name) || self.chain.len() >= LONGEST_CHAIN {
            return Err(format!("its sources form a circle, or a chain of more than {LONGEST_CHAIN}"));
        }
        self.chain.push(name.clone());
        let made = make(self);
        self.chain.pop();
        match made {
            Ok(claim) => _ = self.claims.insert(name.clone(), claim),
            Err(cause) => {
                self.account.say(Remark::Unplayed, subject.source, &cause);
                self.unplayable.insert(name, cause.clone());
                return Err(cause);
            }
        }
        Ok(name)
    }

    /// Whether the manifests have it, or what makes it.
    pub(super) fn knows_claim(&self, given: &str) -> bool {
        self.objects.claims.has(given)
            || self.claims.contains_key(&names::fitted(given))
            || self.kept_for(given, "").is_some()
    }

    fn kept_for(&self, claim: &str, origin: &str) -> Option<&'a Volume> {
        nearest(self.binder.free().filter(|it| claimant(it).as_deref() == Some(claim) && !is_released(it)), origin)
    }

    /// The claim that `user` refers to. One that is missing is made up after `like`.
    pub(super) fn claim_named(&mut self, given: &str, user: Subject<'_>, like: &Claim) -> Result<String, String> {
        let (objects, name) = (self.objects, names::fitted(given));
        if let Some(found) = objects.claims.nearest(given, user.origin) {
            return self.claim(found);
        } else if let Some(volume) = self.kept_for(given, user.origin).filter(|_| !self.claims.contains_key(&name)) {
            return self.claim_for(volume, &name);
        }
        self.add_claim(Subject { name: &name, ..user }, |this| {
            this.account.say(Remark::Assumed, user.source, format!("its claim {given} is missing, and is made up"));
            Ok(this.made_up(&name, like, user))
        })
    }

    /// An empty volume with the class, size and modes of `like`.
    pub(super) fn made_up(&mut self, name: &str, like: &Claim, user: Subject<'_>) -> Claim {
        let driver = like.driver.clone().unwrap_or(self.first_driver());
        let VolumeSpec { class, size, volume_mode, fs_type, annotations, .. } = like.spec.clone();
        let own = self.driver_key(&driver).filter(|_| class.is_none());
        let spec = VolumeSpec { class, size, volume_mode, fs_type, annotations, driver: own, ..VolumeSpec::default() };
        let comment = format!("Assumed for {}", user.source);
        let mut claim = Claim { spec, comment, driver: Some(driver), ..Claim::default() };
        self.serve(name, &mut claim, user.source);
        claim
    }

    /// `volume` is the one that it is bound to.
    pub(super) fn translate(&mut self, request: Request<'_>, volume: Option<&Volume>) -> Result<Claim, String> {
        let (subject, objects) = (request.subject, self.objects);
        let mut claim = Claim { comment: subject.source.into(), ..Claim::default() };
        let is_deleted = request.meta.is_some_and(|meta| meta.deletion_timestamp.is_some());
        self.account.name_fields(subject.source, &[("deletionTimestamp", is_deleted)]);
        claim.spec.size = request.size();
        claim.spec.access_mode = self.access_mode(&request.spec.access_modes, subject.source);
        claim.spec.volume_mode = word(request.spec.volume_mode.as_ref()).filter(|mode| *mode == VolumeMode::Block);
        let csi = volume.and_then(|volume| volume.spec.as_ref()?.csi.as_ref());
        if let Some(volume) = volume.filter(|volume| !is_provisioned(volume) || (csi.is_none() && !is_migrated(volume)))
        {
            if let Some(cause) = self.binder.mismatch(request, volume) {
                let text = format!("it is bound to {} here, though Kubernetes would refuse: {cause}", volume.given);
                self.account.say(Remark::Changed, subject.source, text);
            }
            let fields = [("volumeAttributesClassName", given(&request.spec.volume_attributes_class_name).is_some())];
            self.account.name_fields(subject.source, &fields);
            return self.existing(claim, volume);
        }

        let class_name = request.class(objects);
        let known = class_name.and_then(|name| objects.classes.nearest(name, subject.origin));
        let annotated = PROVISIONER_ANNOTATIONS.iter().find_map(|key| request.annotation(key));
        let named_volume = given(&request.spec.volume_name).filter(|it| annotated.is_none() && !it.starts_with("pvc-"));
        let is_local = known.is_some_and(|class| class.provisioner == NO_PROVISIONER);
        let provisioner = (csi.map(|csi| &csi.driver).or(known.map(|class| &class.provisioner)).or(annotated).cloned())
            .or_else(|| self.driver_of_source(request))
            .unwrap_or(self.first_driver());
        if volume.is_none()
            && (is_local || class_name == Some("") || named_volume.is_some() || request.spec.selector.is_some())
        {
            return self.without_its_volume(claim, subject, named_volume, Some(&*provisioner).filter(|_| !is_local));
        }
        match class_name.filter(|name| !name.is_empty()) {
            Some(name) => {
                let Class { name, driver, .. } = self.class_named(name, &provisioner, subject)?;
                (claim.spec.class, claim.driver) = (Some(name), Some(driver));
            }
            None => {
                let driver =
                    drivers::behind(&provisioner).ok_or(format!("its provisioner `{provisioner}` is no CSI driver"))?;
                let text =
                    format!("it names no class and no class here is the default; {driver} provisions it at once");
                self.account.say(Remark::Assumed, subject.source, text);
                (claim.spec.driver, claim.driver) = (self.driver_key(driver), Some(driver.into()));
            }
        }
        claim.spec.attributes_class = self.attributes_class_named(&request.spec.volume_attributes_class_name, subject);
        claim.spec.annotations = self.annotations_for(&claim, request);
        self.serve(subject.name, &mut claim, subject.source);
        volume.inspect(|volume| self.take_after(&mut claim, volume));
        self.take_source(&mut claim, request, volume.is_some() || given(&request.spec.volume_name).is_some())?;
        Ok(claim)
    }

    /// Kubernetes lets a volume leave its node if any of its modes does.
    pub(super) fn access_mode(&mut self, modes: &Option<Vec<String>>, source: &str) -> Option<AccessMode> {
        let modes: Vec<AccessMode> = modes.iter().flatten().filter_map(|mode| word(Some(mode))).collect();
        let widest = modes.iter().copied().min_by_key(|mode| *mode != AccessMode::ReadWriteMany)?;
        if modes.iter().any(|mode| *mode != widest) {
            self.account.say(
                Remark::Changed,
                source,
                format!("a scenario's volume has one access mode, and its is {widest:?}"),
            );
        }
        Some(widest).filter(|mode| *mode != AccessMode::ReadWriteOnce)
    }

    /// Only those that its class reads. Others may hold anything, such as a copy of the whole manifest.
    fn annotations_for(&self, claim: &Claim, request: Request<'_>) -> Option<Strings> {
        let parameters = self.classes.get(claim.spec.class.as_ref()?)?.spec.parameters.as_ref()?;
        let templates = || parameters.iter().filter(|(key, _)| key.starts_with(RESERVED)).map(|(_, value)| value);
        let mut annotations = request.meta?.annotations.clone()?;
        annotations.retain(|key, _| templates().any(|text| text.contains(&format!("${{pvc.annotations['{key}']}}"))));
        Some(annotations).filter(|annotations| !annotations.is_empty())
    }

    /// Adds what its class and its driver mean for it.
    fn serve(&mut self, name: &str, claim: &mut Claim, user: &str) {
        let driver = claim.driver.clone().unwrap_or_default();
        self.driver(&driver, user);
        let Some(class) = claim.spec.class.as_ref().and_then(|class| self.classes.get(class)).cloned() else { return };
        let (namespace, bare) = names::split(name);
        let mut values = Strings::from([("pvc.name".into(), bare.into()), ("pvc.namespace".into(), namespace.into())]);
        let annotations = claim.spec.annotations.iter().flatten();
        values.extend(annotations.map(|(key, value)| (format!("pvc.annotations['{key}']"), value.clone())));
        let unnamed = self.secrets_of(&class.spec.parameters.clone().unwrap_or_default(), &values, user).err();
        claim.obstacle = class.refusal().or(unnamed).map(|cause| format!("in its class {}, {cause}", class.name));
        (claim.waits, claim.reach) = (class.waits(), class.reach);
    }

    /// Why no pod could mount it.
    pub(super) fn unusable(&self, claim: &Claim) -> Option<String> {
        let name = claim.driver.as_ref().filter(|_| !claim.spec.is_block())?;
        let is_refused = !self.drivers.get(name)?.supports(VolumeLifecycleMode::Persistent);
        is_refused.then(|| format!("the CSIDriver {name} does not list `Persistent`"))
    }
}

fn is_migrated(volume: &Volume) -> bool {
    let provisioner = volume.annotation("pv.kubernetes.io/provisioned-by");
    provisioner.is_some_and(|name| drivers::behind(name).is_some_and(|driver| driver != name))
}
