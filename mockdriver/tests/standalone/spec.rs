//! The specification's rules and error tables.

use csilab_mockdriver::csi::volume_capability::access_mode::Mode;
use csilab_mockdriver::csi::*;
use csilab_mockdriver::{Capability, Channel, Code, Method, TestDriver};
use serde_json::{Value, json};

use crate::rig::*;

const GIB: i64 = 1 << 30;

/// Calls a method with an empty request.
async fn call_empty(channel: Channel, method: Method) -> Code {
    let path = format!("/{}/{method}", method.service()).parse().unwrap();
    let codec = tonic_prost::ProstCodec::<(), ()>::default();
    code(tonic::client::Grpc::new(channel).server_streaming(tonic::Request::new(()), path, codec).await)
}

fn csi_methods() -> impl Iterator<Item = Method> {
    Method::ALL.iter().copied().filter(|method| method.service().starts_with("csi."))
}

async fn advertised(driver: &TestDriver) -> Value {
    for method in csi_methods().filter(|method| method.name().ends_with("Capabilities")) {
        call_empty(driver.channel(), method).await;
    }
    driver.calls().into_iter().map(|call| call.response).collect()
}

#[tokio::test]
async fn every_method_is_served_and_wants_its_required_fields() {
    let driver = TestDriver::start();
    for method in csi_methods() {
        let needs_nothing = method != Method::ValidateVolumeCapabilities
            && ["Capabilities", "Info", "Probe", "List", "Capacity", "Storage"]
                .iter()
                .any(|word| method.name().contains(word));
        let wanted = if needs_nothing { Code::Ok } else { Code::InvalidArgument };
        assert_eq!(call_empty(driver.channel(), method).await, wanted, "{method}");
    }
}

#[tokio::test]
async fn each_capability_can_be_switched_off() {
    let full = || full().advertise_health(true);
    let everything = advertised(&TestDriver::with(full())).await;
    for &capability in Capability::ALL {
        assert_eq!(capability.name().to_lowercase().replace('_', "-").parse::<Capability>().unwrap(), capability);
        assert_ne!(
            advertised(&TestDriver::with(full().capability(capability, false))).await,
            everything,
            "{capability}"
        );
    }
    let driver = TestDriver::with(full().capability(Capability::CreateDeleteSnapshot, false));
    for method in csi_methods() {
        let is_off = format!("{}{method}", method.service()).contains("Snapshot") || method.service().contains("Group");
        assert_eq!(call_empty(driver.channel(), method).await == Code::Unimplemented, is_off, "{method}");
    }
}

#[tokio::test]
async fn credentials_are_required_wherever_a_request_can_carry_them() {
    let driver = TestDriver::with(full().require_secret("password", "hunter2"));
    for method in csi_methods() {
        let has_secrets = csilab_proto::Fields::of_request(method, &json!({ "secrets": null })).is_ok();
        assert_eq!(call_empty(driver.channel(), method).await == Code::Unauthenticated, has_secrets, "{method}");
    }
    for (password, wanted) in [("hunter3", Code::Unauthenticated), ("hunter2", Code::Ok)] {
        let request = CreateVolumeRequest { secrets: [("password".into(), password.into())].into(), ..create("a") };
        assert_eq!(code(call(&driver.channel(), request).await), wanted);
    }
    assert!(!format!("{:?}", driver.calls()).contains("hunter"));
}

