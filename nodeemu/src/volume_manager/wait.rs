//! A pod sync's waits for its volumes. Giving up cancels no operation.

use std::time::Duration;

use csilab_cluster::objects::Pod;
use csilab_sim::time;

use super::VolumeManager;
use super::actual::MountState;
use super::state::VolumeState;

const POLL: Duration = Duration::from_millis(300);
const TIMEOUT: Duration = Duration::from_secs(123);

#[derive(Debug, thiserror::Error)]
pub(crate) enum WaitError {
    #[error("context deadline exceeded")]
    TimedOut,
    /// The populator could not add a volume.
    #[error("{0}: {1}")]
    Populator(Missing, String),
    #[error("Node has reached its volume attachment limit, rejecting pod. {0}: {1}")]
    AttachLimit(Missing, Box<WaitError>),
}

/// What a pod still lacks. Each list holds names in the pod, with spaces between them.
#[derive(Debug, thiserror::Error)]
#[error(
    "unmounted volumes=[{unmounted}], unattached volumes=[{unattached}], failed to process volumes=[{unprocessed}]"
)]
pub(crate) struct Missing {
    unmounted: String,
    unattached: String,
    unprocessed: String,
}

/// A volume that no container uses is never mounted.
pub(super) fn expected_volumes(pod: &Pod) -> impl Iterator<Item = &str> {
    pod.volumes.keys().map(String::as_str).filter(|name| pod.uses(name))
}

impl Missing {
    fn of(pod: &Pod, state: &VolumeState) -> Missing {
        let uid = &pod.meta.uid;
        let list =
            |test: &dyn Fn(&str) -> bool| expected_volumes(pod).filter(|name| test(name)).collect::<Vec<_>>().join(" ");
        let wanted = |name: &str| {
            let mut all = state.desired.volumes_of_pod(uid);
            all.find(|it| if state.knows_all_names { it.is_named(name) } else { it.outer_name == name })
        };
        Missing {
            unmounted: list(&|name| state.mounted(uid, name).is_none()),
            unattached: list(&|name| wanted(name).is_some_and(|found| state.awaits_attachment(&found.volume))),
            unprocessed: list(&|name| wanted(name).is_none()),
        }
    }
}

impl VolumeManager {
    pub async fn wait_for_attach_and_mount(&self, pod: &Pod) -> Result<(), WaitError> {
        let uid = &pod.meta.uid;
        let verdict = self.poll(uid, |state| {
            let errors = state.desired.pop_errors(uid);
            if expected_volumes(pod).all(|name| state.mounted(uid, name).is_some()) {
                return Some(Ok(()));
            }
            errors.map(|errors| Err(WaitError::Populator(Missing::of(pod, state), errors)))
        });
        match verdict.await.flatten() {
            Err(error) if self.is_over_attach_limit(uid).await => {
                Err(WaitError::AttachLimit(Missing::of(pod, &self.state.lock()), error.into()))
            }
            outcome => outcome,
        }
    }

    async fn is_over_attach_limit(&self, uid: &str) -> bool {
        let unattached: Vec<_> = {
            let state = self.state.lock();
            state.desired.volumes_of_pod(uid).filter(|it| state.awaits_attachment(&it.volume)).cloned().collect()
        };
        for to_mount in unattached {
            if self.plugins.of(&to_mount.spec).verify_exhausted_resource(&to_mount.spec).await {
                return true;
            }
        }
        false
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
        time::timeout(TIMEOUT, answer).await.map_err(|_| WaitError::TimedOut)
    }
}
