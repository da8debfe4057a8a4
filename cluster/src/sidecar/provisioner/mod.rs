//! external-provisioner: makes a volume for each claim, and deletes it when it is released.

mod bid;
mod plan;
mod topology;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use csilab_proto::csi::controller_service_capability::rpc;
use csilab_proto::csi::{DeleteVolumeRequest, Volume};
use csilab_proto::{Code, RpcError};
use csilab_sim::lock::Mutex;
use csilab_sim::{Signal, time};

use self::plan::Plan;
pub(crate) use self::plan::plan;
use super::queue::Queue;
use super::{Driver, SyncError, credentials, refuse};
use crate::names;
use crate::objects::{
    CsiSource, DataSource, Node, PersistentVolume, PersistentVolumeClaim, ReclaimPolicy, Strings, VolumeAttachment,
    VolumeSnapshot, VolumeSource,
};
use crate::{ApiError, Client, EventRecorder, Informer, Object};

/// How often an unusable volume's deletion is tried.
const CLEAN_UP_TRIES: usize = 5;
/// How long a claim that got `InvalidArgument` is left alone. The real one fixes it before it applies its flags.
const INFEASIBLE_PAUSE: Duration = Duration::from_secs(300);
/// How often it looks for snapshots that it protects for no claim.
const SWEEP_PERIOD: Duration = Duration::from_secs(300);
const IDENTITY_KEY: &str = "storage.kubernetes.io/csiProvisionerIdentity";

struct Provisioner {
    client: Client,
    driver: Driver,
    identity: String,
    events: EventRecorder,
    claims: Informer<PersistentVolumeClaim>,
    volumes: Informer<PersistentVolume>,
    attachments: Informer<VolumeAttachment>,
    attempts: Mutex<BTreeMap<String, Attempt>>,
    /// How many of its bids for each claim have come to nothing, by UID.
    bids: Mutex<BTreeMap<String, u32>>,
}

/// What it remembers of a claim, by UID, after a failure.
#[derive(Clone, Copy)]
enum Attempt {
    /// The driver may be making the volume, so the call is repeated even if the claim goes.
    InProgress,
    /// No call before this moment.
    Infeasible(Duration),
}

pub(crate) fn start(client: Client, driver: Driver) {
    let (queue, tasks, now) = (Queue::new(&client, &driver.settings), client.tasks().clone(), Duration::ZERO);
    let mut rng = client.sim().rng("provisioner");
    let mut identity =
        format!("{}-{}-{}", rng.pick(1_700_000_000_000..=1_800_000_000_000), rng.pick(0..=9999), driver.name);
    identity.extend(driver.node().map(|node| format!("-{node}")));
    let (claims, volumes, attachments) = (client.informer(now), client.informer(now), client.informer(now));
    let events = EventRecorder::new(client.sim());
    let this = Arc::new(Provisioner {
        client,
        driver,
        identity,
        events,
        claims,
        volumes,
        attachments,
        attempts: Mutex::default(),
        bids: Mutex::default(),
    });
    tasks.spawn(this.clone().sweep());
    let work = Signal::default();
    work.follow(this.claims.changes());
    work.follow(this.volumes.changes());
    tasks.spawn(async move {
        // Without the PVs it would provision a claim a second time.
        this.volumes.synced().await;
        this.attachments.synced().await;
        loop {
            let watch = work.watch();
            let claims = this.claims.take_changed().into_iter().filter_map(|name| this.claims.get(&name));
            for claim in claims.filter(|claim| claim.volume.is_none() && this.driver.serves(claim.class.as_ref())) {
                let this = this.clone();
                queue.add(&claim.meta.uid.clone(), move |_| this.clone().provision(claim.clone()));
            }
            let volumes = this.volumes.take_changed().into_iter().filter_map(|name| this.volumes.get(&name));
            for volume in
                volumes.filter(|volume| volume.released && volume.delete_on_release && this.driver.serves(volume.csi()))
            {
                let this = this.clone();
                queue.add(&volume.meta.name, move |name| this.clone().delete(name));
            }
            watch.changed().await;
        }
    });
}

impl Provisioner {
    /// A restore that fails for good leaves its finalizer on the snapshot, until this finds it.
    async fn sweep(self: Arc<Self>) {
        let snapshots = self.client.informer::<VolumeSnapshot>(Duration::ZERO);
        let ticker = self.client.sim().clock().ticker(Duration::ZERO, SWEEP_PERIOD);
        let is_protected =
            |snapshot: &VolumeSnapshot| snapshot.meta.finalizers.contains(VolumeSnapshot::SOURCE_PROTECTION);
        loop {
            for snapshot in snapshots.list().into_iter().filter(|snapshot| is_protected(snapshot)) {
                let source = DataSource::Snapshot(snapshot.meta.name.clone());
                if self.claims.has_synced() && self.claims.find(|claim| claim.is_pending_on(&source)).is_none() {
                    self.client.finalize::<VolumeSnapshot>(&snapshot.meta.name, VolumeSnapshot::SOURCE_PROTECTION).ok();
                }
            }
            snapshots.changes().until(|| snapshots.find(is_protected).is_some()).await;
            ticker.tick().await;
        }
    }

