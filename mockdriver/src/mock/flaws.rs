//! Bugs that the mock can be given on purpose, to show that a test would catch them.

use std::collections::BTreeSet;
use std::sync::Arc;

use csilab_proto::csi::node_server::Node;
use csilab_proto::csi::*;
use parking_lot::Mutex;
use strum::{EnumMessage, IntoStaticStr, VariantArray};
use tonic::{Request, Status};

use super::machine::Found;
use super::node::NodePlugin;
use super::{Answer, internal};

/// A kind of bug that real drivers have had. They show in filesystem volumes, with real mounts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, EnumMessage, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum DriverFlaw {
    /// A publish makes the target and mounts nothing
    MountsNothing,
    /// Every publish mounts the same volume
    WrongVolume,
    /// A repeated publish mounts again
    StacksMounts,
    /// A repeated publish fails
    RefusesRepeats,
    /// A repeated CreateVolume makes a second volume
    DuplicatesVolumes,
    /// An unpublish says OK though the unmount failed
    IgnoresBusy,
    /// An unpublish leaves the target directory
    LeavesTarget,
    /// An unpublish that cannot unmount removes the target recursively
    WipesData,
    /// Nothing is saved for the next process
    ForgetsState,
    /// A saved stage or publish is taken for a mount
    TrustsState,
    /// A target that exists is taken for a mount
    AcceptsHalfDone,
    /// A failed publish keeps the volume's lock
    KeepsLock,
    /// A publish checks and mounts without a lock
    OverlapsCalls,
    /// A publish binds the staging path, whether staged or not
    SkipsStageCheck,
    /// Every target is writable
    IgnoresReadOnly,
    /// A publish prints its secrets
    LogsSecrets,
    /// A publish starts a process that nothing ends
    LeaksHelpers,
    /// A publish prints its volume context, service-account tokens and all
    LogsContext,
    /// ControllerExpandVolume answers with the old size
    ExpandsNothing,
    /// A restored or cloned volume is empty
    IgnoresSource,
    /// A repeated CreateSnapshot makes a second snapshot
    DuplicatesSnapshots,
}

impl DriverFlaw {
    /// Every flaw.
    pub const ALL: &[DriverFlaw] = DriverFlaw::VARIANTS;

    /// Its name, such as `stacks-mounts`.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// What it does, in one line: the variant's documentation.
    pub fn summary(self) -> &'static str {
        self.get_documentation().unwrap_or_default()
    }
}

/// The sound Node service, with the flaws around it.
#[derive(Clone)]
pub(super) struct FlawedNode {
    sound: Arc<NodePlugin>,
    kept_locks: Arc<Mutex<BTreeSet<String>>>,
}

impl FlawedNode {
    pub fn new(sound: NodePlugin) -> FlawedNode {
        FlawedNode { sound: Arc::new(sound), kept_locks: Arc::default() }
    }

    fn has(&self, flaw: DriverFlaw) -> bool {
        self.sound.driver.0.config.flaws.contains(&flaw)
    }

    fn is_saved_at(&self, id: &str, path: &str) -> Result<bool, Status> {
        self.sound.driver.transact(|store| Ok(store.volume(id)?.is_at(&self.sound.node, path)))
    }

    fn is_really_at(&self, id: &str, path: &str) -> bool {
        let backing = self.sound.driver.0.storage.path(id);
        std::path::Path::new(&backing).is_dir()
            && self.sound.mounter.examine(path, &backing, false).ok() == Some(Found::Volume)
    }

    fn first_volume(&self) -> Result<String, Status> {
        let first = self.sound.driver.transact(|store| Ok(store.volumes().keys().next().cloned()))?;
        Ok(self.sound.driver.0.storage.path(&first.unwrap_or_default()))
    }

    fn bind_blindly(&self, source: &str, request: &NodePublishVolumeRequest) -> Result<(), Status> {
        self.sound.mounter.make_target(&request.target_path, false)?;
        self.sound.mounter.bind(source, &request.target_path, request.readonly)
    }

