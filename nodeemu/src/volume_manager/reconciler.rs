//! Starts the operations that bring the actual state to the desired one: unmounts, then mounts, then device unmounts.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use csilab_cluster::objects::Node;
use csilab_cluster::{Informer, Refusal};
use csilab_sim::{Rng, Signal};

use super::Name;
use super::actual::MountState;
use super::desired::VolumeToMount;
use super::executor::{NotStarted, OperationExecutor};
use super::generator::OperationGenerator;
use super::reconstruct::Reconstruction;
use super::state::VolumeState;
use super::worklist::{Turn, Worklist, is_mounted};
use crate::process::Process;
use crate::watched::Watched;

/// The pause of 100 ms starts when a pass ends, and a pass takes a moment.
const PERIOD: Duration = Duration::from_millis(101);
/// How many of the pods that wait for one volume draw lots for its next operation.
const FRONT_OF_QUEUE: usize = 16;

pub(super) struct Reconciler {
    process: Arc<Process>,
    nodes: Informer<Node>,
    state: Arc<Watched<VolumeState>>,
    executor: Arc<OperationExecutor>,
    generator: Arc<OperationGenerator>,
    reconstruction: Reconstruction,
    rng: Rng,
    /// When a back-off ends, or a failure is worth repeating.
    wake_at: Option<Duration>,
    /// Whether an operation cannot start until a file changes.
    waits_for_files: bool,
    worklist: Worklist,
}

impl Reconciler {
    pub fn new(
        process: &Arc<Process>,
        nodes: &Informer<Node>,
        state: &Arc<Watched<VolumeState>>,
        executor: &Arc<OperationExecutor>,
        generator: Arc<OperationGenerator>,
        reconstruction: Reconstruction,
    ) -> Reconciler {
        Reconciler {
            process: process.clone(),
            nodes: nodes.clone(),
            state: state.clone(),
            executor: executor.clone(),
            generator,
            reconstruction,
            rng: process.rng("reconciler"),
            wake_at: None,
            waits_for_files: false,
            worklist: Worklist::default(),
        }
    }

    pub async fn run(mut self) {
        let (clock, work) = (self.process.clock(), Signal::default());
        let ticker = clock.ticker(self.rng.latency(35, 1..=100), PERIOD);
        work.follow(self.state.changes());
        work.follow(self.nodes.changes());
        work.follow(self.process.host.sockets().changes());
        let mut legacy_pending = self.reconstruction.is_legacy();
        if !legacy_pending {
            self.reconstruction.run().await;
        }
        loop {
            ticker.tick().await;
            let watch = work.watch();
            if legacy_pending && self.state.lock().populated {
                self.reconstruction.run_legacy().await;
                legacy_pending = false;
            }
            self.reconcile();
            if !legacy_pending && !self.reconstruction.awaits_node() && !self.state.lock().synced {
                self.state.change(|state| state.synced = true);
            }
            let (files, back_off) = (self.process.host.changes().watch(), clock.until(self.wake_at));
            match self.waits_for_files {
                true => watch.changed_or(files.changed_or(back_off)).await,
                false => watch.changed_or(back_off).await,
            }
        }
    }

    fn reconcile(&mut self) {
        (self.wake_at, self.waits_for_files) = (None, false);
        self.worklist.update(&mut self.state.lock());
        // Until both states are complete, a volume that looks unwanted may only be unknown.
        let ready = self.state.lock().populated && !self.reconstruction.awaits_node();
        if ready {
            self.unmount_volumes();
        }
        self.mount_volumes();
        if ready {
            self.unmount_devices();
            self.reconstruction.clean_failed();
        }
        if self.reconstruction.awaits_node() && self.reconstruction.read_node().is_err() {
            self.plan_retry(Err(NotStarted::Unprepared { worth_repeating: true }));
        }
    }

    fn plan_retry(&mut self, started: Result<(), NotStarted>) {
        let moment = match started {
            Err(NotStarted::Refused(Refusal::BackingOff(until))) => until,
            Err(NotStarted::Unprepared { worth_repeating: true }) => self.process.clock().now(),
            Err(NotStarted::Unprepared { worth_repeating: false }) => return self.waits_for_files = true,
            Ok(()) | Err(NotStarted::Refused(Refusal::Running)) => return,
        };
        self.wake_at = Some(self.wake_at.map_or(moment, |known| known.min(moment)));
    }

    fn unmount_volumes(&mut self) {
        let state = self.state.lock();
        let unwanted = self.worklist.unwanted().filter(|(uid, volume)| !self.executor.is_pending(volume, Some(uid)));
        let mut unwanted: Vec<_> = unwanted
            .filter_map(|(uid, volume)| {
                Some((uid.clone(), volume.clone(), state.actual.mount(uid, volume)?.spec.clone()))
            })
            .collect();
        drop(state);
        self.rng.shuffle(&mut unwanted);
        for (uid, volume, spec) in unwanted {
            self.plan_retry(self.generator.start_unmount(&volume, &spec, &uid));
        }
    }

