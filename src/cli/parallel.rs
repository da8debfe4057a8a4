//! Spreads runs over threads. Each run is one thread, so this is the only parallelism there is.

use std::collections::VecDeque;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;

use crate::play::Player;

/// How far each thread may work ahead of a slow run.
const LEAD: usize = 64;

/// Calls `work` with each index below `count`, and gives the results to `take` in order, until that fails.
pub(super) fn in_order<T: Send, E>(
    player: &Player,
    count: usize,
    jobs: Option<NonZeroUsize>,
    work: impl Fn(usize) -> T + Sync,
    mut take: impl FnMut(T) -> Result<(), E>,
) -> Result<(), E> {
    let jobs = jobs
        .or(player.plays_one_at_a_time().then_some(NonZeroUsize::MIN))
        .or_else(|| std::thread::available_parallelism().ok())
        .map_or(1, NonZeroUsize::get)
        .min(count);
    // Another thread would have a heap of its own, and could not reuse what reading the files has freed.
    if jobs <= 1 && !player.shares_a_sandbox() {
        return (0..count).try_for_each(|index| take(work(index)));
    }
    let (work, is_over) = (&work, &AtomicBool::new(false));
    let feed = |pool: &rayon_core::ThreadPool| {
        pool.in_place_scope_fifo(|scope| {
            let mut started = (0..count).map(|index| {
                let (sender, result) = mpsc::sync_channel(1);
                scope.spawn_fifo(move |_| _ = (!is_over.load(Ordering::Relaxed)).then(|| sender.send(work(index))));
                result
            });
            let mut due: VecDeque<_> = started.by_ref().take(LEAD * jobs).collect();
            // A result is missing only after a panic, which the scope passes on.
            let mut results =
                std::iter::from_fn(|| due.pop_front()?.recv().ok().inspect(|_| due.extend(started.next())));
            (results.try_for_each(&mut take), is_over.store(true, Ordering::Relaxed)).0
        })
    };
    let pool = rayon_core::ThreadPoolBuilder::new().num_threads(jobs.clamp(1, 256));
    pool.build_scoped(|thread| player.as_worker(|| thread.run()), feed).expect("threads can be started")
}