#[tokio::test]
async fn create_volume_follows_its_error_table() {
    let driver = TestDriver::with(full().capacity(3 * GIB as u64));
    let channel = driver.channel();
    let source = Disk::new(&channel, "source").await;
    let clone = json!({"volume": {"volume_id": source.id}});
    let zone = |zone| json!([{"segments": {"topology.mock.csilab.test/zone": zone}}]);
    for (fields, wanted) in [
        (json!({"name": "x".repeat(129)}), Code::InvalidArgument),
        (json!({"name": "a\u{7}"}), Code::InvalidArgument),
        (json!({"parameters": {"a": "x".repeat(4096)}}), Code::InvalidArgument),
        (json!({"mutable_parameters": {"colour": "red"}}), Code::InvalidArgument),
        (json!({"volume_content_source": {}}), Code::InvalidArgument),
        (json!({"accessibility_requirements": {}}), Code::InvalidArgument),
        (
            json!({"volume_content_source": clone, "volume_capabilities": [{"block": {}, "access_mode": {"mode": 1}}]}),
            Code::InvalidArgument,
        ),
        (json!({"volume_content_source": {"snapshot": {"snapshot_id": "gone"}}}), Code::NotFound),
        (json!({"name": "source", "parameters": {"a": "b"}}), Code::AlreadyExists),
        (json!({"name": "source", "volume_content_source": clone}), Code::AlreadyExists),
        (json!({"accessibility_requirements": {"requisite": zone("moon")}}), Code::ResourceExhausted),
        (json!({"capacity_range": {"required_bytes": 2 * GIB + 1}}), Code::ResourceExhausted),
        (json!({"capacity_range": {"required_bytes": i64::MAX}}), Code::OutOfRange),
        (json!({"volume_content_source": clone, "capacity_range": {"limit_bytes": GIB - 1}}), Code::OutOfRange),
        (
            json!({"mutable_parameters": {"tier": "gold"}, "accessibility_requirements": {"requisite": zone("zone-1")}}),
            Code::Ok,
        ),
        (json!({"accessibility_requirements": {"requisite": zone("moon")}}), Code::AlreadyExists),
    ] {
        assert_eq!(code(call(&channel, with(create("new"), fields.clone())).await), wanted, "{fields}");
    }
    assert_eq!(call(&channel, GetCapacityRequest::default()).await.unwrap().available_capacity, GIB);
    source.snapshot("fits").await.unwrap();
    assert_eq!(code(source.snapshot("does-not").await), Code::ResourceExhausted);
    source.delete().await;
    assert_eq!(call(&channel, GetCapacityRequest::default()).await.unwrap().available_capacity, GIB);
}

#[tokio::test]
async fn attaching_respects_zones_limits_and_access_modes() {
    let driver = TestDriver::with(full().max_volumes_per_node(1).node("node-2", "zone-2"));
    let channel = driver.channel();
    let info = call(&channel, NodeGetInfoRequest {}).await.unwrap();
    let here = json!({"preferred": [{"segments": info.accessible_topology.unwrap().segments}]});
    let zonal = Disk::of(&channel, "zonal", false, json!({ "accessibility_requirements": here })).await;
    let free = Disk::new(&channel, "free").await;
    assert_eq!(info.max_volumes_per_node, 1);
    assert_eq!(zonal.attach("node-2").await, Code::FailedPrecondition);
    assert_eq!([zonal.attach("node-1").await, zonal.attach("node-1").await], [Code::Ok; 2]);
    assert_eq!([free.attach("node-1").await, free.attach("node-2").await], [Code::ResourceExhausted, Code::Ok]);
    assert_eq!([zonal.detach().await, free.attach("node-1").await], [Code::Ok, Code::FailedPrecondition]);

    driver.server().mock().unwrap().set_condition(&free.id, Some("on fire")).unwrap();
    let status = free.ask::<ControllerGetVolumeRequest>(json!({})).await.unwrap().status.unwrap();
    assert_eq!(status.published_node_ids, ["node-2"]);
    assert_eq!(status.volume_condition, Some(VolumeCondition { abnormal: true, message: "on fire".into() }));
}

