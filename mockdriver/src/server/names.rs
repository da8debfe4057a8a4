//! The names of volumes, by ID. Only `CreateVolume` has the name, and all other calls the ID.

use std::collections::{BTreeMap, VecDeque};

use csilab_proto::csi::CreateVolumeResponse;
use csilab_proto::{Code, Method};
use csilab_sim::trace::{Entry, Record, Reply, Work};
use parking_lot::Mutex;

use crate::MockDriver;

const MOST_NAMES: usize = 100_000;
/// CSI allows 128 bytes.
const LONGEST_TEXT: usize = 1024;

pub(super) struct Names {
    mock: Option<MockDriver>,
    /// Those that no mock knows, with their IDs in the order in which they came.
    learnt: Mutex<(BTreeMap<String, String>, VecDeque<String>)>,
}

impl Names {
    pub fn new(mock: Option<MockDriver>) -> Names {
        Names { mock, learnt: Mutex::default() }
    }

    pub fn of(&self, id: &str) -> Option<String> {
        self.mock.as_ref().and_then(|mock| mock.name_of(id)).or_else(|| self.learnt.lock().0.get(id).cloned())
    }

    pub fn observe(&self, entry: &Entry) {
        let (call, response) = match (&entry.record, &self.mock) {
            // The mock is about to forget it.
            (Record::Call(call), Some(mock)) if call.method == Method::DeleteVolume => {
                return self.learn(call.volume.clone().and_then(|id| Some((mock.name_of(&id)?, id))));
            }
            (Record::Work(Work { call, code: Code::OK, response, .. }), None)
            | (Record::Reply(Reply { call, injected: true, response, .. }), _) => (call, response),
            _ => return,
        };
        let response = response.as_ref().filter(|_| call.method == Method::CreateVolume);
        let volume = response.and_then(|response| response.decode::<CreateVolumeResponse>().ok()?.volume);
        self.learn(call.volume.clone().zip(volume.map(|volume| volume.volume_id)));
    }

    fn learn(&self, pair: Option<(String, String)>) {
        let Some((name, id)) = pair.filter(|(name, id)| name.len().max(id.len()) <= LONGEST_TEXT) else { return };
        let (names, order) = &mut *self.learnt.lock();
        if names.insert(id.clone(), name).is_none() {
            order.push_back(id);
        }
        if order.len() > MOST_NAMES {
            order.pop_front().map(|oldest| names.remove(&oldest));
        }
    }
}
