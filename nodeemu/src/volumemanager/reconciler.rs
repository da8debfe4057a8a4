//! Starts the operations that bring the actual state to the desired one: unmounts, then mounts, then device unmounts.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use csilab_cluster::Refusal;
use csilab_cluster::objects::Node;
use csilab_sim::{Rng, Signal};

use super::actual::MountState;
use super::desired::VolumeToMount;
use super::executor::NotStarted;
use super::reconstruct::PodVolumeDir;
use super::{World, old_reconstruct};
use crate::kubelet::Kubelet;

/// The pause of 100 ms starts when a pass ends, and a pass takes a moment.
const PERIOD: Duration = Duration::from_millis(101);

pub(super) struct Reconciler {
    pub kubelet: Arc<Kubelet>,
    /// Reconstructed volumes, until the Node has said whether they are attachable.
    pub awaiting_node: Vec<String>,
    /// Directories that could not be reconstructed, until each has had its one unmount attempt.
    pub failed: Vec<PodVolumeDir>,
    rng: Rng,
    /// When a back-off ends, or a failure is worth repeating.
    wake_at: Option<Duration>,
    /// Whether an operation cannot start until a file changes.
    waits_for_files: bool,
    /// For each volume that is not mounted yet, and each pod that wants it: when it last had an operation started.
    turns: BTreeMap<(String, String), Duration>,
}

pub(super) async fn run(kubelet: Arc<Kubelet>) {
    let (clock, mut rng, work) = (kubelet.clock(), kubelet.rng("reconciler"), Signal::default());
    let ticker = clock.ticker(rng.latency(35, 1..=100), PERIOD);
    work.follow(&kubelet.world_changed);
    work.follow(kubelet.nodes.changes());
    work.follow(kubelet.env.host.sockets().changes());
    let mut reconciler = Reconciler {
        kubelet: kubelet.clone(),
        awaiting_node: Vec::new(),
        failed: Vec::new(),
        rng,
        wake_at: None,
        waits_for_files: false,
        turns: BTreeMap::new(),
    };
    let mut scans_late = old_reconstruct::is_switched_on(kubelet.env.sim());
    if !scans_late {
        reconciler.reconstruct().await;
    }
    loop {
        ticker.tick().await;
        let watch = work.watch();
        if scans_late && kubelet.world.lock().populated {
            reconciler.reconstruct_as_of_old().await;
            scans_late = false;
        }
        reconciler.reconcile();
        if !scans_late && reconciler.awaiting_node.is_empty() && !kubelet.world.lock().synced {
            kubelet.change_world(|world| world.synced = true);
        }
        let (files, back_off) = (kubelet.env.host.changes().watch(), clock.until(reconciler.wake_at));
        match reconciler.waits_for_files {
            true => watch.changed_or(files.changed_or(back_off)).await,
            false => watch.changed_or(back_off).await,
        }
    }
}

fn is_mounted(world: &World, wish: &VolumeToMount) -> bool {
    let mount = world.actual.mount(&wish.pod.meta.uid, &wish.volume);
    mount.is_some_and(|mount| mount.state == MountState::Mounted && !mount.remount)
}

fn has_grown(world: &World, wish: &VolumeToMount) -> bool {
    let sizes = world.actual.volume(&wish.volume).zip(world.desired.volume(&wish.volume));
    sizes.is_some_and(|(actual, desired)| actual.expansion.is_due(desired.size))
}

impl Reconciler {
    fn reconcile(&mut self) {
        (self.wake_at, self.waits_for_files) = (None, false);
        // Until both states are complete, a volume that looks unwanted may only be unknown.
        let ready = self.kubelet.world.lock().populated && self.awaiting_node.is_empty();
        if ready {
            self.unmount_volumes();
        }
        self.mount_volumes();
        if ready {
            self.unmount_devices();
            self.clean_failed();
        }
        if !self.awaiting_node.is_empty() {
            self.read_node();
        }
    }

    fn note(&mut self, started: Result<(), NotStarted>) {
        let moment = match started {
            Err(NotStarted::Refused(Refusal::BackingOff(until))) => until,
            Err(NotStarted::Unprepared { worth_repeating: true }) => self.kubelet.clock().now(),
            Err(NotStarted::Unprepared { worth_repeating: false }) => return self.waits_for_files = true,
            Ok(()) | Err(NotStarted::Refused(Refusal::Running)) => return,
        };
        self.wake_at = Some(self.wake_at.map_or(moment, |known| known.min(moment)));
    }