    async fn provision(self: Arc<Self>, claim: Arc<PersistentVolumeClaim>) -> Result<(), SyncError> {
        let (uid, clock) = (&claim.meta.uid, self.client.sim().clock());
        let (name, attempt) = (self.driver.settings.name_for(uid), self.attempts.lock().get(uid).copied());
        let current = self.claims.get(&claim.meta.name).filter(|current| current.meta.uid == *uid);
        let is_wanted =
            current.as_ref().is_some_and(|claim| !claim.waits_for_consumer() || claim.selected_node.is_some());
        match attempt {
            // The real one looks under the default name, whatever its flags call the PV.
            _ if self.volumes.get(&format!("pvc-{uid}")).is_some() => return Ok(()),
            _ if current.as_ref().is_some_and(|claim| claim.volume.is_some()) => return Ok(()),
            Some(Attempt::InProgress) => {}
            _ if !is_wanted => return Ok(()),
            Some(Attempt::Infeasible(until)) if clock.now() < until => {
                return refuse("the last attempt was infeasible");
            }
            _ => {}
        }
        let claim = current.as_ref().unwrap_or(&claim);
        match (self.driver.node(), claim.selected_node.as_deref()) {
            // The claim has gone, and the copy that was queued may be older than its selection.
            _ if current.is_none() => {}
            (Some(own), None) if self.driver.settings.bids => return self.bid(claim, own).await,
            (Some(own), selected) if selected != Some(own) => return Ok(()),
            _ => {}
        }
        let message =
            format!("External provisioner is provisioning volume for claim {:?}", names::qualified(&claim.meta.name));
        self.events.on_claim(claim, false, "Provisioning", message);
        match self.attempt(claim).await {
            Ok(volume) => {
                self.save(volume).await;
                self.events.on_claim(
                    claim,
                    false,
                    "ProvisioningSucceeded",
                    format!("Successfully provisioned volume {name}"),
                );
                Ok(())
            }
            Err(error) => {
                self.events.on_claim(claim, true, "ProvisioningFailed", error.to_string());
                Err(error)
            }
        }
    }

    async fn attempt(&self, claim: &PersistentVolumeClaim) -> Result<PersistentVolume, SyncError> {
        let (uid, plan) = (&claim.meta.uid, plan(&self.client, &self.driver, claim)?);
        self.protect_source(claim)?;
        let created = self.create_volume(&plan).await;
        match &created {
            Err(error)
                if error.code == Code(tonic::Code::ResourceExhausted)
                    && self.driver.has_topology()
                    && claim.selected_node.is_some() =>
            {
                self.attempts.lock().remove(uid);
                self.client.update(&claim.meta.name, |claim: &mut PersistentVolumeClaim| claim.selected_node = None)?;
            }
            Err(error) if error.code == Code(tonic::Code::InvalidArgument) => {
                let until = self.client.sim().clock().now() + INFEASIBLE_PAUSE;
                self.attempts.lock().insert(uid.clone(), Attempt::Infeasible(until));
            }
            // To this sidecar alone, ResourceExhausted is final.
            Err(error) if !error.code.is_final() && error.code != Code(tonic::Code::ResourceExhausted) => {
                self.attempts.lock().insert(uid.clone(), Attempt::InProgress);
            }
            _ => drop(self.attempts.lock().remove(uid)),
        }
        let volume = created?;
        if let Some(DataSource::Snapshot(source)) = &claim.data_source {
            self.client.finalize::<VolumeSnapshot>(source, VolumeSnapshot::SOURCE_PROTECTION).ok();
        }
        Ok(self.persistent_volume(claim, plan, volume))
    }

    fn protect_source(&self, claim: &PersistentVolumeClaim) -> Result<(), ApiError> {
        match &claim.data_source {
            Some(DataSource::Claim(source)) => {
                self.protect::<PersistentVolumeClaim>(source, PersistentVolumeClaim::CLONING_PROTECTION)
            }
            Some(DataSource::Snapshot(source)) => {
                self.protect::<VolumeSnapshot>(source, VolumeSnapshot::SOURCE_PROTECTION)
            }
            None => Ok(()),
        }
    }

    fn protect<T: Object>(&self, name: &str, finalizer: &'static str) -> Result<(), ApiError> {
        self.client.update(name, |source: &mut T| source.meta_mut().finalizers.extend([finalizer]))
    }

