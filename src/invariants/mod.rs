//! The invariants. They look at the host and at the calls, never at what the emulator believes.
//!
//! Safety is checked as each record enters the trace; what must be gone in the end is checked by settling.

mod calls;
mod flaws;
mod kinds;
mod leaks;
mod pods;
mod recognise;
mod storage;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use csilab_cluster::Client;
use csilab_cluster::objects::Pod;
use csilab_nodeemu::Machine;
use csilab_sim::host::FileId;
use csilab_sim::trace::{Actor, Call, Entry, Record};
pub use flaws::KnownFlaw;
pub use kinds::{Blame, Excuse, Invariant, Violation};
use parking_lot::Mutex;

use crate::world::catalog::{Catalog, Volume};

const MOST_CALLS_CITED: usize = 8;

/// Judges one run. Clones are handles to the same judge.
#[derive(Clone)]
pub(crate) struct Judge(Arc<Mutex<Checker>>);

struct Checker {
    client: Client,
    catalog: Catalog,
    machines: Vec<Arc<Machine>>,
    checks_read_only: bool,
    /// By volume ID.
    ledgers: BTreeMap<String, Ledger>,
    capabilities: calls::Capabilities,
    /// Failed calls whose events are due.
    unreported: Vec<calls::Unreported>,
    /// By call ID.
    outstanding: BTreeMap<u64, recognise::Outstanding>,
    last_call: u64,
    /// Whether the previous record was of a fault in one of a kubelet's system calls.
    system_call_just_failed: bool,
    /// By node: the last call before its kubelet was killed.
    last_orphaned_call: BTreeMap<String, u64>,
    /// The UIDs of pods with a running container.
    running: BTreeSet<String>,
    /// The targets that were mounts when a running container took them, by its pod's UID. Only for a real driver.
    targets_in_use: BTreeMap<String, Vec<String>>,
    empty_secrets: BTreeSet<String>,
    violations: Vec<Violation>,
    /// One report for each invariant, volume and excuse is enough.
    reported: BTreeSet<(Invariant, String, Option<Excuse>)>,
    /// How many violations are in the trace.
    recorded: usize,
}

/// What the calls and the host have shown of one volume.
#[derive(Default)]
struct Ledger {
    /// Boxed, since a map has room for eleven and mostly holds one.
    nodes: BTreeMap<String, Box<OnNode>>,
    /// Whether the driver made it, and has not removed it.
    exists: bool,
    /// For a name given to `CreateVolume`: the IDs that the driver answered with.
    created: BTreeSet<String>,
    /// Whether it is a snapshot, or the name given to `CreateSnapshot`.
    is_snapshot: bool,
    /// Whether its policy is to outlive its claim.
    retained: bool,
    /// For a name given to `CreateVolume`: whether a provisioner stopped before there was a PV.
    interrupted: bool,
    /// For such a name: whether it is for a clone or a restore.
    has_source: bool,
    /// The identity of its root, from the first time that it was seen.
    root: Option<FileId>,
    /// What pods wrote, by path.
    files: BTreeMap<String, String>,
    /// Each call's ID and node.
    calls: Vec<(u64, String)>,
    /// Whether an OK about it was untrue.
    driver_lied: bool,
    /// Whether the driver itself failed the last call that would move it on. A refused deletion does not count.
    driver_failing: bool,
    /// Whether a call came out of order, so that the driver may be right to refuse.
    misordered: bool,
    deletion_refused: bool,
}

#[derive(Default)]
struct OnNode {
    attached: bool,
    staged: bool,
    /// Target paths.
    published: BTreeSet<String>,
    /// The UIDs of the pods here whose containers use it.
    users: BTreeSet<String>,
    /// The path of the last unpublish or unstage.
    last_tear_down: Option<String>,
    /// Whether a stage or a publish was ever sent.
    set_up_sent: bool,
    /// The UIDs of the pods whose directories for it a starting kubelet could not read.
    unreconstructed: BTreeSet<String>,
    /// Since the last detach: whether one was given up as unsafe, and whether a kubelet started with it mounted.
    detach_refused: bool,
    mounted_at_restart: bool,
    tampered: bool,
    causes: BTreeSet<flaws::Cause>,
}

/// What a violation is about.
#[derive(Clone, Copy)]
struct Scope<'a> {
    volume: &'a str,
    /// None if it may concern any node.
    node: Option<&'a str>,
}

impl Judge {
    pub fn start(client: &Client, catalog: &Catalog, machines: &[Arc<Machine>], checks_read_only: bool) -> Judge {
        let judge = Judge(Arc::new(Mutex::new(Checker {
            client: client.clone(),
            catalog: catalog.clone(),
            machines: machines.to_vec(),
            checks_read_only,
            ledgers: BTreeMap::new(),
            capabilities: calls::Capabilities::default(),
            unreported: Vec::new(),
            outstanding: BTreeMap::new(),
            last_call: 0,
            system_call_just_failed: false,
            last_orphaned_call: BTreeMap::new(),
            running: BTreeSet::new(),
            targets_in_use: BTreeMap::new(),
            empty_secrets: BTreeSet::new(),
            violations: Vec::new(),
            reported: BTreeSet::new(),
            recorded: 0,
        })));
        let observer = judge.clone();
        client.sim().trace().observe(move |entry| observer.check(|checker| checker.observe(entry)));
        judge
    }

