//! Puts the cluster's events in the trace.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use csilab_cluster::names;
use csilab_sim::Sim;
use csilab_sim::trace::Reader;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::api::{Api, Resource, name_of, text};
use crate::klog::field;

/// An event that a kubelet has logged, and the API server does not have after this long, fell to the rate limit.
const LONGEST_DELIVERY: Duration = Duration::from_millis(1500);

type PodAndReason = (String, String);

pub(crate) struct Events {
    sim: Sim,
    reader: Mutex<Reader>,
    /// By pod and reason: how many more have been logged than have been recorded.
    balances: Mutex<BTreeMap<(String, String), i64>>,
    /// When each was logged, its pod and reason, and its message.
    logged: Mutex<VecDeque<(Duration, PodAndReason, String)>>,
}

impl Events {
    pub fn new(sim: &Sim) -> Arc<Events> {
        let (reader, balances, logged) = Default::default();
        Arc::new(Events { sim: sim.clone(), reader, balances, logged })
    }

    /// Records what the trace format says so.
    pub fn record(&self, mut record: Value) {
        record["t"] = 0.into();
        let entry = self.reader.lock().read(&record);
        entry.into_iter().flatten().for_each(|entry| self.sim.trace().record(entry.record));
    }

    pub async fn follow(self: Arc<Self>, api: Api) {
        let see = |event: Value, is_gone: bool| {
            if !is_gone {
                self.see(&event);
            }
            std::future::ready(())
        };
        api.watch(Resource::namespaced("v1", "Event", "events"), see).await;
    }

    fn see(&self, event: &Value) {
        let (subject, reason) = (&event["involvedObject"], text(&event["reason"]));
        let (kind, key, name) = match (text(&subject["kind"]), text(&subject["name"])) {
            ("Pod", _) => ("event", "pod", name_of(subject)),
            ("PersistentVolumeClaim", _) => ("claimEvent", "claim", name_of(subject)),
            ("PersistentVolume", name) => ("claimEvent", "claim", self.sim.name_of(name)),
            ("VolumeSnapshot", _) => ("snapshotEvent", "snapshot", name_of(subject)),
            ("VolumeSnapshotContent", name) => {
                ("snapshotEvent", "snapshot", self.sim.name_of(&name.replacen("snapcontent-", "snapshot-", 1)))
            }
            _ => return,
        };
        if kind == "event" && event["source"]["component"] == "kubelet" {
            *self.balances.lock().entry((name.clone(), reason.into())).or_default() -= 1;
        }
        self.record(json!({"type": kind, key: name, "reason": reason, "message": text(&event["message"])}));
    }

    /// Takes a line of a kubelet's log.
    pub fn read(&self, line: &str) -> Option<()> {
        line.contains("] \"Event occurred\" ").then(|| field(line, "kind")).flatten().filter(|kind| kind == "Pod")?;
        let object = field(line, "object")?;
        let (namespace, pod) = names::split(&object);
        let key = (names::join(namespace, pod), field(line, "reason")?);
        *self.balances.lock().entry(key.clone()).or_default() += 1;
        self.logged.lock().push_back((self.sim.clock().now(), key, field(line, "message").unwrap_or_default()));
        Some(())
    }

    /// Records those that were logged and have not come.
    pub fn record_dropped(&self) {
        let is_due = |(at, ..): &mut (Duration, _, _)| *at + LONGEST_DELIVERY < self.sim.clock().now();
        let take_due = || self.logged.lock().pop_front_if(is_due);
        while let Some((_, key, message)) = take_due() {
            let later = self.logged.lock().iter().filter(|(_, other, _)| *other == key).count() as i64;
            let is_missing = self.balances.lock().get_mut(&key).filter(|it| **it > later).map(|it| *it -= 1).is_some();
            if is_missing {
                self.record(json!({"type": "droppedEvent", "pod": key.0, "reason": key.1, "message": message}));
            }
        }
    }
}
