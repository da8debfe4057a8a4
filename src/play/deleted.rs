//! The step `useDeletedVolume`: sets a deleted volume up as it last was, for as long as the driver goes along.

use csilab_cluster::objects::VolumeMode;
use csilab_proto::csi::controller_client::ControllerClient;
use csilab_proto::csi::node_client::NodeClient;
use csilab_proto::{Method, RpcError, csi};
use csilab_sim::host::is_within;

use super::{Backend, Session};
use crate::judge::StepFailure;

/// The requests that last gave a pod the volume, with paths that the kubelet does not look after.
#[derive(Clone)]
struct SetUp {
    node: String,
    attach: Option<csi::ControllerPublishVolumeRequest>,
    stage: Option<csi::NodeStageVolumeRequest>,
    publish: csi::NodePublishVolumeRequest,
    /// Those of the staging path and of the target.
    directories: [String; 2],
}

const MARKER: &str = "in-use";

/// Notes a call that may have left something to undo.
fn succeeded<T>(answer: Result<T, RpcError>, method: Method, done: &mut Vec<Method>) -> Option<T> {
    done.extend(answer.as_ref().err().is_none_or(|error| !error.code.is_final()).then_some(method));
    answer.ok()
}

impl<B: Backend> Session<B> {
    pub(super) async fn use_deleted_volume(&self, name: &str) -> Result<(), StepFailure> {
        let set_up = self.last_set_up(name)?;
        // A driver may delete in the background, so only a second success counts.
        if self.try_out(&set_up, || {}).await {
            self.first().driver.give_grace();
            let id = &set_up.publish.volume_id;
            self.try_out(&set_up, || self.judge.iter().for_each(|judge| judge.with(|it| it.check_deleted_volume(id))))
                .await;
        }
        self.clear_away(&set_up);
        Ok(())
    }

    fn last_set_up(&self, name: &str) -> Result<SetUp, StepFailure> {
        let (volume, lacks) = (self.view.catalog.claim(name), |what| StepFailure::because(format!("{name} {what}")));
        let volume = volume.ok_or_else(|| lacks("never had a volume"))?;
        self.last_request(|it: &csi::DeleteVolumeRequest| it.volume_id == volume.id)
            .ok_or_else(|| lacks("has not been deleted"))?;
        let (node, mut publish) = (self.last_request(|it: &csi::NodePublishVolumeRequest| it.volume_id == volume.id))
            .ok_or_else(|| lacks("was never published"))?;
        let is_here = |id: &str| self.sim.name_of(id) == node;
        let attach = self
            .last_request(|it: &csi::ControllerPublishVolumeRequest| it.volume_id == volume.id && is_here(&it.node_id));
        let stage = self.last_request(|it: &csi::NodeStageVolumeRequest| it.volume_id == volume.id);

        let plugin = self.first().on(Some(&node));
        let (host, layout, pv) = (&plugin.server.host, &plugin.node.layout, &volume.spec_name);
        let (staging, directory) = match self.first().driver.has_pod() {
            // A pod may see only the directories that the kubelet uses.
            true => (layout.csi_staging("deleted", pv), layout.csi_volume("deleted", VolumeMode::Filesystem, pv)),
            false => std::array::repeat(format!("{}/deleted/{pv}", layout.root())).into(),
        };
        let staging_target_path = format!("{staging}/globalmount");
        host.mkdir_all(&staging_target_path).and_then(|()| host.mkdir_all(&directory))?;
        // With a file in it, the kubelet does not remove it as an orphan's.
        host.write(&format!("{directory}/{MARKER}"), b"")?;
        let stage = stage.map(|(_, stage)| csi::NodeStageVolumeRequest { staging_target_path, ..stage });
        publish.staging_target_path = stage.as_ref().map(|it| it.staging_target_path.clone()).unwrap_or_default();
        publish.target_path = format!("{directory}/mount");
        Ok(SetUp { attach: attach.map(|(_, attach)| attach), node, stage, publish, directories: [staging, directory] })
    }

