//! The CSI volume plugin.

mod attacher;
mod block;
mod client;
mod drivers_store;
mod expander;
mod mounter;
mod node_info;
mod node_updater;
mod tokens;
mod vol_data;

use std::collections::BTreeMap;
use std::sync::Arc;

use csilab_cluster::objects::{CsiDriver, CsiSource, Pod, Secret, Strings, VolumeAttachment, VolumeMode, VolumeSource};
use csilab_cluster::{ApiError, Informer, names};
use csilab_sim::host::{PathError, parent};
use csilab_sim::lock::Mutex;
use csilab_sim::{Behaviour, Bug};
pub(crate) use drivers_store::{DriversStore, RegisteredDriver};
pub(crate) use node_info::NodeInfoError;

use self::client::CsiClient;
use self::tokens::Token;
use self::vol_data::{VolData, remove_mount_dir};
use super::{ErrorClass, ExpandError, MounterArgs, Result, Spec, TearDown, VolumeError, VolumePlugin, Wrap};
use crate::layout::CSI_PLUGIN;
use crate::process::Process;

#[derive(Clone)]
pub(super) struct CsiPlugin {
    pub process: Arc<Process>,
    pub drivers: Arc<DriversStore>,
    pub csi_drivers: Informer<CsiDriver>,
    /// By pod UID and audience.
    pub tokens: Arc<Mutex<BTreeMap<(String, String), Token>>>,
}

impl CsiPlugin {
    /// A driver with no object gets the defaults.
    fn csi_driver(&self, source: &CsiSource) -> Arc<CsiDriver> {
        self.csi_drivers.get(&source.driver).unwrap_or_default()
    }

    /// Today's constructors keep only the driver's name, so that a missing driver fails an operation that is retried.
    fn construct(&self, driver: &str) -> Result<()> {
        if self.process.sim().has(Bug::EagerCsiClient) {
            CsiClient::new(&self.drivers, driver)?;
        }
        Ok(())
    }

    fn attachment_name(&self, source: &CsiSource) -> String {
        names::attachment(&source.handle, &source.driver, self.process.host.name())
    }

    fn publish_context(&self, source: &CsiSource) -> Result<Strings, ApiError> {
        if !self.csi_driver(source).attach_required {
            return Ok(Strings::new());
        }
        Ok(self.process.client.get::<VolumeAttachment>(&self.attachment_name(source))?.metadata.clone())
    }

    /// Reads a secret afresh. `context` turns its `namespace/name` into the start of the error.
    fn credentials(&self, secret: Option<&str>, context: impl FnOnce(String) -> String) -> Result<Strings> {
        let Some(name) = secret else { return Ok(Strings::new()) };
        match self.process.client.get::<Secret>(name) {
            Ok(secret) => Ok(secret.data.clone()),
            Err(_) if self.process.sim().has(Bug::MissingSecretIgnored) => Ok(Strings::new()),
            Err(error) => {
                let (namespace, name) = names::split(name);
                let cause = format!("failed to find the secret {name} in the namespace {namespace} with error");
                Err(error)
                    .wrap_csi(ErrorClass::Final, cause)
                    .wrap(ErrorClass::Transient, context(format!("{namespace}/{name}")))
            }
        }
    }

    fn volume_context(&self, source: &CsiSource, pod: &Pod, inline: bool) -> Strings {
        let mut context = source.attributes.clone();
        if self.csi_driver(source).pod_info_on_mount {
            let (namespace, name) = names::split(&pod.meta.name);
            let pod_info = [
                ("pod.name", name),
                ("pod.namespace", namespace),
                ("pod.uid", &pod.meta.uid),
                ("serviceAccount.name", "default"),
                ("ephemeral", if inline { "true" } else { "false" }),
            ];
            context.extend(pod_info.map(|(key, value)| (format!("csi.storage.k8s.io/{key}"), value.into())));
        }
        context
    }

    /// What follows a failed stage or publish at `path`. After an uncertain one the files stay, for the tear-down.
    async fn clean_up_after(&self, error: VolumeError, path: &str) -> VolumeError {
        if self.process.sim().has(Bug::CleanupErrorMasksRpcError) {
            if let Err(masking) = self.remove_after_call(path).await {
                return VolumeError::new(error.class, masking);
            }
        } else if error.class == ErrorClass::Final {
            self.remove_after_call(path).await.ok();
        }
        error
    }

    /// [`remove_mount_dir`], where the driver may have left a mount that hangs.
    async fn remove_after_call(&self, path: &str) -> Result<(), PathError> {
        if !self.process.behaves(Behaviour::MountCheckWithoutServer) {
            self.process.host.reach(path).await;
        }
        remove_mount_dir(&self.process.host, path)
    }
}

