//! What the manifests can tell about the pods and volumes that a log or an event names.

use super::unit::{Shape, Unit};
use super::{Imported, Importer, names};
use crate::scenario::{PodSpec, Shorthand, VolumeSpec, VolumeUse};

/// What a cluster called a claim and its volume, as far as the manifests show.
pub(in crate::import) struct ClaimIdentity {
    /// Its name in the scenario.
    pub claim: String,
    pub uid: Option<String>,
    pub pv: Option<String>,
    pub handle: Option<String>,
}

pub(in crate::import) struct KnownPod {
    pub spec: PodSpec,
    /// Those that its StatefulSet would make, and that are not under `volumes`.
    pub claims: Vec<(String, VolumeSpec)>,
    pub origin: String,
}

impl Importer<'_> {
    pub(super) fn identities(&self) -> Vec<ClaimIdentity> {
        let given = self.objects.claims.iter().map(|found| {
            let named = found.spec.as_ref().and_then(|spec| spec.volume_name.clone());
            (self.adopted.get(&found.name).unwrap_or(&found.name), found.meta.uid.clone(), named, &found.name)
        });
        let others =
            self.claims.keys().filter(|name| !self.objects.claims.has(name)).map(|name| (name, None, None, name));
        let identity = |(claim, uid, named, key): (&String, _, Option<String>, &String)| {
            let volume = self.binder.volume_of(key);
            let handle = volume.and_then(|volume| Some(volume.spec.as_ref()?.csi.as_ref()?.volume_handle.clone()));
            ClaimIdentity { claim: claim.clone(), uid, pv: volume.map(|it| it.given.clone()).or(named), handle }
        };
        given.chain(others).filter(|(claim, ..)| self.claims.contains_key(*claim)).map(identity).collect()
    }
}

impl Unit {
    /// Whether a cluster could give one of its pods this name.
    fn may_own(&self, pod: &str) -> bool {
        let Some(rest) = pod.strip_prefix(&self.given).filter(|_| !self.given.is_empty()) else { return false };
        let parts = rest.strip_prefix('-').map_or(0, |rest| rest.split('-').count());
        match self.shape {
            Shape::StatefulSet(_) => parts == 1 && names::numbered(pod).is_some(),
            _ if self.is_pod => rest.is_empty(),
            _ => (1..=2).contains(&parts),
        }
    }
}

impl Imported {
    /// A Pod's own spec, or its workload's template, under that name.
    pub fn pod(&self, name: &str) -> Option<KnownPod> {
        let unit = self.units.iter().filter(|unit| unit.may_own(name)).min_by_key(|it| name.len() - it.given.len())?;
        let (mut spec, mut claims) = (PodSpec { name: name.into(), ..unit.pod.clone() }, Vec::new());
        for (volume, template) in &unit.claim_templates {
            let claim = names::stateful_claim(&unit.name, volume, names::numbered(name)?.1);
            spec.volumes
                .push(Shorthand(VolumeUse { claim: Some(names::bare(&claim).into()), ..VolumeUse::named(volume) }));
            claims.extend((!self.draft.file.volumes.contains_key(&claim)).then(|| (claim, template.clone())));
        }
        Some(KnownPod { spec, claims, origin: unit.source.clone() })
    }
}
