//! What `--pod` and `--volume` pick, and the objects that no pod has led to.

use std::collections::BTreeSet;

use csilab_cluster::objects::{Strings, VolumeLifecycleMode};

use super::account::Remark;
use super::binding::{Volume, claimant, is_released};
use super::claims::Claim;
use super::classes::NO_PROVISIONER;
use super::pods::Template;
use super::shelf::Subject;
use super::snapshots::{Snapshot, snapshot_of};
use super::unit::Unit;
use super::{Importer, names};
use crate::scenario::{Shorthand, SnapshotClassSpec, SnapshotSpec, VolumeSpec, VolumeUse};

impl Importer<'_> {
    fn takes_all(&self) -> bool {
        self.selection.pods.is_empty() && self.selection.volumes.is_empty()
    }

    pub(super) fn is_selected(&self, template: Template<'_>) -> bool {
        let subject = template.subject;
        let pods = || template.pods.iter().chain(template.seen.iter().map(|pod| &pod.given)).map(String::as_str);
        let has_volume = template.spec.volumes.iter().flatten().any(|volume| {
            let claim = volume.persistent_volume_claim.as_ref().map(|it| names::beside(subject.given, &it.claim_name));
            let ephemeral =
                pods().filter(|_| volume.ephemeral.is_some()).map(|it| names::ephemeral_claim(it, &volume.name));
            self.selection.wants_volume(&volume.name)
                || claim.into_iter().chain(ephemeral).any(|it| self.wants_claim(&it, subject.origin))
        });
        let has_template = template.claim_templates.iter().filter_map(|it| it.metadata.name.as_ref()).any(|name| {
            let mut claims =
                (0..template.pods.len() as u32).map(|number| names::stateful_claim(subject.given, name, number));
            self.selection.wants_volume(name) || claims.any(|claim| self.wants_claim(&claim, subject.origin))
        });
        (has_volume || has_template) && pods().chain([subject.given]).any(|name| self.selection.wants_pod(name))
    }

    fn wants_claim(&self, given: &str, origin: &str) -> bool {
        let volume = self.objects.claims.nearest(given, origin).and_then(|claim| self.binder.volume_of(&claim.name));
        self.selection.wants_volume(given) || volume.is_some_and(|volume| self.wants_volume(volume))
    }

    fn wants_volume(&self, volume: &Volume) -> bool {
        let handle = volume.spec.as_ref().and_then(|spec| spec.csi.as_ref()).map(|csi| &csi.volume_handle);
        handle.into_iter().chain([&volume.given]).any(|name| self.selection.wants_volume(name))
    }

    /// Each of these calls has told the user if it fails.
    pub(super) fn take_the_rest(&mut self) {
        let objects = self.objects;
        if !self.selection.pods.is_empty() {
            return;
        }
        for claim in objects.claims.iter() {
            if objects.is_ephemeral(claim) {
                self.account.leave_to_owner("PersistentVolumeClaim");
            } else if self.wants_claim(&claim.given, &claim.origin) {
                self.claim(claim).ok();
            }
        }
        for volume in Vec::from_iter(self.binder.free().filter(|volume| self.wants_volume(volume))) {
            if is_released(volume) {
                self.account.say(Remark::Unplayed, &volume.source, "its claim has gone, and it cannot be bound again");
                continue;
            }
            let is_taken = |name: &str| {
                objects.claims.has(name) || self.claims.contains_key(name) || self.unplayable.contains_key(name)
            };
            self.claim_for(volume, &names::fresh(&claimant(volume).unwrap_or(volume.given.clone()), is_taken)).ok();
        }
        if !self.takes_all() {
            return;
        }
        objects.snapshots.iter().for_each(|snapshot| drop(self.snapshot(snapshot, &Claim::default())));
        let named = BTreeSet::from_iter(
            objects.snapshots.iter().filter_map(|it| it.spec.source.volume_snapshot_content_name.as_ref()),
        );
        for content in
            objects.contents.iter().filter(|it| !objects.snapshots.has(&snapshot_of(it)) && !named.contains(&it.given))
        {
            self.snapshot_for(content, &Claim::default()).ok();
        }
        for class in objects.classes.iter() {
            match self.class(class) {
                Err(_) if class.provisioner == NO_PROVISIONER => self.account.say(
                    Remark::Unplayed,
                    &class.source,
                    "it provisions nothing; its volumes are bound from the start",
                ),
                Err(cause) => self.account.say(Remark::Unplayed, &class.source, cause),
                Ok(_) => {}
            }
        }
        objects.snapshot_classes.iter().for_each(|class| drop(self.snapshot_class(class)));
        objects.attributes_classes.iter().for_each(|class| drop(self.attributes_class(class)));
        for driver in objects.drivers.iter() {
            match names::is_driver_name(&driver.given) {
                true => _ = self.driver(&driver.given, &driver.source),
                false => self.account.say(Remark::Unplayed, &driver.source, "this is no valid name for a driver"),
            }
        }
    }

    pub(super) fn count_secrets(&mut self) {
        let unused =
            self.objects.secrets.iter().filter(|it| !self.draft.file.secrets.contains_key(&names::fitted(&it.given)));
        unused.for_each(|_| self.account.leave_out("Secret"));
    }

    /// A driver's chart has no claim. Each class then gets a claim and a pod, and so does a driver that has no class.
    pub(super) fn trials(&mut self) -> Vec<Unit> {
        if !self.takes_all() || !self.claims.is_empty() {
            return Vec::new();
        }
        let comment = |key: (&'static str, &String)| {
            self.draft.comments.get(&(key.0, key.1.clone())).cloned().unwrap_or_default()
        };
        let classes =
            self.classes.values().map(|it| (it.driver.clone(), Some(it.name.clone()), comment(("classes", &it.name))));
        let bare = self.drivers.iter().filter(|(name, _)| self.classes.values().all(|class| class.driver != **name));
        let bare =
            bare.map(|(name, it)| (name.clone(), None, it.comment.trim_start_matches("Assumed for ").to_owned()));
        let mut units = Vec::new();
        for (driver, class, source) in Vec::from_iter(classes.chain(bare)) {
            let source = source.split("; ").next().unwrap_or_default();
            let wanted = names::label(&format!("try-{}", class.as_ref().unwrap_or(&driver)), names::LONGEST);
            let name = names::fresh(&wanted, |name| units.iter().any(|unit: &Unit| unit.name == name));
            self.account.say(
                Remark::Assumed,
                source,
                format!("nothing here uses it, so the made-up pod {name} tries it"),
            );
            if !self.drivers[&driver].supports(VolumeLifecycleMode::Persistent) {
                let usage = VolumeUse {
                    inline: Some(Strings::new()),
                    driver: self.driver_key(&driver),
                    ..VolumeUse::named(&name)
                };
                let mut unit = Unit::trial(&name, None, source);
                unit.pod.volumes.push(Shorthand(usage));
                units.push(unit);
                continue;
            }
            let like =
                Claim { spec: VolumeSpec { class, ..VolumeSpec::default() }, driver: Some(driver), ..Claim::default() };
            let claim = self.made_up(&name, &like, Subject { name: &name, given: &name, origin: "", source });
            self.claims.insert(name.clone(), claim);
            units.push(Unit::trial(&name, Some(&name), source));
        }
        self.try_snapshot_classes();
        units
    }

    fn try_snapshot_classes(&mut self) {
        for (class, spec) in &self.draft.file.snapshot_classes {
            let SnapshotClassSpec { driver, parameters, .. } = spec.clone().unwrap_or_default();
            let driver = Some(driver.unwrap_or(self.first_driver()));
            let has_template = parameters.iter().flat_map(Strings::values).any(|value| value.contains("${"));
            let claim = self.claims.iter().find(|(_, claim)| claim.driver == driver && claim.obstacle.is_none());
            let Some((volume, _)) = claim.filter(|_| !has_template) else { continue };
            let name = names::subdomain(&format!("try-{class}"));
            let spec = SnapshotSpec {
                name: name.clone(),
                volume: volume.clone(),
                class: Some(class.clone()),
                ..Default::default()
            };
            let comment = format!("Made up for {}", self.draft.comments[&("snapshotClasses", class.clone())]);
            self.snapshots.insert(name, Snapshot { spec, comment });
        }
    }
}
