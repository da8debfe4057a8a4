//! The `.proto` files against `wire.tsv`, which lists every fact of the upstream wire format: 1.13's, and 1.12's `VolumeCondition`.

use std::collections::BTreeSet;

use csilab_proto::{FILE_DESCRIPTOR_SET, Method, Payload, csi};
use prost::Message;
use prost_reflect::{DescriptorPool, FieldDescriptor, Kind};

fn type_name(field: &FieldDescriptor) -> String {
    match field.kind() {
        Kind::Message(entry) if field.is_map() => {
            format!("map<{},{}>", type_name(&entry.map_entry_key_field()), type_name(&entry.map_entry_value_field()))
        }
        Kind::Message(message) => message.full_name().into(),
        Kind::Enum(enumeration) => enumeration.full_name().into(),
        scalar => format!("{scalar:?}"),
    }
}

fn rows(pool: &DescriptorPool) -> BTreeSet<String> {
    let secret = pool.get_extension_by_name("csi.v1.csi_secret").unwrap();
    let mut rows = BTreeSet::new();
    for service in pool.services() {
        for method in service.methods() {
            let types = format!("{}->{}", method.input().full_name(), method.output().full_name());
            let note = if method.is_server_streaming() { "stream" } else { "" };
            rows.insert(format!("rpc\t{}\t{}\t\t{types}\t{note}", service.full_name(), method.name()));
        }
    }
    for owner in pool.all_enums().filter(|e| e.package_name() != "google.protobuf") {
        rows.extend(owner.values().map(|v| format!("enum\t{}\t{}\t{}\t\t", owner.full_name(), v.name(), v.number())));
    }
    for owner in pool.all_messages().filter(|m| m.package_name() != "google.protobuf" && !m.is_map_entry()) {
        rows.insert(format!("message\t{}\t\t\t\t", owner.full_name()));
        for field in owner.fields() {
            let note = match field.containing_oneof() {
                Some(oneof) => format!("oneof={}", oneof.name()),
                None if field.options().has_extension(&secret) => "secret".into(),
                None if field.is_list() => "repeated".into(),
                None => String::new(),
            };
            let (name, number, kind) = (field.name(), field.number(), type_name(&field));
            rows.insert(format!("field\t{}\t{name}\t{number}\t{kind}\t{note}", owner.full_name()));
        }
    }
    rows
}

#[test]
fn the_protos_are_wire_identical_to_upstream() {
    let ours = rows(&DescriptorPool::decode(FILE_DESCRIPTOR_SET).unwrap());
    let upstream: BTreeSet<String> = include_str!("wire.tsv").lines().skip(1).map(String::from).collect();
    assert_eq!(ours.symmetric_difference(&upstream).collect::<Vec<_>>(), Vec::<&String>::new());
}

#[test]
fn json_hides_secrets_and_tokens_and_leaves_out_defaults() {
    let request = csi::NodePublishVolumeRequest {
        secrets: [("key".into(), "s3cret".into())].into(),
        volume_context: [("csi.storage.k8s.io/serviceAccount.tokens".into(), "t0ken".into())].into(),
        ..Default::default()
    };
    assert_eq!(
        Payload::request(Method::NodePublishVolume, request.encode_to_vec().into()).json(),
        serde_json::json!({
            "secrets": {"key": "***"},
            "volume_context": {"csi.storage.k8s.io/serviceAccount.tokens": "***"},
        })
    );
}

#[test]
fn bytes_that_do_not_decode_are_counted_but_not_shown() {
    let payload = Payload::request(Method::NodeStageVolume, b"\xffs3cret".to_vec().into());
    assert_eq!(payload.json(), serde_json::json!({"undecodable_bytes": 7}));
}
