//! Reports that the node is ready, and `volumesInUse`, which is all that keeps the controller from detaching a mounted volume.

use std::sync::Arc;
use std::time::Duration;

use csilab_cluster::objects::{CsiNode, Node};
use csilab_cluster::{ApiError, Client, Informer, Object};
use csilab_sim::trace::Record;
use csilab_sim::{Behaviour, Signal, time};

use crate::process::Process;
use crate::volume_manager::VolumeManager;

const PERIOD: Duration = Duration::from_secs(10);
const TRIES: usize = 5;
/// An unchanged status is still written this often.
const HEARTBEAT: Duration = Duration::from_secs(300);
const FIRST_REGISTRATION_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_REGISTRATION_PAUSE: Duration = Duration::from_secs(7);

/// `admin` is no part of a real kubelet: it spares the requests that would find everything in place.
pub(crate) async fn run(
    process: Arc<Process>,
    admin: Client,
    nodes: Informer<Node>,
    volume_manager: Arc<VolumeManager>,
) {
    register(&process, &admin).await;
    let (clock, client, mut rng) = (process.clock(), &process.client, process.rng("node status"));
    let ticker = clock.ticker(rng.latency(100, 30..=300), rng.jitter(PERIOD, 0.04));
    let work = Signal::default();
    [volume_manager.changes(), nodes.changes(), client.changes()].into_iter().for_each(|source| work.follow(source));
    let (mut last_write, mut last_activity) = (None, clock.now());
    let mut activity = client.changes().watch();
    loop {
        ticker.tick().await;
        let now = clock.now();
        if std::mem::replace(&mut activity, client.changes().watch()).has_changed() {
            last_activity = now;
        }
        let heartbeat = last_write.is_none_or(|written| now >= written + HEARTBEAT);
        match sync(&process, &nodes, &volume_manager, heartbeat) {
            Some(true) => last_write = Some(now),
            Some(false) => {}
            // It never registers a second time, so it would fail like this for ever.
            None if admin.get::<Node>(process.node()).is_err() => return,
            None => continue,
        }
        // The controller may be waiting for any word from this node. In a cluster at rest nobody is.
        let next_heartbeat =
            last_write.filter(|written| *written < last_activity + HEARTBEAT).map(|written| written + HEARTBEAT);
        work.watch().changed_or(clock.until(next_heartbeat)).await;
    }
}

/// Makes the Node and the CSINode, if the Node has been deleted.
async fn register(process: &Process, admin: &Client) {
    let (name, mut pause) = (process.node(), FIRST_REGISTRATION_PAUSE);
    while admin.get::<Node>(name).is_err() {
        time::sleep(pause).await;
        pause = LONGEST_REGISTRATION_PAUSE.min(pause * 2);
        let mut node = Node::named(name);
        node.not_ready = true;
        if process.client.create(node).is_ok() {
            admin.create(CsiNode::named(name)).ok();
        }
    }
}

/// Returns whether it wrote, unless every try failed.
pub(crate) fn sync(
    process: &Process,
    nodes: &Informer<Node>,
    volume_manager: &VolumeManager,
    heartbeat: bool,
) -> Option<bool> {
    (0..TRIES).find_map(|_| update(process, nodes, volume_manager, heartbeat).ok())
}

fn update(
    process: &Process,
    nodes: &Informer<Node>,
    volume_manager: &VolumeManager,
    heartbeat: bool,
) -> Result<bool, ApiError> {
    let (client, name) = (&process.client, process.node());
    let cached = nodes.get(name).filter(|_| process.behaves(Behaviour::NodeStatusFromCache));
    let known = cached.map_or_else(|| client.get::<Node>(name), Ok)?;
    let in_use = volume_manager.volumes_in_use().unwrap_or_else(|| known.volumes_in_use.clone());
    let ready = !process.is_shutting_down();
    let changed = in_use != known.volumes_in_use || known.not_ready == ready;
    if changed {
        let mut was_ready = ready;
        client.update(name, |node: &mut Node| {
            (node.volumes_in_use, was_ready) = (in_use.clone(), !std::mem::replace(&mut node.not_ready, !ready));
        })?;
        if was_ready != ready {
            client.sim().trace().record(Record::Readiness { node: name.into(), ready });
        }
    } else if heartbeat {
        client.touch::<Node>(name)?;
    }
    volume_manager.mark_reported_in_use(&in_use);
    Ok(changed || heartbeat)
}