    /// Returns whether a flaw has dealt with the call.
    fn publish_badly(&self, request: &NodePublishVolumeRequest) -> Result<bool, Status> {
        let NodePublishVolumeRequest { volume_id: id, staging_target_path: staging, target_path: target, .. } = request;
        let is_mounted = || self.sound.mounter.is_mounted(target);
        if self.has(DriverFlaw::LogsSecrets) {
            eprintln!("publishing {id} with {:?}", request.secrets);
        }
        if self.has(DriverFlaw::LogsContext) {
            eprintln!("publishing {id} in {:?}", request.volume_context);
        }
        if self.has(DriverFlaw::LeaksHelpers) {
            std::process::Command::new("sleep").arg("3600").spawn().map_err(internal)?;
        }
        if self.kept_locks.lock().contains(id) {
            return Err(Status::aborted(format!("an operation is already pending for volume {id}")));
        } else if self.has(DriverFlaw::RefusesRepeats) && is_mounted() {
            return Err(Status::internal(format!("{target} is already mounted")));
        } else if self.has(DriverFlaw::MountsNothing) {
            self.sound.mounter.make_target(target, false)?;
        } else if self.has(DriverFlaw::WrongVolume) && !is_mounted() {
            self.bind_blindly(&self.first_volume()?, request)?;
        } else if self.has(DriverFlaw::StacksMounts) && is_mounted()
            || self.has(DriverFlaw::OverlapsCalls) && !is_mounted() && self.is_saved_at(id, staging)?
            || self.has(DriverFlaw::SkipsStageCheck) && !is_mounted() && !self.is_saved_at(id, staging)?
        {
            self.bind_blindly(staging, request)?;
        } else {
            return Ok(self.has(DriverFlaw::AcceptsHalfDone) && std::path::Path::new(target).is_dir()
                || self.has(DriverFlaw::TrustsState) && self.is_saved_at(id, target)?);
        }
        Ok(true)
    }
}

#[tonic::async_trait]
impl Node for FlawedNode {
    async fn node_stage_volume(&self, request: Request<NodeStageVolumeRequest>) -> Answer<NodeStageVolumeResponse> {
        let NodeStageVolumeRequest { volume_id, staging_target_path, .. } = request.get_ref();
        if self.has(DriverFlaw::TrustsState) && self.is_saved_at(volume_id, staging_target_path)? {
            return Ok(NodeStageVolumeResponse {}.into());
        }
        self.sound.node_stage_volume(request).await
    }

    async fn node_publish_volume(
        &self,
        request: Request<NodePublishVolumeRequest>,
    ) -> Answer<NodePublishVolumeResponse> {
        let mut request = request.into_inner();
        request.readonly &= !self.has(DriverFlaw::IgnoresReadOnly);
        let is_done = if self.has(DriverFlaw::OverlapsCalls) {
            let (this, request) = (self.clone(), request.clone());
            #[allow(clippy::disallowed_methods, reason = "this flaw is a race between threads")]
            tokio::task::spawn_blocking(move || this.publish_badly(&request)).await.map_err(internal)??
        } else {
            self.publish_badly(&request)?
        };
        if is_done {
            return Ok(NodePublishVolumeResponse {}.into());
        }
        let id = request.volume_id.clone();
        let answer = self.sound.node_publish_volume(Request::new(request)).await;
        self.kept_locks.lock().extend((answer.is_err() && self.has(DriverFlaw::KeepsLock)).then_some(id));
        answer
    }

    async fn node_unpublish_volume(
        &self,
        request: Request<NodeUnpublishVolumeRequest>,
    ) -> Answer<NodeUnpublishVolumeResponse> {
        let NodeUnpublishVolumeRequest { volume_id: id, target_path: target } = request.get_ref().clone();
        if self.has(DriverFlaw::WrongVolume) {
            self.sound.mounter.unmount(&target, &self.first_volume()?)?;
        }
        let answer = self.sound.node_unpublish_volume(request).await;
        match answer {
            Ok(_) if self.has(DriverFlaw::LeavesTarget) => drop(self.sound.mounter.make_target(&target, false)),
            Err(_) if self.has(DriverFlaw::IgnoresBusy) => return Ok(NodeUnpublishVolumeResponse {}.into()),
            // Even a flawed mock destroys nothing but its own volumes.
            Err(_) if self.has(DriverFlaw::WipesData) && self.is_really_at(&id, &target) => {
                drop(std::fs::remove_dir_all(&target))
            }
            _ => {}
        }
        answer
    }

    async fn node_unstage_volume(
        &self,
        request: Request<NodeUnstageVolumeRequest>,
    ) -> Answer<NodeUnstageVolumeResponse> {
        self.sound.node_unstage_volume(request).await
    }

    async fn node_get_info(&self, request: Request<NodeGetInfoRequest>) -> Answer<NodeGetInfoResponse> {
        self.sound.node_get_info(request).await
    }

    async fn node_get_capabilities(
        &self,
        request: Request<NodeGetCapabilitiesRequest>,
    ) -> Answer<NodeGetCapabilitiesResponse> {
        self.sound.node_get_capabilities(request).await
    }

    async fn node_get_volume_stats(
        &self,
        request: Request<NodeGetVolumeStatsRequest>,
    ) -> Answer<NodeGetVolumeStatsResponse> {
        self.sound.node_get_volume_stats(request).await
    }

    async fn node_expand_volume(&self, request: Request<NodeExpandVolumeRequest>) -> Answer<NodeExpandVolumeResponse> {
        self.sound.node_expand_volume(request).await
    }
}