    fn unmount_volumes(&mut self) {
        let kubelet = self.kubelet.clone();
        let world = kubelet.world.lock();
        let unwanted = world.actual.mounts().filter(|(uid, volume, _)| {
            !world.desired.wants(uid, volume) && !world.operations.is_running(volume, Some(uid))
        });
        let mut unwanted: Vec<_> =
            unwanted.map(|(uid, volume, mount)| (uid.clone(), volume.clone(), mount.spec.clone())).collect();
        drop(world);
        self.rng.shuffle(&mut unwanted);
        for (uid, volume, spec) in unwanted {
            self.note(match spec.is_block() {
                true => kubelet.start_unmap(&volume, &spec, &uid),
                false => kubelet.start_unmount(kubelet.plugins.of(&spec), &volume, &spec.name, &uid),
            });
        }
    }

    fn mount_volumes(&mut self) {
        let world = self.kubelet.world.lock();
        let mut wishes: Vec<_> = world
            .desired
            .wishes()
            .filter(|wish| !is_mounted(&world, wish) || has_grown(&world, wish))
            .cloned()
            .collect();
        drop(world);
        // Pods share a volume's back-off, and Go's map order lets none starve. Seed 0 does not shuffle, so take turns.
        let key = |wish: &VolumeToMount| (wish.volume.clone(), wish.pod.meta.uid.clone());
        let turns = std::mem::take(&mut self.turns);
        wishes.sort_by_cached_key(|wish| turns.get(&key(wish)));
        self.rng.shuffle(&mut wishes);
        for wish in wishes {
            let (key, started) = (key(&wish), self.advance(wish));
            let turn = if started.is_ok() { Some(self.kubelet.clock().now()) } else { turns.get(&key).copied() };
            self.turns.extend(turn.map(|turn| (key, turn)));
            self.note(started);
        }
    }

    fn advance(&self, wish: Arc<VolumeToMount>) -> Result<(), NotStarted> {
        let (kubelet, world) = (&self.kubelet, self.kubelet.world.lock());
        let Some(wanted) = world.desired.volume(&wish.volume) else { return Ok(()) };
        let (attachable, reported, known) =
            (wanted.attachable, wanted.reported_in_use, world.actual.volume(&wish.volume).is_some());
        if world.operations.is_running(&wish.volume, kubelet.subject_of(&wish, None).part()) {
            return Err(NotStarted::Refused(Refusal::Running));
        }
        let mounted = is_mounted(&world, &wish);
        drop(world);
        if known {
            return if mounted { kubelet.start_expand(wish) } else { kubelet.start_mount(wish) };
        }
        // These two waits are silent: no event, no back-off and no time limit.
        let attached =
            || kubelet.nodes.get(kubelet.node()).is_some_and(|node| node.volumes_attached.contains(&wish.volume));
        if attachable && !(reported && attached()) {
            return Ok(());
        }
        kubelet.start_verify(wish, attachable)
    }

    fn unmount_devices(&mut self) {
        let kubelet = self.kubelet.clone();
        let world = kubelet.world.lock();
        let is_idle =
            |volume: &&String| world.desired.volume(volume).is_none() && !world.operations.is_running(volume, None);
        let mut unused: Vec<String> = world.actual.volumes_without_pods().filter(is_idle).cloned().collect();
        drop(world);
        self.rng.shuffle(&mut unused);
        for volume in unused {
            let found = kubelet.world.lock().actual.volume(&volume).map(|found| (found.spec.clone(), found.device));
            match found.filter(|(spec, device)| *device != MountState::NotMounted && kubelet.mounts_device(spec)) {
                Some((spec, _)) => self.note(kubelet.start_unmount_device(&volume, spec)),
                None => kubelet.change_world(|world| world.actual.remove_volume(&volume)),
            }
        }
    }

    fn clean_failed(&mut self) {
        for directory in std::mem::take(&mut self.failed) {
            if self.wish_for(&directory).is_none() {
                self.force_clean(&directory);
            }
        }
    }

    fn read_node(&mut self) {
        match self.kubelet.env.client.get::<Node>(self.kubelet.node()) {
            Ok(node) => self.kubelet.change_world(|world| {
                for volume in self.awaiting_node.drain(..) {
                    world
                        .actual
                        .change_volume(&volume, |found| found.attachable = node.volumes_attached.contains(&volume));
                }
            }),
            Err(_) => self.note(Err(NotStarted::Unprepared { worth_repeating: true })),
        }
    }
}