#[tonic::async_trait]
impl VolumePlugin for CsiPlugin {
    fn name(&self) -> &'static str {
        CSI_PLUGIN
    }

    fn unique_name(&self, spec: &Spec, uid: &str) -> String {
        match spec.csi() {
            Ok(source) if !spec.inline => names::unique_volume(&source.driver, &source.handle),
            _ => format!("{CSI_PLUGIN}/{uid}-{}", spec.name),
        }
    }

    async fn wait_for_caches(&self) {
        if !self.process.sim().has(Bug::UnsyncedCsidriverCache) {
            self.csi_drivers.synced().await;
        }
    }

    fn can_attach(&self, spec: &Spec) -> bool {
        !spec.inline && spec.csi().is_ok_and(|source| self.csi_driver(source).attach_required)
    }

    fn can_device_mount(&self, spec: &Spec) -> bool {
        !spec.inline
    }

    fn requires_remount(&self, spec: &Spec) -> bool {
        spec.csi().is_ok_and(|source| self.csi_driver(source).requires_republish)
    }

    async fn wait_for_attach(&self, spec: &Spec) -> Result<()> {
        self.verify_attachment(spec.csi()?).await
    }

    async fn verify_exhausted_resource(&self, spec: &Spec) -> bool {
        let Ok(source) = spec.csi() else { return false };
        self.is_node_full(source).await
    }

    fn reconstruct(&self, name: &str, uid: &str, mode: VolumeMode) -> Result<Spec> {
        let directory = if mode == VolumeMode::Block {
            self.block_data_dir(name)
        } else {
            self.process.layout.csi_volume(uid, VolumeMode::Filesystem, name)
        };
        let data = VolData::load(&self.process.host, &directory)?;
        let source = VolumeSource::Csi(CsiSource::new(&data.driver_name, &data.volume_handle));
        Ok(Spec { inline: data.is_inline(), ..Spec::bare(&data.spec_vol_id, source, mode) })
    }

    fn new_mounter(&self, spec: &Spec) -> Result<()> {
        self.construct(&spec.csi()?.driver)
    }

    fn device_mount_path(&self, spec: &Spec) -> Result<String> {
        let source = spec.csi()?;
        if source.driver.is_empty() || source.handle.is_empty() {
            return Err(VolumeError::fatal(
                "makeDeviceMountPath failed, the driver name or the volume handle is empty",
            ));
        }
        Ok(self.process.layout.csi_staging(&source.driver, &source.handle) + "/globalmount")
    }

    fn pod_mount_path(&self, name: &str, uid: &str) -> String {
        self.process.layout.csi_volume(uid, VolumeMode::Filesystem, name) + "/mount"
    }

    async fn mount_device(&self, spec: &Spec, pod: &Pod) -> Result<()> {
        self.stage(spec, pod).await
    }

    async fn set_up(&self, spec: &Spec, pod: &Pod, args: MounterArgs) -> Result<()> {
        self.publish(spec, pod, args).await
    }

    /// The driver and the volume ID come from the file, not from memory.
    fn new_unmounter(&self, name: &str, uid: &str) -> Result<TearDown> {
        let target = self.pod_mount_path(name, uid);
        let data = VolData::load(&self.process.host, parent(&target))
            .wrap_csi(ErrorClass::Final, format_args!("unmounter failed to load volume data file [{target}]"))?;
        self.construct(&data.driver_name)?;
        Ok(Box::pin(self.clone().unpublish(name.into(), data, target)))
    }

    async fn unmount_device(&self, name: &str, path: &str) -> Result<()> {
        self.unstage(name, path).await
    }

    async fn expand(&self, spec: &Spec, uid: &str, size: i64, with_staging_path: bool) -> Result<(), ExpandError> {
        self.node_expand(spec, uid, size, with_staging_path).await
    }

    async fn stats(&self, spec: &Spec, uid: &str) -> Result<()> {
        let source = spec.csi()?;
        let handle = if spec.inline { names::inline_handle(uid, &spec.name) } else { source.handle.clone() };
        let path = match spec.is_block() {
            true => format!("{}/{uid}", self.global_map_path(&spec.name)),
            false => self.pod_mount_path(&spec.name, uid),
        };
        Ok(CsiClient::new(&self.drivers, &source.driver)?.stats(handle, path).await?)
    }

    fn new_mapper(&self, spec: &Spec) -> Result<()> {
        self.construct(&spec.csi()?.driver)?;
        self.save_block_data(spec)
    }

    fn global_map_path(&self, name: &str) -> String {
        self.process.layout.csi_block(name) + "/dev"
    }

    async fn set_up_device(&self, spec: &Spec) -> Result<()> {
        self.stage_block(spec).await
    }

    async fn map_pod_device(&self, spec: &Spec, pod: &Pod) -> Result<String> {
        self.publish_block(spec, pod).await
    }

    fn new_unmapper(&self, name: &str, uid: Option<&str>) -> Result<TearDown> {
        let directory = self.block_data_dir(name);
        let data = VolData::load(&self.process.host, &directory)
            .wrap_csi(ErrorClass::Final, format_args!("unmapper failed to load volume data file [{directory}]"))?;
        self.construct(&data.driver_name)?;
        Ok(match uid {
            Some(uid) => Box::pin(self.clone().unpublish_block(name.into(), data, uid.into())),
            None => Box::pin(self.clone().unstage_block(name.into(), data)),
        })
    }
}
