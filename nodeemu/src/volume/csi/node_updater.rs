//! Keeps the attach limit of a driver that has `nodeAllocatableUpdatePeriodSeconds` up to date.

use std::collections::BTreeMap;
use std::time::Duration;

use csilab_cluster::objects::{CsiSource, VolumeAttachment};
use csilab_sim::{Behaviour, Signal};
use tonic::Code;

use super::CsiPlugin;

impl CsiPlugin {
    fn update_period(&self, driver: &str) -> Option<Duration> {
        let seconds = self.csi_drivers.get(driver)?.node_allocatable_update_period_seconds?;
        self.process.behaves(Behaviour::MutableAttachLimit).then(|| Duration::from_secs(seconds.into()))
    }

    /// A new registration or a new period starts the count again.
    pub async fn update_attach_limits(&self) {
        let (clock, work) = (self.process.clock(), Signal::default());
        work.follow(self.csi_drivers.changes());
        work.follow(&self.drivers.installations);
        let mut due = BTreeMap::new();
        loop {
            let (watch, installed) = (work.watch(), self.drivers.installed.lock().clone());
            let updaters = installed.into_iter().filter_map(|(name, at)| Some((self.update_period(&name)?, name, at)));
            due = updaters.map(|key| (key.clone(), due.get(&key).copied().unwrap_or(clock.now() + key.0))).collect();
            for ((period, name, _), due) in due.iter_mut().filter(|(_, due)| **due <= clock.now()) {
                self.drivers.update_attach_limit(name).await.ok();
                *due = clock.now().max(*due + *period);
            }
            watch.changed_or(clock.until(due.values().copied().min())).await;
        }
    }

    /// Whether the volume's attach was refused for want of room. If so the limit is asked for at once.
    pub(super) async fn is_node_full(&self, source: &CsiSource) -> bool {
        let code =
            || self.process.client.get::<VolumeAttachment>(&self.attachment_name(source)).ok()?.attach_error_code;
        let is_full = self.update_period(&source.driver).is_some() && code() == Some(Code::ResourceExhausted.into());
        if is_full {
            self.drivers.update_attach_limit(&source.driver).await.ok();
        }
        is_full
    }
}
