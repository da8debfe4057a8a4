//! Fits the sizes in a `check` scenario to the volumes that a driver really makes, which may be larger.

use std::collections::BTreeMap;

use csilab_cluster::objects::{PersistentVolume, PersistentVolumeClaim as Claim, VolumeSnapshot};

use crate::judge::ClusterView;
use crate::scenario::{Quantity, ScenarioFile, Step, VolumeSpec};

#[derive(Default)]
pub(super) struct Sizes {
    /// By claim, oldest first: each size that the scenario named, and what was requested in its place.
    requests: BTreeMap<String, Vec<(u64, u64)>>,
    /// By snapshot: its claim, and what that had then. The claim may be gone before the restore.
    sources: BTreeMap<String, (String, u64)>,
}

/// Zero for a claim that is not bound.
fn capacity(view: &ClusterView, claim: &str) -> u64 {
    let volume = view.get::<Claim>(claim).ok().and_then(|it| view.get::<PersistentVolume>(it.volume.as_ref()?).ok());
    volume.map_or(0, |volume| volume.capacity.try_into().unwrap_or(0))
}

impl Sizes {
    pub fn new(file: &ScenarioFile) -> Sizes {
        let sizes = file.volumes.iter().map(|(name, claim)| (name, claim.clone().unwrap_or_default().request().0));
        Sizes { requests: sizes.map(|(name, size)| (name.clone(), vec![(size, size)])).collect(), ..Sizes::default() }
    }

    /// The step as it is to be played now.
    pub fn fit(&mut self, view: &ClusterView, mut step: Step) -> Step {
        match &mut step {
            Step::CreateClaim(claim) => {
                let (named, least) = (claim.request().0, self.size_of_source(view, claim));
                claim.0.size = (least > named).then_some(Quantity(least)).or(claim.size);
                self.requests.insert(claim.name().into(), vec![(named, named.max(least))]);
            }
            Step::CreateSnapshot(it) => {
                self.sources.insert(it.name.clone(), (it.volume.clone(), capacity(view, &it.volume)));
            }
            Step::ExpandClaim(change) => {
                let (requests, named) = (self.requests.entry(change.name.clone()).or_default(), change.size.0);
                let (growth, has) =
                    (requests.last().map_or(0, |(last, _)| named.saturating_sub(*last)), capacity(view, &change.name));
                // Kubernetes would take a smaller request as met, and never call the driver.
                if growth > 0 && named <= has {
                    change.size = Quantity(has.saturating_add(growth));
                }
                requests.push((named, change.size.0));
            }
            Step::Await(condition) | Step::Expect(condition) | Step::Never(condition) => {
                let requests = condition.claim.as_ref().and_then(|claim| self.requests.get(claim));
                for Quantity(size) in [&mut condition.size, &mut condition.volume_size].into_iter().flatten() {
                    *size = requests.into_iter().flatten().rfind(|(named, _)| named == size).map_or(*size, |it| it.1);
                }
                condition.admits_larger = true;
            }
            _ => {}
        }
        step
    }

    /// A copy cannot be smaller than that.
    fn size_of_source(&self, view: &ClusterView, claim: &VolumeSpec) -> u64 {
        let Some(snapshot) = &claim.from_snapshot else {
            return claim.clone_of.as_ref().map_or(0, |source| capacity(view, source));
        };
        let told = view.get::<VolumeSnapshot>(snapshot).map_or(0, |it| it.restore_size.try_into().unwrap_or(0));
        told.max(match self.sources.get(snapshot) {
            Some((source, 0)) => capacity(view, source),
            source => source.map_or(0, |(_, had)| *had),
        })
    }
}
