//! `WaitForAttach`, and the stage and unstage of a filesystem volume: `MountDevice` and `UnmountDevice`.

use std::time::Duration;

use csilab_cluster::objects::{CsiSource, Pod, VolumeAttachment};
use csilab_proto::csi::NodeStageVolumeRequest;
use csilab_proto::csi::node_service_capability::rpc::Type::{StageUnstageVolume, VolumeMountGroup};
use csilab_sim::host::parent;
use csilab_sim::{Behaviour, Bug, time};

use super::vol_data::{VolData, remove_mount_dir};
use super::{CsiClient, CsiPlugin};
use crate::pause::PausePoint;
use crate::volume::ErrorClass::{Final, Transient};
use crate::volume::{Result, Spec, VolumeError, VolumePlugin, Wrap};

const ATTACH_TIMEOUT: Duration = Duration::from_secs(600);

impl CsiPlugin {
    pub(super) async fn verify_attachment(&self, source: &CsiSource) -> Result<()> {
        let (handle, name) = (&source.handle, self.attachment_name(source));
        let attachment = self.process.client.get::<VolumeAttachment>(&name);
        let attachment =
            attachment.wrap(Final, format_args!("volume {handle} has GET error for volume attachment {name}"))?;
        match attachment.attach_status().map_err(VolumeError::fatal)? {
            true => Ok(()),
            false if self.process.behaves(Behaviour::SingleAttachmentCheck) => {
                Err(VolumeError::fatal(format_args!("volume {handle} is not attached for volume attachment {name}")))
            }
            false => time::timeout(ATTACH_TIMEOUT, self.watch_attachment(&name)).await.unwrap_or_else(|_| {
                Err(VolumeError::fatal(format_args!("attachdetachment timeout for volume {handle}")))
            }),
        }
    }

    async fn watch_attachment(&self, name: &str) -> Result<()> {
        let attachments = self.process.client.informer::<VolumeAttachment>(Duration::ZERO);
        let status =
            || attachments.get(name).map_or(Err("volume attachment has been deleted".into()), |it| it.attach_status());
        attachments.synced().await;
        attachments.changes().until(|| status() != Ok(false)).await;
        status().map(drop).map_err(VolumeError::fatal)
    }

    pub(super) async fn stage(&self, spec: &Spec, pod: &Pod) -> Result<()> {
        let (process, source, path) = (&self.process, spec.csi()?, self.device_mount_path(spec)?);
        let client = CsiClient::new(&self.drivers, &source.driver)
            .wrap_csi(Transient, "attacher.MountDevice failed to create newCsiDriverClient")?;
        if process.sim().has(Bug::LeftoverVolumeMetadata) {
            process.host.mkdir_all(&path)?;
            VolData::for_device(source).save(&process.host, parent(&path))?;
        }
        let stages = client.supports(StageUnstageVolume).await.map_err(|error| client.query_failure(error))?;
        let publish_context = self.publish_context(source).map_err(|error| VolumeError::new(Transient, error))?;
        let secret = source.node_stage_secret.as_deref().filter(|_| stages);
        let secrets = self.credentials(secret, |name| format!("fetching NodeStageSecretRef {name} failed"))?;
        process.host.reach(&path).await;
        process.host.mkdir_all(&path).map_err(|error| {
            VolumeError::fatal(format_args!(
                "kubernetes.io/csi: attacher.MountDevice failed to create dir {path:?}:  {error}"
            ))
        })?;
        let clean_up = |_: &VolumeError| drop(remove_mount_dir(&process.host, &path));
        let save = async || {
            let saved = VolData::for_device(source).save_in_two_steps(process, parent(&path), &spec.name).await;
            saved.inspect_err(clean_up).wrap_csi(Final, "failed to save volume info data")
        };
        let saves_early = !process.behaves(Behaviour::MetadataOnlyWhenStaging);
        if saves_early {
            save().await?;
        }
        if !stages {
            return Ok(());
        }
        let takes_group = client.supports(VolumeMountGroup).await.map_err(|error| {
            let error = VolumeError::fatal(error);
            saves_early.then(|| clean_up(&error));
            error
        });
        let takes_group = takes_group.wrap_csi(
            Transient,
            "attacher.MountDevice failed to determine if the node service has VOLUME_MOUNT_GROUP capability",
        )?;
        if !saves_early {
            save().await?;
        }

        process.pause(PausePoint::BeforeStage, Some(&spec.name)).await;
        let call = async {
            let request = NodeStageVolumeRequest {
                volume_capability: client.capability(&spec.usage, pod.fs_group.filter(|_| takes_group)).await?,
                volume_id: source.handle.clone(),
                staging_target_path: path.clone(),
                volume_context: source.attributes.clone(),
                publish_context,
                secrets,
            };
            client.stage(request).await
        };
        let Err(error) = call.await else { return Ok(()) };
        Err(self.clean_up_after(error, &path).await)
    }

    pub(super) async fn unstage(&self, name: &str, path: &str) -> Result<()> {
        let (process, directory) = (&self.process, parent(path));
        // Without the file the kubelet assumes that nothing was staged.
        if !VolData::exists(&process.host, directory) {
            return Ok(());
        }
        let data = VolData::load(&process.host, directory)?;
        let client = CsiClient::new(&self.drivers, &data.driver_name)
            .wrap_csi(Transient, "attacher.UnmountDevice failed to create newCsiDriverClient")?;
        let stages = client.supports(StageUnstageVolume).await;
        if stages.wrap_csi(Final, "attacher.UnmountDevice failed to check whether STAGE_UNSTAGE_VOLUME set")? {
            client.unstage(&data.volume_handle, path).await.wrap_csi(Final, "attacher.UnmountDevice failed")?;
            process.pause(PausePoint::AfterUnstage, Some(name)).await;
        } else if process.sim().has(Bug::LeftoverVolumeMetadata) {
            return Ok(());
        }
        self.remove_after_call(path).await.wrap_csi(Final, format_args!("failed to clean up global mount {directory}"))
    }
}
