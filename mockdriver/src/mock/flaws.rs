//! Bugs that the mock can be given on purpose, to show that a test would catch them.

use std::collections::BTreeSet;
use std::sync::Arc;

use csilab_proto::Method;
use csilab_proto::csi::node_server::Node;
use csilab_proto::csi::*;
use parking_lot::Mutex;
use strum::{EnumMessage, IntoStaticStr, VariantArray};
use tonic::{Request, Status};

use super::machine::{Backing, Found};
use super::node::NodePlugin;
use super::store::Source;
use super::{Answer, MockDriver, internal};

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
    /// GetPluginInfo gives no version
    OmitsVersion,
    /// A restored or cloned volume does not name its source
    OmitsSource,
    /// The controller's errors have no message
    OmitsMessages,
    /// A volume's available space is negative
    NegativeUsage,
    /// A node's ID has 300 bytes
    LongNodeId,
    /// A publish context has more than 4 KiB
    LargeContext,
    /// A zone's name ends in a space
    MalformedTopology,
    /// A repeated CreateVolume gives another volume context
    ChangesContext,
    /// CreateVolume gives an existing volume for a new name
    ReusesVolumes,
    /// A larger copy gets the size of its source
    KeepsSourceSize,
    /// A larger copy is published with a filesystem of its source's size
    SkipsResize,
    /// A larger copy is refused with InvalidArgument
    MisnamesRefusal,
    /// DeleteVolume empties the volume's snapshots
    LosesSnapshots,
    /// DeleteVolume says OK and keeps the volume
    DeletesNothing,
    /// A volume goes to root's group, not to the mount group
    IgnoresMountGroup,
    /// Calls that only describe what exists are advertised, but not implemented
    BreaksPromises,
    /// Every list is empty
    ListsNothing,
    /// A list ignores its filters and max_entries
    ListsEverything,
    /// A disk on which blkid fails is taken for blank, and formatted
    FormatsUnreadable,
    /// A disk's journal is thrown away before each mount
    DiscardsJournal,
    /// XFS is mounted without nouuid, though a copy has its source's UUID
    ClashesUuids,
    /// An unpublish fails if the FUSE mount that this process made has died
    TripsOnDeadMount,
    /// A publish binds the FUSE mount that this process staged, dead or alive
    BindsDeadMount,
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

    /// What the volumes must be for it to show, if not directories.
    pub fn needs(self) -> Option<Backing> {
        use DriverFlaw::*;
        match self {
            FormatsUnreadable | DiscardsJournal | ClashesUuids => Some(Backing::Disk),
            TripsOnDeadMount | BindsDeadMount => Some(Backing::Fuse),
            _ => None,
        }
    }
}

impl MockDriver {
    pub(super) fn has_flaw(&self, flaw: DriverFlaw) -> bool {
        self.0.config.flaws.contains(&flaw)
    }

    pub(super) fn breaks_promise_of(&self, method: Method) -> bool {
        use Method::*;
        let only_describes = matches!(
            method,
            ValidateVolumeCapabilities
                | ListVolumes
                | ControllerGetVolume
                | GetCapacity
                | ListSnapshots
                | GetSnapshot
                | GetVolumeGroupSnapshot
                | GetMetadataAllocated
                | GetMetadataDelta
        );
        only_describes && self.has_flaw(DriverFlaw::BreaksPromises)
    }

    pub(super) fn mute_if_flawed(&self, error: Status) -> Status {
        if self.has_flaw(DriverFlaw::OmitsMessages) { Status::new(error.code(), "") } else { error }
    }
}

/// The sound Node service, with the flaws around it.
#[derive(Clone)]
pub(super) struct FlawedNode {
    sound: Arc<NodePlugin>,
    kept_locks: Arc<Mutex<BTreeSet<String>>>,
    /// The paths at which this process has been asked to mount, for the flaws that trust them.
    trusted: Arc<Mutex<BTreeSet<String>>>,
}

impl FlawedNode {
    pub fn new(sound: NodePlugin) -> FlawedNode {
        FlawedNode { sound: Arc::new(sound), kept_locks: Arc::default(), trusted: Arc::default() }
    }

    fn has(&self, flaw: DriverFlaw) -> bool {
        self.sound.driver.has_flaw(flaw)
    }

    fn is_saved_at(&self, id: &str, path: &str) -> Result<bool, Status> {
        self.sound.driver.transact(|store| Ok(store.volume(id)?.is_at(&self.sound.node, path)))
    }

    fn is_really_at(&self, id: &str, path: &str) -> bool {
        let backing = self.sound.driver.0.storage.path(id);
        std::path::Path::new(&backing).is_dir()
            && self.sound.mounter.examine(path, &backing, false).ok() == Some(Found::Volume)
    }

    fn trust_if(&self, flaw: DriverFlaw, path: &str) {
        self.trusted.lock().extend(self.has(flaw).then(|| path.into()));
    }

    fn has_died(&self, path: &str) -> bool {
        self.trusted.lock().contains(path) && self.sound.mounter.is_dead(path)
    }

    fn first_volume(&self) -> Result<String, Status> {
        let first = self.sound.driver.transact(|store| Ok(store.volumes().keys().next().cloned()))?;
        Ok(self.sound.driver.0.storage.path(&first.unwrap_or_default()))
    }

