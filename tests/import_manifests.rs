//! `csilab import` on manifests: what it writes, what it says, and that the result passes.

use std::fs;

use csilab::Scenario;
use serde_json::{Value, json};

use crate::support::{Finished, csilab, in_memory};

const FIXTURES: &str = "tests/import/manifests";

struct Imported {
    finished: Finished,
    file: Value,
}

fn import(arguments: &[&str]) -> Finished {
    Finished::of(csilab().current_dir(FIXTURES).arg("import").args(arguments))
}

fn import_text(text: &str) -> Finished {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("own.yaml"), text).unwrap();
    Finished::of(csilab().current_dir(directory.path()).args(["import", "own.yaml"]))
}

impl Imported {
    /// It must pass, and each of its steps must have a comment that names a file.
    #[track_caller]
    fn of(finished: Finished) -> Imported {
        finished.assert(0, &[]);
        let outcome = in_memory().run(&Scenario::from_yaml("imported", &finished.stdout).unwrap()).unwrap();
        assert!(outcome.passed(), "{outcome}\n{}", finished.stdout);
        let steps = finished.stdout.split_once("\nsteps:\n").unwrap().1;
        for comment in steps.split_terminator("\n  - ").take(steps.matches("\n  - ").count()) {
            assert!(comment.contains("  # ") && comment.contains(".yaml:"), "{comment}");
        }
        Imported { file: serde_saphyr::from_str(&finished.stdout).unwrap(), finished }
    }

    fn steps(&self) -> &[Value] {
        self.file["steps"].as_array().unwrap()
    }

    /// The place and the argument of the step that creates this.
    #[track_caller]
    fn creation(&self, name: &str) -> (usize, &Value) {
        let arguments = self.steps().iter().map(|step| step.as_object().unwrap().iter().next().unwrap());
        let found = arguments.enumerate().find(|(_, (key, it))| key.starts_with("create") && it["name"] == name);
        found.map(|(index, (_, it))| (index, it)).unwrap_or_else(|| panic!("no {name} in {}", self.finished.stdout))
    }

    #[track_caller]
    fn has_step(&self, step: Value) {
        assert!(self.steps().contains(&step), "{step} is not in {}", self.finished.stdout);
    }

    #[track_caller]
    fn says(&self, parts: &[&str]) {
        let stderr = &self.finished.text[self.finished.stdout.len()..];
        parts.iter().for_each(|part| assert!(stderr.contains(part), "`{part}` is not in:\n{stderr}"));
    }
}

