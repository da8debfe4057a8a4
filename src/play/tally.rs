//! What the conditions count in the trace. Each record is read once for each condition that could count it.

use std::collections::BTreeMap;
use std::sync::Arc;

use csilab_proto::{Code, Method};
use csilab_sim::host::is_within;
use csilab_sim::trace::{Call, Entry, Record};

use super::lookout::Lookout;
use crate::judge::{ClusterView, Volume};
use crate::scenario::{Check, Condition};

#[derive(Default)]
pub(super) struct Tallies {
    records_read: usize,
    /// The records of each kind: about anything, and about each volume, pod, claim or snapshot by name.
    shelves: BTreeMap<(Kind, Option<String>), Vec<Arc<Entry>>>,
    /// By [`key`].
    tallies: BTreeMap<String, Tally>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Call,
    Event,
    Operation,
    VolumeMount,
    PodMount,
}

#[derive(Default)]
pub(super) struct Tally {
    records_read: usize,
    pub count: usize,
    /// For `calls`: the answered calls, without repeats.
    pub sequence: Vec<(Method, Code)>,
    /// For `mounts`: how many are stacked at each node and path.
    depths: BTreeMap<(String, String), usize>,
}

/// The same for all conditions that count the same things, whatever number they want.
pub(super) fn key(condition: &Condition) -> String {
    let (mounts, limits) = (condition.mounts.map(|_| 0), Condition::default());
    let Condition { at_least, exactly, within, during, .. } = limits;
    serde_json::json!(Condition { mounts, at_least, exactly, within, during, ..condition.clone() }).to_string()
}

impl Tallies {
    /// Brings the tally of a condition with this `key` up to date.
    pub fn of(&mut self, key: &str, lookout: Lookout<'_>, condition: &Condition, check: Check<'_>) -> &Tally {
        let view = lookout.view;
        for entry in view.sim().trace().entries(self.records_read) {
            self.records_read += 1;
            for (kind, subject) in subjects(view, &entry.record) {
                for subject in subject.map(Some).into_iter().chain([None]) {
                    self.shelves.entry((kind, subject)).or_default().push(entry.clone());
                }
            }
        }
        let Condition { volume, pod, claim, snapshot, .. } = condition;
        let shelf = match check {
            Check::Event(_) => (Kind::Event, pod.clone().or(claim.clone()).or(snapshot.clone())),
            Check::Logged(_) => (Kind::Operation, volume.clone()),
            Check::Mounts(_) if pod.is_some() => (Kind::PodMount, pod.clone()),
            Check::Mounts(_) => (Kind::VolumeMount, volume.clone()),
            // Calls know two claims with one handle by one name.
            _ => (
                Kind::Call,
                volume.as_ref().map(|name| {
                    view.catalog.spec(name).handle.as_ref().map_or(name.clone(), |id| view.sim().name_of(id))
                }),
            ),
        };
        let tally = self.tallies.entry(key.into()).or_default();
        for entry in &self.shelves.get(&shelf).map_or(&[][..], Vec::as_slice)[tally.records_read..] {
            tally.records_read += 1;
            tally.read(lookout, condition, check, &entry.record);
        }
        tally
    }
}

fn subjects(view: &ClusterView, record: &Record) -> Vec<(Kind, Option<String>)> {
    let of_call = |call: &Call| vec![(Kind::Call, call.volume.as_ref().map(|id| view.sim().name_of(id)))];
    match record {
        Record::Call(call) => of_call(call),
        Record::Reply(reply) => of_call(&reply.call),
        Record::Event(event) => vec![(Kind::Event, Some(event.pod.clone()))],
        Record::ClaimEvent { claim: name, .. } | Record::SnapshotEvent { snapshot: name, .. } => {
            vec![(Kind::Event, Some(name.clone()))]
        }
        Record::Operation(failed) => vec![(Kind::Operation, Some(view.sim().name_of(&failed.volume)))],
        Record::Mount { path, .. } | Record::Unmount { path, .. } => {
            let (volume, pod) = view.catalog.owners_of(path);
            vec![
                (Kind::VolumeMount, volume.map(|it| it.name.clone())),
                (Kind::PodMount, pod.map(|it| it.meta.name.clone())),
            ]
        }
        _ => Vec::new(),
    }
}

