//! Short ways to make requests.

use std::path::Path;

use csilab_mockdriver::csi::volume_capability::{AccessMode, AccessType, BlockVolume, MountVolume, access_mode::Mode};
use csilab_mockdriver::csi::*;
use csilab_mockdriver::{Channel, Code, MockBuilder, MockDriver, Rpc, Status};
use csilab_proto::Fields;
use serde_json::{Value, json};

pub fn full() -> MockBuilder {
    MockDriver::builder().all_capabilities()
}

pub fn capability(block: bool, mode: Mode) -> VolumeCapability {
    let access_type = if block { AccessType::Block(BlockVolume {}) } else { AccessType::Mount(MountVolume::default()) };
    VolumeCapability { access_mode: Some(AccessMode { mode: mode.into() }), access_type: Some(access_type) }
}

pub fn writer(block: bool) -> VolumeCapability {
    capability(block, Mode::SingleNodeWriter)
}

pub fn code<T>(result: Result<T, Status>) -> Code {
    result.map_or_else(|status| status.code(), |_| Code::Ok)
}

/// Makes a call of any method, and gives each message of its answer.
pub async fn stream<R: Rpc>(channel: &Channel, request: R) -> Result<Vec<R::Response>, Status> {
    let path = format!("/{}/{}", R::METHOD.service(), R::METHOD).parse().unwrap();
    let mut client = tonic::client::Grpc::new(channel.clone());
    let codec = tonic_prost::ProstCodec::default();
    let mut answer = client.server_streaming(tonic::Request::new(request), path, codec).await?.into_inner();
    let mut messages = Vec::new();
    while let Some(message) = answer.message().await? {
        messages.push(message);
    }
    Ok(messages)
}

pub async fn call<R: Rpc>(channel: &Channel, request: R) -> Result<R::Response, Status> {
    Ok(stream(channel, request).await?.remove(0))
}

/// `request` with these fields changed.
pub fn with<R: Rpc>(request: R, fields: Value) -> R {
    let changed = Fields::of_request(R::METHOD, &fields).unwrap().apply_to(request.encode_to_vec().into());
    R::decode(changed.unwrap()).unwrap()
}

pub async fn ask<R: Rpc>(channel: &Channel, fields: Value) -> Result<R::Response, Status> {
    call(channel, with(R::default(), fields)).await
}

pub fn create(name: &str) -> CreateVolumeRequest {
    CreateVolumeRequest { name: name.into(), volume_capabilities: vec![writer(false)], ..Default::default() }
}

/// One volume on `node-1`.
#[derive(Clone)]
pub struct Disk {
    pub channel: Channel,
    pub id: String,
    pub block: bool,
}

impl Disk {
    pub async fn new(channel: &Channel, name: &str) -> Disk {
        Disk::of(channel, name, false, json!({})).await
    }

    pub async fn of(channel: &Channel, name: &str, block: bool, fields: Value) -> Disk {
        let request = CreateVolumeRequest { volume_capabilities: vec![writer(block)], ..create(name) };
        let id = call(channel, with(request, fields)).await.unwrap().volume.unwrap().volume_id;
        Disk { channel: channel.clone(), id, block }
    }

    /// Sends `request` about this volume.
    pub async fn send<R: Rpc>(&self, request: R, fields: Value) -> Result<R::Response, Status> {
        call(&self.channel, with(with(request, json!({ "volume_id": self.id })), fields)).await
    }

    pub async fn ask<R: Rpc>(&self, fields: Value) -> Result<R::Response, Status> {
        self.send(R::default(), fields).await
    }

    pub async fn attach(&self, node: &str) -> Code {
        let request =
            ControllerPublishVolumeRequest { volume_capability: Some(writer(self.block)), ..Default::default() };
        code(self.send(request, json!({ "node_id": node })).await)
    }

    pub async fn stage(&self, staging: &Path) -> Code {
        let request = NodeStageVolumeRequest { volume_capability: Some(writer(self.block)), ..Default::default() };
        code(self.send(request, json!({ "staging_target_path": staging })).await)
    }

    pub async fn publish(&self, staging: &Path, target: &Path, fields: Value) -> Code {
        let request = NodePublishVolumeRequest { volume_capability: Some(writer(self.block)), ..Default::default() };
        code(self.send(with(request, json!({ "staging_target_path": staging, "target_path": target })), fields).await)
    }

    pub async fn unpublish(&self, target: &Path) -> Code {
        code(self.ask::<NodeUnpublishVolumeRequest>(json!({ "target_path": target })).await)
    }

    pub async fn unstage(&self, staging: &Path) -> Code {
        code(self.ask::<NodeUnstageVolumeRequest>(json!({ "staging_target_path": staging })).await)
    }

    pub async fn detach(&self) -> Code {
        code(self.ask::<ControllerUnpublishVolumeRequest>(json!({})).await)
    }

    pub async fn delete(&self) -> Code {
        code(self.ask::<DeleteVolumeRequest>(json!({})).await)
    }

    pub async fn snapshot(&self, name: &str) -> Result<String, Status> {
        let made = ask::<CreateSnapshotRequest>(&self.channel, json!({ "name": name, "source_volume_id": self.id }));
        Ok(made.await?.snapshot.unwrap().snapshot_id)
    }

    /// Attaches, stages and publishes it under `directory`. Gives the staging and target paths.
    pub async fn bring_up(&self, directory: &Path) -> [std::path::PathBuf; 2] {
        let [staging, target] = ["staging", "target"].map(|role| directory.join(format!("{}-{role}", self.id)));
        std::fs::create_dir_all(&staging).unwrap();
        let codes =
            [self.attach("node-1").await, self.stage(&staging).await, self.publish(&staging, &target, json!({})).await];
        assert_eq!(codes, [Code::Ok; 3]);
        [staging, target]
    }
}

pub async fn volume_ids(channel: &Channel) -> Vec<String> {
    let entries = call(channel, ListVolumesRequest::default()).await.unwrap().entries;
    entries.into_iter().map(|entry| entry.volume.unwrap().volume_id).collect()
}

/// Runs `test` in a private mount namespace, with a tmpfs at the directory that it is given and a way to list the
/// mounts below that.
#[cfg(target_os = "linux")]
pub fn sandboxed(test: impl AsyncFnOnce(&Path, &dyn Fn() -> Vec<String>) + Send) {
    use csilab_sim::host::{BASE, HostKind, Hosts};
    use csilab_sim::{Sim, sandbox};

    let body = || {
        let host = Hosts::new(&Sim::new(0, []), HostKind::Kernel, &["here".into()]).unwrap().node("here").unwrap();
        let mounts = || host.mount_table().unwrap().into_iter().map(|mount| mount.point).collect();
        // This enters the node's namespace, which a thread can do only before it starts others. They then inherit it.
        host.stat(BASE).unwrap();
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(4).enable_all().build().unwrap();
        runtime.block_on(test(Path::new(BASE), &mounts));
    };
    // The first runtime with I/O makes a socket that all later ones share, and a sandbox has its own descriptors.
    tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap().shutdown_background();
    sandbox::with_real_mounts(|| sandbox::run(body).unwrap());
}