#[test]
fn what_bears_on_volumes_is_kept() {
    let shop = Imported::of(import(&["shop.yaml"]));
    let driver = json!({
        "name": "disk.example.com", "podInfoOnMount": true, "fsGroupPolicy": "File", "volumeLifecycleModes": ["Persistent"],
        "zones": {"node-1": "north"},
    });
    assert_eq!(shop.file["driver"], driver);
    assert_eq!(shop.file["drivers"]["files.example.com"]["attachRequired"], false);
    let zone = |zone| json!({"topology.disk.example.com/zone": zone});
    let class = json!({
        "parameters": {"iops": "3000", "csi.storage.k8s.io/fstype": "xfs"}, "reclaimPolicy": "Retain",
        "volumeBindingMode": "WaitForFirstConsumer", "allowedTopologies": [zone("north"), zone("south")],
        "mountOptions": ["noatime"], "allowVolumeExpansion": true,
    });
    assert_eq!(shop.file["classes"]["fast"], class);
    let volumes = json!({
        "shop/journal": {"accessMode": "ReadWriteOncePod", "volumeMode": "Block", "size": "1536Mi", "class": "fast"},
        "shop/media": {
            "accessMode": "ReadWriteMany", "size": "1Ti", "driver": "files.example.com", "handle": "filer#/export",
            "parameters": {"server": "filer"},
        },
    });
    assert_eq!(shop.file["volumes"], volumes);
    let pod = json!({
        "name": "shop/web", "scheduled": true, "fsGroup": 2000, "fsGroupChangePolicy": "OnRootMismatch",
        "terminationGracePeriodSeconds": 5, "tolerationSeconds": 20,
        "volumes": [
            {"name": "pictures", "claim": "media", "readOnly": true},
            "journal",
            {"name": "scratch", "ephemeral": {"size": "2Gi", "class": "fast"}},
            {"name": "certs", "inline": {"issuer": "internal"}, "driver": "files.example.com"},
        ],
        "initContainers": [{"name": "prepare", "mounts": ["scratch"]}, {"name": "proxy", "restartPolicy": "Always"}],
        "containers": [{"name": "app", "mounts": [
            {"name": "pictures", "subPath": "thumbs", "readOnly": true},
            {"name": "scratch", "subPath": "logs/web"},
            "certs",
            "journal",
        ]}],
    });
    assert_eq!(*shop.creation("shop/web").1, pod);
    let (set, deployment) = (shop.creation("shop/db").1, shop.creation("shop/gallery").1);
    assert_eq!([&set["podManagementPolicy"], &set["whenDeleted"]], ["Parallel", "Delete"]);
    assert_eq!(set["volumeClaimTemplates"], json!({"data": {"size": "10Gi", "class": "fast"}}));
    assert_eq!([&deployment["replicas"], &deployment["maxSurge"], &deployment["maxUnavailable"]], [3, 2, 1]);

    // The Job has given up the claim that only one pod may have.
    shop.has_step(json!({"await": {"pod": "shop/migrate", "is": "Succeeded"}}));
    shop.has_step(json!({"await": {"pod": "shop/web", "is": "Running"}}));
    shop.has_step(json!({"await": {"workload": "shop/db", "is": "Ready"}}));
    shop.says(&[
        "no bearing on volumes: 1 ConfigMap, 1 Service, 1 configMap volume\n",
        "VolumeGroupSnapshot shop/all: a scenario has nothing of this kind",
        "Pod shop/web: its volume legacy: it is of the kind `nfs`",
        "shop.yaml:1: CSIDriver disk.example.com: its `seLinuxMount`",
    ]);
}

#[test]
fn a_dump_is_played_by_its_owners() {
    let dump = Imported::of(import(&["dump.yaml"]));
    let pods: Vec<_> = dump.steps().iter().filter_map(|step| step["createPod"]["name"].as_str()).collect();
    assert_eq!(pods, ["prod/early", "prod/late"]);
    assert_eq!(dump.file["driver"]["zones"], json!({"worker-a": "north", "worker-b": "south", "worker-c": "south"}));
    // One claim has been expanded, and so is not as its template would make it.
    let volumes = dump.file["volumes"].as_object().unwrap();
    assert_eq!(Vec::from_iter(volumes.keys()), ["prod/cache", "prod/data-db-1", "prod/site"]);
    assert_eq!([&volumes["prod/data-db-1"]["size"], &volumes["prod/site"]["size"]], ["20Gi", "1181116007"]);
    assert_eq!(
        dump.creation("prod/db").1["volumeClaimTemplates"]["data"],
        json!({"size": "8Gi", "fsType": "ext4", "class": "standard"})
    );
    let early = dump.creation("prod/early").1;
    assert_eq!((&early["node"], &early["tolerationSeconds"]), (&json!("worker-b"), &json!(300)));
    assert_eq!(dump.creation("prod/web").1["strategy"], "Recreate");
    assert_eq!(dump.creation("prod/web").1["template"]["nodeSelector"], json!({"kubernetes.io/hostname": "worker-a"}));
    dump.has_step(json!({"await": {"workload": "prod/web", "is": "Ready"}}));
    dump.has_step(json!({"never": {"pod": "prod/late", "is": "Running", "for": "1m"}}));
    dump.says(&[
        "their owners: 1 PersistentVolumeClaim, 2 Pod, 1 ReplicaSet",
        "can be attached to one node only, and the pod prod/early has it on worker-b",
        "its class standard is missing, and is rebuilt from",
    ]);
}

#[test]
fn a_chart_gives_each_driver_its_flags_and_is_tried() {
    let chart = Imported::of(import(&["chart.yaml"]));
    let flags = json!({"provisioner": ["--timeout=60s", "--extra-create-metadata", "--enable-capacity"], "attacher": ["--worker-threads=3"]});
    assert_eq!(chart.file["sidecarFlags"], flags);
    assert_eq!(chart.file["drivers"]["files.example.com"]["sidecarFlags"], json!({"provisioner": ["--timeout=20m"]}));
    assert_eq!(chart.creation("try-nightly").1["class"], "nightly");
    chart.has_step(json!({"await": {"pod": "try-disk", "is": "Running"}}));
    chart.says(&["the attacher cannot work with `--timeout=soon`", "--enable-capacity", "the made-up pod try-disk"]);
}