#[tokio::test]
async fn health_is_served_always_and_advertised_on_request() {
    let driver = TestDriver::start();
    let (well, unwell) = (Disk::new(&driver.channel(), "well").await, Disk::new(&driver.channel(), "unwell").await);
    driver.server().mock().unwrap().set_condition(&unwell.id, Some("on fire")).unwrap();
    let health = unwell.ask::<ControllerGetVolumeHealthRequest>(json!({})).await.unwrap().volume_health.unwrap();
    let [problem] = &health.health_statuses[..] else { panic!("{health:?}") };
    assert_eq!((problem.status(), problem.message.as_str()), (VolumeHealthErrorType::Degraded, "on fire"));
    assert_eq!(
        unwell.ask::<NodeGetVolumeHealthRequest>(json!({})).await.unwrap().volume_health.as_ref(),
        Some(&health)
    );
    assert_eq!(
        well.ask::<NodeGetVolumeHealthRequest>(json!({})).await.unwrap().volume_health.unwrap().health_statuses,
        []
    );
    let mut controller = controller_client::ControllerClient::new(driver.channel());
    let listed = controller.controller_list_volume_health(ControllerListVolumeHealthRequest::default()).await;
    assert_eq!(listed.unwrap().into_inner().entries, [health]);

    assert!(!advertised(&TestDriver::start()).await.to_string().contains("HEALTH"));
    let listed = advertised(&TestDriver::with(full().advertise_health(true))).await.to_string();
    let counts = ["GET_VOLUME_HEALTH", "LIST_VOLUME_HEALTH", "GET_STORAGE_HEALTH"].map(|it| listed.matches(it).count());
    assert_eq!(counts, [2, 1, 1]);
}

#[tokio::test]
async fn paging_survives_the_deletion_of_what_it_has_given() {
    let channel = TestDriver::start().channel();
    for index in 0..7 {
        Disk::new(&channel, &index.to_string()).await;
    }
    let (all, mut seen, mut token) = (volume_ids(&channel).await, Vec::new(), String::new());
    for size in [3, 3, 1] {
        let page =
            ask::<ListVolumesRequest>(&channel, json!({"max_entries": 3, "starting_token": token})).await.unwrap();
        assert_eq!((page.entries.len(), page.next_token.is_empty()), (size, size < 3));
        token = page.next_token;
        for id in page.entries.into_iter().map(|entry| entry.volume.unwrap().volume_id) {
            ask::<DeleteVolumeRequest>(&channel, json!({ "volume_id": id })).await.unwrap();
            seen.push(id);
        }
    }
    assert_eq!(seen, all);
    assert_eq!(code(ask::<ListVolumesRequest>(&channel, json!({"starting_token": "7"})).await), Code::Aborted);
    assert_eq!(code(ask::<ListSnapshotsRequest>(&channel, json!({"max_entries": -1})).await), Code::InvalidArgument);
}

#[tokio::test]
async fn expansion_goes_from_the_controller_to_the_node() {
    let size = |bytes: i64| json!({"capacity_range": {"required_bytes": bytes}});
    for (online, wanted) in [(false, Code::FailedPrecondition), (true, Code::Ok)] {
        let (driver, directory) =
            (TestDriver::with(full().capability(Capability::OnlineExpansion, online)), tempfile::tempdir().unwrap());
        let disk = Disk::new(&driver.channel(), "a").await;
        let grown = disk.ask::<ControllerExpandVolumeRequest>(size(2 * GIB)).await.unwrap();
        assert_eq!((grown.capacity_bytes, grown.node_expansion_required), (2 * GIB, true));
        assert_eq!(disk.ask::<ControllerExpandVolumeRequest>(size(GIB)).await.unwrap().capacity_bytes, 2 * GIB);

        let [_, target] = disk.bring_up(directory.path()).await;
        let on_node = with(NodeExpandVolumeRequest::default(), json!({ "volume_path": target }));
        assert_eq!(code(disk.send(on_node.clone(), size(3 * GIB)).await), Code::OutOfRange);
        assert_eq!(code(disk.ask::<ControllerExpandVolumeRequest>(size(3 * GIB)).await), wanted);
        assert_eq!(disk.send(on_node, json!({})).await.unwrap().capacity_bytes, if online { 3 * GIB } else { 2 * GIB });
    }
}