    fn mount_volumes(&mut self) {
        if self.worklist.awaited().next().is_none() {
            return;
        }
        let fronts = self.waiting(self.worklist.awaited(), FRONT_OF_QUEUE);
        let is_crowded = |volume: &&Name| self.worklist.queue(volume).nth(FRONT_OF_QUEUE).is_some();
        let crowded: Vec<Name> = self.worklist.awaited().filter(is_crowded).cloned().collect();
        let in_crowds = fronts.iter().filter(|(.., volume)| crowded.binary_search(volume).is_ok());
        let tried: BTreeSet<_> = in_crowds.map(|(_, uid, volume)| (uid.clone(), volume.clone())).collect();
        let refused = self.start_operations(fronts);
        // Pods share a volume's operation and its back-off, so when one is refused, all behind it would be too.
        let mut rest = self.waiting(crowded.iter().filter(|volume| !refused.contains(*volume)), usize::MAX);
        rest.retain(|(_, uid, volume)| !tried.contains(&(uid.clone(), volume.clone())));
        self.start_operations(rest);
    }

    /// The first pods in the queue of each volume.
    fn waiting<'a>(&self, volumes: impl Iterator<Item = &'a Name>, most: usize) -> Vec<(Turn, Name, Name)> {
        let each = |volume: &'a Name| {
            self.worklist.queue(volume).take(most).map(|(turn, uid)| (*turn, uid.clone(), volume.clone()))
        };
        volumes.flat_map(each).collect()
    }

    /// Returns the volumes that are busy or backing off, for every pod alike.
    fn start_operations(&mut self, mut waiting: Vec<(Turn, Name, Name)>) -> BTreeSet<Name> {
        // Go's map order lets no pod starve. Seed 0 does not shuffle, so they take turns.
        waiting.sort();
        self.rng.shuffle(&mut waiting);
        let mut refused = BTreeSet::new();
        for (_, uid, volume) in waiting {
            let Some(to_mount) = self.state.lock().desired.to_mount(&uid, &volume).cloned() else { continue };
            let is_shared = self.generator.mounts_device(&to_mount.spec);
            let started = self.start_next_operation(to_mount);
            match started {
                Ok(()) => self.worklist.set_turn(&uid, &volume, Some(self.process.clock().now())),
                Err(NotStarted::Refused(_)) if is_shared => drop(refused.insert(volume)),
                Err(_) => {}
            }
            self.plan_retry(started);
        }
        refused
    }

    fn start_next_operation(&self, to_mount: Arc<VolumeToMount>) -> Result<(), NotStarted> {
        let state = self.state.lock();
        let Some(wanted) = state.desired.volume(&to_mount.volume) else { return Ok(()) };
        let (attachable, reported, known) =
            (wanted.attachable, wanted.reported_in_use, state.actual.volume(&to_mount.volume).is_some());
        let pod_key = (!self.generator.mounts_device(&to_mount.spec)).then_some(to_mount.pod.meta.uid.as_str());
        if self.executor.is_pending(&to_mount.volume, pod_key) {
            return Err(NotStarted::Refused(Refusal::Running));
        }
        let mounted = is_mounted(&state, &to_mount.pod.meta.uid, &to_mount.volume);
        drop(state);
        if known {
            return if mounted { self.generator.start_expand(to_mount) } else { self.generator.start_mount(to_mount) };
        }
        // These two waits are silent: no event, no back-off and no time limit.
        let attached = || {
            self.nodes.get(self.process.node()).is_some_and(|node| node.volumes_attached.contains(&*to_mount.volume))
        };
        if attachable && !(reported && attached()) {
            return Ok(());
        }
        self.generator.start_verify(to_mount, attachable)
    }

    fn unmount_devices(&mut self) {
        let state = self.state.lock();
        let is_idle =
            |volume: &&Name| state.desired.volume(volume).is_none() && !self.executor.is_pending(volume, None);
        let mut unused: Vec<Name> = state.actual.volumes_without_pods().filter(is_idle).cloned().collect();
        drop(state);
        self.rng.shuffle(&mut unused);
        for volume in unused {
            let found = self.state.lock().actual.volume(&volume).map(|found| (found.spec.clone(), found.device));
            match found.filter(|(spec, device)| *device != MountState::NotMounted && self.generator.mounts_device(spec))
            {
                Some((spec, _)) => self.plan_retry(self.generator.start_unmount_device(&volume, spec)),
                None => self.state.change(|state| state.actual.remove_volume(&volume)),
            }
        }
    }
}
