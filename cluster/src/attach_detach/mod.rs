//! The attach/detach controller. Each pass starts detaches, then attaches, then writes the nodes' status.

mod csi_attacher;
mod desired;
mod detach;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use csilab_sim::lock::Mutex;
use csilab_sim::{Behaviour, Rng, Signal, Ticker};

use self::csi_attacher::CsiAttacher;
use self::desired::Desired;
use crate::objects::{Lease, Node, PersistentVolume, Pod};
use crate::{ApiError, Client, EventRecorder, Informer, Operations, Refusal, names};

const PERIOD: Duration = Duration::from_millis(100);
const VERIFY_PERIOD: Duration = Duration::from_secs(60);

/// A unique volume name and a node.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    volume: String,
    node: String,
}

struct Controller {
    client: Client,
    /// For what no real controller asks, and so no fault may strike.
    admin: Client,
    attacher: CsiAttacher,
    nodes: Informer<Node>,
    events: EventRecorder,
    work: Signal,
    state: Mutex<State>,
}

struct State {
    desired: Desired,
    actual: BTreeMap<Key, Attachment>,
    in_use: BTreeMap<String, BTreeSet<String>>,
    /// The UID of each Node.
    known_nodes: BTreeMap<String, String>,
    /// Since when each attachment has been unwanted.
    detach_requested: BTreeMap<Key, Duration>,
    /// Nodes whose `volumesAttached` is out of date.
    unreported: BTreeSet<String>,
    operations: Operations,
    verify: (Ticker, Option<Duration>),
    /// The earliest moment at which a pass will find something new though nothing has changed.
    wake_at: Option<Duration>,
    rng: Rng,
}

struct Attachment {
    volume: Arc<PersistentVolume>,
    /// The VolumeAttachment's name once the attach has succeeded. Without it the attachment is uncertain.
    confirmed: Option<String>,
    /// Whether it belongs in `volumesAttached`.
    reported: bool,
}

pub(crate) fn start(client: Client, admin: Client) {
    let (clock, mut rng, work) =
        (client.sim().clock(), client.sim().rng("attach/detach controller"), Signal::default());
    let ticker = clock.ticker(rng.latency(70, 1..=100), PERIOD);
    let verify = (clock.ticker(rng.latency(45_000, 1..=60_000), VERIFY_PERIOD), None);
    let attacher = CsiAttacher { client: client.clone(), attachments: client.informer(Duration::ZERO) };
    let nodes = client.informer(Duration::ZERO);
    work.follow(nodes.changes());
    work.follow(attacher.attachments.changes());
    let state = Mutex::new(State {
        desired: Desired::new(&client, &work),
        actual: BTreeMap::new(),
        in_use: BTreeMap::new(),
        known_nodes: BTreeMap::new(),
        detach_requested: BTreeMap::new(),
        unreported: BTreeSet::new(),
        operations: Operations::default(),
        verify,
        wake_at: None,
        rng,
    });
    let events = EventRecorder::new(client.sim());
    let controller = Arc::new(Controller { client: client.clone(), admin, attacher, nodes, events, work, state });
    client.tasks().spawn(async move {
        controller.work.until(|| controller.has_synced()).await;
        controller.recover();
        loop {
            ticker.tick().await;
            let watch = controller.work.watch();
            let wake_at = controller.reconcile(clock.now());
            watch.changed_or(clock.until(wake_at)).await;
        }
    });
}

impl State {
    fn wake(&mut self, moment: Duration) {
        self.wake_at = Some(self.wake_at.map_or(moment, |known| known.min(moment)));
    }

    fn allows(&mut self, outcome: Result<(), Refusal>) -> bool {
        if let Err(Refusal::BackingOff(until)) = outcome {
            self.wake(until);
        }
        outcome.is_ok()
    }

    fn set(&mut self, key: &Key, attachment: Option<Attachment>) {
        let reported = attachment.as_ref().is_some_and(|attachment| attachment.reported);
        let old = match attachment {
            Some(attachment) => self.actual.insert(key.clone(), attachment),
            None => self.actual.remove(key),
        };
        if old.is_some_and(|old| old.reported) != reported {
            self.unreported.insert(key.node.clone());
        }
    }

    /// Notes the end of an attach. A new attachment counts as in use until its node is next heard from.
    fn attached(&mut self, key: &Key, volume: Arc<PersistentVolume>, confirmed: Option<String>) {
        if !self.actual.contains_key(key) {
            self.in_use.entry(key.node.clone()).or_default().insert(key.volume.clone());
        }
        self.set(key, Some(Attachment { volume, reported: confirmed.is_some(), confirmed }));
    }
}

