//! A pod sync's waits for its volumes. Giving up cancels no operation.

use std::time::Duration;

use csilab_cluster::objects::Pod;

use super::VolumeManager;
use super::actual::MountState;
use super::state::VolumeState;

const POLL: Duration = Duration::from_millis(300);
const TIMEOUT: Duration = Duration::from_secs(123);

#[derive(Debug, thiserror::Error)]
pub(crate) enum WaitError {
    #[error("context deadline exceeded")]
    TimedOut,
    /// The populator could not add a volume. Each list holds names in the pod, with spaces between them.
    #[error(
        "unmounted volumes=[{unmounted}], unattached volumes=[{unattached}], \
         failed to process volumes=[{unprocessed}]: {errors}"
    )]
    Populator { unmounted: String, unattached: String, unprocessed: String, errors: String },
}

impl VolumeManager {
    pub async fn wait_for_attach_and_mount(&self, pod: &Pod) -> Result<(), WaitError> {
        let uid = &pod.meta.uid;
        let list = |test: &dyn Fn(&str) -> bool| {
            pod.volumes.keys().map(String::as_str).filter(|name| test(name)).collect::<Vec<_>>().join(" ")
        };
        let verdict = self.poll(uid, |state| {
            let errors = state.desired.pop_errors(uid);
            if pod.volumes.keys().all(|name| state.actual.mounted(uid, name).is_some()) {
                return Some(Ok(()));
            }
            let wanted = |name: &str| state.desired.volumes_of_pod(uid).find(|to_mount| to_mount.outer_name == name);
            Some(Err(WaitError::Populator {
                errors: errors?,
                unmounted: list(&|name| state.actual.mounted(uid, name).is_none()),
                unattached: list(&|name| wanted(name).is_some_and(|found| state.awaits_attachment(&found.volume))),
                unprocessed: list(&|name| wanted(name).is_none()),
            }))
        });
        verdict.await?
    }

    /// An uncertain mount counts as unmounted here.
    pub async fn wait_for_unmount(&self, uid: &str) -> Result<(), WaitError> {
        self.poll(uid, |state| {
            state.actual.mounts_of(uid).all(|mount| mount.state != MountState::Mounted).then_some(())
        })
        .await
    }

    async fn poll<T>(&self, uid: &str, mut is_done: impl FnMut(&mut VolumeState) -> Option<T>) -> Result<T, WaitError> {
        let polls = self.process.clock().ticker(POLL, POLL);
        let answer = async {
            loop {
                let (desired, actual) = {
                    let state = &mut *self.state.lock();
                    if let Some(answer) = is_done(state) {
                        return answer;
                    }
                    (state.desired.changed.watch(uid), state.actual.changed.watch(uid))
                };
                desired.changed_or(actual.changed()).await;
                polls.tick().await;
            }
        };
        tokio::time::timeout(TIMEOUT, answer).await.map_err(|_| WaitError::TimedOut)
    }
}
