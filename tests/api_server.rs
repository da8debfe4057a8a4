//! `apiServer`, with the mock as the driver and `curl` as its client. The first test fetches Kubernetes.

#![cfg(real_cluster)]

use crate::manifests::{DEPLOY, MOCK, Project, changed, line_of};

/// `api URL [ARGUMENT…]`, as a program in a pod would ask.
const API: &str = r#"#!/bin/sh
account=/var/run/secrets/kubernetes.io/serviceaccount url=$1
shift
exec curl -sS --fail-with-body --noproxy '*' --cacert $account/ca.crt -H "Authorization: Bearer $(cat $account/token)" \
  -H 'Content-Type: application/json' "https://$KUBERNETES_SERVICE_HOST:$KUBERNETES_SERVICE_PORT$url" "$@"
"#;

/// A publish fails unless the server shows its pod under the UID in the target path, and all that goes with it.
const MOUNT: &str = r#"#!/bin/sh
has() { api "$1" >/dev/shm/answer && grep -q "$2" /dev/shm/answer || { cat /dev/shm/answer; exit 1; }; }
case "$*" in */pods/*)
  path="$*" && path=${path##*/pods/}
  has /api/v1/namespaces/default/pods/web "${path%%/*}"
  has /api/v1/namespaces/default/persistentvolumeclaims/data Bound
  has /api/v1/persistentvolumes mock.csilab.test
  has /api/v1/nodes/node-1 volumesAttached
  has /apis/storage.k8s.io/v1/csinodes/node-1 nodeID
  has /apis/storage.k8s.io/v1/csidrivers/mock.csilab.test podInfoOnMount
  has /apis/storage.k8s.io/v1/volumeattachments '"attached": true'
  has /apis/example.test/v1/namespaces/mock/tiers/gold Tier
esac
exec /bin/mount "$@"
"#;

/// It leaves an object that nothing would ever remove, and cannot start if an earlier one is there.
const START: &str = r#"#!/bin/sh
[ -z "$NODE" ] || api /api/v1/namespaces/mock/configmaps -d '{"metadata": {"name": "mark", "finalizers": ["a.test/b"]}}' || exit
exec csilab "$@" --mount-programs
"#;

const OBJECTS: &str = "
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: tiers.example.test}
spec:
  group: example.test
  scope: Namespaced
  names: {kind: Tier, plural: tiers}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
---
{apiVersion: example.test/v1, kind: Tier, metadata: {name: gold}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: mock}
rules:
  - {apiGroups: [''], resources: [configmaps], verbs: [create]}
  - {apiGroups: [''], resources: [pods, persistentvolumeclaims, persistentvolumes, nodes], verbs: [get, list]}
  - {apiGroups: [storage.k8s.io, example.test], resources: ['*'], verbs: [get, list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: mock}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: mock}
subjects: [{kind: ServiceAccount, name: mock-node, namespace: mock}]
";

const FAULT: &str = "volumes: {data: {}}
steps:
  - apiFault: {kind: Pod, by: driver, message: etcd is resting}
  - createPod: {name: web, volumes: [data]}
  - await: {event: FailedMount, pod: web}
  - await: {pod: web, is: Running}";

fn project(manifests: &str) -> Project {
    Project::with(&[
        ("deploy.yaml", manifests),
        ("api", API),
        ("mount", MOUNT),
        ("start", START),
        ("fault.yaml", FAULT),
    ])
}

const CHECK: &str = "csilab check --manifests deploy.yaml --driver-cmd start --network none --grace 50ms";

#[test]
#[ignore = "needs curl an-api-server"]
fn a_driver_sees_each_scenario_alone_and_its_requests_can_fail() {
    let finished =
        project(&format!("{DEPLOY}{OBJECTS}")).run(&format!("{CHECK} mounts-the-volume fault.yaml --deny unused"));
    finished.assert(0, &["API server   since its role names", "2 passed, 0 failed;"]);
}

#[test]
#[ignore = "needs curl an-api-server"]
fn a_missing_permission_is_a_finding_even_if_the_driver_cannot_start() {
    let manifests = changed("serviceAccountName: mock-node", "serviceAccountName: stranger") + OBJECTS;
    let place = format!("FAIL  manifests/permissions\n  deploy.yaml:{}:", line_of(&manifests, "stranger"));
    let words = "the service account mock/stranger may not create configmaps in the namespace mock";
    project(&manifests).run(&format!("{CHECK} --api-server")).assert(1, &[&place, words]);
}

#[test]
#[ignore = "needs curl an-api-server"]
fn a_refusal_that_the_driver_gets_over_is_a_warning() {
    let project = Project::with(&[
        ("deploy.yaml", DEPLOY),
        ("api", API),
        ("start", "#!/bin/sh\napi /api/v1/nodes; exec csilab \"$@\""),
    ]);
    let finished = project.run(&format!("{CHECK} mounts-the-volume --api-server"));
    finished.assert(0, &["WARN  manifests/permissions", "mock/mock-node may not list nodes"]);
}

#[test]
#[ignore = "needs curl an-api-server"]
fn without_manifests_a_driver_may_do_anything() {
    let script = "#!/bin/sh\ngrep -q token \"$1\" && [ \"$1\" = \"$KUBECONFIG\" ] && api /api/v1/nodes/node-1 && api /api/v1/namespaces/kube-system/serviceaccounts/default && shift && exec \"$@\"";
    let driver = format!("command: start {{kubeconfig}} {MOCK}\napiServer: true\nsetUp: api /api/v1/nodes/node-1");
    let project = Project::with(&[("api", API), ("start", script), ("driver.yaml", &driver)]);
    project.run("csilab check survives-a-restart --driver driver.yaml").assert(0, &["1 passed"]);
}

#[test]
fn a_fault_for_the_driver_is_skipped_without_its_api_server() {
    project("").run("csilab run fault.yaml").assert(0, &["SKIP", "`apiServer: true`"]);
}
