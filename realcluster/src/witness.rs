//! Puts in the trace what the programs do out of our sight.
//!
//! It looks every few milliseconds, and before each call reaches the driver, so that a cause precedes its effect.

use std::collections::BTreeMap;
use std::sync::Arc;

use csilab_cluster::Client;
use csilab_cluster::names::unique_volume;
use csilab_cluster::objects::{Node as NodeObject, PersistentVolume, Pod};
use csilab_proto::{Code, Method};
use csilab_sim::trace::{Phase, Record};
use parking_lot::Mutex;
use serde_json::json;

use crate::events::Events;
use crate::klog::{Failure, Tail};
use crate::node::Node;
use crate::program::log_path;

pub(crate) const CONTROLLER_MANAGER: &str = "kube-controller-manager";

pub(crate) struct Witness {
    store: Client,
    events: Arc<Events>,
    nodes: Vec<(Arc<Node>, Mutex<Tail>)>,
    controller: Mutex<Tail>,
    /// By node and volume.
    last_failures: Mutex<BTreeMap<(String, String), Failure>>,
    readiness: Mutex<BTreeMap<String, bool>>,
}

impl Witness {
    pub fn new(store: &Client, events: &Arc<Events>, nodes: &[Arc<Node>]) -> Arc<Witness> {
        let tail = |name: &str| Mutex::new(Tail::new(log_path(name)));
        let nodes = nodes.iter().map(|node| (node.clone(), tail(&node.log("kubelet")))).collect();
        let (controller, (last_failures, readiness)) = (tail(CONTROLLER_MANAGER), Default::default());
        Arc::new(Witness { store: store.clone(), events: events.clone(), nodes, controller, last_failures, readiness })
    }

    pub fn look(&self) {
        for (node, log) in &self.nodes {
            let lines = log.lock().read();
            node.look();
            for line in lines.lines() {
                self.events.read(line);
                Failure::of(line).into_iter().for_each(|failure| self.record_failure(node.host.name(), failure));
            }
        }
        let lines = self.controller.lock().read();
        lines.lines().for_each(|line| self.read_controller(line));
        self.events.record_dropped();
        for node in self.store.list::<NodeObject>().unwrap_or_default() {
            let (node, ready) = (node.meta.name.clone(), !node.not_ready);
            // A node that is only starting has not changed.
            let mut known = self.readiness.lock();
            let was_ready = if ready || known.contains_key(&node) { known.insert(node.clone(), ready) } else { None };
            drop(known);
            if was_ready == Some(!ready) {
                self.store.sim().trace().record(Record::Readiness { node, ready });
            }
        }
    }

    fn read_controller(&self, line: &str) {
        if line.contains("force detaching") {
            for node in self.store.list::<NodeObject>().unwrap_or_default() {
                let is_named =
                    |unique: &&String| [unique, &node.meta.name].iter().all(|it| line.contains(&format!("\"{it}\"")));
                for volume in node.volumes_in_use.iter().filter(is_named).map(|unique| self.spec_name(unique, None)) {
                    self.store.sim().trace().record(Record::ForcedDetach { node: node.meta.name.clone(), volume });
                }
            }
        } else if let Some(mut failure) =
            Failure::of(line).filter(|it| it.error.contains("volume is still in use by node"))
        {
            failure.phase = Phase::Detach.to_string();
            self.record_failure(&failure.node.clone().unwrap_or_default(), failure);
        }
    }

    fn record_failure(&self, node: &str, failure: Failure) {
        let before = self.last_failures.lock().insert((node.into(), failure.volume.clone()), failure.clone());
        if failure.had_started || before.as_ref() != Some(&failure) {
            let volume = self.spec_name(&failure.volume, failure.uid.as_deref());
            let is_final = failure.is_final(self.store.sim(), || self.last_query_failed(node));
            let Failure { uid, phase, error, .. } = failure;
            self.events.record(json!({
                "type": "operation", "node": node, "volume": volume, "uid": uid, "phase": phase, "final": is_final, "error": error,
            }));
        }
    }

    fn last_query_failed(&self, node: &str) -> bool {
        let entries = self.store.sim().trace().entries(0);
        let last = entries.iter().rev().find_map(|entry| match &entry.record {
            Record::Reply(it) if it.call.method == Method::NodeGetCapabilities && it.call.node == node => Some(it.code),
            _ => None,
        });
        last.is_some_and(|code| code != Code::OK)
    }

    /// The PV's name, or an inline volume's name in its pod.
    fn spec_name(&self, unique: &str, uid: Option<&str>) -> String {
        let volumes = self.store.list::<PersistentVolume>().unwrap_or_default();
        let is_it = |volume: &&Arc<PersistentVolume>| {
            volume.csi().is_some_and(|it| unique_volume(&it.driver, &it.handle) == unique)
        };
        let last = unique.split_once('^').map_or(unique.rsplit('/').next().unwrap_or(unique), |(_, handle)| handle);
        let inline = uid.and_then(|uid| last.strip_prefix(uid)?.strip_prefix('-'));
        // Several PVs may have one handle, and then the pod's own is meant.
        let pod = self.store.list::<Pod>().unwrap_or_default().into_iter().find(|pod| Some(&*pod.meta.uid) == uid);
        let is_its_own = |claim: &String| pod.as_ref().is_some_and(|pod| pod.claims().any(|own| own == claim));
        volumes
            .iter()
            .filter(is_it)
            .min_by_key(|volume| !is_its_own(&volume.claim))
            .map_or(inline.unwrap_or(last), |volume| &volume.meta.name)
            .into()
    }
}
