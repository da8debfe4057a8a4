//! Runs operations under their keys, and reports how they end.

use std::collections::BTreeMap;
use std::sync::Arc;

use csilab_cluster::objects::Pod;
use csilab_cluster::{Operations, Refusal};
use csilab_sim::Signal;
use csilab_sim::lock::Mutex;
use csilab_sim::trace::{Operation, Phase, Record};

use super::Name;
use crate::process::Process;
use crate::volume::{ErrorClass, Result, VolumeError};

/// A failed part of an operation.
#[derive(Debug)]
pub(super) struct Failure {
    phase: Phase,
    error: VolumeError,
}

pub(super) trait During<T> {
    fn during(self, phase: Phase) -> Result<T, Failure>;
}

impl<T, E: Into<VolumeError>> During<T> for Result<T, E> {
    fn during(self, phase: Phase) -> Result<T, Failure> {
        self.map_err(|error| Failure { phase, error: error.into() })
    }
}

/// Why an operation did not start.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum NotStarted {
    Refused(Refusal),
    /// Its preparation failed, so there is no back-off: the real kubelet tries again on every pass.
    Unprepared {
        /// Whether the next pass could go otherwise with no file having changed.
        worth_repeating: bool,
    },
}

/// What an operation is about.
pub(super) struct Subject {
    /// The unique name.
    pub volume: Name,
    pub spec_name: String,
    pub uid: Option<String>,
    /// Whether the pod is part of its key, so that other pods' operations may run beside it.
    pub per_pod: bool,
    /// The pod that hears of a failure, and the event's reason. Tear-downs fail silently.
    pub event: Option<(Arc<Pod>, &'static str)>,
}

impl Subject {
    /// The pod's part of its key.
    pub fn pod_key(&self) -> Option<&str> {
        self.uid.as_deref().filter(|_| self.per_pod)
    }
}

pub(super) struct OperationExecutor {
    process: Arc<Process>,
    operations: Mutex<Operations>,
    /// The last failure for each unique volume name, until an operation on it succeeds.
    last_failures: Mutex<BTreeMap<Name, String>>,
    ended: Signal,
}

impl OperationExecutor {
    /// It notifies `ended` after each operation.
    pub fn new(process: &Arc<Process>, ended: &Signal) -> OperationExecutor {
        let (process, ended) = (process.clone(), ended.clone());
        OperationExecutor { process, operations: Mutex::default(), last_failures: Mutex::default(), ended }
    }

    /// Whether an operation that overlaps this key is running.
    pub fn is_pending(&self, volume: &str, uid: Option<&str>) -> bool {
        self.operations.lock().is_running(volume, uid)
    }

    pub fn last_failure(&self, volume: &str) -> Option<String> {
        self.last_failures.lock().get(volume).cloned()
    }

    pub fn execute(
        self: &Arc<Self>,
        name: &'static str,
        subject: Subject,
        operation: impl Future<Output = Result<(), Failure>> + Send + 'static,
    ) -> Result<(), NotStarted> {
        let (this, clock) = (self.clone(), self.process.clock());
        self.operations
            .lock()
            .start(&subject.volume, subject.pod_key(), name, clock.now())
            .map_err(NotStarted::Refused)?;
        tracing::debug!(node = self.process.node(), volume = subject.spec_name, pod = subject.uid, "{name} starts");
        // Unboxed, the task would hold these kilobytes twice: as a captured value, and as what it awaits.
        let operation = Box::pin(operation);
        self.process.tasks().spawn(async move {
            let outcome = operation.await;
            match &outcome {
                Ok(()) => drop(this.last_failures.lock().remove(&subject.volume)),
                Err(failure) => this.report(&subject, failure, true),
            }
            this.operations.lock().finish(&subject.volume, subject.pod_key(), outcome.is_ok(), clock.now());
            this.ended.notify();
        });
        Ok(())
    }

    /// Passes on what an operation's preparation made, or reports its failure.
    pub fn prepared<T>(&self, subject: &Subject, outcome: Result<T, Failure>) -> Result<T, NotStarted> {
        outcome.map_err(|failure| {
            self.report(subject, &failure, false);
            NotStarted::Unprepared { worth_repeating: subject.event.is_some() }
        })
    }

