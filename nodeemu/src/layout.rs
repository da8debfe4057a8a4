//! The kubelet's directories.

use csilab_cluster::names;
use csilab_cluster::objects::VolumeMode;
use csilab_sim::host::BASE;

pub(crate) const CSI_PLUGIN: &str = "kubernetes.io/csi";
pub(crate) const LOCAL_PLUGIN: &str = "kubernetes.io/local-volume";

/// The paths under one kubelet's root. `spec` is a PV's name, or an inline volume's name in its pod.
#[derive(Clone, Debug)]
pub struct Layout {
    root: String,
}

impl Layout {
    /// The layout of a node whose root has not been moved.
    #[doc(hidden)]
    pub fn of(node: &str) -> Layout {
        Layout { root: format!("{BASE}/{node}/kubelet") }
    }

    #[doc(hidden)]
    pub fn at(root: &str) -> Layout {
        Layout { root: root.into() }
    }

    /// The kubelet's root directory.
    pub fn root(&self) -> &str {
        &self.root
    }

    /// Where the kubelet looks for registration sockets.
    pub fn registry(&self) -> String {
        format!("{}/plugins_registry", self.root)
    }

    /// The directory of all pods' directories.
    pub fn pods(&self) -> String {
        [&self.root, "/pods"].concat()
    }

    /// A pod's directory for a CSI volume, with `vol_data.json` and the target, `mount`; or its link to a device.
    pub fn csi_volume(&self, uid: &str, mode: VolumeMode, spec: &str) -> String {
        self.pod_volume(uid, mode, CSI_PLUGIN, spec)
    }

    /// A pod's mount of a local volume, or its link to a device.
    pub fn local_volume(&self, uid: &str, mode: VolumeMode, spec: &str) -> String {
        self.pod_volume(uid, mode, LOCAL_PLUGIN, spec)
    }

    /// A CSI volume's staging directory. It holds `vol_data.json` and the staging path, `globalmount`.
    pub fn csi_staging(&self, driver: &str, handle: &str) -> String {
        [&self.root, "plugins", CSI_PLUGIN, driver, &names::sha256_hex(&[handle])].join("/")
    }

    /// A raw block CSI volume's directory, with `data/vol_data.json` and each pod's device in `dev`.
    pub fn csi_block(&self, spec: &str) -> String {
        [&self.root, "plugins", CSI_PLUGIN, "volumeDevices", spec].join("/")
    }

    /// Where a local device's filesystem is mounted for the node.
    pub fn local_device_mount(&self, spec: &str) -> String {
        format!("{}/mounts/{spec}", self.plugin(LOCAL_PLUGIN))
    }

    pub(crate) fn plugin(&self, plugin: &str) -> String {
        format!("{}/plugins/{plugin}", self.root)
    }

    pub(crate) fn pod(&self, uid: &str) -> String {
        [&self.root, "pods", uid].join("/")
    }

    pub(crate) fn pod_volumes(&self, uid: &str, mode: VolumeMode) -> String {
        [&self.root, "pods", uid, volumes_directory(mode)].join("/")
    }

    pub(crate) fn pod_volume(&self, uid: &str, mode: VolumeMode, plugin: &str, spec: &str) -> String {
        let (vendor, name) = plugin.split_once('/').unwrap_or_default();
        [&self.root, "/pods/", uid, "/", volumes_directory(mode), "/", vendor, "~", name, "/", spec].concat()
    }

    /// The directory of a pod's subPath binds, each at `spec/container/index`.
    pub fn pod_subpaths(&self, uid: &str) -> String {
        [&self.root, "pods", uid, "volume-subpaths"].join("/")
    }
}

/// A plugin's name as a directory's.
pub(crate) fn escape(plugin: &str) -> String {
    plugin.replace('/', "~")
}

fn volumes_directory(mode: VolumeMode) -> &'static str {
    if mode == VolumeMode::Block { "volumeDevices" } else { "volumes" }
}
