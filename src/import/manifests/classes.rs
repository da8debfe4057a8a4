//! StorageClasses and VolumeAttributesClasses.

use std::collections::BTreeSet;

use csilab_cluster::objects::{ReclaimPolicy, Strings, VolumeBindingMode};
use k8s_openapi::api::core::v1::{PersistentVolume, TopologySelectorTerm};
use k8s_openapi::api::storage::v1::{StorageClass, VolumeAttributesClass};

use super::account::Remark;
use super::binding::{class_of_volume, is_provisioned};
use super::reach::{Reach, is_zone_key};
use super::redact::RESERVED;
use super::shelf::{Found, Subject};
use super::typed::{given, word};
use super::{Importer, drivers, names};
use crate::scenario::ClassSpec;

pub(super) const NO_PROVISIONER: &str = "kubernetes.io/no-provisioner";
#[rustfmt::skip]
const SECRET_ROLES: [&str; 8] = [
    "", "provisioner-", "controller-publish-", "node-stage-", "node-publish-", "controller-expand-", "node-expand-",
    "controller-modify-",
];

#[derive(Clone)]
pub(super) struct Class {
    pub name: String,
    pub driver: String,
    pub spec: ClassSpec,
    pub reach: Reach,
}

impl Class {
    pub fn waits(&self) -> bool {
        self.spec.volume_binding_mode == Some(VolumeBindingMode::WaitForFirstConsumer)
    }

    /// Why the provisioner would make no volume of it.
    pub fn refusal(&self) -> Option<String> {
        let keys = || self.spec.parameters.iter().flat_map(Strings::keys);
        let is_known = |key: &str| match key.strip_suffix("secret-name").or(key.strip_suffix("secret-namespace")) {
            Some(role) => SECRET_ROLES.contains(&role),
            None => key == "fstype" && !keys().any(|key| key.eq_ignore_ascii_case("fstype")),
        };
        let key = keys().find(|key| key.strip_prefix(RESERVED).is_some_and(|key| !is_known(key)))?;
        Some(format!("the provisioner refuses its parameter `{key}`"))
    }
}

