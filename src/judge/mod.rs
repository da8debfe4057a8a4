//! Judges a run: the invariants, the known flaws, the blame and the verdict.
//!
//! It reads typed records and a [`ClusterView`]. It asks nothing of the back end, so a wrong one cannot excuse itself.
//! Safety is checked as each record enters the trace; what must be gone in the end is checked when settling says so.

mod calls;
mod catalog;
mod conformance;
mod dead_mounts;
mod defeat;
mod deletion;
mod drivers;
mod excuse;
mod flaws;
mod growth;
mod leaks;
mod ledger;
mod offence;
mod pods;
mod provisionable;
mod recognise;
mod restart;
mod runnable;
mod secrets;
mod sharing;
mod storage;
mod stray;
mod takeover;
mod tampering;
mod unused;
mod verdict;
mod view;
mod violation;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

pub(crate) use catalog::{Catalog, Volume};
use csilab_cluster::objects::Pod;
use csilab_sim::lock::Mutex;
use csilab_sim::trace::{Actor, Call, Entry, Record};
pub use flaws::KnownFlaw;
use itertools::Itertools;
pub(crate) use offence::Offence;
pub use unused::UnusedRule;
pub use verdict::Deny;
pub(crate) use verdict::{DriverFailure, Judgement, StepFailure, Terms, Verdict};
pub(crate) use view::{ClusterView, NodeView};
pub use violation::{Blame, Excuse, Violation};

use self::excuse::Culprit;
use self::ledger::{Ledger, OnNode};
use self::offence::Particulars;
use crate::scenario::{Drivers, Invariant, ScenarioFile};

const MOST_CALLS_CITED: usize = 10;
/// A retry is evidence, but a long run of them would crowd out what came before.
const MOST_RETRIES_CITED: usize = 3;

/// Judges one run. Clones are handles to the same judge.
#[derive(Clone)]
pub(crate) struct Judge(Arc<Mutex<Checker>>);

pub(crate) struct Checker {
    view: Arc<ClusterView>,
    checks_read_only: bool,
    checks_bare_targets: bool,
    inline_files: Vec<String>,
    drivers: Drivers,
    /// By driver number.
    facts: Vec<drivers::DriverFacts>,
    /// By volume ID.
    ledgers: BTreeMap<String, Ledger>,
    pub conformance: conformance::Conformance,
    /// Failed calls whose events are due.
    unreported: Vec<calls::Unreported>,
    event_lag: Duration,
    /// By call ID.
    outstanding: BTreeMap<u64, recognise::Outstanding>,
    last_call: u64,
    /// Whether the previous record was of a fault in one of a kubelet's system calls.
    system_call_just_failed: bool,
    /// The nodes whose present kubelet was paused during its reconstruction.
    slow_to_reconstruct: BTreeSet<String>,
    /// The nodes whose present kubelet has had news of its Node late.
    stale_nodes: BTreeSet<String>,
    /// The nodes that have been not ready, or of which the controller has had news late.
    doubted_nodes: BTreeSet<String>,
    /// By node: the last call before its kubelet was killed.
    last_orphaned_call: BTreeMap<String, u64>,
    takeovers: takeover::Awaited,
    /// Those whose kubelet has met a fault or a failure since it started.
    hindered_nodes: BTreeSet<String>,
    /// The names of the running containers, by the UID of each pod that has any.
    running: BTreeMap<String, BTreeSet<String>>,
    /// The UIDs of the pods that have lost their sandbox, and whose restart policy allows them no other.
    lost_sandboxes: BTreeSet<String>,
    /// By pod UID: the containers that have ended for good.
    finished: BTreeMap<String, BTreeSet<String>>,
    /// The UIDs of the pods of that policy that have had a container.
    started_once: BTreeSet<String>,
    /// The targets that were mounts when a running container took them, by its pod's UID. Only for a real driver.
    targets_in_use: BTreeMap<String, Vec<String>>,
    dead: dead_mounts::DeadMounts,
    growth: growth::Growth,
    /// Whether the scenario has turned out to ask for what the driver never promised, or this machine forbids.
    is_dismissed: bool,
    /// A call with one of these rightly carries nothing.
    pub empty_secrets: BTreeSet<String>,
    pub violations: Vec<Violation>,
    /// One report for each invariant, volume and excuse is enough.
    reported: BTreeSet<(Invariant, String, Option<Excuse>)>,
    /// How many violations are in the trace.
    recorded: usize,
}