/// A volume that can be on several nodes has operations for each; any other has one for all.
fn part<'a>(key: &'a Key, volume: &PersistentVolume) -> Option<&'a str> {
    volume.usage.access_mode.allows_multi_attach().then_some(&key.node)
}

/// A Node that has gone needs no telling, and objects to nothing.
fn unless_deleted<T>(outcome: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    if matches!(outcome, Err(ApiError::NotFound(..))) { Ok(None) } else { outcome.map(Some) }
}

/// What a pod is told of the pods that have its volume. It learns no names from other namespaces.
fn multi_attach_cause(pod: &Pod, users: &[String]) -> String {
    let namespace = names::split(&pod.meta.name).0;
    let near: Vec<&str> =
        users.iter().map(|name| names::split(name)).filter(|it| it.0 == namespace).map(|it| it.1).collect();
    let far = format!("{} pod(s) in different namespaces", users.len() - near.len());
    match (near.is_empty(), near.len() == users.len()) {
        (true, true) => "Volume is already exclusively attached to one node and can't be attached to another".into(),
        (true, false) => format!("Volume is already used by {far}"),
        (false, true) => format!("Volume is already used by pod(s) {}", near.join(", ")),
        (false, false) => format!("Volume is already used by pod(s) {} and {far}", near.join(", ")),
    }
}

impl Controller {
    fn has_synced(&self) -> bool {
        self.nodes.has_synced() && self.attacher.attachments.has_synced() && self.state.lock().desired.has_synced()
    }

    /// Learns what an earlier controller did. What a Node lists is attached. Any other attachment is uncertain, unless
    /// its driver needs none: that one is overlooked.
    fn recover(&self) {
        let state = &mut *self.state.lock();
        self.read_nodes(state);
        // A Lease outlives its Node, and so tells of one that has been deleted.
        for lease in self.admin.list::<Lease>().unwrap_or_default() {
            if !state.known_nodes.contains_key(&lease.meta.name) {
                state.desired.lose_node(&lease.meta.name);
                state.known_nodes.insert(lease.meta.name.clone(), String::new());
            }
        }
        for volume in state.desired.all_volumes() {
            let Some(source) = volume.csi() else { continue };
            for node in Vec::from_iter(state.known_nodes.keys().cloned()) {
                let key = Key { volume: names::unique_volume(&source.driver, &source.handle), node };
                let name = names::attachment(&source.handle, &source.driver, &key.node);
                if self.nodes.get(&key.node).is_some_and(|node| node.volumes_attached.contains(&key.volume)) {
                    state.set(&key, Some(Attachment { volume: volume.clone(), confirmed: Some(name), reported: true }));
                } else if self.attacher.attachments.get(&name).is_some() && state.desired.is_attachable(&volume) {
                    // So even an unwanted one stays until its node's next status, which may be five minutes away.
                    state.attached(&key, volume.clone(), None);
                }
            }
        }
    }

    /// What a deleted Node last had in use still counts.
    fn read_nodes(&self, state: &mut State) {
        for name in self.nodes.take_changed() {
            let Some(node) = self.nodes.get(&name) else {
                state.desired.lose_node(&name);
                continue;
            };
            state.in_use.insert(name.clone(), node.volumes_in_use.clone());
            if state.known_nodes.insert(name.clone(), node.meta.uid.clone()).is_some_and(|uid| uid != node.meta.uid) {
                state.desired.regain_node(&name, self.client.sim().clock().now());
                state.unreported.insert(name);
            }
        }
    }

    fn reconcile(self: &Arc<Self>, now: Duration) -> Option<Duration> {
        let state = &mut *self.state.lock();
        self.read_nodes(state);
        state.wake_at = state.desired.update(now);
        self.verify(state, now);

        let State { detach_requested, actual, desired, .. } = state;
        detach_requested.retain(|key, _| {
            actual.get(key).is_some_and(|found| found.confirmed.is_none() || !desired.volumes.contains_key(key))
        });
        let mut unwanted: Vec<Key> =
            state.actual.keys().filter(|key| !state.desired.volumes.contains_key(key)).cloned().collect();
        state.rng.shuffle(&mut unwanted);
        self.detach_all(state, unwanted, now);

        let is_attached = |key: &Key| state.actual.get(key).is_some_and(|attachment| attachment.confirmed.is_some());
        let mut wanted: Vec<Key> = state.desired.volumes.keys().filter(|key| !is_attached(key)).cloned().collect();
        state.rng.shuffle(&mut wanted);
        wanted.into_iter().for_each(|key| self.attach(state, key, now));

        for node in state.unreported.clone() {
            if self.report(state, &node).is_err() {
                state.wake(now);
            }
        }
        state.wake_at
    }

