//! The interface between the volume manager and its plugins.

pub(crate) mod csi;
mod error;
mod local;
pub(crate) mod mount_utils;
mod ownership;

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use csilab_cluster::objects::{CsiDriver, CsiSource, PersistentVolume, Pod, Strings, Usage, VolumeMode, VolumeSource};
use csilab_cluster::{Client, EventRecorder, Informer};
use csilab_sim::{Host, Rng, Sim};
pub(crate) use error::{Class, ExpandError, Result, VolumeError, Wrap};
use parking_lot::Mutex;

use self::csi::{CsiPlugin, RegisteredDriver, Token};
use self::local::LocalPlugin;
use crate::layout::escape;
use crate::{Layout, PausePoint, Pauses};

/// What the kubelet lends to its plugins.
pub(crate) struct VolumeHost {
    pub host: Host,
    pub layout: Layout,
    pub client: Client,
    pub events: EventRecorder,
    pub csi_drivers: Informer<CsiDriver>,
    /// The registered drivers, by name.
    pub drivers: Mutex<BTreeMap<String, RegisteredDriver>>,
    /// By pod UID and audience.
    pub tokens: Mutex<BTreeMap<(String, String), Token>>,
    /// Whether a driver has said that it has `GET_VOLUME_STATS`.
    pub stats_offered: AtomicBool,
    pub pauses: Pauses,
    pub rng: Mutex<Rng>,
}

impl VolumeHost {
    pub fn sim(&self) -> &Sim {
        self.client.sim()
    }

    pub async fn pause(&self, point: PausePoint, volume: Option<&str>) {
        if let Some(wait) = self.pauses.take(point, self.host.name(), volume) {
            wait.await;
        }
    }

    /// The time that it takes to dial a socket, in which other things can happen.
    pub async fn call_latency(&self) {
        let latency = self.rng.lock().latency(3, 1..=12);
        tokio::time::sleep(latency).await;
    }
}

/// A volume as one pod uses it.
#[derive(Clone, Debug)]
pub(crate) struct Spec {
    /// The PV's name, or an inline volume's name in its pod.
    pub name: String,
    pub source: VolumeSource,
    pub usage: Usage,
    pub read_only: bool,
    pub inline: bool,
    /// The claim's name. Inline and reconstructed volumes have none.
    pub claim: Option<String>,
    /// The PV's size; 0 if that is not known.
    pub capacity: i64,
    pub node_affinity: Vec<Strings>,
}

impl Spec {
    pub fn persistent(volume: &PersistentVolume, read_only: bool) -> Spec {
        Spec {
            usage: volume.usage.clone(),
            read_only,
            claim: Some(volume.claim.clone()),
            capacity: volume.capacity,
            node_affinity: volume.node_affinity.clone(),
            ..Spec::bare(&volume.meta.name, volume.source.clone(), VolumeMode::Filesystem)
        }
    }

    /// The little that a pod's spec or a directory tells of a volume.
    pub fn bare(name: &str, source: VolumeSource, mode: VolumeMode) -> Spec {
        let mut usage = Usage::default();
        usage.volume_mode = mode;
        Spec {
            name: name.into(),
            source,
            usage,
            read_only: false,
            inline: false,
            claim: None,
            capacity: 0,
            node_affinity: Vec::new(),
        }
    }

    pub fn is_block(&self) -> bool {
        self.usage.volume_mode == VolumeMode::Block
    }

    fn csi(&self) -> Result<&CsiSource> {
        match &self.source {
            VolumeSource::Csi(source) => Ok(source),
            VolumeSource::Local { .. } => Err(VolumeError::fatal("CSIPersistentVolumeSource not defined in spec")),
        }
    }
}

/// A tear-down that has been prepared, but does nothing until it is awaited.
pub(crate) type TearDown = Pin<Box<dyn Future<Output = Result<()>> + Send>>;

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
    fn wait_for_attach(&self, _spec: &Spec) -> Result<()> {
        Ok(())
    }
    /// Rebuilds a spec from a pod's directory entry of that name.
    fn reconstruct(&self, name: &str, uid: &str, mode: VolumeMode) -> Result<Spec>;

    fn new_mounter(&self, spec: &Spec) -> Result<()>;
    fn device_mount_path(&self, spec: &Spec) -> Result<String>;
    fn pod_mount_path(&self, name: &str, uid: &str) -> String;
    async fn mount_device(&self, spec: &Spec, pod: &Pod) -> Result<()>;
    async fn set_up(&self, spec: &Spec, pod: &Pod) -> Result<()>;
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

pub(crate) struct Plugins {
    csi: CsiPlugin,
    local: LocalPlugin,
}

impl Plugins {
    pub fn new(env: &Arc<VolumeHost>) -> Plugins {
        Plugins { csi: CsiPlugin { env: env.clone() }, local: LocalPlugin { env: env.clone() } }
    }

    pub fn of(&self, spec: &Spec) -> &dyn VolumePlugin {
        match spec.source {
            VolumeSource::Csi(_) => &self.csi,
            VolumeSource::Local { .. } => &self.local,
        }
    }

    /// The plugin that keeps its volumes in a directory of this name.
    pub fn by_directory(&self, directory: &str) -> Option<&dyn VolumePlugin> {
        [&self.csi as &dyn VolumePlugin, &self.local].into_iter().find(|plugin| escape(plugin.name()) == directory)
    }
}
