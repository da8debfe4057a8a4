//! Runs operations under their keys, and reports how they end.

use std::sync::Arc;

use csilab_cluster::Refusal;
use csilab_cluster::objects::Pod;
use csilab_sim::trace::{Operation, Phase, Record};

use crate::kubelet::Kubelet;
use crate::volume::{Class, Result, VolumeError};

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
    pub volume: String,
    pub spec_name: String,
    pub uid: Option<String>,
    /// Whether the pod is part of its key, so that other pods' operations may run beside it.
    pub per_pod: bool,
    /// The pod that hears of a failure, and the event's reason. Tear-downs fail silently.
    pub event: Option<(Arc<Pod>, &'static str)>,
}

impl Subject {
    pub fn part(&self) -> Option<&str> {
        self.uid.as_deref().filter(|_| self.per_pod)
    }
}

impl Kubelet {
    pub(super) fn execute(
        self: &Arc<Self>,
        name: &'static str,
        subject: Subject,
        operation: impl Future<Output = Result<(), Failure>> + Send + 'static,
    ) -> Result<(), NotStarted> {
        let (this, clock) = (self.clone(), self.clock());
        self.world
            .lock()
            .operations
            .start(&subject.volume, subject.part(), name, clock.now())
            .map_err(NotStarted::Refused)?;
        tracing::debug!(node = self.node(), volume = subject.spec_name, pod = subject.uid, "{name} starts");
        // Unboxed, the task would hold these kilobytes twice: as a captured value, and as what it awaits.
        let operation = Box::pin(operation);
        self.tasks().spawn(async move {
            let outcome = operation.await;
            match &outcome {
                Ok(()) => drop(this.world.lock().last_failures.remove(&subject.volume)),
                Err(failure) => this.report(&subject, failure, true),
            }
            this.change_world(|world| {
                world.operations.finish(&subject.volume, subject.part(), outcome.is_ok(), clock.now())
            });
        });
        Ok(())
    }

    /// Passes on what an operation's preparation made, or reports its failure.
    pub(super) fn prepared<T>(&self, subject: &Subject, outcome: Result<T, Failure>) -> Result<T, NotStarted> {
        outcome.map_err(|failure| {
            self.report(subject, &failure, false);
            NotStarted::Unprepared { worth_repeating: subject.event.is_some() }
        })
    }

    fn report(&self, subject: &Subject, Failure { phase, error }: &Failure, started: bool) {
        let (trace, summary) = (self.env.sim().trace(), format!("{phase}: {error}"));
        let previous = self.world.lock().last_failures.insert(subject.volume.clone(), summary.clone());
        if started || previous.as_ref() != Some(&summary) {
            tracing::info!(node = self.node(), volume = subject.spec_name, "{}", trace.mask(&summary));
            let mut operation =
                Operation::in_phase(self.node().into(), subject.spec_name.clone(), *phase, error.message.clone());
            (operation.uid, operation.is_final) = (subject.uid.clone(), error.class == Class::Final);
            operation.cause = error.cause;
            trace.record(Record::Operation(operation));
        }
        if let Some((pod, reason)) = &subject.event {
            self.env.events.warning(pod, reason, &format!("{phase} for volume {:?} : {error}", subject.spec_name));
        }
    }
}
