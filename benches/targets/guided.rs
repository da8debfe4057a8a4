//! How soon a guided search finds something, against generated workloads alone.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use csilab::{Bug, KnownFlaw, Release};
use csilab_mockdriver::DriverFlaw;

use crate::figure::Target::{AtLeast, AtMost};
use crate::figure::{Figure, line, mention, report, rounded};
use crate::process::{cpu_seconds, csilab, program};

/// Those that the first 96,000 generated workloads never showed.
const RAREST: [&str; 5] = [
    "restart-strands-attachment",
    "rivals-starve-holder",
    "stale-cache-hides-volume-in-use",
    "unwanted-attach-detaches-pod",
    "unwanted-attach-strands-attachment",
];
/// The search was tuned on lower seeds.
const FIRST_SEED: u64 = 101;
const MOST_CPU_SECONDS: f64 = 150.0;
const DRIVER_TIME: Duration = Duration::from_secs(300);
/// What [`watch`] calls a run that fails.
const FAILURE: &str = "failure";

#[derive(Clone, Copy)]
struct Mode {
    flag: &'static str,
    /// Search N of either kind generates its workloads from N thousand million on, so each pair has the same luck.
    seed_step: u64,
}

const UNGUIDED: Mode = Mode { flag: "", seed_step: 1_000_000_000 };
const GUIDED: Mode = Mode { flag: "--guided", seed_step: 1 };

impl Mode {
    fn search(self, number: u64, scratch: &Path) -> Command {
        let seed = (FIRST_SEED + number) * self.seed_step;
        let mut command = csilab(&format!("explore {} --seed {seed} --time 1d --jobs 1", self.flag));
        command.current_dir(scratch);
        command
    }

    /// For each search, when it first saw each thing. `CSILAB_BENCH_SEARCHES` gives another number than ten.
    fn searches(self, scratch: &Path, bug: Option<Bug>) -> Vec<Seen> {
        let count = std::env::var("CSILAB_BENCH_SEARCHES").map_or(10, |count| count.parse().unwrap());
        let one = |number| {
            let mut search = self.search(number, scratch);
            search.args(bug.iter().flat_map(|bug| ["--bug", bug.name()]));
            watch(search, cpu_seconds, MOST_CPU_SECONDS, bug.is_some())
        };
        (0..count).map(one).collect()
    }
}

/// The time of the first failure, and of the first sight of each known flaw.
type Seen = BTreeMap<String, f64>;