#[test]
fn sources_come_before_what_is_made_of_them() {
    let sources = Imported::of(import(&["sources.yaml"]));
    let order = ["original-setup", "monday", "restored", "copy", "reader"].map(|name| sources.creation(name).0);
    assert!(order.is_sorted(), "{order:?}");
    assert_eq!(sources.creation("restored").1["attributesClass"], "gold");
    assert_eq!(
        *sources.creation("archive").1,
        json!({"name": "archive", "volume": "archive-source", "deletionPolicy": "Retain"})
    );
    sources.has_step(json!({"await": {"pod": "reader", "is": "Running"}}));
    sources.says(&[
        "tiny: it stays Pending: it is smaller than original",
        "a snapshot that exists already cannot be played",
    ]);
}

#[test]
fn each_example_of_a_folder_means_its_own_objects() {
    let examples = Imported::of(import(&["examples"]));
    let claim_of = |pod| examples.creation(pod).1["volumes"][0].clone();
    assert_eq!(claim_of("app"), "data");
    assert_eq!([&claim_of("app-alt2")["claim"], &claim_of("app-alt3")["claim"]], ["data-alt2", "data-alt3"]);
    assert_eq!(examples.creation("data-alt2").1["cloneOf"], "seed");
    assert_eq!(
        examples.file["volumes"]["data-alt3"]["nodeAffinity"],
        json!([{"topology.disk.example.com/zone": "north"}])
    );
    examples.says(&[
        "its class premium is missing",
        "its claim seed is missing",
        "PersistentVolumeClaim unfinished: `spec.resources.requests.storage` must be a size",
    ]);
}

#[test]
fn local_volumes_are_adopted_by_their_stateful_set() {
    let local = Imported::of(import(&["local.yaml"]));
    let volumes = json!({
        "data-queue-0": {"size": "100Gi", "local": "Directory"},
        "data-queue-1": {"size": "200Gi", "local": "Device", "fsType": "xfs"},
    });
    assert_eq!((&local.file["volumes"], &local.file["nodes"]), (&volumes, &json!(["rack-1"])));
    local.says(&["it is on rack-1, as all local volumes are", "scratch is of the kind `hostPath`"]);
}

#[test]
fn no_secret_comes_through() {
    let secrets = Imported::of(import(&["secrets.yaml"]));
    for value in ["hidden", "aGlkZGVu", "option,"] {
        assert!(!secrets.finished.text.contains(value), "{}", secrets.finished.text);
    }
    let keys = |value: &Value| Vec::from_iter(value.as_object().unwrap().keys().cloned());
    assert_eq!(keys(&secrets.file["secrets"]), ["absent", "blue-key", "storage/login"]);
    assert_eq!(keys(&secrets.file["secrets"]["storage/login"]), ["password", "user"]);
    assert_eq!(secrets.file["classes"]["smb"]["mountOptions"], json!(["username=me,password=***,vers=3.0", "noperm"]));
    assert_eq!(secrets.file["classes"]["smb"]["parameters"]["secretName"], "login");
}

#[test]
fn a_malformed_object_is_refused_without_its_values() {
    for (kind, rest, message) in [
        ("v1\nkind: Secret", "stringData: password:hidden", "own.yaml:1: Secret own: `stringData` must be a mapping"),
        ("v1\nkind: Secret", "data: [hidden]", "`data` must be a mapping"),
        ("storage.k8s.io/v1\nkind: StorageClass", "mountOptions: password=hidden", "`mountOptions` must be a list"),
        ("apps/v1\nkind: Deployment", "spec: {replicas: hidden}", "`spec.replicas` must be a whole number"),
        (
            "v1\nkind: PersistentVolumeClaim",
            "spec: {accessModes: [RWO]}",
            "`spec.accessModes[0]` must be one of ReadWriteOnce,",
        ),
    ] {
        let finished = import_text(&format!("apiVersion: {kind}\nmetadata: {{name: own}}\n{rest}\n"));
        finished.assert(2, &[message]);
        assert!(!finished.text.contains("hidden"), "{}", finished.text);
    }
}

