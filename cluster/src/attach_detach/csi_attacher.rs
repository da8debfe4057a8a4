//! The controller's side of an attach or detach: write the VolumeAttachment, then poll it.

use std::time::Duration;

use csilab_sim::{Bug, time};

use crate::objects::{PersistentVolume, VolumeAttachment};
use crate::{ApiError, Client, Informer, Object, names};

const TIMEOUT: Duration = Duration::from_secs(120);
const FIRST_POLL: Duration = Duration::from_millis(500);
const LONGEST_POLL: Duration = Duration::from_secs(7);

#[derive(Debug, thiserror::Error)]
pub(super) enum AttachError {
    #[error("kubernetes.io/csi: {0} failed: {1}")]
    Api(&'static str, ApiError),
    #[error("{0}")]
    Reported(String),
    #[error("timed out waiting for external-attacher of {driver} CSI driver to {verb} volume {handle}")]
    TimedOut { driver: String, verb: &'static str, handle: String },
    #[error("volume is still in use by node, according to Node status")]
    InUse,
}

#[derive(Clone)]
pub(super) struct CsiAttacher {
    pub client: Client,
    pub attachments: Informer<VolumeAttachment>,
}

fn attachment_name(volume: &PersistentVolume, node: &str) -> String {
    volume.csi().map(|source| names::attachment(&source.handle, &source.driver, node)).unwrap_or_default()
}

impl CsiAttacher {
    pub fn is_attached(&self, attachment: &str) -> bool {
        self.attachments.get(attachment).is_some_and(|attachment| attachment.attached)
    }

    /// Returns the attachment's name.
    pub async fn attach(&self, volume: &PersistentVolume, node: &str) -> Result<String, AttachError> {
        let name = attachment_name(volume, node);
        if self.attachments.get(&name).is_none() {
            let attacher = volume.csi().map(|source| source.driver.clone()).unwrap_or_default();
            let (volume, node) = (volume.meta.name.clone(), node.into());
            match self.client.create(VolumeAttachment { volume, node, attacher, ..VolumeAttachment::named(&name) }) {
                Ok(_) | Err(ApiError::AlreadyExists(..)) => {}
                Err(error) => return Err(AttachError::Api("attacher.Attach", error)),
            }
        }
        let wait = self.poll(volume, &name, "attach", |found| found.map_or(Ok(false), VolumeAttachment::attach_status));
        match wait.await {
            Err(_) if self.client.sim().has(Bug::AttachErrorSwallowed) => Ok(name),
            outcome => outcome.map(|()| name),
        }
    }

    pub async fn detach(&self, volume: &PersistentVolume, node: &str) -> Result<(), AttachError> {
        let name = attachment_name(volume, node);
        match self.client.delete::<VolumeAttachment>(&name) {
            Err(ApiError::NotFound(..)) => return Ok(()),
            outcome => outcome.map_err(|error| AttachError::Api("detacher.Detach", error))?,
        }
        let is_gone = |found: Option<&VolumeAttachment>| {
            found.map_or(Ok(true), |left| left.detach_error.clone().map_or(Ok(false), Err))
        };
        self.poll(volume, &name, "detach", is_gone).await
    }

    async fn poll(
        &self,
        volume: &PersistentVolume,
        name: &str,
        verb: &'static str,
        is_done: impl Fn(Option<&VolumeAttachment>) -> Result<bool, String>,
    ) -> Result<(), AttachError> {
        let mut rng = self.client.sim().rng(&format!("{verb} {name}"));
        let polls = async {
            let mut pause = FIRST_POLL;
            loop {
                time::sleep(rng.jitter(pause, 0.1)).await;
                if is_done(self.attachments.get(name).as_deref()).map_err(AttachError::Reported)? {
                    return Ok(());
                }
                pause = Duration::from_millis(pause.as_millis() as u64 * 105 / 100).min(LONGEST_POLL);
            }
        };
        time::timeout(TIMEOUT, polls).await.unwrap_or_else(|_| {
            let source = volume.csi().cloned().unwrap_or_default();
            Err(AttachError::TimedOut { driver: source.driver, verb, handle: source.handle })
        })
    }
}