    /// Runs a check, and then enters what it found in the trace, which calls back into the judge.
    fn check(&self, check: impl FnOnce(&mut Checker)) {
        let mut checker = self.0.lock();
        check(&mut checker);
        let (new, total) = (checker.violations[checker.recorded..].to_vec(), checker.violations.len());
        if std::mem::replace(&mut checker.recorded, total) == total {
            return;
        }
        let sim = checker.client.sim().clone();
        drop(checker);
        for Violation { invariant, blame, message, calls, excuse, .. } in new {
            let (invariant, blame, excuse) =
                (invariant.to_string(), blame.to_string(), excuse.map(|excuse| excuse.to_string()));
            sim.trace().record(Record::Violation { invariant, blame, message, calls, excuse });
        }
    }

    pub fn violations(&self) -> Vec<Violation> {
        self.0.lock().violations.clone()
    }

    /// A pod wrote a file; `path` is from the volume's root.
    pub fn note_write(&self, volume: &Volume, path: String, content: String) {
        self.0.lock().ledger(&volume.id).files.insert(path, content);
    }

    pub fn note_tampering(&self, node: &str, volume: &str) {
        self.0.lock().on_node(volume, node).tampered = true;
    }

    /// What is made under this name need not be deleted.
    pub fn note_retained(&self, name: &str) {
        self.0.lock().ledger(name).retained = true;
    }

    /// A call with this secret rightly carries nothing.
    pub fn note_empty_secret(&self, name: &str) {
        self.0.lock().empty_secrets.insert(name.into());
    }

    pub fn report_stuck(&self, pod: &Pod, causes: &[String]) {
        self.check(|checker| checker.report_stuck(pod, causes));
    }

    /// For what only the driver's process shows.
    pub fn blame_driver(&self, invariant: Invariant, message: String) {
        self.check(|checker| checker.violate(invariant, Blame::Driver, Scope { volume: "", node: None }, message));
    }

    pub fn check_data(&self) {
        self.check(Checker::check_all_data);
    }

    pub fn nodes_are_clean(&self) -> bool {
        let checker = self.0.lock();
        checker.running.is_empty() && checker.machines.iter().all(|machine| leaks::remains(machine).is_empty())
    }

    pub fn volumes_are_gone(&self) -> bool {
        !self.0.lock().ledgers.values().any(Ledger::is_in_storage)
    }

    pub fn check_nodes(&self) {
        self.check(Checker::check_nodes);
    }

    pub fn check_storage(&self) {
        self.check(Checker::check_storage);
    }
}

impl Checker {
    fn observe(&mut self, entry: &Entry) {
        self.check_overdue_events(entry.t);
        self.recognise_flaws(&entry.record);
        match &entry.record {
            Record::Call(call) => self.on_call(call),
            Record::Work(work) => self.on_work(work),
            Record::Reply(reply) => self.on_reply(reply, entry.t),
            Record::Event(event) | Record::DroppedEvent(event) => self.on_event(event),
            Record::Mount { node, by, path, .. } => self.on_mount(node, *by, path),
            Record::Unmount { node, by, path } => self.on_unmount(node, *by, path),
            Record::Container { uid, running, .. } => self.on_container(uid, *running),
            Record::Process { node, name, running: false } => {
                self.unreported.retain(|failed| failed.call.node != *node);
                self.last_orphaned_call.extend((*name == Actor::Kubelet).then(|| (node.clone(), self.last_call)));
            }
            Record::PowerOff { node } => {
                // A real driver may keep an inline volume in memory.
                for volume in self
                    .catalog
                    .volumes()
                    .iter()
                    .filter(|volume| volume.inline_in.is_some() && volume.backing.is_none())
                {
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
        self.ledgers.entry(volume.into()).or_default()
    }

    fn on_node(&mut self, volume: &str, node: &str) -> &mut OnNode {
        self.ledger(volume).nodes.entry(node.into()).or_default()
    }

    fn machine(&self, node: &str) -> Option<Arc<Machine>> {
        self.machines.iter().find(|machine| machine.host().name() == node).cloned()
    }

    fn name_of(&self, volume: &str) -> String {
        self.client.sim().name_of(volume)
    }

    /// `blame` holds unless the volume's history explains the violation better.
    fn violate(&mut self, invariant: Invariant, blame: Blame, scope: Scope<'_>, message: String) {
        let ledger = &*self.ledgers.entry(scope.volume.into()).or_default();
        let excuse = ledger.excuse(invariant, scope.node);
        let blame = match excuse {
            Some(Excuse::Tampering) => Blame::Scenario,
            Some(Excuse::KnownFlaw(flaw)) => flaw.blame(),
            None if ledger.driver_lied || (ledger.driver_failing && flaws::is_judged_at_the_end(invariant)) => {
                Blame::Driver
            }
            None => blame,
        };
        if self.reported.insert((invariant, scope.volume.into(), excuse)) {
            let calls = ledger.calls.iter().rev().filter(|(_, node)| scope.node.is_none_or(|wanted| wanted == node));
            let mut calls: Vec<u64> = calls.map(|(id, _)| *id).take(MOST_CALLS_CITED).collect();
            calls.reverse();
            let at = self.client.sim().trace().now();
            self.violations.push(Violation { invariant, blame, at, message, calls, excuse });
        }
    }
}
