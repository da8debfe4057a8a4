//! Says what has used up a run's simulated events.

use std::sync::Arc;
use std::time::Duration;

use csilab_proto::{Code, Method};
use csilab_sim::Span;
use csilab_sim::trace::{Entry, Record};

const RECORDS_READ: usize = 1000;

pub(super) fn cause(entries: &[Arc<Entry>]) -> String {
    let recent = || entries.iter().rev().take(RECORDS_READ).map(|entry| &entry.record);
    let is_failure = |record: &Record| match record {
        Record::Reply(reply) => reply.code != Code::OK,
        other => matches!(other, Record::Operation(_) | Record::Fault { .. } | Record::DroppedEvent(_)),
    };
    let is_call = |record: &Record, method| matches!(record, Record::Call(call) if call.method == method);
    let routines = [
        (Method::NodePublishVolume, "`requiresRepublish` has the kubelet publish again about once a minute"),
        (Method::NodeGetVolumeStats, "the kubelet asks for stats about once a minute"),
    ];
    let routine =
        routines.into_iter().find(|(method, _)| recent().filter(|record| is_call(record, *method)).count() > 1);
    let Some((method, reason)) = routine.filter(|_| !recent().any(is_failure)) else {
        return "something is retried without end".into();
    };
    let calls = entries.iter().filter(|entry| is_call(&entry.record, method)).count();
    let time = Span(Duration::from_secs(entries.last().map_or(0, |entry| entry.t.as_secs())));
    format!("nothing is failing, but {reason}, which has made {calls} {method} calls in {time}. Make the run shorter")
}

#[cfg(test)]
mod tests {
    use crate::play::{Mounts, Player};
    use crate::scenario::Scenario;

    #[test]
    fn routine_work_is_told_from_retries() {
        for (first, wanted) in [
            ("sleep: 1s", "nothing is failing, but `requiresRepublish`"),
            ("fault: {call: NodePublishVolume, error: Internal, times: always}", "retried without end"),
        ] {
            let steps = format!(
                "{first}, createPod: {{name: web, volumes: [data]}}, sleep: 10m, expect: {{pod: web, is: Gone}}"
            );
            let text = format!("{{driver: {{requiresRepublish: true}}, volumes: {{data: {{}}}}, steps: [{steps}]}}");
            let player = Player { mounts: Mounts::Memory, ..Player::default() };
            let cause = super::cause(&player.play(&Scenario::from_yaml("long", &text).unwrap(), None).unwrap().entries);
            assert!(cause.contains(wanted), "{cause}");
        }
    }
}
