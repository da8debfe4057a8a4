//! The executor of a run in which every part is emulated.
//!
//! It runs tasks and timers in the order in which tokio's current-thread runtime would, so a trace is the same on
//! both. But tokio moves a paused clock through each level of its timer wheel, and is built for other threads and I/O.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use async_task::{Runnable, Task};

use crate::lock::Mutex;
use crate::timers::{Key, Timers};

/// How many tasks may run before the main future has its turn. This and the next are tokio's numbers.
const TASKS_IN_A_ROW: usize = 61;
/// How many timers a task may find due before it lets others run.
const BUDGET: u8 = 128;

thread_local! {
    /// The virtual time, while this thread is in [`block_on`].
    static NOW: Cell<Option<Duration>> = const { Cell::new(None) };
    static BUDGET_LEFT: Cell<u8> = const { Cell::new(BUDGET) };
    static READY: RefCell<VecDeque<Runnable>> = const { RefCell::new(VecDeque::new()) };
    static STATE: RefCell<State> = RefCell::default();
}

/// Tasks that are cancelled together. None once they have been.
pub(crate) type Group = Mutex<Option<Vec<Task<()>>>>;

#[derive(Default)]
struct State {
    groups: Vec<Weak<Group>>,
    timers: Timers,
}

/// Runs `future` and the [`Tasks`](crate::Tasks) that it starts, on a clock that jumps whenever all of them wait.
///
/// They must wait through [`time`](crate::time): tokio's own timers and I/O do not work here, and no other thread can wake a task.
///
/// ```
/// use std::time::Duration;
/// use csilab_sim::{Sim, executor, time};
///
/// let run = async {
///     let clock = Sim::new(0, []).clock();
///     time::sleep(Duration::from_secs(3600)).await;
///     clock.now()
/// };
/// assert_eq!(executor::block_on(run, || ()), Duration::from_secs(3600));
/// ```
///
/// # Panics
///
/// If a task panics, if all wait and no timer is set, or if this thread is in `block_on` already.
pub fn block_on<T>(future: impl Future<Output = T>, before_a_jump: impl Fn()) -> T {
    assert!(NOW.replace(Some(Duration::ZERO)).is_none(), "runs cannot be nested");
    let _shutdown = Shutdown;
    let (mut future, woken) = (pin!(future), Arc::new(Flag(AtomicBool::new(true))));
    let waker = Waker::from(woken.clone());
    loop {
        if woken.0.load(Relaxed) {
            woken.0.store(false, Relaxed);
            BUDGET_LEFT.set(BUDGET);
            if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
                return output;
            }
        }
        let mut ran = 0;
        for task in std::iter::from_fn(next).take(TASKS_IN_A_ROW) {
            BUDGET_LEFT.set(BUDGET);
            task.run();
            ran += 1;
        }
        if ran < TASKS_IN_A_ROW && !woken.0.load(Relaxed) {
            before_a_jump();
            if !woken.0.load(Relaxed) {
                jump();
            }
        }
    }
}

fn schedule(task: Runnable) {
    READY.with_borrow_mut(|ready| ready.push_back(task));
}

fn next() -> Option<Runnable> {
    READY.with_borrow_mut(VecDeque::pop_front)
}

/// Moves the clock to the next timer, and wakes all that are due then.
fn jump() {
    let due = STATE.with_borrow_mut(|state| state.timers.wake_earliest());
    NOW.set(Some(Duration::from_millis(due.expect("every wait of a run has a time limit"))));
}

struct Flag(AtomicBool);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

/// Drops the tasks that are left. Many hold their own group, and so would never be freed.
struct Shutdown;

impl Drop for Shutdown {
    fn drop(&mut self) {
        loop {
            if let Some(task) = next() {
                drop(task);
            } else if let Some(group) = STATE.with_borrow_mut(|state| state.groups.pop()) {
                drop(group.upgrade().and_then(|group| group.lock().take()));
            } else {
                break;
            }
        }
        drop(STATE.take());
        NOW.set(None);
    }
}

/// The virtual time, if this executor runs on this thread.
pub(crate) fn now() -> Option<Duration> {
    NOW.get()
}

/// Starts a task, unless the group has been cancelled.
pub(crate) fn spawn(group: &Arc<Group>, future: Pin<Box<dyn Future<Output = ()> + Send>>) {
    let Some(tasks) = &mut *group.lock() else { return };
    STATE.with_borrow_mut(|state| state.groups.extend(tasks.is_empty().then(|| Arc::downgrade(group))));
    if tasks.len() == tasks.capacity() {
        tasks.retain(|task| !task.is_finished());
        tasks.reserve(tasks.len().max(16));
    }
    let (runnable, task) = async_task::spawn(future, schedule);
    tasks.push(task);
    runnable.schedule();
}

/// Waits until a moment, rounded up to a whole millisecond.
#[derive(Debug)]
pub(crate) struct Timer {
    due: u64,
    set: Option<Key>,
}

