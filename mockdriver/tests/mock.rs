//! The mock and the fault layer, through real tonic clients.

use std::time::Duration;

use csilab_mockdriver::{Fault, FaultLayer, Faults, MockBuilder, MockDriver, When};
use csilab_proto::Method;
use csilab_proto::csi::controller_client::ControllerClient;
use csilab_proto::csi::node_client::NodeClient;
use csilab_proto::csi::volume_capability::{AccessMode, AccessType, MountVolume, access_mode::Mode};
use csilab_proto::csi::*;
use csilab_sim::host::{HostKind, Hosts};
use csilab_sim::trace::Record;
use csilab_sim::{Channel, Host, Sim};
use tonic::{Code, Status};
use tower::Layer;

const STAGING: &str = "/run/csilab/staging";
const TARGET: &str = "/run/csilab/target";

struct Rig {
    sim: Sim,
    host: Host,
    faults: Faults,
    process: FaultLayer,
    controller: ControllerClient<Channel>,
    node: NodeClient<Channel>,
    id: String,
}

fn capability() -> VolumeCapability {
    let access_mode = Some(AccessMode { mode: Mode::SingleNodeWriter.into() });
    VolumeCapability { access_mode, access_type: Some(AccessType::Mount(MountVolume::default())) }
}

fn create(name: &str, required_bytes: i64, limit_bytes: i64) -> CreateVolumeRequest {
    let capacity_range = Some(CapacityRange { required_bytes, limit_bytes });
    CreateVolumeRequest {
        name: name.into(),
        capacity_range,
        volume_capabilities: vec![capability()],
        ..Default::default()
    }
}

fn code<T>(result: Result<T, Status>) -> Code {
    result.map_or_else(|status| status.code(), |_| Code::Ok)
}

impl Rig {
    async fn new(builder: MockBuilder) -> Rig {
        let sim = Sim::new(0, []);
        let hosts = Hosts::new(&sim, HostKind::Memory, &["node-1".into()]).unwrap();
        let (host, faults) = (hosts.node("node-1").unwrap(), Faults::new(&sim));
        let process = faults.layer("node-1");
        let channel = Channel::new(process.layer(builder.build(&sim, &hosts).service(&host)));
        let (mut controller, node) = (ControllerClient::new(channel.clone()), NodeClient::new(channel));
        let id = controller.create_volume(create("data", 100, 0)).await.unwrap().into_inner().volume.unwrap().volume_id;
        host.mkdir(STAGING).unwrap();
        Rig { sim, host, faults, process, controller, node, id }
    }

    fn stage(&self) -> impl Future<Output = Code> + use<> {
        let (volume_id, staging_target_path, mut node) = (self.id.clone(), STAGING.into(), self.node.clone());
        let request = NodeStageVolumeRequest {
            volume_id,
            staging_target_path,
            volume_capability: Some(capability()),
            ..Default::default()
        };
        async move { code(node.node_stage_volume(request).await) }
    }

    async fn publish(&mut self, target: &str, change: impl FnOnce(&mut NodePublishVolumeRequest)) -> Code {
        let mut request = NodePublishVolumeRequest {
            volume_id: self.id.clone(),
            staging_target_path: STAGING.into(),
            target_path: target.into(),
            volume_capability: Some(capability()),
            ..Default::default()
        };
        change(&mut request);
        code(self.node.node_publish_volume(request).await)
    }

    async fn unpublish(&mut self, id: &str) -> Code {
        code(
            self.node
                .node_unpublish_volume(NodeUnpublishVolumeRequest { volume_id: id.into(), target_path: TARGET.into() })
                .await,
        )
    }

    async fn attach(&mut self, node_id: &str, readonly: bool) -> Code {
        let (volume_id, node_id, volume_capability) = (self.id.clone(), node_id.into(), Some(capability()));
        let request =
            ControllerPublishVolumeRequest { volume_id, node_id, volume_capability, readonly, ..Default::default() };
        code(self.controller.controller_publish_volume(request).await)
    }

    async fn detach(&mut self) -> Code {
        let request = ControllerUnpublishVolumeRequest { volume_id: self.id.clone(), ..Default::default() };
        code(self.controller.controller_unpublish_volume(request).await)
    }

    async fn delete(&mut self) -> Code {
        code(
            self.controller
                .delete_volume(DeleteVolumeRequest { volume_id: self.id.clone(), ..Default::default() })
                .await,
        )
    }

    fn mounts(&self) -> Vec<String> {
        self.host.mount_table().unwrap().into_iter().map(|mount| mount.point).collect()
    }
}