    fn bind_blindly(&self, source: &str, request: &NodePublishVolumeRequest) -> Result<(), Status> {
        self.sound.mounter.make_target(&request.target_path, false)?;
        self.sound.mounter.bind(source, &request.target_path, request.readonly)
    }

    /// For a copy that is published with real mounts, and only with that flaw.
    fn size_before_resize(&self, id: &str) -> Option<i64> {
        let driver = &self.sound.driver;
        if !(self.has(DriverFlaw::SkipsResize) && driver.0.is_standalone && driver.0.storage.path(id).starts_with('/'))
        {
            return None;
        }
        let size = driver.transact(|store| match &store.volume(id)?.source {
            Some(Source::Volume(source)) => Ok(Some(store.volume(source)?.capacity)),
            Some(Source::Snapshot(source)) => Ok(Some(store.snapshot(source)?.size)),
            None => Ok(None),
        });
        size.ok()?
    }

    /// Only a filesystem of its own has a size, so the data is copied to one.
    fn mount_with_size(&self, id: &str, target: &str, size: i64) -> Result<(), Status> {
        self.sound.mounter.make_target(target, false)?;
        run("mount", &["-t", "tmpfs", "-o", &format!("size={size}"), "--", "unresized", target])?;
        run("cp", &["-R", "--", &format!("{}/.", self.sound.driver.0.storage.path(id)), target])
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
        } else if let Some(size) = self.size_before_resize(id) {
            if !is_mounted() {
                self.mount_with_size(id, target, size)?;
            }
        } else if self.has(DriverFlaw::MountsNothing) {
            self.sound.mounter.make_target(target, false)?;
        } else if self.has(DriverFlaw::WrongVolume) && !is_mounted() {
            self.bind_blindly(&self.first_volume()?, request)?;
        } else if self.has(DriverFlaw::StacksMounts) && is_mounted()
            || self.has(DriverFlaw::OverlapsCalls) && !is_mounted() && self.is_saved_at(id, staging)?
            || self.has(DriverFlaw::SkipsStageCheck) && !is_mounted() && !self.is_saved_at(id, staging)?
            || !is_mounted() && self.has_died(staging)
        {
            self.bind_blindly(staging, request)?;
        } else {
            return Ok(self.has(DriverFlaw::AcceptsHalfDone) && std::path::Path::new(target).is_dir()
                || self.has(DriverFlaw::TrustsState) && self.is_saved_at(id, target)?);
        }
        Ok(true)
    }
}

fn run(program: &str, arguments: &[&str]) -> Result<(), Status> {
    let status = std::process::Command::new(program).args(arguments).status().map_err(internal)?;
    if status.success() { Ok(()) } else { Err(internal(format_args!("{program} failed ({status})"))) }
}

#[tonic::async_trait]
impl Node for FlawedNode {
    async fn node_stage_volume(&self, request: Request<NodeStageVolumeRequest>) -> Answer<NodeStageVolumeResponse> {
        let NodeStageVolumeRequest { volume_id, staging_target_path, .. } = request.get_ref();
        if self.has(DriverFlaw::TrustsState) && self.is_saved_at(volume_id, staging_target_path)? {
            return Ok(NodeStageVolumeResponse {}.into());
        }
        self.trust_if(DriverFlaw::BindsDeadMount, staging_target_path);
        self.sound.node_stage_volume(request).await
    }

    async fn node_publish_volume(
        &self,
        request: Request<NodePublishVolumeRequest>,
    ) -> Answer<NodePublishVolumeResponse> {
        let mut request = request.into_inner();
        request.readonly &= !self.has(DriverFlaw::IgnoresReadOnly);
        self.trust_if(DriverFlaw::TripsOnDeadMount, &request.target_path);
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
        if self.has_died(&target) {
            return Err(Status::internal(format!("stat {target}: transport endpoint is not connected")));
        } else if self.has(DriverFlaw::WrongVolume) {
            self.sound.mounter.unmount(&target, &self.first_volume()?)?;
        } else if self.size_before_resize(&id).is_some() && self.sound.mounter.is_mounted(&target) {
            run("umount", &["-t", "tmpfs", "--", &target])?;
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
        let mut answer = self.sound.node_get_info(request).await?;
        if self.has(DriverFlaw::LongNodeId) {
            answer.get_mut().node_id = format!("{:-<300}", self.sound.node);
        }
        Ok(answer)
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
        let mut answer = self.sound.node_get_volume_stats(request).await?;
        if self.has(DriverFlaw::NegativeUsage) {
            answer.get_mut().usage.iter_mut().for_each(|usage| usage.available = usage.used - usage.total);
        }
        Ok(answer)
    }

    async fn node_get_volume_health(
        &self,
        request: Request<NodeGetVolumeHealthRequest>,
    ) -> Answer<NodeGetVolumeHealthResponse> {
        self.sound.node_get_volume_health(request).await
    }

    async fn node_get_storage_health(
        &self,
        request: Request<NodeGetStorageHealthRequest>,
    ) -> Answer<NodeGetStorageHealthResponse> {
        self.sound.node_get_storage_health(request).await
    }

    async fn node_expand_volume(&self, request: Request<NodeExpandVolumeRequest>) -> Answer<NodeExpandVolumeResponse> {
        self.sound.node_expand_volume(request).await
    }
}
