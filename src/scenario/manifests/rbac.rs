//! Tells from its roles whether a driver itself uses the API server.

use super::object::{Object, find};
use super::workload::Workload;

/// What the sidecars' own roles name.
const SIDECARS_USE: [&str; 20] = [
    "configmaps",
    "csidrivers",
    "csinodeinfos",
    "csinodes",
    "csistoragecapacities",
    "daemonsets",
    "deployments",
    "endpoints",
    "events",
    "leases",
    "nodes",
    "persistentvolumeclaims",
    "persistentvolumes",
    "pods",
    "replicasets",
    "secrets",
    "statefulsets",
    "storageclasses",
    "volumeattachments",
    "volumeattributesclasses",
];
/// What the snapshotter's and the provisioner's roles name beside those, or once did.
const SIDECAR_GROUPS: [&str; 5] = [
    "snapshot.storage.k8s.io",
    "groupsnapshot.storage.k8s.io",
    "gateway.networking.k8s.io",
    "cbt.storage.k8s.io",
    "apiextensions.k8s.io",
];
/// These admit a pod, and are no requests of its own.
const POLICIES: [&str; 2] = ["podsecuritypolicies", "securitycontextconstraints"];

/// A resource that the workload's service account may use, and that none of its sidecars has a use for.
pub(super) fn own_use(workload: &Workload<'_>, objects: &[Object]) -> Option<String> {
    let (account, has_sidecars) = (workload.service_account().0, workload.is_controller());
    let is_bound = |binding: &&Object| {
        let mut subjects = binding.at("subjects").items().into_iter();
        subjects.any(|it| it.at("kind").text() == "ServiceAccount" && it.at("name").text() == account)
    };
    let roles = objects.iter().filter(is_bound).filter_map(|binding| {
        find(objects, &binding.at("roleRef.kind").text(), binding.namespace(), &binding.at("roleRef.name").text())
    });
    roles
        .flat_map(|role| role.at("rules").items())
        .flat_map(|rule| {
            let texts = |key| rule.at(key).items().into_iter().map(|item| item.text());
            let is_theirs = |resource: &str| {
                let is_known = SIDECARS_USE.contains(&resource.split('/').next().unwrap_or_default());
                let makes_pods =
                    resource.starts_with("pods") && texts("verbs").any(|verb| verb == "create" || verb == "*");
                (is_known && !makes_pods) || texts("apiGroups").all(|group| SIDECAR_GROUPS.contains(&&*group))
            };
            texts("resources")
                .filter(|it| !(POLICIES.contains(&&**it) || (has_sidecars && is_theirs(it))))
                .collect::<Vec<_>>()
        })
        .min_by_key(|resource| SIDECARS_USE.contains(&&**resource))
}
