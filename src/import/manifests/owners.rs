//! A cluster's dump has workloads together with what they have made. Only the workloads are played.

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use super::names;
use super::objects::Objects;
use super::shelf::Found;

/// An object's kind, and its name in the manifests.
pub(super) type Owner = (&'static str, String);

impl Objects {
    /// The last in its chain of owners that the manifests have.
    pub fn top_owner<T>(&self, found: &Found<T>) -> Option<Owner> {
        let owner = found.owner()?;
        let name = names::beside(&found.given, &owner.name);
        let named_above = |owner: Option<&OwnerReference>, kind: &str| {
            owner.filter(|owner| owner.kind == kind).map(|owner| names::beside(&name, &owner.name))
        };
        let (kind, above) = match owner.kind.as_str() {
            "StatefulSet" => ("StatefulSet", None),
            "DaemonSet" => ("DaemonSet", None),
            "Deployment" => ("Deployment", None),
            "CronJob" => ("CronJob", None),
            "Job" => (
                "Job",
                self.jobs
                    .nearest(&name, &found.origin)
                    .and_then(|it| named_above(it.owner(), "CronJob"))
                    .map(|it| ("CronJob", it)),
            ),
            "ReplicaSet" => {
                let deployment = match self.replica_sets.nearest(&name, &found.origin) {
                    Some(set) => named_above(set.owner(), "Deployment"),
                    // It is called after its Deployment, with a hash.
                    None => name.rsplit_once('-').map(|(deployment, _)| deployment.into()),
                };
                ("ReplicaSet", deployment.map(|name| ("Deployment", name)))
            }
            _ => return None,
        };
        above.into_iter().chain([(kind, name)]).find(|owner| self.has(owner))
    }

    fn has(&self, (kind, name): &Owner) -> bool {
        match *kind {
            "StatefulSet" => self.stateful_sets.has(name),
            "DaemonSet" => self.daemon_sets.has(name),
            "Deployment" => self.deployments.has(name),
            "ReplicaSet" => self.replica_sets.has(name),
            "Job" => self.jobs.has(name),
            _ => self.cron_jobs.has(name),
        }
    }

    /// Whether it is the claim of a generic ephemeral volume of a pod among the manifests.
    pub fn is_ephemeral(&self, claim: &Found<PersistentVolumeClaim>) -> bool {
        let owner = claim.owner().filter(|owner| owner.kind == "Pod");
        let pod = owner.and_then(|owner| self.pods.nearest(&names::beside(&claim.given, &owner.name), &claim.origin));
        pod.is_some_and(|pod| {
            let mut volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
            volumes.any(|it| it.ephemeral.is_some() && names::ephemeral_claim(&pod.given, &it.name) == claim.given)
        })
    }
}
