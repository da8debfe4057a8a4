//! Snapshots and their contents.

use csilab_cluster::objects::{Strings, VolumeMode};

use super::account::Remark;
use super::claims::Claim;
use super::shelf::{Found, Subject, nearest};
use super::snapshot_types::{VolumeSnapshot, VolumeSnapshotContent};
use super::typed::{given, word};
use super::{Importer, drivers, names};
use crate::scenario::SnapshotSpec;

pub(super) struct Snapshot {
    pub spec: SnapshotSpec,
    pub comment: String,
}

impl Importer<'_> {
    /// `like` is the claim that is restored from it.
    pub(super) fn snapshot_named(&mut self, given: &str, user: Subject<'_>, like: &Claim) -> Result<String, String> {
        let (objects, name) = (self.objects, names::fitted(given));
        if let Some(found) = objects.snapshots.nearest(given, user.origin) {
            return self.snapshot(found, like);
        } else if self.snapshots.contains_key(&name) {
            return Ok(name);
        } else if let Some(content) =
            nearest(objects.contents.iter().filter(|it| snapshot_of(it) == given), user.origin)
        {
            return self.snapshot_for(content, like);
        }
        let subject = Subject { name: &name, ..user };
        let volume = self.stand_in(subject, like, &format!("its snapshot {given} is missing"))?;
        let spec = SnapshotSpec { name: name.clone(), volume, ..SnapshotSpec::default() };
        self.snapshots.insert(name.clone(), Snapshot { spec, comment: format!("Assumed for {}", user.source) });
        Ok(name)
    }

    /// A scenario's snapshot is always taken of a claim.
    fn stand_in(&mut self, snapshot: Subject<'_>, like: &Claim, cause: &str) -> Result<String, String> {
        let name = names::fresh(&format!("{}-source", snapshot.name), |name| self.knows_claim(name));
        self.account.say(Remark::Assumed, snapshot.source, format!("{cause}; it is taken of the made-up claim {name}"));
        self.add_claim(Subject { name: &name, ..snapshot }, |this| Ok(this.made_up(&name, like, snapshot)))
    }

    /// Adds it to the scenario, and gives its name there. If its claim is missing, that is made up after `like`.
    pub(super) fn snapshot(&mut self, found: &Found<VolumeSnapshot>, like: &Claim) -> Result<String, String> {
        let source = &found.spec.source;
        let named = given(&source.volume_snapshot_content_name);
        let content = named.and_then(|name| self.objects.contents.nearest(name, &found.origin));
        let class = given(&found.spec.volume_snapshot_class_name);
        let made = self.add_snapshot(found.subject(), source.claim(), class, content, like);
        made.inspect_err(|cause| self.account.say(Remark::Unplayed, &found.source, cause))
    }

    /// Makes up the snapshot of a content that has none.
    pub(super) fn snapshot_for(
        &mut self,
        content: &Found<VolumeSnapshotContent>,
        like: &Claim,
    ) -> Result<String, String> {
        let given = snapshot_of(content);
        let subject = Subject { name: &names::fitted(&given), given: &given, ..content.subject() };
        let made = self.add_snapshot(subject, None, None, Some(content), like);
        made.inspect_err(|cause| self.account.say(Remark::Unplayed, &content.source, cause))
    }

    fn add_snapshot(
        &mut self,
        subject: Subject<'_>,
        claim: Option<&String>,
        class: Option<&String>,
        content: Option<&Found<VolumeSnapshotContent>>,
        like: &Claim,
    ) -> Result<String, String> {
        let (objects, name) = (self.objects, subject.name.to_owned());
        if self.snapshots.contains_key(&name) {
            return Ok(name);
        }
        let class = class.or(content.and_then(|content| given(&content.spec.volume_snapshot_class_name)));
        let known = class.and_then(|class| objects.snapshot_classes.nearest(class, subject.origin));
        let mut like = like.clone();
        let driver =
            content.map(|it| &it.spec.driver).or(known.map(|it| &it.driver)).and_then(|it| drivers::behind(it));
        if let Some(driver) = driver.filter(|driver| like.driver.as_deref() != Some(driver)) {
            (like.driver, like.spec.class) = (Some(driver.into()), None);
        }
        if let Some(mode) = content.and_then(|content| word(content.spec.source_volume_mode.as_ref())) {
            like.spec.volume_mode = Some(mode).filter(|mode| *mode == VolumeMode::Block);
        }
        let volume = match claim {
            Some(claim) => self.claim_named(&names::beside(subject.given, claim), subject, &like),
            None => self.stand_in(subject, &like, "a snapshot that exists already cannot be played"),
        };
        let volume = volume.map_err(|cause| format!("its claim cannot be played: {cause}"))?;
        let Claim { driver: Some(driver), obstacle: None, .. } = self.claims[&volume].clone() else {
            return Err(format!("its claim {volume} never has a CSI volume"));
        };
        let class = self.class_of_snapshot(class, &driver, subject)?;
        let of_class =
            class.as_ref().and_then(|class| self.draft.file.snapshot_classes.get(class).cloned()?).unwrap_or_default();
        let (namespace, bare) = names::split(&name);
        let values = [("volumesnapshot.name", bare), ("volumesnapshot.namespace", namespace)];
        let values = Strings::from(values.map(|(key, value)| (key.into(), value.into())));
        let secrets = self.secrets_of(&of_class.parameters.unwrap_or_default(), &values, subject.source);
        secrets.map_err(|cause| format!("in its class, {cause}"))?;

        let content = content
            .or_else(|| nearest(objects.contents.iter().filter(|it| snapshot_of(it) == subject.given), subject.origin));
        let own_policy = content.and_then(|content| content.spec.deletion_policy);
        let deletion_policy = own_policy.filter(|own| *own != of_class.deletion_policy.unwrap_or_default());
        let with = content.filter(|content| content.source != subject.source).map(|it| format!(", with {}", it.source));
        let spec = SnapshotSpec { name: name.clone(), volume, class, deletion_policy, ..SnapshotSpec::default() };
        self.snapshots
            .insert(name.clone(), Snapshot { spec, comment: subject.source.to_owned() + &with.unwrap_or_default() });
        Ok(name)
    }
}

/// The snapshot that it is kept for.
pub(super) fn snapshot_of(content: &Found<VolumeSnapshotContent>) -> String {
    let reference = &content.spec.volume_snapshot_ref;
    if reference.name.is_empty() { content.given.clone() } else { names::within(&reference.namespace, &reference.name) }
}
