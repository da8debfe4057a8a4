//! Publish and unpublish of a filesystem volume: `SetUp` and `TearDown`.

use csilab_cluster::names;
use csilab_cluster::objects::{AccessMode, CsiSource, FsGroupPolicy, Pod, Strings, VolumeLifecycleMode};
use csilab_proto::csi::NodePublishVolumeRequest;
use csilab_proto::csi::node_service_capability::rpc::Type::{StageUnstageVolume, VolumeMountGroup};
use csilab_sim::Behaviour;
use csilab_sim::host::parent;

use super::vol_data::{VolData, remove_mount_dir};
use super::{CsiClient, CsiPlugin, tokens};
use crate::pause::PausePoint;
use crate::volume::ErrorClass::{Final, Transient, Uncertain};
use crate::volume::ownership::apply_fs_group;
use crate::volume::{MounterArgs, Result, Spec, VolumeError, VolumePlugin, Wrap};

impl CsiPlugin {
    pub(super) async fn publish(&self, spec: &Spec, pod: &Pod, args: MounterArgs) -> Result<()> {
        let (process, mut source) = (&self.process, spec.csi()?.clone());
        let (target, mut mode) = (self.pod_mount_path(&spec.name, &pod.meta.uid), VolumeLifecycleMode::Persistent);
        if spec.inline {
            (source.handle, mode) = (names::inline_handle(&pod.meta.uid, &spec.name), VolumeLifecycleMode::Ephemeral);
        }
        let client = CsiClient::new(&self.drivers, &source.driver)
            .wrap_csi(Transient, "mounter.SetUpAt failed to get CSI client")?;
        self.check_mode(&source, mode).wrap_csi(Transient, "mounter.SetupAt failed to check volume lifecycle mode")?;

        let (mut staging_target_path, mut publish_context) = (String::new(), Strings::new());
        if !spec.inline {
            let stages = client.supports(StageUnstageVolume).await;
            if stages.wrap_csi(Final, "mounter.SetUpAt failed to check for STAGE_UNSTAGE_VOLUME capability")? {
                staging_target_path = self.device_mount_path(spec)?;
            }
            publish_context =
                self.publish_context(&source).wrap_csi(Transient, "mounter.SetUpAt failed to fetch publishContext")?;
        }
        let directory = parent(&target);
        process.host.mkdir_all(directory).map_err(|error| {
            VolumeError::fatal(format_args!(
                "kubernetes.io/csi: mounter.SetUpAt failed to create dir {directory:?}:  {error}"
            ))
        })?;
        let secret = source.node_publish_secret.as_deref();
        let mut secrets = self.credentials(secret, |name| format!("fetching NodePublishSecretRef {name} failed"))?;
        let mut volume_context = self.volume_context(&source, pod, spec.inline);
        // The misspelling is the kubelet's.
        let context = "mounter.SetUpAt failed to get service accoount token attributes: failed to fetch token";
        let is_secret =
            process.behaves(Behaviour::TokensInSecrets) && self.csi_driver(&source).service_account_token_in_secrets;
        let carrier = if is_secret { &mut secrets } else { &mut volume_context };
        carrier.extend(self.tokens(&source, pod).wrap_csi(Transient, context)?.map(|json| (tokens::KEY.into(), json)));
        let takes_group = client.supports(VolumeMountGroup).await.wrap_csi(
            Transient,
            "mounter.SetUpAt failed to determine if the node service has VOLUME_MOUNT_GROUP capability",
        )?;
        let data = VolData::for_pod(&source, &spec.name, process.host.name(), Some(mode));
        let saved = data.save_in_two_steps(process, directory, &spec.name).await;
        let saved = saved.inspect_err(|_| drop(remove_mount_dir(&process.host, &target)));
        match process.behaves(Behaviour::MetadataOnlyWhenStaging) {
            true => saved?,
            false => saved.wrap_csi(Transient, "mounter.SetUpAt failed to save volume info data")?,
        }

        process.pause(PausePoint::BeforePublish, Some(&spec.name)).await;
        let call = async {
            let request = NodePublishVolumeRequest {
                volume_capability: client.capability(&spec.usage, pod.fs_group.filter(|_| takes_group)).await?,
                volume_id: source.handle.clone(),
                target_path: target.clone(),
                readonly: spec.read_only,
                staging_target_path,
                publish_context,
                volume_context,
                secrets,
            };
            client.publish(request).await
        };
        let keeps_files = (args.is_remount && process.behaves(Behaviour::RepublishKeepsMetadata))
            || (args.is_reconstructed && process.behaves(Behaviour::ReconstructionKeepsMetadata));
        if let Err(error) = call.await {
            return Err(if keeps_files { error } else { self.clean_up_after(error, &target).await });
        }

        let Some(group) = pod.fs_group.filter(|_| !takes_group && self.applies_fs_group(spec, &source)) else {
            return Ok(());
        };
        process.host.reach(&target).await;
        apply_fs_group(&process.host, &target, group, pod.fs_group_change_policy)
            .wrap(Uncertain, format_args!("applyFSGroup failed for vol {}", source.handle))
    }

    pub(super) async fn unpublish(self, name: String, data: VolData, target: String) -> Result<()> {
        let client = CsiClient::new(&self.drivers, &data.driver_name)
            .wrap_csi(Transient, "Unmounter.TearDownAt failed to get CSI client")?;
        client.unpublish(&data.volume_handle, &target).await.wrap_csi(Final, "Unmounter.TearDownAt failed")?;
        self.process.pause(PausePoint::AfterUnpublish, Some(&name)).await;
        self.remove_after_call(&target)
            .await
            .wrap_csi(Final, format_args!("Unmounter.TearDownAt failed to clean mount dir [{target}]"))
    }

    fn check_mode(&self, source: &CsiSource, mode: VolumeLifecycleMode) -> Result<()> {
        let modes = &self.csi_driver(source).volume_lifecycle_modes;
        if modes.contains(&mode) {
            return Ok(());
        }
        let supported: Vec<String> = modes.iter().map(|mode| format!("\"{mode:?}\"")).collect();
        let cause = match self.csi_drivers.get(&source.driver) {
            Some(_) => format!("only supports [{}]", supported.join(" ")),
            None => "no CSIDriver object".into(),
        };
        Err(VolumeError::fatal(format_args!(
            "volume mode \"{mode:?}\" not supported by driver {} ({cause})",
            source.driver
        )))
    }

    fn applies_fs_group(&self, spec: &Spec, source: &CsiSource) -> bool {
        match self.csi_driver(source).fs_group_policy {
            _ if spec.read_only => false,
            FsGroupPolicy::File => true,
            FsGroupPolicy::None => false,
            _ if spec.usage.fs_type.is_empty() => false,
            _ if spec.usage.access_mode == AccessMode::ReadWriteOncePod => {
                self.process.behaves(Behaviour::FsGroupForSinglePod)
            }
            _ => !spec.usage.access_mode.allows_multi_attach(),
        }
    }
}
