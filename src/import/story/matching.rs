//! Finds a log's volumes in the manifests.

use csilab_cluster::names;
use serde_json::Value;

use super::set_up::SetUp;
use crate::import::fact::{VolumeNames, qualified};
use crate::import::manifests::Imported;

/// The manifests' claim for a volume, if they say enough to tell.
pub(in crate::import) fn claim_in(manifests: &Imported, volume: &VolumeNames) -> Option<String> {
    let is_same = |one: &Option<String>, other: &Option<String>| one.is_some() && one == other;
    let found = manifests.claims.iter().find(|it| {
        is_same(&it.pv, &volume.spec)
            || is_same(&it.handle, &volume.handle)
            || volume.claim.as_ref() == Some(&it.claim)
            || is_same(&it.uid.as_ref().map(|uid| format!("pvc-{uid}")), &volume.spec)
    });
    found.filter(|_| !volume.is_inline()).map(|it| it.claim.clone())
}

/// Each volume of a pod's spec: its name there, its name in rules, and whether it is inline.
pub(super) fn uses_in(spec: &Value, pod: &str) -> Vec<(String, String, bool)> {
    let (namespace, bare) = names::split(pod);
    let of = |volume: &Value| {
        let name = volume.as_str().or(volume["name"].as_str())?.to_owned();
        let claim = match volume["claim"].as_str() {
            _ if !volume["inline"].is_null() => return Some((name.clone(), name, true)),
            _ if !volume["ephemeral"].is_null() => format!("{bare}-{name}"),
            claim => claim.unwrap_or(&name).into(),
        };
        Some((name, qualified(namespace, &claim), false))
    };
    spec["volumes"].as_array().into_iter().flatten().filter_map(of).collect()
}

impl SetUp<'_> {
    /// The name in the manifests of each volume that is in them: by its PV, or by its place in a pod.
    pub(super) fn match_claims(&self, known: &[Option<(Value, String)>]) -> Vec<Option<String>> {
        let volumes = &self.story.cast.volumes;
        let mut claims: Vec<_> =
            volumes.iter().map(|it| claim_in(self.manifests, it).filter(|it| self.declared.contains_key(it))).collect();
        for (pod, (spec, _)) in known.iter().enumerate().filter_map(|(pod, known)| Some((pod, known.as_ref()?))) {
            let mut uses = uses_in(spec, &self.names.pods[pod]);
            for is_by_name in [true, false] {
                for (volume, names) in self.story.stays[pod].volumes.iter().map(|it| (*it, &volumes[*it])) {
                    uses.retain(|(_, claim, is_inline)| *is_inline || !claims.contains(&Some(claim.clone())));
                    let mut fitting = uses.iter().filter(|(name, _, is_inline)| {
                        *is_inline == names.is_inline()
                            && (!is_by_name || [&names.outer, &names.spec].contains(&&Some(name.clone())))
                    });
                    if let (Some((_, claim, _)), None, None) = (fitting.next(), fitting.next(), &claims[volume]) {
                        claims[volume] = Some(claim.clone());
                    }
                }
            }
        }
        claims
    }
}
