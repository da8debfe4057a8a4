//! Your own tonic services under the emulated kubelet, on real mounts and without root:
//! `cargo test --example own_driver`.

use csilab::csi::identity_server::{Identity, IdentityServer};
use csilab::csi::node_server::{Node, NodeServer};
use csilab::csi::*;
use csilab::host::{Host, IfExists, PathError};
use csilab::tonic::service::Routes;
use csilab::tonic::{Request, Response, Status, async_trait};
use csilab::{Lab, LabError, Mounts, Runner};

type Answer<T> = Result<Response<T>, Status>;

/// A node-only driver that gives each inline volume a directory.
#[derive(Clone)]
struct Scratch(Host);

impl Scratch {
    fn is_mounted(&self, target: &str) -> Result<bool, PathError> {
        Ok(self.0.stat(target).if_exists()?.is_some_and(|stat| stat.is_mount_point))
    }

    fn publish(&self, request: &NodePublishVolumeRequest) -> Result<(), PathError> {
        let (source, target) = (format!("{}/scratch/{}", csilab::host::BASE, request.volume_id), &request.target_path);
        if !self.is_mounted(target)? {
            self.0.mkdir_all(&source)?;
            self.0.mkdir_all(target)?;
            self.0.bind(&source, target, request.readonly)?;
        }
        Ok(())
    }

    fn unpublish(&self, target: &str) -> Result<(), PathError> {
        if self.is_mounted(target)? {
            self.0.unmount(target)?;
        }
        self.0.remove(target).if_exists().map(drop)
    }
}

fn internal(error: PathError) -> Status {
    Status::internal(error.to_string())
}

#[async_trait]
impl Identity for Scratch {
    async fn get_plugin_info(&self, _: Request<GetPluginInfoRequest>) -> Answer<GetPluginInfoResponse> {
        Ok(GetPluginInfoResponse { name: "scratch.example.com".into(), ..Default::default() }.into())
    }

    async fn get_plugin_capabilities(
        &self,
        _: Request<GetPluginCapabilitiesRequest>,
    ) -> Answer<GetPluginCapabilitiesResponse> {
        Ok(GetPluginCapabilitiesResponse::default().into())
    }

    async fn probe(&self, _: Request<ProbeRequest>) -> Answer<ProbeResponse> {
        Ok(ProbeResponse::default().into())
    }
}

#[async_trait]
impl Node for Scratch {
    async fn node_get_info(&self, _: Request<NodeGetInfoRequest>) -> Answer<NodeGetInfoResponse> {
        Ok(NodeGetInfoResponse { node_id: self.0.name().into(), ..Default::default() }.into())
    }

    async fn node_get_capabilities(
        &self,
        _: Request<NodeGetCapabilitiesRequest>,
    ) -> Answer<NodeGetCapabilitiesResponse> {
        Ok(NodeGetCapabilitiesResponse::default().into())
    }

    async fn node_publish_volume(
        &self,
        request: Request<NodePublishVolumeRequest>,
    ) -> Answer<NodePublishVolumeResponse> {
        self.publish(request.get_ref()).map_err(internal)?;
        Ok(NodePublishVolumeResponse {}.into())
    }

    async fn node_unpublish_volume(
        &self,
        request: Request<NodeUnpublishVolumeRequest>,
    ) -> Answer<NodeUnpublishVolumeResponse> {
        self.unpublish(&request.get_ref().target_path).map_err(internal)?;
        Ok(NodeUnpublishVolumeResponse {}.into())
    }
}

fn survives_a_reboot(mounts: Mounts) -> Result<(), LabError> {
    let runner = Runner::new().mounts(mounts).services(|host| {
        let driver = Scratch(host.clone());
        Routes::new(IdentityServer::new(driver.clone())).add_service(NodeServer::new(driver))
    });
    let mut lab = Lab::with(runner, "driver: {attachRequired: false, stage: false}")?;
    lab.step("createPod: {name: web, volumes: [{name: scratch, inline: {}}]}")?.await_running("web")?;
    lab.write_file("web", "scratch", "note", "kept")?;
    lab.reboot("node-1")?.await_that("{event: Started, pod: web, atLeast: 2}")?;
    lab.expect_that("{file: note, pod: web, volume: scratch, content: kept}")?;
    print!("{}", lab.finish()?.timeline());
    Ok(())
}

fn main() -> Result<(), LabError> {
    survives_a_reboot(Mounts::Memory)
}

#[test]
fn survives_a_reboot_on_real_mounts() {
    csilab::sandbox::with_real_mounts(|| survives_a_reboot(Mounts::Kernel).unwrap());
}