impl Timer {
    pub(crate) fn at(moment: Duration) -> Timer {
        let fraction = moment.subsec_nanos().div_ceil(1_000_000);
        Timer { due: moment.as_secs().saturating_mul(1000).saturating_add(fraction.into()), set: None }
    }
}

impl Future for Timer {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        if now().is_none_or(|now| now < Duration::from_millis(self.due)) {
            STATE.with_borrow_mut(|state| match self.set.and_then(|key| state.timers.waker(key)) {
                Some(waker) => waker.clone_from(context.waker()),
                None => self.set = Some(state.timers.set(self.due, context.waker().clone())),
            });
            return Poll::Pending;
        }
        self.set = None;
        let Some(left) = BUDGET_LEFT.get().checked_sub(1) else {
            context.waker().wake_by_ref();
            return Poll::Pending;
        };
        BUDGET_LEFT.set(left);
        Poll::Ready(())
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        if let Some(key) = self.set {
            STATE.with_borrow_mut(|state| state.timers.take(key));
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::time::{sleep, timeout};
    use crate::{Clock, Signal, Tasks};

    /// What a task does next. Each names a time in microseconds, or a signal or group.
    #[derive(Clone, Copy, Debug)]
    enum Act {
        Sleep(u64),
        Notify(usize),
        Await(usize, u64),
        Kill(usize),
    }

    fn act() -> impl Strategy<Value = Act> {
        // Many ties, on several levels of tokio's wheel.
        let time = || prop::sample::select(vec![0, 1, 1000, 1500, 64_000, 100_000, 4_096_000, 300_000_000]);
        prop_oneof![
            8 => time().prop_map(Act::Sleep),
            8 => (0..3_usize).prop_map(Act::Notify),
            8 => (0..3_usize, time()).prop_map(|(signal, time)| Act::Await(signal, time)),
            1 => (0..3_usize).prop_map(Act::Kill),
        ]
    }

    /// Who acted when. The first program is the main future's.
    async fn play(programs: Vec<Vec<Act>>) -> Vec<(usize, Duration)> {
        let (clock, log) = (Clock::start(), Arc::new(Mutex::new(Vec::new())));
        let (signals, groups) = <([Signal; 3], [Tasks; 3])>::default();
        let mut runs = programs.into_iter().enumerate().map(|(number, program)| {
            let (log, signals, groups) = (log.clone(), signals.clone(), groups.clone());
            async move {
                for act in program {
                    match act {
                        Act::Sleep(time) => sleep(Duration::from_micros(time)).await,
                        Act::Notify(signal) => signals[signal].notify(),
                        Act::Await(signal, time) => {
                            timeout(Duration::from_micros(time), signals[signal].watch().changed()).await.ok();
                        }
                        Act::Kill(group) => groups[group].kill(),
                    }
                    log.lock().push((number, clock.now()));
                }
            }
        });
        let main = runs.next().unwrap();
        runs.zip(groups.iter().cycle()).for_each(|(run, group)| group.spawn(run));
        main.await;
        sleep(Duration::from_secs(86_400)).await;
        std::mem::take(&mut *log.lock())
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn tasks_run_in_the_order_that_tokio_gives_them(
            programs in prop::collection::vec(prop::collection::vec(act(), 0..10), 1..100),
        ) {
            let on_tokio = crate::runtime().unwrap().block_on(play(programs.clone()));
            prop_assert_eq!(block_on(play(programs), || ()), on_tokio);
        }
    }

    #[test]
    fn a_task_that_holds_its_own_group_is_freed_at_the_end() {
        let held = Arc::new(());
        let run = async {
            let (tasks, held) = (Tasks::default(), held.clone());
            tasks.clone().spawn(async move {
                let _kept = (tasks, held);
                std::future::pending().await
            });
            sleep(Duration::from_secs(1)).await;
        };
        block_on(run, || ());
        assert_eq!(Arc::strong_count(&held), 1);
    }

    #[test]
    fn a_task_that_never_waits_lets_the_main_future_end_the_run() {
        let run = async {
            let (tasks, signal) = (Tasks::default(), Signal::default());
            let watch = signal.watch();
            tasks.spawn(async move {
                loop {
                    sleep(Duration::ZERO).await;
                    signal.notify();
                }
            });
            watch.changed().await;
            now()
        };
        assert_eq!(block_on(run, || ()), Some(Duration::ZERO));
    }

    #[test]
    fn a_thread_can_run_again_after_a_tasks_panic() {
        let run = async {
            let tasks = Tasks::default();
            tasks.spawn(async { panic!("a task's mistake") });
            sleep(Duration::from_secs(1)).await;
        };
        assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| block_on(run, || ()))).is_err());
        assert_eq!(block_on(async { now() }, || ()), Some(Duration::ZERO));
    }
}
