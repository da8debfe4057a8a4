//! The claims that a controller makes from a template: a StatefulSet's, and those of generic ephemeral volumes.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, PersistentVolumeClaimTemplate};

use super::account::Remark;
use super::binding::{Request, is_provisioned};
use super::claims::Claim;
use super::containers::Mountable;
use super::pods::Template;
use super::reach::Reach;
use super::shelf::{Found, Subject};
use super::unit::Unit;
use super::{Importer, names};
use crate::scenario::VolumeSpec;

impl<'a> Importer<'a> {
    /// `sample` is a claim that a cluster has made from the template. It shows what was the default there.
    fn stamp(&mut self, request: Request<'_>, sample: Option<&Found<PersistentVolumeClaim>>) -> Result<Claim, String> {
        let mut spec = request.spec.clone();
        let sample = sample.map(|claim| (claim, self.binder.volume_of(&claim.name)));
        let sample = sample.filter(|(_, volume)| volume.is_none_or(is_provisioned));
        let of_sample = || sample?.0.spec.as_ref()?.storage_class_name.clone();
        spec.storage_class_name = spec.storage_class_name.take().or_else(of_sample);
        let claim = self.translate(Request { spec: &spec, ..request }, sample.and_then(|(_, volume)| volume))?;
        Ok(Claim { comment: request.subject.source.into(), was_in: Reach::default(), ..claim })
    }

    /// `given` is the volume's name in the manifest.
    pub(super) fn ephemeral(
        &mut self,
        given: &str,
        name: &str,
        source: &PersistentVolumeClaimTemplate,
        template: Template<'_>,
        unit: &mut Unit,
    ) -> Result<VolumeSpec, String> {
        let (subject, objects) = (template.subject, self.objects);
        let made = |pod: &&Found<_>| objects.claims.nearest(&names::ephemeral_claim(&pod.given, given), &pod.origin);
        let sample = template.seen.iter().find_map(made);
        let mut stamp = |pod: &str| {
            let name = names::ephemeral_claim(pod, name);
            let subject = Subject { name: &name, ..subject };
            let claim = self.stamp(Request { subject, meta: source.metadata.as_ref(), spec: &source.spec }, sample)?;
            claim.is_provisioned().then_some((name, claim)).ok_or("a template's claim must be provisioned".to_owned())
        };
        let (_, first) = stamp(template.pods.first().map_or(subject.name, String::as_str))?;
        let claims: Vec<_> = template.pods.iter().map(|pod| stamp(pod)).collect::<Result<_, _>>()?;
        for (member, (name, claim)) in unit.members.iter_mut().zip(claims) {
            self.claims.insert(name.clone(), Claim { maker: Some(unit.name.clone()), ..claim });
            member.claims.push(name);
        }
        Ok(first.spec)
    }

    /// The volumes that a StatefulSet's templates give its pods, by their names in the manifest.
    pub(super) fn claim_templates<'t>(
        &mut self,
        template: Template<'t>,
        unit: &mut Unit,
    ) -> BTreeMap<&'t str, Mountable> {
        let mut volumes = BTreeMap::new();
        for source in template.claim_templates {
            let given = source.metadata.name.as_deref().unwrap_or_default();
            // Its claims may have to be declared, and then their names must fit.
            let room = names::LONGEST.saturating_sub(names::bare(&unit.name).len() + "--999".len());
            let name = names::label(given, room.max(8));
            match self.stateful_claims(given, &name, source, template, unit) {
                Ok(spec) => {
                    volumes
                        .insert(given, Mountable { name: name.clone(), is_block: spec.is_block(), stays_empty: false });
                    unit.claim_templates.insert(name, spec);
                }
                Err(cause) => {
                    self.account.say(Remark::Unplayed, &unit.source, format!("its claim template {given}: {cause}"))
                }
            }
        }
        volumes
    }

    /// A claim that is as the template would make it is left to the StatefulSet. Any other exists first, and is adopted.
    fn stateful_claims(
        &mut self,
        given: &str,
        volume: &str,
        source: &PersistentVolumeClaim,
        template: Template<'_>,
        unit: &mut Unit,
    ) -> Result<VolumeSpec, String> {
        let (set, objects, spec) = (template.subject, self.objects, source.spec.clone().unwrap_or_default());
        let names_of =
            |number| (names::stateful_claim(set.name, volume, number), names::stateful_claim(set.given, given, number));
        let own = |number| objects.claims.nearest(&names_of(number).1, set.origin);
        let mut claims = Vec::new();
        let mut made_of_template = None;
        for number in 0..template.pods.len().max(1) as u32 {
            let (name, given) = names_of(number);
            let subject = Subject { name: &name, given: &given, ..set };
            let request = Request { subject, meta: Some(&source.metadata), spec: &spec };
            let bound = match own(number) {
                Some(found) => self.binder.volume_of(&found.name),
                None if template.pods.is_empty() => None,
                None => self.binder.bind(request),
            };
            let is_static = bound.is_some_and(|volume| !is_provisioned(volume));
            let stamped = if is_static { None } else { Some(self.stamp(request, own(0))?) };
            if made_of_template.is_none() {
                made_of_template = stamped.clone().filter(Claim::is_provisioned).map(|claim| claim.spec);
            }
            let claim = match (own(number), stamped) {
                (Some(found), _) => {
                    let subject = Subject { name: &name, ..found.subject() };
                    self.adopted.insert(found.name.clone(), name.clone());
                    self.translate(Request { subject, ..Request::of(found) }, bound)?
                }
                (None, Some(stamped)) => stamped,
                (None, None) => self.translate(request, bound)?,
            };
            claims.push((name, claim, own(number).is_some()));
        }
        let VolumeSpec { access_mode, volume_mode, .. } = claims[0].1.spec;
        let size = Request { subject: set, meta: None, spec: &spec }.size();
        let spec = made_of_template.unwrap_or(VolumeSpec { access_mode, volume_mode, size, ..VolumeSpec::default() });
        for (member, (name, mut claim, is_given)) in unit.members.iter_mut().zip(claims) {
            if claim.spec == spec {
                claim.maker = Some(unit.name.clone());
                is_given.then(|| self.account.leave_to_owner("PersistentVolumeClaim"));
            }
            self.claims.insert(name.clone(), claim);
            member.claims.push(name);
        }
        Ok(spec)
    }
}
