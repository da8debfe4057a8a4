//! Which pods' entries have changed, so that no loop has to look at all of them.

use std::collections::{BTreeMap, BTreeSet};

use csilab_sim::{Signal, Watch};

use super::Name;
#[derive(Default)]
pub(super) struct ChangedPods {
    /// UIDs.
    unread: BTreeSet<Name>,
    watched: BTreeMap<Name, Signal>,
}

impl ChangedPods {
    pub fn note(&mut self, uid: &str) {
        self.watched.remove(uid).inspect(Signal::notify);
        if !self.unread.contains(uid) {
            self.unread.insert(uid.into());
        }
    }

    /// Those since the last call. Only the reconciler asks.
    pub fn take(&mut self) -> BTreeSet<Name> {
        std::mem::take(&mut self.unread)
    }

    pub fn watch(&mut self, uid: &str) -> Watch {
        self.watched.entry(uid.into()).or_default().watch()
    }
}