/// Whether a `mounts` condition counts what is mounted at this place.
pub(super) fn counts_mount(view: &ClusterView, condition: &Condition, node: &str, point: &str) -> bool {
    let (volume, pod) = view.catalog.owners_of(point);
    let is_called = |volume: &Volume, name: &String| {
        let in_pod = || pod.as_ref().filter(|_| condition.pod.is_some())?.claim_of(name);
        // Two claims with one handle share a staging path.
        let shares_handle = || pod.is_none() && view.catalog.claim(name).is_some_and(|it| it.id == volume.id);
        volume.name == *name || in_pod() == Some(&volume.name) || shares_handle()
    };
    view.node(node).is_some_and(|node| is_within(point, node.layout.root()))
        && condition.node.as_ref().is_none_or(|name| name == node)
        && condition.volume.as_ref().is_none_or(|name| volume.is_some_and(|volume| is_called(&volume, name)))
        && condition.pod.as_ref().is_none_or(|name| pod.as_ref().is_some_and(|pod| pod.meta.name == *name))
}

impl Tally {
    /// Takes a record from the condition's own shelf, so its volume is right already.
    fn read(&mut self, lookout: Lookout<'_>, condition: &Condition, check: Check<'_>, record: &Record) {
        let (Lookout { view, drivers, .. }, Condition { node, pod, claim, snapshot, code, contains, driver, .. }) =
            (lookout, condition);
        let is_on = |at: &str| node.as_ref().is_none_or(|node| node == at);
        let is_meant = |call: &Call| {
            is_on(&call.node)
                && (driver.is_none() || drivers.number(driver.as_deref()) == drivers.number(call.driver.as_deref()))
        };
        // Secrets are masked in the trace, so they must be in what is looked for too.
        let has = |text: &str, part: &str| text.contains(part) || text.contains(&view.sim().trace().mask(part));
        let tells = |filter: &Option<String>, message: &str| {
            let is_on_it = filter.is_some() || [pod, claim, snapshot].iter().all(|filter| filter.is_none());
            is_on_it && contains.as_ref().is_none_or(|part| has(message, part))
        };
        let counts = match (check, record) {
            (Check::Call(method), Record::Call(call)) => code.is_none() && call.method == method && is_meant(call),
            (Check::Call(method), Record::Reply(reply)) => {
                *code == Some(reply.code) && reply.call.method == method && is_meant(&reply.call)
            }
            (Check::Event(wanted), Record::Event(event)) => event.reason == wanted && tells(pod, &event.message),
            (Check::Event(wanted), Record::ClaimEvent { reason, message, .. }) => {
                *reason == wanted && tells(claim, message)
            }
            (Check::Event(wanted), Record::SnapshotEvent { reason, message, .. }) => {
                *reason == wanted && tells(snapshot, message)
            }
            (Check::Logged(part), Record::Operation(failed)) => {
                is_on(&failed.node) && has(&format!("{}: {}", failed.phase, failed.error), part)
            }
            (Check::Calls(wanted), Record::Reply(reply)) => {
                let call = (reply.call.method, reply.code);
                let is_listed = wanted.iter().any(|pattern| pattern.call == call.0) && is_meant(&reply.call);
                return self.sequence.extend((is_listed && self.sequence.last() != Some(&call)).then_some(call));
            }
            (Check::Mounts(_), Record::Mount { node, path, .. } | Record::Unmount { node, path, .. })
                if counts_mount(view, condition, node, path) =>
            {
                return self.recount(view, node, path);
            }
            _ => false,
        };
        self.count += usize::from(counts);
    }

    /// A record says only where to look. A lazy unmount takes the mounts below it along.
    fn recount(&mut self, view: &ClusterView, node: &str, path: &str) {
        let at = |ending: &str| (node.to_owned(), format!("{path}{ending}"));
        let below = self.depths.range(at("/")..at("0")).map(|(place, _)| place.clone());
        for place in below.chain([at("")]).collect::<Vec<_>>() {
            let depth = view.node(node).and_then(|node| node.mount_depth(&place.1).ok()).unwrap_or(0);
            self.count = self.count + depth - self.depths.insert(place, depth).unwrap_or(0);
        }
    }
}