#[tokio::test]
async fn every_call_of_the_life_cycle_can_be_repeated() {
    let mut rig = Rig::new(MockDriver::builder()).await;
    let id = rig.id.clone();
    for _ in 0..2 {
        let again = rig.controller.create_volume(create("data", 50, 200)).await.unwrap().into_inner();
        assert_eq!(again.volume.unwrap().volume_id, id);
        assert_eq!(
            [rig.attach("node-1", false).await, rig.stage().await, rig.publish(TARGET, |_| {}).await],
            [Code::Ok; 3]
        );
        assert_eq!(rig.mounts(), [STAGING, TARGET]);
    }
    assert_eq!(rig.delete().await, Code::FailedPrecondition);
    for _ in 0..2 {
        assert_eq!(rig.unpublish(&id).await, Code::Ok);
        let unstage = NodeUnstageVolumeRequest { volume_id: id.clone(), staging_target_path: STAGING.into() };
        assert_eq!(code(rig.node.node_unstage_volume(unstage).await), Code::Ok);
        assert_eq!([rig.detach().await, rig.delete().await], [Code::Ok; 2]);
        assert!(rig.mounts().is_empty() && rig.host.stat(TARGET).is_err());
    }
    assert_eq!(rig.stage().await, Code::NotFound);
}

#[tokio::test]
async fn wrong_requests_get_the_specifications_codes() {
    let mut rig = Rig::new(MockDriver::builder()).await;
    for (request, wanted) in [
        (create("", 1, 0), Code::InvalidArgument),
        (CreateVolumeRequest { volume_capabilities: vec![], ..create("x", 1, 0) }, Code::InvalidArgument),
        (create("x", 2, 1), Code::OutOfRange),
        (create("data", 101, 0), Code::AlreadyExists),
    ] {
        assert_eq!(code(rig.controller.create_volume(request).await), wanted);
    }
    assert_eq!(rig.attach("node-9", false).await, Code::NotFound);
    assert_eq!([rig.attach("node-1", false).await, rig.attach("node-1", true).await], [Code::Ok, Code::AlreadyExists]);
    assert_eq!(rig.publish(TARGET, |_| {}).await, Code::FailedPrecondition);
    rig.stage().await;
    assert_eq!(rig.publish("relative", |_| {}).await, Code::InvalidArgument);
    assert_eq!(rig.publish(TARGET, |r| r.volume_capability = None).await, Code::InvalidArgument);
    assert_eq!(rig.publish(TARGET, |r| r.staging_target_path.clear()).await, Code::FailedPrecondition);
    assert_eq!(rig.publish(TARGET, |r| r.volume_id = "other".into()).await, Code::NotFound);
    assert_eq!(rig.publish(TARGET, |_| {}).await, Code::Ok);
    assert_eq!(rig.publish(TARGET, |r| r.readonly = true).await, Code::AlreadyExists);
    assert_eq!(rig.unpublish("other").await, Code::NotFound);
}

#[tokio::test]
async fn breaches_are_reported_by_default_and_refused_when_strict() {
    let refusals = [Code::FailedPrecondition, Code::FailedPrecondition, Code::NotFound];
    for (strict, wanted, reports) in [(false, [Code::Ok; 3], 3), (true, refusals, 0)] {
        let mut rig = Rig::new(MockDriver::builder().strict(strict)).await;
        rig.stage().await;
        rig.publish(TARGET, |_| {}).await;
        let second_target = rig.publish("/run/csilab/second", |_| {}).await;
        let inline =
            |r: &mut NodePublishVolumeRequest| (r.volume_id, r.staging_target_path) = ("../x".into(), String::new());
        assert_eq!([second_target, rig.detach().await, rig.publish("/run/csilab/inline", inline).await], wanted);
        let entries = rig.sim.trace().entries(0);
        assert_eq!(entries.iter().filter(|entry| matches!(entry.record, Record::Breach { .. })).count(), reports);
        assert!(rig.host.stat("/run/csilab/x").is_err());
    }
}

#[tokio::test]
async fn only_an_error_after_the_work_leaves_the_mount() {
    let rig = Rig::new(MockDriver::builder()).await;
    for (when, mounts) in [(When::Before, 0), (When::After, 1)] {
        rig.faults.add(Fault::on(Method::NodeStageVolume).error(Code::Aborted).when(when));
        assert_eq!((rig.stage().await, rig.mounts().len()), (Code::Aborted, mounts));
    }
}

