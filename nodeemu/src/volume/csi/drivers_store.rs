//! The drivers that are registered. The plugin manager fills it, and the CSI plugin dials what is in it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use csilab_sim::lock::Mutex;
use csilab_sim::{Rng, Signal, time};

use crate::process::Process;

pub(crate) struct RegisteredDriver {
    pub endpoint: String,
    pub version: Vec<u32>,
}

pub(crate) struct DriversStore {
    pub(super) process: Arc<Process>,
    /// By name.
    pub registered: Mutex<BTreeMap<String, RegisteredDriver>>,
    /// When each driver's registration was complete, by name.
    pub(super) installed: Mutex<BTreeMap<String, Duration>>,
    pub(super) installations: Signal,
    stats_offered: AtomicBool,
    latencies: Mutex<Rng>,
}

impl DriversStore {
    pub fn new(process: &Arc<Process>) -> DriversStore {
        DriversStore {
            process: process.clone(),
            registered: Mutex::default(),
            installed: Mutex::default(),
            installations: Signal::default(),
            stats_offered: AtomicBool::new(false),
            latencies: Mutex::new(process.rng("calls")),
        }
    }

    /// Whether a driver has said that it has `GET_VOLUME_STATS`.
    pub fn stats_offered(&self) -> bool {
        self.stats_offered.load(Ordering::Relaxed)
    }

    pub(super) fn note_stats_offered(&self) {
        self.stats_offered.store(true, Ordering::Relaxed);
    }

    /// The time that it takes to dial a socket, in which other things can happen.
    pub async fn dial_latency(&self) {
        let latency = self.latencies.lock().latency(3, 1..=12);
        time::sleep(latency).await;
    }
}
