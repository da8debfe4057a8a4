//! external-provisioner: makes a volume for each claim, and deletes it when it is released.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use csilab_proto::csi::controller_service_capability::rpc;
use csilab_proto::csi::{CapacityRange, CreateVolumeRequest, DeleteVolumeRequest, Volume};
use csilab_proto::{Code, RpcError};
use csilab_sim::Signal;
use parking_lot::Mutex;

use super::queue::Queue;
use super::{Driver, SyncError, credentials};
use crate::objects::{CsiSource, PersistentVolume, PersistentVolumeClaim, Strings, VolumeAttachment, VolumeSource};
use crate::{ApiError, Client, Informer, Object};

const TIMEOUT: Duration = Duration::from_secs(10);
const WORKERS: usize = 100;
/// How long a claim that got `InvalidArgument` is left alone.
const INFEASIBLE_PAUSE: Duration = Duration::from_secs(300);
const IDENTITY_KEY: &str = "storage.kubernetes.io/csiProvisionerIdentity";

struct Provisioner {
    client: Client,
    driver: Driver,
    identity: String,
    claims: Informer<PersistentVolumeClaim>,
    volumes: Informer<PersistentVolume>,
    attachments: Informer<VolumeAttachment>,
    attempts: Mutex<BTreeMap<String, Attempt>>,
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
    let (queue, tasks, now) = (Queue::new(&client, WORKERS), client.tasks().clone(), Duration::ZERO);
    let mut rng = client.sim().rng("provisioner");
    let identity =
        format!("{}-{}-{}", rng.pick(1_700_000_000_000..=1_800_000_000_000), rng.pick(0..=9999), driver.name);
    let (claims, volumes, attachments) = (client.informer(now), client.informer(now), client.informer(now));
    let this =
        Arc::new(Provisioner { client, driver, identity, claims, volumes, attachments, attempts: Mutex::default() });
    let work = Signal::default();
    work.follow(this.claims.changes());
    work.follow(this.volumes.changes());
    tasks.spawn(async move {
        loop {
            let watch = work.watch();
            let claims = this.claims.take_changed().into_iter().filter_map(|name| this.claims.get(&name));
            for claim in claims.filter(|claim| claim.volume.is_none() && claim.class.is_some()) {
                let this = this.clone();
                queue.add(&claim.meta.uid.clone(), move |_| this.clone().provision(claim.clone()));
            }
            let volumes = this.volumes.take_changed().into_iter().filter_map(|name| this.volumes.get(&name));
            for volume in volumes.filter(|volume| volume.released && volume.delete_on_release) {
                let this = this.clone();
                queue.add(&volume.meta.name, move |name| this.clone().delete(name));
            }
            watch.changed().await;
        }
    });
}

impl Provisioner {
    async fn provision(self: Arc<Self>, claim: Arc<PersistentVolumeClaim>) -> Result<(), SyncError> {
        let (uid, clock) = (&claim.meta.uid, self.client.sim().clock());
        let (name, attempt) = (format!("pvc-{uid}"), self.attempts.lock().get(uid).copied());
        let exists = self.claims.get(&claim.meta.name).is_some_and(|current| current.meta.uid == *uid);
        match attempt {
            _ if self.volumes.get(&name).is_some() => return Ok(()),
            Some(Attempt::InProgress) => {}
            _ if !exists => return Ok(()),
            Some(Attempt::Infeasible(until)) if clock.now() < until => {
                return Err(SyncError::Precondition("the last attempt was infeasible".into()));
            }
            _ => {}
        }
        let secrets =
            credentials(&self.client, claim.class.as_ref().and_then(|class| class.provisioner_secret.as_ref()))?;
        let created = self.create_volume(&claim, &name, secrets).await;
        match &created {
            Err(error) if !error.code.is_final() => self.attempts.lock().insert(uid.clone(), Attempt::InProgress),
            Err(error) if error.code == Code(tonic::Code::InvalidArgument) => {
                self.attempts.lock().insert(uid.clone(), Attempt::Infeasible(clock.now() + INFEASIBLE_PAUSE))
            }
            _ => self.attempts.lock().remove(uid),
        };
        self.save(self.persistent_volume(&claim, &name, created?)).await;
        Ok(())
    }

    async fn create_volume(
        &self,
        claim: &PersistentVolumeClaim,
        name: &str,
        secrets: Strings,
    ) -> Result<Volume, RpcError> {
        let request = CreateVolumeRequest {
            name: name.into(),
            secrets: secrets.clone(),
            capacity_range: Some(CapacityRange { required_bytes: claim.request, limit_bytes: 0 }),
            volume_capabilities: vec![claim.usage.capability(self.driver.can(rpc::Type::SingleNodeMultiWriter), None)],
            parameters: claim.class.as_ref().map(|class| class.attributes.clone()).unwrap_or_default(),
            ..Default::default()
        };
        let reply = self.driver.call(TIMEOUT, |mut client| async move { client.create_volume(request).await });
        let volume = reply.await?.volume.unwrap_or_default();
        if volume.volume_id.is_empty() {
            return Err(RpcError::new(tonic::Code::Internal, "the reply names no volume"));
        } else if (1..claim.request).contains(&volume.capacity_bytes) {
            self.delete_volume(&volume.volume_id, secrets).await.ok();
            return Err(RpcError::new(tonic::Code::Aborted, "the volume is smaller than requested"));
        }
        Ok(volume)
    }

    fn persistent_volume(&self, claim: &PersistentVolumeClaim, name: &str, volume: Volume) -> PersistentVolume {
        let mut attributes = volume.volume_context;
        attributes.insert(IDENTITY_KEY.into(), self.identity.clone());
        PersistentVolume {
            usage: claim.usage.clone(),
            capacity: if volume.capacity_bytes == 0 { claim.request } else { volume.capacity_bytes },
            source: VolumeSource::Csi(CsiSource {
                handle: volume.volume_id,
                attributes,
                ..claim.class.clone().unwrap_or_default()
            }),
            claim: claim.meta.name.clone(),
            claim_uid: claim.meta.uid.clone(),
            delete_on_release: true,
            ..PersistentVolume::named(name)
        }
    }

    /// The volume exists now, so its PV is retried from memory without limit.
    async fn save(&self, volume: PersistentVolume) {
        let mut pause = Duration::from_millis(5);
        while let Err(ApiError::Internal(_)) = self.client.create(volume.clone()) {
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(Duration::from_secs(1000));
        }
    }

    async fn delete(self: Arc<Self>, name: String) -> Result<(), SyncError> {
        let Some(source) = self.volumes.get(&name).and_then(|volume| volume.csi().cloned()) else { return Ok(()) };
        if self.driver.can(rpc::Type::PublishUnpublishVolume)
            && let Some(attachment) = self.attachments.find(|attachment| attachment.volume == name)
        {
            let node = &attachment.node;
            return Err(SyncError::Precondition(format!("persistentvolume {name} is still attached to node {node}")));
        }
        // An unreadable secret is only logged, and the call goes out without it.
        let secrets = credentials(&self.client, source.provisioner_secret.as_ref()).unwrap_or_default();
        self.delete_volume(&source.handle, secrets).await?;
        match self.client.delete::<PersistentVolume>(&name) {
            Err(ApiError::NotFound(..)) => Ok(()),
            outcome => Ok(outcome?),
        }
    }

    async fn delete_volume(&self, id: &str, secrets: Strings) -> Result<(), RpcError> {
        let request = DeleteVolumeRequest { volume_id: id.into(), secrets };
        self.driver.call(TIMEOUT, |mut client| async move { client.delete_volume(request).await }).await.map(drop)
    }
}
