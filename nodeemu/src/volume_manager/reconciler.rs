//! Starts the operations that bring the actual state to the desired one: unmounts, then mounts, then device unmounts.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use csilab_cluster::objects::Node;
use csilab_cluster::{Informer, Refusal};
use csilab_sim::{Rng, Signal};

use super::actual::MountState;
use super::desired::VolumeToMount;
use super::executor::{NotStarted, OperationExecutor};
use super::generator::OperationGenerator;
use super::reconstruct::Reconstruction;
use super::state::VolumeState;
use crate::process::Process;
use crate::watched::Watched;

/// The pause of 100 ms starts when a pass ends, and a pass takes a moment.
const PERIOD: Duration = Duration::from_millis(101);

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
    /// For each volume that is not mounted yet, and each pod that wants it: when it last had an operation started.
    turns: BTreeMap<(String, String), Duration>,
}

fn is_mounted(state: &VolumeState, to_mount: &VolumeToMount) -> bool {
    let mount = state.actual.mount(&to_mount.pod.meta.uid, &to_mount.volume);
    mount.is_some_and(|mount| mount.state == MountState::Mounted && !mount.remount)
}

fn has_grown(state: &VolumeState, to_mount: &VolumeToMount) -> bool {
    let sizes = state.actual.volume(&to_mount.volume).zip(state.desired.volume(&to_mount.volume));
    sizes.is_some_and(|(actual, desired)| actual.expansion.is_due(desired.size))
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
            turns: BTreeMap::new(),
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
        let unwanted = state.actual.mounts().filter(|(uid, volume, _)| {
            !state.desired.wants(uid, volume) && !self.executor.is_pending(volume, Some(uid))
        });
        let mut unwanted: Vec<_> =
            unwanted.map(|(uid, volume, mount)| (uid.clone(), volume.clone(), mount.spec.clone())).collect();
        drop(state);
        self.rng.shuffle(&mut unwanted);
        for (uid, volume, spec) in unwanted {
            self.plan_retry(self.generator.start_unmount(&volume, &spec, &uid));
        }
    }

    fn mount_volumes(&mut self) {
        let state = self.state.lock();
        let mut wanted: Vec<_> = state
            .desired
            .volumes_to_mount()
            .filter(|to_mount| !is_mounted(&state, to_mount) || has_grown(&state, to_mount))
            .cloned()
            .collect();
        drop(state);
        // Pods share a volume's back-off, and Go's map order lets none starve. Seed 0 does not shuffle, so take turns.
        let key = |to_mount: &VolumeToMount| (to_mount.volume.clone(), to_mount.pod.meta.uid.clone());
        let turns = std::mem::take(&mut self.turns);
        wanted.sort_by_cached_key(|to_mount| turns.get(&key(to_mount)));
        self.rng.shuffle(&mut wanted);
        for to_mount in wanted {
            let (key, started) = (key(&to_mount), self.start_next_operation(to_mount));
            let turn = if started.is_ok() { Some(self.process.clock().now()) } else { turns.get(&key).copied() };
            self.turns.extend(turn.map(|turn| (key, turn)));
            self.plan_retry(started);
        }
    }

    fn start_next_operation(&self, to_mount: Arc<VolumeToMount>) -> Result<(), NotStarted> {
        let state = self.state.lock();
        let Some(wanted) = state.desired.volume(&to_mount.volume) else { return Ok(()) };
        let (attachable, reported, known) =
            (wanted.attachable, wanted.reported_in_use, state.actual.volume(&to_mount.volume).is_some());
        if self.executor.is_pending(&to_mount.volume, self.generator.subject_of(&to_mount, None).pod_key()) {
            return Err(NotStarted::Refused(Refusal::Running));
        }
        let mounted = is_mounted(&state, &to_mount);
        drop(state);
        if known {
            return if mounted { self.generator.start_expand(to_mount) } else { self.generator.start_mount(to_mount) };
        }
        // These two waits are silent: no event, no back-off and no time limit.
        let attached =
            || self.nodes.get(self.process.node()).is_some_and(|node| node.volumes_attached.contains(&to_mount.volume));
        if attachable && !(reported && attached()) {
            return Ok(());
        }
        self.generator.start_verify(to_mount, attachable)
    }

    fn unmount_devices(&mut self) {
        let state = self.state.lock();
        let is_idle =
            |volume: &&String| state.desired.volume(volume).is_none() && !self.executor.is_pending(volume, None);
        let mut unused: Vec<String> = state.actual.volumes_without_pods().filter(is_idle).cloned().collect();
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
