//! VolumeSnapshotClasses.

use csilab_cluster::objects::Strings;

use super::account::Remark;
use super::shelf::{Found, Subject, nearest};
use super::snapshot_types::VolumeSnapshotClass;
use super::{Importer, names};
use crate::scenario::SnapshotClassSpec;

const IS_DEFAULT: &str = "snapshot.storage.kubernetes.io/is-default-class";

impl Importer<'_> {
    /// The name in the scenario of the class that a snapshot of this driver names, or of the default.
    pub(super) fn class_of_snapshot(
        &mut self,
        named: Option<&String>,
        driver: &str,
        snapshot: Subject<'_>,
    ) -> Result<Option<String>, String> {
        let classes = &self.objects.snapshot_classes;
        let defaults =
            classes.iter().filter(|it| it.driver == driver && it.annotation(IS_DEFAULT).is_some_and(|it| it == "true"));
        let found =
            named.map_or_else(|| nearest(defaults, snapshot.origin), |name| classes.nearest(name, snapshot.origin));
        match (found, named) {
            (Some(found), _) if found.driver != driver => {
                Err(format!("its class {} is not of its claim's driver {driver}", found.given))
            }
            (Some(found), _) => Ok(self.snapshot_class(found)),
            (None, Some(name)) => Ok(Some(self.assume_snapshot_class(name, driver, snapshot.source))),
            (None, None) => {
                self.account.say(
                    Remark::Assumed,
                    snapshot.source,
                    "it names no class, and no class here is the default",
                );
                Ok(None)
            }
        }
    }

    pub(super) fn snapshot_class(&mut self, found: &Found<VolumeSnapshotClass>) -> Option<String> {
        if !names::is_driver_name(&found.driver) {
            self.account.say(Remark::Unplayed, &found.source, "it needs a valid `driver`");
            return None;
        }
        self.driver(&found.driver, &found.source);
        let parameters = self.class_parameters(&found.parameters, &found.source);
        // Those with a template come with each snapshot.
        self.secrets_of(&parameters, &Strings::new(), &found.source).ok();
        let spec = SnapshotClassSpec {
            driver: self.driver_key(&found.driver),
            parameters: Some(parameters).filter(|parameters| !parameters.is_empty()),
            deletion_policy: found.deletion_policy,
        };
        self.draft.file.snapshot_classes.insert(found.name.clone(), Some(spec));
        self.draft.comments.insert(("snapshotClasses", found.name.clone()), found.source.clone());
        Some(found.name.clone())
    }

    fn assume_snapshot_class(&mut self, given: &str, driver: &str, user: &str) -> String {
        let spec = Some(SnapshotClassSpec { driver: self.driver_key(driver), ..SnapshotClassSpec::default() });
        let classes = &mut self.draft.file.snapshot_classes;
        let name = names::fresh(given, |name| classes.get(name).is_some_and(|other| *other != spec));
        if classes.insert(name.clone(), spec).is_none() {
            let text = format!("its class {given} is missing, and is taken to be a plain one of {driver}");
            self.account.say(Remark::Assumed, user, text);
            self.draft.comments.insert(("snapshotClasses", name.clone()), format!("Assumed for {user}"));
        }
        name
    }
}
