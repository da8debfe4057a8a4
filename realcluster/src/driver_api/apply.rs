//! Puts a driver's manifests in the API server, as `kubectl create` would.

use std::collections::{BTreeMap, BTreeSet};

use csilab_cluster::names::{NAMESPACE, split};
use http::Method;
use serde_json::{Value, json};

use super::{POD_ACCOUNT, Seed, UNLIMITED_ACCOUNT};
use crate::Error;
use crate::api::objects::list;
use crate::api::{Api, Resource, define_snapshots, text};
use crate::program::until;

pub(super) const ACCOUNTS: Resource = Resource::namespaced("v1", "ServiceAccount", "serviceaccounts");
const NAMESPACES: Resource = Resource::global("v1", "Namespace", "namespaces");
const RBAC: &str = "rbac.authorization.k8s.io/v1";
const ROLES: Resource = Resource::global(RBAC, "ClusterRole", "clusterroles");
const BINDINGS: Resource = Resource::global(RBAC, "ClusterRoleBinding", "clusterrolebindings");
const DEFINITION: &str = "CustomResourceDefinition";

/// Nothing would answer for the first three, and the others are the scenario's to make.
const LEFT_OUT: [&str; 6] = [
    "APIService",
    "MutatingWebhookConfiguration",
    "ValidatingWebhookConfiguration",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "Pod",
];
/// These are there only to be read, so one that the server refuses is done without.
const OPTIONAL: [&str; 8] =
    ["CSIDriver", "CronJob", "DaemonSet", "Deployment", "Job", "Service", "StatefulSet", "StorageClass"];

pub(super) async fn objects(api: &Api, seed: &Seed) -> Result<(), Error> {
    let accounts = || seed.accounts.iter().map(String::as_str).chain([POD_ACCOUNT]);
    let of_kind = |kind| seed.objects.iter().enumerate().filter(move |(_, object)| object["kind"] == kind);
    let mut kinds = Kinds { api, known: BTreeMap::new() };
    for (index, object) in of_kind("Namespace").chain(of_kind(DEFINITION)) {
        kinds.create(index, object).await?;
    }
    let named = seed.objects.iter().filter_map(|object| object["metadata"]["namespace"].as_str());
    for namespace in BTreeSet::from_iter(named.chain(accounts().map(|account| split(account).0))) {
        api.provide(NAMESPACES, namespace, json!({})).await?;
    }
    // A controller would make these, and no pod is admitted without one.
    for namespace in list(&api.get("/api/v1/namespaces").await?.unwrap_or_default()["items"]) {
        api.provide(ACCOUNTS, &format!("{}/default", text(&namespace["metadata"]["name"])), json!({})).await?;
    }
    define_snapshots(api).await?;
    for (_, definition) in of_kind(DEFINITION) {
        let (spec, served) =
            (&definition["spec"], list(&definition["spec"]["versions"]).find(|it| it["served"] == true));
        let Some(version) = served.map(|version| format!("{}/{}", text(&spec["group"]), text(&version["name"]))) else {
            continue;
        };
        let is_served = || async { discover(api, &version).await.contains_key(text(&spec["names"]["kind"])) };
        until("the API server did not serve a custom resource", is_served).await?;
    }
    let is_done =
        |object: &Value| ["Namespace", DEFINITION].iter().chain(&LEFT_OUT).any(|kind| object["kind"] == *kind);
    for (index, object) in seed.objects.iter().enumerate().filter(|(_, object)| !is_done(object)) {
        kinds.create(index, object).await?;
    }
    for account in accounts() {
        api.provide(ACCOUNTS, account, json!({})).await?;
    }
    let (namespace, name) = split(UNLIMITED_ACCOUNT);
    let subject = json!({"kind": "ServiceAccount", "namespace": namespace, "name": name});
    api.provide(
        BINDINGS,
        name,
        json!({"roleRef": {"kind": "ClusterRole", "name": "cluster-admin"}, "subjects": [subject]}),
    )
    .await?;
    aggregate_roles(api).await
}

/// The plural of each kind of a group's version, and whether it has namespaces.
type Served = BTreeMap<String, (String, bool)>;

struct Kinds<'a> {
    api: &'a Api,
    known: BTreeMap<String, Served>,
}

fn root(version: &str) -> String {
    format!("/{}/{version}", if version.contains('/') { "apis" } else { "api" })
}

async fn discover(api: &Api, version: &str) -> Served {
    let found = api.get(&root(version)).await.ok().flatten().unwrap_or_default();
    let resources = list(&found["resources"]).filter(|it| !text(&it["name"]).contains('/'));
    resources.map(|it| (text(&it["kind"]).into(), (text(&it["name"]).into(), it["namespaced"] == true))).collect()
}

impl Kinds<'_> {
    /// A kind that the server does not know belongs to some other part of the user's cluster.
    async fn create(&mut self, index: usize, object: &Value) -> Result<(), Error> {
        let (version, kind) = (text(&object["apiVersion"]), text(&object["kind"]));
        if !self.known.contains_key(version) {
            self.known.insert(version.into(), discover(self.api, version).await);
        }
        let Some((plural, is_namespaced)) = self.known[version].get(kind) else { return Ok(()) };
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or(NAMESPACE);
        let namespace = if *is_namespaced { format!("/namespaces/{namespace}") } else { String::new() };
        let mut object = object.clone();
        // What `kubectl get` prints has it.
        object["metadata"].as_object_mut().map(|metadata| metadata.remove("resourceVersion"));
        match self.api.send(Method::POST, &format!("{}{namespace}/{plural}", root(version)), Some(&object)).await {
            Ok(_) | Err(Error::Refused { code: 409, .. }) => Ok(()),
            Err(Error::Refused { .. }) if OPTIONAL.contains(&kind) => Ok(()),
            Err(Error::Refused { message, .. }) => Err(Error::Invalid { index, message }),
            Err(error) => Err(error),
        }
    }
}

/// Does the work of the controller that fills `view`, `edit` and any other role with an `aggregationRule`.
async fn aggregate_roles(api: &Api) -> Result<(), Error> {
    let all = api.get(ROLES.url_of("").trim_end_matches('/')).await?.unwrap_or_default();
    let parts = |role: &Value| {
        let selects = |part: &&Value| {
            let has = |(key, value): (&String, &Value)| part["metadata"]["labels"][key] == *value;
            let mut selectors = list(&role["aggregationRule"]["clusterRoleSelectors"]);
            selectors.any(|it| it["matchLabels"].as_object().is_some_and(|labels| labels.iter().all(has)))
        };
        list(&all["items"]).filter(selects).collect::<Vec<_>>()
    };
    for role in list(&all["items"]).filter(|role| role["aggregationRule"].is_object()) {
        let (mut found, mut pending) = (BTreeMap::new(), parts(role));
        while let Some(part) = pending.pop() {
            if found.insert(text(&part["metadata"]["name"]), part).is_none() {
                pending.extend(parts(part));
            }
        }
        let rules = json!({"rules": Value::from_iter(found.values().flat_map(|part| list(&part["rules"])).cloned())});
        api.send(Method::PATCH, &ROLES.url_of(text(&role["metadata"]["name"])), Some(&rules)).await?;
    }
    Ok(())
}
