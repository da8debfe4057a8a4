//! The step `allowRefusal`: waits for a call that CSI lets a driver refuse.

use std::time::Duration;

use csilab_proto::Code;
use csilab_sim::trace::{Record, Reply};
use csilab_sim::{Span, time};

use super::{Backend, Session};
use crate::judge::StepFailure;
use crate::scenario::Refusal;

const LIMIT: Duration = Duration::from_secs(600);

impl<B: Backend> Session<B> {
    pub(super) async fn allow_refusal(&mut self, step: &Refusal) -> Result<(), StepFailure> {
        let (Refusal { call, volume, code }, sim) = (step, &self.sim);
        let is_decisive = |reply: &Reply| reply.code == Code::OK || reply.code == *code;
        // A scenario's own error is no refusal of the driver's.
        let counts = |reply: &Reply| {
            reply.call.method == *call
                && sim.admits(Some(volume), reply.call.volume.as_deref())
                && (reply.code == Code::OK || !reply.injected)
        };
        let (mut last, mut seen) = (None::<Reply>, 0);
        let mut is_decided = || {
            for entry in sim.trace().entries(seen) {
                seen += 1;
                if let Record::Reply(reply) = &entry.record
                    && counts(reply)
                    && last.as_ref().is_none_or(|last| last.code != Code::OK)
                {
                    last = Some(reply.clone());
                }
            }
            last.as_ref().is_some_and(is_decisive)
        };
        if time::timeout(LIMIT, self.changes.until(&mut is_decided)).await.is_err() {
            self.first().driver.holds_in_overtime(LIMIT, &self.changes, is_decided).await;
        }
        match last {
            Some(reply) if reply.code == Code::OK => {}
            Some(reply) if reply.code == *code || reply.code.is_final() => {
                if let Some(judge) = self.judge.as_ref().filter(|_| reply.code != *code) {
                    judge.with(|it| it.report_refusal(&reply, *code));
                }
                self.cut_short = Some(format!("the driver refuses this {call} with {code}, as it may"));
            }
            _ => {
                let wanted = format!("{call} for volume {volume} to be answered OK or {code} within {}", Span(LIMIT));
                let found = last.map_or("no answer".into(), |reply| format!("{}: {}", reply.code, reply.message));
                let causes = Vec::from_iter(self.lookout().last_event(volume));
                return Err(StepFailure { wanted: Some(wanted), causes, ..StepFailure::because(found) });
            }
        }
        Ok(())
    }
}
