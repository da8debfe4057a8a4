//! What the sidecars and the kubelet put in their requests, where no condition can see it.

use csilab::{Lab, Method, Scenario};
use csilab_proto::csi;
use serde_json::{Value, json};

use crate::support;
use crate::support::in_memory;

const TOKENS: &str = "csi.storage.k8s.io/serviceAccount.tokens";

fn lab(set_up: &str) -> Lab {
    Lab::with(in_memory(), set_up).unwrap()
}

fn tokens(lab: &Lab) -> Vec<Value> {
    let publishes = lab.calls(Method::NodePublishVolume).into_iter();
    let requests = publishes.map(|call| call.request.decode::<csi::NodePublishVolumeRequest>().unwrap());
    requests.filter_map(|request| serde_json::from_str(request.volume_context.get(TOKENS)?).ok()).collect()
}

#[test]
fn tokens_have_the_recorded_shape_and_stay_out_of_the_trace() {
    let mut lab = lab(
        "driver: {tokenRequests: [{audience: vault, expirationSeconds: 600}, {audience: ''}]}\nvolumes: {data: {}}",
    );
    lab.create_pod("web", &["data"]).unwrap().await_running("web").unwrap();
    let ours = tokens(&lab).remove(0);
    let records =
        include_str!("recordings/tokens.jsonl").lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let real = records
        .filter_map(|record| serde_json::from_str::<Value>(record["request"]["volume_context"][TOKENS].as_str()?).ok());
    let shape = |tokens: &Value| -> Vec<String> {
        let fields = tokens.as_object().unwrap().iter().flat_map(|(audience, token)| {
            token.as_object().unwrap().iter().map(move |(key, value)| {
                let length = if key == "token" { 0 } else { value.as_str().unwrap().len() };
                format!("{audience} {key} {length}")
            })
        });
        fields.collect()
    };
    assert_eq!(shape(&ours), shape(&{ real }.next().unwrap()));
    assert!(!support::trace_of(&lab.finish().unwrap()).contains(ours["vault"]["token"].as_str().unwrap()));
}

#[test]
fn a_token_is_renewed_after_four_fifths_of_its_life() {
    let mut lab = lab(
        "driver: {requiresRepublish: true, tokenRequests: [{audience: vault, expirationSeconds: 600}]}\nvolumes: {data: {}}",
    );
    let distinct = |lab: &Lab| {
        let mut all = tokens(lab);
        all.dedup();
        all.len()
    };
    lab.create_pod("web", &["data"]).unwrap().step("sleep: 8m").unwrap();
    assert_eq!(distinct(&lab), 1);
    lab.step("sleep: 2m").unwrap();
    assert_eq!(distinct(&lab), 2);
}

#[test]
fn a_class_gives_its_parameters_and_prefers_the_selected_nodes_zone() {
    let mut lab = lab("
driver: {zones: {node-1: a, node-2: b, node-3: c}}
nodes: [node-1, node-2, node-3]
secrets: {data-key: {key: open-sesame}}
attributesClasses: {gold: {tier: gold}}
classes:
  late:
    volumeBindingMode: WaitForFirstConsumer
    mountOptions: [noatime]
    parameters:
      type: ssd
      csi.storage.k8s.io/fstype: xfs
      csi.storage.k8s.io/provisioner-secret-name: ${pvc.name}-key
      csi.storage.k8s.io/provisioner-secret-namespace: ${pvc.namespace}
volumes: {data: {class: late, attributesClass: gold, size: 1.5Gi}}");
    lab.step("createPod: {name: web, node: node-2, volumes: [data]}").unwrap().await_running("web").unwrap();
    let request = lab.calls(Method::CreateVolume)[0].request.json();
    let zones =
        |zones: [&str; 3]| json!(zones.map(|zone| json!({"segments": {"topology.mock.csilab.test/zone": zone}})));
    assert_eq!(
        request["accessibility_requirements"],
        json!({"preferred": zones(["b", "c", "a"]), "requisite": zones(["a", "b", "c"])})
    );
    assert_eq!(request["parameters"], json!({"type": "ssd"}));
    assert_eq!(request["mutable_parameters"], json!({"tier": "gold"}));
    assert_eq!(request["secrets"], json!({"key": "***"}));
    assert_eq!(request["capacity_range"], json!({"required_bytes": "1610612736"}));
    assert_eq!(request["volume_capabilities"][0]["mount"], json!({"fs_type": "xfs", "mount_flags": ["noatime"]}));
    assert!(lab.finish().unwrap().passed());
}

#[test]
fn the_api_servers_refusals_fail_the_step() {
    let set_up = "classes: {fixed: {}, late: {volumeBindingMode: WaitForFirstConsumer}}
volumes: {data: {size: 2Gi}, fixed: {class: fixed}, late: {class: late}}";
    for (step, refusal) in [
        ("expandClaim: {name: data, size: 1Gi}", "can only be lowered to more than that"),
        ("expandClaim: {name: fixed, size: 2Gi}", "allowVolumeExpansion"),
        ("expandClaim: {name: late, size: 2Gi}", "until it is bound"),
    ] {
        let outcome =
            in_memory().run(&Scenario::from_yaml("refused", &format!("{set_up}\nsteps: [{step}]")).unwrap()).unwrap();
        assert!(outcome.to_string().contains(refusal), "{outcome}");
    }
}