/// Ends the search at `limit` on `clock`, or at its first failure if that is all that counts.
fn watch(mut search: Command, clock: impl Fn(u32) -> f64, limit: f64, ends_at_failure: bool) -> Seen {
    search.env("RUST_LOG", "csilab::cli::explore=info").stdout(Stdio::null()).stderr(Stdio::piped());
    let (mut child, (sender, lines), mut seen) = (search.spawn().unwrap(), mpsc::channel(), Seen::new());
    let log = BufReader::new(child.stderr.take().unwrap());
    thread::spawn(move || log.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
    while clock(child.id()) < limit && !(ends_at_failure && seen.contains_key(FAILURE)) {
        let line = match lines.recv_timeout(Duration::from_millis(200)) {
            Err(RecvTimeoutError::Disconnected) => break,
            line => line.unwrap_or_default(),
        };
        let flaw = line.split_once("first seen: known flaw ").and_then(|(_, rest)| rest.split(' ').next());
        let name = flaw.or(line.starts_with("first failure:").then_some(FAILURE));
        seen.extend(name.map(|name| (name.into(), clock(child.id()))));
    }
    child.kill().and_then(|()| child.wait()).unwrap();
    seen
}

/// Returns how many times as soon guidance finds it. If the unguided median is past its limit, that is a lower bound.
fn compare(what: &str, name: &str, [unguided, guided]: &[Vec<Seen>; 2]) -> Option<f64> {
    let times =
        |searches: &[Seen]| Figure::from_iter(searches.iter().map(|it| *it.get(name).unwrap_or(&f64::INFINITY)));
    let (unguided, guided) = (times(unguided), times(guided));
    let detail = format!("guided {guided} s, unguided {unguided} s");
    let gain = unguided.median().min(MOST_CPU_SECONDS) / guided.median().min(MOST_CPU_SECONDS);
    // A guided median past its limit shows only a loss, and only if that is certain.
    if guided.median().is_infinite() && gain >= 0.5 {
        line("open", what, "", "≥ 0.5", &detail);
        return None;
    }
    report(what, &Figure::exactly(gain), AtLeast(0.5), &detail);
    Some(gain)
}

/// Those that are named after the group, or else all.
pub fn switches(scratch: &Path) {
    let is_named = |bug: &Bug| std::env::args().any(|word| word == bug.name());
    for bug in Bug::ALL.iter().filter(|bug| is_named(bug) || !Bug::ALL.iter().any(is_named)) {
        let searches = [UNGUIDED, GUIDED].map(|mode| mode.searches(scratch, Some(*bug)));
        compare(&format!("times as soon: {bug}"), FAILURE, &searches);
    }
}

pub fn flaws(scratch: &Path) {
    let searches = thread::scope(|scope| {
        [UNGUIDED, GUIDED].map(|mode| scope.spawn(move || mode.searches(scratch, None))).map(|it| it.join().unwrap())
    });
    let mut product = 1.0;
    let present = KnownFlaw::ALL.iter().filter(|flaw| flaw.releases().contains(&Release::default()));
    for flaw in present.map(KnownFlaw::to_string) {
        let gain = compare(&format!("times as soon: {flaw}"), &flaw, &searches);
        product *= gain.filter(|_| RAREST.contains(&&*flaw)).unwrap_or(1.0);
    }
    let mean = Figure::exactly(product.powf(1.0 / RAREST.len() as f64));
    report("times as soon: the five rarest, geometric mean", &mean, AtLeast(10.0), "");
}

/// Every search at once, since each mostly waits for its driver.
pub fn driver(scratch: &Path) {
    let find = |flaw: Option<&DriverFlaw>, mode: Mode| {
        let flaw = flaw.map(|flaw| format!("--flaw {}", flaw.name())).unwrap_or_default();
        let command = format!(
            "{} serve --endpoint {{endpoint}} --node-id {{node}} --state-dir {{shared}} --mounts kernel {flaw}",
            program()
        );
        let file = tempfile::NamedTempFile::new_in(scratch).unwrap();
        let keys =
            serde_json::json!({"command": command, "grace": "100ms", "inline": {}, "block": true, "multiNode": true});
        serde_json::to_writer(&file, &keys).unwrap();
        let (mut search, start) = (mode.search(0, scratch), Instant::now());
        search.arg("--driver").arg(file.path());
        watch(search, |_| start.elapsed().as_secs_f64(), DRIVER_TIME.as_secs_f64(), true).get(FAILURE).copied()
    };
    let flaws = DriverFlaw::ALL.iter().filter(|flaw| flaw.needs().is_none());
    let found: Vec<_> = thread::scope(|scope| {
        let start = |flaw| (flaw, [UNGUIDED, GUIDED].map(|mode| scope.spawn(move || find(flaw, mode))));
        let searches = Vec::from_iter(flaws.map(Some).chain([None]).map(start));
        searches.into_iter().map(|(flaw, both)| (flaw, both.map(|it| it.join().unwrap()))).collect()
    });
    let mut counts = [0.0; 2];
    for (flaw, times) in found {
        let [unguided, guided] = times.map(|time| rounded(time.unwrap_or(f64::INFINITY)));
        let detail = format!("guided {guided} s, unguided {unguided} s");
        let Some(flaw) = flaw else {
            let alarms = Figure::exactly(times.iter().flatten().count() as f64);
            report("a driver with no flaw: searches that fail", &alarms, AtMost(0.0), &detail);
            continue;
        };
        line("", &format!("first failure: {}", flaw.name()), "", "", &detail);
        counts.iter_mut().zip(times).for_each(|(count, time)| *count += f64::from(time.is_some()));
    }
    mention("the mock's flaws found in five minutes, unguided", &Figure::exactly(counts[0]));
    report("the mock's flaws found in five minutes, guided", &Figure::exactly(counts[1]), AtLeast(counts[0]), "");
}
