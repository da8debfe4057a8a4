//! Decides on the system calls of a node's trapped programs.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use csilab_sim::sandbox::{Trap, TrappedCall, Verdict};
use csilab_sim::trace::Actor;
use csilab_sim::{Host, Tasks};

use crate::error::During;
use crate::program::Launcher;

/// Serves the trap, if there is one, until the tasks are killed. Fault rules apply only to a program that is an `actor`.
pub(super) fn serve(trap: Option<Trap>, host: &Host, actor: Option<Actor>, launcher: &Arc<Launcher>) -> Tasks {
    let (tasks, host, launcher) = (Tasks::default(), host.clone(), launcher.clone());
    let Some(trap) = trap else { return tasks };
    tasks.spawn(async move {
        // A kubelet first has cAdvisor look at every mount. That gives up on NFS, but would wait for ours, a tmpfs.
        // It is over when the kubelet turns to the directory of its pods.
        let is_starting = AtomicBool::new(actor.is_some());
        let is_in_reach = |call: &TrappedCall| {
            let is_early = is_starting.fetch_and(!call.path.ends_with("/pods"), Ordering::Relaxed) && call.op.is_none();
            !is_early && is_for_a_volume(&call.path)
        };
        let decide = |call: &TrappedCall| match is_in_reach(call).then(|| host.answer_for(call)) {
            Some(Verdict::Proceed) => {
                let fault = actor.zip(call.op).and_then(|(actor, op)| host.for_actor(actor).fault_for(op, &call.path));
                fault.map_or(Verdict::Proceed, Verdict::Fail)
            }
            verdict => verdict.unwrap_or(Verdict::Proceed),
        };
        trap.serve(decide, host.resumptions())
            .await
            .during("watch system calls")
            .unwrap_or_else(|it| launcher.fail(it));
    });
    tasks
}

/// Only the work on volumes and pods' directories is within reach, as in the emulator.
fn is_for_a_volume(path: &str) -> bool {
    let in_pod = path.split_once("/pods/").map(|(_, rest)| rest.split('/').nth(1));
    path.contains("/plugins/kubernetes.io") || in_pod.is_some_and(|it| !matches!(it, Some("etc-hosts" | "containers")))
}