fn pod(name: &str, container: &str, volumes: &str) -> String {
    format!(
        "---\n{{apiVersion: v1, kind: Pod, metadata: {{name: {name}}}, spec: {{containers: [{container}], volumes: [{volumes}]}}}}\n"
    )
}

fn claim(name: &str, spec: &str) -> String {
    format!("---\n{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: {name}}}, spec: {{{spec}}}}}\n")
}

const MOUNTS: &str = "{name: app, volumeMounts: [{name: v, mountPath: /v}]}";
const USES_DATA: &str = "{name: v, persistentVolumeClaim: {claimName: data}}";

#[test]
fn what_cannot_run_is_explained() {
    let driver = "{apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: {name: a.test}}\n";
    let replicas = format!(
        "---\n{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: web}}, spec: {{replicas: 2, template: {{spec: \
         {{containers: [{MOUNTS}], volumes: [{USES_DATA}]}}}}}}}}\n"
    );
    let exclusive = claim("data", "accessModes: [ReadWriteOncePod]");
    let circle = claim("a", "dataSource: {kind: PersistentVolumeClaim, name: b}")
        + &claim("b", "dataSource: {kind: PersistentVolumeClaim, name: a}");
    for (text, words) in [
        (
            exclusive + &replicas,
            "only 1 of its 2 pods can: its claim data is ReadWriteOncePod, and the pod web-1 has it",
        ),
        (driver.to_owned() + &pod("web", MOUNTS, "{name: v, csi: {driver: a.test}}"), "does not list `Ephemeral`"),
        (
            claim("data", "volumeMode: Block") + &pod("web", MOUNTS, USES_DATA),
            "is a block device, but is among the `volumeMounts`",
        ),
        (claim("data", "") + &circle, "its sources form a circle"),
    ] {
        Imported::of(import_text(&text)).says(&[words]);
    }
}

#[test]
fn a_volume_that_no_container_has_holds_nothing_up() {
    let volumes = format!("{USES_DATA}, {{name: idle, persistentVolumeClaim: {{claimName: data}}}}");
    Imported::of(import_text(&pod("web", MOUNTS, &volumes)))
        .has_step(json!({"await": {"pod": "web", "is": "Running"}}));
}

#[test]
fn a_claim_that_was_restored_under_its_own_name_starts_empty() {
    let snapshot = "{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshot, metadata: {name: old}, \
        spec: {source: {persistentVolumeClaimName: data}}}\n";
    let imported = Imported::of(import_text(
        &(snapshot.to_owned() + &claim("data", "dataSource: {kind: VolumeSnapshot, name: old}")),
    ));
    assert_eq!(imported.creation("old").1["volume"], "data");
    imported.says(&["its source, VolumeSnapshot old; it starts empty"]);
}

#[test]
fn names_that_a_scenario_cannot_have_are_changed() {
    let long = "a".repeat(100);
    let volume = format!("{{name: v, persistentVolumeClaim: {{claimName: {long}}}}}");
    let imported = Imported::of(import_text(&(claim(&long, "") + &pod("\"<My Pod>\\n- x\"", MOUNTS, &volume))));
    assert_eq!(imported.creation("my-pod----x").1["volumes"][0]["claim"].as_str().unwrap().len(), 63);
}

#[test]
fn a_pod_or_a_volume_can_be_picked() {
    let picked = Imported::of(import(&["dump.yaml", "--pod", "prod/web-6b7c9d8f5-x2x4q"]));
    assert_eq!((picked.steps().len(), picked.creation("prod/web").0), (2, 0));
    let picked = Imported::of(import(&["dump.yaml", "--volume", "disk-0"]));
    assert_eq!((picked.steps().len(), picked.creation("prod/db").0), (2, 0));
}

#[test]
fn manifests_without_volumes_are_nothing_to_import() {
    import_text(&pod("web", "{name: app}", "{name: v, emptyDir: {}}"))
        .assert(2, &["nothing to import", "1 Pod", "StorageClass"]);
}
