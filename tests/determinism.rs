//! A scenario and a seed decide the whole trace.

use std::collections::BTreeSet;

use csilab::trace::Record;
use csilab::{Mounts, Runner, sandbox};

use crate::support::{builtin, in_memory, library, trace_of};

#[test]
fn two_runs_and_both_hosts_give_the_same_bytes() {
    sandbox::with_real_mounts(|| {
        let busy =
            ["request-fields", "move-between-nodes", "restart-force-deleted-late-driver", "block-reboot"].map(builtin);
        let many_seeds = busy.iter().flat_map(|scenario| (0..10).map(move |seed| (scenario, seed)));
        let library = library();
        for (scenario, seed) in many_seeds.chain(library.iter().zip(1..)) {
            let play = |mounts| trace_of(&Runner::new().seed(seed).mounts(mounts).run(scenario).unwrap());
            let first = play(Mounts::Memory);
            if first != play(Mounts::Kernel) {
                let between = if first == play(Mounts::Memory) { "hosts" } else { "runs" };
                panic!("{} with seed {seed} differs between {between}", scenario.name());
            }
        }
    });
}

#[test]
fn different_seeds_give_different_schedules() {
    let (mut timings, mut orders) = (BTreeSet::new(), BTreeSet::new());
    for seed in 0..50 {
        let outcome = in_memory().seed(seed).run(&builtin("request-fields")).unwrap();
        assert!(outcome.passed(), "{outcome}");
        // Identifiers differ with any seed, so only times and methods count.
        let calls = outcome.trace().filter_map(|entry| {
            if let Record::Call(call) = &entry.record { Some((entry.t, call.method)) } else { None }
        });
        let (times, methods): (Vec<_>, Vec<_>) = calls.unzip();
        timings.insert(times);
        orders.insert(methods);
    }
    assert_eq!(timings.len(), 50);
    assert!(orders.len() > 40, "only {} orders of calls", orders.len());
}
