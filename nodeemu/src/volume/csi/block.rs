//! Stage, publish and their reverses for a raw block volume.

use csilab_cluster::objects::{CsiSource, Pod, Strings};
use csilab_proto::csi::node_service_capability::rpc::Type::StageUnstageVolume;
use csilab_proto::csi::{NodePublishVolumeRequest, NodeStageVolumeRequest};
use csilab_sim::host::{IfExists, PathError};
use csilab_sim::{Behaviour, Bug};

use super::vol_data::VolData;
use super::{CsiClient, CsiPlugin};
use crate::pause::PausePoint;
use crate::volume::ErrorClass::{Final, Transient};
use crate::volume::{ErrorClass, Result, Spec, VolumeError, Wrap};

impl CsiPlugin {
    pub(super) fn block_data_dir(&self, name: &str) -> String {
        self.process.layout.csi_block(name) + "/data"
    }

    pub(super) fn block_staging_path(&self, name: &str) -> String {
        self.process.layout.csi_block(&format!("staging/{name}"))
    }

    pub(super) fn block_publish_dir(&self, name: &str) -> String {
        self.process.layout.csi_block(&format!("publish/{name}"))
    }

    pub(super) fn save_block_data(&self, spec: &Spec) -> Result<()> {
        let (host, directory) = (&self.process.host, self.block_data_dir(&spec.name));
        host.mkdir_all(&directory).map_err(|error| {
            VolumeError::fatal(format_args!("kubernetes.io/csi: failed to create data dir {directory}:  {error}"))
        })?;
        let saved = VolData::for_pod(spec.csi()?, &spec.name, host.name(), None).save(host, &directory);
        saved.wrap_csi(Final, "csi.NewBlockVolumeMapper failed to save volume info data")
    }

    /// The class of a failure to read a secret or the attachment.
    fn block_read_class(&self) -> ErrorClass {
        if self.process.behaves(Behaviour::TransientBlockErrors) { Transient } else { Final }
    }

    fn block_credentials(&self, secret: &Option<String>, context: impl FnOnce(String) -> String) -> Result<Strings> {
        self.credentials(secret.as_deref(), context)
            .map_err(|error| VolumeError { class: self.block_read_class(), ..error })
    }

    fn block_publish_context(&self, source: &CsiSource, caller: &str) -> Result<Strings> {
        let context =
            format!("blockMapper.{caller} failed to get volume attachment [id={}]", self.attachment_name(source));
        self.publish_context(source).wrap_csi(self.block_read_class(), context)
    }

    pub(super) async fn stage_block(&self, spec: &Spec) -> Result<()> {
        let (process, source, path) = (&self.process, spec.csi()?, self.block_staging_path(&spec.name));
        let publish_context = self.block_publish_context(source, "SetupDevice")?;
        let unregistered = if process.sim().has(Bug::BlockPathLost) { Final } else { Transient };
        let client = CsiClient::new(&self.drivers, &source.driver)
            .wrap_csi(unregistered, "blockMapper.SetUpDevice failed to get CSI client")?;
        let stage = async {
            let stages = client.supports(StageUnstageVolume).await;
            if !stages
                .wrap_csi(Final, "blockMapper.stageVolumeForBlock failed to check STAGE_UNSTAGE_VOLUME capability")?
            {
                return Ok(());
            }
            let prefix = if process.behaves(Behaviour::TransientBlockErrors) { "kubernetes.io/csi: " } else { "" };
            let secrets = self.block_credentials(&source.node_stage_secret, |name| {
                format!("{prefix}failed to get NodeStageSecretRef {name}")
            })?;
            process
                .host
                .mkdir_all(&path)
                .wrap_csi(Final, format!("blockMapper.stageVolumeForBlock failed to create dir {path}"))?;
            process.pause(PausePoint::BeforeStage, Some(&spec.name)).await;
            let request = NodeStageVolumeRequest {
                volume_capability: client.capability(&spec.usage, None).await?,
                volume_id: source.handle.clone(),
                staging_target_path: path.clone(),
                volume_context: source.attributes.clone(),
                publish_context,
                secrets,
            };
            client.stage(request).await
        };
        stage.await.inspect_err(|error: &VolumeError| {
            if error.class == Final {
                self.remove_block_files(&spec.name).ok();
            }
        })
    }