#[tokio::test(start_paused = true)]
async fn the_driver_finishes_a_call_whose_caller_has_left() {
    let rig = Rig::new(MockDriver::builder()).await;
    rig.faults.add(Fault::on(Method::NodeStageVolume).delay(Duration::from_secs(10)));
    assert!(tokio::time::timeout(Duration::from_secs(1), rig.stage()).await.is_err());
    let answered =
        || matches!(&rig.sim.trace().entries(0).pop().unwrap().record, Record::Reply(reply) if reply.abandoned);
    rig.sim.trace().changes().until(answered).await;
    assert_eq!(rig.mounts(), [STAGING]);
}

#[tokio::test(start_paused = true)]
async fn a_crash_ends_held_calls_as_unavailable() {
    let rig = Rig::new(MockDriver::builder()).await;
    rig.faults.add(Fault::on(Method::NodeStageVolume).hold("gate"));
    let call = tokio::spawn(rig.stage());
    rig.sim.gates().changes().until(|| rig.sim.gates().was_reached("gate")).await;
    rig.process.crash();
    rig.sim.gates().release("gate");
    assert_eq!((call.await.unwrap(), rig.mounts().len()), (Code::Unavailable, 0));
}

#[tokio::test]
async fn a_clone_on_emulated_hosts_has_its_own_copy_of_the_data() {
    let mut rig = Rig::new(MockDriver::builder().all_capabilities()).await;
    rig.stage().await;
    rig.host.mkdir(&format!("{STAGING}/deep")).unwrap();
    rig.host.write(&format!("{STAGING}/deep/file"), b"old").unwrap();
    let source = volume_content_source::Type::Volume(volume_content_source::VolumeSource { volume_id: rig.id.clone() });
    let volume_content_source = Some(VolumeContentSource { r#type: Some(source) });
    let clone = rig.controller.create_volume(CreateVolumeRequest { volume_content_source, ..create("clone", 0, 0) });
    let clone = clone.await.unwrap().into_inner().volume.unwrap();
    rig.host.write(&format!("{STAGING}/deep/file"), b"new").unwrap();
    let copy = rig.host.read(&format!("{}/deep/file", MockDriver::backing_path(&clone.volume_id))).unwrap();
    assert_eq!((clone.capacity_bytes, &copy[..]), (100, &b"old"[..]));
}

/// The answers to a few calls with this rule armed, and the trace.
async fn ask_with(fault: Fault, takes_the_shortcut: bool) -> (Vec<String>, String) {
    let sim = Sim::new(0, []);
    let hosts = Hosts::new(&sim, HostKind::Memory, &["node-1".into()]).unwrap();
    let (host, faults) = (hosts.node("node-1").unwrap(), Faults::new(&sim));
    let mut listener = faults.layer("node-1").in_front_of(MockDriver::builder().build(&sim, &hosts).listener(&host));
    listener.shortcut.take_if(|_| !takes_the_shortcut);
    host.sockets().serve("/csi.sock", listener);
    faults.add(fault);
    let (mut answers, limit) = (Vec::new(), Duration::from_secs(10));
    for request in [create("a", 1, 0), create("a", 1, 0), create("", 1, 0), create(&"a".repeat(17 << 20), 1, 0)] {
        answers.push(format!("{:?}", host.sockets().ask("/csi.sock", limit, request).await));
    }
    answers.push(format!("{:?}", host.sockets().ask("/csi.sock", limit, GetSnapshotRequest::default()).await));
    tokio::time::sleep(limit * 3).await;
    (answers, serde_json::to_string(&sim.trace().entries(0)).unwrap())
}

#[tokio::test(start_paused = true)]
async fn the_shortcut_answers_and_records_as_grpc_does() {
    let (on, id) = (|| Fault::on(Method::CreateVolume), |id: String| serde_json::json!({"volume": {"volume_id": id}}));
    let faults = [
        on().error(Code::Internal).message("100% gr\u{f6}\u{df}er\n%41"),
        on().when(When::After).error(Code::Aborted),
        on().when(When::During).delay(Duration::from_secs(15)),
        on().reply(id("made-up".into())),
        on().reply(id("a".repeat(5 << 20))),
        on().rewrite(id("other".into())),
        on().malformed(),
        on().disconnect(),
        on().when(When::After).crash(),
    ];
    let mut firsts = std::collections::BTreeSet::new();
    for (index, fault) in faults.into_iter().enumerate() {
        let (short, long) = (ask_with(fault.clone(), true).await, ask_with(fault, false).await);
        assert_eq!(short, long, "rule {index}");
        firsts.insert(short.0[0].clone());
    }
    assert_eq!(firsts.len(), 8, "only a crash looks like a disconnection: {firsts:?}");
}