#[tokio::test]
async fn a_group_snapshot_comes_and_goes_as_one() {
    let channel = TestDriver::start().channel();
    let (a, b) = (Disk::new(&channel, "a").await.id, Disk::new(&channel, "b").await.id);
    let cut =
        |ids: Value| ask::<CreateVolumeGroupSnapshotRequest>(&channel, json!({"name": "g", "source_volume_ids": ids}));
    let snapshots = async || call(&channel, ListSnapshotsRequest::default()).await.unwrap().entries.len();
    assert_eq!((code(cut(json!([a, "gone"])).await), snapshots().await), (Code::NotFound, 0));
    let group = cut(json!([a, b])).await.unwrap().group_snapshot.unwrap();
    assert_eq!(cut(json!([b, a])).await.unwrap().group_snapshot.as_ref(), Some(&group));
    assert_eq!((code(cut(json!([a])).await), snapshots().await), (Code::AlreadyExists, 2));

    let members: Vec<_> = group.snapshots.iter().map(|snapshot| &snapshot.snapshot_id).collect();
    let named = |members: &[&String]| json!({"group_snapshot_id": group.group_snapshot_id, "snapshot_ids": members});
    assert_eq!(
        code(ask::<DeleteSnapshotRequest>(&channel, json!({"snapshot_id": members[0]})).await),
        Code::InvalidArgument
    );
    assert_eq!(
        code(ask::<DeleteVolumeGroupSnapshotRequest>(&channel, named(&members[..1])).await),
        Code::InvalidArgument
    );
    for found in [Code::Ok, Code::NotFound] {
        assert_eq!(code(ask::<GetVolumeGroupSnapshotRequest>(&channel, named(&members)).await), found);
        ask::<DeleteVolumeGroupSnapshotRequest>(&channel, named(&members)).await.unwrap();
    }
    assert_eq!(snapshots().await, 0);
}

#[tokio::test]
async fn without_mounts_it_makes_and_removes_targets_and_nothing_else() {
    let (driver, directory) = (TestDriver::start(), tempfile::tempdir().unwrap());
    for block in [false, true] {
        let disk = Disk::of(&driver.channel(), &block.to_string(), block, json!({})).await;
        let [staging, target] = disk.bring_up(directory.path()).await;
        assert_eq!((target.is_file(), target.is_dir()), (block, !block));

        let (other, precious) = (Disk::new(&driver.channel(), "other").await, directory.path().join("precious"));
        std::fs::write(&precious, "data").unwrap();
        assert_eq!([other.unpublish(&target).await, other.unpublish(&precious).await], [Code::Ok, Code::Internal]);
        assert!(target.exists() && precious.exists());

        let down =
            [disk.unpublish(&target).await, disk.unstage(&staging).await, disk.detach().await, disk.delete().await];
        assert_eq!((down, target.exists(), staging.exists()), ([Code::Ok; 4], false, true));
    }
    driver.expect_no_breaches();
}

#[tokio::test]
async fn it_reports_each_breach_and_refuses_them_all_only_when_strict() {
    use Code::{FailedPrecondition as Refused, Ok};
    for (strict, wanted) in [(false, [Ok, Ok, Refused, Refused, Refused, Ok, Ok]), (true, [Refused; 7])] {
        let (driver, directory) = (TestDriver::with(full().strict(strict)), tempfile::tempdir().unwrap());
        let (disk, loose) = (Disk::new(&driver.channel(), "a").await, Disk::new(&driver.channel(), "b").await);
        let ([staging, _], path) = (disk.bring_up(directory.path()).await, |name| directory.path().join(name));
        let exclusive = capability(false, Mode::SingleNodeSingleWriter).access_mode.unwrap().mode;
        let codes = [
            loose.stage(&path("unattached")).await,
            disk.publish(&staging, &path("second"), json!({})).await,
            disk.publish(&staging, &path("third"), json!({"volume_capability": {"access_mode": {"mode": exclusive}}}))
                .await,
            disk.publish(&path("unstaged"), &path("fourth"), json!({})).await,
            disk.delete().await,
            disk.unstage(&staging).await,
            disk.detach().await,
        ];
        assert_eq!((codes, driver.server().breaches().len()), (wanted, 7));
    }
}