    pub(super) async fn publish_block(&self, spec: &Spec, pod: &Pod) -> Result<String> {
        let (process, source, directory) = (&self.process, spec.csi()?, self.block_publish_dir(&spec.name));
        let publish_context = self.block_publish_context(source, "MapPodDevice")?;
        let client = CsiClient::new(&self.drivers, &source.driver)
            .wrap_csi(Transient, "blockMapper.MapPodDevice failed to get CSI client")?;
        let secrets = self.block_credentials(&source.node_publish_secret, |name| {
            format!("kubernetes.io/csi: blockMapper.publishVolumeForBlock failed to get NodePublishSecretRef {name}")
        })?;
        process.host.mkdir_all(&directory).map_err(|error| {
            let context = "kubernetes.io/csi: blockMapper.publishVolumeForBlock failed to create dir";
            VolumeError::fatal(format_args!("{context} {directory}:  {error}"))
        })?;
        process.pause(PausePoint::BeforePublish, Some(&spec.name)).await;
        let target = format!("{directory}/{}", pod.meta.uid);
        let request = NodePublishVolumeRequest {
            volume_capability: client.capability(&spec.usage, None).await?,
            volume_id: source.handle.clone(),
            // Sent even to a driver that does not stage.
            staging_target_path: self.block_staging_path(&spec.name),
            target_path: target.clone(),
            readonly: spec.read_only,
            volume_context: self.volume_context(source, pod, false),
            publish_context,
            secrets,
        };
        client.publish(request).await?;
        Ok(target)
    }

    pub(super) async fn unpublish_block(self, name: String, data: VolData, uid: String) -> Result<()> {
        let client = CsiClient::new(&self.drivers, &data.driver_name)
            .wrap_csi(Transient, "blockMapper.UnmapPodDevice failed to get CSI client")?;
        let target = format!("{}/{uid}", self.block_publish_dir(&name));
        client
            .unpublish(&data.volume_handle, &target)
            .await
            .wrap_csi(Final, "blockMapper.unpublishVolumeForBlock failed")?;
        self.process.pause(PausePoint::AfterUnpublish, Some(&name)).await;
        Ok(())
    }

    pub(super) async fn unstage_block(self, name: String, data: VolData) -> Result<()> {
        let (host, path) = (&self.process.host, self.block_staging_path(&name));
        let client = CsiClient::new(&self.drivers, &data.driver_name)
            .wrap_csi(Transient, "blockMapper.TearDownDevice failed to get CSI client")?;
        let context = "blockMapper.unstageVolumeForBlock failed";
        if host.stat(&path).if_exists()?.is_some() {
            let stages = client.supports(StageUnstageVolume).await;
            if stages.wrap_csi(Final, format!("{context} to check STAGE_UNSTAGE_VOLUME capability"))? {
                client.unstage(&data.volume_handle, &path).await.wrap_csi(Final, context)?;
                self.process.pause(PausePoint::AfterUnstage, Some(&name)).await;
                let failure = format!("{context} to remove staging path after NodeUnstageVolume() error [{path}]");
                host.remove_all(&path).wrap_csi(Final, failure)?;
            }
        }
        self.remove_block_files(&name).ok();
        Ok(())
    }

    /// Stops at the first that resists.
    fn remove_block_files(&self, name: &str) -> Result<(), PathError> {
        self.process.host.remove(&self.block_publish_dir(name)).if_exists()?;
        self.process.host.remove(&self.block_staging_path(name)).if_exists()?;
        self.process.host.remove_all(&self.process.layout.csi_block(name))
    }
}
