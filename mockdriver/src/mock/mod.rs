//! The mock driver. Its volumes are plain directories and files, on emulated hosts or on this machine.

mod attach;
mod builder;
mod capability;
mod controller;
mod flaws;
mod groups;
mod identity;
mod journal;
mod listing;
mod machine;
mod metadata;
mod node;
mod provision;
mod publish;
mod services;
mod snapshots;
mod standalone;
mod store;
mod table;
mod topology;
mod validate;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use csilab_sim::host::{Hosts, PathError};
use csilab_sim::trace::{Actor, Record};
use csilab_sim::{Channel, Host, Listener, Sim};
use parking_lot::Mutex;
use tonic::Status;

pub use self::builder::MockBuilder;
pub use self::capability::{Capability, UnknownCapability};
pub use self::flaws::DriverFlaw;
use self::journal::Journal;
pub use self::journal::StateError;
pub use self::machine::Backing;
use self::machine::{Mounter, Storage, emulated};
pub(crate) use self::standalone::Placement;
use self::store::{Publication, Store, Volume};

type Answer<T> = Result<tonic::Response<T>, Status>;

/// The date at which an emulated run begins, as time since 1970: any fixed one keeps traces the same.
const EMULATED_EPOCH: Duration = Duration::from_secs(1_735_689_600);

/// An idempotent CSI driver that keeps its state in memory and makes bind mounts.
///
/// It accepts whatever Kubernetes may send. Where that breaks the CSI life cycle it adds a `breach` to the trace, or
/// refuses if it is [strict](MockBuilder::strict). Clones are handles to the same volumes.
#[derive(Clone)]
pub struct MockDriver(Arc<Shared>);

struct Shared {
    config: MockBuilder,
    sim: Sim,
    /// The date at which the run's clock started.
    epoch: Duration,
    storage: Box<dyn Storage>,
    /// The nodes whose mounts this process can see.
    mounters: BTreeMap<String, Arc<dyn Mounter>>,
    state: Mutex<(Store, Option<Journal>)>,
    /// Outside the emulator no invariants judge the order of calls, so the mock has to do it all.
    is_standalone: bool,
    backing: Backing,
}

impl MockDriver {
    /// The name that it has unless it is given another.
    pub const DEFAULT_NAME: &str = "mock.csilab.test";
    /// The zone of a node that is given no other.
    pub const DEFAULT_ZONE: &str = "zone-1";

    /// Starts from the defaults.
    pub fn builder() -> MockBuilder {
        MockBuilder::new()
    }

    fn emulated(config: MockBuilder, sim: &Sim, hosts: &Hosts) -> MockDriver {
        let mounters = hosts.nodes().map(|host| (host.name().into(), Arc::new(host) as Arc<dyn Mounter>)).collect();
        MockDriver(Arc::new(Shared {
            config,
            sim: sim.clone(),
            epoch: EMULATED_EPOCH,
            storage: Box::new(emulated::EmulatedStorage::new(hosts)),
            mounters,
            state: Mutex::default(),
            is_standalone: false,
            backing: Backing::Directory,
        }))
    }

    /// Every CSI service, as the driver's process on `host` serves them.
    pub fn service(&self, host: &Host) -> Channel {
        self.listener(host).channel
    }

    /// The same, with a shortcut.
    #[doc(hidden)]
    pub fn listener(&self, host: &Host) -> Listener {
        self.listener_on(host.name(), Arc::new(host.for_actor(Actor::Driver)))
    }

    /// Adds a volume that exists without having been provisioned.
    pub fn add_volume(&self, id: &str, block: bool) -> Result<(), PathError> {
        self.0.storage.create(id, block)?;
        self.0.state.lock().0.insert_volume(id, Volume { block, ..Volume::default() });
        Ok(())
    }

    /// The same for a volume whose data is a directory that it has in common with the others on that share.
    #[doc(hidden)]
    pub fn add_volume_on_share(&self, id: &str, share: &str) -> Result<(), PathError> {
        self.0.storage.put_on_share(id, share);
        self.add_volume(id, false)
    }

    /// Where a volume's data lives, even if that is on a share.
    #[doc(hidden)]
    pub fn data_path(&self, id: &str) -> String {
        self.0.storage.path(id)
    }

    /// Where a volume's data lives on emulated hosts: a directory, or a device.
    pub fn backing_path(id: &str) -> String {
        emulated::backing_path(id)
    }

