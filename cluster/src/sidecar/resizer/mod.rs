//! external-resizer: expands volumes, and changes their attributes class.

mod expand;
mod modify;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use csilab_sim::lock::Mutex;

use super::queue::Queue;
use super::{Driver, SyncError};
use crate::objects::{ClaimStatus, CsiSource, PersistentVolume, PersistentVolumeClaim, VolumeAttributesClass};
use crate::{ApiError, Client, EventRecorder, Informer};

struct Resizer {
    client: Client,
    driver: Driver,
    events: EventRecorder,
    classes: Informer<VolumeAttributesClass>,
    /// By claim UID.
    expansions: Mutex<BTreeMap<String, expand::LastFailure>>,
    /// Until when each claim with an infeasible size is left alone, by UID.
    slow_set: Mutex<BTreeMap<String, Duration>>,
    /// When each infeasible change of class may be tried again, by claim UID.
    infeasible_until: Mutex<BTreeMap<String, Duration>>,
    /// The UIDs of the claims whose last change of class ended with a final error.
    modification_failed: Mutex<BTreeSet<String>>,
}

/// A bound claim, and its volume.
struct Bound {
    claim: Arc<PersistentVolumeClaim>,
    volume: Arc<PersistentVolume>,
    source: CsiSource,
}

pub(crate) fn start(client: Client, driver: Driver) {
    let settings = driver.settings.clone();
    let this = Arc::new(Resizer {
        events: EventRecorder::new(client.sim()),
        classes: client.informer(Duration::ZERO),
        expansions: Mutex::default(),
        slow_set: Mutex::default(),
        infeasible_until: Mutex::default(),
        modification_failed: Mutex::default(),
        client: client.clone(),
        driver,
    });
    let (expander, claims) = (this.clone(), || client.informer::<PersistentVolumeClaim>(Duration::ZERO));
    // Each try stamps a condition with the time, and a new stamp brings the claim up again. So the tries come in pairs.
    Queue::new(&client, &settings).follow(
        claims(),
        |claim| (claim.request, claim.status.capacity, claim.status.resize, claim.status.conditions_written),
        move |name| expander.clone().expand(name),
    );
    Queue::new(&client, &settings).follow(
        claims(),
        |claim| (claim.attributes_class.clone(), claim.volume.is_some()),
        move |name| this.clone().modify(name),
    );
}

impl Resizer {
    /// Nothing for a claim that has gone, is not bound, is not this driver's, or fails the test.
    fn find(
        &self,
        name: &str,
        needs_work: impl Fn(&PersistentVolumeClaim) -> bool,
    ) -> Result<Option<Bound>, SyncError> {
        let claim = match self.client.get::<PersistentVolumeClaim>(name) {
            Err(ApiError::NotFound(..)) => return Ok(None),
            found => found?,
        };
        let Some(volume) = claim.volume.as_ref().filter(|_| needs_work(&claim)) else { return Ok(None) };
        let volume = self.client.get::<PersistentVolume>(volume)?;
        Ok(volume.csi().filter(|source| self.driver.serves(Some(source))).cloned().map(|source| Bound {
            claim,
            volume,
            source,
        }))
    }

    fn set_status(&self, claim: &PersistentVolumeClaim, change: impl FnOnce(&mut ClaimStatus)) -> Result<(), ApiError> {
        self.client.update(&claim.meta.name, |stored: &mut PersistentVolumeClaim| {
            if stored.meta.uid == claim.meta.uid {
                change(&mut stored.status);
            }
        })
    }

    fn now(&self) -> Duration {
        self.client.sim().clock().now()
    }
}
