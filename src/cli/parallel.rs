//! Spreads runs over threads. Each run is one thread, so this is the only parallelism there is.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::thread;

use crate::Runner;

/// Calls `work` with each index below `count`, and gives the results to `take` in order, until that fails.
pub(super) fn in_order<T: Send, E>(
    runner: &Runner,
    count: usize,
    jobs: Option<NonZeroUsize>,
    work: impl Fn(usize) -> T + Sync,
    mut take: impl FnMut(T) -> Result<(), E>,
) -> Result<(), E> {
    let jobs = jobs.or_else(|| thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get).min(count).min(256);
    if jobs <= 1 && !runner.shares_a_sandbox() {
        return (0..count).try_for_each(|index| take(work(index)));
    }
    let next = AtomicUsize::new(0);
    thread::scope(|scope| {
        let (sender, results) = mpsc::sync_channel(jobs);
        for sender in std::iter::repeat_n(sender, jobs) {
            let mut indices =
                std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|index| *index < count);
            let work = &work;
            scope.spawn(move || {
                runner.as_worker(|| _ = indices.any(|index| sender.send((index, work(index))).is_err()))
            });
        }
        let (mut early, mut due) = (BTreeMap::new(), 0);
        for (index, result) in results {
            early.insert(index, result);
            while let Some(result) = early.remove(&due) {
                take(result)?;
                due += 1;
            }
        }
        Ok(())
    })
}