    async fn create_volume(&self, Plan { request, .. }: &Plan) -> Result<Volume, RpcError> {
        let reply = self.driver.call(self.driver.timeout(), request.clone());
        let (volume, wanted) =
            (reply.await?.volume.unwrap_or_default(), request.capacity_range.unwrap_or_default().required_bytes);
        let mut defect = if volume.volume_id.is_empty() {
            return Err(RpcError::new(tonic::Code::Internal, "the reply names no volume"));
        } else if (1..wanted).contains(&volume.capacity_bytes) {
            format!("created volume capacity {} less than requested capacity {wanted}", volume.capacity_bytes)
        } else if request.volume_content_source.is_some() && volume.content_source.is_none() {
            "volume content source missing".into()
        } else {
            return Ok(volume);
        };
        // The tries share one deadline.
        let clock = self.client.sim().clock();
        let (deadline, mut deleted) = (clock.now() + self.driver.timeout(), Ok(()));
        for _ in 0..CLEAN_UP_TRIES {
            let left = deadline.saturating_sub(clock.now());
            deleted = self.delete_volume(&volume.volume_id, request.secrets.clone(), left).await;
            if deleted.is_ok() {
                break;
            }
        }
        if let Err(error) = deleted {
            defect += &format!(". Cleanup of volume {} failed, volume is orphaned: {error}", request.name);
        }
        Err(RpcError::new(tonic::Code::Aborted, defect))
    }

    fn persistent_volume(&self, claim: &PersistentVolumeClaim, plan: Plan, volume: Volume) -> PersistentVolume {
        let mut attributes = volume.volume_context;
        attributes.insert(IDENTITY_KEY.into(), self.identity.clone());
        let topology = volume.accessible_topology.into_iter().filter(|_| self.driver.has_topology());
        PersistentVolume {
            usage: plan.usage,
            capacity: if volume.capacity_bytes == 0 { claim.request } else { volume.capacity_bytes },
            source: VolumeSource::Csi(CsiSource { handle: volume.volume_id, attributes, ..plan.source }),
            claim: claim.meta.name.clone(),
            claim_uid: claim.meta.uid.clone(),
            delete_on_release: claim
                .storage_class
                .as_ref()
                .is_none_or(|class| class.reclaim_policy == ReclaimPolicy::Delete),
            node_affinity: topology.map(|topology| topology.segments).collect(),
            attributes_class: claim.attributes_class.clone(),
            ..PersistentVolume::named(&plan.request.name)
        }
    }

    /// The volume exists now, so its PV is retried from memory without limit.
    async fn save(&self, volume: PersistentVolume) {
        let mut pause = Duration::from_millis(5);
        while let Err(ApiError::Internal(_)) = self.client.create(volume.clone()) {
            time::sleep(pause).await;
            pause = (pause * 2).min(Duration::from_secs(1000));
        }
    }

    async fn delete(self: Arc<Self>, name: String) -> Result<(), SyncError> {
        let Some(volume) = self.volumes.get(&name).filter(|volume| !volume.meta.deleting) else { return Ok(()) };
        // A volume or a node with no topology counts as its own, so then every node's provisioner deletes it.
        let reaches =
            |labels: &Strings| Node { labels: labels.clone(), ..Node::default() }.satisfies(&volume.node_affinity);
        let Some(source) = volume.csi().filter(|_| self.driver.node_topology.iter().all(reaches)) else {
            return Ok(());
        };
        self.reclaim(&name, source).await.inspect_err(|error| {
            let mut claim = PersistentVolumeClaim::named(&volume.claim);
            claim.meta.uid = volume.meta.uid.clone();
            self.events.on_claim(&claim, true, "VolumeFailedDelete", error.to_string());
        })
    }

    async fn reclaim(&self, name: &str, source: &CsiSource) -> Result<(), SyncError> {
        if self.driver.can(rpc::Type::PublishUnpublishVolume)
            && let Some(attachment) = self.attachments.find(|attachment| attachment.volume == name)
        {
            let node = &attachment.node;
            return refuse(format!("persistentvolume {name} is still attached to node {node}"));
        }
        // An unreadable secret is only logged, and the call goes out without it.
        let secrets = credentials(&self.client, source.provisioner_secret.as_ref()).unwrap_or_default();
        self.delete_volume(&source.handle, secrets, self.driver.timeout()).await?;
        match self.client.delete::<PersistentVolume>(name) {
            Err(ApiError::NotFound(..)) => Ok(()),
            outcome => Ok(outcome?),
        }
    }

    async fn delete_volume(&self, id: &str, secrets: Strings, timeout: Duration) -> Result<(), RpcError> {
        let request = DeleteVolumeRequest { volume_id: id.into(), secrets };
        self.driver.call(timeout, request).await.map(drop)
    }
}