impl Judge {
    /// `event_lag` is how long after a failure its event may come.
    pub fn start(view: &Arc<ClusterView>, file: &ScenarioFile, event_lag: Duration) -> Judge {
        let judge = Judge(Arc::new(Mutex::new(Checker {
            view: view.clone(),
            checks_read_only: !file.overlooks_read_only,
            checks_bare_targets: !file.overlooks_bare_targets,
            inline_files: file.inline_files.clone(),
            drivers: file.drivers(),
            facts: drivers::DriverFacts::of_all(file),
            ledgers: BTreeMap::new(),
            conformance: conformance::Conformance::new(file),
            unreported: Vec::new(),
            event_lag,
            outstanding: BTreeMap::new(),
            last_call: 0,
            system_call_just_failed: false,
            slow_to_reconstruct: BTreeSet::new(),
            stale_nodes: BTreeSet::new(),
            doubted_nodes: BTreeSet::new(),
            last_orphaned_call: BTreeMap::new(),
            takeovers: takeover::Awaited::new(),
            hindered_nodes: BTreeSet::new(),
            running: BTreeMap::new(),
            lost_sandboxes: BTreeSet::new(),
            finished: BTreeMap::new(),
            started_once: BTreeSet::new(),
            targets_in_use: BTreeMap::new(),
            dead: Default::default(),
            growth: Default::default(),
            is_dismissed: false,
            empty_secrets: BTreeSet::new(),
            violations: Vec::new(),
            reported: BTreeSet::new(),
            recorded: 0,
        })));
        let observer = judge.clone();
        view.sim().trace().observe(move |entry| observer.with(|checker| checker.observe(entry)));
        judge
    }

    /// Tells or asks the checker something, and then enters what it found in the trace, which calls back in here.
    pub fn with<T>(&self, check: impl FnOnce(&mut Checker) -> T) -> T {
        let mut checker = self.0.lock();
        let answer = check(&mut checker);
        if checker.recorded == checker.violations.len() {
            return answer;
        }
        let (new, sim) = (checker.violations[checker.recorded..].to_vec(), checker.view.sim().clone());
        checker.recorded = checker.violations.len();
        drop(checker);
        for Violation { invariant, blame, message, calls, excuse, .. } in new {
            let (invariant, blame, excuse) =
                (invariant.to_string(), blame.to_string(), excuse.map(|excuse| excuse.to_string()));
            sim.trace().record(Record::Violation { invariant, blame, message, calls, excuse });
        }
        answer
    }
}

impl Checker {
    /// A pod wrote a file; `path` is from the volume's root.
    pub fn note_write(&mut self, volume: &Volume, pod: &Pod, path: String, content: String) {
        let misled = self.on_node(&volume.id, &pod.node).misled.get(&pod.meta.uid).copied();
        for id in self.neighbours(volume).iter().map(|other| &other.id).chain([&volume.id]) {
            let ledger = self.ledger(id);
            ledger.spoilt.remove(&path);
            ledger.spoilt.extend(misled.map(|culprit| (path.clone(), culprit)));
            ledger.files.insert(path.clone(), content.clone());
        }
    }

    /// What is made under this name need not be deleted.
    pub fn note_retained(&mut self, name: &str) {
        self.ledger(name).retained = true;
    }

    /// Nothing from now on counts against the driver.
    pub fn dismiss(&mut self) {
        self.is_dismissed = true;
    }