    /// Once a minute, forgets attachments that their VolumeAttachments do not bear out.
    fn verify(&self, state: &mut State, now: Duration) {
        let is_false = |attachment: &Attachment| {
            attachment.confirmed.as_ref().is_some_and(|name| !self.attacher.is_attached(name))
        };
        let untrue: Vec<Key> =
            state.actual.iter().filter(|(_, found)| is_false(found)).map(|(key, _)| key.clone()).collect();
        if untrue.is_empty() {
            state.verify.1 = None;
        } else if state.verify.1.take_if(|due| *due <= now).is_some() {
            untrue.iter().for_each(|key| state.set(key, None));
        } else {
            let due = *state.verify.1.get_or_insert(state.verify.0.after(now));
            state.wake(due);
        }
    }

    fn report(&self, state: &mut State, node: &str) -> Result<(), ApiError> {
        let reported = state.actual.iter().filter(|(key, attachment)| key.node == node && attachment.reported);
        let written = self.client.update(node, |node: &mut Node| {
            node.volumes_attached = reported.map(|(key, _)| key.volume.clone()).collect()
        });
        unless_deleted(written)?;
        state.unreported.remove(node);
        Ok(())
    }

    fn attach(self: &Arc<Self>, state: &mut State, key: Key, now: Duration) {
        let Some(wanted) = state.desired.volumes.get(&key) else { return };
        let (volume, pods): (_, Vec<_>) = (wanted.volume.clone(), wanted.pods.values().cloned().collect());
        if state.operations.is_running(&key.volume, part(&key, &volume)) || self.is_attached_elsewhere(state, &key) {
            return;
        }
        let started = state.operations.start(&key.volume, part(&key, &volume), "volume_attach", now);
        if !state.allows(started) {
            return;
        }
        let this = self.clone();
        self.client.tasks().spawn(async move {
            let outcome = this.attach_now(&key, &volume, &pods).await;
            if let Err(message) = &outcome {
                pods.iter().for_each(|pod| this.events.warning(pod, "FailedAttachVolume", message));
            }
            this.finish(&key, &volume, outcome.is_ok());
        });
    }

    /// The CSIDriver object is consulted before the attach and, by older releases, after it. Fails with the text of the event.
    async fn attach_now(&self, key: &Key, volume: &Arc<PersistentVolume>, pods: &[Arc<Pod>]) -> Result<(), String> {
        let (name, is_attachable) = (&volume.meta.name, || self.state.lock().desired.is_attachable(volume));
        if !is_attachable() {
            return Err(format!("AttachVolume.FindAttachablePluginBySpec failed for volume {name:?} "));
        }
        let attachment = self.attacher.attach(volume, &key.node).await.map_err(|error| {
            self.state.lock().attached(key, volume.clone(), None);
            format!("AttachVolume.Attach failed for volume {name:?} : {error}")
        })?;
        pods.iter().for_each(|pod| self.events.attached(pod, name));
        if !self.client.sim().behaves(Behaviour::AttachNotedByName) && !is_attachable() {
            return Err(format!(
                "AttachVolume.MarkVolumeAsAttached failed for volume {name:?} : failed to get AttachablePlugin from \
                 volumeSpec for volume {name:?} err=plugin do not support attachment"
            ));
        }
        self.state.lock().attached(key, volume.clone(), Some(attachment));
        Ok(())
    }

    fn finish(&self, key: &Key, volume: &PersistentVolume, succeeded: bool) {
        self.state.lock().operations.finish(&key.volume, part(key, volume), succeeded, self.client.sim().clock().now());
        self.work.notify();
    }

    /// The multi-attach check, which tells the waiting pods once. An uncertain attachment does not count.
    fn is_attached_elsewhere(&self, state: &mut State, key: &Key) -> bool {
        let same_volume = state.actual.range(Key { volume: key.volume.clone(), node: String::new() }..);
        let holders = same_volume
            .take_while(|(other, _)| other.volume == key.volume)
            .filter(|(_, found)| found.confirmed.is_some());
        let holders: Vec<&Key> = holders.map(|(other, _)| other).collect();
        let users: Vec<String> = holders
            .iter()
            .filter_map(|other| state.desired.volumes.get(other))
            .flat_map(|w| w.pods.keys().cloned())
            .collect();
        let Some(wanted) = state.desired.volumes.get_mut(key) else { return false };
        if holders.is_empty() || wanted.volume.usage.access_mode.allows_multi_attach() {
            return false;
        }
        if !std::mem::replace(&mut wanted.multi_attach_reported, true) {
            for pod in wanted.pods.values() {
                let (volume, cause) = (&wanted.volume.meta.name, multi_attach_cause(pod, &users));
                self.events.warning(
                    pod,
                    "FailedAttachVolume",
                    &format!("Multi-Attach error for volume {volume:?} {cause}"),
                );
            }
        }
        true
    }
}
