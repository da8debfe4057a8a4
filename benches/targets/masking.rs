//! How often an excuse hides a defect: the same workloads are played with and without each one.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Mutex;

use csilab::trace::Record;
use csilab::{Bug, Invariant, Method, Mounts, Outcome, Runner, Scenario};

use crate::figure::{Figure, Target, report};
use crate::process::csilab;

const LIES: [Method; 13] = [
    Method::CreateVolume,
    Method::DeleteVolume,
    Method::ControllerPublishVolume,
    Method::ControllerUnpublishVolume,
    Method::NodeStageVolume,
    Method::NodeUnstageVolume,
    Method::NodePublishVolume,
    Method::NodeUnpublishVolume,
    Method::ControllerExpandVolume,
    Method::NodeExpandVolume,
    Method::ControllerModifyVolume,
    Method::CreateSnapshot,
    Method::DeleteSnapshot,
];

const EMPTY: &str = "{}";
/// A sidecar sees through an empty answer to these two, and asks again.
const MADE_UP: [Defect; 2] = [
    Defect::Lie(Method::CreateVolume, "{volume: {volume_id: made-up}}"),
    Defect::Lie(Method::CreateSnapshot, "{snapshot: {snapshot_id: made-up, ready_to_use: true}}"),
];

#[derive(Clone, Copy)]
enum Defect {
    Bug(Bug),
    /// The first such call is answered OK with these fields, and nothing is done.
    Lie(Method, &'static str),
}

#[derive(Default)]
struct Tally {
    /// The runs in which the defect adds a violation.
    harmed: usize,
    /// The seeds of those that pass all the same.
    masked: BTreeSet<usize>,
}

/// Each violation by its invariant and its volume, and a leak by each path too.
fn violations(outcome: &Outcome) -> BTreeSet<(Invariant, Option<&String>, Option<&String>)> {
    let each = outcome
        .violations()
        .iter()
        .flat_map(|it| it.remains.iter().map(Some).chain([None]).map(|path| (it.invariant, it.volume.as_ref(), path)));
    each.collect()
}

/// Nothing if the defect cannot show, because the steps make no such call.
fn play_with(defect: Defect, text: &str, workload: &Scenario, sound: &Outcome) -> Option<Outcome> {
    let runner = Runner::new().mounts(Mounts::Memory);
    let outcome = match defect {
        Defect::Bug(bug) => runner.bug(bug).run(workload),
        Defect::Lie(method, reply) => {
            let records = sound.trace().map(|entry| &entry.record).skip_while(|it| !matches!(it, Record::Step { .. }));
            let mut records = records.take_while(|record| !matches!(record, Record::Settle));
            records.find(|record| matches!(record, Record::Call(call) if call.method == method))?;
            let text = text.replace("steps:\n", &format!("steps:\n  - fault: {{call: {method}, reply: {reply}}}\n"));
            runner.run(&Scenario::from_yaml("workload", &text).unwrap())
        }
    };
    Some(outcome.unwrap())
}

/// `CSILAB_BENCH_SEEDS` gives another number of workloads.
pub fn masking(_: &Path) {
    let seeds = std::env::var("CSILAB_BENCH_SEEDS").unwrap_or("20000".into());
    let printed =
        String::from_utf8(csilab(&format!("explore --print --seeds {seeds}")).output().unwrap().stdout).unwrap();
    let texts = printed.split("--- # ").skip(1).map(|text| text.split_once('\n').unwrap().1);
    let defects = Bug::ALL.iter().copied().map(Defect::Bug).chain(LIES.map(|it| Defect::Lie(it, EMPTY))).chain(MADE_UP);
    let tallies: Vec<_> = defects.map(|defect| (defect, Mutex::new(Tally::default()))).collect();
    let (workloads, false_alarms) = (Mutex::new(texts.enumerate()), Mutex::new(BTreeSet::new()));
    let next = || workloads.lock().unwrap().next();
    let work = || {
        while let Some((seed, text)) = next() {
            let workload = Scenario::from_yaml("workload", text).unwrap();
            let sound = Runner::new().mounts(Mounts::Memory).run(&workload).unwrap();
            false_alarms.lock().unwrap().extend((!sound.passed()).then_some(seed));
            for (defect, tally) in &tallies {
                let harmed = play_with(*defect, text, &workload, &sound)
                    .filter(|it| !violations(it).is_subset(&violations(&sound)));
                if let (Some(outcome), mut tally) = (harmed, tally.lock().unwrap()) {
                    tally.harmed += 1;
                    tally.masked.extend(outcome.passed().then_some(seed));
                }
            }
        }
    };
    std::thread::scope(|scope| {
        (0..std::thread::available_parallelism().unwrap().get()).for_each(|_| _ = scope.spawn(work))
    });

    let first = |seeds: &BTreeSet<usize>| seeds.iter().take(8).map(|seed| format!(" seed {seed}")).collect::<String>();
    let false_alarms = false_alarms.into_inner().unwrap();
    report(
        &format!("no defect: failures in {seeds} workloads"),
        &Figure::exactly(false_alarms.len() as f64),
        Target::AtMost(0.0),
        &first(&false_alarms),
    );
    for (defect, tally) in tallies {
        let Tally { harmed, masked } = tally.into_inner().unwrap();
        let name = match defect {
            Defect::Bug(bug) => bug.to_string(),
            Defect::Lie(method, EMPTY) => format!("a lie in {method}"),
            Defect::Lie(method, _) => format!("a made-up ID from {method}"),
        };
        let (share, detail) = (
            100.0 * masked.len() as f64 / harmed.max(1) as f64,
            format!("{} of {harmed}{}", masked.len(), first(&masked)),
        );
        report(&format!("masked, %: {name}"), &Figure::exactly(share), Target::AtMost(1.0), &detail);
    }
}