    fn observe(&mut self, entry: &Entry) {
        self.check_conformance(entry);
        if self.conformance.is_direct(entry) {
            return;
        }
        self.check_overdue_events(entry.t);
        self.watch_for_straying(entry);
        self.recognise_flaws(entry);
        self.follow_takeovers(entry);
        self.follow_dead_mounts(entry);
        match &entry.record {
            Record::Call(call) => self.on_call(call),
            Record::Work(work) => self.on_work(work),
            Record::Reply(reply) => self.on_reply(reply, entry.t),
            Record::Event(event) | Record::DroppedEvent(event) => self.on_event(event),
            Record::Mount { node, by, path, .. } => self.on_mount(node, *by, path),
            Record::Unmount { node, by, path } => self.on_unmount(node, *by, path),
            Record::Container { uid, running, .. } => {
                self.on_container(uid, entry.container().unwrap_or("main"), *running)
            }
            Record::Process { node, name, running: false } => {
                let is_spared = |call: &Call| *name == Actor::Driver && call.driver.as_deref() != entry.driver();
                self.unreported.retain(|failed| failed.call.node != *node || is_spared(&failed.call));
                self.last_orphaned_call.extend((*name == Actor::Kubelet).then(|| (node.clone(), self.last_call)));
            }
            Record::PowerOff { node } => {
                let is_here = |uid: &&String| self.view.catalog.pod_by_uid(uid).is_some_and(|pod| pod.node == *node);
                self.lost_sandboxes.extend(self.started_once.iter().filter(is_here).cloned());
                // A real driver may keep an inline volume in memory.
                let volumes = self.view.catalog.volumes();
                for volume in volumes.iter().filter(|volume| volume.inline_in.is_some() && volume.backing.is_none()) {
                    self.ledger(&volume.id).files.clear();
                }
                for state in self.ledgers.values_mut().filter_map(|ledger| ledger.nodes.get_mut(node)) {
                    state.staged = false;
                    state.published.clear();
                }
            }
            _ => {}
        }
    }

    /// Whether the kubelet that made a call has been killed. For an instant the driver's side does not know.
    fn is_orphaned(&self, call: &Call) -> bool {
        self.last_orphaned_call.get(&call.node).is_some_and(|last| call.id <= *last)
    }

    fn ledger(&mut self, volume: &str) -> &mut Ledger {
        entry(&mut self.ledgers, volume)
    }

    fn on_node(&mut self, volume: &str, node: &str) -> &mut OnNode {
        entry::<Box<_>>(&mut self.ledger(volume).nodes, node)
    }

    /// `blame` holds unless the volume's history explains the violation better.
    fn violate(&mut self, offence: Offence, blame: Blame, about: Particulars<'_>) {
        self.report(offence, blame, about, self.culprit(offence, about), &[]);
    }

    fn report(
        &mut self,
        offence: Offence,
        blame: Blame,
        about: Particulars<'_>,
        culprit: Option<Culprit>,
        remains: &[String],
    ) {
        use Invariant::{Converges, NoLeakedMounts, NoLeakedVolumes, NoLeftoverFiles};
        let name = self.view.sim().name_of(about.volume);
        let (invariant, message) = offence.describe(&name, about);
        let ledger = &*self.ledgers.entry(about.volume.into()).or_default();
        let is_about_the_end = matches!(invariant, NoLeakedMounts | NoLeftoverFiles | NoLeakedVolumes | Converges);
        let has_lied = ledger.driver_lied || ledger.nodes.values().any(|state| !state.lied_about.is_empty());
        let (excuse, blame) = match culprit.map(Culprit::verdict) {
            Some((excuse, blame)) => (Some(excuse), blame),
            None if has_lied || (ledger.driver_failing && is_about_the_end) => (None, Blame::Driver),
            None => (None, blame),
        };
        if !self.is_dismissed && self.reported.insert((invariant, about.volume.into(), excuse)) {
            let calls = ledger.calls.iter().filter(|call| about.node.is_none_or(|wanted| wanted == call.node));
            let runs = calls.rev().chunk_by(|call| call.method);
            let calls = runs.into_iter().flat_map(|(_, run)| run.take(MOST_RETRIES_CITED)).map(|call| call.id);
            let calls = calls.take(MOST_CALLS_CITED).sorted().collect();
            let (at, volume, remains) =
                (self.view.sim().trace().now(), Some(name).filter(|it| !it.is_empty()), remains.to_vec());
            self.violations.push(Violation { invariant, blame, at, message, calls, excuse, volume, remains, offence });
        }
    }
}

/// As `map.entry(key).or_default()`, which would copy the key each time.
fn entry<'a, T: Default>(map: &'a mut BTreeMap<String, T>, key: &str) -> &'a mut T {
    if !map.contains_key(key) {
        map.insert(key.into(), T::default());
    }
    map.get_mut(key).expect("it has just been made")
}
