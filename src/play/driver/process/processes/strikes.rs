//! Applies the `helperFault` rules to each helper that asks.

use std::time::Duration;

use csilab_mockdriver::When;
use csilab_sim::trace::Effect;

use super::{Processes, Running};
use crate::play::driver::process::helpers::Request;
use crate::play::driver::process::pace::Activity;
use crate::scenario::HelperFault;

/// The real time that a helper gets to run, once it is let go.
const HEAD_START: Duration = Duration::from_millis(200);

impl Processes {
    /// Returns the node, the program and the effect of a rule that strikes.
    pub(super) fn serve_helper(&self, running: &mut Running, request: Request) -> Option<(String, String, Effect)> {
        let applies = |rule: &HelperFault| {
            rule.program == request.program
                && rule.node.as_ref().is_none_or(|node| node == running.host.name())
                && rule.call.is_none_or(|method| self.pace.is_serving(method))
        };
        let (rule, unharmed) =
            match running.helpers.insert(request.id, (request.clone(), None)).and_then(|(_, rule)| rule) {
                Some(rule) => (Some(rule), "done"),
                None => (self.rules.take(applies), "run"),
            };
        let Some(rule) = rule else {
            request.answer("run");
            return None;
        };
        if rule.when == Some(When::After) && unharmed == "run" {
            request.answer("watch");
            running.helpers.insert(request.id, (request, Some(rule)));
            return None;
        }
        let record = (
            running.host.name().to_owned(),
            rule.program.clone(),
            rule.exit.map_or(Effect::HelperStalls, Effect::HelperExits),
        );
        let (sim, pace, held) = (self.sim.clone(), self.pace.clone(), self.pace.begin(Activity::HeldHelper));
        running.tasks.spawn(async move {
            tokio::time::sleep(rule.delay.unwrap_or_default().0).await;
            if let Some(gate) = &rule.hold {
                sim.gates().pass(gate).await;
            }
            request.answer(rule.exit.map_or(unharmed.into(), |status| status.to_string()));
            drop(held);
            // Its call may be over, and then nothing else keeps the next step from overtaking it.
            let _running = pace.begin(Activity::HeldHelper);
            tokio::time::sleep(if rule.hold.is_some() { HEAD_START } else { Duration::ZERO }).await;
        });
        Some(record)
    }
}
