//! Finds the plugin for a volume.

use std::sync::Arc;

use csilab_cluster::Informer;
use csilab_cluster::objects::{CsiDriver, VolumeSource};
use csilab_sim::Signal;

use super::csi::{CsiPlugin, DriversStore};
use super::local::LocalPlugin;
use super::{Spec, VolumePlugin};
use crate::layout::escape;
use crate::process::Process;

pub(crate) struct Plugins {
    csi: CsiPlugin,
    local: LocalPlugin,
}

impl Plugins {
    pub fn new(process: &Arc<Process>, drivers: &Arc<DriversStore>, csi_drivers: Informer<CsiDriver>) -> Plugins {
        let csi = CsiPlugin { process: process.clone(), drivers: drivers.clone(), csi_drivers, tokens: Arc::default() };
        Plugins { csi, local: LocalPlugin { process: process.clone() } }
    }

    /// Runs the plugins' own loops.
    pub async fn run(self: Arc<Self>) {
        self.csi.update_attach_limits().await;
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

    /// Notified when a plugin may have changed its mind on whether a volume is attached or remounted.
    pub fn changes(&self) -> &Signal {
        self.csi.csi_drivers.changes()
    }
}