    /// Makes a volume's condition abnormal, with this message, or normal again. Fails if there is no such volume.
    pub fn set_condition(&self, id: &str, problem: Option<&str>) -> Result<(), Status> {
        self.transact(|store| {
            store.volume_mut(id)?.problem = problem.map(String::from);
            Ok(())
        })
    }

    /// Runs `work` alone on the newest state, and saves what it changed, even if it then failed.
    fn transact<T>(&self, work: impl FnOnce(&mut Store) -> Result<T, Status>) -> Result<T, Status> {
        match &mut *self.0.state.lock() {
            (store, None) => work(store),
            (store, Some(journal)) => journal.transact(store, work).map_err(internal)?,
        }
    }

    fn has(&self, capability: Capability) -> bool {
        self.0.config.has(capability)
    }

    /// Whether it is a filesystem in a file. An inline volume has no size, and stays a directory.
    fn is_image(&self, volume: &Volume) -> bool {
        self.0.backing == Backing::Disk && !volume.block && !volume.ephemeral
    }

    fn authenticate(&self, secrets: &BTreeMap<String, String>) -> Result<(), Status> {
        match self.0.config.secrets.iter().find(|(key, wanted)| secrets.get(*key) != Some(&wanted.0)) {
            Some((key, _)) => Err(Status::unauthenticated(format!("the secret `{key}` is missing or wrong"))),
            None => Ok(()),
        }
    }

    /// A breach of the life cycle that Kubernetes may commit: reports it or, if strict, refuses it.
    fn breach(&self, volume: &str, refusal: Status) -> Result<(), Status> {
        if self.0.config.strict {
            return Err(self.refuse(volume, refusal));
        }
        self.report(volume, &refusal);
        Ok(())
    }

    /// A breach that the specification leaves no choice but to refuse, though the emulator's invariants need to see it.
    fn grave_breach(&self, volume: &str, refusal: Status) -> Result<(), Status> {
        if self.0.is_standalone { Err(self.refuse(volume, refusal)) } else { self.breach(volume, refusal) }
    }

    /// A call that is out of order and cannot be served.
    fn refuse(&self, volume: &str, refusal: Status) -> Status {
        if self.0.is_standalone {
            self.report(volume, &refusal);
        }
        refusal
    }

    fn report(&self, volume: &str, breach: &Status) {
        self.0.sim.trace().record(Record::Breach { volume: volume.into(), message: breach.message().into() });
    }

    /// A new ID that follows from the seed and the name.
    fn new_id(&self, store: &Store, kind: &str, prefix: &str, name: &str) -> String {
        let mut stream = format!("mock {kind} {name}");
        loop {
            let id = format!("{prefix}-{:016x}", self.0.sim.rng(&stream).pick(0..=u64::MAX));
            if !store.ever_existed(&id) {
                return id;
            }
            // Not the stream's next number: a name that is used again and again would make that quadratic.
            stream = format!("{stream} {}", store.deletions());
        }
    }

    /// Forgets what a power cut or a stranger has unmounted. The mount table is the truth, as for any sound driver.
    fn forget_lost_mounts(&self, volume: &mut Volume) {
        self.forget_lost_stages(volume);
        volume.publications.retain(|publication| self.is_mounted(&publication.node, &publication.path));
    }

    /// As much of that as a call for one target needs: it is there or not, and so is the first of the others.
    fn forget_lost_mounts_near(&self, volume: &mut Volume, node: &str, target: &str) {
        self.forget_lost_stages(volume);
        if let Some(place) = volume.place_of(node, target).ok().filter(|_| !self.is_mounted(node, target)) {
            volume.publications.remove(place);
        }
        let is_this = |it: &Publication| it.node == node && it.path == target;
        let live = volume.publications.iter().position(|it| !is_this(it) && self.is_mounted(&it.node, &it.path));
        volume.publications.extract_if(..live.unwrap_or(volume.publications.len()), |it| !is_this(it)).for_each(drop);
    }

    fn forget_lost_stages(&self, volume: &mut Volume) {
        volume.stages.retain(|node, stage| stage.access.block || self.is_mounted(node, &stage.path));
    }

    fn is_mounted(&self, node: &str, path: &str) -> bool {
        self.0.mounters.get(node).is_none_or(|host| host.is_mounted(path))
    }
}

fn internal(error: impl std::fmt::Display) -> Status {
    Status::internal(error.to_string())
}