impl Importer<'_> {
    /// The error says why its claims cannot be played.
    pub(super) fn class(&mut self, found: &Found<StorageClass>) -> Result<Class, String> {
        if let Some(class) = self.classes.get(&found.name) {
            return Ok(class.clone());
        }
        let Some(driver) = drivers::behind(&found.provisioner) else {
            return Err(format!("the provisioner `{}` of class {} is no CSI driver", found.provisioner, found.given));
        };
        if driver != found.provisioner {
            self.account.say(Remark::Changed, &found.source, format!("it is played by {driver}, to which it migrates"));
        }
        let reach = self.allowed_zones(found.allowed_topologies.as_deref().unwrap_or_default(), &found.source);
        let parameters = self.class_parameters(&found.parameters.clone().unwrap_or_default(), &found.source);
        let spec = ClassSpec {
            driver: self.driver_key(driver),
            parameters: Some(parameters).filter(|parameters| !parameters.is_empty()),
            reclaim_policy: word(found.reclaim_policy.as_ref()),
            volume_binding_mode: word(found.volume_binding_mode.as_ref()),
            allowed_topologies: reach.terms(driver),
            mount_options: self.objects.redactor.list(&found.mount_options),
            allow_volume_expansion: found.allow_volume_expansion,
        };
        let class = Class { name: found.name.clone(), driver: driver.into(), spec, reach };
        Ok(self.add_class(class, &found.source, found.source.clone()))
    }

    /// The mock has one topology key, so that of each term which is most like a zone stands for it.
    fn allowed_zones(&mut self, terms: &[TopologySelectorTerm], source: &str) -> Reach {
        let mut zones = BTreeSet::new();
        for requirements in terms.iter().filter_map(|term| term.match_label_expressions.as_ref()) {
            let Some(kept) = requirements.iter().min_by_key(|it| !is_zone_key(&it.key)) else { continue };
            zones.extend(kept.values.iter().cloned());
            for other in requirements.iter().filter(|it| it.key != kept.key) {
                self.account.say(
                    Remark::Unplayed,
                    source,
                    format!("the key `{}` of its `allowedTopologies`", other.key),
                );
            }
        }
        Reach { zones: Some(zones).filter(|zones| !zones.is_empty()), hosts: None }
    }

    pub(super) fn add_class(&mut self, class: Class, user: &str, comment: String) -> Class {
        self.driver(&class.driver, user).has_topology |= !class.reach.is_anywhere();
        // Those with a template come with each claim.
        self.secrets_of(&class.spec.parameters.clone().unwrap_or_default(), &Strings::new(), user).ok();
        self.draft.file.classes.insert(class.name.clone(), Some(class.spec.clone()));
        self.draft.comments.insert(("classes", class.name.clone()), comment);
        self.classes.insert(class.name.clone(), class.clone());
        class
    }

    /// One that is missing is rebuilt from a volume that was made of it, or else is a plain class of `driver`.
    pub(super) fn class_named(&mut self, given: &str, driver: &str, user: Subject<'_>) -> Result<Class, String> {
        let (objects, name) = (self.objects, names::subdomain(given));
        if let Some(found) = objects.classes.nearest(given, user.origin) {
            return self.class(found);
        } else if let Some(class) = self.classes.get(&name) {
            return Ok(class.clone());
        }
        let is_sample = |it: &&Found<PersistentVolume>| is_provisioned(it) && class_of_volume(it) == given;
        let sample =
            objects.volumes.iter().filter(is_sample).find_map(|it| Some((it, it.spec.as_ref()?.csi.as_ref()?)));
        let provisioner = sample.map_or(driver, |(_, csi)| &csi.driver);
        let Some(driver) = drivers::behind(provisioner) else {
            return Err(format!("the provisioner `{provisioner}` of class {given} is no CSI driver"));
        };
        let mut spec = ClassSpec { driver: self.driver_key(driver), ..ClassSpec::default() };
        let mut text = format!("its class {given} is missing, and is taken to be a plain one of {driver}");
        if let Some((volume, csi)) = sample {
            let own = volume.spec.clone().unwrap_or_default();
            let mut parameters = Strings::new();
            for (role, reference) in [
                ("controller-publish", &csi.controller_publish_secret_ref),
                ("node-stage", &csi.node_stage_secret_ref),
                ("node-publish", &csi.node_publish_secret_ref),
                ("controller-expand", &csi.controller_expand_secret_ref),
                ("node-expand", &csi.node_expand_secret_ref),
            ] {
                if let Some(secret) = self.secret_at(reference, &volume.source) {
                    let (key, (namespace, name)) =
                        (|part| format!("{RESERVED}{role}-secret-{part}"), names::split(&secret));
                    parameters.extend([(key("name"), name.into()), (key("namespace"), namespace.into())]);
                }
            }
            spec.parameters = Some(parameters).filter(|parameters| !parameters.is_empty());
            spec.reclaim_policy = word::<ReclaimPolicy>(own.persistent_volume_reclaim_policy.as_ref());
            spec.mount_options = objects.redactor.list(&own.mount_options);
            text = format!("its class {given} is missing, and is rebuilt from {}, without parameters", volume.source);
        }
        // The scheduler leaves its choice on a claim only if the class waits for it.
        let was_scheduled = objects.claims.iter().any(|claim| {
            claim.annotation("volume.kubernetes.io/selected-node").is_some()
                && claim.spec.as_ref().and_then(|spec| spec.storage_class_name.as_deref()) == Some(given)
        });
        spec.volume_binding_mode = was_scheduled.then_some(VolumeBindingMode::WaitForFirstConsumer);
        self.account.say(Remark::Assumed, user.source, text);
        let class = Class { name, driver: driver.into(), spec, reach: Reach::default() };
        Ok(self.add_class(class, user.source, format!("Assumed for {}", user.source)))
    }

    /// Its name in the scenario.
    pub(super) fn attributes_class(&mut self, found: &Found<VolumeAttributesClass>) -> Option<String> {
        let parameters = self.objects.redactor.map(&found.parameters.clone().unwrap_or_default());
        let Some(driver) = drivers::behind(&found.driver_name).filter(|_| !parameters.is_empty()) else {
            self.account.say(Remark::Unplayed, &found.source, "it needs a `driverName` and a parameter");
            return None;
        };
        let known = self.driver(driver, &found.source).spec.mutable_parameters.get_or_insert_default();
        *known = Vec::from_iter(BTreeSet::from_iter(known.iter().chain(parameters.keys()).cloned()));
        self.draft.file.attributes_classes.insert(found.name.clone(), parameters);
        self.draft.comments.insert(("attributesClasses", found.name.clone()), found.source.clone());
        Some(found.name.clone())
    }

    pub(super) fn attributes_class_named(&mut self, name: &Option<String>, user: Subject<'_>) -> Option<String> {
        let (name, objects) = (given(name)?, self.objects);
        if let Some(found) = objects.attributes_classes.nearest(name, user.origin) {
            return self.attributes_class(found);
        }
        self.account.say(
            Remark::Assumed,
            user.source,
            format!("its attributes class {name} is missing, and is made up"),
        );
        let name = names::subdomain(name);
        self.draft.file.attributes_classes.insert(name.clone(), Strings::from([("tier".into(), name.clone())]));
        self.draft.comments.insert(("attributesClasses", name.clone()), format!("Assumed for {}", user.source));
        Some(name)
    }
}
