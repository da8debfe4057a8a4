//! What a driver's runs share of its API server: the turn to use it, and the requests that it has refused.

use std::collections::{BTreeMap, BTreeSet};

use csilab_sim::Release;
use parking_lot::{Mutex, MutexGuard};

use super::ExternalDriver;
use super::api::Server;
use crate::play::StartError;
use crate::scenario::manifests::{Finding, Manifests};

/// An account, and a request that it may not make.
type Refusal = (String, String);

#[derive(Default)]
pub(crate) struct Turns {
    pub(super) server: Server,
    turn: Mutex<()>,
    /// Those of the last run, until they are counted.
    latest: Mutex<BTreeSet<Refusal>>,
    /// For each: the runs with it that passed, less those that failed.
    balance: Mutex<BTreeMap<Refusal, i64>>,
}

impl ExternalDriver {
    /// Starts its API server if it wants one, and waits until no other run uses that.
    pub(in crate::play) fn take_turn(&self, release: Release) -> Result<Option<MutexGuard<'_, ()>>, StartError> {
        let Some(turn) = self.file.has_api_server().then(|| self.api.turn.lock()) else { return Ok(None) };
        self.api.server.start(self, release).map(|()| Some(turn))
    }
}

impl Turns {
    pub(super) fn note_refusals(&self, refusals: BTreeSet<Refusal>) {
        *self.latest.lock() = refusals;
    }

    pub(in crate::play) fn count_refusals(&self, has_failed: bool) {
        for refusal in std::mem::take(&mut *self.latest.lock()) {
            *self.balance.lock().entry(refusal).or_default() += if has_failed { -1 } else { 1 };
        }
    }

    /// A refusal is only a warning if most runs with it passed. One of a run that did not even start is not.
    pub fn findings(&self, manifests: &Manifests) -> Vec<Finding> {
        self.count_refusals(true);
        let (balance, mut groups) = (self.balance.lock(), BTreeMap::<_, Vec<&str>>::new());
        balance
            .iter()
            .for_each(|((account, request), sum)| groups.entry((*sum > 0, account)).or_default().push(request));
        groups
            .iter()
            .map(|((was_tolerated, account), requests)| manifests.refusal(account, requests, *was_tolerated))
            .collect()
    }
}
