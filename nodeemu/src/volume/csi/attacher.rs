//! Stage and unstage of a filesystem volume: `MountDevice` and `UnmountDevice`.

use csilab_cluster::objects::Pod;
use csilab_proto::csi::NodeStageVolumeRequest;
use csilab_proto::csi::node_service_capability::rpc::Type::{StageUnstageVolume, VolumeMountGroup};
use csilab_sim::Bug;
use csilab_sim::host::parent;

use super::vol_data::{VolData, remove_mount_dir};
use super::{CsiClient, CsiPlugin};
use crate::pause::PausePoint;
use crate::volume::ErrorClass::{Final, Transient};
use crate::volume::{Result, Spec, VolumeError, VolumePlugin, Wrap};

impl CsiPlugin {
    pub(super) async fn stage(&self, spec: &Spec, pod: &Pod) -> Result<()> {
        let (process, source, path) = (&self.process, spec.csi()?, self.device_mount_path(spec)?);
        let client = CsiClient::new(&self.drivers, &source.driver)
            .wrap_csi(Transient, "attacher.MountDevice failed to create newCsiDriverClient")?;
        if process.sim().has(Bug::LeftoverVolumeMetadata) {
            process.host.mkdir_all(&path)?;
            VolData::for_device(source).save(&process.host, parent(&path))?;
        }
        let stages = client.supports(StageUnstageVolume).await.map_err(VolumeError::fatal)?;
        let publish_context = self.publish_context(source).map_err(|error| VolumeError::new(Transient, error))?;
        let secret = source.node_stage_secret.as_deref().filter(|_| stages);
        let secrets = self.credentials(secret, |name| format!("fetching NodeStageSecretRef {name} failed"))?;
        process.host.mkdir_all(&path).map_err(|error| {
            VolumeError::fatal(format_args!(
                "kubernetes.io/csi: attacher.MountDevice failed to create dir {path:?}:  {error}"
            ))
        })?;
        if !stages {
            return Ok(());
        }
        let takes_group = client.supports(VolumeMountGroup).await.wrap_csi(
            Transient,
            "attacher.MountDevice failed to determine if the node service has VOLUME_MOUNT_GROUP capability",
        )?;
        let saved = VolData::for_device(source).save_in_two_steps(process, parent(&path), &spec.name).await;
        saved
            .inspect_err(|_| drop(remove_mount_dir(&process.host, &path)))
            .wrap_csi(Final, "failed to save volume info data")?;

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
            Ok(client.stage(request).await?)
        };
        call.await.map_err(|error| self.clean_up_after(error, &path))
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
        remove_mount_dir(&process.host, path)
            .wrap_csi(Final, format_args!("failed to clean up global mount {directory}"))
    }
}
