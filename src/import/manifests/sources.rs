//! Claims that are restored or cloned.

use super::account::Remark;
use super::binding::Request;
use super::claims::Claim;
use super::shelf::Subject;
use super::typed::given;
use super::{Importer, names};

const SNAPSHOT: &str = "VolumeSnapshot";

/// The kind and the name of what a claim is filled from.
fn source_of(request: Request<'_>) -> Option<(&str, String)> {
    let (kind, namespace, name) = match (&request.spec.data_source_ref, &request.spec.data_source) {
        (Some(it), _) => (&it.kind, given(&it.namespace), &it.name),
        (_, Some(it)) => (&it.kind, None, &it.name),
        _ => return None,
    };
    Some((kind, namespace.map_or_else(|| names::beside(request.subject.given, name), |it| names::within(it, name))))
}

impl Importer<'_> {
    /// The claims that are cloned, or of which a snapshot is taken.
    pub(super) fn sources(&self) -> impl Iterator<Item = &String> {
        let clones = self.claims.values().filter_map(|claim| claim.spec.clone_of.as_ref());
        self.snapshots.values().map(|snapshot| &snapshot.spec.volume).chain(clones)
    }

    /// The driver that a claim's source shows, for a claim whose class is missing.
    pub(super) fn driver_of_source(&self, request: Request<'_>) -> Option<String> {
        let ((_, name), objects, origin) = (source_of(request)?, self.objects, request.subject.origin);
        let of_snapshot = || {
            let class = objects.snapshots.nearest(&name, origin)?.spec.volume_snapshot_class_name.as_ref()?;
            Some(&objects.snapshot_classes.nearest(class, origin)?.driver)
        };
        let of_claim = || {
            let class = Request::of(objects.claims.nearest(&name, origin)?).class(objects)?;
            Some(&objects.classes.nearest(class, origin)?.provisioner)
        };
        of_snapshot().or_else(of_claim).cloned()
    }

    /// `is_filled` if it has a volume already, whose source may since have gone or changed.
    pub(super) fn take_source(
        &mut self,
        claim: &mut Claim,
        request: Request<'_>,
        is_filled: bool,
    ) -> Result<(), String> {
        let (Some((kind, given)), subject) = (source_of(request), request.subject) else { return Ok(()) };
        let snapshot = self.objects.snapshots.nearest(&given, subject.origin).filter(|_| kind == SNAPSHOT);
        let is_known = if kind == SNAPSHOT { snapshot.is_some() } else { self.knows_claim(&given) };
        // People restore a claim under the name that it had.
        let is_its_own =
            snapshot.and_then(|it| it.spec.source.claim()).is_some_and(|it| it == names::bare(subject.given));
        let is_beside = names::split(&given).0 == names::split(subject.given).0;
        if [SNAPSHOT, "PersistentVolumeClaim"].contains(&kind) && is_beside && !is_its_own && (is_known || !is_filled) {
            let mut filled = claim.clone();
            let result = self.fill(&mut filled, kind, &given, subject);
            if !is_filled || (result.is_ok() && filled.obstacle == claim.obstacle) {
                *claim = filled;
                return result;
            }
        }
        self.account.say(Remark::Unplayed, subject.source, format!("its source, {kind} {given}; it starts empty"));
        Ok(())
    }

    fn fill(&mut self, claim: &mut Claim, kind: &str, given: &str, subject: Subject<'_>) -> Result<(), String> {
        let unplayable = |cause| format!("its source {given} cannot be played: {cause}");
        let original = if kind == SNAPSHOT {
            let snapshot = self.snapshot_named(given, subject, claim).map_err(unplayable)?;
            self.snapshots[claim.spec.from_snapshot.insert(snapshot).as_str()].spec.volume.clone()
        } else {
            let original = self.claim_named(given, subject, claim).map_err(unplayable)?;
            claim.spec.clone_of.insert(original).clone()
        };
        let (theirs, own) = (&self.claims[&original], &claim.spec);
        if theirs.driver != claim.driver {
            return Err(format!("its source {given} is not of its driver"));
        } else if let Some(cause) = &theirs.obstacle {
            return Err(unplayable(cause.clone()));
        } else if theirs.spec.is_block() != own.is_block() {
            claim.obstacle = Some(format!("its volume mode is not that of {original}, from which it is to be filled"));
        } else if theirs.spec.request().0 > own.request().0 {
            claim.obstacle = Some(format!("it is smaller than {original}, from which it is to be filled"));
        }
        Ok(())
    }
}
