//! The interface between the volume manager and its plugins.

use std::pin::Pin;

use csilab_cluster::objects::{Pod, VolumeMode};

use super::error::{ExpandError, Result};
use super::spec::Spec;

/// A tear-down that has been prepared, but does nothing until it is awaited.
pub(crate) type TearDown = Pin<Box<dyn Future<Output = Result<()>> + Send>>;

/// What a set-up is told of the pod's earlier mount.
#[derive(Clone, Copy, Default)]
pub(crate) struct MounterArgs {
    pub is_remount: bool,
    pub is_reconstructed: bool,
}

/// A kind of volume. *Attachable* and *device-mountable* are separate properties.
///
/// Where the real plugin builds a mounter, a mapper or their reverses, which can fail, there is a method named for it.
#[tonic::async_trait]
pub(crate) trait VolumePlugin: Send + Sync {
    fn name(&self) -> &'static str;
    /// What the desired and actual state call the volume. Pods that share a volume share the name.
    fn unique_name(&self, spec: &Spec, uid: &str) -> String;
    /// Waits until the questions below can be answered.
    async fn wait_for_caches(&self) {}
    fn can_attach(&self, _spec: &Spec) -> bool {
        false
    }
    fn can_device_mount(&self, spec: &Spec) -> bool;
    fn requires_remount(&self, _spec: &Spec) -> bool {
        false
    }
    async fn wait_for_attach(&self, _spec: &Spec) -> Result<()> {
        Ok(())
    }
    /// Whether its attach has failed because the node is full, and its pod should fail for that.
    async fn verify_exhausted_resource(&self, _spec: &Spec) -> bool {
        false
    }
    /// Rebuilds a spec from a pod's directory entry of that name.
    fn reconstruct(&self, name: &str, uid: &str, mode: VolumeMode) -> Result<Spec>;

    fn new_mounter(&self, spec: &Spec) -> Result<()>;
    fn device_mount_path(&self, spec: &Spec) -> Result<String>;
    fn pod_mount_path(&self, name: &str, uid: &str) -> String;
    async fn mount_device(&self, spec: &Spec, pod: &Pod) -> Result<()>;
    async fn set_up(&self, spec: &Spec, pod: &Pod, args: MounterArgs) -> Result<()>;
    fn new_unmounter(&self, name: &str, uid: &str) -> Result<TearDown>;
    async fn unmount_device(&self, name: &str, path: &str) -> Result<()>;

    /// Grows the volume that this pod has. A raw device's staging path is sent only if `with_staging_path`.
    async fn expand(&self, _spec: &Spec, _uid: &str, _size: i64, _with_staging_path: bool) -> Result<(), ExpandError> {
        Ok(())
    }
    async fn stats(&self, _spec: &Spec, _uid: &str) -> Result<()> {
        Ok(())
    }

    fn new_mapper(&self, _spec: &Spec) -> Result<()> {
        Ok(())
    }
    /// The directory in which each pod's device is bound.
    fn global_map_path(&self, name: &str) -> String;
    async fn set_up_device(&self, _spec: &Spec) -> Result<()> {
        Ok(())
    }
    /// Returns the path of the pod's device.
    async fn map_pod_device(&self, spec: &Spec, pod: &Pod) -> Result<String>;
    /// Undoes `map_pod_device` for the pod with this UID or, without one, `set_up_device`.
    fn new_unmapper(&self, _name: &str, _uid: Option<&str>) -> Result<TearDown> {
        Ok(Box::pin(async { Ok(()) }))
    }
}