    fn report(&self, subject: &Subject, Failure { phase, error }: &Failure, started: bool) {
        let (trace, summary) = (self.process.sim().trace(), [(*phase).into(), error.message.as_str()].join(": "));
        let is_news = started || self.last_failures.lock().get(&subject.volume) != Some(&summary);
        if is_news {
            tracing::info!(node = self.process.node(), volume = subject.spec_name, "{}", trace.mask(&summary));
            self.last_failures.lock().insert(subject.volume.clone(), summary);
            let mut operation = Operation::in_phase(
                self.process.node().into(),
                subject.spec_name.clone(),
                *phase,
                error.message.clone(),
            );
            (operation.uid, operation.is_final) = (subject.uid.clone(), error.class == ErrorClass::Final);
            operation.cause = error.cause;
            trace.record(Record::Operation(operation));
        }
        if let Some((pod, reason)) = &subject.event {
            self.process.events.warning(pod, reason, &format!("{phase} for volume {:?} : {error}", subject.spec_name));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};
    use std::time::Duration;

    use super::*;
    use crate::volume::Spec;
    use crate::volume_manager::fixtures::{Parts, spec, to_mount, unique};

    const RUNNING: Result<(), NotStarted> = Err(NotStarted::Refused(Refusal::Running));

    fn mount_of(parts: &Parts, uid: &str) -> Subject {
        parts.generator.subject_of(&to_mount(uid, spec("data")), Some("FailedMount"))
    }

    fn failure() -> Result<(), Failure> {
        Err(VolumeError::fatal("no")).during(Phase::SetUp)
    }

    fn events(parts: &Parts) -> Vec<String> {
        parts.records(|record| if let Record::Event(event) = record { Some(event.message.clone()) } else { None })
    }

    #[tokio::test(start_paused = true)]
    async fn mounts_of_one_pv_are_serial_and_those_of_an_inline_volume_are_keyed_by_pod() {
        let parts = Parts::new(&[]);
        let start = |subject| parts.executor.execute("volume_mount", subject, pending());
        assert_eq!(["a", "b"].map(|uid| start(mount_of(&parts, uid))), [Ok(()), RUNNING]);
        let inline = |uid| parts.generator.subject_of(&to_mount(uid, Spec { inline: true, ..spec("scratch") }), None);
        assert_eq!(["a", "b", "a"].map(|uid| start(inline(uid))), [Ok(()), Ok(()), RUNNING]);
    }

    #[tokio::test(start_paused = true)]
    async fn unmounts_run_side_by_side_but_never_beside_a_mount() {
        let (parts, volume) = (Parts::new(&[]), unique("data"));
        let unmount = |uid| {
            parts.generator.start_unmount_filesystem(
                parts.plugins.by_directory("kubernetes.io~local-volume").unwrap(),
                &volume,
                "data",
                uid,
            )
        };
        assert_eq!(["a", "b", "a"].map(unmount), [Ok(()), Ok(()), RUNNING]);
        let mount = || parts.executor.execute("volume_mount", mount_of(&parts, "c"), pending());
        assert_eq!(mount(), RUNNING);
        parts.idle(&volume).await;
        assert_eq!([mount(), unmount("a")], [Ok(()), RUNNING]);
    }

    #[tokio::test(start_paused = true)]
    async fn pods_share_a_back_off_that_counts_from_the_end_of_the_attempt() {
        let (parts, volume) = (Parts::new(&[]), unique("data"));
        let slow = async {
            tokio::time::sleep(Duration::from_secs(3)).await;
            failure()
        };
        parts.executor.execute("volume_mount", mount_of(&parts, "a"), slow).unwrap();
        parts.idle(&volume).await;
        assert_eq!(parts.executor.last_failure(&volume).as_deref(), Some("MountVolume.SetUp failed: no"));
        assert_eq!(events(&parts), [r#"MountVolume.SetUp failed for volume "data" : no"#]);

        let retry = || parts.executor.execute("volume_mount", mount_of(&parts, "b"), ready(Ok(())));
        assert_eq!(retry(), Err(NotStarted::Refused(Refusal::BackingOff(Duration::from_millis(3500)))));
        parts.process.clock().until(Duration::from_millis(3501)).await;
        assert_eq!(retry(), Ok(()));
        parts.idle(&volume).await;
        assert_eq!(parts.executor.last_failure(&volume), None);
    }

    #[tokio::test(start_paused = true)]
    async fn a_failed_preparation_has_no_back_off_and_is_recorded_once() {
        let parts = Parts::new(&[]);
        for _ in 0..3 {
            let outcome = parts.executor.prepared(&mount_of(&parts, "a"), failure());
            assert_eq!(outcome, Err(NotStarted::Unprepared { worth_repeating: true }));
        }
        assert_eq!((parts.failures().len(), events(&parts).len()), (1, 3));
        assert_eq!(parts.executor.execute("volume_mount", mount_of(&parts, "a"), pending()), Ok(()));
    }
}