    /// A driver need not undo anything for a volume that it does not know, so what is left is no leak.
    fn clear_away(&self, set_up: &SetUp) {
        let host = &self.first().on(Some(&set_up.node)).server.host;
        let is_ours = |path: &str| set_up.directories.iter().any(|directory| is_within(path, directory));
        let mut mounts = host.mount_table().unwrap_or_default().into_iter().rev().filter(|it| is_ours(&it.point));
        if self.first().driver.has_pod() && mounts.all(|mount| host.unmount_lazily(&mount.point).is_ok()) {
            set_up.directories.iter().for_each(|directory| _ = host.remove_all(directory));
        }
    }

    /// Returns whether it was published. If so, `look` runs before that is undone.
    async fn try_out(&self, set_up: &SetUp, look: impl FnOnce()) -> bool {
        let mut done = Vec::new();
        let published = self.set_up(set_up.clone(), &mut done).await.map(|()| look());
        for method in done.into_iter().rev() {
            // A driver is right to say that it does not know the volume.
            self.undo(set_up.clone(), method).await.ok();
        }
        published.is_some()
    }

    async fn set_up(&self, set_up: SetUp, done: &mut Vec<Method>) -> Option<()> {
        let SetUp { node, attach, stage, mut publish, .. } = set_up;
        let (id, plugin) = (publish.volume_id.clone(), &self.first().on(Some(&node)).server);
        if let Some(request) = attach {
            let call = async |to| ControllerClient::new(to).controller_publish_volume(request).await;
            let method = Method::ControllerPublishVolume;
            let answer = self.call_directly(&self.first().controller, (method, Some(&id)), call).await;
            publish.publish_context = succeeded(answer, method, done)?.publish_context;
        }
        if let Some(mut request) = stage {
            request.publish_context = publish.publish_context.clone();
            let call = async |to| NodeClient::new(to).node_stage_volume(request).await;
            let method = Method::NodeStageVolume;
            succeeded(self.call_directly(plugin, (method, Some(&id)), call).await, method, done)?;
        }
        let call = async |to| NodeClient::new(to).node_publish_volume(publish).await;
        let method = Method::NodePublishVolume;
        succeeded(self.call_directly(plugin, (method, Some(&id)), call).await, method, done).map(drop)
    }

    async fn undo(&self, set_up: SetUp, method: Method) -> Result<(), RpcError> {
        let csi::NodePublishVolumeRequest { volume_id, staging_target_path, target_path, .. } = set_up.publish;
        let (id, plugin) = (volume_id.clone(), &self.first().on(Some(&set_up.node)).server);
        match method {
            Method::NodePublishVolume => {
                let request = csi::NodeUnpublishVolumeRequest { volume_id, target_path };
                let call = async |to| NodeClient::new(to).node_unpublish_volume(request).await;
                self.call_directly(plugin, (Method::NodeUnpublishVolume, Some(&id)), call).await.map(drop)
            }
            Method::NodeStageVolume => {
                let request = csi::NodeUnstageVolumeRequest { volume_id, staging_target_path };
                let call = async |to| NodeClient::new(to).node_unstage_volume(request).await;
                self.call_directly(plugin, (Method::NodeUnstageVolume, Some(&id)), call).await.map(drop)
            }
            _ => {
                let csi::ControllerPublishVolumeRequest { node_id, secrets, .. } = set_up.attach.unwrap_or_default();
                let request = csi::ControllerUnpublishVolumeRequest { volume_id, node_id, secrets };
                let call = async |to| ControllerClient::new(to).controller_unpublish_volume(request).await;
                let about = (Method::ControllerUnpublishVolume, Some(id.as_str()));
                self.call_directly(&self.first().controller, about, call).await.map(drop)
            }
        }
    }
}
