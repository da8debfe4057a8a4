//! The mock as one node's process on this machine, outside any emulated run.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use csilab_sim::{Channel, Sim};
use parking_lot::Mutex;
use tonic::Status;

use super::journal::{Journal, is_full};
use super::machine::directory::Directory;
use super::machine::no_storage::NoStorage;
use super::machine::paths::PathsOnly;
use super::machine::{Backing, Found, Mounter, Storage};
use super::store::{Change, Store};
use super::{DriverFlaw, MockBuilder, MockDriver, Shared, StateError, internal};
use crate::ServeError;

/// Where the process runs.
#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only kernel mounts read every field"))]
pub(crate) struct Placement {
    pub node: String,
    /// Where the state is saved, if it is.
    pub state: Option<PathBuf>,
    /// Where the volumes' data is, if they are really mounted.
    pub data: Option<PathBuf>,
    pub loop_devices: bool,
    pub mount_programs: bool,
    pub backing: Backing,
}

impl MockDriver {
    pub(crate) fn standalone(
        config: MockBuilder,
        sim: &Sim,
        at: &Placement,
    ) -> Result<(MockDriver, Channel), ServeError> {
        let unusable = |path: &Path| {
            let path = path.into();
            |source| StateError::Io { path, source }
        };
        let (storage, mounter): (Box<dyn Storage>, _) = match &at.data {
            Some(directory) => {
                let root = data_directory(directory).map_err(unusable(directory))?;
                let mounter = kernel(&root, at, &config)?;
                (Box::new(Directory { root }), mounter)
            }
            None => (Box::new(NoStorage), Arc::new(PathsOnly::default()) as Arc<dyn Mounter>),
        };
        let open = |path: &Path| fs::create_dir_all(path).map_err(unusable(path)).and_then(|()| Journal::open(path));
        let journal =
            at.state.as_deref().filter(|_| !config.flaws.contains(&DriverFlaw::ForgetsState)).map(open).transpose()?;
        #[allow(clippy::disallowed_types, reason = "outside the emulator, snapshots carry the real date")]
        let epoch = std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(sim.clock().now());
        let driver = MockDriver(Arc::new(Shared {
            config,
            sim: sim.clone(),
            epoch,
            storage,
            mounters: [(at.node.clone(), mounter.clone())].into(),
            state: Mutex::new((Store::default(), journal)),
            is_standalone: true,
            backing: if at.data.is_some() { at.backing } else { Backing::Directory },
        }));
        if let (store, Some(journal)) = &mut *driver.0.state.lock() {
            let mut was_read = false;
            let resume = |store: &mut Store| {
                was_read = true;
                driver.resume(store, at, &*mounter);
            };
            match journal.transact(store, resume) {
                // Each call checks its own mounts again, and deleting a volume is how room is made.
                Err(StateError::Io { source, .. }) if was_read && is_full(&source) => {}
                resumed => resumed?,
            }
        }
        let service = driver.listener_on(&at.node, mounter).channel;
        Ok((driver, service))
    }

    /// Announces the node to the other processes, and squares its saved mounts with the machine.
    fn resume(&self, store: &mut Store, at: &Placement, mounter: &dyn Mounter) {
        store.apply(Change::Node(at.node.clone(), self.configured_zone(&at.node).into()));
        let in_use = store.volumes().iter().filter(|(_, volume)| volume.mounted_on().any(|node| *node == at.node));
        for id in in_use.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            let Ok(volume) = store.volume_mut(&id) else { continue };
            if at.data.is_none() {
                // These mounts were only ever remembered. One counts while its path is there.
                let stage = volume.stages.get(&at.node).filter(|_| !volume.block).map(|stage| &stage.path);
                let targets = volume.publications.iter().filter(|p| p.node == at.node && Path::new(&p.path).exists());
                for path in targets.map(|publication| &publication.path).chain(stage) {
                    let _ = mounter.bind(&self.0.storage.path(&id), path, false);
                }
            }
            if !self.0.config.flaws.contains(&DriverFlaw::TrustsState) {
                self.forget_lost_mounts(volume);
            }
        }
    }

    /// Makes a volume that exists without having been provisioned, unless its ID is in use.
    pub(crate) fn add_unprovisioned(&self, id: &str, block: bool) -> Result<(), Status> {
        self.transact(|store| {
            if store.volume(id).is_ok() || store.snapshot(id).is_ok() {
                return Err(Status::already_exists(format!("the ID {id} is in use")));
            }
            store.insert_volume(id, super::store::Volume { block, capacity: 1 << 30, ..Default::default() });
            Ok(())
        })
    }

    /// The name under which a volume, a snapshot or a group snapshot was created.
    pub(crate) fn name_of(&self, id: &str) -> Option<String> {
        let name = self.transact(|store| {
            let volume = store.volumes().get(id).map(|volume| &volume.name);
            let snapshot = store.snapshots().get(id).map(|snapshot| &snapshot.name);
            Ok(volume.or(snapshot).or(store.groups().get(id).map(|group| &group.name)).cloned())
        });
        name.ok()?.filter(|name| !name.is_empty())
    }

    pub(crate) fn state(&self) -> Result<serde_json::Value, Status> {
        self.transact(|store| serde_json::to_value(&*store).map_err(internal))
    }

    /// Undoes this process's mounts, and destroys every volume and snapshot. It goes on past an error.
    pub(crate) fn wipe(&self) -> Result<(), Status> {
        self.transact(|store| {
            let mut outcome = Ok(());
            for id in store.volumes().keys().cloned().collect::<Vec<_>>() {
                outcome = outcome.and(self.tear_down(store, &id).and_then(|()| self.destroy(store, &id)));
            }
            for id in store.snapshots().keys().cloned().collect::<Vec<_>>() {
                outcome = outcome.and(self.destroy_snapshot(store, &id));
            }
            for id in store.groups().keys().cloned().collect::<Vec<_>>() {
                store.apply(Change::Group(id, None));
            }
            store.forget_deletions();
            outcome
        })
    }

    fn tear_down(&self, store: &Store, id: &str) -> Result<(), Status> {
        let (volume, backing) = (store.volume(id)?, self.0.storage.path(id));
        for (node, mounter) in &self.0.mounters {
            for publication in volume.publications.iter().filter(|publication| publication.node == *node) {
                if mounter.unmount(&publication.path, &backing)? == Found::Volume {
                    // If the caller has put files there, they are its own.
                    let _ = mounter.remove_target(&publication.path);
                }
            }
            volume.stages.get(node).map(|stage| mounter.unmount(&stage.path, &backing)).transpose()?;
        }
        Ok(())
    }
}

fn data_directory(directory: &Path) -> io::Result<String> {
    let root = directory.join("volumes");
    fs::create_dir_all(&root)?;
    root.canonicalize()?.into_os_string().into_string().map_err(|_| io::Error::other("its path is not UTF-8"))
}

#[cfg(target_os = "linux")]
fn kernel(directory: &str, at: &Placement, config: &MockBuilder) -> Result<Arc<dyn Mounter>, ServeError> {
    Ok(Arc::new(
        super::machine::kernel::Kernel::new(directory, at, config.flaws.clone()).map_err(ServeError::CannotMount)?,
    ))
}

#[cfg(not(target_os = "linux"))]
fn kernel(_: &str, _: &Placement, _: &MockBuilder) -> Result<Arc<dyn Mounter>, ServeError> {
    Err(ServeError::CannotMount(io::Error::other("real mounts need Linux")))
}
